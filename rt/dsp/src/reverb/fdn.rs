//! A feedback delay network of sixteen lines.

use std::f32::consts::FRAC_1_SQRT_2;

use fearless_simd::dispatch;

use super::network::{self, Matrix, Network};
use super::{Field, Reverb, STREAMS, TAIL_DB, Tail, damping, extremes};
use crate::effect::{Line, cells};
use crate::filter::{Tone, flush};
use crate::lanes::CELL;
use crate::random::Random;
use crate::setting::{SettingError, within};
use crate::simd::Level;
use crate::units::power_to_db;
use crate::{Block, BlockMut, Fault, Node};

/// The texture of an [`Fdn`]. None of it changes the decay times or the level.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FdnSettings {
    /// The feedback matrix.
    pub matrix: Matrix,
    /// The density of echoes, from 0 to 1: how much all-passes smear the input.
    pub diffusion: f64,
    /// The density of modes, from 0 to 1: the lines are from a quarter to all of their length.
    pub density: f64,
    /// How far the matrix turns, about once a second, from 0 to 1. It smooths ringing modes; at 0
    /// the reverb is time-invariant, so its impulse response describes it fully.
    pub modulation: f64,
}

impl Default for FdnSettings {
    /// Hadamard's matrix, full diffusion and density, and no modulation.
    fn default() -> Self {
        Self { matrix: Matrix::default(), diffusion: 1.0, density: 1.0, modulation: 0.0 }
    }
}

/// A [`Field::Diffuse`] reverb whose cost does not depend on its decay time.
pub struct Fdn {
    predelay: (Line, usize),
    /// Sets the energy of each band, which would otherwise grow with its decay time.
    tone: Tone,
    diffusers: Vec<Allpass>,
    network: Box<Network>,
    /// The (line, delay) of each output's two taps. They are spread over one trip round the network,
    /// so that the tail starts at the predelay and has no gap. A later tap is louder at any moment;
    /// pairing late with early keeps the outputs equal, and so the field free of any direction.
    taps: [[(usize, usize); 2]; STREAMS],
    tail: usize,
    level: Level,
}

impl Fdn {
    /// Refuses decay times or levels that change too steeply from band to band to be met.
    pub fn new(tail: &Tail, settings: FdnSettings, sample_rate: u32) -> Result<Self, SettingError> {
        tail.check()?;
        let diffusion = within("diffusion", settings.diffusion, 0.0..=1.0)?;
        let density = within("density", settings.density, 0.0..=1.0)?;
        let modulation = within("modulation", settings.modulation, 0.0..=1.0)?;
        let (rate, mut random) = (f64::from(sample_rate), Random::stream(tail.seed, 0xfd));

        // A trip loses 2 dB in the slowest band, which makes the modes overlap, unless that would
        // take the fastest band down in steps of more than 15 dB.
        let (shortest, longest) = extremes(&tail.rt60.0[..damping::audible(sample_rate)]);
        let trip = (longest / 30.0).min(shortest / 4.0).min(0.06) * (0.25 + 0.75 * density) * rate;
        let delays = delays(trip, &mut random);
        let design = |&delay: &usize| damping::design(&tail.rt60, delay, sample_rate);
        let dampings = delays.iter().map(design).collect::<Result<Vec<_>, _>>()?;

        // The matrix shares energy equally, so each line carries 1 / (1 - the mean share kept).
        let lost = |time: f64| {
            let kept = delays.iter().map(|&delay| 1e-6f64.powf(delay as f64 / (rate * time)));
            1.0 - kept.sum::<f64>() / STREAMS as f64
        };
        let levels = tail.level_db.zip(tail.rt60, |db, time| db + power_to_db(lost(time)));

        let mean = delays.iter().sum::<usize>() / STREAMS;
        let taps = std::array::from_fn(|n| {
            let places = [n, 2 * STREAMS - 1 - n].map(|place| {
                let place = place as f64 + random.uniform(0.0, place.min(1) as f64);
                (place * mean as f64) as usize / (2 * STREAMS)
            });
            [(7 * n % STREAMS, places[0]), (7 * (STREAMS - 1 - n) % STREAMS, places[1])]
        });
        // An all-pass rings for 19 times its delay, which must be short beside any band's decay.
        let smear = diffusion * (mean as f64 / 5.0).min(shortest * rate / 80.0);
        let diffuser = |share: f64| Allpass::new((share * smear) as usize, 0.7 * diffusion.sqrt());
        let predelay = (tail.predelay * rate).round() as usize;
        let ring = dampings.iter().map(|damping| damping.longest).fold(0.0, f64::max);
        let motion = (settings.matrix, modulation);
        Ok(Self {
            predelay: (Line::new(predelay), predelay),
            tone: Tone::new("level_db", levels, sample_rate)?,
            diffusers: [0.23, 0.37, 0.61, 1.0].into_iter().filter_map(diffuser).collect(),
            network: Box::new(Network::new(
                delays,
                &dampings,
                mean,
                motion,
                sample_rate,
                &mut random,
            )),
            taps,
            tail: predelay + 2 * mean + (TAIL_DB / 60.0 * ring * rate) as usize,
            level: crate::simd::level(),
        })
    }
}

/// Distinct primes, spread over an octave about a mean.
fn delays(mean: f64, random: &mut Random) -> [usize; STREAMS] {
    let mut last = 10;
    std::array::from_fn(|line| {
        let place = (line as f64 + random.uniform(0.0, 1.0)) / STREAMS as f64;
        last = ((mean * (place - 0.5).exp2()) as usize).max(last + 1);
        while (2..=last.isqrt()).any(|factor| last.is_multiple_of(factor)) {
            last += 1;
        }
        last
    })
}

/// Schroeder's all-pass.
struct Allpass {
    ring: Vec<f32>,
    head: usize,
    gain: f32,
}

impl Allpass {
    fn new(delay: usize, gain: f64) -> Option<Self> {
        (delay > 0).then(|| Self { ring: vec![0.0; delay], head: 0, gain: gain as f32 })
    }

    fn process(&mut self, mut samples: &mut [f32]) {
        while !samples.is_empty() {
            let now;
            (now, samples) = samples.split_at_mut(samples.len().min(self.ring.len() - self.head));
            for (x, old) in now.iter_mut().zip(&mut self.ring[self.head..]) {
                let new = flush(*x + self.gain * *old);
                (*x, *old) = (*old - self.gain * new, new);
            }
            self.head = (self.head + now.len()) % self.ring.len();
        }
    }
}

impl Node for Fdn {
    fn inputs(&self) -> usize {
        1
    }

    fn outputs(&self) -> usize {
        STREAMS
    }

    fn tail(&self) -> usize {
        self.tail
    }

    fn process(&mut self, input: Block<'_>, mut output: BlockMut<'_>) -> Result<(), Fault> {
        for span in cells(input.frames(), self.network.stride()) {
            let (count, (line, predelay)) = (span.len(), &mut self.predelay);
            line.write(&input.channel(0)[span.clone()]);
            let mut cell: [f32; CELL] = *line.read(*predelay + count);
            let samples = &mut cell[..count];
            self.tone.process(samples);
            self.diffusers.iter_mut().for_each(|allpass| allpass.process(samples));
            dispatch!(self.level, simd => network::run(simd, &mut self.network, samples));
            for (n, (to, taps)) in output.slice(span).iter_mut().zip(self.taps).enumerate() {
                let [early, late] =
                    taps.map(|(line, tap)| self.network.lines[line].read(tap + count));
                // Two outputs share their lines: one takes the sum, and the other the difference.
                let sign = if n < STREAMS / 2 { 1.0 } else { -1.0 };
                for ((to, early), late) in to.iter_mut().zip(early).zip(late) {
                    *to = FRAC_1_SQRT_2 * (early + sign * late);
                }
            }
        }
        Ok(())
    }
}

impl Reverb for Fdn {
    fn field(&self) -> Field {
        Field::Diffuse
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Bands;
    use crate::effect::testing::{click, run};

    #[test]
    fn the_delays_are_coprime() {
        fn gcd(a: usize, b: usize) -> usize {
            if b == 0 { a } else { gcd(b, a % b) }
        }
        for mean in [1.0, 40.0, 3_000.0] {
            let delays = delays(mean, &mut Random::new(1));
            assert!((0..STREAMS).all(|i| (0..i).all(|j| gcd(delays[i], delays[j]) == 1)));
        }
    }

    #[test]
    fn blocks_change_nothing_and_the_tail_ends_in_zeros() {
        let tail = Tail::new(Bands::from_list(&[0.1, 0.09, 0.08, 0.05]).unwrap());
        let settings = FdnSettings { modulation: 1.0, ..Default::default() };
        let [whole, parts] = [16_000, 7].map(|block| {
            run(&mut Fdn::new(&tail, settings, 16_000).unwrap(), &click(1, 16_000), block)
        });
        for (whole, parts) in whole.block().iter().zip(parts.block().iter()) {
            assert!(whole.iter().zip(parts).all(|(a, b)| (a - b).abs() < 1e-12));
            assert!(whole[..320].iter().chain(&whole[15_000..]).all(|&x| x == 0.0));
            assert!(!whole.iter().any(|x| x.is_subnormal()));
        }
        assert_ne!(whole.channel(0)[320], 0.0);
    }
}

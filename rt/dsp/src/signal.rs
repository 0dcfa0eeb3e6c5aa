//! Test signals, so that a scene can stand without audio files.

use std::f64::consts::TAU;

use rustfft::num_complex::Complex64;

use crate::random::Random;
use crate::{Block, BlockMut, Fault, Node};

/// What a [`Signal`] sounds like.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Waveform {
    /// One sample of 1, then silence.
    Click,
    /// A sine of amplitude 1, from phase 0.
    Tone {
        /// Its frequency.
        hz: f64,
    },
    /// A sine of amplitude 1 whose frequency moves by equal ratios in equal times.
    Sweep {
        /// The frequency at the start.
        from_hz: f64,
        /// The frequency after `seconds`.
        to_hz: f64,
        /// The time between the two.
        seconds: f64,
    },
    /// Gaussian noise with a flat spectrum and an RMS of [`NOISE_RMS`].
    White,
    /// Gaussian noise with an RMS of [`NOISE_RMS`] and equal power in each octave from 20 Hz up.
    Pink,
}

impl Waveform {
    /// The highest frequency of a tone or a sweep: where the engine's reader stops being flat.
    pub fn highest_hz(sample_rate: u32) -> f64 {
        (0.46 * f64::from(sample_rate)).floor()
    }

    /// The first and the last frequency of a sweep, unless others are given.
    pub fn usual_sweep_hz(sample_rate: u32) -> [f64; 2] {
        [20.0, Self::highest_hz(sample_rate).min(20_000.0)]
    }
}

/// The RMS of the noises: -20 dB, which leaves their peaks under 1.
pub const NOISE_RMS: f64 = 0.1;

/// Frames are made in runs of this many, on a fixed grid, so blocks of any size give the same ones.
const RUN: usize = 64;

/// A mono source that makes a [`Waveform`].
#[derive(Clone, Debug)]
pub struct Signal {
    waveform: Waveform,
    sample_rate: f64,
    length: Option<u64>,
    frame: u64,
    run: [f64; RUN],
    random: Random,
    pink: Pink,
}

impl Signal {
    /// A signal of `length` frames, or an endless one. Only the noises use `random`.
    pub fn new(
        waveform: Waveform,
        sample_rate: u32,
        length: Option<u64>,
        mut random: Random,
    ) -> Self {
        let sample_rate = f64::from(sample_rate);
        let pink = match waveform {
            Waveform::Pink => Pink::new(sample_rate, &mut random),
            _ => Pink::default(),
        };
        Self { waveform, sample_rate, length, frame: 0, run: [0.0; RUN], random, pink }
    }

    /// Writes the next frames.
    pub fn fill(&mut self, samples: &mut [f32]) {
        let left = self.length.map_or(u64::MAX, |length| length.saturating_sub(self.frame));
        let (sounding, after) = samples.split_at_mut(left.min(samples.len() as u64) as usize);
        after.fill(0.0);
        for sample in sounding {
            let at = (self.frame % RUN as u64) as usize;
            if at == 0 {
                self.make_run();
            }
            (*sample, self.frame) = (self.run[at] as f32, self.frame + 1);
        }
    }

    /// Makes the run of frames that starts now.
    fn make_run(&mut self) {
        let time = |n: usize| (self.frame + n as u64) as f64 / self.sample_rate;
        let angle = |turns: f64| TAU * turns.fract();
        match self.waveform {
            Waveform::Click => {
                self.run = std::array::from_fn(|n| f64::from(self.frame == 0 && n == 0))
            }
            Waveform::Sweep { from_hz, to_hz, seconds } if from_hz != to_hz => {
                let growth = (to_hz / from_hz).ln() / seconds;
                self.run = std::array::from_fn(|n| {
                    angle(from_hz * (growth * time(n)).exp_m1() / growth).sin()
                });
            }
            Waveform::Tone { hz } | Waveform::Sweep { to_hz: hz, .. } => {
                let (mut phasor, step) = (
                    Complex64::cis(angle(hz * time(0))),
                    Complex64::cis(angle(hz / self.sample_rate)),
                );
                for sample in &mut self.run {
                    (*sample, phasor) = (phasor.im, phasor * step);
                }
            }
            Waveform::White | Waveform::Pink => {
                for pair in self.run.as_chunks_mut().0 {
                    *pair = self.random.normal_pair().map(|x| NOISE_RMS * x);
                }
                if self.waveform == Waveform::Pink {
                    self.run = self.run.map(|white| self.pink.step(white));
                }
            }
        }
    }
}

impl Node for Signal {
    fn inputs(&self) -> usize {
        0
    }

    fn outputs(&self) -> usize {
        1
    }

    fn length(&self) -> Option<u64> {
        self.length
    }

    fn process(&mut self, _input: Block<'_>, mut output: BlockMut<'_>) -> Result<(), Fault> {
        self.fill(output.channel_mut(0));
        Ok(())
    }
}

/// A sum of one-pole low-passes an octave apart, each weighted by the square root of its corner,
/// which falls by 3 dB an octave.
#[derive(Clone, Debug, Default)]
struct Pink {
    poles: [f64; Self::POLES],
    weights: [f64; Self::POLES],
    state: [f64; Self::POLES],
}

impl Pink {
    const POLES: usize = 16;
    /// The lowest corner lies between this and twice this.
    const LOWEST_HZ: f64 = 2.5;
    /// Factors on the weights of the highest corners, and the weight of a direct path. They are a
    /// least-squares fit that keeps the slope up to 0.95 of the Nyquist frequency.
    const TOP: [f64; 4] = [3.872_909_75, -1.283_170_86, 1.912_569_33, 0.626_438_2];
    const DIRECT: f64 = -2.844_269_95;

    fn new(sample_rate: f64, random: &mut Random) -> Self {
        let (mut poles, mut weights) = ([0.0; Self::POLES], [0.0; Self::POLES]);
        // In radians a frame.
        let (mut corner, lowest) = (2.0f64, TAU * Self::LOWEST_HZ / sample_rate);
        weights[0] = Self::DIRECT;
        for n in 1..Self::POLES {
            poles[n] = (-corner).exp();
            weights[n] = corner.sqrt() * Self::TOP.get(n - 1).unwrap_or(&1.0);
            if corner < 2.0 * lowest || n + 1 == Self::POLES {
                // The lowest stands for all those below it too.
                weights[n] /= 1.0 - std::f64::consts::FRAC_1_SQRT_2;
                break;
            }
            corner /= 2.0;
        }
        let pairs = (0..Self::POLES).flat_map(|a| (0..Self::POLES).map(move |b| (a, b)));
        let power: f64 =
            pairs.map(|(a, b)| weights[a] * weights[b] / (1.0 - poles[a] * poles[b])).sum();
        let weights = weights.map(|weight| weight / power.sqrt());
        let mut pink = Self { poles, weights, state: [0.0; Self::POLES] };
        // The lowest corner settles, so that the noise is at its level from the first frame.
        for _ in 0..(1.0 / corner) as usize {
            for white in random.normal_pair() {
                pink.step(NOISE_RMS * white);
            }
        }
        pink
    }

    fn step(&mut self, white: f64) -> f64 {
        for ((state, pole), weight) in self.state.iter_mut().zip(self.poles).zip(self.weights) {
            *state = pole * *state + weight * white;
        }
        // Summed in halves, so that the additions need not wait for each other.
        let halves: [f64; 8] = std::array::from_fn(|n| self.state[n] + self.state[n + 8]);
        let [a, b, c, d]: [f64; 4] = std::array::from_fn(|n| halves[n] + halves[n + 4]);
        (a + c) + (b + d)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::power_to_db;

    fn make(waveform: Waveform, length: Option<u64>, frames: usize) -> Vec<f32> {
        let mut samples = vec![9.0; frames];
        Signal::new(waveform, 48_000, length, Random::new(1)).fill(&mut samples);
        samples
    }

    #[test]
    fn clicks_and_tones_start_at_once_and_end_on_time() {
        assert_eq!(make(Waveform::Click, None, 3), [1.0, 0.0, 0.0]);
        let tone = make(Waveform::Tone { hz: 12_000.0 }, Some(4), 6);
        assert_eq!(tone.iter().map(|x| x.round()).collect::<Vec<_>>(), [0., 1., 0., -1., 0., 0.]);
    }

    #[test]
    fn a_sweep_passes_the_geometric_mean_half_way() {
        let sweep =
            make(Waveform::Sweep { from_hz: 100.0, to_hz: 10_000.0, seconds: 10.0 }, None, 244_800);
        let rises = sweep[235_200..].windows(2).filter(|pair| pair[0] < 0.0 && pair[1] >= 0.0);
        assert!(rises.count().abs_diff(200) <= 1);
    }

    #[test]
    fn the_noises_have_their_stated_level() {
        for waveform in [Waveform::White, Waveform::Pink] {
            let noise = make(waveform, None, 1 << 21);
            let power =
                noise.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>() / noise.len() as f64;
            assert!((power_to_db(power) + 20.0).abs() < 0.15, "{waveform:?}");
        }
    }

    #[test]
    fn pink_noise_falls_by_3_db_an_octave() {
        for rate in [8_000.0, 44_100.0, 48_000.0, 192_000.0] {
            let pink = Pink::new(rate, &mut Random::new(1));
            let level = |hz: f64| {
                let delay = Complex64::cis(-TAU * hz / rate);
                let terms = pink.poles.iter().zip(pink.weights);
                let gain: Complex64 =
                    terms.map(|(pole, weight)| weight / (1.0 - pole * delay)).sum();
                power_to_db(gain.norm_sqr() * hz)
            };
            for hz in (0..50).map(|n| 20.0 * 1.2f64.powi(n)).filter(|&hz| hz < 0.46 * rate) {
                let error = level(hz) - level(1_000.0);
                assert!(error.abs() < 0.3, "{hz:.0} Hz at {rate}: {error:.2} dB");
            }
        }
    }
}

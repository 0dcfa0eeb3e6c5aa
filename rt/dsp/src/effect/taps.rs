//! A sparse matrix of delays and gains.

use std::collections::BTreeMap;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};
use fearless_simd_macros::simd;

use super::{Line, cells};
use crate::lanes::CELL;
use crate::resample::{kaiser, sinc};
use crate::simd::Level;
use crate::{Block, BlockMut, Fault, Node};

/// One way from an input to an output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tap {
    /// The channel that it reads.
    pub input: usize,
    /// The channel that it adds to.
    pub output: usize,
    /// A ratio of amplitude.
    pub gain: f32,
    /// In frames, and rounded to a quarter. It may be negative.
    pub delay: f64,
}

/// (line, delay in whole frames, gain).
type Read = (usize, usize, f32);

/// Sums [`Tap`]s. Its latency is what makes negative and fractional delays causal.
#[derive(Clone, Debug)]
pub struct Taps {
    inputs: usize,
    /// The inputs, and then each input at each fraction of a frame that some tap reads it at.
    lines: Vec<Line>,
    /// What each line after the inputs is made from.
    fractions: Vec<Vec<Read>>,
    outputs: Vec<Vec<Read>>,
    latency: usize,
    tail: usize,
    level: Level,
}

impl Taps {
    /// The steps into which a frame is divided.
    const STEPS: i64 = 4;
    /// The frames to either side that a fractional delay reads. It is flat within 0.05 dB up to
    /// 0.45 of the sample rate.
    const REACH: i64 = 16;

    /// Memory grows with the span of the delays, which must be finite.
    ///
    /// # Panics
    /// If a tap names a channel that there is not.
    pub fn new(inputs: usize, outputs: usize, taps: &[Tap]) -> Self {
        // Each tap's whole frames, less those that its fraction's line is late by, and its fraction.
        let split = |tap: &Tap| {
            let steps = (tap.delay * Self::STEPS as f64).round() as i64;
            let (whole, step) = (steps.div_euclid(Self::STEPS), steps.rem_euclid(Self::STEPS));
            (whole - if step == 0 { 0 } else { Self::REACH - 1 }, step)
        };
        let taps = || taps.iter().filter(|tap| tap.gain != 0.0);
        let latency = taps().map(|tap| -split(tap).0).fold(0, i64::max);
        let (mut fractions, mut known) = (Vec::new(), BTreeMap::new());
        let (mut sums, mut tail) = (vec![Vec::new(); outputs], 0);
        for tap in taps() {
            assert!(tap.input < inputs, "a tap reads input {} of {inputs}", tap.input);
            let ((whole, step), mut line) = (split(tap), tap.input);
            if step > 0 {
                line = *known.entry((tap.input, step)).or_insert_with(|| {
                    fractions.push(Self::interpolator(tap.input, step));
                    inputs + fractions.len() - 1
                });
            }
            tail = tail.max(whole + if step > 0 { 2 * Self::REACH - 1 } else { 0 });
            sums[tap.output].push((line, (whole + latency) as usize, tap.gain));
        }
        let mut longest = vec![0; inputs + fractions.len()];
        for &(line, delay, _) in fractions.iter().chain(&sums).flatten() {
            longest[line] = delay.max(longest[line]);
        }
        Self {
            inputs,
            lines: longest.into_iter().map(Line::new).collect(),
            fractions,
            outputs: sums,
            latency: latency as usize,
            tail: tail as usize,
            level: crate::simd::level(),
        }
    }

    fn interpolator(input: usize, step: i64) -> Vec<Read> {
        let centre = (Self::REACH - 1) as f64 + step as f64 / Self::STEPS as f64;
        let read = |delay: usize| {
            let x = delay as f64 - centre;
            (input, delay, (sinc(x) * kaiser(x / Self::REACH as f64, 4.8)) as f32)
        };
        (0..2 * Self::REACH as usize).map(read).collect()
    }
}

/// Sums reads that end at the newest frame of their lines.
#[simd]
fn sum<S: Simd>(simd: S, lines: &[Line], reads: &[Read], output: &mut [f32]) {
    /// The frames whose sums fit in any CPU's vector registers.
    const PART: usize = 64;
    let count = output.len();
    for (part, output) in output.chunks_mut(PART).enumerate().take(CELL / PART) {
        let mut sums = [f32x16::splat(simd, 0.0); PART / 16];
        for &(line, delay, gain) in reads {
            let samples = &lines[line].read(delay + count).as_chunks::<PART>().0[part];
            for (sum, samples) in sums.iter_mut().zip(samples.as_chunks::<16>().0) {
                *sum = f32x16::from_slice(simd, samples).mul_add(gain, *sum);
            }
        }
        let mut whole = [0.0; PART];
        for (sum, samples) in sums.iter().zip(whole.as_chunks_mut::<16>().0) {
            sum.store_slice(samples);
        }
        output.copy_from_slice(&whole[..output.len()]);
    }
}

impl Node for Taps {
    fn inputs(&self) -> usize {
        self.inputs
    }

    fn outputs(&self) -> usize {
        self.outputs.len()
    }

    fn latency(&self) -> usize {
        self.latency
    }

    fn tail(&self) -> usize {
        self.tail
    }

    fn process(&mut self, input: Block<'_>, mut output: BlockMut<'_>) -> Result<(), Fault> {
        for span in cells(input.frames(), CELL) {
            let (lines, between) = self.lines.split_at_mut(self.inputs);
            for (line, samples) in lines.iter_mut().zip(input.slice(span.clone()).iter()) {
                line.write(samples);
            }
            let samples = &mut [0.0; CELL][..span.len()];
            for (line, reads) in between.iter_mut().zip(&self.fractions) {
                dispatch!(self.level, simd => sum(simd, lines, reads, samples));
                line.write(samples);
            }
            for (samples, reads) in output.slice(span).iter_mut().zip(&self.outputs) {
                dispatch!(self.level, simd => sum(simd, &self.lines, reads, samples));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rustfft::num_complex::Complex64;

    use super::*;
    use crate::Buffer;
    use crate::effect::testing::{click, run, transform};
    use crate::random::Random;

    #[test]
    fn whole_delays_are_exact_in_blocks_of_any_size() {
        let input = Buffer::from_planar(2, Random::new(1).noise(6_000));
        for delay in [0, 1, 127, 128, 129, 700] {
            for block in [1, 37, 128, 1_000] {
                let tap = Tap { input: 1, output: 2, gain: 1.0, delay: delay as f64 };
                let output = run(&mut Taps::new(2, 3, &[tap]), &input, block);
                assert_eq!(output.channel(2)[delay..], input.channel(1)[..3_000 - delay]);
                assert!(output.channel(0).iter().all(|&x| x == 0.0));
            }
        }
    }

    #[test]
    fn fractional_and_negative_delays_have_their_phase() {
        let delays = [-20.25, 0.5, 3.0, 300.75];
        let tap = |output: usize| Tap { input: 0, output, gain: 0.5, delay: delays[output] };
        let mut taps = Taps::new(1, 4, &[0, 1, 2, 3].map(tap));
        let output = run(&mut taps, &click(1, 500), 50);
        for (channel, delay) in delays.into_iter().enumerate() {
            let response = &output.channel(channel)[..=taps.latency() + taps.tail()];
            for frequency in [0.0, 0.1, 0.3, 0.45] {
                let turns = frequency * (delay + taps.latency() as f64);
                let want = Complex64::from_polar(0.5, -std::f64::consts::TAU * turns);
                assert!((transform(response, frequency) - want).norm() < 0.003, "{frequency}");
            }
        }
    }
}

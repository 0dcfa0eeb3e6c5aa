//! A filter that changes along a response, by overlapping transforms. Its gain runs smoothly from
//! band to band, and the air's loss is exact at every frequency.

use std::sync::Arc;

use pinna_dsp::bands::{BANDS, between};
use pinna_dsp::{Block, BlockMut};
use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use crate::Medium;

/// A window is the power of two nearest to this: long enough to tell 125 Hz from 250.
const SECONDS: f64 = 0.02;

struct Bin {
    /// The band at or below it, and how far it is towards the next.
    band: usize,
    share: f32,
    /// The air's loss of pressure, in nepers a frame.
    air: f32,
}

pub struct Colour {
    /// Applied before and after; its squares add up to 1.
    window: Vec<f32>,
    bins: Vec<Bin>,
    transforms: [Arc<dyn Fft<f32>>; 2],
}

impl Colour {
    pub fn new(medium: &Medium, sample_rate: u32) -> Self {
        let rate = f64::from(sample_rate);
        let size = (SECONDS * rate).log2().round().exp2() as usize;
        let bin = |bin: usize| {
            let hz = bin as f64 * rate / size as f64;
            let (band, share) = between(hz);
            Bin {
                band,
                share: share as f32,
                air: (0.5 * medium.loss(hz) * medium.speed_of_sound / rate) as f32,
            }
        };
        let sine = |n: usize| (std::f64::consts::PI * (n as f64 + 0.5) / size as f64).sin() as f32;
        let mut planner = FftPlanner::new();
        Self {
            window: (0..size).map(sine).collect(),
            bins: (0..=size / 2).map(bin).collect(),
            transforms: [planner.plan_fft_forward(size), planner.plan_fft_inverse(size)],
        }
    }

    /// The frames by which it can ring ahead.
    pub fn reach(&self) -> usize {
        self.window.len()
    }

    /// Adds the filtered input. `levels` gives each band's gain in nepers, under a window that
    /// starts at a frame. With `only`, just that band passes; all eight add up to the whole.
    pub fn add(
        &self,
        input: Block<'_>,
        mut output: BlockMut<'_>,
        levels: impl Fn(&[f32], isize) -> [f32; BANDS],
        only: Option<usize>,
    ) {
        let (size, frames) = (self.window.len(), input.frames() as isize);
        let (hop, zero) = (size as isize / 2, Complex32::ZERO);
        let (mut spectrum, mut gains) = (vec![zero; size], vec![0.0; size]);
        let mut scratch = vec![zero; self.transforms[0].get_inplace_scratch_len().max(size)];
        let passed = |bin: &Bin| {
            let part = only.map_or(1.0, |band| {
                (1.0 - (bin.band as f32 + bin.share - band as f32).abs()).max(0.0)
            });
            part / size as f32
        };
        let passed: Vec<_> = self.bins.iter().map(passed).collect();
        for start in (-hop..frames).step_by(hop as usize) {
            let span = start.max(0) as usize..(start + 2 * hop).min(frames) as usize;
            let part = input.slice(span.clone());
            // A silent channel, such as an LFE, would take up the rounding of its partner.
            let sounds = |&channel: &usize| part.channel(channel).iter().any(|&x| x != 0.0);
            let sounding = Vec::from_iter((0..input.channels()).filter(sounds));
            if sounding.is_empty() {
                continue;
            }
            let (levels, middle) = (levels(&self.window, start), (start + hop) as f32);
            for (index, (bin, passed)) in self.bins.iter().zip(&passed).enumerate() {
                let level =
                    levels[bin.band] + bin.share * (levels[bin.band + 1] - levels[bin.band]);
                gains[index] = passed * (level - bin.air * middle).max(-25.0).exp();
                gains[(size - index) & (size - 1)] = gains[index];
            }
            // The gain is real and even, so one complex transform serves two channels.
            let skipped = (span.start as isize - start) as usize;
            let window = &self.window[skipped..];
            for pair in sounding.chunks(2) {
                let (first, second) = (pair[0], pair[pair.len() - 1]);
                spectrum.fill(zero);
                let pairs = part.channel(first).iter().zip(part.channel(second));
                for ((value, (a, b)), gain) in spectrum[skipped..].iter_mut().zip(pairs).zip(window)
                {
                    *value = Complex32::new(a * gain, b * gain);
                }
                self.transforms[0].process_with_scratch(&mut spectrum, &mut scratch);
                spectrum.iter_mut().zip(&gains).for_each(|(value, gain)| *value *= gain);
                self.transforms[1].process_with_scratch(&mut spectrum, &mut scratch);
                for &channel in pair {
                    let values = spectrum[skipped..].iter().zip(window);
                    for (sum, (value, gain)) in
                        output.channel_mut(channel)[span.clone()].iter_mut().zip(values)
                    {
                        *sum += gain * if channel == first { value.re } else { value.im };
                    }
                }
            }
        }
    }
}

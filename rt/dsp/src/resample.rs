//! Changing the rate of whole signals and filters, with a Kaiser-windowed sinc.
//!
//! The response is flat within 0.001 dB to 0.92 of the lower Nyquist frequency, and images and
//! aliases of that band are 100 dB down. Sample 0 stays at time 0.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use crate::simd;
use crate::vector::dot_with;

/// The kernel's reach to either side, in samples of the lower rate.
const REACH: f64 = 48.0;
/// Kaiser's beta for a stop band of 110 dB.
const BETA: f64 = 11.2;
/// Ratios with more phases than this interpolate between this many, at an error under -120 dB.
const MAX_PHASES: u64 = 1024;
/// Rows are padded to this many taps, which is a whole number of vectors on any CPU.
const ROW_STEP: usize = 16;

/// Kaiser's window at `x`, which runs from -1 to 1.
pub fn kaiser(x: f64, beta: f64) -> f64 {
    fn bessel_i0(x: f64) -> f64 {
        let (mut sum, mut term, mut k) = (1.0, 1.0, 1.0);
        while term > 1e-14 * sum {
            term *= (x / (2.0 * k)).powi(2);
            sum += term;
            k += 1.0;
        }
        sum
    }
    if x.abs() >= 1.0 { 0.0 } else { bessel_i0(beta * (1.0 - x * x).sqrt()) / bessel_i0(beta) }
}

/// sin(pi x) / (pi x).
pub fn sinc(x: f64) -> f64 {
    let angle = std::f64::consts::PI * x;
    if angle == 0.0 { 1.0 } else { angle.sin() / angle }
}

/// A polyphase kernel for one pair of rates. Build it once for many signals.
#[derive(Clone, Debug)]
pub struct Resampler {
    /// The two rates, in lowest terms.
    from: u64,
    to: u64,
    phases: u64,
    /// Input samples read to either side of an output sample.
    reach: usize,
    /// `phases + 1` rows of `2 * reach` taps.
    table: Vec<f32>,
}

impl Resampler {
    /// # Panics
    /// If a rate is zero.
    pub fn new(from_hz: u32, to_hz: u32) -> Self {
        assert!(from_hz > 0 && to_hz > 0);
        let (mut common, mut rest) = (from_hz, to_hz);
        while rest != 0 {
            (common, rest) = (rest, common % rest);
        }
        let (from, to) = (u64::from(from_hz / common), u64::from(to_hz / common));
        let scale = (to as f64 / from as f64).min(1.0);
        let reach = ((REACH / scale).ceil() as usize).next_multiple_of(ROW_STEP / 2);
        let phases = to.min(MAX_PHASES);
        let tap = |phase: u64, tap: usize| {
            let x = scale * (tap as f64 + 1.0 - reach as f64 - phase as f64 / phases as f64);
            (scale * sinc(x) * kaiser(x / REACH, BETA)) as f32
        };
        let table = (0..=phases).flat_map(|phase| (0..2 * reach).map(move |n| tap(phase, n)));
        Self { from, to, phases, reach, table: table.collect() }
    }

    /// How many frames the result of [`Self::filter`] starts before time 0. A band-limited
    /// response rings before its first tap, and cutting that off would change its gain.
    pub fn lead(&self) -> usize {
        if self.from == self.to { 0 } else { self.frames(self.reach) }
    }

    /// How many frames at the new rate cover that many at the old.
    pub fn frames(&self, frames: usize) -> usize {
        (frames as u64 * self.to).div_ceil(self.from) as usize
    }

    /// A signal at the new rate, with the same amplitude and duration.
    pub fn signal(&self, samples: &[f32]) -> Vec<f32> {
        self.span(samples, 0, self.frames(samples.len()))
    }

    /// A filter at the new rate with the same frequency response, delayed by [`Self::lead`] frames.
    pub fn filter(&self, taps: &[f32]) -> Vec<f32> {
        let lead = self.lead();
        let mut result = self.span(taps, -(lead as i64), self.frames(taps.len()) + 2 * lead);
        let gain = (self.from as f64 / self.to as f64) as f32;
        result.iter_mut().for_each(|tap| *tap *= gain);
        result
    }

    /// `count` frames at the new rate from frame `first` on, of a signal that is silent outside
    /// `samples`.
    pub fn span(&self, samples: &[f32], first: i64, count: usize) -> Vec<f32> {
        if self.from == self.to {
            let at = |n| usize::try_from(n).ok().and_then(|n| samples.get(n).copied());
            return (first..).take(count).map(|n| at(n).unwrap_or(0.0)).collect();
        }
        let mut result = vec![0.0; count];
        dispatch!(simd::level(), simd => convert(simd, self, samples, first, &mut result));
        result
    }
}

#[simd]
fn convert<S: Simd>(simd: S, kernel: &Resampler, samples: &[f32], first: i64, result: &mut [f32]) {
    let &Resampler { from, to, phases, reach, ref table } = kernel;
    let width = 2 * reach;
    let time = first * from as i64;
    // The input time of the output sample is `whole + part / to`.
    let (mut whole, mut part) = (time.div_euclid(to as i64), time.rem_euclid(to as i64) as u64);
    let mut edge = vec![0.0; width];
    for out in result {
        let start = whole + 1 - reach as i64;
        let inside = usize::try_from(start).ok().and_then(|at| samples.get(at..at + width));
        let window = inside.unwrap_or_else(|| {
            for (n, value) in (start..).zip(&mut edge) {
                *value = usize::try_from(n).ok().and_then(|n| samples.get(n)).map_or(0.0, |x| *x);
            }
            &edge
        });
        let row = |phase: u64| &table[phase as usize * width..][..width];
        *out = if phases == to {
            dot_with(simd, window, row(part))
        } else {
            let (phase, fraction) = (part * phases / to, (part * phases % to) as f32 / to as f32);
            let low = dot_with(simd, window, row(phase));
            low + fraction * (dot_with(simd, window, row(phase + 1)) - low)
        };
        (whole, part) = (whole + (from / to) as i64, part + from % to);
        if part >= to {
            (whole, part) = (whole + 1, part - to);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use rustfft::num_complex::Complex64;

    use super::*;

    const PAIRS: [(u32, u32); 5] =
        [(44_100, 48_000), (48_000, 44_100), (8_000, 192_000), (192_000, 8_000), (44_056, 47_999)];

    fn tone(hz: f64, rate: u32, frames: usize) -> Vec<f32> {
        (0..frames).map(|n| (TAU * hz * n as f64 / f64::from(rate)).sin() as f32).collect()
    }

    #[test]
    fn tones_keep_their_amplitude_and_phase() {
        for (from, to) in PAIRS {
            for share in [0.01, 0.3, 0.46] {
                let hz = share * f64::from(from.min(to));
                let got = Resampler::new(from, to).signal(&tone(hz, from, from as usize / 10));
                let want = tone(hz, to, got.len());
                let middle = got.len() / 4..got.len() * 3 / 4;
                let worst = middle.map(|n| (got[n] - want[n]).abs()).fold(0.0, f32::max);
                assert!(worst < 1e-5, "{from} to {to} at {hz} Hz: {worst}");
            }
        }
    }

    #[test]
    fn what_the_new_rate_cannot_carry_is_removed() {
        let got = Resampler::new(96_000, 48_000).signal(&tone(26_000.0, 96_000, 9_600));
        assert!(got[1_000..3_800].iter().all(|x| x.abs() < 1e-5));
    }

    #[test]
    fn a_filter_that_starts_at_once_keeps_its_response() {
        let taps = [1.0, -0.5, 0.25];
        let response = |taps: &[f32], lead: usize, turns: f64| -> Complex64 {
            let phase = |n: usize| Complex64::cis(-TAU * turns * (n as f64 - lead as f64));
            taps.iter().enumerate().map(|(n, &tap)| f64::from(tap) * phase(n)).sum()
        };
        for (from, to) in PAIRS {
            let resampler = Resampler::new(from, to);
            let result = resampler.filter(&taps);
            for hz in [0.0, 440.0, 3_600.0] {
                let got = response(&result, resampler.lead(), hz / f64::from(to));
                let want = response(&taps, 0, hz / f64::from(from));
                assert!((got - want).norm() < 2e-5, "{from} to {to} at {hz} Hz: {got}, {want}");
            }
        }
    }
}

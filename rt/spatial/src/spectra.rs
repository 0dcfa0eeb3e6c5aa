//! The frequency responses of many measurements on one even grid, whatever their sample rate.

use std::f64::consts::TAU;
use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use pinna_dsp::executor::for_each;
use pinna_dsp::{Executor, simd};
use realfft::num_complex::Complex64;

use crate::head::Measurement;
use crate::tiles::{LANES, Lanes, ROW_STEP, multiply};

/// The rows of one bin: the real parts of the left and right ear, then the imaginary parts.
pub const PARTS: usize = 4;

/// Frequencies from 0 Hz up, evenly spaced.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub step_hz: f64,
    pub bins: usize,
}

impl Grid {
    pub fn hz(self, bin: usize) -> f64 {
        bin as f64 * self.step_hz
    }

    /// The number of bins at or below a frequency.
    pub fn up_to(self, hz: f64) -> usize {
        ((hz / self.step_hz + 1e-9) as usize + 1).min(self.bins)
    }
}

/// The Fourier transform of some frames of a response, as a matrix. Unlike an FFT it reaches any
/// grid, so a head needs no resampling and keeps its gain exactly.
pub struct Transform {
    grid: Grid,
    sample_rate: f64,
    frames: Range<usize>,
    origin: f64,
    /// A cosine row and a sine row for each bin.
    kernel: Vec<f32>,
}

impl Transform {
    /// `origin` is the frame that counts as time 0, and `gain` scales each frequency.
    pub fn new(
        grid: Grid,
        sample_rate: u32,
        frames: Range<usize>,
        origin: f64,
        gain: impl Fn(f64) -> f64,
    ) -> Self {
        let (sample_rate, length) = (f64::from(sample_rate), frames.len());
        let mut kernel = vec![0.0; (2 * grid.bins).next_multiple_of(ROW_STEP) * length];
        for (bin, rows) in kernel.chunks_exact_mut(2 * length).take(grid.bins).enumerate() {
            let turn = Complex64::cis(-TAU * grid.hz(bin) / sample_rate);
            let mut phasor = Complex64::from(gain(grid.hz(bin)));
            for frame in 0..length {
                (rows[frame], rows[length + frame]) = (phasor.re as f32, phasor.im as f32);
                phasor *= turn;
            }
        }
        Self { grid, sample_rate, frames, origin, kernel }
    }

    /// For each tile of measurements, [`PARTS`] rows for each bin. Their delays are included.
    pub fn tiles(&self, measurements: &[&Measurement], executor: &dyn Executor) -> Vec<Vec<Lanes>> {
        let mut tiles = vec![Vec::new(); measurements.len().div_ceil(LANES)];
        for_each(executor, &mut tiles, |index, tile| {
            *tile = self.tile(measurements.chunks(LANES).nth(index).unwrap_or_default());
        });
        tiles
    }

    /// One tile, of at most [`LANES`] measurements.
    pub fn tile(&self, measurements: &[&Measurement]) -> Vec<Lanes> {
        dispatch!(simd::level(), simd => transform(simd, self, measurements))
    }
}

#[simd]
fn transform<S: Simd>(simd: S, plan: &Transform, measurements: &[&Measurement]) -> Vec<Lanes> {
    let Transform { grid, sample_rate, frames, origin, kernel } = plan;
    let mut rows = vec![[0.0; LANES]; 2 * kernel.len() / frames.len()];
    let mut taps = vec![[0.0; LANES]; frames.len()];
    for ear in 0..2 {
        let (mut turn_re, mut turn_im) = ([1.0; LANES], [0.0; LANES]);
        for (lane, measurement) in measurements.iter().enumerate() {
            let response = &measurement.taps[ear][frames.clone()];
            taps.iter_mut().zip(response).for_each(|(lanes, &tap)| lanes[lane] = tap);
            let delay = measurement.delay[ear] + frames.start as f64 - origin;
            (turn_im[lane], turn_re[lane]) = (-TAU * grid.step_hz * delay / sample_rate).sin_cos();
        }
        multiply(
            simd,
            kernel,
            frames.len(),
            &taps,
            #[inline(always)]
            |row, sum| sum.store_slice(&mut rows[2 * row + ear]),
        );
        let (mut re, mut im) = ([1.0f64; LANES], [0.0f64; LANES]);
        for bin in rows.as_chunks_mut::<PARTS>().0 {
            for lane in 0..LANES {
                let (x, y, c, s) = (bin[ear][lane], bin[2 + ear][lane], re[lane], im[lane]);
                bin[ear][lane] = x * c as f32 - y * s as f32;
                bin[2 + ear][lane] = x * s as f32 + y * c as f32;
                re[lane] = c * turn_re[lane] - s * turn_im[lane];
                im[lane] = c * turn_im[lane] + s * turn_re[lane];
            }
        }
    }
    rows.truncate(PARTS * grid.bins);
    rows
}

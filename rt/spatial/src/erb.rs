//! Auditory bands: gammatone-shaped, about one to an equivalent rectangular bandwidth.

use fearless_simd::{f32x16, prelude::*};

use crate::spectra::{Grid, PARTS};
use crate::tiles::{Lanes, load};

/// The number of bands.
pub const BANDS: usize = 37;
/// Time differences count below this frequency, and level differences above it.
pub const DUPLEX_HZ: f64 = 1_500.0;

/// One band's weights over a run of bins. They sum to 1.
pub struct Band {
    pub centre_hz: f64,
    pub first: usize,
    pub weights: Vec<f32>,
}

/// Bands from 100 Hz to 16 kHz, or to 0.4 of the sample rate, over the bins between 0 and 20 kHz.
/// Each is cut where its power response falls under `floor`.
pub fn bands(grid: Grid, sample_rate: u32, floor: f64) -> Vec<Band> {
    // Glasberg and Moore's scale and bandwidth, with a fourth-order gammatone's response.
    let number = |hz: f64| (1.0 + 0.00437 * hz).ln();
    let (low, high) = (number(100.0), number((0.4 * f64::from(sample_rate)).min(16_000.0)));
    let bins = 1..grid.up_to((f64::from(sample_rate) / 2.0).min(20_000.0) - 1e-3);
    let band = |index: usize| {
        let centre_hz = (low + (high - low) * index as f64 / (BANDS - 1) as f64).exp_m1() / 0.00437;
        let width = 1.019 * 24.7 * (1.0 + 0.00437 * centre_hz);
        let shape = |bin: usize| (1.0 + ((grid.hz(bin) - centre_hz) / width).powi(2)).powi(-4);
        let least = floor * bins.clone().map(shape).fold(0.0, f64::max);
        let kept: Vec<usize> = bins.clone().filter(|&bin| shape(bin) >= least).collect();
        let sum: f64 = kept.iter().map(|&bin| shape(bin)).sum();
        let weights = kept.iter().map(|&bin| (shape(bin) / sum) as f32).collect();
        Band { centre_hz, first: kept.first().copied().unwrap_or(0), weights }
    };
    (0..BANDS).map(band).collect()
}

impl Band {
    /// The band's mean of two values for each bin, such as the power at each ear.
    #[inline(always)]
    pub fn mean<S: Simd>(&self, simd: S, values: &[[Lanes; 2]]) -> [f32x16<S>; 2] {
        let mut sums = [f32x16::splat(simd, 0.0); 2];
        for (&weight, [left, right]) in self.weights.iter().zip(&values[self.first..]) {
            sums[0] = load(simd, left).mul_add(weight, sums[0]);
            sums[1] = load(simd, right).mul_add(weight, sums[1]);
        }
        sums
    }
}

/// The power at each ear in each bin of a tile.
#[inline(always)]
pub fn powers<S: Simd>(simd: S, rows: &[Lanes], powers: &mut [[Lanes; 2]]) {
    for (bin, power) in rows.as_chunks::<PARTS>().0.iter().zip(powers) {
        for ear in 0..2 {
            let (re, im) = (load(simd, &bin[ear]), load(simd, &bin[2 + ear]));
            re.mul_add(re, im * im).store_slice(&mut power[ear]);
        }
    }
}

/// One bin's left response times the conjugate of its right: the real and the imaginary part.
#[inline(always)]
pub fn cross<S: Simd>(simd: S, [a, c, b, d]: &[Lanes; PARTS]) -> [f32x16<S>; 2] {
    let (a, b, c, d) = (load(simd, a), load(simd, b), load(simd, c), load(simd, d));
    [a.mul_add(c, b * d), b.mul_sub(c, a * d)]
}

/// Each bin's mean weight over the bands. They sum to 1.
pub fn density(bands: &[Band], grid: Grid) -> Vec<f32> {
    let mut density = vec![0.0; grid.bins];
    for band in bands {
        let bins = density[band.first..].iter_mut().zip(&band.weights);
        bins.for_each(|(sum, weight)| *sum += weight / BANDS as f32);
    }
    density
}

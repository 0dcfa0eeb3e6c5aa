//! The cues that a listener takes from the responses in one tile of directions.

use std::f64::consts::TAU;

use fearless_simd::{f32x16, prelude::*};
use fearless_simd_macros::simd;
use realfft::num_complex::Complex64;

use crate::erb::{self, BANDS, Band, DUPLEX_HZ};
use crate::spectra::{Grid, PARTS};
use crate::tiles::{LANES, Lanes, ROW_STEP, decibels, load, multiply};

/// The correlation's peak is sought this many microseconds to either side.
const REACH_US: usize = 1_000;
/// Keeps the level of silence finite.
const SILENCE: f32 = 1e-30;

/// The frequencies and bands on which responses are compared.
pub struct Analysis {
    pub grid: Grid,
    pub bands: Vec<Band>,
    /// Each bin's mean weight over the bands.
    pub density: Vec<f32>,
    /// For each lag, the factors of the real and imaginary part of each bin's cross-spectrum.
    lags: Vec<f32>,
}

/// What one tile of responses gives. Pairs are the two ears, or a real and an imaginary part.
pub struct Cues {
    /// The level in each bin, in dB.
    pub fine: Vec<[Lanes; 2]>,
    pub power: [[Lanes; 2]; BANDS],
    /// The level in each band, in dB.
    pub level: [[Lanes; 2]; BANDS],
    /// Left times conjugate right, in each band.
    pub cross: [[Lanes; 2]; BANDS],
    /// Positive when the left ear leads; only found when asked for.
    pub itd_us: Lanes,
}

impl Analysis {
    pub fn new(sample_rate: u32) -> Self {
        let top = (f64::from(sample_rate) / 2.0).min(20_000.0);
        let grid = Grid { step_hz: 12.5, bins: (top / 12.5).ceil() as usize };
        let bands = erb::bands(grid, sample_rate, 1e-9);
        let lag = |row: usize| {
            (1..grid.up_to(DUPLEX_HZ)).flat_map(move |bin| {
                let angle = TAU * grid.hz(bin) * (row as f64 - REACH_US as f64) * 1e-6;
                [angle.cos() as f32, angle.sin() as f32]
            })
        };
        let lags = (0..(2 * REACH_US + 1).next_multiple_of(ROW_STEP)).flat_map(lag).collect();
        Self { grid, density: erb::density(&bands, grid), bands, lags }
    }
}

#[simd]
pub fn cues<S: Simd>(simd: S, analysis: &Analysis, rows: &[Lanes], with_itd: bool) -> Cues {
    let mut fine = vec![[[0.0; LANES]; 2]; analysis.grid.bins];
    let mut crosses = fine.clone();
    erb::powers(simd, rows, &mut fine);
    for (bin, cross) in rows.as_chunks::<PARTS>().0.iter().zip(&mut crosses) {
        let [re, im] = erb::cross(simd, bin);
        *cross = [re.into(), im.into()];
    }
    let zeros = [[[0.0; LANES]; 2]; BANDS];
    let (mut power, mut level, mut cross) = (zeros, zeros, zeros);
    for (index, band) in analysis.bands.iter().enumerate() {
        let ([left, right], [re, im]) = (band.mean(simd, &fine), band.mean(simd, &crosses));
        power[index] = [left.into(), right.into()];
        level[index] = [decibels(left + SILENCE).into(), decibels(right + SILENCE).into()];
        cross[index] = [re.into(), im.into()];
    }
    for lanes in fine.as_flattened_mut() {
        *lanes = decibels(load(simd, lanes) + SILENCE).into();
    }

    let (mut best, mut itd_us) = (f32x16::splat(simd, f32::MIN), f32x16::splat(simd, 0.0));
    if with_itd {
        let low = crosses[1..analysis.grid.up_to(DUPLEX_HZ)].as_flattened();
        multiply(
            simd,
            &analysis.lags,
            low.len(),
            low,
            #[inline(always)]
            |row, correlation| {
                let lag = f32x16::splat(simd, row.min(2 * REACH_US) as f32 - REACH_US as f32);
                itd_us = correlation.simd_gt(best).select(lag, itd_us);
                best = best.max(correlation);
            },
        );
    }
    let mut itd_us: Lanes = itd_us.into();
    for (lane, itd_us) in itd_us.iter_mut().enumerate().filter(|_| with_itd) {
        *itd_us = refine(analysis.grid, &crosses, lane, *itd_us as i32) as f32;
    }
    Cues { fine, power, level, cross, itd_us }
}

/// The correlation's peak near a lag. It is so flat that `f32` misses it by a microsecond or two.
fn refine(grid: Grid, crosses: &[[Lanes; 2]], lane: usize, rough_us: i32) -> i32 {
    let correlation = |lag_us: i32| {
        let turn = Complex64::cis(-TAU * grid.step_hz * f64::from(lag_us) * 1e-6);
        let bins = crosses[1..grid.up_to(DUPLEX_HZ)].iter();
        let bins = bins.map(|[re, im]| Complex64::new(re[lane].into(), im[lane].into()));
        bins.rfold(Complex64::ZERO, |sum, bin| (sum + bin) * turn).re
    };
    let lags = (rough_us - 4..=rough_us + 4).filter(|lag| lag.unsigned_abs() as usize <= REACH_US);
    lags.map(|lag| (correlation(lag), lag))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or(0, |best| best.1)
}

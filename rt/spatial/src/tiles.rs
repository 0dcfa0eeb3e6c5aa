//! Matrices over directions, stored sixteen directions at a time, and their products.
//!
//! Decoder design and scoring are long chains of such products. They run in `f32`: responses are
//! measured to less than that precision, and every inverse is taken in `f64`.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LN_10};

use fearless_simd::{f32x16, i32x16, prelude::*};
use glam::DVec3;
use nalgebra::DMatrix;

use crate::harmonics::{Harmonics, channels, order_of};

/// The directions in a tile.
pub const LANES: usize = 16;

/// One value for each direction of a tile.
pub type Lanes = [f32; LANES];

/// [`multiply`] takes this many rows at a time.
pub const ROW_STEP: usize = 4;

#[inline(always)]
pub fn load<S: Simd>(simd: S, lanes: &Lanes) -> f32x16<S> {
    f32x16::from_slice(simd, lanes)
}

/// Ten times the common logarithm of a power, within 2e-5 dB. The power must be a normal number.
#[inline(always)]
pub fn decibels<S: Simd>(power: f32x16<S>) -> f32x16<S> {
    // power = 2^exponent * m with m within a factor of sqrt 2 of 1; ln m = 2 atanh((m - 1) / (m + 1)).
    let bits: i32x16<S> = power.bitcast();
    let exponent = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let m: f32x16<S> = (bits - (exponent << 23)).bitcast();
    let t = (m - 1.0) / (m + 1.0);
    let atanh = t * (t * t).mul_add((t * t).mul_add(0.205_9, 0.333_3), 1.0);
    exponent.to_float::<f32x16<S>>().mul_add(DB * LN_2, atanh * (2.0 * DB))
}

/// The slope of [`decibels`] against the natural logarithm.
pub const DB: f32 = 10.0 / LN_10;

/// For each row of `a`, calls `put` with its index and the sum of `a[row][k] * b[k]`. Rows are
/// `stride` apart, and their number is a multiple of [`ROW_STEP`].
#[inline(always)]
pub fn multiply<S: Simd>(
    simd: S,
    a: &[f32],
    stride: usize,
    b: &[Lanes],
    mut put: impl FnMut(usize, f32x16<S>),
) {
    for (group, rows) in a.chunks_exact(ROW_STEP * stride).enumerate() {
        let row = |index: usize| &rows[index * stride..][..b.len()];
        let (r0, r1, r2, r3) = (row(0), row(1), row(2), row(3));
        let mut sums = [f32x16::splat(simd, 0.0); ROW_STEP];
        for (k, b) in b.iter().enumerate() {
            let b = load(simd, b);
            sums[0] = b.mul_add(r0[k], sums[0]);
            sums[1] = b.mul_add(r1[k], sums[1]);
            sums[2] = b.mul_add(r2[k], sums[2]);
            sums[3] = b.mul_add(r3[k], sums[3]);
        }
        put(ROW_STEP * group, sums[0]);
        put(ROW_STEP * group + 1, sums[1]);
        put(ROW_STEP * group + 2, sums[2]);
        put(ROW_STEP * group + 3, sums[3]);
    }
}

/// The factor from an SN3D harmonic to the N3D one, whose mean square over the sphere is 1.
pub fn n3d_gain(channel: usize) -> f64 {
    ((2 * order_of(channel) + 1) as f64).sqrt()
}

/// The N3D harmonics, with a column for each direction.
pub fn n3d(order: usize, directions: &[DVec3]) -> DMatrix<f64> {
    let harmonics = Harmonics::new(order);
    let gains: Vec<f64> = (0..channels(order)).map(n3d_gain).collect();
    let mut matrix = DMatrix::zeros(channels(order), directions.len());
    for (mut column, u) in matrix.column_iter_mut().zip(directions) {
        harmonics.evaluate(u.to_array(), |x| x, |acn, gain| column[acn] = gain * gains[acn]);
    }
    matrix
}

/// A matrix with each column multiplied by its weight.
pub fn weighted(mut matrix: DMatrix<f64>, weights: &[f64]) -> DMatrix<f64> {
    matrix.column_iter_mut().zip(weights).for_each(|(mut column, &weight)| column *= weight);
    matrix
}

/// The weighted sum of `y y^T` over the directions, for N3D harmonics `y`.
pub fn gram(order: usize, directions: &[DVec3], weights: &[f64]) -> DMatrix<f64> {
    let harmonics = n3d(order, directions);
    let transposed = harmonics.transpose();
    weighted(harmonics, weights) * transposed
}

/// Values by direction in tiles, the last one padded with zeros.
pub fn tiled(values: impl IntoIterator<Item = f64>) -> Vec<Lanes> {
    let mut values: Vec<f32> = values.into_iter().map(|value| value as f32).collect();
    values.resize(values.len().next_multiple_of(LANES), 0.0);
    values.as_chunks().0.to_vec()
}

/// A matrix of channels by directions, laid out for products either way. Coefficients that go with
/// it are rows of [`Self::width`] values.
pub struct Basis {
    channels: usize,
    /// By tile and channel, with directions in lanes.
    by_channel: Vec<Lanes>,
    /// By tile, group of sixteen channels and direction, with channels in lanes.
    by_direction: Vec<Lanes>,
}

impl Basis {
    pub fn new(matrix: &DMatrix<f64>) -> Self {
        let at = |channel, direction| matrix.get((channel, direction)).map_or(0.0, |&x| x as f32);
        let (mut by_channel, mut by_direction) = (Vec::new(), Vec::new());
        for first in (0..matrix.ncols()).step_by(LANES) {
            let across = |channel| std::array::from_fn(|lane| at(channel, first + lane));
            by_channel.extend((0..matrix.nrows()).map(across));
            for group in (0..matrix.nrows()).step_by(LANES) {
                let down = |direction| std::array::from_fn(|lane| at(group + lane, direction));
                by_direction.extend((first..first + LANES).map(down));
            }
        }
        Self { channels: matrix.nrows(), by_channel, by_direction }
    }

    pub fn tiles(&self) -> usize {
        self.by_channel.len() / self.channels
    }

    /// The number of channels, padded to whole vectors.
    pub fn width(&self) -> usize {
        self.channels.next_multiple_of(LANES)
    }

    /// Sets each row of `values` to what that row of coefficients gives in a tile's directions.
    #[inline(always)]
    pub fn expand<S: Simd>(&self, simd: S, tile: usize, rows: &[f32], values: &mut [Lanes]) {
        let basis = &self.by_channel[tile * self.channels..][..self.channels];
        multiply(
            simd,
            rows,
            self.width(),
            basis,
            #[inline(always)]
            |row, sum| sum.store_slice(&mut values[row]),
        );
    }

    /// The transpose of [`Self::expand`]: adds a tile's part to each row of coefficients.
    #[inline(always)]
    pub fn gather<S: Simd>(&self, simd: S, tile: usize, values: &[Lanes], rows: &mut [f32]) {
        let (groups, rows) = (self.width() / LANES, rows.as_chunks_mut::<LANES>().0);
        for group in 0..groups {
            let basis = &self.by_direction[(tile * groups + group) * LANES..][..LANES];
            multiply(
                simd,
                values.as_flattened(),
                LANES,
                basis,
                #[inline(always)]
                |row, sum| {
                    let total = &mut rows[row * groups + group];
                    (load(simd, total) + sum).store_slice(total);
                },
            );
        }
    }
}

//! The level that a decoder gives where the head was not measured.

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use pinna_dsp::simd;
use pinna_dsp::units::power_to_db;

use super::problem::{Filters, Problem, SILENCE};
use crate::erb::{self, BANDS};
use crate::spectra::PARTS;
use crate::tiles::{Basis, LANES, Lanes, n3d};

/// How far the methods let a gap rise over the loudest measured direction, in dB. The promise is
/// 3 dB, and the rest allows for what lies between the bins and directions that are tried.
const AIM_DB: f64 = 2.0;
/// Past this the promise cannot be kept.
pub const LIMIT_DB: f64 = 2.7;

/// Compares the gaps with the loudest measured direction, band by band.
pub struct Watch<'a> {
    problem: &'a Problem,
    gaps: Basis,
    /// The highest measured power in each band.
    pub loudest: [f32; BANDS],
}

impl<'a> Watch<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let mut loudest = [0.0; BANDS];
        for rows in &problem.spectra {
            dispatch!(simd::level(), simd => raise(simd, problem, rows, &mut loudest));
        }
        Self { problem, gaps: Basis::new(&n3d(problem.order, &problem.gaps)), loudest }
    }

    /// The highest level in a gap over its band's highest measured level, in dB, for rows of
    /// coefficients.
    pub fn excess_db(&self, rows: &[f32]) -> f64 {
        let highest = dispatch!(simd::level(), simd => highest(simd, self, rows));
        let ratios =
            highest.iter().zip(self.loudest).map(|(gap, measured)| gap / (measured + SILENCE));
        power_to_db(ratios.fold(0.0, f32::max).into())
    }

    /// Whether the gaps are as quiet as the methods aim for.
    pub fn is_quiet(&self, rows: &[f32]) -> bool {
        self.excess_db(rows) <= AIM_DB
    }

    /// Moves filters towards quieter ones, by eighths, until the gaps are quiet; power is convex in
    /// the taps. If that does not help, they stay as they are.
    pub fn calm(&self, filters: Filters, quieter: &[f32]) -> Filters {
        let blend = |eighths: u8| -> Filters {
            let share = f32::from(eighths) / 8.0;
            filters.iter().zip(quieter).map(|(from, to)| from + share * (to - from)).collect()
        };
        (0..=8)
            .map(blend)
            .find(|blend| self.is_quiet(&self.problem.coefficients(blend)))
            .unwrap_or(filters)
    }
}

#[simd]
fn highest<S: Simd>(simd: S, watch: &Watch, rows: &[f32]) -> [f32; BANDS] {
    let mut values = vec![[0.0; LANES]; PARTS * watch.problem.grid.bins];
    let mut highest = [0.0; BANDS];
    for tile in 0..watch.gaps.tiles() {
        watch.gaps.expand(simd, tile, rows, &mut values);
        raise(simd, watch.problem, &values, &mut highest);
    }
    highest
}

/// Raises each band's record to the highest power in a tile.
#[simd]
fn raise<S: Simd>(simd: S, problem: &Problem, rows: &[Lanes], records: &mut [f32; BANDS]) {
    let mut powers = vec![[[0.0; LANES]; 2]; problem.grid.bins];
    erb::powers(simd, rows, &mut powers);
    for (band, record) in problem.bands.iter().zip(records) {
        let [left, right]: [f32x16<S>; 2] = band.mean(simd, &powers);
        *record = record.max(left.max(right).reduce_max());
    }
}

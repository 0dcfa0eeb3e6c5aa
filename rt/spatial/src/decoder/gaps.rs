//! The level that a decoder gives where the head was not measured.

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use pinna_dsp::simd;

use super::problem::Problem;
use crate::erb::{self, BANDS};
use crate::spectra::PARTS;
use crate::tiles::{Basis, LANES, Lanes, n3d};

/// The power that a gap may have over the loudest measured direction: 2 dB. The promise is 3 dB,
/// and the rest allows for what lies between the bins and directions that are tried.
const ALLOWED: f32 = 1.585;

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

    /// Whether every gap keeps within the allowance.
    pub fn is_quiet(&self, filters: &[f32]) -> bool {
        let rows = self.problem.coefficients(filters);
        let highest = dispatch!(simd::level(), simd => highest(simd, self, &rows));
        highest.iter().zip(self.loudest).all(|(&gap, measured)| gap <= ALLOWED * measured)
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

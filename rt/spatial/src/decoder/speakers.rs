//! The classic decoder: loudspeakers round the head, each heard through a measured response.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use nalgebra::DMatrix;
use pinna_dsp::simd;

use super::problem::{Filters, Problem};
use crate::harmonics::channels;
use crate::spectra::PARTS;
use crate::sphere::{Nearest, quadrature};
use crate::tiles::{Basis, n3d};

/// Samples the field at the order's quadrature points, and plays each through the response that is
/// nearest to it.
pub fn decode(problem: &Problem) -> Filters {
    let tree = Nearest::new(problem.directions[..problem.measured].iter().copied());
    let mut gains = DMatrix::zeros(channels(problem.order), problem.directions.len());
    for (direction, weight) in quadrature(problem.order) {
        let mut column = gains.column_mut(tree.find(direction).0);
        column += n3d(problem.order, &[direction]) * weight;
    }
    let gains = Basis::new(&gains);
    problem.windowed(&dispatch!(simd::level(), simd => mix(simd, problem, &gains)))
}

#[simd]
fn mix<S: Simd>(simd: S, problem: &Problem, gains: &Basis) -> Vec<f32> {
    let mut rows = vec![0.0; PARTS * problem.grid.bins * problem.width()];
    for (tile, spectra) in problem.spectra.iter().enumerate() {
        gains.gather(simd, tile, spectra, &mut rows);
    }
    rows
}

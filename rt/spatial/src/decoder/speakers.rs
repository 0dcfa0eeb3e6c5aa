//! The classic decoder: loudspeakers round the head, each heard through a measured response.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use nalgebra::DMatrix;
use pinna_dsp::simd;

use super::gaps::Watch;
use super::problem::{Filters, Problem};
use crate::harmonics::{channels, order_of};
use crate::spectra::PARTS;
use crate::sphere::{Nearest, quadrature};
use crate::tiles::{Basis, n3d};

/// Samples the field at the order's quadrature points, and plays each through the response that is
/// nearest to it. Should a gap come out too loud, the higher orders are tapered.
pub fn decode(problem: &Problem, watch: &Watch) -> Filters {
    let tree = Nearest::new(problem.directions[..problem.measured].iter().copied());
    let mut gains = DMatrix::zeros(channels(problem.order), problem.directions.len());
    for (direction, weight) in quadrature(problem.order) {
        let mut column = gains.column_mut(tree.find(direction).0);
        column += n3d(problem.order, &[direction]) * weight;
    }
    let gains = Basis::new(&gains);
    let filters = problem.windowed(&dispatch!(simd::level(), simd => mix(simd, problem, &gains)));

    // Under Malham's in-phase weights no loudspeaker's gain is negative, so every direction is a
    // mean of measured responses, and cannot be louder than they are.
    let order = problem.order;
    let weight =
        |n: usize| -> f32 { (0..n).map(|k| (order - k) as f32 / (order + k + 2) as f32).product() };
    let tapered = filters.chunks_exact(problem.taps).enumerate().flat_map(|(filter, taps)| {
        let weight = weight(order_of(filter % channels(order)));
        taps.iter().map(move |tap| tap * weight)
    });
    let tapered: Filters = tapered.collect();
    watch.calm(filters, &tapered)
}

#[simd]
fn mix<S: Simd>(simd: S, problem: &Problem, gains: &Basis) -> Vec<f32> {
    let mut rows = vec![0.0; PARTS * problem.grid.bins * problem.width()];
    for (tile, spectra) in problem.spectra.iter().enumerate() {
        gains.gather(simd, tile, spectra, &mut rows);
    }
    rows
}

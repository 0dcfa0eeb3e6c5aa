//! Least squares and magnitude least squares (Schoerkhuber, Zaunschirm and Hoeldrich, 2018).

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use nalgebra::DMatrix;
use pinna_dsp::simd;

use super::gaps::Watch;
use super::problem::{Filters, Problem};
use crate::erb::{self, DUPLEX_HZ};
use crate::spectra::PARTS;
use crate::tiles::{Basis, LANES, Lanes, gram, load, n3d, tiled, weighted};

/// How often each bin's phase is re-estimated. One pass leaves 6 % more level error.
const ITERATIONS: usize = 3;
/// The weight of a gap's area against a measured one, at first.
pub const GAP_WEIGHT: f64 = 0.01;
/// Ever firmer holds on the gaps: their weight, and the gain of the responses that fill them.
const HOLDS: [(f64, f64); 6] =
    [(GAP_WEIGHT, 1.0), (0.05, 1.0), (0.25, 1.0), (0.25, 0.75), (0.5, 0.5), (2.0, 0.25)];

/// Where MagLS gives up the phase. The ear takes time differences from it up to 1.5 kHz, and holding
/// it longer only costs level. The first order cannot follow it past 600 Hz.
pub fn cutoff_hz(order: usize) -> f64 {
    if order == 1 { 600.0 } else { DUPLEX_HZ }
}

/// Fits the complex responses up to `cutoff_hz`, and their magnitudes above.
///
/// The gaps are filled with their nearest responses, and held by the first of [`HOLDS`] that keeps
/// them quiet.
pub fn fit(problem: &Problem, watch: &Watch, cutoff_hz: f64) -> Filters {
    let harmonics = n3d(problem.order, &problem.directions);
    let (basis, complex) = (Basis::new(&harmonics), problem.grid.up_to(cutoff_hz.min(1e6)));
    let mut rows = Vec::new();
    for (weight, gain) in HOLDS {
        let ridge = DMatrix::identity(harmonics.nrows(), harmonics.nrows()) * 1e-5;
        let normal = gram(problem.order, &problem.directions, &problem.weights(weight)) + ridge;
        let inverse = normal.cholesky().expect("the ridge makes it positive definite").inverse();
        let targets = weighted(harmonics.clone(), &problem.weights(weight * gain));
        let solver = Basis::new(&(inverse * targets));
        rows = dispatch!(simd::level(), simd => sweep(simd, problem, &basis, &solver, complex));
        if watch.is_quiet(&rows) {
            break;
        }
    }
    problem.windowed(&rows)
}

/// Solves bin after bin. Past the `complex` bins, the target takes the phase that the last
/// solution gives.
#[simd]
fn sweep<S: Simd>(
    simd: S,
    problem: &Problem,
    basis: &Basis,
    solver: &Basis,
    complex: usize,
) -> Vec<f32> {
    let size = PARTS * problem.width();
    let mut rows = vec![0.0; problem.grid.bins * size];
    for (tile, spectra) in problem.spectra.iter().enumerate() {
        solver.gather(simd, tile, &spectra[..PARTS * complex], &mut rows);
    }
    let mut last = rows[(complex - 1) * size..][..size].to_vec();
    let mut values = [[0.0; LANES]; PARTS];
    let areas = tiled(problem.weights(0.0));
    for (bin, solution) in rows.chunks_exact_mut(size).enumerate().skip(complex) {
        // Following the head's own group delay at first keeps the join with the complex fit causal.
        // Higher up it gives way to the common delay, which keeps the responses short.
        let (sin, cos) =
            (advance(simd, problem, &areas, bin) * complex as f32 / bin as f32).sin_cos();
        let (re, im) = last.split_at_mut(size / 2);
        for (re, im) in re.iter_mut().zip(im) {
            (*re, *im) = (*re * cos - *im * sin, *re * sin + *im * cos);
        }
        for _ in 0..ITERATIONS {
            solution.fill(0.0);
            for (tile, spectra) in problem.spectra.iter().enumerate() {
                basis.expand(simd, tile, &last, &mut values);
                let want = &spectra[PARTS * bin..][..PARTS];
                for ear in 0..2 {
                    let (x, y) = (load(simd, &want[ear]), load(simd, &want[2 + ear]));
                    // The offset gives a phase to a response that has none, as after a silent bin.
                    let (re, im) = (load(simd, &values[ear]) + 1e-12, load(simd, &values[2 + ear]));
                    let gain = ((x * x + y * y) / (re * re + im * im + 1e-26)).sqrt();
                    (re * gain).store_slice(&mut values[ear]);
                    (im * gain).store_slice(&mut values[2 + ear]);
                }
                solver.gather(simd, tile, &values, solution);
            }
            last.copy_from_slice(solution);
        }
    }
    rows
}

/// The head's mean step in phase from the bin before, in radians.
#[inline(always)]
fn advance<S: Simd>(simd: S, problem: &Problem, areas: &[Lanes], bin: usize) -> f32 {
    let mut sums = [f32x16::splat(simd, 0.0); 2];
    for (spectra, areas) in problem.spectra.iter().zip(areas) {
        let rows = &spectra[PARTS * (bin - 1)..][..2 * PARTS];
        for ear in 0..2 {
            let pair = [rows[PARTS + ear], rows[ear], rows[PARTS + 2 + ear], rows[2 + ear]];
            let [re, im] = erb::cross(simd, &pair);
            sums = [re.mul_add(load(simd, areas), sums[0]), im.mul_add(load(simd, areas), sums[1])];
        }
    }
    sums[1].reduce_sum().atan2(sums[0].reduce_sum())
}

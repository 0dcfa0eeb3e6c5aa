//! The treble's energy far from the common delay. Band levels alone can be met by long, comb-like
//! responses; this keeps them short.

use nalgebra::{DMatrix, DMatrixView};

use crate::decoder::problem::{Problem, SILENCE, fade};
use crate::erb::DUPLEX_HZ;
use crate::harmonics::channels;
use crate::head::spread;
use crate::spectra::PARTS;
use crate::tiles::{LANES, gram, n3d};

/// The weight at first, against that of the band level in dB.
const WEIGHT: f64 = 4.0;
/// Energy costs nothing this near to the common delay, and in full from this far.
const FREE_MS: f64 = 0.15;
const FULL_MS: f64 = 0.4;

/// The smear part of the loss: the mean share of a response's energy that lies outside a window.
pub struct Smear<'a> {
    problem: &'a Problem,
    /// For each ear, with each direction weighted by the reciprocal of its energy.
    grams: [DMatrix<f32>; 2],
    /// By bin.
    high_pass: Vec<f32>,
    /// The cost of energy at each tap.
    costs: Vec<f32>,
}

impl<'a> Smear<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let &Problem { grid, taps, lead, .. } = problem;
        let areas = problem.weights(0.0);
        let share: f64 = areas.iter().sum();
        let grams = [0, 1].map(|ear| {
            let weight = |(direction, area): (usize, &f64)| {
                let rows = problem.spectra[direction / LANES][ear..].iter().step_by(2);
                let energy: f32 = rows.map(|lanes| lanes[direction % LANES].powi(2)).sum();
                area / share / f64::from(energy / problem.half as f32 + SILENCE)
            };
            let weights: Vec<f64> = areas.iter().enumerate().map(weight).collect();
            gram(problem.order, &problem.directions, &weights).cast()
        });
        let high_pass =
            (0..grid.bins).map(|bin| fade(grid.hz(bin) / DUPLEX_HZ - 0.5) as f32).collect();
        let cost = |tap: usize| {
            let ms = ((tap as f64 - lead as f64) * 1e3 / f64::from(problem.sample_rate)).abs();
            (0.5 * WEIGHT * fade((ms - FREE_MS) / (FULL_MS - FREE_MS))) as f32
        };
        Self { problem, grams, high_pass, costs: (0..taps).map(cost).collect() }
    }

    /// Triples the weight.
    pub fn tighten(&mut self) {
        self.costs.iter_mut().for_each(|cost| *cost *= 3.0);
    }

    fn filtered(&self, mut rows: Vec<f32>) -> Vec<f32> {
        for (rows, gain) in rows.chunks_exact_mut(PARTS * self.problem.width()).zip(&self.high_pass)
        {
            rows.iter_mut().for_each(|value| *value *= gain);
        }
        rows
    }

    /// The loss for rows of coefficients. Adds its gradient against the taps to `gradient`.
    pub fn evaluate(&self, rows: &[f32], gradient: &mut [f32]) -> f64 {
        let (problem, count) = (self.problem, channels(self.problem.order));
        let treble = problem.cut(&self.filtered(rows.to_vec()));
        let (mut loss, mut slopes) = (0.0, Vec::with_capacity(treble.len()));
        for (ear, gram) in treble.chunks_exact(count * problem.taps).zip(&self.grams) {
            let mixed = DMatrixView::from_slice(ear, problem.taps, count) * gram;
            for ((tap, mixed), cost) in
                ear.iter().zip(mixed.as_slice()).zip(self.costs.iter().cycle())
            {
                loss += f64::from(cost * tap * mixed);
                slopes.push(2.0 * cost * mixed);
            }
        }
        // The high-pass has no phase, so it is its own transpose.
        let slopes = problem.cut(&self.filtered(problem.coefficients(&slopes)));
        gradient.iter_mut().zip(slopes).for_each(|(sum, slope)| *sum += slope);
        loss
    }
}

/// The mean time in seconds that holds a decoded response's energy from 5 % to 95 %.
pub fn seconds(problem: &Problem, filters: &[f32]) -> f64 {
    let (count, areas) = (channels(problem.order), &problem.areas[..problem.measured]);
    let harmonics = n3d(problem.order, &problem.directions[..problem.measured]).cast::<f32>();
    let mut frames = 0.0;
    for ear in filters.chunks_exact(count * problem.taps) {
        let responses = DMatrixView::from_slice(ear, problem.taps, count) * &harmonics;
        for (response, area) in responses.as_slice().chunks_exact(problem.taps).zip(areas) {
            frames += area * spread(response.iter().copied()) as f64;
        }
    }
    frames / (2.0 * areas.iter().sum::<f64>() * f64::from(problem.sample_rate))
}

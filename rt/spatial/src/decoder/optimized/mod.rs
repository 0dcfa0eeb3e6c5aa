//! A decoder refined on the errors that matter, starting from MagLS.
//!
//! The loss sums rounded absolute errors, so a few hopeless directions do not spoil the rest as they
//! do in least squares. Its terms are in [`directional`], [`diffuse`] and [`smear`].

mod diffuse;
mod directional;
mod lbfgs;
mod smear;

use nalgebra::{DMatrix, DMatrixViewMut};
use pinna_dsp::Executor;

use self::diffuse::Diffuse;
use self::directional::Directional;
use self::lbfgs::Vector;
use self::smear::Smear;
use super::gaps::Watch;
use super::problem::{Filters, Problem};
use crate::erb::BANDS;
use crate::harmonics::channels;
use crate::spectra::PARTS;
use crate::tiles::gram;

/// Twice as many steps gain less than half a per cent.
const STEPS: usize = 300;
/// If the responses are still too long, the descent resumes this often, for this many steps.
const REPAIRS: usize = 3;
const REPAIR_STEPS: usize = 60;
/// How much longer than the head's own the responses may be.
const SMEAR_ALLOWED: f64 = 1.15;
/// Responses this short, in seconds, are short enough for any head: the pinna's echoes last as long.
const SHORT_S: f64 = 0.3e-3;
/// A gap is pushed down from half a decibel over the loudest measured direction.
const GAP_LIMIT: f32 = 1.12;

/// Improves filters that keep the gaps quiet, and keeps them quiet.
pub fn refine(
    problem: &Problem,
    watch: &Watch,
    start: Filters,
    executor: &dyn Executor,
) -> Filters {
    let mut loss = Loss::new(problem, watch.limits());
    let whitening = Whitening::new(problem, &loss.directional);
    let descend = |loss: &Loss, from: Vector, steps: usize| {
        let objective = |taps: &Vector| loss.evaluate(taps, executor);
        lbfgs::minimise(from, steps, objective, |slope| whitening.apply(slope))
    };
    let start = Vector::from(start);
    let mut found = descend(&loss, start.clone(), STEPS);

    // At a low sample rate even the start is longer than the head, for want of treble.
    let longest = (SMEAR_ALLOWED * problem.smear_s)
        .max(SHORT_S)
        .max(smear::seconds(problem, start.as_slice()));
    for _ in 0..REPAIRS {
        if smear::seconds(problem, found.as_slice()) <= longest {
            break;
        }
        loss.smear.tighten();
        found = descend(&loss, found, REPAIR_STEPS);
    }
    watch.calm(found.data.into(), start.as_slice())
}

/// Everything that is minimised.
struct Loss<'a> {
    problem: &'a Problem,
    directional: Directional<'a>,
    diffuse: Diffuse<'a>,
    smear: Smear<'a>,
}

impl<'a> Loss<'a> {
    fn new(problem: &'a Problem, limits: [f32; BANDS]) -> Self {
        let directional = Directional::new(problem, limits.map(|limit| limit * GAP_LIMIT));
        Self { problem, directional, diffuse: Diffuse::new(problem), smear: Smear::new(problem) }
    }

    fn evaluate(&self, taps: &Vector, executor: &dyn Executor) -> (f64, Vector) {
        let rows = self.problem.coefficients(taps.as_slice());
        let (mut loss, mut slopes) = self.directional.evaluate(&rows, executor);
        loss += self.diffuse.evaluate(&rows, &mut slopes);
        // The transpose of `coefficients` is `cut` times half the size, with the two real bins doubled.
        for (bin, slopes) in slopes.chunks_exact_mut(PARTS * self.problem.width()).enumerate() {
            let factor = self.problem.half * if bin % self.problem.half == 0 { 2 } else { 1 };
            slopes.iter_mut().for_each(|slope| *slope *= factor as f32);
        }
        let mut gradient = self.problem.cut(&slopes);
        loss += self.smear.evaluate(&rows, &mut gradient);
        (loss, gradient.into())
    }
}

/// The preconditioner. A level in dB curves as the reciprocal of the power, so in each band the
/// Hessian is near the Gram matrix with those weights, times each bin's weight in the loss.
struct Whitening<'a> {
    problem: &'a Problem,
    /// The band of each bin.
    nearest: Vec<usize>,
    /// By band and ear.
    inverses: Vec<[DMatrix<f32>; 2]>,
    /// By bin.
    gains: Vec<f32>,
}

impl<'a> Whitening<'a> {
    fn new(problem: &'a Problem, directional: &Directional) -> Self {
        let inverse = |band: usize, ear: usize| {
            let lanes = directional
                .targets
                .iter()
                .flat_map(|target| target.weights.iter().zip(target.bands[band][ear]));
            let weights: Vec<f64> =
                lanes.map(|(&weight, power)| f64::from(weight / power)).collect();
            let mut normal = gram(problem.order, &problem.directions, &weights);
            let ridge = 1e-3 * normal.trace() / normal.nrows() as f64;
            normal += DMatrix::identity(normal.nrows(), normal.nrows()) * ridge;
            normal.cholesky().expect("the ridge makes it positive definite").inverse().cast()
        };
        let inverses = (0..BANDS).map(|band| [inverse(band, 0), inverse(band, 1)]).collect();
        let gains = directional.density.iter().map(|weight| weight.recip()).collect();
        Self { problem, nearest: directional.nearest.clone(), inverses, gains }
    }

    fn apply(&self, gradient: &Vector) -> Vector {
        let (problem, count) = (self.problem, channels(self.problem.order));
        let mut rows = problem.coefficients(gradient.as_slice());
        let mut matrix =
            DMatrixViewMut::from_slice(&mut rows, problem.width(), PARTS * problem.grid.bins);
        let mut first = 0;
        for run in self.nearest.chunk_by(|a, b| a == b) {
            for (ear, inverse) in self.inverses[run[0]].iter().enumerate() {
                let mut part = matrix.view_with_steps_mut(
                    (0, PARTS * first + ear),
                    (count, 2 * run.len()),
                    (0, 1),
                );
                part.copy_from(&(inverse * &part));
            }
            first += run.len();
        }
        for (rows, gain) in rows.chunks_exact_mut(PARTS * problem.width()).zip(&self.gains) {
            rows.iter_mut().for_each(|value| *value *= gain);
        }
        problem.cut(&rows).into()
    }
}

#[cfg(test)]
mod tests {
    use pinna_dsp::executor::Inline;
    use pinna_dsp::random::Random;

    use super::*;
    use crate::decoder::magls;
    use crate::{Coverage, Head, model};

    #[test]
    fn the_gradient_is_the_slope_of_the_loss() {
        let whole = model::spherical_head(model::RADIUS, 16_000);
        let upper = whole.measurements().iter().filter(|each| each.direction.z > -0.5);
        let head = Head::new(16_000, upper.cloned().collect()).unwrap();
        let problem = Problem::new(&head, &Coverage::of(&head), 2, 16_000, 64, &Inline);
        let watch = Watch::new(&problem);
        // Low limits bring the guard on the gaps into play.
        let loss = Loss::new(&problem, watch.limits().map(|power| power / 4.0));
        let mut random = Random::new(3);
        let mut noise = |count| Vector::from(random.noise(count));
        let start = Vector::from(magls::fit(&problem, &watch, 1_500.0));
        let at = &start + noise(start.len()) * 0.003;
        let gradient = loss.evaluate(&at, &Inline).1;
        for _ in 0..4 {
            // Along random parts of the gradient, so that the slope stands clear of rounding.
            let step = gradient.component_mul(&noise(at.len()).add_scalar(0.5)).normalize() * 2e-4;
            let rise =
                loss.evaluate(&(&at + &step), &Inline).0 - loss.evaluate(&(&at - &step), &Inline).0;
            let ratio = rise / f64::from(2.0 * gradient.dot(&step));
            assert!((ratio - 1.0).abs() < 2e-3, "{ratio}");
        }
    }
}

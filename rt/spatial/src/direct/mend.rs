//! Bringing one response's band levels and timing within their bounds, at the least cost to its
//! waveform. A projection is always too quiet where the filters miss part of a response.

use std::cell::OnceCell;
use std::f64::consts::{LN_10, TAU};
use std::ops::Range;

use nalgebra::{DMatrix, DVector};
use pinna_dsp::vector::{add_scaled, dot};

use super::basis::{Basis, Target};
use super::{LEVEL_DB, TIMING_S};
use crate::erb::DUPLEX_HZ;

/// Errors are accepted up to this share of their bound, which leaves room for what lies
/// between the bins, and are steered to the second share.
const ACCEPTED: f64 = 0.8;
const AIM: f64 = 0.65;
/// A band's error, as a natural logarithm of power, that is as large as its bound.
const LEVEL: f64 = LEVEL_DB * LN_10 / 10.0;
/// The bound on the sliding bands, over the thirds' own.
const SLIDING: f64 = 2.2;
const STEPS: usize = 20;
/// Shortens the steps where the filters hardly reach a band.
const DAMPING: f64 = 2.0;

pub struct Mender<'a> {
    basis: &'a Basis<'a>,
    /// The products of the filters with one another in each third, and then in each sliding band.
    grams: OnceCell<Vec<DMatrix<f64>>>,
}

impl<'a> Mender<'a> {
    pub fn new(basis: &'a Basis<'a>) -> Self {
        Self { basis, grams: OnceCell::new() }
    }

    /// Weights that meet the bounds, if any are found, and what they leave of the response.
    pub fn mend(&self, target: &Target) -> Option<(Vec<f32>, Vec<f32>)> {
        let Basis { thirds, importance, filters, .. } = self.basis;
        let clock = self.clock(target);
        let is_met = |errors: &[f64]| errors.iter().all(|error| error.abs() <= ACCEPTED);
        if is_met(&self.errors(target, &target.rest, &clock)) {
            return Some((target.weights.clone(), target.rest.clone()));
        }
        let across = |values: &[f32]| {
            let products =
                filters.iter().map(|filter| f64::from(dot(&filter[..values.len()], values)));
            DVector::from_iterator(filters.len(), products)
        };

        // The least squares in which each band counts by this response's own level.
        let grams = self.grams.get_or_init(|| self.grams());
        let counts = || importance.iter().zip(&target.energies).map(|(count, all)| count / all);
        let mut normal = DMatrix::zeros(filters.len(), filters.len());
        for (gram, count) in grams.iter().zip(counts()) {
            normal.zip_apply(gram, |sum, product| *sum += f64::from(count) * product);
        }
        let (normal, mut weighted) = (normal.cholesky()?, target.spectrum.clone());
        thirds.scale(&mut weighted, counts());
        let (mut weights, lateness) = (normal.solve(&across(&weighted)), across(&clock));

        // Gauss-Newton steps on the errors that are too large, each the shortest in that measure.
        for _ in 0..STEPS {
            let mut rest = target.spectrum.clone();
            for (filter, &weight) in filters.iter().zip(&weights) {
                add_scaled(&mut rest, -weight as f32, filter);
            }
            let errors = self.errors(target, &rest, &clock);
            if is_met(&errors) {
                return Some((weights.iter().map(|&weight| weight as f32).collect(), rest));
            }
            let large: Vec<usize> =
                (0..errors.len()).filter(|&n| errors[n].abs() > 0.9 * AIM).collect();
            let mut slopes = DMatrix::zeros(filters.len(), large.len());
            for (mut slope, &band) in slopes.column_iter_mut().zip(&large) {
                if band + 1 == errors.len() {
                    slope.copy_from(&lateness);
                } else {
                    // The top band has no bound.
                    let band = band + usize::from(band + 1 >= thirds.bands.len());
                    let half = &grams[band] * &weights;
                    let energy = half.dot(&weights) + f64::from(self.floor(band));
                    slope.copy_from(&(half * (2.0 / self.allowed(band) / energy)));
                }
            }
            let excess = large.iter().map(|&n| errors[n] - errors[n].clamp(-AIM, AIM));
            // The normal matrix is L times its transpose, which is undone once, for the whole step.
            normal.l_dirty().solve_lower_triangular_unchecked_mut(&mut slopes);
            let effect =
                slopes.tr_mul(&slopes) + DMatrix::identity(large.len(), large.len()) * DAMPING;
            let shares = effect.cholesky()?.solve(&DVector::from_iterator(large.len(), excess));
            weights -= normal.l_dirty().tr_solve_lower_triangular_unchecked(&(slopes * shares));
        }
        None
    }

    /// A band's bound. It is tighter where few bins tell its level.
    fn allowed(&self, band: usize) -> f64 {
        let usual = |band: &Range<usize>| LEVEL / (1.0 + 2.5 / band.len() as f64);
        self.basis.thirds.bands.get(band).map_or(SLIDING * LEVEL, usual)
    }

    /// A band's floor: levelled for a third, and not for a sliding band, which spans several gains.
    fn floor(&self, band: usize) -> f32 {
        let Basis { thirds, floors, gains, .. } = self.basis;
        let Some(sliding) = band.checked_sub(floors.len()) else { return floors[band] };
        floors[0] / gains[0].powi(2) * thirds.sliding[sliding].len() as f32
            / thirds.bands[0].len() as f32
    }

    /// Over their bounds: the level error in each band but the top one, then in the sliding ones,
    /// and then the lateness.
    fn errors(&self, target: &Target, rest: &[f32], clock: &[f32]) -> Vec<f64> {
        let Basis { thirds, floors, gains, .. } = self.basis;
        let (mut got, mut want) = (target.spectrum.clone(), target.spectrum.clone());
        add_scaled(&mut got, -1.0, rest);
        let lateness = dot(&got[..clock.len()], clock).into();
        for spectrum in [&mut got, &mut want] {
            thirds.scale(spectrum, gains.iter().map(|gain| gain.recip()));
        }
        let floors = floors.iter().zip(gains).map(|(floor, gain)| floor / gain / gain);
        let levels = thirds.levels(&got).zip(thirds.levels(&want)).zip(floors);
        let errors = levels.enumerate().map(|(band, ((got, want), floor))| {
            f64::from((got + floor) / (want + floor)).ln() / self.allowed(band)
        });
        let sliding = thirds.sliding.iter().zip(thirds.bands.len()..).map(|(values, band)| {
            let [got, want] =
                [&got, &want].map(|all| &all[values.clone()]).map(|x| dot(x, x) + self.floor(band));
            f64::from(got / want).ln() / self.allowed(band)
        });
        errors.chain(sliding).chain([lateness]).collect()
    }

    /// The vector whose product with a like spectrum is how much later that is below 1.5 kHz, over
    /// the bound: the shift of the peak of their correlation, to first order.
    fn clock(&self, target: &Target) -> Vec<f32> {
        let (Basis { thirds, gains, floors, .. }, mut clock, mut total) =
            (self.basis, Vec::new(), 0.0);
        for ((band, gain), floor) in thirds.bands.iter().zip(gains).zip(floors) {
            for at in band.clone().step_by(2).take_while(|&at| thirds.hz(at) < DUPLEX_HZ) {
                let (re, im) = (target.spectrum[at] / gain, target.spectrum[at + 1] / gain);
                let radians = (TAU * thirds.hz(at) * TIMING_S) as f32;
                let floor = floor / gain / gain / (band.len() / 2) as f32;
                clock.extend([im * radians / gain, -re * radians / gain]);
                total += radians * radians * (re * re + im * im + floor);
            }
        }
        clock.iter_mut().for_each(|value| *value /= total);
        clock
    }

    fn grams(&self) -> Vec<DMatrix<f64>> {
        let Basis { thirds, filters, gains, .. } = self.basis;
        let gram = |filters: &[Vec<f32>], band: &Range<usize>| {
            let value = |filter: usize, at: usize| f64::from(filters[filter][band.start + at]);
            let part = DMatrix::from_fn(filters.len(), band.len(), value);
            &part * part.transpose()
        };
        let mut plain = filters.clone();
        plain
            .iter_mut()
            .for_each(|filter| thirds.scale(filter, gains.iter().map(|gain| gain.recip())));
        let sliding = thirds.sliding.iter().map(|band| gram(&plain, band));
        thirds.bands.iter().map(|band| gram(filters, band)).chain(sliding).collect()
    }
}

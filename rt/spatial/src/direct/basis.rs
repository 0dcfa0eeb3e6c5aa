//! The few filters whose weighted sums give all of one ear's aligned responses.
//!
//! Filters are added in blocks. Each block is the leading singular vectors of what is still left,
//! with every band counting alike and the worst responses counting most.

use pinna_dsp::units::power_to_db;
use pinna_dsp::vector::{add_scaled, dot};

use super::MAX_FILTERS;
use super::mend::Mender;
use super::thirds::Thirds;
use crate::erb::DUPLEX_HZ;

/// The engine mixes to this many channels at a time.
const BLOCK: usize = 4;
const POWER_STEPS: usize = 4;
/// A band this far under the head's mean level, 50 dB, counts as if it were at that level.
const FLOOR: f64 = 1e-5;
/// How much more the bands count that carry the interaural time difference.
const BASS: f32 = 3.0;

/// One response, with its bands levelled as the whole ear's are.
pub struct Target {
    pub spectrum: Vec<f32>,
    /// What the filters so far leave of it.
    pub rest: Vec<f32>,
    pub weights: Vec<f32>,
    /// The energy in each band, floor included.
    pub energies: Vec<f32>,
}

impl Target {
    /// The energy of an error in each band over the response's, averaged over the bands.
    fn share(&self, thirds: &Thirds, error: &[f32]) -> f32 {
        let shares = thirds.energies(error).zip(&self.energies).map(|(error, all)| error / all);
        shares.sum::<f32>() / self.energies.len() as f32
    }
}

/// The state of the search.
pub struct Basis<'a> {
    pub thirds: &'a Thirds,
    /// For each band: the gain that levels it, how much it counts, and its floor once levelled.
    pub gains: Vec<f32>,
    pub importance: Vec<f32>,
    pub floors: Vec<f32>,
    /// Orthonormal.
    pub filters: Vec<Vec<f32>>,
}

/// The filters' spectra, each response's weights, and the residual in dB.
pub struct Fit {
    pub filters: Vec<Vec<f32>>,
    pub weights: Vec<Vec<f32>>,
    pub residual_db: f64,
}

/// The fewest filters that meet the bounds; or else the residual that the most filters leave.
pub fn fit(thirds: &Thirds, spectra: Vec<Vec<f32>>, residual_db: f64) -> Result<Fit, f64> {
    let (mut basis, mut targets) = Basis::new(thirds, spectra);
    let mean_db = |shares: &[f32]| {
        power_to_db(shares.iter().map(|&x| f64::from(x)).sum::<f64>() / shares.len() as f64 + 1e-30)
    };
    loop {
        let mut shares: Vec<f32> =
            targets.iter().map(|target| target.share(thirds, &target.rest)).collect();
        let mut worst: Vec<usize> = (0..targets.len()).collect();
        worst.sort_by(|&a, &b| shares[b].total_cmp(&shares[a]));
        if mean_db(&shares) <= residual_db {
            let (mender, mut shares) = (Mender::new(&basis), shares.clone());
            let mut weights = vec![Vec::new(); targets.len()];
            let mut mend = |&index: &usize| {
                let target = &targets[index];
                let (mended, rest) = mender.mend(target)?;
                (weights[index], shares[index]) = (mended, target.share(thirds, &rest));
                Some(())
            };
            if worst.iter().try_for_each(&mut mend).is_some() && mean_db(&shares) <= residual_db {
                let Basis { mut filters, gains, .. } = basis;
                let undo = || gains.iter().map(|gain| gain.recip());
                filters.iter_mut().for_each(|filter| thirds.scale(filter, undo()));
                return Ok(Fit { filters, weights, residual_db: mean_db(&shares) });
            }
        }
        let (known, reached, most) = (basis.filters.len(), mean_db(&shares), shares[worst[0]]);
        let count = (known / 16).next_multiple_of(BLOCK).max(BLOCK).min(MAX_FILTERS - known);
        shares.iter_mut().for_each(|share| *share /= most);
        let seeds = worst.iter().take(count).map(|&index| targets[index].rest.clone());
        basis.grow(seeds.collect(), &mut targets, &shares);
        if basis.filters.len() == known {
            return Err(reached);
        }
    }
}

impl<'a> Basis<'a> {
    fn new(thirds: &'a Thirds, spectra: Vec<Vec<f32>>) -> (Self, Vec<Target>) {
        let (bands, count) = (&thirds.bands, spectra.len() as f64);
        let total: f64 = spectra.iter().map(|spectrum| f64::from(dot(spectrum, spectrum))).sum();
        let floor = (FLOOR * total / count / thirds.len() as f64).max(1e-30) as f32;
        let mut floors: Vec<f32> = bands.iter().map(|band| floor * band.len() as f32).collect();
        let importance: Vec<f32> = bands
            .iter()
            .map(|band| if thirds.hz(band.start) < DUPLEX_HZ { BASS } else { 1.0 })
            .collect();
        // The mean of the inverse is ruled by the quiet responses, on the far side of the head.
        let mut gains = vec![0.0; bands.len()];
        for spectrum in &spectra {
            for (band, energy) in thirds.energies(spectrum).enumerate() {
                gains[band] += importance[band] / (energy + floors[band]) / count as f32;
            }
        }
        floors.iter_mut().zip(&gains).for_each(|(floor, power)| *floor *= power);
        gains.iter_mut().for_each(|gain| *gain = gain.sqrt());
        let target = |mut spectrum: Vec<f32>| {
            thirds.scale(&mut spectrum, gains.iter().copied());
            let energies = thirds.energies(&spectrum).zip(&floors).map(|(a, b)| a + b).collect();
            Target { rest: spectrum.clone(), spectrum, weights: Vec::new(), energies }
        };
        let targets = spectra.into_iter().map(target).collect();
        (Self { thirds, gains, importance, floors, filters: Vec::new() }, targets)
    }

    /// Adds as many filters as there are seeds, by subspace iteration, unless nothing is left.
    fn grow(&mut self, seeds: Vec<Vec<f32>>, targets: &mut [Target], badness: &[f32]) {
        let say = |(target, badness): (&Target, &f32)| {
            badness * badness / dot(&target.rest, &target.rest).max(1e-30)
        };
        let says: Vec<f32> = targets.iter().zip(badness).map(say).collect();
        let mut block = self.orthonormal(seeds);
        for _ in 0..POWER_STEPS {
            let mut next = vec![vec![0.0; self.thirds.len()]; block.len()];
            for (Target { rest, .. }, say) in targets.iter().zip(&says) {
                for (sum, filter) in next.iter_mut().zip(&block) {
                    add_scaled(sum, say * dot(filter, rest), rest);
                }
            }
            block = self.orthonormal(next);
        }
        for Target { rest, weights, .. } in targets {
            weights.extend(block.iter().map(|filter| take_out(rest, filter)));
        }
        self.filters.extend(block);
    }

    /// Gram-Schmidt, twice over against rounding. Vectors that add nothing are dropped.
    fn orthonormal(&self, vectors: Vec<Vec<f32>>) -> Vec<Vec<f32>> {
        let mut block: Vec<Vec<f32>> = Vec::new();
        for mut vector in vectors {
            let before = dot(&vector, &vector);
            for filter in [(); 2].iter().flat_map(|()| self.filters.iter().chain(&block)) {
                take_out(&mut vector, filter);
            }
            let after = dot(&vector, &vector);
            if after > 1e-6 * before {
                vector.iter_mut().for_each(|value| *value /= after.sqrt());
                block.push(vector);
            }
        }
        block
    }
}

/// Removes a unit vector's part from another vector, and returns its size.
fn take_out(vector: &mut [f32], unit: &[f32]) -> f32 {
    let weight = dot(vector, unit);
    add_scaled(vector, -weight, unit);
    weight
}

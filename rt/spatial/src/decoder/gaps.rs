//! The level that a decoder gives where the head was not measured.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use pinna_dsp::simd;
use pinna_dsp::units::power_to_db;

use super::problem::{Filters, Problem, SILENCE};
use crate::erb::{self, BANDS, Band};
use crate::spectra::PARTS;
use crate::tiles::{Basis, LANES, Lanes, n3d};

/// How far a fit lets a gap rise over the loudest measured direction, in dB, before it is cut to
/// length.
const AIM_DB: f64 = 2.0;
/// The same for finished filters. The promise is 3 dB, and the rest allows for what lies between the
/// bins and directions that are tried.
pub const LIMIT_DB: f64 = 2.7;

/// The highest power in each band.
type Records = [f32; BANDS];

/// Compares the gaps with the loudest measured direction, band by band.
pub struct Watch<'a> {
    problem: &'a Problem,
    gaps: Basis,
    /// Of the measured directions, on the design's bins and on the finer ones of the bass.
    loudest: Records,
    loudest_bass: Records,
}

impl<'a> Watch<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let loudest = |tiles: &[Vec<Lanes>], bands: &[Band]| {
            let mut records = [0.0; BANDS];
            for rows in tiles {
                dispatch!(simd::level(), simd => raise(simd, bands, rows, &mut records));
            }
            records.map(|power| power + SILENCE)
        };
        Self {
            problem,
            gaps: Basis::new(&n3d(problem.order, &problem.gaps)),
            loudest: loudest(&problem.spectra, &problem.bands),
            loudest_bass: loudest(&problem.bass, &problem.bass_bands),
        }
    }

    /// The highest measured power in each band, by whichever bins give less.
    pub fn limits(&self) -> Records {
        let mut limits = self.loudest;
        let bass = limits.iter_mut().zip(self.loudest_bass).take(self.problem.bass_bands.len());
        bass.for_each(|(limit, fine)| *limit = limit.min(fine));
        limits
    }

    /// The highest level in a gap over its band's highest measured level, in dB.
    fn over(&self, rows: &[f32], bands: &[Band], loudest: &[f32]) -> f64 {
        let highest = dispatch!(simd::level(), simd => highest(simd, &self.gaps, bands, rows));
        let ratios = highest.iter().zip(loudest).map(|(gap, measured)| gap / measured);
        power_to_db(ratios.fold(0.0, f32::max).into())
    }

    /// Whether rows of coefficients keep the gaps as quiet as a fit aims for.
    pub fn is_quiet(&self, rows: &[f32]) -> bool {
        self.over(rows, &self.problem.bands, &self.loudest) <= AIM_DB
    }

    /// How far filters let a gap rise over the loudest measured direction, in dB.
    pub fn excess_db(&self, filters: &[f32]) -> f64 {
        let (problem, low) = (self.problem, self.problem.bass_bands.len());
        let bass =
            self.over(&problem.bass_coefficients(filters), &problem.bass_bands, &self.loudest_bass);
        bass.max(self.over(
            &problem.coefficients(filters),
            &problem.bands[low..],
            &self.loudest[low..],
        ))
    }

    /// Moves filters towards quieter ones, by eighths, until the gaps keep the limit; power is convex
    /// in the taps. If that does not help, they stay as they are.
    pub fn calm(&self, filters: Filters, quieter: &[f32]) -> Filters {
        let blend = |eighths: u8| -> Filters {
            let share = f32::from(eighths) / 8.0;
            filters.iter().zip(quieter).map(|(from, to)| from + share * (to - from)).collect()
        };
        (0..=8).map(blend).find(|blend| self.excess_db(blend) <= LIMIT_DB).unwrap_or(filters)
    }
}

#[simd]
fn highest<S: Simd>(simd: S, gaps: &Basis, bands: &[Band], rows: &[f32]) -> Records {
    let mut values = vec![[0.0; LANES]; rows.len() / gaps.width()];
    let mut records = [0.0; BANDS];
    for tile in 0..gaps.tiles() {
        gaps.expand(simd, tile, rows, &mut values);
        raise(simd, bands, &values, &mut records);
    }
    records
}

/// Raises each band's record to the highest power in a tile.
#[simd]
fn raise<S: Simd>(simd: S, bands: &[Band], rows: &[Lanes], records: &mut Records) {
    let mut powers = vec![[[0.0; LANES]; 2]; rows.len() / PARTS];
    erb::powers(simd, rows, &mut powers);
    for (band, record) in bands.iter().zip(records) {
        let [left, right] = band.mean(simd, &powers);
        *record = record.max(left.max(right).reduce_max());
    }
}

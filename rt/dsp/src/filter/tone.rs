//! The graphic equaliser, running on one signal.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x8};
use fearless_simd_macros::simd;

use super::flush;
use crate::Bands;
use crate::bands::{BANDS, CENTRES_HZ, EqualiserDesign};
use crate::section::{Section, response_db};
use crate::setting::SettingError;
use crate::simd::Level;
use crate::units::{db_to_gain, gain_to_db};

/// A fixed level in each band.
#[derive(Clone, Debug)]
pub struct Tone {
    gain: f32,
    /// None if the bands are all alike.
    shelves: Option<Shelves>,
    level: Level,
}

/// A [`Section`] in each lane.
#[derive(Clone, Debug)]
struct Shelves {
    coefficients: [[f32; BANDS]; 5],
    state: [[f32; BANDS]; 2],
}

impl Tone {
    /// Levels that cannot be met within this many dB are refused.
    const TOLERANCE_DB: f64 = 1.0;

    /// An equaliser for levels in dB, which an error calls `name`.
    pub fn new(name: &'static str, db: Bands, sample_rate: u32) -> Result<Self, SettingError> {
        let level = crate::simd::level();
        if let Some(db) = db.uniform() {
            return Ok(Self { gain: db_to_gain(db) as f32, shelves: None, level });
        }
        let equaliser = EqualiserDesign::new(sample_rate).design(db.map(db_to_gain));
        let shelves: Vec<_> =
            equaliser.shelves.into_iter().filter(|&shelf| shelf != Section::IDENTITY).collect();
        for (hz, want) in CENTRES_HZ.into_iter().zip(db.0).take(shelves.len() + 1) {
            let got = gain_to_db(equaliser.gain) + response_db(&shelves, hz, sample_rate);
            if (got - want).abs() > Self::TOLERANCE_DB {
                let problem = format!(
                    "changes too steeply around {hz} Hz for an equaliser to follow; keep \
                     neighbouring bands within 6 dB"
                );
                return Err(SettingError { name, problem });
            }
        }
        let lanes = |n: usize| {
            std::array::from_fn(|lane| shelves.get(lane).unwrap_or(&Section::IDENTITY).0[n])
        };
        let shelves =
            Some(Shelves { coefficients: std::array::from_fn(lanes), state: [[0.0; BANDS]; 2] });
        Ok(Self { gain: equaliser.gain as f32, shelves, level })
    }

    /// Filters the next samples, which should be no more than a cell.
    pub fn process(&mut self, samples: &mut [f32]) {
        samples.iter_mut().for_each(|sample| *sample *= self.gain);
        if let Some(shelves) = &mut self.shelves {
            dispatch!(self.level, simd => run(simd, shelves, samples));
        }
    }
}

/// Each lane is a sample behind the one before it, so that all the shelves step at once. The
/// pipeline fills and drains within the call, and so adds no delay.
#[simd]
fn run<S: Simd>(simd: S, shelves: &mut Shelves, samples: &mut [f32]) {
    let [p, q, r, c, d] = &shelves.coefficients;
    let (p, q) = (f32x8::from_slice(simd, p), f32x8::from_slice(simd, q));
    let (r, c) = (f32x8::from_slice(simd, r), f32x8::from_slice(simd, c));
    let (d, count) = (f32x8::from_slice(simd, d), samples.len());
    let mut s1 = f32x8::from_slice(simd, &shelves.state[0]);
    let mut s2 = f32x8::from_slice(simd, &shelves.state[1]);
    let (mut y, mut places) = (f32x8::splat(simd, 0.0), f32x8::from_fn(simd, |n| -(n as f32)));
    for step in 0..count + BANDS - 1 {
        let x = y.shift_elements_right::<1>(samples.get(step).copied().unwrap_or(0.0));
        let v = x - s2;
        y = d.mul_add(v, c.mul_add(s1, s2));
        let (next1, next2) = (q.mul_add(v, p * s1), r.mul_add(v, q.mul_add(s1, s2)));
        let busy = places.simd_ge(0.0) & places.simd_lt(count as f32);
        (s1, s2, places) = (busy.select(next1, s1), busy.select(next2, s2), places + 1.0);
        if let Some(done) = step.checked_sub(BANDS - 1) {
            samples[done] = y.to_array()[BANDS - 1];
        }
    }
    shelves.state = [s1.to_array().map(flush), s2.to_array().map(flush)];
}

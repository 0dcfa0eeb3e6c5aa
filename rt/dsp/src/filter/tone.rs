//! The graphic equaliser, running on one signal.

use super::flush;
use crate::Bands;
use crate::bands::{CENTRES_HZ, EqualizerDesign};
use crate::section::{Section, response_db};
use crate::setting::SettingError;
use crate::units::{db_to_gain, gain_to_db};

/// A fixed level in each band.
#[derive(Clone, Debug)]
pub struct Tone {
    gain: f32,
    shelves: Vec<(Section, [f32; 2])>,
}

impl Tone {
    /// Levels that cannot be met within this many dB are refused.
    const TOLERANCE_DB: f64 = 1.0;

    /// An equaliser for levels in dB, which an error calls `name`.
    pub fn new(name: &'static str, db: Bands, sample_rate: u32) -> Result<Self, SettingError> {
        if let Some(db) = db.uniform() {
            return Ok(Self { gain: db_to_gain(db) as f32, shelves: Vec::new() });
        }
        let equalizer = EqualizerDesign::new(sample_rate).design(db.map(db_to_gain));
        let shelves: Vec<_> =
            equalizer.shelves.into_iter().filter(|&shelf| shelf != Section::IDENTITY).collect();
        for (hz, want) in CENTRES_HZ.into_iter().zip(db.0).take(shelves.len() + 1) {
            let got = gain_to_db(equalizer.gain) + response_db(&shelves, hz, sample_rate);
            if (got - want).abs() > Self::TOLERANCE_DB {
                let problem = format!(
                    "changes too steeply around {hz} Hz for an equaliser to follow; keep \
                     neighbouring bands within 6 dB"
                );
                return Err(SettingError { name, problem });
            }
        }
        let shelves = shelves.into_iter().map(|shelf| (shelf, [0.0; 2])).collect();
        Ok(Self { gain: equalizer.gain as f32, shelves })
    }

    /// Filters the next samples, which should be no more than a cell.
    pub fn process(&mut self, samples: &mut [f32]) {
        for sample in samples {
            let shelves = self.shelves.iter_mut();
            *sample = shelves.fold(self.gain * *sample, |x, (shelf, state)| shelf.step(state, x));
        }
        self.shelves.iter_mut().for_each(|(_, state)| *state = state.map(flush));
    }
}

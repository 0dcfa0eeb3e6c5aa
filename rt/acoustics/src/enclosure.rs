//! What the theory of diffuse fields says of a room, from its volume and surfaces alone.

use std::f64::consts::{LN_10, PI};

use pinna_dsp::Bands;
use pinna_dsp::bands::CENTRES_HZ;
use pinna_dsp::setting::{SettingError, within};
use pinna_dsp::units::power_to_db;

use crate::Air;

/// A room, as Sabine and Eyring see it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Enclosure {
    volume: f64,
    area: f64,
    /// The mean over the area.
    absorption: Bands,
}

impl Enclosure {
    /// From a volume in cubic metres, and each surface's square metres and absorption of energy.
    pub fn new(
        volume: f64,
        surfaces: impl IntoIterator<Item = (f64, Bands)>,
    ) -> Result<Self, SettingError> {
        let (mut area, mut absorbed) = (0.0, Bands::default());
        for (part, absorption) in surfaces {
            area += within("area", part, 0.0..=1e9)?;
            absorption.0.iter().try_for_each(|&x| within("absorption", x, 0.0..=1.0).map(drop))?;
            absorbed = absorbed.zip(absorption, |sum, absorption| sum + part * absorption);
        }
        let (volume, area) =
            (within("volume", volume, 1e-3..=1e12)?, within("area", area, 1e-2..=1e9)?);
        Ok(Self { volume, area, absorption: absorbed.map(|sum| (sum / area).min(1.0)) })
    }

    /// A box, from its size in metres and the absorption of its walls, floor and ceiling.
    pub fn shoebox(
        size: [f64; 3],
        [walls, floor, ceiling]: [Bands; 3],
    ) -> Result<Self, SettingError> {
        size.iter().try_for_each(|&side| within("size", side, 0.1..=1e4).map(drop))?;
        let [x, y, z] = size;
        Self::new(x * y * z, [(2.0 * (x + y) * z, walls), (x * y, floor), (x * y, ceiling)])
    }

    /// The mean distance between reflections in metres: 4 V / S.
    pub fn mean_free_path(&self) -> f64 {
        4.0 * self.volume / self.area
    }

    /// Eyring's reverberation time in seconds, with the loss in the air, if any.
    pub fn eyring(&self, air: Option<&Air>, speed_of_sound: f64) -> Bands {
        self.time(self.eyring_loss(air), speed_of_sound)
    }

    /// Sabine's, for comparison. It is longer, by 5 % at a mean absorption of 0.1 and by 19 % at
    /// 0.3, and gives a room that absorbs everything a decay.
    pub fn sabine(&self, air: Option<&Air>, speed_of_sound: f64) -> Bands {
        self.time(self.absorption.zip(self.air_loss(air), |walls, air| walls + air), speed_of_sound)
    }

    /// The energy of all that is reflected, over the free field's at 1 m, in dB. Without air it
    /// is 16 pi over the room constant, S a / (1 - a).
    pub fn level_db(&self, air: Option<&Air>) -> Bands {
        self.eyring_loss(air).map(|loss| power_to_db(16.0 * PI / (self.area * loss.exp_m1())))
    }

    /// Losses are the natural logarithm of the energy before a mean free path over that after.
    fn eyring_loss(&self, air: Option<&Air>) -> Bands {
        self.absorption.zip(self.air_loss(air), |walls, air| air - (-walls).ln_1p())
    }

    fn air_loss(&self, air: Option<&Air>) -> Bands {
        let db_per_metre = |hz| air.map_or(0.0, |air| air.loss_db_per_metre(hz));
        Bands(CENTRES_HZ).map(|hz| db_per_metre(hz) * self.mean_free_path() * LN_10 / 10.0)
    }

    fn time(&self, loss: Bands, speed_of_sound: f64) -> Bands {
        loss.map(|loss| 6.0 * LN_10 * self.mean_free_path() / (speed_of_sound * loss))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_box_has_the_textbook_times_and_level() {
        let room = Enclosure::shoebox([6.0, 5.0, 3.0], [0.1, 0.5, 0.12].map(Bands::splat)).unwrap();
        // 90 cubic metres, and 126 square metres that absorb 0.2 on average.
        let close = |got: f64, want: f64| assert!((got / want - 1.0).abs() < 1e-3, "{got}, {want}");
        close(room.sabine(None, 343.2).0[0], 0.161 * 90.0 / 25.2);
        close(room.eyring(None, 343.2).0[7], 0.161 * 90.0 / (-126.0 * 0.8f64.ln()));
        close(room.level_db(None).0[3], 10.0 * (16.0 * PI * 0.8 / 25.2).log10());
        // ISO 9613-1 gives 105 dB/km at 8 kHz, so 4 m V is 8.7 square metres.
        let air = Air::default();
        close(room.sabine(Some(&air), 343.2).0[6], 0.161 * 90.0 / (25.2 + 8.73));
        close(room.eyring(Some(&air), 343.2).0[6], 0.161 * 90.0 / (28.116 + 8.73));
    }

    #[test]
    fn percentages_are_refused() {
        let error = Enclosure::shoebox([6.0, 5.0, 3.0], [Bands::splat(20.0); 3]).unwrap_err();
        assert_eq!(error.to_string(), "absorption must be from 0 to 1, not 20");
    }
}

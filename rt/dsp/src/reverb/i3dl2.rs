//! The listener properties and presets of the Interactive 3D Audio Rendering Guidelines, level 2.

use super::{FdnSettings, Reflections, Tail, smoothly};
use crate::Bands;
use crate::bands::CENTRES_HZ;
use crate::setting::{SettingError, within};
use crate::units::power_to_db;

/// An I3DL2 environment. Its millibels are given in dB, and its percentages from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct I3dl2 {
    /// The level of the reflections and the tail together, from -100 to 0.
    pub room_db: f64,
    /// Their level at `hf_reference` over that at 0 Hz, from -100 to 0.
    pub room_hf_db: f64,
    /// How they fall with a source's distance, from 0 (not at all) to 10. It acts on the voices:
    /// give it to each as its `reverb_rolloff`.
    pub room_rolloff: f64,
    /// The decay time at low frequencies, from 0.1 to 20 s.
    pub decay_time: f64,
    /// The decay time at `hf_reference` over `decay_time`, from 0.1 to 2.
    pub decay_hf_ratio: f64,
    /// The energy of the reflections over `room_db`, from -100 to 10.
    pub reflections_db: f64,
    /// From the direct sound to the first reflection, from 0 to 0.3 s.
    pub reflections_delay: f64,
    /// The energy of the tail over `room_db`, from -100 to 20.
    pub reverb_db: f64,
    /// From the first reflection to the tail, from 0 to 0.1 s.
    pub reverb_delay: f64,
    /// [`FdnSettings::diffusion`].
    pub diffusion: f64,
    /// [`FdnSettings::density`].
    pub density: f64,
    /// From 20 to 20,000 Hz.
    pub hf_reference: f64,
}

/// The fields from `room_hf_db` to `density`, but for `room_rolloff`, which is 0 in every preset.
#[rustfmt::skip]
const PRESETS: [(&str, [f64; 9]); 29] = [
    ("generic",          [ -1.00,  1.49, 0.83,  -26.02, 0.007,   2.00, 0.011, 1.00, 1.00]),
    ("padded-cell",      [-60.00,  0.17, 0.10,  -12.04, 0.001,   2.07, 0.002, 1.00, 1.00]),
    ("room",             [ -4.54,  0.40, 0.83,  -16.46, 0.002,   0.53, 0.003, 1.00, 1.00]),
    ("bathroom",         [-12.00,  1.49, 0.54,   -3.70, 0.007,  10.30, 0.011, 1.00, 0.60]),
    ("living-room",      [-60.00,  0.50, 0.10,  -13.76, 0.003, -11.04, 0.004, 1.00, 1.00]),
    ("stone-room",       [ -3.00,  2.31, 0.64,   -7.11, 0.012,   0.83, 0.017, 1.00, 1.00]),
    ("auditorium",       [ -4.76,  4.32, 0.59,   -7.89, 0.020,  -2.89, 0.030, 1.00, 1.00]),
    ("concert-hall",     [ -5.00,  3.92, 0.70,  -12.30, 0.020,  -0.02, 0.029, 1.00, 1.00]),
    ("cave",             [  0.00,  2.91, 1.30,   -6.02, 0.015,  -3.02, 0.022, 1.00, 1.00]),
    ("arena",            [ -6.98,  7.24, 0.33,  -11.66, 0.020,   0.16, 0.030, 1.00, 1.00]),
    ("hangar",           [-10.00, 10.05, 0.23,   -6.02, 0.020,   1.98, 0.030, 1.00, 1.00]),
    ("carpeted-hallway", [-40.00,  0.30, 0.10,  -18.31, 0.002, -16.30, 0.030, 1.00, 1.00]),
    ("hallway",          [ -3.00,  1.49, 0.59,  -12.19, 0.007,   4.41, 0.011, 1.00, 1.00]),
    ("stone-corridor",   [ -2.37,  2.70, 0.79,  -12.14, 0.013,   3.95, 0.020, 1.00, 1.00]),
    ("alley",            [ -2.70,  1.49, 0.86,  -12.04, 0.007,  -0.04, 0.011, 1.00, 1.00]),
    ("forest",           [-33.00,  1.49, 0.54,  -25.60, 0.162,  -6.13, 0.088, 0.79, 1.00]),
    ("city",             [ -8.00,  1.49, 0.67,  -22.73, 0.007, -22.17, 0.011, 0.50, 1.00]),
    ("mountains",        [-25.00,  1.49, 0.21,  -27.80, 0.300, -20.14, 0.100, 0.27, 1.00]),
    ("quarry",           [-10.00,  1.49, 0.83, -100.00, 0.061,   5.00, 0.025, 1.00, 1.00]),
    ("plain",            [-20.00,  1.49, 0.50,  -24.66, 0.179, -25.14, 0.100, 0.21, 1.00]),
    ("parking-lot",      [  0.00,  1.65, 1.50,  -13.63, 0.008, -11.53, 0.012, 1.00, 1.00]),
    ("sewer-pipe",       [-10.00,  2.81, 0.14,    4.29, 0.014,   6.48, 0.021, 0.80, 0.60]),
    ("underwater",       [-40.00,  1.49, 0.10,   -4.49, 0.007,  17.00, 0.011, 1.00, 1.00]),
    ("small-room",       [ -6.00,  1.10, 0.83,   -4.00, 0.005,   5.00, 0.010, 1.00, 1.00]),
    ("medium-room",      [ -6.00,  1.30, 0.83,  -10.00, 0.010,  -2.00, 0.020, 1.00, 1.00]),
    ("large-room",       [ -6.00,  1.50, 0.83,  -16.00, 0.020, -10.00, 0.040, 1.00, 1.00]),
    ("medium-hall",      [ -6.00,  1.80, 0.70,  -13.00, 0.015,  -8.00, 0.030, 1.00, 1.00]),
    ("large-hall",       [ -6.00,  1.80, 0.70,  -20.00, 0.030, -14.00, 0.060, 1.00, 1.00]),
    ("plate",            [ -2.00,  1.30, 0.90,    0.00, 0.002,   0.00, 0.010, 1.00, 0.75]),
];

impl Default for I3dl2 {
    /// The preset `generic`.
    fn default() -> Self {
        Self::from_row(PRESETS[0].1)
    }
}

impl I3dl2 {
    /// The presets, by name.
    pub fn presets() -> impl Iterator<Item = (&'static str, Self)> {
        PRESETS.into_iter().map(|(name, row)| (name, Self::from_row(row)))
    }

    fn from_row(row: [f64; 9]) -> Self {
        Self {
            room_db: -10.0,
            room_hf_db: row[0],
            room_rolloff: 0.0,
            decay_time: row[1],
            decay_hf_ratio: row[2],
            reflections_db: row[3],
            reflections_delay: row[4],
            reverb_db: row[5],
            reverb_delay: row[6],
            diffusion: row[7],
            density: row[8],
            hf_reference: 5_000.0,
        }
    }

    /// The tail, the network's texture and the reflections that it stands for.
    pub fn design(&self) -> Result<(Tail, FdnSettings, Reflections), SettingError> {
        for (name, value, range) in [
            ("room_db", self.room_db, -100.0..=0.0),
            ("room_hf_db", self.room_hf_db, -100.0..=0.0),
            ("room_rolloff", self.room_rolloff, 0.0..=10.0),
            ("decay_time", self.decay_time, 0.1..=20.0),
            ("decay_hf_ratio", self.decay_hf_ratio, 0.1..=2.0),
            ("reflections_db", self.reflections_db, -100.0..=10.0),
            ("reflections_delay", self.reflections_delay, 0.0..=0.3),
            ("reverb_db", self.reverb_db, -100.0..=20.0),
            ("reverb_delay", self.reverb_delay, 0.0..=0.1),
            ("hf_reference", self.hf_reference, 20.0..=20_000.0),
        ] {
            within(name, value, range)?;
        }
        let squares = Bands(CENTRES_HZ).map(|hz| (hz / self.hf_reference).powi(2));
        // A one-pole low-pass.
        let excess = 10f64.powf(-self.room_hf_db / 10.0) - 1.0;
        let room = squares.map(|x| (self.room_db - power_to_db(1.0 + excess * x)).max(-200.0));
        // The share of the change in decay that a band gets: 0 at 0 Hz and 1 at the reference.
        let shares = squares.map(|x| x / (1.0 + x));
        let (whole, ratio) = (smoothly(&shares, self.hf_reference), self.decay_hf_ratio);
        let rt60 = shares.map(|share| {
            let stretch = 1.0 + (ratio.max(ratio.recip()) - 1.0) * share / whole;
            let time = self.decay_time * if ratio < 1.0 { stretch.recip() } else { stretch };
            time.clamp(0.01, 60.0)
        });
        let (delay, span) = (self.reflections_delay, self.reverb_delay);
        let level_db = room.map(|db| db + self.reverb_db);
        Ok((
            Tail { rt60, level_db, predelay: delay + span, seed: 0 },
            FdnSettings { diffusion: self.diffusion, density: self.density, ..Default::default() },
            Reflections { level_db: room.map(|db| db + self.reflections_db), delay, span },
        ))
    }
}

//! The parameters, their values, and the reasons why there may be none.

use serde::ser::{Serialize, SerializeMap, Serializer};

/// A quantity of ISO 3382-1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// Early decay time, from the first 10 dB, in seconds.
    Edt,
    /// Reverberation time from -5 to -25 dB, in seconds.
    T20,
    /// Reverberation time from -5 to -35 dB, in seconds.
    T30,
    /// Energy before 50 ms over energy after, in dB.
    C50,
    /// Energy before 80 ms over energy after, in dB.
    C80,
    /// The share of the energy that comes before 50 ms.
    D50,
    /// Centre time, in seconds.
    Ts,
    /// Strength: energy over that of free field at 10 m, in dB.
    G,
    /// How far the decay curve falls before it meets the noise or the end, in dB.
    Range,
    /// Interaural cross-correlation before 80 ms.
    IaccEarly,
    /// Interaural cross-correlation from 80 ms to 1 s.
    IaccLate,
    /// Early lateral energy fraction.
    LateralFraction,
}

impl Parameter {
    /// Its key in JSON and CSV.
    pub fn key(self) -> &'static str {
        self.names().0
    }

    pub(super) fn label(self) -> &'static str {
        self.names().1
    }

    pub(super) fn heading(self) -> String {
        match self.names() {
            (_, label, "", _) => label.to_owned(),
            (_, label, unit, _) => format!("{label} ({unit})"),
        }
    }

    pub(super) fn decimals(self) -> usize {
        self.names().3
    }

    fn names(self) -> (&'static str, &'static str, &'static str, usize) {
        match self {
            Self::Edt => ("edt_s", "EDT", "s", 2),
            Self::T20 => ("t20_s", "T20", "s", 2),
            Self::T30 => ("t30_s", "T30", "s", 2),
            Self::C50 => ("c50_db", "C50", "dB", 1),
            Self::C80 => ("c80_db", "C80", "dB", 1),
            Self::D50 => ("d50", "D50", "", 2),
            Self::Ts => ("ts_s", "Ts", "s", 3),
            Self::G => ("g_db", "G", "dB", 1),
            Self::Range => ("range_db", "range", "dB", 1),
            Self::IaccEarly => ("iacc_early", "early IACC", "", 2),
            Self::IaccLate => ("iacc_late", "late IACC", "", 2),
            Self::LateralFraction => ("lateral_fraction", "lateral fraction", "", 2),
        }
    }
}

/// Why the data cannot support a value.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Reason {
    /// There is no sound to measure.
    #[error("the channel is silent")]
    Silent,
    /// The source did not cover the band.
    #[error("the sweep does not cover this band")]
    NotExcited,
    /// There is no room in the response.
    #[error("the response is over within 20 ms")]
    FreeField,
    /// The level does not fall, or not far.
    #[error("no decay stands 10 dB above the noise or the end")]
    NoDecay,
    /// The decay meets the noise, a fade or the end too soon.
    #[error("needs {needed_db:.0} dB of range before the noise or the end")]
    ShortRange {
        /// The [`Parameter::Range`] that it needs.
        needed_db: f64,
    },
    /// The value would be the filter's, not the room's.
    #[error("the band filter's own ringing would decide it")]
    Ringing,
    /// Single arrivals span the range of the fit.
    #[error("the curve falls in steps, not along a line")]
    Steps,
}

/// A value, or why there is none.
pub type Reading = Result<f64, Reason>;

/// Some parameters, each by band. Each serialises to a list under its key, with `null` for a missing
/// value, and to a list of the same shape under `reasons`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Readings(pub(super) Vec<(Parameter, Vec<Reading>)>);

impl Readings {
    /// One parameter by band; empty if it was not measured.
    pub fn get(&self, parameter: Parameter) -> &[Reading] {
        self.0.iter().find(|row| row.0 == parameter).map_or(&[], |row| &row.1)
    }
}

impl Serialize for Readings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut map, mut reasons) = (serializer.serialize_map(None)?, serde_json::Map::new());
        for (parameter, readings) in &self.0 {
            let values: Vec<_> = readings.iter().map(|reading| reading.ok()).collect();
            map.serialize_entry(parameter.key(), &values)?;
            let why = readings.iter().map(|reading| reading.err().map(|why| why.to_string()));
            reasons.insert(parameter.key().to_owned(), why.collect());
        }
        if !reasons.is_empty() {
            map.serialize_entry("reasons", &reasons)?;
        }
        map.end()
    }
}

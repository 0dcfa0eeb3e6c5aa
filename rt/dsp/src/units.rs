//! Conversions between units, and the limits that the whole of pinna shares.

use std::ops::RangeInclusive;

/// The sample rates that pinna works at, in Hz.
pub const SAMPLE_RATES: RangeInclusive<u32> = 8_000..=192_000;

/// The amplitude ratio of a level in dB.
pub fn db_to_gain(db: f64) -> f64 {
    10f64.powf(db / 20.0)
}

/// The level in dB of an amplitude ratio.
pub fn gain_to_db(gain: f64) -> f64 {
    20.0 * gain.abs().log10()
}

/// The level in dB of a power ratio.
pub fn power_to_db(power: f64) -> f64 {
    10.0 * power.log10()
}

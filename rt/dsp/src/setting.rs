//! The error of an effect or a source whose settings are unusable.

use std::ops::RangeInclusive;

/// A setting that was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} {problem}")]
pub struct SettingError {
    /// The setting, as a scene file spells it.
    pub name: &'static str,
    /// What is wrong and what would do, worded to follow the name.
    pub problem: String,
}

/// Refuses a value outside its range, and so one that is not a number.
pub fn within(
    name: &'static str,
    value: f64,
    range: RangeInclusive<f64>,
) -> Result<f64, SettingError> {
    if range.contains(&value) {
        return Ok(value);
    }
    let problem = format!("must be from {} to {}, not {value}", range.start(), range.end());
    Err(SettingError { name, problem })
}

//! What the controller refuses, and why.

use std::ops::RangeInclusive;

/// Why a request was refused. A refused request changes nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A value is unusable; the message names it and what would do.
    #[error("{0}")]
    Invalid(String),
    /// Routes or edges form a loop with no feedback edge in it.
    #[error("the routing forms a cycle; reroute a bus, or make one edge a feedback edge")]
    Cycle,
    /// Every voice in the pool outranks the new one.
    #[error("all {0} voices outrank the new one; raise its priority, or `max_voices`")]
    PoolFull(usize),
    /// The renderer has left too many commands unread.
    #[error("the renderer is not taking commands; check that its device is running")]
    Stalled,
    /// The engine was closed, or its renderer is gone.
    #[error("the engine is closed; build another")]
    Closed,
}

impl From<pinna_dsp::convolve::ConvolveError> for Error {
    fn from(error: pinna_dsp::convolve::ConvolveError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<pinna_dsp::parameter::NotFinite> for Error {
    fn from(error: pinna_dsp::parameter::NotFinite) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// Refuses a value outside its range, and so one that is not a number.
pub(crate) fn within<T>(name: &str, value: T, range: RangeInclusive<T>) -> Result<T, Error>
where
    T: PartialOrd + std::fmt::Display,
{
    if range.contains(&value) {
        return Ok(value);
    }
    let (low, high) = (range.start(), range.end());
    Err(Error::Invalid(format!("{name} must be from {low} to {high}, not {value}")))
}

/// Refuses with a message unless the condition holds.
pub(crate) fn require(condition: bool, message: impl FnOnce() -> String) -> Result<(), Error> {
    if condition { Ok(()) } else { Err(Error::Invalid(message())) }
}

//! Bus effects other than filters, reverbs and [convolution](crate::node::ConvolverNode).

mod gain;
mod limiter;
mod line;
mod taps;
#[cfg(test)]
pub(crate) mod testing;

use std::ops::Range;

pub use gain::Gain;
pub use limiter::{Limiter, LimiterSettings};
pub(crate) use line::Line;
pub use taps::{Tap, Taps};

use crate::Parameter;

/// The frames of a block, at most `most` at a time.
pub fn cells(frames: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    (0..frames).step_by(most).map(move |start| start..frames.min(start + most))
}

/// A parameter for a value whose range has been checked.
pub(crate) fn parameter(value: f64) -> Parameter {
    Parameter::new(value as f32).expect("a value within a finite range")
}

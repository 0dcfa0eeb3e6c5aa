//! Sound propagation for pinna.

mod air;
mod air_filter;

pub use air::{Air, AirError};
pub use air_filter::AirFilter;

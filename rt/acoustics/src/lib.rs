//! Sound propagation for pinna.

mod air;
mod air_filter;
mod enclosure;

pub use air::{Air, AirError};
pub use air_filter::AirFilter;
pub use enclosure::Enclosure;

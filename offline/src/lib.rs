//! Rendering to files, measurements and reports for pinna.

pub mod accuracy;
pub mod analysis;
pub mod compare;
pub mod convolve;
pub mod decay;
pub mod driver;
pub mod inspect;
mod progress;
pub mod render;
pub mod report;

pub use progress::{Cancelled, Progress, Unwatched};

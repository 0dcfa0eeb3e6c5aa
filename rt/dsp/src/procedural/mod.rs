//! Sounds that are made from a model, not read from a file.

mod impact;
mod wind;

pub use impact::{Impact, Material, Resonance, Strike};
pub use wind::{Wind, WindSettings};

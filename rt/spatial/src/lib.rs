//! Spherical harmonics, heads and decoder design for pinna.
//!
//! x is ahead, y left and z up. Ambisonics is AmbiX: ACN order and SN3D gains.

pub mod harmonics;
pub mod head;

pub use head::{Head, HeadError, Measurement};

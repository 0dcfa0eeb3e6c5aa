//! One-pole, biquad and state-variable filters.
//!
//! All are bilinear transforms of analogue prototypes, warped to be exact at the cutoff. So a
//! biquad and a state-variable filter of one [`Mode`] have the same response, which is that of
//! Bristow-Johnson's Audio EQ Cookbook. They differ in how they take a moving cutoff.

mod biquad;
mod node;
mod prototype;
mod state_variable;
#[cfg(test)]
mod tests;
mod tone;

pub use biquad::Biquad;
pub use node::{Filter, FilterControls, FilterSettings, Structure};
pub use prototype::{Mode, Prototype};
pub use state_variable::StateVariable;
pub use tone::Tone;

/// Clears recursive state that is 400 dB down, before it decays into slow subnormal numbers.
#[inline(always)]
pub(crate) fn flush(value: f32) -> f32 {
    if value.abs() < 1e-20 { 0.0 } else { value }
}

/// The same as [`flush`], for state that is kept in `f64`.
#[inline(always)]
pub(crate) fn flush_wide(value: f64) -> f64 {
    if value.abs() < 1e-20 { 0.0 } else { value }
}

//! Reading a signal at any position and any speed, band-limited.
//!
//! A signal is first put on a *tape*: oversampled twice, with the treble lifted by as much as the
//! reader lowers it. A [`Reader`] then interpolates with six taps. Up to 0.46 of the signal's rate,
//! their error together is under -90 dB. Above a speed of 1.08 the reader low-passes, so that nothing
//! aliases under 0.46 of the output's rate, and the error is under -76 dB.

mod curve;
mod interpolate;
mod oversample;
mod reader;

pub use curve::Sweep;
pub use oversample::Oversampler;
pub use reader::{Reader, Tape};

/// Tape samples for each frame of the signal.
pub const OVERSAMPLING: usize = 2;

#[cfg(test)]
mod tests;

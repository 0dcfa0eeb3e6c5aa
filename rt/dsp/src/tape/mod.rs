//! Reading a signal at any position and any speed, band-limited.
//!
//! A signal is first put on a *tape*: oversampled twice, with the treble lifted by as much as the
//! reader lowers it. A [`Reader`] then interpolates with four taps. Together they are flat within
//! 0.003 dB to 0.46 of the signal's rate, with all images together 75 dB down. As the speed rises
//! the reader low-passes, so that nothing aliases under 0.46 of the output's rate.

mod oversample;
mod reader;

pub use oversample::Oversampler;
pub use reader::{Reader, Sweep, Tape, prefetch};

/// Tape samples for each frame of the signal.
pub const OVERSAMPLING: usize = 2;

#[cfg(test)]
mod tests;

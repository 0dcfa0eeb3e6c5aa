//! Reverbs: one input, and outputs that together are a sound field.
//!
//! They know nothing of the listener. The engine's `ReverbEffect` plays any [`Reverb`] to any
//! receiver.

mod convolution;
mod damping;
mod fdn;
mod grains;
mod i3dl2;
mod network;

use std::ops::RangeInclusive;

pub use convolution::{ConvolutionReverb, Response};
pub use fdn::{Fdn, FdnSettings};
pub use i3dl2::I3dl2;
pub use network::Matrix;

use crate::bands::BANDS;
use crate::setting::{SettingError, within};
use crate::{Bands, Node};

/// The number of outputs of a [`Field::Diffuse`] reverb.
pub const STREAMS: usize = 16;

/// A parametric tail is declared over when its slowest band has fallen by this many dB.
const TAIL_DB: f64 = 80.0;

/// A node with one input, whose outputs are a field.
pub trait Reverb: Node {
    /// What the outputs stand for.
    fn field(&self) -> Field;
}

/// What a reverb's outputs stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// [`STREAMS`] uncorrelated signals, each with the energy of the whole tail.
    Diffuse,
    /// AmbiX of an order from 1 to 7, in the listener's frame.
    Ambix(usize),
    /// Left and right.
    Stereo,
}

impl Field {
    /// The number of outputs.
    pub fn channels(self) -> usize {
        match self {
            Self::Diffuse => STREAMS,
            Self::Ambix(order) => (order + 1) * (order + 1),
            Self::Stereo => 2,
        }
    }
}

/// A diffuse tail that decays exponentially.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tail {
    /// The time to fall by 60 dB at the centre of each band, from 0.01 to 60 s.
    pub rt60: Bands,
    /// The tail's energy over its input's in each band, from -300 to 60 dB. It does not depend on
    /// `rt60`.
    pub level_db: Bands,
    /// The time before the tail starts, from 0 to 2 s.
    pub predelay: f64,
    /// Picks one of the many tails that have these figures.
    pub seed: u64,
}

impl Tail {
    /// The range of decay times, in seconds.
    pub const RT60: RangeInclusive<f64> = 0.01..=60.0;
    /// The range of levels.
    pub const LEVELS_DB: RangeInclusive<f64> = -300.0..=60.0;

    /// A tail at -10 dB that starts after 20 ms.
    pub fn new(rt60: Bands) -> Self {
        Self { rt60, level_db: Bands::splat(-10.0), predelay: 0.02, seed: 0 }
    }

    fn check(&self) -> Result<(), SettingError> {
        for band in 0..BANDS {
            within("rt60", self.rt60.0[band], Self::RT60)?;
            within("level_db", self.level_db.0[band], Self::LEVELS_DB)?;
        }
        within("predelay", self.predelay, 0.0..=2.0).map(drop)
    }
}

/// Discrete reflections from all around, between the direct sound and the tail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reflections {
    /// Their energy together over the input's, in each band, from -300 to 60 dB.
    pub level_db: Bands,
    /// The time of the first, from 0 to 2 s.
    pub delay: f64,
    /// The time from the first to the last, from 0 to 2 s.
    pub span: f64,
}

/// A value at any frequency: flat at each centre, smooth between, and held beyond the ends.
fn smoothly(bands: &Bands, hz: f64) -> f64 {
    let (band, x) = crate::bands::between(hz);
    bands.0[band] + (bands.0[band + 1] - bands.0[band]) * x * x * (3.0 - 2.0 * x)
}

/// The least and the greatest of some values.
fn extremes(values: &[f64]) -> (f64, f64) {
    values.iter().fold((f64::MAX, f64::MIN), |(low, high), &x| (low.min(x), high.max(x)))
}

//! What a user asks of the back end.

use std::num::NonZeroUsize;

/// Where convolutions should run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Choice {
    /// On a hardware GPU for work where that is faster, and otherwise on the CPU.
    #[default]
    Auto,
    /// On the CPU.
    Cpu,
    /// On any adapter, a software one too. It is an error if there is none.
    Gpu,
}

/// Who sets the pace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pace {
    /// Late work is waited for.
    #[default]
    Offline,
    /// A device's clock runs on: late work is missed and counted.
    Live,
}

/// How to run the work. None of it changes the result by more than rounding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// Where convolutions should run.
    pub choice: Choice,
    /// Who sets the pace.
    pub pace: Pace,
    /// Threads for offline work; by default, one for each core.
    pub threads: Option<NonZeroUsize>,
    /// Runs the real-time code in blocks of this many frames, from 1 to 8192; by default, whatever
    /// is fastest.
    pub block: Option<usize>,
    /// How many blocks the GPU runs ahead, from 1 to 32; by default, chosen from its round trip.
    pub lookahead: Option<usize>,
}

impl Settings {
    /// The largest [`Self::block`].
    pub const MAX_BLOCK: usize = 8_192;
}

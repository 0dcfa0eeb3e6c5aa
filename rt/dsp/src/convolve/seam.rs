//! The traits that every convolution back end implements.

use super::Filters;
use crate::{Block, BlockMut};

/// The half of a convolution that runs where the audio does.
pub trait Convolver: Send {
    /// The number of input channels.
    fn inputs(&self) -> usize;

    /// The number of output channels.
    fn outputs(&self) -> usize;

    /// The length of the longest filter. Output goes on for `latency + taps - 1` frames after the
    /// last input.
    fn taps(&self) -> usize;

    /// The frames by which the output is later than the exact convolution.
    fn latency(&self) -> usize {
        0
    }

    /// Calls to [`Self::process`] must be a whole multiple of this many frames.
    fn granule(&self) -> usize {
        1
    }

    /// The length of call that it was planned for, and at which it is fastest.
    fn block(&self) -> usize;

    /// Takes the next frames of input and overwrites as many frames of output.
    ///
    /// Back ends on the CPU neither allocate, free, lock nor fail here. A back end on a device may
    /// block and fail, so the audio thread reaches it only through a lookahead.
    fn process(&mut self, input: Block<'_>, output: BlockMut<'_>) -> Result<(), ConvolveError>;

    /// Forgets all input, completes any cross-fade, and calls the next input frame `frame`. A new
    /// convolver starts at frame 0.
    fn reset(&mut self, frame: u64);
}

/// The half of a convolution that prepares new filters and frees old ones, off the audio thread.
pub trait Updater: Send {
    /// How many frames before its fade starts a replacement must arrive for the fade to be exact.
    fn lead(&self) -> usize;

    /// Replaces the filters by others that [fit](Filters::fits) the ones it was built with.
    ///
    /// The output is the old filters' and the new filters' whole response to the input, past input
    /// included, mixed by [`Fade::weight`]. If the replacement arrives later than [`Self::lead`]
    /// allows, or while an earlier one is fading, each part of the filter fades as soon as it can,
    /// over the same number of frames. [`ConvolveError::Busy`] means that too many are waiting.
    fn replace(&mut self, filters: &Filters, fade: Fade) -> Result<(), ConvolveError>;
}

/// Both halves of a convolution, as a back end builds them.
pub struct Convolution {
    /// For the audio thread.
    pub convolver: Box<dyn Convolver>,
    /// For the control thread; drop it if the filters never change.
    pub updater: Box<dyn Updater>,
}

/// A linear cross-fade, in frames of the exact convolution: [`Convolver::latency`] comes on top.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fade {
    /// The first frame in which the new filters have a share.
    pub start: u64,
    /// The number of frames in which both have a share; 0 switches at once.
    pub frames: u32,
}

impl Fade {
    /// The first frame that the new filters have to themselves.
    pub fn end(self) -> u64 {
        self.start.saturating_add(u64::from(self.frames))
    }

    /// The new filters' share of a frame; the old ones have the rest.
    #[inline]
    pub fn weight(self, frame: u64) -> f32 {
        let steps = (frame + 1).saturating_sub(self.start);
        (steps as f32 / (self.frames as f32 + 1.0)).min(1.0)
    }
}

/// Why a convolution could not be built, changed or run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConvolveError {
    /// The filters or the settings are unusable.
    #[error("{0}")]
    Invalid(String),
    /// Earlier replacements have yet to be taken up.
    #[error("earlier filter replacements are still waiting; let the convolver run, then retry")]
    Busy,
    /// The back end has no room for the work.
    #[error("{0}")]
    OutOfMemory(String),
    /// The device failed, or is gone.
    #[error("{0}")]
    Device(String),
}

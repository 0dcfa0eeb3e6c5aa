//! The one trait behind graph nodes, bus effects and generated sounds.

use crate::convolve::Convolver;
use crate::{Block, BlockMut};

/// Why a node stopped working.
pub type Fault = Box<dyn std::error::Error + Send + Sync>;

/// A processor of planar audio. With no inputs it is a source; with as many outputs as inputs it
/// can be an effect on a bus.
///
/// Only [`Self::process`] and [`Self::length`] run on the audio thread. They must not allocate,
/// free, lock or wait, except to make the [`Fault`] that ends the node.
pub trait Node: Send {
    /// The number of input channels.
    fn inputs(&self) -> usize;

    /// The number of output channels.
    fn outputs(&self) -> usize;

    /// The frames by which the output is late. A graph delays parallel routes to match.
    fn latency(&self) -> usize {
        0
    }

    /// The frames for which output goes on after the input has stopped, the latency aside.
    fn tail(&self) -> usize {
        0
    }

    /// For a source that ends, its whole length in frames. It is asked again after each block, so
    /// a source may learn of its end as it goes.
    fn length(&self) -> Option<u64> {
        None
    }

    /// Called once before the first block, with the most frames that any block will have.
    fn prepare(&mut self, _max_frames: usize) {}

    /// Overwrites `output`, which has as many frames as `input`. After a fault the node is not
    /// called again, and its output is silence.
    fn process(&mut self, input: Block<'_>, output: BlockMut<'_>) -> Result<(), Fault>;
}

/// A convolution on any back end, as a node.
pub struct ConvolverNode {
    convolver: Box<dyn Convolver>,
    lead: usize,
}

impl ConvolverNode {
    /// `lead` is the tap of the filters that stands for no delay; it counts as latency.
    ///
    /// # Panics
    /// If the convolver does not take blocks of any size.
    pub fn new(convolver: Box<dyn Convolver>, lead: usize) -> Self {
        assert_eq!(convolver.granule(), 1, "wrap a device's convolver in a lookahead");
        Self { convolver, lead }
    }
}

impl Node for ConvolverNode {
    fn inputs(&self) -> usize {
        self.convolver.inputs()
    }

    fn outputs(&self) -> usize {
        self.convolver.outputs()
    }

    fn latency(&self) -> usize {
        self.convolver.latency() + self.lead
    }

    fn tail(&self) -> usize {
        self.convolver.taps().saturating_sub(self.lead + 1)
    }

    fn process(&mut self, input: Block<'_>, output: BlockMut<'_>) -> Result<(), Fault> {
        Ok(self.convolver.process(input, output)?)
    }
}

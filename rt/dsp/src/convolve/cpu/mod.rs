//! The convolver on the CPU: non-uniform partitions with no latency.
//!
//! A cost model divides the taps among stages. The first answers within the call, in the time
//! domain or by spectra. Each later one has longer partitions, and spreads its work over the calls
//! before its output is due. Batch work is one stage that takes several hops in a pass.
//!
//! ```
//! use pinna_dsp::Buffer;
//! use pinna_dsp::convolve::{Filters, cpu};
//!
//! let echo = Filters::paired(1, Buffer::from_planar(1, vec![1.0, 0.0, 0.5]))?;
//! let options = cpu::Options { block: Some(4), ..Default::default() };
//! let mut convolver = cpu::build(&echo, &options)?.convolver;
//! let (input, mut output) = (Buffer::from_planar(1, vec![2.0, 0.0, 0.0, 0.0]), Buffer::new(1, 4));
//! convolver.process(input.block(), output.block_mut())?;
//! assert_eq!(output.channel(0), [2.0, 0.0, 1.0, 0.0]);
//! # Ok::<(), pinna_dsp::convolve::ConvolveError>(())
//! ```

mod cost;
mod crew;
mod direct;
mod head;
mod layout;
mod memory;
mod multiply;
mod plan;
mod reference;
mod spectral;
mod tail;
#[cfg(test)]
mod tests;
mod transform;
mod versions;

use std::sync::Arc;

use direct::Direct;
use head::Head;
use layout::Layout;
use plan::{Partitions, Plan, Step};
pub use reference::{error_db, reference};
use tail::Tail;
use versions::{Replacer, Versions};

use super::{Convolution, ConvolveError, Convolver, Filters, Shape};
use crate::executor::Inline;
use crate::simd::{self, Level};
use crate::{Block, BlockMut, Executor};

/// The longest block that a convolver can be planned for, in frames. Calls may be longer.
pub const MAX_BLOCK: usize = 1 << 20;
/// More threads make a batch call no longer than this many samples, over all channels.
const MAX_PASS_SAMPLES: usize = 1 << 24;

/// How the filters are divided.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// Whatever the cost model finds cheapest.
    #[default]
    Planned,
    /// Partitions of one size: a baseline.
    Uniform,
    /// The sum in the time domain: a baseline.
    Direct,
}

/// What a convolver is planned for.
#[derive(Clone)]
pub struct Options {
    /// The usual length of a call, or `None` for batch work, where the convolver picks its own.
    pub block: Option<usize>,
    /// The expected length of a batch job, so that a short job gets a small plan.
    pub frames: Option<u64>,
    /// In Hz; it sets the time that a block may take.
    pub sample_rate: u32,
    /// How the filters are divided.
    pub method: Method,
    /// The threads to work on. The samples do not depend on it.
    pub executor: Arc<dyn Executor>,
}

impl Default for Options {
    fn default() -> Self {
        let (method, executor) = (Method::Planned, Arc::new(Inline));
        Self { block: None, frames: None, sample_rate: 48_000, method, executor }
    }
}

/// The modelled CPU seconds a frame, on one core. For batch work it includes the building.
pub fn estimate(shape: &Shape, options: &Options) -> f64 {
    plan::plan(shape, options).seconds
}

/// The plan in words: for each stage its taps, and its hop, partitions and transform.
pub fn describe(shape: &Shape, options: &Options) -> Vec<String> {
    let describe = |step: &Step| match step {
        Step::Direct(taps) => format!("taps 0..{taps}: direct form"),
        Step::Head(partitions, _) | Step::Tail(partitions) => {
            let Partitions { taps, hop, length, bins, .. } = partitions;
            let count = taps.len().div_ceil(*length);
            format!("taps {taps:?}: {count} x {length} taps, hop {hop}, {bins} bins")
        }
    };
    plan::plan(shape, options).steps.iter().map(describe).collect()
}

/// Builds a convolver with no latency, which takes calls of any length.
pub fn build(filters: &Filters, options: &Options) -> Result<Convolution, ConvolveError> {
    if let Some(block) = options.block.filter(|block| !(1..=MAX_BLOCK).contains(block)) {
        let message = format!("a block must have 1 to {MAX_BLOCK} frames, not {block}");
        return Err(ConvolveError::Invalid(message));
    }
    Ok(assemble(simd::level(), filters, plan::plan(&filters.shape(), options), options))
}

fn assemble(level: Level, filters: &Filters, plan: Plan, options: &Options) -> Convolution {
    let (shape, executor) = (filters.shape(), &options.executor);
    let spectral = |partitions| {
        let layout = Arc::new(Layout::new(level, &shape, partitions));
        let (shared, executor) = (Arc::clone(&layout), Arc::clone(executor));
        let design = move |filters: &Filters| shared.design(filters, &*executor);
        (layout, Versions::new(filters, Box::new(design)))
    };
    let (mut stages, mut supplies) = (Vec::<Box<dyn Stage>>::new(), Vec::new());
    let (mut block, mut lead) = (options.block.unwrap_or(direct::PASS), 0);
    for step in plan.steps {
        match step {
            Step::Direct(taps) => {
                let (direct, supply) = Direct::new(level, filters, taps, block, executor);
                stages.push(Box::new(direct));
                supplies.push(supply);
            }
            Step::Head(partitions, hops) => {
                let (layout, (versions, supply)) = spectral(partitions);
                let head = Head::new(
                    Arc::clone(&layout),
                    versions,
                    widen(hops, &layout, options),
                    executor,
                );
                block = options.block.unwrap_or(head.pass_frames());
                stages.push(Box::new(head));
                supplies.push(supply);
            }
            Step::Tail(partitions) => {
                let (layout, (versions, supply)) = spectral(partitions);
                let tail = Tail::new(layout, versions, block, executor);
                lead = lead.max(tail.lead());
                stages.push(Box::new(tail));
                supplies.push(supply);
            }
        }
    }
    let mut silent = vec![true; shape.outputs];
    shape.routes.iter().filter(|route| route.2 > 0).for_each(|route| silent[route.1] = false);
    let convolver = Stages {
        inputs: shape.inputs,
        outputs: shape.outputs,
        taps: filters.taps(),
        silent: (0..shape.outputs).filter(|&output| silent[output]).collect(),
        frame: 0,
        block,
        stages,
    };
    let updater = Box::new(Replacer { shape, lead, supplies });
    Convolution { convolver: Box::new(convolver), updater }
}

/// The hops in a head's pass, once every thread has its share. Each hop's sums are its own, so
/// this changes no sample.
fn widen(hops: usize, layout: &Layout, options: &Options) -> usize {
    if options.block.is_some() {
        return hops;
    }
    let (hop, threads) = (layout.partitions.hop, options.executor.threads().max(1));
    let channels = layout.inputs.len() + layout.outputs.len();
    let needed = options.frames.map_or(u64::MAX, |frames| frames.div_ceil(hop as u64));
    let room = ((MAX_PASS_SAMPLES / (channels * hop)) as u64).min(needed) as usize;
    (hops * threads).min(room).max(hops)
}

/// Some range of the filters' taps. The first stage overwrites its outputs, and the rest add.
trait Stage: Send {
    /// Takes input that begins at `frame`.
    fn process(&mut self, frame: u64, input: Block<'_>, output: &mut BlockMut<'_>);

    /// Forgets all input, and completes every fade.
    fn reset(&mut self);
}

struct Stages {
    inputs: usize,
    outputs: usize,
    taps: usize,
    block: usize,
    /// The outputs that no filter feeds.
    silent: Vec<usize>,
    stages: Vec<Box<dyn Stage>>,
    frame: u64,
}

impl Convolver for Stages {
    fn inputs(&self) -> usize {
        self.inputs
    }

    fn outputs(&self) -> usize {
        self.outputs
    }

    fn taps(&self) -> usize {
        self.taps
    }

    fn block(&self) -> usize {
        self.block
    }

    fn process(&mut self, input: Block<'_>, mut output: BlockMut<'_>) -> Result<(), ConvolveError> {
        assert_eq!(
            (input.channels(), output.channels(), output.frames()),
            (self.inputs, self.outputs, input.frames()),
            "the blocks must have the convolver's channels, and equal lengths"
        );
        for &channel in &self.silent {
            output.channel_mut(channel).fill(0.0);
        }
        for stage in &mut self.stages {
            stage.process(self.frame, input, &mut output);
        }
        self.frame += input.frames() as u64;
        Ok(())
    }

    fn reset(&mut self, frame: u64) {
        self.stages.iter_mut().for_each(|stage| stage.reset());
        self.frame = frame;
    }
}

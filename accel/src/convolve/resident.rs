//! What a shard keeps on the device whichever filters are in use, and its part of a submission.

use std::ops::Range;

use super::bank::Bank;
use super::layout::{Layout, Shard};
use crate::gpu::{Bound, Gpu};
use crate::kernels::{Job, Kernel};

pub(super) struct Resident {
    pub shard: Shard,
    pub incoming: wgpu::Buffer,
    pub outgoing: wgpu::Buffer,
    pub ring: wgpu::Buffer,
    append: Bound,
    /// One for each of the shard's layouts.
    pub stages: Vec<StageMemory>,
}

pub(super) struct StageMemory {
    pub history: wgpu::Buffer,
    pub terms: wgpu::Buffer,
    pub runs: wgpu::Buffer,
    pub groups: wgpu::Buffer,
    pub partials: wgpu::Buffer,
    pub sums: wgpu::Buffer,
    forward: Option<Bound>,
}

/// A set of filters' share of a submission: `gain`, plus `slope` for each frame from `first`.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub gain: f32,
    pub slope: f32,
    pub first: u32,
    /// Whether it had a share in the last submission, and so has the blocks computed there.
    pub warm: bool,
}

impl Resident {
    pub fn new(gpu: &Gpu, shard: Shard) -> Self {
        let incoming = gpu.storage(shard.audio_bytes(&shard.inputs));
        let outgoing = gpu.storage(shard.audio_bytes(&shard.outputs));
        let ring = gpu.storage(shard.ring_bytes());
        let table = |pairs: &[[u32; 2]]| {
            let buffer = gpu.storage(size_of_val(pairs) as u64);
            gpu.queue().write_buffer(&buffer, 0, bytemuck::cast_slice(pairs));
            buffer
        };
        let stages = shard.layouts.iter().map(|layout| {
            let history = gpu.storage(shard.history_bytes(layout));
            StageMemory {
                forward: layout
                    .stage
                    .spectral
                    .then(|| gpu.bind(Kernel::Forward, &[&ring, &history])),
                history,
                terms: table(&layout.terms()),
                runs: table(&layout.runs),
                groups: table(&layout.groups),
                partials: gpu.storage(layout.partial_bytes()),
                sums: gpu.storage(shard.sum_bytes(layout)),
            }
        });
        let stages = stages.collect();
        let append = gpu.bind(Kernel::Append, &[&incoming, &ring]);
        Self { shard, incoming, outgoing, ring, append, stages }
    }

    /// Forgets all input.
    pub fn clear(&self, encoder: &mut wgpu::CommandEncoder) {
        encoder.clear_buffer(&self.ring, 0, None);
        self.stages.iter().for_each(|stage| encoder.clear_buffer(&stage.history, 0, None));
    }

    /// The arguments for `blocks` of a stage, counted from the last reset.
    pub fn job(&self, layout: &Layout, blocks: Range<u64>, delay: usize) -> Job {
        let (stage, depth) = (&layout.stage, layout.depth.max(1) as u64);
        Job {
            size: stage.size as u32,
            lanes: stage.lanes() as u32,
            width: layout.width as u32,
            blocks: (blocks.end - blocks.start) as u32,
            ring: self.shard.ring as u32,
            // The ring's length divides 2^32, so the position may wrap.
            position: (blocks.start * stage.size as u64) as u32,
            depth: depth as u32,
            newest: ((blocks.start + depth - delay as u64) % depth) as u32,
            slots: stage.slots as u32,
            slot: (blocks.start % stage.slots as u64) as u32,
            ..Job::default()
        }
    }

    /// Takes `frames`, counted from the last reset, from `incoming` and adds to `outgoing`.
    pub fn encode<'a>(
        &self,
        pass: &mut wgpu::ComputePass<'_>,
        frames: Range<u64>,
        banks: impl Iterator<Item = (&'a Bank, Share)> + Clone,
    ) {
        let (inputs, outputs) = (self.shard.inputs.len(), self.shard.outputs.len());
        let count = (frames.end - frames.start) as u32;
        let (position, ring) = (frames.start as u32, self.shard.ring as u32);
        let job = Job { frames: count, position, ring, ..Job::default() };
        self.append.run(pass, inputs * count as usize, job);

        for (index, (layout, memory)) in self.shard.layouts.iter().zip(&self.stages).enumerate() {
            let (size, delay) = (layout.stage.size as u64, layout.stage.delay());
            let touched = frames.start / size..frames.end.div_ceil(size);
            // A stage without delay redoes a block as more of it arrives. One with a delay
            // transforms a block once it is whole, and computes a block when it is first touched.
            let (arrived, due) = match delay {
                0 => (touched.clone(), touched.clone()),
                _ => (touched.start..frames.end / size, frames.start.div_ceil(size)..touched.end),
            };
            if let Some(forward) = memory.forward.as_ref().filter(|_| !arrived.is_empty()) {
                let job = self.job(layout, arrived, 0);
                let position = job.position.wrapping_sub(job.size);
                let known = (frames.end + size - touched.start * size) as u32;
                let job = Job { position, frames: known, ..job };
                forward.run(pass, inputs * job.blocks as usize, job);
            }
            for (bank, Share { gain, slope, first, warm }) in banks.clone() {
                let stage = &bank.stages[index];
                let job = self.job(layout, if warm { due.clone() } else { touched.clone() }, delay);
                if job.blocks > 0 {
                    stage.multiply(pass, layout, job);
                    stage.finish(pass, outputs, job);
                }
                let position = (frames.start % (size * u64::from(job.slots))) as u32;
                let job = Job { frames: count, position, gain, slope, first, ..job };
                stage.mix.run(pass, outputs * count as usize, job);
            }
        }
    }
}

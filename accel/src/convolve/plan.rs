//! The sizes of partitions and of submissions. They depend on the job and the adapter's limits alone.

use std::ops::Range;

use pinna_dsp::convolve::Shape;
use pinna_dsp::convolve::cpu::Method;

/// The shortest partition. Its spectrum is one vec4 for each of a warp's 32 threads.
const MIN_SIZE: usize = 64;
/// Submissions that may be in flight at once: one uploading, one running and one downloading.
pub(super) const IN_FLIGHT: usize = 3;

/// What a convolver on the GPU is planned for. It takes calls of any length all the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// The usual length of a call, or `None` for batch work, where the convolver picks its own.
    pub block: Option<usize>,
    /// The expected length of a batch job, so that a short job gets a small plan.
    pub frames: Option<u64>,
    /// How the filters are divided.
    pub method: Method,
}

/// The taps that share one size of partition.
#[derive(Clone, Debug)]
pub(super) struct Stage {
    /// Starts at 0, or at `size`: such a stage needs whole blocks only, and runs once for each.
    pub taps: Range<usize>,
    pub size: usize,
    /// The blocks that one thread sums.
    pub tile: usize,
    /// The most blocks that one submission touches.
    pub slots: usize,
    /// Whether it works on spectra, as all but the direct form do.
    pub spectral: bool,
}

impl Stage {
    /// The blocks by which its first tap is late.
    pub fn delay(&self) -> usize {
        self.taps.start / self.size
    }

    /// The vec4s that hold a partition or a block.
    pub fn lanes(&self) -> usize {
        self.size / if self.spectral { 2 } else { 4 }
    }

    /// Its partitions of a filter of this length.
    pub fn partitions(&self, taps: usize) -> usize {
        taps.min(self.taps.end).saturating_sub(self.taps.start).div_ceil(self.size)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Plan {
    /// The length of call at which it is fastest.
    pub block: usize,
    /// The most frames in one submission.
    pub chunk: usize,
    pub stages: Vec<Stage>,
}

impl Plan {
    pub fn new(shape: &Shape, options: Options, max_size: usize, buffer_bytes: u64) -> Self {
        let taps = shape.routes.iter().map(|route| route.2).max().unwrap_or(1);
        // One channel's rings and sums must fit in a buffer, since shards cannot divide them.
        let room = 1 << (buffer_bytes / 64).max(MIN_SIZE as u64).ilog2();
        let largest = max_size.min(room);
        let spectral = options.method != Method::Direct;
        let size = match options.block {
            _ if !spectral => MIN_SIZE,
            Some(block) => block.next_power_of_two().clamp(MIN_SIZE, largest),
            None => taps.next_power_of_two().max(256).min(largest),
        };

        // A submission carries at most 32 MiB of audio. In a batch it is 16 of the largest blocks;
        // in a stream, enough calls to catch up on after a delay.
        let most = ((1 << 23) / (shape.inputs + shape.outputs)).min(room);
        // A batch is at least 8 calls, since a lookahead is flushed with one that is wasted.
        let eighth = options.frames.map_or(u64::MAX, |frames| frames / 8 + taps as u64 / 8);
        let batch = if spectral { 1 << 16 } else { 1 << 12 };
        let wanted =
            options.block.map_or(eighth.min(batch) as usize, |block| block.saturating_mul(4));
        let chunk = wanted.min(most / size * size).max(1).next_multiple_of(size);
        let block = options.block.unwrap_or(chunk * (eighth / chunk as u64).clamp(1, 4) as usize);

        let stage = |taps, size: usize| {
            let call = block.min(chunk);
            let aligned = size.is_multiple_of(call) || call.is_multiple_of(size);
            let tile = (call.div_ceil(size) + usize::from(!aligned)).next_power_of_two().min(8);
            Stage { taps, size, tile, slots: chunk.div_ceil(size) + 1, spectral }
        };
        // Every submission reads all of the first stage's spectra, whatever their size. A second
        // stage reads its own only once in each of its long blocks.
        let stages = if options.method == Method::Planned && size < largest && taps > 3 * largest {
            let late = Stage { tile: 1, ..stage(largest..usize::MAX, largest) };
            vec![stage(0..largest, size), late]
        } else {
            vec![stage(0..usize::MAX, size)]
        };
        Self { block, chunk, stages }
    }
}

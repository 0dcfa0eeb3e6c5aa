//! The spectral stage that holds the first taps, and so must answer at once.

use std::ops::Range;
use std::sync::Arc;

use super::Stage;
use super::layout::Layout;
use super::memory::Ring;
use super::spectral::{Sink, Spectral};
use super::versions::Versions;
use crate::{Block, BlockMut, Executor};

/// Each thread has about this many floats of sums in hand, so that they stay in its cache.
const SUMS_IN_HAND: usize = 1 << 16;

/// Convolves each call's frames within that call. A hop that is not yet full is padded with
/// silence, and done again when more of it arrives.
pub(super) struct Head {
    spectral: Spectral,
    ring: Ring,
    versions: Versions,
    /// Runs of groups, each of which is multiplied and transformed back before the next.
    waves: Vec<Range<usize>>,
    /// The most hops in one pass.
    hops: usize,
    /// The frames that the current hop has.
    filled: usize,
}

impl Head {
    /// A head that takes up to `hops` hops in one pass over its filters.
    pub fn new(
        layout: Arc<Layout>,
        versions: Versions,
        hops: usize,
        executor: &Arc<dyn Executor>,
    ) -> Self {
        let (threads, groups) = (executor.threads().max(1), &layout.groups);
        let widest = groups.iter().map(|group| group.outputs.len()).max().unwrap_or(1);
        let fit = SUMS_IN_HAND / (widest * hops * layout.transform.stride());
        let wave = (threads * fit.max(1)).min(groups.len());
        let waves = (0..groups.len()).step_by(wave).map(|at| at..(at + wave).min(groups.len()));
        let (hop, window) = (layout.partitions.hop, 2 * layout.partitions.bins);
        let outputs = (wave * widest).min(layout.outputs.len());
        Self {
            waves: waves.collect(),
            ring: Ring::new(&layout.inputs, window.next_multiple_of(hop) + (hops - 1) * hop),
            spectral: Spectral::new(layout, hops, outputs, executor),
            versions,
            hops,
            filled: 0,
        }
    }

    /// The length of call that fills a pass.
    pub fn pass_frames(&self) -> usize {
        self.hops * self.spectral.layout.partitions.hop
    }
}

impl Stage for Head {
    fn process(&mut self, frame: u64, input: Block<'_>, output: &mut BlockMut<'_>) {
        let layout = Arc::clone(&self.spectral.layout);
        let (hop, window) = (layout.partitions.hop, 2 * layout.partitions.bins);
        let (samples, stride) = output.strided();
        let mut done = 0;
        while done < input.frames() {
            let count = (input.frames() - done).min(self.pass_frames() - self.filled);
            let frames = self.filled..self.filled + count;
            let hops = frames.end.div_ceil(hop);
            self.ring.push(input.slice(done..done + count), hops * hop - frames.end);
            let start = self.ring.back(frames.end + window - hop);
            self.spectral.forward(&self.ring, start, 0..layout.inputs.len(), hops);

            let first = frame + done as u64;
            for version in 0..self.versions.advance(first..first + count as u64) {
                let (bank, fade) = self.versions.get(version);
                for wave in &self.waves {
                    self.spectral.multiply(bank, wave.clone(), 0..layout.partitions.bins, hops);
                    let groups = &layout.groups[wave.clone()];
                    let outputs = groups[0].outputs.start..groups[groups.len() - 1].outputs.end;
                    let sink = Sink {
                        samples,
                        start: |output| layout.outputs[output] * stride + done,
                        frames: frames.clone(),
                        fade: fade.map(|fade| (fade, first)),
                    };
                    self.spectral.inverse(outputs, hops, sink);
                }
            }
            self.spectral.advance(frames.end / hop);
            self.filled = frames.end % hop;
            done += count;
        }
    }

    fn reset(&mut self) {
        self.spectral.clear();
        self.ring.clear();
        self.versions.settle();
        self.filled = 0;
    }
}

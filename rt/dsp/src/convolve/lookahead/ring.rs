//! Audio shared between two threads, at positions that only grow.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::{Block, BlockMut};

/// The last `frames` frames of some channels. The samples are atomics, so a reader that is overtaken
/// gets wrong numbers, which it can detect and discard, and never undefined behaviour.
pub(super) struct Ring {
    samples: Box<[AtomicU32]>,
    frames: usize,
}

impl Ring {
    pub fn new(channels: usize, frames: usize) -> Self {
        // Writing every sample also maps the pages, which the audio thread would otherwise fault in.
        let samples = (0..channels * frames).map(|_| AtomicU32::new(0)).collect::<Box<[_]>>();
        samples.iter().for_each(|sample| sample.store(0, Relaxed));
        Self { samples, frames }
    }

    pub fn frames(&self) -> u64 {
        self.frames as u64
    }

    /// Each channel from `position` to the ring's end, and then from its start.
    fn channels(&self, position: u64) -> impl Iterator<Item = (&[AtomicU32], &[AtomicU32])> {
        let at = (position % self.frames()) as usize;
        self.samples.chunks_exact(self.frames).map(move |row| (&row[at..], &row[..at]))
    }

    /// Of a block that is longer than the ring, only the end is kept.
    pub fn write(&self, position: u64, block: Block<'_>) {
        let lost = block.frames().saturating_sub(self.frames);
        let (position, block) = (position + lost as u64, block.slice(lost..block.frames()));
        let copy = |to: &[AtomicU32], from: &[f32]| {
            to.iter().zip(from).for_each(|(to, from)| to.store(from.to_bits(), Relaxed));
        };
        for ((first, second), from) in self.channels(position).zip(block.iter()) {
            copy(first, from);
            copy(second, &from[first.len().min(from.len())..]);
        }
    }

    pub fn read(&self, position: u64, mut block: BlockMut<'_>) {
        let copy = |from: &[AtomicU32], to: &mut [f32]| {
            to.iter_mut().zip(from).for_each(|(to, from)| *to = f32::from_bits(from.load(Relaxed)));
        };
        for ((first, second), to) in self.channels(position).zip(block.iter_mut()) {
            let (low, high) = to.split_at_mut(first.len().min(to.len()));
            copy(first, low);
            copy(second, high);
        }
    }
}

//! Aligned storage, and the history of a stage's inputs.

use std::ops::{Deref, DerefMut, Range};

use bytemuck::{Pod, Zeroable};

use crate::Block;

/// The floats in a cache line. Rows are this much longer than they need be, so that those of a
/// power-of-two length do not compete for the same cache sets.
pub(super) const LINE: usize = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([f32; LINE]);

/// Floats that start on a cache line.
pub(super) struct Aligned(Vec<Line>);

impl Aligned {
    /// At least `count` zeros. They are written now, so that no page faults on the audio thread.
    pub fn zeros(count: usize) -> Self {
        Self(vec![Line([0.0; LINE]); count.div_ceil(LINE)])
    }
}

impl Deref for Aligned {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Aligned {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// The recent past of some input channels, a row for each.
pub(super) struct Ring {
    channels: Vec<usize>,
    samples: Aligned,
    length: usize,
    stride: usize,
    /// Where the next frame goes.
    head: usize,
}

impl Ring {
    /// Keeps the last `length` frames of these channels.
    pub fn new(channels: &[usize], length: usize) -> Self {
        let stride = length.next_multiple_of(LINE) + LINE;
        let samples = Aligned::zeros(channels.len() * stride);
        Self { channels: channels.to_vec(), samples, length, stride, head: 0 }
    }

    /// Appends `input`, and silences the `gap` frames after it without counting them.
    pub fn push(&mut self, input: Block<'_>, gap: usize) {
        let (near, far) = self.pieces(self.head, input.frames());
        self.head = self.wrap(self.head + input.frames());
        let silence = self.pieces(self.head, gap);
        for (row, &channel) in self.samples.chunks_exact_mut(self.stride).zip(&self.channels) {
            let (first, rest) = input.channel(channel).split_at(near.len());
            row[near.clone()].copy_from_slice(first);
            if !rest.is_empty() {
                row[far.clone()].copy_from_slice(rest);
            }
            if gap > 0 {
                row[silence.0.clone()].fill(0.0);
                row[silence.1.clone()].fill(0.0);
            }
        }
    }

    /// The position of the frame `frames` before the next to be pushed.
    #[inline]
    pub fn back(&self, frames: usize) -> usize {
        self.wrap(self.head + self.length - frames)
    }

    /// The frames from position `start` on, as many as `spare` holds. They are copied there only
    /// if they straddle the end of the row.
    #[inline]
    pub fn read<'a>(&'a self, row: usize, start: usize, spare: &'a mut [f32]) -> &'a [f32] {
        let row = &self.samples[row * self.stride..];
        let (near, far) = self.pieces(self.wrap(start), spare.len());
        if far.is_empty() {
            return &row[near];
        }
        let (first, rest) = spare.split_at_mut(near.len());
        first.copy_from_slice(&row[near]);
        rest.copy_from_slice(&row[far]);
        spare
    }

    /// Forgets everything.
    pub fn clear(&mut self) {
        self.samples.fill(0.0);
        self.head = 0;
    }

    #[inline]
    fn wrap(&self, position: usize) -> usize {
        if position < self.length { position } else { position - self.length }
    }

    #[inline]
    fn pieces(&self, start: usize, count: usize) -> (Range<usize>, Range<usize>) {
        let end = start + count;
        (start..end.min(self.length), 0..end.saturating_sub(self.length))
    }
}

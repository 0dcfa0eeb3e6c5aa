//! Planar audio: an owned [`Buffer`], and the views that processors read and write.

use std::ops::Range;

/// Channels of equal length, one after another in one allocation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Buffer {
    samples: Vec<f32>,
    channels: usize,
    frames: usize,
}

impl Buffer {
    /// Silence.
    pub fn new(channels: usize, frames: usize) -> Self {
        Self { samples: vec![0.0; channels * frames], channels, frames }
    }

    /// Takes samples stored channel after channel.
    ///
    /// # Panics
    /// If they do not divide evenly among the channels.
    pub fn from_planar(channels: usize, samples: Vec<f32>) -> Self {
        let frames = samples.len().checked_div(channels).unwrap_or(0);
        assert_eq!(channels * frames, samples.len(), "channels must be of equal length");
        Self { samples, channels, frames }
    }

    /// Copies the channels, padding the shorter ones with silence.
    pub fn from_channels(channels: &[impl AsRef<[f32]>]) -> Self {
        let frames = channels.iter().map(|channel| channel.as_ref().len()).max().unwrap_or(0);
        let mut buffer = Self::new(channels.len(), frames);
        for (index, channel) in channels.iter().map(AsRef::as_ref).enumerate() {
            buffer.channel_mut(index)[..channel.len()].copy_from_slice(channel);
        }
        buffer
    }

    /// The number of channels.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// The length of each channel.
    #[inline]
    pub fn frames(&self) -> usize {
        self.frames
    }

    /// One channel.
    pub fn channel(&self, index: usize) -> &[f32] {
        self.block().channel(index)
    }

    /// One channel.
    pub fn channel_mut(&mut self, index: usize) -> &mut [f32] {
        assert!(index < self.channels);
        &mut self.samples[index * self.frames..][..self.frames]
    }

    /// Every sample, channel after channel.
    pub fn samples(&self) -> &[f32] {
        &self.samples
    }

    /// Every sample, channel after channel.
    #[inline]
    pub fn samples_mut(&mut self) -> &mut [f32] {
        &mut self.samples
    }

    /// Gives up the samples, channel after channel.
    pub fn into_samples(self) -> Vec<f32> {
        self.samples
    }

    /// Divides it into buffers of that many channels each. The first keeps the memory.
    pub fn split(mut self, channels: usize) -> Vec<Self> {
        let firsts = (0..self.channels).step_by(channels).rev();
        let take = |first: usize| {
            let samples = if first == 0 {
                std::mem::take(&mut self.samples)
            } else {
                self.samples.split_off(first * self.frames)
            };
            self.samples.shrink_to_fit();
            Self::from_planar(channels, samples)
        };
        let mut parts: Vec<_> = firsts.map(take).collect();
        parts.reverse();
        parts
    }

    /// A view of everything.
    pub fn block(&self) -> Block<'_> {
        Block::new(&self.samples, self.channels, self.frames)
    }

    /// A writable view of everything.
    pub fn block_mut(&mut self) -> BlockMut<'_> {
        BlockMut::new(&mut self.samples, self.channels, self.frames)
    }

    /// A view of some frames of every channel.
    pub fn slice(&self, frames: Range<usize>) -> Block<'_> {
        self.block().slice(frames)
    }

    /// A writable view of some frames of every channel.
    pub fn slice_mut(&mut self, frames: Range<usize>) -> BlockMut<'_> {
        self.block_mut().into_slice(frames)
    }
}

/// Where the channels of a view lie in its samples.
#[derive(Clone, Copy, Debug)]
struct Layout {
    channels: usize,
    frames: usize,
    stride: usize,
}

impl Layout {
    #[inline]
    fn channel(self, index: usize) -> Range<usize> {
        assert!(index < self.channels);
        index * self.stride..index * self.stride + self.frames
    }

    /// The offset and layout of a part.
    #[inline]
    fn part(self, channels: Range<usize>, frames: Range<usize>) -> (usize, Self) {
        assert!(channels.end <= self.channels && frames.end <= self.frames);
        let layout = Self { channels: channels.len(), frames: frames.len(), ..self };
        let offset = channels.start * self.stride + frames.start;
        (if channels.is_empty() { 0 } else { offset }, layout)
    }
}

/// Borrowed planar audio.
#[derive(Clone, Copy, Debug)]
pub struct Block<'a> {
    samples: &'a [f32],
    layout: Layout,
}

impl<'a> Block<'a> {
    /// Views samples stored channel after channel.
    #[inline]
    pub fn new(samples: &'a [f32], channels: usize, frames: usize) -> Self {
        assert!(samples.len() >= channels * frames);
        Self { samples, layout: Layout { channels, frames, stride: frames } }
    }

    /// The number of channels.
    #[inline]
    pub fn channels(&self) -> usize {
        self.layout.channels
    }

    /// The length of each channel.
    #[inline]
    pub fn frames(&self) -> usize {
        self.layout.frames
    }

    /// One channel.
    #[inline]
    pub fn channel(&self, index: usize) -> &'a [f32] {
        &self.samples[self.layout.channel(index)]
    }

    /// Each channel in turn.
    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [f32]> {
        (0..self.channels()).map(move |index| self.channel(index))
    }

    /// Some frames of every channel.
    #[inline]
    pub fn slice(self, frames: Range<usize>) -> Self {
        let (offset, layout) = self.layout.part(0..self.channels(), frames);
        Self { samples: &self.samples[offset..], layout }
    }

    /// Some of the channels.
    #[inline]
    pub fn select(self, channels: Range<usize>) -> Self {
        let (offset, layout) = self.layout.part(channels, 0..self.frames());
        Self { samples: &self.samples[offset..], layout }
    }
}

/// Borrowed planar audio that can be written.
#[derive(Debug)]
pub struct BlockMut<'a> {
    samples: &'a mut [f32],
    layout: Layout,
}

impl<'a> BlockMut<'a> {
    /// Views samples stored channel after channel.
    #[inline]
    pub fn new(samples: &'a mut [f32], channels: usize, frames: usize) -> Self {
        assert!(samples.len() >= channels * frames);
        Self { samples, layout: Layout { channels, frames, stride: frames } }
    }

    /// The number of channels.
    #[inline]
    pub fn channels(&self) -> usize {
        self.layout.channels
    }

    /// The length of each channel.
    #[inline]
    pub fn frames(&self) -> usize {
        self.layout.frames
    }

    /// One channel.
    #[inline]
    pub fn channel_mut(&mut self, index: usize) -> &mut [f32] {
        &mut self.samples[self.layout.channel(index)]
    }

    /// Each channel in turn; none if there are no frames.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        let Layout { channels, frames, stride } = self.layout;
        self.samples.chunks_mut(stride.max(1)).take(channels).map(move |row| &mut row[..frames])
    }

    /// The same audio, to read.
    #[inline]
    pub fn as_block(&self) -> Block<'_> {
        Block { samples: self.samples, layout: self.layout }
    }

    /// The same audio, lent for a shorter time.
    #[inline]
    pub fn reborrow(&mut self) -> BlockMut<'_> {
        BlockMut { samples: self.samples, layout: self.layout }
    }

    /// Some frames of every channel.
    #[inline]
    pub fn slice(&mut self, frames: Range<usize>) -> BlockMut<'_> {
        self.reborrow().into_slice(frames)
    }

    /// Like [`Self::slice`], for as long as the whole was borrowed.
    #[inline]
    fn into_slice(self, frames: Range<usize>) -> Self {
        let (offset, layout) = self.layout.part(0..self.channels(), frames);
        Self { samples: &mut self.samples[offset..], layout }
    }

    /// Some of the channels.
    #[inline]
    pub fn select(&mut self, channels: Range<usize>) -> BlockMut<'_> {
        let (offset, layout) = self.layout.part(channels, 0..self.frames());
        BlockMut { samples: &mut self.samples[offset..], layout }
    }

    /// The samples, and the distance from one channel's start to the next. What lies between the
    /// end of one channel and the start of the next is not this view's to change.
    #[inline]
    pub fn strided(&mut self) -> (&mut [f32], usize) {
        (self.samples, self.layout.stride)
    }

    /// Sets every sample.
    pub fn fill(&mut self, value: f32) {
        self.iter_mut().for_each(|channel| channel.fill(value));
    }

    /// Copies a block of the same shape.
    pub fn copy_from(&mut self, source: Block<'_>) {
        assert_eq!(self.channels(), source.channels());
        self.iter_mut().zip(source.iter()).for_each(|(to, from)| to.copy_from_slice(from));
    }

    /// Adds a block of the same shape.
    pub fn add(&mut self, source: Block<'_>) {
        assert_eq!((self.channels(), self.frames()), (source.channels(), source.frames()));
        for (to, from) in self.iter_mut().zip(source.iter()) {
            to.iter_mut().zip(from).for_each(|(to, from)| *to += from);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn views_reach_only_their_own_samples() {
        let mut buffer = Buffer::from_planar(3, (0..12).map(|n| n as f32).collect());
        assert_eq!(buffer.slice(1..3).select(1..3).channel(1), [9.0, 10.0]);
        buffer.slice_mut(2..4).select(0..2).fill(-1.0);
        assert_eq!(buffer.samples(), [0., 1., -1., -1., 4., 5., -1., -1., 8., 9., 10., 11.]);
        buffer.slice_mut(4..4).select(3..3).fill(7.0);
        assert!(!buffer.samples().contains(&7.0));
    }
}

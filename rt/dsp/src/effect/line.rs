//! A delay line that is read a cell at a time.

use crate::lanes::CELL;

/// A ring whose first cell is repeated after its end, so that no read wraps.
#[derive(Clone, Debug)]
pub struct Line {
    samples: Vec<f32>,
    head: usize,
}

impl Line {
    /// A silent line that can delay what was last written by up to `longest` frames.
    pub fn new(longest: usize) -> Self {
        Self { samples: vec![0.0; longest.next_multiple_of(CELL) + 2 * CELL], head: 0 }
    }

    /// Appends up to a cell.
    #[inline]
    pub fn write(&mut self, samples: &[f32]) {
        let (size, end) = (self.samples.len() - CELL, self.head + samples.len());
        self.samples[self.head..end].copy_from_slice(samples);
        if end > size {
            self.samples.copy_within(size..end, 0);
        } else if self.head < CELL {
            self.samples.copy_within(self.head..end.min(CELL), size + self.head);
        }
        self.head = if end >= size { end - size } else { end };
    }

    /// A cell that starts `behind` frames before the next to be written. What lies past the newest
    /// frame is stale.
    #[inline(always)]
    pub fn read(&self, behind: usize) -> &[f32; CELL] {
        let wrap = if behind > self.head { self.samples.len() - CELL } else { 0 };
        self.samples[self.head + wrap - behind..].first_chunk().expect("the repeated cell")
    }
}

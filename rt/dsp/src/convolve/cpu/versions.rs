//! Replacing a stage's filters while it runs.

use std::collections::VecDeque;
use std::ops::Range;

use rtrb::{Consumer, Producer, RingBuffer};

use super::memory::Aligned;
use crate::convolve::{ConvolveError, Fade, Filters, Shape, Updater};

/// How many replacements may be waiting or fading at once.
const MAX_PENDING: usize = 8;

/// A stage's share of the filters, in the form in which it reads them.
pub(super) type Bank = Vec<Aligned>;

/// Prepares a stage's bank.
pub(super) type Design = Box<dyn Fn(&Filters) -> Bank + Send>;

/// The banks that a stage has in use. Each fades in over those before it.
pub(super) struct Versions {
    current: Bank,
    next: VecDeque<(Bank, Fade)>,
    arrivals: Consumer<(Bank, Fade)>,
    retired: Producer<Bank>,
}

/// The control thread's end of one stage's [`Versions`].
pub(super) struct Supply {
    design: Design,
    send: Producer<(Bank, Fade)>,
    retired: Consumer<Bank>,
    /// Banks sent less banks returned. Bounding it means that no queue can overflow.
    pending: usize,
}

impl Versions {
    /// Starts with the bank of `filters`.
    pub fn new(filters: &Filters, design: Design) -> (Self, Supply) {
        let (send, arrivals) = RingBuffer::new(MAX_PENDING);
        let (retire, retired) = RingBuffer::new(MAX_PENDING);
        let next = VecDeque::with_capacity(MAX_PENDING);
        let versions = Self { current: design(filters), next, arrivals, retired: retire };
        (versions, Supply { design, send, retired, pending: 0 })
    }

    /// Moves on to these frames of output, and returns how many versions have a share in them.
    #[inline]
    pub fn advance(&mut self, frames: Range<u64>) -> usize {
        while let Ok((bank, fade)) = self.arrivals.pop() {
            let earlier = self.next.back().map_or(0, |(_, fade)| fade.end());
            let start = fade.start.max(frames.start).max(earlier);
            self.next.push_back((bank, Fade { start, ..fade }));
        }
        while let Some((bank, _)) = self.next.pop_front_if(|(_, fade)| fade.end() <= frames.start) {
            let returned = self.retired.push(std::mem::replace(&mut self.current, bank));
            debug_assert!(returned.is_ok());
        }
        1 + self.next.iter().take_while(|(_, fade)| fade.start < frames.end).count()
    }

    /// A version's bank, and the fade that brings it in unless it is the oldest.
    #[inline]
    pub fn get(&self, version: usize) -> (&Bank, Option<Fade>) {
        match version.checked_sub(1).map(|index| &self.next[index]) {
            Some((bank, fade)) => (bank, Some(*fade)),
            None => (&self.current, None),
        }
    }

    /// Completes every fade.
    pub fn settle(&mut self) {
        self.advance(u64::MAX..u64::MAX);
    }
}

/// Mixes a new version's output, which begins at `frame`, into that of the older ones.
pub(super) fn blend(fade: Fade, frame: u64, new: &[f32], output: &mut [f32]) {
    let index = |at: u64| at.saturating_sub(frame).min(new.len() as u64) as usize;
    let (start, end) = (index(fade.start), index(fade.end()));
    for (n, (old, new)) in (start..).zip(output[start..end].iter_mut().zip(&new[start..end])) {
        let weight = fade.weight(frame + n as u64);
        *old = (1.0 - weight) * *old + weight * new;
    }
    output[end..].copy_from_slice(&new[end..]);
}

/// The [`Updater`] of the CPU convolver.
pub(super) struct Replacer {
    pub shape: Shape,
    pub lead: usize,
    pub supplies: Vec<Supply>,
}

impl Updater for Replacer {
    fn lead(&self) -> usize {
        self.lead
    }

    fn replace(&mut self, filters: &Filters, fade: Fade) -> Result<(), ConvolveError> {
        filters.fits(&self.shape)?;
        for supply in &mut self.supplies {
            supply.pending -= std::iter::from_fn(|| supply.retired.pop().ok()).count();
        }
        if self.supplies.iter().any(|supply| supply.pending == MAX_PENDING) {
            return Err(ConvolveError::Busy);
        }
        // All are designed before any is sent, so that they arrive together.
        let banks: Vec<_> = self.supplies.iter().map(|supply| (supply.design)(filters)).collect();
        for (supply, bank) in self.supplies.iter_mut().zip(banks) {
            supply.send.push((bank, fade)).map_err(|_| ConvolveError::Busy)?;
            supply.pending += 1;
        }
        Ok(())
    }
}

//! Replacements of the worker's filters, remembered so that a back end can be started afresh.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, PoisonError};

use super::Shared;
use crate::convolve::{ConvolveError, Convolver, Fade, Filters, Shape, Updater};

struct Replacement {
    filters: Filters,
    fade: Fade,
    /// How many resets came before it. A later one completes its fade.
    epoch: u64,
}

/// Shared by the control thread and the worker. The audio thread never touches it.
pub(super) struct Schedule {
    /// The back end's own updater, while there is a back end.
    updater: Option<Box<dyn Updater>>,
    /// The filters before the first of `replacements`.
    settled: Filters,
    replacements: VecDeque<Replacement>,
    /// How many of them the back end has accepted.
    sent: usize,
    /// Whether the back end is one that has yet to get `settled`.
    fresh: bool,
    /// Whether there will never be a back end again.
    abandoned: bool,
}

impl Schedule {
    pub fn new(updater: Box<dyn Updater>, settled: Filters) -> Self {
        let (updater, replacements) = (Some(updater), VecDeque::new());
        Self { updater, settled, replacements, sent: 0, fresh: false, abandoned: false }
    }

    /// Goes on with another back end, which needs a [`Self::restart`], or for now with none.
    pub fn hand_over(&mut self, updater: Option<Box<dyn Updater>>) {
        (self.updater, self.fresh) = (updater, true);
    }

    /// Stops remembering replacements.
    pub fn abandon(&mut self) {
        (self.updater, self.abandoned) = (None, true);
    }

    /// Offers the back end what it had no room for earlier.
    fn flush(&mut self) -> Result<(), ConvolveError> {
        if self.abandoned {
            self.replacements.clear();
        }
        let Some(updater) = self.updater.as_mut().filter(|_| !self.fresh) else { return Ok(()) };
        while let Some(Replacement { filters, fade, .. }) = self.replacements.get(self.sent) {
            updater.replace(filters, *fade)?;
            self.sent += 1;
        }
        Ok(())
    }

    /// Forgets the replacements that are complete at a frame of an epoch, and says how many.
    fn settle(&mut self, epoch: u64, frame: u64, among: usize) -> usize {
        let complete = |next: &&Replacement| (next.epoch, next.fade.end()) <= (epoch, frame);
        let count = self.replacements.iter().take(among).take_while(complete).count();
        if let Some(last) = self.replacements.drain(..count).next_back() {
            self.settled = last.filters;
        }
        count
    }

    /// Follows a back end that has reached this frame.
    pub fn advance(&mut self, epoch: u64, frame: u64) -> Result<(), ConvolveError> {
        self.sent -= self.settle(epoch, frame, self.sent);
        self.flush().or_else(|error| if error == ConvolveError::Busy { Ok(()) } else { Err(error) })
    }

    /// Resets the back end to `frame`, with the fades that are not complete there still to come.
    pub fn restart(
        &mut self,
        convolver: &mut dyn Convolver,
        epoch: u64,
        frame: u64,
    ) -> Result<(), ConvolveError> {
        // A reset leaves the back end with the last filters that it was sent.
        convolver.reset(frame);
        let right = self.settle(epoch, frame, usize::MAX) == self.sent && !self.fresh;
        (self.sent, self.fresh) = (0, false);
        if let Some(updater) = self.updater.as_mut().filter(|_| !right) {
            updater.replace(&self.settled, Fade { start: frame, frames: 0 })?;
            convolver.reset(frame);
        }
        self.advance(epoch, frame)
    }
}

/// The lookahead's [`Updater`]. Filters are prepared on the thread that calls it.
pub(super) struct Replacer {
    pub shared: Arc<Shared>,
    pub shape: Shape,
    pub lead: usize,
    /// The head's updater, and its number of taps.
    pub head: Option<(Box<dyn Updater>, usize)>,
}

impl Updater for Replacer {
    fn lead(&self) -> usize {
        self.lead
    }

    fn replace(&mut self, filters: &Filters, fade: Fade) -> Result<(), ConvolveError> {
        filters.fits(&self.shape)?;
        let epoch = self.shared.epoch.load(Acquire);
        let mut schedule = self.shared.schedule.lock().unwrap_or_else(PoisonError::into_inner);
        // Head and tail must take a replacement together or not at all. So only what comes before
        // the head's answer may refuse it, and a tail that has no room gets it later.
        let mut outcome = schedule.flush();
        if outcome == Err(ConvolveError::Busy) {
            return outcome;
        }
        let mut filters = filters.clone();
        if let Some((head, taps)) = &mut self.head {
            head.replace(&filters.part(0..*taps), fade)?;
            filters = filters.part(*taps..usize::MAX);
        }
        schedule.replacements.push_back(Replacement { filters, fade, epoch });
        outcome = outcome.and_then(|()| schedule.flush());
        match outcome {
            // The worker meets the same failure when it next offers the filters, and live it
            // hands them to the stand-in.
            Err(error) if error != ConvolveError::Busy && self.shared.waits => Err(error),
            _ => Ok(()),
        }
    }
}

//! What a lookahead tells other threads about itself.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, PoisonError};

/// Who computes the part of a convolution that is on the worker. Later variants are worse.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// The back end that it was built with.
    #[default]
    Running,
    /// The stand-in, at the same latency, since the back end failed for this reason.
    TakenOver(String),
    /// Nobody, for this reason. The head plays on, if there is one.
    HeadOnly(String),
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running => write!(f, "running"),
            Self::TakenOver(cause) => write!(f, "the CPU took over: {cause}"),
            Self::HeadOnly(cause) => write!(f, "the GPU's part of the filters is silent: {cause}"),
        }
    }
}

/// The health of the lookaheads that were built with it or its clones. Any thread may read it.
#[derive(Clone, Debug, Default)]
pub struct Monitor(Arc<Health>);

#[derive(Debug, Default)]
struct Health {
    misses: AtomicU64,
    backlog: AtomicU64,
    state: Mutex<State>,
}

impl Monitor {
    /// The calls in which some of the worker's output was not there in time.
    pub fn misses(&self) -> u64 {
        self.0.misses.load(Relaxed)
    }

    /// The frames of input whose output the workers have yet to deliver. While they keep up, it
    /// keeps falling below [`Options::call`](super::Options::call) for each.
    pub fn backlog(&self) -> u64 {
        self.0.backlog.load(Acquire)
    }

    /// The worst state reached. This takes a lock, so it is not for the audio thread.
    pub fn state(&self) -> State {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn count_miss(&self) {
        self.0.misses.fetch_add(1, Relaxed);
    }

    pub(super) fn count_sent(&self, frames: u64) {
        self.0.backlog.fetch_add(frames, Relaxed);
    }

    pub(super) fn count_delivered(&self, frames: u64) {
        self.0.backlog.fetch_sub(frames, Release);
    }

    pub(super) fn worsen(&self, state: State) {
        let mut worst = self.0.state.lock().unwrap_or_else(PoisonError::into_inner);
        *worst = state.max(worst.clone());
    }
}

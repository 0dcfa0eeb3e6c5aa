//! Running a back end on a worker thread, some blocks ahead of the audio.
//!
//! A lookahead wraps any [`Convolution`] and is one itself. The worker's output is needed
//! [`Options::delay`] frames after its input. With a head, which convolves that many taps on the
//! calling thread, there is no latency; without one the delay is declared.
//!
//! Live, [`Convolver::process`] and [`Convolver::reset`] never block, allocate or fail. Output that
//! is late fades out and is counted, and is exact again 64 frames after it is back on time. The
//! input's history stays on the host, so a back end that fell far behind, or a stand-in for one
//! that failed, starts afresh by replaying it. Drop the convolver off the audio thread.

mod conceal;
mod front;
mod monitor;
mod ring;
mod schedule;
mod worker;

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, OnceLock, mpsc};

use conceal::Concealer;
use front::Front;
pub use monitor::{Monitor, State};
use ring::Ring;
use schedule::{Replacer, Schedule};
use worker::Worker;

use super::{Convolution, ConvolveError, Convolver, Filters};
use crate::Buffer;

/// The most blocks that a worker may run ahead.
pub const MAX_BLOCKS: usize = 32;

/// The input that a live lookahead keeps beyond what a replay needs. It is the time that a replay
/// has to get going: a third of a second at 48 kHz.
const MARGIN: usize = 1 << 14;

/// How far a worker runs ahead, and who waits for whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// The usual length of a call; live, the longest.
    pub block: usize,
    /// The blocks by which the worker runs ahead: k, from 1 to [`MAX_BLOCKS`].
    pub blocks: usize,
    /// Whether a clock runs on, so that late output is missed. If not, it is waited for, and a
    /// failure of the back end is an error.
    pub live: bool,
}

impl Options {
    /// The frames by which the worker runs ahead, and the taps in a head.
    pub fn delay(self) -> usize {
        self.block * self.blocks
    }

    /// The length of call to plan the worker's back end for. Half of the delay goes to gathering
    /// input, since a back end bound by memory costs the same for each call, whatever its length.
    pub fn call(self) -> usize {
        self.block * (self.blocks / 2).max(1)
    }

    /// The fewest blocks that leave a worker `frames` of time for each call, however the callbacks
    /// fall; or the most that there can be.
    pub fn blocks_for(block: usize, frames: f64) -> usize {
        let enough = |&blocks: &usize| {
            let options = Self { block, blocks, live: true };
            (options.delay() - options.call()) as f64 >= frames && options.call() as f64 >= frames
        };
        (1..MAX_BLOCKS).find(enough).unwrap_or(MAX_BLOCKS)
    }
}

/// Builds a back end for its part of the filters. It must have no latency.
pub type Builder = Box<dyn FnOnce(&Filters) -> Result<Convolution, ConvolveError> + Send>;

/// The back ends of a lookahead.
pub struct Parts {
    /// For the taps within the delay, on the calling thread. Some filter must be longer than that.
    pub head: Option<Builder>,
    /// For all other taps, on the worker.
    pub worker: Builder,
    /// For the same, if the worker's fails while live. It should refuse work that it cannot keep
    /// up with.
    pub stand_in: Option<Builder>,
}

/// What the audio thread has sent. Positions count every frame ever sent, through resets.
#[derive(Clone, Copy, Debug, Default)]
struct Cursor {
    /// The number of resets, the position of the last, and the frame that it named.
    epoch: u64,
    start: u64,
    frame: u64,
    written: u64,
}

struct Shared {
    input: Ring,
    output: Ring,
    /// The end of the input that has been or is being written.
    claimed: AtomicU64,
    /// The end of the output.
    done: AtomicU64,
    epoch: AtomicU64,
    closed: AtomicBool,
    schedule: Mutex<Schedule>,
    monitor: Monitor,
    /// Offline, the caller waits on `progress` for output or a failure.
    waits: bool,
    gate: Mutex<()>,
    progress: Condvar,
    failure: OnceLock<ConvolveError>,
}

impl Shared {
    fn wake_caller(&self) {
        // Passing through the gate keeps the call from falling between a check and its wait.
        drop(self.gate.lock());
        self.progress.notify_one();
    }
}

impl Drop for Shared {
    /// What was never delivered is no longer owed, and the monitor may serve others.
    fn drop(&mut self) {
        self.monitor.count_delivered(*self.claimed.get_mut() - *self.done.get_mut());
    }
}

fn check(convolver: &dyn Convolver, step: usize) -> Result<(), ConvolveError> {
    if convolver.latency() == 0 && step.is_multiple_of(convolver.granule()) {
        return Ok(());
    }
    let message = format!("a lookahead's back end must take {step} frames, with no latency");
    Err(ConvolveError::Invalid(message))
}

/// Builds the head and the worker's back end, and starts the worker, which reports to `monitor`.
pub fn build(
    filters: &Filters,
    options: Options,
    parts: Parts,
    monitor: Monitor,
) -> Result<Convolution, ConvolveError> {
    let Options { block, blocks, live } = options;
    if !(1..=1 << 20).contains(&block) || !(1..=MAX_BLOCKS).contains(&blocks) {
        return Err(ConvolveError::Invalid(format!(
            "a lookahead needs 1 to {MAX_BLOCKS} blocks of 1 to 1048576 frames, not {blocks} of {block}"
        )));
    }
    let (inputs, outputs, delay) = (filters.inputs(), filters.outputs(), options.delay());
    let shift = if parts.head.is_some() { delay } else { 0 };
    if filters.taps() <= shift {
        let message = format!("filters of {delay} taps or fewer are all head, and need no worker");
        return Err(ConvolveError::Invalid(message));
    }
    let head = parts.head.map(|build| build(&filters.part(0..delay))).transpose()?;
    head.iter().try_for_each(|head| check(&*head.convolver, 1))?;
    let tail = filters.part(shift..usize::MAX);
    let Convolution { convolver: mut back_end, updater } = (parts.worker)(&tail)?;
    // The tail's frames are numbered by when they are heard, so a fade is the same for both parts.
    back_end.reset(shift as u64);
    // With one block there is no time to gather input, if callbacks are not whole blocks.
    let step = if live && blocks == 1 { back_end.granule() } else { options.call() };
    check(&*back_end, step).and(check(&*back_end, options.call()))?;

    let reach = delay + block;
    let head_lead = head.as_ref().map_or(0, |head| head.updater.lead());
    let lead = head_lead.max(updater.lead() + shift);
    let shared = Arc::new(Shared {
        input: Ring::new(inputs, reach + if live { tail.taps() + 2 * delay + MARGIN } else { 0 }),
        output: Ring::new(outputs, reach),
        claimed: AtomicU64::new(0),
        done: AtomicU64::new(0),
        epoch: AtomicU64::new(0),
        closed: AtomicBool::new(false),
        schedule: Mutex::new(Schedule::new(updater, tail.clone())),
        monitor,
        waits: !live,
        gate: Mutex::new(()),
        progress: Condvar::new(),
        failure: OnceLock::new(),
    });
    let (publish, cursor) = triple_buffer::triple_buffer(&Cursor::default());
    let most = if live { 8 * options.call() } else { delay };
    let worker = Worker {
        shared: Arc::clone(&shared),
        cursor,
        step,
        input: Buffer::new(inputs, most),
        output: Buffer::new(outputs, most),
        reach: reach as u64,
        shift: shift as u64,
    };
    let stand_in = parts.stand_in.filter(|_| live).map(|build| (build, tail));
    let (ending, ended) = mpsc::channel();
    let worker = std::thread::Builder::new()
        .name("pinna-lookahead".to_owned())
        .spawn(move || {
            worker.run(back_end, stand_in);
            drop(ending);
        })
        .map_err(|error| ConvolveError::Device(format!("could not start a worker: {error}")))?;

    let (head, head_updater) = head.map(|head| (head.convolver, head.updater)).unzip();
    let front = Front {
        shared: Arc::clone(&shared),
        options,
        size: (inputs, outputs, filters.taps()),
        head: head.map(|head| (head, Buffer::new(outputs, block))),
        concealer: Concealer::new(outputs),
        cursor: Cursor::default(),
        publish,
        step: step as u64,
        worker,
        ended,
    };
    let head = head_updater.map(|updater| (updater, delay));
    let updater = Replacer { shared, shape: filters.shape(), lead, head };
    Ok(Convolution { convolver: Box::new(front), updater: Box::new(updater) })
}

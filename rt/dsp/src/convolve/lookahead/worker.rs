//! The thread that owns the back end.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::fence;
use std::sync::{Arc, MutexGuard, PoisonError};

use super::schedule::Schedule;
use super::{Builder, Cursor, Shared, State};
use crate::Buffer;
use crate::convolve::{Convolution, ConvolveError, Convolver, Filters};

/// A stand-in that is overtaken this often without once catching up cannot keep up.
const PATIENCE: u32 = 3;

pub(super) struct Worker {
    pub shared: Arc<Shared>,
    pub cursor: triple_buffer::Output<Cursor>,
    /// It works on whole multiples of this many frames, at most a buffer at a time.
    pub step: usize,
    pub input: Buffer,
    pub output: Buffer,
    /// How far behind the newest input the oldest frame lies that the audio thread can still need.
    pub reach: u64,
    /// The head's taps, by which the back end's frames are numbered ahead of the input's.
    pub shift: u64,
}

impl Worker {
    /// Serves until the audio side is dropped, or there is no back end left.
    pub fn run(mut self, back_end: Box<dyn Convolver>, stand_in: Option<(Builder, Filters)>) {
        let Err(cause) = self.guard(|worker| worker.serve(back_end, false)) else { return };
        self.schedule().hand_over(None);
        let mut reason = cause.to_string();
        if let Some((build, filters)) = stand_in {
            let Err(error) = self.guard(|worker| worker.take_over(build, &filters, &reason)) else {
                return;
            };
            reason = format!("{reason}; and {error}");
        }
        self.schedule().abandon();
        self.shared.monitor.worsen(State::HeadOnly(reason));
        self.shared.failure.get_or_init(|| cause);
        self.shared.wake_caller();
    }

    /// A back end that panics has failed like any other: nobody may be left waiting for it.
    fn guard(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<(), ConvolveError>,
    ) -> Result<(), ConvolveError> {
        catch_unwind(AssertUnwindSafe(|| work(self)))
            .unwrap_or_else(|_| Err(ConvolveError::Device("the back end panicked".to_owned())))
    }

    fn schedule(&self) -> MutexGuard<'_, Schedule> {
        self.shared.schedule.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Declares that the output before `position` is there, or will never be read.
    fn deliver(&self, position: u64) {
        let before = self.shared.done.fetch_max(position, Release);
        self.shared.monitor.count_delivered(position.saturating_sub(before));
        self.shared.wake_caller();
    }

    fn take_over(
        &mut self,
        build: Builder,
        filters: &Filters,
        cause: &str,
    ) -> Result<(), ConvolveError> {
        let Convolution { convolver, updater } = build(filters)?;
        super::check(&*convolver, self.step)?;
        self.schedule().hand_over(Some(updater));
        self.shared.monitor.worsen(State::TakenOver(cause.to_owned()));
        self.serve(convolver, true)
    }

    fn serve(
        &mut self,
        mut back_end: Box<dyn Convolver>,
        standing_in: bool,
    ) -> Result<(), ConvolveError> {
        let (shared, step) = (Arc::clone(&self.shared), self.step as u64);
        let memory = back_end.taps() as u64 + self.reach;
        // The epoch that the back end's history belongs to, and the next position that it takes.
        let (mut epoch, mut position) = ((!standing_in).then_some(0), 0);
        let mut overtaken = 0;
        while !shared.closed.load(Acquire) {
            let cursor = *self.cursor.read();
            let shift = self.shift;
            let frame = |position: u64| cursor.frame + (position - cursor.start) + shift;
            if epoch != Some(cursor.epoch) {
                // Input older than this cannot reach any output that is still to be played. So the
                // inexact frames with which a replay begins are never heard.
                let skipped = (cursor.written - cursor.start).saturating_sub(memory);
                (epoch, position) = (Some(cursor.epoch), cursor.start + skipped / step * step);
                self.schedule().restart(&mut *back_end, cursor.epoch, frame(position))?;
                self.deliver(position);
            }
            // The control thread holds the lock while it prepares filters: do not wait for it.
            if let Ok(mut schedule) = shared.schedule.try_lock() {
                schedule.advance(cursor.epoch, frame(position))?;
            }
            let queued = (cursor.written - position).min(self.input.frames() as u64);
            let frames = (queued / step * step) as usize;
            if frames == 0 {
                overtaken = 0;
                std::thread::park();
                continue;
            }

            shared.input.read(position, self.input.slice_mut(0..frames));
            // Pairs with the audio thread's fence: if a sample just read was overwritten, the
            // claim that came before it is seen.
            fence(Acquire);
            if shared.claimed.load(Relaxed) > position + shared.input.frames() {
                (epoch, overtaken) = (None, overtaken + 1);
                if standing_in && overtaken == PATIENCE {
                    return Err(ConvolveError::Device("the CPU cannot keep up".to_owned()));
                }
                continue;
            }
            back_end.process(self.input.slice(0..frames), self.output.slice_mut(0..frames))?;

            // A replay passes over frames that are published already, and may be being read.
            let old = shared.done.load(Relaxed).saturating_sub(position).min(frames as u64);
            shared.output.write(position + old, self.output.slice(old as usize..frames));
            position += frames as u64;
            self.deliver(position);
        }
        Ok(())
    }
}

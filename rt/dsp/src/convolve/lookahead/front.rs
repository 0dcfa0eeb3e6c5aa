//! The audio thread's side: it runs the head, and otherwise touches only rings and counters.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::fence;
use std::sync::{Arc, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use super::conceal::Concealer;
use super::{Cursor, Options, Shared};
use crate::convolve::{ConvolveError, Convolver};
use crate::{Block, BlockMut, Buffer};

/// How long a live convolver's drop waits for a worker that may be stuck in a driver for good.
const FAREWELL: Duration = Duration::from_secs(1);

pub(super) struct Front {
    pub shared: Arc<Shared>,
    pub options: Options,
    /// Inputs, outputs and taps.
    pub size: (usize, usize, usize),
    /// The head, and room for a block of its output.
    pub head: Option<(Box<dyn Convolver>, Buffer)>,
    pub concealer: Concealer,
    pub cursor: Cursor,
    pub publish: triple_buffer::Input<Cursor>,
    pub step: u64,
    /// The worker, and a channel that closes when it has dropped the back end.
    pub worker: JoinHandle<()>,
    pub ended: mpsc::Receiver<()>,
}

impl Front {
    fn send(&mut self, input: Block<'_>) {
        let Cursor { written, start, .. } = self.cursor;
        let end = written + input.frames() as u64;
        self.shared.claimed.store(end, Relaxed);
        fence(Release);
        self.shared.input.write(written, input);
        self.shared.monitor.count_sent(end - written);
        self.cursor.written = end;
        self.publish.write(self.cursor);
        if (end - start) / self.step > (written - start) / self.step {
            self.worker.thread().unpark();
        }
    }

    /// Writes the worker's output for the frames just sent, and says whether it was all there.
    fn receive(&mut self, mut output: BlockMut<'_>) -> Result<bool, ConvolveError> {
        let (shared, frames) = (&*self.shared, output.frames());
        let Cursor { written, start, .. } = self.cursor;
        // What comes before the delay has first passed is silence.
        let due = (written - start).saturating_sub(self.options.delay() as u64);
        let (silent, end) = (frames - due.min(frames as u64) as usize, start + due);
        if shared.waits && due > 0 {
            let late =
                |_: &mut ()| shared.done.load(Acquire) < end && shared.failure.get().is_none();
            let guard = shared.gate.lock().unwrap_or_else(PoisonError::into_inner);
            drop(shared.progress.wait_while(guard, late));
            shared.failure.get().cloned().map_or(Ok(()), Err)?;
        }
        let position = end - (frames - silent) as u64;
        let ready = silent + (shared.done.load(Acquire).clamp(position, end) - position) as usize;
        output.slice(0..silent).fill(0.0);
        shared.output.read(position, output.slice(silent..ready));
        self.concealer.pass(output.slice(0..ready));
        self.concealer.fill(output.slice(ready..frames));
        Ok(ready == frames)
    }
}

impl Convolver for Front {
    fn inputs(&self) -> usize {
        self.size.0
    }

    fn outputs(&self) -> usize {
        self.size.1
    }

    fn taps(&self) -> usize {
        self.size.2
    }

    fn latency(&self) -> usize {
        if self.head.is_some() { 0 } else { self.options.delay() }
    }

    fn block(&self) -> usize {
        self.options.block
    }

    fn process(&mut self, input: Block<'_>, mut output: BlockMut<'_>) -> Result<(), ConvolveError> {
        assert_eq!((input.channels(), output.channels()), (self.inputs(), self.outputs()));
        assert_eq!(input.frames(), output.frames());
        let mut on_time = true;
        for start in (0..input.frames()).step_by(self.options.block) {
            let part = start..(start + self.options.block).min(input.frames());
            let (input, mut output) = (input.slice(part.clone()), output.slice(part));
            self.send(input);
            // The head runs between sending and receiving, while the worker does.
            if let Some((head, early)) = &mut self.head {
                head.process(input, early.slice_mut(0..input.frames()))?;
            }
            on_time &= self.receive(output.reborrow())?;
            if let Some((_, early)) = &self.head {
                output.add(early.slice(0..input.frames()));
            }
        }
        if !on_time {
            self.shared.monitor.count_miss();
        }
        Ok(())
    }

    fn reset(&mut self, frame: u64) {
        if let Some((head, _)) = &mut self.head {
            head.reset(frame);
        }
        self.concealer.reset();
        let (epoch, written) = (self.cursor.epoch + 1, self.cursor.written);
        self.cursor = Cursor { epoch, start: written, frame, written };
        self.shared.epoch.store(epoch, Release);
        self.publish.write(self.cursor);
        self.worker.thread().unpark();
    }
}

impl Drop for Front {
    /// Waits for the worker, since a process that exits while a driver is at work can crash.
    fn drop(&mut self) {
        self.shared.closed.store(true, Release);
        self.worker.thread().unpark();
        self.ended.recv_timeout(if self.shared.waits { Duration::MAX } else { FAREWELL }).ok();
    }
}

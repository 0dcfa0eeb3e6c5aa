//! The three ways in which a convolver is timed: as a batch, in blocks, and against a clock.
//!
//! The first two follow `benches/peers/convolution.py`, so that figures can stand side by side.

use std::ops::Range;
use std::time::{Duration, Instant};

use cpu_time::{ProcessTime, ThreadTime};
use pinna_dsp::Buffer;
use pinna_dsp::convolve::cpu::Method;
use pinna_dsp::convolve::lookahead::{self, State};
use pinna_dsp::convolve::{ConvolveError, Convolver};
use pinna_dsp::random::Random;
use pinna_scene::backend::Backend;

use super::workload::{RATE, Signals};
use super::{CompareError, Figures};
use crate::Cancelled;

/// Timed blocks cycle over this many frames, which stay in cache as a device's buffers do.
const HOT_FRAMES: usize = 1024;
/// The most blocks whose times are kept.
const MAX_BLOCKS: usize = 20_000;
/// The most passes of which the best is taken.
const MAX_PASSES: usize = 30;
/// A worker that has failed never catches up; the next call says so.
const LONGEST_DRAIN: Duration = Duration::from_secs(60);

/// Both clocks, from some moment on.
pub(super) struct Stopwatch(ProcessTime, Instant);

impl Stopwatch {
    pub fn start() -> Self {
        Self(ProcessTime::now(), Instant::now())
    }

    /// The CPU seconds of all threads so far, and the seconds on the clock.
    pub fn read(&self) -> (f64, f64) {
        (self.0.elapsed().as_secs_f64(), self.1.elapsed().as_secs_f64())
    }
}

/// The smallest value that `share` of the values do not exceed.
pub(super) fn percentile(values: &[f64], share: f64) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get(((share * values.len() as f64).ceil() as usize).saturating_sub(1)).copied()
}

fn seconds(frames: usize) -> f64 {
    frames as f64 / f64::from(RATE)
}

/// One path on one workload.
pub(super) struct Trial<'a> {
    pub signals: &'a Signals,
    pub backend: &'a Backend,
    pub method: Method,
    /// About how long to spend on timing, in seconds.
    pub budget: f64,
    /// Called between passes, and often within slow ones.
    pub poll: &'a dyn Fn() -> Result<(), Cancelled>,
}

impl Trial<'_> {
    /// Builds the convolver and runs the first `frames` frames through it, several times over.
    pub fn batch(&self, frames: usize) -> Result<Figures, CompareError> {
        // This build is not timed: it compiles a GPU's kernels, and tells the latency.
        let (convolver, mut figures) = self.build(Some(frames))?;
        let (latency, call) = (convolver.latency(), convolver.block());
        drop(convolver);
        let mut tape = Tape::new(self.signals, frames, latency, call);
        self.best_pass(frames, MAX_PASSES, &mut figures, |figures| {
            let watch = Stopwatch::start();
            let (mut convolver, built) = self.build(Some(frames))?;
            for at in (0..frames + latency).step_by(call) {
                tape.play(&mut *convolver, at..(at + call).min(frames + latency))?;
                (self.poll)()?;
            }
            figures.build_s = figures.build_s.min(built.build_s);
            Ok(watch.read())
        })?;
        self.checked(&tape, frames, figures)
    }

    /// Checks the convolver in blocks, and then times its steady state.
    pub fn stream(&self, block: usize) -> Result<Figures, CompareError> {
        let monitor = self.backend.monitor();
        // What earlier convolvers of this back end left undone.
        let stale = monitor.backlog();
        let (mut convolver, mut figures) = self.build(None)?;
        let (latency, frames) = (convolver.latency(), self.signals.input.frames());
        let mut tape = Tape::new(self.signals, frames, latency, block);
        let (started, mut played) = (Instant::now(), 0);
        let in_time =
            |played| played <= latency || started.elapsed().as_secs_f64() < 8.0 * self.budget;
        while played < frames + latency && in_time(played) {
            tape.play(&mut *convolver, played..played + block)?;
            played += block;
            (self.poll)()?;
        }
        // A lookahead answers its first calls at once, so they say nothing of its speed.
        let each = started.elapsed().as_secs_f64() / (played - latency).div_ceil(block) as f64;
        let affordable = ((self.budget / each) as usize).max(1);

        // Every stage's hop divides this, so that no pass is spared a large transform. If a path is
        // too slow for that, the best of several would flatter it, so it gets one pass.
        let cycle = 3 * (self.signals.workload.taps / block / 2 + 1).next_power_of_two();
        let (blocks, passes) = match affordable / cycle {
            0 => (affordable, 1),
            cycles => (cycles.div_ceil(MAX_PASSES) * cycle, MAX_PASSES),
        };
        let ahead = |blocks| lookahead::Options { block: 1, blocks, live: false }.call();
        let gathered = self.backend.lookahead().map_or(1, ahead);
        let blocks = blocks.next_multiple_of(gathered);
        // A worker must be idle at both ends of a pass, or some of its work would go untimed.
        let drain = || {
            let (start, idle) = (Instant::now(), stale + (gathered * block) as u64);
            while monitor.backlog() >= idle && start.elapsed() < LONGEST_DRAIN {
                std::thread::sleep(Duration::from_micros(20));
            }
        };
        let hot = HOT_FRAMES.next_multiple_of(block);
        let (inputs, outputs) = (convolver.inputs(), convolver.outputs());
        let input = Buffer::from_planar(inputs, Random::new(3).noise(inputs * hot));
        let mut output = Buffer::new(outputs, hot);
        let mut calls = (0..hot).step_by(block).cycle();
        let mut call = || {
            let at = calls.next().unwrap_or(0);
            convolver.process(input.slice(at..at + block), output.slice_mut(at..at + block))
        };
        self.best_pass(blocks * block, passes, &mut figures, |_| {
            drain();
            let watch = Stopwatch::start();
            (0..blocks).try_for_each(|_| call())?;
            drain();
            Ok(watch.read())
        })?;

        // Reading the clock would slow the passes, so single blocks are timed apart. There must be
        // enough of them to use up a lookahead's lead, or none would ever wait.
        let mut cpu_loads = Vec::new();
        for _ in 0..affordable.min(MAX_BLOCKS).max(4 * gathered) {
            let (thread, start) = (ThreadTime::now(), Instant::now());
            call()?;
            figures.block_loads.push(start.elapsed().as_secs_f64() / seconds(block));
            cpu_loads.push(thread.elapsed().as_secs_f64() / seconds(block));
        }
        figures.block_cpu_load_p999 = percentile(&cpu_loads, 0.999);
        self.checked(&tape, frames.min(played - latency), figures)
    }

    /// Calls the convolver once in each block's period, as a device would, for the whole signal.
    pub fn live(&self, block: usize) -> Result<Figures, CompareError> {
        let (mut convolver, mut figures) = self.build(None)?;
        let (latency, frames) = (convolver.latency(), self.signals.input.frames());
        let mut tape = Tape::new(self.signals, frames, latency, block);
        let period = Duration::from_secs_f64(seconds(block));
        let (watch, mut due, mut played) = (Stopwatch::start(), Instant::now(), 0);
        let (mut head, mut overruns) = (Duration::ZERO, 0);
        let in_time =
            |played| played <= latency || watch.read().1 < 2.0 * seconds(frames + latency);
        while played < frames + latency && in_time(played) {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            let (thread, start) = (ThreadTime::now(), Instant::now());
            tape.play(&mut *convolver, played..played + block)?;
            figures.block_loads.push(start.elapsed().div_duration_f64(period));
            head += thread.elapsed();
            (played, due) = (played + block, due + period);
            // A device that has run dry starts afresh; it does not ask for the lost blocks at once.
            if Instant::now() > due {
                (overruns, due) = (overruns + 1, Instant::now());
            }
            (self.poll)()?;
        }
        let monitor = self.backend.monitor();
        if monitor.state() != State::Running {
            return Err(ConvolveError::Device(monitor.state().to_string()).into());
        }
        figures.timed_audio_s = seconds(played);
        figures.cpu_s_per_audio_s = watch.read().0 / seconds(played);
        figures.wall_s_per_audio_s =
            figures.block_loads.iter().sum::<f64>() / figures.block_loads.len() as f64;
        figures.head_load = Some(head.as_secs_f64() / seconds(played));
        figures.misses = self.backend.uses_gpu().then(|| monitor.misses());
        figures.overruns = Some(overruns);
        self.checked(&tape, frames.min(played - latency), figures)
    }

    fn build(&self, frames: Option<usize>) -> Result<(Box<dyn Convolver>, Figures), CompareError> {
        let (start, frames) = (Instant::now(), frames.map(|frames| frames as u64));
        let built =
            self.backend.convolution_by(self.method, &self.signals.filters, RATE, frames)?;
        let (build_s, latency_frames) = (start.elapsed().as_secs_f64(), built.convolver.latency());
        Ok((built.convolver, Figures { build_s, latency_frames, ..Figures::default() }))
    }

    /// Repeats a pass of `frames` frames while the budget lasts, and keeps each clock's best.
    fn best_pass(
        &self,
        frames: usize,
        passes: usize,
        figures: &mut Figures,
        mut pass: impl FnMut(&mut Figures) -> Result<(f64, f64), CompareError>,
    ) -> Result<(), CompareError> {
        let (started, mut best) = (Instant::now(), (f64::INFINITY, f64::INFINITY));
        for _ in 0..passes {
            let (cpu, wall) = pass(figures)?;
            best = (best.0.min(cpu), best.1.min(wall));
            (self.poll)()?;
            if started.elapsed().as_secs_f64() > self.budget {
                break;
            }
        }
        figures.timed_audio_s = seconds(frames);
        figures.cpu_s_per_audio_s = best.0 / seconds(frames);
        figures.wall_s_per_audio_s = best.1 / seconds(frames);
        Ok(())
    }

    fn checked(
        &self,
        tape: &Tape<'_>,
        frames: usize,
        figures: Figures,
    ) -> Result<Figures, CompareError> {
        let error_db = self.signals.error_db(&tape.output, figures.latency_frames, frames);
        // JSON would show this as it shows no error at all.
        if error_db.is_nan() || error_db == f64::INFINITY {
            return Err(CompareError::NotFinite(self.signals.workload.name.clone()));
        }
        Ok(Figures {
            error_db,
            checked_frames: frames,
            checked_outputs: self.signals.checked.len(),
            block_load_p999: percentile(&figures.block_loads, 0.999),
            ..figures
        })
    }
}

/// A signal that is followed by silence, and room for all that comes of it.
struct Tape<'a> {
    input: &'a Buffer,
    frames: usize,
    /// For the calls that reach past the signal's end.
    padded: Buffer,
    output: Buffer,
}

impl<'a> Tape<'a> {
    /// The first `frames` frames, for calls of at most `call` frames.
    fn new(signals: &'a Signals, frames: usize, latency: usize, call: usize) -> Self {
        let workload = &signals.workload;
        let call = if workload.block.is_some() { call } else { call.min(frames + latency) };
        let mut output = Buffer::new(workload.outputs, frames + latency + call);
        // This maps the memory before the clock starts, and shows up any frame left unwritten.
        output.samples_mut().fill(f32::NAN);
        Self { input: &signals.input, frames, padded: Buffer::new(workload.inputs, call), output }
    }

    fn play(
        &mut self,
        convolver: &mut dyn Convolver,
        call: Range<usize>,
    ) -> Result<(), ConvolveError> {
        let real = self.input.slice(call.start.min(self.frames)..call.end.min(self.frames));
        if real.frames() == call.len() {
            return convolver.process(real, self.output.slice_mut(call));
        }
        self.padded.slice_mut(0..real.frames()).copy_from(real);
        self.padded.slice_mut(real.frames()..call.len()).fill(0.0);
        convolver.process(self.padded.slice(0..call.len()), self.output.slice_mut(call))
    }
}

//! The file driver: runs a processor as fast as it goes, into WAV files or into memory.
//!
//! The processor is a closure that overwrites one block at each call.

mod relay;
mod summary;

use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use pinna_datasets::{FileError, SampleFormat, WavSpec, WavWriter};
use pinna_dsp::{BlockMut, Buffer};
use pinna_scene::backend::Backend;
pub(crate) use relay::Relay;
pub use summary::{Summary, describe_peak};

use crate::{Cancelled, Progress};

/// Small blocks are gathered into about this many samples: enough to hide the cost of a write or a
/// change of thread, and few enough to stay in the second-level cache.
const BATCH_SAMPLES: usize = 1 << 16;
/// Frames left unused after each channel. Channels a power of two apart would compete for one set
/// of the cache.
const STAGGER: usize = 16;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

/// How long the result is, not counting the latency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// This many frames. If the processor ends sooner, silence follows.
    Exactly(u64),
    /// Until the processor returns [`Flow::Ended`].
    UntilEnded {
        /// A guess at the frames, only to show progress.
        expected: u64,
    },
}

/// What a processor says after each block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// There is more.
    More,
    /// Only this many frames at the start of the block count, and there are no more.
    Ended(usize),
}

/// How a processor is called, and which of its frames are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// The length of every call, the last one too; not 0.
    pub block: usize,
    /// How many frames to drop from the start.
    pub latency: usize,
    /// How many to keep after those.
    pub length: Length,
}

/// The files to write.
#[derive(Clone, Debug)]
pub struct Output {
    /// The main file, then any stems. Each takes the next `spec.channels` channels of a block.
    pub paths: Vec<PathBuf>,
    /// The layout of each.
    pub spec: WavSpec,
    /// When the work began, so that the summary's time includes the set-up.
    pub started: Instant,
}

/// Runs `pull` on the back end's threads and writes what it gives, in memory that does not grow with
/// the length. If there are several threads, writing overlaps with computing. No file appears
/// until all are complete.
///
/// # Panics
/// If there is no path.
pub fn write<E: From<FileError> + From<Cancelled> + Send>(
    output: &Output,
    schedule: Schedule,
    backend: &Backend,
    progress: &dyn Progress,
    pull: impl FnMut(BlockMut<'_>) -> Result<Flow, E> + Send,
) -> Result<Summary, E> {
    let (Output { paths, spec, .. }, channels) = (output, output.spec.channels);
    let writers = paths.iter().map(|path| WavWriter::create(path, *spec));
    let mut writers = writers.collect::<Result<Vec<_>, _>>()?;
    let batch = || Batch::new(channels * paths.len(), schedule.block);
    let frames = std::thread::scope(|scope| {
        let mut relay = Relay::new(scope, spares(backend, batch), |batch: &mut Batch| {
            let block = batch.buffer.slice(batch.kept.clone());
            let mut files = writers.iter_mut().zip((0..).step_by(channels));
            files
                .try_for_each(|(writer, first)| writer.write(block.select(first..first + channels)))
        });
        let deliver = |batch| Ok(relay.swap(batch)?);
        let frames = backend.enter(|| run(batch(), schedule, progress, pull, deliver))?;
        relay.finish()?;
        Ok::<_, E>(frames)
    })?;
    let peak = writers[0].levels().peak;
    let clipped_samples = writers.iter().map(|writer| writer.levels().clipped).sum();
    let sealed = writers.into_iter().map(WavWriter::seal).collect::<Result<Vec<_>, _>>()?;
    progress.advance(1.0)?;
    sealed.into_iter().try_for_each(|file| file.commit())?;
    Ok(output.summary(frames, peak, clipped_samples, backend))
}

impl Output {
    /// What to say of the files, now that they are written.
    pub(crate) fn summary(
        &self,
        frames: u64,
        peak: f32,
        clipped_samples: u64,
        backend: &Backend,
    ) -> Summary {
        let Self { paths, spec: WavSpec { channels, sample_rate, format, .. }, started } = self;
        let (channels, sample_rate) = (*channels, *sample_rate);
        let (seconds, wall_s) =
            (frames as f64 / f64::from(sample_rate), started.elapsed().as_secs_f64());
        Summary {
            files: paths.iter().map(|path| path.display().to_string()).collect(),
            inputs: Vec::new(),
            room: None,
            frames,
            seconds,
            channels,
            sample_rate,
            format: match format {
                SampleFormat::Float => "float",
                SampleFormat::Int24 => "int24",
                SampleFormat::Int16 => "int16",
            },
            peak,
            clipped_samples,
            backend: backend.description(),
            wall_s,
            times_real_time: seconds / wall_s,
        }
    }
}

/// Like [`write()`], into memory. The caller sees to it that the length fits there.
pub fn collect<E: From<Cancelled> + Send>(
    channels: usize,
    schedule: Schedule,
    backend: &Backend,
    progress: &dyn Progress,
    pull: impl FnMut(BlockMut<'_>) -> Result<Flow, E> + Send,
) -> Result<Buffer, E> {
    let resized = |old: &Buffer, used: usize, frames: usize| {
        let mut new = Buffer::new(channels, frames);
        new.slice_mut(0..used).copy_from(old.slice(0..used));
        new
    };
    let (Length::Exactly(room) | Length::UntilEnded { expected: room }) = schedule.length;
    let (mut all, mut used) = (Buffer::new(channels, room as usize), 0);
    let deliver = |batch: Batch| {
        let end = used + batch.kept.len();
        if end > all.frames() {
            all = resized(&all, used, 2 * end);
        }
        all.slice_mut(used..end).copy_from(batch.buffer.slice(batch.kept.clone()));
        used = end;
        Ok(batch)
    };
    backend
        .enter(|| run(Batch::new(channels, schedule.block), schedule, progress, pull, deliver))?;
    Ok(if used == all.frames() { all } else { resized(&all, used, used) })
}

/// Like [`collect`], into the caller's memory, whose frames must be those of [`Length::Exactly`].
pub fn fill<E: From<Cancelled> + Send>(
    mut all: BlockMut<'_>,
    schedule: Schedule,
    backend: &Backend,
    progress: &dyn Progress,
    pull: impl FnMut(BlockMut<'_>) -> Result<Flow, E> + Send,
) -> Result<(), E> {
    let (batch, mut used) = (Batch::new(all.channels(), schedule.block), 0);
    let deliver = |batch: Batch| {
        all.slice(used..used + batch.kept.len()).copy_from(batch.buffer.slice(batch.kept.clone()));
        used += batch.kept.len();
        Ok(batch)
    };
    backend.enter(|| run(batch, schedule, progress, pull, deliver)).map(drop)
}

/// Room for a whole number of blocks.
#[derive(Default)]
pub(crate) struct Batch {
    pub buffer: Buffer,
    /// The frames that belong to the result.
    pub kept: Range<usize>,
}

impl Batch {
    pub fn new(channels: usize, block: usize) -> Self {
        let frames = (BATCH_SAMPLES / channels.max(1)).max(1).next_multiple_of(block);
        Self { buffer: Buffer::new(channels, frames + STAGGER), kept: 0..0 }
    }

    pub fn capacity(&self) -> usize {
        self.buffer.frames() - STAGGER
    }
}

/// What a [`Relay`] needs to run beside the back end's threads, if there are several.
pub(crate) fn spares(backend: &Backend, batch: impl Fn() -> Batch) -> Vec<Batch> {
    if backend.executor().threads() > 1 { vec![batch(), batch()] } else { Vec::new() }
}

/// Fills batch after batch and trades each for an empty one. Returns the length of the result.
fn run<E: From<Cancelled>>(
    mut batch: Batch,
    schedule: Schedule,
    progress: &dyn Progress,
    mut pull: impl FnMut(BlockMut<'_>) -> Result<Flow, E>,
    mut deliver: impl FnMut(Batch) -> Result<Batch, E>,
) -> Result<u64, E> {
    let (block, latency) = (schedule.block, schedule.latency as u64);
    // Frames count from the processor's first.
    let (mut end, expected) = match schedule.length {
        Length::Exactly(frames) => (latency + frames, latency + frames),
        Length::UntilEnded { expected } => (u64::MAX, latency + expected),
    };
    let (mut pulled, mut ended, mut due) = (0, false, Instant::now());
    while pulled < end {
        let (first, mut filled) = (pulled, 0);
        while filled < batch.capacity() && pulled < end {
            if Instant::now() >= due {
                progress.advance((pulled as f64 / expected.max(1) as f64).min(1.0))?;
                due = Instant::now() + PROGRESS_INTERVAL;
            }
            let mut part = batch.buffer.slice_mut(filled..filled + block);
            let flow = if ended { Flow::Ended(0) } else { pull(part.reborrow())? };
            if let Flow::Ended(frames) = flow {
                part.slice(frames.min(block)..block).fill(0.0);
                ended = true;
                if end == u64::MAX {
                    end = pulled + frames.min(block) as u64;
                }
            }
            (filled, pulled) = (filled + block, pulled + block as u64);
        }
        let within = |frame: u64| (frame.clamp(first, pulled) - first) as usize;
        batch.kept = within(latency.min(end))..within(end);
        batch = deliver(batch)?;
    }
    Ok(end.saturating_sub(latency))
}

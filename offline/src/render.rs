//! Rendering a scene to a file, or into memory.

use std::path::{Path, PathBuf};
use std::time::Instant;

use pinna_datasets::{FileError, SampleFormat, WavSpec, check_outputs};
use pinna_dsp::{BlockMut, Buffer};
use pinna_engine::{Controller, Renderer, Voice};
use pinna_scene::backend::Backend;
use pinna_scene::{Compiled, Scene, SceneError};

use crate::driver::{self, Flow, Length, Output, Schedule, Summary};
use crate::rir::Response;
use crate::room::RoomSummary;
use crate::stems::{self, Stems};
use crate::{Cancelled, Progress};

/// The controller is polled once in this many frames.
const POLL_FRAMES: usize = 4_096;

/// Why a render failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The scene, or a file that it names, is unusable.
    #[error(transparent)]
    Scene(#[from] SceneError),
    /// The output could not be written.
    #[error(transparent)]
    File(#[from] FileError),
    /// A back end or another node failed part-way.
    #[error("the render failed: {0}")]
    Fault(String),
    /// The caller stopped it.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

/// Renders a scene to a WAV file, in memory that does not grow with its length.
pub fn file(
    scene: &Scene,
    output: &Path,
    format: SampleFormat,
    backend: &Backend,
    progress: &dyn Progress,
) -> Result<Summary, Error> {
    files(scene, output, format, false, backend, progress)
}

/// Like [`file()`], and with `stems` also writes [those](crate::stems) beside it.
pub fn files(
    scene: &Scene,
    output: &Path,
    format: SampleFormat,
    stems: bool,
    backend: &Backend,
    progress: &dyn Progress,
) -> Result<Summary, Error> {
    let started = Instant::now();
    let compiled = scene.compile(backend)?;
    let paths = crate::stems::paths(output, stems);
    check_outputs(&paths, scene.files().chain(compiled.inputs.iter().cloned()))?;
    let Compiled { ref renderer, channel_mask, .. } = compiled;
    let spec = WavSpec {
        channels: renderer.channels(),
        sample_rate: renderer.sample_rate(),
        format,
        channel_mask,
    };
    let output = Output { paths, spec, started };
    let (inputs, room) = (compiled.inputs.clone(), compiled.room.as_ref().map(RoomSummary::from));
    let mut run = Stems::new(scene, compiled, stems, backend)?;
    let summary = driver::write(&output, run.schedule, backend, progress, |block| run.pull(block))?;
    Ok(Summary { inputs, room, ..summary })
}

/// Renders a scene of up to [`MAX_SAMPLES`] into memory.
///
/// ```
/// use pinna_offline::{Unwatched, render};
/// use pinna_scene::{Scene, backend::Backend};
///
/// let text = "duration = 0.5\n[[source]]\nsignal = 'tone'\nposition = [0, 2, 0]";
/// let scene = Scene::parse(text, "tone.toml")?;
/// let ears = render::in_memory(&scene, &Backend::new(Default::default())?, &Unwatched)?;
/// assert_eq!((ears.channels(), ears.frames()), (2, 24_000));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn in_memory(
    scene: &Scene,
    backend: &Backend,
    progress: &dyn Progress,
) -> Result<Buffer, Error> {
    Ok(parts(scene, false, backend, progress)?.sounds.remove(0))
}

/// A result in memory, and what it was made from.
#[derive(Clone, Debug, Default)]
pub struct Parts {
    /// The whole, and then any stems.
    pub sounds: Vec<Buffer>,
    /// How the room was rendered, if there is one.
    pub room: Option<RoomSummary>,
    /// Every file that was read.
    pub inputs: Vec<PathBuf>,
}

impl From<Response> for Parts {
    fn from(Response { buffer, channels, room, inputs, .. }: Response) -> Self {
        Self { sounds: buffer.split(channels), room: room.as_ref().map(RoomSummary::from), inputs }
    }
}

/// Like [`in_memory`], with any stems and the facts.
pub fn parts(
    scene: &Scene,
    stems: bool,
    backend: &Backend,
    progress: &dyn Progress,
) -> Result<Parts, Error> {
    let compiled = scene.compile(backend)?;
    let (inputs, room) = (compiled.inputs.clone(), compiled.room.as_ref().map(RoomSummary::from));
    let channels = compiled.renderer.channels();
    let all = stems::channels_in_memory(&compiled, stems)
        .map_err(|why| scene.error("duration", format!("{why}; render it to a file")))?;
    let mut run = Stems::new(scene, compiled, stems, backend)?;
    let buffer = driver::collect(all, run.schedule, backend, progress, |block| run.pull(block))?;
    Ok(Parts { sounds: buffer.split(channels), room, inputs })
}

/// A compiled scene, as a processor for the driver.
pub(crate) struct Run<'a> {
    scene: &'a Scene,
    controller: Controller,
    pub renderer: Renderer,
    voices: Vec<Voice>,
    pub frames: u64,
    pub schedule: Schedule,
    /// The frames made so far, and how many had been at the last poll.
    made: u64,
    polled: u64,
}

impl<'a> Run<'a> {
    pub fn new(scene: &'a Scene, compiled: Compiled) -> Result<Self, Error> {
        let Compiled { controller, renderer, voices, frames, .. } = compiled;
        let frames = frames
            .ok_or_else(|| scene.error("duration", "is needed, since a source never ends"))?;
        let schedule = Schedule {
            block: renderer.quantum(),
            latency: controller.latency(),
            length: Length::Exactly(frames),
        };
        Ok(Self { scene, controller, renderer, voices, frames, schedule, made: 0, polled: 0 })
    }

    pub fn pull(&mut self, block: BlockMut<'_>) -> Result<Flow, Error> {
        self.made += block.frames() as u64;
        self.renderer.process(block);
        let is_last = self.made >= self.frames + self.schedule.latency as u64;
        if is_last || self.made - self.polled >= POLL_FRAMES as u64 {
            self.polled = self.made;
            self.poll()?;
        }
        Ok(Flow::More)
    }

    /// Live, a failure is silence. In a file it would be a wrong result, so it is an error.
    fn poll(&self) -> Result<(), Error> {
        if let Some(fault) = self.renderer.fault() {
            return Err(Error::Fault(fault.to_string()));
        }
        Ok(self.scene.poll(&self.controller, &self.voices)?)
    }
}

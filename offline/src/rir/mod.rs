//! The response from one source to a scene's output.
//!
//! It is a render of [`Scene::response`], by the same engine as any other. So at rest, a render is
//! its clip convolved with this.

mod page;
mod start;

use std::path::{Path, PathBuf};
use std::time::Instant;

use pinna_datasets::sofa::{Placement, write_responses};
use pinna_datasets::{FileError, Levels, SampleFormat, WavSpec, check_outputs};
use pinna_dsp::{Block, Buffer};
use pinna_engine::DVec3;
use pinna_scene::backend::Backend;
use pinna_scene::{OutputKind, Scene, Sounding, Stem};

use crate::Progress;
use crate::driver::{self, Flow, Length, Output, Schedule, Summary};
use crate::render::Error;
use crate::room::RoomSummary;
use crate::stems::{self, Stems};

/// Which response to make.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Request<'a> {
    /// The name of its source; by default, the first.
    pub source: Option<&'a str>,
    /// Whether its stems are wanted too.
    pub stems: bool,
}

/// A response, and what it was made from.
#[derive(Clone, Debug)]
pub struct Response {
    /// The channels of the whole, and then those of each stem if they were asked for.
    pub buffer: Buffer,
    /// The channels of each.
    pub channels: usize,
    /// In Hz.
    pub sample_rate: u32,
    /// The room, if the scene has one.
    pub room: Option<Sounding>,
    /// Every file that was read.
    pub inputs: Vec<PathBuf>,
    /// Where the source, the listener and the output's channels are.
    pub placement: Placement,
    /// What the channels are.
    pub kind: OutputKind,
    /// Whether free field at 1 m would be a unit impulse in it, so that it has a strength G.
    is_calibrated: bool,
    is_reverberant: bool,
    /// The scene's files, among them the recordings that a response does not read.
    named: Vec<PathBuf>,
    channel_mask: Option<u32>,
    started: Instant,
}

/// Makes a response.
///
/// ```
/// use pinna_offline::{Unwatched, rir};
/// use pinna_scene::{Scene, backend::Backend};
///
/// let text = "room = { size = [6, 5, 3], rt60 = 0.4 }
///     output.kind = 'microphones'
///     listener.position = [4, 2, 1.2]
///     source = [{ position = [2, 3, 1.5] }]";
/// let (scene, backend) = (Scene::parse(text, "box.toml")?, Backend::new(Default::default())?);
/// let response = rir::in_memory(&scene, Default::default(), &backend, &Unwatched)?;
/// assert_eq!(response.whole().channels(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn in_memory(
    scene: &Scene,
    request: Request<'_>,
    backend: &Backend,
    progress: &dyn Progress,
) -> Result<Response, Error> {
    let started = Instant::now();
    let scene = &scene.response(request.source.map_or(Ok(0), |name| scene.source_named(name))?)?;
    let mut compiled = scene.compile(backend)?;
    let channels = compiled.renderer.channels();
    let all = stems::channels_in_memory(&compiled, request.stems)
        .map_err(|why| scene.error("output", format!("{why}; use fewer channels")))?;
    let (listener, source) = (compiled.controller.listener(0.0), compiled.voices[0].stance(0.0));
    if let Some(source) = source {
        start::check(scene, source.position.distance(listener.position), backend)?;
    }
    let receivers = match (&scene.output.positions, scene.output.kind) {
        (Some(positions), _) => positions.iter().map(|&at| at.into()).collect(),
        (_, OutputKind::Binaural) => vec![Placement::EAR * DVec3::Y, -Placement::EAR * DVec3::Y],
        _ => vec![DVec3::ZERO; channels],
    };
    let mut response = Response {
        buffer: Buffer::default(),
        channels,
        sample_rate: scene.sample_rate,
        room: compiled.room.take(),
        inputs: compiled.inputs.clone(),
        placement: Placement {
            sources: vec![source.unwrap_or(listener).position],
            listener: listener.position,
            view: listener.rotation * DVec3::X,
            up: listener.rotation * DVec3::Z,
            receivers,
        },
        kind: scene.output.kind,
        is_calibrated: matches!(
            scene.output.kind,
            OutputKind::Ambisonics | OutputKind::Microphones
        ) && (scene.sources[0].gain_db == 0.0
            && scene.sources[0].directivity.is_none())
            && (scene.output.directivity.is_none() && scene.output.effects.is_empty())
            && scene.buses.is_empty(),
        named: scene.files().collect(),
        channel_mask: compiled.channel_mask,
        started,
        is_reverberant: scene.room.is_some() || scene.reverb.is_some(),
    };

    let mut run = Stems::new(scene, compiled, request.stems, backend)?;
    response.buffer =
        driver::collect(all, run.schedule, backend, progress, |block| run.pull(block))?;
    let is_walled =
        response.room.is_some() || !(scene.obstacles.is_empty() && scene.spaces.is_empty());
    if is_walled && response.buffer.samples().iter().all(|&sample| sample == 0.0) {
        let message = "no sound from it reaches the listener; one of them may be inside an object, or in another room";
        return Err(scene.error("source[0]", message).into());
    }
    Ok(response)
}

impl Response {
    /// What a SOFA file must say of it besides the positions.
    fn attributes(&self) -> Vec<(&str, &str)> {
        let room = [("RoomType", "reverberant"), ("RoomDescription", "Simulated")];
        let ambix = ("Comment", "The receivers are AmbiX channels: ACN order, SN3D gains");
        let room = room.into_iter().filter(|_| self.is_reverberant);
        room.chain((self.kind == OutputKind::Ambisonics).then_some(ambix)).collect()
    }

    /// The response itself.
    pub fn whole(&self) -> Block<'_> {
        self.buffer.block().select(0..self.channels)
    }

    /// One of its stems, if they were asked for.
    pub fn stem(&self, stem: Stem) -> Option<Block<'_>> {
        let first = (stem as usize + 1) * self.channels;
        (first < self.buffer.channels())
            .then(|| self.buffer.block().select(first..first + self.channels))
    }

    /// Writes it, and any stems beside it: as SOFA (`GeneralFIR`) if the name ends in `.sofa`, and
    /// otherwise as WAV.
    pub fn write(
        &self,
        output: &Path,
        format: SampleFormat,
        backend: &Backend,
    ) -> Result<Summary, Error> {
        let paths = stems::paths(output, self.buffer.channels() > self.channels);
        check_outputs(&paths, self.inputs.iter().chain(&self.named))?;
        let Self { channels, sample_rate, channel_mask, started, .. } = *self;
        let files = Output {
            paths,
            spec: WavSpec { channels, sample_rate, format, channel_mask },
            started,
        };
        let frames = self.buffer.frames();
        let summary = if output.extension().is_some_and(|end| end.eq_ignore_ascii_case("sofa")) {
            if format != SampleFormat::Float {
                return Err(FileError::new(
                    output,
                    "is SOFA, which holds no integers; leave the format out",
                )
                .into());
            }
            let mut levels = Levels::default();
            levels.measure(self.whole(), 0).map_err(|why| FileError::new(output, why))?;
            // The main file comes last, so that it is there only if all are.
            for (file, path) in files.paths.iter().enumerate().rev() {
                let bank = self.buffer.block().select(file * channels..(file + 1) * channels);
                write_responses(path, bank, sample_rate, &self.placement, &self.attributes())?;
            }
            files.summary(frames as u64, levels.peak, 0, backend)
        } else {
            let (schedule, mut done) =
                (Schedule { block: 4_096, latency: 0, length: Length::Exactly(frames as u64) }, 0);
            driver::write(&files, schedule, backend, &crate::Unwatched, |mut block| {
                let count = block.frames().min(frames - done);
                block.slice(0..count).copy_from(self.buffer.slice(done..done + count));
                done += count;
                Ok::<_, Error>(Flow::More)
            })?
        };
        Ok(Summary {
            inputs: self.inputs.clone(),
            room: self.room.as_ref().map(RoomSummary::from),
            ..summary
        })
    }
}

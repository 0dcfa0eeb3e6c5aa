//! Joins a scene to its devices and its tracker, and watches over them.

use anyhow::{Context, anyhow, bail};
use pinna_device::{Capture, Device, Direction, Error, Playback, Programme};
use pinna_dsp::convolve::lookahead::State;
use pinna_engine::{Controller, Monitor, Sound, Telemetry, Voice};
use pinna_scene::backend::{Backend, Pace, Settings};
use pinna_scene::tracker::{Convention, Tracker};
use pinna_scene::{Compiled, Scene};

use super::summary::{Gpu, Input, Stream, Summary, Tracking};
use super::{Args, Flip};

/// Short enough for head tracking, and long enough for a thread of ordinary priority.
const USUAL_BUFFER: usize = 512;

pub struct Session {
    playback: Playback,
    capture: Option<Capture>,
    tracker: Option<Tracker>,
    scene: Scene,
    backend: Backend,
    controller: Controller,
    monitor: Monitor,
    voices: Vec<Voice>,
    /// The voice of each live input.
    live: Vec<Voice>,
    /// The frames that the summary's mean load covers.
    measured: u64,
    summary: Summary,
}

/// What the meters show beside the summary.
pub struct Reading {
    pub peaks: Vec<f32>,
    pub telemetry: Telemetry,
    pub is_finished: bool,
}

/// Adds the remedy, in the command's terms.
fn advise(error: Error) -> anyhow::Error {
    let remedy = match error {
        Error::SampleRate { .. } => "`--sample-rate HZ` renders the scene at one of those",
        Error::Channels { .. } => "choose another from `pinna devices`, or use fewer channels",
        Error::Unavailable { .. } => "`pinna devices` lists those that can",
        _ => return error.into(),
    };
    anyhow!("{error}; {remedy}")
}

impl Session {
    /// Makes everything ready, with no sound yet.
    pub fn open(args: &Args) -> anyhow::Result<Self> {
        let find = |direction, name: &Option<String>| {
            Device::find(direction, args.host.as_deref(), name.as_deref()).map_err(advise)
        };
        let device = find(Direction::Output, &args.device)?;
        let mut scene = Scene::load(&args.scene)?;
        scene.sample_rate = args.sample_rate.unwrap_or(scene.sample_rate);
        let (names, groups): (Vec<_>, Vec<_>) = args.input.iter().cloned().unzip();
        let sources = names.iter().map(|name| scene.source_named(name));
        let sources = sources.collect::<Result<Vec<_>, _>>()?;

        // A GPU plans for callbacks of one block, so the device is asked before the scene is built.
        let (rate, asked) = (scene.sample_rate, args.buffer.or(args.backend.block));
        let nearest = device.negotiate(rate, 1, asked.unwrap_or(USUAL_BUFFER)).map_err(advise)?;
        let (buffer, settings) = (nearest.buffer, args.backend.settings(Pace::Live));
        let block = settings.block.unwrap_or(buffer.min(Settings::MAX_BLOCK));
        let backend = Backend::new(Settings { block: Some(block), ..settings })?;

        let (mut capture, mut sounds, mut input_device) = (None, Vec::new(), None);
        if !groups.is_empty() {
            let device = find(Direction::Input, &args.input_device)?;
            let (opened, nodes) = Capture::open(&device, rate, &groups, buffer).map_err(advise)?;
            input_device = Some(Stream::new(&device, opened.format()));
            sounds.extend(nodes.into_iter().map(|node| Sound::once(Box::new(node))));
            capture = Some(opened);
        }
        let Compiled { controller, renderer, voices, frames, .. } =
            scene.compile_with(&backend, names.iter().map(String::as_str).zip(sounds).collect())?;

        let latency = controller.latency();
        let frames_out = frames.map(|frames| frames + latency as u64);
        let mut programme = Programme { frames: frames_out, ..Programme::new(renderer) };
        if !args.channels.is_empty() {
            programme.routing.clone_from(&args.channels);
        }
        let channels = programme.routing.iter().map(|channel| channel + 1).collect();
        let playback = Playback::open(&device, programme, buffer).map_err(advise)?;

        let flips = |what| args.osc_flip.contains(&what);
        let flipped = [Flip::Yaw, Flip::Pitch, Flip::Roll].map(flips);
        let convention = Convention { flipped, inverse: flips(Flip::Rotation) };
        let listen = |address| {
            Tracker::listen(address, convention, controller.clone(), block)
                .with_context(|| format!("cannot listen for OSC at {address}; give another --osc"))
        };
        let tracker = args.osc.map(listen).transpose()?;

        let summary = Summary {
            scene: args.scene.display().to_string(),
            scene_seconds: frames.map(|frames| frames as f64 / f64::from(rate)),
            device: Stream::new(&device, playback.format()),
            channels,
            block,
            latency_frames: latency,
            backend: backend.description(),
            input_device,
            inputs: names.into_iter().map(|source| Input { source, ..Input::default() }).collect(),
            tracker: tracker.as_ref().map(Tracking::new),
            ..Summary::default()
        };
        let (live, monitor) =
            (sources.iter().map(|&index| voices[index].clone()).collect(), controller.monitor());
        Ok(Self {
            playback,
            capture,
            tracker,
            scene,
            backend,
            controller,
            monitor,
            voices,
            live,
            measured: 0,
            summary,
        })
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    pub fn start(&self) -> anyhow::Result<()> {
        let burst = self.playback.format().buffer.next_multiple_of(self.summary.block);
        self.capture.iter().try_for_each(|capture| capture.start(burst))?;
        Ok(self.playback.start()?)
    }

    /// Brings the summary up to date, and fails if what is heard is no longer the scene.
    pub fn poll(&mut self) -> anyhow::Result<Reading> {
        let reading = self.read();
        self.playback.check()?;
        if let Some(capture) = &self.capture {
            capture.check()?;
            capture.steer(&self.live)?;
        }
        self.scene.poll(&self.controller, &self.voices)?;
        if let state @ State::HeadOnly(_) = self.backend.monitor().state() {
            bail!("{state}; shorten the filters");
        }
        if let Some(why) = self.tracker.as_ref().and_then(|tracker| tracker.reception().failure) {
            bail!("head tracking failed: {why}");
        }
        Ok(reading)
    }

    fn read(&mut self) -> Reading {
        let (status, telemetry) = (self.playback.status(), self.monitor.read());
        let (summary, rate) = (&mut self.summary, f64::from(self.scene.sample_rate));
        summary.frames = status.frames.saturating_sub(summary.latency_frames as u64);
        summary.seconds = summary.frames as f64 / rate;
        summary.peak = status.peaks.iter().copied().fold(summary.peak, f32::max);
        (summary.clipped_samples, summary.underruns) = (status.clipped_samples, status.underruns);
        summary.longest_callback = status.longest_callback;
        summary.device_latency_s = status.latency.as_secs_f64();
        summary.missed_deadlines = telemetry.missed_deadlines;
        let starvation = self.controller.starvation();
        (summary.starvations, summary.starved_s) =
            (starvation.count, starvation.frames as f64 / rate);
        summary.peak_load = summary.peak_load.max(telemetry.peak_load);
        if telemetry.frames > self.measured {
            let share = (telemetry.frames - self.measured) as f32 / telemetry.frames as f32;
            summary.load += share * (telemetry.load - summary.load);
            self.measured = telemetry.frames;
        }
        let gpu = self.backend.monitor();
        summary.gpu = self.backend.lookahead().map(|lookahead| Gpu {
            lookahead,
            misses: gpu.misses(),
            state: gpu.state().to_string(),
        });
        summary.tracker = self.tracker.as_ref().map(Tracking::new);
        let statuses = self.capture.iter().flat_map(Capture::status);
        for (input, status) in summary.inputs.iter_mut().zip(statuses) {
            (input.underruns, input.overruns) = (status.underruns, status.overruns);
            input.latency_s = status.latency.as_secs_f64();
            input.trim_ppm = 1e6 * (status.pitch - 1.0);
        }
        Reading { peaks: status.peaks, telemetry, is_finished: status.is_finished }
    }

    /// Stops the sound, and frees the renderer on this thread.
    pub fn stop(mut self, outcome: anyhow::Result<&'static str>) -> (Summary, anyhow::Result<()>) {
        self.read();
        drop(self.tracker);
        let renderer = self.playback.stop();
        let outcome = match renderer.as_ref().map(|renderer| renderer.fault()) {
            Ok(Some(fault)) => Err(anyhow!("the graph failed: {fault}")),
            Ok(None) => outcome,
            Err(error) => outcome.and(Err(error.clone().into())),
        };
        self.summary.backend = self.backend.description();
        self.summary.ended = outcome.as_ref().map_or("failed", |how| how);
        self.summary.error = outcome.as_ref().err().map(ToString::to_string);
        (self.summary, outcome.map(drop))
    }
}

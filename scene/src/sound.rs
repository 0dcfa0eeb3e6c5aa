//! What a source plays: an audio file, or a built-in signal.

use std::collections::HashMap;
use std::path::Path;

use pinna_datasets::{AudioFile, FileError};
use pinna_dsp::random::Random;
use pinna_dsp::signal::{Signal, Waveform};
use pinna_dsp::units::SAMPLE_RATES;
use pinna_dsp::{Block, BlockMut, Buffer, Fault, Node, executor};
use pinna_engine::world::Usage;
use pinna_engine::{Clip, Placement, Sound, Streamer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::assets::media::{self, Medium, Purpose};
use crate::backend::Pace;
use crate::compile::Context;
use crate::error::{AtKey, unused, within};
use crate::value::LATEST;
use crate::{Scene, SceneError, Source};

/// The longest signal that can loop, in seconds.
const LONGEST_LOOP: f64 = 600.0;

/// A built-in signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SignalKind {
    /// One sample of 1.
    Click,
    /// A sine of amplitude 1.
    Tone,
    /// An exponential sweep of amplitude 1.
    Sweep,
    /// White noise at -20 dB RMS.
    #[serde(alias = "white-noise")]
    White,
    /// Pink noise at -20 dB RMS.
    #[serde(alias = "pink-noise")]
    Pink,
    /// A struck object; see [`Impact`](crate::Impact).
    Impact,
    /// Wind past a wire; see [`Wind`](crate::Wind).
    Wind,
}

/// A source's sound, ready to play.
#[derive(Clone)]
pub struct Loaded {
    pub sound: Sound,
    /// Its duration at a speed of 1, or `None` if it never ends.
    pub seconds: Option<f64>,
    /// Whether the voice must loop it.
    pub looping: bool,
}

/// The sounds of all the sources. A file that several use is read once. Those in `live` replace
/// their sources' own.
pub fn load_all(
    context: &Context<'_>,
    placements: &[Placement],
    live: &HashMap<usize, Sound>,
) -> Result<Vec<Loaded>, SceneError> {
    let sources = &context.scene.sources;
    context.scene.banks.iter().for_each(|bank| drop(context.input(bank)));
    let mut firsts = HashMap::new();
    let first_use = |(index, source): (usize, &Source)| match (&source.file, source.signal) {
        (Some(file), None) if !live.contains_key(&index) => {
            let is_banked = context.scene.cast.banked.contains_key(file);
            let path = if is_banked { file.clone() } else { context.input(file) };
            *firsts.entry((path, usage(source), source.stream)).or_insert(index)
        }
        _ => index,
    };
    let firsts: Vec<usize> = sources.iter().enumerate().map(first_use).collect();
    // A file keeps all the treble that its slowest use brings down into range.
    let (mut slowest, speed_of_sound) =
        (vec![f64::INFINITY; sources.len()], context.config.speed_of_sound);
    let listener = context.config.listener.top_speed() / speed_of_sound;
    for ((source, placement), &first) in sources.iter().zip(placements).zip(&firsts) {
        slowest[first] = slowest[first].min(source.slowest(placement, listener, speed_of_sound));
    }
    let mut voices = vec![0; sources.len()];
    firsts.iter().for_each(|&first| voices[first] += 1);
    let streamer = &match context.backend.settings().pace {
        Pace::Live => Streamer::live()?,
        Pace::Offline => Streamer::offline(),
    };
    let mut loaded = vec![None; sources.len()];
    executor::for_each(&*context.backend.executor(), &mut loaded, |index, slot| {
        let engine_rate = ((f64::from(context.sample_rate) / slowest[index]).ceil() as u32)
            .clamp(context.sample_rate, *SAMPLE_RATES.end());
        let purpose =
            Purpose { usage: usage(&sources[index]), engine_rate, voices: voices[index], streamer };
        *slot = (firsts[index] == index && !live.contains_key(&index))
            .then(|| load(context, index, &purpose));
    });
    let of_source = |(index, source): (usize, &Source)| {
        let in_source = |error: SceneError| error.inside(format_args!("source[{index}]"));
        if let Some(sound) = live.get(&index) {
            let keys = [
                ("speed", source.speed.is_some()),
                ("changes", source.changes.iter().any(|change| change.speed.is_some())),
                ("ambix", source.ambix),
            ];
            unused(&keys, "on a live input, which is mono or stereo at its own speed")
                .map_err(in_source)?;
            return Ok(Loaded { sound: sound.clone(), seconds: None, looping: false });
        }
        let own = loaded[firsts[index]].clone().expect("a file's first user loads it").and_then(
            |loaded| {
                let stray = |given: bool, kind| given && source.signal != Some(kind);
                let keys = [
                    ("impact", stray(source.impact.is_some(), SignalKind::Impact)),
                    ("wind", stray(source.wind.is_some(), SignalKind::Wind)),
                ];
                unused(&keys, "unless `signal` names it")?;
                if source.file.is_none() {
                    return Ok(loaded);
                }
                let keys = [
                    ("frequency", source.frequency.is_some()),
                    ("duration", source.duration.is_some()),
                ];
                unused(&keys, "with a `file` (`stop` ends a source early, and a scene's `duration` goes above its first table)")?;
                Ok(Loaded { looping: source.looping, ..loaded })
            },
        );
        own.map_err(in_source)
    };
    sources.iter().enumerate().map(of_source).collect()
}

fn usage(source: &Source) -> Usage {
    match (source.ambix, source.pan) {
        (true, _) => Usage::Field,
        (false, Some(_)) => Usage::Flat,
        (false, None) => Usage::Point,
    }
}

/// What a `file` names: audio in memory, a sound in a bank, or a file.
fn load_file(
    scene: &Scene,
    name: &Path,
    stream: Option<bool>,
    purpose: &Purpose<'_>,
) -> Result<Sound, FileError> {
    let path = scene.folder.join(name);
    match (scene.audio.get(name), scene.cast.banked.get(name)) {
        (Some(audio), _) => media::clip(audio, &path, purpose),
        (_, Some(medium)) => {
            Medium { stream: stream.or(medium.stream), ..medium.clone() }.load(purpose)
        }
        _ => Medium { audio: AudioFile::of(path)?, stream }.load(purpose),
    }
}

fn load(context: &Context<'_>, index: usize, purpose: &Purpose<'_>) -> Result<Loaded, SceneError> {
    let source = &context.scene.sources[index];
    match (&source.file, source.signal) {
        (Some(file), None) => {
            let sound = load_file(context.scene, file, source.stream, purpose).at("file")?;
            Ok(Loaded { seconds: sound.seconds(), sound, looping: false })
        }
        (None, Some(kind)) => {
            unused(
                &[("ambix", source.ambix), ("stream", source.stream.is_some())],
                "with a `signal`",
            )?;
            signal(context, source, kind, Random::stream(context.scene.seed, index as u64))
        }
        (Some(_), Some(_)) => {
            Err(SceneError::new("signal", "give a `file` or a `signal`, not both"))
        }
        (None, None) => Err(SceneError::new(
            "",
            "needs a `file`, an `asset`, an `event`, or a `signal` such as \"pink\"",
        )),
    }
}

fn signal(
    context: &Context<'_>,
    source: &Source,
    kind: SignalKind,
    random: Random,
) -> Result<Loaded, SceneError> {
    let (sample_rate, rate) = (context.sample_rate, f64::from(context.sample_rate));
    let impact = (kind == SignalKind::Impact).then(|| source.impact.clone().unwrap_or_default());
    let impact = impact.map(|impact| impact.build(sample_rate)).transpose();
    let impact = impact.map_err(|error| error.inside("impact"))?;
    let usual = impact.as_ref().and_then(Node::length).map_or(1.0, |frames| frames as f64 / rate);
    let is_steady = !matches!(kind, SignalKind::Click | SignalKind::Sweep | SignalKind::Impact);
    let is_bounded = source.looping || source.stop.is_some() || context.scene.duration.is_some();
    let seconds = source.duration.or((!(is_steady && is_bounded)).then_some(usual));
    let longest = if source.looping { LONGEST_LOOP } else { LATEST };
    let seconds =
        seconds.map(|seconds| within("duration", seconds, 1.0 / rate..=longest)).transpose()?;
    let frames = seconds.map(|seconds| (seconds * rate).round() as u64);

    // Above this, a voice's response is no longer flat.
    let top = Waveform::highest_hz(sample_rate);
    let given = source.frequency.as_ref().map(|frequency| frequency.as_slice());
    given
        .into_iter()
        .flatten()
        .try_for_each(|&hz| within("frequency", hz, 0.001..=top).map(drop))?;
    let sweep =
        |from_hz, to_hz| Waveform::Sweep { from_hz, to_hz, seconds: seconds.unwrap_or(1.0) };
    if let (Some(node), None) = (impact, given) {
        return Cut { node, frames }.load(source.looping, sample_rate);
    }
    let waveform = match (kind, given) {
        (SignalKind::Wind, None) => {
            let wind = source.wind.unwrap_or_default().build(sample_rate, random);
            let node = wind.map_err(|error| error.inside("wind"))?;
            return Cut { node, frames }.load(source.looping, sample_rate);
        }
        (SignalKind::Click, None) => Waveform::Click,
        (SignalKind::White, None) => Waveform::White,
        (SignalKind::Pink, None) => Waveform::Pink,
        (SignalKind::Tone, None) => Waveform::Tone { hz: 1_000.0 },
        (SignalKind::Tone, Some(&[hz])) => Waveform::Tone { hz },
        (SignalKind::Sweep, None) => {
            let [from_hz, to_hz] = Waveform::usual_sweep_hz(sample_rate);
            sweep(from_hz, to_hz)
        }
        (SignalKind::Sweep, Some(&[from_hz, to_hz])) => sweep(from_hz, to_hz),
        _ => {
            let message = "a tone takes one frequency, a sweep takes [from, to], an impact's is `impact.frequency`, and other signals take none";
            return Err(SceneError::new("frequency", message));
        }
    };
    let node = Signal::new(waveform, sample_rate, frames, random);
    Cut { node, frames }.load(source.looping, sample_rate)
}

/// A mono source that ends after that many frames, or never.
#[derive(Clone)]
struct Cut<N> {
    node: N,
    frames: Option<u64>,
}

impl<N: Node + Clone + Sync + 'static> Cut<N> {
    /// Only a loop is made in advance; the rest is made as it plays, and takes no memory before.
    fn load(mut self, looping: bool, sample_rate: u32) -> Result<Loaded, SceneError> {
        let seconds = self.frames.map(|frames| frames as f64 / f64::from(sample_rate));
        let Some(frames) = self.frames.filter(|_| looping) else {
            let sound = Sound::generated(move || self.clone());
            return Ok(Loaded { sound, seconds, looping: false });
        };
        let mut samples = Buffer::new(1, frames as usize);
        self.process(Block::new(&[], 0, samples.frames()), samples.block_mut()).at("signal")?;
        Ok(Loaded { sound: Clip::new(samples.block(), sample_rate)?.into(), seconds, looping })
    }
}

impl<N: Node> Node for Cut<N> {
    fn inputs(&self) -> usize {
        0
    }

    fn outputs(&self) -> usize {
        1
    }

    fn length(&self) -> Option<u64> {
        self.frames
    }

    fn process(&mut self, input: Block<'_>, output: BlockMut<'_>) -> Result<(), Fault> {
        self.node.process(input, output)
    }
}

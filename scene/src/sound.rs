//! What a source plays: an audio file, or a built-in signal.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use pinna_datasets::{Audio, FileError, read_audio};
use pinna_dsp::random::Random;
use pinna_dsp::signal::{Signal, Waveform};
use pinna_dsp::{Block, Buffer, executor};
use pinna_engine::{Clip, ClipLayout, Sound};
use serde::{Deserialize, Serialize};

use crate::compile::Context;
use crate::error::{AtKey, unused, within};
use crate::value::LATEST;
use crate::{SceneError, Source};

/// A signal of up to this many seconds is made in advance, which is quicker to mix. A longer one
/// is made as it plays, and takes no memory.
const LONGEST_PREPARED: f64 = 2.0;
/// The longest signal that can loop, in seconds.
const LONGEST_LOOP: f64 = 600.0;

/// A built-in signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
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

/// How a file's channels are used.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Use {
    Mono,
    Flat,
    Field,
}

/// The sounds of all the sources. A file that several use is read once.
pub fn load_all(context: &Context<'_>) -> Result<Vec<Loaded>, SceneError> {
    let sources = &context.scene.sources;
    let mut firsts = HashMap::<(PathBuf, Use), usize>::new();
    let first_use = |(index, source): (usize, &Source)| match (&source.file, source.signal) {
        (Some(file), None) => *firsts.entry((context.input(file), usage(source))).or_insert(index),
        _ => index,
    };
    let firsts: Vec<usize> = sources.iter().enumerate().map(first_use).collect();
    let mut loaded = vec![None; sources.len()];
    executor::for_each(&*context.backend.executor(), &mut loaded, |index, slot| {
        *slot = (firsts[index] == index).then(|| load(context, index));
    });
    let of_source = |(index, source): (usize, &Source)| {
        let own = loaded[firsts[index]].clone().expect("a file's first user loads it").and_then(
            |loaded| {
                if source.file.is_none() {
                    return Ok(loaded);
                }
                let keys = [
                    ("frequency", source.frequency.is_some()),
                    ("duration", source.duration.is_some()),
                ];
                unused(&keys, "with a `file` (`stop` ends a source early)")?;
                Ok(Loaded { looping: source.looping, ..loaded })
            },
        );
        own.map_err(|error| error.inside(format_args!("source[{index}]")))
    };
    sources.iter().enumerate().map(of_source).collect()
}

fn usage(source: &Source) -> Use {
    match (source.ambix, source.pan) {
        (true, _) => Use::Field,
        (false, Some(_)) => Use::Flat,
        (false, None) => Use::Mono,
    }
}

fn load(context: &Context<'_>, index: usize) -> Result<Loaded, SceneError> {
    let source = &context.scene.sources[index];
    match (&source.file, source.signal) {
        (Some(file), None) => {
            let clip = clip(&context.scene.folder.join(file), usage(source), context.sample_rate)
                .at("file")?;
            Ok(Loaded { seconds: Some(clip.seconds()), sound: clip.into(), looping: false })
        }
        (None, Some(kind)) => {
            unused(&[("ambix", source.ambix)], "with a `signal`")?;
            signal(context, source, kind, Random::stream(context.scene.seed, index as u64))
        }
        (Some(_), Some(_)) => {
            Err(SceneError::new("signal", "give a `file` or a `signal`, not both"))
        }
        (None, None) => Err(SceneError::new("", "needs a `file`, or a `signal` such as \"pink\"")),
    }
}

fn clip(path: &Path, usage: Use, engine_rate: u32) -> Result<Clip, FileError> {
    let Audio { mut buffer, sample_rate } = read_audio(path)?;
    let channels = buffer.channels();
    if usage == Use::Mono && channels > 1 {
        let mut mono = Buffer::new(1, buffer.frames());
        (0..channels)
            .for_each(|channel| mono.block_mut().add(buffer.block().select(channel..channel + 1)));
        mono.samples_mut().iter_mut().for_each(|sample| *sample /= channels as f32);
        buffer = mono;
    }
    if usage == Use::Flat && channels > 2 {
        let why = format!(
            "has {channels} channels, but `pan` takes mono or stereo; give a `position`, or `ambix = true`"
        );
        return Err(FileError::new(path, why));
    }
    let layout = if usage == Use::Field { ClipLayout::Ambix } else { ClipLayout::Plain };
    let clip = Clip::prepare(buffer.block(), sample_rate, layout, engine_rate);
    clip.map_err(|error| FileError::new(path, format!("cannot be played: {error}")))
}

fn signal(
    context: &Context<'_>,
    source: &Source,
    kind: SignalKind,
    random: Random,
) -> Result<Loaded, SceneError> {
    let (sample_rate, rate) = (context.sample_rate, f64::from(context.sample_rate));
    let is_steady = !matches!(kind, SignalKind::Click | SignalKind::Sweep);
    let is_bounded = source.looping || source.stop.is_some() || context.scene.duration.is_some();
    let seconds = source.duration.or((!(is_steady && is_bounded)).then_some(1.0));
    let longest = if source.looping { LONGEST_LOOP } else { LATEST };
    let seconds =
        seconds.map(|seconds| within("duration", seconds, 1.0 / rate..=longest)).transpose()?;
    let frames = seconds.map(|seconds| (seconds * rate).round() as u64);

    // Above this, a voice's response is no longer flat.
    let top = (0.46 * rate).floor();
    let given = source.frequency.as_ref().map(|frequency| frequency.as_slice());
    given
        .into_iter()
        .flatten()
        .try_for_each(|&hz| within("frequency", hz, 0.001..=top).map(drop))?;
    let sweep =
        |from_hz, to_hz| Waveform::Sweep { from_hz, to_hz, seconds: seconds.unwrap_or(1.0) };
    let waveform = match (kind, given) {
        (SignalKind::Click, None) => Waveform::Click,
        (SignalKind::White, None) => Waveform::White,
        (SignalKind::Pink, None) => Waveform::Pink,
        (SignalKind::Tone, None) => Waveform::Tone { hz: 1_000.0 },
        (SignalKind::Tone, Some(&[hz])) => Waveform::Tone { hz },
        (SignalKind::Sweep, None) => sweep(20.0, top.min(20_000.0)),
        (SignalKind::Sweep, Some(&[from_hz, to_hz])) => sweep(from_hz, to_hz),
        _ => {
            let message =
                "a tone takes one frequency, a sweep takes [from, to], and other signals take none";
            return Err(SceneError::new("frequency", message));
        }
    };
    let mut signal = Signal::new(waveform, sample_rate, frames, random);
    let seconds = frames.map(|frames| frames as f64 / rate);
    match frames.filter(|_| source.looping || seconds <= Some(LONGEST_PREPARED)) {
        Some(frames) => {
            let mut samples = vec![0.0; frames as usize];
            signal.fill(&mut samples);
            let clip = Clip::new(Block::new(&samples, 1, samples.len()), sample_rate)?;
            Ok(Loaded { sound: clip.into(), seconds, looping: source.looping })
        }
        None => {
            Ok(Loaded { sound: Sound::generated(move || signal.clone()), seconds, looping: false })
        }
    }
}

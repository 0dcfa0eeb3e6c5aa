//! What is measured on an item's samples.

use pinna_dsp::Buffer;
use pinna_dsp::units::{gain_to_db, power_to_db};
use pinna_scene::manifest::Make;
use pinna_scene::{OutputKind, Scene};

use crate::analysis::{self, Analysis, Layout, Options, Parameter, Reading};
use crate::loudness;
use crate::room::RoomSummary;

pub const GAIN: &str = "gain_db";
/// The measured columns in their order, and what each is. The first are measured on the samples.
pub const COLUMNS: [(&str, &str); 12] = [
    ("duration_s", "length (s)"),
    ("peak_db", "peak (dBFS)"),
    ("loudness_lufs", "loudness (LUFS)"),
    ("rt60_s", "T30 of the response (s)"),
    ("edt_s", "EDT (s)"),
    ("c50_db", "C50 (dB)"),
    ("c80_db", "C80 (dB)"),
    ("drr_db", "direct over reverberant energy (dB)"),
    (GAIN, "gain that matches the loudness (dB)"),
    ("rt60_seats_s", "T30 of the room, over its seats (s)"),
    ("rays", "rays"),
    ("escaped_share", "share of the rays that escaped"),
];
const OF_SAMPLES: usize = 8;
/// ISO 3382-1 gives one number as the mean of these octaves.
const MIDDLE_HZ: [u32; 2] = [500, 1_000];

pub fn is_of_samples(name: &str) -> bool {
    COLUMNS[..OF_SAMPLES].iter().any(|column| column.0 == name)
}

pub fn of_room(room: &RoomSummary) -> impl Iterator<Item = (&'static str, f64)> {
    let traced = [("rays", room.rays.into()), ("escaped_share", room.escaped_rays)];
    room.rt60_s.map(|seconds| ("rt60_seats_s", seconds)).into_iter().chain(traced)
}

#[derive(Default)]
pub struct Measured {
    pub values: Vec<(&'static str, f64)>,
    pub notes: Vec<String>,
}

impl Measured {
    /// `sounds` is the whole, and then any stems.
    pub fn of(make: Make, scene: &Scene, sounds: &[Buffer]) -> Self {
        let (mut measured, sound, rate) = (Self::default(), &sounds[0], scene.sample_rate);
        let peak = sound.samples().iter().fold(0.0, |most, sample| sample.abs().max(most));
        measured.values.push(("duration_s", sound.frames() as f64 / f64::from(rate)));
        measured.values.push(("peak_db", gain_to_db(peak.into())));
        match make {
            Make::Render => measured
                .add("loudness_lufs", loudness::integrated(sound.block(), rate, &scene.output)),
            Make::Rir => measured.decay(scene, sound),
        }
        if let [_, direct, early, late] = sounds {
            let heard = heard(scene, sound) * sound.frames();
            let square = |sample: f32| f64::from(sample).powi(2);
            let direct: f64 = direct.samples()[..heard].iter().map(|&x| square(x)).sum();
            let rest = early.samples()[..heard].iter().zip(late.samples());
            let rest: f64 = rest.map(|(early, late)| square(early + late)).sum();
            let ratio = Some(power_to_db(direct / rest)).filter(|db| !db.is_nan());
            measured.add("drr_db", ratio.ok_or("the sound is silent"));
        }
        measured
    }

    fn add(&mut self, name: &'static str, value: Result<f64, impl std::fmt::Display>) {
        match value {
            Ok(value) => self.values.push((name, value)),
            Err(why) => self.notes.push(format!("{name}: {why}")),
        }
    }

    fn decay(&mut self, scene: &Scene, response: &Buffer) {
        let is_binaural = scene.output.kind == OutputKind::Binaural;
        let layout = if is_binaural { Layout::Binaural } else { Layout::Separate };
        // In an integer format, an LFE holds dither.
        let speakers = scene
            .output
            .speaker_layout()
            .ok()
            .filter(|_| scene.output.kind == OutputKind::Speakers);
        let is_lfe =
            |channel: usize| speakers.as_ref().is_some_and(|all| all.angles()[channel].is_none());
        let channels = (0..heard(scene, response)).filter(|&channel| !is_lfe(channel));
        let channels =
            Buffer::from_channels(&Vec::from_iter(channels.map(|n| response.channel(n))));
        let options = Options { layout, ..Options::default() };
        let analysis = match analysis::analyze(channels.block(), scene.sample_rate, &options) {
            Ok(analysis) => analysis,
            Err(why) => return self.notes.push(format!("the response {why}")),
        };
        self.add("rt60_s", middle(&analysis, Parameter::T30));
        for parameter in [Parameter::Edt, Parameter::C50, Parameter::C80] {
            self.add(parameter.key(), middle(&analysis, parameter));
        }
    }
}

/// How many channels, from the first, are pressures: all but in ambisonics, where it is W.
fn heard(scene: &Scene, sound: &Buffer) -> usize {
    if scene.output.kind == OutputKind::Ambisonics { 1 } else { sound.channels() }
}

/// The mean over the middle octaves and the channels that sound. Each must have a value, since a
/// mean over only some would be another quantity.
fn middle(analysis: &Analysis, parameter: Parameter) -> Reading {
    let sounding = analysis.channels.iter().filter(|channel| channel.onset_s.is_some());
    let readings = sounding.flat_map(|channel| {
        let by_band = analysis.bands_hz.iter().zip(channel.readings.get(parameter));
        by_band.filter(|(hz, _)| MIDDLE_HZ.contains(hz)).map(|(_, &reading)| reading)
    });
    let values = readings.collect::<Result<Vec<_>, _>>()?;
    Ok(values.iter().sum::<f64>() / values.len() as f64)
}

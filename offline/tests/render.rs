//! Scenes from their text to their samples.

mod assets;
mod blocking;
mod faults;

use std::f64::consts::TAU;
use std::num::NonZeroUsize;

use pinna_datasets::write_wav;
use pinna_dsp::Buffer;
use pinna_dsp::random::Random;
use pinna_dsp::units::power_to_db;
use pinna_offline::{Unwatched, render};
use pinna_scene::Scene;
use pinna_scene::backend::{Backend, Choice, Settings};

/// One microphone in still air at 150 frames a metre. Keys for the top of a scene go before it.
const PLAIN: &str =
    "[air]\nabsorption = false\nspeed_of_sound = 320\n[output]\nkind = 'microphones'\n";

const C: f64 = 343.2;
/// ISO 9613-1 at 20 degrees and 50 %, in dB a kilometre from 125 Hz up.
const AIR: [f64; 8] = [0.44, 1.31, 2.73, 4.66, 9.89, 29.7, 105.0, 364.0];
const RATE: f64 = 48_000.0;

struct Folder(tempfile::TempDir);

impl Folder {
    /// With `ramp.wav`, whose channels are 1 and 3 times the frame over 1e5, and `quad.wav`.
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let ramp = |gain: f32| (0..24_000).map(|n| gain * n as f32 / 1e5).collect::<Vec<_>>();
        write_wav(
            folder.path().join("ramp.wav"),
            Buffer::from_channels(&[ramp(1.0), ramp(3.0)]).block(),
            48_000,
        )
        .unwrap();
        let quad = Buffer::from_channels(&[[1.0; 9], [0.0; 9], [0.0; 9], [1.0; 9]]);
        write_wav(folder.path().join("quad.wav"), quad.block(), 48_000).unwrap();
        Self(folder)
    }

    fn try_render(&self, text: &str, settings: Settings) -> Result<Buffer, render::Error> {
        let scene = Scene::parse(text, self.0.path().join("scene.toml"))?;
        render::in_memory(&scene, &Backend::new(settings).unwrap(), &Unwatched)
    }

    fn render(&self, text: &str) -> Buffer {
        self.try_render(text, Settings::default()).unwrap_or_else(|error| panic!("{error}"))
    }
}

fn error_db(got: &[f32], frames: std::ops::Range<usize>, want: impl Fn(f64) -> f64) -> f64 {
    let squares = |n: usize| ((f64::from(got[n]) - want(n as f64)).powi(2), want(n as f64).powi(2));
    let (error, power) =
        frames.map(squares).fold((0.0, 0.0), |sum, each| (sum.0 + each.0, sum.1 + each.1));
    power_to_db(error / power)
}

fn energy(signal: &[f32]) -> f64 {
    signal.iter().map(|&x| f64::from(x).powi(2)).sum()
}

/// The magnitude of a signal's transform at one frequency.
fn magnitude(signal: &[f32], hz: f64) -> f64 {
    let part = |phase: f64| -> f64 {
        let term =
            |(n, &x): (usize, &f32)| f64::from(x) * (TAU * hz * n as f64 / RATE + phase).cos();
        signal.iter().enumerate().map(term).sum()
    };
    part(0.0).hypot(part(TAU / 4.0))
}

/// Checks that AmbiX comes from a position over some frames.
#[track_caller]
fn assert_from(field: &Buffer, frames: std::ops::Range<usize>, [x, y, z]: [f64; 3]) {
    let (field, distance) = (field.slice(frames), (x * x + y * y + z * z).sqrt());
    for (channel, want) in [(1, y), (2, z), (3, x)] {
        let product: f64 = field
            .channel(0)
            .iter()
            .zip(field.channel(channel))
            .map(|(w, x)| f64::from(w * x))
            .sum();
        let got = product / energy(field.channel(0));
        assert!(
            (got - want / distance).abs() < 0.005,
            "channel {channel} is {got}, from {x} {y} {z}"
        );
    }
}

#[test]
fn a_file_is_mixed_to_mono_and_starts_scales_and_loops() {
    let source = "[[source]]\nfile = 'ramp.wav'\nposition = [0, 4, 0]\nstart = 0.1\ngain_db = 20\nloop = true";
    let got = Folder::new().render(&format!("duration = 1\n{PLAIN}{source}"));
    assert_eq!((got.channels(), got.frames()), (1, 48_000));
    let want = |n: f64| {
        if n < 5_400.0 { 0.0 } else { 10.0 / 4.0 * 2.0 * ((n - 5_400.0) % 24_000.0) / 1e5 }
    };
    assert!(error_db(got.samples(), 0..48_000, want) < -90.0);
}

#[test]
fn a_tone_is_exact_at_any_rate() {
    for (rate, seconds) in [(48_000.0, 1.0), (8_000.0, 3.0), (192_000.0, 0.5)] {
        let source = format!(
            "[[source]]\nsignal = 'tone'\nfrequency = 997\nduration = {seconds}\nposition = [1.234, 0, 0]"
        );
        let got = Folder::new().render(&format!("sample_rate = {rate}\n{PLAIN}{source}"));
        let want = |n: f64| (TAU * 997.0 * (n / rate - 1.234 / 320.0)).sin() / 1.234;
        assert!(
            error_db(got.samples(), 1_000..(seconds * rate) as usize - 100, want) < -90.0,
            "{rate}"
        );
    }
}

#[test]
fn noises_follow_the_seed_and_differ_between_sources() {
    let (folder, source) = (Folder::new(), "[[source]]\nsignal = 'white'\nposition = [1, 0, 0]\n");
    let render =
        |seed, count| folder.render(&format!("seed = {seed}\n{PLAIN}{}", source.repeat(count)));
    assert!(render(1, 1) == render(1, 1) && render(1, 1) != render(2, 1));
    assert!((power_to_db(energy(render(1, 4).samples()) / 48_000.0) + 20.0 - 6.02).abs() < 0.1);
}

#[test]
fn the_default_length_cuts_nothing_and_wastes_little() {
    let folder = Folder::new();
    let fleeing = "[listener]\ntrajectory = [{time = 0, position = [0, 0, 0]}, {time = 9, position = [-900, 0, 0]}]\n";
    for (top, source) in [
        ("", "position = [300, 0, 0]"),
        (fleeing, "position = [50, 0, 0]"),
        (
            "",
            "speed = 0.4\ntrajectory = [{time = 0, position = [1, 0, 0]}, {time = 2, position = [400, 0, 0]}]",
        ),
        ("", "position = [9, 0, 0]\nloop = true\nstop = 1.7"),
        ("", "pan = 0\nchanges = [{time = 0.4, speed = 16}, {time = 0.401, speed = 0.0625}]"),
        (
            "",
            "pan = 0\nchanges = [{time = 0.1, paused = true}, {time = 0.6, paused = false, speed = 0.5}, {time = 9, speed = 2}]",
        ),
        ("[output]\nkind = 'microphones'\npositions = [[-90, 0, 0]]\n", "position = [3, 0, 0]"),
    ] {
        let text = format!("{top}[[source]]\nfile = 'ramp.wav'\n{source}");
        let (got, long) = (folder.render(&text), folder.render(&format!("duration = 4\n{text}")));
        let (whole, end) = (energy(long.channel(0)), got.frames());
        assert!(power_to_db(energy(&long.channel(0)[end..]) / whole) < -120.0, "{source}");
        assert!(power_to_db(energy(&long.channel(0)[end - 2_500..]) / whole) > -40.0, "{source}");
    }
}

#[test]
fn fades_and_changes_happen_at_their_times() {
    let source = "[[source]]\nfile = 'quad.wav'\nloop = true\nposition = [0.5, 0, 0]\nstart = 0.1\nfade_in = 0.2\nstop = 1\nfade_out = 0.2\nchanges = [{time = 0.5, gain_db = -20, fade = 0.1}]";
    let got = Folder::new().render(&format!("{PLAIN}{source}"));
    for (time, want) in
        [(0.05, 0.0), (0.2, 0.5), (0.4, 1.0), (0.55, 0.55), (0.7, 0.1), (0.95, 0.025), (1.003, 0.0)]
    {
        assert!((got.samples()[(time * 48e3) as usize + 75] - want).abs() < 1e-3, "at {time} s");
    }
}

#[test]
fn a_change_during_a_fade_in_multiplies_it() {
    let source = "[[source]]\nfile = 'quad.wav'\nloop = true\nposition = [0.5, 0, 0]\nfade_in = 0.8\nstop = 1\nchanges = [{time = 0.2, gain_db = -6.0206, fade = 0.2}]";
    let got = Folder::new().render(&format!("{PLAIN}{source}"));
    for (time, want) in [(0.1, 0.125), (0.3, 0.375 * 0.75), (0.6, 0.75 * 0.5), (0.9, 0.5)] {
        assert!((got.samples()[(time * 48e3) as usize + 75] - want).abs() < 1e-3, "at {time} s");
    }
}

#[test]
fn keyframes_keep_what_they_leave_out_and_a_field_turns_against_the_head() {
    let listener = "[listener]\npitch = 90\ntrajectory = [{time = 0, pitch = 0}, {time = 0.1, yaw = 450}, {time = 0.2, position = [5, 5, 5]}]\n";
    let text = format!(
        "duration = 0.3\n{listener}[output]\nkind = 'ambisonics'\norder = 1\n[[source]]\nfile = 'quad.wav'\nambix = true\nloop = true"
    );
    let got = Folder::new().render(&text);
    for (channel, want) in got.block().iter().zip([1.0, -1.0, 0.0, 0.0]) {
        assert!((channel[14_000] - want).abs() < 1e-4);
    }
}

#[test]
fn ears_hear_a_source_on_time_and_on_its_side_at_any_rate() {
    let folder = Folder::new();
    for rate in [16_000, 48_000, 96_000] {
        let ears = |position| {
            folder.render(&format!(
                "sample_rate = {rate}\n[[source]]\nsignal = 'click'\nposition = {position}"
            ))
        };
        let loudest = |ear: &[f32]| {
            (0..ear.len()).max_by(|&a, &b| ear[a].abs().total_cmp(&ear[b].abs())).unwrap() as f64
                / f64::from(rate)
        };
        assert!((loudest(ears("[3.432, 0, 0]").channel(0)) - 0.01).abs() < 5e-4);
        let left = ears("[0, 2, 0]");
        assert!(power_to_db(energy(left.channel(0)) / energy(left.channel(1))) > 8.0);
    }
}

#[test]
fn blocks_threads_and_back_ends_agree() {
    let (folder, mut random) = (Folder::new(), Random::new(1));
    let mut key = |time| {
        format!(
            "{{time = {time}, position = [{}, {}, 1]}}",
            random.uniform(-9.0, 9.0),
            random.uniform(-9.0, 9.0)
        )
    };
    let text: String = (0..70)
        .map(|_| {
            format!(
                "[[source]]\nsignal = 'pink'\nduration = 0.2\ntrajectory = [{}, {}]\n",
                key(0),
                key(1)
            )
        })
        .collect();
    let render = |settings| folder.try_render(&text, settings).unwrap();
    let cpu =
        Settings { choice: Choice::Cpu, threads: Some(NonZeroUsize::MIN), ..Settings::default() };
    let want = render(cpu);
    assert!(render(Settings { threads: NonZeroUsize::new(3), ..cpu }) == want);
    let mut others = [1, 480, 8_192].map(|block| Settings { block: Some(block), ..cpu }).to_vec();
    if pinna_accel::testing::gpu_or_skip().is_some() {
        let gpu = Settings { choice: Choice::Gpu, ..cpu };
        others.extend([gpu, Settings { block: Some(256), lookahead: Some(4), ..gpu }]);
    }
    for settings in others {
        let got = render(settings);
        assert_eq!(got.frames(), want.frames());
        assert!(
            error_db(got.samples(), 0..got.samples().len(), |n| want.samples()[n as usize].into())
                < -120.0,
            "{settings:?}"
        );
    }
}

#[test]
fn a_scene_as_people_type_it_is_the_same_scene() {
    let folder = Folder::new();
    let clean = "sample_rate = 16000\n[output]\ndecoder = 'least-squares'\norder = 2\n[[source]]\nsignal = 'pink'\nposition = [1.0, 2.0, 0.0]\n";
    let typed = "\u{feff}# Übung\r\nsample_rate = 16e3\r\n\r\n[output]\r\nkind = \"Binaural\"\r\ndecoder = 'Least Squares'\r\norder = 2.0\r\n[[source]]\r\n\tsignal = 'PINK_NOISE'\r\nposition = [1, 2, 0,]";
    assert!(folder.render(typed) == folder.render(clean));
}

#[test]
fn every_refusal_names_its_key_and_line() {
    let folder = Folder::new();
    // (the top of the scene, the source's keys, the key at fault, its line, and some of the message)
    for (top, source, key, line, words) in [
        ("sample_rate = 0", "", "sample_rate", 1, "8000 to 192000"),
        ("sample_rate = 44100.5", "", "sample_rate", 1, "whole number"),
        ("Duration = 1", "", "Duration", 1, "did you mean `duration`"),
        ("duration = nan", "", "duration", 1, "not NaN"),
        ("air.humidity = 101", "", "air.humidity", 1, "0 to 100"),
        ("listener.position = [1, 2]", "", "listener.position", 1, "x, y and z"),
        ("listener.position = [1, 2, 3, 4]", "", "listener.position", 1, "fewer values"),
        ("output.order = 8", "", "output.order", 1, "1 to 7"),
        ("output.kind = 'ambisonic'", "", "output.kind", 1, "did you mean `ambisonics`"),
        ("output.decoder = 'magl'", "", "output.decoder", 1, "did you mean `magls`"),
        ("output.hrtf = 'ramp.wav'", "", "output.hrtf", 1, "ramp.wav"),
        ("output.positions = [[0, 0, 0]]", "", "output.positions", 1, "no effect"),
        ("", "loop = true", "source[0].loop", 5, "`duration`"),
        ("", "gain_db = '3 dB'", "source[0].gain_db", 5, "expected a number"),
        ("", "start = -1", "source[0].start", 5, "from 0"),
        ("", "pan = 0", "source[0].position", 4, "no effect"),
        ("", "pitch = 2", "source[0].pitch", 5, "`speed`"),
        ("", "signal = 'pink'", "source[0].signal", 5, "not both"),
        ("", "duration = 1", "source[0].duration", 5, "`stop`"),
        ("", "stop = 1\nstart = 2", "source[0].stop", 5, "from 2"),
        ("", "fade_out = 0.6", "source[0].fade_out", 5, "0 to 0.5"),
        ("", "seed = 1", "source[0].seed", 5, "above the first table"),
        ("", "falloff = 'linear'", "source[0].falloff", 5, "max_distance"),
        ("", "bus = 'Master'", "source[0].bus", 5, "did you mean `master`"),
        ("", "directivity = [0, 2]", "source[0].directivity", 5, "0 to 1"),
        ("", "trajectory = []", "source[0].trajectory", 5, "at least one"),
        ("", "trajectory = [{time = 1},\n{time = 1}]", "source[0].trajectory[1].time", 6, "later"),
        (
            "",
            "trajectory = [{time = 0},\n{time = 1, position = [inf, 0, 0]}]",
            "source[0].trajectory[1].position",
            6,
            "not inf",
        ),
        (
            "",
            "trajectory = [{time = 0}, {time = 1, position = [400, 0, 0]}]",
            "source[0].trajectory",
            5,
            "speed of sound",
        ),
        ("", "changes = [{time = 2}, {time = 1}]", "source[0].changes[1].time", 5, "from 2"),
        ("", "[[source]]\nfile = 'absent.wav'\npan = 0", "source[1].file", 6, "absent.wav"),
        ("", "[[source]]\nfile = 'quad.wav'\npan = 0", "source[1].file", 6, "4 channels"),
        ("", "[[source]]\nfile = 'ramp.wav'\nambix = true", "source[1].file", 6, "AmbiX has"),
        ("", "[[source]]\nfile = 'ramp.wav'", "source[1]", 5, "needs a `position`"),
        (
            "",
            "[[source]]\nsignal = 'tone'\npan = 0\nfrequency = 3e4",
            "source[1].frequency",
            8,
            "22080",
        ),
        ("", "name = \"C:\\clips\"", "", 5, "Windows path"),
    ] {
        let text = format!("{top}\n[[source]]\nfile = 'ramp.wav'\nposition = [1, 0, 0]\n{source}");
        let Err(render::Error::Scene(error)) = folder.try_render(&text, Settings::default()) else {
            panic!("{text}")
        };
        assert!(
            error.key == key && error.line() == Some(line) && error.message.contains(words),
            "{error}"
        );
    }
    for (text, words) in [("", "no sources"), ("[source]\nsignal = 'pink'", "[[source]]")] {
        assert!(
            folder.try_render(text, Settings::default()).unwrap_err().to_string().contains(words)
        );
    }
}

#[test]
fn a_fade_out_ends_with_the_sound_its_stop_or_the_scene_whichever_is_first() {
    for (top, keys) in [("", "duration = 1\nstop = 5"), ("", "stop = 1"), ("duration = 1\n", "")] {
        let source =
            format!("[[source]]\nsignal = 'tone'\nposition = [1, 0, 0]\nfade_out = 1\n{keys}");
        let got = Folder::new().render(&format!("{top}{PLAIN}{source}"));
        // The scene ends at the microphone, 150 frames from the source.
        let frames = if top.is_empty() { 48e3 } else { 48e3 - 150.0 };
        let want = |n: f64| (TAU * (n - 150.0) / 48.0).sin() * (1.0 - (n - 150.0) / frames);
        assert!(error_db(got.samples(), 300..47_870, want) < -90.0, "{top}{keys}");
    }
}

#[test]
fn a_slowed_file_brings_its_ultrasound_into_range() {
    let folder = Folder::new();
    let bat: Vec<f32> =
        (0..19_200).map(|n| (TAU * 40e3 * f64::from(n) / 192e3).sin() as f32).collect();
    write_wav(folder.0.path().join("bat.wav"), Buffer::from_channels(&[bat]).block(), 192_000)
        .unwrap();
    let source = |keys| format!("[[source]]\nfile = 'bat.wav'\nposition = [1, 0, 0]\n{keys}\n");
    let got = folder.render(&format!("{PLAIN}{}{}", source(""), source("speed = 0.125")));
    assert!(
        error_db(got.samples(), 6_000..30_000, |n| (TAU * 5e3 * (n - 150.0) / 48e3).sin()) < -90.0
    );
}

//! The keys of buses, effects, reverbs and procedural sources.

use std::f64::consts::{PI, TAU};
use std::path::Path;

use pinna_dsp::units::db_to_gain;
use pinna_offline::decay::BandFilter;
use pinna_scene::backend::{Choice, Settings};

use crate::{cpu, energy_db, error_db, measure, render, try_render};

/// One microphone in air that takes 50 frames a metre. The last table is `[output]`.
const MICROPHONE: &str = "sample_rate = 16000\n\
    air = { absorption = false, speed_of_sound = 320 }\n[output]\nkind = 'microphones'\n";
/// A smooth burst from 2 m, to which more keys of a source may be added.
const BURST: &str = "\n[[source]]\nsignal = 'tone'\nduration = 0.1\nfade_in = 0.04\nfade_out = 0.04\n\
    position = [2, 0, 0]\n";
const CLICK: &str = "\n[[source]]\nsignal = 'click'\nposition = [2, 0, 0]\n";

fn write_wav(path: &Path, sample_rate: u32, channels: u16, samples: &[f32]) {
    let sample_format = hound::SampleFormat::Float;
    let spec = hound::WavSpec { channels, sample_rate, bits_per_sample: 32, sample_format };
    let mut writer = hound::WavWriter::create(path, spec).unwrap();
    samples.iter().for_each(|&sample| writer.write_sample(sample).unwrap());
    writer.finalize().unwrap();
}

#[test]
fn the_tail_has_its_level_at_any_distance_unless_it_rolls_off() {
    let level = |reverb: &str, metres: usize| {
        let source = format!("[[source]]\nsignal = 'click'\nposition = [{metres}, 0, 0]");
        let output = render(&format!("{MICROPHONE}[reverb]\n{reverb}\n{source}"));
        let (direct, tail) = output.channel(0).split_at(50 * metres + 100);
        energy_db(tail) - energy_db(direct) - 20.0 * (metres as f64).log10()
    };
    let rolloff = "room_hf_db = 0\nroom_rolloff = 0.5\nreverb_db = 4\nreflections_db = -100";
    for (reverb, metres, want) in [
        ("rt60 = 1", 1, -10.0),
        ("rt60 = 1\nlevel_db = -3", 9, -3.0),
        ("kind = 'convolution'\nrt60 = 1\nlevel_db = -3", 9, -3.0),
        (rolloff, 1, -6.0),
        (rolloff, 19, -26.0),
    ] {
        assert!((level(reverb, metres) - want).abs() < 0.4, "{reverb}: {}", level(reverb, metres));
    }
}

#[test]
fn a_room_gives_eyrings_decay_or_sabines() {
    // 1,000 cubic metres, and 700 square metres that absorb 0.3 on average.
    let room = "[reverb.room]\nsize = [20, 10, 5]\nabsorption = 0.2\nfloor = 0.55\n";
    let sabine = 24.0 * 10f64.ln() * 1_000.0 / (320.0 * 700.0 * 0.3);
    for (formula, want) in [("", sabine * -0.3 / 0.7f64.ln()), ("formula = 'Sabine'", sabine)] {
        let output = render(&format!("{MICROPHONE}{room}{formula}{CLICK}"));
        let tail = output.slice(300..output.frames());
        let (t30, level) = measure(tail, 2_000.0, 2.0, 16_000).unwrap();
        assert!((t30 / want - 1.0).abs() < 0.05, "{t30} s, not {want}");
        assert!((level - 10.0 * (16.0 * PI * 0.7 / 210.0).log10()).abs() < 0.5, "{level} dB");
    }
}

#[test]
fn faders_sends_and_effects_multiply_with_their_latencies_aligned() {
    let buses = "effects = [{ kind = 'gain', gain_db = 1 }]
        [[bus]]\nname = 'a'\nparent = 'b'\ngain_db = -2\nsends = [{ bus = 'c', gain_db = -4 }]
        [[bus]]\nname = 'b'\neffects = [{ kind = 'limiter', ceiling_db = -7 }]
        [[bus]]\nname = 'c'\neffects = [{ kind = 'gain', gain_db = 9 }]
        [[bus]]\nname = 'master'\ngain_db = -8";
    let plain = render(&format!("{MICROPHONE}{BURST}"));
    let gain = (db_to_gain(-2.0 - 8.0 + 1.0) * (1.0 + db_to_gain(5.0))) as f32;
    let want: Vec<_> = plain.samples().iter().map(|x| gain * x).collect();
    let got = render(&format!("{MICROPHONE}{buses}{BURST}bus = 'a'"));
    assert!(error_db(got.samples(), &want) < -120.0);
}

#[test]
fn filters_and_the_limiter_act_as_their_keys_say() {
    let with = |effect: &str| render(&format!("{MICROPHONE}effects = [{{ {effect} }}]{BURST}"));
    let plain = energy_db(render(&format!("{MICROPHONE}{BURST}")).samples());
    for (effect, want) in [
        ("kind = 'lowpass', q = 2", 6.02),
        ("kind = 'highpass', structure = 'one-pole'", -3.01),
        ("kind = 'peaking', structure = 'biquad', gain_db = 5", 5.0),
        ("kind = 'low-shelf', gain_db = -8", -4.0),
    ] {
        let got = energy_db(with(&format!("{effect}, frequency = 1000")).samples()) - plain;
        assert!((got - want).abs() < 0.02, "{effect}: {got}");
    }
    let limited = with("kind = 'limiter', ceiling_db = -20");
    let peak = limited.samples().iter().fold(0f64, |peak, &x| peak.max(x.abs().into()));
    assert!(peak <= 0.1 && peak > 0.0999, "{peak}");
}

#[test]
fn an_auxiliary_reverb_adds_only_its_tail_at_any_quantum() {
    let bus = "[[bus]]\nname = 'a'\nsends = [{ bus = 'b' }]\neffects = [{ kind = 'notch', frequency = 99 }]
        [[bus]]\nname = 'b'\nreverb = { rt60 = [0.3, 0.2], modulation = 1, dry_db = -inf }";
    let scene = format!("{MICROPHONE}{bus}{CLICK}bus = 'a'");
    let [usual, odd] = [None, Some(37)]
        .map(|block| try_render(&scene, Path::new(""), Settings { block, ..cpu() }).unwrap());
    assert!(error_db(odd.samples(), usual.samples()) < -120.0);
    let (direct, tail) = usual.samples().split_at(400);
    assert!((energy_db(direct) + 6.3).abs() < 0.3 && (energy_db(tail) + 10.3).abs() < 0.8);
}

#[test]
fn files_are_convolved_at_their_gain_and_delay_on_either_back_end() {
    // An echo of a half after 10 ms, at another rate.
    let (folder, mut echo) = (tempfile::tempdir().unwrap(), [0.0; 441 + 1]);
    echo[441] = 0.5;
    write_wav(&folder.path().join("echo.wav"), 44_100, 1, &echo);
    let plain = render(&format!("{MICROPHONE}{BURST}"));
    let late =
        |gain: f32| [&[0.0; 160], plain.samples()].concat().into_iter().map(move |x| gain * x);
    let has_gpu =
        pinna_accel::Gpu::open().inspect_err(|e| eprintln!("skipping the GPU: {e}")).is_ok();
    for choice in [Choice::Cpu].into_iter().chain(has_gpu.then_some(Choice::Gpu)) {
        for (tables, gain) in [
            ("effects = [{ kind = 'convolution', file = 'echo.wav' }]", 0.5),
            (
                "[[bus]]\nname = 'master'\neffects = [{ kind = 'convolution', file = 'echo.wav' }]",
                0.5,
            ),
            // The reverb hears the source as if from 1 m.
            ("[reverb]\nfile = 'echo.wav'\ndry_db = -inf", 1.0),
        ] {
            let (scene, settings) =
                (format!("{MICROPHONE}{tables}{BURST}"), Settings { choice, ..cpu() });
            let got = try_render(&scene, folder.path(), settings).unwrap();
            let error = error_db(got.samples(), &Vec::from_iter(late(gain)));
            assert!(error < -90.0, "{tables} on {choice:?}: {error}");
        }
    }
}

#[test]
fn impacts_and_wind_play_as_their_keys_say() {
    let source = "[[source]]\nposition = [1, 0, 0]\n";
    let modes = "signal = 'impact'\nimpact.modes = [{ frequency = 300, decay = 2, gain = 0.5 }]";
    let output = render(&format!("{MICROPHONE}{source}{modes}"));
    let mode = |time: f64| (0.5 * 1e-3f64.powf(time / 2.0) * (TAU * 300.0 * time).sin()) as f32;
    let want: Vec<_> = (100..48_000).map(|frame| mode(f64::from(frame) / 16e3)).collect();
    let error = error_db(&output.samples()[150..], &want);
    assert!(error < -70.0 && output.frames() > 48_000, "{error}");

    let wind =
        "signal = 'wind'\nduration = 8\nwind = { speed = 20, diameter = 0.002, whistle = 1 }";
    let output = render(&format!("{MICROPHONE}{source}{wind}"));
    // The tone's skirts would add crossings.
    let octave = BandFilter::new(1_900.0, 1.0, 16_000).unwrap().apply(output.into_samples());
    let rises = octave[..128_000].windows(2).filter(|x| x[0] < 0.0 && x[1] >= 0.0);
    assert!((rises.count() as f64 / 8.0 / 2_000.0 - 1.0).abs() < 0.01);
}

#[test]
fn no_microphone_of_a_wide_array_hears_the_tail_before_the_sound() {
    let array =
        "positions = [[10, 0, 0], [-10, 0, 0], [0, 8, 0]]\n[reverb]\nrt60 = 0.3\npredelay = 0";
    let output = render(&format!("{MICROPHONE}{array}{}", CLICK.replace("[2,", "[30,")));
    // A click rings for 44 frames before itself.
    for (channel, metres) in output.block().iter().zip([20.0, 40.0, 30f64.hypot(8.0)]) {
        let (before, after) = channel.split_at((50.0 * metres) as usize - 64);
        assert!(energy_db(before) < -100.0 && (energy_db(&after[128..]) + 10.0).abs() < 1.0);
    }
}

#[test]
fn mistakes_are_refused_at_their_key() {
    let folder = tempfile::tempdir().unwrap();
    write_wav(&folder.path().join("three.wav"), 16_000, 3, &[1.0; 3]);
    let (a, source) = ("[[bus]]\nname = 'a'\n", "[[source]]\npan = 0\n");
    for (tables, key, words) in [
        ("[reverb]\nrt60 = 1500".to_owned(), "reverb.rt60", "0.01 to 60"),
        ("[reverb]\nrt60 = [0.1, 30, 0.1]".into(), "reverb.rt60", "convolution"),
        ("[reverb]\npreset = 'Concert Hal'".into(), "reverb.preset", "`concert-hall`"),
        ("[reverb]\npreset = 'cave'\nrt60 = 1".into(), "reverb.rt60", "decay_time"),
        ("[reverb]\nroom_db = -1000".into(), "reverb.room_db", "-100 to 0"),
        ("[reverb]\nkind = 'convolution'\nmodulation = 1".into(), "reverb.modulation", "no effect"),
        ("[reverb]\nfile = 'three.wav'".into(), "reverb.file", "3 channels"),
        ("[reverb]\nfile = 'none.wav'".into(), "reverb.file", "none.wav"),
        (
            "[reverb.room]\nsize = [3, 3, 3]\nabsorption = 0".into(),
            "reverb.room.absorption",
            "decay",
        ),
        (format!("{source}signal = 'tone'\nreverb_db = 0"), "source[0].reverb_db", "no effect"),
        (format!("{a}{a}"), "bus[1].name", "its own"),
        (format!("{a}parent = 'mastr'"), "bus[0].parent", "`master`"),
        (
            format!("{a}parent = 'b'\n[[bus]]\nname = 'b'\nsends = [{{ bus = 'a' }}]"),
            "bus[1].sends[0].bus",
            "cycle",
        ),
        (
            format!("{a}effects = [{{ kind = 'lowpass', frequency = 9e3 }}]"),
            "bus[0].effects[0].frequency",
            "7840",
        ),
        ("effects = [{ kind = 'limiter', q = 1 }]".into(), "output.effects[0].q", "ceiling_db"),
        (
            "effects = [{ kind = 'convolution', file = 'three.wav' }]".into(),
            "output.effects[0].file",
            "3 channels",
        ),
        (format!("{source}signal = 'wind'\nwind.speed = -1"), "source[0].wind.speed", "0 to 100"),
        (format!("{source}signal = 'pink'\nimpact.decay = 1"), "source[0].impact", "no effect"),
    ] {
        let error =
            try_render(&format!("{MICROPHONE}{tables}{CLICK}"), folder.path(), cpu()).unwrap_err();
        assert!(
            error.key == key && error.message.contains(words) && error.line().is_some(),
            "{error}"
        );
    }
}

//! The ISO 3382 meter against synthetic responses whose answers are known.

use std::f64::consts::{PI, TAU};

use pinna_dsp::Buffer;
use pinna_dsp::random::Random;
use pinna_dsp::signal::{Signal, Waveform};
use pinna_dsp::units::{db_to_gain, power_to_db};
use pinna_offline::analysis::Parameter::{self, *};
use pinna_offline::analysis::{
    Analysis, Layout, Options, Reading, Reason, Resolution, analyze, deconvolve,
};

const RATE: u32 = 24_000;
const HZ: f64 = RATE as f64;
/// The octaves of 1, 2 and 4 kHz.
const MIDDLE: std::ops::Range<usize> = 4..7;

fn signal(seconds: f64, mut sample: impl FnMut(f64) -> f64) -> Vec<f32> {
    (0..(seconds * HZ) as usize).map(|n| sample(n as f64 / HZ) as f32).collect()
}

/// Gaussian noise that starts at an RMS of 1 and decays into a floor.
fn decay(random: &mut Random, t60: f64, seconds: f64, noise_db: f64) -> Vec<f32> {
    let noise = db_to_gain(noise_db);
    signal(seconds, |time| random.normal() * 0.001f64.powf(time / t60) + random.normal() * noise)
}

fn measure(channels: &[Vec<f32>], options: Options) -> Analysis {
    analyze(Buffer::from_channels(channels).block(), RATE, &options).unwrap()
}

fn eight(mut channel: impl FnMut() -> Vec<f32>) -> Analysis {
    let channels: Vec<_> = (0..8).map(|_| channel()).collect();
    measure(&channels, Options { strength: true, ..Options::default() })
}

fn middle(analysis: &Analysis, parameter: Parameter) -> Vec<Reading> {
    analysis
        .channels
        .iter()
        .flat_map(|each| each.readings.get(parameter)[MIDDLE].to_vec())
        .collect()
}

#[track_caller]
fn assert_mean(analysis: &Analysis, parameter: Parameter, truth: f64, bound: f64) {
    let values = middle(analysis, parameter);
    let mean = values.iter().copied().sum::<Reading>().map(|sum| sum / values.len() as f64);
    assert!(
        mean.is_ok_and(|mean| (mean - truth).abs() < bound),
        "{parameter:?}: {mean:?}, not {truth}"
    );
}

#[test]
fn noisy_decays_give_their_closed_forms() {
    for seed in 0..8 {
        let random = &mut Random::new(seed);
        let (t60, noise_db) = (random.uniform(0.4, 2.0), random.uniform(-80.0, -50.0));
        let lead = vec![0.0; random.index(0..9_000)];
        let padded =
            || [lead.clone(), decay(random, t60, 1.8 * t60, noise_db), vec![0.0; 9_000]].concat();
        let analysis = eight(padded);
        let lifetime = t60 / 1e6f64.ln();
        let clarity = |time: f64| power_to_db((time / lifetime).exp_m1());
        for (parameter, truth, bound) in [
            (Edt, t60, 0.04 * t60),
            (T20, t60, 0.02 * t60),
            (T30, t60, 0.015 * t60),
            (C50, clarity(0.05), 0.4),
            (C80, clarity(0.08), 0.4),
            (D50, -(-0.05 / lifetime).exp_m1(), 0.025),
            (Ts, lifetime, 0.04 * lifetime),
            (G, 20.0 + power_to_db(lifetime * HZ), 0.3),
            (Range, -noise_db, 1.5),
        ] {
            assert_mean(&analysis, parameter, truth, bound);
        }
        let onset = analysis.channels[0].onset_s.unwrap() - lead.len() as f64 / HZ;
        assert!((-1e-9..5e-4).contains(&onset), "{onset}");
    }
}

#[test]
fn a_cut_decay_gives_the_times_that_its_range_allows() {
    for (seed, range_db) in (0..).zip([11.0, 25.0, 40.0, 50.0]) {
        let random = &mut Random::new(seed);
        let t60 = random.uniform(1.0, 2.0);
        let analysis = eight(|| decay(random, t60, t60 * range_db / 60.0, -200.0));
        for (parameter, needed_db, bound) in
            [(Edt, 20.0, 0.04), (T20, 35.0, 0.02), (T30, 45.0, 0.015)]
        {
            if range_db > needed_db {
                assert_mean(&analysis, parameter, t60, bound * t60);
            } else {
                assert!(middle(&analysis, parameter).iter().all(Result::is_err), "{range_db} dB");
            }
        }
    }
}

/// Cuts, floors, fades and dither in any mixture may cost a value, but never falsify one.
#[test]
fn an_edited_decay_is_right_or_refused() {
    let mut given = 0;
    for seed in 0..300 {
        let random = &mut Random::new(seed);
        let (t60, noise_db) = (random.uniform(0.5, 3.0), random.uniform(-70.0, -20.0));
        let (seconds, fade) = (t60 * random.uniform(0.15, 2.0), random.uniform(0.0, 0.5));
        let mut samples = decay(random, t60, seconds, noise_db);
        let frames = fade * samples.len() as f64;
        for (n, sample) in samples.iter_mut().rev().take(frames as usize).enumerate() {
            let place = n as f64 / frames;
            let gains = [1.0, place, (0.5 * PI * place).sin().powi(2), 1e-4f64.powf(1.0 - place)];
            *sample *= gains[seed as usize % 4] as f32;
        }
        if seed % 3 == 0 {
            samples.extend(signal(seconds * random.uniform(0.1, 2.0), |_| 0.0));
            samples.iter_mut().for_each(|sample| *sample += 3e-5 * random.normal() as f32);
        }
        let analysis = measure(&[samples], Options::default());
        for time in [T20, T30].into_iter().flat_map(|each| middle(&analysis, each)).flatten() {
            let case = format!("seed {seed}: {seconds:.2} s, {noise_db:.0} dB, fade {fade:.2}");
            assert!((time / t60 - 1.0).abs() < 0.12, "{case}: {time}, not {t60}");
            given += 1;
        }
    }
    // A meter that refused everything would pass the above.
    assert!(given > 500, "{given}");
}

#[test]
fn a_faded_noise_floor_is_still_the_floor() {
    let random = &mut Random::new(1);
    let analysis = eight(|| {
        let samples = decay(random, 0.8, 3.0, -40.0).into_iter().rev().enumerate();
        samples.map(|(n, x)| x * (n as f32 / 24e3).min(1.0).powi(2)).rev().collect()
    });
    assert_mean(&analysis, T20, 0.8, 0.02);
    assert_mean(&analysis, Range, 40.0, 1.0);
    assert!(analysis.channels[0].notes[0].contains("fade"));
}

#[test]
fn a_gate_costs_little_of_the_decay_before_it() {
    let random = &mut Random::new(6);
    for frames in [300, 5_000, 50_000] {
        let analysis = eight(|| {
            let dither = random.noise(frames).into_iter().map(|x| 1e-5 * x);
            decay(random, 1.2, 0.9, -200.0).into_iter().chain(dither).collect()
        });
        assert_mean(&analysis, Range, 43.0, 2.5);
        assert_mean(&analysis, Edt, 1.2, 0.05);
    }
}

#[test]
fn a_gap_after_the_direct_sound_is_neither_floor_nor_fade() {
    let random = &mut Random::new(5);
    for gap in [500, 2_400, 7_000] {
        let analysis =
            eight(|| [vec![20.0], vec![0.0; gap], decay(random, 1.0, 1.5, -200.0)].concat());
        assert_mean(&analysis, T30, 1.0, 0.015);
    }
}

#[test]
fn a_lull_between_late_echoes_is_no_fade() {
    let random = &mut Random::new(7);
    // As in a corridor: a quick decay, which comes back from the far end, ever more thinly.
    let echoes = [(0.0, 1.0), (0.23, 0.06), (0.46, 0.006), (0.69, 3e-4)];
    let power = |time: f64| -> f64 {
        let begun = echoes.iter().filter(|echo| time >= echo.0);
        begun.map(|(start, size)| size * 1e-6f64.powf((time - start) / (0.3 - 0.4 * start))).sum()
    };
    let analysis = eight(|| signal(0.8, |time| random.normal() * power(time).sqrt()));
    let energy = |millis: std::ops::Range<u32>| {
        millis.map(|n| power((f64::from(n) + 0.5) / 1e3)).sum::<f64>()
    };
    assert_mean(&analysis, C80, power_to_db(energy(0..80) / energy(80..800)), 0.4);
}

#[test]
fn echoes_that_stand_out_of_the_noise_give_the_right_value_or_none() {
    let random = &mut Random::new(8);
    let power = |time: f64| -> f64 {
        let begun = (0..5).map(|n| {
            (time - 0.2 * f64::from(n), 0.01f64.powi(n.min(1)) * 0.2f64.powi((n - 1).max(0)))
        });
        begun.filter(|echo| echo.0 >= 0.0).map(|(age, size)| size * 1e-6f64.powf(age / 0.15)).sum()
    };
    let energy = |millis: std::ops::Range<u32>| {
        millis.map(|n| power((f64::from(n) + 0.5) / 1e3)).sum::<f64>()
    };
    let truth = power_to_db(energy(0..80) / energy(80..1_500));
    for noise in [1e-4, 1e-5, 1e-6] {
        let analysis = eight(|| signal(1.5, |time| random.normal() * (power(time) + noise).sqrt()));
        // Without the echoes, C80 would be 32 dB and not 19, and T30 0.15 s.
        // One value of so short a decay scatters by 1.5 dB.
        let errors =
            Vec::from_iter(middle(&analysis, C80).into_iter().flatten().map(|db| db - truth));
        assert!(errors.iter().all(|error| error.abs() < 6.0), "{errors:?}");
        let mean = errors.iter().sum::<f64>() / errors.len() as f64;
        assert!(noise > 1e-6 || (errors.len() > 20 && mean.abs() < 1.0), "{errors:?}");
        assert!(middle(&analysis, T30).into_iter().flatten().all(|seconds| seconds > 0.5));
    }
}

#[test]
fn each_third_has_its_own_time_whatever_the_offset() {
    let tones = [(100, 2.0), (1_000, 1.0), (6_300, 0.3)];
    let tone = |time: f64, (hz, t60): (u32, f64)| {
        (TAU * f64::from(hz) * time).cos() * 0.001f64.powf(time / t60)
    };
    let sum = signal(3.0, |time| tones.iter().map(|&each| tone(time, each)).sum());
    let offset = [vec![0.0; 5_000], sum].concat().iter().map(|x| x + 0.5).collect();
    let analysis =
        measure(&[offset], Options { resolution: Resolution::Thirds, ..Options::default() });
    assert_eq!((analysis.bands_hz.len(), analysis.bands_hz[23]), (24, 10_000));
    assert_eq!(analysis.channels[0].onset_s, Some(5_000.0 / HZ));
    for (hz, t60) in tones {
        let band = analysis.bands_hz.iter().position(|&each| each == hz).unwrap();
        let time = analysis.channels[0].readings.get(T30)[band].unwrap();
        assert!((time / t60 - 1.0).abs() < 0.005, "{hz} Hz: {time}");
    }
}

#[test]
fn what_is_not_a_rooms_decay_has_no_time() {
    let random = &mut Random::new(2);
    let noise = signal(2.0, |_| random.normal());
    let click = signal(1.0, |time| f64::from(time == 0.0) + 1e-6 * random.normal());
    let mut echo = click.clone();
    echo[7_000] = 0.1;
    let analysis = measure(&[noise, click, echo, vec![0.0]], Options::default());
    for (index, channel) in analysis.channels.iter().enumerate() {
        let times = [Edt, T20, T30].map(|parameter| channel.readings.get(parameter)).concat();
        assert!(times.iter().all(Result::is_err), "{index}: {times:?}");
    }
    assert_eq!(analysis.channels[3].readings.get(C80)[0], Err(Reason::Silent));

    let short = measure(&[decay(random, 0.1, 0.5, -90.0)], Options::default());
    let times = short.channels[0].readings.get(T30);
    assert!(
        times[0] == Err(Reason::Ringing) && (times[6].unwrap() - 0.1).abs() < 0.01,
        "{times:?}"
    );
}

#[test]
fn free_field_at_five_metres_is_6_db_strong() {
    let analysis =
        measure(&[vec![0.0, 0.2, 0.0]], Options { strength: true, ..Options::default() });
    let strengths = analysis.channels[0].readings.get(G);
    assert_eq!(strengths.len(), 8);
    assert!(strengths.iter().all(|g| (g.unwrap() - 6.0206).abs() < 1e-3), "{strengths:?}");
}

#[test]
fn the_iacc_is_the_common_share_at_any_delay() {
    let binaural = || Options { layout: Layout::Binaural, ..Options::default() };
    let random = &mut Random::new(3);
    let [left, other] = [(); 2].map(|()| decay(random, 1.5, 2.0, -90.0));
    let mixed = left.iter().zip(&other).enumerate();
    let mixed = mixed.map(|(n, (a, b))| if n < 1_920 { -a } else { 0.6 * a + 0.8 * b });
    let right = [0.0; 12].into_iter().chain(mixed).collect();
    let spatial = measure(&[left, right], binaural()).spatial;
    for band in MIDDLE {
        assert!(spatial.get(IaccEarly)[band].unwrap() > 0.98, "{spatial:?}");
        assert!((spatial.get(IaccLate)[band].unwrap() - 0.6).abs() < 0.07, "{spatial:?}");
    }

    // Two pulses, half a frame apart: at whole lags, 4 kHz would correlate by 0.85.
    let [left, right] = [[0.0, 1.0, 0.0], [0.0, 0.5, 0.5]].map(Vec::from);
    assert!(measure(&[left, right], binaural()).spatial.get(IaccEarly)[6].unwrap() > 0.99);
}

#[test]
fn the_lateral_fraction_weighs_reflections_by_their_direction() {
    // The direct sound comes from the side, a reflection from 30 degrees, and then a faint tail.
    let tail = decay(&mut Random::new(4), 1.0, 1.5, -200.0).into_iter().map(|x| 1e-3 * x);
    let mut w: Vec<_> = [0.0; 2_400].into_iter().chain(tail).collect();
    let mut y = vec![0.0; 2_400];
    (w[100], y[100], w[1_300], y[1_300]) = (1.0, 1.0, 0.5, 0.25);
    let options = Options { layout: Layout::Ambix, ..Options::default() };
    let analysis = measure(&[w, y, vec![], vec![]], options);
    for fraction in &analysis.spatial.get(LateralFraction)[MIDDLE] {
        assert!((fraction.unwrap() - 0.0625 / 1.25).abs() < 1e-4, "{fraction:?}");
    }
}

#[test]
fn a_distorted_sweep_gives_the_response_back() {
    let mut sweep = vec![0.0; 48_000];
    let waveform = Waveform::Sweep { from_hz: 20.0, to_hz: 7_000.0, seconds: 2.0 };
    Signal::new(waveform, RATE, None, Random::new(0)).fill(&mut sweep);
    let (taps, mut recording) = ([(500, 0.5), (1_234, -0.25)], vec![0.0; 60_000]);
    for (delay, gain) in taps {
        let played = sweep.iter().map(|x| x + 0.05 * (x * x - 0.5));
        recording[delay..].iter_mut().zip(played).for_each(|(sum, x)| *sum += gain * x);
    }
    let recording = Buffer::from_channels(&[recording]);
    let found = deconvolve(recording.block(), &sweep, RATE).unwrap();
    for hz in [200.0, 1_000.0, 3_333.0] {
        let phasor = |n: usize| realfft::num_complex::Complex64::cis(-TAU * hz * n as f64 / HZ);
        let samples = found.response.channel(0).iter().enumerate();
        let error = samples
            .map(|(n, &x)| phasor(n) * f64::from(x))
            .chain(taps.map(|(n, gain)| phasor(n) * f64::from(-gain)))
            .sum::<realfft::num_complex::Complex64>();
        // What the 20 Hz edge rings before frame 0 is cut off: a step, whose spectrum falls as 1/f.
        assert!(error.norm() < 1.5 / hz, "{hz} Hz: {error}");
    }
    let (low, high) = found.excited_hz.into_inner();
    assert!((low / 20.0 - 1.0).abs() < 0.1 && (high / 7e3 - 1.0).abs() < 0.01, "{low} to {high}");

    let late = deconvolve(recording.slice(3_000..60_000), &sweep, RATE);
    assert!(late.unwrap_err().to_string().contains("start the recording before"));
    let short = deconvolve(recording.slice(0..48_000), &sweep, RATE);
    assert!(short.unwrap_err().to_string().contains("lasts 2.00 s"));
}

#[test]
fn odd_input_gives_finite_values_or_an_error() {
    let refusal = |samples: &[f32], rate, layout| {
        let options = Options { layout, ..Options::default() };
        analyze(Buffer::from_channels(&[samples]).block(), rate, &options).unwrap_err().to_string()
    };
    assert!(refusal(&[], RATE, Layout::Separate).contains("silent"));
    assert!(refusal(&[1.0], 100, Layout::Separate).contains("100 Hz"));
    assert!(refusal(&[1.0], RATE, Layout::Ambix).contains("square"));
    assert!(refusal(&[1.0, f32::NAN], RATE, Layout::Separate).contains("frame 1"));
    for seed in 0..200 {
        let random = &mut Random::new(seed);
        let mut channel = || {
            let (density, t60) = (random.uniform(-9.0, 1.0).exp(), random.uniform(-6.0, 3.0).exp());
            let (gain, offset) = (random.uniform(-60.0, 60.0).exp(), random.index(0..2) as f64);
            let lead = vec![0.0; random.index(0..2_000)];
            let sound = signal(random.uniform(-8.0, 0.0).exp(), |time| {
                let is_hit = time == 0.0 || random.uniform(0.0, 1.0) < density;
                gain * (offset + f64::from(is_hit) * random.normal() * 0.001f64.powf(time / t60))
            });
            [lead, sound].concat()
        };
        let options = Options { layout: Layout::Binaural, strength: true, ..Options::default() };
        let analysis = measure(&[channel(), channel()], options);
        for readings in
            analysis.channels.iter().map(|each| &each.readings).chain([&analysis.spatial])
        {
            let all = [Edt, T20, T30, C50, C80, D50, Ts, G, Range, IaccEarly, IaccLate];
            let mut values = all.into_iter().flat_map(|each| readings.get(each)).flatten();
            assert!(values.all(|value| value.is_finite()), "seed {seed}: {readings:?}");
        }
    }
}

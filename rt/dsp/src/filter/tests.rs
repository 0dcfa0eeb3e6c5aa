use std::f64::consts::{PI, TAU};

use rustfft::num_complex::Complex64;

use super::*;
use crate::effect::testing::{click, run, transform};
use crate::random::Random;
use crate::{Bands, Buffer, Node};

const MODES: [Mode; 8] = {
    use Mode::*;
    [Lowpass, Highpass, Bandpass, Notch, Allpass, Peaking, LowShelf, HighShelf]
};
const STRUCTURES: [Structure; 3] =
    [Structure::OnePole, Structure::Biquad, Structure::StateVariable];

/// The response by the Audio EQ Cookbook's digital formulae, at a frequency in cycles a frame.
fn cookbook(settings: FilterSettings, rate: f64, frequency: f64) -> Complex64 {
    let (sin, c) = (TAU * settings.frequency / rate).sin_cos();
    let (alpha, a) = (sin / (2.0 * settings.q), 10f64.powf(settings.gain_db / 40.0));
    let usual = [1.0 + alpha, -2.0 * c, 1.0 - alpha];
    let shelf = |sign: f64| {
        let (base, edge) = (a + 1.0 + sign * (a - 1.0) * c, 2.0 * a.sqrt() * alpha);
        [base + edge, -2.0 * sign * (a - 1.0 + sign * (a + 1.0) * c), base - edge]
    };
    let (top, bottom) = match settings.mode {
        Mode::Lowpass => ([0.5, 1.0, 0.5].map(|b| b * (1.0 - c)), usual),
        Mode::Highpass => ([0.5, -1.0, 0.5].map(|b| b * (1.0 + c)), usual),
        Mode::Bandpass => ([alpha, 0.0, -alpha], usual),
        Mode::Notch => ([1.0, -2.0 * c, 1.0], usual),
        Mode::Allpass => ([1.0 - alpha, -2.0 * c, 1.0 + alpha], usual),
        Mode::Peaking => (
            [1.0 + alpha * a, -2.0 * c, 1.0 - alpha * a],
            [1.0 + alpha / a, -2.0 * c, 1.0 - alpha / a],
        ),
        Mode::LowShelf => (shelf(-1.0).map(|b| a * b), shelf(1.0)),
        Mode::HighShelf => (shelf(1.0).map(|b| a * b), shelf(-1.0)),
    };
    let z = Complex64::cis(-TAU * frequency);
    (top[0] + z * (top[1] + z * top[2])) / (bottom[0] + z * (bottom[1] + z * bottom[2]))
}

fn one_pole(settings: FilterSettings, rate: f64, frequency: f64) -> Complex64 {
    let s = Complex64::new(0.0, (PI * frequency).tan() / (PI * settings.frequency / rate).tan());
    let a = 10f64.powf(settings.gain_db / 40.0);
    match settings.mode {
        Mode::Lowpass => 1.0 / (1.0 + s),
        Mode::Highpass => s / (1.0 + s),
        Mode::Allpass => (1.0 - s) / (1.0 + s),
        Mode::LowShelf => (s + a) / (s + 1.0 / a),
        _ => (1.0 + s * a) / (1.0 + s / a),
    }
}

#[test]
fn every_filter_has_its_analytic_response_within_its_declared_tail() {
    let mut random = Random::new(1);
    for structure in STRUCTURES {
        for (mode, rate) in MODES.into_iter().flat_map(|m| [8_000, 48_000, 192_000].map(|r| (m, r)))
        {
            let hz = f64::from(rate);
            let frequency = 40.0 * (0.45 * hz / 40.0).powf(random.uniform(0.0, 1.0));
            let (q, gain_db) = (random.uniform(0.4, 5.0), random.uniform(-15.0, 15.0));
            let settings = FilterSettings { structure, mode, frequency, q, gain_db };
            let first = structure == Structure::OnePole;
            let Ok(mut filter) = Filter::new(settings, 2, rate) else {
                assert!(first && matches!(mode, Mode::Bandpass | Mode::Notch | Mode::Peaking));
                continue;
            };
            let input = click(2, filter.tail() + 1);
            let output = run(&mut filter, &input, 300);
            for at in [0.0, 0.7 * frequency / hz, frequency / hz, 0.49] {
                let want = if first { one_pole } else { cookbook }(settings, hz, at);
                let error = (transform(output.channel(1), at) - want).norm();
                assert!(error < 2e-4 * want.norm().max(1.0), "{settings:?} at {at}: {error}");
            }
        }
    }
}

#[test]
fn a_moving_filter_is_the_same_in_any_blocks_and_on_any_channel_and_ends_in_zeros() {
    let noise = Random::new(2).noise(1_000);
    let (input, silence) = (Buffer::from_channels(&vec![noise; 19]), Buffer::new(19, 4_000));
    for structure in STRUCTURES {
        let make = |hz| {
            let settings = FilterSettings { structure, ..FilterSettings::new(Mode::Highpass, hz) };
            Filter::new(settings, 19, 48_000).unwrap()
        };
        let outputs = [1, 77, 1_000].map(|block| {
            let mut filter = make(200.0);
            run(&mut filter, &input, block);
            filter.controls().frequency.set(3_000.0).unwrap();
            let output = run(&mut filter, &input, block);
            assert_eq!(run(&mut filter, &silence, block).channel(18)[3_000..], [0.0; 1_000]);
            output
        });
        assert!(outputs[0] == outputs[1] && outputs[0] == outputs[2]);
        assert_eq!(outputs[0].channel(0), outputs[0].channel(18));
        let settled = run(&mut make(3_000.0), &input, 1_000);
        let error = |frame: usize| (outputs[0].channel(0)[frame] - settled.channel(0)[frame]).abs();
        assert!(
            (700..1_000).all(|frame| error(frame) < 1e-6) && (100..200).any(|n| error(n) > 0.1)
        );
    }
}

#[test]
fn the_state_variable_filter_stays_bounded_when_every_frame_has_another_cutoff() {
    let (mut random, mut state) = (Random::new(3), [0.0; 2]);
    for _ in 0..50_000 {
        let hz = 20.0 * 1_000f64.powf(random.uniform(0.0, 1.0));
        let prototype = Prototype::second_order(Mode::Lowpass, hz, 20.0, 0.0, 48_000);
        let x = random.uniform(-1.0, 1.0) as f32;
        assert!(StateVariable::new(&prototype).step(&mut state, x).abs() < 30.0);
    }
}

#[test]
fn the_tone_has_its_levels_in_any_blocks() {
    let levels = Bands([0.0, -3.0, 2.0, 5.0, 0.0, -6.0, -12.0, -15.0]);
    let [whole, parts] = [128, 3].map(|block| {
        let (mut tone, mut taps) = (Tone::new("", levels, 48_000).unwrap(), click(1, 9_000));
        taps.samples_mut().chunks_mut(block).for_each(|cell| tone.process(cell));
        taps.into_samples()
    });
    assert!(whole[0] != 0.0 && whole.iter().zip(parts).all(|(a, b)| (a - b).abs() < 1e-15));
    for (hz, want) in crate::bands::CENTRES_HZ.into_iter().zip(levels.0) {
        assert!((20.0 * transform(&whole, hz / 48e3).norm().log10() - want).abs() < 0.02);
    }
}

#[test]
fn unusable_settings_are_refused_by_name() {
    let name = |settings| Filter::new(settings, 1, 48_000).err().unwrap().name;
    assert_eq!(name(FilterSettings::new(Mode::Lowpass, 24_000.0)), "frequency");
    assert_eq!(name(FilterSettings { q: f64::NAN, ..FilterSettings::new(Mode::Notch, 50.0) }), "q");
    let cliff = Bands::from_list(&[0.0, 0.0, -40.0]).unwrap();
    assert_eq!(Tone::new("level_db", cliff, 48_000).unwrap_err().name, "level_db");
}

//! What each kind of receiver hears of a reverb.

use std::f64::consts::TAU;
use std::sync::Arc;

use glam::Vec3;
use pinna_dsp::random::Random;
use pinna_dsp::reverb::{Fdn, FdnSettings, Response, Reverb, Tail};
use pinna_dsp::{Bands, Buffer, Node};
use pinna_engine::{Config, DVec3, Panner, Pickup, Receiver, ReverbEffect};
use pinna_offline::decay::BandFilter;

use crate::decay::{both, convolution};
use crate::{dot, energy_db, error_db, measure, response};

const RATE: u32 = 24_000;

fn effect(reverb: Box<dyn Reverb>, receiver: &Receiver) -> ReverbEffect {
    ReverbEffect::new(reverb, None, &Config::new(RATE), receiver).unwrap()
}

fn correlation(a: &[f32], b: &[f32]) -> f64 {
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

/// Checks that AmbiX channels are uncorrelated, each with 1 / (2n + 1) of the pressure's energy.
fn assert_diffuse(output: &Buffer, channels: usize, level_db: f64) {
    for channel in 0..channels {
        let want = level_db - 10.0 * ((2 * channel.isqrt() + 1) as f64).log10();
        let (own, got) = (output.channel(channel), energy_db(output.channel(channel)));
        assert!((got - want).abs() < 0.6, "channel {channel} of {channels}: {got} dB");
        assert!((0..channel).all(|other| correlation(own, output.channel(other)).abs() < 0.15));
    }
}

#[test]
fn an_ambisonic_tail_is_diffuse_at_every_order() {
    for order in [1, 3, 4, 7] {
        for reverb in both(&Tail::new(Bands::splat(0.8)), RATE) {
            let output = response(&mut effect(reverb, &Receiver::Ambisonics(order)), 256);
            assert_diffuse(&output, (order + 1) * (order + 1), -10.0);
        }
    }
}

#[test]
fn the_late_tail_comes_from_no_direction() {
    for reverb in both(&Tail::new(Bands::splat(1.0)), RATE) {
        let output = response(&mut effect(reverb, &Receiver::Ambisonics(1)), 256);
        let late = output.slice(3_000..output.frames());
        assert!((1..4).all(|axis| correlation(late.channel(0), late.channel(axis)).abs() < 0.05));
    }
}

#[test]
fn microphones_are_as_coherent_as_in_a_diffuse_field() {
    let places = [0.0, 0.01, 0.07, 0.3];
    let receiver = Receiver::Microphones(places.map(|x| DVec3::new(0.6, 0.0, 0.8) * x).to_vec());
    for reverb in both(&Tail::new(Bands::splat(4.0)), RATE) {
        let output = response(&mut effect(reverb, &receiver), 4_096);
        for hz in [500.0, 2_000.0, 8_000.0] {
            let filter = BandFilter::new(hz, 1.0, RATE).unwrap();
            let band = |mic: usize| -> Vec<f32> {
                filter
                    .apply(output.channel(mic).iter().copied())
                    .iter()
                    .map(|&x| x as f32)
                    .collect()
            };
            for (mic, spacing) in places.into_iter().enumerate().skip(1) {
                // The mean of sin(kd) / kd over the octave.
                let kd = |n: i32| TAU * hz * (0.71 + 0.007 * f64::from(n)) * spacing / 343.2;
                let want = (0..=100).map(|n| kd(n).sin() / kd(n)).sum::<f64>() / 101.0;
                let got = correlation(&band(0), &band(mic));
                assert!((got - want).abs() < 0.12, "{spacing} m at {hz} Hz: {got}, not {want}");
            }
        }
        assert!((0..4).all(|mic| (energy_db(output.channel(mic)) + 10.0).abs() < 0.4));
    }
}

/// Cardioids to the left and the right, the second a little late.
struct Cardioids;

impl Panner for Cardioids {
    fn pickups(&self) -> Vec<Pickup> {
        (0..2).map(|n| Pickup { offset: DVec3::ZERO, channels: n..n + 1 }).collect()
    }

    fn pan(&self, pickup: usize, direction: Vec3, _distance: f32, gains: &mut [f32]) -> f32 {
        gains[0] = 0.5 + [0.5, -0.5][pickup] * direction.y;
        2.0 * pickup as f32
    }
}

#[test]
fn a_panner_hears_the_tail_with_its_own_gains_and_delays() {
    for reverb in both(&Tail::new(Bands::splat(1.0)), RATE) {
        let output = response(&mut effect(reverb, &Receiver::Panner(Arc::new(Cardioids))), 256);
        // A cardioid takes a third of a diffuse field, and shares half of that with its opposite.
        assert!((energy_db(output.channel(1)) + 14.77).abs() < 0.4);
        assert!((correlation(output.channel(0), &output.channel(1)[2..]) - 0.5).abs() < 0.06);
    }
}

#[test]
fn the_dry_signal_is_as_late_as_the_effect_says_in_any_blocks() {
    let receiver = Receiver::Microphones(vec![DVec3::X]);
    let tail = Tail::new(Bands::from_list(&[0.3, 0.2]).unwrap());
    let make =
        || effect(Box::new(Fdn::new(&tail, FdnSettings::default(), RATE).unwrap()), &receiver);
    let (whole, latency) = (response(&mut make(), 100_000), make().latency());
    assert!(error_db(response(&mut make(), 13).samples(), whole.samples()) < -200.0);
    assert_eq!((whole.channel(3)[latency], energy_db(whole.channel(3))), (1.0, 0.0));

    let mut auxiliary = make();
    auxiliary.dry().set(0.0).and(auxiliary.wet().set(0.5)).unwrap();
    let output = response(&mut auxiliary, 256);
    assert_eq!(energy_db(output.channel(3)), f64::NEG_INFINITY);
    assert!((energy_db(output.channel(0)) - energy_db(whole.channel(0)) + 6.02).abs() < 0.01);
}

fn recording(channels: usize) -> Buffer {
    let decay = |(n, x): (usize, f32)| x * 1e-3f32.powf((n % 24_000) as f32 / 18_000.0);
    let noise = Random::new(5).noise(channels * 24_000).into_iter();
    Buffer::from_planar(channels, noise.enumerate().map(decay).collect())
}

fn play(recording: &Buffer, receiver: &Receiver) -> Buffer {
    let reverb = convolution(Response::recorded(recording.block(), (RATE, RATE), 0).unwrap());
    let mut effect = effect(reverb, receiver);
    let output = response(&mut effect, 256);
    Buffer::from_channels(&Vec::from_iter(output.slice(effect.latency()..output.frames()).iter()))
}

#[test]
fn a_mono_file_is_the_pressure_of_a_diffuse_field() {
    let mono = recording(1);
    let output = play(&mono, &Receiver::Ambisonics(3));
    assert!(error_db(output.channel(0), mono.samples()) < -110.0);
    assert_diffuse(&output, 16, energy_db(mono.samples()));
    let (t30, _) = measure(output.block().select(1..16), 2_000.0, 1.0, RATE).unwrap();
    assert!((t30 / 0.75 - 1.0).abs() < 0.05, "{t30}");

    let output = play(&mono, &Receiver::Microphones(vec![DVec3::ZERO, DVec3::Y]));
    assert!(error_db(output.channel(0), mono.samples()) < -100.0);
    assert!((energy_db(output.channel(1)) - energy_db(mono.samples())).abs() < 0.5);
}

#[test]
fn stereo_and_ambix_files_keep_their_channels() {
    let (stereo, ambix) = (recording(2), recording(4));
    let output = play(&stereo, &Receiver::Ambisonics(1));
    assert!((0..2).all(|n| error_db(output.channel(4 + n), stereo.channel(n)) < -110.0));
    let output = play(&ambix, &Receiver::Ambisonics(2));
    assert!((0..4).all(|n| error_db(output.channel(n), ambix.channel(n)) < -110.0));

    // A plane wave from the left.
    let left = Buffer::from_channels(&[[1.0], [1.0], [0.0], [0.0]]);
    let output = play(&left, &Receiver::Panner(Arc::new(Cardioids)));
    assert!(energy_db(output.channel(0)) > energy_db(output.channel(1)) + 20.0);
    assert_eq!(Response::recorded(recording(3).block(), (RATE, RATE), 0).unwrap_err().name, "file");
}

#[test]
fn an_ambix_file_keeps_its_directions_and_leans_to_no_side() {
    let mut random = Random::new(3);
    for order in [1, 2, 3, 5, 7] {
        let from = pinna_spatial::sphere::unit(random.uniform(0.0, TAU), random.uniform(-1.0, 1.0));
        let heard = |from: DVec3, panner: Arc<dyn Panner>| {
            let gains = pinna_spatial::harmonics::sn3d(order, from).into_iter();
            let wave = Buffer::from_channels(&Vec::from_iter(gains.map(|gain| [gain as f32])));
            let output = play(&wave, &Receiver::Panner(panner));
            [0, 1].map(|channel| output.channel(channel).iter().map(|&x| f64::from(x)).sum::<f64>())
        };
        let [left, right] = heard(from, Arc::new(Cardioids));
        assert!(((left - right) / (left + right) - from.y).abs() < 0.01, "order {order}");
        let [left, right] = heard(from, Arc::new(Halves));
        let [other_left, other_right] = heard(from.with_y(-from.y), Arc::new(Halves));
        assert!((left - other_right).abs() + (right - other_left).abs() < 1e-5, "order {order}");
    }
}

/// Two channels that each hear only their own side, and so every order.
struct Halves;

impl Panner for Halves {
    fn pickups(&self) -> Vec<Pickup> {
        vec![Pickup { offset: DVec3::ZERO, channels: 0..2 }]
    }

    fn pan(&self, _: usize, direction: Vec3, _: f32, gains: &mut [f32]) -> f32 {
        gains.copy_from_slice(&[direction.y.max(0.0), (-direction.y).max(0.0)]);
        0.0
    }
}

#[test]
fn a_files_level_is_the_same_at_every_rate() {
    let level_at = |rate: u32| {
        let response = Response::recorded(recording(2).block(), (RATE, rate), 0).unwrap();
        let reverb = convolution(response.at_level(-10.0).unwrap());
        let config = Config::new(rate);
        let mut effect =
            ReverbEffect::new(reverb, None, &config, &Receiver::Ambisonics(1)).unwrap();
        let (output, filter) =
            (crate::response(&mut effect, 256), BandFilter::new(1e3, 1.0, rate).unwrap());
        let through =
            |taps: &[f32]| filter.apply(taps.iter().copied()).iter().map(|x| x * x).sum::<f64>();
        let click = Vec::from_iter((0..2_000).map(|n| f32::from(n == 0)));
        10.0 * (through(output.channel(4)) / through(&click)).log10()
    };
    // White up to 12 kHz, it has the whole energy in half of the band that 48 kHz carries.
    for rate in [16_000, 48_000, 96_000] {
        assert!((level_at(rate) - level_at(48_000)).abs() < 0.05, "{rate} Hz");
    }
    assert!((level_at(48_000) + 7.0).abs() < 1.0);
}

//! Each I3DL2 field, and every preset.

use pinna_dsp::Buffer;
use pinna_dsp::reverb::{Fdn, I3dl2};
use pinna_engine::{Config, Receiver, ReverbEffect};

use crate::{dot, energy_db, measure, response};

const RATE: u32 = 32_000;

fn effect(environment: I3dl2, rate: u32) -> Result<ReverbEffect, Box<dyn std::error::Error>> {
    let (tail, settings, reflections) = environment.design()?;
    let fdn = Box::new(Fdn::new(&tail, settings, rate)?);
    Ok(ReverbEffect::new(fdn, Some(&reflections), &Config::new(rate), &Receiver::Ambisonics(3))?)
}

/// The response of a neutral room after an edit, scaled so that the mean channel is the pressure.
fn play(edit: impl FnOnce(&mut I3dl2)) -> Buffer {
    let mut environment = I3dl2 {
        room_hf_db: 0.0,
        decay_time: 1.0,
        decay_hf_ratio: 1.0,
        reflections_db: -100.0,
        reverb_db: 0.0,
        ..I3dl2::default()
    };
    edit(&mut environment);
    let output = response(&mut effect(environment, RATE).unwrap(), 256);
    let n3d = |n: usize| {
        let gain = ((2 * n.isqrt() + 1) as f32).sqrt();
        output.channel(n).iter().map(|x| gain * x).collect::<Vec<_>>()
    };
    Buffer::from_channels(&Vec::from_iter((0..16).map(n3d)))
}

fn assert_band(output: &Buffer, hz: f64, t30: f64, level_db: f64) {
    let got = measure(output.block(), hz, 1.0 / 3.0, RATE).unwrap();
    assert!((got.0 / t30 - 1.0).abs() < 0.05 && (got.1 - level_db).abs() < 0.7, "{hz} Hz: {got:?}");
}

#[test]
fn the_levels_and_decays_of_the_tail_are_as_asked() {
    assert_band(&play(|_| {}), 1_000.0, 1.0, -10.0);
    assert_band(&play(|room| room.room_db = -25.0), 1_000.0, 1.0, -25.0);
    assert_band(&play(|room| room.reverb_db = 7.0), 1_000.0, 1.0, -3.0);
    assert_band(&play(|room| room.decay_time = 2.5), 1_000.0, 2.5, -10.0);
    for (ratio, hz) in [(0.4, 5_000.0), (1.6, 5_000.0), (0.4, 2_500.0)] {
        let output = play(|room| {
            (room.room_hf_db, room.decay_hf_ratio, room.hf_reference) = (-6.0, ratio, hz);
        });
        assert_band(&output, 250.0, 1.0, -10.0);
        assert_band(&output, hz, ratio, -16.0);
    }
}

#[test]
fn the_reflections_and_the_tail_come_when_asked() {
    let onset = |output: &Buffer| output.channel(0).iter().position(|x| x.abs() > 1e-4);
    let delays = |room: &mut I3dl2| (room.reflections_delay, room.reverb_delay) = (0.03, 0.05);
    assert_eq!(onset(&play(delays)), Some(2_560));
    let output = play(|room| {
        delays(room);
        room.reflections_db = 4.0;
    });
    assert_eq!(onset(&output), Some(960));
    assert!((energy_db(&output.channel(0)[..2_560]) + 6.0).abs() < 0.01);
}

#[test]
fn diffusion_adds_echoes_and_density_adds_modes() {
    let echoes = |diffusion| {
        let output = play(|room| room.diffusion = diffusion);
        // The number of equal echoes that would have the same kurtosis.
        let squares: Vec<_> = output.channel(0)[..1_600].iter().map(|x| x * x).collect();
        f64::from(squares.iter().sum::<f32>()).powi(2) / dot(&squares, &squares)
    };
    let counts = [0.0, 0.2, 1.0].map(echoes);
    assert!(counts[2] > 2.0 * counts[1] && counts[1] > 2.0 * counts[0], "{counts:?}");

    // With fewer modes, the response is more like a delayed copy of itself.
    let likeness = |density| {
        let output = play(|room| room.density = density);
        let late = &output.channel(0)[8_000..20_000];
        (1..3_000).map(|lag| (dot(late, &late[lag..]) / dot(late, late)).powi(2)).sum::<f64>()
    };
    assert!(likeness(0.0) > 1.5 * likeness(1.0), "{} {}", likeness(0.0), likeness(1.0));
}

#[test]
fn every_preset_can_be_built_at_any_rate() {
    for (name, preset) in I3dl2::presets() {
        for rate in [8_000, 44_100, 48_000, 192_000] {
            effect(preset, rate).map(drop).unwrap_or_else(|e| panic!("{name} at {rate}: {e}"));
        }
    }
    let millibels = I3dl2 { room_db: -1_000.0, ..I3dl2::default() };
    assert_eq!(millibels.design().unwrap_err().name, "room_db");
}

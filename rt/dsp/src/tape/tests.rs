use std::f64::consts::TAU;

use fearless_simd::dispatch;

use super::*;
use crate::convolve::cpu;
use crate::lanes::{CELL, LANES, Row};
use crate::random::Random;
use crate::simd::{self, Level};
use crate::units::power_to_db;

struct Tone {
    samples: Vec<f32>,
    lead: usize,
    bandwidth: f64,
}

impl Tone {
    /// `turns` is the frequency in cycles a frame.
    fn new(turns: f64, frames: usize, bandwidth: f64) -> Self {
        let signal: Vec<f32> = (0..frames).map(|n| (TAU * turns * n as f64).sin() as f32).collect();
        let mut oversampler = Oversampler::new(bandwidth, &cpu::Options::default()).unwrap();
        Self { samples: oversampler.whole(&signal).unwrap(), lead: oversampler.lead(), bandwidth }
    }

    /// The mean square, in dB under the tone's, of what is read at a steadily rising speed, less
    /// `want` of each position.
    fn error_db(&self, level: Level, speed: f64, want: impl Fn(f64) -> f64) -> f64 {
        let (mut reader, mut row, mut sum) = (Reader::default(), Row::ZERO, 0.0);
        let position = |n: usize| 1_500.3 + speed * (100.0 + n as f64 + 1e-5 * (n * n) as f64);
        let slope = |n: usize| speed * (1.0 + 2e-5 * n as f64);
        for first in (0..4 * CELL).step_by(CELL) {
            let ends = [first, first + CELL];
            let sweep = Sweep { position: ends.map(position), speed: ends.map(slope) };
            dispatch!(level, simd => reader.read(simd, |_| (self, sweep), std::slice::from_mut(&mut row)));
            let error = |(n, &got): (usize, &f32)| (f64::from(got) - want(position(n))).powi(2);
            sum += (first..).zip(&row.0).map(error).sum::<f64>();
        }
        power_to_db(2.0 * sum / (4 * CELL) as f64)
    }
}

impl<'a> Tape<'a> for &'a Tone {
    fn bandwidth(self) -> f64 {
        self.bandwidth
    }

    /// Only every other place has one, so that both ways of fetching are read.
    fn piece(self, first: i64, count: usize) -> Option<&'a [f32]> {
        (first % 2 == 0).then(|| &self.samples[first as usize + 2 * self.lead..][..count])
    }

    fn assemble(self, first: i64, samples: &mut [f32]) {
        samples.copy_from_slice(&self.samples[first as usize + 2 * self.lead..][..samples.len()]);
    }
}

#[test]
fn a_tone_is_read_exactly_at_any_speed() {
    for speed in [0.07f64, 0.5, 0.97, 0.995, 1.0, 1.02, 1.06, 1.1, 2.0, 3.3, 9.0, 200.0] {
        for share in [0.002, 0.1, 0.3, 0.45] {
            let turns = share / speed.max(1.0);
            let tone = Tone::new(turns, 4_000 + 800 * speed as usize + 800, 1.0);
            for level in simd::available() {
                let error = tone.error_db(level, speed, |position| (TAU * turns * position).sin());
                assert!(
                    error < if speed < 1.08 { -90.0 } else { -76.0 },
                    "speed {speed}, {share} of the rate: {error:.1} dB"
                );
            }
        }
    }
}

#[test]
fn a_group_is_read_exactly_whatever_the_speed_of_each_row() {
    let (mut random, turns) = (Random::new(1), 0.4);
    let (tone, mut reader) = (Tone::new(turns, 4_000, 1.0), Reader::default());
    for level in simd::available().into_iter().cycle().take(90) {
        // The speed, its rise in a frame, and where it starts.
        let ways: [_; LANES] = std::array::from_fn(|row| {
            let speed = [0.0, -1.0, 1.0].get(row).copied().unwrap_or(random.uniform(0.8, 1.07));
            (speed, random.uniform(-5e-5, 5e-5), random.uniform(1e3, 3e3))
        });
        let position = |row: usize, n: f64| ways[row].2 + n * (ways[row].0 + 0.5 * n * ways[row].1);
        let sweep = |row: usize| Sweep {
            position: [0.0, CELL as f64].map(|n| position(row, n)),
            speed: [0.0, CELL as f64].map(|n| ways[row].0 + n * ways[row].1),
        };
        let mut rows = [Row([f32::NAN; CELL]); LANES];
        dispatch!(level, simd => reader.read(simd, |row| (&tone, sweep(row)), &mut rows));
        for (row, Row(samples)) in rows.iter().enumerate() {
            for (n, &got) in samples.iter().enumerate() {
                let error = f64::from(got) - (TAU * turns * position(row, n as f64)).sin();
                // Each sample is within -90 dB of the amplitude.
                assert!(error.abs() < 3.2e-5, "{:?}, frame {n}: {error}", ways[row]);
            }
        }
    }
}

#[test]
fn what_would_alias_is_removed() {
    for (turns, speed) in [(0.3125, 2.0), (0.45, 1.25), (0.45, 2.8), (0.2, 3.0), (0.4, 30.0)] {
        let level = Tone::new(turns, 30_000, 1.0).error_db(simd::level(), speed, |_| 0.0);
        assert!(level < -76.0, "{turns} at speed {speed}: {level:.1} dB");
    }
}

#[test]
fn a_narrow_tape_keeps_only_what_a_lower_rate_carries() {
    let (speed, bandwidth) = (24.0, 1.0 / 24.0);
    let (kept, removed) =
        (Tone::new(0.44 / 24.0, 20_000, bandwidth), Tone::new(0.55 / 24.0, 20_000, bandwidth));
    let want = |position: f64| (TAU * 0.44 / 24.0 * position).sin();
    assert!(kept.error_db(simd::level(), speed, want) < -90.0);
    assert!(removed.error_db(simd::level(), speed, |_| 0.0) < -90.0);
}

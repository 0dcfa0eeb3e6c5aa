//! Whole scenes with `direct` and with loudspeakers.

use std::f64::consts::TAU;

use pinna_datasets::sofa::write_head;
use pinna_datasets::{SampleFormat, write_wav};
use pinna_dsp::Buffer;
use pinna_dsp::resample::kaiser;
use pinna_dsp::units::{gain_to_db, power_to_db};
use pinna_engine::DVec3;
use pinna_offline::{Unwatched, render};
use pinna_scene::Scene;
use pinna_scene::backend::{Backend, Settings};
use pinna_spatial::Head;
use pinna_spatial::near_field::NearField;
use pinna_spatial::speakers::{Allrad, Vbap};
use realfft::num_complex::Complex64;
use tempfile::TempDir;

use crate::{Pair, kemar, largest};

const DIRECT: &str = "decoder = 'direct', hrtf = 'ring.sofa'";

/// A folder with a click, a stereo pair of clicks, and KEMAR's horizon.
struct Studio(TempDir, Head);

impl Studio {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let ring = Head::new(44_100, kemar(|_, direction| direction.z.abs() < 1e-3)).unwrap();
        write_head(folder.path().join("ring.sofa"), &ring, &[]).unwrap();
        for (name, channels) in [("click.wav", &[[1.0]][..]), ("pair.wav", &[[0.5], [0.25]])] {
            write_wav(folder.path().join(name), Buffer::from_channels(channels).block(), 48_000)
                .unwrap();
        }
        Self(folder, ring)
    }

    fn scene(&self, output: &str, source: &str) -> Scene {
        let air = "air = { absorption = false, speed_of_sound = 320 }";
        let text = format!("{air}\noutput = {{ {output} }}\n[[source]]\n{source}");
        Scene::parse(&text, self.0.path().join("scene.toml")).unwrap()
    }

    fn render(&self, output: &str, source: &str) -> Buffer {
        render::in_memory(&self.scene(output, source), &backend(), &Unwatched).unwrap()
    }

    /// The response to a click from a place, with the travel to the head's centre taken off.
    fn response(&self, output: &str, position: DVec3) -> Pair {
        let source = format!("file = 'click.wav'\nstart = 0.01\nposition = {position}");
        let (ears, distance) = (self.render(output, &source), position.length());
        Pair::new(48_000, |ear| {
            let taps = ears.channel(ear).iter().map(|tap| tap * distance as f32);
            (taps.collect(), -480.0 - distance * 150.0)
        })
    }
}

fn backend() -> Backend {
    Backend::new(Settings { block: Some(256), ..Default::default() }).unwrap()
}

#[test]
fn a_click_gives_the_measured_response() {
    let studio = Studio::new();
    for each in studio.1.measurements().iter().step_by(20) {
        let got = studio.response(&format!("{DIRECT}, residual_db = -100"), 2.0 * each.direction);
        let error = got.difference_db(&Pair::measured(each, 44_100), 44_100);
        assert!(error < -60.0, "{error} dB at {}", each.direction);
    }
}

#[test]
fn fields_and_wide_sources_lean_to_no_side() {
    let studio = Studio::new();
    let ahead = Buffer::from_channels(&[[1.0], [0.0], [0.0], [1.0]]);
    write_wav(studio.0.path().join("ahead.wav"), ahead.block(), 48_000).unwrap();
    let wide = |spread| format!("file = 'click.wav'\nposition = [2, 0, 0]\nspread = {spread}");
    for source in ["file = 'ahead.wav'\nambix = true".to_owned(), wide(90), wide(360)] {
        for output in [DIRECT, "kind = 'speakers', layout = '5.1'"] {
            let heard = studio.render(output, &source);
            let level =
                |side| power_to_db(heard.channel(side).iter().map(|x| f64::from(x * x)).sum());
            assert!((level(0) - level(1)).abs() < 0.02, "{output}, {source}");
        }
    }
}

#[test]
fn an_equaliser_is_not_lost_on_the_analytic_decoder() {
    let scene = Studio::new()
        .scene("decoder = 'analytic', head.diffuse_field = true", "file = 'click.wav'\npan = 0");
    let refusal = scene.compile(&backend()).err().unwrap().to_string();
    assert!(refusal.contains("output.head.diffuse_field: has no effect"), "{refusal}");
}

#[test]
fn motion_neither_clicks_nor_allocates() {
    let source = "signal = 'tone'\nfrequency = 1000\ntrajectory = [
        { time = 0, position = [1, -3, -1.5] }, { time = 1.5, position = [-1, 3, 0.5] }]";
    let mut scene = Studio::new().scene("decoder = 'direct', near_field = true", source);
    scene.duration = Some(1.5);
    let compiled = scene.compile(&backend()).unwrap();
    let (mut renderer, mut ears) = (compiled.renderer, Buffer::new(2, 60_000));
    let counted = allocation_counter::measure(|| renderer.process(ears.block_mut()));
    assert_eq!(counted.count_total, 0);
    for ear in ears.block().slice(12_000..60_000).iter() {
        let power = |hz: f64| {
            let term = |(n, &x): (usize, &f32)| {
                let window = kaiser(n as f64 / 24_000.0 - 1.0, 12.0);
                Complex64::from_polar(f64::from(x) * window, TAU * hz * n as f64 / 48_000.0)
            };
            ear.iter().enumerate().map(term).sum::<Complex64>().norm_sqr()
        };
        // Steps at the cells' rate would lie 375 Hz to either side, and at its multiples.
        let around = |hz: f64| largest((-2..=2).map(|step| power(hz + 8.0 * f64::from(step))));
        let spurs = largest([625.0, 1_375.0, 1_750.0, 4_000.0].map(around));
        assert!(
            power_to_db(spurs / around(1_000.0)) < -65.0,
            "{}",
            power_to_db(spurs / around(1_000.0))
        );
    }
}

#[test]
fn the_near_field_follows_the_rigid_sphere() {
    let studio = Studio::new();
    let sphere = NearField::new(studio.1.radius().unwrap(), 1.4);
    for distance in [0.2, 1.4, 5.0] {
        let [plain, near] = [false, true].map(|on| {
            studio.response(&format!("{DIRECT}, near_field = {on}"), DVec3::Y * distance)
        });
        let want = sphere.gains(DVec3::Y.as_vec3(), distance as f32);
        for (ear, band) in [(0, 1), (0, 4), (1, 1), (1, 4)] {
            let bin = (125 << band) / 10;
            let got = (near.0[ear][bin] / plain.0[ear][bin]).norm();
            assert!(gain_to_db(got / f64::from(want[ear][band])).abs() < 0.1, "{distance} m");
        }
    }
}

/// The gain of each channel at 0 Hz.
fn sums(output: &Buffer) -> Vec<f64> {
    output.block().iter().map(|channel| channel.iter().sum::<f32>().into()).collect()
}

fn assert_close(got: &[f64], want: &[f64]) {
    let error = largest(got.iter().zip(want).map(|(got, want)| (got - want).abs()));
    assert!(got.len() == want.len() && error < 1e-3, "{got:?} is not {want:?}");
}

#[test]
fn loudspeakers_come_in_the_order_of_their_mask() {
    let studio = Studio::new();
    let from = |output: &str, place: &str| {
        let source = format!("file = 'click.wav'\nstart = 0.01\nposition = {place}");
        sums(&studio.render(&format!("kind = 'speakers', {output}"), &source))
    };
    let only =
        |channel: usize, of: usize| (0..of).map(|n| f64::from(n == channel)).collect::<Vec<_>>();
    assert_close(&from("layout = '5.1'", "[1, 0, 0]"), &only(2, 6));
    assert_close(&from("layout = '7.1.4'", "[-0.70711, 0.70711, 0]"), &only(4, 12));
    assert_close(&from("layout = '7.1.4'", "[0, -1, 0]"), &only(7, 12));
    assert_close(&from("layout = '7.1.4'", "[-0.61237, -0.61237, 0.5]"), &only(11, 12));
    assert_close(&from("layout = [0, 120, [0, 90], -120]", "[0, 0, 1]"), &only(2, 4));

    let allrad = Allrad::new(&Vbap::new(&"7.1.4".parse().unwrap()).unwrap(), 5);
    let got = from("layout = '7.1.4', panning = 'allrad', order = 5", "[0.48, 0.64, 0.6]");
    assert_close(&got, &allrad.gains(DVec3::new(0.48, 0.64, 0.6)));
    assert_eq!(got[3], 0.0, "the LFE is silent");

    for (layout, mask) in [("stereo", 3u32), ("5.1", 0x3F), ("7.1.4", 0x2D63F)] {
        let output = format!("kind = 'speakers', layout = '{layout}', panning = 'allrad'");
        let (source, path) =
            ("file = 'pair.wav'\nstart = 0.01\npan = 0", studio.0.path().join("out.wav"));
        let scene = studio.scene(&output, source);
        render::file(&scene, &path, SampleFormat::Float, &backend(), &Unwatched).unwrap();
        let bytes = std::fs::read(path).unwrap();
        let chunk = bytes.windows(4).position(|name| name == b"fmt ").unwrap();
        assert_eq!(bytes[chunk + 28..][..4], mask.to_le_bytes());
        let mut flat = vec![0.5, 0.25];
        flat.resize(mask.count_ones() as usize, 0.0);
        assert_close(&sums(&studio.render(&output, source)), &flat);
    }
}

#[test]
fn keys_that_are_wrong_or_idle_are_named() {
    let studio = Studio::new();
    for (output, key, remedy) in [
        ("decoder = 'dirct'", "decoder", "`direct`"),
        ("hrtf = 'ring.sofa'", "hrtf", "direct"),
        ("near_field = true", "near_field", "direct"),
        ("decoder = 'direct', taps = 64", "taps", "remove"),
        ("decoder = 'direct', residual_db = 17", "residual_db", "-10"),
        ("layout = '5.1'", "layout", "speakers"),
        ("kind = 'speakers', layout = '7.1'", "layout", "7.1.4"),
        ("kind = 'speakers', layout = [30, [1, 0, 0]]", "layout[1]", "azimuth"),
        ("kind = 'speakers', layout = [180, -180]", "layout", "same direction"),
    ] {
        let scene = studio.scene(output, "file = 'click.wav'\nposition = [1, 0, 0]");
        let error = scene.compile(&backend()).err().unwrap();
        assert!(error.key == format!("output.{key}") && error.message.contains(remedy), "{error}");
    }
}

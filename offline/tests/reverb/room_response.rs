//! A room's response at rest, against images summed here, diffuse-field theory, and itself.

use std::f64::consts::{PI, TAU};

use pinna_dsp::Buffer;
use pinna_dsp::random::Random;
use pinna_dsp::units::power_to_db;
use pinna_engine::DVec3;
use pinna_offline::decay::BandFilter;
use pinna_offline::rir::{self, Request, Response};
use pinna_offline::{Unwatched, render};
use pinna_scene::backend::{Backend, Settings};
use pinna_scene::{Scene, Stem};
use realfft::num_complex::Complex64;

use crate::{cpu, dot, energy_db, error_db, measure};

pub const STILL_AIR: &str = "air = { absorption = false, speed_of_sound = 343 }\n";
pub const MICROPHONE: &str = "output.kind = 'microphones'\n";
const SIZE: DVec3 = DVec3::new(6.0, 5.0, 3.0);
const SOURCE: DVec3 = DVec3::new(1.7, 3.1, 1.4);
const LISTENER: DVec3 = DVec3::new(4.1, 1.6, 1.15);
pub const PLACES: &str =
    "listener.position = [4.1, 1.6, 1.15]\nsource = [{ position = [1.7, 3.1, 1.4] }]\n";

fn try_response(text: &str, settings: Settings) -> Result<Response, render::Error> {
    let request = Request { source: None, stems: true };
    rir::in_memory(
        &Scene::parse(text, "scene.toml")?,
        request,
        &Backend::new(settings).unwrap(),
        &Unwatched,
    )
}

pub fn response(text: &str) -> Response {
    try_response(text, cpu()).unwrap_or_else(|error| panic!("{error}"))
}

fn spectrum(taps: &[f32], hz: f64) -> Complex64 {
    let step = Complex64::cis(-TAU * hz / 48e3);
    taps.iter().rev().fold(Complex64::ZERO, |sum, &tap| sum * step + f64::from(tap))
}

/// Each image of the source up to an order, with the way that it faces and its reflections.
fn images(order: i32, facing: DVec3) -> Vec<(DVec3, DVec3, i32)> {
    let mut all = vec![(SOURCE, facing, 0)];
    for reflections in 1..=order {
        for (position, facing, _) in all.clone() {
            for (axis, wall) in (0..3).flat_map(|axis| [(axis, 0.0), (axis, SIZE[axis])]) {
                let (mut image, mut turned) = (position, facing);
                (image[axis], turned[axis]) = (2.0 * wall - position[axis], -facing[axis]);
                if all.iter().all(|known| known.0.distance(image) > 1e-6) {
                    all.push((image, turned, reflections));
                }
            }
        }
    }
    all
}

#[test]
fn images_are_exact_as_paths_and_past_the_budget() {
    let (facing, aim) =
        (DVec3::new(0.5, 0.75f64.sqrt(), 0.0), DVec3::new(0.0, 0.5, 0.75f64.sqrt()));
    let exact = |hz: f64| -> Complex64 {
        let wave = |(image, facing, reflections): (DVec3, DVec3, i32)| {
            let (from, metres) = (image - LISTENER).normalize_and_length();
            let patterns = (0.3 - 0.7 * facing.dot(from)) * (0.5 + 0.5 * aim.dot(from));
            patterns * (0.8f64 * 0.9).sqrt().powi(reflections) / metres
                * Complex64::cis(-TAU * hz * metres / 343.0)
        };
        images(5, facing).into_iter().map(wave).sum()
    };
    // The far object makes the box a mesh, and is too small to be in any path's way.
    let speck =
        "object = [{ size = [0.001, 0.001, 0], position = [0.01, 0.01, 2.9], absorption = 1 }],";
    for (paths, object, bound) in [(300, "", -70.0), (0, "", -42.0), (20, speck, -42.0)] {
        let response = response(&format!(
            "{STILL_AIR}listener = {{ position = [4.1, 1.6, 1.15], yaw = 30 }}
            room = {{ size = [6, 5, 3], {object} absorption = 0.2, scattering = 0.1, image_order = 5, rays = 0, paths = {paths} }}
            output = {{ kind = 'microphones', directivity = 0.5, directions = [[60, 60]] }}
            source = [{{ position = [1.7, 3.1, 1.4], directivity = 0.7, yaw = 60 }}]"
        ));
        let squares = (4..40)
            .map(|n| 500.0 * f64::from(n))
            .map(|hz| (spectrum(response.whole().channel(0), hz), exact(hz)));
        let (error, power) = squares.fold((0.0, 0.0), |sum, (got, want)| {
            (sum.0 + (got - want).norm_sqr(), sum.1 + want.norm_sqr())
        });
        // Past the budget, the high-pass at 10 Hz turns the phase a little.
        assert!(
            power_to_db(error / power) < bound,
            "{paths} paths: {:.1} dB",
            power_to_db(error / power)
        );
        assert!(energy_db(response.stem(Stem::Late).unwrap().channel(0)) < -130.0);
    }
}

#[test]
fn images_past_the_budget_have_their_band_gains_and_the_airs_loss() {
    let level = |paths: usize, hz: f64| {
        let response = response(&format!(
            "{MICROPHONE}listener.position = [30, 5, 3]\nsource = [{{ position = [2, 5, 4] }}]
            [room]\nsize = [60, 10, 8]\nimage_order = 1\nrays = 0\npaths = {paths}\nabsorption = 1
            surfaces.front.absorption = [0.1, 0.2, 0.3, 0.5, 0.6, 0.6, 0.4, 0.3]"
        ));
        power_to_db(spectrum(response.stem(Stem::Early).unwrap().channel(0), hz).norm_sqr())
    };
    let metres = 88f64.hypot(1.0);
    // ISO 9613-1 at 20 degrees and 50 %, in dB a kilometre.
    for (hz, absorption, air) in
        [(250.0, 0.2, 1.31), (1e3, 0.5, 4.66), (4e3, 0.6, 29.7), (8e3, 0.4, 105.3)]
    {
        let want = power_to_db((1.0 - absorption) * 0.9 / metres.powi(2)) - air * metres / 1e3;
        for paths in [0, 1] {
            assert!(
                (level(paths, hz) - want).abs() < 0.25,
                "{hz} Hz, {paths} paths: {}",
                level(paths, hz) - want
            );
        }
    }
}

#[test]
fn at_rest_a_render_is_the_clip_convolved_with_the_response() {
    let folder = tempfile::tempdir().unwrap();
    let clip = Random::new(1).noise(600);
    pinna_datasets::write_wav(
        folder.path().join("clip.wav"),
        Buffer::from_channels(&[&clip]).block(),
        24_000,
    )
    .unwrap();
    for output in [
        "kind = 'binaural'",
        "decoder = 'direct'",
        "kind = 'microphones', positions = [[0, 0, 0], [1, 1, 1]]",
    ] {
        let text = format!(
            "sample_rate = 24000\nseed = 3\noutput = {{ {output} }}\nlistener = {{ position = [4.1, 1.6, 1.15], yaw = 40 }}
            room = {{ size = [6, 5, 3], rt60 = 0.2, rays = 2000, paths = 10, object = [{{ size = [1, 1, 1], position = [3, 4, 0], material = 'brick' }}] }}
            [[source]]\nsignal = 'click'\ngain_db = -inf\nposition = [1, 1, 1]
            [[source]]\nname = 'talker'\nfile = 'clip.wav'\ngain_db = -6\nposition = [1.7, 3.1, 1.4]\ndirectivity = [0, 0.2, 0.5]"
        );
        let (scene, backend) = (
            Scene::parse(&text, folder.path().join("scene.toml")).unwrap(),
            Backend::new(cpu()).unwrap(),
        );
        let rendered = render::in_memory(&scene, &backend, &Unwatched).unwrap();
        let response = rir::in_memory(
            &scene,
            Request { source: Some("talker"), stems: false },
            &backend,
            &Unwatched,
        )
        .unwrap();
        for (got, taps) in rendered.block().iter().zip(response.whole().iter()) {
            let mut want = vec![0.0; got.len().max(taps.len() + clip.len())];
            for (start, sample) in clip.iter().enumerate() {
                want[start..].iter_mut().zip(taps).for_each(|(sum, tap)| *sum += sample * tap);
            }
            assert!(error_db(got, &want) < -80.0, "{output}: {:.1} dB", error_db(got, &want));
        }
    }
}

#[test]
fn the_tail_is_as_coherent_as_a_diffuse_field() {
    // Two omnis 8 cm apart, and a figure of eight beside the first that points along their line.
    let gap = 0.08;
    let (mut crosses, mut powers) = ([[Complex64::ZERO; 2]; 4], [[0.0; 3]; 4]);
    let frequencies = [750.0, 1_500.0, 3_000.0, 6_000.0];
    for seed in 0..3 {
        let response = response(&format!(
            "seed = {seed}\n{STILL_AIR}{PLACES}room = {{ size = [6, 5, 3], absorption = 0.05, scattering = 1, rays = 3000 }}
            [output]\nkind = 'microphones'\npositions = [[0, 0, 0], [0, {gap}, 0], [0, 0, 0]]\ndirectivity = [0, 0, 1]\ndirections = [90]"
        ));
        for start in (4_800..100_000).step_by(256) {
            let part = response.whole().slice(start..start + 512);
            let (level, hann) = (dot(part.channel(0), part.channel(0)), |n: usize| {
                (PI * n as f64 / 512.0).sin().powi(2) as f32
            });
            let windowed = [0, 1, 2].map(|channel| {
                Vec::from_iter(part.channel(channel).iter().enumerate().map(|(n, x)| x * hann(n)))
            });
            for (index, hz) in frequencies.into_iter().enumerate() {
                let [a, b, eight] =
                    windowed.each_ref().map(|samples| spectrum(samples, hz) / level.sqrt());
                crosses[index] =
                    [crosses[index][0] + a * b.conj(), crosses[index][1] + eight * b.conj()];
                powers[index]
                    .iter_mut()
                    .zip([a, b, eight])
                    .for_each(|(sum, value)| *sum += value.norm_sqr());
            }
        }
    }
    for ((hz, [omnis, mixed]), [a, b, eight]) in frequencies.into_iter().zip(crosses).zip(powers) {
        let x = TAU * hz * gap / 343.0;
        // The spherical Bessel functions of orders 0 and 1 (Cook and others, 1955).
        let (j0, j1) = (x.sin() / x, x.sin() / (x * x) - x.cos() / x);
        // A thousand windows leave a deviation of about 0.02.
        assert!((omnis / (a * b).sqrt() - j0).norm() < 0.07, "{hz} Hz: {}", omnis / (a * b).sqrt());
        assert!(
            (mixed / (a * b).sqrt() + Complex64::I * j1).norm() < 0.05,
            "{hz} Hz: {}",
            mixed / (a * b).sqrt()
        );
        assert!((3.0 * eight / a - 1.0).abs() < 0.12, "{hz} Hz: {}", eight / a);
    }
}

#[test]
fn the_tail_comes_from_where_the_rays_do() {
    // Only the left wall reflects, and the listener has turned to face it. The tail is so short that
    // its energy hangs on its noise, so several are pooled.
    let responses = [0, 1, 2, 3].map(|seed| response(&format!(
        "seed = {seed}\n{STILL_AIR}output = {{ kind = 'ambisonics', order = 1 }}\nlistener = {{ position = [3, 1, 1.5], yaw = 90 }}
        source = [{{ position = [3, 2, 1.5] }}]
        room = {{ size = [6, 5, 3], absorption = 1, surfaces.left = {{ absorption = 0, scattering = 1 }}, rays = 400000 }}"
    )));
    // Lambert's law, summed over squares of 5 cm.
    let (mut energy, mut ahead) = (0.0, 0.0);
    for (x, z) in (0..120).flat_map(|x| (0..60).map(move |z| (f64::from(x), f64::from(z)))) {
        let across = (0.05 * x - 2.975).powi(2) + (0.05 * z - 1.475).powi(2);
        let [to_source, to_listener] = [9.0, 16.0].map(|square| (across + square).sqrt());
        let part = 3.0 / to_source.powi(3) * 4.0 / to_listener.powi(3) * 0.0025 / PI;
        (energy, ahead) = (energy + part, ahead + part * 4.0 / to_listener);
    }
    let [w, y, z, x] = [0, 1, 2, 3].map(|channel| {
        let tails = responses.iter().map(|each| each.stem(Stem::Late).unwrap());
        tails.map(|late| dot(late.channel(0), late.channel(channel)) / 4.0).sum::<f64>()
    });
    let (level, [y, z, x]) = (power_to_db(w / energy), [y, z, x].map(|sum| sum / w));
    // The band above 0.46 of the rate holds 0.15 dB. A cell of directions is 28 degrees across.
    assert!((level + 0.15).abs() < 0.5, "{level}");
    assert!(
        (x - ahead / energy).abs() < 0.05 && y.hypot(z) < 0.1,
        "{x} for {}, {y}, {z}",
        ahead / energy
    );
}

#[test]
fn each_band_decays_as_it_was_fitted() {
    let seats: Vec<_> = (0..12)
        .map(|n| {
            format!(
                "[{}, {}, {}]",
                -0.3 * f64::from(n),
                0.9 * f64::from(n % 3),
                0.4 * f64::from(n % 4)
            )
        })
        .collect();
    let times = [1.0, 0.9, 0.7, 0.8, 0.6, 0.5, 0.35];
    let response = response(&format!(
        "{PLACES}output = {{ kind = 'microphones', positions = [{}] }}\nroom = {{ size = [6, 5, 3], rt60 = {times:?}, scattering = 0.4, paths = 6 }}",
        seats.join(", ")
    ));
    let reported = response.room.as_ref().unwrap().room.fit.as_ref().unwrap().t30;
    for (band, want) in times.into_iter().enumerate() {
        let (got, _) =
            measure(response.whole(), 125.0 * 2f64.powi(band as i32), 1.0, 48_000).unwrap();
        assert!((got / want - 1.0).abs() < 0.05, "band {band}: {got:.3} s");
        assert!((reported.0[band] / want - 1.0).abs() < 0.01, "band {band}: {reported:?}");
    }
    // Images of high order are all positive, but leave no steady pressure.
    let dense = self::response(&format!(
        "{STILL_AIR}{MICROPHONE}{PLACES}room = {{ size = [6, 5, 3], absorption = 0.1, scattering = 0, rays = 0 }}"
    ));
    let late = &dense.whole().channel(0)[24_000..];
    let low =
        BandFilter::new(2.0, 3.0, 48_000).unwrap().apply(dense.whole().channel(0).iter().copied());
    assert!(power_to_db(low[24_000..].iter().map(|x| x * x).sum()) < energy_db(late) - 3.0);
}

/// T30 at 1 kHz.
fn t30(text: &str) -> f64 {
    measure(response(text).whole(), 1_000.0, 1.0, 48_000).unwrap().0
}

#[test]
fn a_response_lasts_as_long_as_its_own_seat_rings() {
    let seats =
        "[[0, 0, 0], [3, 0.5, 0.3], [6, 0.2, 0.6], [9, 0.7, 0.1], [11, 0.3, 0.5], [13, 0, 0.2]]";
    let along = response(&format!(
        "room = {{ size = [20, 2, 2.5], rt60 = 0.8 }}\nlistener.position = [5, 0.6, 1.1]
        source = [{{ position = [2, 1.2, 1.5] }}]\n{MICROPHONE}output.positions = {seats}"
    ));
    // Far seats ring longer, and `rt60` is the mean of the seats' own times.
    let own = |seat| measure(along.whole().select(seat..seat + 1), 1_000.0, 1.0, 48_000).unwrap().0;
    let corridor = (0..6).map(own).sum::<f64>() / 6.0;
    assert!((corridor / 0.8 - 1.0).abs() < 0.07, "{corridor}");

    // The source's side is dry. The listener's rings as it would alone.
    let live = "absorption = 0.05, scattering = 1";
    let places = |x: f64| {
        format!(
            "{STILL_AIR}{MICROPHONE}listener.position = [3, 2, 1.2]\nsource = [{{ position = [{x}, 3, 1.5] }}]"
        )
    };
    let alone = t30(&format!("room = {{ size = [6, 5, 3], {live} }}\n{}", places(1.0)));
    let behind = t30(&format!(
        "{}\nroom = {{ size = [8, 5, 3], {live}, rays = 150000, surfaces.front.absorption = 1, \
        object = [{{ size = [0, 5, 3], position = [6, 2.5, 0], {live}, transmission = 0.001 }}] }}",
        places(7.0)
    ));
    assert!((behind / alone - 1.0).abs() < 0.07, "{behind} against {alone}");
}

#[test]
fn a_room_with_grazing_rays_gets_as_many_as_its_decay_needs() {
    let classroom = |seed: u32, rays: &str| {
        let response = response(&format!(
            "seed = {seed}\n{STILL_AIR}{MICROPHONE}listener.position = [7, 2, 1.2]
            source = [{{ position = [2, 1.3, 1.5] }}]
            room = {{ size = [9, 7, 3], absorption = 0.05, surfaces.ceiling.absorption = 0.9{rays} }}"
        ));
        let energy = response.whole().channel(0).iter().map(|&x| f64::from(x * x)).collect();
        let t30 = pinna_acoustics::decay::DecayCurve::new(energy, 48_000).t30().unwrap();
        (t30, response.room.unwrap().sources[0].t30_error)
    };
    let ((truth, _), (few, _)) = (classroom(0, ", rays = 8000000"), classroom(0, ", rays = 30000"));
    assert!((few / truth - 1.0).abs() > 0.05, "the usual number would do: {few} for {truth}");
    for seed in 0..3 {
        let (t30, error) = classroom(seed, "");
        assert!((t30 / truth - 1.0).abs() < 0.04, "{t30} for {truth}");
        assert!(error.unwrap() <= 0.015);
    }
    let plain =
        response(&format!("room = {{ size = [6, 5, 3], absorption = 0.2 }}\n{PLACES}{MICROPHONE}"));
    assert_eq!(plain.room.unwrap().sources[0].t30_error, None);
}

#[test]
fn a_rug_on_the_floor_absorbs_as_one_just_above_it() {
    let [on, above] = [0.0, 0.002].map(|z| {
        t30(&format!(
            "{MICROPHONE}{PLACES}room = {{ size = [6, 5, 3], absorption = 0.05, scattering = 0.5, \
            object = [{{ size = [5, 4, 0], position = [3, 2.5, {z}], absorption = 0.9 }}] }}"
        ))
    });
    assert!((on / above - 1.0).abs() < 0.02, "{on} against {above}");
}

#[test]
fn a_fit_leaves_transmission_alone() {
    let response = response(&format!(
        "{STILL_AIR}{MICROPHONE}{PLACES}room = {{ size = [6, 5, 3], rt60 = 2, absorption = 0.3, scattering = 1, rays = 99, \
        object = [{{ size = [0, 4, 2], position = [3, 2.5, 0.5], absorption = 0.3, transmission = 0.1 }}] }}"
    ));
    let direct = spectrum(response.stem(Stem::Direct).unwrap().channel(0), 1e3).norm_sqr();
    assert!(power_to_db(direct * SOURCE.distance_squared(LISTENER) / 0.1).abs() < 0.05);
}

#[test]
fn tails_between_other_places_are_unrelated() {
    let late = |places: &str| {
        let text = format!(
            "{STILL_AIR}{MICROPHONE}{places}room = {{ size = [6, 5, 3], absorption = 0.2 }}"
        );
        response(&text).whole().channel(0)[4_800..14_400].to_vec()
    };
    let first = late(PLACES);
    for other in [PLACES.replace("4.1", "2.1"), PLACES.replace("3.1", "1.1")].map(|own| late(&own))
    {
        let likeness = dot(&first, &other) / (dot(&first, &first) * dot(&other, &other)).sqrt();
        assert!(likeness.abs() < 0.1, "{likeness}");
    }
}

#[test]
fn threads_change_no_byte_and_the_seed_only_the_tail() {
    let text = |seed: u64| {
        format!("seed = {seed}\n{PLACES}output = {{ kind = 'microphones', positions = [[0, 0, 0], [1, 0, 1]] }}
            room = {{ size = [6, 5, 3], rt60 = 0.3, rays = 3000, object = [{{ size = [1, 1, 1], position = [3, 4, 0], material = 'brick' }}] }}")
    };
    let (one, other) = (response(&text(1)), response(&text(2)));
    let threaded =
        try_response(&text(1), Settings { threads: 3.try_into().ok(), ..cpu() }).unwrap();
    assert!(one.buffer.samples() == threaded.buffer.samples());
    let stem = |response: &Response, stem| response.stem(stem).unwrap().channel(0).to_vec();
    assert!(stem(&one, Stem::Early) == stem(&other, Stem::Early));
    assert!(error_db(&stem(&one, Stem::Late), &stem(&other, Stem::Late)) > 1.0);
}

#[test]
fn each_microphone_has_its_own_view_past_a_screen() {
    let response = response(&format!(
        "{STILL_AIR}listener.position = [4, 1, 1]\nsource = [{{ position = [1, 1, 1] }}]
        output = {{ kind = 'microphones', positions = [[0, 0, 0], [0, 0, 1.5]] }}
        [room]\nsize = [6, 5, 3]\nabsorption = 1\nrays = 0
        object = [{{ size = [0, 5, 1.5], position = [3, 2.5, 0], absorption = 1, transmission = 0.25 }}]"
    ));
    let [hidden, above] =
        [0, 1].map(|channel| spectrum(response.whole().channel(channel), 16_000.0).norm());
    assert!(
        (hidden * 3.0 / 0.5 - 1.0).abs() < 0.01 && (above * 3f64.hypot(1.5) - 1.0).abs() < 0.01,
        "{hidden}, {above}"
    );
}

#[test]
fn a_reverbs_stems_are_its_dry_sound_its_reflections_and_its_tail() {
    let with = response(&format!("{STILL_AIR}{MICROPHONE}{PLACES}reverb.preset = 'room'"));
    let dry = response(&format!("{STILL_AIR}{MICROPHONE}{PLACES}"));
    let [direct, early, late] = Stem::ALL.map(|stem| with.stem(stem).unwrap().channel(0));
    assert!(error_db(direct, dry.whole().channel(0)) < -120.0);
    assert!(
        energy_db(early) > -40.0
            && energy_db(&early[4_800..]) < -120.0
            && energy_db(&late[4_800..]) > -60.0
    );
}

#[test]
fn impossible_rooms_are_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let corners: String = (0..8)
        .map(|n| format!("v {} {} {}\n", 6 * (n >> 2), 5 * (n >> 1 & 1), 3 * (n & 1)))
        .collect();
    let open = folder.path().join("open.obj");
    std::fs::write(&open, corners + "f 1 2 4 3\nf 1 5 6 2\nf 3 4 8 7\nf 1 3 7 5\nf 2 6 8 4\n")
        .unwrap();
    let open = format!("mesh = {:?}, absorption = 0.2", open.to_str().unwrap());
    let (plain, at) = ("size = [6, 5, 3], absorption = 0.2", |source: &str| {
        format!("listener.position = [4, 2, 1]\nsource = [{{ {source} }}]")
    });
    let walks = "listener.trajectory = [{ time = 0, position = [4, 2, 1] }, { time = 4, position = [8, 2, 1] }]";
    for (room, rest, words) in [
        (plain, at("position = [1, 1, 3.5]"), ["source[0].position", "outside the room"]),
        (
            plain,
            "source = [{ position = [1, 1, 1] }]".into(),
            ["listener.position", "on a surface"],
        ),
        (
            plain,
            at("position = [1, 1, 1], falloff = 'exponential', exponent = 2"),
            ["falloff", "in a room"],
        ),
        (
            plain,
            format!(
                "{PLACES}output = {{ kind = 'microphones', positions = [[0, 0, 0], [2, 0, 0]] }}"
            ),
            ["positions[1]", "outside"],
        ),
        (&open, at("position = [1, 1, 1]"), ["room.mesh", "leaks"]),
        (&open, at("position = [-1, 1, 1]"), ["source[0].position", "outside"]),
        (
            "size = [6, 5, 3], rt60 = [1, 1, 1, 1, 1, 1, 5]",
            PLACES.into(),
            ["5 s at 8000 Hz", "from 0.0"],
        ),
        ("size = [6, 5, 3], rt60 = [1, 0.2, 2]", PLACES.into(), ["0.2 s at 250 Hz", "beside it"]),
        ("size = [60, 50, 30], rt60 = 0.1", PLACES.into(), ["room.rt60", "out of reach"]),
        ("size = [6, 5, 3], rt60 = 1, rays = 0", PLACES.into(), ["room.rt60", "rays = 0"]),
        (
            "size = [6, 5, 3], rt60 = 1, image_order = 40",
            PLACES.into(),
            ["image_order", "at most 12"],
        ),
        ("size = [6, 5, 3], absorption = 0", PLACES.into(), ["room", "rings for over 60 s"]),
        (
            "size = [6, 5, 3], absorption = 0.2, image_order = 301",
            PLACES.into(),
            ["image_order", "0 to 300"],
        ),
        (
            &format!(
                "{plain}, object = [{{ size = [1, 1, 2], position = [1, 1, 0], absorption = 0.1 }}]"
            ),
            at("position = [1, 1, 1]"),
            ["source[0]", "inside an object"],
        ),
        (
            &format!(
                "{plain}, object = [{{ size = [1, 1, 2], position = [5, 2, 0], absorption = 0.1 }}]"
            ),
            at("position = [1, 1, 1]")
                + "\noutput = { kind = 'microphones', positions = [[0, 0, 0], [1, 0, 0]] }",
            ["positions[1]", "inside an object"],
        ),
    ] {
        let error = try_response(&format!("room = {{ {room} }}\n{rest}"), cpu())
            .map(drop)
            .unwrap_err()
            .to_string();
        assert!(words.iter().all(|word| error.contains(word)), "{error}");
    }
    let text = format!(
        "room = {{ {plain} }}\n{walks}\nsource = [{{ signal = 'click', position = [1, 1, 1] }}]"
    );
    let error = crate::try_render(&text, folder.path(), cpu()).unwrap_err().to_string();
    assert!(error.contains("listener.trajectory") && error.contains("at 2.00 s"), "{error}");

    // Declared open, the same mesh is a porch, and a source may stand in front of it.
    let porch = response(&format!(
        "{MICROPHONE}room = {{ {open}, open_air = true }}\n{}",
        at("position = [9, 2, 1]")
    ));
    let traced = porch.room.unwrap().sources.remove(0).traced.unwrap();
    assert!(traced.escaped_rays > 0.95 && traced.bounces > 0);
}

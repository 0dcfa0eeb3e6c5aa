//! Decoders, scores and heads, against a rigid sphere and other heads with known answers.

use std::f64::consts::{PI, TAU};
use std::num::NonZeroUsize;
use std::sync::LazyLock;

use glam::DVec3;
use pinna_dsp::Buffer;
use pinna_dsp::executor::{Inline, Pool};
use pinna_dsp::random::Random;
use pinna_dsp::units::{gain_to_db, power_to_db};
use pinna_spatial::decoder::{Decoder, DesignError, Method, Request, design};
use pinna_spatial::equalise::Response;
use pinna_spatial::harmonics::{channels, sn3d};
use pinna_spatial::model::spherical_head;
use pinna_spatial::near_field::RigidSphere;
use pinna_spatial::score::score;
use pinna_spatial::sphere::{lattice, quadrature, unit};
use pinna_spatial::{Coverage, Head, Measurement};
use realfft::RealFftPlanner;
use realfft::num_complex::Complex64;

const RATE: u32 = 32_000;
const RADIUS: f64 = 0.09;
const TAPS: usize = 128;

/// The exact response of an ear of the sphere to a plane wave, with time 0 at its centre.
fn exact(hz: f64, direction: DVec3, ear: usize) -> Complex64 {
    RigidSphere::new(TAU * hz.max(1e-3) * RADIUS / 343.0, 0.0)
        .pressure([direction.y, -direction.y][ear])
}

static SPHERE: LazyLock<Head> = LazyLock::new(|| {
    let inverse = RealFftPlanner::new().plan_fft_inverse(TAPS);
    let response = |direction: DVec3, ear: usize| -> Vec<f32> {
        let bin = |bin: usize| {
            let hz = bin as f64 * f64::from(RATE) / TAPS as f64;
            let edge = (PI / 2.0 * ((hz - 13_000.0) / 3_000.0).max(0.0)).cos().powi(2);
            exact(hz, direction, ear) * edge / TAPS as f64
        };
        let mut bins: Vec<Complex64> = (0..=TAPS / 2).map(bin).collect();
        (bins[0].im, bins[TAPS / 2].im) = (0.0, 0.0);
        let mut time = inverse.make_output_vec();
        inverse.process(&mut bins, &mut time).unwrap();
        time.rotate_right(40);
        time.into_iter().map(|tap| tap as f32).collect()
    };
    // The fourth order's virtual loudspeakers are among the directions.
    let speakers = quadrature(4).into_iter().map(|(direction, _)| direction);
    head_of(lattice(400).chain(speakers), |direction| [0, 1].map(|ear| response(direction, ear)))
});

fn head_of(directions: impl Iterator<Item = DVec3>, taps: impl Fn(DVec3) -> [Vec<f32>; 2]) -> Head {
    let each = |direction| Measurement {
        direction,
        distance: 2.0,
        taps: taps(direction),
        delay: [0.0; 2],
    };
    Head::new(RATE, directions.map(each).collect()).unwrap()
}

fn clicks(directions: impl Iterator<Item = DVec3>) -> Head {
    head_of(directions, |_| [vec![1.0], vec![1.0]])
}

fn changed(head: &Head, change: impl FnMut(Measurement) -> Option<Measurement>) -> Head {
    let measurements = head.measurements().iter().cloned().filter_map(change);
    Head::new(head.sample_rate(), measurements.collect()).unwrap()
}

fn request(method: Method, order: usize) -> Request {
    Request { method, order, sample_rate: RATE, taps: None }
}

fn made(head: &Head, method: Method, order: usize) -> Decoder {
    design(head, &request(method, order), &Inline).unwrap_or_else(|why| panic!("{method}: {why}"))
}

fn spectrum(taps: &[f32], turns: f64) -> Complex64 {
    taps.iter()
        .zip(0..)
        .map(|(&tap, n)| f64::from(tap) * Complex64::cis(-TAU * turns * f64::from(n)))
        .sum()
}

/// The impulse response of a decoder to a plane wave.
fn decoded(decoder: &Decoder, direction: DVec3, ear: usize) -> Vec<f32> {
    let gains = sn3d(decoder.order(), direction);
    let tap = |n: usize| -> f64 {
        let filter = |acn: usize| f64::from(decoder.filters.channel(ear * gains.len() + acn)[n]);
        gains.iter().enumerate().map(|(acn, gain)| gain * filter(acn)).sum()
    };
    (0..decoder.filters.frames()).map(|n| tap(n) as f32).collect()
}

fn heard(decoder: &Decoder, hz: f64, direction: DVec3, ear: usize) -> Complex64 {
    spectrum(&decoded(decoder, direction, ear), hz / f64::from(decoder.sample_rate))
}

/// The worst error of level in dB and of ITD in microseconds, in directions that were not fitted.
fn errors(decoder: &Decoder, hz: f64) -> [f64; 2] {
    lattice(23).fold([0.0; 2], |[level, time]: [f64; 2], u| {
        let [left, right] = [0, 1].map(|ear| heard(decoder, hz, u, ear) / exact(hz, u, ear));
        let worse = gain_to_db(left.norm()).abs().max(gain_to_db(right.norm()).abs());
        [level.max(worse), time.max((left / right).arg().abs() / TAU / hz * 1e6)]
    })
}

#[test]
fn every_method_gives_the_spheres_bass_and_peaks_at_its_lead() {
    for (method, level_db, itd_us) in [
        (Method::LeastSquares, 0.02, 1.0),
        (Method::Magls, 0.1, 3.0),
        (Method::Optimized, 0.1, 3.0),
        (Method::VirtualSpeakers, 0.02, 1.0),
    ] {
        let decoder = made(&SPHERE, method, 4);
        let [level, time] = errors(&decoder, 500.0);
        assert!(level < level_db && time < itd_us, "{method}: {level} dB, {time} us");
        let front = decoded(&decoder, DVec3::X, 0);
        let peak = (0..front.len()).max_by(|&a, &b| front[a].abs().total_cmp(&front[b].abs()));
        assert!(peak.unwrap().abs_diff(decoder.lead) <= 6, "{method}: {peak:?}");
    }
}

#[test]
fn gain_and_time_difference_hold_at_every_rate() {
    for sample_rate in [8_000, 22_050, 44_100, 192_000] {
        let request = Request { sample_rate, ..request(Method::Magls, 4) };
        let [level, time] = errors(&design(&SPHERE, &request, &Inline).unwrap(), 500.0);
        assert!(level < 0.1 && time < 3.0, "{sample_rate} Hz: {level} dB, {time} us");
    }
}

#[test]
fn magls_keeps_the_treble_that_least_squares_loses_and_optimized_mends_its_cues() {
    let decoders =
        [Method::LeastSquares, Method::Magls, Method::Optimized].map(|m| made(&SPHERE, m, 3));
    let facing = |at: usize| {
        gain_to_db((heard(&decoders[at], 8e3, DVec3::X, 0) / exact(8e3, DVec3::X, 0)).norm())
    };
    assert!(facing(0) < -6.0 && facing(1).abs() < 1.0, "{} {}", facing(0), facing(1));
    let scores = score(&SPHERE, &[&decoders[1], &decoders[2]], &Inline);
    let (magls, optimized) = (&scores[0], &scores[1]);
    // A sphere's levels are so smooth that MagLS leaves nothing to gain in them.
    assert!(optimized.itd_us < magls.itd_us / 3.0, "{} {}", optimized.itd_us, magls.itd_us);
    assert!(optimized.ild_db < magls.ild_db, "{} {}", optimized.ild_db, magls.ild_db);
    assert!(optimized.mag_db < 0.25 && optimized.smear_ms < 0.3);
}

#[test]
fn the_analytic_decoder_has_woodworths_delay_and_follows_the_heads_size() {
    let large = SPHERE.scaled(1.2).unwrap();
    for (head, radius) in [(&*SPHERE, 0.0875), (&large, large.scaled_radius().unwrap())] {
        let decoder = made(head, Method::Analytic, 7);
        let (hz, angle) = (400.0, 1.0f64);
        let x = TAU * hz * radius / (2.0 * 343.0);
        let shadow =
            |from_ear: f64| Complex64::new(1.0, (1.05 + 0.95 * (1.2 * from_ear).cos()) * x);
        let delay = Complex64::cis(TAU * hz * radius / 343.0 * (angle + angle.sin()));
        let want = delay * shadow(PI / 2.0 - angle) / shadow(PI / 2.0 + angle);
        let [left, right] = [0, 1].map(|ear| heard(&decoder, hz, unit(angle, 0.0), ear));
        assert!((left / right - want).norm() < 0.02, "{} {want}", left / right);
    }
}

#[test]
fn a_stored_delay_and_the_heads_gain_carry_through() {
    let mut random = Random::new(1);
    let moved = changed(&SPHERE, |mut each| {
        for ear in 0..2 {
            let early = random.index(0..8);
            each.taps[ear].splice(0..0, vec![0.0; 8 - early]);
            each.taps[ear].resize(TAPS + 8, 0.0);
            each.taps[ear].iter_mut().for_each(|tap| *tap /= 1024.0);
            each.delay[ear] = 300.0 + early as f64;
        }
        Some(each)
    });
    let [plain, moved] = [&*SPHERE, &moved].map(|head| made(head, Method::LeastSquares, 3).filters);
    assert!(
        plain.samples().iter().zip(moved.samples()).all(|(a, b)| (a - 1024.0 * b).abs() < 1e-5)
    );
}

#[test]
fn no_gap_is_loud_even_when_the_measurements_are_noisy() {
    let mut random = Random::new(2);
    let band = changed(&SPHERE, |mut each| {
        each.taps.iter_mut().flatten().for_each(|tap| *tap += 0.01 * random.normal() as f32);
        (-0.5..0.95).contains(&each.direction.z).then_some(each)
    });
    let methods = [Method::Magls, Method::LeastSquares, Method::VirtualSpeakers, Method::Optimized];
    let decoders = methods.map(|method| made(&band, method, 7));
    for (method, score) in methods.iter().zip(score(&band, &decoders.each_ref(), &Inline)) {
        assert!(score.gap_gain_db.unwrap() < 3.0, "{method}: {:?}", score.gap_gain_db);
    }
}

#[test]
fn filters_too_short_for_the_bass_are_refused() {
    // A notch at 100 Hz that rings for 50 ms.
    let smooth = (0..1_600).map(|n| (1.0 - (TAU * f64::from(n) / 1_600.0).cos()) / 1_600.0);
    let mut taps: Vec<f32> = smooth
        .zip(0..)
        .map(|(w, n)| (-2.0 * w * (TAU * f64::from(n - 800) / 320.0).cos()) as f32)
        .collect();
    taps[800] += 1.0;
    let notched = head_of(lattice(100).take(70), |_| [taps.clone(), taps.clone()]);
    let short = design(&notched, &Request { taps: Some(64), ..request(Method::Magls, 1) }, &Inline);
    assert!(matches!(short, Err(DesignError::TooLoud { taps: 64, .. })), "{short:?}");
}

#[test]
fn threads_do_not_change_the_filters() {
    let (pool, request) =
        (Pool::new(NonZeroUsize::new(3).unwrap()).unwrap(), request(Method::Optimized, 2));
    assert_eq!(design(&SPHERE, &request, &pool), design(&SPHERE, &request, &Inline));
}

#[test]
fn a_dense_head_is_thinned_without_loss() {
    let pattern =
        |u: DVec3| [1.0 + 0.5 * u.y + 0.2 * u.x * u.z, 1.0 - 0.5 * u.y].map(|x| vec![x as f32]);
    let decoder = made(&head_of(lattice(7_000), pattern), Method::Magls, 2);
    for u in lattice(9) {
        assert!((heard(&decoder, 5e3, u, 0).norm() - f64::from(pattern(u)[0][0])).abs() < 1e-3);
    }
}

#[test]
fn coverage_finds_areas_gaps_and_the_order() {
    // Rings every 10 degrees from -30 up, of 36 directions each.
    let grid = (0..12 * 36)
        .map(|n| unit(f64::from(n % 36) * PI / 18.0, f64::from(n / 36 - 3) * PI / 18.0));
    let coverage = Coverage::of(&clicks(grid));
    let ring =
        |ring: usize| coverage.weights[36 * ring..][..36].iter().sum::<f64>() * coverage.share;
    for (index, degrees) in [(3, 0.0f64), (9, 60.0)] {
        let zone = ((degrees + 5.0).to_radians().sin() - (degrees - 5.0).to_radians().sin()) / 2.0;
        assert!((ring(index) / zone - 1.0).abs() < 0.02);
    }
    assert!((coverage.largest_gap_deg - 60.0).abs() < 1.0 && coverage.largest_gap_at.z < -0.99);
    assert!((coverage.elevation_deg[0] + 30.0).abs() < 1e-9 && coverage.order == 7);
    assert!(!coverage.gaps.is_empty() && coverage.gaps.iter().all(|u| u.z < -0.65));
}

#[test]
fn a_head_that_cannot_carry_the_order_is_refused_with_what_it_can() {
    let ring = clicks((0..72).map(|n| unit(f64::from(n) * PI / 36.0, 0.0)));
    let six = clicks(DVec3::AXES.into_iter().flat_map(|axis| [axis, -axis]));
    let refusal = |head, order| {
        design(head, &request(Method::Magls, order), &Inline).unwrap_err().to_string()
    };
    assert!(refusal(&ring, 1).contains("one plane"));
    assert!(refusal(&six, 2).contains("order 1 at most"));
    assert!(refusal(&six, 8).contains("1 to 7"));
    assert!((heard(&made(&six, Method::Magls, 1), 1e3, DVec3::X, 0).norm() - 1.0).abs() < 1e-3);
}

#[test]
fn the_score_of_a_known_fault_is_that_fault() {
    // The left ear is 6 dB too loud and 125 us late, on a head whose ears hear the same click.
    let mut filters = Buffer::new(2 * channels(1), 16);
    (filters.channel_mut(0)[4], filters.channel_mut(4)[0]) = (2.0, 1.0);
    let decoder = Decoder { filters, lead: 0, sample_rate: RATE };
    let score = &score(&clicks(lattice(200).take(150)), &[&decoder], &Inline)[0];
    let six = gain_to_db(2.0);
    let got = [
        score.mag_db,
        score.fine_db,
        score.diffuse_db,
        score.ild_db,
        score.mag_p95_db,
        score.gap_gain_db.unwrap(),
        score.itd_us,
    ];
    for (got, want) in got.into_iter().zip([six / 2.0, six / 2.0, six / 2.0, six, six, six, 125.0])
    {
        assert!((got - want).abs() < 2e-3, "{got} for {want}");
    }
    let band = score.bands[10];
    assert!((band.coherence - 2.0 * (PI * band.hz * 125e-6).sin()).abs() < 2e-3);
    assert!(score.horizon.iter().all(|point| point.itd_us == -125.0));
}

#[test]
fn scaling_moves_the_spectrum_and_the_radius_and_keeps_the_level() {
    assert!((spherical_head(0.08, 48_000).radius().unwrap() - 0.08).abs() < 0.001);
    let (large, radius) = (SPHERE.scaled(1.25).unwrap(), SPHERE.radius().unwrap());
    // Waves creep round a real sphere a little more slowly than Woodworth's rays.
    assert!((1.0..1.06).contains(&(radius / RADIUS)), "{radius}");
    assert!((large.radius().unwrap() / radius - 1.25).abs() < 0.02);
    for each in large.measurements().iter().step_by(37) {
        let got = spectrum(&each.taps[0], 2_400.0 / f64::from(RATE)).norm();
        assert!((got - exact(3_000.0, each.direction, 0).norm()).abs() < 1e-3);
    }
}

#[test]
fn equalising_flattens_the_diffuse_field_and_keeps_the_differences_between_the_ears() {
    let coloured =
        SPHERE.equalised(|_, hz| 0.01 + 0.1 / (1.0 + ((hz - 3e3) / 1e3).powi(2))).unwrap();
    let field = Response::diffuse_field(&coloured).unwrap();
    let inverse = field.inverse();
    let flat = coloured.equalised(|_, hz| inverse(hz)).unwrap();
    for hz in [250.0, 1_000.0, 3_000.0, 9_000.0] {
        let ears = |each: &Measurement| {
            each.taps.each_ref().map(|ear| spectrum(ear, hz / f64::from(RATE)))
        };
        let power: f64 =
            flat.measurements()[..400].iter().map(|each| ears(each)[0].norm_sqr() / 400.0).sum();
        assert!(power_to_db(power).abs() < 0.1, "{hz} Hz: {power}");
        let ([left, right], u) =
            (ears(&flat.measurements()[150]), flat.measurements()[150].direction);
        assert!((left / right * exact(hz, u, 1) / exact(hz, u, 0) - 1.0).norm() < 1e-3);
    }
}

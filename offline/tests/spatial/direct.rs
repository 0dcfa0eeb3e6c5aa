//! The design, against the measurements.

use pinna_datasets::builtin_head;
use pinna_dsp::executor::Inline;
use pinna_engine::DVec3;
use pinna_spatial::direct::{Direct, DirectError, LEVEL_DB, Request};
use pinna_spatial::model::{RADIUS, spherical_head};
use pinna_spatial::sphere::lattice;
use pinna_spatial::{Head, Measurement};

use crate::{Pair, design, kemar, largest};

const RATE: u32 = 44_100;

fn ring() -> Vec<Measurement> {
    kemar(|_, direction| direction.z.abs() < 1e-3)
}

fn assert_given_back(head: &Head, rate: u32, top_hz: f64) -> Direct {
    let direct = design(head, rate);
    for each in head.measurements() {
        let got = Pair::panned(&direct, rate, each.direction, each.distance as f32);
        let want = Pair::measured(each, head.sample_rate());
        let level = largest(got.level_errors(&want, top_hz));
        let itd = (got.itd_us() - want.itd_us()).abs();
        assert!(level <= LEVEL_DB && itd <= 10.0, "{level} dB, {itd} us at {}", each.direction);
    }
    direct
}

#[test]
fn every_measured_direction_is_given_back_by_few_filters() {
    let direct = assert_given_back(&builtin_head(), 48_000, 16_000.0);
    assert!(direct.filters(0).channels() <= 28 && direct.residual_db() <= -15.0);
    // KEMAR's ears are mirror images.
    let [left, right] = Pair::panned(&direct, 48_000, DVec3::new(0.6, 0.0, 0.8), 1.0).0;
    assert!(largest(left.iter().zip(right).map(|(left, right)| (left - right).norm())) < 1e-3);
}

#[test]
fn bands_with_other_edges_keep_their_level() {
    let head = builtin_head();
    let direct = design(&head, 48_000);
    for each in head.measurements() {
        let got = Pair::panned(&direct, 48_000, each.direction, 1.0);
        let want = Pair::measured(each, RATE);
        // In bins of 10 Hz.
        for band in [230..460, 410..700, 480..960, 750..1_250, 960..1_600] {
            let power =
                |pair: &Pair| pair.0[0][band.clone()].iter().map(|x| x.norm_sqr()).sum::<f64>();
            let error = 10.0 * (power(&got) / power(&want)).log10();
            assert!(error.abs() < 1.0, "{error} dB in {band:?} at {}", each.direction);
        }
    }
}

#[test]
fn any_rate_will_do() {
    let head = Head::new(RATE, ring()).unwrap();
    for (rate, top_hz) in [(8_000, 3_150.0), (RATE, 16_000.0), (192_000, 16_000.0)] {
        assert_given_back(&head, rate, top_hz);
    }
}

#[test]
fn a_low_residual_gives_back_the_waveform() {
    let head = Head::new(RATE, kemar(|index, _| index % 7 == 0)).unwrap();
    let request = Request { sample_rate: 48_000, residual_db: -100.0 };
    let direct = Direct::design(&head, request, &Inline).unwrap();
    for each in head.measurements().iter().step_by(5) {
        let got = Pair::panned(&direct, 48_000, each.direction, 1.0);
        let error = got.difference_db(&Pair::measured(each, RATE), RATE);
        assert!(error < -75.0, "{error} dB at {}", each.direction);
    }
}

#[test]
fn directions_that_were_left_out_are_close() {
    let is_out = |index: usize, direction: DVec3| index % 7 == 3 && direction.z > -0.6;
    let direct = design(&Head::new(RATE, kemar(|index, u| !is_out(index, u))).unwrap(), 48_000);
    let errors = |each: &Measurement| {
        let got = Pair::panned(&direct, 48_000, each.direction, 1.0);
        let (want, itd) = (Pair::measured(each, RATE), got.itd_us());
        let levels = got.level_errors(&want, 10_000.0);
        [vec![(itd - want.itd_us()).abs()], levels].concat()
    };
    let all: Vec<Vec<f64>> = kemar(is_out).iter().map(errors).collect();
    let mean = |at: usize| all.iter().map(|errors| errors[at]).sum::<f64>() / all.len() as f64;
    let (itd, worst_band) = (mean(0), largest((1..all[0].len()).map(mean)));
    println!("{itd} us, {worst_band} dB in the worst band");
    assert!(itd < 10.0 && worst_band < 1.5);
}

#[test]
fn sparse_heads_are_given_back_and_no_gap_is_louder() {
    let six = kemar(|_, direction| {
        direction.abs().max_element() > 0.9999 || direction.z < -0.6 && direction.x > 0.766
    });
    assert_eq!(six.len(), 6);
    let mut twice = kemar(|index, _| index < 60);
    twice.extend(twice.clone());
    for measurements in [ring(), six, twice, kemar(|index, _| index == 300)] {
        let direct = assert_given_back(&Head::new(RATE, measurements.clone()).unwrap(), RATE, 16e3);
        let measured: Vec<Vec<f64>> =
            measurements.iter().map(|each| Pair::measured(each, RATE).levels(16e3)).collect();
        for direction in lattice(100) {
            let levels = Pair::panned(&direct, RATE, direction, 1.0).levels(16e3);
            for (band, level) in levels.into_iter().enumerate() {
                assert!(level < largest(measured.iter().map(|each| each[band])) + LEVEL_DB);
            }
        }
    }
}

#[test]
fn a_delay_that_is_stored_apart_is_honoured_between_directions() {
    let direct = assert_given_back(&spherical_head(RADIUS, 48_000), 48_000, 16_000.0);
    let gains = &mut vec![0.0; direct.filters(0).channels().max(direct.filters(1).channels())];
    for direction in lattice(200) {
        let [left, right] = [0, 1].map(|ear| {
            let gains = &mut gains[..direct.filters(ear).channels()];
            f64::from(direct.pan(ear, direction.as_vec3(), 1.0, gains)) / 48_000.0
        });
        let woodworth = RADIUS / 343.0 * (direction.y + direction.y.asin());
        assert!((right - left - woodworth).abs() < 30e-6, "{direction}: {left} {right}");
    }
}

#[test]
fn distances_keep_their_gains_and_blend_evenly_in_nearness() {
    let near = ring().into_iter().map(|each| Measurement {
        distance: 0.35,
        taps: each.taps.clone().map(|ear| ear.iter().map(|tap| 2.0 * tap).collect()),
        // Each distance has a lead-in of its own.
        delay: [-147.0; 2],
        ..each
    });
    let direct =
        assert_given_back(&Head::new(RATE, near.chain(ring()).collect()).unwrap(), RATE, 16e3);
    let at = |distance| Pair::panned(&direct, RATE, DVec3::new(0.6, 0.8, 0.0), distance);
    for (distance, gain) in [(0.1, 2.0), (0.35, 2.0), (0.56, 1.5), (f32::INFINITY, 1.0f64)] {
        let errors = at(distance).level_errors(&at(1.4), 16e3);
        assert!(
            largest(errors.iter().map(|db| (db - 20.0 * gain.log10()).abs())) < 0.1,
            "{distance} m"
        );
    }
}

#[test]
fn a_silent_ear_is_silent_and_a_wild_delay_is_refused() {
    let mut measurements = ring();
    measurements.iter_mut().for_each(|each| each.taps[1].fill(0.0));
    let direct = design(&Head::new(RATE, measurements).unwrap(), RATE);
    let [left, right] = Pair::panned(&direct, RATE, DVec3::X, 1.0).0;
    assert!(left[100].norm() > 0.1 && right.iter().all(|bin| bin.norm() == 0.0));

    let mut measurements = ring();
    measurements[5].delay[0] = 441.0;
    let request = Request { sample_rate: RATE, residual_db: -15.0 };
    let refused = Direct::design(&Head::new(RATE, measurements).unwrap(), request, &Inline);
    assert!(matches!(refused, Err(DirectError::Head(why)) if why.contains("delayed by")));
}

use super::*;
use crate::sphere::{lattice, unit};

fn at(azimuth: f64, elevation: f64) -> DVec3 {
    unit(azimuth.to_radians(), elevation.to_radians())
}

fn vbap(layout: &str) -> Vbap {
    Vbap::new(&layout.parse().unwrap()).unwrap()
}

/// Sixty-four loudspeakers, evenly spread.
fn even() -> Vbap {
    let angles = lattice(64).map(|u| [u.y.atan2(u.x), u.z.asin()].map(f64::to_degrees));
    Vbap::new(&Layout::custom(&angles.collect::<Vec<_>>()).unwrap()).unwrap()
}

const LAYOUTS: [&str; 5] = [
    "stereo",
    "5.1",
    "7.1.4",
    "90,-90",
    "45:35,-45:35,135:35,-135:35,45:-35,-45:-35,135:-35,-135:-35",
];

#[test]
fn a_source_on_a_loudspeaker_plays_from_it_alone() {
    for vbap in LAYOUTS.map(vbap).into_iter().chain([even()]) {
        for (channel, direction) in vbap.layout().speakers() {
            for (other, gain) in vbap.gains(direction).into_iter().enumerate() {
                assert!((gain - f64::from(other == channel)).abs() < 1e-6, "{}", vbap.layout());
            }
        }
    }
}

#[test]
fn vbap_is_continuous_with_constant_power_and_does_not_allocate() {
    for vbap in LAYOUTS.map(vbap) {
        let mut gains = vec![0.0; vbap.layout().channels()];
        for direction in lattice(5_000) {
            let counted = allocation_counter::measure(|| vbap.pan(direction.as_vec3(), &mut gains));
            let beside = vbap.gains((direction + DVec3::splat(1e-3)).normalize());
            let step = gains.iter().zip(&beside).map(|(&a, b)| (f64::from(a) - b).abs());
            assert!(step.fold(0.0, f64::max) < 0.01 && counted.count_total == 0);
            assert!((Vectors::of(vbap.layout(), &beside).power - 1.0).abs() < 1e-6);
            assert!(gains.iter().all(|&gain| gain >= 0.0));
        }
    }
}

#[test]
fn a_stereo_pair_follows_the_tangent_law_and_holds_past_its_ends() {
    let pair = vbap("stereo");
    for azimuth in -30..=90 {
        let gains = pair.gains(at(azimuth.into(), 0.0));
        let law = f64::from(azimuth.min(30)).to_radians().tan() / 30f64.to_radians().tan();
        assert!(((gains[0] - gains[1]) / (gains[0] + gains[1]) - law).abs() < 1e-5, "{azimuth}");
    }
}

#[test]
fn the_velocity_vector_points_at_the_source_wherever_loudspeakers_surround_it() {
    for (vbap, lowest) in [(even(), -1.0), (vbap("7.1.4"), 0.0)] {
        for direction in lattice(2_000).filter(|direction| direction.z > lowest) {
            let vectors = Vectors::of(vbap.layout(), &vbap.gains(direction));
            assert!(vectors.velocity.normalize().distance(direction) < 1e-5);
        }
    }
}

#[test]
fn symmetric_layouts_lean_to_neither_side() {
    for vbap in LAYOUTS.map(vbap) {
        let allrad = Allrad::new(&vbap, 3);
        let laws: [&dyn Fn(DVec3) -> Vec<f64>; 2] = [&|u| vbap.gains(u), &|u| allrad.gains(u)];
        for (law, direction) in laws.iter().flat_map(|law| lattice(300).map(move |u| (law, u))) {
            let [one, other] =
                [direction, direction * MIRROR].map(|u| Vectors::of(vbap.layout(), &law(u)));
            assert!(one.energy.distance(other.energy * MIRROR) < 1e-5, "{}", vbap.layout());
        }
    }
}

#[test]
fn allrad_keeps_its_level_at_every_order() {
    for vbap in LAYOUTS.map(vbap) {
        for order in [1, 4, 7] {
            let allrad = Allrad::new(&vbap, order);
            let power = |u| allrad.gains(u).iter().map(|gain| gain * gain).sum::<f64>();
            assert!((lattice(1_000).map(power).sum::<f64>() / 1_000.0 - 1.0).abs() < 1e-3);
        }
    }
}

#[test]
fn allrad_on_an_even_layout_has_the_energy_vector_of_max_re() {
    let vbap = even();
    // The largest roots of Legendre's polynomials of degree 2, 3 and 4.
    for (order, root) in [(1, 0.577_350), (2, 0.774_597), (3, 0.861_136)] {
        let allrad = Allrad::new(&vbap, order);
        for direction in lattice(100) {
            let Vectors { power, energy, velocity } =
                Vectors::of(vbap.layout(), &allrad.gains(direction));
            assert!(energy.distance(root * direction) < 0.025, "order {order}: {energy}");
            assert!(velocity.distance(root * direction) < 0.04, "order {order}: {velocity}");
            assert!((power - 1.0).abs() < 0.05, "order {order}: {power}");
        }
    }
}

#[test]
fn flat_sound_finds_the_front_pair_and_bad_lists_are_refused() {
    let pair = |text: &str| text.parse::<Layout>().unwrap().front_pair();
    assert_eq!(pair("7.1.4"), Some([0, 1]));
    assert_eq!(pair("0,-60,60,180"), Some([2, 1]));
    assert_eq!(pair("0,90,180,270"), None);
    for (text, cause) in [
        ("7.1", "5.1, 7.1.4"),
        ("0,360", "same direction"),
        ("0,0:91", "elevation"),
        ("0,nan", "NaN"),
    ] {
        assert!(text.parse::<Layout>().unwrap_err().0.contains(cause), "{text}");
    }
}

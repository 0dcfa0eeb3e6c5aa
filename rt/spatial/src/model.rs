//! A head that needs no data: a sphere with its ears at the two ends of the y axis.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use realfft::RealFftPlanner;
use realfft::num_complex::Complex64;

use crate::decoder::default_taps;
use crate::head::{Head, Measurement};
use crate::sphere::quadrature;

/// The usual radius of a spherical head, in metres.
pub const RADIUS: f64 = 0.0875;

/// The speed of sound in the models of heads, in metres a second.
pub(crate) const SPEED_OF_SOUND: f64 = 343.0;

/// Woodworth's path to an ear, in radii beyond the path to the centre, for a distant source at
/// `angle` radians from the ear's axis: straight while the ear is in sight, then round the sphere.
pub(crate) fn woodworth(angle: f64) -> f64 {
    if angle < FRAC_PI_2 { -angle.cos() } else { angle - FRAC_PI_2 }
}

/// A sphere of that radius in metres, with Woodworth's delay and Brown and Duda's (1998) head
/// shadow: one pole and one zero, with unit gain at low frequencies, +6 dB at high ones facing the
/// ear and -20 dB at 150 degrees from it.
///
/// # Panics
/// If the sample rate is outside 8 to 192 kHz, or the radius is not positive.
pub fn spherical_head(radius: f64, sample_rate: u32) -> Head {
    let (rate, taps) = (f64::from(sample_rate), default_taps(sample_rate) / 2);
    let inverse = RealFftPlanner::new().plan_fft_inverse(taps);
    let response = |angle: f64| -> Vec<f32> {
        let treble = 1.05 + 0.95 * (angle * PI / 150f64.to_radians()).cos();
        let shadow = |bin: usize| {
            let x = TAU * bin as f64 * rate / taps as f64 * radius / (2.0 * SPEED_OF_SOUND);
            Complex64::new(1.0, treble * x) / Complex64::new(1.0, x) / taps as f64
        };
        let mut bins: Vec<Complex64> = (0..=taps / 2).map(shadow).collect();
        bins[taps / 2] = bins[taps / 2].norm().into();
        let mut time = inverse.make_output_vec();
        inverse.process(&mut bins, &mut time).expect("the lengths are the plan's");
        time.rotate_right(taps / 4);
        time.into_iter().map(|tap| tap as f32).collect()
    };
    let measurement = |(direction, _): (glam::DVec3, f64)| {
        let angles = [direction.y.acos(), (-direction.y).acos()];
        let delay = angles.map(|angle| (1.0 + woodworth(angle)) * radius / SPEED_OF_SOUND * rate);
        Measurement { direction, distance: 1.0, taps: angles.map(response), delay }
    };
    // 21 rings: symmetric from left to right, and one of them is the horizon.
    let measurements = quadrature(20).into_iter().map(measurement).collect();
    Head::new(sample_rate, measurements).expect("the model's responses are finite")
}

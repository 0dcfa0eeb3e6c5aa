//! When and where the sound that arrives now was emitted.

use glam::{DAffine3, DVec3};

use super::lane::Detour;
use crate::motion::Motion;

pub struct Flight {
    /// The time of emission.
    pub time: f64,
    pub distance: f64,
    /// From the pickup to the source.
    pub towards: DVec3,
    /// The Doppler factor of the source's own motion.
    pub stretch: f64,
}

/// Solves `time + distance(time) / c = arrival`. The distance is from the source's image at
/// `time` to the pickup at `ear`. Below the speed of sound there is exactly one root; Newton's steps
/// find it, and halving takes over where a corner in the motion misleads them.
#[inline(always)]
pub fn solve(
    source: &Motion,
    leg: &mut usize,
    image: Option<&DAffine3>,
    ear: DVec3,
    arrival: f64,
    guess: f64,
    frames_a_metre: f64,
) -> Flight {
    /// A last step under this many frames leaves an error of about 1e-6 frames.
    const CLOSE: f64 = 0.25;
    let (mut time, mut early, mut late) = (guess.min(arrival), f64::NEG_INFINITY, arrival);
    let mut tries = 0;
    loop {
        let (mut place, mut velocity) = source.position(time, leg);
        if let Some(image) = image {
            (place, velocity) = (image.transform_point3(place), image.matrix3 * velocity);
        }
        place -= ear;
        let distance = place.length();
        let nearness = if distance > 1e-9 { distance.recip() } else { 0.0 };
        let towards = if distance > 1e-9 { place * nearness } else { DVec3::X };
        let recession = towards.dot(velocity);
        // This is 1 / (1 + recession / c), in a form that need not wait for `nearness`.
        let stretch = if distance > 1e-9 {
            distance / (distance + place.dot(velocity) * frames_a_metre)
        } else {
            (1.0 + recession * frames_a_metre).recip()
        };
        let step = (arrival - time - distance * frames_a_metre) * stretch;
        tries += 1;
        if step.abs() < CLOSE || tries == 100 {
            let distance = (distance + recession * step).abs();
            let swing = (velocity - towards * recession)
                * (step * if nearness < 100.0 { nearness } else { 0.0 });
            return Flight { time: time + step, distance, towards: towards + swing, stretch };
        }
        *(if step > 0.0 { &mut early } else { &mut late }) = time;
        time += step;
        if early.is_finite() && (tries > 8 || time <= early || time > late) {
            time = 0.5 * (early + late);
        }
    }
}

/// The same along a path that bends, for an ear with a position and a velocity. It also returns the
/// Doppler factor of all but the source, and the direction in which the sound left its image.
#[inline(never)]
pub fn solve_bent(
    source: &Motion,
    leg: &mut usize,
    detour: &Detour,
    (ear, velocity): (DVec3, DVec3),
    arrival: f64,
    guess: f64,
    frames_a_metre: f64,
) -> (Flight, f64, DVec3) {
    let [now, next] = [0.0, 1.0].map(|frames| detour.bend(arrival + frames).unwrap_or_default());
    let (towards, near) = (now.last - ear).normalize_and_length();
    let (rest, image) = (now.between + near, Some(&detour.image));
    let passed = arrival - rest * frames_a_metre;
    let found = solve(source, leg, image, now.first, passed, guess, frames_a_metre);
    let towards = if near > 1e-9 { towards } else { found.towards };
    let growth = next.between - now.between + towards.dot(next.last - now.last - velocity)
        - found.towards.dot(next.first - now.first);
    let approach = (1.0 - growth * frames_a_metre).clamp(0.05, 20.0);
    (Flight { distance: found.distance + rest, towards, ..found }, approach, -found.towards)
}

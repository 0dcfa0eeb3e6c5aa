//! When and where the sound that arrives now was emitted.

use glam::{DAffine3, DVec3};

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
        let stretch = (1.0 + recession * frames_a_metre).recip();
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

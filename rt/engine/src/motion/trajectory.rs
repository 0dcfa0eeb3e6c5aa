//! Keyframed motion, as users describe it.

use std::sync::Arc;

use glam::{DQuat, DVec3, EulerRot};

use super::track::{Leg, legs_through, value_at};
use crate::Error;
use crate::error::require;

/// Which way something faces, in degrees. The turns apply in this order, each about its own axes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Orientation {
    /// Positive turns left.
    pub yaw: f64,
    /// Positive looks up.
    pub pitch: f64,
    /// Positive lowers the right ear.
    pub roll: f64,
}

impl Orientation {
    /// The rotation from its own frame to the world's.
    pub fn rotation(self) -> DQuat {
        let [yaw, pitch, roll] = [self.yaw, self.pitch, self.roll].map(f64::to_radians);
        DQuat::from_euler(EulerRot::ZYX, yaw, -pitch, roll)
    }
}

/// Where something is at one time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Keyframe {
    /// In seconds of the engine's clock.
    pub time: f64,
    /// In metres: x ahead, y left, z up.
    pub position: DVec3,
    /// Angles do not wrap, so a yaw from 0 to 720 is two whole turns.
    pub orientation: Orientation,
}

/// A path through keyframes, at rest before the first and after the last.
///
/// Two keyframes are a straight line, or a turn, at constant speed. More join with continuous
/// velocity, and no coordinate or angle overshoots. Clones share the keyframes.
#[derive(Clone, Debug, PartialEq)]
pub struct Trajectory {
    /// In seconds.
    pub(super) position: Arc<[Leg<3>]>,
    pub(super) angles: Arc<[Leg<3>]>,
}

impl Default for Trajectory {
    /// At the origin, facing along x.
    fn default() -> Self {
        Self::unchecked(&[Keyframe::default()])
    }
}

impl Trajectory {
    /// The largest coordinate, in metres. Positions are still exact to a micrometre there.
    pub const MAX_COORDINATE: f64 = 1e9;
    /// The highest speed, as a share of the speed of sound. Nearer to it, a sound is raised in
    /// pitch more than a hundred times.
    pub const MAX_MACH: f64 = 0.99;

    /// A trajectory through one or more keyframes, in order of time.
    pub fn new(keyframes: &[Keyframe]) -> Result<Self, Error> {
        require(!keyframes.is_empty(), || "a trajectory needs at least one keyframe".to_owned())?;
        for &Keyframe { time, position, orientation: Orientation { yaw, pitch, roll } } in keyframes
        {
            check_position(position)?;
            for (name, value) in [("time", time), ("yaw", yaw), ("pitch", pitch), ("roll", roll)] {
                require(value.abs() <= 1e9, || {
                    format!("{name} must be finite and within 1e9, not {value}")
                })?;
            }
        }
        for pair in keyframes.windows(2) {
            let (first, second) = (pair[0].time, pair[1].time);
            require(second - first >= 1e-9, || {
                format!(
                    "each keyframe's time must be later than the last, but {second} follows {first}"
                )
            })?;
        }
        Ok(Self::unchecked(keyframes))
    }

    /// Staying in one place.
    pub fn fixed(position: DVec3, orientation: Orientation) -> Result<Self, Error> {
        Self::new(&[Keyframe { time: 0.0, position, orientation }])
    }

    pub(crate) fn unchecked(keyframes: &[Keyframe]) -> Self {
        let legs = |value: fn(&Keyframe) -> [f64; 3]| {
            legs_through(&keyframes.iter().map(|key| (key.time, value(key))).collect::<Vec<_>>())
                .into()
        };
        let angles = legs(|Keyframe { orientation: to, .. }| [to.yaw, to.pitch, to.roll]);
        Self { position: legs(|key| key.position.to_array()), angles }
    }

    /// The position at a time in seconds.
    pub fn position(&self, time: f64) -> DVec3 {
        value_at(&self.position, time).into()
    }

    /// The orientation at a time in seconds.
    pub fn orientation(&self, time: f64) -> Orientation {
        let [yaw, pitch, roll] = value_at(&self.angles, time);
        Orientation { yaw, pitch, roll }
    }

    /// The corners of a box that it never leaves.
    pub fn bounds(&self) -> [DVec3; 2] {
        let points = self.position.iter().map(|leg| DVec3::from(leg.terms[0]));
        points.fold([DVec3::INFINITY, DVec3::NEG_INFINITY], |[low, high], point| {
            [low.min(point), high.max(point)]
        })
    }

    /// Its highest speed, in metres a second.
    pub fn top_speed(&self) -> f64 {
        self.position
            .array_windows()
            .fold(0.0, |most, [leg, next]| speed_above(most, leg, next.start).unwrap_or(most))
    }

    /// Refuses a trajectory that reaches [`Self::MAX_MACH`] anywhere between its keyframes.
    pub fn check_speed(&self, speed_of_sound: f64) -> Result<(), Error> {
        for [leg, Leg { start: end, .. }] in self.position.array_windows() {
            if let Some(speed) = speed_above(Self::MAX_MACH * speed_of_sound, leg, *end) {
                return Err(Error::Invalid(format!(
                    "the trajectory reaches a speed of {speed:.1} m/s between {} and {end} s; it must stay under {} of the speed of sound, {speed_of_sound:.1} m/s",
                    leg.start,
                    Self::MAX_MACH
                )));
            }
        }
        Ok(())
    }
}

/// A leg's highest speed up to the time `end`, unless it stays under `limit`.
fn speed_above(limit: f64, leg: &Leg<3>, end: f64) -> Option<f64> {
    // Velocity is a parabola over a leg, so this many samples find its peak within 0.1 %.
    const SAMPLES: u32 = 64;
    let velocity = |share: f64| DVec3::from(leg.at(leg.start + (end - leg.start) * share).1);
    let (first, last) = (velocity(0.0), velocity(1.0));
    // The parabola lies within its Bezier control points, which settles most legs.
    let controls = [first, 2.0 * velocity(0.5) - first.midpoint(last), last];
    if controls.iter().all(|control| control.length() < limit) {
        return None;
    }
    let speeds = (0..=SAMPLES).map(|n| velocity(f64::from(n) / f64::from(SAMPLES)).length());
    Some(speeds.fold(0.0, f64::max)).filter(|&speed| speed >= limit)
}

pub fn check_position(position: DVec3) -> Result<(), Error> {
    require(position.abs().cmple(DVec3::splat(Trajectory::MAX_COORDINATE)).all(), || {
        format!("a position must be finite and within 1e9 m of the origin, not {position}")
    })
}

#[cfg(test)]
mod tests {
    use pinna_dsp::random::Random;

    use super::*;

    #[test]
    fn turns_follow_the_conventions() {
        let turn = |yaw, pitch, roll, axis| Orientation { yaw, pitch, roll }.rotation() * axis;
        assert!(turn(90.0, 0.0, 0.0, DVec3::X).abs_diff_eq(DVec3::Y, 1e-12));
        assert!(turn(90.0, 90.0, 0.0, DVec3::X).abs_diff_eq(DVec3::Z, 1e-12));
        assert!(turn(90.0, 0.0, 90.0, -DVec3::Y).abs_diff_eq(-DVec3::Z, 1e-12));
    }

    #[test]
    fn two_keyframes_are_a_line_with_a_rest_at_either_end() {
        let key =
            |time, x| Keyframe { time, position: DVec3::new(x, 1.0, -x), ..Default::default() };
        let line = Trajectory::new(&[key(1.0, 2.0), key(3.0, 10.0)]).unwrap();
        for (time, x) in [(-5.0, 2.0), (1.5, 4.0), (2.75, 9.0), (9.0, 10.0)] {
            assert!(line.position(time).abs_diff_eq(key(0.0, x).position, 1e-12));
        }
        assert!(line.check_speed(5.8).is_ok() && line.check_speed(5.6).is_err());
        assert!(Trajectory::new(&[key(1.0, 0.0), key(1.0, 1.0)]).is_err());
    }

    #[test]
    fn more_keyframes_join_smoothly_and_never_overshoot() {
        let mut random = Random::new(1);
        for _ in 0..100 {
            let mut time = 0.0;
            let mut key = || {
                time += random.uniform(0.05, 2.0);
                let position = DVec3::from([(); 3].map(|()| random.uniform(-3.0, 3.0).round()));
                Keyframe { time, position, ..Default::default() }
            };
            let keys = [(); 7].map(|()| key());
            let path = Trajectory::new(&keys).unwrap();
            let pace = |n: u32| {
                let [from, to] = [n, n + 1].map(|n| path.position(time * f64::from(n) / 4e3));
                from.distance(to) * 4e3 / time
            };
            let top = (0..4_000).map(pace).fold(0.0, f64::max);
            assert!((path.top_speed() / top - 1.0).abs() < 0.01, "{top}");
            assert!(path.check_speed(1.03 * top).is_ok() && path.check_speed(top).is_err());
            for (index, pair) in keys.windows(2).enumerate() {
                let [a, b] = [pair[0].position, pair[1].position];
                assert!(path.position(pair[1].time).abs_diff_eq(b, 1e-12));
                for n in 0..20 {
                    let at = path.position(
                        pair[0].time + (pair[1].time - pair[0].time) * f64::from(n) / 20.0,
                    );
                    assert!(at.clamp(a.min(b), a.max(b)).abs_diff_eq(at, 1e-12));
                }
                let velocity = |step: f64| (path.position(pair[0].time + step) - a) / step;
                assert!(index == 0 || velocity(1e-8).abs_diff_eq(velocity(-1e-8), 1e-3));
            }
        }
    }
}

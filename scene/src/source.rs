//! The `[[source]]` tables: where and when each sound is played.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pinna_engine::{
    At, BusId, Controller, DVec3, FADE_SECONDS, Falloff, Placement, Play, Point, Rehearsal,
    Trajectory, Voice,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::assets::Setting;
use crate::error::{unused, within};
use crate::gain::ramps;
use crate::sound::Loaded;
use crate::value::{LATEST, gain, seconds};
use crate::{Impact, Key, Numbers, SceneError, SignalKind, Wind, motion};

/// A `[[source]]` table.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    /// What to call it.
    pub name: Option<String>,
    /// The audio file that it plays.
    pub file: Option<PathBuf>,
    /// An asset id, or the name of a sound, instead of a file.
    pub asset: Option<String>,
    /// The name of an event, instead of a file.
    pub event: Option<String>,
    /// When the event is triggered, in seconds after `start`; by default, once, at 0.
    pub triggers: Option<Numbers>,
    /// The variables of the event's switches and blends.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub set: BTreeMap<String, Setting>,
    /// Whether its audio is read as it plays; by default, if it is long.
    pub stream: Option<bool>,
    /// A built-in signal, instead of a file.
    pub signal: Option<SignalKind>,
    /// A tone's frequency in Hz, or a sweep's first and last.
    pub frequency: Option<Numbers>,
    /// A signal's length in seconds.
    pub duration: Option<f64>,
    /// The settings of an impact.
    pub impact: Option<Impact>,
    /// The settings of a wind.
    pub wind: Option<Wind>,

    /// Its level.
    pub gain_db: f64,
    /// When it starts, in seconds.
    pub start: f64,
    /// When it has stopped, in seconds.
    pub stop: Option<f64>,
    /// The seconds over which it rises from silence.
    pub fade_in: Option<f64>,
    /// The seconds over which it falls to silence, at its stop or its end.
    pub fade_out: Option<f64>,
    /// Whether it repeats.
    #[serde(rename = "loop")]
    pub looping: bool,
    /// The ratio by which it is faster and higher.
    pub speed: Option<f64>,
    /// What happens to it later.
    pub changes: Vec<Change>,
    /// Higher outranks lower under the voice cap.
    pub priority: i32,
    /// The name of the bus that it plays on; by default, the master.
    pub bus: Option<String>,
    /// The level at which it excites a reverb.
    pub reverb_db: Option<f64>,

    /// In metres.
    pub position: Option<[f64; 3]>,
    /// Keyframes, in order of time.
    pub trajectory: Option<Vec<Key>>,
    /// Instead of a position: straight to left and right, from -1 to 1.
    pub pan: Option<f64>,
    /// Instead of a position: its file is an AmbiX field, all around.
    pub ambix: bool,
    /// Which way it faces, in degrees.
    pub yaw: Option<f64>,
    /// Which way it faces, in degrees.
    pub pitch: Option<f64>,
    /// Which way it faces, in degrees.
    pub roll: Option<f64>,
    /// For each band: 0 is omnidirectional, 0.5 a cardioid and 1 a figure of eight.
    pub directivity: Option<Numbers>,
    /// The width in degrees of the cone that it seems to fill.
    pub spread: Option<f64>,
    /// How its level falls with distance.
    pub falloff: Option<FalloffKind>,
    /// Nearer than this many metres, it gets no louder.
    pub min_distance: Option<f64>,
    /// Where a linear falloff reaches silence, in metres.
    pub max_distance: Option<f64>,
    /// The power of the distance in an exponential falloff.
    pub exponent: Option<f64>,
}

/// How a source's level falls with the distance r.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FalloffKind {
    /// 1 / r.
    Inverse,
    /// In a straight line, from 1 at `min_distance` to 0 at `max_distance`.
    Linear,
    /// 1 / r^`exponent`.
    Exponential,
}

/// Something that happens to a source while it plays.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Change {
    /// In seconds of the scene.
    pub time: f64,
    /// A new level.
    pub gain_db: Option<f64>,
    /// The seconds that the new level takes; by default, 0.01.
    pub fade: Option<f64>,
    /// A new speed.
    pub speed: Option<f64>,
    /// Pauses or resumes it.
    pub paused: Option<bool>,
}

/// A source that is playing.
pub struct Playing {
    pub voice: Voice,
    /// When its last sound is emitted, in seconds; infinite if never.
    pub end: f64,
    /// Where that is, if it has a position.
    pub last_position: Option<DVec3>,
}

const SPEEDS: std::ops::RangeInclusive<f64> = 0.0625..=16.0;

impl Source {
    /// Checks where it is.
    pub(crate) fn placement(&self, speed_of_sound: f64) -> Result<Placement, SceneError> {
        let Self { position, yaw, pitch, roll, .. } = *self;
        let (rest, keys) =
            (Key { time: 0.0, position, yaw, pitch, roll }, self.trajectory.as_deref());
        let of_a_point = [
            ("position", position.is_some()),
            ("trajectory", keys.is_some()),
            ("directivity", self.directivity.is_some()),
            ("spread", self.spread.is_some()),
            ("falloff", self.falloff.is_some()),
            ("min_distance", self.min_distance.is_some()),
            ("max_distance", self.max_distance.is_some()),
            ("exponent", self.exponent.is_some()),
        ];
        if let Some(pan) = self.pan {
            let turns = [
                ("ambix", self.ambix),
                ("yaw", yaw.is_some()),
                ("pitch", pitch.is_some()),
                ("roll", roll.is_some()),
            ];
            unused(&[&of_a_point[..], &turns].concat(), "on a source with a `pan`")?;
            return Ok(Placement::Flat { pan: within("pan", pan, -1.0..=1.0)? });
        }
        let trajectory = motion::trajectory(rest, keys, speed_of_sound)?;
        if self.ambix {
            unused(&of_a_point, "on an `ambix` source, which is all around")?;
            return Ok(Placement::Field(trajectory.orientation(0.0)));
        }
        if position.or(keys.and_then(|keys| keys[0].position)).is_none() {
            let message = "needs a `position`, or a `trajectory` that starts with one; `pan = 0` plays it straight to left and right, and `ambix = true` all around";
            return Err(SceneError::new("", message));
        }
        if self.directivity.is_none() {
            unused(
                &[("pitch", pitch.is_some())],
                "without a `directivity`, since it is an angle (`speed` changes how high it sounds)",
            )?;
        }
        let mut point = Point::new(trajectory);
        point.min_distance =
            within("min_distance", self.min_distance.unwrap_or(point.min_distance), 1e-3..=1e6)?;
        point.spread = within("spread", self.spread.unwrap_or(0.0), 0.0..=360.0)?;
        if let Some(directivity) = &self.directivity {
            point.directivity = directivity.bands("directivity", 0.0..=1.0)?;
        }
        point.falloff = match (
            self.falloff.unwrap_or(FalloffKind::Inverse),
            self.max_distance,
            self.exponent,
        ) {
            (FalloffKind::Inverse, None, None) => Falloff::Inverse,
            (FalloffKind::Linear, Some(far), None) => Falloff::Linear {
                max_distance: within("max_distance", far, 1.001 * point.min_distance..=1e9)?,
            },
            (FalloffKind::Exponential, None, Some(exponent)) => {
                Falloff::Exponential { exponent: within("exponent", exponent, 0.0..=4.0)? }
            }
            _ => {
                let message = "\"linear\" needs a `max_distance`, \"exponential\" an `exponent`, and \"inverse\" neither";
                return Err(SceneError::new("falloff", message));
            }
        };
        Ok(Placement::Point(point))
    }

    /// The lowest ratio by which its sound is ever sped up, Doppler included, for a listener who
    /// goes no faster than the Mach number `listener`.
    pub(crate) fn slowest(&self, placement: &Placement, listener: f64, speed_of_sound: f64) -> f64 {
        let speeds = self.changes.iter().filter_map(|change| change.speed);
        let slowest = speeds.fold(self.speed.unwrap_or(1.0), f64::min);
        let Placement::Point(point) = placement else { return slowest };
        slowest * (1.0 - listener) / (1.0 + point.trajectory.top_speed() / speed_of_sound)
    }

    /// Starts it, and schedules all that happens to it.
    pub(crate) fn play(
        &self,
        controller: &Controller,
        loaded: Loaded,
        placement: Placement,
        bus: BusId,
        scene_end: Option<f64>,
    ) -> Result<Playing, SceneError> {
        let (gains, start) = (self.gains()?, self.start);
        let speed = within("speed", self.speed.unwrap_or(1.0), SPEEDS)?;
        let trajectory = if let Placement::Point(point) = &placement {
            Some(point.trajectory.clone())
        } else {
            None
        };
        let play = Play {
            placement,
            start: At::Seconds(start),
            paused: false,
            looping: loaded.looping,
            gain: gains.at(start),
            pitch: speed,
            priority: self.priority,
            bus,
            reverb_send: self.reverb_db.map(|db| gain("reverb_db", db)).transpose()?,
        };
        let ringing = loaded.sound.ring_seconds(controller.sample_rate());
        let voice = controller.play(loaded.sound, play)?;
        for (time, fade, gain) in ramps(gains.points()) {
            voice.fade_to(gain, fade, At::Seconds(time))?;
        }

        let length = loaded.seconds.filter(|_| !loaded.looping).unwrap_or(f64::INFINITY);
        let mut rehearsal = Rehearsal::new(start, length, speed);
        for (index, change) in self.changes.iter().enumerate() {
            let applied = change.apply(&voice, &mut rehearsal);
            applied.map_err(|error| error.inside(format_args!("changes[{index}]")))?;
        }
        let stop = self.stop.map(|stop| within("stop", stop, start..=LATEST)).transpose()?;
        let end = rehearsal.end().min(stop.unwrap_or(f64::INFINITY));
        if let Some(fade) = self.fade_out {
            let end = end.min(scene_end.unwrap_or(end).max(start));
            if end.is_infinite() {
                return Err(SceneError::new(
                    "fade_out",
                    "needs a `stop`, since the source never ends",
                ));
            }
            // The end is found by search, so a fade of the whole sound may be a hair too long.
            if seconds("fade_out", fade)? > end - start + 1e-6 {
                return Err(SceneError::new(
                    "fade_out",
                    format!("is longer than the source, which sounds from {start} to {end:.6} s"),
                ));
            }
            // A scene ends at the listener, so the last that is heard of it left the source earlier.
            let heard = scene_end.zip(trajectory.as_ref());
            let end = heard.map_or(end, |(last, way)| end.min(left_at(controller, way, last)));
            let from = (end - fade).max(start);
            voice.fade_out((end - from).max(0.0), At::Seconds(from))?;
        } else if let Some(stop) = stop.filter(|&stop| stop == end) {
            voice.stop(At::Seconds((stop - FADE_SECONDS).max(start)))?;
        }
        let last_position =
            trajectory.map(|trajectory| trajectory.position(end.min(f64::MAX.cbrt())));
        Ok(Playing { voice, end: end + ringing / rehearsal.slowest(), last_position })
    }
}

/// The time at which the sound that reaches the listener at `arrival` left a source.
fn left_at(controller: &Controller, source: &Trajectory, arrival: f64) -> f64 {
    /// Each step leaves the source's Mach number of the error.
    const STEPS: usize = 32;
    let (ear, speed) = (controller.listener(arrival).position, controller.speed_of_sound());
    (0..STEPS).fold(arrival, |time, _| arrival - source.position(time).distance(ear) / speed)
}

impl Change {
    /// Schedules all of it but the gain.
    fn apply(&self, voice: &Voice, rehearsal: &mut Rehearsal) -> Result<(), SceneError> {
        let (time, at) = (self.time, At::Seconds(self.time));
        let speed = self.speed.map(|speed| within("speed", speed, SPEEDS)).transpose()?;

        if let Some(speed) = speed {
            voice.set_pitch(speed, at)?;
            rehearsal.set_pitch(speed, time);
        }
        if let Some(paused) = self.paused {
            if paused { voice.pause(at) } else { voice.resume(at) }?;
            rehearsal.set_paused(paused, time);
        }
        Ok(())
    }
}

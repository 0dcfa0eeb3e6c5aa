//! One generation of a voice, as the renderer holds it.

use glam::DVec3;

use pinna_dsp::Bands;
use pinna_dsp::tape::Reader;
use pinna_spatial::harmonics::{MAX_ORDER, order_of};

use super::emission::{Emission, Ramp, Start};
use super::generated::RingSize;
use super::lane::Lane;
use super::layout::Layout;
use super::reroute::Reroute;
use super::signal::{Channel, Signal};
use super::world::World;

use crate::error::require;
use crate::history::Allowance;
use crate::motion::{Aim, Motion, Steering};
use crate::{Error, Falloff, Path, Placement, Play, Sound, Trajectory};

pub struct Player {
    pub slot: usize,
    pub bus: usize,
    pub priority: i32,
    pub emitter: Emitter,
    pub lanes: Vec<Lane>,
    /// Its fade between real and virtual at the start of the next cell, and where that is going.
    pub presence: f32,
    pub is_wanted: bool,
    /// Whether its end has been reported.
    pub has_ended: bool,
    pub(super) is_point: bool,
    pub(super) has_detours: bool,
    pub(super) longest_path: f32,
    pub(super) reroutes: Option<Box<Reroute>>,
    pub leg: usize,
}

/// What all of a voice's lanes read.
pub struct Emitter {
    pub signal: Signal,
    pub emission: Emission,
    pub motion: Motion,
    pub radiation: Radiation,
    pub pan: Ramp,
}

pub struct Radiation {
    pub falloff: Falloff,
    pub min_distance: f64,
    pub reverb_rolloff: f64,
    pub directivity: Option<Bands>,
    /// The weight of each ambisonic order.
    pub orders: [f32; MAX_ORDER + 1],
    /// How closely a panner's copies gather round the source's direction, from 0 to 1.
    pub crowding: f32,
}

/// The controller's side of a [`Player`].
pub struct Remote {
    pub slot: usize,
    pub emission: Allowance,
    pub steering: Steering,
    pub layout: Layout,
    /// The size of a generated sound's rings.
    pub rings: Option<RingSize>,
}

impl Emitter {
    /// The gains of a flat voice's channel to left and right.
    pub fn sides(&self, channel: Channel, time: f64) -> [f32; 2] {
        let pan = self.pan.at(time) as f32;
        // Each side is a sine, so that it is exactly 0 at the far end.
        let [left, right] =
            [1.0 - pan, 1.0 + pan].map(|side| (side * std::f32::consts::FRAC_PI_4).sin());
        let balance =
            |side: f32, is_near: bool| if is_near { 1.0 } else { side * std::f32::consts::SQRT_2 };
        match (self.signal.tapes(), channel) {
            (2, Channel::One(0)) => [balance(left, pan <= 0.0), 0.0],
            (2, _) => [0.0, balance(right, pan >= 0.0)],
            _ => [left, right],
        }
    }

    /// Makes sure that a generated sound has been made for the cell that ends at `end`.
    #[inline]
    pub fn generate(&mut self, end: f64) {
        if let Signal::Generated(sound) = &mut self.signal {
            // A read looks past its cell, and a panner may be early.
            sound.make(self.emission.at(end + 2.0 * Reader::MARGIN as f64).position);
            self.emission.length = self.signal.length();
        }
    }
}

impl Player {
    /// `play` is checked, `start` is its frame and `now` the engine's, and `listener` a box that holds the listener.
    pub fn new(
        world: &World,
        sound: &Sound,
        play: &Play,
        [now, start]: [f64; 2],
        aim: Aim,
        listener: [DVec3; 2],
    ) -> Result<(Box<Self>, Remote), Error> {
        let mut radiation = Radiation {
            falloff: Falloff::Inverse,
            min_distance: 1.0,
            reverb_rolloff: 0.0,
            directivity: None,
            orders: [1.0; MAX_ORDER + 1],
            crowding: 1.0,
        };
        let (mut pan, mut has_detours, mut longest_path) = (0.0, false, 0.0);
        let trajectory = match &play.placement {
            Placement::Flat { pan: asked } => {
                pan = *asked;
                Trajectory::default()
            }
            Placement::Field(orientation) => Trajectory::fixed(DVec3::ZERO, *orientation)?,
            Placement::Point(point) => {
                (radiation.falloff, radiation.min_distance) = (point.falloff, point.min_distance);
                radiation.directivity =
                    Some(point.directivity).filter(|p| p.uniform() != Some(0.0));
                (radiation.orders, radiation.reverb_rolloff) =
                    (cone_weights(point.spread), point.reverb_rolloff);

                (has_detours, longest_path) = (point.paths != [Path::DIRECT], point.longest_path);
                Path::check_pickups(&point.paths, world.pickups.len())?;
                require(point.outlet.is_none_or(|outlet| outlet < world.outlets), || {
                    format!("this engine has {} `outlets`, counted from 0", world.outlets)
                })?;
                point.trajectory.clone()
            }
        };

        sound.check_looping(play.looping)?;
        let wait = if play.paused { 0.0 } else { start - now };
        let signal = sound.open(
            world.sample_rate as u32,
            [wait, longest_delay(world, play, aim, listener)],
            play.pitch,
        )?;
        let rings = if let Signal::Generated(sound) = &signal { Some(sound.planned) } else { None };
        match (&play.placement, signal.field()) {
            (Placement::Field(_), Some(clip)) => {
                radiation.orders[order_of(clip.channels() - 1) + 1..].fill(0.0)
            }
            (Placement::Point(_), _) | (Placement::Flat { .. }, None) => {}
            _ => {
                return Err(Error::Invalid(
                    "a field is placed as a field or a point, and only an AmbiX clip is a field"
                        .to_owned(),
                ));
            }
        }

        let (layout, lanes) = Layout::new(world, play, &signal);
        radiation.crowding = layout.crowding(radiation.orders[1]);
        let speed = play.pitch * sound.rate_ratio(world.sample_rate);
        let start = Start {
            time: start,
            paused: play.paused,
            looping: play.looping,
            gain: play.gain,
            speed,
        };
        let (emission, allowance) = Emission::new(start, signal.length());
        let (motion, steering) = Motion::new(&trajectory, aim, world.sample_rate as u32);
        let player = Self {
            slot: 0,
            bus: play.bus.index(),
            priority: play.priority,
            emitter: Emitter { signal, emission, motion, radiation, pan: Ramp::hold(pan) },
            lanes,
            presence: 0.0,
            is_wanted: false,
            has_ended: false,
            is_point: matches!(play.placement, Placement::Point(_)),
            has_detours,
            longest_path: longest_path as f32,
            reroutes: None,
            leg: 0,
        };
        Ok((Box::new(player), Remote { slot: 0, emission: allowance, steering, layout, rings }))
    }
}

/// The weight of each order for sound that fills a cone evenly: the mean of each Legendre
/// polynomial over the cone.
fn cone_weights(spread_degrees: f64) -> [f32; MAX_ORDER + 1] {
    let x = (spread_degrees / 2.0).to_radians().cos();
    // The mean is (1 + x) P'(x) / (n (n + 1)), and P' follows its own recurrence.
    let (mut slope, mut before) = (0.0, 0.0);
    std::array::from_fn(|order| {
        let n = order as f64;
        let next =
            if order < 2 { n } else { ((2.0 * n - 1.0) * x * slope - n * before) / (n - 1.0) };
        (slope, before) = (next, slope);
        if order == 0 { 1.0 } else { ((1.0 + x) * slope / (n * (n + 1.0))) as f32 }
    })
}

/// A bound on the frames that a voice's sound takes to a listener within a box, by any path.
pub fn longest_delay(world: &World, play: &Play, aim: Aim, listener: [DVec3; 2]) -> f64 {
    let Placement::Point(point) = &play.placement else { return world.radius };
    let (source, centre) =
        (aim.bounds(&point.trajectory), |[low, high]: [DVec3; 2]| low.midpoint(high));
    let radii = 0.5 * (source[0].distance(source[1]) + listener[0].distance(listener[1]));
    let length = |path: &Path| path.length(centre(source), centre(listener));
    let longest = point.paths.iter().chain([&Path::DIRECT]).map(length).fold(0.0, f64::max);
    (longest + radii).max(point.longest_path) * world.frames_a_metre + world.radius
}

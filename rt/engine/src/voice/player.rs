//! One generation of a voice, as the renderer holds it.

use glam::DVec3;
use pinna_dsp::lanes::CELL;
use pinna_dsp::tape::Reader;
use pinna_dsp::{Bands, Fault};
use pinna_spatial::harmonics::{MAX_ORDER, order_of};

use super::emission::{Emission, Ramp, Start};
use super::lane::{Lane, Route};
use super::layout::Layout;
use super::signal::{Channel, Signal};
use super::world::{Pose, World};

use crate::history::Allowance;
use crate::motion::{Aim, LIVE_MACH, Motion, Steering};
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
    is_point: bool,
    has_detours: bool,
    leg: usize,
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
}

/// How a voice ends by itself.
pub enum Ending {
    Completed,
    /// With the node's own fault, or with none if its samples were not finite.
    Failed(Option<Fault>),
}

/// What a look at a voice finds.
pub enum Survey {
    /// Nothing is in flight, and nothing more will be emitted.
    Over,
    /// Nothing is in flight, nor will be before the next look.
    Silent,
    /// It sounds at this gain, which is 0 out of earshot.
    Audible(f32),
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
        if let Signal::Stream(stream) = &mut self.signal {
            // A read looks past its cell, and a panner may be early.
            stream.make(self.emission.at(end + 2.0 * Reader::MARGIN as f64).position);
            self.emission.length = self.signal.length();
        }
    }
}

impl Player {
    /// `play` is checked, `start` is its frame, and `listener` a box that holds the listener.
    pub fn new(
        world: &World,
        sound: &Sound,
        play: &Play,
        start: f64,
        aim: Aim,
        listener: [DVec3; 2],
    ) -> Result<(Box<Self>, Remote), Error> {
        let mut radiation = Radiation {
            falloff: Falloff::Inverse,
            min_distance: 1.0,
            directivity: None,
            orders: [1.0; MAX_ORDER + 1],
            crowding: 1.0,
        };
        let (mut pan, mut farthest, mut has_detours) = (0.0, 0.0, false);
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
                radiation.orders = cone_weights(point.spread);
                let source = aim.bounds(&point.trajectory);
                farthest = longest(&point.paths, source, listener);
                has_detours = point.paths != [Path::DIRECT];
                point.trajectory.clone()
            }
        };
        let in_flight = (farthest * world.frames_a_metre + world.radius) * play.pitch;
        sound.check_looping(play.looping)?;
        let signal = sound.open(world.sample_rate as u32, in_flight)?;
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
            leg: 0,
        };
        Ok((Box::new(player), Remote { slot: 0, emission: allowance, steering, layout }))
    }

    /// Takes new lanes, which go on from the old ones with the same keys, and leaves the old ones
    /// in their place. Their gains set out from what they are now.
    pub fn reroute(&mut self, lanes: &mut Vec<Lane>, now: f64) {
        let is_running = self.lanes.iter().any(|lane| lane.edge.is_some());
        for new in lanes.iter_mut() {
            let found = self.lanes.binary_search_by_key(&new.key, |old| old.key);
            let mut old = found.ok().map(|index| &mut self.lanes[index]);
            if let Route::Point { detour: Some(detour), .. } = &mut new.route {
                detour.blend = detour.blend.no_sooner_than(now);
                detour.from = match old.as_ref().map(|old| &old.route) {
                    Some(Route::Point { detour: Some(old), .. }) => old.gains(now),
                    Some(_) => Bands::splat(1.0),
                    None => Bands::splat(0.0),
                };
            }
            if let Some(old) = &mut old {
                (new.edge, new.leg, new.air) = (old.edge, old.leg, old.air);
                std::mem::swap(&mut new.panned, &mut old.panned);
                if old.colour.is_some() {
                    std::mem::swap(&mut new.colour, &mut old.colour);
                }
            }
            new.joins_late = is_running && old.is_none();
        }
        std::mem::swap(&mut self.lanes, lanes);
        self.has_detours = true;
    }

    /// Checks for its end after the cell that ends at `end`. Returns the frame of the next check.
    pub fn attend(&mut self, end: f64) -> (f64, Option<Ending>) {
        self.emitter.generate(end);
        let Emitter { signal, emission, .. } = &mut self.emitter;
        let is_new = !self.has_ended && emission.has_completed(end);
        self.has_ended |= is_new;
        match signal {
            Signal::Stream(stream) if is_new && stream.failed => {
                (end, Some(Ending::Failed(stream.fault.take())))
            }
            Signal::Stream(_) => (end, is_new.then_some(Ending::Completed)),
            Signal::Clip(_) if self.has_ended => {
                (f64::INFINITY, is_new.then_some(Ending::Completed))
            }
            Signal::Clip(_) => (emission.earliest_completion(end), None),
        }
    }

    /// Looks at the voice, and forgets what no path can read any more. The next look is within
    /// `ahead` frames.
    pub fn survey(&mut self, world: &World, pose: &Pose, ahead: f64, is_rendered: bool) -> Survey {
        /// Filters ring for less than this many seconds.
        const RINGING: f64 = 0.05;
        let (now, Emitter { signal, emission, motion, radiation, .. }) =
            (pose.time, &mut self.emitter);
        let (mut loudest, mut farthest) = (1.0, 0.0);
        if self.is_point {
            let position = motion.position(now, &mut self.leg).0;
            let gain = |distance| radiation.falloff.gain(distance, radiation.min_distance);
            farthest = position.distance(pose.centre.0);
            loudest = if self.has_detours { 0.0 } else { gain(farthest) };
            for lane in if self.has_detours { &self.lanes[..] } else { &[] } {
                if let Route::Point { detour: Some(detour), .. } = &lane.route {
                    let distance = detour.image.transform_point3(position).distance(pose.centre.0);
                    let most =
                        detour.to.0.into_iter().chain(detour.gains(now).0).fold(0.0, f64::max);
                    (loudest, farthest) =
                        (loudest.max(most * gain(distance)), farthest.max(distance));
                }
            }
        }
        let delay = farthest * world.frames_a_metre + world.radius;
        // Without lanes to ask, assume that the source has come in as fast as it may.
        let mut oldest = now - delay / (1.0 - LIVE_MACH);
        if is_rendered {
            let times = self.lanes.iter().map(|lane| lane.edge.map_or(oldest, |edge| edge.time));
            oldest = times.fold(now - delay, f64::min);
        }
        let (horizon, ring) = (oldest - RINGING * world.sample_rate, signal.lead() as f64);
        if emission.is_over(horizon, ring) && (self.has_ended || !emission.has_completed(now)) {
            return Survey::Over;
        }
        // A path that is added later may be longer than any now.
        let forgotten = horizon - 0.25 * world.sample_rate;
        emission.prune(forgotten);
        motion.prune(forgotten);
        let soon = now + ahead + world.radius + CELL as f64;
        if emission.peak(horizon, soon, ring) == 0.0 {
            return Survey::Silent;
        }
        let gain = if emission.is_over(now - delay, ring) {
            0.0
        } else {
            emission.peak(now - delay, soon, ring)
        };
        let least = if loudest > 0.0 { f32::MIN_POSITIVE } else { 0.0 };
        Survey::Audible(((gain * loudest) as f32).max(least))
    }

    /// The (channels, samples) of larger rings, if a generated sound is about to need them.
    pub fn wants_rings(&mut self, world: &World, pose: &Pose) -> Option<(usize, usize)> {
        let Emitter { signal: Signal::Stream(stream), emission, motion, .. } = &mut self.emitter
        else {
            return None;
        };
        let distance = motion.position(pose.time, &mut self.leg).0.distance(pose.centre.0);
        let direct = pose.time - f64::from(self.is_point) * distance * world.frames_a_metre;
        let times = self.lanes.iter().filter_map(|lane| lane.edge).map(|edge| edge.time);
        stream.wants_rings(emission.at(times.fold(direct, f64::min) - world.radius).position)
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

/// A bound on the length of any path between two boxes.
fn longest(paths: &[Path], source: [DVec3; 2], listener: [DVec3; 2]) -> f64 {
    let centre = |[low, high]: [DVec3; 2]| low.midpoint(high);
    let radii = 0.5 * (source[0].distance(source[1]) + listener[0].distance(listener[1]));
    let length =
        |path: &Path| path.image.transform_point3(centre(source)).distance(centre(listener));
    paths.iter().chain([&Path::DIRECT]).map(length).fold(0.0, f64::max) + radii
}

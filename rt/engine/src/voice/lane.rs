//! One reading of a voice: a channel of its signal, along one path, to one pickup.

use glam::{DAffine3, DVec3, Vec3};
use pinna_acoustics::blocking::Bend;
use pinna_dsp::Bands;
use pinna_dsp::bands::SHELVES;
use pinna_dsp::lanes::{CELL, Tile};
use pinna_dsp::tape::Sweep;

use super::emission::{Playhead, Ramp};
use super::flight;
use super::player::{Emitter, Radiation};
use super::signal::Channel;
use super::world::{Pose, World};
use crate::{Falloff, Panner, Receiver};

/// The cascades that an equaliser's shelves fill.
pub const COLOUR_CASCADES: usize = SHELVES.div_ceil(3);

/// Names a lane from one list of paths to the next: (path, pickup, copy).
pub type Key = (u64, usize, usize);

pub struct Lane {
    pub key: Key,
    pub channel: Channel,
    pub route: Route,
    /// The share of the voice that the pickup gets, and the share that the reverb send gets.
    pub shares: [f32; 2],
    /// The lane at the start of the next cell, if it was rendered in the last one.
    pub edge: Option<Edge>,
    /// Whether it was added to a voice that is being heard, and so must start from silence.
    pub joins_late: bool,
    pub leg: usize,
    /// A panner's gains at `edge`, padded to whole tiles.
    pub panned: Box<[f32]>,
    /// The memory of the air's two cascades.
    pub air: [Tile; 2],
    pub colour: Option<Box<Colour>>,
}

pub enum Route {
    /// To left and right.
    Flat,
    /// A plane wave from this direction in the voice's frame.
    Wave(DVec3),
    /// From a point. `scatter` is this copy's direction if the source were spread all around.
    Point { detour: Option<Box<Detour>>, scatter: Option<Vec3> },
    /// To this outlet, as it is emitted.
    Outlet(usize),
}

/// What sets a path apart from the plain direct one.
pub struct Detour {
    pub image: DAffine3,
    /// Where it bends at either end of the blend.
    pub bends: Option<[Bend; 2]>,
    pub from: Bands,
    pub to: Bands,
    /// From 0 to 1, in the time of arrival.
    pub blend: Ramp,
}

impl Detour {
    pub fn bend(&self, time: f64) -> Option<Bend> {
        let ([from, to], share) = (self.bends.as_ref()?, self.blend.at(time));
        Some(Bend {
            first: from.first.lerp(to.first, share),
            last: from.last.lerp(to.last, share),
            between: from.between + share * (to.between - from.between),
        })
    }

    pub fn gains(&self, time: f64) -> Bands {
        let share = self.blend.at(time);
        self.from.zip(self.to, |from, to| from + share * (to - from))
    }
}

/// An equaliser that follows the lane's band gains.
#[derive(Clone)]
pub struct Colour {
    /// The bands that it was designed for, over the largest of them, and its gain at 0 Hz.
    shape: Bands,
    gain: f64,
    /// The coefficients at the last edge but one, and at the last.
    pub cascades: [[Tile; COLOUR_CASCADES]; 2],
    pub state: [Tile; COLOUR_CASCADES],
}

impl Colour {
    /// It is designed anew when a band has moved by this ratio: 0.03 dB.
    const TOLERANCE: f64 = 0.0035;

    /// A flat one, so that a lane that is given it while it is heard changes smoothly.
    pub fn new(world: &World) -> Box<Self> {
        let flat = world.flat.get_or_init(|| {
            let mut colour = Self {
                shape: FLAT,
                gain: 1.0,
                cascades: Default::default(),
                state: Default::default(),
            };
            colour.design(world, FLAT);
            colour
        });
        Box::new(flat.clone())
    }

    fn design(&mut self, world: &World, shape: Bands) {
        let design = world.equaliser.design(shape);
        self.cascades[1] = std::array::from_fn(|n| Tile::cascade(&design.shelves[3 * n..]));
        (self.shape, self.gain) = (shape, design.gain);
    }

    /// Moves to the next edge, and returns the gain that goes with the filter.
    fn follow(&mut self, world: &World, gains: Bands) -> f64 {
        self.cascades[0] = self.cascades[1];
        let peak = gains.0.iter().fold(0.0, |most, gain| gain.abs().max(most));
        let shape = gains.map(|gain| if peak > 0.0 { (gain.abs() / peak).max(1e-5) } else { 1.0 });
        let moved = |(new, old): (&f64, f64)| (new - old).abs() > Self::TOLERANCE * old;
        if peak > 0.0 && shape.0.iter().zip(self.shape.0).any(moved) {
            self.design(world, shape);
        }
        peak * self.gain
    }
}

/// A lane at one control point.
#[derive(Clone, Copy, Debug, Default)]
pub struct Edge {
    /// When the sound that arrives now was emitted, and how fast that time is passing.
    pub time: f64,
    pub rate: f64,
    pub playhead: Playhead,
    /// The frames by which a panner delays it further.
    delay: f64,
    pub distance: f32,
    /// Towards the sound, in the listener's frame.
    pub direction: Vec3,
    /// 1, falling to 0 as a source comes so near that it has no direction.
    pub focus: f32,
    pub gain: f32,
    pub send: f32,
    /// Left and right, for a flat voice.
    pub sides: [f32; 2],
}

impl Edge {
    pub fn is_silent(&self) -> bool {
        self.gain == 0.0 && self.send == 0.0
    }

    /// How the tape is read from this edge to the next.
    #[inline(always)]
    pub fn sweep(&self, next: &Self) -> Sweep {
        let (ends, cell) = ([self, next], CELL as f64);
        let drift = (next.delay - self.delay) / cell;
        let mut position =
            ends.map(|end| end.playhead.position - end.delay * end.rate * end.playhead.speed);
        let mut speed = ends.map(|end| end.playhead.speed * end.rate * (1.0 - drift));
        // A playhead that starts or halts within the cell is continued from where it runs, so that
        // the corner bends nothing that is heard.
        match (self.playhead.running, next.playhead.running) {
            (true, false) => (position[1], speed[1]) = (position[0] + cell * speed[0], speed[0]),
            (false, true) => (position[0], speed[0]) = (position[1] - cell * speed[1], speed[1]),
            (false, false) if position[1] - position[0] > 1e9 => {
                position[0] = position[1] - cell * speed[1];
            }
            _ => {}
        }
        Sweep { position, speed }
    }
}

impl Lane {
    pub fn pickup(&self) -> usize {
        self.key.1
    }

    pub fn is_flat(&self) -> bool {
        matches!(self.route, Route::Flat)
    }

    pub fn outlet(&self) -> Option<usize> {
        if let Route::Outlet(outlet) = self.route { Some(outlet) } else { None }
    }

    pub fn is_point(&self) -> bool {
        matches!(self.route, Route::Point { .. })
    }

    /// The first edge of a lane that was not rendered in the last cell.
    #[cold]
    pub fn begin(&mut self, world: &World, voice: &Emitter, pose: &Pose, presence: f32) -> Edge {
        self.hush();
        let presence = if std::mem::take(&mut self.joins_late) { 0.0 } else { presence };
        self.locate(world, voice, pose, None, presence)
    }

    /// Clears the filters' memory.
    pub fn hush(&mut self) {
        self.air = Default::default();
        if let Some(colour) = &mut self.colour {
            colour.state = Default::default();
        }
    }

    /// Updates the panner's gains, and returns its delay.
    #[inline(always)]
    fn pan(&mut self, world: &World, panner: &dyn Panner, direction: Vec3, distance: f32) -> f64 {
        let gains = &mut self.panned[..world.pickups[self.key.1].channels.len()];
        panner.pan(self.key.1, direction, distance, gains).into()
    }

    /// The lane's next edge, if `other` has just found all of it but the panning: both follow one
    /// path to one place, as the two ears of a head do.
    #[inline(always)]
    pub fn locate_like(&mut self, world: &World, other: &Self) -> Option<Edge> {
        let Receiver::Panner(panner) = &world.receiver else { return None };
        let is_alike = (self.key.0, self.key.2) == (other.key.0, other.key.2)
            && self.is_point()
            && self.shares == [other.shares[0], 0.0]
            && !self.panned.is_empty()
            && self.colour.is_none()
            && other.colour.is_none()
            && world.pickups[self.key.1].offset == world.pickups[other.key.1].offset;
        let edge = other.edge.filter(|_| is_alike)?;
        let delay = self.pan(world, &**panner, edge.direction, edge.distance);
        Some(Edge { delay, send: 0.0, ..edge })
    }

    /// The lane at the listener's pose. `last` is the edge one cell before, if there is one, and
    /// `presence` the voice's fade between real and virtual.
    #[inline(always)]
    pub fn locate(
        &mut self,
        world: &World,
        voice: &Emitter,
        pose: &Pose,
        last: Option<&Edge>,
        presence: f32,
    ) -> Edge {
        let mut edge = Edge { time: pose.time, rate: 1.0, focus: 1.0, ..Edge::default() };
        let (ear, ear_velocity) = pose.pickups[self.key.1];
        let (mut gain, mut send, mut bands) = (1.0, 1.0, None);
        let mut distance = f32::INFINITY;
        match &self.route {
            Route::Flat => edge.sides = voice.sides(self.channel, pose.time),
            Route::Outlet(_) => edge.time -= World::OUTLET_DELAY as f64,
            Route::Wave(direction) => {
                let towards = voice.motion.rotation(pose.time) * *direction;
                edge.time += towards.dot(ear - pose.centre.0) * world.frames_a_metre;
                edge.rate += towards.dot(ear_velocity - pose.centre.1) * world.frames_a_metre;
                edge.direction = (pose.to_head * towards).as_vec3();
            }
            Route::Point { detour, scatter } => {
                let guess = last.map_or(pose.time, |last| last.time + last.rate * CELL as f64);
                let image = detour.as_ref().map(|detour| &detour.image);
                let (found, approach, leaving) =
                    match detour.as_ref().filter(|detour| detour.bends.is_some()) {
                        Some(bent) => {
                            let ear = (ear, ear_velocity);
                            flight::solve_bent(
                                &voice.motion,
                                &mut self.leg,
                                bent,
                                ear,
                                pose.time,
                                guess,
                                world.frames_a_metre,
                            )
                        }
                        None => {
                            let found = flight::solve(
                                &voice.motion,
                                &mut self.leg,
                                image,
                                ear,
                                pose.time,
                                guess,
                                world.frames_a_metre,
                            );
                            let approach =
                                1.0 + found.towards.dot(ear_velocity) * world.frames_a_metre;
                            let leaving = -found.towards;
                            (found, approach, leaving)
                        }
                    };
                let Radiation { falloff, min_distance, reverb_rolloff, directivity, .. } =
                    &voice.radiation;
                (edge.time, edge.rate) = (found.time, approach * found.stretch);
                distance = found.distance as f32;
                edge.distance = distance;
                edge.direction = (pose.to_head * found.towards).as_vec3();
                if found.distance < *min_distance {
                    edge.focus = (found.distance / min_distance) as f32;
                }
                if let Some(scatter) = scatter {
                    edge.direction = crowd(*scatter, edge.direction * voice.radiation.crowding);
                }
                gain = falloff.gain(found.distance, *min_distance);
                if *falloff != Falloff::Inverse {
                    send = (gain * found.distance.max(*min_distance)).min(1.0);
                }
                if *reverb_rolloff > 0.0 {
                    send /= 1.0 + reverb_rolloff * (found.distance - 1.0).max(0.0);
                }
                bands = detour.as_ref().map(|detour| detour.gains(pose.time));
                if let Some(pattern) = directivity {
                    let leaving =
                        image.map_or(leaving, |image| image.matrix3.transpose() * leaving);
                    let cosine = (voice.motion.rotation(found.time) * DVec3::X).dot(leaving);
                    // A reverb is fed from all around, so it gets the pattern's RMS.
                    let diffuse = |p: f64| ((1.0 - p) * (1.0 - p) + p * p / 3.0).sqrt();
                    let heard = self.shares[0] > 0.0;
                    let of = |p: f64| if heard { 1.0 - p + p * cosine } else { diffuse(p) };
                    match pattern.uniform() {
                        Some(p) => (gain, send) = (gain * of(p), send * diffuse(p)),
                        None => {
                            bands = Some(pattern.zip(bands.unwrap_or(FLAT), |p, gain| of(p) * gain))
                        }
                    }
                }
            }
        }
        if let (Receiver::Panner(panner), false) = (&world.receiver, self.panned.is_empty()) {
            edge.delay = self.pan(world, &**panner, edge.direction, distance);
            if panner.is_coloured() {
                let colour = panner.colour(self.key.1, edge.direction, distance);
                bands = Some(colour.zip(bands.unwrap_or(FLAT), |a, b| a * b));
            }
        }
        let level = match &mut self.colour {
            Some(colour) => colour.follow(world, bands.unwrap_or(FLAT)),
            None => bands.map_or(1.0, |bands| bands.0[0]),
        };
        edge.playhead = voice.emission.at(edge.time);
        let level = level as f32 * edge.playhead.gain * presence;
        (edge.gain, edge.send) =
            (level * gain as f32 * self.shares[0], level * send as f32 * self.shares[1]);
        edge
    }
}

const FLAT: Bands = Bands::splat(1.0);

/// Draws a direction towards `focus`: not at all if that is zero, and onto it if it is a unit
/// vector. The map is the sphere's conformal one, so it is smooth wherever the source goes.
pub fn crowd(direction: Vec3, focus: Vec3) -> Vec3 {
    let sum = direction + focus;
    (sum * ((1.0 - focus.length_squared()) / sum.length_squared()) + focus).normalize_or(Vec3::X)
}

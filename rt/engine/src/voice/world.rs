//! What all voices share: the medium, the receiver, and the listener at one moment.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicU64};

use glam::{DMat3, DVec3};
use pinna_acoustics::{Air, AirFilter};
use pinna_dsp::bands::EqualiserDesign;
use pinna_dsp::memo::Memo;
use pinna_dsp::simd::{self, Level};
use pinna_spatial::harmonics::Harmonics;

use crate::motion::Motion;
use crate::streaming::Tally;
use crate::{Config, Pickup, Receiver};

/// What never changes.
pub struct World {
    pub sample_rate: f64,
    /// The speed of sound.
    pub metres_a_frame: f64,
    pub frames_a_metre: f64,
    pub air: Option<AirFilter>,
    pub equaliser: EqualiserDesign,
    /// What each new lane starts from, on the control side.
    pub flat: std::sync::OnceLock<super::lane::Colour>,
    pub receiver: Receiver,
    pub pickups: Vec<Pickup>,
    /// The receiver's channels. A bus has these, then left, right and the reverb send.
    pub field: usize,
    /// The frames that sound takes from the listener's centre to its farthest pickup, and a margin
    /// for a panner's delay.
    pub radius: f64,
    pub outlets: usize,
    pub harmonics: Harmonics,
    pub level: Level,
    /// This does change: the count of streams that ran dry.
    pub starvation: Tally,
    /// The frame at which the clock started. It is set before any is rendered.
    pub skipped: AtomicU64,
    /// Whether the renderer waits for the worker of live streams.
    pub is_patient: AtomicBool,
}

/// Fitting takes longer than a short render, and scene after scene has the same air.
fn air_filter(air: Air, sample_rate: u32) -> AirFilter {
    static FITTED: Memo<(Air, u32), AirFilter, 16> = Memo::new();
    let fit = |_: &_| Ok::<_, Infallible>(AirFilter::new(&air, sample_rate));
    let Ok(filter) = FITTED.get((air, sample_rate), fit);
    AirFilter::clone(&filter)
}

impl World {
    /// The channels that a bus has beyond the receiver's.
    pub const EXTRA_CHANNELS: usize = 3;
    /// The frames by which an outlet is late, so that it has all the ringing that comes before a
    /// band-limited sound.
    pub const OUTLET_DELAY: usize = 64;
    /// After the outlets come the parts of the quaternion that turns the world to the head.
    pub const ROTATION_CHANNELS: usize = 4;

    pub fn new(config: &Config, receiver: Receiver) -> Self {
        let (sample_rate, pickups) = (f64::from(config.sample_rate), receiver.pickups());
        let widest = pickups.iter().map(|pickup| pickup.offset.length()).fold(0.0, f64::max);
        Self {
            sample_rate,
            metres_a_frame: config.speed_of_sound / sample_rate,
            frames_a_metre: sample_rate / config.speed_of_sound,
            air: config.air.map(|air| air_filter(air, config.sample_rate)),
            equaliser: EqualiserDesign::new(config.sample_rate),
            flat: Default::default(),
            radius: (widest / config.speed_of_sound + 0.002) * sample_rate,
            pickups,
            field: receiver.channels(),
            outlets: config.outlets,
            harmonics: Harmonics::new(if let Receiver::Ambisonics(order) = receiver {
                order
            } else {
                0
            }),
            receiver,
            level: simd::level(),
            starvation: Tally::default(),
            skipped: AtomicU64::new(0),
            is_patient: AtomicBool::new(false),
        }
    }

    /// The frames that a change takes so as not to click: 10 ms.
    pub fn smoothing(&self) -> f64 {
        pinna_dsp::parameter::Smoothed::USUAL_SECONDS * self.sample_rate
    }

    /// The frames that a move takes when it is given no time: two updates at 60 Hz.
    pub fn glide(&self) -> f64 {
        self.sample_rate / 30.0
    }
}

/// The listener at one frame.
#[derive(Clone, Debug)]
pub struct Pose {
    pub time: f64,
    /// Turns a direction in the world into one in the listener's frame.
    pub to_head: DMat3,
    /// The position and the velocity, in metres a frame, of the listener's centre.
    pub centre: (DVec3, DVec3),
    /// The same of each pickup.
    pub pickups: Vec<(DVec3, DVec3)>,
    /// The frame at which the listener next jumps; infinite if never.
    pub next_jump: f64,
}

impl Pose {
    pub fn new(world: &World) -> Self {
        let pickups = vec![Default::default(); world.pickups.len()];
        let (to_head, next_jump) = (DMat3::IDENTITY, f64::INFINITY);
        Self { time: 0.0, to_head, centre: Default::default(), pickups, next_jump }
    }

    pub fn update(&mut self, world: &World, listener: &Motion, time: f64) {
        /// The frames over which the rate of turn is measured.
        const STEP: f64 = 0.01;
        let to_world = DMat3::from_quat(listener.rotation(time));
        let (position, velocity) = listener.position(time, &mut 0);
        (self.time, self.to_head, self.centre) = (time, to_world.transpose(), (position, velocity));
        self.next_jump = listener.next_jump();
        let mut spin = None;
        for (state, pickup) in self.pickups.iter_mut().zip(&world.pickups) {
            *state = self.centre;
            if pickup.offset != DVec3::ZERO {
                let spin = spin.get_or_insert_with(|| {
                    (DMat3::from_quat(listener.rotation(time + STEP)) - to_world) / STEP
                });
                *state = (position + to_world * pickup.offset, velocity + *spin * pickup.offset);
            }
        }
    }
}

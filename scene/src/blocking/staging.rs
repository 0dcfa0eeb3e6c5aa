//! Giving a scene's sources their paths past what blocks them, and keeping those up with the motion.

use std::ops::Range;

use glam::{DAffine3, DVec3};
use pinna_acoustics::Object;
use pinna_acoustics::blocking::{Barrier, Barriers, MAX_EXCESS, Memory, Surroundings};
use pinna_dsp::random::Random;
use pinna_dsp::{Bands, Executor, executor};
use pinna_engine::{
    At, BusId, Controller, Path, Placement, Receiver, Renderer, Stance, Trajectory, Voice,
};

use super::plan::Plan;
use super::zones::Zones;
use crate::SceneError;
use crate::backend::Pace;
use crate::compile::Context;
use crate::error::AtKey;
use crate::follow::{self, Round, Work};
use crate::source::Playing;

/// The seconds from one query to the next, and by which one is early when live.
const INTERVAL: f64 = 0.016;
const HEADSTART: f64 = 0.03;
/// Pickups within this many metres of the listener's centre hear what the centre hears.
const NARROW: f64 = 0.25;

/// What stands in a scene, at one time.
struct Place {
    surroundings: Surroundings,
    /// The obstacles that move, by their places in the list.
    movers: Vec<(usize, Trajectory)>,
    plan: Plan,
    /// The points in the listener's frame that are asked about: one for all pickups, or one for each.
    spots: Vec<DVec3>,
}

/// A source with a position.
struct Member {
    index: usize,
    /// One for each spot.
    memories: Vec<Memory>,
}

pub(crate) struct Blocking {
    place: Place,
    members: Vec<Member>,
    pub zones: Zones,
}

impl Blocking {
    /// Checks all that blocks sound, and gives each point its first paths. `None` if there is nothing.
    pub fn new(
        context: &Context<'_>,
        receiver: &Receiver,
        placements: &mut [Placement],
    ) -> Result<Option<Self>, SceneError> {
        let (scene, config) = (context.scene, &context.config);
        if scene.blocking_table().is_none() {
            return Ok(None);
        }
        let parts = scene.load_obstacles(&|name| context.input(name))?;
        let barriers = parts.iter().zip(&scene.obstacles).map(|((part, _), table)| Barrier {
            object: Object { mesh: &part.mesh, materials: &part.materials, pose: part.pose },
            occludes: table.occludes,
        });
        let barriers = (!parts.is_empty()).then(|| Barriers::new(&Vec::from_iter(barriers)));
        let mut surroundings = Surroundings::new(config.speed_of_sound);
        surroundings.set_barriers(barriers.transpose().at("obstacle")?);
        surroundings.set_ground(scene.ground_under(&parts)?);
        let movers = parts.into_iter().map(|(_, trajectory)| trajectory).enumerate();
        let movers = movers.filter(|&(n, _)| scene.obstacles[n].trajectory.is_some()).collect();
        let mut spots: Vec<_> = receiver.pickups().iter().map(|pickup| pickup.offset).collect();
        if spots.iter().all(|spot| spot.length() <= NARROW) {
            spots = vec![DVec3::ZERO];
        }
        let (plan, zones) =
            (Plan::new(scene)?, Zones::new(scene, &spots, config.listener.stance(0.0))?);
        let mut place = Place { surroundings, movers, plan, spots };
        place.go_to(0.0)?;

        let points = placements.iter_mut().enumerate().filter_map(|(index, placement)| {
            let Placement::Point(point) = placement else { return None };
            Some((Member { index, memories: vec![Memory::default(); place.spots.len()] }, point))
        });
        let mut points: Vec<_> = points.filter(|_| !place.surroundings.is_empty()).collect();
        executor::for_each(&*config.executor, &mut points, |_, (member, point)| {
            place.listen(member, point.trajectory.position(0.0), config.listener.stance(0.0));
            point.set_heard(member.memories[0].heard());
            (point.paths, point.reverb_gains) = member.heard();
        });
        let sends =
            |member: &&Member| scene.sources[member.index].reverb_db != Some(f64::NEG_INFINITY);
        let members = points.iter().map(|(member, _)| member).filter(|_| scene.has_reverb());
        members.filter(sends).try_for_each(Member::check_send)?;
        let members = points.into_iter().map(|(member, _)| member).collect();
        Ok(Some(Self { place, members, zones }))
    }

    /// The seconds for which detours may go on after the straight sound has ended.
    pub fn overhang(
        &mut self,
        context: &Context<'_>,
        playing: &[(Playing, BusId)],
    ) -> Result<f64, SceneError> {
        let (scene, config, mut most) = (context.scene, &context.config, 0.0f64);
        let moves = scene.listener.trajectory.is_some()
            || !self.place.movers.is_empty()
            || scene.portals.iter().any(|portal| !portal.changes.is_empty());
        for Member { index, memories } in &self.members {
            let Playing { end, last_position: Some(source), .. } = playing[*index].0 else {
                continue;
            };
            let (moves, end) = (moves || scene.sources[*index].trajectory.is_some(), end.min(1e9));
            let (mut last, listener) =
                (Member { index: *index, memories: memories.clone() }, config.listener.stance(end));
            if moves {
                self.place.go_to(end)?;
                self.place.listen(&mut last, source, listener);
            }
            let (paths, ear) = (last.heard().0, listener.position);
            let excess = paths.iter().map(|path| path.length(source, ear) - source.distance(ear));
            // In motion, a longer way may open while the last sound is still in flight.
            most = most.max(excess.fold(0.0, f64::max) + if moves { MAX_EXCESS } else { 0.0 });
        }
        Ok(most / config.speed_of_sound)
    }

    /// Starts to follow the sources, which are all playing, and the listener. No path is `overhang`
    /// seconds longer than the straight one.
    pub fn start(
        self,
        context: &Context<'_>,
        playing: &[(Playing, BusId)],
        overhang: f64,
        controller: &Controller,
        renderer: &mut Renderer,
    ) -> Result<(), SceneError> {
        let is_live = context.backend.settings().pace == Pace::Live;
        let follow = |member: Member| {
            let (playing, start) =
                (&playing[member.index].0, context.scene.sources[member.index].start);
            // Live, it may be restarted at any time.
            let emits = if is_live {
                f64::MIN..f64::MAX
            } else {
                start - 0.1..playing.end + overhang + 0.1
            };
            (member, playing.voice.clone(), emits)
        };
        let members = self.members.into_iter().map(follow).collect();
        let (place, zones, executor) = (self.place, self.zones, context.backend.executor());
        let work = Box::new(Follow { place, members, zones, executor });
        let round = Round { work, interval: INTERVAL, headstart: HEADSTART };
        follow::start((), [round], is_live, controller, renderer)
    }
}

impl Place {
    fn go_to(&mut self, seconds: f64) -> Result<(), SceneError> {
        self.surroundings.place(self.movers.iter().map(|(number, trajectory)| {
            let Stance { position, rotation } = trajectory.stance(seconds);
            (*number, DAffine3::from_rotation_translation(rotation, position))
        }));
        self.plan.apply(seconds, &mut self.surroundings)
    }

    /// Returns whether anything has changed.
    fn listen(&self, member: &mut Member, source: DVec3, listener: Stance) -> bool {
        let each = self.spots.iter().zip(&mut member.memories).map(|(&spot, memory)| {
            self.surroundings.hear(source, listener.position + listener.rotation * spot, memory)
        });
        each.fold(false, |any, is_new| any | is_new)
    }
}

impl Member {
    /// Refuses microphones that ought to hear its reverb at different levels, as on either side of
    /// a door. A source has only one send.
    fn check_send(&self) -> Result<(), SceneError> {
        /// The ratio of energies at which one send stops standing for all: 3 dB.
        const APART: f64 = 2.0;
        let energy = |memory: &Memory| memory.heard().send.0.iter().map(|gain| gain * gain).sum();
        let mut spots: Vec<(f64, usize)> = self.memories.iter().map(energy).zip(0..).collect();
        spots.sort_by(|a, b| a.0.total_cmp(&b.0));
        let ((least, quiet), (most, loud)) = (spots[0], spots[spots.len() - 1]);
        if most <= APART * least {
            return Ok(());
        }
        let message = format!(
            "less of the reverb of `source[{}]` gets here than to `positions[{loud}]`, but all \
             microphones share one reverb; give each side its own scene, or use a [room]",
            self.index
        );
        Err(SceneError::new(format_args!("output.positions[{quiet}]"), message))
    }

    /// Its paths, and the gains of its send: the RMS over the spots.
    fn heard(&self) -> (Vec<Path>, Bands) {
        let paths = self.memories.iter().enumerate().flat_map(|(spot, memory)| {
            let pickup = (self.memories.len() > 1).then_some(spot);
            memory.heard().routes.iter().map(move |route| Path {
                id: pickup.map_or(route.id, |spot| Random::stream(route.id, spot as u64).bits()),
                pickup,
                ..route.into()
            })
        });
        let sends = self.memories.iter().map(|memory| memory.heard().send);
        let sum = sends.fold(Bands::default(), |sum, send| sum.zip(send, |sum, x| sum + x * x));
        (paths.collect(), sum.map(|sum| (sum / self.memories.len() as f64).sqrt()))
    }
}

struct Follow {
    place: Place,
    /// Each with the times of emission outside which it is known to be silent.
    members: Vec<(Member, Voice, Range<f64>)>,
    zones: Zones,
    executor: std::sync::Arc<dyn Executor>,
}

impl Work<()> for Follow {
    fn lead(&self) -> u64 {
        0
    }

    fn step(
        &mut self,
        _: &(),
        controller: &Controller,
        frames: Range<u64>,
    ) -> Result<(), SceneError> {
        let (rate, speed) = (f64::from(controller.sample_rate()), controller.speed_of_sound());
        let seconds = frames.end as f64 / rate;
        let listener = controller.listener(seconds);
        self.place.go_to(seconds)?;
        let own = controller.node_frame(frames.start)..controller.node_frame(frames.end);
        self.zones.follow(listener, own);
        let asked = self.members.iter_mut().filter_map(|(member, voice, emits)| {
            // What arrives then left the source earlier.
            let mut left = seconds;
            for _ in 0..2 {
                left = seconds
                    - voice.stance(left.max(0.0))?.position.distance(listener.position) / speed;
            }
            let source = emits.contains(&left).then(|| voice.stance(left.max(0.0)))??.position;
            Some((member, &*voice, source, false))
        });
        let mut asked: Vec<_> = asked.collect();
        executor::for_each(&*self.executor, &mut asked, |_, (member, _, source, is_new)| {
            *is_new = self.place.listen(member, *source, listener);
        });
        let (fade, at) = ((frames.end - frames.start) as f64 / rate, At::Frame(frames.start));
        asked.into_iter().filter(|each| each.3).try_for_each(|(member, voice, ..)| {
            let (paths, send) = member.heard();
            Ok(voice.set_paths_and_send(&paths, send, fade, at)?)
        })
    }
}

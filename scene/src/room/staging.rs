//! Putting a scene's sources into its room: their first paths and tails, and what follows them.

use std::collections::BTreeMap;
use std::sync::Arc;

use glam::{DMat3, DVec3};
use pinna_acoustics::tail::Synthesis;
use pinna_acoustics::trace::Traced;
use pinna_acoustics::{Image, Images, Pilot};
use pinna_dsp::convolve::{Filters, Route};
use pinna_dsp::executor;
use pinna_dsp::random::Random;
use pinna_engine::{BusId, Controller, Falloff, Path, Placement, Receiver, Renderer, TailFrame};

use super::course::Course;
use super::follow::{self, Batch, Member, Paths, Tails};
use super::hall::{Hall, Pair, Speaker};
use super::{Acoustics, Room};
use crate::backend::Pace;
use crate::compile::Context;
use crate::error::{AtKey, unused};
use crate::source::Playing;
use crate::{SceneError, Stem};

/// The most sources with a position in a room.
const MAX_SOURCES: usize = 1_024;
/// The least order of a tail that a panner hears as plane waves, of which there are then 36.
const PANNED_ORDER: usize = 5;

/// A scene's room, and what was found in it at time 0.
#[derive(Clone, Debug)]
pub struct Sounding {
    /// The room.
    pub room: Arc<Acoustics>,
    /// For each source with a position, in order.
    pub sources: Vec<SourceSounding>,
}

/// What was found of one source.
#[derive(Clone, Debug)]
pub struct SourceSounding {
    /// Where it is.
    pub position: DVec3,
    /// Where the first of the listener's pickups is.
    pub listener: DVec3,
    /// The direct path to there, unless it is blocked, and the reflections that are paths.
    pub images: Vec<Image>,
    /// The rays in each of its responses.
    pub rays: u32,
    /// The standard error that they leave in T30, as a share of it, where the usual number was too few.
    pub t30_error: Option<f64>,
    /// What they found. Only the first echogram is kept.
    pub traced: Option<Traced>,
}

/// A source with a position, before it plays.
struct Entrant {
    index: usize,
    speaker: Speaker,
    pair: Pair,
    paths: Vec<Path>,
    /// A bound on the length of a path, in metres.
    longest: f64,
    routes: Option<Vec<Route>>,
    sounding: SourceSounding,
}

pub(crate) struct Staging {
    hall: Hall,
    entrants: Vec<Entrant>,
    /// The entrants that have tails, by bus, in the order of their outlets.
    batches: Vec<Vec<usize>>,
    /// For a source with an event, those that play its further sounds.
    kin: BTreeMap<usize, Vec<usize>>,
}

impl Staging {
    /// Checks the room and all that is in it, and gives each point its paths and its outlet.
    pub fn new(
        context: &Context<'_>,
        table: &Room,
        receiver: &Receiver,
        placements: &mut [Placement],
    ) -> Result<Self, SceneError> {
        let (scene, config) = (context.scene, &context.config);
        let medium = scene.medium()?;
        let mut points = Vec::new();
        for (index, (placement, source)) in placements.iter().zip(&scene.sources).enumerate() {
            // The further sounds of an event share their source's rays and tail.
            let (Placement::Point(point), true) = (placement, scene.cast.origin(index) == index)
            else {
                continue;
            };
            let key = format!("source[{index}].falloff");
            unused(
                &[(&key, point.falloff != Falloff::Inverse)],
                "in a room, where every path falls as 1/r",
            )?;
            points.push((
                index,
                Course::new(&point.trajectory, source.trajectory.as_deref()),
                point.directivity,
            ));
        }
        let Some(first) = points.first().filter(|_| points.len() <= MAX_SOURCES) else {
            let message =
                format!("needs 1 to {MAX_SOURCES} sources with a position, not {}", points.len());
            return Err(SceneError::new("room", message));
        };
        let whole = scene
            .whole
            .map_or((points.len(), first.1.first().position), |whole| (whole.points, whole.first));
        let mut room = Acoustics::new(context, table, medium, whole.0)?;

        let listener = Course::new(&config.listener, scene.listener.trajectory.as_deref());
        let mut spots: Vec<_> = receiver.pickups().iter().map(|pickup| pickup.offset).collect();
        let is_array = spots.iter().any(|&spot| spot != DVec3::ZERO);
        let key = |has_keys: bool| if has_keys { "trajectory" } else { "position" };
        listener
            .check(&room, DVec3::ZERO, "the listener")
            .at(format_args!("listener.{}", key(scene.listener.trajectory.is_some())))?;
        for (index, &spot) in spots.iter().enumerate().filter(|_| is_array) {
            listener
                .check(&room, spot, "this microphone of the listener")
                .at(format_args!("output.positions[{index}]"))?;
        }
        for (index, course, _) in &points {
            let key = key(scene.sources[*index].trajectory.is_some());
            course
                .check(&room, DVec3::ZERO, "the source")
                .at(format_args!("source[{index}].{key}"))?;
        }
        if table.rt60.is_some() && room.geometry.shoebox_size().is_none() {
            // A leak is better told as such than as a time that is out of reach.
            first.1.pilot(&room)?;
        }
        room.fit(context, table, whole.1)?;

        let widest = spots.iter().map(|spot| spot.length()).fold(0.0, f64::max);
        if room.geometry.shoebox_size().is_some() || spots.iter().all(|&spot| spot == spots[0]) {
            spots = vec![spots.iter().sum::<DVec3>() / spots.len() as f64];
        }
        let may_turn = listener.turns() || context.backend.settings().pace == Pace::Live;
        let moves = listener.moves() || points.iter().any(|point| point.1.moves());
        let frame = match receiver {
            Receiver::Ambisonics(order) if may_turn => TailFrame::World(*order),
            // A panner may have many channels, which would each need their own moving filter.
            Receiver::Panner(_) if !scene.output.is_array() && (may_turn || moves) => {
                TailFrame::World(scene.output.order.max(PANNED_ORDER))
            }
            _ => TailFrame::Receiver,
        };
        let (receiver, first_turn) = match frame {
            TailFrame::World(order) => (Receiver::Ambisonics(order), DMat3::IDENTITY),
            TailFrame::Receiver => {
                (receiver.clone(), DMat3::from_quat(listener.first().rotation).transpose())
            }
        };
        let hall = Hall {
            room: Arc::new(room),
            upto: context.upto,
            spots,
            frame,
            receiver,
            first_turn,
            synthesis: Synthesis::new(&medium, context.sample_rate),
            tracer: context.backend.tracer(),
            executor: context.backend.executor(),
        };

        // Behind a wall or a narrow door, few of a source's rays find how long the listener's side rings.
        let is_one_space = hall.room.geometry.shoebox_size().is_some() || !hall.room.has_rays();
        let least_reach = if is_one_space { Some(0.0) } else { listener.reach(&hall.room)? };
        let mut entrants: Vec<_> = points.iter().map(|_| None).collect();
        executor::for_each(&*hall.executor, &mut entrants, |number, slot| {
            let (index, course, directivity) = &points[number];
            let stream = scene.whole.map_or(*index, |whole| whole.source);
            // Apart from the streams of the sources' signals, and of the buses' reverbs.
            let seed = Random::stream(scene.seed, 1 << 32 | stream as u64).bits();
            // Responses of other rooms, or between other places, must not share their noise.
            let [low, high] = hall.room.geometry.bounds();
            let places = [course.first().position, listener.first().position, high - low];
            let numbers = places.iter().flat_map(|place| place.to_array());
            let seed = numbers
                .fold(seed, |seed, x| Random::stream(seed, (1e3 * x).round() as i64 as u64).bits());
            let (hall, listener, points) = (&hall, &listener, points.len());
            let stage = Stage { context, hall, listener, widest, points, least_reach };
            *slot = Some(stage.enter(*index, course, seed, *directivity));
        });
        let entrants = entrants.into_iter().flatten().collect::<Result<Vec<_>, _>>()?;

        let mut buses = BTreeMap::<_, Vec<_>>::new();
        for (number, entrant) in
            entrants.iter().enumerate().filter(|(_, each)| each.routes.is_some())
        {
            buses
                .entry(scene.sources[entrant.index].bus.as_deref().unwrap_or("master"))
                .or_default()
                .push(number);
        }
        let batches: Vec<_> = buses.into_values().collect();
        let outlets: BTreeMap<_, _> = batches.iter().flatten().copied().zip(0..).collect();
        for (number, entrant) in entrants.iter().enumerate() {
            if let Placement::Point(point) = &mut placements[entrant.index] {
                (point.paths, point.outlet) =
                    (entrant.paths.clone(), outlets.get(&number).copied());
                point.longest_path = entrant.longest.min(1e6);
            }
        }
        let mut kin = BTreeMap::<_, Vec<_>>::new();
        for index in (0..placements.len()).filter(|&index| scene.cast.origin(index) != index) {
            placements[index] = placements[scene.cast.origin(index)].clone();
            kin.entry(scene.cast.origin(index)).or_default().push(index);
        }
        Ok(Self { hall, entrants, batches, kin })
    }

    /// The outlets that the engine needs.
    pub fn outlets(&self) -> usize {
        self.batches.iter().map(Vec::len).sum()
    }

    /// The seconds for which paths may go on after the direct sound and the tails have ended.
    pub fn overhang(&self, sample_rate: f64) -> f64 {
        let of = |entrant: &Entrant| {
            let tail = if entrant.routes.is_some() {
                self.hall.synthesis.frames(entrant.speaker.bins) as f64 / sample_rate
            } else {
                0.0
            };
            entrant.longest / self.hall.room.medium.speed_of_sound - tail
        };
        self.entrants.iter().map(of).fold(0.0, f64::max)
    }

    /// Adds the tails to the buses, and starts to follow the sources, which are all playing.
    pub fn start(
        mut self,
        context: &Context<'_>,
        playing: &[(Playing, BusId)],
        controller: &Controller,
        renderer: &mut Renderer,
    ) -> Result<Sounding, SceneError> {
        let (rate, is_live) =
            (f64::from(context.sample_rate), context.backend.settings().pace == Pace::Live);
        let kin = |index: usize| self.kin.get(&index).into_iter().flatten().copied();
        let member = |entrant: &Entrant, index: usize| {
            let (playing, ring) =
                (&playing[index].0, self.hall.synthesis.frames(entrant.speaker.bins) as f64 / rate);
            let end =
                playing.end + ring.max(entrant.longest / self.hall.room.medium.speed_of_sound);
            // Live, it may be restarted at any time.
            let heard = if is_live && index == entrant.index {
                0.0..f64::INFINITY
            } else {
                context.scene.sources[index].start..end
            };
            Member {
                voice: playing.voice.clone(),
                speaker: entrant.speaker.clone(),
                heard,
                pair: entrant.pair,
            }
        };
        let (mut batches, mut first_outlet) = (Vec::new(), 0);
        for numbers in &self.batches {
            let mut members = Vec::new();
            for (input, &number) in numbers.iter().enumerate() {
                let mut routes = self.entrants[number].routes.take().unwrap_or_default();
                routes.iter_mut().for_each(|route| route.input = input);
                let entrant = &self.entrants[number];
                let mut all = member(entrant, entrant.index);
                for Member { heard, .. } in kin(entrant.index).map(|index| member(entrant, index)) {
                    all.heard = all.heard.start.min(heard.start)..all.heard.end.max(heard.end);
                }
                members.push((all, routes));
            }
            let filters =
                follow::filters(members.iter().map(|each| &each.1), self.hall.receiver.channels())?;
            let built =
                context.backend.convolution(&filters, context.sample_rate, None).at("room")?;
            let bus = playing[self.entrants[numbers[0]].index].1;
            controller.rewire(|mixer| {
                mixer.add_tails(
                    &context.config,
                    bus,
                    first_outlet,
                    built.convolver,
                    self.hall.frame,
                )
            })?;
            first_outlet += numbers.len();
            batches.push(Batch { members, updater: built.updater });
        }
        let mut paths = Paths(Vec::new());
        for entrant in &self.entrants {
            let voices = [entrant.index].into_iter().chain(kin(entrant.index));
            paths.0.extend(voices.map(|index| (member(entrant, index), entrant.paths.clone())));
        }
        let room = self.hall.room.clone();
        follow::start(self.hall, paths, Tails { batches, is_live }, controller, renderer)?;
        Ok(Sounding {
            room,
            sources: self.entrants.into_iter().map(|entrant| entrant.sounding).collect(),
        })
    }
}

/// What the sources enter.
struct Stage<'a> {
    context: &'a Context<'a>,
    hall: &'a Hall,
    listener: &'a Course,
    /// The metres from the listener's centre to its farthest pickup.
    widest: f64,
    points: usize,
    /// The reach of sound that starts at the listener, where that may be longer than a source's.
    least_reach: Option<f64>,
}

impl Stage<'_> {
    /// The longest of all paths at some moments of the motion, plus the way to the next moment.
    fn longest_along(&self, source: &Course) -> Result<f64, SceneError> {
        let Acoustics { geometry, image_order, .. } = &*self.hall.room;
        let (mut longest, mut before) = (0.0f64, None);
        for (from, to) in source.moments().zip(self.listener.moments()) {
            let (last_from, last_to) = match before.replace((from, to)) {
                Some(last) if last == (from, to) => continue,
                last => last.unwrap_or((from, to)),
            };
            let images = Images::find(geometry, from, to, *image_order, usize::MAX)
                .at("room.image_order")?;
            let lengths = images
                .loudest()
                .iter()
                .map(|image| image.transform.transform_point3(from).distance(to));
            let way = from.distance(last_from) + to.distance(last_to);
            longest = longest.max(lengths.fold(from.distance(to), f64::max) + way);
        }
        Ok(longest + self.widest)
    }

    /// A source or a microphone in a solid would leave a silence that nobody looks for.
    fn refuse_silence(&self, index: usize, unreached: &[usize]) -> Result<(), SceneError> {
        let Some(first) = unreached.first() else { return Ok(()) };
        let to = match self.context.scene.output.is_array() {
            true => format!("`output.positions[{first}]`"),
            false => "the listener".to_owned(),
        };
        let message = format!(
            "no sound from it reaches {to}; one of them may be inside an object. If little gets through, raise `room.rays`"
        );
        Err(SceneError::new(format!("source[{index}]"), message))
    }

    fn enter(
        &self,
        index: usize,
        course: &Course,
        seed: u64,
        directivity: pinna_dsp::Bands,
    ) -> Result<Entrant, SceneError> {
        let Self { hall, listener, widest, .. } = *self;
        let (room, speed) = (&*hall.room, hall.room.medium.speed_of_sound);
        let pilot = course.pilot(room)?;
        let pair = Pair { source: course.first(), listener: listener.first() };
        let images = hall.images(&pair)?;
        let paths = hall.paths(&images);
        let is_fixed = !course.moves() && !listener.moves() && (widest == 0.0 || !listener.turns());
        let is_still = is_fixed
            && (!course.turns() || directivity.uniform() == Some(0.0))
            && (!listener.turns() || hall.frame != TailFrame::Receiver);

        // Every leg of a path is within the room, but for the ways there and back from outside it.
        let [low, high] = room.geometry.bounds();
        let from_centre = |course: &Course| {
            course.positions().map(|at| at.distance(low.midpoint(high))).fold(0.0, f64::max)
        };
        let ends = from_centre(course) + from_centre(listener) + widest;
        let leg = room.geometry.shoebox_size().map_or(low.distance(high), DVec3::max_element);
        // In the open that would be far too long, so the paths along the way are looked at.
        let open = room.open_air.then(|| self.longest_along(course)).transpose()?;
        let bound = |order: usize| open.unwrap_or(ends + order as f64 * leg);
        let longest = if is_fixed {
            let length = |path: &Path| {
                path.image.transform_point3(pair.source.position).distance(pair.listener.position)
            };
            paths.iter().map(length).fold(0.0, f64::max) + widest
        } else {
            let orders = images.iter().flat_map(Images::loudest).map(|image| image.order);
            bound(room.image_order.min(orders.max().unwrap_or(0) + 4))
        };
        let most = Pilot::LONGEST_SECONDS * speed;
        let reach = match pilot.reach.zip(self.least_reach).map(|(a, b)| a.max(b)) {
            _ if !room.has_rays() => {
                bound(room.image_order).min(most) + Synthesis::RINGING_SECONDS * speed
            }
            Some(reach) => {
                reach + if room.open_air { ends.min(most) } else { from_centre(listener) + widest }
            }
            None => {
                let message = format!(
                    "rings for over {} s; give its surfaces more absorption",
                    Pilot::LONGEST_SECONDS
                );
                return Err(SceneError::new("room", message));
            }
        };
        // In the open, the field changes over the way from the source, not over a free path.
        let apart = pair.source.position.distance(pair.listener.position);
        let span = if room.open_air && is_fixed { apart.max(0.5) } else { f64::INFINITY };
        let mut speaker = Speaker {
            seed,
            directivity,
            is_still,
            rays: room.rays(&pilot, is_still),
            radius: (pilot.mean_free_path.min(span) / 5.0).clamp(0.02, 2.5),
            bins: (reach / hall.synthesis.metres_a_bin()).ceil() as usize + 1,
        };

        let has_tail = match hall.upto {
            Stem::Direct => false,
            Stem::Early => is_still && images.iter().any(Images::has_others),
            Stem::Late => room.has_rays() || !is_fixed || images.iter().any(Images::has_others),
        };
        let check_size = |speaker: &Speaker| {
            let (channels, taps) = (hall.receiver.channels(), hall.synthesis.frames(speaker.bins));
            let size =
                Filters::check_size(self.points, channels, taps, self.points * channels * taps);
            let why =
                |error| format!("its tails are too large ({error}); use fewer sources or channels");
            if has_tail { size.map_err(why).at("room") } else { Ok(()) }
        };
        check_size(&speaker)?;
        // Live, the sound should start at once; in motion, many responses are heard together.
        let settles = is_still && self.context.backend.settings().pace == Pace::Offline;
        let most_rays = |receivers| room.most_rays(&pilot, receivers).filter(|_| settles);
        let rays = hall.trace_whole(&mut speaker, &pair, most_rays)?;
        check_size(&speaker)?;
        if is_fixed && hall.upto == Stem::Late {
            self.refuse_silence(index, &hall.unreached(&images, rays.as_ref()))?;
        }
        let routes = has_tail
            .then(|| follow::routes(0, &hall.tail(&speaker, &pair, &images, rays.as_ref())));
        let (count, t30_error) =
            rays.as_ref().map_or((speaker.rays, None), |rays| (rays.count, rays.t30_error));
        let mut traced = rays.map(|rays| rays.traced);
        traced.iter_mut().for_each(|traced| traced.echograms.truncate(1));
        let first_pickup = hall.receiver.pickups()[0].offset;
        let sounding = SourceSounding {
            position: pair.source.position,
            listener: pair.listener.position + pair.listener.rotation * first_pickup,
            images: images[0].loudest().to_vec(),
            rays: count,
            t30_error,
            traced,
        };
        Ok(Entrant { index, speaker, pair, paths, longest, routes, sounding })
    }
}

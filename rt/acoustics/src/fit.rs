//! Meeting a reverberation time, by measuring it with rays and adjusting the absorption.

use glam::DVec3;
use pinna_dsp::Bands;
use pinna_dsp::bands::CENTRES_HZ;
use pinna_dsp::random::Random;

use crate::probe::Pilot;
use crate::t30::{left_out, octave_t30, standard_error};
use crate::trace::{Echogram, Emitter, Job, Sphere, TraceError, Tracer};
use crate::{Geometry, Material, Medium};

const SEATS: usize = 12;
/// Rays are traced in this many batches, whose differences tell how far the time hangs on the seed.
const BATCHES: u64 = 6;
/// The rays in a batch at first.
const RAYS: u32 = 512;
/// The bands that one number stands for: 500 Hz and 1 kHz.
const MIDDLE: [usize; 2] = [2, 3];
/// The range of the mean loss at a reflection, in nepers of energy: absorption from 0.001 to 0.9.
const LOSSES: [f64; 2] = [0.001, 2.3];
/// It stops this near to what was asked, and refuses past the second.
const TOLERANCES: [f64; 2] = [0.005, 0.03];
const STEPS: usize = 16;
/// Where a few grazing rays carry the late decay, the rays grow until the time's standard error is
/// under this share of it.
const SPREAD: f64 = 0.01;
/// They grow no further than to this many bounces in a batch.
const ENOUGH_BOUNCES: f64 = 3e6;

/// Why a time cannot be met.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum FitError {
    /// The absorption cannot give it.
    #[error("{asked} s {place} is out of reach: this room and air give from {:.2} to {:.2} s there", .range[0], .range[1])]
    Unreachable {
        /// In seconds.
        asked: f64,
        /// Which octaves, in words.
        place: String,
        /// The times at a mean absorption of 0.9 and of 0.001.
        range: [f64; 2],
    },
    /// An octave's filter lets in too much of its neighbours.
    #[error("{asked} s {place} is too far from the times beside it; the nearest is {nearest:.2} s")]
    TooSteep {
        /// In seconds.
        asked: f64,
        /// Which octave, in words.
        place: String,
        /// The time that was reached.
        nearest: f64,
    },
    /// The tracer failed.
    #[error(transparent)]
    Trace(#[from] TraceError),
}

/// A room whose absorption gives the time that was asked for.
#[derive(Clone, Debug)]
pub struct Fitted {
    /// The room. Of the energy that it does not transmit, each material reflects the share that it
    /// did, to the power of its band's exponent.
    pub geometry: Geometry,
    /// That exponent.
    pub exponents: Bands,
    /// The T30 that rays measure in it, as the mean over twelve seats.
    pub t30: Bands,
    /// The rays that it took to measure that.
    pub rays: u32,
}

impl Fitted {
    /// The longest time that can be asked for, in seconds.
    pub const LONGEST_SECONDS: f64 = 30.0;

    /// Fits a closed room, with a source at `start`. One time is for the mean of the octaves at
    /// 500 Hz and 1 kHz, and all bands are scaled alike. Two to eight are for the octaves from
    /// 125 Hz up, and the bands above them are scaled as the last is.
    ///
    /// # Panics
    /// If there are no times, or more than eight.
    pub fn new(
        geometry: &Geometry,
        start: DVec3,
        medium: &Medium,
        times: &[f64],
        tracer: &dyn Tracer,
    ) -> Result<Self, FitError> {
        let goal = |(band, &asked): (usize, &f64)| {
            let bands = if times.len() == 1 { MIDDLE.to_vec() } else { vec![band] };
            Goal::new(geometry, medium, bands, asked)
        };
        let goals: Vec<_> = times.iter().enumerate().map(goal).collect();
        let pilot =
            Pilot::new(&geometry.with_materials(|_| Material::uniform(0.5, 1.0)), start, medium)?;
        let seats = seats(geometry, start, pilot.mean_free_path);
        let meter = Meter { geometry, start, medium, tracer, seats, goals: &goals };
        let longest = times.iter().fold(0.0, |most, &time| time.max(most));
        let is_weighted =
            geometry.materials().iter().any(|each| each.scattering.uniform().is_none());
        let mut rays = if is_weighted { 3 * RAYS } else { RAYS };
        let bounces = longest * medium.speed_of_sound / pilot.mean_free_path;
        let most_rays = (ENOUGH_BOUNCES / bounces).min(50_000.0);

        // Eyring's formula gives the first guess, and one batch the second.
        let per_loss =
            medium.speed_of_sound / (6.0 * std::f64::consts::LN_10 * pilot.mean_free_path);
        let mut losses: Vec<_> = goals
            .iter()
            .map(|goal| goal.next(1.0, 1.0 / (per_loss + goal.air), f64::INFINITY))
            .collect();
        let mut step = 0;
        let (fitted, worst) = loop {
            let batches = if step == 0 { 1 } else { BATCHES };
            let (fitted, batches) = meter.measure(&losses, batches, rays, 3.0 * longest)?;
            let misses =
                goals.iter().map(|goal| (goal, (goal.of(fitted.t30) / goal.asked - 1.0).abs()));
            let worst = misses.max_by(|a, b| a.1.total_cmp(&b.1)).expect("a time is given");
            let next = |(goal, &loss): (&Goal, &f64)| goal.next(loss, goal.of(fitted.t30), 4.0);
            let next: Vec<_> = goals.iter().zip(&losses).map(next).collect();
            let may_grow = step > 0 && worst.1 < 0.1 && 2.0 * f64::from(rays) < most_rays;
            let excess = if may_grow { meter.spread(&batches) / SPREAD } else { 0.0 };
            if excess > 1.0 {
                let growth = (1.5 * excess * excess).clamp(2.0, 16.0);
                (rays, step) = ((growth * f64::from(rays)).min(most_rays) as u32, 0);
            } else if step > 0 && (worst.1 < TOLERANCES[0] || step == STEPS || next == losses) {
                break (fitted, worst);
            }
            (losses, step) = (next, step + 1);
        };
        let (goal, miss) = worst;
        if miss < TOLERANCES[1] {
            return Ok(fitted);
        }
        let end = |loss: f64, seconds: f64| {
            let measured = meter.measure(&vec![loss; goals.len()], 1, RAYS, seconds);
            measured.map(|(measured, _)| goal.of(measured.t30).min(Self::LONGEST_SECONDS))
        };
        let range = [
            end(LOSSES[1], pilot.mean_free_path.max(1.0) / 4.0)?,
            end(LOSSES[0], Pilot::LONGEST_SECONDS)?,
        ];
        let asked = goal.asked;
        let place = match goal.bands[..] {
            [band] => format!("at {} Hz", CENTRES_HZ[band]),
            _ => "at 500 Hz and 1 kHz".to_owned(),
        };
        Err(if goals.len() > 1 && (range[0]..range[1]).contains(&asked) {
            FitError::TooSteep { asked, place, nearest: goal.of(fitted.t30) }
        } else {
            FitError::Unreachable { asked, place, range }
        })
    }
}

/// A time for some bands.
struct Goal {
    bands: Vec<usize>,
    asked: f64,
    /// The mean loss at a reflection, as the materials are given.
    given: f64,
    /// What the air adds to the reciprocal of the time, at the least.
    air: f64,
}

impl Goal {
    fn new(geometry: &Geometry, medium: &Medium, bands: Vec<usize>, asked: f64) -> Self {
        let air = medium.loss(0.75 * CENTRES_HZ[bands[0]]) * medium.speed_of_sound
            / (6.0 * std::f64::consts::LN_10);
        let mut goal = Self { bands, asked, given: 0.0, air };
        let parts = geometry.materials().iter().zip(geometry.areas());
        let absorbed: f64 = parts.map(|(material, area)| area * goal.of(material.absorption)).sum();
        goal.given = -kept(absorbed / geometry.areas().iter().sum::<f64>()).ln().min(-1e-9);
        goal
    }

    fn of(&self, values: Bands) -> f64 {
        self.bands.iter().map(|&band| values.0[band]).sum::<f64>() / self.bands.len() as f64
    }

    /// The loss to try next, at most `leap` times more or less. Rates of decay add, and the walls'
    /// is nearly in proportion to their loss.
    fn next(&self, loss: f64, measured: f64, leap: f64) -> f64 {
        let walls = |time: f64| (1.0 / time - self.air).max(0.02 / time);
        let ratio = walls(self.asked) / walls(measured.max(1e-3));
        (loss * ratio.clamp(1.0 / leap, leap)).clamp(LOSSES[0], LOSSES[1])
    }
}

/// Even what absorbs everything keeps a little, so that it can be scaled.
fn kept(absorption: f64) -> f64 {
    (1.0 - absorption).max(1e-3)
}

struct Meter<'a> {
    geometry: &'a Geometry,
    start: DVec3,
    medium: &'a Medium,
    tracer: &'a dyn Tracer,
    seats: Vec<Sphere>,
    goals: &'a [Goal],
}

impl Meter<'_> {
    /// The standard error of the times as a share of them; the largest of the goals'.
    fn spread(&self, batches: &[Echogram]) -> f64 {
        let times = left_out(batches, self.medium);
        let error = |goal: &Goal| standard_error(&times, |times| goal.of(times) / goal.asked);
        self.goals.iter().map(error).fold(0.0, f64::max)
    }

    /// The room at a mean loss for each goal, traced for that many seconds, and what each batch of
    /// `rays` brought to all seats together.
    fn measure(
        &self,
        losses: &[f64],
        batches: u64,
        rays: u32,
        seconds: f64,
    ) -> Result<(Fitted, Vec<Echogram>), TraceError> {
        let goals = self.goals;
        let goal = |band: usize| band.min(goals.len() - 1);
        let exponents =
            Bands(std::array::from_fn(|band| losses[goal(band)] / goals[goal(band)].given));
        let geometry = self.geometry.with_materials(|material| {
            let fitted = |band: usize| {
                let [given, passed] =
                    [material.absorption, material.transmission].map(|x| x.0[band]);
                let lost = (given - passed) / (1.0 - passed).max(f64::MIN_POSITIVE);
                passed + (1.0 - passed) * (1.0 - kept(lost).powf(exponents.0[band]))
            };
            Material { absorption: Bands(std::array::from_fn(fitted)), ..*material }
        });
        let rate = (300.0 / seconds).clamp(100.0, 2_000.0).floor();
        let job = Job {
            geometry: &geometry,
            source: Emitter::omni(self.start),
            receivers: &self.seats,
            rays,
            seed: 0,
            image_order: None,
            metres_a_bin: self.medium.speed_of_sound / rate,
            bins: (seconds * rate) as usize + 16,
        };
        let trace = |seed| Ok(self.tracer.trace(&Job { seed, ..job })?.echograms);
        let batches = (0..batches).map(trace).collect::<Result<Vec<_>, TraceError>>()?;
        let at = |seat: usize| Echogram::sum(batches.iter().map(|batch| &batch[seat]));
        let seats: Vec<_> =
            (0..self.seats.len()).map(|seat| octave_t30(&at(seat), self.medium)).collect();
        let t30 = Bands(std::array::from_fn(|band| {
            let times: Vec<_> = seats.iter().filter_map(|seat| seat[band]).collect();
            times.iter().sum::<f64>() / times.len().max(1) as f64
        }));
        let rays = rays * batches.len() as u32;
        Ok((Fitted { geometry, exponents, t30, rays }, batches.iter().map(Echogram::sum).collect()))
    }
}

/// Seats spread evenly through the space that `start` is in, by a walk along random chords. As
/// ISO 3382 asks, they keep clear of the source and of the surfaces, where there is room.
fn seats(geometry: &Geometry, start: DVec3, mean_free_path: f64) -> Vec<Sphere> {
    let (mut random, mut at, mut seats) = (Random::new(0), start, Vec::new());
    for step in 0..4_000 {
        let way = DVec3::from([(); 3].map(|()| random.normal())).normalize();
        let free = |way| {
            geometry.cast(at, way, f64::INFINITY).map_or(0.0, |hit| 0.99 * f64::from(hit.distance))
        };
        at += way * random.uniform(-free(-way), free(way));
        let room = mean_free_path * (1.0 - f64::from(step) / 2_000.0);
        let is_clear = |&axis: &DVec3| {
            [axis, -axis].iter().all(|&way| geometry.cast(at, way, room.max(0.0) / 8.0).is_none())
        };
        if step % 8 == 7 && at.distance(start) >= 0.6 * room && DVec3::AXES.iter().all(is_clear) {
            seats.push(Sphere::new(geometry, at, mean_free_path / 4.0));
        }
        if seats.len() == SEATS {
            break;
        }
    }
    seats
}

//! Tracing until a response's decay no longer hangs on the seed.
//!
//! In a corridor, or under an absorbing ceiling, a few grazing rays carry the late sound. The usual
//! number of rays then meets too few of them, and T30 comes out too short, or scatters by a third.

use pinna_dsp::Bands;
use pinna_dsp::random::Random;

use crate::Medium;
use crate::probe::remaining;
use crate::t30::{left_out, octave_t30, standard_error};
use crate::trace::{Echogram, Job, Plan, Tally, TraceError, Traced, Tracer};

/// The bands that are judged: 125 Hz to 4 kHz.
const JUDGED: usize = 6;
/// The late sound is what is still to come at this share of the whole: -30 dB.
const LATE: f64 = 1e-3;
/// From this relative scatter of the late sound on, that of T30 passes about 1.5 %.
const ROUGH: f64 = 0.08;
/// The rays are traced in this many batches, whose differences tell the standard error.
const BATCHES: u32 = 8;
/// It stops at this standard error of T30, which is under the scatter of a real seat.
const SETTLED: f64 = 0.015;
/// And not before one more ray could add only this share to the late sound.
const UNSEEN: f64 = 0.25;

/// A trace with as many rays as its decay needs.
#[derive(Clone, Debug, PartialEq)]
pub struct Settled {
    /// What all the rays found.
    pub traced: Traced,
    /// How many they were.
    pub rays: u32,
    /// The standard error of T30 as a share of it, at the receiver and in the band that were roughest.
    pub t30_error: f64,
}

/// A receiver and a band whose late sound may rest on too few rays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rough {
    receiver: usize,
    band: usize,
}

impl Rough {
    /// The roughest, unless all are smooth. Discrete echoes look rough too; more rays tell them apart.
    pub fn among(echograms: &[Echogram], medium: &Medium) -> Option<Self> {
        let of_receiver = |(receiver, echogram)| {
            let bands = remaining(echogram, medium).into_iter().take(JUDGED).enumerate();
            bands.map(move |(band, rest)| (roughness(&rest), Self { receiver, band }))
        };
        let all = echograms.iter().enumerate().flat_map(of_receiver).filter(|each| each.0 > ROUGH);
        all.max_by(|a, b| a.0.total_cmp(&b.0)).map(|each| each.1)
    }

    /// Traces the job's rays anew, and more until T30 settles there or they are `most`.
    pub fn settle(
        self,
        job: &Job<'_>,
        most: u32,
        medium: &Medium,
        tracer: &dyn Tracer,
    ) -> Result<Settled, TraceError> {
        let (mut random, most) = (Random::new(job.seed), most.min(Job::MAX_RAYS) / BATCHES);
        let (mut whole, mut batches) = (Tally::new(&Plan::new(job)), Vec::<Echogram>::new());
        let (mut each, mut wanted) = (0, job.rays.div_ceil(BATCHES).min(most).max(1));
        loop {
            for batch in 0..BATCHES as usize {
                let part = Job { rays: wanted - each, seed: random.bits(), ..*job };
                let tally = tracer.tally(&Plan::new(&part))?;
                whole.merge(&tally);
                // At the scale of the job's own rays, parts of any size add up.
                let echogram = tally.finish(job).echograms.swap_remove(self.receiver);
                match batches.get_mut(batch) {
                    Some(sum) => *sum = Echogram::sum([&*sum, &echogram]),
                    None => batches.push(echogram),
                }
            }
            each = wanted;
            let (own, all) = (|times: Bands| times.0[self.band], Echogram::sum(&batches));
            let error = standard_error(&left_out(&batches, medium), own);
            let t30_error = octave_t30(&all, medium)[self.band].map_or(0.0, |t30| error / t30);
            let growth = (t30_error / SETTLED).powi(2).max(self.unseen(job, &all, medium) / UNSEEN);
            wanted = ((1.5 * growth).clamp(2.0, 8.0) * f64::from(each)).min(f64::from(most)) as u32;
            if growth <= 1.0 || wanted <= each {
                let rays = each * BATCHES;
                return Ok(Settled {
                    traced: whole.finish(&Job { rays, ..*job }),
                    rays,
                    t30_error,
                });
            }
        }
    }

    /// What the luckiest ray could add to the late sound, as a share of it: one that goes the room's
    /// whole length between its hardest surfaces. Batches that have all missed it agree, and are wrong.
    fn unseen(self, job: &Job<'_>, all: &Echogram, medium: &Medium) -> f64 {
        let (rest, [low, high]) = (&remaining(all, medium)[self.band], job.geometry.bounds());
        let (start, materials) = (late(rest), job.geometry.materials());
        let lost = materials.iter().map(|each| each.absorption.0[self.band]).fold(1.0, f64::min);
        let bounces = start as f64 * job.metres_a_bin / low.distance(high);
        let one = job.receivers[self.receiver].one_ray() / f64::from(job.rays);
        one * (1.0 - lost).powf(bounces) / rest[start]
    }
}

/// The bin at which the late sound starts, given what is still to come at each.
fn late(rest: &[f64]) -> usize {
    rest.partition_point(|&energy| energy > LATE * rest[0]).saturating_sub(1)
}

/// The standard deviation of the late sound's energy over that energy, given what is still to come at
/// each bin. A smooth decay differs little from one bin to the next, and single rays by their whole size.
fn roughness(rest: &[f64]) -> f64 {
    let start = late(rest);
    let steps = rest[start..].array_windows().map(|[a, b, c]| (a - b) - (b - c));
    (0.5 * steps.map(|step| step * step).sum::<f64>()).sqrt() / rest[start]
}

//! Looking at a voice between cells: whether it has ended, and how much it matters.

use pinna_dsp::lanes::CELL;

use super::flight;
use super::generated::{Failure, Generated, RingSize};
use super::lane::Route;
use super::player::{Emitter, Player};
use super::signal::Signal;
use super::world::{Pose, World};
use crate::motion::LIVE_MACH;

/// Every voice that sounds is surveyed once in this many cells.
pub const SWEEP: usize = 32;
/// A voice that is heard only by its tail ranks as if its direct path had this gain.
const TAIL: f64 = 0.25;

/// What a check of a voice's playhead finds.
#[derive(Default)]
pub struct Check {
    /// When it is next due.
    pub again: f64,
    /// If it has just reached its end: completed, or why not.
    pub ending: Option<Result<(), Failure>>,
    pub wants_rings: Option<RingSize>,
}

/// What there is to hear of a voice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hearing {
    /// Nothing is in flight, and nothing more will be emitted.
    Over,
    /// Nothing is in flight, nor will be before the next survey.
    Silent,
    /// Something is in flight or about to be, but none of it is arriving.
    Coming,
    /// It arrives at this gain, which is 0 out of earshot.
    Arriving(f32),
}

impl Player {
    /// Checks its playhead at the end of a cell, and keeps a generated sound going.
    pub fn check(&mut self, world: &World, pose: &Pose) -> Check {
        let now = pose.time;
        self.emitter.generate(now);
        let Emitter { signal, emission, motion, .. } = &mut self.emitter;
        let mut check = Check { again: f64::INFINITY, ..Check::default() };
        if let Signal::Generated(sound) = signal {
            let distance = motion.position(now, &mut self.leg).0.distance(pose.centre.0);
            let direct = now - f64::from(self.is_point) * distance * world.frames_a_metre;
            let times = self.lanes.iter().filter_map(|lane| lane.edge).map(|edge| edge.time);
            let [needed, oldest] = [direct, times.fold(direct, f64::min) - world.radius]
                .map(|time| emission.at(time).position);
            let onset = emission.onset(sound.lead() as f64) - 3.0 * CELL as f64;
            let notice = onset - Generated::NOTICE_SECONDS * world.sample_rate;
            // One that waits to be resumed may start at any time.
            let is_near = now >= notice || onset.is_infinite();
            check.wants_rings = is_near.then(|| sound.check_room(needed, oldest)).flatten();
            check.again = if is_near { onset.max(now) } else { notice };
            emission.length = sound.length;
        }
        if !self.has_ended && emission.has_completed(now) {
            let failure =
                if let Signal::Generated(sound) = signal { sound.failure.take() } else { None };
            (self.has_ended, check.ending) = (true, Some(failure.map_or(Ok(()), Err)));
        } else if !self.has_ended {
            check.again = check.again.min(emission.earliest_completion(now));
        }
        check
    }

    /// What there is to hear, and the frame by which to survey it again, if not in the next sweep.
    /// It also forgets what no path can read any more. Only under a cap does it matter whether a
    /// sound is arriving or merely coming.
    pub fn survey(
        &mut self,
        world: &World,
        pose: &Pose,
        is_rendered: bool,
        is_capped: bool,
    ) -> (Hearing, f64) {
        /// Filters ring for less than this many seconds.
        const RINGING: f64 = 0.05;
        let (now, sweep) = (pose.time, (SWEEP * CELL) as f64);
        let (loudest, [direct, farthest]) = self.reach(pose);
        let Emitter { signal, emission, motion, .. } = &mut self.emitter;
        let delay = farthest * world.frames_a_metre + world.radius;
        // Without lanes to ask, assume that the source has come in as fast as it may.
        let mut oldest = now - delay / (1.0 - LIVE_MACH);
        if is_rendered {
            let times = self.lanes.iter().map(|lane| lane.edge.map_or(oldest, |edge| edge.time));
            oldest = times.fold(now - delay, f64::min);
        }
        oldest = oldest.min(now - f64::from(self.longest_path) * world.frames_a_metre);
        let (horizon, ring) = (oldest - RINGING * world.sample_rate, signal.lead() as f64);
        if emission.is_over(horizon, ring) && (self.has_ended || !emission.has_completed(now)) {
            return (Hearing::Over, f64::INFINITY);
        }
        // A path that is added later may be longer than any now.
        let forgotten = horizon - 0.25 * world.sample_rate;
        emission.prune(forgotten);
        motion.prune(forgotten);

        let ahead = world.radius + 3.0 * CELL as f64;
        let soon = now + sweep + ahead;
        if emission.peak(horizon, soon, ring) == 0.0 {
            let waits = Some(emission.onset(ring) - ahead - sweep).filter(|wake| wake.is_finite());
            return (Hearing::Silent, waits.unwrap_or(now).max(now + sweep));
        }
        let arriving = |since: f64| {
            let gain = (emission.peak(since, soon, ring) * loudest) as f32;
            Hearing::Arriving(if loudest > 0.0 { gain.max(f32::MIN_POSITIVE) } else { 0.0 })
        };
        let corner = if is_capped { emission.next_corner(horizon, ring) } else { f64::INFINITY };
        if corner > soon {
            return (arriving(now - delay), corner - ahead);
        }
        let mut emitted = now;
        if self.is_point {
            let (ear, guess) = (pose.centre.0, now - direct * world.frames_a_metre);
            emitted =
                flight::solve(motion, &mut self.leg, None, ear, now, guess, world.frames_a_metre)
                    .time;
        }
        // What arrives in the next few cells left between these times.
        let (first, last) = (emitted + direct * world.frames_a_metre - delay, emitted + ahead);
        let corner = emission.next_corner(first, ring);
        let (hearing, gap) = if corner <= last || emission.is_sounding(first, ring) {
            (arriving(first), corner - first)
        } else {
            (Hearing::Coming, corner - last)
        };
        // The time of emission may pass faster than the clock, so the corner is neared in steps.
        (hearing, now + gap / 4.0)
    }

    /// The most gain of any path, and the lengths of the direct path and of the longest.
    #[inline]
    fn reach(&mut self, pose: &Pose) -> (f64, [f64; 2]) {
        if !self.is_point {
            return (1.0, [0.0; 2]);
        }
        let Emitter { motion, radiation, .. } = &self.emitter;
        let position = motion.position(pose.time, &mut self.leg).0;
        let gain = |distance| radiation.falloff.gain(distance, radiation.min_distance);
        let direct = position.distance(pose.centre.0);
        if !self.has_detours {
            return (gain(direct), [direct; 2]);
        }
        let (mut loudest, mut farthest) = (0.0f64, direct);
        for lane in &self.lanes {
            if lane.outlet().is_some() {
                loudest = loudest.max(TAIL * gain(direct));
            } else if let Route::Point { detour: Some(detour), .. } = &lane.route {
                let (image, ear) = (detour.image.transform_point3(position), pose.centre.0);
                let bend = detour.bend(pose.time);
                let distance = bend.map_or(image.distance(ear), |bend| bend.length(image, ear));
                let most =
                    detour.to.0.into_iter().chain(detour.gains(pose.time).0).fold(0.0, f64::max);
                let most = if lane.shares[0] > 0.0 { most } else { TAIL * most };
                (loudest, farthest) = (loudest.max(most * gain(distance)), farthest.max(distance));
            }
        }
        (loudest, [direct, farthest])
    }
}

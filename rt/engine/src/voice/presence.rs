//! How much of a voice is heard: it fades out when it turns virtual, when its stream runs dry, and
//! on either side of a jump.

use pinna_dsp::lanes::CELL;

use super::generated::Failure;
use super::player::Player;
use super::signal::Signal;
use super::world::{Pose, World};
use crate::streaming::Supply;

/// A fade takes this many cells: 11 ms at 48 kHz.
pub const FADE_CELLS: usize = 4;
const STEP: f32 = 1.0 / FADE_CELLS as f32;

impl Player {
    /// Readies its signal for the cell between the poses, and returns its presence at both.
    #[inline(always)]
    pub fn prepare(&mut self, world: &World, poses: &[Pose; 2]) -> [f32; 2] {
        self.emitter.generate(poses[1].time);
        let is_fed = !self.is_streamed() || self.feed(world, &poses[0]);
        let mut next = self.presence + if self.is_wanted && is_fed { STEP } else { -STEP };
        let jump = self.emitter.motion.next_jump().min(poses[1].next_jump);
        if jump < f64::INFINITY && self.is_point {
            next = next.min((jump - poses[1].time) as f32 * (STEP / CELL as f32));
        }
        let first = std::mem::replace(&mut self.presence, next.clamp(0.0, 1.0));
        [first, self.presence]
    }

    /// Whether it reads a recording as it plays.
    #[inline(always)]
    pub fn is_streamed(&self) -> bool {
        matches!(self.emitter.signal, Signal::Reel(_))
    }

    /// Whether its delay and direction follow the listener's position.
    pub fn is_point(&self) -> bool {
        self.is_point
    }

    /// Why its stream has just failed, if it has.
    #[inline]
    pub fn take_failure(&mut self) -> Option<Failure> {
        if let Signal::Reel(reel) = &mut self.emitter.signal { reel.failure.take() } else { None }
    }

    /// Turns its reel to where the lanes read, and says whether there is enough to play on.
    #[inline(never)]
    fn feed(&mut self, world: &World, pose: &Pose) -> bool {
        let (mut times, mut rate) = ([pose.time, f64::NEG_INFINITY], 0.0f64);
        for lane in &mut self.lanes {
            let edge = match lane.edge {
                Some(edge) => edge,
                None => lane.begin(world, &self.emitter, pose, self.presence),
            };
            lane.edge = Some(edge);
            (times, rate) =
                ([times[0].min(edge.time), times[1].max(edge.time)], rate.max(edge.rate));
        }
        let Signal::Reel(reel) = &mut self.emitter.signal else { return true };
        times[1] = times[1].max(times[0]);
        let supply = reel.advance(world, &self.emitter.emission, pose.time, times, rate);
        if supply == Supply::Dry && self.presence > 0.0 {
            self.silence();
        }
        supply == Supply::Ample
    }

    /// Its lanes start afresh, from silence.
    fn silence(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.edge = None);
        self.presence = 0.0;
    }

    /// Takes up its place after it, or the listener, has jumped. Returns whether it may be in the
    /// middle of its sound, and so must fade in.
    pub fn land(&mut self, now: f64) -> bool {
        self.silence();
        if let Signal::Generated(sound) = &mut self.emitter.signal {
            sound.excuse_the_past();
        }
        let has_begun = self.emitter.emission.onset(self.emitter.signal.lead() as f64) <= now;
        self.presence = f32::from(!has_begun && self.is_wanted);
        has_begun
    }
}

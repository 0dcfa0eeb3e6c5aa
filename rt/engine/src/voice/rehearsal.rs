//! Finding when a sound will end, without playing it.

use pinna_dsp::parameter::Smoothed;

use super::emission::{Change, Edit, Emission, Start};
use crate::history::Allowance;

/// A stop or a pause fades for this many seconds, and so does a resume.
pub const FADE_SECONDS: f64 = 0.005;

/// Follows a voice's playhead through the controls that it will be given. Times are in seconds,
/// and the controls come in order of time.
#[derive(Debug)]
pub struct Rehearsal {
    emission: Emission,
    allowance: Allowance,
    /// When it was paused, if it still is.
    paused: Option<f64>,
    last: f64,
    slowest: f64,
}

impl Rehearsal {
    /// A sound of `seconds`, which is infinite if it loops or never ends.
    pub fn new(start: f64, seconds: f64, pitch: f64) -> Self {
        let first = Start { time: start, paused: false, looping: false, gain: 1.0, speed: pitch };
        let (emission, allowance) = Emission::new(first, seconds);
        Self { emission, allowance, paused: None, last: start, slowest: pitch }
    }

    fn apply(&mut self, change: Change, time: f64) {
        self.emission.apply(&mut Edit::new(change, time, &mut self.allowance), 0.0);
        self.last = time;
    }

    /// As [`Voice::set_pitch`](crate::Voice::set_pitch).
    pub fn set_pitch(&mut self, pitch: f64, time: f64) {
        self.apply(Change::Speed(pitch, Smoothed::USUAL_SECONDS), time);
        self.slowest = self.slowest.min(pitch);
    }

    /// As [`Voice::pause`](crate::Voice::pause) or [`Voice::resume`](crate::Voice::resume).
    pub fn set_paused(&mut self, paused: bool, time: f64) {
        if self.paused.is_some() != paused {
            self.apply(if paused { Change::Pause } else { Change::Resume }(FADE_SECONDS), time);
            self.paused = paused.then_some(time);
        }
    }

    /// When its last sample is emitted, or it pauses for good; infinite if neither.
    pub fn end(&self) -> f64 {
        let settled = self.last + Smoothed::USUAL_SECONDS;
        let (mut early, mut late) = (0.0, settled + self.emission.length / self.slowest);
        if late.is_infinite() || !self.emission.has_completed(late) {
            return self.paused.map_or(late, |time| time + FADE_SECONDS);
        }
        for _ in 0..80 {
            let middle = 0.5 * (early + late);
            *(if self.emission.has_completed(middle) { &mut late } else { &mut early }) = middle;
        }
        late
    }

    /// The lowest pitch that it is given.
    pub fn slowest(&self) -> f64 {
        self.slowest
    }
}

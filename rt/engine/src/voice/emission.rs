//! What a voice emits, over the time of emission: where its playhead is, and how loud it is.
//!
//! Sound in flight left at earlier times, so the past is kept for as long as a path may read it.

use std::collections::VecDeque;

use crate::history::{Allowance, History, Spare};

/// A value that goes from `from` to `to` between two frames, and holds outside them.
#[derive(Clone, Copy, Debug)]
pub struct Ramp {
    from: f64,
    pub to: f64,
    start: f64,
    pub end: f64,
}

impl Ramp {
    pub const fn hold(value: f64) -> Self {
        Self { from: value, to: value, start: f64::NEG_INFINITY, end: f64::NEG_INFINITY }
    }

    #[inline(always)]
    pub fn at(&self, time: f64) -> f64 {
        if time >= self.end {
            self.to
        } else if time <= self.start {
            self.from
        } else {
            self.from + (self.to - self.from) * (time - self.start) / (self.end - self.start)
        }
    }

    /// Sets out at `time`, from wherever it is then.
    pub fn toward(&self, to: f64, time: f64, frames: f64) -> Self {
        Self { from: self.at(time), to, start: time, end: time + frames }
    }

    /// The same ramp, put off if it would start before `time`.
    pub fn no_sooner_than(&self, time: f64) -> Self {
        let wait = (time - self.start).max(0.0);
        Self { start: self.start + wait, end: self.end + wait, ..*self }
    }

    /// The integral over a span that begins no earlier than the ramp does.
    #[inline(always)]
    fn integral(&self, first: f64, last: f64) -> f64 {
        if first >= self.end {
            return self.to * (last - first);
        }
        let bend = last.min(self.end);
        0.5 * (self.at(first) + self.at(bend)) * (bend - first) + self.to * (last - bend)
    }

    /// When it reaches zero for good; infinite if it does not.
    #[inline(always)]
    fn silent_from(&self) -> f64 {
        if self.to == 0.0 { self.end } else { f64::INFINITY }
    }

    /// The most that it is from `time` on.
    fn peak(&self, time: f64) -> f64 {
        self.at(time).max(self.to)
    }
}

/// One thing that a command changes. Ramps take the given number of frames.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    Gain(f64, f64),
    /// In frames of the signal for each frame of the engine.
    Speed(f64, f64),
    Looping(bool),
    Pause(f64),
    Resume(f64),
    /// With whether it silences a voice that would begin at that very frame.
    Stop(f64, bool),
}

/// A change, and the state that it leaves, which holds until the next one.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    time: f64,
    /// The playhead at `time`, or at the beginning if that is later.
    position: f64,
    gain: Ramp,
    speed: Ramp,
    /// Fades for pause. The playhead halts when it reaches zero.
    gate: Ramp,
    /// How many times the signal is played in all; infinite while it loops.
    passes: f64,
    /// Fades for stop, after which nothing is emitted.
    stop: Ramp,
    change: Change,
}

/// A command that changes an [`Emission`] at a frame.
#[derive(Debug)]
pub struct Edit {
    change: Change,
    time: f64,
    pub spare: Spare<Segment>,
}

impl Edit {
    pub fn new(change: Change, time: f64, allowance: &mut Allowance) -> Self {
        Self { change, time, spare: allowance.reserve(1) }
    }
}

/// The playhead at one time of emission.
#[derive(Clone, Copy, Debug, Default)]
pub struct Playhead {
    /// In frames of the signal, counted on through loops. It is negative before the beginning.
    pub position: f64,
    pub speed: f64,
    pub gain: f32,
    pub passes: f64,
    /// False before the beginning, after the end and in a pause.
    pub running: bool,
}

impl Segment {
    /// The position of a voice that has no beginning yet: before any tape.
    const NOWHERE: f64 = -1e12;

    #[inline(always)]
    fn halt(&self) -> f64 {
        self.gate.silent_from()
    }

    #[inline(always)]
    fn position(&self, time: f64, begin: f64) -> f64 {
        let (first, last) = (self.time.max(begin), time.min(self.halt()));
        if time < first {
            (self.position + (time - first) * self.speed.at(time)).max(Self::NOWHERE)
        } else {
            self.position + self.speed.integral(first, last.max(first))
        }
    }

    /// The state after `self` and then `change`.
    fn followed_by(&self, change: Change, time: f64, begin: f64, length: f64) -> Self {
        let position = if time > begin { self.position(time, begin) } else { 0.0 };
        let mut next = Self { time, position, change, ..*self };
        match change {
            Change::Gain(gain, frames) => next.gain = self.gain.toward(gain, time, frames),
            Change::Speed(speed, frames) => next.speed = self.speed.toward(speed, time, frames),
            Change::Looping(_) if position >= self.passes * length => {}
            Change::Looping(true) => next.passes = f64::INFINITY,
            Change::Looping(false) => next.passes = (position / length).floor() + 1.0,
            Change::Stop(frames, is_prompt) => {
                let frames =
                    if time < begin || (time == begin && is_prompt) { 0.0 } else { frames };
                if time + frames < self.stop.silent_from() {
                    next.stop = self.stop.toward(0.0, time, frames);
                }
            }
            // Before the beginning there is nothing to fade: `Emission::apply` moves the beginning.
            _ if time <= begin => {}
            Change::Resume(_) if self.gate.to == 1.0 => {}
            Change::Pause(_) if self.gate.to == 0.0 => {}
            Change::Resume(frames) => next.gate = self.gate.toward(1.0, time, frames),
            Change::Pause(frames) => next.gate = self.gate.toward(0.0, time, frames),
        }
        next
    }
}

/// How a voice sets out.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub time: f64,
    pub paused: bool,
    pub looping: bool,
    pub gain: f64,
    pub speed: f64,
}

#[derive(Debug)]
pub struct Emission {
    segments: History<Segment>,
    /// The frame at which the playhead is at 0; infinite if it waits to be resumed.
    begin: f64,
    /// The earliest that it may begin.
    planned: f64,
    /// The signal's length in its own frames; infinite while that is unknown.
    pub length: f64,
}

impl Emission {
    pub fn new(start: Start, length: f64) -> (Self, Allowance) {
        let first = Segment {
            time: f64::NEG_INFINITY,
            position: 0.0,
            gain: Ramp::hold(start.gain),
            speed: Ramp::hold(start.speed),
            gate: Ramp::hold(1.0),
            passes: if start.looping { f64::INFINITY } else { 1.0 },
            stop: Ramp::hold(1.0),
            change: Change::Looping(start.looping),
        };
        let (segments, allowance) = History::new(vec![first]);
        let begin = if start.paused { f64::INFINITY } else { start.time };
        (Self { segments, begin, planned: start.time, length }, allowance)
    }

    /// A voice that reaches the renderer after its time begins now, and loses nothing.
    pub fn admit(&mut self, now: f64) {
        self.begin = self.begin.max(now);
    }

    pub fn apply(&mut self, edit: &mut Edit, now: f64) {
        let (change, time, old_begin) = (edit.change, edit.time.max(now), self.begin);

        match change {
            Change::Pause(_) if time <= self.begin => self.begin = f64::INFINITY,
            Change::Resume(_) if time < self.begin => self.begin = time.max(self.planned),
            _ => {}
        }
        let (begin, length) = (self.begin, self.length);
        self.segments.edit(1, &mut edit.spare, |segments| {
            let index = index_at(segments, time) + 1;
            segments.insert(index, Segment { time, change, ..segments[index - 1] });
            for index in if begin == old_begin { index } else { 1 }..segments.len() {
                let Segment { change, time, .. } = segments[index];
                segments[index] = segments[index - 1].followed_by(change, time, begin, length);
            }
        });
    }

    #[inline(always)]
    pub fn at(&self, time: f64) -> Playhead {
        let segments = &self.segments.items;
        let segment = &segments[if segments.len() == 1 { 0 } else { index_at(segments, time) }];
        let (position, halted) = (segment.position(time, self.begin), time >= segment.halt());
        Playhead {
            position,
            speed: if halted { 0.0 } else { segment.speed.at(time) },
            gain: (segment.gain.at(time) * segment.gate.at(time) * segment.stop.at(time)) as f32,
            passes: segment.passes,
            running: !halted && position >= 0.0 && position <= segment.passes * self.length,
        }
    }

    /// The most gain that it has between two frames; zero if it does not begin by the last. The
    /// signal rings for `ring` of its own frames before it begins.
    pub fn peak(&self, first: f64, last: f64, ring: f64) -> f64 {
        if last < self.onset(ring) {
            return 0.0;
        }
        let from = self.segments.items.range(index_at(&self.segments.items, first)..);
        let peaks = from.enumerate().take_while(|(n, segment)| *n == 0 || segment.time <= last);
        peaks
            .map(|(_, each)| each.gain.peak(first) * each.gate.peak(first) * each.stop.peak(first))
            .fold(0.0, f64::max)
    }

    /// Whether the playhead has reached the end by `time`.
    pub fn has_completed(&self, time: f64) -> bool {
        let playhead = self.at(time);
        playhead.position >= playhead.passes * self.length
    }

    /// A frame before which it cannot complete, whatever is planned after `now`.
    pub fn earliest_completion(&self, now: f64) -> f64 {
        let (planned, unread) = self.planned(now);
        let (passes, speed) = planned.fold((f64::INFINITY, 0.0), |(passes, speed), each| {
            (each.passes.min(passes), each.speed.peak(now).max(speed))
        });
        let from = now.max(self.begin);
        unread.min(from + (passes * self.length - self.at(now).position.max(0.0)) / speed)
    }

    /// The first few segments from `time` on, and when the rest begin. A long plan is read in parts,
    /// or its cost would grow with the square of its length.
    fn planned(&self, time: f64) -> (impl Iterator<Item = &Segment>, f64) {
        const AT_ONCE: usize = 16;
        let (segments, first) = (&self.segments.items, index_at(&self.segments.items, time));
        let unread = segments.get(first + AT_ONCE).map_or(f64::INFINITY, |segment| segment.time);
        (segments.range(first..).take(AT_ONCE), unread)
    }

    /// Whether nothing is emitted from `time` on. The signal rings for `ring` of its own frames.
    pub fn is_over(&self, time: f64, ring: f64) -> bool {
        let segment = &self.segments.items[index_at(&self.segments.items, time)];
        let past_end = segment.position(time, self.begin) - segment.passes * self.length;
        past_end >= ring
            || (time >= segment.halt() && past_end >= 0.0)
            || time >= segment.stop.silent_from()
    }

    /// When its ringing first reaches the tape's start; infinite if it waits to be resumed.
    pub fn onset(&self, ring: f64) -> f64 {
        let segment = &self.segments.items[index_at(&self.segments.items, self.begin)];
        self.begin - ring / segment.speed.at(self.begin)
    }

    /// Whether it sounds at a time, its gain aside.
    pub fn is_sounding(&self, time: f64, ring: f64) -> bool {
        let segment = &self.segments.items[index_at(&self.segments.items, time)];
        time >= self.onset(ring) && time < segment.halt() && !self.is_over(time, ring)
    }

    /// A frame after `time` before which it neither starts nor ceases to sound.
    pub fn next_corner(&self, time: f64, ring: f64) -> f64 {
        if self.is_over(time, ring) {
            return f64::INFINITY;
        }
        let (planned, unread) = self.planned(time);
        let resumes = |each: &Segment| {
            if matches!(each.change, Change::Resume(_)) { each.time } else { time }
        };
        let corners =
            planned.flat_map(|each| [resumes(each), each.halt(), each.stop.silent_from()]);
        let ends = [unread, self.onset(ring), self.earliest_completion(time).max(time + 1.0)];
        corners.chain(ends).filter(|&corner| corner > time).fold(f64::INFINITY, f64::min)
    }

    pub fn prefetch(&self) {
        self.segments.prefetch(0);
    }

    /// Forgets what lies before a frame.
    pub fn prune(&mut self, before: f64) {
        self.segments.prune(|segment| segment.time <= before);
    }
}

fn index_at(segments: &VecDeque<Segment>, time: f64) -> usize {
    segments.partition_point(|segment| segment.time <= time).max(1) - 1
}

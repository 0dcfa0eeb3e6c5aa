//! Where a voice's samples come from: a clip, a recording that streams, or a node that makes them.

use std::sync::{Arc, Mutex};

use pinna_dsp::Node;
use pinna_dsp::tape::{OVERSAMPLING, Oversampler, Tape};

use super::generated::Generated;
use crate::error::require;
use crate::streaming::{PAGE_SAMPLES, Reel, Streamed};
use crate::{CELL, Clip, ClipLayout, Error};

/// Something that a voice can play.
#[derive(Clone)]
pub struct Sound(Origin);

#[derive(Clone)]
enum Origin {
    Clip(Clip),
    Streamed(Arc<Streamed>),
    Generated(Arc<dyn Fn() -> Option<Box<dyn Node>> + Send + Sync>),
}

impl From<Clip> for Sound {
    fn from(clip: Clip) -> Self {
        Self(Origin::Clip(clip))
    }
}

impl Sound {
    /// Sound from a node with no inputs and one or two outputs, which runs at the engine's rate.
    /// `make` is called for each start and restart.
    pub fn generated<N: Node + 'static>(make: impl Fn() -> N + Send + Sync + 'static) -> Self {
        Self(Origin::Generated(Arc::new(move || Some(Box::new(make())))))
    }

    /// Like [`Self::generated`], for a node that can be played only once, such as a live input.
    pub fn once(node: Box<dyn Node>) -> Self {
        let node = Mutex::new(Some(node));
        Self(Origin::Generated(Arc::new(move || node.lock().ok()?.take())))
    }

    pub(crate) fn streamed(stream: Streamed) -> Self {
        Self(Origin::Streamed(Arc::new(stream)))
    }

    /// Whether it is read as it plays; see [`Streamer`](crate::Streamer).
    pub fn is_streamed(&self) -> bool {
        matches!(self.0, Origin::Streamed(_))
    }

    /// Its duration at a pitch of 1, unless it is generated.
    pub fn seconds(&self) -> Option<f64> {
        self.shape().map(Clip::seconds)
    }

    /// The clip, or the head of the stream.
    fn shape(&self) -> Option<&Clip> {
        match &self.0 {
            Origin::Clip(clip) => Some(clip),
            Origin::Streamed(stream) => Some(&stream.head),
            Origin::Generated(_) => None,
        }
    }

    /// The frames by which a generated sound's node runs ahead of what is emitted, at most, at a
    /// pitch of 1. A live input is heard this much later than it is taken.
    pub const RUN_AHEAD: usize = 3 * CELL;

    /// How long it rings after its last frame, being band-limited, at a pitch of 1.
    pub fn ring_seconds(&self, engine_rate: u32) -> f64 {
        match self.shape() {
            Some(clip) => clip.0.lead as f64 / f64::from(clip.sample_rate()),
            None => Oversampler::lead_at(1.0) as f64 / f64::from(engine_rate),
        }
    }

    /// Its frames for each frame of an engine, at a pitch of 1.
    pub(crate) fn rate_ratio(&self, engine_rate: f64) -> f64 {
        self.shape().map_or(1.0, |clip| f64::from(clip.sample_rate()) / engine_rate)
    }

    pub(crate) fn check_looping(&self, looping: bool) -> Result<(), Error> {
        require(!looping || self.shape().is_some(), || {
            "only a clip or a stream can loop".to_owned()
        })
    }

    /// `times` are as [`Generated::new`] takes them.
    pub(crate) fn open(
        &self,
        sample_rate: u32,
        times: [f64; 2],
        pitch: f64,
    ) -> Result<Signal, Error> {
        match &self.0 {
            Origin::Clip(clip) => Ok(Signal::Clip(clip.clone())),
            Origin::Streamed(stream) => Ok(Signal::Reel(Reel::new(stream))),
            Origin::Generated(make) => {
                let node = make().ok_or_else(|| {
                    Error::Invalid("this sound can be played only once".to_owned())
                })?;
                Ok(Signal::Generated(Box::new(Generated::new(node, sample_rate, times, pitch)?)))
            }
        }
    }
}

pub enum Signal {
    Clip(Clip),
    Reel(Box<Reel>),
    Generated(Box<Generated>),
}

/// Which of a signal's tapes a lane reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    One(usize),
    /// The mean of left and right, or the pressure of a field.
    Mono,
}

impl Signal {
    #[inline]
    pub fn tapes(&self) -> usize {
        match self {
            Self::Clip(clip) => clip.0.tapes.len(),
            Self::Reel(reel) => reel.head().0.tapes.len(),
            Self::Generated(sound) => sound.rings.len(),
        }
    }

    /// The clip, or the head of the stream.
    #[inline(always)]
    fn shape(&self) -> Option<&Clip> {
        match self {
            Self::Clip(clip) => Some(clip),
            Self::Reel(reel) => Some(reel.head()),
            Self::Generated(_) => None,
        }
    }

    /// The same, if it is a field.
    pub fn field(&self) -> Option<&Clip> {
        self.shape().filter(|clip| clip.layout() == ClipLayout::Ambix)
    }

    /// In its own frames; infinite if it has no known end.
    pub fn length(&self) -> f64 {
        match self {
            Self::Clip(clip) => clip.frames() as f64,
            Self::Reel(reel) => reel.head().frames() as f64,
            Self::Generated(sound) => sound.length,
        }
    }

    /// The frames for which it rings before its start and after its end.
    #[inline]
    pub fn lead(&self) -> usize {
        match self {
            Self::Clip(clip) => clip.0.lead,
            Self::Reel(reel) => reel.head().0.lead,
            Self::Generated(sound) => sound.lead(),
        }
    }
}

/// One channel of a signal, played `passes` times over.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub signal: &'a Signal,
    pub channel: Channel,
    pub passes: f64,
}

impl View<'_> {
    /// The pass that some samples lie in and their place in it, unless another pass adds to them.
    #[inline(always)]
    fn alone(&self, clip: &Clip, first: usize, count: usize) -> Option<(usize, usize)> {
        let period = OVERSAMPLING * clip.frames();
        let (pass, at) = (first / period, first % period);
        // The start of a pass overlaps the ringing of the one before.
        let is_clear = pass == 0 || at >= 2 * OVERSAMPLING * clip.0.lead;
        ((pass as f64) < self.passes && is_clear && at + count <= period).then_some((pass, at))
    }

    /// The passes that reach between two samples, each with its own first sample.
    fn passes(&self, clip: &Clip, first: i64, end: i64) -> impl Iterator<Item = (i64, i64)> {
        let period = (OVERSAMPLING * clip.frames()) as i64;
        let length = period + (2 * OVERSAMPLING * clip.0.lead) as i64;
        let last = end.div_euclid(period).min(self.passes as i64 - 1);
        let starts = (0..=last).rev().map(move |pass| (pass, pass * period));
        starts.take_while(move |(_, start)| start + length > first)
    }

    /// Adds one tape's samples from `first` on. A loop is the sum of its passes.
    fn add(&self, tape: usize, first: i64, gain: f32, sums: &mut [f32]) {
        let first = first.saturating_add((OVERSAMPLING * self.signal.lead()) as i64);
        let end = first.saturating_add(sums.len() as i64);
        let mut add = |samples: &[f32], start: i64| {
            let (from, to) = (first.max(start), end.min(start + samples.len() as i64));
            if from < to {
                let samples = &samples[(from - start) as usize..(to - start) as usize];
                let sums = sums[(from - first) as usize..].iter_mut();
                sums.zip(samples).for_each(|(sum, sample)| *sum += gain * sample);
            }
        };
        match self.signal {
            Signal::Clip(clip) => {
                self.passes(clip, first, end).for_each(|(_, start)| add(&clip.0.tapes[tape], start))
            }
            Signal::Reel(reel) => {
                let size = PAGE_SAMPLES as i64;
                for (pass, start) in self.passes(reel.head(), first, end) {
                    for index in (first - start).max(0) / size..=(end - start) / size {
                        add(reel.page(tape, pass as u64, index as u64), start + index * size);
                    }
                }
            }
            Signal::Generated(sound) => {
                let (ring, made) = (&sound.rings[tape], OVERSAMPLING * sound.frames);
                let (newer, older) = ring.split_at(made % ring.len());
                add(newer, (made - newer.len()) as i64);
                add(older, made as i64 - ring.len() as i64);
            }
        }
    }
}

impl<'a> Tape<'a> for View<'a> {
    #[inline(always)]
    fn bandwidth(self) -> f64 {
        self.signal.shape().map_or(1.0, |clip| clip.0.bandwidth)
    }

    #[inline(always)]
    fn piece(self, first: i64, count: usize) -> Option<&'a [f32]> {
        let tape = match (self.channel, self.signal.tapes()) {
            (Channel::One(tape), _) => tape,
            (Channel::Mono, 1) => 0,
            (Channel::Mono, _) => return None,
        };
        let first =
            usize::try_from(first.saturating_add((OVERSAMPLING * self.signal.lead()) as i64))
                .ok()?;
        match self.signal {
            Signal::Clip(clip) => {
                let (_, at) = self.alone(clip, first, count)?;
                clip.0.tapes[tape].get(at..at + count)
            }
            Signal::Reel(reel) => {
                let (pass, at) = self.alone(reel.head(), first, count)?;
                let page = reel.page(tape, pass as u64, (at / PAGE_SAMPLES) as u64);
                page.get(at % PAGE_SAMPLES..at % PAGE_SAMPLES + count)
            }
            Signal::Generated(sound) => {
                let (ring, made) = (&sound.rings[tape], OVERSAMPLING * sound.frames);
                let is_held = first + count <= made && first + ring.len() >= made;
                ring[first % ring.len()..].get(..count).filter(|_| is_held)
            }
        }
    }

    #[cold]
    fn assemble(self, first: i64, sums: &mut [f32]) {
        let (tapes, gain) = match (self.channel, self.signal.tapes()) {
            (Channel::One(tape), _) => (tape..tape + 1, 1.0),
            (Channel::Mono, count) => (0..count, if count == 2 { 0.5 } else { 1.0 }),
        };
        sums.fill(0.0);
        tapes.for_each(|tape| self.add(tape, first, gain, sums));
    }
}

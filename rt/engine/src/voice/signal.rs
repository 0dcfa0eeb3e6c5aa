//! Where a voice's samples come from: a clip, or a node that makes them as they are needed.

use std::sync::{Arc, Mutex};

use pinna_dsp::Node;
use pinna_dsp::simd::prefetch;
use pinna_dsp::tape::{OVERSAMPLING, Oversampler, Tape};

use super::stream::Stream;
use crate::error::require;
use crate::{CELL, Clip, ClipLayout, Error};

/// Something that a voice can play.
#[derive(Clone)]
pub struct Sound(Origin);

#[derive(Clone)]
enum Origin {
    Clip(Clip),
    Maker(Arc<dyn Fn() -> Option<Box<dyn Node>> + Send + Sync>),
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
        Self(Origin::Maker(Arc::new(move || Some(Box::new(make())))))
    }

    /// Like [`Self::generated`], for a node that can be played only once, such as a live input.
    pub fn once(node: Box<dyn Node>) -> Self {
        let node = Mutex::new(Some(node));
        Self(Origin::Maker(Arc::new(move || node.lock().ok()?.take())))
    }

    /// The frames by which a generated sound's node runs ahead of what is emitted, at most, at a
    /// pitch of 1. A live input is heard this much later than it is taken.
    pub const RUN_AHEAD: usize = 3 * CELL;

    /// How long it rings after its last frame, being band-limited, at a pitch of 1.
    pub fn ring_seconds(&self, engine_rate: u32) -> f64 {
        match &self.0 {
            Origin::Clip(clip) => clip.0.lead as f64 / f64::from(clip.sample_rate()),
            Origin::Maker(_) => Oversampler::lead_at(1.0) as f64 / f64::from(engine_rate),
        }
    }

    /// Its frames for each frame of an engine, at a pitch of 1.
    pub(crate) fn rate_ratio(&self, engine_rate: f64) -> f64 {
        match &self.0 {
            Origin::Clip(clip) => f64::from(clip.sample_rate()) / engine_rate,
            Origin::Maker(_) => 1.0,
        }
    }

    pub(crate) fn check_looping(&self, looping: bool) -> Result<(), Error> {
        require(!looping || matches!(self.0, Origin::Clip(_)), || "only a clip can loop".to_owned())
    }

    /// `times` are as [`Stream::new`] takes them.
    pub(crate) fn open(
        &self,
        sample_rate: u32,
        times: [f64; 2],
        pitch: f64,
    ) -> Result<Signal, Error> {
        match &self.0 {
            Origin::Clip(clip) => Ok(Signal::Clip(clip.clone())),
            Origin::Maker(make) => {
                let node = make().ok_or_else(|| {
                    Error::Invalid("this sound can be played only once".to_owned())
                })?;
                Ok(Signal::Stream(Box::new(Stream::new(node, sample_rate, times, pitch)?)))
            }
        }
    }
}

pub enum Signal {
    Clip(Clip),
    Stream(Box<Stream>),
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
            Self::Stream(stream) => stream.rings.len(),
        }
    }

    /// The clip, if it is a field.
    pub fn field(&self) -> Option<&Clip> {
        match self {
            Self::Clip(clip) if clip.layout() == ClipLayout::Ambix => Some(clip),
            _ => None,
        }
    }

    /// In its own frames; infinite if it has no known end.
    pub fn length(&self) -> f64 {
        match self {
            Self::Clip(clip) => clip.frames() as f64,
            Self::Stream(stream) => stream.length,
        }
    }

    /// The frames for which it rings before its start and after its end.
    #[inline]
    pub fn lead(&self) -> usize {
        match self {
            Self::Clip(clip) => clip.0.lead,
            Self::Stream(stream) => stream.lead(),
        }
    }
}

/// One channel of a signal, played `passes` times over.
pub struct View<'a> {
    pub signal: &'a Signal,
    pub channel: Channel,
    pub passes: f64,
}

impl<'a> View<'a> {
    /// The samples from `first` on, if they lie in one piece with nothing to add to them.
    #[inline(always)]
    fn piece(&self, first: i64, count: usize) -> Option<&'a [f32]> {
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
                let (samples, period) = (&clip.0.tapes[tape], OVERSAMPLING * clip.frames());
                let (pass, at) = (first / period, first % period);
                // The start of a pass overlaps the ringing of the one before.
                let is_alone =
                    (pass as f64) < self.passes && (pass == 0 || at >= samples.len() - period);
                samples[..period].get(at..at + count).filter(|_| is_alone)
            }
            Signal::Stream(stream) => {
                let (ring, made) = (&stream.rings[tape], OVERSAMPLING * stream.frames);
                let is_held = first + count <= made && first + ring.len() >= made;
                ring[first % ring.len()..].get(..count).filter(|_| is_held)
            }
        }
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
                let (samples, period) =
                    (&clip.0.tapes[tape], (OVERSAMPLING * clip.frames()) as i64);
                let last = end.div_euclid(period).min(self.passes as i64 - 1);
                let reaches = |start: &i64| start + samples.len() as i64 > first;
                let starts = (0..=last).rev().map(|pass| pass * period);
                starts.take_while(reaches).for_each(|start| add(samples, start));
            }
            Signal::Stream(stream) => {
                let (ring, made) = (&stream.rings[tape], OVERSAMPLING * stream.frames);
                let (newer, older) = ring.split_at(made % ring.len());
                add(newer, (made - newer.len()) as i64);
                add(older, made as i64 - ring.len() as i64);
            }
        }
    }

    #[cold]
    fn assemble(&self, first: i64, sums: &mut [f32]) {
        let (tapes, gain) = match (self.channel, self.signal.tapes()) {
            (Channel::One(tape), _) => (tape..tape + 1, 1.0),
            (Channel::Mono, count) => (0..count, if count == 2 { 0.5 } else { 1.0 }),
        };
        sums.fill(0.0);
        tapes.for_each(|tape| self.add(tape, first, gain, sums));
    }

    /// Asks for the samples that a cell will read, from a position on.
    #[inline(always)]
    pub fn prefetch(&self, position: f64) {
        let first = (OVERSAMPLING as f64 * position) as i64;
        prefetch(self.piece(first, OVERSAMPLING * CELL + 32).unwrap_or_default());
    }
}

impl Tape for View<'_> {
    #[inline(always)]
    fn bandwidth(&self) -> f64 {
        if let Signal::Clip(clip) = self.signal { clip.0.bandwidth } else { 1.0 }
    }

    #[inline(always)]
    fn fetch<'a>(&'a self, first: i64, scratch: &'a mut [f32]) -> &'a [f32] {
        self.piece(first, scratch.len()).unwrap_or_else(|| {
            self.assemble(first, scratch);
            scratch
        })
    }
}

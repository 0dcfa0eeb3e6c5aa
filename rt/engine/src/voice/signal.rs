//! Where a voice's samples come from: a clip, or a node that makes them as they are needed.

use std::sync::{Arc, Mutex};

use pinna_dsp::convolve::cpu;
use pinna_dsp::simd::prefetch;
use pinna_dsp::tape::{OVERSAMPLING, Oversampler, Tape};
use pinna_dsp::{Block, Buffer, Fault, Node};

use crate::error::{require, within};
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

    /// `in_flight` is the most frames of a generated sound that are expected to be on their way.
    pub(crate) fn open(&self, sample_rate: u32, in_flight: f64) -> Result<Signal, Error> {
        match &self.0 {
            Origin::Clip(clip) => Ok(Signal::Clip(clip.clone())),
            Origin::Maker(make) => {
                let node = make().ok_or_else(|| {
                    Error::Invalid("this sound can be played only once".to_owned())
                })?;
                Ok(Signal::Stream(Box::new(Stream::new(node, sample_rate, in_flight)?)))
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
            Self::Stream(stream) => stream.oversamplers[0].lead(),
        }
    }
}

/// A node's output, on rings of tape that hold what is still in flight.
pub struct Stream {
    node: Box<dyn Node>,
    block: Buffer,
    oversamplers: Vec<Oversampler>,
    /// Each is a power of two long.
    rings: Vec<Vec<f32>>,
    /// The frames made so far.
    frames: usize,
    length: f64,
    pub fault: Option<Fault>,
    /// Whether the node has failed, or made samples that are not finite.
    pub failed: bool,
    /// Whether larger rings have been asked for and have yet to come.
    asked: bool,
}

impl Stream {
    /// Rings grow when half full. The other half, at least this many frames, lasts while the
    /// controller is asked for more.
    const RESERVE: usize = 1 << 15;
    /// The most frames in flight: 11 minutes at 48 kHz.
    const MOST: f64 = (1 << 25) as f64;

    fn new(mut node: Box<dyn Node>, sample_rate: u32, in_flight: f64) -> Result<Self, Error> {
        require(node.inputs() == 0, || "a generated sound's node must have no inputs".to_owned())?;
        let channels = within("a generated sound's number of channels", node.outputs(), 1..=2)?;
        node.prepare(CELL);
        let length = node.length().map_or(f64::INFINITY, |frames| frames as f64);
        let in_flight = in_flight.min(length);
        require(in_flight <= Self::MOST, || {
            format!(
                "a generated sound is so far away that {in_flight:.0} frames would be in flight; the limit is {}",
                Self::MOST
            )
        })?;
        let ring = (2 * OVERSAMPLING * (in_flight as usize).max(Self::RESERVE)).next_power_of_two();
        let options = cpu::Options { block: Some(CELL), sample_rate, ..Default::default() };
        Ok(Self {
            length,
            node,
            block: Buffer::new(channels, CELL),
            oversamplers: (0..channels)
                .map(|_| Oversampler::new(1.0, &options))
                .collect::<Result<_, _>>()?,
            rings: (0..channels).map(|_| vec![0.0; ring]).collect(),
            frames: 0,
            fault: None,
            failed: false,
            asked: false,
        })
    }

    /// Makes tape up to a position.
    pub fn make(&mut self, position: f64) {
        let lead = self.oversamplers[0].lead() as f64;
        while (self.frames as f64) < position.min(self.length + lead) + lead {
            if (self.frames as f64) < self.length {
                self.fault =
                    self.node.process(Block::new(&[], 0, CELL), self.block.block_mut()).err();
                let fit = |all, sample: &f32| all & (sample.abs() <= Clip::MAX_SAMPLE);
                self.failed = self.fault.is_some() || !self.block.samples().iter().fold(true, fit);
                let end = if self.failed { Some(self.frames as u64) } else { self.node.length() };
                self.length = end.map_or(f64::INFINITY, |frames| frames as f64);
            }
            let live = (self.length - self.frames as f64).clamp(0.0, CELL as f64) as usize;
            self.block.slice_mut(live..CELL).fill(0.0);
            let tapes = self.oversamplers.iter_mut().zip(&mut self.rings);
            for ((oversampler, ring), signal) in tapes.zip(self.block.block().iter()) {
                let at = OVERSAMPLING * self.frames % ring.len();
                // A convolver on the CPU does not fail.
                let _ = oversampler.process(signal, &mut ring[at..at + OVERSAMPLING * CELL]);
            }
            self.frames += CELL;
        }
    }

    /// The (channels, samples) of larger rings, if sound from `oldest` on fills half of these.
    pub fn wants_rings(&mut self, oldest: f64) -> Option<(usize, usize)> {
        let needed = OVERSAMPLING * (self.frames as f64 - oldest.max(0.0)).min(Self::MOST) as usize;
        let wanted = !self.asked && 2 * needed > self.rings[0].len();
        self.asked |= wanted;
        wanted.then(|| (self.rings.len(), (3 * needed).next_power_of_two()))
    }

    /// Moves onto larger rings, and leaves the old ones in their place.
    pub fn grow(&mut self, larger: &mut [Vec<f32>]) {
        let (end, step) = (OVERSAMPLING * self.frames, OVERSAMPLING * CELL);
        for (ring, larger) in self.rings.iter_mut().zip(larger) {
            for at in (end.saturating_sub(ring.len())..end).step_by(step) {
                let to = at % larger.len();
                larger[to..to + step].copy_from_slice(&ring[at % ring.len()..][..step]);
            }
            std::mem::swap(ring, larger);
        }
        self.asked = false;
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

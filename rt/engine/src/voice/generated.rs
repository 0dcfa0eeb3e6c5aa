//! A node's output, on rings of tape that hold what is still in flight.

use pinna_dsp::convolve::cpu;
use pinna_dsp::tape::{OVERSAMPLING, Oversampler};
use pinna_dsp::{Block, Buffer, Fault, Node};

use crate::error::{require, within};
use crate::{CELL, Clip, Error};

pub struct Generated {
    node: Box<dyn Node>,
    block: Buffer,
    oversamplers: Vec<Oversampler>,
    /// One for each channel, a power of two long.
    pub rings: Vec<Vec<f32>>,
    /// The least size that they must have when it starts.
    pub planned: RingSize,
    /// The frames made so far.
    pub frames: usize,
    /// Infinite while its end is unknown.
    pub length: f64,
    pub failure: Option<Failure>,
    /// Whether larger rings have been asked for and have yet to come.
    asked: bool,
    /// The frames made before the last jump, which the rings could not have been sized for.
    excused: f64,
}

/// Why a generated or streamed sound ended early.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Node(Fault),
    #[error("its samples are not finite")]
    NotFinite,
    #[error("more of it was in flight than it had room for; poll the controller more often")]
    Overrun,
    #[error("its paths differ by more of the recording than a stream holds; play it as a clip")]
    Scattered,
}

/// Larger rings on their way to a generated sound, or its old ones on their way back.
pub struct Rings {
    rings: Vec<Vec<f32>>,
    was_asked_for: bool,
}

/// The shape of a generated sound's rings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RingSize {
    samples: usize,
    channels: usize,
}

impl RingSize {
    /// The most frames in flight: 11 minutes at 48 kHz.
    const MOST: f64 = (1 << 25) as f64;

    /// Room for twice that many frames. Rings grow when half full, and the other half lasts while
    /// the controller is asked for more.
    fn holding(channels: usize, frames: f64) -> Self {
        let frames = frames.min(Self::MOST) as usize + 2 * CELL;
        Self { samples: (2 * OVERSAMPLING * frames).next_power_of_two(), channels }
    }

    /// The size for a sound of `length` frames that is `delay` frames on its way.
    pub fn plan(channels: usize, length: f64, delay: f64, pitch: f64) -> Result<Self, Error> {
        /// The rings last at least this many frames of the engine.
        const RESERVE: f64 = 16_000.0;
        let frames = (delay.max(RESERVE) * pitch.max(1.0)).min(length);
        require(frames <= Self::MOST, || {
            format!(
                "a generated sound is so far away that {frames:.0} frames would be in flight; the limit is {}",
                Self::MOST
            )
        })?;
        Ok(Self::holding(channels, frames))
    }

    pub fn channels(self) -> usize {
        self.channels
    }

    pub fn allocate(self, was_asked_for: bool) -> Rings {
        let mut rings = self.zeros();
        // Writing maps the pages now, and not on the audio thread.
        std::hint::black_box(&mut rings).iter_mut().for_each(|ring| ring.fill(0.0));
        Rings { rings, was_asked_for }
    }

    fn zeros(self) -> Vec<Vec<f32>> {
        (0..self.channels).map(|_| vec![0.0; self.samples]).collect()
    }
}

impl Generated {
    /// A sound that starts more than twice this many seconds ahead gets its rings only this long
    /// before, so that a long score takes memory only for what is sounding.
    pub const NOTICE_SECONDS: f64 = 2.0;

    /// `wait` is the frames until it starts, and `delay` the most that it is expected to be on its way.
    pub fn new(
        mut node: Box<dyn Node>,
        sample_rate: u32,
        [wait, delay]: [f64; 2],
        pitch: f64,
    ) -> Result<Self, Error> {
        require(node.inputs() == 0, || "a generated sound's node must have no inputs".to_owned())?;
        let channels = within("a generated sound's number of channels", node.outputs(), 1..=2)?;
        node.prepare(CELL);
        let length = node.length().map_or(f64::INFINITY, |frames| frames as f64);
        let planned = RingSize::plan(channels, length, delay, pitch)?;
        let is_far = wait > 2.0 * Self::NOTICE_SECONDS * f64::from(sample_rate);
        let options = cpu::Options { block: Some(CELL), sample_rate, ..Default::default() };
        Ok(Self {
            length,
            node,
            block: Buffer::new(channels, CELL),
            oversamplers: (0..channels)
                .map(|_| Oversampler::new(1.0, &options))
                .collect::<Result<_, _>>()?,
            rings: if is_far { RingSize::holding(channels, 0.0) } else { planned }.zeros(),
            planned,
            frames: 0,
            failure: None,
            asked: false,
            excused: 0.0,
        })
    }

    /// The frames for which it rings before its start and after its end.
    #[inline]
    pub fn lead(&self) -> usize {
        self.oversamplers[0].lead()
    }

    fn size(&self) -> RingSize {
        RingSize { samples: self.rings[0].len(), channels: self.rings.len() }
    }

    /// Makes tape up to a position.
    pub fn make(&mut self, position: f64) {
        let lead = self.lead() as f64;
        while (self.frames as f64) < position.min(self.length + lead) + lead {
            if (self.frames as f64) < self.length {
                let made = self.node.process(Block::new(&[], 0, CELL), self.block.block_mut());
                let fit = |all, sample: &f32| all & (sample.abs() <= Clip::MAX_SAMPLE);
                self.length = self.node.length().map_or(f64::INFINITY, |frames| frames as f64);
                match made {
                    Err(fault) => self.fail(Failure::Node(fault)),
                    Ok(()) if !self.block.samples().iter().fold(true, fit) => {
                        self.fail(Failure::NotFinite)
                    }
                    Ok(()) => {}
                }
            }
            // After a skip, tape that would be overwritten unread need not be made.
            let kept = (self.rings[0].len() / OVERSAMPLING + 2 * CELL) as f64 + 4.0 * lead;
            if self.frames as f64 + kept < position.min(self.length) {
                self.frames += CELL;
                continue;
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

    fn fail(&mut self, failure: Failure) {
        (self.length, self.failure) = (self.frames as f64, Some(failure));
    }

    /// After a jump, what the rings no longer hold is silence, and not a failure.
    pub fn excuse_the_past(&mut self) {
        self.excused = self.frames as f64;
    }

    /// Checks that the rings still hold the position `needed`, and returns the size to grow to if
    /// sound from `oldest` on fills half of them.
    pub fn check_room(&mut self, needed: f64, oldest: f64) -> Option<RingSize> {
        let (room, since) = ((self.rings[0].len() / OVERSAMPLING) as f64, |from: f64| {
            self.frames as f64 - from.max(0.0)
        });
        let (is_overrun, held) =
            (since(needed) > room && needed.max(0.0) >= self.excused, since(oldest));
        if is_overrun && (self.frames as f64) < self.length {
            self.fail(Failure::Overrun);
        }
        let size =
            RingSize::holding(self.rings.len(), if 2.0 * held > room { 1.5 * held } else { 0.0 })
                .max(self.planned);
        let is_wanted = !self.asked && size > self.size();
        self.asked |= is_wanted;
        is_wanted.then_some(size)
    }

    /// Moves onto rings that are larger, and leaves the old ones in their place.
    pub fn grow(&mut self, Rings { rings, was_asked_for }: &mut Rings) {
        let (end, step) = (OVERSAMPLING * self.frames, OVERSAMPLING * CELL);
        for (ring, larger) in
            self.rings.iter_mut().zip(rings).filter(|(ring, new)| new.len() > ring.len())
        {
            for at in (end.saturating_sub(ring.len())..end).step_by(step) {
                let to = at % larger.len();
                larger[to..to + step].copy_from_slice(&ring[at % ring.len()..][..step]);
            }
            std::mem::swap(ring, larger);
        }
        self.asked &= !*was_asked_for;
    }
}

//! The running half of a convolution: it cuts calls into submissions, and fades between filters.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use pinna_dsp::convolve::{ConvolveError, Convolver, Fade};
use pinna_dsp::{Block, BlockMut};

use super::Matrix;
use super::bank::Bank;
use super::plan::IN_FLIGHT;
use super::resident::Share;
use super::transfer::Transfer;

pub(super) struct Stream {
    matrix: Arc<Matrix>,
    transfers: Vec<Transfer>,
    /// For each input of each shard, the frames that have yet to reach the shard's first tap.
    delays: Vec<Vec<VecDeque<f32>>>,
    current: Vec<Bank>,
    /// Whether `current` had a share in the last submission.
    warm: bool,
    next: Option<(Vec<Bank>, Fade)>,
    waiting: rtrb::Consumer<(Vec<Bank>, Fade)>,
    /// The number that the last reset gave its first frame, and the frames since.
    origin: u64,
    elapsed: u64,
    /// A failure leaves the history incomplete, so it is final.
    failure: Option<ConvolveError>,
}

impl Stream {
    pub fn new(
        matrix: Arc<Matrix>,
        current: Vec<Bank>,
        waiting: rtrb::Consumer<(Vec<Bank>, Fade)>,
    ) -> Result<Self, ConvolveError> {
        let transfers = (0..IN_FLIGHT).map(|_| Transfer::new(&matrix.gpu, &matrix.residents));
        let mut stream = Self {
            transfers: matrix.gpu.guarded(|| transfers.collect())?,
            delays: Vec::new(),
            warm: false,
            next: None,
            origin: 0,
            elapsed: 0,
            failure: None,
            matrix,
            current,
            waiting,
        };
        // Drivers finish compiling and allocating at first use, which must not be a live block.
        stream.reset(0);
        let mut output = pinna_dsp::Buffer::new(stream.outputs(), 1);
        stream.process(pinna_dsp::Buffer::new(stream.inputs(), 1).block(), output.block_mut())?;
        stream.reset(0);
        Ok(stream)
    }

    fn run(&mut self, input: Block<'_>, mut output: BlockMut<'_>) -> Result<(), ConvolveError> {
        let matrix = Arc::clone(&self.matrix);
        let Matrix { gpu, residents, plan, .. } = &*matrix;
        gpu.check()?;
        let (mut done, mut turn) = (0, 0);
        while done < input.frames() {
            let now = self.origin + self.elapsed;
            if self.next.is_none()
                && let Ok((banks, fade)) = self.waiting.pop()
            {
                self.next = Some((banks, Fade { start: fade.start.max(now), ..fade }));
            }
            // A submission ends where a fade does, so it never holds more than two sets of filters.
            let fading = self.next.as_ref().map_or(u64::MAX, |(_, fade)| fade.end() - now);
            let count = ((input.frames() - done).min(plan.chunk) as u64).min(fading) as usize;
            if count > 0 {
                self.transfers[turn].collect(gpu, residents, &mut output)?;
                self.submit(turn, input, done..done + count)?;
                (done, turn) = (done + count, (turn + 1) % IN_FLIGHT);
            }
            if let Some((banks, fade)) = self.next.take_if(|_| count as u64 == fading) {
                (self.current, self.warm) = (banks, fade.frames > 0);
            }
        }
        self.transfers.rotate_left(turn);
        self.transfers.iter_mut().try_for_each(|next| next.collect(gpu, residents, &mut output))
    }

    fn submit(
        &mut self,
        turn: usize,
        input: Block<'_>,
        part: Range<usize>,
    ) -> Result<(), ConvolveError> {
        let Matrix { gpu, residents, .. } = &*self.matrix;
        let (now, count) = (self.origin + self.elapsed, part.len() as u64);
        let mut old = Share { gain: 1.0, slope: 0.0, first: 0, warm: self.warm };
        let new =
            self.next.as_ref().filter(|next| next.1.start < now + count).map(|(banks, fade)| {
                let (warm, first) = (fade.start < now, fade.start.saturating_sub(now) as u32);
                let gain = if warm { fade.weight(now - 1) } else { 0.0 };
                let slope = fade.weight(fade.start);
                old = Share { gain: 1.0 - gain, slope: -slope, first, ..old };
                (banks, Share { gain, slope, first, warm })
            });
        let sets = [Some((&self.current, old)), new];
        let frames = self.elapsed..self.elapsed + count;
        self.transfers[turn].submit(
            gpu,
            residents,
            (input, part),
            &mut self.delays,
            |encoder| {
                if frames.start == 0 {
                    residents.iter().for_each(|resident| resident.clear(encoder));
                }
                let mut pass = encoder.begin_compute_pass(&Default::default());
                for (shard, resident) in residents.iter().enumerate() {
                    let banks = sets.iter().flatten().map(|(banks, share)| (&banks[shard], *share));
                    resident.encode(&mut pass, frames.clone(), banks);
                }
            },
        )?;
        (self.elapsed, self.warm) = (frames.end, true);
        Ok(())
    }
}

impl Convolver for Stream {
    fn inputs(&self) -> usize {
        self.matrix.shape.inputs
    }

    fn outputs(&self) -> usize {
        self.matrix.shape.outputs
    }

    fn taps(&self) -> usize {
        self.matrix.shape.routes.iter().map(|route| route.2).max().unwrap_or(0)
    }

    fn block(&self) -> usize {
        self.matrix.plan.block
    }

    fn process(&mut self, input: Block<'_>, output: BlockMut<'_>) -> Result<(), ConvolveError> {
        assert_eq!((input.channels(), output.channels()), (self.inputs(), self.outputs()));
        assert_eq!(input.frames(), output.frames());
        if self.failure.is_none() {
            self.failure = self.run(input, output).err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn reset(&mut self, frame: u64) {
        let waiting = std::iter::from_fn(|| self.waiting.pop().ok());
        if let Some((banks, _)) = self.next.take().into_iter().chain(waiting).last() {
            self.current = banks;
        }
        let shards = self.matrix.residents.iter().map(|resident| &resident.shard);
        let silence =
            shards.map(|shard| vec![vec![0.0; shard.taps.start].into(); shard.inputs.len()]);
        self.delays = silence.collect();
        (self.origin, self.elapsed, self.warm) = (frame, 0, false);
    }
}

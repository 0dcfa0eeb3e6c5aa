//! Hides the step that a late result would leave in the output.

use crate::BlockMut;

/// The length of each fade: 1.3 ms at 48 kHz.
const FADE: usize = 64;

/// Lets the last output sink to zero when results stop, and fades them in when they return.
pub(super) struct Concealer {
    /// Each channel's last output, and the one that is sinking.
    last: Vec<f32>,
    held: Vec<f32>,
    /// Frames since results stopped, and since they returned.
    since_gap: usize,
    since_return: usize,
}

impl Concealer {
    pub fn new(channels: usize) -> Self {
        let silence = vec![0.0; channels];
        Self { last: silence.clone(), held: silence, since_gap: FADE, since_return: FADE }
    }

    pub fn reset(&mut self) {
        self.last.fill(0.0);
        (self.since_gap, self.since_return) = (FADE, FADE);
    }

    /// Takes frames that came in time.
    pub fn pass(&mut self, block: BlockMut<'_>) {
        let frames = block.frames();
        self.blend(block);
        self.since_return = (self.since_return + frames).min(FADE);
    }

    /// Fills frames that did not.
    pub fn fill(&mut self, mut block: BlockMut<'_>) {
        if block.frames() > 0 && self.since_return > 0 {
            self.held.copy_from_slice(&self.last);
            (self.since_gap, self.since_return) = (0, 0);
        }
        block.fill(0.0);
        self.blend(block);
    }

    fn blend(&mut self, mut block: BlockMut<'_>) {
        let (frames, fading) = (block.frames(), FADE - self.since_gap.min(self.since_return));
        let ramp = |frames: usize| (frames + 1).min(FADE) as f32 / FADE as f32;
        for ((channel, last), held) in block.iter_mut().zip(&mut self.last).zip(&self.held) {
            for (n, sample) in channel.iter_mut().take(fading).enumerate() {
                *sample *= ramp(self.since_return + n);
                *sample += held * (1.0 - ramp(self.since_gap + n));
            }
            *last = channel.last().copied().unwrap_or(*last);
        }
        self.since_gap = (self.since_gap + frames).min(FADE);
    }
}

//! The model by which `auto` chooses. The choice uses no timing, so a job always gets the same one.
//!
//! The cards' figures are cautious assumptions, not measurements; `pinna compare` shows the truth.

use pinna_accel::{Gpu, Limits};
use pinna_dsp::convolve::{ConvolveError, Shape, cpu, lookahead};

use super::{Pace, Settings};

/// Seconds to open an adapter and compile the kernels.
const START: f64 = 0.5;
/// Seconds that one submission costs.
const SUBMISSION: f64 = 300e-6;
/// Bytes a second between a caller and the device, with the copies on the host.
const TRANSFER: f64 = 2e9;
/// Seconds by which the system may be late in waking the worker.
const WAKING: f64 = 2e-3;
/// Taps in the GPU's longest partition.
const PARTITION: usize = 4096;
/// The GPU must win by this factor, since the model is rough.
const MARGIN: f64 = 2.0;
/// The share of a core up to which live work stays on the CPU, where nothing can be late.
const EASY_LOAD: f64 = 0.25;
/// Seconds of audio assumed for a job of unknown length.
const USUAL_LENGTH: f64 = 60.0;

/// What a kind of adapter is assumed to sustain.
#[derive(Clone, Copy, Debug)]
pub(super) struct Card {
    bytes_a_second: f64,
    flops: f64,
}

impl Card {
    pub const DISCRETE: Self = Self { bytes_a_second: 200e9, flops: 2e12 };
    const INTEGRATED: Self = Self { bytes_a_second: 30e9, flops: 0.2e12 };
    const SOFTWARE: Self = Self { bytes_a_second: 0.5e9, flops: 1e9 };

    pub fn of(gpu: &Gpu) -> Self {
        match (gpu.is_software(), gpu.is_discrete()) {
            (true, _) => Self::SOFTWARE,
            (_, true) => Self::DISCRETE,
            _ => Self::INTEGRATED,
        }
    }
}

fn taps(shape: &Shape) -> f64 {
    shape.routes.iter().map(|route| route.2 as f64).sum()
}

/// A convolution that is to be built.
pub(super) struct Job<'a> {
    pub shape: &'a Shape,
    pub cpu: &'a cpu::Options,
    pub settings: Settings,
}

impl Job<'_> {
    /// The k for offline work. A batch's one block is long enough; a stream gathers all it can.
    pub fn offline_blocks(&self) -> usize {
        let usual = if self.cpu.block.is_some() { lookahead::MAX_BLOCKS } else { 1 };
        self.settings.lookahead.unwrap_or(usual)
    }

    /// The job's routes, with at most this many taps each.
    fn head(&self, taps: usize) -> Shape {
        let routes = self.shape.routes.iter().map(|route| (route.0, route.1, route.2.min(taps)));
        Shape { routes: routes.collect(), ..*self.shape }
    }

    /// Seconds for a call of `frames`: a submission, the transfers, the reading of spectra at 8
    /// bytes a tap, and 8 operations a frame for each partition and about 100 for each channel.
    /// Taps past the first long partition are read once in each such partition's time.
    fn call(&self, card: Card, frames: f64) -> f64 {
        let channels = (self.shape.inputs + self.shape.outputs) as f64;
        let (early, size) = (taps(&self.head(PARTITION)), frames.min(PARTITION as f64));
        let read = early + (taps(self.shape) - early) * size / PARTITION as f64;
        let operations = 8.0 * (read / size + self.shape.routes.len() as f64) + 100.0 * channels;
        let each_frame = 4.0 * channels / TRANSFER + operations / card.flops;
        SUBMISSION + 8.0 * read / card.bytes_a_second + frames * each_frame
    }

    /// The adapter as the model has it, but for large filters with half the bandwidth that it shows
    /// in moving as much. A needlessly large k would load the CPU with a longer head.
    pub fn measure(&self, gpu: &Gpu) -> Result<Card, ConvolveError> {
        let buffer_bytes = 4 * taps(self.shape) as u64;
        if buffer_bytes < 1 << 25 {
            return Ok(Card::of(gpu));
        }
        let copy = gpu.within(Limits { buffer_bytes, ..gpu.limits() }).copy_bandwidth()?;
        Ok(Card { bytes_a_second: copy / 2.0, ..Card::of(gpu) })
    }

    /// The seconds to allow a live worker for its longest call, given the measured round trip.
    pub fn live_allowance(&self, card: Card, round_trip: f64) -> f64 {
        WAKING + 2.0 * round_trip + self.call(card, PARTITION as f64)
    }

    /// Whether the job is better off on such a card.
    pub fn gains_on(&self, card: Card) -> bool {
        let threads = self.cpu.executor.threads() as f64;
        self.gains_over(card, |shape| cpu::estimate(shape, self.cpu) / threads)
    }

    /// The same, against a CPU that takes `on_cpu` seconds a frame.
    fn gains_over(&self, card: Card, on_cpu: impl Fn(&Shape) -> f64) -> bool {
        let (rate, whole) = (f64::from(self.cpu.sample_rate), on_cpu(self.shape));
        let on_gpu = |call: usize| self.call(card, call as f64) / call as f64;
        if let (Pace::Live, Some(block)) = (self.settings.pace, self.cpu.block) {
            // Live, the gain is what the audio thread is spared, if the card keeps up with ease.
            let timed =
                lookahead::Options::blocks_for(block, self.live_allowance(card, SUBMISSION) * rate);
            let blocks = self.settings.lookahead.unwrap_or(timed);
            let ahead = lookahead::Options { block, blocks, live: true };
            return whole * rate > EASY_LOAD
                && MARGIN * on_gpu(ahead.call()) * rate < 1.0
                && MARGIN * on_cpu(&self.head(ahead.delay())) < whole;
        }
        let call = self.cpu.block.map_or(1 << 16, |block| {
            lookahead::Options { block, blocks: self.offline_blocks(), live: false }.call()
        });
        let frames = self.cpu.frames.map_or(USUAL_LENGTH * rate, |frames| frames as f64);
        let upload = 4.0 * taps(self.shape) / TRANSFER;
        MARGIN * (START + upload + frames * on_gpu(call)) < frames * whole
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Against a CPU that needs half a core for the hall, and others in proportion to their taps.
    fn gains(
        card: Card,
        (inputs, outputs, length): (usize, usize, usize),
        seconds: u64,
        pace: Pace,
    ) -> bool {
        let routes = (0..inputs * outputs).map(|n| (n % inputs, n / inputs, length)).collect();
        let block = (pace == Pace::Live).then_some(256);
        let cpu = cpu::Options { block, frames: Some(48_000 * seconds), ..Default::default() };
        let settings = Settings { pace, ..Settings::default() };
        let job = Job { shape: &Shape { inputs, outputs, routes }, cpu: &cpu, settings };
        job.gains_over(card, |shape| 2.65e-14 * taps(shape))
    }

    #[test]
    fn only_many_long_filters_on_a_fast_card_gain() {
        let (decode, reverb, hall) = ((16, 2, 256), (1, 2, 144_000), (64, 64, 96_000));
        let card = Card::DISCRETE;
        for pace in [Pace::Offline, Pace::Live] {
            assert!(!gains(card, decode, 3600, pace) && !gains(card, reverb, 3600, pace));
            assert!(gains(card, hall, 600, pace) && !gains(Card::INTEGRATED, hall, 600, pace));
        }
        assert!(!gains(card, hall, 1, Pace::Offline), "the upload outweighs a second of audio");
    }
}

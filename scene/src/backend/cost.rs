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

    fn taps(&self) -> f64 {
        self.shape.routes.iter().map(|route| route.2 as f64).sum()
    }

    /// Seconds for a call of `frames`: a submission, the transfers, one reading of all spectra at 8
    /// bytes a tap, and 8 operations a frame for each partition and about 100 for each channel.
    fn call(&self, card: Card, frames: f64) -> f64 {
        let channels = (self.shape.inputs + self.shape.outputs) as f64;
        let partitions = self.taps() / frames.min(4096.0) + self.shape.routes.len() as f64;
        let each_frame =
            4.0 * channels / TRANSFER + (8.0 * partitions + 100.0 * channels) / card.flops;
        SUBMISSION + 8.0 * self.taps() / card.bytes_a_second + frames * each_frame
    }

    /// The adapter as the model has it, but for large filters with half the bandwidth that it shows
    /// in moving as much. A needlessly large k would load the CPU with a longer head.
    pub fn measure(&self, gpu: &Gpu) -> Result<Card, ConvolveError> {
        let buffer_bytes = 4 * self.taps() as u64;
        if buffer_bytes < 1 << 25 {
            return Ok(Card::of(gpu));
        }
        let copy = gpu.within(Limits { buffer_bytes, ..gpu.limits() }).copy_bandwidth()?;
        Ok(Card { bytes_a_second: copy / 2.0, ..Card::of(gpu) })
    }

    /// The seconds to allow a live worker for each call, given the measured round trip.
    pub fn live_allowance(&self, card: Card, round_trip: f64) -> f64 {
        WAKING + 2.0 * round_trip + self.call(card, 1024.0)
    }

    /// Whether the job is better off on such a card.
    pub fn gains_on(&self, card: Card) -> bool {
        let (rate, live) = (f64::from(self.cpu.sample_rate), self.settings.pace == Pace::Live);
        let on_cpu = cpu::estimate(self.shape, self.cpu) / self.cpu.executor.threads() as f64;
        let call = self.cpu.block.map_or(1 << 16, |block| {
            let seconds = self.live_allowance(card, SUBMISSION);
            let timed = lookahead::Options::blocks_for(block, seconds * rate);
            let blocks =
                if live { self.settings.lookahead.unwrap_or(timed) } else { self.offline_blocks() };
            lookahead::Options { block, blocks, live }.call()
        }) as f64;
        let on_gpu = self.call(card, call) / call;
        if live {
            return on_cpu * rate > EASY_LOAD && MARGIN * on_gpu < on_cpu;
        }
        let frames = self.cpu.frames.map_or(USUAL_LENGTH * rate, |frames| frames as f64);
        MARGIN * (START + 4.0 * self.taps() / TRANSFER + frames * on_gpu) < frames * on_cpu
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gains((inputs, outputs, taps): (usize, usize, usize), seconds: u64, pace: Pace) -> bool {
        let routes = (0..inputs * outputs).map(|n| (n % inputs, n / inputs, taps)).collect();
        let block = (pace == Pace::Live).then_some(256);
        let cpu = cpu::Options { block, frames: Some(48_000 * seconds), ..Default::default() };
        let settings = Settings { pace, ..Settings::default() };
        Job { shape: &Shape { inputs, outputs, routes }, cpu: &cpu, settings }
            .gains_on(Card::DISCRETE)
    }

    #[test]
    fn only_many_long_filters_gain() {
        let (decode, reverb, hall) = ((16, 2, 256), (1, 2, 144_000), (64, 64, 96_000));
        for pace in [Pace::Offline, Pace::Live] {
            assert!(!gains(decode, 3600, pace) && !gains(reverb, 60, pace));
            assert!(gains(hall, 600, pace));
        }
        assert!(!gains(hall, 1, Pace::Offline), "the upload outweighs a second of audio");
    }
}

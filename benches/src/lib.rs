//! What the benchmarks of pinna share.

use std::hint::black_box;
use std::time::Duration;

use criterion::Criterion;
use pinna_dsp::convolve::Convolver;
use pinna_dsp::random::Random;
use pinna_dsp::{Buffer, simd};

/// Criterion with short runs, on the instruction set that `PINNA_SIMD` names, if any.
pub fn criterion() -> Criterion {
    if let Ok(name) = std::env::var("PINNA_SIMD") {
        simd::choose(&name).unwrap_or_else(|error| panic!("PINNA_SIMD: {error}"));
    }
    let (warm_up, measurement) = (Duration::from_millis(300), Duration::from_secs(2));
    Criterion::default().warm_up_time(warm_up).measurement_time(measurement).sample_size(20)
}

/// White noise, the same in every run.
pub fn noise(channels: usize, frames: usize) -> Buffer {
    Buffer::from_planar(channels, Random::new(1).noise(channels * frames))
}

/// A convolver, and the buffers for one call to it.
pub struct Call {
    convolver: Box<dyn Convolver>,
    input: Buffer,
    output: Buffer,
}

impl Call {
    /// Calls of `frames` frames, or else of the convolver's own block.
    pub fn new(convolver: Box<dyn Convolver>, frames: Option<usize>) -> Self {
        let frames = frames.unwrap_or(convolver.block());
        let output = Buffer::new(convolver.outputs(), frames);
        Self { input: noise(convolver.inputs(), frames), output, convolver }
    }

    /// The length of a call.
    pub fn frames(&self) -> usize {
        self.input.frames()
    }

    /// Makes that many calls.
    pub fn repeat(&mut self, calls: usize) {
        for _ in 0..calls {
            self.convolver.process(self.input.block(), self.output.block_mut()).expect("a call");
            black_box(&self.output);
        }
    }
}

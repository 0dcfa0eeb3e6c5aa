//! The convolver on the CPU.

mod reference;

use std::sync::Arc;

pub use reference::{error_db, reference};
use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use super::{Convolution, ConvolveError, Convolver, Fade, Filters, Shape, Updater};
use crate::executor::Inline;
use crate::{Block, BlockMut, Executor};

/// How the filters are divided.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// Whatever the cost model finds cheapest.
    #[default]
    Planned,
    /// Partitions of one size: a baseline.
    Uniform,
    /// The sum in the time domain: a baseline.
    Direct,
}

/// What a convolver is planned for.
#[derive(Clone)]
pub struct Options {
    /// The usual length of a call, or `None` for batch work, where the convolver picks its own.
    pub block: Option<usize>,
    /// The expected length of a batch job, so that a short job gets a small plan.
    pub frames: Option<u64>,
    /// In Hz; it sets the time that a block may take.
    pub sample_rate: u32,
    /// How the filters are divided.
    pub method: Method,
    /// The threads to work on. The samples do not depend on it.
    pub executor: Arc<dyn Executor>,
}

impl Default for Options {
    fn default() -> Self {
        let (method, executor) = (Method::Planned, Arc::new(Inline));
        Self { block: None, frames: None, sample_rate: 48_000, method, executor }
    }
}

fn hop(taps: usize, options: &Options) -> usize {
    options.block.unwrap_or(taps.clamp(1024, 32_768)).next_power_of_two().max(16)
}

/// The modelled CPU seconds a frame, on one core.
pub fn estimate(shape: &Shape, options: &Options) -> f64 {
    let hop = hop(shape.routes.iter().map(|route| route.2).max().unwrap_or(0), options);
    let parts: usize = shape.routes.iter().map(|route| route.2.div_ceil(hop)).sum();
    1.5e-9 * (shape.inputs + shape.outputs) as f64 + 0.15e-9 * parts as f64
}

/// Builds a convolver with no latency, which takes calls of any length.
pub fn build(filters: &Filters, options: &Options) -> Result<Convolution, ConvolveError> {
    let (shape, hop) = (filters.shape(), hop(filters.taps(), options));
    let mut planner = FftPlanner::new();
    let (forward, inverse) = (planner.plan_fft_forward(2 * hop), planner.plan_fft_inverse(2 * hop));
    let (send, waiting) = rtrb::RingBuffer::new(4);
    let (retired, returned) = rtrb::RingBuffer::new(8);
    let updater = Replacer { shape: shape.clone(), hop, forward: forward.clone(), send, returned };
    let zeros = |count| vec![Complex32::default(); count];
    let convolver = Uniform {
        current: updater.spectra(filters),
        next: None,
        window: vec![vec![0.0; 2 * hop]; shape.inputs],
        history: vec![vec![zeros(2 * hop); filters.taps().div_ceil(hop)]; shape.inputs],
        sum: zeros(2 * hop),
        scratch: zeros(forward.get_inplace_scratch_len().max(inverse.get_inplace_scratch_len())),
        taps: filters.taps(),
        block: options.block.unwrap_or(hop),
        filled: 0,
        frame: 0,
        shape,
        hop,
        forward,
        inverse,
        waiting,
        retired,
    };
    Ok(Convolution { convolver: Box::new(convolver), updater: Box::new(updater) })
}

type Spectra = Vec<Vec<Vec<Complex32>>>;

struct Replacer {
    shape: Shape,
    hop: usize,
    forward: Arc<dyn Fft<f32>>,
    send: rtrb::Producer<(Spectra, Fade)>,
    returned: rtrb::Consumer<Spectra>,
}

impl Replacer {
    fn spectra(&self, filters: &Filters) -> Spectra {
        let transform = |taps: &[f32]| {
            let scaled = taps.iter().map(|tap| (tap / (2 * self.hop) as f32).into());
            let mut spectrum: Vec<Complex32> = scaled.collect();
            spectrum.resize(2 * self.hop, Complex32::default());
            self.forward.process(&mut spectrum);
            spectrum
        };
        let routes = filters.routes().iter();
        routes.map(|route| route.taps().chunks(self.hop).map(transform).collect()).collect()
    }
}

impl Updater for Replacer {
    fn lead(&self) -> usize {
        0
    }

    fn replace(&mut self, filters: &Filters, fade: Fade) -> Result<(), ConvolveError> {
        filters.fits(&self.shape)?;
        while self.returned.pop().is_ok() {}
        self.send.push((self.spectra(filters), fade)).map_err(|_| ConvolveError::Busy)
    }
}

struct Uniform {
    shape: Shape,
    taps: usize,
    block: usize,
    hop: usize,
    filled: usize,
    frame: u64,
    forward: Arc<dyn Fft<f32>>,
    inverse: Arc<dyn Fft<f32>>,
    window: Vec<Vec<f32>>,
    history: Spectra,
    sum: Vec<Complex32>,
    scratch: Vec<Complex32>,
    current: Spectra,
    next: Option<(Spectra, Fade)>,
    waiting: rtrb::Consumer<(Spectra, Fade)>,
    retired: rtrb::Producer<Spectra>,
}

impl Uniform {
    fn promote(&mut self) {
        if let Some((next, _)) = self.next.take() {
            let _ = self.retired.push(std::mem::replace(&mut self.current, next));
        }
    }
}

impl Convolver for Uniform {
    fn inputs(&self) -> usize {
        self.shape.inputs
    }

    fn outputs(&self) -> usize {
        self.shape.outputs
    }

    fn taps(&self) -> usize {
        self.taps
    }

    fn block(&self) -> usize {
        self.block
    }

    fn process(&mut self, input: Block<'_>, mut output: BlockMut<'_>) -> Result<(), ConvolveError> {
        output.fill(0.0);
        let (hop, mut done) = (self.hop, 0);
        while done < input.frames() {
            if self.next.is_none()
                && let Ok((next, fade)) = self.waiting.pop()
            {
                self.next = Some((next, Fade { start: fade.start.max(self.frame), ..fade }));
            }
            let left = self.next.as_ref().map_or(u64::MAX, |next| next.1.end() - self.frame);
            let count = ((hop - self.filled).min(input.frames() - done) as u64).min(left) as usize;
            let fresh = hop + self.filled..hop + self.filled + count;
            for (index, window) in self.window.iter_mut().enumerate() {
                window[fresh.clone()].copy_from_slice(&input.channel(index)[done..done + count]);
                let spectrum = &mut self.history[index][0];
                spectrum.iter_mut().zip(&*window).for_each(|(to, &from)| *to = from.into());
                self.forward.process_with_scratch(spectrum, &mut self.scratch);
            }
            let fade = self.next.as_ref().map(|next| next.1);
            let sets = std::iter::once(&self.current).chain(self.next.as_ref().map(|next| &next.0));
            for (new, set) in sets.enumerate() {
                let mut spectra = set.iter();
                for routes in self.shape.routes.chunk_by(|a, b| a.1 == b.1) {
                    self.sum.fill(Complex32::default());
                    for (route, parts) in routes.iter().zip(&mut spectra) {
                        for (h, x) in parts.iter().zip(&self.history[route.0]) {
                            let terms = h.iter().zip(x);
                            self.sum.iter_mut().zip(terms).for_each(|(sum, (h, x))| *sum += h * x);
                        }
                    }
                    self.inverse.process_with_scratch(&mut self.sum, &mut self.scratch);
                    let to = &mut output.channel_mut(routes[0].1)[done..done + count];
                    for ((to, from), frame) in
                        to.iter_mut().zip(&self.sum[fresh.clone()]).zip(self.frame..)
                    {
                        let weight = fade.map_or(0.0, |fade| fade.weight(frame));
                        *to += from.re * if new == 1 { weight } else { 1.0 - weight };
                    }
                }
            }
            (done, self.filled) = (done + count, (self.filled + count) % hop);
            self.frame += count as u64;
            if fresh.end == 2 * hop {
                self.history.iter_mut().for_each(|history| history.rotate_right(1));
                for window in &mut self.window {
                    window.copy_within(hop.., 0);
                    window[hop..].fill(0.0);
                }
            }
            if count as u64 == left {
                self.promote();
            }
        }
        Ok(())
    }

    fn reset(&mut self, frame: u64) {
        self.window.iter_mut().for_each(|window| window.fill(0.0));
        self.history.iter_mut().flatten().for_each(|spectrum| spectrum.fill(Complex32::default()));
        (self.filled, self.frame) = (0, frame);
        self.promote();
        while let Ok(next) = self.waiting.pop() {
            self.next = Some(next);
            self.promote();
        }
    }
}

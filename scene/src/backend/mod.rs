//! The choice of back end for a convolution, and for rays.

mod ahead;
mod cost;
mod settings;
pub(crate) mod tracing;

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cost::{Card, Job};
use pinna_accel::{Gpu, OpenError};
use pinna_dsp::convolve::cpu::{self, Method};
use pinna_dsp::convolve::lookahead::{self, Monitor, State};
use pinna_dsp::convolve::{Convolution, ConvolveError, Filters};
use pinna_dsp::executor::{Inline, Pool};
use pinna_dsp::{Executor, simd};
pub use settings::{Choice, Pace, Settings};

use crate::memo::Memo;

/// The frames in a live block, if the settings name none.
const LIVE_BLOCK: usize = 256;

/// Why a back end could not be set up.
#[derive(Debug, thiserror::Error)]
pub enum BackendError {
    /// A setting is outside its range.
    #[error("{name} must be from 1 to {most}, not {value}")]
    Range {
        /// The setting.
        name: &'static str,
        /// What was asked for.
        value: usize,
        /// The largest value allowed.
        most: usize,
    },
    /// The system would not start the threads.
    #[error("could not start the threads ({0}); ask for fewer")]
    Threads(#[source] std::io::Error),
    /// The GPU was demanded, and there is none.
    #[error(transparent)]
    Gpu(#[from] OpenError),
}

/// Builds convolutions where the [`Settings`] say, and lends out the threads. Clones share both.
#[derive(Clone)]
pub struct Backend(Arc<Shared>, Option<usize>);

#[derive(Default)]
struct Shared {
    settings: Settings,
    pool: Option<Arc<Pool>>,
    monitor: Monitor,
    gpu: OnceLock<Result<Gpu, OpenError>>,
    round_trip: OnceLock<Result<Duration, ConvolveError>>,
    /// The largest k so far; 0 while nothing is on the GPU.
    blocks: AtomicUsize,
    used_cpu: AtomicBool,
    rays: tracing::Rays,
    memo: Memo,
}

impl Backend {
    /// Checks the settings and starts the threads. If the GPU is demanded, it is opened at once.
    pub fn new(settings: Settings) -> Result<Self, BackendError> {
        for (name, value, most) in [
            ("block", settings.block, Settings::MAX_BLOCK),
            ("lookahead", settings.lookahead, lookahead::MAX_BLOCKS),
            ("threads", settings.threads.map(NonZeroUsize::get), 1024),
        ] {
            if let Some(value) = value.filter(|value| !(1..=most).contains(value)) {
                return Err(BackendError::Range { name, value, most });
            }
        }
        let threads = settings.threads.or_else(|| std::thread::available_parallelism().ok());
        let threads = threads.filter(|threads| threads.get() > 1 && settings.pace == Pace::Offline);
        let pool = threads.map(Pool::new).transpose().map_err(BackendError::Threads)?.map(Arc::new);
        let backend =
            Self(Arc::new(Shared { settings, pool, ..Shared::default() }), settings.block);
        if settings.choice == Choice::Gpu {
            backend.gpu()?;
        }
        Ok(backend)
    }

    /// The same back end, whose convolutions are planned for calls of this many frames.
    pub(crate) fn with_block(&self, block: usize) -> Self {
        Self(self.0.clone(), Some(block))
    }

    /// What it was made with.
    pub fn settings(&self) -> Settings {
        self.0.settings
    }

    /// The set-up that its scenes share.
    pub fn memo(&self) -> &Memo {
        &self.0.memo
    }

    /// The threads for offline work. Live, it runs everything on the calling thread.
    pub fn executor(&self) -> Arc<dyn Executor> {
        match &self.0.pool {
            Some(pool) => pool.clone(),
            None => Arc::new(Inline),
        }
    }

    /// Runs `job` on one of the executor's threads, from where lending the others costs least.
    pub fn enter<T: Send>(&self, job: impl FnOnce() -> T + Send) -> T {
        match &self.0.pool {
            Some(pool) => pool.enter(job),
            None => job(),
        }
    }

    /// Builds a convolution for `frames` of input, if that is known. Its convolver takes calls of
    /// any length, and declares its latency. Only a batch calls wgpu on the calling thread.
    ///
    /// | On the GPU | Runs | Latency |
    /// |---|---|---|
    /// | a batch: known `frames`, no block or k | in each call; a failure is an error | none |
    /// | otherwise offline | k blocks ahead; a failure is an error | k blocks |
    /// | live, filters longer than k blocks | the head on the CPU, the tail on the GPU | none |
    /// | live, shorter filters | on the GPU only if that is demanded | k blocks |
    pub fn convolution(
        &self,
        filters: &Filters,
        sample_rate: u32,
        frames: Option<u64>,
    ) -> Result<Convolution, ConvolveError> {
        self.convolution_by(Method::Planned, filters, sample_rate, frames)
    }

    /// Like [`Self::convolution`], by any method, to compare the baselines.
    pub fn convolution_by(
        &self,
        method: Method,
        filters: &Filters,
        sample_rate: u32,
        frames: Option<u64>,
    ) -> Result<Convolution, ConvolveError> {
        let (settings, shape) = (Settings { block: self.1, ..self.0.settings }, filters.shape());
        let block = settings.block.or((settings.pace == Pace::Live).then_some(LIVE_BLOCK));
        let cpu = cpu::Options { block, frames, sample_rate, method, executor: self.executor() };
        let job = Job { shape: &shape, cpu: &cpu, settings };
        let gpu = match settings.choice {
            Choice::Cpu => None,
            Choice::Gpu => self.gpu().ok(),
            // Opening an adapter takes time, so first ask whether even a good one would win.
            Choice::Auto if !job.gains_on(Card::DISCRETE) => None,
            Choice::Auto => {
                self.gpu().ok().filter(|gpu| !gpu.is_software() && job.gains_on(Card::of(gpu)))
            }
        };
        if let Some(gpu) = gpu {
            let blocks = self.blocks(gpu, &job)?;
            let long = block.is_some_and(|block| filters.taps() > blocks * block);
            if long || settings.pace == Pace::Offline || settings.choice == Choice::Gpu {
                let head = long && settings.pace == Pace::Live;
                let built = ahead::build(gpu, filters, &job, blocks, head, self.monitor())?;
                self.0.blocks.fetch_max(blocks, Relaxed);
                self.0.used_cpu.fetch_or(head, Relaxed);
                return Ok(built);
            }
        }
        self.0.used_cpu.store(true, Relaxed);
        cpu::build(filters, &cpu)
    }

    /// The k for a job. Only live does it follow a timing, so files are the same in every run.
    fn blocks(&self, gpu: &Gpu, job: &Job<'_>) -> Result<usize, ConvolveError> {
        let Some(block) = job.cpu.block.filter(|_| job.settings.pace == Pace::Live) else {
            return Ok(job.offline_blocks());
        };
        if let Some(blocks) = job.settings.lookahead {
            return Ok(blocks);
        }
        let round_trip = self.0.round_trip.get_or_init(|| gpu.round_trip()).clone()?;
        let seconds = job.live_allowance(job.measure(gpu)?, round_trip.as_secs_f64());
        Ok(lookahead::Options::blocks_for(block, seconds * f64::from(job.cpu.sample_rate)))
    }

    /// The adapter, which is opened at the first call.
    pub fn gpu(&self) -> Result<&Gpu, OpenError> {
        self.0.gpu.get_or_init(Gpu::open).as_ref().map_err(Clone::clone)
    }

    /// The largest k of the convolutions built so far on the GPU, if there are any.
    pub fn lookahead(&self) -> Option<usize> {
        Some(self.0.blocks.load(Relaxed)).filter(|&blocks| blocks > 0)
    }

    /// Whether any convolution built so far is on the GPU.
    pub fn uses_gpu(&self) -> bool {
        self.lookahead().is_some()
    }

    /// What the convolutions and the rays so far really run on, for people to read.
    pub fn description(&self) -> String {
        let cpu = format!("cpu ({})", simd::name(simd::level()));
        let rays @ (rays_on_gpu, rays_on_cpu) = self.0.rays.places();
        let is_used = self.uses_gpu() || rays_on_gpu;
        let Some(Ok(gpu)) = self.0.gpu.get().filter(|_| is_used) else { return cpu };
        let mut text = format!("gpu ({})", gpu.label());
        if self.0.used_cpu.load(Relaxed) || rays_on_cpu {
            let rays = match rays {
                (true, true) => "; rays on both",
                (true, false) => "; rays on the GPU",
                (false, true) => "; rays on the CPU",
                (false, false) => "",
            };
            text = format!("{text} and {cpu}{rays}");
        }
        match self.0.monitor.state() {
            State::Running => text,
            state => format!("{text}; {state}"),
        }
    }

    /// The misses and the take-over state of its convolutions, to read from any thread.
    pub fn monitor(&self) -> Monitor {
        self.0.monitor.clone()
    }
}

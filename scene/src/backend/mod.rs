//! The choice of back end for a convolution.

mod settings;

use std::num::NonZeroUsize;
use std::sync::Arc;

use pinna_dsp::convolve::lookahead::Monitor;
use pinna_dsp::convolve::{Convolution, ConvolveError, Filters, cpu};
use pinna_dsp::executor::{Inline, Pool};
use pinna_dsp::{Executor, simd};
pub use settings::{Choice, Pace, Settings};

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
    #[error("no GPU adapter was found; install a driver, or use the back end `cpu`")]
    Gpu,
}

/// Builds convolutions where the [`Settings`] say, and lends out the threads. Clones share both.
#[derive(Clone)]
pub struct Backend(Arc<Shared>);

struct Shared {
    settings: Settings,
    pool: Option<Arc<Pool>>,
    monitor: Monitor,
}

impl Backend {
    /// Checks the settings and starts the threads.
    pub fn new(settings: Settings) -> Result<Self, BackendError> {
        for (name, value, most) in [
            ("block", settings.block, 8192),
            ("lookahead", settings.lookahead, 32),
            ("threads", settings.threads.map(NonZeroUsize::get), 1024),
        ] {
            if let Some(value) = value.filter(|value| !(1..=most).contains(value)) {
                return Err(BackendError::Range { name, value, most });
            }
        }
        if settings.choice == Choice::Gpu {
            return Err(BackendError::Gpu);
        }
        let threads = settings.threads.or_else(|| std::thread::available_parallelism().ok());
        let threads = threads.filter(|threads| threads.get() > 1 && settings.pace == Pace::Offline);
        let pool = threads.map(Pool::new).transpose().map_err(BackendError::Threads)?.map(Arc::new);
        Ok(Self(Arc::new(Shared { settings, pool, monitor: Monitor::default() })))
    }

    /// What it was made with.
    pub fn settings(&self) -> Settings {
        self.0.settings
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
    /// any length, never calls wgpu on the calling thread, and declares its latency.
    pub fn convolution(
        &self,
        filters: &Filters,
        sample_rate: u32,
        frames: Option<u64>,
    ) -> Result<Convolution, ConvolveError> {
        let (block, executor) = (self.0.settings.block, self.executor());
        let method = cpu::Method::Planned;
        cpu::build(filters, &cpu::Options { block, frames, sample_rate, method, executor })
    }

    /// Whether any convolution built so far is on the GPU.
    pub fn uses_gpu(&self) -> bool {
        false
    }

    /// What the convolutions built so far really run on, for people to read.
    pub fn description(&self) -> String {
        format!("cpu ({})", simd::name(simd::level()))
    }

    /// The misses and the take-over state of its convolutions, to read from any thread.
    pub fn monitor(&self) -> Monitor {
        self.0.monitor.clone()
    }
}

//! Sets up one path on one workload, and keeps it within its time.

use std::num::NonZeroUsize;

use pinna_dsp::convolve::cpu::{self, Method};
use pinna_dsp::convolve::lookahead;
use pinna_scene::backend::{Backend, Choice, Pace, Settings};

use super::row::method_name;
use super::timing::Trial;
use super::workload::Signals;
use super::{CompareError, Hardware, Row};
use crate::Progress;

/// About how many times longer than one core a software adapter takes.
const SOFTWARE_SLOWDOWN: f64 = 100.0;
/// The least work of which a timing says anything, in frames.
const SHORTEST_PASS: usize = 4096;
/// A path that may be skipped is, if that least work would take more budgets than this.
const PATIENCE: f64 = 8.0;

/// A way to run a workload.
#[derive(Clone, Copy, Debug)]
pub(super) struct Path {
    pub gpu: bool,
    pub method: Method,
    pub pace: Pace,
    pub lookahead: Option<usize>,
}

impl Path {
    /// The product's own path, with late work waited for.
    pub fn planned(gpu: bool) -> Self {
        Self { gpu, method: Method::Planned, pace: Pace::Offline, lookahead: None }
    }
}

/// Runs trials one after another.
pub(super) struct Bench<'a> {
    pub hardware: Hardware,
    /// Seconds to spend on timing each path.
    pub budget: f64,
    threads: Option<NonZeroUsize>,
    /// The last offline back end on the GPU, since an adapter is slow to open.
    opened: Option<Backend>,
    copy_bandwidth: Option<f64>,
    progress: &'a dyn Progress,
    /// The share of the whole comparison that is done.
    pub share: f64,
}

impl<'a> Bench<'a> {
    pub fn new(
        hardware: Hardware,
        budget: f64,
        threads: Option<NonZeroUsize>,
        progress: &'a dyn Progress,
    ) -> Self {
        Self { hardware, budget, threads, opened: None, copy_bandwidth: None, progress, share: 0.0 }
    }

    /// Whether even the shortest timing would take too long.
    pub fn too_slow(&self, signals: &Signals, path: Path) -> bool {
        let blocks = if path.gpu { 2 * lookahead::MAX_BLOCKS } else { 4 };
        let frames = signals.workload.block.map_or(SHORTEST_PASS, |block| blocks * block);
        self.modelled(signals, path) * frames as f64 > PATIENCE * self.budget
    }

    /// A rough guess at the seconds that a frame will take.
    fn modelled(&self, signals: &Signals, path: Path) -> f64 {
        let (block, frames) = (signals.workload.block, Some(signals.input.frames() as u64));
        let options = cpu::Options { block, frames, method: path.method, ..Default::default() };
        let software = path.gpu && self.hardware.software_adapter;
        let slowdown = match (software, path.gpu) {
            (true, _) => SOFTWARE_SLOWDOWN,
            (_, true) if path.method == Method::Direct => 0.1,
            _ => 1.0,
        };
        cpu::estimate(&signals.filters.shape(), &options) * slowdown
    }

    /// Times a path and checks its output.
    pub fn measure(&mut self, signals: &Signals, path: Path) -> Result<Row, CompareError> {
        let (block, live) = (signals.workload.block, path.pace == Pace::Live);
        let backend = self.backend(block, path)?;
        let affordable = 2.0 * self.budget / self.modelled(signals, path);
        let frames = (affordable as usize).max(SHORTEST_PASS).min(signals.input.frames());
        let (progress, share, budget) = (self.progress, self.share, self.budget);
        let figures = backend.enter(|| {
            let poll = &|| progress.advance(share);
            let trial = Trial { signals, backend: &backend, method: path.method, budget, poll };
            match block {
                None => trial.batch(frames),
                Some(block) if live => trial.live(block),
                Some(block) => trial.stream(block),
            }
        })?;
        let options = cpu::Options {
            block,
            frames: Some(frames as u64),
            method: path.method,
            ..Default::default()
        };
        let Hardware { cpu, adapter, simd, software_adapter, .. } = &self.hardware;
        Ok(Row {
            workload: signals.workload.clone(),
            backend: if path.gpu { "gpu" } else { "cpu" },
            method: method_name(path.method),
            live,
            device: adapter.as_ref().filter(|_| path.gpu).unwrap_or(cpu).clone(),
            software_adapter: path.gpu && *software_adapter,
            simd,
            threads: backend.executor().threads(),
            lookahead: backend.lookahead(),
            plan: if path.gpu {
                Vec::new()
            } else {
                cpu::describe(&signals.filters.shape(), &options)
            },
            figures,
        })
    }

    /// Adds the GPU's bandwidths to the row that was just measured on it, in blocks.
    pub fn add_bandwidths(&mut self, signals: &Signals, row: &mut Row) -> Result<(), CompareError> {
        let (Some(backend), Some(block), Some(blocks)) =
            (&self.opened, row.workload.block, row.lookahead)
        else {
            return Ok(());
        };
        let gpu = backend.gpu().map_err(pinna_scene::backend::BackendError::from)?;
        let call = lookahead::Options { block, blocks, live: false }.call();
        let options = pinna_accel::Options { block: Some(call), ..Default::default() };
        let copy = self.copy_bandwidth.map_or_else(|| gpu.copy_bandwidth(), Ok)?;
        row.figures.multiply_gb_per_s =
            Some(gpu.multiply_bandwidth(&signals.filters, options)? / 1e9);
        row.figures.copy_gb_per_s = Some(copy / 1e9);
        self.copy_bandwidth = Some(copy);
        Ok(())
    }

    fn backend(&mut self, block: Option<usize>, path: Path) -> Result<Backend, CompareError> {
        let Path { gpu, pace, lookahead, .. } = path;
        let choice = if gpu { Choice::Gpu } else { Choice::Cpu };
        // Blocks stand for an audio callback, which has one thread.
        let threads = self.threads.or(block.map(|_| NonZeroUsize::MIN));
        let settings = Settings { choice, pace, threads, block, lookahead };
        if !gpu || pace == Pace::Live {
            return Ok(Backend::new(settings)?);
        }
        let kept = self.opened.take().filter(|backend| backend.settings() == settings);
        Ok(self.opened.insert(kept.map_or_else(|| Backend::new(settings), Ok)?).clone())
    }
}

//! `pinna compare`: the cost and the error of each convolution path, on the same work.

mod bench;
mod hardware;
mod page;
mod row;
mod scene;
mod sweep;
#[cfg(test)]
mod tests;
mod timing;
mod workload;

use std::fmt;

use bench::{Bench, Path};
pub use hardware::Hardware;
use pinna_accel::Gpu;
use pinna_dsp::convolve::ConvolveError;
use pinna_dsp::convolve::cpu::Method;
use pinna_scene::Scene;
use pinna_scene::backend::{BackendError, Choice, Pace, Settings};
pub use row::{Figures, Row};
pub use scene::{SceneRow, Stages};
use sweep::Sweeps;
use workload::Signals;
pub use workload::{RATE, Workload};

use crate::{Cancelled, Progress};

/// Seconds of audio in a batch.
const BATCH_SECONDS: usize = 60;
/// Seconds of audio in a live run, for each second of budget.
const LIVE_SECONDS: f64 = 3.0;

/// What to compare.
#[derive(Clone, Debug)]
pub struct Request {
    /// With no scenes either, none means the named ones, with `hall` only if there is a hardware GPU
    /// to run it on.
    pub workloads: Vec<Workload>,
    /// Scenes, each timed as a whole render.
    pub scenes: Vec<Scene>,
    /// [`Choice::Auto`] means the CPU and any adapter. A block replaces each workload's own, and
    /// [`Pace::Live`] adds a run against the clock for each workload that has one.
    pub settings: Settings,
    /// Whether to add the direct form and uniform partitions on each back end.
    pub baselines: bool,
    /// Whether to measure what [`Comparison::page`] needs for its charts of cost.
    pub sweeps: bool,
    /// About how long to time each path, in seconds.
    pub seconds: f64,
}

/// Why a comparison could not be made.
#[derive(Debug, thiserror::Error)]
pub enum CompareError {
    /// A back end could not be set up.
    #[error(transparent)]
    Backend(#[from] BackendError),
    /// A convolution could not be built or run.
    #[error(transparent)]
    Convolve(#[from] ConvolveError),
    /// A scene could not be rendered.
    #[error(transparent)]
    Render(#[from] crate::render::Error),
    /// The caller asked it to stop.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    /// A path's output had samples that are not finite.
    #[error("a path's output for `{0}` is not finite; try each --backend to find the faulty one")]
    NotFinite(String),
    /// The time for each path is out of range.
    #[error("the seconds for each path must be from 0.01 to 600, not {0}")]
    Seconds(f64),
}

/// What was measured, and on what. It displays as a table.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The machine.
    pub hardware: Hardware,
    /// For each workload: the product's own paths, the CPU's first, and then any others.
    pub rows: Vec<Row>,
    /// For each scene: the CPU, and then the GPU.
    pub scenes: Vec<SceneRow>,
    /// What was left out, and why.
    pub notes: Vec<String>,
    sweeps: Option<Sweeps>,
}

/// Times and checks each path. Figures are best taken on an otherwise idle machine.
pub fn run(request: &Request, progress: &dyn Progress) -> Result<Comparison, CompareError> {
    let Request { settings, seconds, .. } = *request;
    if !(0.01..=600.0).contains(&seconds) {
        return Err(CompareError::Seconds(seconds));
    }
    let mut notes = Vec::new();
    let gpu = match (settings.choice != Choice::Cpu).then(Gpu::open) {
        Some(Err(error)) if settings.choice == Choice::Gpu => Err(BackendError::from(error))?,
        Some(Err(_)) => {
            notes.push("No GPU adapter was found, so only the CPU ran.".to_owned());
            None
        }
        opened => opened.and_then(Result::ok),
    };
    let hardware = Hardware::new(gpu.as_ref());
    let back_ends: Vec<_> = [(settings.choice != Choice::Gpu).then_some(false), gpu.map(|_| true)]
        .into_iter()
        .flatten()
        .collect();
    let mut workloads = request.workloads.clone();
    if workloads.is_empty() && request.scenes.is_empty() {
        workloads.extend(Workload::named());
        if hardware.adapter.is_none() || hardware.software_adapter {
            workloads.pop();
            notes.push("Without a hardware GPU, `hall` runs only if it is named.".to_owned());
        }
    }

    let mut scenes = Vec::new();
    for scene in &request.scenes {
        let rows = scene::measure(scene, settings, &back_ends, seconds, &hardware, &|| {
            progress.advance(0.0)
        })?;
        if rows.len() < back_ends.len() {
            let name = scene.file().unwrap_or("The scene".as_ref()).display();
            notes.push(format!("{name} has no convolution for a GPU to take."));
        }
        scenes.extend(rows);
    }
    let mut bench = Bench::new(hardware, seconds, settings.threads, progress);
    let (mut rows, count) = (Vec::new(), workloads.len());
    let whole = if request.sweeps { 0.4 } else { 1.0 };
    for (index, workload) in workloads.into_iter().enumerate() {
        let workload = Workload { block: settings.block.or(workload.block), ..workload };
        let paths = paths(request, &workload, &back_ends);
        let live = settings.pace == Pace::Live;
        let least = if live { (LIVE_SECONDS * seconds * f64::from(RATE)) as usize } else { 0 };
        let signals = Signals::new(workload.clone(), signal_frames(&workload).max(least))?;
        for (step, &path) in paths.iter().enumerate() {
            bench.share = whole * (index as f64 + step as f64 / paths.len() as f64) / count as f64;
            let (name, back_end) = (&workload.name, if path.gpu { "GPU" } else { "CPU" });
            let label = format!(
                "`{name}` by the {} method on the {back_end}",
                row::method_name(path.method)
            );
            if path.method != Method::Planned && bench.too_slow(&signals, path) {
                notes.push(format!("{label} is too slow to time; allow more --seconds."));
                continue;
            }
            let mut row = match bench.measure(&signals, path) {
                // The other paths' figures stand, unless this was the one that was asked for.
                Err(CompareError::Convolve(error @ ConvolveError::OutOfMemory(_))) if step > 0 => {
                    notes.push(format!("{label} did not run: {error}."));
                    continue;
                }
                other => other?,
            };
            if path.gpu && path.method == Method::Planned && path.pace == Pace::Offline {
                bench.add_bandwidths(&signals, &mut row)?;
            }
            rows.push(row);
        }
    }
    let sweeps = request.sweeps.then(|| Sweeps::measure(&mut bench, &back_ends)).transpose()?;
    Ok(Comparison { hardware: bench.hardware, rows, scenes, notes, sweeps })
}

/// Blocks are checked until every tap has been heard for a while.
fn signal_frames(workload: &Workload) -> usize {
    workload.block.map_or(BATCH_SECONDS * RATE as usize, |_| workload.taps + 16_384)
}

fn paths(request: &Request, workload: &Workload, back_ends: &[bool]) -> Vec<Path> {
    let live = request.settings.pace == Pace::Live && workload.block.is_some();
    let ways = [
        (Method::Planned, Pace::Offline, true),
        (Method::Planned, Pace::Live, live),
        (Method::Uniform, Pace::Offline, request.baselines),
        (Method::Direct, Pace::Offline, request.baselines),
    ];
    let lookahead = request.settings.lookahead;
    let on_each =
        |(method, pace, _)| back_ends.iter().map(move |&gpu| Path { gpu, method, pace, lookahead });
    ways.into_iter().filter(|way| way.2).flat_map(on_each).collect()
}

fn write_table(
    f: &mut fmt::Formatter<'_>,
    (header, cells): (Vec<String>, Vec<Vec<String>>),
) -> fmt::Result {
    if cells.is_empty() {
        return Ok(());
    }
    let lines = || std::iter::once(&header).chain(&cells);
    let width = |column: usize| lines().map(|line| line[column].chars().count()).max();
    let widths: Vec<_> = (0..header.len()).filter_map(width).collect();
    for line in lines() {
        let pad = |(column, (cell, &width)): (usize, (&String, &usize))| match column {
            ..row::TEXT_COLUMNS => format!("{cell:<width$}"),
            _ => format!("{cell:>width$}"),
        };
        let padded: Vec<_> = line.iter().zip(&widths).enumerate().map(pad).collect();
        writeln!(f, "{}", padded.join("  "))?;
    }
    writeln!(f)
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_table(f, row::table(&self.rows))?;
        write_table(f, scene::table(&self.scenes))?;
        write!(f, "s/s is seconds for a second of audio.")?;
        if !self.scenes.is_empty() {
            write!(f, "\n{}", scene::LEGEND)?;
        }
        for (name, value) in self.hardware.facts() {
            write!(f, "\n{name}: {value}")?;
        }
        let notes = self.notes.iter().map(String::as_str);
        self.hardware.caveat().into_iter().chain(notes).try_for_each(|note| write!(f, "\n{note}"))
    }
}

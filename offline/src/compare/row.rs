//! One measurement, and how measurements are shown as a table.

use pinna_dsp::convolve::cpu::Method;
use serde::Serialize;

use super::Workload;
use crate::report::significant;

/// What one path cost on one workload.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    /// What was run.
    #[serde(flatten)]
    pub workload: Workload,
    /// `cpu` or `gpu`.
    pub backend: &'static str,
    /// `planned` for the product's own path, or the baseline `uniform` or `direct`.
    pub method: &'static str,
    /// Whether calls came at the pace of a device's clock, with late work missed.
    pub live: bool,
    /// The processor or the adapter, with a label if that is a software one.
    pub device: String,
    /// Whether the adapter is a program on the CPU, whose speed says nothing about a GPU's.
    pub software_adapter: bool,
    /// The instruction set of pinna's CPU kernels.
    pub simd: &'static str,
    /// The threads that the CPU convolver could use.
    pub threads: usize,
    /// The blocks by which the GPU ran ahead.
    pub lookahead: Option<usize>,
    /// The stages of the CPU convolver.
    pub plan: Vec<String>,
    /// What was measured.
    #[serde(flatten)]
    pub figures: Figures,
}

/// The measured part of a [`Row`].
#[derive(Clone, Debug, Default, Serialize)]
pub struct Figures {
    /// CPU seconds of all threads for a second of audio. Batch work includes the building.
    pub cpu_s_per_audio_s: f64,
    /// Seconds on the clock for a second of audio. Live, it is the time spent in the calls.
    pub wall_s_per_audio_s: f64,
    /// The 99.9th percentile of a block's time over its period; none for batch work.
    pub block_load_p999: Option<f64>,
    /// The same by the calling thread's CPU time, which leaves out what other programs took from
    /// it; none for live rows too.
    pub block_cpu_load_p999: Option<f64>,
    /// The RMS error against float64 over the RMS output, in dB; `null` in JSON if it is exact.
    pub error_db: f64,
    /// Seconds to plan, and to transform and upload the filters.
    pub build_s: f64,
    /// The frames by which the output is late.
    pub latency_frames: usize,
    /// Seconds of audio in a timed pass. Slow paths get shorter passes.
    pub timed_audio_s: f64,
    /// The frames over which the error was taken.
    pub checked_frames: usize,
    /// The outputs over which the error was taken.
    pub checked_outputs: usize,
    /// Live: the calls in which some of the GPU's output was not there in time.
    pub misses: Option<u64>,
    /// Live: the calls that ended after the next was due, for whatever reason.
    pub overruns: Option<u64>,
    /// Live: the share of a core that the calling thread took, which is the CPU head's load.
    pub head_load: Option<f64>,
    /// The GB/s at which the GPU's multiply-accumulate alone reads these filters.
    pub multiply_gb_per_s: Option<f64>,
    /// The GB/s, read and written, of a copy within the GPU's memory.
    pub copy_gb_per_s: Option<f64>,
    /// Each timed block's time over its period.
    #[serde(skip)]
    pub block_loads: Vec<f64>,
}

pub(super) fn method_name(method: Method) -> &'static str {
    match method {
        Method::Planned => "planned",
        Method::Uniform => "uniform",
        Method::Direct => "direct",
    }
}

impl Row {
    /// The back end and how it was run, in a few words.
    pub fn path(&self) -> String {
        let mut path = self.backend.to_owned();
        if self.software_adapter {
            path += " (software)";
        }
        let notes = [
            (self.method != method_name(Method::Planned)).then(|| self.method.to_owned()),
            self.live.then(|| "live".to_owned()),
            (self.backend == "cpu" && self.threads > 1)
                .then(|| format!("{} threads", self.threads)),
            self.workload.block.and(self.lookahead).map(|blocks| format!("k={blocks}")),
        ];
        notes.into_iter().flatten().fold(path, |path, note| format!("{path}, {note}"))
    }
}

type Column = (&'static str, fn(&Row) -> Option<String>);

/// The columns that hold words; they come first.
pub(super) const TEXT_COLUMNS: usize = 2;
const COLUMNS: [Column; 13] = [
    ("workload", |row| Some(row.workload.name.clone())),
    ("path", |row| Some(row.path())),
    ("block", |row| row.workload.block.map(|block| block.to_string())),
    ("CPU s/s", |row| Some(significant(row.figures.cpu_s_per_audio_s, 3))),
    ("wall s/s", |row| Some(significant(row.figures.wall_s_per_audio_s, 3))),
    ("x real time", |row| Some(significant(row.figures.wall_s_per_audio_s.recip(), 3))),
    ("p99.9 load", |row| row.figures.block_load_p999.map(|load| significant(load, 2))),
    ("error dB", |row| Some(format!("{:.1}", row.figures.error_db))),
    ("latency", |row| Some(row.figures.latency_frames).filter(|&n| n > 0).map(|n| n.to_string())),
    ("head load", |row| row.figures.head_load.map(|load| significant(load, 2))),
    ("misses", |row| row.figures.misses.map(|count| count.to_string())),
    ("overruns", |row| row.figures.overruns.map(|count| count.to_string())),
    ("MAC / copy GB/s", |row| {
        let (multiply, copy) = row.figures.multiply_gb_per_s.zip(row.figures.copy_gb_per_s)?;
        Some(format!("{} / {}", significant(multiply, 3), significant(copy, 3)))
    }),
];

/// The header and the cells, without the columns that no row fills.
pub(super) fn table(rows: &[Row]) -> (Vec<String>, Vec<Vec<String>>) {
    let filled = |column: &&Column| rows.iter().any(|row| column.1(row).is_some());
    let columns: Vec<_> = COLUMNS.iter().filter(filled).collect();
    let cells = |row| columns.iter().map(|column| column.1(row).unwrap_or("-".into())).collect();
    (columns.iter().map(|column| column.0.to_owned()).collect(), rows.iter().map(cells).collect())
}

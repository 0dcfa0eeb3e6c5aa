//! The shapes of convolution that are compared, and their signals.

use std::str::FromStr;
use std::sync::OnceLock;

use pinna_dsp::Buffer;
use pinna_dsp::convolve::{Filters, Route, cpu};
use pinna_dsp::random::Random;
use serde::Serialize;

/// The sample rate of every workload, in Hz.
pub const RATE: u32 = 48_000;

/// Name, inputs, outputs, taps and block. The first five are those of the peers' driver.
const NAMED: [(&str, usize, usize, usize, Option<usize>); 6] = [
    ("reverb", 1, 2, 144_000, Some(128)),
    ("decode3", 16, 2, 256, Some(128)),
    ("decode7", 64, 2, 512, Some(128)),
    ("matrix", 16, 16, 48_000, Some(256)),
    ("batch", 1, 16, 96_000, None),
    ("hall", 64, 64, 96_000, Some(256)),
];
/// A signal is shortened until its input and output together have no more samples than this.
const MAX_SAMPLES: usize = 1 << 27;
/// Only some outputs are checked if the reference would transform more samples than this.
const MAX_REFERENCE: usize = 1 << 26;

/// A full matrix of filters, run in blocks or as a batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Workload {
    /// Its name, or `INSxOUTSxTAPS`.
    #[serde(rename = "workload")]
    pub name: String,
    /// Input channels.
    pub inputs: usize,
    /// Output channels.
    pub outputs: usize,
    /// The length of each filter.
    pub taps: usize,
    /// The frames in a call; none for batch work.
    pub block: Option<usize>,
}

impl Workload {
    /// The named workloads, `hall` last.
    pub fn named() -> impl Iterator<Item = Self> {
        NAMED.into_iter().map(|(name, inputs, outputs, taps, block)| Self {
            name: name.to_owned(),
            ..Self::sized(inputs, outputs, taps, block)
        })
    }

    pub(super) fn sized(inputs: usize, outputs: usize, taps: usize, block: Option<usize>) -> Self {
        Self { name: format!("{inputs}x{outputs}x{taps}"), inputs, outputs, taps, block }
    }

    pub(super) fn total_taps(&self) -> usize {
        self.inputs.saturating_mul(self.outputs).saturating_mul(self.taps)
    }

    /// Noise that falls by 60 dB over each filter, scaled so that outputs are as loud as inputs.
    pub fn filters(&self) -> Result<Filters, pinna_dsp::convolve::ConvolveError> {
        Filters::check_size(self.inputs, self.outputs, self.taps, self.total_taps())?;
        let fall = |tap: usize| 10f64.powf(-3.0 * tap as f64 / self.taps as f64);
        let envelope: Vec<_> = (0..self.taps).map(fall).collect();
        let energy = envelope.iter().map(|gain| gain * gain).sum::<f64>();
        let peak = (3.0 / (self.inputs as f64 * energy)).sqrt();
        let (mut random, mut bank) = (Random::new(1), Vec::with_capacity(self.total_taps()));
        for _ in 0..self.inputs * self.outputs {
            bank.extend(envelope.iter().map(|gain| (gain * random.uniform(-peak, peak)) as f32));
        }
        Filters::matrix(self.inputs, Buffer::from_planar(self.inputs * self.outputs, bank))
    }
}

impl FromStr for Workload {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(named) = Self::named().find(|named| named.name.eq_ignore_ascii_case(text)) {
            return Ok(named);
        }
        let counts: Result<Vec<usize>, _> =
            text.split(['x', 'X', '×']).map(|count| count.trim().parse()).collect();
        let Ok(&[inputs, outputs, taps]) = counts.as_deref() else {
            let names = NAMED.map(|named| named.0).join(", ");
            return Err(format!(
                "`{text}` is not a workload; name one of {names}, or give INSxOUTSxTAPS, such as \
                 4x2x3000"
            ));
        };
        let workload = Self::sized(inputs, outputs, taps, None);
        Filters::check_size(inputs, outputs, taps, workload.total_taps())
            .map_err(|error| error.to_string())?;
        Ok(workload)
    }
}

/// A workload's filters and input, which every path is given, and what should come out.
pub(super) struct Signals {
    pub workload: Workload,
    pub filters: Filters,
    pub input: Buffer,
    /// The outputs that are checked, spread from first to last.
    pub checked: Vec<usize>,
    exact: OnceLock<Vec<Vec<f64>>>,
}

impl Signals {
    /// White noise of `frames` frames, or fewer if memory demands it.
    pub fn new(workload: Workload, frames: usize) -> Result<Self, super::CompareError> {
        let Workload { inputs, outputs, taps, .. } = workload;
        let filters = workload.filters()?;
        let frames = frames.min(MAX_SAMPLES / (inputs + outputs));
        let input = Buffer::from_planar(inputs, Random::new(2).noise(inputs * frames));
        let count = (MAX_REFERENCE / (inputs * (frames + taps))).max(2).min(outputs);
        let checked = (0..count).map(|n| n * (outputs - 1) / (count - 1).max(1)).collect();
        Ok(Self { workload, filters, input, checked, exact: OnceLock::new() })
    }

    /// The error against float64 of the first `frames` frames of an output that is `latency` late.
    pub fn error_db(&self, output: &Buffer, latency: usize, frames: usize) -> f64 {
        let exact = self.exact.get_or_init(|| {
            let rows = self.filters.routes().chunks(self.workload.inputs);
            let rows = rows.enumerate().filter(|(output, _)| self.checked.contains(output));
            let routes: Vec<Route> = rows.flat_map(|(_, routes)| routes.to_vec()).collect();
            let routes = routes.into_iter().map(|mut route| {
                route.output = self.checked.partition_point(|&output| output < route.output);
                route
            });
            let filters = Filters::new(self.workload.inputs, self.checked.len(), routes.collect());
            let filters = filters.expect("some rows of a valid matrix are valid");
            cpu::reference(&filters, self.input.block(), self.input.frames())
        });
        let heard =
            self.checked.iter().map(|&channel| &output.channel(channel)[latency..][..frames]);
        let heard = Buffer::from_channels(&heard.collect::<Vec<_>>());
        let exact: Vec<_> = exact.iter().map(|channel| &channel[..frames]).collect();
        cpu::error_db(heard.block(), &exact)
    }
}

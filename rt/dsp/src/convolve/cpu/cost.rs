//! The model of CPU time by which plans are chosen and their work is spread.
//!
//! Its figures are fixed, so a plan never depends on a timing. They are rounded from
//! measurements on one Zen 5 core; `cargo bench --bench kernels` takes the like elsewhere.

use crate::convolve::Shape;

const NANOSECOND: f64 = 1e-9;
/// The bytes of a complex bin.
const BIN_BYTES: f64 = 8.0;

/// What the filters have beyond some tap.
#[derive(Clone, Copy, Default)]
pub(super) struct Census {
    pub inputs: f64,
    pub outputs: f64,
    pub routes: f64,
    pub taps: f64,
}

impl Census {
    /// Counts what lies at or after `tap`.
    pub fn new(shape: &Shape, tap: usize) -> Self {
        let (mut census, mut heard) = (Self::default(), vec![false; shape.inputs]);
        let mut last = None;
        for &(input, output, taps) in shape.routes.iter().filter(|route| route.2 > tap) {
            census.inputs += f64::from(!std::mem::replace(&mut heard[input], true));
            census.outputs += f64::from(last.replace(output) != Some(output));
            census.routes += 1.0;
            census.taps += (taps - tap) as f64;
        }
        census
    }
}

/// Modelled seconds for a spectral stage's tasks.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Seconds {
    /// One transform, either way.
    pub transform: f64,
    /// One bin of every product.
    pub bin: f64,
}

/// Seconds for one transform, with its twist and its share of copying.
pub(super) fn transform(bins: usize) -> f64 {
    let octaves = ((bins as f64).log2() - 7.0).max(0.0);
    let radix = if bins.is_power_of_two() { 1.0 } else { 1.08 };
    let per_bin = 0.55 + 0.065 * octaves + 0.16 * (octaves - 7.0).max(0.0);
    (20.0 + bins as f64 * per_bin * radix) * NANOSECOND
}

/// Seconds to read a bin, in a job whose filters have this many taps in all: from the core's own
/// cache, the shared one, or memory.
pub(super) fn read(taps: f64) -> f64 {
    let octaves = (taps * BIN_BYTES / f64::from(1 << 20)).log2();
    let ramp = |from: f64, to: f64| ((octaves - from) / (to - from)).clamp(0.0, 1.0);
    (0.03 + 0.06 * ramp(-1.0, 1.0) + 0.12 * ramp(3.5, 6.0)) * NANOSECOND
}

/// Seconds to multiply and accumulate a bin that is at hand.
pub(super) const MULTIPLY: f64 = 0.045 * NANOSECOND;
/// Seconds to set up one term for one hop.
pub(super) const TERM: f64 = 0.7 * NANOSECOND;
/// Seconds a bin to plan a transform.
pub(super) const PLAN: f64 = 25.0 * NANOSECOND;
/// Seconds a bin to get new memory and fill it.
pub(super) const STORE: f64 = 4.0 * NANOSECOND;

/// Seconds a frame for a stage to take and give its channels, in calls of `block` frames.
pub(super) fn traffic(channels: f64, block: usize) -> f64 {
    (0.08 * channels + (25.0 + 4.0 * channels) / block as f64) * NANOSECOND
}

/// Seconds a frame for the direct form of `routes` routes with `taps` taps in all.
pub(super) fn direct(routes: f64, taps: f64, block: usize) -> f64 {
    let narrow = (block % 64) as f64 / block as f64;
    let per_route = 0.1 + 1.2 * narrow + 4.0 / block as f64;
    (taps * (0.02 + 0.01 * narrow) + routes * per_route) * NANOSECOND
}

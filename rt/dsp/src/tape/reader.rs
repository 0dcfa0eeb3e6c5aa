//! Reading a tape along a curve.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::OVERSAMPLING;
use crate::lanes::{CELL, Row};
use crate::resample::{kaiser, sinc};

/// An oversampled signal. Sample `2 n` of the tape is frame `n` of the signal.
pub trait Tape {
    /// The share of the signal's band that the tape holds, from 1/24 to 1.
    fn bandwidth(&self) -> f64;

    /// Fills `window` with the samples from `first` on, and zeros where there are none.
    fn fetch(&self, first: i64, window: &mut [f32]);
}

/// Where the reading head is at the two ends of a cell, in frames of the signal, and its speed
/// there, in frames of the signal for each frame of output. A cubic joins them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sweep {
    /// At the first frame of this cell and of the next.
    pub position: [f64; 2],
    /// At the same two frames.
    pub speed: [f64; 2],
}

/// The interpolator's weights, as quartics in the distance from the middle of four samples: those
/// of the inner pair and of the outer pair. They minimise the worst ratio of image energy to gain
/// up to 0.23 of the tape's rate, which leaves the gain for the oversampler to mend.
const INNER: [f32; 5] = [0.457_974_23, 0.481_035_14, -0.252_826_06, -0.392_464_46, 0.033_119_737];
const OUTER: [f32; 5] = [0.042_037_46, 0.174_463_57, 0.254_410_68, 0.122_997_83, -0.044_619_1];

/// Up to this speed, what aliases stays above 0.46 of the output's rate.
const GUARD: f64 = 1.08;
/// The most halvings of the rate, for speeds up to 255.
const MAX_HALVINGS: usize = 7;
/// The half-band filter's reach to either side, in frames of its output; with Kaiser's beta, it
/// gives a stop band of 80 dB.
const REACH: usize = 32;
const BETA: f64 = 7.9;
/// Points are read in runs of a multiple of this, which is whole vectors on any CPU.
const RUN: usize = 16;
const WINDOW: usize = 4096;

/// The scratch space for reading tapes.
pub struct Reader {
    window: Box<[f32; WINDOW + 4]>,
    /// The taps at odd distances from the half-band filter's centre, nearest first.
    half_band: [f32; REACH],
    /// Points at a multiple of the output's rate, and the odd ones among them.
    dense: Vec<f32>,
    odd: Vec<f32>,
}

/// The number of points that a cell is made from, by that many halvings.
const fn points(halvings: usize) -> usize {
    if halvings == 0 { CELL } else { 2 * (points(halvings - 1) + 2 * REACH) }
}

impl Default for Reader {
    fn default() -> Self {
        let tap = |n: usize| n as f64 + 0.5;
        let half_band = std::array::from_fn(|n| {
            (0.5 * sinc(tap(n)) * kaiser(tap(n) / REACH as f64, BETA)) as f32
        });
        let most = points(MAX_HALVINGS);
        let (dense, odd) = (vec![0.0; most], vec![0.0; most / 2]);
        Self { window: Box::new([0.0; WINDOW + 4]), half_band, dense, odd }
    }
}

/// A cubic, lowest power first.
#[derive(Clone, Copy)]
struct Cubic([f64; 4]);

impl Cubic {
    /// The same curve as a function of `n`, where `x = origin + scale * n`.
    #[inline(always)]
    fn shifted(self, origin: f64, scale: f64) -> Self {
        let ([a, b, c, d], x) = (self.0, origin);
        Self([
            a + x * (b + x * (c + x * d)),
            (b + x * (2.0 * c + 3.0 * x * d)) * scale,
            (c + 3.0 * x * d) * scale * scale,
            d * scale * scale * scale,
        ])
    }

    /// Bounds on the curve's rise from 0 to `n`: those of its Bezier control points.
    #[inline(always)]
    fn hull(self, n: f64) -> (f64, f64) {
        let ([_, b, c, d], third) = (self.0, n * (1.0 / 3.0));
        let points = [b * third, (2.0 * b + c * n) * third, n * (b + n * (c + n * d))];
        points.iter().fold((0.0, 0.0), |(low, high), &x| {
            (if x < low { x } else { low }, if x > high { x } else { high })
        })
    }
}

impl Reader {
    /// The frames of output for which a read may look past the ends of its cell.
    pub const MARGIN: usize = 2 * REACH;

    /// Reads one cell. At speeds past 255, all that remains is under 0.002 of the signal's rate,
    /// and the result is silence.
    #[inline(always)]
    pub fn read<S: Simd>(&mut self, simd: S, tape: &impl Tape, sweep: Sweep, row: &mut Row) {
        let (Sweep { position: [start, end], speed: [first, last] }, n) =
            (sweep, 1.0 / CELL as f64);
        let mean = (end - start) * n;
        let curve = [
            start,
            first,
            (3.0 * mean - 2.0 * first - last) * n,
            (first + last - 2.0 * mean) * n * n,
        ];
        let curve = Cubic(curve.map(|term| term * OVERSAMPLING as f64));
        let speed = mean.abs().max(first.abs()).max(last.abs()) * tape.bandwidth();
        if speed <= GUARD {
            interpolate(simd, &mut self.window, tape, curve, &mut row.0);
        } else {
            read_fast(simd, self, tape, curve, speed, row);
        }
    }
}

/// Reads at a multiple of the output's rate at which nothing aliases, and halves the rate in steps.
#[simd]
fn read_fast<S: Simd>(
    simd: S,
    reader: &mut Reader,
    tape: &impl Tape,
    curve: Cubic,
    speed: f64,
    row: &mut Row,
) {
    let enough = |halvings: &usize| speed + GUARD <= f64::from(2 << halvings);
    let Some(halvings) = (1..=MAX_HALVINGS).find(enough) else {
        return row.0.fill(0.0);
    };
    let Reader { window, half_band, dense, odd } = reader;
    let spacing = 1.0 / f64::from(1 << halvings);
    let origin = -((2 * REACH) as f64) * (1.0 - spacing);
    interpolate(simd, window, tape, curve.shifted(origin, spacing), &mut dense[..points(halvings)]);
    let width = S::f32s::LEN;
    for stage in (0..halvings).rev() {
        let count = points(stage);
        for n in (0..count + 2 * REACH).step_by(width) {
            let (low, high) = dense[2 * n..2 * (n + width)].split_at(width);
            let pair = S::f32s::from_slice(simd, low).deinterleave(S::f32s::from_slice(simd, high));
            pair.0.store_slice(&mut dense[n..n + width]);
            pair.1.store_slice(&mut odd[n..n + width]);
        }
        for n in (0..count).step_by(4 * width) {
            let near = &odd[n..n + 2 * REACH + 4 * width];
            let mut sums = [S::f32s::splat(simd, 0.0); 4];
            for (k, &tap) in half_band.iter().enumerate().rev() {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    let at = vector * width + REACH;
                    let before = S::f32s::from_slice(simd, &near[at - 1 - k..][..width]);
                    *sum = (before + S::f32s::from_slice(simd, &near[at + k..][..width]))
                        .mul_add(tap, *sum);
                }
            }
            for (vector, sum) in sums.into_iter().enumerate() {
                let at = n + vector * width;
                let centre = S::f32s::from_slice(simd, &dense[at + REACH..][..width]);
                centre.mul_add(0.5, sum).store_slice(&mut dense[at..at + width]);
            }
        }
    }
    row.0.copy_from_slice(&dense[..CELL]);
}

/// Sets point `n` of `output` to the tape's value at `curve(n)`.
#[simd]
fn interpolate<S: Simd>(
    simd: S,
    window: &mut [f32; WINDOW + 4],
    tape: &impl Tape,
    mut curve: Cubic,
    mut output: &mut [f32],
) {
    let width = S::f32s::LEN;
    while !output.is_empty() {
        let mut count = output.len().min(CELL);
        let (mut low, mut high) = curve.hull(count as f64);
        while high - low > (WINDOW - 8) as f64 && count > RUN {
            count /= 2;
            (low, high) = curve.hull(count as f64);
        }
        let [start, b, c, d] = curve.0;
        // One sample for the first tap, and one against rounding.
        let first = (start + low).floor() - 2.0;
        let length = ((high - low) as usize).saturating_add(8).next_multiple_of(RUN).min(WINDOW);
        tape.fetch(first as i64, &mut window[..length]);

        // Whole samples are counted apart from the rest, which keeps the fractions exact in f32.
        let whole = b.round_ties_even();
        let [a, b, c, d, whole] = [start - first - 1.0, b - whole, c, d, whole].map(|x| x as f32);
        let (a_whole, a) = (a.floor(), a - a.floor());
        let (mut indices, mut offsets) = ([0; CELL], Row::ZERO);
        let mut n = S::f32s::from_fn(simd, |lane| lane as f32);
        for at in (0..count).step_by(width) {
            let position = n.mul_add(d, c).mul_add(n, b).mul_add(n, a);
            let floor = position.floor();
            (position - floor - 0.5).store_slice(&mut offsets.0[at..at + width]);
            let index: S::i32s = (n.mul_add(whole, a_whole) + floor).to_int();
            (index & (WINDOW as i32 - 1)).store_slice(&mut indices[at..at + width]);
            n += width as f32;
        }
        let (run, rest) = output.split_at_mut(count);
        let inputs = indices.chunks_exact(width).zip(offsets.0.chunks_exact(width));
        for (points, (indices, offsets)) in run.chunks_exact_mut(width).zip(inputs) {
            let [y0, y1, y2, y3] = gather(simd, window, indices);
            let z = S::f32s::from_slice(simd, offsets);
            let pairs = [(y2 + y1, y3 + y0), (y2 - y1, y3 - y0)];
            let mut sum = pairs[0].0.mul_add(INNER[4], pairs[0].1 * OUTER[4]);
            for power in (0..4).rev() {
                let (inner, outer) = pairs[power % 2];
                sum = sum.mul_add(z, inner.mul_add(INNER[power], outer * OUTER[power]));
            }
            sum.store_slice(points);
        }
        (output, curve) = (rest, curve.shifted(count as f64, 1.0));
    }
}

/// The four samples from each index on, as a vector for each tap.
#[inline(always)]
fn gather<S: Simd>(simd: S, window: &[f32; WINDOW + 4], indices: &[i32]) -> [S::f32s; 4] {
    let width = S::f32s::LEN;
    let mut quads = [[0.0; 4]; RUN];
    for (quad, &index) in quads.iter_mut().zip(indices) {
        let index = index as usize % WINDOW;
        quad.copy_from_slice(&window[index..index + 4]);
    }
    let mut vectors = [S::f32s::splat(simd, 0.0); 4];
    for (vector, values) in vectors.iter_mut().zip(quads.as_flattened().chunks_exact(width)) {
        *vector = S::f32s::from_slice(simd, values);
    }
    let (low, high) = (vectors[0].deinterleave(vectors[1]), vectors[2].deinterleave(vectors[3]));
    let ((y0, y2), (y1, y3)) = (low.0.deinterleave(high.0), low.1.deinterleave(high.1));
    [y0, y1, y2, y3]
}

/// Asks the CPU to bring samples into its cache. Hundreds of voices are more streams than its own
/// prefetcher follows.
#[inline(always)]
pub fn prefetch<S: Simd>(simd: S, samples: &[f32]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse2) = simd.level().as_sse2() {
        fearless_simd::kernel!(
            #[inline(always)]
            fn lines(sse2: Sse2, samples: &[f32]) {
                use core::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
                for line in samples.chunks(16) {
                    _mm_prefetch::<_MM_HINT_T1>(line.as_ptr().cast());
                }
            }
        );
        lines(sse2, samples);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (simd, samples);
}

//! Reading a tape along a curve.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::curve::{Cubic, Sweep};
use super::interpolate::{Scratch, Slide, first_tap, interpolate, slide};
use crate::lanes::{CELL, LANES, Row};
use crate::resample::{kaiser, sinc};
use crate::simd::prefetch;

/// A view of an oversampled signal. Sample `2 n` of the tape is frame `n` of the signal.
pub trait Tape<'a>: Copy {
    /// The share of the signal's band that the tape holds, from 1/24 to 1.
    fn bandwidth(self) -> f64;

    /// The samples from `first` on, if they lie in memory in one piece.
    fn piece(self, first: i64, count: usize) -> Option<&'a [f32]>;

    /// Writes the samples from `first` on, with zeros where there are none.
    fn assemble(self, first: i64, samples: &mut [f32]);
}

/// Up to this speed, what aliases stays above 0.46 of the output's rate.
const GUARD: f64 = 1.08;
/// The most halvings of the rate, for speeds up to 255.
const MAX_HALVINGS: usize = 7;
/// The half-band filter's reach to either side, in frames of its output; with Kaiser's beta, it
/// gives a stop band of 80 dB.
const REACH: usize = 32;
const BETA: f64 = 7.9;

/// The scratch space for reading tapes.
pub struct Reader {
    scratch: Box<Scratch>,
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
        Self { scratch: Scratch::new(), half_band, dense, odd }
    }
}

impl Reader {
    /// The frames of output for which a read may look past the ends of its cell.
    pub const MARGIN: usize = 2 * REACH;

    /// Reads a cell into each of up to [`LANES`] rows, from the tape and along the sweep that
    /// `reading` gives for its index. At speeds past 255, all that remains is under 0.002 of the
    /// signal's rate, and the result is silence.
    #[inline(always)]
    pub fn read<'a, S: Simd, T: Tape<'a>>(
        &mut self,
        simd: S,
        reading: impl Fn(usize) -> (T, Sweep),
        rows: &mut [Row],
    ) {
        /// A window is asked for this many rows early, which outlasts a trip to main memory.
        const AHEAD: usize = 2;
        // Finding a window is a chain of slow steps; in a loop of their own, the chains overlap.
        let mut plans = [(&[][..], None); LANES + AHEAD];
        for (index, plan) in plans[..rows.len()].iter_mut().enumerate() {
            let (tape, sweep) = reading(index);
            let (curve, speed) = sweep.curve();
            if let Some(window) = tape.piece(first_tap(curve.0[0]) as i64, Slide::SAMPLES) {
                let cell = Slide::along::<S>(curve).filter(|_| speed * tape.bandwidth() <= GUARD);
                *plan = (window, cell);
                if index < AHEAD {
                    prefetch(window);
                }
            }
        }
        for (index, row) in rows.iter_mut().enumerate() {
            let next = plans[index + AHEAD].0;
            if let (window, Some(cell)) = plans[index] {
                slide(simd, cell, window, &mut self.scratch.phases, &mut row.0, next);
                continue;
            }
            let (tape, sweep) = reading(index);
            let (curve, speed) = sweep.curve();
            let speed = speed * tape.bandwidth();
            prefetch(next);
            if speed <= GUARD {
                interpolate(simd, &mut self.scratch, tape, curve, &mut row.0);
            } else {
                read_fast(simd, self, tape, curve, speed, row);
            }
        }
    }
}

/// Reads at a multiple of the output's rate at which nothing aliases, and halves the rate in steps.
#[simd]
fn read_fast<'a, S: Simd>(
    simd: S,
    reader: &mut Reader,
    tape: impl Tape<'a>,
    curve: Cubic,
    speed: f64,
    row: &mut Row,
) {
    let enough = |halvings: &usize| speed + GUARD <= f64::from(2 << halvings);
    let Some(halvings) = (1..=MAX_HALVINGS).find(enough) else {
        return row.0.fill(0.0);
    };
    let Reader { scratch, half_band, dense, odd } = reader;
    let spacing = 1.0 / f64::from(1 << halvings);
    let origin = -((2 * REACH) as f64) * (1.0 - spacing);
    interpolate(
        simd,
        scratch,
        tape,
        curve.shifted(origin, spacing),
        &mut dense[..points(halvings)],
    );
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

//! The multiply-accumulate over spectra, where long filters spend their time.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use crate::simd::Level;
use crate::simd::prefetch;

/// The vectors of filter spectra that one term takes in one step: one for each of four outputs,
/// two for each of two, or four for one. Their eight sums fill half of AVX2's registers, and are
/// enough independent chains to hide the latency of a fused multiply-add.
pub(super) const VECTORS: usize = 4;

/// Cold filter spectra are asked for this many floats early: a page, which is where the CPU's own
/// prefetcher stops.
const AHEAD: usize = 1024;

/// The floats in a vector.
pub(super) fn lanes(level: Level) -> usize {
    fn lanes<S: Simd>(_: S) -> usize {
        S::f32s::LEN
    }
    dispatch!(level, simd => lanes(simd))
}

/// The sum over some terms of input times filter, for 1, 2 or 4 outputs that read the same inputs.
pub(super) struct Product<'a> {
    /// How many outputs.
    pub width: usize,
    /// Filter spectra, ordered by step, term, output and float.
    pub panel: &'a [f32],
    /// Input spectra.
    pub history: &'a [f32],
    /// Where each term's input spectrum starts in `history`.
    pub terms: &'a [usize],
    /// The floats of each spectrum to work on: whole steps.
    pub floats: Range<usize>,
    /// Whether to add to the sums that are there.
    pub accumulate: bool,
    /// Whether the filter spectra are unlikely to be in the core's cache.
    pub cold: bool,
}

impl Product<'_> {
    /// Writes each output's sum as (im, re), `stride` floats after the one before.
    #[inline]
    pub fn write(&self, level: Level, sums: &mut [f32], stride: usize) {
        dispatch!(level, simd => match self.width {
            4 => multiply::<_, 4>(simd, self, sums, stride),
            2 => multiply::<_, 2>(simd, self, sums, stride),
            _ => multiply::<_, 1>(simd, self, sums, stride),
        });
    }
}

#[simd]
fn multiply<S: Simd, const WIDTH: usize>(
    simd: S,
    product: &Product<'_>,
    sums: &mut [f32],
    stride: usize,
) {
    let &Product { panel, history, terms, ref floats, accumulate, cold, .. } = product;
    let (lanes, depth) = (S::f32s::LEN, VECTORS / WIDTH);
    let step = depth * lanes;
    let signs = S::f32s::from_fn(simd, |lane| if lane % 2 == 0 { 1.0 } else { -1.0 });
    let row = terms.len() * WIDTH;
    let steps = panel[floats.start * row..floats.end * row].chunks_exact(step * row);
    for (at, filters) in floats.clone().step_by(step).zip(steps) {
        if cold && let Some(ahead) = panel.get(at * row + AHEAD..(at + step) * row + AHEAD) {
            prefetch(ahead);
        }
        let history = &history[at..];
        let mut by_re = [S::f32s::splat(simd, 0.0); VECTORS];
        let mut by_im = by_re;
        for (&term, filters) in terms.iter().zip(filters.chunks_exact(VECTORS * lanes)) {
            let inputs = &history[term..][..step];
            for column in 0..depth {
                let input = S::f32s::from_slice(simd, &inputs[column * lanes..][..lanes]);
                let re = shuffle::<S>(simd, input, [0, 0, 2, 2]);
                let im = shuffle::<S>(simd, input, [1, 1, 3, 3]);
                for output in 0..WIDTH {
                    let index = output * depth + column;
                    let filter = S::f32s::from_slice(simd, &filters[index * lanes..][..lanes]);
                    by_re[index] = filter.mul_add(re, by_re[index]);
                    by_im[index] = filter.mul_add(im, by_im[index]);
                }
            }
        }
        for index in 0..VECTORS {
            let to = &mut sums[index / depth * stride + at + index % depth * lanes..][..lanes];
            let sum = by_im[index].mul_add(signs, shuffle::<S>(simd, by_re[index], [1, 0, 3, 2]));
            if accumulate { sum + S::f32s::from_slice(simd, to) } else { sum }.store_slice(to);
        }
    }
}

/// Reorders each four lanes. With a constant order this compiles to one instruction.
#[inline(always)]
fn shuffle<S: Simd>(simd: S, vector: S::f32s, order: [u8; 4]) -> S::f32s {
    let bytes = <S::f32s as Bytes>::Bytes::from_fn(
        simd,
        #[inline(always)]
        |byte| 4 * order[byte / 4 % 4] + byte as u8 % 4,
    );
    vector.swizzle_dyn_within_blocks(bytes)
}

//! A tape's value between its samples, from six of them.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Tape;
use super::curve::Cubic;
use crate::lanes::{CELL, Row};
use crate::simd::prefetch_line;

/// The interpolator's weights, as quintics in the distance from the middle of six samples: for each
/// power, those of the inner, middle and outer pair. They minimise the worst error, at any distance,
/// up to 0.23 of the tape's rate, which is then -104 dB. The gain is left for the oversampler to mend.
const WEIGHTS: [[f32; 3]; 6] = [
    [0.411_018_44, 0.087_296_32, 0.001_683_85],
    [0.300_653_55, 0.215_683_67, 0.010_446_114],
    [-0.198_504_3, 0.172_630_27, 0.025_915_39],
    [-0.184_842_3, 0.008_605_94, 0.031_886_31],
    [0.039_531_604, -0.058_955_363, 0.019_259_231],
    [0.058_452_55, -0.028_035_529, 0.004_993_622],
];

/// Points are read in runs of a multiple of this, which is whole vectors on any CPU.
const RUN: usize = 16;
/// The points of the shortest vector.
const FEW: usize = 4;
/// The most samples that are read at once.
const WINDOW: usize = 4096;
/// Room for the even or the odd samples of a [`Slide`].
const PHASE: usize = 2 * CELL;

#[repr(align(64))]
pub struct Scratch {
    window: [f32; WINDOW],
    /// The even samples of a window, and then the odd.
    pub phases: [f32; 2 * PHASE],
}

impl Scratch {
    pub fn new() -> Box<Self> {
        Box::new(Self { window: [0.0; WINDOW], phases: [0.0; 2 * PHASE] })
    }
}

/// The first sample that the taps need from a place on: two before it, and one against rounding.
#[inline(always)]
pub fn first_tap(place: f64) -> f64 {
    place.floor() - 3.0
}

/// Sets point `n` of `output`, which is whole cells, to the tape's value at `curve(n)`.
#[simd]
pub fn interpolate<'a, S: Simd>(
    simd: S,
    scratch: &mut Scratch,
    tape: impl Tape<'a>,
    mut curve: Cubic,
    output: &mut [f32],
) {
    /// The samples that a window holds beyond the curve's span: the taps, and room for whole loads.
    const SPARE: usize = 16;
    for points in output.as_chunks_mut::<CELL>().0 {
        if let Some(cell) = Slide::along::<S>(curve) {
            let room = &mut scratch.window[..Slide::SAMPLES];
            let window = fetch(tape, first_tap(curve.0[0]), room);
            slide(simd, cell, window, &mut scratch.phases, points, &[]);
            curve = curve.shifted(CELL as f64, 1.0);
            continue;
        }
        let mut rest = &mut points[..];
        while !rest.is_empty() {
            let mut count = 1 << rest.len().ilog2();
            let (mut low, mut high) = curve.hull(count as f64);
            while high - low > (WINDOW - SPARE) as f64 && count > RUN {
                count /= 2;
                (low, high) = curve.hull(count as f64);
            }
            let first = first_tap(curve.0[0] + low);
            let length = ((high - low) as usize).saturating_add(SPARE).min(WINDOW);
            let window = fetch(tape, first, &mut scratch.window[..length]);
            let points;
            (points, rest) = rest.split_at_mut(count);
            gather(simd, curve, first, window, points);
            curve = curve.shifted(count as f64, 1.0);
        }
    }
}

/// As many samples from `first` on as `room` holds, in place if they can be.
#[inline(always)]
fn fetch<'a: 'b, 'b>(tape: impl Tape<'a>, first: f64, room: &'b mut [f32]) -> &'b [f32] {
    tape.piece(first as i64, room.len()).unwrap_or_else(|| {
        tape.assemble(first as i64, room);
        room
    })
}

/// A cell that is read near a speed of 1. Point `n` is `2 n + slip(n)` after the sample at which the
/// curve starts.
#[derive(Clone, Copy)]
pub struct Slide {
    slip: [f32; 4],
    /// Whether the slip changes by under 1 across a whole vector, and not only across [`FEW`] points.
    is_gentle: bool,
}

impl Slide {
    /// `None` if the curve is slower than 0.84 or faster than 1.08.
    #[inline(always)]
    pub fn along<S: Simd>(Cubic([start, b, c, d]): Cubic) -> Option<Self> {
        let n = CELL as f64;
        let drift = (b - 2.0).abs() + n * (2.0 * c.abs() + 3.0 * n * d.abs());
        let holds = |points: usize| drift * ((points - 1) as f64) < 0.98;
        let slip = [start - start.floor(), b - 2.0, c, d].map(|term| term as f32);
        let is_short = n * (b + n * (c + n * d)) < (Self::SAMPLES - 10) as f64;
        (holds(FEW) && is_short).then(|| Self { slip, is_gentle: holds(S::f32s::LEN) })
    }

    /// The length of its window, in whole pairs of vectors: a cell at a speed of 1.08, and the taps.
    pub const SAMPLES: usize = 2 * CELL + 2 * RUN;
}

/// Reads a cell from a window that begins at its [`first_tap`]. The window `next` is brought into
/// the cache meanwhile.
#[simd]
pub fn slide<S: Simd>(
    simd: S,
    cell: Slide,
    window: &[f32],
    phases: &mut [f32; 2 * PHASE],
    points: &mut [f32; CELL],
    next: &[f32],
) {
    let (width, (evens, odds)) = (S::f32s::LEN, phases.split_at_mut(PHASE));
    for (at, both) in window[..Slide::SAMPLES].chunks_exact(2 * width).enumerate() {
        let (low, high) = both.split_at(width);
        let pair = S::f32s::from_slice(simd, low).deinterleave(S::f32s::from_slice(simd, high));
        pair.0.store_slice(&mut evens[at * width..][..width]);
        pair.1.store_slice(&mut odds[at * width..][..width]);
    }
    let next = next.get(..Slide::SAMPLES).unwrap_or(window);
    if cell.is_gentle || width == FEW {
        slide_by(simd, width, cell.slip, phases, points, next);
    } else {
        slide_by(simd, FEW, cell.slip, phases, points, next);
    }
}

/// Each `span` of points lies on either side of samples that are two apart. With the window parted
/// into even and odd samples, each of its taps is a plain load.
#[inline(always)]
fn slide_by<S: Simd>(
    simd: S,
    span: usize,
    [a, b, c, d]: [f32; 4],
    phases: &[f32; 2 * PHASE],
    points: &mut [f32; CELL],
    next: &[f32],
) {
    let (width, lanes) = (S::f32s::LEN, S::f32s::from_fn(simd, |lane| lane as f32));
    let (mut firsts, mut constants) = ([0; CELL / FEW], [0.0; CELL / FEW]);
    for at in (0..CELL / span).step_by(width) {
        let start = (lanes + at as f32) * span as f32;
        let n = start + 0.5 * (span - 1) as f32;
        let nearest = n.mul_add(d, c).mul_add(n, b).mul_add(n, a + 0.5).floor();
        (-nearest + a).store_slice(&mut constants[at..at + width]);
        start.mul_add(2.0, nearest).to_int::<S::i32s>().store_slice(&mut firsts[at..at + width]);
    }
    // How far each point is past its sample. Found beside the sums, it would leave them waiting.
    let (mut n, spans) = (lanes, width / span);
    for (pasts, constants) in points.chunks_exact_mut(width).zip(constants.chunks_exact(spans)) {
        let constant = S::f32s::from_fn(simd, |lane| constants[lane / span]);
        n.mul_add(d, c).mul_add(n, b).mul_add(n, constant).store_slice(pasts);
        n += width as f32;
    }
    let share = Slide::SAMPLES * width / CELL;
    for (turn, points) in points.chunks_exact_mut(width).enumerate() {
        // Asked for all at once, these would fill the queue of misses and stall the sums.
        for line in 0..share.div_ceil(16) {
            prefetch_line(next.as_ptr().wrapping_add(turn * share + 16 * line));
        }
        let mut samples = [[0.0; RUN]; 7];
        for (part, &first) in firsts[turn * spans..][..spans].iter().enumerate() {
            let first = (first as usize).min(2 * (PHASE - 2 * RUN));
            let both = [first, first + 1].map(|at| &phases[at % 2 * PHASE + at / 2..][..span + 3]);
            for (tap, samples) in samples.iter_mut().enumerate() {
                samples[part * span..][..span].copy_from_slice(&both[tap % 2][tap / 2..][..span]);
            }
        }
        // The weights are symmetric, so a point before its sample is read in a mirror.
        let past = S::f32s::from_slice(simd, points);
        let (is_before, mut taps) = (past.bitcast::<S::i32s>().simd_lt(0), [lanes; 6]);
        for (index, tap) in taps.iter_mut().enumerate() {
            let mirrored = S::f32s::from_slice(simd, &samples[5 - index][..width]);
            *tap =
                is_before.select(mirrored, S::f32s::from_slice(simd, &samples[1 + index][..width]));
        }
        weigh::<S>(taps, past.abs() - 0.5).store_slice(points);
    }
}

/// Reads points anywhere, from a window that begins at the sample `first`: eight samples are loaded
/// for each, and transposed.
#[inline(always)]
fn gather<S: Simd>(simd: S, curve: Cubic, first: f64, window: &[f32], points: &mut [f32]) {
    let (width, lanes) = (S::f32s::LEN, S::f32s::from_fn(simd, |lane| lane as f32));
    // Whole steps are counted apart from the cubic that is left, which keeps it exact in `f32`.
    let Cubic([start, b, c, d]) = curve;
    let (step, origin) = (b.round_ties_even(), start - first - 2.0);
    let [a, b, c, d] = [origin - origin.floor(), b - step, c, d].map(|term| term as f32);
    let (mut firsts, mut offsets) = ([0; CELL], Row::ZERO);
    for at in (0..points.len()).step_by(width) {
        let n = lanes + at as f32;
        let slip = n.mul_add(d, c).mul_add(n, b).mul_add(n, a);
        (slip - slip.floor() - 0.5).store_slice(&mut offsets.0[at..at + width]);
        (n.mul_add(step as f32, slip.floor()).to_int::<S::i32s>() + origin.floor() as i32)
            .store_slice(&mut firsts[at..at + width]);
    }
    let (inputs, last) =
        (firsts.chunks_exact(width).zip(offsets.0.chunks_exact(width)), window.len() - 8);
    for (points, (firsts, offsets)) in points.chunks_exact_mut(width).zip(inputs) {
        let (mut eights, mut vectors) = ([[0.0; 8]; RUN], [lanes; 8]);
        for (eight, &first) in eights.iter_mut().zip(firsts) {
            eight.copy_from_slice(&window[(first as usize).min(last)..][..8]);
        }
        for (vector, values) in vectors.iter_mut().zip(eights.as_flattened().chunks_exact(width)) {
            *vector = S::f32s::from_slice(simd, values);
        }
        for _ in 0..3 {
            let old = vectors;
            for pair in 0..4 {
                (vectors[pair], vectors[pair + 4]) = old[2 * pair].deinterleave(old[2 * pair + 1]);
            }
        }
        let [y0, y1, y2, y3, y4, y5, ..] = vectors;
        weigh::<S>([y0, y1, y2, y3, y4, y5], S::f32s::from_slice(simd, offsets))
            .store_slice(points);
    }
}

/// The weights depend on the offset alone, so they are found while the taps are still on their way.
#[inline(always)]
fn weigh<S: Simd>(taps: [S::f32s; 6], offset: S::f32s) -> S::f32s {
    let (square, mut sums) = (offset * offset, [offset; 2]);
    for pair in 0..3 {
        let (late, early) = (taps[3 + pair], taps[2 - pair]);
        for (parity, (sum, both)) in sums.iter_mut().zip([late + early, late - early]).enumerate() {
            let [a, b, c] = [0, 2, 4].map(|power| WEIGHTS[power + parity][pair]);
            let weight = square.mul_add(c, b).mul_add(square, a);
            *sum = if pair == 0 { weight * both } else { weight.mul_add(both, *sum) };
        }
    }
    sums[1].mul_add(offset, sums[0])
}

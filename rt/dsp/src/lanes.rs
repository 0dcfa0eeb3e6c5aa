//! Kernels that filter and mix sixteen signals at a time, a cell of frames at a time.
//!
//! Call them inside a function that is itself compiled for `S`.

use fearless_simd::{f32x4, prelude::*};
use fearless_simd_macros::simd;

use crate::section::Section;

/// The number of signals that are processed together.
pub const LANES: usize = 16;

/// The frames from one control point to the next. Gains, delays and filters are computed on this
/// grid of absolute frames, and interpolated between.
pub const CELL: usize = 128;

/// One signal over a cell.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub struct Row(pub [f32; CELL]);

impl Row {
    /// Silence.
    pub const ZERO: Self = Self([0.0; CELL]);
}

/// Sixteen values that load as whole vectors.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(align(64))]
pub struct Tile(pub [f32; LANES]);

impl Tile {
    /// The coefficients of up to three sections in series, for [`filter`].
    pub fn cascade(sections: &[Section]) -> Self {
        let mut tile = Self::default();
        for (index, coefficients) in tile.0.as_chunks_mut().0.iter_mut().enumerate() {
            *coefficients = sections.get(index).unwrap_or(&Section::IDENTITY).0;
        }
        tile
    }

    /// The three sections of a [`Self::cascade`].
    pub fn sections(&self) -> [Section; 3] {
        std::array::from_fn(|index| Section(std::array::from_fn(|n| self.0[5 * index + n])))
    }
}

/// Transposes a square of sixteen tiles, read by `from(row)` and written by `to(row)`.
#[inline(always)]
fn transpose_with<'a, S: Simd, T: ?Sized>(
    simd: S,
    from: impl Fn(usize) -> &'a [f32],
    target: &mut T,
    to: impl Fn(&mut T, usize) -> &mut [f32],
) {
    // AVX2's shuffles across the halves of a vector cost more than half-width ones save.
    if S::f32s::LEN == 8 {
        transpose_by::<S, f32x4<S>, T>(simd, from, target, to);
    } else {
        transpose_by::<S, S::f32s, T>(simd, from, target, to);
    }
}

#[inline(always)]
fn transpose_by<'a, S: Simd, V: SimdBase<S, Element = f32>, T: ?Sized>(
    simd: S,
    from: impl Fn(usize) -> &'a [f32],
    target: &mut T,
    to: impl Fn(&mut T, usize) -> &mut [f32],
) {
    let width = V::LEN;
    for top in (0..LANES).step_by(width) {
        for left in (0..LANES).step_by(width) {
            let mut square = [V::splat(simd, 0.0); LANES];
            for (row, vector) in square.iter_mut().enumerate().take(width) {
                *vector = V::from_slice(simd, &from(top + row)[left..][..width]);
            }
            for _ in 0..width.ilog2() {
                let old = square;
                for row in 0..width / 2 {
                    (square[2 * row], square[2 * row + 1]) =
                        old[row].interleave(old[row + width / 2]);
                }
            }
            for (row, vector) in square.iter().enumerate().take(width) {
                vector.store_slice(&mut to(target, left + row)[top..][..width]);
            }
        }
    }
}

/// Swaps rows and columns.
#[simd]
pub fn transpose<S: Simd>(simd: S, from: &[Tile; LANES], to: &mut [Tile; LANES]) {
    transpose_with(simd, |row| &from[row].0, to, |to, row| &mut to[row].0);
}

/// Turns a row for each signal into a tile for each frame.
#[simd]
pub fn to_frames<S: Simd>(simd: S, rows: &[Row; LANES], frames: &mut [Tile; CELL]) {
    for (index, square) in frames.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        let from = |lane: usize| &rows[lane].0[index * LANES..];
        transpose_with(simd, from, square, |square, frame| &mut square[frame].0);
    }
}

/// Undoes [`to_frames`].
#[simd]
pub fn to_rows<S: Simd>(simd: S, frames: &[Tile; CELL], rows: &mut [Row; LANES]) {
    for (index, square) in frames.as_chunks::<LANES>().0.iter().enumerate() {
        let from = |frame: usize| &square[frame].0[..];
        transpose_with(simd, from, rows, |rows, lane| &mut rows[lane].0[index * LANES..]);
    }
}

/// For each lane, three sections in series and how they change over a cell.
#[derive(Clone, Debug, Default)]
pub struct Cascades {
    /// Each lane's [`Tile::cascade`] at the start of the cell.
    pub from: [Tile; LANES],
    /// The same at its end.
    pub to: [Tile; LANES],
    /// Each lane's memory, which starts as zeros.
    pub state: [Tile; LANES],
}

/// Runs each lane of `frames` through its cascade.
#[simd]
pub fn filter<S: Simd>(simd: S, cascades: &mut Cascades, frames: &mut [Tile; CELL]) {
    /// Coefficients hold for this many frames. At 50 m/s, air's steps are then 85 dB down.
    const HOLD: usize = 16;
    /// State under this is cleared, before it decays into slow subnormal numbers.
    const NEGLIGIBLE: f32 = 1e-20;

    let [mut from, mut to, mut state] = [[Tile::default(); LANES]; 3];
    transpose(simd, &cascades.from, &mut from);
    transpose(simd, &cascades.to, &mut to);
    transpose(simd, &cascades.state, &mut state);
    let (width, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
    for first in (0..LANES).step_by(width) {
        let lanes = first..first + width;
        let mut memory = [zero; 6];
        for (memory, tile) in memory.iter_mut().zip(&state) {
            *memory = S::f32s::from_slice(simd, &tile.0[lanes.clone()]);
        }
        for (index, run) in frames.as_chunks_mut::<HOLD>().0.iter_mut().enumerate() {
            let share = (index as f32 + 0.5) * (HOLD as f32 / CELL as f32);
            let mut coefficients = [zero; 15];
            for (n, coefficient) in coefficients.iter_mut().enumerate() {
                let start = S::f32s::from_slice(simd, &from[n].0[lanes.clone()]);
                let end = S::f32s::from_slice(simd, &to[n].0[lanes.clone()]);
                *coefficient = (end - start).mul_add(share, start);
            }
            for frame in run {
                let mut x = S::f32s::from_slice(simd, &frame.0[lanes.clone()]);
                for section in 0..3 {
                    let [p, q, r, c, d] = coefficients.as_chunks::<5>().0[section];
                    let (s1, s2) = (memory[2 * section], memory[2 * section + 1]);
                    let v = x - s2;
                    x = d.mul_add(v, c.mul_add(s1, s2));
                    memory[2 * section] = q.mul_add(v, p * s1);
                    memory[2 * section + 1] = r.mul_add(v, q.mul_add(s1, s2));
                }
                x.store_slice(&mut frame.0[lanes.clone()]);
            }
        }
        for (memory, tile) in memory.into_iter().zip(&mut state) {
            let kept = memory.abs().simd_lt(NEGLIGIBLE).select(zero, memory);
            kept.store_slice(&mut tile.0[lanes.clone()]);
        }
    }
    transpose(simd, &state, &mut cascades.state);
}

/// Gains from each lane to each of up to sixteen channels: a tile for each lane.
#[derive(Clone, Debug, Default)]
pub struct Ramps {
    /// The gains in the first frame of the cell.
    pub start: [Tile; LANES],
    /// How much they have risen by the first frame of the next.
    pub rise: [Tile; LANES],
}

/// Adds the rows listed in `lanes`, in that order, to each channel at its ramped gain.
#[simd]
pub fn mix<S: Simd>(
    simd: S,
    rows: &[Row; LANES],
    lanes: &[u8],
    gains: &Ramps,
    channels: &mut [Row],
) {
    let per_vector = S::f32s::LEN as f32 / CELL as f32;
    let mut steps = gains.rise;
    for tile in &mut steps {
        for part in tile.0.chunks_exact_mut(S::f32s::LEN) {
            (S::f32s::from_slice(simd, part) * per_vector).store_slice(part);
        }
    }
    let gains = [&gains.start, &steps];
    let (pairs, rest) = channels.as_chunks_mut::<2>();
    for (index, pair) in pairs.iter_mut().enumerate() {
        mix_into(simd, rows, lanes, gains, 2 * index, pair);
    }
    if let [last] = rest {
        mix_into(simd, rows, lanes, gains, 2 * pairs.len(), std::array::from_mut(last));
    }
}

/// Takes the lanes three at a time: with two channels, their gains and steps fill the registers.
#[inline(always)]
fn mix_into<S: Simd, const CHANNELS: usize>(
    simd: S,
    rows: &[Row; LANES],
    mut lanes: &[u8],
    gains: [&[Tile; LANES]; 2],
    first: usize,
    channels: &mut [Row; CHANNELS],
) {
    assert!(first <= LANES - CHANNELS);
    loop {
        lanes = match *lanes {
            [] => return,
            [a] => return mix_some(simd, rows, [a], gains, first, channels),
            // Two twos are quicker than three and one.
            [a, b] | [a, b, _, _] => {
                mix_some(simd, rows, [a, b], gains, first, channels);
                &lanes[2..]
            }
            [a, b, c, ..] => {
                mix_some(simd, rows, [a, b, c], gains, first, channels);
                &lanes[3..]
            }
        };
    }
}

/// The gains stay in registers, and step from one vector to the next by additions, which leaves the
/// multipliers to the sums.
#[inline(always)]
fn mix_some<S: Simd, const SOME: usize, const CHANNELS: usize>(
    simd: S,
    rows: &[Row; LANES],
    lanes: [u8; SOME],
    [starts, steps]: [&[Tile; LANES]; 2],
    first: usize,
    channels: &mut [Row; CHANNELS],
) {
    let (width, lanes) = (S::f32s::LEN, lanes.map(|lane| usize::from(lane) % LANES));
    let elapsed = S::f32s::from_fn(simd, |frame| frame as f32 / width as f32);
    let mut ramps = [[(elapsed, elapsed); CHANNELS]; SOME];
    for (ramps, lane) in ramps.iter_mut().zip(lanes) {
        for (channel, ramp) in (first..).zip(ramps) {
            let step = S::f32s::splat(simd, steps[lane].0[channel]);
            *ramp = (elapsed.mul_add(step, starts[lane].0[channel]), step);
        }
    }
    for vector in 0..CELL / width {
        let (span, mut sums) = (vector * width..(vector + 1) * width, [elapsed; CHANNELS]);
        for (sum, channel) in sums.iter_mut().zip(channels.iter()) {
            *sum = S::f32s::from_slice(simd, &channel.0[span.clone()]);
        }
        for (ramps, lane) in ramps.iter_mut().zip(lanes) {
            let samples = S::f32s::from_slice(simd, &rows[lane].0[span.clone()]);
            for (sum, (gain, step)) in sums.iter_mut().zip(ramps) {
                *sum = samples.mul_add(*gain, *sum);
                *gain += *step;
            }
        }
        for (sum, channel) in sums.iter().zip(channels.iter_mut()) {
            sum.store_slice(&mut channel.0[span.clone()]);
        }
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::random::Random;

    fn rows(random: &mut Random) -> [Row; LANES] {
        std::array::from_fn(|_| Row(random.noise(CELL).try_into().unwrap()))
    }

    #[test]
    fn each_lane_is_filtered_as_if_alone() {
        for level in crate::simd::available() {
            let mut random = Random::new(1);
            let mut draw =
                || Section::new(random.uniform(0.01, 3.0), 1.2, 0.7, random.uniform(0.1, 2.0));
            let sections: [[Section; 3]; LANES] = std::array::from_fn(|_| [draw(), draw(), draw()]);
            let tiles = sections.map(|three| Tile::cascade(&three));
            let mut cascades = Cascades { from: tiles, to: tiles, ..Default::default() };
            let mut states = [[[0.0; 2]; 3]; LANES];
            for _cell in 0..3 {
                let (input, mut output) = (rows(&mut random), [Row::ZERO; LANES]);
                let mut frames = [Tile::default(); CELL];
                dispatch!(level, simd => {
                    to_frames(simd, &input, &mut frames);
                    filter(simd, &mut cascades, &mut frames);
                    to_rows(simd, &frames, &mut output);
                });
                for lane in 0..LANES {
                    for (&x, got) in input[lane].0.iter().zip(output[lane].0) {
                        let steps = sections[lane].iter().zip(&mut states[lane]);
                        let want = steps.fold(x, |x, (section, state)| section.step(state, x));
                        assert!((got - want).abs() < 1e-5);
                    }
                }
            }
        }
    }

    #[test]
    fn mixing_ramps_each_gain_over_the_cell() {
        let mut random = Random::new(2);
        let levels = crate::simd::available().into_iter();
        for (level, count) in levels.flat_map(|level| (0..=LANES).map(move |n| (level, n))) {
            let (input, start, rise) = (rows(&mut random), random.noise(256), random.noise(256));
            let lanes: Vec<u8> = (0..count as u8).map(|n| (7 * n + 1) % 16).collect();
            let tiles = |all: &[f32]| std::array::from_fn(|lane| Tile(all.as_chunks().0[lane]));
            let gains = &Ramps { start: tiles(&start), rise: tiles(&rise) };
            let mut output = [Row([1.0; CELL]); 9];
            dispatch!(level, simd => mix(simd, &input, &lanes, gains, &mut output));
            for (channel, row) in output.iter().enumerate() {
                for (frame, &got) in row.0.iter().enumerate() {
                    let term = |&lane: &u8| {
                        let at = 16 * usize::from(lane) + channel;
                        let gain =
                            f64::from(start[at]) + f64::from(rise[at]) * frame as f64 / 128.0;
                        f64::from(input[usize::from(lane)].0[frame]) * gain
                    };
                    // Rounding errors add in power: this is 2e-6 for three lanes.
                    let bound = 2e-6 * (count as f64 / 3.0).sqrt();
                    let want = 1.0 + lanes.iter().map(term).sum::<f64>();
                    assert!((f64::from(got) - want).abs() <= bound, "{count}: {got} for {want}");
                }
            }
        }
    }
}

//! The loop of a feedback delay network: sixteen lines, their filters, and a lossless matrix.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::damping::Damping;
use crate::effect::Line;
use crate::filter::flush;
use crate::lanes::{self, CELL, LANES, Row, Tile};
use crate::random::Random;
use crate::section::Section;

/// The orthogonal matrix that scatters each line into all sixteen, with equal weights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Matrix {
    /// The Walsh-Hadamard matrix.
    #[default]
    Hadamard,
    /// The Kronecker square of the 4 x 4 Householder reflection. A single 16 x 16 reflection would
    /// leave three quarters of a line's energy in that line.
    Householder,
}

/// One shelf of every line.
#[derive(Clone, Default)]
struct Shelf {
    coefficients: [[Tile; 5]; 2],
    state: [[Tile; 2]; 2],
}

pub struct Network {
    pub lines: [Line; LANES],
    delays: [usize; LANES],
    gains: [f32; LANES],
    /// The sign with which each line takes the input.
    signs: [f32; LANES],
    shelves: Vec<Shelf>,
    matrix: Matrix,
    /// The tangent of half the largest angle by which a pair of lines is turned.
    depth: f32,
    /// For each pair, its oscillator's phase and step, in 2^32 parts of a turn.
    oscillators: [(u32, u32); LANES / 2],
    rows: [Row; LANES],
    frames: [Tile; CELL],
}

impl Network {
    /// Every line can also be read up to `reach` frames back.
    pub fn new(
        delays: [usize; LANES],
        dampings: &[Damping],
        reach: usize,
        (matrix, modulation): (Matrix, f64),
        sample_rate: u32,
        random: &mut Random,
    ) -> Self {
        let acts = |&index: &usize| {
            dampings.iter().any(|damping| damping.shelves[index] != [Section::IDENTITY; 2])
        };
        let shelf = |index: usize| {
            let mut shelf = Shelf::default();
            for (lane, damping) in dampings.iter().enumerate() {
                let tiles = shelf.coefficients.as_flattened_mut().iter_mut();
                let values = damping.shelves[index].iter().flat_map(|section| section.0);
                tiles.zip(values).for_each(|(tile, value)| tile.0[lane] = value);
            }
            shelf
        };
        let shelves = (0..dampings[0].shelves.len()).filter(acts).map(shelf).collect();
        let signs = [(); LANES].map(|()| if random.bits() & 1 == 0 { 1.0 } else { -1.0 });
        let step_a_hertz = 2f64.powi(32) / f64::from(sample_rate);
        Self {
            lines: delays.map(|delay| Line::new(delay.max(reach))),
            delays,
            // The matrix is left unscaled, at 4 times its orthogonal self.
            gains: std::array::from_fn(|lane| (dampings[lane].gain / 4.0) as f32),
            signs,
            shelves,
            matrix,
            depth: (0.5 * modulation) as f32,
            oscillators: [(); LANES / 2]
                .map(|()| (random.bits() as u32, (random.uniform(0.5, 1.5) * step_a_hertz) as u32)),
            rows: [Row::ZERO; LANES],
            frames: [Tile::default(); CELL],
        }
    }

    /// The most frames that one [`run`] may take.
    pub fn stride(&self) -> usize {
        self.delays.into_iter().fold(CELL, usize::min)
    }
}

/// Takes the next frames of input.
#[simd]
pub fn run<S: Simd>(simd: S, network: &mut Network, input: &[f32]) {
    let Network { lines, rows, frames, .. } = network;
    let count = input.len();
    for (lane, row) in rows.iter_mut().enumerate() {
        let (gain, samples) = (network.gains[lane], lines[lane].read(network.delays[lane]));
        row.0.iter_mut().zip(samples).for_each(|(to, from)| *to = gain * from);
    }
    if !network.shelves.is_empty() {
        lanes::to_frames(simd, rows, frames);
        for shelf in &mut network.shelves {
            filter(simd, shelf, &mut frames[..count]);
        }
        lanes::to_rows(simd, frames, rows);
    }
    scatter(simd, network.matrix, rows);
    // Turning the matrix moves the modes as moving the delays would, but loses no energy to
    // interpolation (Schlecht and Habets, 2015).
    if network.depth > 0.0 {
        for ([a, b], (phase, step)) in
            rows.as_chunks_mut().0.iter_mut().zip(&mut network.oscillators)
        {
            for (frame, (a, b)) in a.0.iter_mut().zip(&mut b.0).enumerate() {
                let now = phase.wrapping_add(step.wrapping_mul(frame as u32));
                let half_turns = now as i32 as f32 / 2_147_483_648.0;
                let t = network.depth * 4.0 * half_turns * (1.0 - half_turns.abs());
                let sin_over_t = 2.0 / (1.0 + t * t);
                let (sin, cos) = (t * sin_over_t, sin_over_t - 1.0);
                (*a, *b) = (cos * *a - sin * *b, sin * *a + cos * *b);
            }
            *phase = phase.wrapping_add(step.wrapping_mul(count as u32));
        }
    }
    for ((line, row), sign) in lines.iter_mut().zip(rows).zip(network.signs) {
        row.0.iter_mut().zip(input).for_each(|(x, input)| *x = flush(*x + sign * input));
        line.write(&row.0[..count]);
    }
}

#[inline(always)]
fn filter<S: Simd>(simd: S, shelf: &mut Shelf, frames: &mut [Tile]) {
    let zero = f32x16::splat(simd, 0.0);
    let (mut coefficients, mut state) = ([[zero; 5]; 2], [[zero; 2]; 2]);
    let vectors = coefficients.as_flattened_mut().iter_mut().chain(state.as_flattened_mut());
    for (vector, tile) in
        vectors.zip(shelf.coefficients.as_flattened().iter().chain(shelf.state.as_flattened()))
    {
        *vector = f32x16::from_slice(simd, &tile.0);
    }
    for frame in frames {
        let mut x = f32x16::from_slice(simd, &frame.0);
        for (&[p, q, r, c, d], state) in coefficients.iter().zip(&mut state) {
            let ([s1, s2], v) = (*state, x - state[1]);
            x = d.mul_add(v, c.mul_add(s1, s2));
            *state = [q.mul_add(v, p * s1), r.mul_add(v, q.mul_add(s1, s2))];
        }
        x.store_slice(&mut frame.0);
    }
    for (vector, tile) in state.as_flattened().iter().zip(shelf.state.as_flattened_mut()) {
        vector.store_slice(&mut tile.0);
        tile.0.iter_mut().for_each(|x| *x = flush(*x));
    }
}

/// Multiplies by 4 times the matrix: its 4 x 4 factor across neighbours, then across groups.
#[inline(always)]
fn scatter<S: Simd>(simd: S, matrix: Matrix, rows: &mut [Row; LANES]) {
    for (stride, hop) in [(1, 4), (4, 1)] {
        for group in 0..4 {
            for frame in (0..CELL).step_by(16) {
                let mut four = [f32x16::splat(simd, 0.0); 4];
                for (n, x) in four.iter_mut().enumerate() {
                    *x = f32x16::from_slice(simd, &rows[group * hop + n * stride].0[frame..][..16]);
                }
                let [a, b, c, d] = four;
                let (s, t, u, v) = (a + b, a - b, c + d, c - d);
                four = match matrix {
                    Matrix::Hadamard => [s + u, t + v, s - u, t - v],
                    Matrix::Householder => [t - u, -t - u, v - s, -v - s],
                };
                for (n, x) in four.iter().enumerate() {
                    x.store_slice(&mut rows[group * hop + n * stride].0[frame..][..16]);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;

    #[test]
    fn both_matrices_are_orthogonal_and_mix_evenly() {
        for matrix in [Matrix::Hadamard, Matrix::Householder] {
            let mut rows = [Row::ZERO; LANES];
            (0..LANES).for_each(|n| rows[n].0[n] = 0.25);
            dispatch!(crate::simd::level(), simd => scatter(simd, matrix, &mut rows));
            for (i, j) in (0..LANES * LANES).map(|n| (n / LANES, n % LANES)) {
                let dot: f32 = rows[i].0.iter().zip(rows[j].0).map(|(a, b)| a * b).sum();
                assert_eq!((dot, rows[i].0[j].abs()), (f32::from(i == j), 0.25));
            }
        }
    }
}

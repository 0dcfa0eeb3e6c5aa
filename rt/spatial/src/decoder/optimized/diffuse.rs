//! The errors in a diffuse field's level and interaural coherence. Both follow from the Gram matrix
//! of the harmonics, without a sum over directions.

use nalgebra::{DMatrix, DMatrixView, DMatrixViewMut};

use crate::decoder::problem::{Problem, SILENCE};
use crate::erb::{BANDS, Band};
use crate::harmonics::channels;
use crate::spectra::PARTS;
use crate::tiles::{DB, LANES, gram};

/// The weights of the two errors, against that of the band level in one direction.
const LEVEL: f32 = 0.5;
const COHERENCE: f32 = 1.0;

/// The left and right power, and the real and imaginary part of left times conjugate right.
type Field = [f32; 4];

/// Each part of a [`Field`] is a sum of two signed products of a bin's rows.
const PRODUCTS: [[(usize, usize, f32); 2]; 4] = [
    [(0, 0, 1.0), (2, 2, 1.0)],
    [(1, 1, 1.0), (3, 3, 1.0)],
    [(0, 1, 1.0), (2, 3, 1.0)],
    [(2, 1, 1.0), (0, 3, -1.0)],
];

fn field(product: impl Fn(usize, usize) -> f32) -> Field {
    PRODUCTS.map(|terms| terms.iter().map(|&(a, b, sign)| sign * product(a, b)).sum())
}

/// A band's two powers, and its complex coherence.
fn in_band(band: &Band, bins: &[Field]) -> Field {
    let weighted = || band.weights.iter().zip(&bins[band.first..]);
    let mean = |part: usize| weighted().map(|(weight, bin)| weight * bin[part]).sum::<f32>();
    let (left, right) = (mean(0) + SILENCE, mean(1) + SILENCE);
    [left, right, mean(2) / (left * right).sqrt(), mean(3) / (left * right).sqrt()]
}

/// The diffuse-field part of the loss.
pub struct Diffuse<'a> {
    problem: &'a Problem,
    gram: DMatrix<f32>,
    target: Vec<Field>,
}

impl<'a> Diffuse<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let weights = problem.weights(0.0);
        let at = |direction: usize, row: usize| {
            problem.spectra[direction / LANES][row][direction % LANES]
        };
        let bin = |bin: usize| {
            field(|a, b| {
                let product = |d| at(d, PARTS * bin + a) * at(d, PARTS * bin + b);
                weights.iter().enumerate().map(|(d, &weight)| weight as f32 * product(d)).sum()
            })
        };
        let bins: Vec<Field> = (0..problem.grid.bins).map(bin).collect();
        let target = problem.bands.iter().map(|band| in_band(band, &bins)).collect();
        Self { problem, gram: gram(problem.order, &problem.directions, &weights).cast(), target }
    }

    /// The loss for rows of coefficients. Adds its gradient to `gradient`.
    pub fn evaluate(&self, rows: &[f32], gradient: &mut [f32]) -> f64 {
        let Problem { order, grid, ref bands, .. } = *self.problem;
        let (count, width) = (channels(order), self.problem.width());
        let rows = DMatrixView::from_slice(rows, width, PARTS * grid.bins);
        let rows = rows.rows(0, count);
        let mixed = &self.gram * rows;
        let bin = |bin: usize| {
            field(|a, b| rows.column(PARTS * bin + a).dot(&mixed.column(PARTS * bin + b)))
        };
        let bins: Vec<Field> = (0..grid.bins).map(bin).collect();

        let (level, coherence) = (LEVEL / (2 * BANDS) as f32, COHERENCE / BANDS as f32);
        let (mut loss, mut slopes) = (0.0, vec![[0.0; 4]; grid.bins]);
        for (band, want) in bands.iter().zip(&self.target) {
            let got = in_band(band, &bins);
            let (x, y) = (got[2] - want[2], got[3] - want[3]);
            let distance = (x * x + y * y + 1e-4).sqrt();
            let (x, y) = (coherence * x / distance, coherence * y / distance);
            let root = (got[0] * got[1]).sqrt();
            let mut slope = [0.0, 0.0, x / root, y / root];
            loss += f64::from(coherence * distance);
            for ear in 0..2 {
                let error = DB * (got[ear] / want[ear]).ln();
                let size = error.hypot(0.1);
                loss += f64::from(level * size);
                slope[ear] =
                    (level * DB * error / size - 0.5 * (x * got[2] + y * got[3])) / got[ear];
            }
            for (weight, bin) in band.weights.iter().zip(&mut slopes[band.first..]) {
                bin.iter_mut().zip(slope).for_each(|(sum, slope)| *sum += weight * slope);
            }
        }

        let mut gradient = DMatrixViewMut::from_slice(gradient, width, PARTS * grid.bins);
        let mut gradient = gradient.rows_mut(0, count);
        for (first, slopes) in (0..).step_by(PARTS).zip(slopes) {
            for (terms, slope) in PRODUCTS.iter().zip(slopes) {
                for &(a, b, sign) in terms {
                    gradient.column_mut(first + a).axpy(
                        sign * slope,
                        &mixed.column(first + b),
                        1.0,
                    );
                    gradient.column_mut(first + b).axpy(
                        sign * slope,
                        &mixed.column(first + a),
                        1.0,
                    );
                }
            }
        }
        loss
    }
}

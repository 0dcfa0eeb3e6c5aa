//! The eight octave bands from 125 Hz to 16 kHz, and an equaliser that meets a gain in each.

use crate::section::{Section, warp};

/// The number of bands.
pub const BANDS: usize = 8;

/// The centres of the bands, in Hz.
pub const CENTRES_HZ: [f64; BANDS] = [125., 250., 500., 1_000., 2_000., 4_000., 8_000., 16_000.];

/// The band below a frequency, and the share of the way from its centre to the next, in octaves.
/// Outside the centres, the nearest band holds.
pub fn between(hz: f64) -> (usize, f64) {
    let octaves = (hz / CENTRES_HZ[0]).log2().clamp(0.0, (BANDS - 1) as f64);
    let band = (octaves as usize).min(BANDS - 2);
    (band, octaves - band as f64)
}

/// A value for each band. Between the centres it varies smoothly.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bands(pub [f64; BANDS]);

impl Bands {
    /// The same value in every band.
    pub const fn splat(value: f64) -> Self {
        Self([value; BANDS])
    }

    /// From 1 to 8 values that start at 125 Hz; the last one holds above.
    pub fn from_list(values: &[f64]) -> Option<Self> {
        let last = values.len().checked_sub(1).filter(|&last| last < BANDS)?;
        Some(Self(std::array::from_fn(|band| values[band.min(last)])))
    }

    /// The value, if every band has the same.
    pub fn uniform(&self) -> Option<f64> {
        self.0.iter().all(|&value| value == self.0[0]).then_some(self.0[0])
    }

    /// Applies a function to each band.
    pub fn map(self, function: impl FnMut(f64) -> f64) -> Self {
        Self(self.0.map(function))
    }

    /// Combines each band with the same band of `other`.
    pub fn zip(self, other: Self, mut function: impl FnMut(f64, f64) -> f64) -> Self {
        Self(std::array::from_fn(|band| function(self.0[band], other.0[band])))
    }
}

/// The shelves of an equaliser: one between each two bands.
pub const SHELVES: usize = BANDS - 1;

/// A minimum-phase filter: a gain, and shelves in series.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Equaliser {
    /// The gain at 0 Hz.
    pub gain: f64,
    /// Those above the Nyquist frequency are [`Section::IDENTITY`].
    pub shelves: [Section; SHELVES],
}

/// Designs equalisers at one sample rate, without allocating.
///
/// Each shelf is of second order, at a band edge. They overlap, so their gains come from solving
/// for the levels at all the centres at once. Bands that differ from their neighbours by up to 6 dB,
/// or fall steadily by up to 9 dB each, are met within 0.02 dB. Sharper steps are rounded off,
/// mostly by raising the quieter band.
#[derive(Clone, Debug)]
pub struct EqualiserDesign {
    /// The bands whose centres lie safely under the Nyquist frequency.
    bands: usize,
    edges: [f64; SHELVES],
    /// For each shelf, (centre / edge)^2 of each band, in warped frequency.
    reach: [[f64; BANDS]; SHELVES],
    /// From the log gains of the bands to those of the overall gain and of each shelf.
    inverse: [[f64; BANDS]; BANDS],
}

impl EqualiserDesign {
    /// A band is held at no less than this share of its neighbour: -12 dB.
    const STEEPEST: f64 = 0.25;
    /// The most that one shelf rises or falls, in nepers: 16 dB. Past it, it only gets wider.
    const WIDEST: f64 = 1.85;
    /// Refinement stops at this error, in nepers: 0.01 dB.
    const TOLERANCE: f64 = 1e-3;

    /// Prepares for a sample rate.
    pub fn new(sample_rate: u32) -> Self {
        let bands = CENTRES_HZ.iter().filter(|&&hz| hz < 0.46 * f64::from(sample_rate)).count();
        let centres = CENTRES_HZ.map(|hz| warp(hz, sample_rate));
        let (mut edges, mut reach) = ([0.0; SHELVES], [[0.0; BANDS]; SHELVES]);
        let mut matrix = identity();
        for shelf in 0..bands - 1 {
            edges[shelf] = (centres[shelf] * centres[shelf + 1]).sqrt();
            for band in 0..bands {
                let u = (centres[band] / edges[shelf]).powi(2);
                reach[shelf][band] = u;
                // The share of a small shelf's level that the band gets.
                (matrix[band][0], matrix[band][shelf + 1]) = (1.0, u * (u - 0.5) / quadratic(u));
            }
        }
        Self { bands, edges, reach, inverse: invert(matrix) }
    }

    /// The equaliser whose gain at each centre is the size of that band's value.
    pub fn design(&self, gains: Bands) -> Equaliser {
        let mut sizes = gains.0.map(f64::abs);
        let (up, down) =
            ((1..self.bands).map(|n| (n, n - 1)), (1..self.bands).rev().map(|n| (n - 1, n)));
        for (band, neighbour) in up.chain(down) {
            sizes[band] = sizes[band].max(Self::STEEPEST * sizes[neighbour]);
        }
        let want = sizes.map(|size| size.max(f64::MIN_POSITIVE).ln());
        let (mut levels, mut error, mut roots) = ([0.0; BANDS], want, [1.0; SHELVES]);
        for _ in 0..12 {
            for (level, row) in levels.iter_mut().zip(&self.inverse).take(self.bands) {
                *level += row.iter().zip(&error).map(|(a, b)| a * b).sum::<f64>();
            }
            let mut power = [1.0; BANDS];
            for ((root, level), reach) in roots.iter_mut().zip(&mut levels[1..]).zip(&self.reach) {
                *level = level.clamp(-Self::WIDEST, Self::WIDEST);
                *root = (0.5 * *level).exp();
                for (power, u) in power.iter_mut().zip(reach) {
                    *power *= quadratic(u * *root) / quadratic(u / *root);
                }
            }
            error = std::array::from_fn(|band| want[band] - levels[0] - 0.5 * power[band].ln());
            if error[..self.bands].iter().all(|error| error.abs() < Self::TOLERANCE) {
                break;
            }
        }
        // Where the bands cannot all be met, their total power is.
        let total =
            |of: &dyn Fn(usize) -> f64| (0..self.bands).map(|band| of(band).powi(2)).sum::<f64>();
        let got = total(&|band| sizes[band] * (-error[band]).exp());
        let trim = if got > 0.0 { (total(&|band| sizes[band]) / got).sqrt() } else { 0.0 };
        let shelves = std::array::from_fn(|shelf| match roots[shelf] {
            _ if shelf + 1 >= self.bands => Section::IDENTITY,
            root => Section::new(self.edges[shelf] * root.sqrt(), 1.0, root, root * root),
        });
        Equaliser { gain: trim * levels[0].exp(), shelves }
    }
}

/// |1 + s + s^2|^2 where |s|^2 = u. A damping of 1 keeps neighbouring shelves better apart than
/// Butterworth's does.
fn quadratic(u: f64) -> f64 {
    1.0 - u + u * u
}

fn identity() -> [[f64; BANDS]; BANDS] {
    std::array::from_fn(|row| std::array::from_fn(|column| f64::from(row == column)))
}

/// Gauss-Jordan elimination. The shelves' matrix is nearly triangular, so it needs no pivoting.
fn invert(mut matrix: [[f64; BANDS]; BANDS]) -> [[f64; BANDS]; BANDS] {
    let mut inverse = identity();
    for pivot in 0..BANDS {
        let scale = matrix[pivot][pivot];
        let (left, right) = (matrix[pivot].map(|x| x / scale), inverse[pivot].map(|x| x / scale));
        for row in 0..BANDS {
            let factor = matrix[row][pivot];
            for column in 0..BANDS {
                matrix[row][column] -= factor * left[column];
                inverse[row][column] -= factor * right[column];
            }
        }
        (matrix[pivot], inverse[pivot]) = (left, right);
    }
    inverse
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;
    use crate::section::response_db;
    use crate::units::{db_to_gain, gain_to_db};

    #[test]
    fn a_short_list_holds_its_last_value() {
        assert_eq!(Bands::from_list(&[1.0, 2.0]).unwrap().0, [1., 2., 2., 2., 2., 2., 2., 2.]);
        assert_eq!((Bands::from_list(&[]), Bands::from_list(&[0.0; 9])), (None, None));
    }

    #[test]
    fn the_equaliser_meets_its_bands_and_runs_smoothly_between() {
        let mut random = Random::new(1);
        for rate in [8_000, 16_000, 44_100, 48_000, 192_000] {
            let design = EqualiserDesign::new(rate);
            for case in 0..200 {
                let (mut level, slope) = (0.0, random.uniform(-9.0, 0.0));
                let levels = Bands::default().map(|_| {
                    level += if case % 2 == 0 { random.uniform(-6.0, 6.0) } else { slope };
                    level
                });
                let Equaliser { gain, shelves } = design.design(levels.map(db_to_gain));
                let got = |hz| gain_to_db(gain) + response_db(&shelves, hz, rate);
                for (band, &hz) in CENTRES_HZ[..design.bands].iter().enumerate() {
                    let want = levels.0[band];
                    assert!((got(hz) - want).abs() < 0.02, "{hz} Hz at {rate}: {levels:?}");
                    if band > 0 {
                        let below = levels.0[band - 1];
                        let between = got(hz / 2f64.sqrt());
                        assert!(between < want.max(below) + 1.5 && between > want.min(below) - 1.5);
                    }
                }
            }
        }
    }

    #[test]
    fn silent_bands_give_a_bounded_filter() {
        let design = EqualiserDesign::new(48_000);
        for pattern in 0..256 {
            let gains = Bands(std::array::from_fn(|band| f64::from(pattern >> band & 1)));
            let Equaliser { gain, shelves } = design.design(gains);
            for step in 0..100 {
                let level = response_db(&shelves, 20.0 * 1.074f64.powi(step), 48_000);
                assert!(gain * db_to_gain(level) < 2.0, "{gains:?} at step {step}: {level} {gain}");
            }
        }
    }
}

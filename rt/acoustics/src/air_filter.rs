//! Air absorption as a filter, tabulated by distance.

use nalgebra::{SMatrix, SVector};
use pinna_dsp::lanes::Tile;
use pinna_dsp::section::{Section, warp};

use crate::Air;

/// Entries for each doubling of the distance plus a metre, as a power of two.
const STEP_BITS: u32 = 3;
/// Doublings in the table, which therefore ends at 65 km.
const DOUBLINGS: u32 = 16;
const FREQUENCIES: usize = 56;
/// One cascade serves until the loss at 16 kHz, or the highest frequency, reaches this many dB.
const ONE_CASCADE_DB: f64 = 10.0;

/// For each section, the logarithms of its poles' frequency and damping, and of its zeros'. Every
/// such filter is stable and of minimum phase.
type Shape<const N: usize> = SVector<f64, N>;

/// A minimum-phase filter for each distance, fitted to ISO 9613-1: one cascade of three sections,
/// and for long paths a second.
#[derive(Clone, Debug)]
pub struct AirFilter {
    table: Vec<[Tile; 2]>,
    near: f32,
}

impl AirFilter {
    /// How long the filter rings until it is 100 dB down.
    pub const TAIL_SECONDS: f64 = 0.02;
    /// The end of the table, in metres. Longer paths are filtered as if they were this long.
    pub const FARTHEST: f64 = (1 << DOUBLINGS) as f64 - 1.0;

    /// Fits the table. Each entry starts from the last, so that neighbours can be blended.
    pub fn new(air: &Air, sample_rate: u32) -> Self {
        let top = 0.46 * f64::from(sample_rate);
        let points: [Point; FREQUENCIES] = std::array::from_fn(|n| {
            // Spaced more closely towards the top, where the loss is steep.
            let share = n as f64 / (FREQUENCIES - 1) as f64;
            let hz = 20.0 * (top / 20.0).powf(share * (1.6 - 0.6 * share));
            let weight = if hz > 21_000.0 { 0.1 } else { 1.0 };
            Point { x: warp(hz, sample_rate).powi(2), loss: air.loss_db_per_metre(hz), weight }
        });
        let audible = top.min(22_000.0);
        // Sections whose zeros cancel their poles.
        let idle = |shares: [f64; 3]| {
            let corners = shares.map(|share| warp(share * audible, sample_rate).ln());
            Shape::<12>::from_fn(|n, _| if n % 2 == 0 { corners[n / 4] } else { 0.5 })
        };
        let mut shape = Shape::<24>::zeros();
        shape.fixed_rows_mut::<12>(0).copy_from(&idle([0.03, 0.3, 0.8]));
        shape.fixed_rows_mut::<12>(12).copy_from(&idle([0.01, 0.12, 0.55]));
        let (mut table, mut near) = (Vec::new(), 0.0);
        for entry in 0..=DOUBLINGS << STEP_BITS {
            let metres = f32::from_bits(1f32.to_bits() + (entry << (23 - STEP_BITS))) - 1.0;
            if f64::from(metres) * air.loss_db_per_metre(top.min(16_000.0)) < ONE_CASCADE_DB {
                let first = fit::<12>(&points, f64::from(metres), shape.fixed_rows::<12>(0).into());
                shape.fixed_rows_mut::<12>(0).copy_from(&first);
                near = metres;
            } else {
                shape = fit(&points, f64::from(metres), shape);
            }
            let section = |logs: &[f64; 4]| {
                let [pole, pole_damping, zero, zero_damping] = logs.map(f64::exp);
                let ratio = pole / zero;
                Section::new(pole, pole_damping, zero_damping * ratio, ratio * ratio)
            };
            let sections: Vec<_> = shape.as_slice().as_chunks().0.iter().map(section).collect();
            table.push([Tile::cascade(&sections[..3]), Tile::cascade(&sections[3..])]);
        }
        Self { table, near }
    }

    /// Up to this many metres, the second cascade passes its input unchanged.
    #[inline]
    pub fn near(&self) -> f32 {
        self.near
    }

    /// The first or second [`Tile::cascade`] for a path of that length.
    #[inline(always)]
    pub fn at(&self, metres: f32, cascade: usize) -> Tile {
        // A float's bits are its logarithm, interpolated linearly.
        let unit = 1 << (23 - STEP_BITS);
        let bits = (metres.abs() + 1.0).to_bits() - 1f32.to_bits();
        let bits = (bits as usize).min((self.table.len() - 1) * unit - 1);
        let (entry, share) = (bits / unit, (bits % unit) as f32 / unit as f32);
        let (near, far) = (&self.table[entry][cascade].0, &self.table[entry + 1][cascade].0);
        Tile(std::array::from_fn(|n| near[n] + share * (far[n] - near[n])))
    }
}

struct Point {
    /// The square of the warped frequency.
    x: f64,
    /// In dB a metre.
    loss: f64,
    weight: f64,
}

/// Losses are compared through this curve, given with its slope. It flattens, since an error
/// matters less the less is left of the sound.
fn compress(loss_db: f64) -> (f64, f64) {
    const KNEE_DB: f64 = 30.0;
    let slope = (-loss_db / KNEE_DB).exp();
    (-KNEE_DB * slope, slope)
}

/// Gauss-Newton steps, shortened until they help, and held near `start`.
fn fit<const N: usize>(points: &[Point; FREQUENCIES], metres: f64, start: Shape<N>) -> Shape<N> {
    /// The error in dB that is worth changing a logarithm by 1 from the last entry.
    const STIFFNESS: f64 = 0.5;
    let targets = points.each_ref().map(|point| compress(metres * point.loss).0);
    let linearise = |shape: &Shape<N>| {
        let squares = shape.map(|log| (2.0 * log).exp());
        let mut errors = SVector::<f64, FREQUENCIES>::zeros();
        let mut slopes = SMatrix::<f64, N, FREQUENCIES>::zeros();
        for (index, point) in points.iter().enumerate() {
            let (mut power_loss, mut gradient) = (1.0, Shape::<N>::zeros());
            for pair in 0..N / 2 {
                // |1 + k s + s^2|^2 = (1 - u)^2 + k^2 u, with u = |s|^2.
                let (u, k2) = (point.x / squares[2 * pair], squares[2 * pair + 1]);
                let power = (1.0 - u) * (1.0 - u) + k2 * u;
                let sign = if pair % 2 == 0 { 1.0 } else { -1.0 };
                power_loss *= if pair % 2 == 0 { power } else { power.recip() };
                gradient[2 * pair] = sign * 2.0 * u * (2.0 * (1.0 - u) - k2) / power;
                gradient[2 * pair + 1] = sign * 2.0 * u * k2 / power;
            }
            let db = 10.0 / std::f64::consts::LN_10;
            let (value, slope) = compress(db * f64::ln(power_loss));
            errors[index] = point.weight * (value - targets[index]);
            slopes.set_column(index, &(gradient * (point.weight * slope * db)));
        }
        let pull = (shape - start) * STIFFNESS.powi(2);
        let cost = errors.norm_squared() + pull.dot(&(shape - start));
        (cost, slopes, slopes * errors + pull)
    };
    let (mut shape, mut state) = (start, linearise(&start));
    for _ in 0..6 {
        let (cost, slopes, gradient) = state;
        let curvature = slopes * slopes.transpose() + SMatrix::identity() * STIFFNESS.powi(2);
        let Some(step) = curvature.cholesky().map(|factor| factor.solve(&gradient)) else { break };
        let mut trials =
            (0..6).map(|n| shape - step / f64::from(1 << n)).map(|to| (to, linearise(&to)));
        let Some(better) = trials.find(|(_, trial)| trial.0 < cost) else { break };
        (shape, state) = better;
        if state.0 > 0.98 * cost {
            break;
        }
    }
    shape
}

#[cfg(test)]
mod tests {
    use pinna_dsp::random::Random;
    use pinna_dsp::section::response_db;

    use super::*;

    #[test]
    fn the_filter_follows_iso_9613_in_any_air() {
        let mut random = Random::new(1);
        // The worst errors in dB where the loss is under 3, 20 and 40 dB; and where it is more, the
        // worst shortfall from it or from 60 dB.
        let mut worst = [0.0f64; 4];
        for case in 0..120 {
            let rate = [8_000, 16_000, 44_100, 48_000, 96_000, 192_000][case % 6];
            let air = Air::new(random.uniform(-50.0, 60.0), random.uniform(0.0, 100.0)).unwrap();
            let filter = AirFilter::new(&air, rate);

            for _ in 0..40 {
                let metres = 10f64.powf(random.uniform(-1.0, 3.7));
                let sections = [0, 1].map(|n| filter.at(metres as f32, n).sections()).concat();
                let highest = f64::min(20_000.0, 0.45 * f64::from(rate));
                for hz in (0..75).map(|n| 20.0 * 1.1f64.powi(n)).filter(|&hz| hz < highest) {
                    let want = metres * air.loss_db_per_metre(hz);
                    let got = -response_db(&sections, hz, rate);
                    let (class, error) = match want {
                        ..3.0 => (0, (got - want).abs()),
                        ..20.0 => (1, (got - want).abs()),
                        ..40.0 => (2, (got - want).abs()),
                        _ => (3, want.min(60.0) - got),
                    };

                    worst[class] = worst[class].max(error);
                }
            }
        }
        let bounds = [0.15, 0.3, 0.7, 2.0];
        assert!(worst.iter().zip(bounds).all(|(&worst, bound)| worst < bound), "{worst:.2?}");
    }
}

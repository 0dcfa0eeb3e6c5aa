//! Real spherical harmonics in AmbiX's convention: ACN order, SN3D gains and no Condon-Shortley
//! sign, so channel 0 is 1 and channels 1 to 3 are the direction's y, z and x.

use std::ops::{Add, Mul, Sub};

use glam::DVec3;

/// The highest ambisonic order.
pub const MAX_ORDER: usize = 7;

/// The number of channels of an order.
pub const fn channels(order: usize) -> usize {
    (order + 1) * (order + 1)
}

/// The order that a channel belongs to.
pub const fn order_of(channel: usize) -> usize {
    channel.isqrt()
}

/// The harmonics of a unit vector, up to any order.
pub fn sn3d(order: usize, direction: DVec3) -> Vec<f64> {
    let mut gains = vec![0.0; channels(order)];
    Harmonics::new(order).evaluate(direction.to_array(), |x| x, |acn, gain| gains[acn] = gain);
    gains
}

/// The constants of the recurrences for one order, for evaluating many directions.
#[derive(Clone, Debug)]
pub struct Harmonics {
    order: usize,
    /// For each m, and each n from m up, `[a, b]` in `P(n) = a z P(n - 1) - b P(n - 2)`; where
    /// n = m, `a` is P(m) itself. P is the normalised Legendre function over sin^m.
    steps: Vec<[f64; 2]>,
}

impl Harmonics {
    /// Prepares an order.
    pub fn new(order: usize) -> Self {
        let mut steps = Vec::new();
        let mut sectoral = 1.0;
        for m in 0..=order {
            if m > 1 {
                sectoral *= (1.0 - 0.5 / m as f64).sqrt();
            }
            steps.push([sectoral, 0.0]);
            let root = |n: usize| ((n * n - m * m) as f64).sqrt();
            let step = |n: usize| [(2 * n - 1) as f64 / root(n), root(n - 1) / root(n)];
            steps.extend((m + 1..=order).map(step));
        }
        Self { order, steps }
    }

    /// Calls `put` with each channel and its gain for a unit vector. `T` is a number, or a SIMD
    /// vector of one direction in each lane; `constant` makes one.
    #[inline(always)]
    pub fn evaluate<T>(
        &self,
        [x, y, z]: [T; 3],
        constant: impl Fn(f64) -> T,
        mut put: impl FnMut(usize, T),
    ) where
        T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>,
    {
        // The real and imaginary parts of (x + iy)^m.
        let (mut cos, mut sin) = (constant(1.0), constant(0.0));
        let mut steps = self.steps.iter();
        for m in 0..=self.order {
            let (mut last, mut before) = (constant(0.0), constant(0.0));
            for (n, &[a, b]) in (m..=self.order).zip(steps.by_ref()) {
                let legendre = if n == m {
                    constant(a)
                } else {
                    constant(a) * z * last - constant(b) * before
                };
                (last, before) = (legendre, last);
                put(n * n + n + m, legendre * cos);
                if m > 0 {
                    put(n * n + n - m, legendre * sin);
                }
            }
            (cos, sin) = (cos * x - sin * y, sin * x + cos * y);
        }
    }
}

#[cfg(test)]
mod tests {
    use pinna_dsp::random::Random;

    use super::*;

    fn direction(random: &mut Random) -> DVec3 {
        DVec3::from_array([(); 3].map(|()| random.normal())).normalize()
    }

    #[test]
    fn the_first_orders_are_the_ambix_polynomials() {
        let u = direction(&mut Random::new(1));
        let (DVec3 { x, y, z }, r3) = (u, 3f64.sqrt());
        let second = [r3 * x * y, r3 * y * z, 1.5 * z * z - 0.5, r3 * x * z];
        let want = [1.0, y, z, x].into_iter().chain(second);
        let want =
            want.chain([r3 / 2.0 * (x * x - y * y), 0.625f64.sqrt() * y * (3.0 * x * x - y * y)]);
        for (got, want) in sn3d(3, u).into_iter().zip(want) {
            assert!((got - want).abs() < 1e-14);
        }
    }

    #[test]
    fn every_order_obeys_the_addition_theorem() {
        let mut random = Random::new(2);
        for _ in 0..50 {
            let (u, v) = (direction(&mut random), direction(&mut random));
            let (a, b) = (sn3d(20, u), sn3d(20, v));
            let (mut legendre, mut before) = (1.0, 0.0);
            for n in 0..=20 {
                let sum: f64 = (n * n..channels(n)).map(|acn| a[acn] * b[acn]).sum();
                assert!((sum - legendre).abs() < 1e-12, "order {n}");
                let n = n as f64;
                let next = ((2.0 * n + 1.0) * u.dot(v) * legendre - n * before) / (n + 1.0);
                (legendre, before) = (next, legendre);
            }
        }
    }
}

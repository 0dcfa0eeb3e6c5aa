//! Sums over slices of any length, in the widest vectors that the CPU has.
//!
//! They neither fuse nor reorder their steps, so every CPU gives the same result.

use fearless_simd::{dispatch, f32x16, prelude::*};

use crate::simd;

const WIDTH: usize = 16;

/// The sum of the products of two slices of one length.
#[inline]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    dispatch!(simd::level(), simd => dot_with(simd, a, b))
}

/// [`dot`], inside a function that is compiled for `S`.
#[inline(always)]
pub(crate) fn dot_with<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<WIDTH>(), b.as_chunks::<WIDTH>());
    let mut sums = f32x16::splat(simd, 0.0);
    for (a, b) in a.iter().zip(b) {
        sums += f32x16::from_slice(simd, a) * f32x16::from_slice(simd, b);
    }
    let (low, high) = sums.split();
    let (low, high) = (low + high).split();
    let four = low + high;
    let rest: f32 = a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum();
    (four[0] + four[2]) + (four[1] + four[3]) + rest
}

/// Adds `gain` times each value to a sum.
#[inline]
pub fn add_scaled(sums: &mut [f32], gain: f32, values: &[f32]) {
    dispatch!(simd::level(), _ => {
        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += gain * value);
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    #[test]
    fn a_dot_product_is_exact_to_rounding_and_the_same_on_every_cpu() {
        let mut random = Random::new(1);
        for length in [0, 1, 15, 16, 17, 100, 1_000] {
            let (a, b) = (random.noise(length), random.noise(length));
            let want: f64 = a.iter().zip(&b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
            assert!((f64::from(dot(&a, &b)) - want).abs() <= 1e-7 * length as f64);
            for level in simd::available() {
                assert_eq!(dispatch!(level, simd => dot_with(simd, &a, &b)), dot(&a, &b));
            }
        }
    }
}

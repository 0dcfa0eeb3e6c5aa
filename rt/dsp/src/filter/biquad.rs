//! The biquad in transposed direct form II.

use super::Prototype;

/// `(b0 + b1/z + b2/z^2) / (1 + a1/z + a2/z^2)`. It runs in `f64`: in `f32`, rounding would move
/// low poles audibly.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Biquad {
    /// `[b0, b1, b2]`.
    pub numerator: [f64; 3],
    /// `[a1, a2]`.
    pub denominator: [f64; 2],
}

impl Biquad {
    /// The bilinear transform of a prototype.
    pub fn new(&Prototype { g, k, numerator }: &Prototype) -> Self {
        let transform = |[c0, c1, c2]: [f64; 3]| {
            let (c0, c1) = (c0 * g * g, c1 * g);
            [c0 + c1 + c2, 2.0 * (c0 - c2), c0 - c1 + c2]
        };
        let [a0, a1, a2] = transform([1.0, k, 1.0]);
        Self { numerator: transform(numerator).map(|b| b / a0), denominator: [a1 / a0, a2 / a0] }
    }

    /// Filters one sample. The state starts as zeros.
    #[inline(always)]
    pub fn step(&self, [s1, s2]: &mut [f64; 2], x: f64) -> f64 {
        let Self { numerator: [b0, b1, b2], denominator: [a1, a2] } = *self;
        let y = b0 * x + *s1;
        (*s1, *s2) = (b1 * x + *s2 - a1 * y, b2 * x - a2 * y);
        y
    }
}

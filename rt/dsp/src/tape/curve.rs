//! The way that the reading head takes through a cell.

use super::OVERSAMPLING;
use crate::lanes::CELL;

/// Where the reading head is at the two ends of a cell, in frames of the signal, and its speed
/// there, in frames of the signal for each frame of output. A cubic joins them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sweep {
    /// At the first frame of this cell and of the next.
    pub position: [f64; 2],
    /// At the same two frames.
    pub speed: [f64; 2],
}

impl Sweep {
    /// The place on the tape at each frame of the cell, and the highest speed.
    #[inline(always)]
    pub(super) fn curve(self) -> (Cubic, f64) {
        let (Self { position: [start, end], speed: [first, last] }, n) = (self, 1.0 / CELL as f64);
        let mean = (end - start) * n;
        let curve = [
            start,
            first,
            (3.0 * mean - 2.0 * first - last) * n,
            (first + last - 2.0 * mean) * n * n,
        ];
        let speed = mean.abs().max(first.abs()).max(last.abs());
        (Cubic(curve.map(|term| term * OVERSAMPLING as f64)), speed)
    }
}

/// A cubic, lowest power first.
#[derive(Clone, Copy)]
pub struct Cubic(pub [f64; 4]);

impl Cubic {
    /// The same curve as a function of `n`, where `x = origin + scale * n`.
    #[inline(always)]
    pub fn shifted(self, origin: f64, scale: f64) -> Self {
        let ([a, b, c, d], x) = (self.0, origin);
        Self([
            a + x * (b + x * (c + x * d)),
            (b + x * (2.0 * c + 3.0 * x * d)) * scale,
            (c + 3.0 * x * d) * scale * scale,
            d * scale * scale * scale,
        ])
    }

    /// Bounds on the curve's rise from 0 to `n`: those of its Bezier control points.
    #[inline(always)]
    pub fn hull(self, n: f64) -> (f64, f64) {
        let ([_, b, c, d], third) = (self.0, n * (1.0 / 3.0));
        let points = [b * third, (2.0 * b + c * n) * third, n * (b + n * (c + n * d))];
        points.iter().fold((0.0, 0.0), |(low, high), &x| {
            (if x < low { x } else { low }, if x > high { x } else { high })
        })
    }
}

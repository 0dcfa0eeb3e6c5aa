//! The state-variable filter by the topology-preserving transform (Zavalishin; Simper).

use super::Prototype;
use crate::section::Section;

/// A [`Section`] with any gain at 0 Hz. It stays bounded however fast its coefficients change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StateVariable {
    /// The prototype with a `b0` of 1, which moves the state on.
    section: Section,
    /// The weights of `s1`, `s2` and `v` in the output.
    weights: [f32; 3],
}

impl StateVariable {
    /// The bilinear transform of a prototype.
    pub fn new(&Prototype { g, k, numerator: [b0, b1, b2] }: &Prototype) -> Self {
        let section = Section::new(g, k, b1, b2);
        // The low-pass output is s2 + (q s1 + r v) / 2.
        let ([_, q, r, c, d], extra) = (section.0.map(f64::from), (b0 - 1.0) / 2.0);
        Self { section, weights: [c + extra * q, b0, d + extra * r].map(|weight| weight as f32) }
    }

    /// Filters one sample. The state starts as zeros.
    #[inline(always)]
    pub fn step(&self, state: &mut [f32; 2], x: f32) -> f32 {
        let ([s1, s2], [band, low, direct]) = (*state, self.weights);
        self.section.step(state, x);
        low * s2 + band * s1 + direct * (x - s2)
    }
}

//! Second-order filter sections with unit gain at 0 Hz, in the form that runs in lanes.

/// The coefficients `[p, q, r, c, d]` of a trapezoidal state-variable filter, with `v = x - s2`:
///
/// ```text
/// y = s2 + c s1 + d v;   s2 += q s1 + r v;   s1 = p s1 + q v
/// ```
///
/// Unlike a biquad it stays accurate in `f32` at low frequencies. Its state update never gains
/// energy, nor does a blend of two, so coefficients may be interpolated freely.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Section(pub [f32; 5]);

impl Section {
    /// Passes its input unchanged.
    pub const IDENTITY: Self = Self([0.0, 0.0, 0.0, 0.0, 1.0]);

    /// The bilinear transform of `(1 + b1 s + b2 s^2) / (1 + k s + s^2)`, where `s` is 1 at the
    /// frequency whose [`warp`] is `g`.
    pub fn new(g: f64, k: f64, b1: f64, b2: f64) -> Self {
        let a1 = 1.0 / (1.0 + g * (g + k));
        let (a2, a3) = (g * a1, g * g * a1);
        let (c, d) = (a2 + b1 * a1 - b2 * (k * a1 + a2), a3 + b1 * a2 + b2 * a1);
        Self([2.0 * a1 - 1.0, 2.0 * a2, 2.0 * a3, c, d].map(|value| value as f32))
    }

    /// Filters one sample.
    #[inline]
    pub fn step(&self, [s1, s2]: &mut [f32; 2], x: f32) -> f32 {
        let ([p, q, r, c, d], v) = (self.0, x - *s2);
        let y = *s2 + c * *s1 + d * v;
        (*s1, *s2) = (p * *s1 + q * v, *s2 + q * *s1 + r * v);
        y
    }
}

/// The analogue frequency that the bilinear transform maps to `hz`: tan(pi hz / rate).
pub fn warp(hz: f64, sample_rate: u32) -> f64 {
    (std::f64::consts::PI * hz / f64::from(sample_rate)).tan()
}

/// The gain in dB at `hz` of sections in series, from their coefficients as they are stored.
pub fn response_db(sections: &[Section], hz: f64, sample_rate: u32) -> f64 {
    use rustfft::num_complex::Complex64;
    let z = Complex64::cis(std::f64::consts::TAU * hz / f64::from(sample_rate));
    let gain = |section: &Section| {
        let [p, q, r, c, d] = section.0.map(f64::from);
        // With v = 1, s1 and s2 follow from their updates, and x = v + s2.
        let s1 = q / (z - p);
        let s2 = (q * s1 + r) / (z - 1.0);
        ((s2 + c * s1 + d) / (s2 + 1.0)).norm()
    };
    crate::units::gain_to_db(sections.iter().map(gain).product())
}

#[cfg(test)]
mod tests {
    use rustfft::num_complex::Complex64;

    use super::*;

    #[test]
    fn a_section_has_the_response_of_its_prototype() {
        let (g, k, b1, b2) = (warp(900.0, 48_000), 0.9, 1.7, 0.3);
        let (section, mut state) = (Section::new(g, k, b1, b2), [0.0; 2]);
        let taps: Vec<f32> =
            (0..2_000).map(|n| section.step(&mut state, f32::from(n == 0))).collect();
        for hz in [20.0, 900.0, 15_000.0] {
            let s = Complex64::new(0.0, warp(hz, 48_000) / g);
            let want = (1.0 + b1 * s + b2 * s * s) / (1.0 + k * s + s * s);
            let turn = |n: usize| Complex64::cis(-std::f64::consts::TAU * hz * n as f64 / 48e3);
            let got: Complex64 =
                taps.iter().enumerate().map(|(n, &x)| f64::from(x) * turn(n)).sum();
            assert!((got - want).norm() < 1e-5, "{hz} Hz");
            assert!(
                (response_db(&[section], hz, 48_000) - 20.0 * want.norm().log10()).abs() < 1e-4
            );
        }
    }
}

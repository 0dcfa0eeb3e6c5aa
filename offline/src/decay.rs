//! Decay times by Schroeder's backward integration, and the band filters that go before it.
//!
//! These take a response as it is: noise at its end must be dealt with first.

use std::f64::consts::PI;

use pinna_dsp::Block;
use pinna_dsp::filter::{Biquad, Prototype};
use pinna_dsp::section::warp;
use pinna_dsp::units::power_to_db;
use realfft::num_complex::Complex64;

/// A Butterworth band-pass, 3 dB down at its edges.
#[derive(Clone, Debug)]
pub struct BandFilter {
    sections: Vec<Biquad>,
}

impl BandFilter {
    /// A band that many octaves wide, from a low-pass of fourth order. There is none if its upper
    /// edge is not below the Nyquist frequency.
    pub fn new(centre_hz: f64, octaves: f64, sample_rate: u32) -> Option<Self> {
        let [low, high] = [-0.5, 0.5].map(|side: f64| centre_hz * (side * octaves).exp2());
        if !(0.0 < low && low < high && high < 0.5 * f64::from(sample_rate)) {
            return None;
        }
        let (low, high) = (warp(low, sample_rate), warp(high, sample_rate));
        // Each conjugate pair of the low-pass's poles becomes two pairs.
        let poles = [5.0, 7.0].into_iter().flat_map(|eighths| {
            let half = Complex64::from_polar((high - low) / 2.0, eighths * PI / 8.0);
            let root = (half * half - low * high).sqrt();
            [half + root, half - root]
        });
        let section = |pole: Complex64| {
            let g = pole.norm();
            let numerator = [0.0, (high - low) / g, 0.0];
            Biquad::new(&Prototype { g, k: -2.0 * pole.re / g, numerator })
        };
        Some(Self { sections: poles.map(section).collect() })
    }

    /// The band's part of a signal.
    pub fn apply(&self, samples: impl IntoIterator<Item = f32>) -> Vec<f64> {
        let mut states = vec![[0.0; 2]; self.sections.len()];
        let step = |sample: f32| {
            // The offset, 2,000 dB down and far from any band, keeps silence from going subnormal.
            let steps = self.sections.iter().zip(&mut states);
            steps.fold(f64::from(sample), |x, (section, state)| section.step(state, x + 1e-100))
        };
        samples.into_iter().map(step).collect()
    }

    /// The band's energy in each frame, summed over the channels.
    pub fn energy(&self, response: Block<'_>) -> Vec<f64> {
        let mut energy = vec![0.0; response.frames()];
        for channel in response.iter() {
            let band = self.apply(channel.iter().copied());
            energy.iter_mut().zip(band).for_each(|(sum, x)| *sum += x * x);
        }
        energy
    }
}

/// The energy that is still to come at each frame, in dB below the whole (Schroeder, 1965).
#[derive(Clone, Debug, PartialEq)]
pub struct DecayCurve {
    levels_db: Vec<f64>,
    sample_rate: u32,
}

impl DecayCurve {
    /// From the energy in each frame.
    pub fn new(mut energy: Vec<f64>, sample_rate: u32) -> Self {
        let mut total = 0.0;
        for value in energy.iter_mut().rev() {
            total += *value;
            *value = total;
        }
        energy.iter_mut().for_each(|value| *value = power_to_db(*value / total));
        Self { levels_db: energy, sample_rate }
    }

    /// The level at each frame.
    pub fn levels_db(&self) -> &[f64] {
        &self.levels_db
    }

    /// The seconds in which the least-squares line between two levels falls by 60 dB. There is
    /// none if the curve does not pass through both.
    pub fn time(&self, from_db: f64, to_db: f64) -> Option<f64> {
        let first_below = |db: f64| self.levels_db.iter().position(|&level| level < db);
        let part = self.levels_db.get(first_below(from_db)?..first_below(to_db)?)?;
        let (count, middle) = (part.len() as f64, (part.len() as f64 - 1.0) / 2.0);
        let moment: f64 = part.iter().enumerate().map(|(n, db)| (n as f64 - middle) * db).sum();
        let db_a_frame = 12.0 * moment / (count * (count * count - 1.0));
        (db_a_frame < 0.0).then(|| -60.0 / (db_a_frame * f64::from(self.sample_rate)))
    }

    /// T30 of ISO 3382: the time between -5 and -35 dB.
    pub fn t30(&self) -> Option<f64> {
        self.time(-5.0, -35.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_band_is_butterworths() {
        for (centre, octaves) in [(63.0, 1.0), (1_000.0, 1.0 / 3.0), (16_000.0, 1.0)] {
            let filter = BandFilter::new(centre, octaves, 48_000).unwrap();
            let taps = filter.apply((0..48_000).map(|n| f32::from(n == 0)));
            let warped = |octaves: f64| (PI * centre * octaves.exp2() / 48e3).tan();
            let (low, high) = (warped(-octaves / 2.0), warped(octaves / 2.0));
            for place in [-2.0, -0.5, -0.1, 0.0, 0.5].map(|place| place * octaves) {
                let turn = Complex64::cis(-2.0 * PI * centre * place.exp2() / 48e3);
                let got = taps.iter().rev().fold(Complex64::default(), |sum, x| sum * turn + x);
                let x = (warped(place) - low * high / warped(place)) / (high - low);
                assert!((got.norm_sqr() * (1.0 + x.powi(8)) - 1.0).abs() < 1e-6, "{centre} Hz");
            }
        }
        assert!(BandFilter::new(16_000.0, 1.0, 44_100).is_none());
    }

    #[test]
    fn an_exponential_has_its_time_and_silence_has_none() {
        let energy = (0..24_000).map(|n| 1e-6f64.powf(f64::from(n) / (0.7 * 8e3))).collect();
        assert!((DecayCurve::new(energy, 8_000).t30().unwrap() - 0.7).abs() < 1e-9);
        for energy in [vec![], vec![0.0; 9], vec![1.0, 0.0, 0.0], vec![1.0; 100]] {
            assert_eq!(DecayCurve::new(energy, 8_000).t30(), None);
        }
    }
}

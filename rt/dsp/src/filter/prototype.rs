//! The analogue filters that the digital ones are made from.

use crate::section::warp;
use crate::units::db_to_gain;

/// The shape of a filter's response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Passes what is below the cutoff.
    Lowpass,
    /// Passes what is above the cutoff.
    Highpass,
    /// Passes a band, with a gain of 1 at its centre.
    Bandpass,
    /// Removes a band.
    Notch,
    /// Changes only the phase.
    Allpass,
    /// Applies the gain to a band.
    Peaking,
    /// Applies the gain below the cutoff, and half of it in dB at the cutoff.
    LowShelf,
    /// Applies the gain above the cutoff, and half of it in dB at the cutoff.
    HighShelf,
}

/// `(b0 + b1 s + b2 s^2) / (1 + k s + s^2)`, where `s` is 1 at the frequency whose [`warp`] is `g`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prototype {
    /// The warped frequency of the poles.
    pub g: f64,
    /// The damping of the poles: 1 / Q.
    pub k: f64,
    /// `[b0, b1, b2]`.
    pub numerator: [f64; 3],
}

impl Prototype {
    /// A filter of the Audio EQ Cookbook. Only the peak and the shelves use `gain_db`.
    pub fn second_order(mode: Mode, hz: f64, q: f64, gain_db: f64, sample_rate: u32) -> Self {
        let (g, k, a) = (warp(hz, sample_rate), q.recip(), db_to_gain(gain_db / 2.0));
        let (g, k, numerator) = match mode {
            Mode::Lowpass => (g, k, [1.0, 0.0, 0.0]),
            Mode::Highpass => (g, k, [0.0, 0.0, 1.0]),
            Mode::Bandpass => (g, k, [0.0, k, 0.0]),
            Mode::Notch => (g, k, [1.0, 0.0, 1.0]),
            Mode::Allpass => (g, k, [1.0, -k, 1.0]),
            Mode::Peaking => (g, k / a, [1.0, k * a, 1.0]),
            Mode::LowShelf => (g / a.sqrt(), k, [a * a, k * a, 1.0]),
            Mode::HighShelf => (g * a.sqrt(), k, [1.0, k * a, a * a]),
        };
        Self { g, k, numerator }
    }

    /// A one-pole filter, written with its pole twice and a zero that cancels one. One pole makes
    /// no band-pass, notch or peak.
    pub fn first_order(mode: Mode, hz: f64, gain_db: f64, sample_rate: u32) -> Option<Self> {
        let (g, a) = (warp(hz, sample_rate), db_to_gain(gain_db / 2.0));
        let (g, low, high) = match mode {
            Mode::Lowpass => (g, 1.0, 0.0),
            Mode::Highpass => (g, 0.0, 1.0),
            Mode::Allpass => (g, 1.0, -1.0),
            Mode::LowShelf => (g / a, a * a, 1.0),
            Mode::HighShelf => (g * a, 1.0, a * a),
            Mode::Bandpass | Mode::Notch | Mode::Peaking => return None,
        };
        Some(Self { g, k: 2.0, numerator: [low, low + high, high] })
    }

    /// The frames in which its slower pole falls by `db`.
    pub fn decay_frames(&self, db: f64) -> usize {
        let [a1, a2] = super::Biquad::new(self).denominator;
        let discriminant = a1 * a1 - 4.0 * a2;
        let radius =
            if discriminant < 0.0 { a2.sqrt() } else { (a1.abs() + discriminant.sqrt()) / 2.0 };
        2 + (db_to_gain(-db).ln() / radius.ln()).ceil() as usize
    }
}

//! The spectra that the design works on, and their third-octave bands.

use std::f64::consts::{PI, TAU};
use std::ops::Range;

use pinna_dsp::vector::dot;
use realfft::num_complex::{Complex32, Complex64};

use super::MAX_DELAY_S;

/// Responses are kept whole up to this share of the lower sample rate, as the engine's reader is
/// flat to there. Above, they fade out, so that a fractional delay rings only briefly.
const KEPT: f64 = 0.46;
/// That ringing is 70 dB down after this many frames of the lower rate.
const RINGING: f64 = 48.0;

/// A spectrum is a list of `f32`: the real and the imaginary part of each bin in turn.
pub struct Thirds {
    /// The head's sample rate, and the length of the transform.
    pub rate: f64,
    pub size: usize,
    /// The frames that a shifted response rings for, and how far from the usual one it may shift.
    pub ringing: usize,
    pub leeway: f64,
    /// The gain of each bin that is kept.
    pub taper: Vec<f32>,
    /// The values of each band: all under 178 Hz, the thirds from 200 Hz to 16 kHz, and the rest.
    pub bands: Vec<Range<usize>>,
    /// The values of half octaves a semitone apart, from 2 to 17 kHz. Without a bound on these, a
    /// third's energy could sit at the wrong end of it.
    pub sliding: Vec<Range<usize>>,
    /// Where each band really starts, in bins.
    edges: Vec<f64>,
}

impl Thirds {
    pub fn new(head_rate: u32, taps: usize, sample_rate: u32) -> Self {
        let (rate, lower) = (f64::from(head_rate), f64::from(head_rate.min(sample_rate)));
        let ringing = (RINGING * rate / lower).ceil() as usize;
        let leeway = (taps as f64 / 4.0 + MAX_DELAY_S * rate).ceil();
        let size = (taps + 2 * (ringing + leeway as usize + 1)).next_multiple_of(128);
        let bin = |hz: f64| hz / rate * size as f64;
        let gain = |bin: usize| {
            let past = (bin as f64 / size as f64 * rate / lower - KEPT) / (0.5 - KEPT);
            (0.5 + 0.5 * (PI * past.clamp(0.0, 1.0)).cos()) as f32
        };
        let taper: Vec<f32> = (0..bin(0.5 * lower).ceil() as usize).map(gain).collect();
        let thirds = (-7..=13).map(|third| 1e3 * ((f64::from(third) - 0.5) / 3.0).exp2());
        let inner = thirds.filter(|&hz| hz < KEPT * lower).map(bin);
        let mut edges: Vec<f64> =
            [0.0].into_iter().chain(inner).chain([bin(0.5 * lower)]).collect();
        edges.dedup_by_key(|edge| edge.ceil());
        let value = |edge: f64| 2 * edge.ceil() as usize;
        let bands = edges.windows(2).map(|edge| value(edge[0])..value(edge[1])).collect();
        let semitone = |step: i32| 2e3 * (f64::from(step) / 12.0).exp2();
        let sliding = (0..32).map(|step| [step, step + 6].map(semitone));
        let sliding = sliding.filter(|&[_, high]| high < KEPT * lower);
        let sliding = sliding.map(|[low, high]| value(bin(low))..value(bin(high))).collect();
        Self { rate, size, ringing, leeway, taper, bands, sliding, edges }
    }

    /// The number of values in a spectrum.
    pub fn len(&self) -> usize {
        2 * self.taper.len()
    }

    /// The frequency of a value.
    pub fn hz(&self, index: usize) -> f64 {
        (index / 2) as f64 * self.rate / self.size as f64
    }

    /// The energy in each band.
    pub fn energies<'a>(&'a self, spectrum: &'a [f32]) -> impl Iterator<Item = f32> + 'a {
        self.bands.iter().map(|band| dot(&spectrum[band.clone()], &spectrum[band.clone()]))
    }

    /// The energy between the true edges of each band but the top one, which cut through bins.
    pub fn levels<'a>(&'a self, spectrum: &'a [f32]) -> impl Iterator<Item = f32> + 'a {
        let power = |bin: usize| spectrum[2 * bin].powi(2) + spectrum[2 * bin + 1].powi(2);
        // From an edge to where whole bins start, with the power running straight between bins.
        let sliver = move |edge: f64| {
            let (next, part) = (edge.ceil() as usize, (edge.ceil() - edge) as f32);
            let (above, below) = (power(next), power(next.saturating_sub(1)));
            (part - 0.5) * above + 0.5 * part * part * (below - above)
        };
        let inner = self.energies(spectrum).zip(self.edges.windows(2)).take(self.bands.len() - 1);
        inner.map(move |(whole, edge)| whole + sliver(edge[0]) - sliver(edge[1]))
    }

    /// Multiplies each band by a gain.
    pub fn scale(&self, spectrum: &mut [f32], gains: impl IntoIterator<Item = f32>) {
        for (band, gain) in self.bands.iter().zip(gains) {
            spectrum[band.clone()].iter_mut().for_each(|value| *value *= gain);
        }
    }

    /// Moves a response earlier by some frames.
    pub fn advance(&self, spectrum: &mut [f32], frames: f64) {
        let (turn, mut phasor) = (Complex64::cis(TAU * frames / self.size as f64), Complex64::ONE);
        for [re, im] in spectrum.as_chunks_mut().0 {
            let bin = Complex64::new((*re).into(), (*im).into()) * phasor;
            (*re, *im, phasor) = (bin.re as f32, bin.im as f32, phasor * turn);
        }
    }
}

/// The bins of a spectrum.
pub fn bins(spectrum: &[f32]) -> impl Iterator<Item = Complex32> + '_ {
    spectrum.as_chunks().0.iter().map(|&[re, im]| Complex32::new(re, im))
}

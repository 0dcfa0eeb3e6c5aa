//! When each response arrives. Blending responses that are apart in time is a comb filter.
//!
//! No one estimate serves every head: onsets fail on responses that ring before they start, and the
//! delay against the minimum-phase response fails where two paths round the head are equally loud.
//! Both are tried, each is refined against the neighbours, and the one that blends better is kept.

use std::sync::Arc;

use pinna_dsp::vector::add_scaled;
use realfft::num_complex::Complex32;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};

use super::thirds::{Thirds, bins};
use crate::head::peak;
use crate::size::onset;

/// A response moves by at most this many seconds at a time to match its neighbours.
const REACH_S: f64 = 0.4e-3;
const SWEEPS: usize = 3;

/// Transforms between responses and the design's spectra.
pub struct Fourier<'a> {
    thirds: &'a Thirds,
    forward: Arc<dyn RealToComplex<f32>>,
    /// Of the design's size, and of twice that.
    inverse: [Arc<dyn ComplexToReal<f32>>; 2],
}

impl<'a> Fourier<'a> {
    pub fn new(thirds: &'a Thirds) -> Self {
        let mut planner = RealFftPlanner::new();
        let inverse = [1, 2].map(|factor| planner.plan_fft_inverse(factor * thirds.size));
        Self { thirds, forward: planner.plan_fft_forward(thirds.size), inverse }
    }

    fn forward(&self, taps: &[f32]) -> Vec<Complex32> {
        let (mut time, mut bins) = (self.forward.make_input_vec(), self.forward.make_output_vec());
        time[..taps.len()].copy_from_slice(taps);
        self.forward.process(&mut time, &mut bins).expect("the plan made the buffers");
        bins
    }

    /// One period of the response, at 1 or 2 times the rate.
    pub fn inverse(&self, factor: usize, given: impl Iterator<Item = Complex32>) -> Vec<f32> {
        let (plan, scale) = (&self.inverse[factor - 1], (self.thirds.size as f32).recip());
        let (mut bins, mut time) = (plan.make_input_vec(), plan.make_output_vec());
        bins.iter_mut().zip(given).for_each(|(bin, value)| *bin = value * scale);
        bins[0].im = 0.0;
        plan.process(&mut bins, &mut time).expect("the plan made the buffers");
        time
    }

    pub fn spectrum(&self, taps: &[f32]) -> Vec<f32> {
        let bins = self.forward(taps).into_iter().zip(&self.thirds.taper);
        bins.flat_map(|(bin, gain)| [bin.re * gain, bin.im * gain]).collect()
    }

    /// The lag at which a response best matches its minimum-phase twin (Nam, Abel and Smith, 2008).
    fn excess_delay(&self, taps: &[f32]) -> f64 {
        let (bins, half) = (self.forward(taps), self.thirds.size / 2);
        let floor = 1e-6 * bins.iter().map(Complex32::norm_sqr).fold(1e-30, f32::max);
        let cepstrum = self.inverse(1, bins.iter().map(|bin| (bin.norm_sqr() + floor).ln().into()));
        let phases = self.forward(&cepstrum[..half]);
        let pairs = bins.iter().zip(phases).take(half);
        let product =
            pairs.map(|(bin, log)| bin * Complex32::from_polar(bin.norm_sqr().sqrt(), -log.im));
        peak(&self.inverse(2, product)[..2 * taps.len()]) as f64 / 2.0
    }

    /// The frames by which a response is later than another.
    fn lag(&self, spectrum: &[f32], other: &[f32]) -> f64 {
        let sums = self.inverse(2, bins(spectrum).zip(bins(other)).map(|(a, b)| a * b.conj()));
        let at = |lag: isize| f64::from(sums[lag.rem_euclid(sums.len() as isize) as usize]);
        let reach = (2.0 * REACH_S * self.thirds.rate) as isize;
        let best =
            (-reach..=reach).fold(0, |best, lag| if at(lag) > at(best) { lag } else { best });
        let (before, after) = (at(best) - at(best - 1), at(best) - at(best + 1));
        let part =
            if before + after > 0.0 { 0.5 * (before - after) / (before + after) } else { 0.0 };
        (best as f64 + part.clamp(-0.5, 0.5)) / 2.0
    }

    /// The frame of each response that should meet its neighbours'.
    pub fn arrivals(&self, responses: &[&[f32]], neighbours: &[Vec<usize>]) -> Vec<f64> {
        let onsets = self.refined(responses, neighbours, onset);
        let delays = self.refined(responses, neighbours, |taps| self.excess_delay(taps));
        if onsets.1 <= delays.1 { onsets.0 } else { delays.0 }
    }

    /// The arrivals, and the band level that is lost half-way between neighbours.
    fn refined(
        &self,
        responses: &[&[f32]],
        neighbours: &[Vec<usize>],
        guess: impl Fn(&[f32]) -> f64,
    ) -> (Vec<f64>, f64) {
        let thirds = self.thirds;
        let mut times: Vec<f64> = responses.iter().map(|taps| guess(taps)).collect();
        // With the same energy in each band, all bands have a say.
        let levelled = |(taps, &time): (&&[f32], &f64)| {
            let mut spectrum = self.spectrum(taps);
            let energies: Vec<f32> = thirds.energies(&spectrum).collect();
            let floor = 1e-7 * energies.iter().sum::<f32>() + 1e-30;
            thirds.scale(&mut spectrum, energies.iter().map(|each| (each + floor).sqrt().recip()));
            thirds.advance(&mut spectrum, time);
            spectrum
        };
        let mut aligned: Vec<Vec<f32>> = responses.iter().zip(&times).map(levelled).collect();
        let (mut sum, mut loss) = (vec![0.0; thirds.len()], 0.0);
        for (index, others) in (0..SWEEPS).flat_map(|_| neighbours.iter().enumerate()) {
            sum.fill(0.0);
            others.iter().for_each(|&other| add_scaled(&mut sum, 1.0, &aligned[other]));
            let lag = self.lag(&aligned[index], &sum);
            thirds.advance(&mut aligned[index], lag);
            times[index] += lag;
        }
        for (index, others) in neighbours.iter().enumerate() {
            for &other in others.iter().filter(|&&other| other < index) {
                sum.copy_from_slice(&aligned[index]);
                add_scaled(&mut sum, 1.0, &aligned[other]);
                let kept = thirds.energies(&sum).map(|energy| f64::from(energy / 4.0).max(1e-3));
                loss -= kept.product::<f64>().ln();
            }
        }
        (times, loss)
    }
}

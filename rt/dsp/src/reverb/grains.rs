//! Noise with a given spectrum at each moment, from overlapping grains of random phase.

use std::f64::consts::{FRAC_PI_2, PI, TAU};
use std::sync::Arc;

use realfft::num_complex::Complex32;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};

use crate::random::Random;

/// Grain `k` is centred on frame `k * hop`, and is two hops long.
pub struct Grains {
    pub hop: usize,
    /// Its square and the next grain's add to 1.
    window: Vec<f32>,
    phasors: Vec<Complex32>,
    forward: Arc<dyn RealToComplex<f32>>,
    inverse: Arc<dyn ComplexToReal<f32>>,
}

impl Grains {
    /// Grains whose hop is a power of two, and at most that many frames.
    pub fn new(most: f64) -> Self {
        let hop = 1 << (most as usize).max(4).ilog2();
        // Vorbis's window, whose side lobes fall fast: slow bands do not leak into quick ones.
        let window = |n: usize| {
            (FRAC_PI_2 * (PI * (n as f64 + 0.5) / (2 * hop) as f64).sin().powi(2)).sin() as f32
        };
        let phasor = |n: u8| Complex32::cis((TAU * f64::from(n) / 256.0) as f32);
        let mut planner = RealFftPlanner::new();
        Self {
            hop,
            window: (0..2 * hop).map(window).collect(),
            phasors: (0..=u8::MAX).map(phasor).collect(),
            forward: planner.plan_fft_forward(2 * hop),
            inverse: planner.plan_fft_inverse(2 * hop),
        }
    }

    /// The RMS that each of a grain's `hop + 1` bins would give a signal if all were like it.
    pub fn measure(&self, samples: &[f32], grain: usize) -> Vec<f32> {
        let at =
            |n: usize| (grain * self.hop + n).checked_sub(self.hop).and_then(|n| samples.get(n));
        let windowed = self.window.iter().enumerate().map(|(n, w)| w * at(n).unwrap_or(&0.0));
        let (mut time, mut bins) = (windowed.collect::<Vec<_>>(), self.forward.make_output_vec());
        self.forward.process(&mut time, &mut bins).expect("buffers of the plan's size");
        bins.iter().map(|bin| bin.norm() / (self.hop as f32).sqrt()).collect()
    }

    /// Adds a grain whose bins are as [`Self::measure`] gives them. Only their phases are random,
    /// so a band's energy strays less from its aim than in Gaussian noise.
    pub fn add(&self, sizes: &[f32], grain: usize, random: &mut Random, samples: &mut [f32]) {
        let scale = (2.0 * self.hop as f32).sqrt().recip();
        let bin = |size: &f32| self.phasors[usize::from(random.bits() as u8)] * (scale * size);
        let mut bins: Vec<_> = sizes.iter().map(bin).collect();
        for real in [0, self.hop] {
            bins[real] = (scale * sizes[real]).copysign(bins[real].re).into();
        }
        let mut time = self.inverse.make_output_vec();
        self.inverse.process(&mut bins, &mut time).expect("real bins at both ends");
        let early = if grain == 0 { self.hop } else { 0 };
        let windowed = time.iter().zip(&self.window).skip(early);
        for (sum, (x, w)) in
            samples.iter_mut().skip(grain.saturating_sub(1) * self.hop).zip(windowed)
        {
            *sum += x * w;
        }
    }
}

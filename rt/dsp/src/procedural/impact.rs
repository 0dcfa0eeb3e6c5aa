//! A struck object, as a sum of decaying modes.

use std::f64::consts::TAU;

use rustfft::num_complex::Complex64;

use crate::filter::flush_wide;
use crate::lanes::CELL;
use crate::setting::{SettingError, within};
use crate::{Block, BlockMut, Fault, Node};

/// Modes lie below this share of the sample rate.
const HIGHEST: f64 = 0.49;

/// One mode: `gain * 10^(-3 t / decay) * sin(2 pi frequency t)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resonance {
    /// In Hz.
    pub frequency: f64,
    /// The time to fall by 60 dB, from 0.001 to 100 s.
    pub decay: f64,
    /// Its first amplitude.
    pub gain: f64,
}

/// An ideal shape, with a typical size and damping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Material {
    /// A free bar: 420 Hz, 0.25 s.
    Wood,
    /// A free circular plate: 520 Hz, 4 s.
    Metal,
    /// A thin ring, like the rim of a glass: 1,100 Hz, 1.6 s.
    Glass,
    /// A free circular plate: 1,400 Hz, 0.18 s.
    Stone,
    /// A free circular plate: 330 Hz, 0.09 s.
    Plastic,
    /// A circular membrane: 110 Hz, 0.5 s.
    Membrane,
}

/// A blow to an object of some [`Material`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Strike {
    /// It sets the ratios of the modes.
    pub material: Material,
    /// The lowest mode, from 10 Hz up.
    pub frequency: f64,
    /// The lowest mode's time to fall by 60 dB, from 0.02 to 100 s. All modes have the same loss
    /// factor, so one at twice the frequency lasts half as long.
    pub decay: f64,
    /// From 0 to 1. The blow's spectrum is flat up to between 1 and 16 times the lowest mode.
    pub hardness: f64,
}

impl Strike {
    /// The material's own size and damping, and a hardness of 0.5.
    pub fn new(material: Material) -> Self {
        let (frequency, decay) = match material {
            Material::Wood => (420.0, 0.25),
            Material::Metal => (520.0, 4.0),
            Material::Glass => (1_100.0, 1.6),
            Material::Stone => (1_400.0, 0.18),
            Material::Plastic => (330.0, 0.09),
            Material::Membrane => (110.0, 0.5),
        };
        Self { material, frequency, decay, hardness: 0.5 }
    }

    /// The modes that the sample rate can carry. The gains of all modes add to 1.
    pub fn modes(&self, sample_rate: u32) -> Result<Vec<Resonance>, SettingError> {
        let highest = HIGHEST * f64::from(sample_rate);
        let frequency = within("frequency", self.frequency, 10.0..=highest)?;
        let decay = within("decay", self.decay, 0.02..=100.0)?;
        let corner = 16f64.powf(within("hardness", self.hardness, 0.0..=1.0)?);
        let ratios: &[f64] = match self.material {
            // The squares of the roots of cos x cosh x = 1.
            Material::Wood => &[1.0, 2.757, 5.404, 8.933, 13.344, 18.638],
            // n (n^2 - 1) / sqrt(n^2 + 1), from n = 2.
            Material::Glass => &[1.0, 2.828, 5.423, 8.771, 12.866, 17.709],
            // The zeros of the Bessel functions.
            Material::Membrane => &[1.0, 1.593, 2.136, 2.295, 2.653, 2.917, 3.155, 3.5, 3.598],
            // Kirchhoff's plate, at a Poisson's ratio of a third.
            _ => &[1.0, 1.73, 2.328, 3.91, 4.11, 6.3, 6.71, 7.34],
        };
        let weight = |ratio: &f64| (1.0 + (ratio / corner).powi(2)).recip();
        let total: f64 = ratios.iter().map(weight).sum();
        let mode = |ratio: &f64| Resonance {
            frequency: frequency * ratio,
            decay: decay / ratio,
            gain: weight(ratio) / total,
        };
        Ok(ratios.iter().map(mode).filter(|mode| mode.frequency <= highest).collect())
    }
}

/// A mono source that rings from its first frame, and ends when every mode is 90 dB down.
#[derive(Clone, Debug)]
pub struct Impact {
    /// Each mode's phasor, and what that is multiplied by in a frame.
    modes: Vec<(Complex64, Complex64)>,
    length: u64,
}

impl Impact {
    /// The most modes.
    pub const MAX_MODES: usize = 4_096;

    /// An impact with these modes.
    pub fn new(modes: &[Resonance], sample_rate: u32) -> Result<Self, SettingError> {
        let rate = f64::from(sample_rate);
        if !(1..=Self::MAX_MODES).contains(&modes.len()) {
            let problem = format!("must list 1 to {} modes, not {}", Self::MAX_MODES, modes.len());
            return Err(SettingError { name: "modes", problem });
        }
        let phasors = |mode: &Resonance| {
            let angle = TAU * within("frequency", mode.frequency, 1.0..=HIGHEST * rate)? / rate;
            let kept = 1e-3f64.powf((within("decay", mode.decay, 0.001..=100.0)? * rate).recip());
            Ok((within("gain", mode.gain, -1e3..=1e3)?.into(), Complex64::from_polar(kept, angle)))
        };
        let longest = modes.iter().map(|mode| mode.decay).fold(0.0, f64::max);
        let modes = modes.iter().map(phasors).collect::<Result<_, _>>()?;
        Ok(Self { modes, length: (1.5 * longest * rate).ceil() as u64 })
    }
}

impl Node for Impact {
    fn inputs(&self) -> usize {
        0
    }

    fn outputs(&self) -> usize {
        1
    }

    fn length(&self) -> Option<u64> {
        Some(self.length)
    }

    fn process(&mut self, _input: Block<'_>, mut output: BlockMut<'_>) -> Result<(), Fault> {
        for cell in output.channel_mut(0).chunks_mut(CELL) {
            for sample in cell {
                let mut sum = 0.0;
                for (phasor, step) in &mut self.modes {
                    sum += phasor.im;
                    *phasor *= *step;
                }
                *sample = sum as f32;
            }
            self.modes.retain(|(phasor, _)| flush_wide(phasor.l1_norm()) != 0.0);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Buffer;
    use crate::effect::testing::{run, transform};

    fn ring(modes: &[Resonance], rate: u32, block: usize) -> Buffer {
        let mut impact = Impact::new(modes, rate).unwrap();
        let frames = impact.length().unwrap().min(40_000) as usize;
        run(&mut impact, &Buffer::new(1, frames), block)
    }

    #[test]
    fn every_mode_of_every_material_is_measured_at_its_frequency_and_decay() {
        use Material::*;
        for material in [Wood, Metal, Glass, Stone, Plastic, Membrane] {
            let modes = Strike { decay: 2.0, ..Strike::new(material) }.modes(48_000).unwrap();
            let output = ring(&modes, 48_000, 1_000);
            assert!(output.samples().iter().all(|x| x.abs() <= 1.0));
            for mode in modes {
                // Two windows a few frames apart: the line turns and shrinks between them.
                let line = |start: usize| {
                    let window = |n: usize| (TAU * n as f64 / 48e3).sin().powi(4) as f32;
                    let samples = output.samples()[start..][..24_000].iter().enumerate();
                    let windowed: Vec<_> = samples.map(|(n, x)| x * window(n)).collect();
                    transform(&windowed, mode.frequency / 48e3)
                };
                let hz = (line(1) / line(0)).arg() * 48e3 / TAU;
                let decay = -3.0 * 0.01 / (line(480) / line(0)).norm().log10();
                assert!((hz / mode.frequency - 1.0).abs() < 0.001, "{material:?} {mode:?}: {hz}");
                assert!((decay / mode.decay - 1.0).abs() < 0.02, "{material:?} {mode:?}: {decay}");
            }
        }
    }

    #[test]
    fn the_bar_and_the_ring_have_their_theoretical_ratios() {
        let ratios = |material| {
            let modes = Strike { frequency: 10.0, ..Strike::new(material) }.modes(48_000).unwrap();
            modes.into_iter().map(|mode| mode.frequency / 10.0)
        };
        for ratio in ratios(Material::Wood) {
            let x = 4.730_041 * ratio.sqrt();
            assert!((x.cos() - x.cosh().recip()).abs() < 1e-3, "{ratio}");
        }
        let ring = |n: f64| n * (n * n - 1.0) / (n * n + 1.0).sqrt();
        for (ratio, n) in ratios(Material::Glass).zip(2..) {
            assert!((ratio - ring(f64::from(n)) / ring(2.0)).abs() < 1e-3, "{ratio}");
        }
    }

    #[test]
    fn it_is_its_formula_in_any_blocks() {
        let mode = Resonance { frequency: 31.0, decay: 80.0, gain: 0.5 };
        let output = ring(&[mode], 192_000, 77);
        for (frame, &got) in output.samples().iter().enumerate() {
            let time = frame as f64 / 192e3;
            let want = 0.5 * 1e-3f64.powf(time / 80.0) * (TAU * 31.0 * time).sin();
            assert!((f64::from(got) - want).abs() < 1e-7);
        }
        assert_eq!(
            Impact::new(&[Resonance { frequency: 5e3, ..mode }], 8_000).unwrap_err().name,
            "frequency"
        );
    }

    #[test]
    fn a_harder_blow_is_brighter() {
        let top = |hardness| {
            Strike { hardness, ..Strike::new(Material::Wood) }.modes(48_000).unwrap()[5].gain
        };
        assert!(top(1.0) > 10.0 * top(0.0));
    }
}

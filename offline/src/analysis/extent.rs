//! Where a response begins and ends among its samples.

use std::ops::Range;

/// Samples this far under the peak (-120 dB) are silence, or what rounding has left of it.
const SILENCE: f32 = 1e-6;
/// The onset is the first sample within 20 dB of the peak (ISO 3382-1, A.3.4).
const TRIGGER: f64 = 0.1;
/// Gaussian noise passes this many times its RMS once in two million samples.
const NOISE_CREST: f64 = 5.0;
/// A response that is over this soon, in seconds, holds no room.
const FREE_FIELD: f64 = 0.02;

/// The frames that hold a response.
#[derive(Clone, Debug)]
pub(super) struct Extent {
    /// All but the silence at either end.
    pub sound: Range<usize>,
    pub onset: usize,
    /// Whether the trigger had to be raised above the noise.
    pub is_noisy: bool,
    pub is_free_field: bool,
    /// A recorder's constant offset.
    offset: f32,
}

impl Extent {
    /// There is none in silence.
    pub fn find(samples: &[f32], sample_rate: u32) -> Option<Self> {
        let silence = SILENCE * peak(samples, 0.0);
        let is_sound = |sample: &f32| sample.abs() > silence;
        let sound = samples.iter().position(is_sound)?..samples.iter().rposition(is_sound)? + 1;
        let (samples, brief) = (&samples[sound.clone()], FREE_FIELD * f64::from(sample_rate));
        let is_brief = (samples.len() as f64) < brief;
        let mut tail =
            if is_brief { vec![0.0] } else { samples[samples.len() * 9 / 10..].to_vec() };
        // The median, as a last reflection would move the mean.
        let middle = tail.len() / 2;
        let offset = *tail.select_nth_unstable_by(middle, f32::total_cmp).1;
        let energy: f64 = tail.iter().map(|x| f64::from(x - offset).powi(2)).sum();
        let noise = NOISE_CREST * (energy / tail.len() as f64).sqrt();
        let peak = f64::from(peak(samples, offset));
        let trigger = noise.clamp(TRIGGER * peak, 0.5 * peak);
        let onset = samples.iter().position(|x| f64::from((x - offset).abs()) >= trigger)?;
        Some(Self {
            is_noisy: trigger > TRIGGER * peak,
            is_free_field: ((samples.len() - onset) as f64) < brief,
            onset: sound.start + onset,
            sound,
            offset,
        })
    }

    /// Those frames without the offset, and with zeros outside the sound.
    pub fn read(&self, samples: &[f32], frames: Range<usize>) -> impl Iterator<Item = f32> {
        frames.map(|n| if self.sound.contains(&n) { samples[n] - self.offset } else { 0.0 })
    }
}

/// The greatest distance of finite samples from an offset.
pub(super) fn peak(samples: &[f32], offset: f32) -> f32 {
    // Magnitudes have the order of their bits, whose maximum vectorises.
    f32::from_bits(samples.iter().fold(0, |peak, x| peak.max((x - offset).abs().to_bits())))
}

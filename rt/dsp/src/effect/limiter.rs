//! A look-ahead peak limiter.

use std::collections::VecDeque;

use super::{Line, cells};
use crate::lanes::CELL;
use crate::setting::{SettingError, within};
use crate::units::db_to_gain;
use crate::{Block, BlockMut, Fault, Node};

/// A gain of 1. Gains are integers, so that their running sum never drifts.
const UNITY: u64 = 1 << 44;

/// How a [`Limiter`] acts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LimiterSettings {
    /// The highest level of a sample, from -120 to 60 dB.
    pub ceiling_db: f64,
    /// The time over which the gain falls before a peak, from 0 to 0.1 s. It is the latency.
    pub lookahead: f64,
    /// The time constant with which the gain recovers, from 0.001 to 10 s.
    pub release: f64,
}

impl Default for LimiterSettings {
    /// A ceiling of -1 dB, 5 ms of look-ahead and a release of 0.1 s.
    fn default() -> Self {
        Self { ceiling_db: -1.0, lookahead: 0.005, release: 0.1 }
    }
}

/// Keeps samples under a ceiling with one gain for all channels, so that directions stay as they
/// are. While nothing nears the ceiling it is an exact delay.
///
/// The gain is the least that any frame in the look-ahead needs, averaged over the look-ahead.
/// Every term of that average has seen the frame that it is applied to.
#[derive(Debug)]
pub struct Limiter {
    ceiling: f32,
    latency: usize,
    watched: usize,
    lines: Vec<Line>,
    /// The share of the way back to unity that the gain goes in a frame.
    recovery: f64,
    frame: u64,
    /// (frame, gain needed) of the peaks in the look-ahead that no later one exceeds.
    needs: VecDeque<(u64, u64)>,
    /// The gain before averaging, over the look-ahead.
    held: VecDeque<u64>,
    sum: u64,
}

impl Limiter {
    /// A limiter on that many channels.
    pub fn new(
        settings: LimiterSettings,
        channels: usize,
        sample_rate: u32,
    ) -> Result<Self, SettingError> {
        let rate = f64::from(sample_rate);
        let exact = db_to_gain(within("ceiling_db", settings.ceiling_db, -120.0..=60.0)?);
        let ceiling = exact as f32;
        let latency = (within("lookahead", settings.lookahead, 0.0..=0.1)? * rate).round() as usize;
        let release = within("release", settings.release, 0.001..=10.0)? * rate;
        Ok(Self {
            ceiling: if f64::from(ceiling) > exact { ceiling.next_down() } else { ceiling },
            latency,
            watched: channels,
            lines: vec![Line::new(latency); channels],
            recovery: -(-release.recip()).exp_m1(),
            frame: 0,
            needs: VecDeque::with_capacity(latency + 2),
            held: vec![UNITY; latency + 1].into(),
            sum: UNITY * (latency as u64 + 1),
        })
    }

    /// Holds only the first `channels` under the ceiling. The rest, such as a reverb send, follow
    /// the same gain without steering it.
    pub fn watching(self, channels: usize) -> Self {
        Self { watched: channels.min(self.lines.len()), ..self }
    }

    /// Takes the newest frame's peak, and returns the gain of the oldest.
    fn follow(&mut self, peak: f32) -> f32 {
        self.frame += 1;
        if self.needs.front().is_some_and(|need| need.0 + (self.latency as u64) < self.frame) {
            self.needs.pop_front();
        }
        if peak > self.ceiling {
            let need = (f64::from(self.ceiling) / f64::from(peak) * UNITY as f64) as u64;
            while self.needs.pop_back_if(|earlier| earlier.1 >= need).is_some() {}
            self.needs.push_back((self.frame, need));
        }
        let last = self.held[self.latency];
        let recovered = last + 1 + ((UNITY - last) as f64 * self.recovery) as u64;
        let gain = recovered.min(self.needs.front().map_or(UNITY, |need| need.1));
        self.sum = self.sum + gain - self.held.pop_front().unwrap_or(0);
        self.held.push_back(gain);
        (self.sum as f64 / (UNITY * self.held.len() as u64) as f64) as f32
    }
}

impl Node for Limiter {
    fn inputs(&self) -> usize {
        self.lines.len()
    }

    fn outputs(&self) -> usize {
        self.lines.len()
    }

    fn latency(&self) -> usize {
        self.latency
    }

    fn process(&mut self, input: Block<'_>, mut output: BlockMut<'_>) -> Result<(), Fault> {
        for span in cells(input.frames(), CELL) {
            let (input, mut output) = (input.slice(span.clone()), output.slice(span));
            let gains = &mut [0f32; CELL][..input.frames()];
            for channel in input.iter().take(self.watched) {
                for (peak, sample) in gains.iter_mut().zip(channel) {
                    *peak = if sample.abs() > *peak { sample.abs() } else { *peak };
                }
            }
            gains.iter_mut().for_each(|peak| *peak = self.follow(*peak));
            for (channel, (line, to)) in self.lines.iter_mut().zip(output.iter_mut()).enumerate() {
                line.write(input.channel(channel));
                // The product can round past the ceiling, by one step of an `f32`.
                let most = if channel < self.watched { self.ceiling } else { f32::INFINITY };
                let delayed = line.read(self.latency + gains.len());
                for ((to, from), gain) in to.iter_mut().zip(delayed).zip(&*gains) {
                    *to = (from * gain).clamp(-most, most);
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Buffer;
    use crate::effect::testing::run;
    use crate::random::Random;

    #[test]
    fn below_the_ceiling_it_is_an_exact_delay() {
        let input = Buffer::from_planar(3, Random::new(1).noise(6_000));
        let settings = LimiterSettings { ceiling_db: 0.0, ..Default::default() };
        let mut limiter = Limiter::new(settings, 3, 48_000).unwrap();
        let output = run(&mut limiter, &input, 100);
        assert_eq!(limiter.latency(), 240);
        assert_eq!(output.channel(2)[240..], input.channel(2)[..1_760]);
    }

    #[test]
    fn one_gain_keeps_every_peak_under_the_ceiling_without_clipping() {
        let mut random = Random::new(2);
        for lookahead in [0.0, 0.0001, 0.005, 0.1] {
            let ceiling_db = random.uniform(-30.0, 6.0);
            let mut spiky = || (0..9_000).map(|_| random.normal().powi(9) as f32).collect();
            // The last channel is not watched, and shows the gain.
            let input = Buffer::from_channels(&[spiky(), spiky(), vec![1e6; 9_000]]);
            let settings = LimiterSettings { ceiling_db, lookahead, release: 0.001 };
            let make = || Limiter::new(settings, 3, 48_000).unwrap().watching(2);
            let (output, late) = (run(&mut make(), &input, 1_000), make().latency());
            assert_eq!(output, run(&mut make(), &input, 1));
            for channel in 0..2 {
                for frame in late..9_000 {
                    let got = output.channel(channel)[frame];
                    let gain = output.channel(2)[frame] / 1e6;
                    assert!(f64::from(got.abs()) <= db_to_gain(ceiling_db));
                    let want = gain * input.channel(channel)[frame - late];
                    assert!((got - want).abs() <= 1e-6 * want.abs() + 1e-30);
                }
            }
        }
    }

    #[test]
    fn the_gain_falls_over_the_lookahead_and_recovers_with_the_release() {
        let mut input = Buffer::from_planar(1, vec![0.5; 30_000]);
        input.channel_mut(0)[1_000] = 4.0;
        let settings = LimiterSettings { ceiling_db: 0.0, lookahead: 0.001, release: 0.02 };
        let output = run(&mut Limiter::new(settings, 1, 48_000).unwrap(), &input, 64);
        let loss = |frame: usize| 1.0 - 2.0 * output.channel(0)[frame];
        assert_eq!((loss(999), output.channel(0)[1_048], loss(29_999)), (0.0, 1.0, 0.0));
        assert!((loss(1_023) - 0.75 * 24.0 / 49.0).abs() < 1e-6);
        assert!((loss(2_160) / loss(1_200) - (-1f32).exp()).abs() < 1e-5);
    }
}

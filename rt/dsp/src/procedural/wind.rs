//! Wind: a rush of turbulence, and the Aeolian tone of a wire or a branch.

use std::f64::consts::FRAC_1_SQRT_2;

use crate::filter::{Prototype, StateVariable};
use crate::parameter::Smoothed;
use crate::random::Random;
use crate::section::warp;
use crate::setting::{SettingError, within};
use crate::{Block, BlockMut, Fault, Node, Parameter};

/// The Strouhal number of a cylinder: it sheds vortices at this times speed over diameter.
const STROUHAL: f64 = 0.2;
/// The frames from one update of the filters to the next.
const STEP: usize = 32;
/// The highest speed, in metres a second.
const FASTEST: f64 = 100.0;

/// What a [`Wind`] starts as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WindSettings {
    /// The mean speed, from 0 to 100 m/s.
    pub speed: f64,
    /// That of the cylinder which sings, from 0.0001 to 1 m.
    pub diameter: f64,
    /// The tone's share of the power, from 0 to 1.
    pub whistle: f64,
    /// The standard deviation of the speed over its mean, from 0 to 0.5.
    pub gusts: f64,
}

impl Default for WindSettings {
    /// A steady 10 m/s past a 4 mm wire, whose tone at 500 Hz has a third of the power.
    fn default() -> Self {
        Self { speed: 10.0, diameter: 0.004, whistle: 1.0 / 3.0, gusts: 0.0 }
    }
}

/// An endless mono source. Its RMS is [`Self::RMS`] at 10 m/s and grows with the cube of the
/// speed, as that of an aerodynamic dipole does.
#[derive(Clone, Debug)]
pub struct Wind {
    settings: WindSettings,
    sample_rate: u32,
    speed: Smoothed,
    control: Parameter,
    random: Random,
    /// The state of the filters of the rush, the tone and the gusts. Each has unit variance.
    states: [[f32; 2]; 3],
    /// The gains of the rush and the tone at the end of the last step.
    gains: Option<[f32; 2]>,
    made: [f32; STEP],
    used: usize,
}

impl Wind {
    /// The RMS at 10 m/s: -40 dB.
    pub const RMS: f64 = 0.01;

    /// A wind whose noise comes from `random`.
    pub fn new(
        settings: WindSettings,
        sample_rate: u32,
        mut random: Random,
    ) -> Result<Self, SettingError> {
        let control = crate::effect::parameter(within("speed", settings.speed, 0.0..=FASTEST)?);
        within("diameter", settings.diameter, 1e-4..=1.0)?;
        within("whistle", settings.whistle, 0.0..=1.0)?;
        within("gusts", settings.gusts, 0.0..=0.5)?;
        Ok(Self {
            settings,
            sample_rate,
            speed: Smoothed::over(control.clone(), sample_rate / 20),
            control,
            // The filters start as if they had always run.
            states: [(); 3].map(|()| [(); 2].map(|()| random.normal() as f32)),
            random,
            gains: None,
            made: [0.0; STEP],
            used: STEP,
        })
    }

    /// The mean speed in m/s, for any thread to set. It is followed over 50 ms, and held to its
    /// range. Clones of this wind share it.
    pub fn speed(&self) -> Parameter {
        self.control.clone()
    }

    fn make(&mut self) {
        let WindSettings { diameter, whistle, gusts, .. } = self.settings;
        let (rate, top) = (self.sample_rate, 0.45 * f64::from(self.sample_rate));
        let [rush_state, tone_state, gust_state] = &mut self.states;
        let mut draw = |scale: f64| self.random.uniform(-scale, scale) as f32;

        let (filter, scale) = noise_filter(warp(0.3 * STEP as f64, rate), FRAC_1_SQRT_2, false);
        let gust = f64::from(filter.step(gust_state, draw(scale)));
        let mean = f64::from(self.speed.advance(STEP).at(STEP - 1));
        let speed = (mean * (1.0 + gusts * gust)).clamp(0.0, FASTEST);

        let (rush_hz, tone_hz) = (40.0 * speed, STROUHAL * speed / diameter);
        let design = |hz: f64, q, band| noise_filter(warp(hz.clamp(5.0, top), rate), q, band);
        let (rush, tone) = (design(rush_hz, FRAC_1_SQRT_2, false), design(tone_hz, 40.0, true));
        // A tone that the sample rate cannot carry fades out.
        let audible = (10.0 * (1.0 - tone_hz / top)).clamp(0.0, 1.0);
        let rms = Self::RMS * (speed / 10.0).powi(3);
        let to = [(1.0 - whistle).sqrt(), audible * whistle.sqrt()].map(|x| (rms * x) as f32);
        let from = self.gains.replace(to).unwrap_or(to);
        for (frame, sample) in self.made.iter_mut().enumerate() {
            let gain = |n: usize| from[n] + (to[n] - from[n]) * (frame + 1) as f32 / STEP as f32;
            *sample = gain(0) * rush.0.step(rush_state, draw(rush.1))
                + gain(1) * tone.0.step(tone_state, draw(tone.1));
        }
    }
}

/// A low-pass or a band-pass, and the peak of the uniform noise that gives it unit variance.
fn noise_filter(g: f64, q: f64, band: bool) -> (StateVariable, f64) {
    let k = q.recip();
    let (numerator, extra) = if band { ([0.0, 1.0, 0.0], 0.0) } else { ([1.0, 0.0, 0.0], g) };
    let power = g * (q + extra) / (1.0 + g * (g + k));
    (StateVariable::new(&Prototype { g, k, numerator }), (3.0 / power).sqrt())
}

impl Node for Wind {
    fn inputs(&self) -> usize {
        0
    }

    fn outputs(&self) -> usize {
        1
    }

    fn process(&mut self, _input: Block<'_>, mut output: BlockMut<'_>) -> Result<(), Fault> {
        for sample in output.channel_mut(0) {
            if self.used == STEP {
                self.make();
                self.used = 0;
            }
            *sample = self.made[self.used];
            self.used += 1;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Buffer;
    use crate::effect::testing::{run, transform};
    use crate::units::power_to_db;

    fn blow(wind: &mut Wind, frames: usize, block: usize) -> Vec<f32> {
        run(wind, &Buffer::new(1, frames), block).into_samples()
    }

    fn level_db(samples: &[f32]) -> f64 {
        power_to_db(samples.iter().map(|&x| f64::from(x * x)).sum::<f64>() / samples.len() as f64)
    }

    #[test]
    fn the_tone_and_the_level_follow_the_speed() {
        let settings = WindSettings { diameter: 0.003, ..Default::default() };
        let mut wind = Wind::new(settings, 16_000, Random::new(1)).unwrap();
        for speed in [10.0, 4.0, 30.0] {
            wind.speed().set(speed as f32).unwrap();
            let samples = &blow(&mut wind, 330_000, 1_000)[10_000..];
            let hz = 0.2 * speed / 0.003;
            let power = |step: &i32| {
                let at = hz / 16e3 * 1.01f64.powi(*step);
                samples.chunks(2_000).map(|part| transform(part, at).norm_sqr()).sum::<f64>()
            };
            let powers = [-30, -3, -1, 0, 1, 3, 30].map(|step| power(&step));
            assert!(powers.iter().all(|&power| power <= powers[3]), "{speed} m/s: {powers:?}");
            let want = -40.0 + 60.0 * (speed / 10.0).log10();
            assert!((level_db(samples) - want).abs() < 0.3, "{speed} m/s: {}", level_db(samples));
        }
        wind.speed().set(0.0).unwrap();
        assert_eq!(blow(&mut wind, 1_000, 100)[900..], [0.0; 100]);
    }

    #[test]
    fn gusts_vary_the_level_alike_in_any_blocks() {
        let swing = |gusts| {
            let settings = WindSettings { gusts, ..Default::default() };
            let wind = Wind::new(settings, 8_000, Random::new(2)).unwrap();
            let samples = blow(&mut wind.clone(), 160_000, 1_000);
            assert_eq!(samples, blow(&mut wind.clone(), 160_000, 13));
            let levels = || samples.chunks(4_000).map(level_db);
            levels().fold(f64::MIN, f64::max) - levels().fold(f64::MAX, f64::min)
        };
        assert!(swing(0.0) < 3.0 && swing(0.2) > 12.0);
    }
}

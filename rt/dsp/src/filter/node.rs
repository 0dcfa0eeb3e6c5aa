//! A filter on many channels, whose settings can move while it runs.

use std::ops::RangeInclusive;

use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;

use super::{Biquad, Mode, Prototype, StateVariable, flush, flush_wide};
use crate::effect::cells;
use crate::lanes::{self, CELL, LANES, Row, Tile};
use crate::parameter::Smoothed;
use crate::setting::{SettingError, within};
use crate::simd::Level;
use crate::{Block, BlockMut, Fault, Node, Parameter};

/// How a filter is computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Structure {
    /// First order: 6 dB an octave.
    OnePole,
    /// Second order, as a [`Biquad`].
    Biquad,
    /// Second order, as a [`StateVariable`]: the one for a cutoff that moves fast.
    #[default]
    StateVariable,
}

/// What a [`Filter`] starts as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FilterSettings {
    /// How it is computed.
    pub structure: Structure,
    /// The shape of its response.
    pub mode: Mode,
    /// The cutoff or centre, from 1 Hz to 0.49 of the sample rate.
    pub frequency: f64,
    /// From 0.05 to 100. One pole has none.
    pub q: f64,
    /// The gain of a peak or a shelf, from -60 to 60 dB.
    pub gain_db: f64,
}

impl FilterSettings {
    /// A state-variable filter with Butterworth's Q and no gain.
    pub fn new(mode: Mode, frequency: f64) -> Self {
        let q = std::f64::consts::FRAC_1_SQRT_2;
        Self { structure: Structure::default(), mode, frequency, q, gain_db: 0.0 }
    }

    fn prototype(&self, [hz, q, gain_db]: [f64; 3], sample_rate: u32) -> Option<Prototype> {
        match self.structure {
            Structure::OnePole => Prototype::first_order(self.mode, hz, gain_db, sample_rate),
            _ => Some(Prototype::second_order(self.mode, hz, q, gain_db, sample_rate)),
        }
    }
}

/// Moves a running [`Filter`], over 10 ms. Values are held to the ranges of [`FilterSettings`].
#[derive(Clone, Debug)]
pub struct FilterControls {
    /// In Hz.
    pub frequency: Parameter,
    /// The Q.
    pub q: Parameter,
    /// In dB.
    pub gain_db: Parameter,
}

/// The same filter on every channel, sixteen at a time.
pub struct Filter {
    channels: usize,
    sample_rate: u32,
    settings: FilterSettings,
    controls: FilterControls,
    smoothed: [Smoothed; 3],
    /// The frequency, Q and gain that every frame of the coefficients has, if they are all alike.
    steady: Option<[f32; 3]>,
    kernel: Kernel,
    scratch: Box<([Row; LANES], [Tile; CELL])>,
    tail: usize,
    level: Level,
}

/// The coefficients of each frame of a cell, and the state of each group of channels.
enum Kernel {
    Biquad(Vec<Biquad>, Vec<[[f64; LANES]; 2]>),
    StateVariable(Vec<StateVariable>, Vec<[[f32; LANES]; 2]>),
}

impl Filter {
    /// A filter on that many channels. Its declared tail is that of the settings it starts with.
    pub fn new(
        settings: FilterSettings,
        channels: usize,
        sample_rate: u32,
    ) -> Result<Self, SettingError> {
        let [frequencies, qs, gains] = ranges(sample_rate);
        let values = [
            within("frequency", settings.frequency, frequencies)?,
            within("q", settings.q, qs)?,
            within("gain_db", settings.gain_db, gains)?,
        ];
        let prototype = settings.prototype(values, sample_rate).ok_or_else(|| SettingError {
            name: "structure",
            problem: "must be of second order for a band-pass, a notch or a peak".to_owned(),
        })?;
        let parameters = values.map(crate::effect::parameter);
        let [frequency, q, gain_db] = parameters.clone();
        let groups = channels.div_ceil(LANES);
        let kernel = if settings.structure == Structure::Biquad {
            Kernel::Biquad(vec![Biquad::new(&prototype); CELL], vec![Default::default(); groups])
        } else {
            let coefficients = vec![StateVariable::new(&prototype); CELL];
            Kernel::StateVariable(coefficients, vec![Default::default(); groups])
        };
        Ok(Self {
            channels,
            sample_rate,
            settings,
            controls: FilterControls { frequency, q, gain_db },
            smoothed: parameters.map(|parameter| Smoothed::new(parameter, sample_rate)),
            steady: None,
            kernel,
            scratch: Box::new(([Row::ZERO; LANES], [Tile::default(); CELL])),
            tail: prototype.decay_frames(140.0 + settings.gain_db.abs()),
            level: crate::simd::level(),
        })
    }

    /// Handles for any thread.
    pub fn controls(&self) -> FilterControls {
        self.controls.clone()
    }

    /// Brings the coefficients up to date for the next frames. While a value moves, each frame has
    /// its own, so the result does not depend on where blocks begin.
    fn steer(&mut self, frames: usize) {
        let slopes = self.smoothed.each_mut().map(|smoothed| smoothed.advance(frames));
        let steady = slopes.iter().all(|slope| slope.constant().is_some());
        let steady = steady.then(|| slopes.map(|slope| slope.at(0)));
        if steady.is_some() && steady == self.steady {
            return;
        }
        self.steady = steady;
        let ranges = ranges(self.sample_rate);
        for frame in 0..if steady.is_some() { 1 } else { frames } {
            let values = std::array::from_fn(|n| {
                f64::from(slopes[n].at(frame)).clamp(*ranges[n].start(), *ranges[n].end())
            });
            let span = if steady.is_some() { 0..CELL } else { frame..frame + 1 };
            let Some(prototype) = self.settings.prototype(values, self.sample_rate) else { return };
            match &mut self.kernel {
                Kernel::Biquad(all, _) => all[span].fill(Biquad::new(&prototype)),
                Kernel::StateVariable(all, _) => all[span].fill(StateVariable::new(&prototype)),
            }
        }
    }
}

/// Those of the frequency, the Q and the gain.
fn ranges(sample_rate: u32) -> [RangeInclusive<f64>; 3] {
    [1.0..=0.49 * f64::from(sample_rate), 0.05..=100.0, -60.0..=60.0]
}

/// Filters the first `count` frames of a group's rows.
#[simd]
fn run<S: Simd>(
    simd: S,
    kernel: &mut Kernel,
    group: usize,
    scratch: &mut ([Row; LANES], [Tile; CELL]),
    count: usize,
) {
    let (rows, frames) = scratch;
    lanes::to_frames(simd, rows, frames);
    match kernel {
        Kernel::Biquad(coefficients, states) => {
            let [mut s1, mut s2] = states[group];
            for (frame, &biquad) in frames[..count].iter_mut().zip(&*coefficients) {
                for ((x, s1), s2) in frame.0.iter_mut().zip(&mut s1).zip(&mut s2) {
                    let mut state = [*s1, *s2];
                    *x = biquad.step(&mut state, f64::from(*x)) as f32;
                    [*s1, *s2] = state;
                }
            }
            states[group] = [s1.map(flush_wide), s2.map(flush_wide)];
        }
        Kernel::StateVariable(coefficients, states) => {
            let [mut s1, mut s2] = states[group];
            for (frame, &filter) in frames[..count].iter_mut().zip(&*coefficients) {
                for ((x, s1), s2) in frame.0.iter_mut().zip(&mut s1).zip(&mut s2) {
                    let mut state = [*s1, *s2];
                    *x = filter.step(&mut state, *x);
                    [*s1, *s2] = state;
                }
            }
            states[group] = [s1.map(flush), s2.map(flush)];
        }
    }
    lanes::to_rows(simd, frames, rows);
}

impl Node for Filter {
    fn inputs(&self) -> usize {
        self.channels
    }

    fn outputs(&self) -> usize {
        self.channels
    }

    fn tail(&self) -> usize {
        self.tail
    }

    fn process(&mut self, input: Block<'_>, mut output: BlockMut<'_>) -> Result<(), Fault> {
        for span in cells(input.frames(), CELL) {
            let count = span.len();
            self.steer(count);
            for (group, first) in (0..self.channels).step_by(LANES).enumerate() {
                let used = LANES.min(self.channels - first);
                let (rows, idle) = self.scratch.0.split_at_mut(used);
                idle.fill(Row::ZERO);
                for (row, channel) in rows.iter_mut().zip(first..) {
                    row.0[..count].copy_from_slice(&input.channel(channel)[span.clone()]);
                }
                let (kernel, scratch) = (&mut self.kernel, &mut *self.scratch);
                dispatch!(self.level, simd => run(simd, kernel, group, scratch, count));
                for (row, channel) in self.scratch.0[..used].iter().zip(first..) {
                    output.channel_mut(channel)[span.clone()].copy_from_slice(&row.0[..count]);
                }
            }
        }
        Ok(())
    }
}

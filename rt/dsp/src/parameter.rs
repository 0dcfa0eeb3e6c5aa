//! Values that any thread sets and the audio thread follows without a click.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

/// A shared number. Clones are handles to the same one.
#[derive(Clone, Debug)]
pub struct Parameter(Arc<AtomicU32>);

/// A value that was refused because it is infinite or not a number.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("a parameter must be finite, not {0}")]
pub struct NotFinite(pub f32);

impl Parameter {
    /// A parameter with a first value.
    pub fn new(value: f32) -> Result<Self, NotFinite> {
        let parameter = Self::unity();
        parameter.set(value).map(|()| parameter)
    }

    /// A parameter that starts at 1.
    pub fn unity() -> Self {
        Self(Arc::new(AtomicU32::new(1f32.to_bits())))
    }

    /// Sets the value that the audio thread moves to, from its next block on.
    pub fn set(&self, value: f32) -> Result<(), NotFinite> {
        if !value.is_finite() {
            return Err(NotFinite(value));
        }
        self.0.store(value.to_bits(), Ordering::Relaxed);
        Ok(())
    }

    /// The value last set.
    pub fn get(&self) -> f32 {
        f32::from_bits(self.0.load(Ordering::Relaxed))
    }
}

/// The audio thread's side of a [`Parameter`]: it reaches each new value along a straight line.
#[derive(Clone, Debug)]
pub struct Smoothed {
    parameter: Parameter,
    frames: u32,
    /// `None` until the first block, which starts at the parameter's value of that moment.
    target: Option<f32>,
    step: f32,
    remaining: u32,
}

/// A value over one block: `target - step * remaining` before its first frame, rising by `step`
/// a frame until it holds at `target`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slope {
    target: f32,
    step: f32,
    remaining: u32,
}

impl Slope {
    /// The value in a frame of the block.
    #[inline]
    pub fn at(self, frame: usize) -> f32 {
        self.target - self.step * (self.remaining as i32 - 1 - frame as i32).max(0) as f32
    }

    /// The value, if it is the same throughout.
    pub fn constant(self) -> Option<f32> {
        (self.remaining == 0).then_some(self.target)
    }
}

impl Smoothed {
    /// The time that a change takes unless another is asked for, in seconds.
    pub const USUAL_SECONDS: f64 = 0.01;

    /// Follows `parameter`, taking [`Self::USUAL_SECONDS`] over each change.
    pub fn new(parameter: Parameter, sample_rate: u32) -> Self {
        Self::over(parameter, (Self::USUAL_SECONDS * f64::from(sample_rate)) as u32)
    }

    /// Follows `parameter`, taking `frames` over each change.
    pub fn over(parameter: Parameter, frames: u32) -> Self {
        Self { parameter, frames: frames.clamp(1, 1 << 30), target: None, step: 0.0, remaining: 0 }
    }

    /// Makes the next block set out from `value`.
    pub fn jump(&mut self, value: f32) {
        (self.target, self.remaining) = (Some(value), 0);
    }

    /// Moves on by a block, and returns the value over it.
    pub fn advance(&mut self, frames: usize) -> Slope {
        let target = self.parameter.get();
        if let Some(old) = self.target.replace(target).filter(|&old| old != target) {
            let now = old - self.step * self.remaining as f32;
            (self.step, self.remaining) = ((target - now) / self.frames as f32, self.frames);
        }
        let slope = Slope { target, step: self.step, remaining: self.remaining };
        self.remaining -= frames.min(self.remaining as usize) as u32;
        slope
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_a_line_from_wherever_the_value_is() {
        let parameter = Parameter::new(3.0).unwrap();
        let mut smoothed = Smoothed::over(parameter.clone(), 4);
        let mut block = |frames| {
            let slope = smoothed.advance(frames);
            (0..frames).map(|frame| slope.at(frame)).collect::<Vec<_>>()
        };
        parameter.set(0.0).unwrap();
        assert_eq!(block(2), [0.0, 0.0]);
        parameter.set(8.0).unwrap();
        assert_eq!(block(2), [2.0, 4.0]);
        parameter.set(0.0).unwrap();
        assert_eq!([block(3), block(3)].concat(), [3.0, 2.0, 1.0, 0.0, 0.0, 0.0]);
        assert!(parameter.set(f32::NAN).is_err());
    }
}

//! A gain on every channel.

use crate::parameter::Smoothed;
use crate::{Block, BlockMut, Fault, Node, Parameter};

/// Multiplies by a parameter, which it follows over 10 ms.
#[derive(Clone, Debug)]
pub struct Gain {
    channels: usize,
    gain: Smoothed,
}

impl Gain {
    /// `gain` is a ratio of amplitude.
    pub fn new(gain: Parameter, channels: usize, sample_rate: u32) -> Self {
        Self { channels, gain: Smoothed::new(gain, sample_rate) }
    }
}

impl Node for Gain {
    fn inputs(&self) -> usize {
        self.channels
    }

    fn outputs(&self) -> usize {
        self.channels
    }

    fn process(&mut self, input: Block<'_>, mut output: BlockMut<'_>) -> Result<(), Fault> {
        let slope = self.gain.advance(input.frames());
        for (to, from) in output.iter_mut().zip(input.iter()) {
            let pairs = to.iter_mut().zip(from);
            match slope.constant() {
                Some(gain) => pairs.for_each(|(to, from)| *to = gain * from),
                None => pairs.enumerate().for_each(|(n, (to, from))| *to = slope.at(n) * from),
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

    #[test]
    fn a_change_of_gain_is_a_line_over_10_ms() {
        let (parameter, ones) = (Parameter::unity(), Buffer::from_planar(2, vec![1.0; 200]));
        let mut gain = Gain::new(parameter.clone(), 2, 8_000);
        assert_eq!(run(&mut gain, &ones, 7), ones);
        parameter.set(-3.0).unwrap();
        for (frame, got) in run(&mut gain, &ones, 7).channel(1).iter().enumerate() {
            assert!((got - (1.0 - 0.05 * (frame + 1) as f32).max(-3.0)).abs() < 1e-6);
        }
    }
}

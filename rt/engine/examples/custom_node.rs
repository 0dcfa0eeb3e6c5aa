//! One trait, three uses: a source, a bus effect and a free node of the graph.
//!
//! `cargo run --release -p pinna-engine --example custom_node`

use std::f32::consts::TAU;

use pinna_dsp::parameter::Smoothed;
use pinna_dsp::{Block, BlockMut, Buffer, Fault, Node, Parameter};
use pinna_engine::{BusId, Config, DVec3, Edge, Error, Output, Play, Sound};

const RATE: u32 = 48_000;

/// A source has no inputs. This one is a sine whose frequency can be set from any thread.
struct Oscillator {
    hz: Smoothed,
    phase: f32,
}

impl Oscillator {
    fn new(hz: Parameter) -> Self {
        Self { hz: Smoothed::new(hz, RATE), phase: 0.0 }
    }
}

impl Node for Oscillator {
    fn inputs(&self) -> usize {
        0
    }

    fn outputs(&self) -> usize {
        1
    }

    fn process(&mut self, _: Block<'_>, mut output: BlockMut<'_>) -> Result<(), Fault> {
        let hz = self.hz.advance(output.frames());
        for (frame, sample) in output.channel_mut(0).iter_mut().enumerate() {
            *sample = (TAU * self.phase).sin();
            self.phase = (self.phase + hz.at(frame) / RATE as f32).fract();
        }
        Ok(())
    }
}

/// An effect has as many outputs as inputs. This one clips softly.
struct Saturator(usize);

impl Node for Saturator {
    fn inputs(&self) -> usize {
        self.0
    }

    fn outputs(&self) -> usize {
        self.0
    }

    fn process(&mut self, input: Block<'_>, mut output: BlockMut<'_>) -> Result<(), Fault> {
        for (input, output) in input.iter().zip(output.iter_mut()) {
            output.iter_mut().zip(input).for_each(|(y, x)| *y = x.tanh());
        }
        Ok(())
    }
}

fn main() -> Result<(), Error> {
    let output = Output::microphones(vec![DVec3::ZERO]);
    let (controller, mut renderer) = pinna_engine::build(Config::new(RATE), output)?;

    // As a voice, the node gets a place, with its delay, level and Doppler.
    let hz = Parameter::new(440.0)?;
    let shared = hz.clone();
    let sound = Sound::generated(move || Oscillator::new(shared.clone()));
    controller.play(sound, Play::at(DVec3::new(0.25, 0.0, 0.0)))?;

    controller.rewire(|mixer| {
        mixer.insert(BusId::OUTPUT, Box::new(Saturator(mixer.channels(BusId::OUTPUT))))?;
        // In the graph itself, it goes wherever an edge takes it.
        let hum = mixer.graph().add(Box::new(Oscillator::new(Parameter::new(50.0)?)))?;
        let edge = Edge::new(hum, mixer.input(BusId::OUTPUT)?);
        mixer.graph().connect(Edge { gain: Some(Parameter::new(0.1)?), ..edge })
    })?;

    let mut second = Buffer::new(1, RATE as usize);
    for value in [440.0, 660.0] {
        hz.set(value)?;
        renderer.process(second.block_mut());
        let rises = second.samples().windows(2).filter(|pair| pair[0] < 0.0 && pair[1] >= 0.0);
        println!("set to {value} Hz: {} cycles in a second", rises.count());
    }
    Ok(())
}

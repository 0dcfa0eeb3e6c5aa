//! Live input: a device's channels, as sources for voices.

mod ring;

use std::sync::Arc;
use std::time::{Duration, Instant};

use pinna_engine::{At, Voice};
use ring::Gauges;
pub use ring::{Intake, LiveInput};

use crate::health::Health;
use crate::{Device, Error, Format, host};

/// How one live input has gone so far.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InputStatus {
    /// The gaps, when the input came too late.
    pub underruns: u64,
    /// The cuts, when too much of it had gathered, or the host lost some.
    pub overruns: u64,
    /// From the converter to the node's output, as far as the host knows. A voice adds
    /// [`Sound::RUN_AHEAD`](pinna_engine::Sound::RUN_AHEAD).
    pub latency: Duration,
    /// The pitch to give its voice, so that it follows the input's clock: exactly 1 until the two
    /// clocks have drifted apart, and never more than 0.1 % away.
    pub pitch: f64,
}

/// An input stream. Once it is dropped, its inputs are silent.
pub struct Capture {
    stream: host::Stream,
    health: Arc<Health>,
    inputs: Vec<Arc<Gauges>>,
    device: Device,
    format: Format,
}

impl Capture {
    /// Opens a stream at the engine's rate, with callbacks as near to `buffer` frames as the device
    /// allows. Each group is one or two of its channels, from 0, and becomes one input.
    pub fn open(
        device: &Device,
        sample_rate: u32,
        groups: &[Vec<usize>],
        buffer: usize,
    ) -> Result<(Self, Vec<LiveInput>), Error> {
        if groups.iter().any(|group| !(1..=2).contains(&group.len())) {
            return Err(Error::Routing("a live input takes one channel, or two".to_owned()));
        }
        let width = groups.iter().flatten().max().map_or(1, |last| last.saturating_add(1));
        let asked = device.negotiate(sample_rate, width, buffer)?;
        let (intake, nodes) = Intake::new(asked, groups);
        let (health, inputs) =
            (intake.health.clone(), nodes.iter().map(LiveInput::gauges).collect());
        let (stream, format) =
            device.handle.input(asked, intake).map_err(|why| device.unavailable(why))?;
        Ok((Self { stream, health, inputs, device: device.clone(), format }, nodes))
    }

    /// The format that was obtained.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Starts the stream, and waits until enough has come for the inputs to play with no gap.
    /// `burst` is the most frames that the engine makes at a time: the output's buffer, rounded up
    /// to whole quanta.
    pub fn start(&self, burst: usize) -> Result<(), Error> {
        self.inputs.iter().for_each(|input| input.expect(burst));
        self.stream.start().map_err(|why| self.device.unavailable(why))?;
        while !self.inputs.iter().all(|input| input.has_had_enough()) {
            self.check()?;
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// How each input has gone.
    pub fn status(&self) -> Vec<InputStatus> {
        self.inputs.iter().map(|input| input.status()).collect()
    }

    /// Gives each input's voice the [pitch](InputStatus::pitch) that follows the input's clock. Call
    /// it several times a second.
    pub fn steer(&self, voices: &[Voice]) -> Result<(), pinna_engine::Error> {
        for (voice, status) in voices.iter().zip(self.status()) {
            if voice.snapshot().pitch != status.pitch {
                voice.set_pitch(status.pitch, At::Now)?;
            }
        }
        Ok(())
    }

    /// Fails if the device is lost. Once it is started, call this several times a second.
    pub fn check(&self) -> Result<(), Error> {
        self.health.check(Instant::now()).map_err(|why| self.device.lost(why))
    }
}

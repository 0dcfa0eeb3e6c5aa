//! A renderer that plays on a device.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use pinna_engine::Renderer;

use crate::feed::{Feed, Gauges};
use crate::{Device, Error, Format, Programme, host};

/// How long a host may keep its callback after its stream is closed.
const RELEASE: Duration = Duration::from_secs(1);

/// How a playback has gone so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// The frames taken from the renderer.
    pub frames: u64,
    /// Each of the renderer's channels' largest magnitude since the last status; full scale is 1.
    pub peaks: Vec<f32>,
    /// The samples past full scale, or not finite.
    pub clipped_samples: u64,
    /// The gaps that the host has reported. Not every host reports them.
    pub underruns: u64,
    /// The most frames in any callback.
    pub longest_callback: usize,
    /// The mean time from a callback to its sound, as far as the host knows.
    pub latency: Duration,
    /// Whether the programme's last frame has been heard.
    pub is_finished: bool,
}

/// An output stream. Dropping it stops the sound, and frees the renderer on the dropping thread.
pub struct Playback {
    // The stream must go first, so that the renderer has a home to come to.
    stream: host::Stream,
    home: Receiver<Renderer>,
    gauges: Arc<Gauges>,
    device: Device,
    format: Format,
}

impl Playback {
    /// Opens a stream at the renderer's rate, with room for all its channels, and callbacks as near
    /// to `buffer` frames as the device allows. It is silent until it is started.
    pub fn open(device: &Device, programme: Programme, buffer: usize) -> Result<Self, Error> {
        let asked =
            device.negotiate(programme.renderer.sample_rate(), programme.width()?, buffer)?;
        let (feed, home) = Feed::new(programme, asked);
        let gauges = feed.gauges.clone();
        let (stream, format) =
            device.handle.output(asked, feed).map_err(|why| device.unavailable(why))?;
        Ok(Self { stream, home, gauges, device: device.clone(), format })
    }

    /// The format that was obtained.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Starts the sound.
    pub fn start(&self) -> Result<(), Error> {
        self.stream.start().map_err(|why| self.device.unavailable(why))
    }

    /// How it has gone, whether or not it has failed.
    pub fn status(&self) -> Status {
        let (is_finished, gauges) = (self.gauges.is_finished(), &self.gauges);
        Status {
            frames: gauges.frames.load(Relaxed),
            peaks: gauges.peaks.iter().map(|peak| f32::from_bits(peak.swap(0, Relaxed))).collect(),
            clipped_samples: gauges.clipped.load(Relaxed),
            underruns: gauges.health.glitches(),
            longest_callback: gauges.health.longest(),
            latency: gauges.health.delay(),
            is_finished,
        }
    }

    /// Fails if the device is lost or the graph has a fault. Once it is started, call this several
    /// times a second, after [`Self::status`].
    pub fn check(&self) -> Result<(), Error> {
        self.gauges.health.check(Instant::now()).map_err(|why| self.device.lost(why))?;
        if self.gauges.has_fault.load(Relaxed) { Err(Error::Fault) } else { Ok(()) }
    }

    /// Stops at once and gives the renderer back, which may then play on another device.
    pub fn stop(self) -> Result<Renderer, Error> {
        let Self { stream, home, device, .. } = self;
        stream.close();
        home.recv_timeout(RELEASE).map_err(|_| device.lost("it would not stop".to_owned()))
    }
}

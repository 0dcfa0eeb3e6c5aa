//! The output callback: from a renderer to a device's interleaved samples.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use dasp_sample::{FromSample, Sample};
use pinna_dsp::Buffer;
use pinna_dsp::random::Random;
use pinna_engine::Renderer;

use crate::health::Health;
use crate::{Encoding, Error, Format};

/// A longer callback is rendered in parts of this many frames.
const MOST_FRAMES: usize = 8_192;

/// What to play.
pub struct Programme {
    /// Makes the audio.
    pub renderer: Renderer,
    /// How many frames to take from it, its latency included; with `None`, there is no end.
    pub frames: Option<u64>,
    /// The device's channel, from 0, for each of the renderer's. The device's others are silent.
    pub routing: Vec<usize>,
}

impl Programme {
    /// With no end, on the device's first channels.
    pub fn new(renderer: Renderer) -> Self {
        Self { routing: (0..renderer.channels()).collect(), renderer, frames: None }
    }

    /// The channels that the device needs.
    pub(crate) fn width(&self) -> Result<usize, Error> {
        let (routing, channels) = (&self.routing, self.renderer.channels());
        if routing.len() != channels {
            return Err(Error::Routing(format!(
                "the output has {channels} channels, so give as many of the device's, not {}",
                routing.len()
            )));
        }
        if (1..channels).any(|index| routing[..index].contains(&routing[index])) {
            return Err(Error::Routing("a channel of the device is given twice".to_owned()));
        }
        Ok(routing.iter().max().map_or(0, |last| last.saturating_add(1)))
    }
}

/// What the callback tells other threads.
#[derive(Default)]
pub struct Gauges {
    pub health: Health,
    pub frames: AtomicU64,
    pub clipped: AtomicU64,
    /// The bits of each channel's largest magnitude since it was last taken. They order as it does.
    pub peaks: Vec<AtomicU32>,
    pub has_fault: AtomicBool,
    is_finished: AtomicBool,
}

impl Gauges {
    /// Once this is true, the other gauges cover the whole programme.
    pub fn is_finished(&self) -> bool {
        self.is_finished.load(Acquire)
    }
}

/// All that the callback owns. A host may drop it on the audio thread, so it then sends the
/// renderer home instead of freeing it.
pub struct Feed {
    renderer: Option<Renderer>,
    home: SyncSender<Renderer>,
    routing: Vec<usize>,
    format: Format,
    planar: Buffer,
    dither: Random,
    /// The frames still to render, and those of silence since the last.
    left: u64,
    silence: u64,
    pub gauges: Arc<Gauges>,
}

impl Feed {
    pub fn new(programme: Programme, format: Format) -> (Self, Receiver<Renderer>) {
        let Programme { renderer, frames, routing } = programme;
        let (home, receiver) = sync_channel(1);
        let peaks = routing.iter().map(|_| AtomicU32::new(0)).collect();
        let feed = Self {
            planar: Buffer::new(renderer.channels(), MOST_FRAMES),
            renderer: Some(renderer),
            home,
            routing,
            format,
            dither: Random::new(0),
            left: frames.unwrap_or(u64::MAX),
            silence: 0,
            gauges: Arc::new(Gauges { peaks, ..Gauges::default() }),
        };
        (feed, receiver)
    }

    /// Overwrites a callback's samples, which will be heard after `delay`.
    pub fn fill<T>(&mut self, output: &mut [T], delay: Duration)
    where
        T: Sample + FromSample<f32> + FromSample<i32>,
    {
        let Self { renderer: Some(renderer), gauges, planar, dither, .. } = self else { return };
        let Format { channels, encoding, sample_rate, .. } = self.format;
        gauges.health.count_callback(output.len() / channels, delay);
        // Stopping a stream throws away what it holds, so that must be silence alone.
        let held = gauges.health.longest_delay().as_secs_f64() * f64::from(sample_rate);
        if self.left == 0 && self.silence >= held as u64 + 2 * gauges.health.longest() as u64 {
            gauges.is_finished.store(true, Release);
        }
        output.fill(T::EQUILIBRIUM);
        for part in output.chunks_mut(channels * MOST_FRAMES) {
            let room = (part.len() / channels) as u64;
            let frames = room.min(self.left);
            (self.left, self.silence) = (self.left - frames, self.silence + room - frames);
            renderer.process(planar.slice_mut(0..frames as usize));
            let rendered = planar.slice(0..frames as usize);
            for ((samples, &to), gauge) in rendered.iter().zip(&self.routing).zip(&gauges.peaks) {
                let (mut peak, mut clipped) = (0.0f32, 0);
                for (frame, &sample) in part.chunks_exact_mut(channels).zip(samples) {
                    clipped += u64::from(!(-1.0..=1.0).contains(&sample));
                    // One NaN can silence a system's mixer for every program.
                    let sample = if sample.is_finite() { sample } else { 0.0 };
                    peak = peak.max(sample.abs());
                    frame[to] = match encoding {
                        Encoding::Float(_) => T::from_sample(sample),
                        Encoding::Signed(bits) | Encoding::Unsigned(bits) => {
                            T::from_sample(quantise(sample, bits.min(32), dither))
                        }
                    };
                }
                gauge.fetch_max(peak.to_bits(), Relaxed);
                gauges.clipped.fetch_add(clipped, Relaxed);
            }
            gauges.frames.fetch_add(frames, Relaxed);
        }
        gauges.has_fault.store(renderer.fault().is_some(), Relaxed);
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        // If nobody waits for it any more, there is no better place to free it than here.
        if let Some(renderer) = self.renderer.take() {
            self.home.try_send(renderer).ok();
        }
    }
}

/// Rounds and clips to the top `bits` of an `i32`. Up to 16 bits, where distortion could be heard,
/// it adds triangular dither to all but silence.
#[inline]
fn quantise(sample: f32, bits: u32, dither: &mut Random) -> i32 {
    let full = f64::from(1u32 << (bits - 1));
    let mut steps = f64::from(sample) * full;
    if bits <= 16 && sample != 0.0 {
        steps += dither.uniform(-0.5, 0.5) + dither.uniform(-0.5, 0.5);
    }
    (steps.round_ties_even().clamp(-full, full - 1.0) as i32) << (32 - bits)
}

#[cfg(test)]
mod tests {
    use dasp_sample::{I24, U24};
    use pinna_dsp::{Block, BlockMut, Fault, Node};
    use pinna_engine::{BusId, Clip, Config, DVec3, Output, Play};

    use super::*;

    const FRAMES: usize = 30_000;

    /// Noise from nearby, in four channels, loud enough to clip.
    fn renderer() -> Renderer {
        let (controller, renderer) =
            pinna_engine::build(Config::new(48_000), Output::ambisonics(1)).unwrap();
        let noise = Random::new(1).noise(FRAMES);
        let clip = Clip::new(Block::new(&noise, 1, FRAMES), 48_000).unwrap();
        controller.play(clip, Play::at(DVec3::new(0.5, 0.4, 0.3))).unwrap();
        controller.monitor();
        renderer
    }

    fn format(channels: usize, encoding: Encoding) -> Format {
        Format { sample_rate: 48_000, channels, encoding, buffer: 256 }
    }

    /// Plays in callbacks of random sizes, and returns the worst error, in steps of the encoding.
    fn worst_error<T>(encoding: Encoding, step: f64) -> f64
    where
        T: Sample + FromSample<f32> + FromSample<i32>,
        f64: FromSample<T>,
    {
        let mut want = Buffer::new(4, FRAMES);
        renderer().process(want.block_mut());
        let routing = vec![5, 0, 1, 3];
        let programme = Programme {
            renderer: renderer(),
            frames: Some(FRAMES as u64),
            routing: routing.clone(),
        };
        let (mut feed, _home) = Feed::new(programme, format(6, encoding));
        let (mut output, mut random) = (vec![T::from_sample(0.7f32); 12 * FRAMES], Random::new(2));
        let counted = allocation_counter::measure(|| {
            let mut rest = &mut output[..];
            for frames in [0, 1, 9_000].into_iter().chain((0..).map(|_| random.index(1..700))) {
                let (part, after) = rest.split_at_mut(rest.len().min(6 * frames));
                feed.fill(part, Duration::ZERO);
                rest = after;
                if rest.is_empty() {
                    break;
                }
            }
        });
        assert_eq!((counted.count_total, counted.count_current), (0, 0), "{encoding}");
        let past = want.samples().iter().filter(|sample| sample.abs() > 1.0).count() as u64;
        assert!(past > 100 && feed.gauges.is_finished());
        assert_eq!(feed.gauges.clipped.load(Relaxed), past);
        let peak = want.channel(2).iter().fold(0.0f32, |peak, sample| peak.max(sample.abs()));
        assert_eq!(feed.gauges.peaks[2].load(Relaxed), peak.to_bits());

        let error = |(index, &got): (usize, &T)| {
            let from = routing.iter().position(|&to| to == index % 6);
            let want = from.and_then(|from| want.channel(from).get(index / 6));
            let want = f64::from(*want.unwrap_or(&0.0));
            let want =
                if let Encoding::Float(_) = encoding { want } else { want.clamp(-1.0, 1.0 - step) };
            (got.to_sample::<f64>() - want).abs() / step
        };
        output.iter().enumerate().map(error).fold(0.0, f64::max)
    }

    #[test]
    fn any_callback_gets_the_rendered_samples_in_any_encoding_with_no_allocation() {
        use Encoding::{Float, Signed, Unsigned};
        let step = |bits: i32| 2f64.powi(1 - bits);
        assert_eq!(worst_error::<f32>(Float(32), 1.0), 0.0);
        assert_eq!(worst_error::<f64>(Float(64), 1.0), 0.0);
        assert!(worst_error::<i32>(Signed(32), step(32)) <= 0.5);
        assert!(worst_error::<I24>(Signed(24), step(24)) <= 0.5);
        assert!(worst_error::<U24>(Unsigned(24), step(24)) <= 0.5);
        assert!((1.0..=1.5).contains(&worst_error::<i16>(Signed(16), step(16))));
        assert!((1.0..=1.5).contains(&worst_error::<u8>(Unsigned(8), step(8))));
    }

    #[test]
    fn it_finishes_when_the_device_has_played_the_last_frame_and_gives_the_renderer_back() {
        let programme = Programme { frames: Some(150), ..Programme::new(renderer()) };
        let (mut feed, home) = Feed::new(programme, format(4, Encoding::Float(32)));
        let mut given = 0;
        while !feed.gauges.is_finished() {
            feed.fill(&mut [0.0f32; 400], Duration::from_millis(20));
            given += 100;
        }
        assert!((150 + 960..=150 + 960 + 400).contains(&given), "{given}");
        assert_eq!(feed.gauges.frames.load(Relaxed), 150);
        drop(feed);
        assert_eq!(home.try_recv().unwrap().channels(), 4);
    }

    #[test]
    fn a_fault_is_flagged() {
        struct Broken(usize);
        impl Node for Broken {
            fn inputs(&self) -> usize {
                self.0
            }
            fn outputs(&self) -> usize {
                self.0
            }
            fn process(&mut self, _: Block<'_>, _: BlockMut<'_>) -> Result<(), Fault> {
                Err("broken".into())
            }
        }
        let (controller, renderer) =
            pinna_engine::build(Config::new(48_000), Output::ambisonics(1)).unwrap();
        let bus = BusId::OUTPUT;
        controller
            .rewire(|mixer| mixer.insert(bus, Box::new(Broken(mixer.channels(bus)))))
            .unwrap();
        let (mut feed, _home) = Feed::new(Programme::new(renderer), format(4, Encoding::Float(32)));
        feed.fill(&mut [0.0f32; 400], Duration::ZERO);
        assert!(feed.gauges.has_fault.load(Relaxed));
    }

    #[test]
    fn a_routing_must_give_each_channel_a_place_of_its_own() {
        let width = |routing: &[usize]| {
            Programme { routing: routing.to_vec(), ..Programme::new(renderer()) }.width()
        };
        assert_eq!(width(&[7, 0, 1, 2]), Ok(8));
        assert!(width(&[0, 1]).unwrap_err().to_string().contains("has 4 channels"));
        assert!(width(&[0, 1, 2, 1]).unwrap_err().to_string().contains("twice"));
    }
}

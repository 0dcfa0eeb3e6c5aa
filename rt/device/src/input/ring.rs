//! The ring between an input's callback and the engine, whose clocks differ.
//!
//! The ring is kept near a *cushion* that covers a callback of each side. When its low-water mark
//! strays, the voice is asked to play a little faster or slower, which its reader does band-limited.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize};
use std::time::Duration;

use dasp_sample::{FromSample, Sample};
use pinna_dsp::{Block, BlockMut, Fault, Node};
use pinna_engine::{CELL, Sound};
use rtrb::{Consumer, Producer, RingBuffer};

use crate::health::Health;
use crate::{Format, InputStatus};

/// In frames. A cushion is at most a third of it.
const CAPACITY: usize = 1 << 17;
/// An output starts by filling its own buffers, faster than any input could follow. An input is
/// silent for that many of its bursts.
const OPENING_BURSTS: usize = 4;
/// Frames too many or too few are worked off in about this many seconds.
const SETTLING: f64 = 4.0;
/// The most by which the pitch is trimmed: 1.7 cents, and ten times the error of a poor crystal.
const MOST_TRIM: f64 = 1e-3;

/// What one input's two ends tell other threads.
#[derive(Default)]
pub struct Gauges {
    health: Arc<Health>,
    sample_rate: f64,
    burst: AtomicUsize,
    taken: AtomicU64,
    underruns: AtomicU64,
    overruns: AtomicU64,
    /// The frames by which the last second's low-water mark was outside its band.
    excess: AtomicI64,
}

impl Gauges {
    pub fn expect(&self, burst: usize) {
        self.burst.store(burst, Relaxed);
    }

    /// The frames that the ring holds when it starts to play. A voice's first read is long by its
    /// run-ahead.
    fn cushion(&self) -> usize {
        let burst = self.burst.load(Relaxed).next_multiple_of(CELL);
        (self.health.longest() + burst + 2 * Sound::RUN_AHEAD).min(CAPACITY / 3)
    }

    pub fn has_had_enough(&self) -> bool {
        self.taken.load(Relaxed) >= self.cushion() as u64
    }

    pub fn status(&self) -> InputStatus {
        let trim = self.excess.load(Relaxed) as f64 / (SETTLING * self.sample_rate);
        let cushion = Duration::from_secs_f64(self.cushion() as f64 / self.sample_rate);
        InputStatus {
            underruns: self.underruns.load(Relaxed),
            overruns: self.overruns.load(Relaxed) + self.health.glitches(),
            latency: self.health.delay() + cushion,
            pitch: 1.0 + trim.clamp(-MOST_TRIM, MOST_TRIM),
        }
    }
}

/// A mono input has the same sample twice.
type Frame = [f32; 2];

/// All that the input's callback owns.
pub struct Intake {
    pub health: Arc<Health>,
    channels: usize,
    rings: Vec<([usize; 2], Producer<Frame>, Arc<Gauges>)>,
}

impl Intake {
    pub fn new(format: Format, groups: &[Vec<usize>]) -> (Self, Vec<LiveInput>) {
        let health = Arc::new(Health::default());
        let ends = |group: &Vec<usize>| {
            let (producer, ring) = RingBuffer::new(CAPACITY);
            let (health, sample_rate) = (health.clone(), format.sample_rate.into());
            let gauges = Arc::new(Gauges { health, sample_rate, ..Gauges::default() });
            let node = LiveInput {
                ring,
                channels: group.len(),
                gauges: gauges.clone(),
                asked: 0,
                run: None,
            };
            (([group[0], group[group.len() - 1]], producer, gauges), node)
        };
        let (rings, nodes) = groups.iter().map(ends).unzip();
        (Self { health, channels: format.channels, rings }, nodes)
    }

    /// Takes a callback's samples, which were captured `delay` ago.
    pub fn take<T: Sample>(&mut self, samples: &[T], delay: Duration)
    where
        f32: FromSample<T>,
    {
        let frames = samples.len() / self.channels;
        self.health.count_callback(frames, delay);
        for (channels, ring, gauges) in &mut self.rings {
            // What does not fit is lost. The reader finds the ring too full, and counts that.
            if let Ok(room) = ring.write_chunk_uninit(frames.min(ring.slots())) {
                let pick = |frame: &[T]| channels.map(|channel| frame[channel].to_sample());
                room.fill_from_iter(samples.chunks_exact(self.channels).map(pick));
            }
            gauges.taken.fetch_add(frames as u64, Relaxed);
        }
    }
}

/// One or two channels of an input device, as a source. Play it with [`Sound::once`], and keep its
/// voice at [`InputStatus::pitch`].
pub struct LiveInput {
    ring: Consumer<Frame>,
    channels: usize,
    gauges: Arc<Gauges>,
    /// The frames that have been asked of it.
    asked: usize,
    /// `None` while it waits for its cushion.
    run: Option<Window>,
}

/// Up to a second of reads.
struct Window {
    frames: usize,
    /// The fewest frames that a read has left in the ring.
    lowest: usize,
}

impl Window {
    const NEW: Self = Self { frames: 0, lowest: usize::MAX };
}

impl LiveInput {
    pub(crate) fn gauges(&self) -> Arc<Gauges> {
        self.gauges.clone()
    }

    /// Brings the ring to where `frames` can be read from it with a bounded delay, if it can.
    fn regulate(&mut self, frames: usize) -> bool {
        let Self { ring, gauges, asked, run, .. } = self;
        *asked = asked.saturating_add(frames);
        if *asked <= OPENING_BURSTS * gauges.burst.load(Relaxed) {
            return false;
        }
        let (held, cushion) = (ring.slots(), gauges.cushion().max(frames));
        let is_running = run.is_some();
        if held < if is_running { frames } else { cushion } {
            gauges.underruns.fetch_add(is_running.into(), Relaxed);
            *run = None;
            return false;
        }
        if !is_running || held > 2 * cushion {
            gauges.overruns.fetch_add(is_running.into(), Relaxed);
            // A full ring has turned the newest frames away, so all that it holds is stale.
            let kept = if held == CAPACITY { 0 } else { cushion };
            ring.read_chunk(held - kept).into_iter().for_each(|stale| stale.commit_all());
            *run = (kept > 0).then_some(Window::NEW);
        }
        let Some(window) = run else { return false };
        window.frames += frames;
        window.lowest = window.lowest.min(ring.slots() - frames);
        if window.frames as f64 >= gauges.sample_rate {
            // With one clock the mark stays in this band, whichever side's callback comes first.
            let top = 2 * Sound::RUN_AHEAD + gauges.health.longest();
            let inside = window.lowest.clamp(Sound::RUN_AHEAD, top);
            gauges.excess.store(window.lowest as i64 - inside as i64, Relaxed);
            *window = Window::NEW;
        }
        true
    }
}

impl Node for LiveInput {
    fn inputs(&self) -> usize {
        0
    }

    fn outputs(&self) -> usize {
        self.channels
    }

    fn process(&mut self, _: Block<'_>, mut output: BlockMut<'_>) -> Result<(), Fault> {
        if !self.regulate(output.frames()) {
            output.fill(0.0);
            return Ok(());
        }
        let chunk = self.ring.read_chunk(output.frames())?;
        let (first, second) = chunk.as_slices();
        for (channel, samples) in output.iter_mut().enumerate() {
            let frames = first.iter().chain(second);
            samples.iter_mut().zip(frames).for_each(|(sample, frame)| *sample = frame[channel]);
        }
        chunk.commit_all();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use pinna_dsp::Buffer;
    use pinna_engine::{At, Config, DVec3, Output, Play};

    use super::*;
    use crate::Encoding;

    fn ends(channels: usize, group: &[usize], burst: usize) -> (Intake, LiveInput) {
        let format =
            Format { sample_rate: 8_000, channels, encoding: Encoding::Float(32), buffer: 0 };
        let (intake, mut nodes) = Intake::new(format, &[group.to_vec()]);
        nodes[0].gauges.expect(burst);
        (intake, nodes.remove(0))
    }

    #[test]
    fn it_gives_the_chosen_channels_exactly_and_counts_each_gap_and_cut() {
        let (mut intake, mut node) = ends(3, &[2, 0], 128);
        let (gauges, mut next) = (node.gauges(), 0i16);
        let mut write = |callbacks: usize| {
            for _ in 0..callbacks {
                let frames = (0..128).flat_map(|n| [-(next + n), 7, next + n]);
                intake.take(&frames.collect::<Vec<_>>(), Duration::ZERO);
                next = (next + 128) % 16_384;
            }
        };
        // The number of the first frame read, or `None` for silence.
        let mut read = || {
            let mut block = Buffer::from_channels(&[[9.0; 128]; 2]);
            node.process(Block::new(&[], 0, 128), block.block_mut()).unwrap();
            let first = block.channel(0)[0] * 32_768.0;
            let ramp = |sign: f32| (0..128).map(move |n| sign * (first + n as f32) / 32_768.0);
            let is_silent = block.samples().iter().all(|&sample| sample == 0.0);
            assert!(is_silent || block.samples().iter().copied().eq(ramp(1.0).chain(ramp(-1.0))));
            (!is_silent).then_some(first as usize / 128)
        };
        let counts = || (gauges.status().underruns, gauges.status().overruns);

        // The cushion is 8 callbacks. Before the first read, nothing counts.
        write(7);
        (0..=OPENING_BURSTS).for_each(|_| assert_eq!(read(), None));
        assert!(!gauges.has_had_enough());
        write(23);
        (22..30).for_each(|callback| assert_eq!(read(), Some(callback)));
        assert_eq!((counts(), read(), read(), counts()), ((0, 0), None, None, (1, 0)));
        write(8);
        assert_eq!(read(), Some(30));
        write(10);
        assert_eq!((read(), counts()), (Some(40), (1, 1)));
        // After a long pause, old sound is not played.
        write(2_000);
        assert_eq!((read(), counts()), (None, (1, 2)));
        write(8);
        assert_eq!(read(), Some(2_048 % 128));
    }

    /// Plays a tone from a clock that is fast by `drift`, for 40 simulated minutes at 8 kHz. Returns
    /// the status, and the worst departure of the output from a tone.
    fn drifting(drift: f64, follow: bool) -> (InputStatus, f32) {
        let (mut intake, node) = ends(1, &[0], 256);
        let gauges = node.gauges();
        let config = Config { air: None, ..Config::new(8_000) };
        let (controller, mut renderer) =
            pinna_engine::build(config, Output::microphones(vec![DVec3::ZERO])).unwrap();
        let voice = controller.play(Sound::once(Box::new(node)), Play::at(DVec3::X)).unwrap();
        let tone: Vec<_> = (0..160).map(|n| (TAU * f64::from(n) / 16.0).sin() as f32).collect();
        let (mut block, mut captured, mut worst) = (Buffer::new(1, 256), -2_000.0, 0.0f32);
        for callback in 0..75_000 {
            let counted = allocation_counter::measure(|| {
                while captured < f64::from(callback) * 256.0 * (1.0 + drift) {
                    intake.take(&tone, Duration::ZERO);
                    captured += 160.0;
                }
                renderer.process(block.block_mut());
            });
            assert_eq!((counted.count_total, counted.count_current), (0, 0));
            // Half a period apart, a tone's samples cancel.
            let sums = block.samples().windows(9).map(|run| (run[0] + run[8]).abs());
            if callback > 8 {
                worst = sums.fold(worst, f32::max);
                assert!(!follow || block.samples().iter().any(|&sample| sample > 0.9));
            }
            if follow && callback % 8 == 0 {
                voice.set_pitch(gauges.status().pitch, At::Now).unwrap();
                controller.poll();
            }
        }
        (gauges.status(), worst)
    }

    #[test]
    fn a_voice_follows_a_drifting_clock_with_no_gap_or_cut() {
        for drift in [-3e-4, 0.0, 3e-4] {
            let (status, worst) = drifting(drift, true);
            assert_eq!((status.underruns, status.overruns), (0, 0), "{drift}");
            // A tone that is 0.1 % off leaves pi / 1000.
            assert!(worst < 4e-3, "{drift}: {worst}");
            assert!(drift != 0.0 || status.pitch == 1.0);
        }
        assert!(drifting(-3e-4, false).0.underruns > 3);
        assert!(drifting(3e-4, false).0.overruns > 3);
    }
}

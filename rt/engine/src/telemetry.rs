//! What the renderer tells any thread about itself, without waiting for one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pinna_dsp::Block;
use triple_buffer::{Input, Output};

use crate::Config;
use crate::graph::Schedule;

/// The frames in [`Telemetry::scope`].
pub const SCOPE_FRAMES: usize = 2_048;
/// Readings are made over at least this many seconds.
const WINDOW_SECONDS: f64 = 0.02;

/// The level of a bus after its fader, as ratios of full scale.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Level {
    /// The largest sample of any channel in the last window.
    pub peak: f32,
    /// The RMS of the loudest channel in the last window.
    pub rms: f32,
    /// The largest sample since monitoring began.
    pub highest: f32,
}

/// The renderer's state over the last window of about 20 ms, or of one callback if that is longer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Telemetry {
    /// The frames delivered since monitoring began.
    pub frames: u64,
    /// The voices that are heard.
    pub real_voices: usize,
    /// The voices that only keep their place: silent ones, and those under the cap's line.
    pub virtual_voices: usize,
    /// Those of either kind that have reached their end, but still have sound in flight.
    pub draining_voices: usize,
    /// Each bus, by [`BusId::index`](crate::BusId::index). The reverb send is left out.
    pub buses: Vec<Level>,
    /// The last [`SCOPE_FRAMES`] frames of the first two output channels; of the one twice, if
    /// there is only one.
    pub scope: Vec<[f32; 2]>,
    /// The time that callbacks took, over the time that they cover.
    pub load: f32,
    /// The same for the worst callback in the window.
    pub peak_load: f32,
    /// The callbacks since monitoring began that took longer than they cover.
    pub missed_deadlines: u64,
    /// Whether a node in the graph has failed, and is silent.
    pub has_fault: bool,
}

/// Reads telemetry. Clones may be used from any thread.
#[derive(Clone)]
pub struct Monitor {
    latest: Arc<Mutex<Output<Telemetry>>>,
    watched: Arc<AtomicBool>,
}

impl Monitor {
    /// The latest reading.
    pub fn read(&self) -> Telemetry {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner).read().clone()
    }

    /// Has the renderer start measuring.
    pub(crate) fn watch(&self) -> Self {
        self.watched.store(true, Ordering::Relaxed);
        self.clone()
    }
}

pub(crate) fn pair(config: &Config) -> (Publisher, Monitor) {
    let buses = vec![Level::default(); config.max_buses];
    let blank = Telemetry { buses, scope: vec![[0.0; 2]; SCOPE_FRAMES], ..Default::default() };
    let (input, output) = triple_buffer::triple_buffer(&blank);
    let watched = Arc::new(AtomicBool::new(false));
    let publisher = Publisher {
        input,
        watched: watched.clone(),
        sample_rate: f64::from(config.sample_rate),
        meters: vec![Meter::default(); config.max_buses],
        metered: 0,
        scope: blank.scope,
        scope_head: 0,
        window: Window::default(),
        frames: 0,
        missed: 0,
    };
    (publisher, Monitor { latest: Arc::new(Mutex::new(output)), watched })
}

#[derive(Clone, Copy, Default)]
struct Meter {
    peak: f32,
    energy: f64,
    highest: f32,
}

#[derive(Default)]
struct Window {
    frames: usize,
    busy: Duration,
    peak_load: f64,
}

/// The renderer's side.
pub struct Publisher {
    input: Input<Telemetry>,
    watched: Arc<AtomicBool>,
    sample_rate: f64,
    meters: Vec<Meter>,
    /// The frames that the meters hold.
    metered: usize,
    scope: Vec<[f32; 2]>,
    scope_head: usize,
    window: Window,
    frames: u64,
    missed: u64,
}

impl Publisher {
    pub fn is_watched(&self) -> bool {
        self.watched.load(Ordering::Relaxed)
    }

    pub fn end_quantum(&mut self, schedule: &Schedule) {
        if !self.is_watched() {
            return;
        }
        for (bus, (meter, block)) in self.meters.iter_mut().zip(schedule.meters()).enumerate() {
            let heard = if bus == 0 { block } else { block.select(0..block.channels() - 1) };
            let (peak, energy) = measure(heard);
            (meter.peak, meter.energy) = (meter.peak.max(peak), meter.energy + f64::from(energy));
        }
        let output = schedule.output();
        self.metered += output.frames();
        let (left, right) = (output.channel(0), output.channel(output.channels().min(2) - 1));
        for (&left, &right) in left.iter().zip(right) {
            self.scope[self.scope_head] = [left, right];
            self.scope_head = (self.scope_head + 1) % SCOPE_FRAMES;
        }
    }

    /// `counts` gives the real, virtual and draining voices.
    pub fn end_callback(
        &mut self,
        frames: usize,
        busy: Duration,
        schedule: &Schedule,
        counts: impl FnOnce() -> [usize; 3],
    ) {
        if frames == 0 {
            return;
        }
        let load =
            |busy: Duration, frames: usize| busy.as_secs_f64() * self.sample_rate / frames as f64;
        let window = &mut self.window;
        (window.frames, window.busy) = (window.frames + frames, window.busy + busy);
        window.peak_load = window.peak_load.max(load(busy, frames));
        self.missed += u64::from(load(busy, frames) > 1.0);
        self.frames += frames as u64;
        if (window.frames as f64) < WINDOW_SECONDS * self.sample_rate || self.metered == 0 {
            return;
        }
        let (window, metered) = (std::mem::take(window), std::mem::take(&mut self.metered));
        let next = self.input.input_buffer_mut();
        [next.real_voices, next.virtual_voices, next.draining_voices] = counts();
        (next.frames, next.missed_deadlines, next.has_fault) =
            (self.frames, self.missed, schedule.fault().is_some());
        (next.load, next.peak_load) =
            (load(window.busy, window.frames) as f32, window.peak_load as f32);
        for (level, meter) in next.buses.iter_mut().zip(&mut self.meters) {
            let (peak, highest) = (meter.peak, meter.highest.max(meter.peak));
            *level = Level { peak, rms: (meter.energy / metered as f64).sqrt() as f32, highest };
            *meter = Meter { highest, ..Meter::default() };
        }
        next.scope.copy_from_slice(&self.scope);
        next.scope.rotate_left(self.scope_head);
        self.input.publish();
    }
}

/// The largest sample, and the largest sum of squares of any channel.
fn measure(block: Block<'_>) -> (f32, f32) {
    // Eight running values, so that the compiler can keep them in vectors.
    let (mut peaks, mut most) = ([0.0f32; 8], 0.0f32);
    for channel in block.iter() {
        let (mut sums, (eights, rest)) = ([0.0; 8], channel.as_chunks::<8>());
        let mut last = [0.0; 8];
        last[..rest.len()].copy_from_slice(rest);
        for eight in eights.iter().chain([&last]) {
            for ((sum, peak), sample) in sums.iter_mut().zip(&mut peaks).zip(eight) {
                *sum += sample * sample;
                *peak = if sample.abs() > *peak { sample.abs() } else { *peak };
            }
        }
        most = most.max(sums.iter().sum());
    }
    (peaks.into_iter().fold(0.0, f32::max), most)
}

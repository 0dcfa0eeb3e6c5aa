//! What `pinna play` says when it starts and when it ends.

use std::fmt;

use pinna_device::{Device, Format};
use pinna_offline::driver::describe_peak;
use pinna_scene::tracker::Tracker;
use serde::Serialize;

/// `docs/live.md` describes the fields. It displays as the closing lines.
#[derive(Default, Serialize)]
pub struct Summary {
    pub scene: String,
    pub ended: &'static str,
    pub error: Option<String>,
    pub frames: u64,
    pub seconds: f64,
    pub scene_seconds: Option<f64>,
    pub device: Stream,
    pub channels: Vec<usize>,
    pub block: usize,
    pub longest_callback: usize,
    pub latency_frames: usize,
    pub device_latency_s: f64,
    pub peak: f32,
    pub clipped_samples: u64,
    pub underruns: u64,
    pub missed_deadlines: u64,
    pub starvations: u64,
    pub starved_s: f64,
    pub load: f32,
    pub peak_load: f32,
    pub backend: String,
    pub gpu: Option<Gpu>,
    pub input_device: Option<Stream>,
    pub inputs: Vec<Input>,
    pub tracker: Option<Tracking>,
}

#[derive(Default, Serialize)]
pub struct Stream {
    id: String,
    name: String,
    sample_rate: u32,
    channels: usize,
    encoding: String,
    buffer: usize,
    #[serde(skip)]
    words: String,
}

impl Stream {
    pub fn new(device: &Device, format: Format) -> Self {
        let Format { sample_rate, channels, encoding, buffer } = format;
        let (id, name, encoding) = (device.id.clone(), device.name.clone(), encoding.to_string());
        let words = format!("{device}: {format}");
        Self { id, name, sample_rate, channels, encoding, buffer, words }
    }
}

#[derive(Serialize)]
pub struct Gpu {
    pub lookahead: usize,
    pub misses: u64,
    pub state: String,
}

#[derive(Default, Serialize)]
pub struct Input {
    pub source: String,
    pub underruns: u64,
    pub overruns: u64,
    pub latency_s: f64,
    pub trim_ppm: f64,
}

#[derive(Serialize)]
pub struct Tracking {
    address: String,
    turns: u64,
    ignored: u64,
    malformed: u64,
    yaw: f64,
    pitch: f64,
    roll: f64,
}

impl Tracking {
    pub fn new(tracker: &Tracker) -> Self {
        let (got, address) = (tracker.reception(), tracker.address().to_string());
        let pinna_engine::Orientation { yaw, pitch, roll } = got.orientation;
        let (turns, ignored, malformed) = (got.turns, got.ignored, got.malformed);
        Self { address, turns, ignored, malformed, yaw, pitch, roll }
    }
}

impl Summary {
    fn latency_ms(&self) -> f64 {
        1e3 * self.latency_frames as f64 / f64::from(self.device.sample_rate)
    }

    pub fn opening(&self) -> String {
        let Self { scene, device, channels, block, latency_frames, backend, .. } = self;
        let mut lines = vec![format!("playing {scene} on {}", device.words)];
        if !channels.iter().copied().eq(1..=device.channels) {
            let rest =
                if channels.len() < device.channels { "; the others are silent" } else { "" };
            lines.push(format!("the scene is on its channels {channels:?}{rest}"));
        }
        lines.push(format!(
            "{backend}, block {block}; the graph's latency is {latency_frames} frames ({:.1} ms)",
            self.latency_ms()
        ));
        lines.extend(self.input_device.iter().map(|input| format!("taking {}", input.words)));
        lines
            .extend(self.tracker.iter().map(|osc| format!("listening for OSC at {}", osc.address)));
        lines.join("\n")
    }

    /// The lines that the meters and the closing summary share.
    pub fn health(&self) -> Vec<String> {
        let Self { underruns, missed_deadlines, clipped_samples, .. } = self;
        let (graph, device) = (self.latency_ms(), 1e3 * self.device_latency_s);
        let mut lines = vec![
            format!(
                "underruns {underruns}, late callbacks {missed_deadlines}, clipped samples {clipped_samples}"
            ),
            format!(
                "latency {:.1} ms: the graph {graph:.1}, the device {device:.1}",
                graph + device
            ),
        ];
        if self.starvations > 0 {
            let Self { starvations, starved_s, .. } = self;
            lines.push(format!("streams ran dry {starvations} times, for {starved_s:.2} s in all"));
        }
        lines.extend(self.gpu.iter().map(|Gpu { lookahead, misses, state }| {
            format!("GPU: lookahead {lookahead}, misses {misses}, {state}")
        }));
        lines.extend(self.inputs.iter().map(|input| {
            let (Input { source, underruns, overruns, trim_ppm, .. }, ms) = (input, 1e3 * input.latency_s);
            format!("input `{source}`: {ms:.1} ms, underruns {underruns}, overruns {overruns}, trim {trim_ppm:+.0} ppm")
        }));
        lines.extend(self.tracker.iter().map(|tracking| {
            let Tracking { turns, ignored, malformed, yaw, pitch, roll, .. } = tracking;
            format!("head: yaw {yaw:.0}, pitch {pitch:.0}, roll {roll:.0}; turns {turns}, ignored {ignored}, malformed {malformed}")
        }));
        lines
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ended, seconds, block, longest_callback, .. } = self;
        write!(f, "{ended} after {seconds:.3} s: ")?;
        f.write_str(&describe_peak(self.peak))?;
        let (load, worst) = (100.0 * self.load, 100.0 * self.peak_load);
        write!(f, ", load {load:.1} %, at worst {worst:.0} %\n{}", self.health().join("\n"))?;
        if self.clipped_samples > 0 {
            write!(f, "\nwarning: the sound was clipped; lower the sources' `gain_db`")?;
        }
        let inputs: u64 = self.inputs.iter().map(|input| input.underruns + input.overruns).sum();
        if self.underruns + inputs > 0 && self.error.is_none() {
            write!(f, "\nwarning: the sound had gaps; raise --buffer")?;
        }
        if self.gpu.as_ref().is_some_and(|gpu| gpu.misses > 0) {
            write!(f, "\nwarning: the GPU was late; raise --lookahead")?;
            if longest_callback > block {
                write!(f, ", or --block to the longest callback, {longest_callback}")?;
            }
        }
        Ok(())
    }
}

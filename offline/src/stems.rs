//! A render together with its stems.
//!
//! The scene is rendered whole, without its tails, and without any reflection; the stems are the
//! differences. So they add up through any routing, and the whole is just as it is without them.

use std::path::{Path, PathBuf};

use pinna_dsp::{BlockMut, Buffer};
use pinna_scene::backend::Backend;
use pinna_scene::{Compiled, Scene, Stem};

use crate::convolve::MAX_SAMPLES;
use crate::driver::{Flow, Schedule};
use crate::render::{Error, Run};

/// The main file, and after it `OUT.direct.wav` and the other stems if they are wanted.
pub fn paths(output: &Path, stems: bool) -> Vec<PathBuf> {
    let of = |stem: &Stem| {
        let mut extension = std::ffi::OsString::from(format!("{}.", stem.name()));
        extension.push(output.extension().unwrap_or("wav".as_ref()));
        output.with_extension(extension)
    };
    [output.to_owned()].into_iter().chain(Stem::ALL.iter().filter(|_| stems).map(of)).collect()
}

/// The channels of a whole and of any stems together, unless they are too much to hold in memory.
pub(crate) fn channels_in_memory(whole: &Compiled, stems: bool) -> Result<usize, String> {
    let all = whole.renderer.channels() * if stems { 1 + Stem::ALL.len() } else { 1 };
    match whole.frames {
        Some(frames) if frames.saturating_mul(all as u64) > MAX_SAMPLES => {
            Err(format!("the result would take over {} GiB", (4 * MAX_SAMPLES) >> 30))
        }
        _ => Ok(all),
    }
}

/// A processor whose blocks have the whole's channels, and then those of each stem that is wanted.
pub(crate) struct Stems<'a> {
    /// The whole; then, for stems, the direct sound and that with the early reflections.
    runs: Vec<Run<'a>>,
    pub schedule: Schedule,
}

impl<'a> Stems<'a> {
    pub fn new(
        scene: &'a Scene,
        whole: Compiled,
        stems: bool,
        backend: &Backend,
    ) -> Result<Self, Error> {
        let frames = whole.frames;
        let mut runs = vec![Run::new(scene, whole)?];
        let mut schedule = runs[0].schedule;
        if stems {
            for last in [Stem::Direct, Stem::Early] {
                runs.push(Run::new(
                    scene,
                    Compiled { frames, ..scene.compile_up_to(backend, last)? },
                )?);
            }
            // Each has its own latency.
            for run in &mut runs {
                run.pull(Buffer::new(run.renderer.channels(), run.schedule.latency).block_mut())?;
            }
            schedule.latency = 0;
        }
        Ok(Self { runs, schedule })
    }

    pub fn pull(&mut self, mut block: BlockMut<'_>) -> Result<Flow, Error> {
        let channels = self.runs[0].renderer.channels();
        for (run, first) in self.runs.iter_mut().zip((0..).step_by(channels)) {
            run.pull(block.select(first..first + channels))?;
        }
        let mut rows: Vec<_> =
            block.iter_mut().skip(if self.runs.len() > 1 { 0 } else { channels }).collect();
        for channel in 0..rows.len() / 4 {
            let places = [0, 1, 2, 3].map(|file| file * channels + channel);
            let [whole, direct, early, late] =
                rows.get_disjoint_mut(places).expect("the places differ");
            for frame in 0..whole.len() {
                (late[frame], early[frame]) =
                    (whole[frame] - early[frame], early[frame] - direct[frame]);
            }
        }
        Ok(Flow::More)
    }
}

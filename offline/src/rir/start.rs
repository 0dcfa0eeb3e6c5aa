//! What a response loses by beginning at frame 0. An ear hears a source beside it sooner than the
//! head's centre does, and a decoder's filters ring before their peak.

use pinna_dsp::bands::CENTRES_HZ;
use pinna_dsp::units::power_to_db;
use pinna_scene::backend::Backend;
use pinna_scene::{OutputKind, Scene, Stem};

use crate::Unwatched;
use crate::decay::BandFilter;
use crate::driver;
use crate::render::{Error, Run};

/// From this many metres on, all of a head's response comes after frame 0.
const FAR: f64 = 1.0;
/// The seconds by which the click is put off, so that nothing of it is lost.
const WAIT: f64 = 0.02;
/// The most that an octave may be off at either ear, in dB: half of a just-noticeable difference.
const BEARABLE_DB: f64 = 0.5;

/// Refuses a [response's scene](Scene::response) whose source is so few `metres` from the listener
/// that the direct sound would be cut.
pub(super) fn check(scene: &Scene, metres: f64, backend: &Backend) -> Result<(), Error> {
    if scene.output.kind != OutputKind::Binaural || metres >= FAR {
        return Ok(());
    }
    let (mut later, rate) = (scene.clone(), scene.sample_rate);
    let wait = (WAIT * f64::from(rate)).round();
    (later.sources[0].start, later.duration) = (wait / f64::from(rate), Some(4.0 * WAIT));
    let mut run = Run::new(&later, later.compile_up_to(backend, Stem::Direct)?)?;
    let ears = driver::collect(2, run.schedule, backend, &Unwatched, |block| run.pull(block))?;

    let mut worst = 0.0f64;
    for filter in CENTRES_HZ.iter().filter_map(|&hz| BandFilter::new(hz, 1.0, rate)) {
        let energy = |taps: &[f32]| filter.apply(taps.iter().copied()).iter().map(|x| x * x).sum();
        for ear in ears.block().iter() {
            let [whole, cut]: [f64; 2] = [energy(ear), energy(&ear[wait as usize..])];
            worst = worst.max(power_to_db(cut / whole).abs());
        }
    }
    if worst <= BEARABLE_DB {
        return Ok(());
    }
    let message = format!(
        "at {metres:.2} m, part of its sound comes before frame 0, which leaves an octave \
         {worst:.1} dB off; place it 0.5 m away, or `render` a click with a `start` of {WAIT}"
    );
    Err(scene.error("source[0].position", message).into())
}

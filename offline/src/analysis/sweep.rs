//! A response from a recorded exponential sweep (Farina, 2000), by regularised division of spectra.

use std::ops::RangeInclusive;

use pinna_dsp::{Block, Buffer};
use realfft::RealFftPlanner;
use realfft::num_complex::Complex64;

use super::extent::peak;
use super::{Error, check_samples};

/// The recording must outlast the sweep by this many seconds.
const SHORTEST: f64 = 0.1;
/// At its first and last frequency, a sweep has about this share of its greatest power an octave.
const EDGE: f64 = 0.15;
/// The regularisation, over that power. Outside the sweep it grows to 1 within [`SKIRT`] octaves,
/// so that the noise there is not amplified.
const REGULARISATION: f64 = 1e-6;
const SKIRT: f64 = 0.1;
/// The least ratio of a response's peak to the RMS of all that the division gives. Noise has 5.
const CREST: f64 = 8.0;

/// What a recorded sweep gave.
#[derive(Clone, Debug, PartialEq)]
pub struct Deconvolved {
    /// The response at its true gain and delay, for as long as the recording outlasts the sweep.
    pub response: Buffer,
    /// The frequencies that the sweep covered, for [`Options::excited_hz`](super::Options).
    pub excited_hz: RangeInclusive<f64>,
}

/// The response that turned a rising `sweep` into each channel of `recording`, which starts no
/// later than the sweep. A loudspeaker's harmonics fall before the direct sound, and are left out
/// as far as they fall before the start.
pub fn deconvolve(
    recording: Block<'_>,
    sweep: &[f32],
    sample_rate: u32,
) -> Result<Deconvolved, Error> {
    check_samples(recording, sample_rate)?;
    check_samples(Block::new(sweep, 1, sweep.len()), sample_rate)
        .map_err(|error| Error(format!("the sweep {error}")))?;
    let rate = f64::from(sample_rate);
    // A sweep's file often ends in silence, perhaps dithered, that gives the room its time.
    let quiet = 1e-3 * peak(sweep, 0.0);
    let sweep = &sweep[..=sweep.iter().rposition(|sample| sample.abs() > quiet).unwrap_or(0)];
    let frames = (recording.frames() + 1).saturating_sub(sweep.len());
    if (frames as f64) < SHORTEST * rate {
        let [recorded, swept] =
            [recording.frames(), sweep.len()].map(|frames| frames as f64 / rate);
        return Err(Error(format!(
            "lasts {recorded:.2} s, and the sweep {swept:.2} s; record until the room has died away"
        )));
    }

    let size = (recording.frames() + sweep.len()).next_power_of_two();
    let mut planner = RealFftPlanner::<f64>::new();
    let (forward, backward) = (planner.plan_fft_forward(size), planner.plan_fft_inverse(size));
    let spectrum = |samples: &[f32]| {
        let (mut padded, mut bins) = (forward.make_input_vec(), forward.make_output_vec());
        padded.iter_mut().zip(samples).for_each(|(to, &from)| *to = from.into());
        forward.process(&mut padded, &mut bins).expect("the plan made these buffers");
        bins
    };
    let (inverse, bins) = invert(spectrum(sweep));

    let mut response = Buffer::new(recording.channels(), frames);
    let (mut peak, mut place, mut energy) = (0.0, 0, 0.0);
    for (channel, samples) in recording.iter().enumerate() {
        let (mut bins, mut lags) = (spectrum(samples), backward.make_output_vec());
        bins.iter_mut().zip(&inverse).for_each(|(bin, inverse)| *bin *= inverse / size as f64);
        backward.process(&mut bins, &mut lags).expect("the first and last bins are real");
        response.channel_mut(channel).iter_mut().zip(&lags).for_each(|(to, &x)| *to = x as f32);
        if let Some(at) = (0..size).max_by(|&a, &b| lags[a].abs().total_cmp(&lags[b].abs()))
            && lags[at].abs() > peak
        {
            (peak, place, energy) = (lags[at].abs(), at, lags.iter().map(|x| x * x).sum());
        }
    }
    if place >= frames || peak < CREST * (energy / recording.frames() as f64).sqrt() {
        let why = "does not hold the whole of that sweep; name the one that was played, and \
                   start the recording before it";
        return Err(Error(why.into()));
    }
    let [low, high] = bins.map(|bin| bin * rate / size as f64);
    Ok(Deconvolved { response, excited_hz: low..=high })
}

/// The inverse of a sweep's spectrum, and the first and last bins that it covers.
fn invert(mut bins: Vec<Complex64>) -> (Vec<Complex64>, [f64; 2]) {
    // An exponential sweep has the same power in each octave.
    let power = |bin: usize| bins[bin].norm_sqr() * bin as f64;
    let most = (0..bins.len()).map(power).fold(0.0, f64::max);
    let covered = || (1..bins.len()).filter(|&bin| power(bin) >= EDGE * most);
    let [low, high] = [covered().next(), covered().next_back()].map(|bin| bin.unwrap_or(1) as f64);
    for (bin, value) in bins.iter_mut().enumerate() {
        let bin = (bin as f64).max(0.5);
        let outside = ((low / bin).max(bin / high).log2() / SKIRT).clamp(0.0, 1.0);
        *value =
            value.conj() / (value.norm_sqr() + REGULARISATION.powf(1.0 - outside) * most / bin);
    }
    (bins, [low, high])
}

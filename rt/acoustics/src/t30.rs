//! The decay time of an echogram, and how far it hangs on the rays that were drawn.

use pinna_dsp::Bands;
use pinna_dsp::bands::{BANDS, CENTRES_HZ, between};
use pinna_dsp::units::power_to_db;

use crate::Medium;
use crate::decay::DecayCurve;
use crate::probe::remaining;
use crate::trace::Echogram;

/// The T30 that octave filters find in a response with this echogram. An octave is slower than its
/// centre where the decay changes across it, as the air's does.
pub fn octave_t30(echogram: &Echogram, medium: &Medium) -> [Option<f64>; BANDS] {
    let bins_a_second = (medium.speed_of_sound / echogram.metres_a_bin()).round() as u32;
    let logs = remaining(echogram, medium)
        .map(|band| Vec::from_iter(band.iter().map(|x| x.max(1e-30).ln() as f32)));
    let losses = CENTRES_HZ.map(|hz| medium.loss(hz));
    CENTRES_HZ.map(|centre| {
        // The skirts count too: a slower neighbour comes through them, 26 dB down.
        let points =
            [-1.5, -1.0, -0.75, -0.5, -0.25, 0.0, 0.25, 0.5, 0.75, 1.0, 1.5].map(|octaves: f64| {
                let (ratio, hz) = (octaves.exp2(), centre * octaves.exp2());
                let (band, share) = between(hz);
                // The width that the point stands for, through a Butterworth filter of fourth order.
                let width = if octaves.abs() < 1.0 { 1.0 } else { 0.5 + octaves.abs() };
                let weight = width * ratio / (1.0 + (2.0 * (ratio - 1.0 / ratio).powi(2)).powi(4));
                let air = medium.loss(hz) - (1.0 - share) * losses[band] - share * losses[band + 1];
                (band, share as f32, weight.ln() as f32, (air * echogram.metres_a_bin()) as f32)
            });
        let energy = |bin: usize| {
            let part = |&(band, share, weight, air): &(usize, f32, f32, f32)| {
                ((1.0 - share) * logs[band][bin] + share * logs[band + 1][bin] + weight
                    - air * bin as f32)
                    .exp()
            };
            f64::from(points.iter().map(part).sum::<f32>())
        };
        let (whole, mut levels) = (energy(0), Vec::new());
        while levels.len() < logs[0].len() && levels.last().is_none_or(|&level| level >= -35.0) {
            levels.push(power_to_db(energy(levels.len()) / whole));
        }
        DecayCurve::from_levels(levels, bins_a_second).t30()
    })
}

/// The times of all batches together, with each left out in turn.
pub fn left_out(batches: &[Echogram], medium: &Medium) -> Vec<Bands> {
    let without = |left_out: usize| {
        let others = batches[..left_out].iter().chain(&batches[left_out + 1..]);
        Bands(octave_t30(&Echogram::sum(others), medium).map(|time| time.unwrap_or(0.0)))
    };
    (0..batches.len()).map(without).collect()
}

/// The standard error of a figure that is made from the times, by the jackknife.
pub fn standard_error(left_out: &[Bands], figure: impl Fn(Bands) -> f64) -> f64 {
    let (figures, count) = (left_out.iter().map(|&times| figure(times)), left_out.len() as f64);
    let mean = figures.clone().sum::<f64>() / count;
    (figures.map(|figure| (figure - mean).powi(2)).sum::<f64>() * (count - 1.0) / count).sqrt()
}

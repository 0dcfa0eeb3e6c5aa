//! The size of a head: estimating it from its time differences, and changing it.

use std::ops::RangeInclusive;

use pinna_dsp::resample::Resampler;

use crate::head::{Head, HeadError, Measurement, peak};
use crate::model::{SPEED_OF_SOUND, woodworth};

/// The factors by which a head can be scaled.
const FACTORS: RangeInclusive<f64> = 0.5..=2.0;
/// A factor is rounded to a whole number of these parts.
const PARTS: u32 = 1_000;

impl Head {
    /// The radius in metres of the sphere whose Woodworth delays best match the differences between
    /// the ears' onsets: the median over the directions at least 20 degrees to one side. `None` if
    /// there are no such directions, or the ears are not apart in time.
    pub fn radius(&self) -> Option<f64> {
        let estimate = |index: usize| {
            let Measurement { direction, taps, delay, .. } = &self.measurements()[index];
            let side = direction.y.clamp(-1.0, 1.0);
            let frames = onset(&taps[1]) + delay[1] - onset(&taps[0]) - delay[0];
            let metres = frames / f64::from(self.sample_rate()) * SPEED_OF_SOUND;
            (side.abs() > 0.34)
                .then(|| metres / (woodworth((-side).acos()) - woodworth(side.acos())))
        };
        let mut radii: Vec<f64> =
            self.shell(self.default_distance()).into_iter().filter_map(estimate).collect();
        radii.sort_by(f64::total_cmp);
        radii.get(radii.len() / 2).copied().filter(|&radius| radius > 0.01)
    }

    /// The head and its ears made larger by a factor from 0.5 to 2: times stretch by it, features
    /// of the spectrum fall by it, and levels stay.
    pub fn scaled(&self, factor: f64) -> Result<Self, HeadError> {
        if !FACTORS.contains(&factor) {
            return Err(HeadError(format!("it can be scaled by 0.5 to 2, but not by {factor:.3}")));
        }
        let parts = (factor * f64::from(PARTS)).round() as u32;
        let (resampler, factor) =
            (Resampler::new(PARTS, parts), f64::from(parts) / f64::from(PARTS));
        let stretch = |each: &Measurement| Measurement {
            taps: each.taps.each_ref().map(|ear| resampler.filter(ear)),
            delay: each.delay.map(|delay| delay * factor),
            ..*each
        };
        let mut head = self.with(self.measurements().iter().map(stretch).collect())?;
        head.scaled_radius = self.radius().map(|radius| radius * factor);
        Ok(head)
    }
}

/// The frame, with its fraction, at which a response first reaches a fifth of its peak.
pub(crate) fn onset(taps: &[f32]) -> f64 {
    let threshold = 0.2 * taps[peak(taps)].abs();
    let at = taps.iter().position(|tap| tap.abs() >= threshold).unwrap_or(0);
    let before = at.checked_sub(1).map_or(0.0, |before| taps[before].abs());
    at as f64
        - f64::from((taps[at].abs() - threshold) / (taps[at].abs() - before).max(f32::MIN_POSITIVE))
}

//! A source's gain over the scene's time, in straight lines.

use pinna_dsp::parameter::Smoothed;
use pinna_engine::Curve;

use crate::error::{unused, within};
use crate::value::{LATEST, gain, seconds};
use crate::{SceneError, Source};

/// A gain that curves is followed in straight lines, to within this share of its peak, by steps no
/// shorter than this many seconds.
const TOLERANCE: f64 = 1e-4;
const SHORTEST: f64 = 0.002;

/// A fade of no time takes this many seconds, since a curve's times must rise.
pub(crate) const INSTANT: f64 = 1e-6;

impl Source {
    /// Its gain from its start on: its level, as its changes move it, times its fade in.
    pub(crate) fn gains(&self) -> Result<Curve, SceneError> {
        let start = seconds("start", self.start)?;
        let level = self.level(start)?;
        let fade = seconds("fade_in", self.fade_in.unwrap_or(0.0))?;
        if fade == 0.0 {
            return Ok(level);
        }
        let (end, mut points) = (start + fade.max(INSTANT), vec![(start, 0.0)]);
        let gain = |time: f64| Ok(level.at(time) * (time - start) / (end - start));
        let corners = level.points().iter().map(|point| point.0);
        for time in corners.filter(|&time| start < time && time < end).chain([end]) {
            approach(&mut points, (time, gain(time)?), &gain)?;
        }
        points.extend(level.points().iter().filter(|point| point.0 > end));
        Ok(Curve::new(&points)?)
    }

    fn level(&self, start: f64) -> Result<Curve, SceneError> {
        let (mut points, mut earliest) = (vec![(start, gain("gain_db", self.gain_db)?)], start);
        for (index, change) in self.changes.iter().enumerate() {
            let mut follow = || {
                let time = within("time", change.time, earliest..=LATEST)?;
                earliest = time;
                let Some(db) = change.gain_db else {
                    return unused(&[("fade", change.fade.is_some())], "without a `gain_db`");
                };
                let fade = seconds("fade", change.fade.unwrap_or(Smoothed::USUAL_SECONDS))?;
                let from = Curve::new(&points[points.len().saturating_sub(2)..])?.at(time);
                points.truncate(points.partition_point(|point| point.0 < time));
                points.extend([(time, from), (time + fade.max(INSTANT), gain("gain_db", db)?)]);
                Ok(())
            };
            follow().map_err(|error| error.inside(format_args!("changes[{index}]")))?;
        }
        Ok(Curve::new(&points)?)
    }
}

/// The stretches in which a gain moves: each one's time, its seconds, and the gain that it reaches.
pub(crate) fn ramps(points: &[(f64, f64)]) -> impl Iterator<Item = (f64, f64, f64)> {
    let moving = points.array_windows().filter(|[from, to]| from.1 != to.1);
    moving.map(|[from, to]| (from.0, to.0 - from.0, to.1))
}

/// Adds points on the curve `gain`, up to `end`.
pub(crate) fn approach(
    points: &mut Vec<(f64, f64)>,
    end: (f64, f64),
    gain: &impl Fn(f64) -> Result<f64, SceneError>,
) -> Result<(), SceneError> {
    let mut due = vec![end];
    let peak = end.1.max(points[points.len() - 1].1);
    while let (Some(&from), Some(&to)) = (points.last(), due.last()) {
        let time = from.0.midpoint(to.0);
        let middle = gain(time)?;
        if to.0 - from.0 > 2.0 * SHORTEST
            && (middle - from.1.midpoint(to.1)).abs() > TOLERANCE * peak.max(middle)
        {
            due.push((time, middle));
        } else {
            points.extend(due.pop());
        }
    }
    Ok(())
}

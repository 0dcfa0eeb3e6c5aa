//! What a source's keys do to each sound that its event starts.

use pinna_dsp::units::gain_to_db;
use pinna_engine::Curve;
use pinna_engine::world::{Layer, Value, Variables};

use super::table::{Setting, SettingKey, Word};
use crate::error::within;
use crate::gain::{INSTANT, approach, ramps};
use crate::value::LATEST;
use crate::{Change, SceneError, Source};

/// A source over the scene's time.
pub struct Timeline<'a> {
    source: &'a Source,
    /// From its level, fade in and changes; and from its fade out before a stop.
    gains: [Curve; 2],
}

impl<'a> Timeline<'a> {
    pub fn new(source: &'a Source) -> Result<Self, SceneError> {
        let (gains, start) = (source.gains()?, source.start);
        let mut ending = vec![(0.0, 1.0)];
        if let Some((stop, fade)) = source.stop.zip(source.fade_out) {
            let stop = within("stop", stop, start..=LATEST)?;
            ending = vec![
                (stop - within("fade_out", fade, 0.0..=stop - start + 1e-6)?.max(INSTANT), 1.0),
                (stop, 0.0),
            ];
        }
        for (name, setting) in &source.set {
            let Setting::Keys(keys) = setting else { continue };
            let rises = keys.windows(2).all(|pair| pair[0].time < pair[1].time);
            let is_finite = |key: &SettingKey| {
                key.time.is_finite()
                    && !matches!(key.value, Word::Number(number) if !number.is_finite())
            };
            if keys.is_empty() || !rises || !keys.iter().all(is_finite) {
                let why = "needs at least one { time, value }, all finite and in order of time";
                return Err(SceneError::new(format!("set.{name}"), why));
            }
        }
        Ok(Self { source, gains: [gains, Curve::new(&ending)?] })
    }

    pub fn variables(&self, time: f64) -> Variables {
        let value = |setting: &Setting| match setting {
            Setting::Fixed(word) => Value::from(word),
            Setting::Keys(keys) => {
                let next = keys.partition_point(|key| key.time <= time);
                match (&keys[next.max(1) - 1], keys.get(next).filter(|_| next > 0)) {
                    (
                        &SettingKey { time: early, value: Word::Number(from) },
                        Some(&SettingKey { time: late, value: Word::Number(to) }),
                    ) => Value::Number(from + (to - from) * (time - early) / (late - early)),
                    (key, _) => Value::from(&key.value),
                }
            }
        };
        self.source.set.iter().map(|(name, setting)| (name.clone(), value(setting))).collect()
    }

    /// The source that plays a layer from `start`, but for its sound; none if it would not be heard.
    pub fn play<S>(&self, layer: &Layer<S>, start: f64) -> Result<Option<Source>, SceneError> {
        let source = self.source;
        let (past, future) =
            source.changes.split_at(source.changes.partition_point(|change| change.time <= start));
        let is_paused = past.iter().rev().find_map(|change| change.paused) == Some(true);
        if is_paused || source.stop.is_some_and(|stop| start >= stop) {
            return Ok(None);
        }
        let gain = |time: f64| {
            let blended = layer
                .gain_with(&self.variables(time))
                .map_err(|why| SceneError::new("set", why))?;
            Ok(blended * self.gains[0].at(time) * self.gains[1].at(time))
        };
        let mut points = vec![(start, gain(start)?)];
        for corner in self.corners(layer, start) {
            approach(&mut points, (corner, gain(corner)?), &gain)?;
        }
        if !layer.blends.is_empty() && self.is_blended_out(layer, &points) {
            return Ok(None);
        }
        let ramps = ramps(&points).map(|(time, fade, gain)| Change {
            time,
            gain_db: Some(gain_to_db(gain)),
            fade: Some(fade),
            speed: None,
            paused: None,
        });
        let speed = |speed: f64| {
            within("speed", speed * layer.pitch, 0.0625..=16.0).map_err(|error| SceneError {
                message: format!("together with its event's, {}", error.message),
                ..error
            })
        };
        let mut changes: Vec<_> = ramps.collect();
        for change in
            future.iter().filter(|change| change.speed.is_some() || change.paused.is_some())
        {
            changes.push(Change {
                gain_db: None,
                fade: None,
                speed: change.speed.map(speed).transpose()?,
                ..*change
            });
        }
        changes.sort_by(|a, b| a.time.total_cmp(&b.time));
        let now = past.iter().rev().find_map(|change| change.speed).or(source.speed);
        Ok(Some(Source {
            start,
            gain_db: gain_to_db(points[0].1),
            speed: Some(speed(now.unwrap_or(1.0))?),
            changes,
            fade_in: None,
            fade_out: source.fade_out.filter(|_| source.stop.is_none()),
            ..source.clone()
        }))
    }

    /// Whether a layer's blends give it no share at any of these times.
    fn is_blended_out<S>(&self, layer: &Layer<S>, points: &[(f64, f64)]) -> bool {
        points.iter().all(|point| layer.gain_with(&self.variables(point.0)) == Ok(0.0))
    }

    /// The times after `start` at which a layer's gain may bend sharply, in order.
    fn corners<S>(&self, layer: &Layer<S>, start: f64) -> Vec<f64> {
        let mut times: Vec<f64> =
            self.gains.iter().flat_map(Curve::points).map(|point| point.0).collect();
        for blend in &layer.blends {
            let Some(Setting::Keys(keys)) = self.source.set.get(&blend.variable) else { continue };
            times.extend(keys.iter().map(|key| key.time));
            for pair in keys.windows(2) {
                let (&Word::Number(from), &Word::Number(to)) = (&pair[0].value, &pair[1].value)
                else {
                    continue;
                };
                let shares =
                    blend.share.points().iter().map(|point| (point.0 - from) / (to - from));
                let crossings = shares.filter(|share| (0.0..1.0).contains(share));
                times.extend(
                    crossings.map(|share| pair[0].time + share * (pair[1].time - pair[0].time)),
                );
            }
        }
        times.retain(|&time| time > start && time <= LATEST);
        times.sort_by(f64::total_cmp);
        times.dedup();
        times
    }
}

//! An axis: its scale, its range and its ticks.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;

/// The most labelled ticks on an axis.
const TICKS: usize = 9;

/// What an axis is called, and how values fall on it.
#[derive(Clone, Debug)]
pub struct Axis {
    pub(super) label: String,
    log: bool,
    range: Option<Range<f64>>,
    ticks: Option<Vec<f64>>,
}

impl Axis {
    /// A linear axis that fits the data. The label should name the unit.
    pub fn linear(label: impl Into<String>) -> Self {
        Self { label: label.into(), log: false, range: None, ticks: None }
    }

    /// A logarithmic axis that fits the data. Values that are not positive are left out.
    pub fn log(label: impl Into<String>) -> Self {
        Self { log: true, ..Self::linear(label) }
    }

    /// Fixes the range. Values outside it are drawn on its edge.
    pub fn range(self, range: Range<f64>) -> Self {
        Self { range: Some(range), ..self }
    }

    /// Fixes the values that are labelled.
    pub fn ticks(self, ticks: impl IntoIterator<Item = f64>) -> Self {
        Self { ticks: Some(ticks.into_iter().collect()), ..self }
    }

    /// A value's place on a linear scale; not finite if it cannot be drawn.
    pub(super) fn place(&self, value: f64) -> f64 {
        if self.log { value.log10() } else { value }
    }

    /// The value at a place.
    pub(super) fn value(&self, place: f64) -> f64 {
        if self.log { 10f64.powf(place) } else { place }
    }

    /// The scale for these places, with `margin` of their span to spare at either end.
    pub(super) fn fit(&self, places: impl Iterator<Item = f64>, margin: f64) -> Scale {
        let fixed = self.range.as_ref().map(|range| [range.start, range.end]);
        let (places, margin): (Vec<_>, _) = match fixed {
            Some(ends) => (ends.map(|end| self.place(end)).to_vec(), 0.0),
            None => (places.collect(), margin),
        };
        let finite = || places.iter().copied().filter(|place| place.is_finite());
        let (low, high) =
            finite().reduce(f64::min).zip(finite().reduce(f64::max)).unwrap_or((0.0, 1.0));
        let flat = high - low <= 1e-9 * high.abs().max(low.abs());
        let spare = if flat { 0.5_f64.max(0.05 * high.abs()) } else { margin * (high - low) };
        let places = low - spare..high + spare;
        let ticks = self.ticks.clone().unwrap_or_else(|| self.round_values(&places));
        let shown = places.start - 1e-9..=places.end + 1e-9;
        let ticks = ticks.into_iter().filter(|&tick| shown.contains(&self.place(tick)));
        Scale { ticks: ticks.map(|tick| (self.place(tick), label(tick))).collect(), places }
    }

    fn round_values(&self, places: &Range<f64>) -> Vec<f64> {
        let decades = places.end - places.start;
        if !self.log || decades < 0.8 {
            let values = self.value(places.start)..self.value(places.end);
            return RangedCoordf64::from(values).key_points(TICKS);
        }
        let steps: &[f64] = if decades < 3.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let powers = (places.start.floor() as i32..=places.end.ceil() as i32)
            .step_by((decades / TICKS as f64).ceil() as usize);
        powers.flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power))).collect()
    }
}

/// A tick's value without the noise of binary fractions, and with k or M for round thousands.
fn label(value: f64) -> String {
    let value: f64 = format!("{value:.8e}").parse().unwrap_or(value);
    match value.abs() {
        size if size < 1e-14 => "0".to_owned(),
        size if !(1e-4..1e10).contains(&size) => format!("{value:e}"),
        size if size % 1e6 == 0.0 => format!("{}M", value / 1e6),
        size if size % 1e3 == 0.0 => format!("{}k", value / 1e3),
        _ => value.to_string(),
    }
}

/// An axis fitted to data, as plotters draws it. Its coordinates are [places](Axis::place).
#[derive(Clone, Debug)]
pub(super) struct Scale {
    pub places: Range<f64>,
    ticks: Vec<(f64, String)>,
}

impl Scale {
    /// How far along a place lies, from 0 to 1.
    pub fn share(&self, place: f64) -> f64 {
        ((place - self.places.start) / (self.places.end - self.places.start)).clamp(0.0, 1.0)
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, place: &f64, (from, to): (i32, i32)) -> i32 {
        from + (self.share(*place) * f64::from(to - from)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let ticks = self.ticks.iter().map(|tick| tick.0);
        if hint.weight().allow_light_points() { Vec::new() } else { ticks.collect() }
    }

    fn range(&self) -> Range<f64> {
        self.places.clone()
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, place: &f64) -> String {
        let tick = self.ticks.iter().find(|tick| tick.0 == *place);
        tick.map(|tick| tick.1.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_inside_the_range() {
        let labels = |axis: Axis, values: [f64; 2]| {
            let scale = axis.fit(values.map(|value| axis.place(value)).into_iter(), 0.0);
            scale.ticks.into_iter().map(|tick| tick.1).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(labels(Axis::log(""), [100.0, 16_000.0]), "100 200 500 1k 2k 5k 10k");
        assert_eq!(labels(Axis::log(""), [2e-6, 0.5]), "1e-5 0.0001 0.001 0.01 0.1");
        assert_eq!(labels(Axis::linear(""), [-0.25, 0.35]), "-0.2 -0.1 0 0.1 0.2 0.3");
        assert_eq!(labels(Axis::log("").ticks([1.0, 64.0, 1024.0]), [2.0, 1024.0]), "64 1024");
    }
}

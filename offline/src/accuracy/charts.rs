//! The charts of the spatial-accuracy report. A method keeps one colour throughout.

use std::f64::consts::PI;

use pinna_spatial::Head;
use pinna_spatial::decoder::Method;
use pinna_spatial::score::{BandScore, HorizonScore, Score};
use pinna_spatial::sphere::{Nearest, unit};

use super::Study;
use super::page::Measure;
use crate::report::{Axis, Figure, Page, Series};

/// The palette's grey.
const HEAD_COLOUR: usize = 6;
/// The side of a map's cell, in degrees.
const CELL: f64 = 15.0;
/// Every map has one scale, in dB, on the warm half of the palette. The cold end marks the gaps.
const LEAST: f64 = 0.25;
const MOST: f64 = 8.0;
const GAP: f64 = LEAST * LEAST / MOST;

fn series(method: Method, points: impl IntoIterator<Item = (f64, f64)>) -> Series {
    let colour = Method::ALL.iter().position(|&each| each == method).unwrap_or(0);
    Series::line(method.name(), points).colour(colour)
}

pub fn azimuth() -> Axis {
    Axis::linear("azimuth (degrees; 90 is left)").ticks([-180.0, -90.0, 0.0, 90.0, 180.0])
}

pub fn elevation() -> Axis {
    Axis::linear("elevation (degrees)").ticks([-90.0, -45.0, 0.0, 45.0, 90.0])
}

/// One error against the order, for each method.
pub fn against_order(study: &Study, orders: &[usize], (name, _, value): &Measure) -> Figure {
    let line = |method: Method| {
        let scored = study.scored().filter(|(entry, _)| entry.method == method);
        let points: Vec<_> =
            scored.filter_map(|(entry, score)| Some((entry.order as f64, value(score)?))).collect();
        (!points.is_empty()).then(|| series(method, points))
    };
    let lines: Vec<Series> = Method::ALL.into_iter().filter_map(line).collect();
    let ticks = orders.iter().map(|&order| order as f64);
    Figure::lines(Axis::linear("order").ticks(ticks), Axis::log(format!("error: {name}")), &lines)
}

/// Adds one order's errors against frequency, its cues round the horizon, and its maps.
pub fn of_order(study: &Study, order: usize, page: &mut Page) {
    let scored = study.scored().filter(|(entry, _)| entry.order == order);
    let scores: Vec<(Method, &Score)> =
        scored.map(|(entry, score)| (entry.method, score)).collect();

    let by_band = |name: &str, value: fn(&BandScore) -> f64| {
        let line = |&(method, score): &(Method, &Score)| {
            series(method, score.bands.iter().map(|band| (band.hz, value(band))))
        };
        let lines: Vec<Series> = scores.iter().map(line).collect();
        Figure::lines(Axis::log("frequency (Hz)"), Axis::log(name), &lines)
    };
    page.figure(by_band("level error (dB)", |band| band.mag_db), "Level error against frequency.");
    page.figure(by_band("ILD error (dB)", |band| band.ild_db), "ILD error against frequency.");

    let round = |name: &str, cue: fn(&HorizonScore) -> [f64; 2]| {
        let points = |score: &Score, which: usize| -> Vec<_> {
            score.horizon.iter().map(|point| (point.azimuth_deg, cue(point)[which])).collect()
        };
        let own = |(_, score): &(Method, &Score)| Series::line("head", points(score, 1));
        let own = scores.first().map(own).map(|line| line.dashed().colour(HEAD_COLOUR));
        let lines = scores.iter().map(|&(method, score)| series(method, points(score, 0)));
        Figure::lines(azimuth(), Axis::linear(name), &lines.chain(own).collect::<Vec<_>>())
    };
    let itd = round("ITD (µs)", |point| [point.itd_us, point.itd_ref_us]);
    page.figure(itd, "ITD round the horizon, below 1.5 kHz.");
    let ild = round("ILD (dB)", |point| [point.ild_db, point.ild_ref_db]);
    page.figure(ild, "ILD round the horizon, averaged over the bands above 1.5 kHz.");

    for (method, score) in scores {
        let caption =
            format!("{method}: level error over the sphere. Blue cells were not measured.");
        page.figure(map(&study.head, score), caption);
    }
}

/// The level error by direction. A cell shows the mean over nine points of their nearest
/// measurements, and is blue if its centre lies in a gap.
fn map(head: &Head, score: &Score) -> Figure {
    let measured = head.measurements().iter().zip(&score.by_direction);
    let (directions, errors): (Vec<_>, Vec<_>) =
        measured.filter_map(|(each, error)| Some((each.direction, f64::from((*error)?)))).unzip();
    let (tree, step) = (Nearest::new(directions), (4.0 * PI / errors.len() as f64).sqrt());
    let centres = |span: f64| -> Vec<f64> {
        (0..(span / CELL) as usize).map(|cell| (cell as f64 + 0.5) * CELL - span / 2.0).collect()
    };
    let (columns, rows) = (centres(360.0), centres(180.0));
    let cell = |column: usize, row: usize| {
        let find = |point: usize| {
            let shift = |third: usize| (third as f64 - 1.0) * CELL / 3.0;
            let place = [columns[column] + shift(point % 3), rows[row] + shift(point / 3)];
            tree.find(unit(place[0].to_radians(), place[1].to_radians()))
        };
        let mean = (0..9).map(|point| errors[find(point).0]).sum::<f64>() / 9.0;
        if find(4).1 > 1.5 * step { GAP } else { mean.max(LEAST) }
    };
    let heat =
        Axis::log("level error (dB)").range(GAP..MOST).ticks([0.25, 0.5, 1.0, 2.0, 4.0, 8.0]);
    Figure::heat_map((azimuth(), &columns), (elevation(), &rows), heat, cell)
}

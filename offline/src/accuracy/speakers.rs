//! How well VBAP and AllRAD place a source on a layout, by Gerzon's energy and velocity vectors.

use std::path::Path;

use pinna_datasets::{FileError, write_wav};
use pinna_dsp::Buffer;
use pinna_dsp::units::{SAMPLE_RATES, power_to_db};
use pinna_engine::DVec3;
use pinna_spatial::decoder::DesignError;
use pinna_spatial::speakers::{Allrad, Layout, LayoutError, Vbap, Vectors};
use pinna_spatial::sphere::{lattice, unit};
use serde::Serialize;

use super::charts::{azimuth, elevation};
use super::page::aligned;
use crate::report::{Axis, Figure, Page, Series, significant};

/// The even directions that means over the sphere are taken from.
const DIRECTIONS: usize = 4_000;
/// The step round the horizon and the side of a map's cell, in degrees.
const STEP: usize = 2;
const CELL: usize = 10;

/// A layout, and how it is panned on. As JSON it is what `pinna decoder --layout --json` prints.
#[derive(Clone, Debug, Serialize)]
pub struct Study {
    /// The layout's name.
    pub layout: String,
    /// Each channel's azimuth and elevation; `None` for an LFE.
    pub speakers_deg: Vec<Option<[f64; 2]>>,
    /// VBAP, and then AllRAD at each order.
    pub decoders: Vec<Entry>,
}

/// One way to pan.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    /// `vbap` or `allrad`.
    pub panning: &'static str,
    /// AllRAD's ambisonic order.
    pub order: Option<usize>,
    /// Round the horizon.
    pub horizon: Summary,
    /// Over all directions, those without loudspeakers too.
    pub sphere: Summary,
    /// Round the horizon, from -180 degrees on.
    pub by_azimuth: Vec<Point>,
    /// By row of elevation, then by azimuth.
    #[serde(skip)]
    map: Vec<Point>,
    #[serde(skip)]
    filters: Option<Buffer>,
}

/// What a source in one direction gives at the centre of the layout.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Point {
    /// The source's azimuth.
    pub azimuth_deg: f64,
    /// The power of all loudspeakers together.
    pub level_db: f64,
    /// The length of the energy vector.
    pub re: f64,
    /// Its angle from the source.
    pub re_error_deg: f64,
    /// The length of the velocity vector.
    pub rv: f64,
    /// Its angle from the source.
    pub rv_error_deg: f64,
}

/// The means of a [`Point`]'s values over some directions.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Summary {
    /// The loudest direction's level over the quietest's.
    pub level_range_db: f64,
    /// The length of the energy vector.
    pub re: f64,
    /// Its angle from the source.
    pub re_error_deg: f64,
    /// The length of the velocity vector.
    pub rv: f64,
    /// Its angle from the source.
    pub rv_error_deg: f64,
}

/// A value's name, what it means, and where a point and a summary hold it.
type Measure = (&'static str, &'static str, fn(&Point) -> f64, fn(&Summary) -> f64);

const MEASURES: [Measure; 5] = [
    (
        "rE",
        "Length of the energy vector, for the treble. It is 1 for one loudspeaker, and falls as the image widens.",
        |p| p.re,
        |s| s.re,
    ),
    (
        "rE error (°)",
        "Angle from the source to the energy vector.",
        |p| p.re_error_deg,
        |s| s.re_error_deg,
    ),
    (
        "rV",
        "Length of the velocity vector, for the bass. It is 1 for a plane wave.",
        |p| p.rv,
        |s| s.rv,
    ),
    (
        "rV error (°)",
        "Angle from the source to the velocity vector.",
        |p| p.rv_error_deg,
        |s| s.rv_error_deg,
    ),
    (
        "level (dB)",
        "Power of all loudspeakers together. The table gives the loudest direction over the quietest.",
        |p| p.level_db,
        |s| s.level_range_db,
    ),
];

/// The centres of a map's cells along a span of degrees.
fn centres(span: usize) -> Vec<f64> {
    (0..span).step_by(CELL).map(|edge| edge as f64 + (CELL as f64 - span as f64) / 2.0).collect()
}

impl Summary {
    fn of(points: &[Point]) -> Self {
        let mean =
            |value: fn(&Point) -> f64| points.iter().map(value).sum::<f64>() / points.len() as f64;
        let levels = || points.iter().map(|point| point.level_db);
        Self {
            level_range_db: levels().fold(f64::MIN, f64::max) - levels().fold(f64::MAX, f64::min),
            re: mean(|point| point.re),
            re_error_deg: mean(|point| point.re_error_deg),
            rv: mean(|point| point.rv),
            rv_error_deg: mean(|point| point.rv_error_deg),
        }
    }
}

impl Entry {
    fn new(vbap: &Vbap, order: Option<usize>) -> Self {
        let allrad = order.map(|order| Allrad::new(vbap, order));
        let point = |source: DVec3| {
            let gains = allrad.as_ref().map_or_else(|| vbap.gains(source), |it| it.gains(source));
            let Vectors { power, energy, velocity } = Vectors::of(vbap.layout(), &gains);
            // A vector of no length points nowhere, which counts as a right angle.
            let error = |vector: DVec3| {
                let cosine =
                    if vector.length() < 1e-6 { 0.0 } else { vector.normalize().dot(source) };
                cosine.clamp(-1.0, 1.0).acos().to_degrees()
            };
            Point {
                azimuth_deg: source.y.atan2(source.x).to_degrees(),
                level_db: power_to_db(power),
                re: energy.length(),
                re_error_deg: error(energy),
                rv: velocity.length(),
                rv_error_deg: error(velocity),
            }
        };
        let at = |azimuth_deg: f64, up: f64| Point {
            azimuth_deg,
            ..point(unit(azimuth_deg.to_radians(), up.to_radians()))
        };
        let by_azimuth: Vec<Point> =
            (-180..180).step_by(STEP).map(|azimuth| at(azimuth.into(), 0.0)).collect();
        let row = |up: f64| centres(360).into_iter().map(move |azimuth| at(azimuth, up));
        Self {
            panning: if order.is_some() { "allrad" } else { "vbap" },
            order,
            horizon: Summary::of(&by_azimuth),
            sphere: Summary::of(&lattice(DIRECTIONS).map(point).collect::<Vec<_>>()),
            by_azimuth,
            map: centres(180).into_iter().flat_map(row).collect(),
            filters: allrad.as_ref().map(Allrad::filters),
        }
    }

    fn name(&self) -> String {
        self.order.map_or("VBAP".to_owned(), |order| format!("AllRAD {order}"))
    }
}

impl Study {
    /// Measures VBAP, and AllRAD at each of the orders.
    pub fn new(layout: &Layout, orders: &[usize]) -> Result<Self, LayoutError> {
        let (vbap, orders) = (Vbap::new(layout)?, orders.iter().copied().map(Some));
        let decoders = [None].into_iter().chain(orders).map(|order| Entry::new(&vbap, order));
        let (layout, speakers_deg) = (layout.to_string(), layout.angles().to_vec());
        Ok(Self { layout, speakers_deg, decoders: decoders.collect() })
    }

    /// Writes the first AllRAD decoder as WAV, in filters of one tap for `pinna convolve --matrix`.
    pub fn write_filters(&self, path: &Path, sample_rate: u32) -> Result<(), FileError> {
        let filters = self.decoders.iter().find_map(|entry| entry.filters.as_ref());
        let filters = filters.ok_or_else(|| FileError::new(path, "needs an ambisonic order"))?;
        if !SAMPLE_RATES.contains(&sample_rate) {
            return Err(FileError::new(path, DesignError::SampleRate(sample_rate)));
        }
        write_wav(path, filters.block(), sample_rate).map(drop)
    }

    /// The header, and a row for each decoder.
    fn cells(&self, of: fn(&Entry) -> &Summary) -> (Vec<String>, Vec<Vec<String>>) {
        let header = ["panning"].into_iter().chain(MEASURES.map(|measure| measure.0));
        let row = |entry: &Entry| {
            let values = MEASURES.map(|measure| format!("{:.2}", measure.3(of(entry))));
            [entry.name()].into_iter().chain(values).collect()
        };
        (header.map(String::from).collect(), self.decoders.iter().map(row).collect())
    }

    /// The means round the horizon, as aligned lines of text.
    pub fn table(&self) -> String {
        let (header, rows) = self.cells(|entry| &entry.horizon);
        format!("{}, round the horizon\n{}", self.layout, aligned(&header, &rows))
    }

    /// The report; `command` is what reruns it.
    pub fn page(&self, command: &str) -> Page {
        let mut page = Page::new(format!("Spatial accuracy: {}", self.layout));
        let place = |angles: &Option<[f64; 2]>| {
            let text = |angles: [f64; 2]| angles.map(|angle| significant(angle, 3)).join(", ");
            angles.map_or("LFE".to_owned(), |angles| format!("({})", text(angles)))
        };
        page.facts([
            ("Command", format!("{command} (pinna {})", env!("CARGO_PKG_VERSION"))),
            ("Channels", self.speakers_deg.iter().map(place).collect::<Vec<_>>().join(" ")),
        ])
        .paragraph(
            "Gerzon's vectors predict where a panned source seems to be, and how wide, for a listener \
             at the centre of loudspeakers in a free field. They are not the result of a listening \
             test. AllRAD's number is its ambisonic order.",
        );

        let (header, rows) = self.cells(|entry| &entry.horizon);
        page.heading("Round the horizon").table(header, rows);
        for (name, meaning, value, _) in MEASURES {
            let line = |entry: &Entry| {
                // To a thousandth, or a constant's rounding would fill the chart.
                let point = |point: &Point| (point.azimuth_deg, (1e3 * value(point)).round() / 1e3);
                let line = Series::line(entry.name(), entry.by_azimuth.iter().map(point));
                if entry.order.is_some() { line } else { line.dashed() }
            };
            let lines: Vec<Series> = self.decoders.iter().map(line).collect();
            page.figure(Figure::lines(azimuth(), Axis::linear(name), &lines), meaning);
        }
        let speakers = self.speakers_deg.iter().flatten();
        let dots = speakers.map(|&[azimuth, up]| (180.0 - (180.0 - azimuth).rem_euclid(360.0), up));
        let (x, y) = (azimuth().range(-180.0..180.0), elevation().range(-90.0..90.0));
        page.figure(Figure::lines(x, y, &[Series::dots("", dots)]), "The loudspeakers.");

        let (header, rows) = self.cells(|entry| &entry.sphere);
        page.heading("Over the sphere")
            .paragraph("Directions without loudspeakers, such as the floor, count too.")
            .table(header, rows);
        let (columns, rows) = (centres(360), centres(180));
        for entry in &self.decoders {
            let scales = [
                Axis::linear("rE").range(0.0..1.0),
                Axis::log("rE error (°)").range(1.0..64.0).ticks([1.0, 4.0, 16.0, 64.0]),
            ];
            for (scale, (name, _, value, _)) in scales.into_iter().zip(MEASURES) {
                let cell = |column, row| value(&entry.map[row * columns.len() + column]).max(1e-9);
                let map =
                    Figure::heat_map((azimuth(), &columns), (elevation(), &rows), scale, cell);
                page.figure(map, format!("{}: {name}", entry.name()));
            }
        }
        page
    }
}

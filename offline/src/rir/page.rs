//! A response as a page: the room, the echogram, and the parameters beside the formulae.

use pinna_acoustics::Enclosure;
use pinna_acoustics::trace::Echogram;
use pinna_dsp::Bands;
use pinna_dsp::bands::CENTRES_HZ;
use pinna_dsp::units::power_to_db;
use pinna_engine::DVec3;
use pinna_scene::{Acoustics, Outline, OutputKind, Part, Sounding, SourceSounding};

use super::Response;
use crate::analysis::{self, Analysis, Layout, Options, Parameter};
use crate::report::{Axis, Figure, Page, Series, significant};
use crate::room::RoomSummary;

/// Only the longest edges of a mesh are drawn.
const EDGES: usize = 2_500;
/// The band whose echogram is drawn: 1 kHz.
const BAND: usize = 3;
const ECHOGRAM_POINTS: usize = 400;
/// How far below its top an echogram is drawn, in dB.
const DEPTH: f64 = 80.0;

impl Response {
    /// Its parameters by ISO 3382. G is given only where nothing but the room sets the level, and the
    /// lateral fraction only if the listener faces the source.
    pub fn analysis(&self) -> Result<Analysis, analysis::Error> {
        let towards = (self.placement.sources[0] - self.placement.listener).with_z(0.0);
        let is_ahead = towards.angle_between(self.placement.view) < 10f64.to_radians();
        let layout = match self.kind {
            OutputKind::Binaural => Layout::Binaural,
            OutputKind::Ambisonics if is_ahead => Layout::Ambix,
            _ => Layout::Separate,
        };
        analysis::analyze(
            self.whole(),
            self.sample_rate,
            &Options { layout, strength: self.is_calibrated, ..Options::default() },
        )
    }

    /// The report of `pinna rir`.
    pub fn page(&self) -> Page {
        let (mut page, analysis) = (Page::new("Impulse response"), self.analysis());
        page.paragraph(format!("Simulated and measured by pinna {}.", env!("CARGO_PKG_VERSION")));
        if let Some(sounding) = &self.room {
            let enclosure = facts(&mut page, sounding);
            views(&mut page, sounding);
            echogram(&mut page, &sounding.room, &sounding.sources[0]);
            let channels = if self.kind == OutputKind::Ambisonics { 1 } else { self.channels };
            decay(&mut page, sounding, enclosure, analysis.as_ref().ok(), channels);
        }
        match analysis {
            Ok(mut analysis) => {
                // The higher orders are no pressures, so their parameters would only mislead.
                analysis.channels.truncate(if self.kind == OutputKind::Ambisonics {
                    1
                } else {
                    usize::MAX
                });
                analysis.describe("The response", &mut page);
            }
            Err(error) => drop(page.warning(format!("The response {error}."))),
        }
        page
    }
}

/// Also gives the room as the formulae see it, if it is closed.
fn facts(page: &mut Page, sounding: &Sounding) -> Option<Enclosure> {
    let (room, source, summary) =
        (&sounding.room, &sounding.sources[0], RoomSummary::from(sounding));
    let volumes: Vec<_> = room.parts.iter().map(|part| part.mesh.survey().volume).collect();
    let volume = volumes[0]
        .filter(|_| !room.open_air)
        .map(|shell| shell - volumes[1..].iter().flatten().sum::<f64>());
    let (materials, areas) = (room.geometry.materials(), room.geometry.areas());
    let triangles: usize = room.parts.iter().map(|part| part.mesh.triangles.len()).sum();
    let reflections = source.images.iter().filter(|image| image.order > 0).count();
    let mut facts = vec![
        (
            "Volume",
            volume
                .map_or("not closed".to_owned(), |volume| format!("{} m³", significant(volume, 4))),
        ),
        (
            "Surfaces",
            format!("{} m², in {triangles} triangles", significant(areas.iter().sum(), 4)),
        ),
        ("Distance", format!("{:.2} m", source.position.distance(source.listener))),
        (
            "Images",
            format!("to order {}; the loudest {reflections} are paths", summary.image_order),
        ),
        ("Rays", summary.rays.to_string()),
    ];
    if let Some(traced) = &source.traced {
        let [rays, energy] =
            [traced.escaped_rays, traced.escaped_energy].map(|share| 100.0 * share);
        facts.push((
            "Escaped",
            format!("{rays:.3} % of the rays, with {energy:.3} % of the energy"),
        ));
        facts.push(("Mean free path", format!("{:.2} m", traced.mean_free_path)));
    }
    page.heading("The room").facts(facts);

    let names = room
        .parts
        .iter()
        .flat_map(|part| part.mesh.names.iter().map(move |name| format!("{}: {name}", part.name)));
    let row = |(name, (material, area)): (String, (&pinna_acoustics::Material, &f64))| {
        let bands = material.absorption.0.into_iter().zip(material.scattering.0);
        [name, significant(*area, 3)]
            .into_iter()
            .chain(bands.map(|(lost, scattered)| format!("{lost:.3} / {scattered:.2}")))
    };
    let header = ["absorption / scattering".to_owned(), "m²".to_owned()]
        .into_iter()
        .chain(CENTRES_HZ.map(|hz| format!("{hz} Hz")));
    page.table(header, names.zip(materials.iter().zip(areas)).map(row));
    if room.fit.is_some() {
        page.paragraph("The absorption is as fitted to the room's rt60.");
    }
    Enclosure::new(
        volume?,
        areas.iter().zip(materials).map(|(&area, each)| (area, each.absorption)),
    )
    .ok()
}

/// The longest edges of all the room's parts, in the world's frame.
fn outline(room: &Acoustics) -> Vec<[DVec3; 2]> {
    let placed = |part: &Part| {
        let pose = part.pose;
        let edges = Outline::of(&part.mesh, EDGES).edges.into_iter();
        edges.map(move |ends| ends.map(|end| pose.transform_point3(end)))
    };
    let mut edges = Vec::from_iter(room.parts.iter().flat_map(placed));
    edges.sort_by(|[a, b], [c, d]| c.distance(*d).total_cmp(&a.distance(*b)));
    edges.truncate(EDGES);
    edges
}

fn views(page: &mut Page, Sounding { room, sources }: &Sounding) {
    let (edges, source) = (outline(room), &sources[0]);
    for (up, name, caption) in [(1, "y (m)", "Plan."), (2, "z (m)", "Elevation.")] {
        let flat = |point: DVec3| (point.x, point[up]);
        let strokes = edges.iter().flat_map(|&[a, b]| [a, b, DVec3::NAN].map(flat));
        let series = [
            Series::line("", strokes).hairline(),
            Series::dots("source", [flat(source.position)]),
            Series::dots("listener", [flat(source.listener)]),
        ];
        page.figure(Figure::to_scale(Axis::linear("x (m)"), Axis::linear(name), &series), caption);
    }
}

fn echogram(page: &mut Page, room: &Acoustics, source: &SourceSounding) {
    let level = |metres: f64, energy: f64| {
        let kept = (-room.medium.loss(CENTRES_HZ[BAND]) * metres).exp();
        (metres / room.medium.speed_of_sound, power_to_db(energy * kept))
    };
    let path = |image: &pinna_acoustics::Image| {
        let metres = image.transform.transform_point3(source.position).distance(source.listener);
        level(metres, (image.gains.0[BAND] / metres.max(0.1)).powi(2))
    };
    let paths: Vec<_> = source.images.iter().map(path).collect();
    let traced = source.traced.iter().flat_map(|traced| &traced.echograms).next();
    let rays = |echogram: &Echogram, bins: usize| {
        let bands = &echogram.bands()[..bins.min(echogram.bands().len())];
        let width = bands.len().div_ceil(ECHOGRAM_POINTS);
        let point = |(index, run): (usize, &[[f32; 8]])| {
            let energy =
                run.iter().map(|bands| f64::from(bands[BAND])).sum::<f64>() / run.len() as f64;
            level((index as f64 + 0.5) * width as f64 * echogram.metres_a_bin(), energy)
        };
        Vec::from_iter(bands.chunks(width).enumerate().map(point))
    };
    let last = paths.iter().map(|path| path.0).fold(0.05, f64::max);
    page.heading("Echogram");
    for (bins, caption) in
        [((1_500.0 * last) as usize, "The early part"), (usize::MAX, "All of it")]
    {
        let tail = traced.map(|echogram| rays(echogram, bins)).unwrap_or_default();
        let top = paths.iter().chain(&tail).map(|point| point.1).fold(f64::MIN, f64::max);
        let tail = tail.into_iter().map(|(time, db)| (time, db.max(top - DEPTH)));
        let series = [
            Series::line("rays, in each millisecond", tail),
            Series::dots("paths", paths.iter().copied()),
        ];
        let figure =
            Figure::lines(Axis::linear("time (s)"), Axis::linear("energy re 1 m (dB)"), &series);
        page.figure(figure, format!("{caption}, at 1 kHz, for an omnidirectional microphone. Paths leave out the source's pattern."));
    }
}

fn decay(
    page: &mut Page,
    sounding: &Sounding,
    enclosure: Option<Enclosure>,
    analysis: Option<&Analysis>,
    channels: usize,
) {
    let (room, mut rows) = (&sounding.room, Vec::new());
    if let Some(analysis) = analysis {
        let mean = |hz: f64| {
            let band = analysis.bands_hz.iter().position(|&own| f64::from(own) == hz);
            let readings = analysis
                .channels
                .iter()
                .take(channels)
                .map(|channel| channel.readings.get(Parameter::T30));
            let times: Vec<_> = readings.filter_map(|readings| readings[band?].ok()).collect();
            times.iter().sum::<f64>() / times.len() as f64
        };
        rows.push(("T30 of this response", Bands(CENTRES_HZ).map(mean)));
    }
    rows.extend(room.fit.as_ref().map(|fit| ("T30 over twelve seats", fit.t30)));
    if let Some(enclosure) = enclosure {
        let (air, speed) = (room.medium.air.as_ref(), room.medium.speed_of_sound);
        rows.extend([
            ("Eyring", enclosure.eyring(air, speed)),
            ("Sabine", enclosure.sabine(air, speed)),
        ]);
    }
    let cell = |time: f64| if time.is_finite() { format!("{time:.2}") } else { "-".to_owned() };
    let header = ["seconds".to_owned()].into_iter().chain(CENTRES_HZ.map(|hz| format!("{hz} Hz")));
    let cells =
        rows.iter().map(|(name, times)| [name.to_string()].into_iter().chain(times.0.map(cell)));
    page.heading("Decay time").table(header, cells);
    let series: Vec<_> = rows
        .iter()
        .map(|(name, times)| Series::line(*name, CENTRES_HZ.into_iter().zip(times.0)))
        .collect();
    let figure = Figure::lines(
        Axis::log("band (Hz)").ticks(CENTRES_HZ),
        Axis::linear("decay time (s)"),
        &series,
    );
    page.figure(figure, "The formulae assume a diffuse field and include the air. They are comparisons, and no oracle.");
}

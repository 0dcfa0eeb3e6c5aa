//! Where each source lies, as the listener sees it.

use glam::DVec3;

use super::{Contents, Variable};

const SOURCE: &str = "SourcePosition";
const LISTENER: &str = "ListenerPosition";
const VIEW: &str = "ListenerView";
const UP: &str = "ListenerUp";
/// The variables that place a source.
pub(super) const NAMES: [&str; 4] = [SOURCE, LISTENER, VIEW, UP];

/// A point. Spherical coordinates give a direction even at a distance of 0, which is how some files
/// say that the distance is unknown.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    /// A unit vector, or zero if there is none.
    pub direction: DVec3,
    /// In metres.
    pub distance: f64,
}

impl Place {
    fn at(point: DVec3) -> Self {
        Self { direction: point.normalize_or_zero(), distance: point.length() }
    }

    fn point(self) -> DVec3 {
        self.direction * self.distance
    }
}

/// How many different arrangements of source and listener the file gives.
pub(super) fn rows(contents: &Contents) -> usize {
    let variables = NAMES.iter().filter_map(|&name| contents.variables.get(name));
    variables.map(|variable| variable.values.len() / 3).max().unwrap_or(0)
}

/// The source of each measurement, in the listener's frame: x ahead, y left and z up.
pub(super) fn sources(contents: &Contents, count: usize) -> Result<Vec<Place>, String> {
    let find = |name| contents.variables.get(name);
    let read = |name, described_by, default| match find(name) {
        Some(variable) => places(name, variable, find(described_by).unwrap_or(variable), count),
        None => Ok(vec![Place::at(default)]),
    };
    let source = find(SOURCE).ok_or("it has no SourcePosition")?;
    let sources = places(SOURCE, source, source, count)?;
    let listeners = read(LISTENER, LISTENER, DVec3::ZERO)?;
    let views = read(VIEW, VIEW, DVec3::X)?;
    // ListenerUp shares ListenerView's coordinates, but writers leave it at the cartesian default
    // when they make the view spherical.
    let upright = find(UP).is_some_and(|up| up.values.chunks(3).all(|row| row == [0.0, 0.0, 1.0]));
    let ups = if upright { vec![Place::at(DVec3::Z)] } else { read(UP, VIEW, DVec3::Z)? };
    let seen = |index: usize| {
        let [source, listener, view, up] =
            [&sources, &listeners, &views, &ups].map(|places| places[index % places.len()]);
        let Place { direction, distance } = if listener.distance == 0.0 {
            source
        } else {
            Place::at(source.point() - listener.point())
        };
        let ahead = view.direction;
        let left = up.direction.cross(ahead);
        if left.length() < 1e-6 {
            return Err(format!("{VIEW} and {UP} give measurement {index} no orientation"));
        }
        let left = left.normalize();
        let direction = [ahead, left, ahead.cross(left)].map(|axis| axis.dot(direction)).into();
        Ok(Place { direction, distance })
    };
    (0..count).map(seen).collect()
}

/// One place, or one for each measurement.
fn places(
    name: &str,
    variable: &Variable,
    described_by: &Variable,
    count: usize,
) -> Result<Vec<Place>, String> {
    let (rows, _) = variable.values.as_chunks::<3>();
    if variable.shape.last() != Some(&3) || rows.is_empty() || ![1, count].contains(&rows.len()) {
        return Err(format!("{name} is shaped {:?}, not [1, 3] or [{count}, 3]", variable.shape));
    }
    let text = |key| described_by.attributes.get(key).map_or(String::new(), |s| s.to_lowercase());
    let (kind, units) = (text("Type"), text("Units"));
    let spherical = match kind.as_str() {
        "spherical" => true,
        "cartesian" => false,
        // The conventions' defaults.
        "" if units.is_empty() => name == SOURCE,
        "" => units.contains("deg") || units.contains("rad"),
        _ => return Err(format!("{name} is of type `{kind}`, not spherical or cartesian")),
    };
    let radians = if units.contains("rad") { 1.0 } else { 1f64.to_radians() };
    let metres = match units.rsplit([',', ' ']).next().unwrap_or_default() {
        unit if unit == "mm" || unit.starts_with("milli") => 0.001,
        unit if unit == "cm" || unit.starts_with("centi") => 0.01,
        _ => 1.0,
    };
    let place = |(index, &row): (usize, &[f64; 3])| {
        // netCDF fills values that were never written with 9.97e36.
        if !row.iter().all(|value| value.abs() < 1e30) || (spherical && row[2] < 0.0) {
            return Err(format!("row {index} of {name} is {row:?}, which is not a place"));
        } else if !spherical {
            return Ok(Place::at(DVec3::from(row) * metres));
        }
        let (azimuth, elevation) = (row[0] * radians, row[1] * radians);
        let level = DVec3::new(azimuth.cos(), azimuth.sin(), 0.0);
        let direction = level * elevation.cos() + DVec3::Z * elevation.sin();
        Ok(Place { direction, distance: row[2] * metres })
    };
    rows.iter().enumerate().map(place).collect()
}

//! Joining directions into triangles that cover the sphere, with imaginary corners in the gaps.

use delaunator::{EMPTY, Point, next_halfedge, triangulate};
use glam::{DMat3, DVec3};

/// Directions closer than this many radians are one: 0.01 degrees.
const SAME: f64 = 1.75e-4;
/// A triangle whose circle has a larger radius, in degrees, is always a gap. At 90 it would pass
/// through the centre.
const WIDEST_DEG: f64 = 80.0;

/// The corners of a triangle, anticlockwise from outside.
pub type Corners = [usize; 3];

/// The indices of the directions that repeat no earlier one.
pub fn distinct(directions: &[DVec3]) -> Vec<usize> {
    let height = |index: usize| directions[index].dot(DVec3::new(0.36, 0.48, 0.8));
    let mut sorted: Vec<usize> = (0..directions.len()).collect();
    sorted.sort_by(|&a, &b| height(a).total_cmp(&height(b)));
    let mut repeats = vec![false; directions.len()];
    for (place, &a) in sorted.iter().enumerate() {
        for &b in sorted[place + 1..].iter().take_while(|&&b| height(b) - height(a) < SAME) {
            repeats[a.max(b)] |= directions[a].distance(directions[b]) < SAME;
        }
    }
    (0..directions.len()).filter(|&index| !repeats[index]).collect()
}

/// Covers the sphere, appending imaginary corners to the distinct `points`. `is_gap` is given the
/// radius in degrees of a triangle's circle, and the median of those radii.
pub fn cover(points: &mut Vec<DVec3>, is_gap: impl Fn(f64, f64) -> bool) -> Option<Vec<Corners>> {
    surround(points);
    for round in 0..20 {
        let triangles = delaunay(points)?;
        let circle = |&corners: &Corners| {
            let [a, b, c] = corners.map(|corner| points[corner]);
            let centre = (b - a).cross(c - a).normalize();
            (centre.angle_between(a).to_degrees(), centre)
        };
        let mut circles: Vec<(f64, DVec3)> = triangles.iter().map(circle).collect();
        circles.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (median, known) = (circles[circles.len() / 2].0, points.len());
        for (radius, centre) in circles {
            let is_inside = |point: &DVec3| point.angle_between(centre).to_degrees() < radius;
            if (radius > WIDEST_DEG || round == 0 && is_gap(radius, median))
                && !points[known..].iter().any(is_inside)
            {
                points.push(centre);
            }
        }
        if points.len() == known {
            return Some(triangles);
        }
    }
    None
}

/// Adds corners until the points are solid, on the axes where it can: the poles of a ring, the
/// nadir of a dome, and the sides and back of a frontal array.
fn surround(points: &mut Vec<DVec3>) {
    let is_frontal = points.iter().all(|point| point.x > 0.1);
    let axes = [DVec3::Z, DVec3::X, DVec3::Y].map(|axis| (axis, if is_frontal { 45 } else { 75 }));
    let [a, b, c] = [0, 1, 2].map(|third| points[third * points.len() / 3]);
    let across = match (b - a).cross(c - a).try_normalize() {
        Some(normal) => [normal; 3],
        None => [a, a.any_orthonormal_pair().0, a.any_orthonormal_pair().1],
    };
    for (axis, degrees) in axes.into_iter().chain(across.map(|axis| (axis, 75))) {
        for end in [-axis, axis] {
            if points.iter().all(|point| point.dot(end) < f64::from(degrees).to_radians().cos()) {
                points.push(end);
            }
        }
    }
}

/// The sphere's Delaunay triangles: the plane's, after a stereographic projection from the last
/// point, which keeps circles round (Brown, 1979).
fn delaunay(points: &[DVec3]) -> Option<Vec<Corners>> {
    // Regular grids are full of points on one circle. A slight shear settles each tie, and, being
    // linear, turns no triangle over. The shift does the same for great circles.
    let shear = DMat3::from_cols_array(&[0.0, 0.71, 0.23, 0.19, 0.37, 0.53, 0.41, 0.83, -0.29]);
    let shift = DVec3::new(3.1e-7, 5.9e-7, 2.3e-7);
    let nudged = |point: &DVec3| (*point + 1e-3 * (shear * *point) + shift).normalize();
    let (pole, last) = (nudged(points.last()?), points.len() - 1);
    let (east, north) = pole.any_orthonormal_pair();
    let project = |point: DVec3| {
        let scale = point.distance_squared(pole).recip();
        Point { x: point.dot(east) * scale, y: point.dot(north) * scale }
    };
    let flat = triangulate(&points[..last].iter().map(nudged).map(project).collect::<Vec<_>>());
    let mut triangles = flat.triangles.as_chunks().0.to_vec();
    let rim = (0..flat.halfedges.len()).filter(|&edge| flat.halfedges[edge] == EMPTY);
    triangles
        .extend(rim.map(|edge| [flat.triangles[next_halfedge(edge)], flat.triangles[edge], last]));

    let volume = |&[a, b, c]: &Corners| points[a].cross(points[b]).dot(points[c]);
    if triangles.iter().map(volume).sum::<f64>() < 0.0 {
        triangles.iter_mut().for_each(|corners| corners.swap(0, 1));
    }
    (triangles.len() + 4 == 2 * points.len()).then_some(triangles)
}

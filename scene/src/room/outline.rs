//! The edges by which a mesh is recognised.

use std::collections::HashMap;

use glam::DVec3;
use pinna_acoustics::Mesh;

/// Faces that meet at a smaller angle than the one with this cosine, 20 degrees, show no edge.
const CREASE: f64 = 0.94;

/// A part of a room as lines, in its own frame.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outline {
    /// Its creases and rims, the longest first. A smooth shape has its slices instead.
    pub edges: Vec<[DVec3; 2]>,
    /// Its lowest and highest coordinates.
    pub bounds: [DVec3; 2],
    /// The names of its surfaces.
    pub surfaces: Vec<String>,
    /// The number of its triangles.
    pub triangles: usize,
}

impl Outline {
    /// Keeps no more than `most` edges.
    pub fn of(mesh: &Mesh, most: usize) -> Self {
        let weld = |point: DVec3| (point * 1e5).round().as_i64vec3().to_array();
        // Each edge's first face, and whether it is a rim or a crease.
        let mut seen = HashMap::<_, ([DVec3; 2], DVec3, bool, usize)>::new();
        for [a, b, c] in (0..mesh.triangles.len()).map(|triangle| mesh.corners(triangle)) {
            let Some(normal) = (b - a).cross(c - a).try_normalize() else { continue };
            for ends in [[a, b], [b, c], [c, a]] {
                let [from, to] = ends.map(weld);
                let edge =
                    seen.entry([from.min(to), from.max(to)]).or_insert((ends, normal, false, 0));
                edge.2 |= edge.1.dot(normal).abs() < CREASE;
                edge.3 += 1;
            }
        }
        let shown = seen.into_values().filter(|edge| edge.2 || edge.3 == 1);
        let (mut edges, bounds) = (Vec::from_iter(shown.map(|edge| edge.0)), mesh.bounds());
        if edges.is_empty() {
            edges = slices(mesh, bounds[0].midpoint(bounds[1]));
        }
        edges = joined(edges);
        edges.sort_by(|a, b| b[0].distance(b[1]).total_cmp(&a[0].distance(a[1])));
        edges.truncate(most);
        Self { edges, bounds, surfaces: mesh.names.clone(), triangles: mesh.triangles.len() }
    }
}

/// Where the level and the upright plane through a point cut a mesh.
fn slices(mesh: &Mesh, point: DVec3) -> Vec<[DVec3; 2]> {
    let cut = |triangle: usize, axis: usize| {
        let [a, b, c] = mesh.corners(triangle);
        let mut ends = [[a, b], [b, c], [c, a]].into_iter().filter_map(|[from, to]| {
            let [near, far] = [from, to].map(|corner| corner[axis] - point[axis]);
            ((near < 0.0) != (far < 0.0)).then(|| from.lerp(to, near / (near - far)))
        });
        Some([ends.next()?, ends.next()?])
    };
    (0..mesh.triangles.len())
        .flat_map(|triangle| [cut(triangle, 1), cut(triangle, 2)])
        .flatten()
        .collect()
}

/// Makes one edge of those that follow each other in a line, as a finely divided wall's do.
fn joined(edges: Vec<[DVec3; 2]>) -> Vec<[DVec3; 2]> {
    let coarse = |vector: DVec3| (vector * 1e3).round().as_i64vec3().to_array();
    let mut keyed = Vec::from_iter(edges.into_iter().filter_map(|[from, to]| {
        let way = (to - from).try_normalize()?;
        let (way, ends) = if coarse(way) < [0; 3] { (-way, [to, from]) } else { (way, [from, to]) };
        Some(([coarse(way), coarse(from.reject_from_normalized(way))], ends[0].dot(way), ends))
    }));
    keyed.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    keyed.dedup_by(|next, last| {
        let follows = next.0 == last.0 && next.2[0].abs_diff_eq(last.2[1], 1e-4);
        if follows {
            last.2[1] = next.2[1];
        }
        follows
    });
    keyed.into_iter().map(|edge| edge.2).collect()
}

//! Triangles over any set of directions, and the three corners that surround another direction.

mod hull;

use std::collections::{BTreeSet, HashMap};

use glam::{DMat3, DVec3, Vec3};
pub use hull::distinct;

/// Reflects left and right. Where four directions lie on a circle, the mesh of the reflection is
/// cut along the other diagonal, so a mesh and its reflection together lean to neither side.
pub const MIRROR: DVec3 = DVec3::new(1.0, -1.0, 1.0);

/// Corners are numbered as the directions were given, and imaginary ones after them.
#[derive(Clone, Debug)]
pub struct Mesh {
    triangles: Vec<Triangle>,
    /// For each cell of a cube with `side` cells to an edge, the triangle at its centre.
    starts: Vec<u32>,
    side: usize,
    /// For each real corner, the real ones that an edge joins it to.
    pub neighbours: Vec<Vec<usize>>,
    /// For each imaginary corner, the real ones around it, with shares that sum to 1.
    pub imaginary: Vec<Vec<(usize, f32)>>,
}

#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Triangle {
    /// The rows of the inverse of the corners' matrix.
    duals: [Vec3; 3],
    corners: [u32; 3],
    /// The triangle across from each corner.
    across: [u32; 3],
}

impl Mesh {
    /// Joins [`distinct`] unit vectors. Besides the gaps that must be closed, it closes those for
    /// which `is_gap(radius, median radius)` holds, in degrees. `None` if they defy rounding.
    pub fn new(directions: &[DVec3], is_gap: impl Fn(f64, f64) -> bool) -> Option<Self> {
        let (mut points, real) = (directions.to_vec(), directions.len());
        let faces = hull::cover(&mut points, is_gap)?;
        let (mut edges, mut joined) = (HashMap::new(), vec![Vec::new(); points.len()]);
        for (index, &[a, b, c]) in faces.iter().enumerate() {
            for (from, to) in [(a, b), (b, c), (c, a)] {
                edges.insert((from, to), index as u32);
                joined[from].push(to);
            }
        }
        let triangle = |&[a, b, c]: &hull::Corners| {
            let matrix = DMat3::from_cols(points[a], points[b], points[c]);
            let inverse = (matrix.determinant() > 0.0).then(|| matrix.inverse())?;
            let across = [*edges.get(&(c, b))?, *edges.get(&(a, c))?, *edges.get(&(b, a))?];
            let duals = [0, 1, 2].map(|row| inverse.row(row).as_vec3());
            Some(Triangle { duals, corners: [a, b, c].map(|corner| corner as u32), across })
        };
        let triangles: Vec<Triangle> = faces.iter().map(triangle).collect::<Option<_>>()?;

        let imaginary = (real..points.len()).map(|corner| shares(&joined, real, corner)).collect();
        joined.truncate(real);
        joined.iter_mut().for_each(|others| others.retain(|&other| other < real));
        let side = triangles.len().isqrt().clamp(8, 256);
        let mut mesh = Self { triangles, starts: Vec::new(), side, neighbours: joined, imaginary };
        let mut at = 0;
        for cell in 0..6 * side * side {
            let (face, place) = (cell / (side * side), |n| (2 * n + 1) as f32 / side as f32 - 1.0);
            let mut centre =
                [1.0 - (face % 2 * 2) as f32, place(cell / side % side), place(cell % side)];
            centre.rotate_right(face / 2);
            at = mesh.walk(at, Vec3::from(centre)).0;
            mesh.starts.push(at as u32);
        }
        Some(mesh)
    }

    /// The corners around a direction, with weights that sum to 1: the weighted sum of the corners
    /// points that way. It takes a step or two on any mesh, and does not allocate.
    #[inline(always)]
    pub fn find(&self, direction: Vec3) -> [(usize, f32); 3] {
        let (Vec3 { x, y, z }, size) = (direction, direction.abs());
        let (axis, major, u, v) = if size.x >= size.y.max(size.z) {
            (0, x, y, z)
        } else if size.y >= size.z {
            (1, y, z, x)
        } else {
            (2, z, x, y)
        };
        let half = 0.5 * self.side as f32;
        let place =
            |part: f32| usize::from((part * half / major.abs() + half) as u8).min(self.side - 1);
        let face = 2 * axis + usize::from(major < 0.0);
        let cell = (face * self.side + place(u)) * self.side + place(v);
        let (at, weights) = self.walk(self.starts[cell] as usize, direction);
        let weights = weights.max(Vec3::splat(1e-30));
        let ([a, b, c], weights) = (self.triangles[at].corners, weights / weights.element_sum());
        [(a as usize, weights.x), (b as usize, weights.y), (c as usize, weights.z)]
    }

    /// Crosses edges towards a direction. Among Delaunay triangles only rounding can lead back,
    /// and then the direction is on an edge or a corner.
    #[inline(always)]
    fn walk(&self, mut at: usize, direction: Vec3) -> (usize, Vec3) {
        let (mut before, mut steps) = (usize::MAX, 0);
        loop {
            let Triangle { duals: [a, b, c], across, .. } = &self.triangles[at];
            let weights = Vec3::new(a.dot(direction), b.dot(direction), c.dot(direction));
            let is_outside = weights.min_element() < -1e-6;
            let next = if is_outside { across[weights.min_position()] as usize } else { before };
            if next == before || steps == self.triangles.len() {
                return (at, weights);
            }
            (before, at, steps) = (at, next, steps + 1);
        }
    }
}

/// The real corners that the fewest edges lead to from an imaginary one, in equal shares.
fn shares(joined: &[Vec<usize>], real: usize, corner: usize) -> Vec<(usize, f32)> {
    let mut reached = BTreeSet::from([corner]);
    while reached.range(..real).next().is_none() {
        reached = reached.iter().flat_map(|&from| &joined[from]).copied().collect();
    }
    let share = (reached.range(..real).count() as f32).recip();
    reached.range(..real).map(|&corner| (corner, share)).collect()
}

#[cfg(test)]
mod tests {
    use pinna_dsp::random::Random;

    use super::*;
    use crate::sphere::{lattice, unit};

    fn draw(random: &mut Random) -> DVec3 {
        DVec3::from_array([(); 3].map(|()| random.normal())).normalize()
    }

    /// Every direction is the weighted sum of its corners, and every given one is a corner.
    fn check(given: &[DVec3], random: &mut Random) {
        let real: Vec<DVec3> = distinct(given).into_iter().map(|index| given[index]).collect();
        let is_gap = |radius, median| radius > 2.5 * median;
        let (mesh, mut points) = (Mesh::new(&real, is_gap).expect("a mesh"), real.clone());
        hull::cover(&mut points, is_gap);
        for direction in (0..200).map(|_| draw(random)).chain(points.clone()) {
            let found = mesh.find(direction.as_vec3());
            let sum: DVec3 = found.iter().map(|&(at, share)| points[at] * f64::from(share)).sum();
            assert!(sum.normalize().distance(direction) < 1e-4, "{direction} among {real:?}");
        }
        for (index, direction) in real.iter().enumerate() {
            let found = mesh.find(direction.as_vec3());
            assert!(found.iter().any(|&(at, share)| at == index && share > 0.995), "{found:?}");
        }
        for shares in &mesh.imaginary {
            assert!((shares.iter().map(|share| share.1).sum::<f32>() - 1.0).abs() < 1e-4);
        }
    }

    #[test]
    fn regular_grids_are_covered_however_they_are_cut_or_turned() {
        let mut random = Random::new(1);
        for (step, around, elevations) in [
            (1, 360, 0..=0),
            (5, 360, 30..=30),
            (10, 180, 0..=0),
            (10, 361, -40..=90),
            (15, 181, -90..=90),
            (30, 360, 0..=60),
            (90, 360, -90..=90),
            (180, 360, 0..=0),
            (2, 360, -88..=90),
        ] {
            let angle = |degrees: i32| f64::from(degrees).to_radians();
            let ring = |up| (0..around).step_by(step).map(move |a| unit(angle(a), angle(up)));
            let grid: Vec<DVec3> = elevations.step_by(step).flat_map(ring).collect();
            let turn = glam::DQuat::from_axis_angle(draw(&mut random), 1.0);
            check(&grid, &mut random);
            check(&grid.iter().map(|&point| turn * point).collect::<Vec<_>>(), &mut random);
        }
        check(&lattice(12_000).collect::<Vec<_>>(), &mut random);
    }

    #[test]
    fn any_few_directions_are_covered() {
        let mut random = Random::new(2);
        for case in 0..1_000 {
            let (centre, spread) = (draw(&mut random), [0.05, 1.0, 20.0][case % 3]);
            let mut point = |_| match case % 4 {
                0 => (1.5 * draw(&mut random)).round().normalize(),
                _ => (centre + spread * draw(&mut random)).normalize(),
            };
            let points: Vec<DVec3> = (0..=case % 11).map(&mut point).collect();
            check(&points, &mut random);
        }
    }
}

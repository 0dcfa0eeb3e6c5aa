//! Points on the unit sphere: even lattices, and the search for the nearest point.

use std::f64::consts::PI;

use glam::DVec3;
use nalgebra::DMatrix;

/// In radians: pi (3 - sqrt 5).
const GOLDEN_ANGLE: f64 = 2.399_963_229_728_653;

/// The unit vector at an azimuth (from ahead towards the left) and an elevation, in radians.
pub fn unit(azimuth: f64, elevation: f64) -> DVec3 {
    let ((sin, cos), (z, flat)) = (azimuth.sin_cos(), elevation.sin_cos());
    DVec3::new(cos * flat, sin * flat, z)
}

/// The Fibonacci lattice: `count` directions of equal area, from the top down.
pub fn lattice(count: usize) -> impl Iterator<Item = DVec3> {
    (0..count).map(move |index| {
        let k = index as f64 + 0.5;
        let z = 1.0 - 2.0 * k / count as f64;
        let (flat, (sin, cos)) = ((1.0 - z * z).sqrt(), (k * GOLDEN_ANGLE).sin_cos());
        DVec3::new(cos * flat, sin * flat, z)
    })
}

/// As many directions as an order has harmonics, spread evenly, and their own mirror image from left
/// to right. As `order + 1` more harmonics are even in y than odd, that many lie in the median plane.
pub fn mirrored(order: usize) -> Vec<DVec3> {
    const STEPS: usize = 100;
    let (count, pairs) = ((order + 1).pow(2), order * (order + 1) / 2);
    let around_y = |angle: f64, y: f64| {
        let (flat, (sin, cos)) = ((1.0 - y * y).sqrt(), angle.sin_cos());
        DVec3::new(cos * flat, y, sin * flat)
    };
    let left = (0..pairs)
        .map(|n| around_y(n as f64 * GOLDEN_ANGLE, 1.0 - (2 * n + 1) as f64 / count as f64));
    let median = (0..=order).map(|n| around_y(PI * (2 * n + 1) as f64 / (order + 1) as f64, 0.0));
    let with_right = |half: Vec<DVec3>| {
        let right = half[..pairs].iter().map(|&point| point * DVec3::new(1.0, -1.0, 1.0));
        [half.clone(), right.collect()].concat()
    };
    let mut points = with_right(left.chain(median).collect());
    // They repel each other as charges do (Thomson, 1904).
    for _ in 0..STEPS {
        let pushed = |(index, &point): (usize, &DVec3)| {
            let away = points.iter().map(|&other| point - other).filter(|&way| way != DVec3::ZERO);
            let force: DVec3 = away.map(|way| way / way.length().powi(3)).sum();
            let to = point + force.reject_from_normalized(point) * (2.0 / (count as f64).powf(1.5));
            if index < pairs { to } else { to.with_y(0.0) }.normalize()
        };
        points = with_right(points[..count - pairs].iter().enumerate().map(pushed).collect());
    }
    points
}

/// Directions and weights that give the exact mean of any polynomial up to degree `2 order + 1`:
/// `order + 1` rings at the Gauss-Legendre heights, of `2 order + 2` directions each.
pub fn quadrature(order: usize) -> Vec<(DVec3, f64)> {
    // Golub and Welsch: the heights are the eigenvalues of the Legendre recurrence's matrix.
    let (rings, around) = (order + 1, 2 * order + 2);
    let recurrence = DMatrix::from_fn(rings, rings, |row, column| {
        let n = row.max(column) as f64;
        if row.abs_diff(column) == 1 { n / (4.0 * n * n - 1.0).sqrt() } else { 0.0 }
    });
    let eigen = recurrence.symmetric_eigen();
    let point = |index: usize| {
        let (ring, azimuth) = (index / around, ((index % around) as f64 + 0.5) * PI / rings as f64);
        let weight = eigen.eigenvectors[(0, ring)].powi(2) / around as f64;
        (unit(azimuth, eigen.eigenvalues[ring].asin()), weight)
    };
    (0..rings * around).map(point).collect()
}

/// Finds the nearest of many points, in a k-d tree.
#[derive(Clone, Debug)]
pub struct Nearest {
    /// Each range has its splitting node in the middle.
    nodes: Vec<Node>,
}

#[derive(Clone, Copy, Debug)]
struct Node {
    point: DVec3,
    index: usize,
    /// The box round the range that this node splits.
    low: DVec3,
    high: DVec3,
    axis: usize,
}

/// Ranges this short are searched point by point.
const LEAF: usize = 8;

impl Nearest {
    /// Indexes the points.
    ///
    /// # Panics
    /// If there are none.
    pub fn new(points: impl IntoIterator<Item = DVec3>) -> Self {
        fn split(nodes: &mut [Node]) {
            if nodes.len() <= LEAF {
                return;
            }
            let low = nodes.iter().fold(DVec3::MAX, |low, node| low.min(node.point));
            let high = nodes.iter().fold(DVec3::MIN, |high, node| high.max(node.point));
            let axis = (high - low).max_position();
            let (below, middle, above) = nodes.select_nth_unstable_by(nodes.len() / 2, |a, b| {
                a.point[axis].total_cmp(&b.point[axis])
            });
            *middle = Node { low, high, axis, ..*middle };
            split(below);
            split(above);
        }
        let node = |(index, point)| Node { point, index, low: point, high: point, axis: 0 };
        let mut nodes: Vec<Node> = points.into_iter().enumerate().map(node).collect();
        assert!(!nodes.is_empty());
        split(&mut nodes);
        Self { nodes }
    }

    /// The index of the point nearest to `place`, the lowest if several tie, and the straight
    /// distance to it.
    pub fn find(&self, place: DVec3) -> (usize, f64) {
        fn search(nodes: &[Node], place: DVec3, best: &mut (f64, usize)) {
            let consider = |node: &Node, best: &mut (f64, usize)| {
                let candidate = (node.point.distance_squared(place), node.index);
                if candidate < *best {
                    *best = candidate;
                }
            };
            if nodes.len() <= LEAF {
                return nodes.iter().for_each(|node| consider(node, best));
            }
            let middle = nodes.len() / 2;
            let (below, node, above) = (&nodes[..middle], &nodes[middle], &nodes[middle + 1..]);
            if place.max(node.low).min(node.high).distance_squared(place) > best.0 {
                return;
            }
            consider(node, best);
            let past = place[node.axis] - node.point[node.axis];
            let (near, far) = if past < 0.0 { (below, above) } else { (above, below) };
            search(near, place, best);
            if past * past <= best.0 {
                search(far, place, best);
            }
        }
        let mut best = (f64::INFINITY, 0);
        search(&self.nodes, place, &mut best);
        (best.1, best.0.sqrt())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quadrature_keeps_the_harmonics_orthonormal() {
        for order in 1..=7 {
            let (directions, weights): (Vec<_>, Vec<_>) = quadrature(order).into_iter().unzip();
            let gram = crate::tiles::gram(order, &directions, &weights);
            assert!(gram.is_identity(1e-12), "order {order}");
        }
    }

    #[test]
    fn the_tree_agrees_with_a_search_of_every_point() {
        // Only the upper part, so that many places are far from any point.
        let points: Vec<DVec3> = lattice(1_000).take(600).collect();
        let tree = Nearest::new(points.iter().copied());
        for place in lattice(777) {
            let distances = points.iter().map(|point| point.distance(place)).enumerate();
            assert_eq!(Some(tree.find(place)), distances.min_by(|a, b| a.1.total_cmp(&b.1)));
        }
    }
}

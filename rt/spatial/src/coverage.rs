//! Which part of the sphere a head's measurements stand for.

use std::f64::consts::PI;

use glam::DVec3;
use nalgebra::DMatrix;

use crate::harmonics::{MAX_ORDER, channels};
use crate::head::Head;
use crate::sphere::{Nearest, lattice};
use crate::tiles::gram;

/// How a head covers the sphere. Of several distances, it describes [`Head::default_distance`].
///
/// A direction belongs to the nearest measurement if that is within one mean grid step,
/// `sqrt(4 pi / directions)`, so an unmeasured cap belongs to nobody.
#[derive(Clone, Debug, PartialEq)]
pub struct Coverage {
    /// For each of [`Head::measurements`], its share of the covered area. They sum to 1, and are 0
    /// at other distances.
    pub weights: Vec<f64>,
    /// How many measurements there are at the distance described.
    pub directions: usize,
    /// The share of the sphere that is covered, from 0 to 1.
    pub share: f64,
    /// The lowest and the highest elevation, in degrees.
    pub elevation_deg: [f64; 2],
    /// The largest angle from any direction to its nearest measurement, in degrees.
    pub largest_gap_deg: f64,
    /// The direction at which that angle is found.
    pub largest_gap_at: DVec3,
    /// The distance described, in metres.
    pub distance: f64,
    /// Every measured distance in metres, nearest first.
    pub distances: Vec<f64>,
    /// The highest ambisonic order that the directions carry, at most 7; 0 if they carry none.
    pub order: usize,
    /// Evenly spread directions more than 1.5 steps from any measurement, about 3 degrees apart.
    pub gaps: Vec<DVec3>,
}

/// About how many directions of the whole sphere are tried for [`Coverage::gaps`].
const GAP_PROBES: usize = 4_255;

impl Coverage {
    /// Surveys a head.
    pub fn of(head: &Head) -> Self {
        Self::with_probes(head, (24 * head.measurements().len()).clamp(16_000, 200_000))
    }

    /// Surveys a head by letting that many even directions vote for their nearest measurement.
    pub(crate) fn with_probes(head: &Head, probes: usize) -> Self {
        let distance = head.default_distance();
        let shell = head.shell(distance);
        let directions: Vec<DVec3> =
            shell.iter().map(|&index| head.measurements()[index].direction).collect();
        let tree = Nearest::new(directions.iter().copied());
        let step = (4.0 * PI / shell.len() as f64).sqrt();

        let mut areas = vec![0.0; shell.len()];
        let (mut widest, mut largest_gap_at) = (0.0, DVec3::NEG_Z);
        let mut gaps = Vec::new();
        // Every 47th point of a Fibonacci lattice is again evenly spread; not every stride is.
        let strided = probes / GAP_PROBES == 47;
        for (index, probe) in lattice(probes).enumerate() {
            let (nearest, chord) = tree.find(probe);
            if chord < step {
                areas[nearest] += 1.0 / probes as f64;
            }
            if chord > widest {
                (widest, largest_gap_at) = (chord, probe);
            }
            if strided && index % 47 == 0 && chord > 1.5 * step {
                gaps.push(probe);
            }
        }
        if !strided {
            gaps.extend(lattice(GAP_PROBES).filter(|&probe| tree.find(probe).1 > 1.5 * step));
        }

        let share: f64 = areas.iter().sum();
        let mut weights = vec![0.0; head.measurements().len()];
        shell.iter().zip(&areas).for_each(|(&index, area)| weights[index] = area / share);
        let elevations = || directions.iter().map(|u| u.z.clamp(-1.0, 1.0).asin().to_degrees());
        Self {
            weights,
            directions: shell.len(),
            share: share.min(1.0),
            elevation_deg: [elevations().fold(90.0, f64::min), elevations().fold(-90.0, f64::max)],
            largest_gap_deg: 2.0 * (widest / 2.0).min(1.0).asin().to_degrees(),
            largest_gap_at,
            distance,
            distances: head.distances(),
            order: order_carried(&directions, &areas),
            gaps,
        }
    }
}

/// An order is carried when there is a direction for each channel, the directions span all three
/// axes, and they pin down two thirds of the order's patterns; regularisation holds the rest. A
/// pattern, an eigenvector of the Gram matrix, is pinned down when a hundredth of its energy is seen.
fn order_carried(directions: &[DVec3], areas: &[f64]) -> usize {
    let whole: DMatrix<f64> = gram(MAX_ORDER, directions, areas);
    let distinct = areas.iter().filter(|&&area| area > 0.0).count();
    let seen = |order: usize| {
        let part = whole.view((0, 0), (channels(order), channels(order)));
        part.symmetric_eigenvalues().iter().filter(|&&share| share > 0.01).count()
    };
    if seen(1) < channels(1) {
        return 0;
    }
    let carried = |&n: &usize| distinct >= channels(n) && 3 * seen(n) >= 2 * channels(n);
    (1..=MAX_ORDER).rev().find(carried).unwrap_or(0)
}

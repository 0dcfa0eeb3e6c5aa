//! The sums of a trace, as integers: they are the same in any order.

use glam::Vec3;
use pinna_dsp::bands::BANDS;

use super::echogram::{CELLS, Echogram, cell, span};
use super::{Job, Plan, Traced};

/// A ray's passage through a receiver.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Crossing {
    /// The receiver's number.
    pub ball: usize,
    /// The length of its path when it is level with the centre, in bins.
    pub bins: f32,
    /// The unit vector along which it goes.
    pub direction: Vec3,
    /// Its energy, times the length of its chord over the diameter.
    pub energy: [f32; BANDS],
}

/// What became of a ray.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ending {
    /// How often it met a surface.
    pub bounces: u32,
    /// The length of its path to the last of them.
    pub metres: f32,
    /// Its energy, as a mean over the bands, if it escaped without having passed through a surface.
    pub escaped: Option<f32>,
}

/// What rays have brought so far.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tally {
    bins: usize,
    counts_a_ball: usize,
    counts: Vec<u64>,
}

impl Tally {
    /// The count that stands for a ray's whole energy. The least is then 102 dB down.
    pub const UNIT: f32 = (1u64 << 34) as f32;
    /// The count for a metre.
    pub const METRE: f32 = 1024.0;
    /// The counts that are about all rays: bounces, metres, escaped rays, and their energy.
    pub const TOTALS: usize = 4;

    /// An empty one.
    pub fn new(plan: &Plan<'_>) -> Self {
        let counts_a_ball = BANDS * plan.bins + CELLS * (span(plan.bins) + 1);
        let counts = vec![0; Self::TOTALS + plan.balls.len() * counts_a_ball];
        Self { bins: plan.bins, counts_a_ball, counts }
    }

    /// For a back end that sums elsewhere: the totals, and then for each receiver the bands of every
    /// bin and the cells of every span.
    pub fn counts_mut(&mut self) -> &mut [u64] {
        &mut self.counts
    }

    /// How many of the counts each receiver has.
    pub fn counts_a_ball(&self) -> usize {
        self.counts_a_ball
    }

    /// Counts a crossing, unless it comes after the last bin.
    #[inline(always)]
    pub fn cross(&mut self, crossing: Crossing) {
        let bin = crossing.bins as usize;
        if bin >= self.bins {
            return;
        }
        let sums = &mut self.counts[Self::TOTALS + crossing.ball * self.counts_a_ball..];
        let counts = crossing.energy.map(|energy| (energy * Self::UNIT) as i64 as u64);
        let bands = &mut sums[BANDS * bin..][..BANDS];
        bands.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        sums[BANDS * self.bins + CELLS * span(bin) + cell(-crossing.direction)] +=
            counts.iter().sum::<u64>() / BANDS as u64;
    }

    /// Counts a ray's end.
    #[inline]
    pub fn end(&mut self, ending: Ending) {
        let escaped = ending.escaped.map_or([0, 0], |energy| [1, (energy * Self::UNIT) as u64]);
        let counts =
            [ending.bounces.into(), (ending.metres * Self::METRE) as u64, escaped[0], escaped[1]];
        self.counts.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
    }

    /// Adds the tally of other rays of the same plan.
    pub fn merge(&mut self, other: &Self) {
        self.counts.iter_mut().zip(&other.counts).for_each(|(sum, count)| *sum += count);
    }

    pub(crate) fn finish(self, job: &Job<'_>) -> Traced {
        let rays = f64::from(job.rays.clamp(1, Job::MAX_RAYS));
        let echogram = |(sums, sphere): (&[u64], &super::Sphere)| {
            let scale = (sphere.one_ray() / rays) as f32 / Self::UNIT;
            let energy = |count: u64| count as i64 as f32 * scale;
            let (bands, directions) = sums.split_at(BANDS * self.bins);
            Echogram {
                metres_a_bin: job.metres_a_bin,
                bands: bands.as_chunks().0.iter().map(|counts| counts.map(energy)).collect(),
                directions: directions
                    .as_chunks()
                    .0
                    .iter()
                    .map(|counts| counts.map(energy))
                    .collect(),
            }
        };
        let [bounces, metres, escaped, energy] = std::array::from_fn(|total| self.counts[total]);
        let balls = self.counts[Self::TOTALS..].chunks(self.counts_a_ball);
        let radiated = job.source.directivity.map(|p| (1.0 - p).powi(2) + p * p / 3.0);
        let radiated = rays * f64::from(Self::UNIT) * radiated.0.iter().sum::<f64>() / BANDS as f64;
        Traced {
            echograms: balls.zip(job.receivers).map(echogram).collect(),
            escaped_rays: escaped as f64 / rays,
            escaped_energy: energy as f64 / radiated,
            bounces,
            mean_free_path: metres as f64 / f64::from(Self::METRE) / bounces.max(1) as f64,
        }
    }
}

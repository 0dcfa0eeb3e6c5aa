//! The tracing seam: rays from one source, and the energy that they carry past some receivers.
//!
//! A back end turns a [`Plan`] into a [`Tally`]. Each ray has its own random numbers, and the sums
//! are integers, so the result does not depend on how the rays are shared out.

mod cpu;
mod echogram;
mod hits;
mod plan;
mod tally;

pub use cpu::CpuTracer;
pub use echogram::{CELLS, Echogram, cell};
use glam::DVec3;
use pinna_dsp::Bands;
use pinna_spatial::sphere::lattice;
pub use plan::{Ball, Plan, Surface};
pub use tally::{Crossing, Ending, Tally};

use crate::Geometry;

/// Traces rays.
pub trait Tracer: Send + Sync {
    /// Follows every ray of a plan to its end.
    fn tally(&self, plan: &Plan<'_>) -> Result<Tally, TraceError>;

    /// The energy at each of a job's receivers, and what became of its rays.
    fn trace(&self, job: &Job<'_>) -> Result<Traced, TraceError> {
        Ok(self.tally(&Plan::new(job))?.finish(job))
    }
}

/// Why a device could not trace.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TraceError(pub String);

/// A source at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Emitter {
    /// In the world's frame.
    pub position: DVec3,
    /// The unit vector along which it faces.
    pub facing: DVec3,
    /// `p` in its pattern of pressure, `1 - p + p cos(angle)`.
    pub directivity: Bands,
}

impl Emitter {
    /// One that radiates alike in all directions.
    pub fn omni(position: DVec3) -> Self {
        Self { position, facing: DVec3::X, directivity: Bands::default() }
    }
}

/// Where rays are counted: the part of a ball that its centre can see. So a receiver beside a wall
/// loses nothing to the space behind it, and hears nothing from there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sphere {
    centre: DVec3,
    radius: f64,
    /// The share of its volume that the centre sees.
    seen: f64,
}

impl Sphere {
    /// A receiver with a radius in metres.
    pub fn new(geometry: &Geometry, centre: DVec3, radius: f64) -> Self {
        const LOOKS: usize = 512;
        let cube = |way| {
            geometry
                .cast(centre, way, radius)
                .map_or(1.0, |hit| (f64::from(hit.distance) / radius).powi(3))
        };
        Self {
            centre,
            radius,
            seen: (lattice(LOOKS).map(cube).sum::<f64>() / LOOKS as f64).max(1e-9),
        }
    }

    /// One that counts all rays in the geometry, seen or not.
    pub fn around(geometry: &Geometry) -> Self {
        let [low, high] = geometry.bounds();
        Self { centre: low.midpoint(high), radius: 0.5 * low.distance(high), seen: 1.0 }
    }

    /// The energy of a ray through its centre, were that the source's only one. The mean of energy
    /// times chord over a volume is the fluence, and that of the free field at 1 m is 1 / (4 pi).
    pub(crate) fn one_ray(&self) -> f64 {
        6.0 / (self.radius.powi(2) * self.seen)
    }

    /// In the world's frame.
    pub fn centre(&self) -> DVec3 {
        self.centre
    }
}

/// What to trace.
#[derive(Clone, Copy, Debug)]
pub struct Job<'a> {
    /// What the rays meet.
    pub geometry: &'a Geometry,
    /// Where they start.
    pub source: Emitter,
    /// Where they are counted.
    pub receivers: &'a [Sphere],
    /// How many there are, up to [`Job::MAX_RAYS`].
    pub rays: u32,
    /// What their random numbers are drawn from.
    pub seed: u64,
    /// Sound that [`Images`](crate::Images) of this order account for is not counted.
    pub image_order: Option<usize>,
    /// The path length that one bin of an echogram spans, in metres.
    pub metres_a_bin: f64,
    /// The bins in an echogram. Rays end after the last, or once they have fallen by 60 dB.
    pub bins: usize,
}

impl Job<'_> {
    /// The most rays, which keeps every sum within 64 bits.
    pub const MAX_RAYS: u32 = 100_000_000;
}

/// What a trace found. Air absorbs nothing in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Traced {
    /// One for each receiver.
    pub echograms: Vec<Echogram>,
    /// The share of rays that left through a gap.
    pub escaped_rays: f64,
    /// The share of the source's energy that they took along.
    pub escaped_energy: f64,
    /// The number of times that a ray met a surface.
    pub bounces: u64,
    /// The mean distance from one surface to the next, in metres; 0 if no ray met any.
    pub mean_free_path: f64,
}

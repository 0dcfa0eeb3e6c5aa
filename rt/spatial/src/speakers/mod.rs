//! Loudspeakers: layouts, VBAP, AllRAD, and the vectors that judge them.

mod layout;
#[cfg(test)]
mod tests;

use glam::{DVec3, Vec3};
pub use layout::{Layout, LayoutError};
use nalgebra::DMatrix;

use crate::harmonics::{channels, order_of, sn3d};
use crate::mesh::{MIRROR, Mesh};
use crate::sphere::quadrature;

/// AllRAD's virtual loudspeakers are the quadrature points of this order: 8192, 2.8 degrees apart.
const VIRTUAL_ORDER: usize = 63;

/// Vector-base amplitude panning (Pulkki, 1997), with constant power.
///
/// A gap, such as the floor under a dome or the back of a stereo pair, gets an imaginary loudspeaker,
/// whose power is shared among the real ones around it.
#[derive(Clone, Debug)]
pub struct Vbap {
    layout: Layout,
    /// The layout and its mirror image: four loudspeakers on a circle are cut both ways.
    views: [View; 2],
}

#[derive(Clone, Debug)]
struct View {
    flip: Vec3,
    mesh: Mesh,
    /// For each corner, the channels that it feeds and their gains.
    feeds: Vec<Vec<(usize, f32)>>,
}

impl Vbap {
    /// Joins the loudspeakers into triangles.
    pub fn new(layout: &Layout) -> Result<Self, LayoutError> {
        let view = |flip: DVec3| {
            let (real, directions): (Vec<_>, Vec<_>) =
                layout.speakers().map(|(channel, direction)| (channel, direction * flip)).unzip();
            let mesh = Mesh::new(&directions, |_, _| false).ok_or_else(|| {
                LayoutError("they cannot be joined into triangles; move one by a degree".to_owned())
            })?;
            let shared = |shares: &Vec<(usize, f32)>| {
                shares.iter().map(|&(corner, share)| (real[corner], share.sqrt())).collect()
            };
            let own = real.iter().map(|&channel| vec![(channel, 1.0)]);
            let feeds = own.chain(mesh.imaginary.iter().map(shared)).collect();
            Ok(View { flip: flip.as_vec3(), mesh, feeds })
        };
        Ok(Self { layout: layout.clone(), views: [view(DVec3::ONE)?, view(MIRROR)?] })
    }

    /// The loudspeakers.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Writes the gain of each channel for a direction. Their squares sum to 1. It does not allocate.
    pub fn pan(&self, direction: Vec3, gains: &mut [f32]) {
        gains.fill(0.0);
        for View { flip, mesh, feeds } in &self.views {
            for (corner, weight) in mesh.find(direction * *flip) {
                // Rounding would leave a trace on the others, of a source that is on one.
                let weight = (weight - 1e-6).max(0.0);
                feeds[corner].iter().for_each(|&(channel, gain)| gains[channel] += weight * gain);
            }
        }
        let scale = gains.iter().map(|gain| gain * gain).sum::<f32>().sqrt().recip();
        gains.iter_mut().for_each(|gain| *gain *= scale);
    }

    /// The gain of each channel for a direction.
    pub fn gains(&self, direction: DVec3) -> Vec<f64> {
        let mut gains = vec![0.0; self.layout.channels()];
        self.pan(direction.as_vec3(), &mut gains);
        gains.into_iter().map(f64::from).collect()
    }
}

/// All-round ambisonic decoding (Zotter and Frank, 2012): a field with max-rE weights is sampled at
/// many virtual loudspeakers, and each is panned by [`Vbap`]. The power of a plane wave, averaged
/// over the sphere, is 1 at every order.
#[derive(Clone, Debug)]
pub struct Allrad {
    order: usize,
    /// A row for each channel of the layout.
    matrix: DMatrix<f64>,
}

impl Allrad {
    /// Designs the decoder of an order.
    pub fn new(vbap: &Vbap, order: usize) -> Self {
        let mut matrix = DMatrix::zeros(vbap.layout.channels(), channels(order));
        for (direction, area) in quadrature(VIRTUAL_ORDER) {
            let harmonics = sn3d(order, direction);
            let fed = vbap.gains(direction).into_iter().enumerate().filter(|each| each.1 != 0.0);
            for (channel, gain) in fed {
                for (sum, harmonic) in matrix.row_mut(channel).iter_mut().zip(&harmonics) {
                    *sum += area * gain * harmonic;
                }
            }
        }
        // The weights are Legendre's polynomials at the largest root of the next one, and the
        // harmonics with m = 0 are those polynomials.
        let top =
            quadrature(order).into_iter().map(|point| point.0).max_by(|a, b| a.z.total_cmp(&b.z));
        let (legendre, mut power) = (sn3d(order, top.unwrap_or(DVec3::Z)), 0.0);
        for (acn, mut column) in matrix.column_iter_mut().enumerate() {
            let n = order_of(acn);
            column *= (2 * n + 1) as f64 * legendre[n * n + n];
            power += column.norm_squared() / (2 * n + 1) as f64;
        }
        Self { order, matrix: matrix / f64::sqrt(power) }
    }

    /// The gains from AmbiX, as filters of one tap: `channel * (order + 1)^2 + ACN`.
    pub fn filters(&self) -> pinna_dsp::Buffer {
        let gains: Vec<f32> = self.matrix.transpose().iter().map(|&gain| gain as f32).collect();
        pinna_dsp::Buffer::from_planar(gains.len(), gains)
    }

    /// The gain of each channel for a plane wave.
    pub fn gains(&self, direction: DVec3) -> Vec<f64> {
        let harmonics = nalgebra::DVector::from_vec(sn3d(self.order, direction));
        (&self.matrix * harmonics).iter().copied().collect()
    }
}

/// Gerzon's (1992) predictors of where panned sound seems to be, at the centre of the layout. Each
/// vector is 1 long for a single loudspeaker, and shorter as the image widens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Vectors {
    /// The sum of the squared gains.
    pub power: f64,
    /// rE, the mean of the loudspeakers' directions by power: for the treble.
    pub energy: DVec3,
    /// rV, their mean by amplitude: for the bass.
    pub velocity: DVec3,
}

impl Vectors {
    /// Of a gain for each channel.
    pub fn of(layout: &Layout, gains: &[f64]) -> Self {
        let mean = |exponent: i32| {
            let terms = layout
                .speakers()
                .map(|(at, way)| (way * gains[at].powi(exponent), gains[at].powi(exponent)));
            let (sum, total) = terms.fold((DVec3::ZERO, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
            (sum / total, total)
        };
        let ((velocity, _), (energy, power)) = (mean(1), mean(2));
        Self { power, energy, velocity }
    }
}

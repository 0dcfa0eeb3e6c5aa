//! What every method starts from: the head's spectra on the design's grid, with area weights.

use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use glam::DVec3;
use pinna_dsp::{Buffer, Executor};
use realfft::num_complex::Complex32;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};

use super::{Decoder, default_taps};
use crate::erb::{self, Band};
use crate::harmonics::channels;
use crate::head::{peak, spread};
use crate::spectra::{Grid, PARTS, Transform};
use crate::sphere::{Nearest, lattice};
use crate::tiles::{LANES, Lanes, n3d_gain};
use crate::{Coverage, Head, Measurement};

/// A denser head is thinned to about this many directions: over forty for each channel of order 7.
const MOST_DIRECTIONS: usize = 3_000;
/// Of this many even directions, those in a gap borrow their nearest measurement.
const FILL_PROBES: usize = 500;
/// The lead-in: room for the nearer ear, 0.4 ms early, and for what rings before it.
const LEAD_S: f64 = 1.25e-3;
/// Added to every power, for heads with silent bands or ears; the head's mean power is 1.
pub const SILENCE: f32 = 1e-9;

/// The lowest bands are narrower than the design's bins, so the gaps are checked on these too.
pub const BASS: Grid = Grid { step_hz: 12.5, bins: 60 };

/// Filters for N3D input and a head of unit level: `taps` values for each ear and channel.
pub type Filters = Vec<f32>;

/// A head, prepared for one order, rate and length.
///
/// Spectra have the common delay taken off, and the head's level divided out. Coefficients are
/// [`PARTS`] rows for each bin, of [`Self::width`] channels.
pub struct Problem {
    pub order: usize,
    pub sample_rate: u32,
    pub taps: usize,
    pub lead: usize,
    /// Half the size of the transforms: the taps, but enough to resolve the lowest band.
    pub half: usize,
    /// The transforms' bins, up to the lower of the two Nyquist frequencies.
    pub grid: Grid,
    pub bands: Vec<Band>,
    /// The lowest of them, on [`BASS`].
    pub bass_bands: Vec<Band>,
    /// The measured directions, then those that fill the gaps.
    pub directions: Vec<DVec3>,
    pub measured: usize,
    /// The share of the sphere that each direction stands for.
    pub areas: Vec<f64>,
    /// By tile of directions.
    pub spectra: Vec<Vec<Lanes>>,
    /// The same on [`BASS`], of the whole responses.
    pub bass: Vec<Vec<Lanes>>,
    /// Directions in which the level must be watched.
    pub gaps: Vec<DVec3>,
    /// The mean time in seconds that holds a measured response's energy from 5 % to 95 %.
    pub smear_s: f64,
    level: f64,
    forward: Arc<dyn RealToComplex<f32>>,
    inverse: Arc<dyn ComplexToReal<f32>>,
}

impl Problem {
    pub fn new(
        head: &Head,
        coverage: &Coverage,
        order: usize,
        sample_rate: u32,
        taps: usize,
        executor: &dyn Executor,
    ) -> Self {
        let (mut chosen, mut areas) = thinned(head, coverage);
        let measured = chosen.len();
        let mut directions: Vec<DVec3> = chosen.iter().map(|each| each.direction).collect();
        let tree = Nearest::new(directions.iter().copied());
        let step = (4.0 * PI / measured as f64).sqrt();
        for probe in lattice(FILL_PROBES) {
            let (nearest, chord) = tree.find(probe);
            if chord > 1.25 * step {
                chosen.push(chosen[nearest]);
                directions.push(probe);
                areas.push(1.0 / FILL_PROBES as f64);
            }
        }

        let (rate, head_rate) = (f64::from(sample_rate), f64::from(head.sample_rate()));
        let half = taps.max(default_taps(sample_rate) * 2 / 3);
        let size = 2 * half;
        let whole = Grid { step_hz: rate / size as f64, bins: half + 1 };
        let grid = Grid { bins: whole.up_to(head_rate / 2.0), ..whole };
        let lead = ((LEAD_S * rate).round() as usize).max(12).min(3 * taps / 8);

        let Timing { origin, peaks, level, smear } = Timing::of(&chosen[..measured], &areas);
        // What lies further from the peaks than the transform is long would wrap into the filters.
        let reach = (half as f64 * head_rate / rate) as usize;
        let frames = peaks[0].saturating_sub(reach / 2)
            ..(peaks[1] + reach * 3 / 2).min(chosen[0].taps[0].len());
        // A spectrum that ends abruptly below the design's Nyquist frequency would ring.
        let edge = |hz: f64| {
            fade(if head_rate < rate { (1.0 - 2.0 * hz / head_rate) / 0.06 } else { 1.0 })
        };
        let transform =
            Transform::new(grid, head.sample_rate(), frames, origin, |hz| edge(hz) / level);

        let all = 0..chosen[0].taps[0].len();
        let bass = Transform::new(BASS, head.sample_rate(), all, origin, |_| 1.0 / level);

        let bands = |grid| erb::bands(grid, sample_rate.min(head.sample_rate()), 1e-3);
        let mut planner = RealFftPlanner::new();
        Self {
            order,
            sample_rate,
            taps,
            lead,
            half,
            grid,
            bands: bands(grid),
            bass_bands: bands(BASS).into_iter().filter(|band| band.centre_hz < 400.0).collect(),
            directions,
            measured,
            areas,
            spectra: transform.tiles(&chosen, executor),
            bass: bass.tiles(&chosen, executor),
            gaps: coverage.gaps.clone(),
            smear_s: smear / head_rate,
            level,
            forward: planner.plan_fft_forward(size),
            inverse: planner.plan_fft_inverse(size),
        }
    }

    /// The length of a row of coefficients.
    pub fn width(&self) -> usize {
        channels(self.order).next_multiple_of(LANES)
    }

    /// The areas, with those of the gaps scaled.
    pub fn weights(&self, gap_weight: f64) -> Vec<f64> {
        let scale = |index| if index < self.measured { 1.0 } else { gap_weight };
        self.areas.iter().enumerate().map(|(index, area)| area * scale(index)).collect()
    }

    /// Where the real part of a filter's bin lies among the coefficients, and the imaginary part.
    fn places(&self, filter: usize, bin: usize) -> [usize; 2] {
        let (ear, channel) = (filter / channels(self.order), filter % channels(self.order));
        [ear, 2 + ear].map(|row| (PARTS * bin + row) * self.width() + channel)
    }

    /// The frequency responses of filters.
    pub fn coefficients(&self, filters: &[f32]) -> Vec<f32> {
        let mut rows = vec![0.0; PARTS * self.grid.bins * self.width()];
        let (mut time, mut bins) = (self.forward.make_input_vec(), self.forward.make_output_vec());
        for (filter, taps) in filters.chunks_exact(self.taps).enumerate() {
            time.fill(0.0);
            time[..self.taps].copy_from_slice(taps);
            time.rotate_left(self.lead);
            self.forward.process(&mut time, &mut bins).expect("the plan made the buffers");
            for (bin, value) in bins[..self.grid.bins].iter().enumerate() {
                let [re, im] = self.places(filter, bin);
                (rows[re], rows[im]) = (value.re, value.im);
            }
        }
        rows
    }

    /// The frequency responses of filters on [`BASS`], with their lead-in.
    pub fn bass_coefficients(&self, filters: &[f32]) -> Vec<f32> {
        let mut rows = vec![0.0; PARTS * BASS.bins * self.width()];
        for bin in 0..BASS.bins {
            let step = -TAU * BASS.hz(bin) / f64::from(self.sample_rate);
            let turns: Vec<_> =
                (0..self.taps).map(|tap| Complex32::cis((step * tap as f64) as f32)).collect();
            for (filter, taps) in filters.chunks_exact(self.taps).enumerate() {
                let value: Complex32 = turns.iter().zip(taps).map(|(turn, tap)| turn * tap).sum();
                let [re, im] = self.places(filter, bin);
                (rows[re], rows[im]) = (value.re, value.im);
            }
        }
        rows
    }

    /// The taps of frequency responses, cut to length.
    pub fn cut(&self, rows: &[f32]) -> Filters {
        let mut filters = Vec::with_capacity(2 * channels(self.order) * self.taps);
        let (mut bins, mut time) = (self.inverse.make_input_vec(), self.inverse.make_output_vec());
        let scale = 1.0 / time.len() as f32;
        for filter in 0..2 * channels(self.order) {
            bins.fill(Complex32::ZERO);
            for (bin, value) in bins[..self.grid.bins].iter_mut().enumerate() {
                let [re, im] = self.places(filter, bin);
                *value = scale * Complex32::new(rows[re], rows[im]);
            }
            (bins[0].im, bins[self.half].im) = (0.0, 0.0);
            self.inverse.process(&mut bins, &mut time).expect("the plan made the buffers");
            time.rotate_right(self.lead);
            filters.extend_from_slice(&time[..self.taps]);
        }
        filters
    }

    /// The taps of frequency responses, faded in and out.
    pub fn windowed(&self, rows: &[f32]) -> Filters {
        let (rise, fall) = (self.lead as f64 * 0.25, self.taps as f64 * 0.0625);
        let gain =
            |tap: usize| fade((tap + 1) as f64 / rise) * fade((self.taps - tap) as f64 / fall);
        let window: Vec<f32> = (0..self.taps).map(|tap| gain(tap) as f32).collect();
        let mut filters = self.cut(rows);
        filters.iter_mut().zip(window.iter().cycle()).for_each(|(tap, gain)| *tap *= gain);
        filters
    }

    /// The finished decoder, for SN3D input and at the head's level.
    pub fn decoder(&self, filters: &[f32]) -> Decoder {
        let count = channels(self.order);
        let mut filters = Buffer::from_planar(2 * count, filters.to_vec());
        for filter in 0..2 * count {
            let gain = (self.level * n3d_gain(filter % count)) as f32;
            filters.channel_mut(filter).iter_mut().for_each(|tap| *tap *= gain);
        }
        Decoder { filters, lead: self.lead, sample_rate: self.sample_rate }
    }
}

/// Half a Hann window: 0 up to `x` = 0, and 1 from `x` = 1.
pub fn fade(x: f64) -> f64 {
    0.5 - 0.5 * (PI * x.clamp(0.0, 1.0)).cos()
}

/// The measurements to fit, and the share of the sphere that each stands for.
fn thinned<'a>(head: &'a Head, coverage: &Coverage) -> (Vec<&'a Measurement>, Vec<f64>) {
    let all =
        head.measurements().iter().zip(&coverage.weights).filter(|(_, weight)| **weight > 0.0);
    let (all, areas): (Vec<_>, Vec<_>) =
        all.map(|(each, weight)| (each, weight * coverage.share)).unzip();
    if all.len() <= MOST_DIRECTIONS {
        return (all, areas);
    }
    let tree = Nearest::new(all.iter().map(|each| each.direction));
    let mut kept: Vec<usize> = lattice(MOST_DIRECTIONS).map(|probe| tree.find(probe).0).collect();
    kept.sort_unstable();
    kept.dedup();
    let tree = Nearest::new(kept.iter().map(|&index| all[index].direction));
    let mut merged = vec![0.0; kept.len()];
    all.iter().zip(areas).for_each(|(each, area)| merged[tree.find(each.direction).0] += area);
    (kept.into_iter().map(|index| all[index]).collect(), merged)
}

/// When a head's responses arrive, in its own frames, and how loud they are.
struct Timing {
    /// The median peak, delays included.
    origin: f64,
    /// The first and the last peak among the stored taps.
    peaks: [usize; 2],
    /// The root of the mean energy.
    level: f64,
    /// The mean spread.
    smear: f64,
}

impl Timing {
    fn of(measurements: &[&Measurement], areas: &[f64]) -> Self {
        let (mut times, mut peaks, mut energy) = (Vec::new(), [usize::MAX, 0], 0.0);
        let mut smear = 0.0;
        for (measurement, &area) in measurements.iter().zip(areas) {
            for (taps, delay) in measurement.taps.iter().zip(measurement.delay) {
                let at = peak(taps);
                peaks = [peaks[0].min(at), peaks[1].max(at)];
                times.push((at as f64 + delay, area));
                smear += area * spread(taps.iter().copied()) as f64;
                energy += area * taps.iter().map(|&tap| f64::from(tap).powi(2)).sum::<f64>();
            }
        }
        times.sort_by(|a, b| a.0.total_cmp(&b.0));
        let total: f64 = times.iter().map(|(_, area)| area).sum();
        let mut left = total * 0.5;
        let median = times.iter().find(|(_, area)| {
            left -= area;
            left <= 0.0
        });
        let level = (energy / total).sqrt().max(1e-30);
        Self { origin: median.map_or(0.0, |(time, _)| *time), peaks, level, smear: smear / total }
    }
}

//! The sums over directions from which a decoder's score follows.

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use glam::DVec3;
use pinna_dsp::executor::Inline;
use pinna_dsp::simd;
use pinna_dsp::units::power_to_db;
use realfft::num_complex::Complex64;

use super::cues::{Analysis, Cues, cues};
use super::{BandScore, HorizonScore, Score};
use crate::decoder::Decoder;
use crate::erb::{BANDS, DUPLEX_HZ};
use crate::harmonics::channels;
use crate::head::spread;
use crate::spectra::{PARTS, Transform};
use crate::tiles::{Basis, LANES, Lanes, load, n3d, n3d_gain};
use crate::{Coverage, Head, Measurement};

/// The percentile is read from a histogram with steps of this many dB, up to 100 dB.
const STEP_DB: f64 = 0.001;
const STEPS: usize = 100_000;

/// The head's own cues in one tile of directions.
pub struct Reference {
    indices: Vec<usize>,
    directions: Vec<DVec3>,
    weights: Vec<f64>,
    on_ring: Vec<bool>,
    cues: Cues,
    smear_ms: f64,
}

impl Reference {
    /// Measurements no higher or lower than `ring` count as the horizon.
    pub fn new(
        head: &Head,
        coverage: &Coverage,
        indices: &[usize],
        ring: f64,
        transform: &Transform,
        analysis: &Analysis,
    ) -> Self {
        let measurements: Vec<_> = indices.iter().map(|&at| &head.measurements()[at]).collect();
        let directions: Vec<DVec3> = measurements.iter().map(|each| each.direction).collect();
        let weights: Vec<f64> = indices.iter().map(|&at| coverage.weights[at]).collect();
        let on_ring: Vec<bool> = directions.iter().map(|u| u.z.abs() <= ring).collect();
        let rows = transform.tile(&measurements);
        let cues = dispatch!(simd::level(), simd => cues(simd, analysis, &rows, on_ring[0]));
        let frames = |(each, weight): (&&Measurement, &f64)| {
            weight * each.taps.iter().map(|ear| spread(ear.iter().copied())).sum::<usize>() as f64
        };
        let frames: f64 = measurements.iter().zip(&weights).map(frames).sum();
        let smear_ms = 500.0 * frames / f64::from(head.sample_rate());
        Self { indices: indices.to_vec(), directions, weights, on_ring, cues, smear_ms }
    }
}

/// A diffuse field in one band.
#[derive(Clone, Copy, Default)]
struct Field {
    power: [f64; 2],
    cross: Complex64,
}

impl Field {
    fn add(&mut self, cues: &Cues, band: usize, lane: usize, weight: f64) {
        let part = |pair: &[Lanes; 2]| [0, 1].map(|which| weight * f64::from(pair[which][lane]));
        let ([left, right], [re, im]) = (part(&cues.power[band]), part(&cues.cross[band]));
        self.power = [self.power[0] + left, self.power[1] + right];
        self.cross += Complex64::new(re, im);
    }

    fn coherence(self) -> Complex64 {
        self.cross / (self.power[0] * self.power[1] + 1e-60).sqrt()
    }
}

#[derive(Clone, Copy, Default)]
struct BandSums {
    mag_db: f64,
    ild_db: f64,
    field: Field,
    field_ref: Field,
    loudest_ref: f32,
}

/// One decoder's errors so far.
pub struct Tally<'a> {
    analysis: &'a Analysis,
    order: usize,
    sample_rate: f64,
    /// The filters for N3D input, as rows of channels: by bin, and by frame and ear.
    spectra: Vec<f32>,
    taps: Vec<f32>,
    bands: [BandSums; BANDS],
    histogram: Vec<f64>,
    fine_db: f64,
    smear_ms: [f64; 2],
    horizon: Vec<(HorizonScore, f64)>,
    by_direction: Vec<(usize, f32)>,
}

impl<'a> Tally<'a> {
    pub fn new(decoder: &Decoder, analysis: &'a Analysis) -> Self {
        let (order, frames) = (decoder.order(), decoder.filters.frames());
        let (count, width) = (channels(order), channels(order).next_multiple_of(LANES));
        assert_eq!(decoder.filters.channels(), 2 * count, "a decoder has two ears of an order");
        // Each channel's pair of filters is transformed as if it were a measurement.
        let pair = |channel: usize| {
            let gain = 1.0 / n3d_gain(channel) as f32;
            let ear = |ear| decoder.filters.channel(ear * count + channel).iter();
            let taps = [0, 1].map(|which| ear(which).map(|tap| tap * gain).collect());
            Measurement { direction: DVec3::X, distance: 1.0, taps, delay: [0.0; 2] }
        };
        let pairs: Vec<Measurement> = (0..count).map(pair).collect();
        let groups = Transform::new(analysis.grid, decoder.sample_rate, 0..frames, 0.0, |_| 1.0)
            .tiles(&pairs.iter().collect::<Vec<_>>(), &Inline);
        let row = |row: usize| groups.iter().flat_map(move |group| group[row]);
        let mut taps = vec![0.0; 2 * frames.next_multiple_of(2) * width];
        for (index, row) in taps.chunks_exact_mut(width).take(2 * frames).enumerate() {
            row.iter_mut().zip(&pairs).for_each(|(x, pair)| *x = pair.taps[index % 2][index / 2]);
        }
        Self {
            analysis,
            order,
            sample_rate: f64::from(decoder.sample_rate),
            spectra: (0..PARTS * analysis.grid.bins).flat_map(row).collect(),
            taps,
            bands: [BandSums::default(); BANDS],
            histogram: vec![0.0; STEPS],
            fine_db: 0.0,
            smear_ms: [0.0; 2],
            horizon: Vec::new(),
            by_direction: Vec::new(),
        }
    }

    /// The decoder's cues in one tile of directions.
    fn cues(&self, basis: &Basis, with_itd: bool) -> Cues {
        let rows = dispatch!(simd::level(), simd => decode(simd, basis, &self.spectra));
        dispatch!(simd::level(), simd => cues(simd, self.analysis, &rows, with_itd))
    }

    pub fn add(&mut self, reference: &Reference) {
        let basis = Basis::new(&n3d(self.order, &reference.directions));
        let (got, want) = (self.cues(&basis, reference.on_ring[0]), &reference.cues);
        let taps = dispatch!(simd::level(), simd => decode(simd, &basis, &self.taps));
        let fine = dispatch!(simd::level(), simd => fine_error(simd, self.analysis, &got, want));
        let high = self.analysis.bands.partition_point(|band| band.centre_hz <= DUPLEX_HZ);
        self.smear_ms[1] += reference.smear_ms;

        for (lane, &weight) in reference.weights.iter().enumerate() {
            let level =
                |cues: &Cues, band: usize, ear: usize| f64::from(cues.level[band][ear][lane]);
            let ild = |cues: &Cues, band: usize| level(cues, band, 0) - level(cues, band, 1);
            let mut total = 0.0;
            for (band, sums) in self.bands.iter_mut().enumerate() {
                for ear in 0..2 {
                    let error = (level(&got, band, ear) - level(want, band, ear)).abs();
                    self.histogram[((error / STEP_DB).round() as usize).min(STEPS - 1)] += weight;
                    sums.mag_db += weight * error / 2.0;
                    sums.loudest_ref = sums.loudest_ref.max(want.power[band][ear][lane]);
                    total += error;
                }
                sums.ild_db += weight * (ild(&got, band) - ild(want, band)).abs();
                sums.field.add(&got, band, lane, weight);
                sums.field_ref.add(want, band, lane, weight);
            }
            self.by_direction.push((reference.indices[lane], (total / (2 * BANDS) as f64) as f32));
            self.fine_db += weight * f64::from(fine[lane]) / 2.0;
            let ear = |ear: usize| spread(taps[ear..].iter().step_by(2).map(|lanes| lanes[lane]));
            self.smear_ms[0] += weight * 500.0 * (ear(0) + ear(1)) as f64 / self.sample_rate;
            if reference.on_ring[lane] {
                let mean_ild = |cues: &Cues| {
                    (high..BANDS).map(|band| ild(cues, band)).sum::<f64>() / (BANDS - high) as f64
                };
                let u = reference.directions[lane];
                let point = HorizonScore {
                    azimuth_deg: u.y.atan2(u.x).to_degrees(),
                    itd_us: f64::from(got.itd_us[lane]),
                    itd_ref_us: f64::from(want.itd_us[lane]),
                    ild_db: mean_ild(&got),
                    ild_ref_db: mean_ild(want),
                };
                self.horizon.push((point, weight));
            }
        }
    }

    fn gap_gain_db(&self, gaps: &[DVec3]) -> Option<f64> {
        let in_tile = |directions: &[DVec3]| {
            let got = self.cues(&Basis::new(&n3d(self.order, directions)), false);
            let over = |(power, sums): (&[Lanes; 2], &BandSums)| {
                power.as_flattened().iter().fold(0.0, |a: f32, &b| a.max(b)) / sums.loudest_ref
            };
            got.power.iter().zip(&self.bands).map(over).fold(0.0, f32::max)
        };
        gaps.chunks(LANES).map(in_tile).reduce(f32::max).map(|ratio| power_to_db(ratio.into()))
    }

    pub fn finish(&self, coverage: &Coverage) -> Score {
        let band = |(index, sums): (usize, &BandSums)| {
            let BandSums { mag_db, ild_db, field, field_ref, .. } = *sums;
            let off = |ear: usize| {
                power_to_db((field.power[ear] + 1e-30) / (field_ref.power[ear] + 1e-30))
            };
            let diffuse_db = (off(0).abs() + off(1).abs()) / 2.0;
            let coherence = (field.coherence() - field_ref.coherence()).norm();
            BandScore {
                hz: self.analysis.bands[index].centre_hz,
                mag_db,
                ild_db,
                diffuse_db,
                coherence,
            }
        };
        let bands: Vec<BandScore> = self.bands.iter().enumerate().map(band).collect();
        let mean = |above_hz: f64, value: fn(&BandScore) -> f64| {
            let counted = || bands.iter().filter(|band| band.hz > above_hz);
            counted().map(value).sum::<f64>() / counted().count() as f64
        };
        let mut left = 0.95 * (2 * BANDS) as f64;
        let p95 = self.histogram.iter().take_while(|&weight| {
            left -= weight;
            left > 0.0
        });
        let itd = |(point, weight): &(HorizonScore, f64)| {
            weight * (point.itd_us - point.itd_ref_us).abs()
        };
        let ring_weight: f64 = self.horizon.iter().map(|(_, weight)| weight).sum();
        let mut horizon: Vec<HorizonScore> = self.horizon.iter().map(|(point, _)| *point).collect();
        horizon.sort_by(|a, b| a.azimuth_deg.total_cmp(&b.azimuth_deg));
        let mut by_direction = vec![None; coverage.weights.len()];
        self.by_direction.iter().for_each(|&(index, error)| by_direction[index] = Some(error));
        Score {
            mag_db: mean(0.0, |band| band.mag_db),
            mag_p95_db: p95.count() as f64 * STEP_DB,
            itd_us: self.horizon.iter().map(itd).sum::<f64>() / ring_weight,
            ild_db: mean(DUPLEX_HZ, |band| band.ild_db),
            diffuse_db: mean(0.0, |band| band.diffuse_db),
            coherence: mean(0.0, |band| band.coherence),
            gap_gain_db: self.gap_gain_db(&coverage.gaps),
            fine_db: self.fine_db,
            smear_ms: self.smear_ms[0],
            smear_ref_ms: self.smear_ms[1],
            bands,
            horizon,
            by_direction,
        }
    }
}

/// What rows of channels give in the one tile of a basis.
#[simd]
fn decode<S: Simd>(simd: S, basis: &Basis, rows: &[f32]) -> Vec<Lanes> {
    let mut values = vec![[0.0; LANES]; rows.len() / basis.width()];
    basis.expand(simd, 0, rows, &mut values);
    values
}

/// The level error before smoothing, summed over both ears.
#[simd]
fn fine_error<S: Simd>(simd: S, analysis: &Analysis, got: &Cues, want: &Cues) -> Lanes {
    let mut sum = f32x16::splat(simd, 0.0);
    for ((got, want), &density) in got.fine.iter().zip(&want.fine).zip(&analysis.density) {
        for ear in 0..2 {
            sum = (load(simd, &got[ear]) - load(simd, &want[ear])).abs().mul_add(density, sum);
        }
    }
    sum.into()
}

//! The errors that are summed over directions, and their gradient. This is the inner loop.

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use glam::DVec3;
use pinna_dsp::executor::for_each;
use pinna_dsp::{Executor, simd};

use crate::decoder::magls::GAP_WEIGHT;
use crate::decoder::problem::{Problem, SILENCE};
use crate::erb::{self, BANDS, DUPLEX_HZ};
use crate::spectra::PARTS;
use crate::tiles::{Basis, DB, LANES, Lanes, decibels, load, n3d, tiled};

/// The tiles are summed in this many fixed groups, whatever the number of threads.
const GROUPS: usize = 8;

// The weights of the errors, against that of the band level in dB.
/// The level of each bin, in dB. Without it, band levels are met by deep combs.
const FINE: f32 = 0.3;
/// The interaural level difference above 1.5 kHz, in dB.
const ILD: f32 = 0.5;
/// The interaural phase below 1.5 kHz, in radians.
const PHASE: f32 = 2.0;
/// What that phase gains in weight at the horizon, where lateral hearing is keenest.
const HORIZON: f64 = 6.0;
/// The relative complex error below [`BASS_HZ`], which ties down the phase common to both ears.
const BASS: f32 = 0.3;
const BASS_HZ: f64 = 400.0;
/// The square of the dB by which a band in a gap is over its limit.
const GUARD: f64 = 0.002;

// How far the corner of each absolute value is rounded.
const BAND_CORNER_DB: f32 = 0.2;
const FINE_CORNER_DB: f32 = 0.5;
const PHASE_CORNER: f32 = 0.03;
const BASS_CORNER: f32 = 0.1;
/// This share of its band's power is added to each bin, so that the depth of a notch counts little.
const NOTCH: f32 = 0.02;

/// What the head gives in one tile of directions.
pub struct Target {
    /// Each direction's weight.
    pub weights: Lanes,
    /// The power at each ear, by band.
    pub bands: [[Lanes; 2]; BANDS],
    /// The reciprocal of the power in each bin, with its notch floor added.
    inverse: Vec<[Lanes; 2]>,
    /// The interaural phase of each low bin, as a cosine and a sine.
    phase: Vec<[Lanes; 2]>,
    /// The weight of that phase.
    phase_weights: Lanes,
    /// The weight of any level over the limit; 0 where the head was measured.
    guard: Lanes,
}

/// The weighted sum of the errors in level, ILD, interaural phase, bass and gaps.
pub struct Directional<'a> {
    problem: &'a Problem,
    basis: Basis,
    pub targets: Vec<Target>,
    /// The weight of each bin's own level.
    pub density: Vec<f32>,
    /// The band that is nearest to each bin.
    pub nearest: Vec<usize>,
    /// The power above which a gap is pushed down, by band.
    limits: [f32; BANDS],
}

impl<'a> Directional<'a> {
    pub fn new(problem: &'a Problem, limits: [f32; BANDS]) -> Self {
        let Problem { grid, bands, .. } = problem;
        let nearest: Vec<usize> = (0..grid.bins)
            .map(|bin| {
                let above =
                    |pair: &[erb::Band]| 2.0 * grid.hz(bin) > pair[0].centre_hz + pair[1].centre_hz;
                bands.windows(2).filter(|pair| above(pair)).count()
            })
            .collect();
        // Outside the bands a bin keeps some weight, or nothing would hold it.
        let mut density = erb::density(bands, *grid);
        for (bin, weight) in density.iter_mut().enumerate() {
            *weight = weight.max((0.05 * grid.step_hz / (grid.hz(bin) + 500.0)) as f32);
        }
        let basis = Basis::new(&n3d(problem.order, &problem.directions));
        let mut this = Self { problem, basis, targets: Vec::new(), density, nearest, limits };

        let share: f64 = problem.weights(0.0).iter().sum();
        let weights: Vec<f64> =
            problem.weights(GAP_WEIGHT).iter().map(|area| area / share).collect();
        let horizon =
            |(weight, u): (&f64, &DVec3)| weight * (1.0 + HORIZON * (-(u.z / 0.2).powi(2)).exp());
        let phase = tiled(weights.iter().zip(&problem.directions).map(horizon));
        let guard =
            tiled((0..weights.len()).map(|at| if at < problem.measured { 0.0 } else { GUARD }));
        for (tile, weights) in tiled(weights).into_iter().enumerate() {
            let weights = [weights, phase[tile], guard[tile]];
            let target = dispatch!(simd::level(), simd => target(simd, &this, tile, weights));
            this.targets.push(target);
        }
        this
    }

    /// The loss for rows of coefficients, and its gradient with respect to them.
    pub fn evaluate(&self, rows: &[f32], executor: &dyn Executor) -> (f64, Vec<f32>) {
        let mut groups = vec![(0.0, Vec::new()); GROUPS];
        for_each(executor, &mut groups, |index, group| {
            *group = dispatch!(simd::level(), simd => evaluate(simd, self, rows, index));
        });
        let add = |(loss, mut total): (f64, Vec<f32>), (more, gradient): (f64, Vec<f32>)| {
            total.iter_mut().zip(gradient).for_each(|(total, part)| *total += part);
            (loss + more, total)
        };
        groups.into_iter().reduce(add).unwrap_or_default()
    }
}

#[simd]
fn target<S: Simd>(simd: S, loss: &Directional, tile: usize, weights: [Lanes; 3]) -> Target {
    let (problem, rows) = (loss.problem, &loss.problem.spectra[tile]);
    let mut inverse = vec![[[0.0; LANES]; 2]; problem.grid.bins];
    erb::powers(simd, rows, &mut inverse);
    let mut bands = [[[0.0; LANES]; 2]; BANDS];
    for (power, band) in bands.iter_mut().zip(&problem.bands) {
        let [left, right] = band.mean(simd, &inverse);
        *power = [(left + SILENCE).into(), (right + SILENCE).into()];
    }
    for (powers, &band) in inverse.iter_mut().zip(&loss.nearest) {
        for (power, band) in powers.iter_mut().zip(&bands[band]) {
            *power = reciprocal(load(simd, band).mul_add(NOTCH, load(simd, power))).into();
        }
    }
    let mut phase = Vec::new();
    for bin in &rows.as_chunks::<PARTS>().0[..problem.grid.up_to(DUPLEX_HZ)] {
        let [re, im] = erb::cross(simd, bin);
        let scale = reciprocal((re * re + im * im + SILENCE * SILENCE).sqrt());
        phase.push([(re * scale).into(), (im * scale).into()]);
    }
    let [weights, phase_weights, guard] = weights;
    Target { weights, bands, inverse, phase, phase_weights, guard }
}

#[inline(always)]
fn reciprocal<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    f32x16::splat(x.simd, 1.0) / x
}

/// The absolute value with its corner rounded over `corner`, and its slope.
#[inline(always)]
fn soft<S: Simd>(x: f32x16<S>, corner: f32) -> (f32x16<S>, f32x16<S>) {
    let value = x.mul_add(x, corner * corner).sqrt();
    (value - corner, x / value)
}

#[simd]
fn evaluate<S: Simd>(simd: S, loss: &Directional, rows: &[f32], group: usize) -> (f64, Vec<f32>) {
    let (bins, tiles) = (loss.problem.grid.bins, loss.targets.len());
    let (mut total, mut gradient) = (0.0, vec![0.0; rows.len()]);
    let mut values = vec![[0.0; LANES]; PARTS * bins];
    let mut slopes = vec![[[0.0; LANES]; 2]; bins];
    for tile in tiles * group / GROUPS..tiles * (group + 1) / GROUPS {
        loss.basis.expand(simd, tile, rows, &mut values);
        let sum = levels(simd, loss, &loss.targets[tile], &values, &mut slopes)
            + into_gradient(simd, loss, tile, &slopes, &mut values);
        total += f64::from(sum.reduce_sum());
        loss.basis.gather(simd, tile, &values, &mut gradient);
    }
    (total, gradient)
}

/// The errors that depend on power alone. Sets `slopes` to their gradient against each bin's power.
#[inline(always)]
fn levels<S: Simd>(
    simd: S,
    loss: &Directional,
    target: &Target,
    values: &[Lanes],
    slopes: &mut [[Lanes; 2]],
) -> f32x16<S> {
    let (bands, zero) = (&loss.problem.bands, f32x16::splat(simd, 0.0));
    let (weights, guard) = (load(simd, &target.weights), load(simd, &target.guard));
    let high = bands.partition_point(|band| band.centre_hz <= DUPLEX_HZ);
    let mut sum = zero;
    erb::powers(simd, values, slopes);

    let mut band_slopes = [[zero; 2]; BANDS];
    for (index, band) in bands.iter().enumerate() {
        let (powers, mut errors) = (band.mean(simd, slopes), [zero; 2]);
        let slope = &mut band_slopes[index];
        for ear in 0..2 {
            let power = powers[ear] + SILENCE;
            errors[ear] = decibels(power / load(simd, &target.bands[index][ear]));
            let (error, sign) = soft(errors[ear], BAND_CORNER_DB);
            let over = decibels(power / loss.limits[index]).max(zero);
            let weights = weights * (0.5 / BANDS as f32);
            sum += weights * error + guard * over * over;
            slope[ear] = weights * sign + guard * over * 2.0;
        }
        if index >= high {
            let (error, sign) = soft(errors[0] - errors[1], BAND_CORNER_DB);
            let weights = weights * (ILD / (BANDS - high) as f32);
            sum += weights * error;
            *slope = [slope[0] + weights * sign, slope[1] - weights * sign];
        }
        *slope = [slope[0] * DB / (powers[0] + SILENCE), slope[1] * DB / (powers[1] + SILENCE)];
    }

    let per_bin = target.inverse.iter().zip(&loss.nearest).zip(&loss.density);
    for (powers, ((inverse, &band), &density)) in slopes.iter_mut().zip(per_bin) {
        let weights = weights * (0.5 * FINE * density);
        for ear in 0..2 {
            let power =
                load(simd, &target.bands[band][ear]).mul_add(NOTCH, load(simd, &powers[ear]));
            let (error, sign) = soft(decibels(power * load(simd, &inverse[ear])), FINE_CORNER_DB);
            sum = weights.mul_add(error, sum);
            powers[ear] = (weights * DB * sign / power).into();
        }
    }
    for (band, slope) in bands.iter().zip(band_slopes) {
        for (&weight, bin) in band.weights.iter().zip(&mut slopes[band.first..]) {
            bin[0] = slope[0].mul_add(weight, load(simd, &bin[0])).into();
            bin[1] = slope[1].mul_add(weight, load(simd, &bin[1])).into();
        }
    }
    sum
}

/// Replaces the responses by the gradient against them, adding the errors that depend on phase.
#[inline(always)]
fn into_gradient<S: Simd>(
    simd: S,
    loss: &Directional,
    tile: usize,
    slopes: &[[Lanes; 2]],
    values: &mut [Lanes],
) -> f32x16<S> {
    let (target, spectra) = (&loss.targets[tile], &loss.problem.spectra[tile]);
    let bass = loss.problem.grid.up_to(BASS_HZ);
    let phase_weights = load(simd, &target.phase_weights) * (PHASE / target.phase.len() as f32);
    let bass_weights = load(simd, &target.weights) * (0.5 * BASS / bass as f32);
    let mut sum = f32x16::splat(simd, 0.0);
    for (bin, (rows, slopes)) in
        values.as_chunks_mut::<PARTS>().0.iter_mut().zip(slopes).enumerate()
    {
        let got = [
            load(simd, &rows[0]),
            load(simd, &rows[1]),
            load(simd, &rows[2]),
            load(simd, &rows[3]),
        ];
        let (left, right) = (load(simd, &slopes[0]) * 2.0, load(simd, &slopes[1]) * 2.0);
        let mut gradient = [got[0] * left, got[1] * right, got[2] * left, got[3] * right];
        if let Some([cos, sin]) = target.phase.get(bin).filter(|_| bin > 0) {
            // The distance from the cross-spectrum's unit phasor to the head's. The floor rounds off
            // the phase of a response that passes through zero.
            let ([re, im], cos, sin) = (erb::cross(simd, rows), load(simd, cos), load(simd, sin));
            let [left, right] = &target.bands[loss.nearest[bin]];
            let floor = load(simd, left) * load(simd, right) * 1e-3;
            let scale = reciprocal((re * re + im * im + floor).sqrt());
            let (re, im) = (re * scale, im * scale);
            let (x, y) = (re - cos, im - sin);
            let distance = (x * x + y * y + PHASE_CORNER * PHASE_CORNER).sqrt();
            sum = phase_weights.mul_add(distance, sum);
            let (along, factor) = (x * re + y * im, phase_weights * scale / distance);
            let (x, y) = ((x - along * re) * factor, (y - along * im) * factor);
            gradient[0] += x * got[1] - y * got[3];
            gradient[1] += x * got[0] + y * got[2];
            gradient[2] += x * got[3] + y * got[1];
            gradient[3] += x * got[2] - y * got[0];
        }
        if bin < bass {
            for ear in 0..2 {
                let re = got[ear] - load(simd, &spectra[PARTS * bin + ear]);
                let im = got[2 + ear] - load(simd, &spectra[PARTS * bin + 2 + ear]);
                let inverse = load(simd, &target.inverse[bin][ear]);
                let distance =
                    (re * re + im * im).mul_add(inverse, BASS_CORNER * BASS_CORNER).sqrt();
                sum = bass_weights.mul_add(distance, sum);
                let factor = bass_weights * inverse / distance;
                gradient[ear] += re * factor;
                gradient[2 + ear] += im * factor;
            }
        }
        *rows = [gradient[0].into(), gradient[1].into(), gradient[2].into(), gradient[3].into()];
    }
    sum
}

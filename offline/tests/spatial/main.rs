//! The `direct` decoder against the heads that it is given, and loudspeaker scenes.

mod direct;
mod scenes;

use std::f64::consts::TAU;

use pinna_dsp::executor::Inline;
use pinna_dsp::units::power_to_db;
use pinna_engine::DVec3;
use pinna_spatial::direct::{Direct, RESIDUAL_DB, Request};
use pinna_spatial::{Head, Measurement};
use realfft::num_complex::Complex64;

/// Spectra have a bin every 10 Hz.
const STEP_HZ: f64 = 10.0;

/// The frequency responses of both ears.
struct Pair([Vec<Complex64>; 2]);

thread_local! {
    static PLANNER: std::cell::RefCell<realfft::RealFftPlanner<f64>> = Default::default();
}

impl Pair {
    /// `ear` gives an ear's taps, and its delay in frames.
    fn new(rate: u32, ear: impl Fn(usize) -> (Vec<f32>, f64)) -> Self {
        let size = (f64::from(rate) / STEP_HZ) as usize;
        let plan = PLANNER.with_borrow_mut(|planner| planner.plan_fft_forward(size));
        Self([0, 1].map(ear).map(|(taps, delay)| {
            let (mut time, mut bins) = (plan.make_input_vec(), plan.make_output_vec());
            time[..taps.len()].iter_mut().zip(taps).for_each(|(to, tap)| *to = tap.into());
            plan.process(&mut time, &mut bins).unwrap();
            let turn = |bin: usize| Complex64::cis(-TAU * bin as f64 * delay / size as f64);
            bins.into_iter().enumerate().map(|(bin, value)| value * turn(bin)).collect()
        }))
    }

    fn measured(each: &Measurement, rate: u32) -> Self {
        Self::new(rate, |ear| (each.taps[ear].clone(), each.delay[ear]))
    }

    fn panned(direct: &Direct, rate: u32, direction: DVec3, distance: f32) -> Self {
        Self::new(rate, |ear| {
            let filters = direct.filters(ear);
            let (mut gains, mut taps) =
                (vec![0.0; filters.channels()], vec![0.0; filters.frames()]);
            let delay = direct.pan(ear, direction.as_vec3(), distance, &mut gains);
            for (gain, filter) in gains.iter().zip(filters.block().iter()) {
                taps.iter_mut().zip(filter).for_each(|(sum, tap)| *sum += gain * tap);
            }
            (taps, f64::from(delay) - direct.lead() as f64)
        })
    }

    /// The third-octave levels from 200 Hz up to a centre frequency: both ears' for each band.
    fn levels(&self, top_hz: f64) -> Vec<f64> {
        let centres = (-7..).map(|third| 1e3 * (f64::from(third) / 3.0).exp2());
        let level = |hz: f64| {
            let [low, high] = [-1.0, 1.0f64].map(|side| hz * (side / 6.0).exp2() / STEP_HZ);
            let share = |bin: usize| (bin as f64 + 0.5).min(high) - (bin as f64 - 0.5).max(low);
            self.0.each_ref().map(|ear| {
                let bins = low.round() as usize..=high.round() as usize;
                power_to_db(
                    bins.map(|bin| share(bin) * ear[bin].norm_sqr()).sum::<f64>() / (high - low),
                )
            })
        };
        centres.take_while(|&hz| hz < 1.05 * top_hz).flat_map(level).collect()
    }

    fn level_errors(&self, other: &Self, top_hz: f64) -> Vec<f64> {
        self.levels(top_hz).iter().zip(other.levels(top_hz)).map(|(a, b)| (a - b).abs()).collect()
    }

    /// The peak of the interaural correlation from 200 Hz to 1.5 kHz, in microseconds.
    fn itd_us(&self) -> f64 {
        let [left, right] = &self.0;
        let best = |lags: &mut dyn Iterator<Item = i32>| {
            let sum = |lag: i32| {
                let turn = Complex64::cis(-TAU * STEP_HZ * f64::from(lag) * 1e-6);
                let cross = (20..150).rev().map(|bin| left[bin] * right[bin].conj());
                (cross.fold(Complex64::ZERO, |sum, term| sum * turn + term) * turn.powi(20)).re
            };
            lags.map(|lag| (sum(lag), lag)).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1
        };
        let rough = best(&mut (-1_000..=1_000).step_by(20));
        best(&mut (rough - 20..rough + 20)).into()
    }

    /// The energy of the difference up to 16 kHz over the other's, at the best common delay of a
    /// whole number of frames at `rate`.
    fn difference_db(&self, other: &Self, rate: u32) -> f64 {
        let bins = || (0..2).flat_map(|ear| (0..1_600).step_by(4).map(move |bin| (ear, bin)));
        let error = |frames: i32| {
            let step = TAU * STEP_HZ * f64::from(frames) / f64::from(rate);
            let at = |(ear, bin): (usize, usize)| {
                (self.0[ear][bin] * Complex64::cis(-step * bin as f64) - other.0[ear][bin])
                    .norm_sqr()
            };
            bins().map(at).sum::<f64>()
        };
        let energy: f64 = bins().map(|(ear, bin)| other.0[ear][bin].norm_sqr()).sum();
        power_to_db((0..100).map(error).fold(f64::MAX, f64::min) / energy)
    }
}

fn design(head: &Head, sample_rate: u32) -> Direct {
    Direct::design(head, Request { sample_rate, residual_db: RESIDUAL_DB }, &Inline).unwrap()
}

/// The built-in head's measurements for which `keep` holds.
fn kemar(keep: impl Fn(usize, DVec3) -> bool) -> Vec<Measurement> {
    let head = pinna_datasets::builtin_head();
    let all = head.measurements().iter().enumerate();
    all.filter(|(index, each)| keep(*index, each.direction)).map(|(_, each)| each.clone()).collect()
}

fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().inspect(|value| assert!(!value.is_nan())).fold(f64::MIN, f64::max)
}

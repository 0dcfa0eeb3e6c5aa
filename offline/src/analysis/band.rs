//! The bands, and one channel's parameters in each.

use pinna_dsp::units::power_to_db;

use super::extent::Extent;
use super::floor::{self, Floor, mean};
use super::{Options, Parameter, Reading, Reason, Resolution};
use crate::decay::{BandFilter, BandFilters, DecayCurve};

/// The order of a [`Trace`]'s readings.
pub(super) const PARAMETERS: [Parameter; 9] = {
    use Parameter::*;
    [Edt, T20, T30, C50, C80, D50, Ts, G, Range]
};
/// The nominal centres of the thirds in a decade.
const NOMINAL: [u32; 10] = [100, 125, 160, 200, 250, 315, 400, 500, 630, 800];
/// Energy is summed in steps of about half a millisecond.
const STEPS_A_SECOND: u32 = 2_000;
/// In this many reciprocal bandwidths, a filter's ringing falls by over 80 dB.
const RING: f64 = 14.0;
/// ISO 3382 asks for the noise to be this far below the end of a fit, in dB.
const HEADROOM: f64 = 10.0;
/// The range that the parameters made of energy sums need, in dB: 1 % is then extrapolated.
const ENERGY_RANGE: f64 = 20.0;
/// The energy of free field at 10 m, over that at 1 m.
const AT_TEN_METRES: f64 = 0.01;
/// About how many points of a curve are kept for drawing.
const DRAWN: usize = 200;

/// The levels in dB between which a decay time is fitted, and the least product of bandwidth and
/// time at which the filter leaves it alone.
type Fit = (f64, f64, f64);
/// It starts just under 0 dB, so that the filter's delay stays out of the fit.
const EDT: Fit = (-0.1, -10.1, 24.0);
const T20: Fit = (-5.0, -25.0, 16.0);
const T30: Fit = (-5.0, -35.0, 16.0);

/// A band's filter, and what that filter does to an impulse.
pub(super) struct Band {
    pub nominal_hz: u32,
    pub filter: BandFilter,
    pub rate: f64,
    /// The frames for which the filter rings.
    pub ring: usize,
    centre_hz: f64,
    width_hz: f64,
    is_excited: bool,
    /// The frames in a step.
    step: usize,
    /// A unit impulse's energy in each step.
    impulse: Vec<f64>,
}

/// What one channel gave in one band.
#[derive(Clone, Debug)]
pub(super) struct Trace {
    pub readings: [Reading; PARAMETERS.len()],
    /// The decay curve, in seconds from the onset and dB.
    pub curve: Vec<(f64, f64)>,
    /// The ends of T30's line, or else of T20's.
    pub line: Option<[(f64, f64); 2]>,
    /// The frames from the onset to where the decay meets the noise or the end.
    pub frames: usize,
}

impl Trace {
    pub fn unusable(reason: Reason) -> Self {
        Self { readings: [Err(reason); _], curve: Vec::new(), line: None, frames: 0 }
    }
}

/// Measures a channel in every band, and says whether over a third of them end in a fade.
pub(super) fn measure(samples: &[f32], extent: &Extent, bands: &[Band]) -> (Vec<Trace>, bool) {
    if extent.is_free_field {
        return (bands.iter().map(|band| band.free_field(samples, extent)).collect(), false);
    }
    let energies = energies(samples, extent, bands);
    let fade = |(band, energy): (&Band, &Vec<f64>)| {
        floor::fade(energy, band.width_hz * band.seconds()).filter(|&cut| band.may_end(energy, cut))
    };
    let fades: Vec<_> = bands.iter().zip(&energies).map(fade).collect();
    // A narrow band fluctuates too much to show a fade that the others agree on.
    let mut seen: Vec<_> = fades.iter().flatten().copied().collect();
    seen.sort_unstable();
    let faded = 3 * seen.len() > bands.len();
    let common = faded.then(|| seen[seen.len() / 2]);
    let trace = |((band, energy), fade): ((&Band, &Vec<f64>), Option<usize>)| {
        let common = common.filter(|&cut| band.may_end(energy, cut));
        let natural = &energy[..fade.into_iter().chain(common).min().unwrap_or(energy.len())];
        band.trace(natural).unwrap_or_else(Trace::unusable)
    };
    (bands.iter().zip(&energies).zip(fades).map(trace).collect(), faded)
}

/// Each band's energy in each step from the onset to the end of the sound.
fn energies(samples: &[f32], extent: &Extent, bands: &[Band]) -> Vec<Vec<f64>> {
    // The filters have settled on whatever comes before the onset.
    let lead = bands.iter().map(|band| band.ring).max().unwrap_or(0).min(extent.onset);
    let frames = extent.onset - lead..extent.sound.end.max(extent.onset);
    let samples: Vec<_> = extent.read(samples, frames).collect();
    let of_pair = |pair: &[Band]| {
        let mut filters = BandFilters::new([&pair[0].filter, &pair[pair.len() - 1].filter]);
        filters.energy(&samples[..lead]);
        let steps = samples[lead..].chunks_exact(pair[0].step).map(|step| filters.energy(step));
        let (low, high): (Vec<_>, Vec<_>) = steps.map(|[low, high]| (low, high)).unzip();
        [low, high].into_iter().take(pair.len())
    };
    bands.chunks(2).flat_map(of_pair).collect()
}

impl Band {
    /// The bands that lie wholly below the Nyquist frequency.
    pub fn all(sample_rate: u32, options: &Options) -> Vec<Self> {
        // Band number n of IEC 61260 has its centre at 10^(n / 10) Hz.
        let (numbers, thirds) = match options.resolution {
            Resolution::Octaves => (18..=42, 3),
            Resolution::Thirds => (17..=43, 1),
        };
        let (rate, step) = (f64::from(sample_rate), (sample_rate / STEPS_A_SECOND) as usize);
        let band = |number: u32| {
            let centre_hz = 10f64.powf(f64::from(number) / 10.0);
            let half = 10f64.powf(thirds as f64 / 20.0);
            let (low, high) = (centre_hz / half, centre_hz * half);
            let filter = BandFilter::new(centre_hz, 2.0 * half.log2(), sample_rate)?;
            // An edge near the Nyquist frequency is steep, and rings as a narrow band does.
            let ring =
                (RING * rate / (high - low).min(rate / 2.0 - high).max(10.0)) as usize + step;
            let impulse = steps(&filter.apply((0..ring).map(|n| f32::from(n == 0))), step);
            let excited = options.excited_hz.as_ref();
            Some(Self {
                nominal_hz: NOMINAL[number as usize % 10] * 10u32.pow(number / 10) / 100,
                is_excited: excited.is_none_or(|hz| hz.contains(&low) && hz.contains(&high)),
                width_hz: high - low,
                filter,
                rate,
                ring,
                centre_hz,
                step,
                impulse,
            })
        };
        numbers.step_by(thirds).filter_map(band).collect()
    }

    /// The duration of a step.
    fn seconds(&self) -> f64 {
        self.step as f64 / self.rate
    }

    fn strength(&self, energy: f64) -> f64 {
        power_to_db(energy / (AT_TEN_METRES * self.impulse.iter().sum::<f64>()))
    }

    /// A response with no room in it has only a strength.
    fn free_field(&self, samples: &[f32], extent: &Extent) -> Trace {
        if !self.is_excited {
            return Trace::unusable(Reason::NotExcited);
        }
        let frames = extent.sound.start..extent.sound.end + self.ring;
        let energy = self.filter.apply(extent.read(samples, frames)).iter().map(|x| x * x).sum();
        let readings = PARAMETERS.map(|parameter| match parameter {
            Parameter::G => Ok(self.strength(energy)),
            _ => Err(Reason::FreeField),
        });
        Trace { readings, ..Trace::unusable(Reason::FreeField) }
    }

    fn floor(&self, energy: &[f64]) -> Option<Floor> {
        Floor::find(energy, ((0.01 + 0.8 / self.centre_hz) / self.seconds()) as usize)
    }

    /// Whether all from a step on may be a fade.
    fn may_end(&self, energy: &[f64], cut: usize) -> bool {
        self.floor(&energy[..cut]).is_none_or(|floor| floor.explains(energy, cut))
    }

    fn trace(&self, energy: &[f64]) -> Result<Trace, Reason> {
        if !self.is_excited {
            return Err(Reason::NotExcited);
        }
        let seconds = self.seconds();
        let floor = self.floor(energy).ok_or(Reason::NoDecay)?;
        let mut clean: Vec<_> = energy[..floor.crossing].iter().map(|e| e - floor.noise).collect();
        clean.push(floor.tail);
        let total: f64 = clean.iter().sum();
        if total <= floor.tail {
            return Err(Reason::NoDecay);
        }
        let range_db = power_to_db(total / (floor.tail + floor.doubt));
        let within = |needed_db: f64| match range_db >= needed_db {
            true => Ok(()),
            false => Err(Reason::ShortRange { needed_db }),
        };

        // The filter moves the centre of any response's energy by that of its own.
        let delay = centre(&self.impulse);
        let centre_time = centre(&clean) + (floor.lifetime - 0.5) * floor.tail / total - delay;
        // The share that comes after a time, and how much of that may be the early sound ringing on.
        let late = |time: f64| {
            let step = time / seconds + delay;
            let past = (step - floor.crossing as f64).max(0.0);
            let tail = floor.tail * (-past / floor.lifetime).exp();
            let late = ((after(&clean[..floor.crossing], step) + tail) / total).clamp(1e-30, 1.0);
            (late, (1.0 - late) * after(&self.impulse, step) / after(&self.impulse, 0.0))
        };
        let clarity = |time: f64| {
            let (late, ringing) = late(time);
            within(ENERGY_RANGE.max(HEADROOM - power_to_db(late)))?;
            // A tenth is 0.4 dB, under half of a just-noticeable difference.
            let is_clear = ringing < 0.1 * late && late < 1.0;
            is_clear.then(|| power_to_db((1.0 - late) / late)).ok_or(Reason::Ringing)
        };
        let definition = || {
            let (late, ringing) = late(0.05);
            (ringing < 0.025).then_some(1.0 - late).ok_or(Reason::Ringing)
        };
        let [c50, c80] = [0.05, 0.08].map(clarity);
        let [d50, ts, g] =
            [definition(), Ok(seconds * centre_time.max(0.0)), Ok(self.strength(total))]
                .map(|reading| within(ENERGY_RANGE).and(reading));

        // At a rate of 1, the curve's times are in steps.
        let curve = DecayCurve::new(clean, 1);
        let [edt, t20, t30] = [EDT, T20, T30].map(|fit| {
            within((HEADROOM - fit.1).floor())?;
            self.decay_time(&curve, fit)
        });
        let line = t30.or(t20).ok().map(|(_, line)| line);
        let [edt, t20, t30] = [edt, t20, t30].map(|fitted| fitted.map(|(time, _)| time));
        let points = curve.levels_db().iter().enumerate().step_by(floor.crossing.div_ceil(DRAWN));
        Ok(Trace {
            readings: [edt, t20, t30, c50, c80, d50, ts, g, Ok(range_db)],
            curve: points.map(|(step, &db)| (step as f64 * seconds, db)).collect(),
            line,
            frames: floor.crossing * self.step,
        })
    }

    /// A decay time, and the ends of its line.
    fn decay_time(
        &self,
        curve: &DecayCurve,
        (from_db, to_db, least_product): Fit,
    ) -> Result<(f64, [(f64, f64); 2]), Reason> {
        let part = curve.between(from_db, to_db).filter(|part| part.len() >= 8);
        let (part, steps) = part.zip(curve.time(from_db, to_db)).ok_or(Reason::Steps)?;
        let (time, fall) = (steps * self.seconds(), 60.0 * part.len() as f64 / steps);
        // Between two arrivals the curve is level, and a line along that would fall very slowly.
        let (levels, span) = (&curve.levels_db()[part.clone()], from_db - to_db);
        let mut halves = levels.iter().zip(&levels[levels.len() / 2..]);
        if time * self.width_hz < least_product {
            return Err(Reason::Ringing);
        } else if fall < span / 4.0 || halves.any(|(from, to)| from - to < span / 50.0) {
            return Err(Reason::Steps);
        }
        let middle = mean(levels);
        let ends = [(part.start, middle + fall / 2.0), (part.end, middle - fall / 2.0)];
        Ok((time, ends.map(|(step, db)| (step as f64 * self.seconds(), db))))
    }
}

/// The energy in each whole step.
fn steps(samples: &[f64], step: usize) -> Vec<f64> {
    samples.chunks_exact(step).map(|step| step.iter().map(|x| x * x).sum()).collect()
}

/// The centre of the energy, in steps.
fn centre(energy: &[f64]) -> f64 {
    let moment: f64 = energy.iter().enumerate().map(|(n, e)| (n as f64 + 0.5) * e).sum();
    moment / energy.iter().sum::<f64>()
}

/// The energy after a time in steps.
fn after(energy: &[f64], step: f64) -> f64 {
    match energy.get(step as usize..) {
        Some([first, rest @ ..]) => (1.0 - step.fract()) * first + rest.iter().sum::<f64>(),
        _ => 0.0,
    }
}

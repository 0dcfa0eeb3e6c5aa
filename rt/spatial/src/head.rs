//! A measured head: pairs of impulse responses from many directions.

use glam::DVec3;

/// The response of both ears, left first, to a source at one place.
#[derive(Clone, Debug, PartialEq)]
pub struct Measurement {
    /// A unit vector towards the source, in the head's frame.
    pub direction: DVec3,
    /// The source's distance in metres.
    pub distance: f64,
    /// The impulse responses, at the gain that the file stores.
    pub taps: [Vec<f32>; 2],
    /// A delay of each response, in frames; SOFA's `Data.Delay`.
    pub delay: [f64; 2],
}

/// Validated measurements of one head.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    sample_rate: u32,
    measurements: Vec<Measurement>,
    pub(crate) scaled_radius: Option<f64>,
}

/// Why measurements cannot serve as a head.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct HeadError(pub String);

impl Head {
    /// Checks the measurements: there are some, all of one length, finite and not silent.
    pub fn new(sample_rate: u32, measurements: Vec<Measurement>) -> Result<Self, HeadError> {
        let refuse = |why: String| Err(HeadError(why));
        if !pinna_dsp::units::SAMPLE_RATES.contains(&sample_rate) {
            return refuse(format!("its sample rate is {sample_rate} Hz, outside 8 to 192 kHz"));
        }
        let length = measurements.first().map_or(0, |first| first.taps[0].len());
        for (index, measurement) in measurements.iter().enumerate() {
            let Measurement { direction, distance, taps, delay } = measurement;
            if taps.iter().any(|ear| ear.len() != length) {
                return refuse(format!("measurement {index} is not {length} taps like the first"));
            }
            if !direction.is_normalized() || !distance.is_finite() {
                return refuse(format!("measurement {index} has no direction"));
            }
            if !taps.iter().flatten().all(|tap| tap.is_finite())
                || !(delay[0] + delay[1]).is_finite()
            {
                return refuse(format!("measurement {index} has values that are not finite"));
            }
        }
        if !measurements.iter().flat_map(|each| each.taps.iter().flatten()).any(|&tap| tap != 0.0) {
            return refuse("it holds no responses, or only silent ones".to_owned());
        }
        Ok(Self { sample_rate, measurements, scaled_radius: None })
    }

    /// The rate of the responses, in Hz.
    pub fn sample_rate(&self) -> u32 {
        self.sample_rate
    }

    /// The measurements.
    pub fn measurements(&self) -> &[Measurement] {
        &self.measurements
    }

    /// The head with other measurements.
    pub(crate) fn with(&self, measurements: Vec<Measurement>) -> Result<Self, HeadError> {
        Ok(Self { scaled_radius: self.scaled_radius, ..Self::new(self.sample_rate, measurements)? })
    }

    /// The measurements at one distance, which must be within 3 % of one of [`Self::distances`].
    pub fn at_distance(&self, distance: f64) -> Result<Self, HeadError> {
        let distances = self.distances();
        let near = |&at: &f64| at <= SAME_DISTANCE * distance && distance <= SAME_DISTANCE * at;
        if !distances.iter().any(near) {
            let known: Vec<String> = distances.iter().map(|at| format!("{at:.3} m")).collect();
            let known = known.join(", ");
            return Err(HeadError(format!("it was not measured at {distance} m; choose {known}")));
        }
        self.with(
            self.shell(distance).into_iter().map(|at| self.measurements[at].clone()).collect(),
        )
    }

    /// The radius in metres that the head has been scaled to, if it has.
    pub fn scaled_radius(&self) -> Option<f64> {
        self.scaled_radius
    }

    /// The measured distances in metres, nearest first. Distances within 3 % of the next count as
    /// one, at their median.
    pub fn distances(&self) -> Vec<f64> {
        self.shells().into_iter().map(|(distance, _)| distance).collect()
    }

    /// The distance that is used unless another is asked for: the farthest of those that have at
    /// least nine tenths as many directions as the fullest.
    pub fn default_distance(&self) -> f64 {
        let shells = self.shells();
        let most = shells.iter().map(|(_, members)| members.len()).max().unwrap_or(0);
        let full = shells.iter().rfind(|(_, members)| 10 * members.len() >= 9 * most);
        full.map_or(0.0, |(distance, _)| *distance)
    }

    /// The indices of the measurements at the measured distance that is nearest to `distance`.
    pub fn shell(&self, distance: f64) -> Vec<usize> {
        let off = |shell: &(f64, Vec<usize>)| (shell.0 - distance).abs();
        let nearest = self.shells().into_iter().min_by(|a, b| off(a).total_cmp(&off(b)));
        let mut members = nearest.map(|(_, members)| members).unwrap_or_default();
        members.sort_unstable();
        members
    }

    pub(crate) fn shells(&self) -> Vec<(f64, Vec<usize>)> {
        let distance = |index: usize| self.measurements[index].distance;
        let mut indices: Vec<usize> = (0..self.measurements.len()).collect();
        indices.sort_by(|&a, &b| distance(a).total_cmp(&distance(b)));
        let runs = indices.chunk_by(|&a, &b| distance(b) <= SAME_DISTANCE * distance(a));
        runs.map(|run| (distance(run[run.len() / 2]), run.to_vec())).collect()
    }
}

/// Distances within this ratio are one.
const SAME_DISTANCE: f64 = 1.03;

/// The index of the largest tap.
pub(crate) fn peak(taps: &[f32]) -> usize {
    // The bits of floats that are not negative have their order, and integers vectorise.
    let largest = taps.iter().map(|tap| tap.abs().to_bits()).max();
    taps.iter().position(|tap| Some(tap.abs().to_bits()) == largest).unwrap_or(0)
}

/// The number of taps over which the energy rises from 5 % to 95 %.
pub(crate) fn spread(taps: impl Iterator<Item = f32> + Clone) -> usize {
    let energies = taps.map(|tap| f64::from(tap).powi(2));
    let (total, mut sum) = (energies.clone().sum::<f64>(), 0.0);
    let inside = |energy: &f64| {
        sum += energy;
        sum > 0.05 * total && sum < 0.95 * total
    };
    energies.filter(inside).count()
}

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
        Ok(Self { sample_rate, measurements })
    }

    /// The rate of the responses, in Hz.
    pub fn sample_rate(&self) -> u32 {
        self.sample_rate
    }

    /// The measurements.
    pub fn measurements(&self) -> &[Measurement] {
        &self.measurements
    }
}

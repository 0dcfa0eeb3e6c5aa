//! Binaural decoders: the filters that turn AmbiX into the signals at two ears.

mod gaps;
mod magls;
mod optimized;
pub(crate) mod problem;
mod speakers;

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use pinna_dsp::units::SAMPLE_RATES;
use pinna_dsp::{Buffer, Executor};

use self::gaps::Watch;
use self::problem::Problem;
use crate::erb::DUPLEX_HZ;
use crate::harmonics::MAX_ORDER;
use crate::{Coverage, Head, model};

/// Rises whenever a change to a method changes its filters, so that stored ones are not reused.
pub const REVISION: u32 = 2;

/// How the filters are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Method {
    /// Least squares at low frequencies, and a fit of the magnitude alone above them.
    #[default]
    Magls,
    /// MagLS, refined on the errors in level, ILD, interaural phase and diffuse field.
    Optimized,
    /// A fit of the complex responses at every frequency, which dulls the treble.
    LeastSquares,
    /// A decode to loudspeakers, each heard through its nearest measured response.
    VirtualSpeakers,
    /// MagLS on a spherical head with Woodworth's delay and a head shadow. It uses no responses.
    Analytic,
}

impl Method {
    /// Every method.
    pub const ALL: [Self; 5] =
        [Self::Magls, Self::Optimized, Self::LeastSquares, Self::VirtualSpeakers, Self::Analytic];

    /// The name in scenes and on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Magls => "magls",
            Self::Optimized => "optimized",
            Self::LeastSquares => "least-squares",
            Self::VirtualSpeakers => "virtual-speakers",
            Self::Analytic => "analytic",
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Method {
    type Err = DesignError;

    fn from_str(name: &str) -> Result<Self, DesignError> {
        let named = Self::ALL.into_iter().find(|method| method.name().eq_ignore_ascii_case(name));
        named.ok_or_else(|| DesignError::UnknownMethod(name.to_owned()))
    }
}

/// What to design.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    /// How the filters are found.
    pub method: Method,
    /// The ambisonic order, from 1 to 7.
    pub order: usize,
    /// The filters' rate in Hz, which need not be the head's.
    pub sample_rate: u32,
    /// The filters' length, within [`taps_allowed`]; by default [`default_taps`], doubled for as
    /// long as that is too short for the head's bass.
    pub taps: Option<usize>,
}

/// A matrix of filters from AmbiX to two ears.
#[derive(Clone, Debug, PartialEq)]
pub struct Decoder {
    /// Channel `ear * (order + 1)^2 + acn`, left ear first, for SN3D input.
    pub filters: Buffer,
    /// The frames of lead-in that all filters share; a frontal source peaks about here.
    pub lead: usize,
    /// The filters' rate in Hz.
    pub sample_rate: u32,
}

impl Decoder {
    /// The ambisonic order.
    pub fn order(&self) -> usize {
        (self.filters.channels() / 2).isqrt().saturating_sub(1)
    }
}

/// Why a decoder cannot be designed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum DesignError {
    /// No method has this name.
    #[error("there is no decoder method `{}`; choose one of {}", .0, Method::ALL.map(Method::name).join(", "))]
    UnknownMethod(String),
    /// The order is out of range.
    #[error("order {0} is out of range; choose 1 to {MAX_ORDER}")]
    Order(usize),
    /// The sample rate is out of range.
    #[error("a sample rate of {0} Hz is out of range; choose 8000 to 192000")]
    SampleRate(u32),
    /// The length is out of range.
    #[error("{asked} taps are out of range at this sample rate; choose {} to {}", allowed.start(), allowed.end())]
    Taps {
        /// The length asked for.
        asked: usize,
        /// The lengths that would do.
        allowed: RangeInclusive<usize>,
    },
    /// The filters are too short to follow the head.
    #[error(
        "filters of {taps} taps would make an unmeasured direction {excess_db:.1} dB louder than \
         any measured one; choose more taps"
    )]
    TooLoud {
        /// Their length.
        taps: usize,
        /// The excess in the worst band.
        excess_db: f64,
    },
    /// The head's directions are too few, or too close together.
    #[error(
        "the head cannot carry order {asked}: it has {directions} directions, at elevations from \
         {:.0} to {:.0} degrees; {}", elevation_deg[0], elevation_deg[1], remedy(*carried)
    )]
    TooSparse {
        /// The order asked for.
        asked: usize,
        /// The highest order that it carries, or 0.
        carried: usize,
        /// How many directions it has.
        directions: usize,
        /// Their lowest and highest elevation.
        elevation_deg: [f64; 2],
    },
}

fn remedy(carried: usize) -> String {
    match carried {
        0 => "no order can be fitted to directions in one plane or one small patch, so use the \
              `direct` decoder in a scene, or another head"
            .to_owned(),
        _ => format!(
            "choose order {carried} at most, the `direct` decoder in a scene, or a denser head"
        ),
    }
}

/// The length of the filters unless one is asked for: about 8 ms, or 384 taps at 44.1 and 48 kHz.
pub fn default_taps(sample_rate: u32) -> usize {
    (sample_rate as usize).div_ceil(125).next_multiple_of(32)
}

/// The lengths that can be asked for: from a sixth of the default, which just holds the delay
/// between the ears, to 4096.
pub fn taps_allowed(sample_rate: u32) -> RangeInclusive<usize> {
    default_taps(sample_rate) / 6..=4096
}

/// Designs a decoder with the head's own gain, in which no unmeasured direction is 3 dB louder in
/// any auditory band than the loudest measured one. The result does not depend on the executor.
pub fn design(
    head: &Head,
    request: &Request,
    executor: &dyn Executor,
) -> Result<Decoder, DesignError> {
    let &Request { method, order, sample_rate, taps } = request;
    if !(1..=MAX_ORDER).contains(&order) {
        return Err(DesignError::Order(order));
    }
    if !SAMPLE_RATES.contains(&sample_rate) {
        return Err(DesignError::SampleRate(sample_rate));
    }
    let (mut taps, allowed) =
        (taps.unwrap_or(default_taps(sample_rate)), taps_allowed(sample_rate));
    if !allowed.contains(&taps) {
        return Err(DesignError::Taps { asked: taps, allowed });
    }
    let sphere;
    let head = if method == Method::Analytic {
        sphere = model::spherical_head(head.scaled_radius().unwrap_or(model::RADIUS), sample_rate);
        &sphere
    } else {
        head
    };
    let coverage = Coverage::of(head);
    if order > coverage.order {
        let Coverage { order: carried, directions, elevation_deg, .. } = coverage;
        return Err(DesignError::TooSparse { asked: order, carried, directions, elevation_deg });
    }
    loop {
        let problem = Problem::new(head, &coverage, order, sample_rate, taps, executor);
        let watch = Watch::new(&problem);
        let fit = |cutoff_hz| magls::fit(&problem, &watch, cutoff_hz);
        let filters = match method {
            Method::LeastSquares => fit(f64::INFINITY),
            Method::VirtualSpeakers => speakers::decode(&problem, &watch),
            Method::Magls | Method::Analytic => fit(magls::cutoff_hz(order)),
            Method::Optimized => optimized::refine(&problem, &watch, fit(DUPLEX_HZ), executor),
        };
        // Every method holds the gaps down itself. What can undo that is the cut to length, which
        // fills in the bass of a head that has little.
        let excess_db = watch.excess_db(&filters);
        if excess_db <= gaps::LIMIT_DB {
            return Ok(problem.decoder(&filters));
        }
        if request.taps.is_some() || !allowed.contains(&(2 * taps)) {
            return Err(DesignError::TooLoud { taps, excess_db });
        }
        taps *= 2;
    }
}

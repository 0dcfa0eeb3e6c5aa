//! The room-acoustic parameters of ISO 3382-1, from impulse responses or recorded sweeps.
//!
//! A value that the data cannot support is a [`Reason`], never a guess.

mod band;
mod extent;
mod files;
mod floor;
mod page;
mod reading;
mod spatial;
mod sweep;
mod text;

use std::ops::RangeInclusive;

pub use files::{Excitation, Job, Survey};
use pinna_dsp::Block;
pub use reading::{Parameter, Reading, Readings, Reason};
use serde::Serialize;
pub use sweep::{Deconvolved, deconvolve};

use band::{Band, Trace};
use extent::Extent;

/// The longest response or recording: 11 minutes at 48 kHz.
pub const MAX_FRAMES: usize = 1 << 25;
/// Scale models are measured at higher rates than pinna renders at.
const SAMPLE_RATES: RangeInclusive<u32> = 8_000..=768_000;

/// The width of the bands, which have the base-ten centres of IEC 61260.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Resolution {
    /// From 63 Hz to 16 kHz.
    #[default]
    Octaves,
    /// From 50 Hz to 20 kHz.
    Thirds,
}

/// What the channels are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// Unrelated responses, each with its own onset.
    #[default]
    Separate,
    /// Left and right ears, timed from the earlier onset. Adds the IACC.
    Binaural,
    /// ACN and SN3D with the source ahead, timed from W's onset. Adds the lateral fraction.
    Ambix,
}

/// What to measure.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// The width of the bands.
    pub resolution: Resolution,
    /// What the channels are.
    pub layout: Layout,
    /// Adds G, for a response in which free field at 1 m is a unit impulse.
    pub strength: bool,
    /// The frequencies that the source covered, if not all. A band that reaches outside has no values.
    pub excited_hz: Option<RangeInclusive<f64>>,
}

/// Why nothing could be measured, and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// The parameters of one response. It serialises to what `pinna analyze --json` prints.
#[derive(Clone, Debug, Serialize)]
pub struct Analysis {
    /// In Hz.
    pub sample_rate: u32,
    /// The nominal centres of the bands that lie wholly below the Nyquist frequency.
    pub bands_hz: Vec<u32>,
    /// Each channel's parameters.
    pub channels: Vec<Channel>,
    /// The parameters that take two channels: IACC or the lateral fraction.
    #[serde(flatten)]
    pub spatial: Readings,
}

/// The parameters of one channel.
#[derive(Clone, Debug, Serialize)]
pub struct Channel {
    /// When the direct sound arrives, from the first frame; none in silence.
    pub onset_s: Option<f64>,
    /// The values by band.
    #[serde(flatten)]
    pub readings: Readings,
    /// What was unusual about the response, and what was done about it.
    pub notes: Vec<String>,
    #[serde(skip)]
    envelope: Vec<(f64, f64)>,
    #[serde(skip)]
    traces: Vec<Trace>,
}

/// Measures every channel of a response of up to [`MAX_FRAMES`].
///
/// ```
/// use pinna_dsp::{Buffer, random::Random};
/// use pinna_offline::analysis::{Options, Parameter, analyze};
///
/// // Noise that falls by 60 dB in a second, cut after 0.7 s.
/// let noise = Random::new(1).noise(33_600).into_iter().enumerate();
/// let decay: Vec<_> = noise.map(|(n, x)| x * 0.001f32.powf(n as f32 / 48e3)).collect();
/// let analysis = analyze(Buffer::from_channels(&[decay]).block(), 48_000, &Options::default())?;
///
/// let band = analysis.bands_hz.iter().position(|&hz| hz == 4_000).unwrap();
/// let readings = &analysis.channels[0].readings;
/// assert!((readings.get(Parameter::T20)[band].unwrap() - 1.0).abs() < 0.05);
/// assert!(readings.get(Parameter::T30)[band].is_err());
/// # Ok::<(), pinna_offline::analysis::Error>(())
/// ```
pub fn analyze(
    response: Block<'_>,
    sample_rate: u32,
    options: &Options,
) -> Result<Analysis, Error> {
    check_samples(response, sample_rate)?;
    check_layout(response.channels(), options.layout)?;
    let mut extents: Vec<_> = response.iter().map(|x| Extent::find(x, sample_rate)).collect();
    let leaders = match options.layout {
        Layout::Separate => 0,
        Layout::Binaural => 2,
        Layout::Ambix => 1,
    };
    if let Some(onset) = extents[..leaders].iter().flatten().map(|extent| extent.onset).min() {
        extents.iter_mut().flatten().for_each(|extent| extent.onset = onset);
    }
    let bands = Band::all(sample_rate, options);
    let measure = |(samples, extent): (&[f32], &Option<Extent>)| {
        channel(samples, extent.as_ref(), &bands, sample_rate, options)
    };
    let channels: Vec<_> = response.iter().zip(&extents).map(measure).collect();
    let spatial = spatial::measure(options.layout, response, &extents, &channels, &bands);
    let bands_hz = bands.iter().map(|band| band.nominal_hz).collect();
    Ok(Analysis { sample_rate, bands_hz, channels, spatial })
}

fn channel(
    samples: &[f32],
    extent: Option<&Extent>,
    bands: &[Band],
    sample_rate: u32,
    options: &Options,
) -> Channel {
    let (rate, mut notes) = (f64::from(sample_rate), Vec::new());
    let traces = match extent {
        None => vec![Trace::unusable(Reason::Silent); bands.len()],
        Some(extent) => {
            if extent.is_noisy {
                notes.push("The onset is uncertain: the end is within 34 dB of the peak.".into());
            }
            let (traces, faded) = band::measure(samples, extent, bands);
            if faded {
                notes.push("The response ends in a fade or a gate, which was left out.".into());
            }
            traces
        }
    };
    let wanted = band::PARAMETERS.into_iter().enumerate();
    let wanted = wanted.filter(|&(_, parameter)| options.strength || parameter != Parameter::G);
    let by_band = |index: usize| traces.iter().map(|trace| trace.readings[index]).collect();
    Channel {
        onset_s: extent.map(|extent| extent.onset as f64 / rate),
        readings: Readings(wanted.map(|(index, parameter)| (parameter, by_band(index))).collect()),
        notes,
        envelope: page::envelope(samples, rate),
        traces,
    }
}

fn check_size(frames: u64, sample_rate: u32) -> Result<(), Error> {
    if !SAMPLE_RATES.contains(&sample_rate) {
        let (low, high) = SAMPLE_RATES.into_inner();
        Err(Error(format!("has a rate of {sample_rate} Hz; resample it to {low} to {high} Hz")))
    } else if frames > MAX_FRAMES as u64 {
        Err(Error(format!("has {frames} frames; cut it to {MAX_FRAMES} or fewer")))
    } else {
        Ok(())
    }
}

fn check_samples(block: Block<'_>, sample_rate: u32) -> Result<(), Error> {
    check_size(block.frames() as u64, sample_rate)?;
    pinna_datasets::Levels::default().measure(block, 0).map_err(Error)?;
    if block.iter().flatten().all(|&sample| sample == 0.0) {
        return Err(Error("is silent; check that it was recorded and exported".into()));
    }
    Ok(())
}

fn check_layout(channels: usize, layout: Layout) -> Result<(), Error> {
    let needed = match layout {
        Layout::Binaural if channels != 2 => "a binaural response has 2",
        Layout::Ambix if channels < 4 || channels.isqrt().pow(2) != channels => {
            "AmbiX has 4, 9, 16 or another square"
        }
        _ => return Ok(()),
    };
    Err(Error(format!("has {channels} channel(s), but {needed}; analyze them as separate ones")))
}

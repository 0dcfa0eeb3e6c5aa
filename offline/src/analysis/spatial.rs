//! The parameters that take two channels: IACC and the lateral fraction.
//!
//! Their windows are cut before the band filter, whose ringing would outlast the 5 ms that keep the
//! direct sound out of the lateral energy.

use std::ops::Range;

use pinna_dsp::Block;
use pinna_dsp::resample::{kaiser, sinc};

use super::band::Band;
use super::extent::Extent;
use super::{Channel, Layout, Parameter, Reading, Readings, Reason};

/// The end of the early sound, and of the late, in seconds.
const EARLY: f64 = 0.08;
const LATE: f64 = 1.0;
/// The correlation is read at this many places between two lags, from this many lags on either side.
const PLACES: usize = 16;
const REACH: usize = 16;

pub(super) fn measure(
    layout: Layout,
    response: Block<'_>,
    extents: &[Option<Extent>],
    channels: &[Channel],
    bands: &[Band],
) -> Readings {
    // A channel's band between two times from the onset, with the filter's ringing.
    let part = |channel: usize, band: &Band, seconds: Range<f64>| {
        let extent = extents[channel].as_ref().ok_or(Reason::Silent)?;
        let frame = |time: f64| extent.onset + (time * band.rate).round() as usize;
        let part = extent.read(response.channel(channel), frame(seconds.start)..frame(seconds.end));
        Ok(band.filter.apply(part.chain(std::iter::repeat_n(0.0, band.ring))))
    };
    // C80 has a value just if both the early and the late sound stand clear of the noise.
    let clarity = |channel: usize, at: usize| channels[channel].readings.get(Parameter::C80)[at];
    let has_early = |channel: usize, at: usize| match clarity(channel, at) {
        Err(Reason::FreeField | Reason::Ringing) => Ok(0.0),
        Err(Reason::ShortRange { .. }) => channels[channel].readings.get(Parameter::Ts)[at],
        other => other,
    };
    let early_iacc = |at: usize, band: &Band| {
        has_early(0, at).and(has_early(1, at))?;
        iacc(&part(0, band, 0.0..EARLY)?, &part(1, band, 0.0..EARLY)?, band.rate)
    };
    let late_iacc = |at: usize, band: &Band| {
        clarity(0, at).and(clarity(1, at))?;
        let frames = channels[0].traces[at].frames.min(channels[1].traces[at].frames);
        let late = EARLY..LATE.min(frames as f64 / band.rate);
        iacc(&part(0, band, late.clone())?, &part(1, band, late)?, band.rate)
    };
    // In SN3D, Y is the figure of eight that ISO 3382-1 asks for, as sensitive on its axis as W.
    let lateral_fraction = |at: usize, band: &Band| {
        has_early(0, at)?;
        let (all, lateral) = (part(0, band, 0.0..EARLY)?, part(1, band, 0.005..EARLY)?);
        Ok(dot(&lateral, &lateral) / dot(&all, &all))
    };
    let by_band = |value: &dyn Fn(usize, &Band) -> Reading| {
        bands.iter().enumerate().map(|(at, band)| value(at, band)).collect()
    };
    Readings(match layout {
        Layout::Separate => Vec::new(),
        Layout::Binaural => vec![
            (Parameter::IaccEarly, by_band(&early_iacc)),
            (Parameter::IaccLate, by_band(&late_iacc)),
        ],
        Layout::Ambix => vec![(Parameter::LateralFraction, by_band(&lateral_fraction))],
    })
}

/// The greatest magnitude of the normalised correlation within 1 ms. At high frequencies its peak
/// lies between two frames, and the nearest could be 13 % lower at 8 kHz.
fn iacc(left: &[f64], right: &[f64], rate: f64) -> Reading {
    let scale = (dot(left, left) * dot(right, right)).sqrt();
    if scale < 1e-150 {
        return Err(Reason::Silent);
    }
    let limit = 0.001 * rate;
    let most = limit.ceil() as usize + REACH;
    let shifted = |a: &[f64], b: &[f64], lag: usize| dot(a, b.get(lag..).unwrap_or_default());
    let before = (1..=most).rev().map(|lag| shifted(right, left, lag));
    let lags: Vec<_> = before.chain((0..=most).map(|lag| shifted(left, right, lag))).collect();
    let mut peak: f64 = 0.0;
    for place in 0..PLACES {
        let centre = (REACH - 1) as f64 + place as f64 / PLACES as f64;
        let tap =
            |n: usize| sinc(n as f64 - centre) * kaiser((n as f64 - centre) / REACH as f64, 7.0);
        let taps: Vec<_> = (0..2 * REACH).map(tap).collect();
        for (first, lags) in lags.windows(taps.len()).enumerate() {
            if (first as f64 + centre - most as f64).abs() <= limit {
                peak = peak.max(dot(lags, &taps).abs());
            }
        }
    }
    Ok((peak / scale).min(1.0))
}

/// Over the shorter of the two, in eight independent sums that the compiler can vectorise.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let length = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..length].as_chunks::<8>(), b[..length].as_chunks::<8>());
    let add = |sums: [f64; 8], (a, b): (&[f64; 8], &[f64; 8])| {
        std::array::from_fn(|n| sums[n] + a[n] * b[n])
    };
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| a * b);
    a.iter().zip(b).fold([0.0; 8], add).into_iter().chain(rest).sum()
}

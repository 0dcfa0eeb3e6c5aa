//! What a device offers, and the choice among it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;

use crate::Error;

/// How a device stores a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// An offset integer of this many bits.
    Unsigned(u32),
    /// A signed integer of this many bits.
    Signed(u32),
    /// A float of this many bits.
    Float(u32),
}

impl Encoding {
    /// The engine's own `f32` is best, then whatever loses least.
    fn merit(self) -> (u32, bool) {
        match self {
            Self::Float(bits) => (u32::MAX - bits, true),
            Self::Signed(bits) => (bits, true),
            Self::Unsigned(bits) => (bits, false),
        }
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsigned(bits) => write!(f, "uint{bits}"),
            Self::Signed(bits) => write!(f, "int{bits}"),
            Self::Float(bits) => write!(f, "float{bits}"),
        }
    }
}

/// The format of an open stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// In Hz.
    pub sample_rate: u32,
    /// All the stream's channels, used or not.
    pub channels: usize,
    /// How its samples are stored.
    pub encoding: Encoding,
    /// The frames of a callback, as the host reports them. Callbacks may differ from it.
    pub buffer: usize,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sample_rate, channels, encoding, buffer } = self;
        let plural = if *channels == 1 { "" } else { "s" };
        write!(f, "{channels} channel{plural} of {encoding} at {sample_rate} Hz, buffer {buffer}")
    }
}

/// A family of formats that a device can be opened in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    /// In Hz.
    pub sample_rates: RangeInclusive<u32>,
    /// The number of channels.
    pub channels: usize,
    /// How samples are stored.
    pub encoding: Encoding,
    /// The frames of a callback, if the host knows their limits.
    pub buffers: Option<RangeInclusive<usize>>,
}

/// All that a device offers. It displays as a summary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offers(pub Vec<Offer>);

impl Offers {
    /// The most channels, at any rate.
    pub fn channels(&self) -> usize {
        self.0.iter().map(|offer| offer.channels).max().unwrap_or(0)
    }

    /// The lowest and highest rate of each range, in order.
    pub fn sample_rates(&self) -> BTreeSet<(u32, u32)> {
        self.0.iter().map(|offer| offer.sample_rates.clone().into_inner()).collect()
    }

    /// The encoding that loses least.
    pub fn encoding(&self) -> Option<Encoding> {
        self.0.iter().map(|offer| offer.encoding).max_by_key(|encoding| encoding.merit())
    }

    fn rates_in_words(&self) -> String {
        let words = |(low, high): (u32, u32)| match high {
            _ if low == high => low.to_string(),
            // ALSA's converters claim nearly all of a u32.
            10_000_000.. => format!("{low} or more"),
            _ => format!("{low} to {high}"),
        };
        self.sample_rates().into_iter().map(words).collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn choose(
        &self,
        device: impl fmt::Display,
        sample_rate: u32,
        channels: usize,
        buffer: usize,
    ) -> Result<Format, Error> {
        let at_rate = || self.0.iter().filter(|offer| offer.sample_rates.contains(&sample_rate));
        let best = at_rate()
            .filter(|offer| offer.channels >= channels)
            .min_by_key(|offer| (offer.channels, Reverse(offer.encoding.merit())));
        let Some(Offer { channels, encoding, buffers, .. }) = best.cloned() else {
            let device = device.to_string();
            return Err(match at_rate().map(|offer| offer.channels).max() {
                Some(most) => Error::Channels { device, wanted: channels, most },
                None => Error::SampleRate {
                    device,
                    wanted: sample_rate,
                    offered: self.rates_in_words(),
                },
            });
        };
        let buffer = buffers.map_or(buffer, |range| buffer.min(*range.end()).max(*range.start()));
        Ok(Format { sample_rate, channels, encoding, buffer: buffer.max(1) })
    }
}

impl fmt::Display for Offers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "up to {} channels, {} Hz", self.channels(), self.rates_in_words())?;
        self.encoding().map_or(Ok(()), |encoding| write!(f, ", {encoding}"))
    }
}

#[cfg(test)]
mod tests {
    use super::Encoding::{Float, Signed, Unsigned};
    use super::*;

    #[test]
    fn the_choice_keeps_the_rate_and_every_channel_or_says_what_there_is() {
        let offer = |rate, channels, encoding| Offer {
            sample_rates: rate..=rate,
            channels,
            encoding,
            buffers: Some(64..=1024),
        };
        let offers = Offers(vec![
            offer(48_000, 2, Unsigned(24)),
            offer(48_000, 2, Signed(24)),
            offer(48_000, 2, Signed(16)),
            offer(48_000, 8, Float(64)),
            offer(48_000, 8, Float(32)),
            offer(48_000, 8, Signed(32)),
            offer(96_000, 2, Signed(16)),
        ]);
        let choose = |rate, channels, buffer| match offers.choose("it", rate, channels, buffer) {
            Ok(format) => format.to_string(),
            Err(error) => error.to_string(),
        };
        assert_eq!(choose(48_000, 1, 1), "2 channels of int24 at 48000 Hz, buffer 64");
        assert_eq!(choose(48_000, 3, 4096), "8 channels of float32 at 48000 Hz, buffer 1024");
        assert_eq!(choose(96_000, 4, 256), "4 channels are needed, but it has only 2 at this rate");
        assert_eq!(choose(44_100, 2, 256), "it does not run at 44100 Hz, only at 48000, 96000 Hz");
    }
}

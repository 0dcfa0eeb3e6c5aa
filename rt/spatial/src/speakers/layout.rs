//! Where the loudspeakers stand, and which channel feeds each.

use std::fmt;
use std::str::FromStr;

use glam::DVec3;

use crate::mesh::distinct;
use crate::sphere::unit;

/// A named layout: its WAV channel mask, and each channel's azimuth and elevation in the mask's
/// order, at the nominal angles of ITU-R BS.2051. `None` is the LFE.
type Named = (&'static str, u32, &'static [Option<[i16; 2]>]);

#[rustfmt::skip]
const NAMED: [Named; 3] = [
    ("stereo", 0x3, &[Some([30, 0]), Some([-30, 0])]),
    ("5.1", 0x3F, &[
        Some([30, 0]), Some([-30, 0]), Some([0, 0]), None, Some([110, 0]), Some([-110, 0]),
    ]),
    ("7.1.4", 0x2_D63F, &[
        Some([30, 0]), Some([-30, 0]), Some([0, 0]), None,
        Some([135, 0]), Some([-135, 0]), Some([90, 0]), Some([-90, 0]),
        Some([45, 30]), Some([-45, 30]), Some([135, 30]), Some([-135, 30]),
    ]),
];

/// Why loudspeakers cannot be panned on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LayoutError(pub String);

/// Loudspeakers at one distance from the listener.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    named: Option<(&'static str, u32)>,
    angles: Vec<Option<[f64; 2]>>,
}

impl Layout {
    /// The layouts that have names.
    pub const NAMES: [&str; 3] = [NAMED[0].0, NAMED[1].0, NAMED[2].0];
    /// The most loudspeakers.
    pub const MAX_SPEAKERS: usize = 256;

    /// One of [`Self::NAMES`].
    pub fn named(name: &str) -> Option<Self> {
        let &(name, mask, angles) = NAMED.iter().find(|each| each.0.eq_ignore_ascii_case(name))?;
        let angles = angles.iter().map(|each| each.map(|angles| angles.map(f64::from))).collect();
        Some(Self { named: Some((name, mask)), angles })
    }

    /// A channel for each azimuth (positive to the left) and elevation, in degrees.
    pub fn custom(angles: &[[f64; 2]]) -> Result<Self, LayoutError> {
        let (count, most) = (angles.len(), Self::MAX_SPEAKERS);
        if !(2..=most).contains(&count) {
            return Err(LayoutError(format!("give from 2 to {most} loudspeakers, not {count}")));
        }
        let fits =
            |[azimuth, elevation]: [f64; 2]| azimuth.abs() <= 360.0 && elevation.abs() <= 90.0;
        if let Some(index) = angles.iter().position(|&each| !fits(each)) {
            return Err(LayoutError(format!(
                "loudspeaker {} is at {:?}; give an azimuth from -360 to 360 and an elevation from \
                 -90 to 90, in degrees",
                index + 1,
                angles[index]
            )));
        }
        let layout = Self { named: None, angles: angles.iter().copied().map(Some).collect() };
        let apart = distinct(&layout.speakers().map(|speaker| speaker.1).collect::<Vec<_>>());
        match (0..count).find(|index| !apart.contains(index)) {
            None => Ok(layout),
            Some(index) => Err(LayoutError(format!(
                "loudspeaker {}, at {:?}, is in the same direction as an earlier one; remove it",
                index + 1,
                angles[index]
            ))),
        }
    }

    /// Each channel's azimuth and elevation in degrees; `None` for an LFE, which stays silent.
    pub fn angles(&self) -> &[Option<[f64; 2]>] {
        &self.angles
    }

    /// The number of channels.
    pub fn channels(&self) -> usize {
        self.angles.len()
    }

    /// The channel and the direction of each loudspeaker but an LFE.
    pub fn speakers(&self) -> impl Iterator<Item = (usize, DVec3)> + '_ {
        self.angles.iter().enumerate().filter_map(|(channel, angles)| {
            angles.map(|[azimuth, up]| (channel, unit(azimuth.to_radians(), up.to_radians())))
        })
    }

    /// The WAV channel mask of a named layout.
    pub fn channel_mask(&self) -> Option<u32> {
        self.named.map(|named| named.1)
    }

    /// The channels of the loudspeakers nearest to 30 degrees left and right, if they are two.
    pub fn front_pair(&self) -> Option<[usize; 2]> {
        // Just past 30, so that a tie goes to the outer loudspeaker on both sides.
        let [left, right] = [30.01f64, -30.01].map(|azimuth| {
            let nearness =
                |speaker: &(usize, DVec3)| speaker.1.dot(unit(azimuth.to_radians(), 0.0));
            self.speakers().max_by(|a, b| nearness(a).total_cmp(&nearness(b))).map(|best| best.0)
        });
        (left != right).then_some([left?, right?])
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.named {
            Some((name, _)) => formatter.write_str(name),
            None => write!(formatter, "{} loudspeakers", self.channels()),
        }
    }
}

/// A name, or a list with commas of `azimuth` or `azimuth:elevation`.
impl FromStr for Layout {
    type Err = LayoutError;

    fn from_str(text: &str) -> Result<Self, LayoutError> {
        let speaker = |item: &str| {
            let (azimuth, elevation) = item.split_once(':').unwrap_or((item, "0"));
            Some([azimuth.trim().parse().ok()?, elevation.trim().parse().ok()?])
        };
        let list = text.split(',').map(speaker).collect::<Option<Vec<_>>>();
        match (Self::named(text), list) {
            (Some(layout), _) => Ok(layout),
            (None, Some(list)) if list.len() > 1 => Self::custom(&list),
            _ => Err(LayoutError(format!(
                "choose from {}, or list azimuth:elevation in degrees, as in 45:0,-45:0,180:30",
                Self::NAMES.join(", ")
            ))),
        }
    }
}

//! How closely decoders reproduce a head's cues.
//!
//! Directions count by the area they stand for. Bands are gammatone-shaped, 37 from 100 Hz to
//! 16 kHz. A delay common to all filters changes nothing; a gain does.

mod cues;
mod tally;

use pinna_dsp::Executor;
use pinna_dsp::executor::for_each;
use serde::Serialize;

use self::cues::Analysis;
use self::tally::{Reference, Tally};
use crate::decoder::Decoder;
use crate::spectra::Transform;
use crate::tiles::LANES;
use crate::{Coverage, Head};

/// A decoder's errors. Each is a mean of absolute values unless it says otherwise.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Score {
    /// Of the level, over directions, ears and bands.
    pub mag_db: f64,
    /// The 95th percentile of the same.
    pub mag_p95_db: f64,
    /// Of the peak of the interaural correlation below 1.5 kHz, round the horizon.
    pub itd_us: f64,
    /// Of the interaural level difference, in the bands above 1.5 kHz.
    pub ild_db: f64,
    /// Of the level in a diffuse field from the measured directions.
    pub diffuse_db: f64,
    /// Of the complex interaural coherence in that field.
    pub coherence: f64,
    /// The highest band level in an unmeasured direction over that band's measured maximum; `None`
    /// if the head has no gaps.
    pub gap_gain_db: Option<f64>,
    /// Of the level before it is smoothed into bands.
    pub fine_db: f64,
    /// The mean time that holds a response's energy from 5 % to 95 %.
    pub smear_ms: f64,
    /// The same for the head itself.
    pub smear_ref_ms: f64,
    /// The errors in each band.
    pub bands: Vec<BandScore>,
    /// The cues round the horizon, by rising azimuth.
    pub horizon: Vec<HorizonScore>,
    /// For each of [`Head::measurements`], the level error in dB; `None` at other distances.
    #[serde(skip)]
    pub by_direction: Vec<Option<f32>>,
}

/// A decoder's errors in one band, as [`Score`] defines them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct BandScore {
    /// The band's centre.
    pub hz: f64,
    /// Of the level.
    pub mag_db: f64,
    /// Of the interaural level difference.
    pub ild_db: f64,
    /// Of the diffuse-field level.
    pub diffuse_db: f64,
    /// Of the diffuse-field coherence.
    pub coherence: f64,
}

/// The interaural cues from one direction, positive towards the left.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct HorizonScore {
    /// From -180 to 180.
    pub azimuth_deg: f64,
    /// The decoder's time difference.
    pub itd_us: f64,
    /// The head's time difference.
    pub itd_ref_us: f64,
    /// The decoder's level difference, averaged over the bands above 1.5 kHz.
    pub ild_db: f64,
    /// The head's level difference.
    pub ild_ref_db: f64,
}

/// So many probes give each direction's area to about a per cent.
const PROBES: usize = 200_000;
/// The head is analysed this many tiles at a time, which bounds the memory.
const BATCH: usize = 16;

/// Scores decoders, at any rates, against a head at its [`Head::default_distance`]. The bands end
/// at 0.4 of the lowest of all the rates, if that is under 16 kHz.
///
/// # Panics
/// If a decoder does not have `2 * (order + 1)^2` filters.
pub fn score(head: &Head, decoders: &[&Decoder], executor: &dyn Executor) -> Vec<Score> {
    let coverage = Coverage::with_probes(head, PROBES);
    let rates = decoders.iter().map(|decoder| decoder.sample_rate);
    let analysis = Analysis::new(rates.fold(head.sample_rate(), u32::min));
    let frames = 0..head.measurements()[0].taps[0].len();
    let transform = Transform::new(analysis.grid, head.sample_rate(), frames, 0.0, |_| 1.0);

    // The horizon is the ring of measurements nearest to it. It goes first, into few tiles.
    let height = |index: &usize| head.measurements()[*index].direction.z.abs();
    let mut shell = head.shell(coverage.distance);
    let ring = shell.iter().map(height).fold(1.0, f64::min) + 0.04;
    shell.sort_by_key(|index| height(index) > ring);

    let mut tallies: Vec<Tally> = decoders.iter().map(|each| Tally::new(each, &analysis)).collect();
    for batch in shell.chunks(BATCH * LANES) {
        let mut tiles: Vec<_> = batch.chunks(LANES).map(|indices| (indices, None)).collect();
        for_each(executor, &mut tiles, |_, (indices, tile)| {
            *tile = Some(Reference::new(head, &coverage, indices, ring, &transform, &analysis));
        });
        for_each(executor, &mut tallies, |_, tally| {
            tiles.iter().flat_map(|(_, tile)| tile).for_each(|tile| tally.add(tile));
        });
    }
    let mut scores: Vec<_> = tallies.iter().map(|tally| (tally, None)).collect();
    for_each(executor, &mut scores, |_, (tally, score)| *score = Some(tally.finish(&coverage)));
    scores.into_iter().flat_map(|(_, score)| score).collect()
}

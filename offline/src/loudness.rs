//! Integrated loudness by ITU-R BS.1770-4: K-weighted, and gated at -70 LUFS and 10 LU under the mean.

use ebur128::{Channel, EbuR128, Mode};
use pinna_dsp::resample::Resampler;
use pinna_dsp::{Block, Buffer};
use pinna_scene::{Output, OutputKind};

/// Why there is no loudness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The gates leave nothing.
    #[error("the sound is shorter than 0.4 s, or never as loud as -70 LUFS")]
    Gated,
    /// There is no filter for it.
    #[error("the meter takes no such rate or layout")]
    Unfit,
}

const STANDARD_HZ: u32 = 48_000;

/// The loudness in LUFS of what an output gives. Ears count as left and right, and loudspeakers by
/// their angles. The standard knows no other layout, so AmbiX is measured on W, and an array on its
/// first microphone.
pub fn integrated(sound: Block<'_>, sample_rate: u32, output: &Output) -> Result<f64, Error> {
    let places = match output.kind {
        OutputKind::Binaural => vec![Channel::Left, Channel::Right],
        OutputKind::Speakers => {
            let layout = output.speaker_layout().map_err(|_| Error::Unfit)?;
            layout.angles().iter().map(|&angles| place(angles)).collect()
        }
        OutputKind::Ambisonics | OutputKind::Microphones => vec![Channel::Center],
    };
    // The standard gives its filter at 48 kHz. Designed for 8 kHz, it would read 0.5 LU too high.
    let raised = (sample_rate < STANDARD_HZ).then(|| {
        let resampler = Resampler::new(sample_rate, STANDARD_HZ);
        let channels = sound.iter().take(places.len()).map(|channel| resampler.signal(channel));
        Buffer::from_channels(&Vec::from_iter(channels))
    });
    let (sound, sample_rate) =
        (raised.as_ref().map_or(sound, Buffer::block), sample_rate.max(STANDARD_HZ));
    let channels: Vec<_> = sound.iter().take(places.len()).collect();
    let measure = || {
        let mut meter = EbuR128::new(places.len() as u32, sample_rate, Mode::I)?;
        meter.set_channel_map(&places)?;
        meter.add_frames_planar_f32(&channels)?;
        meter.loudness_global()
    };
    let lufs = measure().map_err(|_| Error::Unfit)?;
    if lufs.is_finite() { Ok(lufs) } else { Err(Error::Gated) }
}

/// A channel of the same weight: 1.41 at the sides, none for an LFE, and otherwise 1.
fn place(angles: Option<[f64; 2]>) -> Channel {
    let Some([azimuth, elevation]) = angles else { return Channel::Unused };
    let is_aside = (60.0..=120.0).contains(&azimuth.rem_euclid(180.0)) && elevation.abs() < 30.0;
    if is_aside { Channel::LeftSurround } else { Channel::Center }
}

#[cfg(test)]
mod tests {
    use pinna_dsp::units::db_to_gain;
    use pinna_scene::Speakers;

    use super::*;

    /// A tone of 1 kHz, in parts of (seconds, dBFS).
    fn tone(rate: u32, parts: &[(u32, f64)]) -> Vec<f32> {
        let gains = parts.iter().flat_map(|&(seconds, db)| {
            std::iter::repeat_n(db_to_gain(db), (seconds * rate) as usize)
        });
        let step = std::f64::consts::TAU * 1e3 / f64::from(rate);
        gains.enumerate().map(|(n, gain)| (gain * (step * n as f64).sin()) as f32).collect()
    }

    #[test]
    fn a_tone_is_as_loud_at_any_rate() {
        let [low, standard] = [8_000, 48_000].map(|rate| {
            let ears = Buffer::from_channels(&[0, 1].map(|_| tone(rate, &[(2, -23.0)])));
            integrated(ears.block(), rate, &Output::default()).unwrap()
        });
        assert!((low - standard).abs() < 0.005, "{low} and {standard}");
    }

    #[test]
    fn the_signals_of_ebu_tech_3341_read_within_its_tenth_of_a_unit() {
        let gated = [(10, -72.0), (10, -36.0), (60, -23.0), (10, -36.0), (10, -72.0)];
        for (rate, parts) in [(48_000, &[(20, -23.0)][..]), (16_000, &gated)] {
            let ears = Buffer::from_channels(&[tone(rate, parts), tone(rate, parts)]);
            let lufs = integrated(ears.block(), rate, &Output::default()).unwrap();
            assert!((lufs + 23.0).abs() < 0.1, "{rate} Hz: {lufs}");
        }
        let layout = Some(Speakers::Named("5.1".into()));
        let surround = Output { kind: OutputKind::Speakers, layout, ..Output::default() };
        let channels = [-28.0, -28.0, -24.0, 0.0, -30.0, -30.0].map(|db| tone(48_000, &[(2, db)]));
        let lufs = integrated(Buffer::from_channels(&channels).block(), 48_000, &surround).unwrap();
        assert!((lufs + 23.0).abs() < 0.1, "{lufs}");

        let silence = Buffer::new(2, 48_000);
        assert_eq!(integrated(silence.block(), 48_000, &Output::default()), Err(Error::Gated));
    }
}

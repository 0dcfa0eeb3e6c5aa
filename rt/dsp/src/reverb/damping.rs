//! The graphic equaliser in a delay line.
//!
//! A decay time is the reciprocal of a loss, so the loss must be right in proportion, and above
//! zero, at every frequency. The ripple of [`EqualiserDesign`](crate::bands::EqualiserDesign) is
//! small in dB but can exceed a slow band's whole loss. These shelves are monotonic: Butterworth's,
//! of fourth order (Holters and Zoelzer, 2006).

use std::f64::consts::PI;

use crate::Bands;
use crate::bands::{BANDS, CENTRES_HZ};
use crate::section::{Section, warp};
use crate::setting::SettingError;

/// A gain, and a shelf between each two bands.
pub struct Damping {
    pub gain: f64,
    /// One that would change no decay time by 0.1 % is left as the identity.
    pub shelves: Vec<[Section; 2]>,
    /// The longest decay time at any frequency.
    pub longest: f64,
}

/// The bands whose centres lie safely under the Nyquist frequency.
pub fn audible(sample_rate: u32) -> usize {
    CENTRES_HZ.iter().filter(|&&hz| hz < 0.46 * f64::from(sample_rate)).count()
}

/// The filter that makes a loop of `frames` fall by 60 dB in `rt60` (Jot and Chaigne, 1991).
pub fn design(rt60: &Bands, frames: usize, sample_rate: u32) -> Result<Damping, SettingError> {
    let bands = audible(sample_rate);
    // Levels are in nepers.
    let level_by_time = -1e3f64.ln() * frames as f64 / f64::from(sample_rate);
    let want = rt60.0.map(|time| level_by_time / time);
    let centres = CENTRES_HZ.map(|hz| warp(hz, sample_rate));
    // Each edge leans to the lossier side, so that it spills equal proportions on both.
    let edge =
        |n: usize| (centres[n] * centres[n + 1]).sqrt() * (want[n + 1] / want[n]).powf(1.0 / 16.0);
    let edges: Vec<f64> = (0..bands - 1).map(edge).collect();
    let level = |plateaus: &[f64; BANDS], warped: f64| {
        let shelf = |(pair, edge): (&[f64], &f64)| {
            let (gain, x) = ((pair[1] - pair[0]).exp(), (warped / edge).powi(8));
            0.5 * ((1.0 + x * gain) / (1.0 + x / gain)).ln()
        };
        plateaus[0] + plateaus.windows(2).zip(&edges).map(shelf).sum::<f64>()
    };
    let mut plateaus = want;
    for band in (0..40).flat_map(|_| 0..bands) {
        let error = want[band] - level(&plateaus, centres[band]);
        plateaus[band] = (plateaus[band] + error).clamp(2.0 * want[band], 0.25 * want[band]);
    }

    // The centres must be met, and nothing between them may ring much longer than they do.
    let mut longest: f64 = 0.0;
    for step in -48..=12 * BANDS as i32 {
        let (place, top) = (f64::from(step) / 12.0, 0.499 * f64::from(sample_rate));
        let hz = (CENTRES_HZ[0] * place.exp2()).min(top);
        let time = level_by_time / level(&plateaus, warp(hz, sample_rate));
        let [below, above] = [place.floor(), place.ceil()].map(|n| (n as usize).min(bands - 1));
        let ratio = time / rt60.0[below].max(rt60.0[above]);
        let allowed = if place == below as f64 { 0.98..=1.02 } else { 0.0..=1.25 };
        if !allowed.contains(&ratio) {
            let hz = CENTRES_HZ[below];
            let problem = format!(
                "changes too steeply around {hz} Hz for a delay network; keep neighbouring \
                 bands within a factor of 3, or use convolution"
            );
            return Err(SettingError { name: "rt60", problem });
        }
        longest = longest.max(time);
    }
    let negligible = 1e-3 * level_by_time.abs() / longest;
    let shelf = |(pair, edge): (&[f64], &f64)| {
        if (pair[1] - pair[0]).abs() < negligible {
            return [Section::IDENTITY; 2];
        }
        let root = ((pair[1] - pair[0]) / 4.0).exp();
        let dampings = [1.0, 3.0].map(|n| 2.0 * (n * PI / 8.0).cos());
        dampings.map(|k| Section::new(edge * root.sqrt(), k, k * root, root * root))
    };
    let shelves = plateaus.windows(2).zip(&edges).map(shelf).collect();
    Ok(Damping { gain: plateaus[0].exp(), shelves, longest })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;
    use crate::section::response_db;

    #[test]
    fn the_stored_coefficients_give_the_decay_times_and_never_gain() {
        let mut random = Random::new(1);
        for case in 0..400 {
            let rate = [8_000, 22_050, 48_000, 192_000][case % 4];
            let mut time = random.uniform(0.2, 20.0);
            let rt60 = Bands::default().map(|_| {
                time = (time * 3f64.powf(random.uniform(-1.0, 1.0))).clamp(0.2, 20.0);
                time
            });
            let seconds = random.uniform(0.005, 0.05);
            let frames = (seconds * f64::from(rate)) as usize;
            let damping = design(&rt60, frames, rate).unwrap_or_else(|e| panic!("{rt60:?}: {e}"));
            let time = |hz| {
                let db = response_db(damping.shelves.as_flattened(), hz, rate);
                -60.0 * frames as f64 / f64::from(rate) / (db + 20.0 * damping.gain.log10())
            };
            for (hz, want) in CENTRES_HZ.into_iter().zip(rt60.0).take(audible(rate)) {
                assert!((time(hz) / want - 1.0).abs() < 0.005, "{rt60:?} at {hz} Hz");
            }
            for step in 0..300 {
                let time = time(0.4999 * f64::from(rate) * 0.97f64.powi(step));
                assert!(time > 0.0 && time < 1.01 * damping.longest);
            }
        }
    }

    #[test]
    fn a_cliff_is_refused() {
        let rt60 = Bands::from_list(&[0.1, 0.1, 30.0, 0.1]).unwrap();
        assert!(design(&rt60, 1_000, 48_000).err().unwrap().problem.contains("convolution"));
    }
}

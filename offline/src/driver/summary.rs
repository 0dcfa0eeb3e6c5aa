//! What the driver wrote.

use std::fmt;

use pinna_dsp::units::gain_to_db;

use crate::room::RoomSummary;

/// What was written, and how fast. It displays as a command's closing line.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Summary {
    /// The files, the main one first.
    pub files: Vec<String>,
    /// The files that a scene read.
    #[serde(skip)]
    pub inputs: Vec<std::path::PathBuf>,
    /// The length of each file.
    pub frames: u64,
    /// The same length in seconds.
    pub seconds: f64,
    /// The channels in each.
    pub channels: usize,
    /// In Hz.
    pub sample_rate: u32,
    /// `float`, `int24` or `int16`.
    pub format: &'static str,
    /// The largest magnitude in the main file, before any clipping; full scale is 1.
    pub peak: f32,
    /// How many samples of all the files are past full scale. Integers clip them; float keeps them.
    pub clipped_samples: u64,
    /// What the work ran on.
    pub backend: String,
    /// How long it took, set-up included.
    pub wall_s: f64,
    /// `seconds` over `wall_s`.
    pub times_real_time: f64,
    /// The room, if there was one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub room: Option<RoomSummary>,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seconds, channels, sample_rate, clipped_samples, backend, wall_s, .. } = self;
        let (files, plural) = (self.files.join(", "), if *channels == 1 { "" } else { "s" });
        write!(
            f,
            "wrote {files}: {seconds:.3} s, {channels} channel{plural} at {sample_rate} Hz, "
        )?;
        f.write_str(&describe_peak(self.peak))?;
        let speed = self.times_real_time;
        let decimals = if speed < 10.0 { 2 } else { 0 };
        write!(f, "; {backend}, {wall_s:.2} s, {speed:.decimals$}x real time")?;
        self.room.iter().try_for_each(|room| write!(f, "\n{room}"))?;
        match (clipped_samples, self.format) {
            (0, _) => Ok(()),
            (count, "float") => write!(
                f,
                "\nnote: {count} samples are past full scale; the file keeps them, but a player \
                 will clip them"
            ),
            (count, _) => {
                write!(f, "\nwarning: {count} samples were clipped; lower the gain, or write float")
            }
        }
    }
}

/// The largest sample of a sound, in words.
pub fn describe_peak(peak: f32) -> String {
    match peak {
        0.0 => "silent".to_owned(),
        peak => format!("peak {:+.1} dBFS", gain_to_db(peak.into())),
    }
}

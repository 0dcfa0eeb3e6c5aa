//! Analysing files, each on its own, so that a bad one does not hide the others.

use std::path::{Path, PathBuf};

use pinna_datasets::{Audio, AudioReader, FileError, check_output, write_wav};
use pinna_dsp::random::Random;
use pinna_dsp::resample::Resampler;
use pinna_dsp::signal::{Signal, Waveform};
use serde_json::{Value, json};

use super::{Analysis, Error, Options, analyze, check_samples, check_size, deconvolve};
use crate::{Cancelled, Progress};

/// The sweep of which the files are recordings.
#[derive(Clone, Debug, PartialEq)]
pub enum Excitation {
    /// The file that was played. At another rate than a recording's, it is resampled.
    File(PathBuf),
    /// A scene's `sweep` signal, of amplitude 1.
    Sweep {
        /// Its first frequency; by default, as in a scene.
        from_hz: Option<f64>,
        /// Its last frequency, likewise.
        to_hz: Option<f64>,
        /// Its duration.
        seconds: f64,
    },
}

/// Files to analyse.
#[derive(Clone, Debug, Default)]
pub struct Job {
    /// Responses, or else recordings of the `sweep`.
    pub files: Vec<PathBuf>,
    /// What to measure.
    pub options: Options,
    /// What was played, if it was not an impulse.
    pub sweep: Option<Excitation>,
    /// Where to write the response, as float WAV. It takes exactly one file.
    pub response: Option<PathBuf>,
}

/// What each file gave, in the order of the [`Job`]. It displays as tables.
#[derive(Clone, Debug)]
pub struct Survey {
    /// Each file's name, and its parameters or why it has none.
    pub files: Vec<(String, Result<Analysis, FileError>)>,
}

impl Job {
    /// Every file that the job reads.
    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().chain(self.played())
    }

    /// Analyses each file. It fails as a whole only if it is cancelled, or if the sweep's file or
    /// the name for the response is unusable.
    pub fn run<E: From<FileError> + From<Cancelled>>(
        &self,
        progress: &dyn Progress,
    ) -> Result<Survey, E> {
        if let Some(response) = &self.response {
            if self.files.len() != 1 {
                let why = "can hold only one response; name one recording at a time";
                return Err(FileError::new(response, why).into());
            }
            check_output(response, self.inputs())?;
        }
        let played = self.played().map(|path| read_sweep(path)).transpose()?;
        let mut files = Vec::new();
        for path in &self.files {
            files.push((path.display().to_string(), self.file(path, played.as_ref())));
            progress.advance(files.len() as f64 / self.files.len() as f64)?;
        }
        Ok(Survey { files })
    }

    fn played(&self) -> Option<&PathBuf> {
        match &self.sweep {
            Some(Excitation::File(path)) => Some(path),
            _ => None,
        }
    }

    fn file(&self, path: &Path, played: Option<&(Vec<f32>, u32)>) -> Result<Analysis, FileError> {
        let Audio { mut buffer, sample_rate } = read(path)?;
        let (named, mut options) = (|error| FileError::new(path, error), self.options.clone());
        let sweep = match (&self.sweep, played) {
            (&Some(Excitation::Sweep { from_hz, to_hz, seconds }), _) => {
                let [from, to] = Waveform::usual_sweep_hz(sample_rate);
                let (from_hz, to_hz) = (from_hz.unwrap_or(from), to_hz.unwrap_or(to));
                Some(make_sweep(from_hz, to_hz, seconds, sample_rate).map_err(named)?)
            }
            (_, Some((samples, rate))) if *rate == sample_rate => Some(samples.clone()),
            (_, Some((samples, rate))) => Some(Resampler::new(*rate, sample_rate).signal(samples)),
            _ => None,
        };
        if let Some(sweep) = sweep {
            let found = deconvolve(buffer.block(), &sweep, sample_rate).map_err(named)?;
            (buffer, options.excited_hz) = (found.response, Some(found.excited_hz));
        }
        let analysis = analyze(buffer.block(), sample_rate, &options).map_err(named)?;
        if let Some(response) = &self.response {
            write_wav(response, buffer.block(), sample_rate)?;
        }
        Ok(analysis)
    }
}

impl Survey {
    /// An object for each file: its name as `file`, and then its [`Analysis`] or an `error`.
    pub fn json(&self) -> Vec<Value> {
        #[derive(serde::Serialize)]
        struct Named<'a> {
            file: &'a str,
            #[serde(flatten)]
            analysis: &'a Analysis,
        }
        let object = |(file, outcome): &(String, Result<Analysis, FileError>)| match outcome {
            Ok(analysis) => json!(Named { file, analysis }),
            Err(error) => json!({ "file": file, "error": error.to_string() }),
        };
        self.files.iter().map(object).collect()
    }

    /// Why files gave nothing.
    pub fn failures(&self) -> impl Iterator<Item = &FileError> {
        self.files.iter().filter_map(|(_, outcome)| outcome.as_ref().err())
    }
}

fn read(path: &Path) -> Result<Audio, FileError> {
    let reader = AudioReader::open(path)?;
    check_size(reader.frames(), reader.sample_rate()).map_err(|why| FileError::new(path, why))?;
    reader.read_to_end()
}

/// The one signal in a file, and its rate. Other channels may repeat it or be silent.
fn read_sweep(path: &Path) -> Result<(Vec<f32>, u32), FileError> {
    let Audio { buffer, sample_rate } = read(path)?;
    check_samples(buffer.block(), sample_rate).map_err(|why| FileError::new(path, why))?;
    let mut sounding = buffer.block().iter().filter(|samples| samples.iter().any(|&x| x != 0.0));
    let first = sounding.next().unwrap_or_default();
    if sounding.any(|other| other != first) {
        return Err(FileError::new(path, "has channels that differ; save the played one alone"));
    }
    Ok((first.to_vec(), sample_rate))
}

fn make_sweep(from_hz: f64, to_hz: f64, seconds: f64, rate: u32) -> Result<Vec<f32>, Error> {
    let (nyquist, frames) = (f64::from(rate) / 2.0, (seconds * f64::from(rate)).round());
    if !(0.0 < from_hz && from_hz < to_hz && to_hz <= nyquist) {
        return Err(Error(format!(
            "cannot hold a sweep from {from_hz} to {to_hz} Hz; give frequencies that rise from \
             above 0 to at most {nyquist} Hz"
        )));
    } else if !(2.0..=super::MAX_FRAMES as f64).contains(&frames) {
        return Err(Error(format!("cannot hold a sweep of {seconds} s; give its true duration")));
    }
    let (waveform, mut samples) =
        (Waveform::Sweep { from_hz, to_hz, seconds }, vec![0.0; frames as usize]);
    Signal::new(waveform, rate, None, Random::new(0)).fill(&mut samples);
    Ok(samples)
}

//! `pinna analyze`.

use std::path::PathBuf;

use pinna_datasets::{AtomicFile, check_outputs};
use pinna_offline::analysis::{Excitation, Job, Layout, Options, Resolution};

use crate::terminal::{self, Watch};

/// Measure the room-acoustic parameters of ISO 3382 in impulse responses
///
/// For every channel and band: EDT, T20, T30, C50, C80, D50 and Ts. A value that the data cannot
/// support is left out, with the reason. If a file fails, the others are still measured, and the
/// exit status is 1.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinna analyze hall.wav --report hall.html
  pinna analyze seats/*.wav --thirds --csv > seats.csv
  pinna analyze dummy_head.wav --binaural --json
  pinna analyze recording.wav --sweep played.wav --save-response hall.wav")]
pub struct Args {
    /// Impulse responses, or recordings of a sweep: WAV, FLAC, AIFF, MP3, Vorbis or Opus
    #[arg(required = true, value_name = "RESPONSE.wav")]
    files: Vec<PathBuf>,
    /// Use third octaves, not octaves
    #[arg(long)]
    thirds: bool,
    /// The channels are left and right ears: add the IACC
    #[arg(long, conflicts_with = "ambix")]
    binaural: bool,
    /// The channels are AmbiX (ACN, SN3D) with the source ahead: add the lateral fraction
    #[arg(long)]
    ambix: bool,
    /// Free field at 1 m would be a unit impulse, as in pinna's renders: add the strength G
    #[arg(long)]
    strength: bool,
    /// The files are recordings of the exponential sweep in this file
    #[arg(long, value_name = "PLAYED.wav", group = "played", help_heading = "Sweeps")]
    sweep: Option<PathBuf>,
    /// The files are recordings of a scene's `sweep` signal of this duration
    #[arg(long, value_name = "S", group = "played", help_heading = "Sweeps")]
    sweep_seconds: Option<f64>,
    /// That signal's first frequency [default: 20]
    #[arg(
        long,
        value_name = "HZ",
        requires = "sweep_seconds",
        conflicts_with = "sweep",
        help_heading = "Sweeps"
    )]
    sweep_from: Option<f64>,
    /// That signal's last frequency [default: 20000, or 0.46 of the rate if that is lower]
    #[arg(
        long,
        value_name = "HZ",
        requires = "sweep_seconds",
        conflicts_with = "sweep",
        help_heading = "Sweeps"
    )]
    sweep_to: Option<f64>,
    /// Also write the response that one recording gives
    #[arg(long, value_name = "OUT.wav", requires = "played", help_heading = "Sweeps")]
    save_response: Option<PathBuf>,
    /// Print JSON: an object for one file, and a list of them for several
    #[arg(long, conflicts_with = "csv", help_heading = "Output")]
    json: bool,
    /// Print CSV: a row for each file, channel and band
    #[arg(long, help_heading = "Output")]
    csv: bool,
    /// Also write a page with the responses, their decay curves and the parameters
    #[arg(long, value_name = "FILE.html", help_heading = "Output")]
    report: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let options = Options {
        resolution: if args.thirds { Resolution::Thirds } else { Resolution::Octaves },
        layout: match (args.binaural, args.ambix) {
            (true, _) => Layout::Binaural,
            (_, true) => Layout::Ambix,
            _ => Layout::Separate,
        },
        strength: args.strength,
        excited_hz: None,
    };
    let (from_hz, to_hz) = (args.sweep_from, args.sweep_to);
    let signal = args.sweep_seconds.map(|seconds| Excitation::Sweep { from_hz, to_hz, seconds });
    let sweep = args.sweep.map(Excitation::File).or(signal);
    let job = Job { files: args.files, options, sweep, response: args.save_response };
    check_outputs(job.response.iter().chain(&args.report), job.inputs())?;
    let watch = Watch::start("analyzing")?;
    let report = args.report.map(AtomicFile::create).transpose()?;
    let survey = job.run::<anyhow::Error>(&watch)?;
    drop(watch);

    let failures: Vec<_> = survey.failures().map(ToString::to_string).collect();
    let any_measured = failures.len() < job.files.len();
    if args.json && job.files.len() > 1 {
        terminal::print_json(&survey.json())?;
    } else if args.json && any_measured {
        terminal::print_json(&survey.json()[0])?;
    } else if any_measured {
        terminal::print(if args.csv { survey.csv() } else { survey.to_string() })?;
    }
    if let Some(mut report) = report.filter(|_| any_measured) {
        report.write_all(survey.page().html().as_bytes())?;
        report.commit()?;
    }
    anyhow::ensure!(failures.is_empty(), failures.join("\nerror: "));
    Ok(())
}

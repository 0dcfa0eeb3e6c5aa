//! `pinna convolve`.

use std::io::Write;
use std::path::PathBuf;

use pinna_datasets::SampleFormat;
use pinna_offline::convolve::{self, Job, Routing};
use pinna_offline::driver::Summary;
use pinna_scene::backend::{Backend, Pace};

use crate::flags::BackendFlags;
use crate::terminal::{self, Watch};

/// Convolve an audio file with a file of filters
///
/// The result has the full length, frames + taps - 1, and is not normalised. A mono input goes
/// through every filter, a mono filter serves every channel, and equal counts pair up. Filters at
/// another rate are resampled to the input's, keeping their gain and delay.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinna convolve dry.wav hall.wav -o wet.wav
  pinna convolve ambix.wav decoder.wav --matrix -o binaural.wav")]
pub struct Args {
    /// The signal: WAV, FLAC, AIFF, MP3 or Vorbis, of any length
    input: PathBuf,
    /// An audio file with an impulse response in each channel
    filters: PathBuf,
    /// Mix every input into every output: filter channel `out * inputs + in` leads from `in` to `out`
    #[arg(long)]
    matrix: bool,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    backend: BackendFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let backend = Backend::new(args.backend.settings(Pace::Offline))?;
    let job = Job {
        input: &args.input,
        filters: &args.filters,
        routing: if args.matrix { Routing::Matrix } else { Routing::Paired },
        output: &args.output.output,
        format: args.output.format(),
    };
    let summary = convolve::files(job, &backend, &Watch::start("convolving")?)?;
    args.output.report(&summary)
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatFlag {
    /// 32-bit float, which never clips
    #[value(aliases = ["f32", "float32", "32"])]
    Float,
    /// 24-bit integers, dithered
    #[value(aliases = ["pcm24", "24"])]
    Int24,
    /// 16-bit integers, dithered
    #[value(aliases = ["pcm16", "16"])]
    Int16,
}

// The flags of every command that writes audio.
#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// The WAV file to write; it appears only when it is complete
    #[arg(short, long, value_name = "OUT.wav")]
    pub output: PathBuf,
    /// How samples are stored
    #[arg(long, value_enum, default_value = "float", ignore_case = true)]
    format: FormatFlag,
    /// Print the summary as JSON on standard output
    #[arg(long)]
    pub json: bool,
}

impl OutputFlags {
    pub fn format(&self) -> SampleFormat {
        match self.format {
            FormatFlag::Float => SampleFormat::Float,
            FormatFlag::Int24 => SampleFormat::Int24,
            FormatFlag::Int16 => SampleFormat::Int16,
        }
    }

    /// The closing line goes to standard error, so that the audio may go to `/dev/stdout`.
    pub fn report(&self, summary: &Summary) -> anyhow::Result<()> {
        if self.json {
            return terminal::print_json(summary);
        }
        // The file is written, whether or not anyone is left to be told.
        writeln!(std::io::stderr(), "{summary}").ok();
        Ok(())
    }
}

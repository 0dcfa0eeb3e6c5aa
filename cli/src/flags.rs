//! Flags that several commands share.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use pinna_datasets::SampleFormat;
use pinna_offline::driver::Summary;
use pinna_scene::backend::{Choice, Pace, Settings};

use crate::terminal;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum BackendFlag {
    /// A hardware GPU for work where that is faster, and otherwise the CPU
    Auto,
    /// The CPU
    Cpu,
    /// Any GPU adapter, a software one too
    Gpu,
}

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Back end")]
pub struct BackendFlags {
    /// Where convolutions run
    #[arg(long, value_enum, default_value = "auto", ignore_case = true)]
    pub backend: BackendFlag,
    /// Threads to use; they never change the samples [default: one for each core]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    pub threads: Option<usize>,
    /// Run the real-time code in blocks of this size, 1 to 8192 [default: whatever is fastest]
    #[arg(long, value_name = "FRAMES", value_parser = RangedU64ValueParser::<usize>::new().range(1..=Settings::MAX_BLOCK as u64))]
    pub block: Option<usize>,
    /// How many blocks the GPU runs ahead, 1 to 32 [default: from its round trip]
    #[arg(long, value_name = "BLOCKS", value_parser = RangedU64ValueParser::<usize>::new().range(1..=32))]
    pub lookahead: Option<usize>,
}

impl BackendFlags {
    pub fn settings(self, pace: Pace) -> Settings {
        let choice = match self.backend {
            BackendFlag::Auto => Choice::Auto,
            BackendFlag::Cpu => Choice::Cpu,
            BackendFlag::Gpu => Choice::Gpu,
        };
        let threads = self.threads.and_then(NonZeroUsize::new);
        Settings { choice, pace, threads, block: self.block, lookahead: self.lookahead }
    }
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
    /// How samples are stored [default: float]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<FormatFlag>,
    /// Print the summary as JSON on standard output
    #[arg(long)]
    pub json: bool,
}

impl OutputFlags {
    pub fn format(&self) -> SampleFormat {
        self.format_or(SampleFormat::Float)
    }

    pub fn format_or(&self, usual: SampleFormat) -> SampleFormat {
        match self.format {
            None => usual,
            Some(FormatFlag::Float) => SampleFormat::Float,
            Some(FormatFlag::Int24) => SampleFormat::Int24,
            Some(FormatFlag::Int16) => SampleFormat::Int16,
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

//! `pinna inspect`.

use std::path::PathBuf;

use crate::terminal::{self, Watch};

/// Describe an audio or SOFA file
///
/// For audio: its format, length and levels. For SOFA: its convention, dimensions and licence, and
/// either how it covers the sphere as a head or why it cannot serve as one.
#[derive(clap::Args)]
pub struct Args {
    /// A SOFA, WAV, FLAC, AIFF, MP3 or Vorbis file
    file: PathBuf,
    /// Print the description as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let description = pinna_offline::inspect::describe(&args.file, &Watch::start("reading")?)?;
    if args.json { terminal::print_json(&description) } else { terminal::print(description) }
}

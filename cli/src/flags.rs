//! Flags that several commands share.

use std::num::NonZeroUsize;

use clap::builder::RangedU64ValueParser;
use pinna_scene::backend::{Choice, Pace, Settings};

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
    #[arg(long, value_name = "FRAMES", value_parser = RangedU64ValueParser::<usize>::new().range(1..=8192))]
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

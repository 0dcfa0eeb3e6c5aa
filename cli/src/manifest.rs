//! Writing a manifest beside one result, and running a scene as its manifest says.

use std::io::Write;
use std::path::PathBuf;

use pinna_datasets::{SampleFormat, check_outputs};
use pinna_offline::driver::Summary;
use pinna_offline::manifest::{Pending, verdict};
use pinna_offline::stems;
use pinna_scene::Scene;
use pinna_scene::backend::{Pace, Settings};
use pinna_scene::manifest::{Make, Manifest};

use crate::flags::{BackendFlags, OutputFlags};

// The files that `render` and `rir` can write beside their result.
#[derive(clap::Args)]
pub struct Extras {
    /// Also write OUT.direct.wav, OUT.early.wav and OUT.late.wav, which add up to it
    #[arg(long, help_heading = "Output")]
    stems: bool,
    /// Also write the resolved scene, the version, the back end and the files' hashes; given as
    /// the scene, that file reproduces the result
    #[arg(long, value_name = "FILE.toml", help_heading = "Output")]
    manifest: Option<PathBuf>,
}

/// How a scene is run: by the flags, and where they are silent, by the manifest that it came from.
pub struct Run<'a> {
    pub settings: Settings,
    pub format: SampleFormat,
    pub stems: bool,
    scene: &'a Scene,
    make: Make,
    pending: Option<Pending>,
}

impl Extras {
    /// Refuses, before any work, outputs that would replace the scene's files or each other.
    pub fn start<'a>(
        &self,
        make: Make,
        scene: &'a Scene,
        output: &OutputFlags,
        report: Option<&PathBuf>,
        backend: BackendFlags,
    ) -> anyhow::Result<Run<'a>> {
        let old = scene.manifest.clone().unwrap_or_default();
        let stems = self.stems || old.stems;
        let sounds = stems::paths(&output.output, stems);
        check_outputs(sounds.iter().chain(report).chain(&self.manifest), scene.files())?;
        let settings = old.settings(backend.settings(Pace::Offline));
        let pending =
            self.manifest.as_ref().map(|path| Pending::create(path, scene, &output.output));
        let format = output.format_or(old.format.samples());
        Ok(Run { settings, format, stems, scene, make, pending: pending.transpose()? })
    }
}

impl Run<'_> {
    /// Writes any manifest, and says whether an earlier result was reproduced.
    pub fn finish(self, summary: &Summary, source: Option<String>) -> anyhow::Result<()> {
        let Self { settings, format, stems, scene, make, pending } = self;
        let old = scene.manifest.as_ref().filter(|old| old.make == make);
        if let Some(line) = old.and_then(|old| verdict(old, summary)) {
            writeln!(std::io::stderr(), "{line}").ok();
        }
        let format = format.into();
        let manifest = Manifest { make, source, format, stems, ..Manifest::new(settings) };
        Ok(pending.map_or(Ok(()), |pending| pending.finish(scene, manifest, summary))?)
    }
}

//! `pinna rir`.

use std::path::PathBuf;

use pinna_datasets::{AtomicFile, check_output};
use pinna_offline::rir::{self, Request};
use pinna_scene::Scene;
use pinna_scene::backend::Backend;
use pinna_scene::manifest::Make;

use crate::flags::{BackendFlags, OutputFlags};
use crate::manifest::Extras;
use crate::terminal::Watch;

/// Write the impulse response from one source to a scene's output
///
/// Everything stands as at time 0, and the source needs no file. A name that ends in .sofa gives a
/// SOFA file.
#[derive(clap::Args)]
#[command(after_help = "A scene with a room is, for example:
  [room]
  size = [6, 5, 3]        # or mesh = \"hall.obj\"
  rt60 = 0.5              # or absorption = 0.2

  [listener]
  position = [4, 2, 1.2]

  [[source]]
  position = [2, 3, 1.5]

Examples:
  pinna rir room.toml -o room.wav --report room.html
  pinna rir hall.toml -o hall.sofa --source violin --stems")]
pub struct Args {
    /// The scene; the files that it names are relative to it
    #[arg(value_name = "SCENE.toml")]
    scene: PathBuf,
    /// The name of the source [default: the first]
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    #[command(flatten)]
    output: OutputFlags,
    /// Also write a page with the room, the echogram and the parameters
    #[arg(long, value_name = "FILE.html", help_heading = "Output")]
    report: Option<PathBuf>,
    #[command(flatten)]
    extras: Extras,
    #[command(flatten)]
    backend: BackendFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let scene = Scene::load(&args.scene)?;
    let report = args.report.as_ref();
    let run = args.extras.start(Make::Rir, &scene, &args.output, report, args.backend)?;
    let recorded = scene.manifest.clone().unwrap_or_default();
    let (source, backend) = (args.source.or(recorded.source), Backend::new(run.settings)?);
    let request = Request { source: source.as_deref(), stems: run.stems };
    let watch = Watch::start("tracing")?;
    let mut report = report.map(AtomicFile::create).transpose()?;
    let response = rir::in_memory(&scene, request, &backend, &watch)?;
    drop(watch);
    if let Some(report) = &mut report {
        check_output(report.path(), &response.inputs)?;
        report.write_all(response.page().html().as_bytes())?;
    }
    let summary = response.write(&args.output.output, run.format, &backend)?;
    report.map_or(Ok(()), AtomicFile::commit)?;
    args.output.report(&summary)?;
    run.finish(&summary, source)
}

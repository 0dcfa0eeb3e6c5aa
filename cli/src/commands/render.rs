//! `pinna render`.

use std::path::PathBuf;

use pinna_offline::render;
use pinna_scene::Scene;
use pinna_scene::backend::Backend;
use pinna_scene::manifest::Make;

use crate::flags::{BackendFlags, OutputFlags};
use crate::manifest::Extras;
use crate::terminal::Watch;

/// Render a scene to a WAV file
///
/// Frame 0 of the file is time 0 of the scene, and nothing is normalised. `pinna examples` gives
/// scenes to start from.
#[derive(clap::Args)]
#[command(after_help = "A scene is a TOML file, such as:
  [output]
  hrtf = \"head.sofa\"      # leave it out for the built-in MIT KEMAR

  [[source]]
  file = \"talker.wav\"
  position = [2, 1, 0]    # metres ahead, left and up

Examples:
  pinna render scene.toml -o scene.wav
  pinna render scene.toml -o scene.wav --format int24 --backend gpu")]
pub struct Args {
    /// The scene; the files that it names are relative to it
    #[arg(value_name = "SCENE.toml")]
    scene: PathBuf,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    extras: Extras,
    #[command(flatten)]
    backend: BackendFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let scene = Scene::load(&args.scene)?;
    let run = args.extras.start(Make::Render, &scene, &args.output, None, args.backend)?;
    let (path, backend) = (&args.output.output, Backend::new(run.settings)?);
    let summary =
        render::files(&scene, path, run.format, run.stems, &backend, &Watch::start("rendering")?)?;
    args.output.report(&summary)?;
    run.finish(&summary, None)
}

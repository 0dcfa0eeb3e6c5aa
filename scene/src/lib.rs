//! Scene files for pinna, compiled to its graph.
//!
//! ```
//! use pinna_scene::{Scene, backend::Backend};
//!
//! let scene = Scene::parse("[[source]]\nsignal = 'pink'\nposition = [2, 1, 0]", "noise.toml")?;
//! let mut compiled = scene.compile(&Backend::new(Default::default())?)?;
//! let mut ears = pinna_dsp::Buffer::new(2, 4_800);
//! compiled.renderer.process(ears.block_mut());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod assets;
#[cfg(feature = "authoring")]
pub mod authoring;
pub mod backend;
mod blocking;
mod compile;
pub mod decoders;
mod error;
pub mod experiment;
mod files;
mod follow;
mod gain;
pub mod head;
pub mod manifest;
pub mod memo;
mod mixing;
mod motion;
mod output;
mod procedural;
mod response;
mod room;
mod scene;
mod schema;
mod sound;
mod source;
mod text;
pub mod tracker;
mod value;

pub use blocking::{Obstacle, Portal, Space, Swing, Zone};
pub use compile::Compiled;
pub use error::SceneError;
pub use mixing::{
    AuxSend, Bus, Effect, EffectKind, Formula, MatrixKind, Reverb, ReverbKind, ReverbRoom,
    StructureKind,
};
pub use motion::{Key, Listener};
pub use output::{Output, OutputKind, Panning, Speakers};
pub use procedural::{Impact, ImpactMode, MaterialKind, Wind};
pub use response::Stem;
pub use room::{
    Acoustics, Fit, Object, Outline, Part, Room, Sounding, SourceSounding, Surface, SurfaceValues,
};
pub use scene::{Air, Scene};
pub use sound::SignalKind;
pub use source::{Change, FalloffKind, Source};
pub use value::Numbers;

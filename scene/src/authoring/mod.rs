//! What an editor needs beside its window: a scene's file as it is edited, a player that follows
//! each edit, and the lines to draw. It needs the feature `authoring`.
//!
//! ```
//! use pinna_scene::authoring::{Address, Document};
//!
//! let mut document = Document::new("[[source]]\ngain_db = -3  # too loud\n", "a.toml");
//! document.apply(&[Address::from("source").at(0).join("gain_db").set(-9)])?;
//! assert_eq!(document.text(), "[[source]]\ngain_db = -9  # too loud\n");
//! # Ok::<(), pinna_scene::SceneError>(())
//! ```

mod address;
mod conductor;
mod document;
mod inputs;
mod item;
mod listening;
mod player;
mod rewrite;
mod sink;
mod sketch;
mod take;

pub use address::{Address, Edit};
pub use document::{Disk, Document};
pub use item::{Item, Placed};
pub use listening::Listening;
pub use player::{Player, Status};
pub use sink::{BLOCK, Open, Sink};
pub use sketch::{Decay, Reflection, Sketch};

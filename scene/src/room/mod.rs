//! The `[room]` table, the geometry that it describes, and how sources are heard in it.

mod acoustics;
mod course;
mod follow;
mod geometry;
mod hall;
mod materials;
mod outline;
mod staging;
mod table;
#[cfg(test)]
mod table_tests;

pub use acoustics::{Acoustics, Fit};
pub use geometry::Part;
pub(crate) use geometry::load_apart;
pub use outline::Outline;
pub(crate) use staging::Staging;
pub use staging::{Sounding, SourceSounding};
pub use table::{Object, Room, Surface, SurfaceValues};

use crate::{Scene, SceneError};

impl Scene {
    /// The shell of its room and then each object, with their materials; none without a room.
    pub fn room_parts(&self) -> Result<Vec<Part>, SceneError> {
        let Some(room) = &self.room else { return Ok(Vec::new()) };
        geometry::load(room, &|name| self.folder.join(name)).map_err(|error| self.locate(error))
    }
}

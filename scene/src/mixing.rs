//! Buses, effects and the reverb.

use std::collections::HashMap;

use pinna_engine::{BusId, Mixer};

use crate::SceneError;
use crate::compile::Context;

/// The number of buses that a scene needs, the master and the output among them.
pub fn bus_count(_context: &Context<'_>) -> usize {
    2
}

/// Adds the scene's buses and effects, and returns the buses that sources may name.
pub fn build(
    _context: &Context<'_>,
    _mixer: &mut Mixer,
) -> Result<HashMap<String, BusId>, SceneError> {
    Ok(HashMap::from([("master".to_owned(), BusId::MASTER)]))
}

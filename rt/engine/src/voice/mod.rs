//! A voice is one signal, read along many paths.
//!
//! [`Player`] is the renderer's record of one generation of a voice. It holds what was emitted and
//! where from, and a [`Lane`] for each reading of it.

mod emission;
mod flight;
mod generated;
mod lane;
mod layout;
mod play;
mod player;
mod presence;
mod rehearsal;
mod reroute;
mod signal;
mod survey;
mod world;

pub use emission::{Change, Edit, Emission, Ramp};
pub use lane::{COLOUR_CASCADES, Lane};

pub use generated::{Failure, RingSize, Rings};
pub use play::{
    Falloff, Path, Placement, Play, Point, check_gain, check_gains, check_pan, check_pitch,
};
pub use player::{Player, Remote, longest_delay};
pub use presence::FADE_CELLS;
pub use rehearsal::{FADE_SECONDS, Rehearsal};
pub use reroute::Reroute;
pub use signal::{Signal, Sound, View};
pub use survey::{Hearing, SWEEP};
pub use world::{Pose, World};

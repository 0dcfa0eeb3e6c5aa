//! Running a back end on a worker thread, ahead of the audio.

mod monitor;

pub use monitor::{Monitor, State};

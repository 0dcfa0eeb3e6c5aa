//! How long work tells its caller how far it is, and learns that it should stop.

/// The caller asked the work to stop. Nothing was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("interrupted; no file was written")]
pub struct Cancelled;

/// Watches long work.
pub trait Progress: Sync {
    /// Called several times a second with the share done, from 0 to 1.
    fn advance(&self, share: f64) -> Result<(), Cancelled>;
}

/// Lets the work run to its end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unwatched;

impl Progress for Unwatched {
    fn advance(&self, _share: f64) -> Result<(), Cancelled> {
        Ok(())
    }
}

//! Why a device cannot be used.

/// Why a device cannot be used. `device` is how it displays.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages describe the fields")]
pub enum Error {
    /// This is Linux, and the feature `device` is off.
    #[error(
        "this build has no sound-device support; install pkg-config and ALSA's headers \
         (libasound2-dev on Debian and Ubuntu, alsa-lib-devel on Fedora), and build again with \
         `--features device`"
    )]
    NotBuilt,
    /// No host or device answers to a name, or several do.
    #[error("{0}")]
    NotFound(String),
    /// A list of channels makes no sense.
    #[error("{0}")]
    Routing(String),
    /// The system would not open the device.
    #[error("{device} cannot be opened: {why}")]
    Unavailable { device: String, why: String },
    /// The device does not run at the engine's rate.
    #[error("{device} does not run at {wanted} Hz, only at {offered} Hz")]
    SampleRate { device: String, wanted: u32, offered: String },
    /// The device has too few channels.
    #[error("{wanted} channels are needed, but {device} has only {most} at this rate")]
    Channels { device: String, wanted: usize, most: usize },
    /// The device vanished, failed or stopped calling back.
    #[error("{device} was lost: {why}")]
    Lost { device: String, why: String },
    /// A node of the graph failed; [`Renderer::fault`](pinna_engine::Renderer::fault) says why.
    #[error("a node of the graph failed")]
    Fault,
}

//! The sound-device driver of pinna: plays a [`Renderer`](pinna_engine::Renderer), and takes live
//! input as a source.
//!
//! On Linux it needs the feature `device`. Without it the API is the same, and looking for a device
//! gives [`Error::NotBuilt`].
//!
//! ```no_run
//! use pinna_device::{Device, Direction, Playback, Programme};
//! use pinna_engine::{Config, Output};
//!
//! let (controller, renderer) = pinna_engine::build(Config::new(48_000), Output::ambisonics(1))?;
//! let device = Device::find(Direction::Output, None, None)?;
//! let programme = Programme { frames: Some(48_000), ..Programme::new(renderer) };
//! let playback = Playback::open(&device, programme, 512)?;
//! playback.start()?;
//! while !playback.status().is_finished {
//!     playback.check()?;
//!     controller.poll();
//!     std::thread::sleep(std::time::Duration::from_millis(10));
//! }
//! let renderer = playback.stop()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![cfg_attr(
    all(target_os = "linux", not(feature = "device")),
    allow(dead_code, reason = "with no host, only the tests run the callbacks")
)]

mod device;
mod error;
mod feed;
mod format;
mod health;
mod host;
mod input;
mod playback;

pub use device::{Device, Direction, hosts};
pub use error::Error;
pub use feed::Programme;
pub use format::{Encoding, Format, Offer, Offers};
pub use input::{Capture, InputStatus, LiveInput};
pub use playback::{Playback, Status};

//! The only code that knows the system's audio interface, and its stand-in for builds without one.

#[cfg(all(target_os = "linux", not(feature = "device")))]
mod absent;
#[cfg(any(not(target_os = "linux"), feature = "device"))]
mod system;

#[cfg(all(target_os = "linux", not(feature = "device")))]
pub use absent::*;
#[cfg(any(not(target_os = "linux"), feature = "device"))]
pub use system::*;

//! The wgpu accelerator of pinna: the convolution seam on a GPU. No wgpu type leaves this crate.
//!
//! A convolver built here blocks on the device, so live audio reaches it through
//! [`pinna_dsp::convolve::lookahead`].

mod convolve;
mod gpu;
mod kernels;
mod measure;
pub mod testing;

pub use convolve::Options;
pub use gpu::{Gpu, Limits, OpenError};

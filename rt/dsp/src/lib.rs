//! Signal processing for pinna: SIMD kernels, filters, resampling and convolution.
//!
//! Designs are made in `f64` and signals are planar `f32`. Nothing here opens a file.

pub mod buffer;
pub mod convolve;
pub mod executor;
pub mod random;
pub mod resample;
pub mod simd;
pub mod units;

pub use buffer::{Block, BlockMut, Buffer};
pub use executor::Executor;

//! Signal processing for pinna: SIMD kernels, filters, resampling and convolution.
//!
//! Designs are made in `f64` and signals are planar `f32`. Nothing here opens a file.

pub mod bands;
pub mod buffer;
pub mod convolve;
pub mod executor;
pub mod lanes;
pub mod node;
pub mod parameter;
pub mod random;
pub mod resample;
pub mod section;
pub mod signal;
pub mod simd;
pub mod tape;
pub mod units;

pub use bands::Bands;
pub use buffer::{Block, BlockMut, Buffer};
pub use executor::Executor;
pub use node::{Fault, Node};
pub use parameter::Parameter;

//! Signal processing for pinna: SIMD kernels, filters, resampling and convolution.
//!
//! Designs are made in `f64` and signals are planar `f32`. Nothing here opens a file.

pub mod bands;
pub mod buffer;
pub mod convolve;
pub mod effect;
pub mod executor;
pub mod filter;
pub mod impulse;
pub mod lanes;
pub mod memo;
pub mod node;
pub mod parameter;
pub mod procedural;
pub mod random;
pub mod resample;
pub mod reverb;
pub mod section;
pub mod setting;
pub mod signal;
pub mod simd;
pub mod tape;
pub mod units;
pub mod vector;

pub use bands::Bands;
pub use buffer::{Block, BlockMut, Buffer};
pub use executor::Executor;
pub use node::{Fault, Node};
pub use parameter::Parameter;

//! The convolution seam: a streaming matrix of filters with sparse routes.
//!
//! Batch FIR is the diagonal, per-source HRTF is N x 2, an ambisonic decode is (order + 1)^2 x 2.
//! Every back end implements [`Convolver`], and is built from [`Filters`] together with the
//! [`Updater`] that replaces them.

pub mod cpu;
mod filters;
pub mod lookahead;
mod seam;

pub use filters::{Filters, Route, Shape};
pub use seam::{Convolution, ConvolveError, Convolver, Fade, Updater};

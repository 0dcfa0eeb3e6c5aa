//! What the tests of nodes share.

use std::f64::consts::TAU;

use rustfft::num_complex::Complex64;

use super::cells;
use crate::{Buffer, Node};

/// Runs a node in blocks of one size, and checks that it neither allocates nor frees.
pub fn run(node: &mut dyn Node, input: &Buffer, block: usize) -> Buffer {
    let mut output = Buffer::new(node.outputs(), input.frames());
    output.samples_mut().fill(f32::NAN);
    let counts = allocation_counter::measure(|| {
        for span in cells(input.frames(), block) {
            node.process(input.slice(span.clone()), output.slice_mut(span)).unwrap();
        }
    });
    assert_eq!((counts.count_total, counts.count_current), (0, 0));
    output
}

/// A unit sample on each channel.
pub fn click(channels: usize, frames: usize) -> Buffer {
    let samples = (0..channels * frames).map(|n| f32::from(n % frames == 0));
    Buffer::from_planar(channels, samples.collect())
}

/// The Fourier transform at a frequency in cycles a frame.
pub fn transform(samples: &[f32], frequency: f64) -> Complex64 {
    let (turn, terms) = (Complex64::cis(-TAU * frequency), samples.iter().rev());
    terms.fold(Complex64::default(), |sum, &x| sum * turn + f64::from(x))
}

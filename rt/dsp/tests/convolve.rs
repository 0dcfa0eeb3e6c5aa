//! The CPU convolver against float64.

use pinna_dsp::Buffer;
use pinna_dsp::convolve::Filters;
use pinna_dsp::convolve::cpu::{Options, build, error_db, reference};
use pinna_dsp::random::Random;

#[test]
fn a_matrix_matches_float64() {
    let mut random = Random::new(1);
    let filters = Filters::matrix(3, Buffer::from_planar(6, random.noise(6 * 700))).unwrap();
    let input = Buffer::from_planar(3, random.noise(3 * 3000));
    let options = Options { block: Some(100), ..Options::default() };
    let mut convolver = build(&filters, &options).unwrap().convolver;
    let mut output = Buffer::new(2, 3000);
    for at in (0..3000).step_by(100) {
        convolver.process(input.slice(at..at + 100), output.slice_mut(at..at + 100)).unwrap();
    }
    assert!(error_db(output.block(), &reference(&filters, input.block(), 3000)) < -125.0);
}

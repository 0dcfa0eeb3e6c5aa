//! Convolution in float64: the oracle that every back end's error is measured against.

use realfft::RealFftPlanner;
use rustfft::num_complex::Complex64;

use crate::Block;
use crate::convolve::Filters;
use crate::units::power_to_db;

/// The first `frames` frames of each output, with silence after the end of `input`.
///
/// It takes one float64 transform of each whole signal, and shares no code with the back ends.
pub fn reference(filters: &Filters, input: Block<'_>, frames: usize) -> Vec<Vec<f64>> {
    let (heard, taps) = (input.frames().min(frames), filters.taps().min(frames));
    let size = (heard + taps).next_power_of_two().max(2);
    let mut planner = RealFftPlanner::new();
    let (forward, inverse) = (planner.plan_fft_forward(size), planner.plan_fft_inverse(size));
    let (mut signal, mut scratch) = (forward.make_input_vec(), forward.make_scratch_vec());
    let mut transform = |samples: &[f32], spectrum: &mut [Complex64]| {
        signal.fill(0.0);
        signal.iter_mut().zip(samples).for_each(|(to, &from)| *to = f64::from(from));
        forward.process_with_scratch(&mut signal, spectrum, &mut scratch).expect("sizes match");
    };
    let mut inputs = vec![forward.make_output_vec(); input.channels()];
    for (spectrum, channel) in inputs.iter_mut().zip(input.iter()) {
        transform(&channel[..heard], spectrum);
    }
    let mut filter = forward.make_output_vec();
    let mut outputs = vec![vec![0.0; frames]; filters.outputs()];
    for routes in filters.routes().chunk_by(|a, b| a.output == b.output) {
        let mut sum = forward.make_output_vec();
        for route in routes {
            transform(&route.taps()[..route.taps().len().min(taps)], &mut filter);
            for ((sum, x), h) in sum.iter_mut().zip(&inputs[route.input]).zip(&filter) {
                *sum += x * h;
            }
        }
        let mut result = inverse.make_output_vec();
        inverse.process(&mut sum, &mut result).expect("the spectrum is that of a real signal");
        for (to, from) in outputs[routes[0].output].iter_mut().zip(result) {
            *to = from / size as f64;
        }
    }
    outputs
}

/// The power of the difference between `output` and `exact` over the power of `exact`, in dB.
///
/// # Panics
/// If their shapes differ.
pub fn error_db(output: Block<'_>, exact: &[impl AsRef<[f64]>]) -> f64 {
    assert_eq!(output.channels(), exact.len());
    let (mut error, mut power) = (0.0, 0.0);
    for (output, exact) in output.iter().zip(exact.iter().map(AsRef::as_ref)) {
        assert_eq!(output.len(), exact.len());
        for (&got, want) in output.iter().zip(exact) {
            error += (f64::from(got) - want).powi(2);
            power += want * want;
        }
    }
    power_to_db(if error == 0.0 { 0.0 } else { error / power })
}

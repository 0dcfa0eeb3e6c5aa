//! The convolver's kernels, each through a plan in which it does nearly all the work, and the
//! resampler.

use criterion::{Criterion, Throughput};
use pinna_benches::{Call, noise};
use pinna_dsp::convolve::Filters;
use pinna_dsp::convolve::cpu::{self, Method};
use pinna_dsp::resample::Resampler;

fn call(filters: &Filters, method: Method, block: usize) -> Call {
    let options = cpu::Options { block: Some(block), method, ..Default::default() };
    Call::new(cpu::build(filters, &options).unwrap().convolver, Some(block))
}

/// One partition: a transform each way, and one product. An element is a bin.
fn transform(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("transform");
    for bins in [32, 128, 1024, 3072, 16_384, 131_072] {
        let mut call = call(&Filters::paired(1, noise(1, bins)).unwrap(), Method::Uniform, bins);
        group.throughput(Throughput::Elements(2 * bins as u64));
        group.bench_function(bins.to_string(), |bencher| bencher.iter(|| call.repeat(1)));
    }
}

/// Many partitions, from the core's cache out to memory. The bytes are those of the filters.
fn multiply(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("multiply");
    for kib in [512, 8192, 131_072] {
        for outputs in [1, 2, 4] {
            let filters = Filters::paired(1, noise(outputs, kib * 1024 / 8 / outputs)).unwrap();
            let mut call = call(&filters, Method::Uniform, 256);
            group.throughput(Throughput::Bytes(kib as u64 * 1024));
            let name = format!("{kib}KiB/{outputs}-outputs");
            group.bench_function(name, |bencher| bencher.iter(|| call.repeat(1)));
        }
    }
}

/// The direct form, with taps in lanes and with frames in lanes. An element is a multiply-add.
fn direct(criterion: &mut Criterion) {
    let filters = Filters::paired(1, noise(1, 1024)).unwrap();
    let mut group = criterion.benchmark_group("direct");
    for block in [1, 256] {
        let mut call = call(&filters, Method::Direct, block);
        group.throughput(Throughput::Elements(1024 * block as u64));
        group.bench_function(block.to_string(), |bencher| bencher.iter(|| call.repeat(1)));
    }
}

/// An element is a sample of output.
fn resample(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("resample");
    for from in [44_100, 96_000] {
        let (resampler, signal) = (Resampler::new(from, 48_000), noise(1, from as usize));
        group.throughput(Throughput::Elements(48_000));
        let name = format!("{from}-to-48000");
        group.bench_function(name, |bencher| bencher.iter(|| resampler.signal(signal.channel(0))));
    }
}

criterion::criterion_group! {
    name = benches;
    config = pinna_benches::criterion();
    targets = transform, multiply, direct, resample
}
criterion::criterion_main!(benches);

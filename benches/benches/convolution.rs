//! Every convolution path on the named workloads. An element is a frame, so 48 Kelem/s is real time.

use std::num::NonZeroUsize;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use pinna_benches::{Call, noise};
use pinna_dsp::convolve::cpu::{self, Method};
use pinna_dsp::convolve::{Convolution, Fade};
use pinna_offline::compare::{RATE, Workload};
use pinna_scene::backend::{Backend, Choice, Settings};

/// A multiple of every hop in the workloads' plans, so that each iteration does the same work.
const CYCLE: usize = 3 << 14;
/// A path is left out if an iteration is modelled to take one core more seconds than this.
const PATIENCE: f64 = 0.5;
/// The same for a software adapter, which is far slower than the model.
const SOFTWARE_PATIENCE: f64 = 0.005;

fn paths(criterion: &mut Criterion) {
    let methods = [Method::Planned, Method::Uniform, Method::Direct];
    for workload in Workload::named().filter(|workload| workload.name != "hall") {
        let (filters, block) = (workload.filters().unwrap(), workload.block);
        let mut group = criterion.benchmark_group(&workload.name);
        group.sampling_mode(SamplingMode::Flat).sample_size(10);
        for choice in [Choice::Cpu, Choice::Gpu] {
            let threads = Some(NonZeroUsize::MIN);
            let backend =
                match Backend::new(Settings { choice, threads, block, ..Default::default() }) {
                    Ok(backend) => backend,
                    Err(error) => {
                        eprintln!("SKIPPED {} on the GPU: {error}", workload.name);
                        continue;
                    }
                };
            let (name, patience) = match choice {
                Choice::Gpu if backend.gpu().unwrap().is_software() => {
                    ("software-gpu", SOFTWARE_PATIENCE)
                }
                Choice::Gpu => ("gpu", PATIENCE),
                _ => ("cpu", PATIENCE),
            };
            for method in methods {
                let options = cpu::Options { block, method, ..Default::default() };
                if cpu::estimate(&filters.shape(), &options) * CYCLE as f64 > patience {
                    continue;
                }
                let built = backend.convolution_by(method, &filters, RATE, None).unwrap();
                let mut call = Call::new(built.convolver, block);
                let calls = CYCLE.div_ceil(call.frames());
                group.throughput(Throughput::Elements((calls * call.frames()) as u64));
                let id = BenchmarkId::new(name, format!("{method:?}").to_lowercase());
                group.bench_function(id, |bencher| bencher.iter(|| call.repeat(calls)));
            }
        }
    }
}

/// Blocks that are no power of two, and very short ones.
fn blocks(criterion: &mut Criterion) {
    let filters = "reverb".parse::<Workload>().unwrap().filters().unwrap();
    let mut group = criterion.benchmark_group("reverb-by-block");
    for block in [1, 17, 64, 480, 1009, 8192] {
        let options = cpu::Options { block: Some(block), ..Default::default() };
        let mut call = Call::new(cpu::build(&filters, &options).unwrap().convolver, Some(block));
        let calls = CYCLE.div_ceil(block);
        group.throughput(Throughput::Elements((calls * block) as u64));
        group.bench_function(block.to_string(), |bencher| bencher.iter(|| call.repeat(calls)));
    }
}

/// Filters that never stop changing: preparing them, and rendering two sets.
fn replacement(criterion: &mut Criterion) {
    const BLOCK: usize = 128;
    const CALLS: usize = 8;
    let filters = pinna_dsp::convolve::Filters::matrix(64, noise(128, 256)).unwrap();
    let options = cpu::Options { block: Some(BLOCK), ..Default::default() };
    let Convolution { convolver, mut updater } = cpu::build(&filters, &options).unwrap();
    let mut call = Call::new(convolver, Some(BLOCK));
    let mut group = criterion.benchmark_group("replacement");
    group.throughput(Throughput::Elements((CALLS * BLOCK) as u64));
    group.bench_function("64x2x256", |bencher| {
        bencher.iter(|| {
            updater.replace(&filters, Fade { start: 0, frames: (CALLS * BLOCK) as u32 }).unwrap();
            call.repeat(CALLS);
        });
    });
}

criterion::criterion_group! {
    name = benches;
    config = pinna_benches::criterion();
    targets = paths, blocks, replacement
}
criterion::criterion_main!(benches);

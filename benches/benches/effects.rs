//! Filters, the limiter, reverbs and procedural sources on a third-order bus at 48 kHz, in blocks
//! of 256 frames. An element is a frame.
//!
//! `silent` times the moments after a click in which a tail without flushing would be subnormal.
//! It should cost no more than `loud`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput};
use pinna_benches::noise;
use pinna_dsp::convolve::cpu;
use pinna_dsp::effect::{Limiter, LimiterSettings};
use pinna_dsp::filter::{Filter, FilterSettings, Mode, Structure};
use pinna_dsp::procedural::{Impact, Material, Strike, Wind, WindSettings};
use pinna_dsp::random::Random;
use pinna_dsp::reverb::{ConvolutionReverb, Fdn, FdnSettings, Response, Reverb, Tail};
use pinna_dsp::{Bands, Buffer, Node};
use pinna_engine::{Config, DVec3, Receiver, ReverbEffect};

const RATE: u32 = 48_000;
const BLOCK: usize = 256;
/// Those of a third-order bus.
const CHANNELS: usize = 19;

/// Times a node on noise, and as its response to one block of noise falls for 15 declared tails:
/// over 1,000 dB, which is past the smallest `f32`.
fn measure(criterion: &mut Criterion, name: &str, mut node: impl Node) {
    let (loud, silent) = (noise(node.inputs(), BLOCK), Buffer::new(node.inputs(), BLOCK));
    let (mut output, period) = (Buffer::new(node.outputs(), BLOCK), 15 * node.tail() / BLOCK + 2);
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(BLOCK as u64));
    let mut block = 0;
    for (case, period) in [("loud", 1), ("silent", period)] {
        group.bench_function(case, |bencher| {
            bencher.iter(|| {
                block += 1;
                let input = if block % period == 0 { &loud } else { &silent };
                node.process(input.block(), output.block_mut()).expect("a block");
                black_box(&output);
            });
        });
    }
}

fn filters(criterion: &mut Criterion) {
    for (name, structure) in
        [("biquad", Structure::Biquad), ("state-variable", Structure::StateVariable)]
    {
        let settings = FilterSettings { structure, ..FilterSettings::new(Mode::Lowpass, 200.0) };
        measure(criterion, name, Filter::new(settings, CHANNELS, RATE).unwrap());
    }
    let settings = LimiterSettings { ceiling_db: -6.0, ..Default::default() };
    measure(criterion, "limiter", Limiter::new(settings, CHANNELS, RATE).unwrap());
}

fn reverbs(criterion: &mut Criterion) {
    let tail = Tail::new(Bands([2.2, 2.1, 2.0, 1.9, 1.7, 1.4, 1.1, 0.8]));
    let short = Tail::new(Bands::from_list(&[2.0, 1.8, 1.6]).unwrap());
    let fdn = |modulation| -> Box<dyn Reverb> {
        Box::new(Fdn::new(&tail, FdnSettings { modulation, ..Default::default() }, RATE).unwrap())
    };
    let options = cpu::Options { block: Some(BLOCK), ..Default::default() };
    let response = Response::synthesise(&tail, RATE).unwrap();
    let convolution = ConvolutionReverb::new(response, |filters| cpu::build(filters, &options));
    let array = (0..8).map(|index| DVec3::Y * 0.05 * f64::from(index)).collect();
    for (name, reverb, receiver) in [
        ("fdn", fdn(0.0), Receiver::Ambisonics(3)),
        (
            "fdn-three-bands",
            Box::new(Fdn::new(&short, FdnSettings::default(), RATE).unwrap()),
            Receiver::Ambisonics(3),
        ),
        ("fdn-modulated", fdn(0.5), Receiver::Ambisonics(3)),
        ("fdn-order-7", fdn(0.0), Receiver::Ambisonics(7)),
        ("fdn-8-microphones", fdn(0.0), Receiver::Microphones(array)),
        ("convolution", Box::new(convolution.unwrap()), Receiver::Ambisonics(3)),
    ] {
        let effect = ReverbEffect::new(reverb, None, &Config::new(RATE), &receiver);
        measure(criterion, name, effect.unwrap());
    }
}

/// The first second of a source.
fn source(criterion: &mut Criterion, name: &str, node: impl Node + Clone) {
    let (input, mut output) = (Buffer::new(0, RATE as usize), Buffer::new(1, RATE as usize));
    let mut second = || {
        let (mut node, start) = (node.clone(), Instant::now());
        node.process(input.block(), output.block_mut()).expect("a block");
        black_box(&output);
        start.elapsed()
    };
    let mut group = criterion.benchmark_group("source");
    group.throughput(Throughput::Elements(RATE.into()));
    group.bench_function(name, |bencher| {
        bencher.iter_custom(|count| (0..count).map(|_| second()).sum::<Duration>());
    });
}

fn sources(criterion: &mut Criterion) {
    let modes = Strike::new(Material::Metal).modes(RATE).unwrap();
    source(criterion, "impact", Impact::new(&modes, RATE).unwrap());
    source(criterion, "wind", Wind::new(WindSettings::default(), RATE, Random::new(1)).unwrap());
}

criterion::criterion_group! {
    name = benches;
    config = pinna_benches::criterion();
    targets = filters, reverbs, sources
}
criterion::criterion_main!(benches);

//! The whole graph on one core, in blocks of 256 frames. An element is a frame, so 48 Kelem/s is
//! real time.

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use pinna_datasets::builtin_head;
use pinna_dsp::convolve::{Filters, cpu};
use pinna_dsp::executor::Inline;
use pinna_dsp::node::ConvolverNode;
use pinna_dsp::random::Random;
use pinna_dsp::{Block, Buffer};
use pinna_engine::{At, Clip, Config, Controller, DVec3, Output, Play, Receiver, Renderer, Voice};
use pinna_spatial::decoder::{self, Method, Request};

const RATE: u32 = 48_000;
const BLOCK: usize = 256;
/// An iteration: one sweep of the ranking, and about one update of a game at 12 Hz.
const FRAMES: usize = 4_096;

/// Looping noises that orbit the listener at 2 to 20 m, through air and MagLS.
struct Orbits {
    controller: Controller,
    renderer: Renderer,
    voices: Vec<Voice>,
    output: Buffer,
}

impl Orbits {
    fn new(voices: usize, cap: Option<usize>, order: usize, pitch: f64) -> Self {
        let request = Request { method: Method::Magls, order, sample_rate: RATE, taps: None };
        let decoder = decoder::design(&builtin_head(), &request, &Inline).unwrap();
        let filters = Filters::matrix(decoder.filters.channels() / 2, decoder.filters).unwrap();
        let options = cpu::Options { block: Some(BLOCK), ..Default::default() };
        let node =
            ConvolverNode::new(cpu::build(&filters, &options).unwrap().convolver, decoder.lead);
        let output = Output::binaural(Receiver::Ambisonics(order), Box::new(node));
        let config = Config { quantum: BLOCK, voice_cap: cap, ..Config::new(RATE) };
        let (controller, renderer) = pinna_engine::build(config, output).unwrap();
        // Up to 256 different clips, so that they do not all fit in the cache.
        let mut random = Random::new(1);
        let mut clip = || Clip::new(Block::new(&random.noise(48_000), 1, 48_000), RATE).unwrap();
        let clips: Vec<_> = (0..voices.min(256)).map(|_| clip()).collect();
        let play = |index: usize| {
            let play = Play { looping: true, pitch, ..Play::at(orbit(index, voices, 0.0)) };
            controller.play(clips[index % clips.len()].clone(), play).unwrap()
        };
        let voices = (0..voices).map(play).collect();
        Self { controller, renderer, voices, output: Buffer::new(2, BLOCK) }
    }

    /// Moves the first `moving` voices on, and renders.
    fn step(&mut self, moving: usize) {
        let frame = self.controller.frame() + FRAMES as u64;
        for (index, voice) in self.voices.iter().enumerate().take(moving) {
            let position = orbit(index, self.voices.len(), frame as f64 / f64::from(RATE));
            voice.move_to(position, At::Frame(frame)).unwrap();
        }
        (0..FRAMES / BLOCK).for_each(|_| self.renderer.process(self.output.block_mut()));
        self.controller.poll();
    }
}

/// The motion of `peers/binaural_openal.c`.
fn orbit(index: usize, count: usize, time: f64) -> DVec3 {
    let (share, phase) = ((index as f64 + 0.5) / count as f64, 2.399_963 * index as f64);
    let radius = (2.0 + 18.0 * share) * (1.0 + 0.3 * (1.7 * time + phase).sin());
    let turning = if index.is_multiple_of(2) { 1.0 } else { -1.0 } * (0.5 + 1.5 * share);
    radius * pinna_spatial::sphere::unit(phase + turning * time, 0.6 * (3.0 * phase).sin())
}

fn graph(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("graph");
    group.sampling_mode(SamplingMode::Flat).sample_size(20);
    group.throughput(Throughput::Elements(FRAMES as u64));
    for (name, voices, cap, order, pitch, moving) in [
        ("order3", 1, None, 3, 1.0, 1),
        ("order3", 256, None, 3, 1.0, 256),
        ("order1", 256, None, 1, 1.0, 256),
        ("order7", 256, None, 7, 1.0, 256),
        ("pitch2", 256, None, 3, 2.0, 256),
        ("cap256", 10_000, Some(256), 3, 1.0, 256),
        ("cap256-all-moving", 10_000, Some(256), 3, 1.0, 10_000),
        ("virtual", 10_000, Some(0), 3, 1.0, 0),
    ] {
        let mut orbits = None;
        group.bench_function(BenchmarkId::new(name, voices), |bencher| {
            let orbits = orbits.get_or_insert_with(|| Orbits::new(voices, cap, order, pitch));
            bencher.iter(|| orbits.step(moving));
        });
    }
    group.finish();
}

criterion::criterion_group! {
    name = benches;
    config = pinna_benches::criterion();
    targets = graph
}
criterion::criterion_main!(benches);

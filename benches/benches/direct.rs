//! The `direct` decoder on the built-in head: its design, and many moving sources through it.

use std::num::NonZeroUsize;

use criterion::{Criterion, Throughput};
use pinna_dsp::Buffer;
use pinna_scene::backend::{Backend, Choice, Settings};
use pinna_scene::{Compiled, Scene};

const BLOCK: usize = 256;
/// How long the sources keep moving.
const SECONDS: usize = 300;

/// Noises that circle the listener from 2 to 20 m away, each at its own speed.
fn orbits(sources: usize, keys: &str) -> Compiled {
    let mut text = format!(
        "duration = {SECONDS}\nair.absorption = false\n[output]\ndecoder = 'direct'\n{keys}\n"
    );
    for source in 0..sources {
        let (share, phase) = ((source as f64 + 0.5) / sources as f64, 2.4 * source as f64);
        let key = |step: usize| {
            let time = 0.5 * step as f64;
            let distance = (2.0 + 18.0 * share) * (1.0 + 0.3 * (1.7 * time + phase).sin());
            let (y, x) = (phase + (0.5 + 1.5 * share) * time).sin_cos();
            let (z, flat) = (0.6 * (3.0 * phase).sin()).sin_cos();
            let position = [x * flat, y * flat, z].map(|part| part * distance);
            format!("{{ time = {time}, position = {position:.3?} }}")
        };
        let keys = (0..=2 * SECONDS).map(key).collect::<Vec<_>>().join(",");
        text += &format!(
            "[[source]]\nsignal = 'pink'\nduration = 1\nloop = true\ntrajectory = [{keys}]\n"
        );
    }
    let (threads, block) = (Some(NonZeroUsize::MIN), Some(BLOCK));
    let backend =
        Backend::new(Settings { choice: Choice::Cpu, threads, block, ..Default::default() });
    Scene::parse(&text, "orbits.toml").unwrap().compile(&backend.unwrap()).unwrap()
}

fn design(criterion: &mut Criterion) {
    criterion.bench_function("direct/design", |bencher| bencher.iter(|| orbits(1, "")));
}

/// An element is a frame of output.
fn render(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("direct");
    group.throughput(Throughput::Elements(BLOCK as u64));
    for (name, sources, keys) in [
        ("1-source", 1, ""),
        ("256-sources", 256, ""),
        ("256-sources-near-field", 256, "near_field = true"),
        ("256-sources-30dB", 256, "residual_db = -30"),
    ] {
        let (mut scene, mut ears) = (None, Buffer::new(2, BLOCK));
        group.bench_function(name, |bencher| {
            let renderer = &mut scene.get_or_insert_with(|| orbits(sources, keys)).renderer;
            bencher.iter(|| renderer.process(ears.block_mut()));
        });
    }
}

criterion::criterion_group! {
    name = benches;
    config = pinna_benches::criterion();
    targets = design, render
}
criterion::criterion_main!(benches);

use std::num::NonZeroUsize;

use super::*;
use crate::Buffer;
use crate::convolve::{Fade, Route};
use crate::executor::Pool;
use crate::random::Random;

/// Paths measure about -132 dB; the project promises -110.
const BOUND_DB: f64 = -125.0;

fn noise(random: &mut Random, channels: usize, frames: usize) -> Buffer {
    Buffer::from_planar(channels, random.noise(channels * frames))
}

fn dense(random: &mut Random, inputs: usize, outputs: usize, taps: usize) -> Filters {
    Filters::matrix(inputs, noise(random, inputs * outputs, taps)).unwrap()
}

/// A matrix with routes left out, and filters of every length from none to `taps`.
fn ragged(random: &mut Random, taps: usize) -> Filters {
    let (inputs, outputs) = (random.index(1..5), random.index(1..8));
    if random.index(0..2) == 0 {
        return dense(random, inputs, outputs, taps);
    }
    let mut routes = vec![Route::new(0, 0, random.noise(taps))];
    for index in 1..inputs * outputs {
        let length = [0, 1, taps, random.index(0..taps)][random.index(0..4)];
        if random.index(0..3) > 0 {
            routes.push(Route::new(index % inputs, index / inputs, random.noise(length)));
        }
    }
    Filters::new(inputs, outputs, routes).unwrap()
}

/// Other taps on the same routes, some of them fewer.
fn variant(random: &mut Random, filters: &Filters) -> Filters {
    let routes = filters.routes().iter().map(|route| {
        let length = route.taps().len().div_ceil(random.index(1..3));
        Route::new(route.input, route.output, random.noise(length))
    });
    Filters::new(filters.inputs(), filters.outputs(), routes.collect()).unwrap()
}

fn options(block: Option<usize>) -> Options {
    Options { block, ..Options::default() }
}

/// Processes `frames` of the input in calls whose lengths `call` gives, allocating nothing.
fn play(
    convolver: &mut dyn Convolver,
    input: &Buffer,
    output: &mut Buffer,
    frames: std::ops::Range<usize>,
    mut call: impl FnMut() -> usize,
) {
    let allocations = allocation_counter::measure(|| {
        let mut at = frames.start;
        while at < frames.end {
            let end = (at + call()).min(frames.end);
            convolver.process(input.slice(at..end), output.slice_mut(at..end)).unwrap();
            at = end;
        }
    });
    assert_eq!((allocations.count_total, allocations.count_current), (0, 0));
}

fn run(convolver: &mut dyn Convolver, input: &Buffer, call: impl FnMut() -> usize) -> Buffer {
    let mut output = Buffer::new(convolver.outputs(), input.frames());
    output.samples_mut().fill(f32::NAN);
    play(convolver, input, &mut output, 0..input.frames(), call);
    output
}

#[test]
fn the_reference_is_the_direct_sum() {
    let mut random = Random::new(1);
    for frames in [1, 40, 300, 700] {
        let filters = ragged(&mut random, 130);
        let input = noise(&mut random, filters.inputs(), 300);
        let mut exact = vec![vec![0.0; frames]; filters.outputs()];
        for route in filters.routes() {
            for (n, &x) in input.channel(route.input).iter().enumerate() {
                for (y, &h) in exact[route.output].iter_mut().skip(n).zip(route.taps()) {
                    *y += f64::from(x) * f64::from(h);
                }
            }
        }
        let got = reference(&filters, input.block(), frames);
        assert_eq!(got.concat().len(), exact.concat().len());
        assert!(got.concat().iter().zip(exact.concat()).all(|(a, b)| (a - b).abs() < 1e-12));
    }
    let off_by_a_tenth = Buffer::from_planar(1, vec![11.0, -11.0]);
    assert!((error_db(off_by_a_tenth.block(), &[vec![10.0, -10.0]]) + 20.0).abs() < 1e-9);
}

#[test]
fn any_shape_block_and_call_matches_float64_on_every_instruction_set() {
    let blocks = [1, 2, 17, 32, 64, 100, 128, 480, 1009, 4096, 8192].map(Some);
    let levels = simd::available();
    for seed in 0..300 {
        let mut random = Random::new(seed);
        let block = blocks.get(random.index(0..blocks.len() + 3)).copied().flatten();
        let method = match random.index(0..8) {
            0 => Method::Direct,
            1 if block.is_none_or(|block| block > 16) => Method::Uniform,
            _ => Method::Planned,
        };
        let octaves = if method == Method::Planned { 15.0 } else { 11.0 };
        let taps = random.uniform(0.0, octaves).exp2() as usize;
        let filters = ragged(&mut random, taps);
        let frames = 2 * taps + random.index(1..9000);
        let input = noise(&mut random, filters.inputs(), frames);
        let options = Options { method, frames: Some(frames as u64 / 2), ..options(block) };
        let plan = plan::plan(&filters.shape(), &options);
        let level = levels[seed as usize % levels.len()];
        let mut convolver = assemble(level, &filters, plan.clone(), &options).convolver;
        let (planned, irregular) = (convolver.block(), random.index(0..2) == 0);
        let call = || if irregular { random.index(0..3 * planned) } else { planned };
        let output = run(&mut *convolver, &input, call);
        let error = error_db(output.block(), &reference(&filters, input.block(), frames));
        assert!(error < BOUND_DB, "seed {seed}: {error:.1} dB with {plan:?}");
    }
}

#[test]
fn long_batches_and_baselines_keep_their_accuracy() {
    let mut random = Random::new(2);
    for (method, block, taps, frames) in [
        (Method::Planned, None, 100_000, 900_000),
        (Method::Planned, None, 300, 400_000),
        (Method::Uniform, None, 30_000, 400_000),
        (Method::Uniform, Some(32), 30_000, 40_000),
        (Method::Direct, None, 20_000, 24_000),
    ] {
        let (filters, input) = (dense(&mut random, 1, 2, taps), noise(&mut random, 1, frames));
        let mut convolver =
            build(&filters, &Options { method, ..options(block) }).unwrap().convolver;
        let call = convolver.block() * 3 / 2;
        let output = run(&mut *convolver, &input, || call);
        let error = error_db(output.block(), &reference(&filters, input.block(), frames));
        assert!(error < -120.0, "{method:?} with {taps} taps: {error:.1} dB");
    }
}

#[test]
fn threads_change_no_bit() {
    let mut random = Random::new(3);
    for (method, block, inputs, outputs, taps) in [
        (Method::Planned, None, 1, 7, 9000),
        (Method::Planned, None, 9, 2, 200),
        (Method::Planned, Some(2048), 6, 11, 40_000),
        (Method::Direct, None, 2, 5, 100),
    ] {
        let filters = dense(&mut random, inputs, outputs, taps);
        let input = noise(&mut random, inputs, 200_001);
        let render = |executor: Arc<dyn Executor>| {
            let options = Options { method, executor, ..options(block) };
            let mut convolver = build(&filters, &options).unwrap().convolver;
            let mut output = Buffer::new(outputs, input.frames());
            for at in (0..input.frames()).step_by(convolver.block()) {
                let call = at..(at + convolver.block()).min(input.frames());
                convolver.process(input.slice(call.clone()), output.slice_mut(call)).unwrap();
            }
            output
        };
        let alone = render(Arc::new(Inline));
        for threads in [2, 5] {
            let pool = Pool::new(NonZeroUsize::new(threads).unwrap()).unwrap();
            assert!(render(Arc::new(pool)) == alone, "{threads} threads, {taps} taps");
        }
    }
}

#[test]
fn replacements_sent_within_their_lead_fade_exactly() {
    for seed in 0..40 {
        let mut random = Random::new(seed);
        let block = [Some(3), Some(64), Some(100), Some(512), None][seed as usize % 5];
        let taps = [20, 700, 12_000][seed as usize % 3];
        let first = ragged(&mut random, taps);
        let Convolution { mut convolver, mut updater } = build(&first, &options(block)).unwrap();
        let frames = updater.lead() + 16_000;
        let input = noise(&mut random, first.inputs(), frames);
        let mut output = Buffer::new(first.outputs(), frames);
        let mut exact = reference(&first, input.block(), frames);
        // Short fades close together put several versions into one hop of a tail.
        let (mut played, mut start) = (0, updater.lead() + random.index(0..2000));
        for _ in 0..5 {
            let length = [0, 1, 90, 2000][random.index(0..4)];
            let (next, fade) =
                (variant(&mut random, &first), Fade { start: start as u64, frames: length });
            let sent = start - updater.lead();
            play(&mut *convolver, &input, &mut output, played..sent, || block.unwrap_or(5000));
            updater.replace(&next, fade).unwrap();
            for (old, new) in exact.iter_mut().zip(reference(&next, input.block(), frames)) {
                for (frame, (old, new)) in (0..).zip(old.iter_mut().zip(new)) {
                    *old += f64::from(fade.weight(frame)) * (new - *old);
                }
            }
            (played, start) = (sent, fade.end() as usize + random.index(0..300));
        }
        play(&mut *convolver, &input, &mut output, played..frames, || block.unwrap_or(5000));
        let error = error_db(output.block(), &exact);
        assert!(error < BOUND_DB, "seed {seed}: {error:.1} dB");
    }
}

#[test]
fn a_late_replacement_fades_without_a_step_and_ends_exact() {
    let (taps, fade) = (6000, 500);
    let constant = |gain: f32| {
        Filters::paired(1, Buffer::from_planar(1, vec![gain / taps as f32; taps])).unwrap()
    };
    let Convolution { mut convolver, mut updater } =
        build(&constant(1.0), &options(Some(64))).unwrap();
    let (input, mut output) = (Buffer::from_planar(1, vec![1.0; 20_000]), Buffer::new(1, 20_000));
    play(&mut *convolver, &input, &mut output, 0..8000, || 64);
    updater.replace(&constant(3.0), Fade { start: 0, frames: fade }).unwrap();
    updater.replace(&constant(2.0), Fade { start: 0, frames: fade }).unwrap();
    play(&mut *convolver, &input, &mut output, 8000..20_000, || 64);
    let steady = &output.channel(0)[taps..];
    assert!(steady.windows(2).all(|pair| (pair[1] - pair[0]).abs() < 2.01 / fade as f32));
    let settled = &output.channel(0)[8000 + updater.lead() + 2 * fade as usize..];
    assert!(!settled.is_empty() && settled.iter().all(|sample| (sample - 2.0).abs() < 1e-5));
}

#[test]
fn a_reset_leaves_no_history_and_frees_a_busy_updater() {
    let mut random = Random::new(4);
    for block in [Some(1), Some(128), None] {
        let (old, new) = (dense(&mut random, 2, 3, 5000), dense(&mut random, 2, 3, 5000));
        let Convolution { mut convolver, mut updater } = build(&old, &options(block)).unwrap();
        let call = || block.unwrap_or(4000);
        run(&mut *convolver, &Buffer::from_planar(2, vec![f32::NAN; 2 * 7001]), call);
        let fade = Fade { start: 1 << 40, frames: 10 };
        let refusal = (0..100).find_map(|_| updater.replace(&new, fade).err());
        assert_eq!(refusal, Some(ConvolveError::Busy));
        let allocations = allocation_counter::measure(|| convolver.reset(123));
        assert_eq!((allocations.count_total, allocations.count_current), (0, 0));

        let input = noise(&mut random, 2, 9000);
        let mut fresh = build(&new, &options(block)).unwrap().convolver;
        assert!(run(&mut *convolver, &input, call) == run(&mut *fresh, &input, call));
        updater.replace(&old, fade).unwrap();
    }
}

#[test]
fn misfits_and_impossible_blocks_are_refused() {
    let mut random = Random::new(5);
    let filters = dense(&mut random, 2, 2, 100);
    for block in [0, MAX_BLOCK + 1] {
        let refusal = build(&filters, &options(Some(block))).err().unwrap();
        assert!(refusal.to_string().contains(&format!("not {block}")));
    }
    let mut updater = build(&filters, &options(None)).unwrap().updater;
    let longer = updater.replace(&dense(&mut random, 2, 2, 101), Fade::default());
    assert!(matches!(longer, Err(ConvolveError::Invalid(_))));

    let mut empty = build(&filters.part(100..200), &options(Some(64))).unwrap().convolver;
    assert_eq!(run(&mut *empty, &noise(&mut random, 2, 70), || 64), Buffer::new(2, 70));
}

#[test]
fn plans_cover_the_taps_and_beat_the_baselines_in_the_model() {
    for (inputs, outputs, taps) in [(1, 1, 1), (64, 2, 512), (64, 64, 96_000), (1, 2, 1 << 25)] {
        let routes = (0..inputs * outputs).map(|index| (index % inputs, index / inputs, taps));
        let shape = Shape { inputs, outputs, routes: routes.collect() };
        for block in [None, Some(1), Some(17), Some(256), Some(MAX_BLOCK - 1), Some(MAX_BLOCK)] {
            let Plan { steps, seconds } = plan::plan(&shape, &options(block));
            let covered = steps.iter().fold(0, |covered, step| match step {
                Step::Direct(taps) => covered + taps,
                Step::Head(partitions, _) | Step::Tail(partitions) => {
                    assert_eq!(partitions.taps.start, covered);
                    assert!(partitions.hop + partitions.length - 1 <= 2 * partitions.bins);
                    partitions.taps.end
                }
            });
            assert_eq!(covered, taps);
            for method in [Method::Uniform, Method::Direct] {
                let baseline = estimate(&shape, &Options { method, ..options(block) });
                assert!(seconds <= baseline * 1.000_001, "{method:?}, {taps} taps, {block:?}");
            }
        }
    }
}

#[test]
fn sparse_routes_lay_out_only_what_they_use() {
    let routes = vec![(0, 0, 100), (1, 1, 1000), (2, 1, 300), (3, 3, 256)];
    let shape = Shape { inputs: 4, outputs: 4, routes };
    let seconds = cost::Seconds::default();
    let partitions = Partitions { taps: 256..1000, hop: 128, length: 128, bins: 128, seconds };
    let layout = Layout::new(simd::level(), &shape, partitions);
    assert_eq!((layout.inputs, layout.outputs), (vec![1, 2], vec![1]));
    assert_eq!(layout.panels.iter().map(|panel| panel.terms.len()).sum::<usize>(), 6 + 1);
}

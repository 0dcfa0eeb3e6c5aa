//! The lookahead around a back end that is late, stalls or is lost.
//!
//! No test depends on timing. A gate holds the back end, and "on time" means that the test waits for
//! the back end between callbacks.

use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use pinna_dsp::convolve::lookahead::{self, Builder, Monitor, Options, Parts, State};
use pinna_dsp::convolve::{Convolution, ConvolveError, Convolver, Fade, Filters, cpu};
use pinna_dsp::random::Random;
use pinna_dsp::{Block, BlockMut, Buffer};

const BLOCK: usize = 128;
const BOUND_DB: f64 = -120.0;
/// The lookahead's fade, in frames.
const FADE: usize = 64;

#[derive(Default)]
struct Controls {
    shut: bool,
    lost: bool,
    panics: bool,
    /// Calls that may pass the shut gate.
    passes: usize,
    /// Whether the back end is waiting at the gate.
    held: bool,
}

#[derive(Clone, Default)]
struct Gate(Arc<(Mutex<Controls>, Condvar)>);

impl Gate {
    fn set(&self, change: impl FnOnce(&mut Controls)) {
        change(&mut self.0.0.lock().unwrap());
        self.0.1.notify_all();
    }

    fn get<T>(&self, read: impl FnOnce(&Controls) -> T) -> T {
        read(&self.0.0.lock().unwrap())
    }

    /// A CPU convolver behind this gate.
    fn builder(&self) -> Builder {
        let gate = self.clone();
        Box::new(move |filters| {
            let Convolution { convolver, updater } = on_cpu()(filters)?;
            Ok(Convolution { convolver: Box::new(Gated(convolver, gate)), updater })
        })
    }
}

struct Gated(Box<dyn Convolver>, Gate);

impl Convolver for Gated {
    fn inputs(&self) -> usize {
        self.0.inputs()
    }

    fn outputs(&self) -> usize {
        self.0.outputs()
    }

    fn taps(&self) -> usize {
        self.0.taps()
    }

    fn block(&self) -> usize {
        self.0.block()
    }

    fn process(&mut self, input: Block<'_>, output: BlockMut<'_>) -> Result<(), ConvolveError> {
        let (controls, changed) = &*self.1.0;
        let held = |controls: &mut Controls| {
            controls.held = controls.shut && controls.passes == 0;
            controls.held
        };
        let mut controls = changed.wait_while(controls.lock().unwrap(), held).unwrap();
        controls.passes = controls.passes.saturating_sub(1);
        let (lost, panics) = (controls.lost, controls.panics);
        drop(controls);
        assert!(!panics, "a planted panic");
        if lost {
            return Err(ConvolveError::Device("unplugged".to_owned()));
        }
        self.0.process(input, output)
    }

    fn reset(&mut self, frame: u64) {
        self.0.reset(frame);
    }
}

fn on_cpu() -> Builder {
    let options = cpu::Options { block: Some(BLOCK), ..Default::default() };
    Box::new(move |filters| cpu::build(filters, &options))
}

fn until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "the worker is stuck");
        std::thread::sleep(Duration::from_micros(20));
    }
}

fn filters(seed: u64, taps: usize) -> Filters {
    Filters::matrix(2, Buffer::from_planar(6, Random::new(seed).noise(6 * taps))).unwrap()
}

/// A live lookahead with a head, and what went through it since the last reset.
struct Rig {
    convolution: Convolution,
    options: Options,
    monitor: Monitor,
    device: Gate,
    stand_in: Gate,
    filters: Filters,
    input: Buffer,
    output: Buffer,
    origin: u64,
    played: usize,
}

impl Rig {
    fn new(blocks: usize, stand_in: impl FnOnce(&Gate) -> Option<Builder>) -> Self {
        let (device, second, monitor) = (Gate::default(), Gate::default(), Monitor::default());
        let options = Options { block: BLOCK, blocks, live: true };
        let parts =
            Parts { head: Some(on_cpu()), worker: device.builder(), stand_in: stand_in(&second) };
        let (filters, frames) = (filters(1, 5000), 1000 * BLOCK);
        let convolution = lookahead::build(&filters, options, parts, monitor.clone()).unwrap();
        assert_eq!(convolution.convolver.latency(), 0);
        let input = Buffer::from_planar(2, Random::new(2).noise(2 * frames));
        let (output, stand_in) = (Buffer::new(3, frames), second);
        Self {
            convolution,
            options,
            monitor,
            device,
            stand_in,
            filters,
            input,
            output,
            origin: 0,
            played: 0,
        }
    }

    /// Plays without a thought for the worker, and returns the frames played.
    fn rush(&mut self, blocks: usize) -> Range<usize> {
        let start = self.played;
        for _ in 0..blocks {
            let part = self.played..self.played + BLOCK;
            self.played = part.end;
            let (input, output) = (self.input.slice(part.clone()), self.output.slice_mut(part));
            let convolver = &mut self.convolution.convolver;
            let counts = allocation_counter::measure(|| convolver.process(input, output).unwrap());
            assert_eq!((counts.count_total, counts.count_current), (0, 0));
        }
        start..self.played
    }

    /// Waits until the worker has done all that it can.
    fn settle(&self) {
        until(|| self.monitor.backlog() < self.options.call() as u64);
    }

    fn play(&mut self, blocks: usize) -> Range<usize> {
        let start = self.played;
        for _ in 0..blocks {
            self.settle();
            self.rush(1);
        }
        start..self.played
    }

    fn reset(&mut self, frame: u64) {
        let convolver = &mut self.convolution.convolver;
        assert_eq!(allocation_counter::measure(|| convolver.reset(frame)).count_total, 0);
        (self.origin, self.played) = (frame, 0);
    }

    fn exact(&self, filters: &Filters) -> Vec<Vec<f64>> {
        cpu::reference(filters, self.input.slice(0..self.played), self.played)
    }

    /// The exact output with these replacements.
    fn faded(&self, replacements: &[(&Filters, Fade)]) -> Vec<Vec<f64>> {
        let mut wanted = self.exact(&self.filters);
        for (filters, fade) in replacements {
            for (wanted, new) in wanted.iter_mut().zip(self.exact(filters)) {
                for (frame, (wanted, new)) in (self.origin..).zip(wanted.iter_mut().zip(new)) {
                    *wanted += f64::from(fade.weight(frame)) * (new - *wanted);
                }
            }
        }
        wanted
    }

    #[track_caller]
    fn check(&self, frames: Range<usize>, exact: &[Vec<f64>]) {
        let exact: Vec<_> = exact.iter().map(|channel| channel[frames.clone()].to_vec()).collect();
        let error = cpu::error_db(self.output.slice(frames.clone()), &exact);
        assert!(error < BOUND_DB, "{frames:?}: {error:.1} dB");
    }

    fn head(&self, filters: &Filters) -> Vec<Vec<f64>> {
        self.exact(&filters.part(0..self.options.delay()))
    }
}

fn after_fade(frames: Range<usize>) -> Range<usize> {
    frames.start + FADE..frames.end
}

#[test]
fn head_and_tail_are_exact_with_no_latency_for_every_k() {
    for blocks in 1..=32 {
        let mut rig = Rig::new(blocks, |_| None);
        let frames = rig.play(60);
        rig.check(frames, &rig.exact(&rig.filters));
        assert_eq!((rig.monitor.misses(), rig.monitor.state()), (0, State::Running));
    }
}

#[test]
fn offline_it_waits_and_takes_calls_of_any_length() {
    let random = &mut Random::new(3);
    for case in 0..24 {
        let options =
            Options { block: random.index(1..300), blocks: random.index(1..33), live: false };
        let filters = filters(case, options.delay() + random.index(1..2000));
        let parts = Parts { head: (case % 2 == 0).then(on_cpu), worker: on_cpu(), stand_in: None };
        let mut convolver =
            lookahead::build(&filters, options, parts, Monitor::default()).unwrap().convolver;
        let latency = convolver.latency();
        assert_eq!(latency, if case % 2 == 0 { 0 } else { options.delay() });
        for _ in 0..2 {
            let frames = options.delay() + random.index(1000..4000);
            let input = Buffer::from_planar(2, random.noise(2 * frames));
            let (mut output, mut done) = (Buffer::from_planar(3, vec![f32::NAN; 3 * frames]), 0);
            while done < frames {
                let part = done..(done + random.index(0..700)).min(frames);
                done = part.end;
                convolver.process(input.slice(part.clone()), output.slice_mut(part)).unwrap();
            }
            assert!(output.slice(0..latency).iter().flatten().all(|&sample| sample == 0.0));
            let exact = cpu::reference(&filters, input.block(), frames - latency);
            let error = cpu::error_db(output.slice(latency..frames), &exact);
            assert!(error < BOUND_DB, "{options:?}: {error:.1} dB");
            convolver.reset(random.bits() >> 20);
        }
    }
}

#[test]
fn offline_a_failure_is_an_error_and_nothing_stands_in() {
    for fault in [(|c| c.lost = true) as fn(&mut Controls), |c| c.panics = true] {
        let (gate, options) = (Gate::default(), Options { block: BLOCK, blocks: 2, live: false });
        gate.set(fault);
        let parts = Parts { head: None, worker: gate.builder(), stand_in: Some(on_cpu()) };
        let mut built =
            lookahead::build(&filters(1, 100), options, parts, Monitor::default()).unwrap();
        let result =
            built.convolver.process(Buffer::new(2, 999).block(), Buffer::new(3, 999).block_mut());
        assert!(matches!(result, Err(ConvolveError::Device(_))), "{result:?}");
    }
}

/// Late by one block, stalled for 100 ms, and stalled for longer than the rings last.
#[test]
fn a_late_back_end_is_missed_and_then_exact_again() {
    for missed in [1, 4800_usize.div_ceil(BLOCK), 400] {
        let mut rig = Rig::new(4, |_| None);
        let before = rig.play(60);
        rig.settle();
        rig.device.set(|controls| controls.shut = true);
        let covered = rig.rush(4);
        assert_eq!(rig.monitor.misses(), 0);
        let gap = rig.rush(missed);
        rig.device.set(|controls| controls.shut = false);
        let after = rig.play(60);
        assert_eq!((rig.monitor.misses(), rig.monitor.state()), (missed as u64, State::Running));

        let (exact, head) = (rig.exact(&rig.filters), rig.head(&rig.filters));
        rig.check(before.start..covered.end, &exact);
        rig.check(after_fade(gap.clone()), &head);
        rig.check(after_fade(after.clone()), &exact);
        // The tail sinks from its last value and rises to its exact one, in straight lines.
        let tail = |frame: usize| exact[0][frame] - head[0][frame];
        let heard = |frame: usize| f64::from(rig.output.channel(0)[frame]) - head[0][frame];
        for step in 0..FADE {
            let ramp = (step + 1) as f64 / FADE as f64;
            assert!((heard(gap.start + step) - (1.0 - ramp) * tail(gap.start - 1)).abs() < 1e-3);
            assert!((heard(after.start + step) - ramp * tail(after.start + step)).abs() < 1e-3);
        }
    }
}

#[test]
fn replacements_and_resets_pass_through_even_a_long_stall() {
    let mut rig = Rig::new(8, |_| None);
    let (second, third) = (filters(4, 700), filters(5, 5000));
    let lead = rig.convolution.updater.lead() as u64;
    let fades = [Fade { start: lead, frames: 3000 }, Fade { start: 56_000, frames: 9000 }];
    rig.convolution.updater.replace(&second, fades[0]).unwrap();
    rig.convolution.updater.replace(&third, fades[1]).unwrap();
    let before = rig.play(60);
    rig.device.set(|controls| controls.shut = true);
    rig.rush(400);
    rig.device.set(|controls| controls.shut = false);
    let after = rig.play(40);
    let wanted = rig.faded(&[(&second, fades[0]), (&third, fades[1])]);
    rig.check(before, &wanted);
    rig.check(after_fade(after), &wanted);

    // The reset completes the fade, but not one that comes after it, however late the worker is.
    rig.device.set(|controls| controls.shut = true);
    rig.rush(4);
    until(|| rig.device.get(|controls| controls.held));
    rig.reset(1_000_000);
    let fade = Fade { start: 1_003_000 + lead, frames: 500 };
    rig.convolution.updater.replace(&second, fade).unwrap();
    rig.device.set(|controls| controls.shut = false);
    rig.filters = third;
    let frames = rig.play(100);
    rig.check(frames, &rig.faded(&[(&second, fade)]));
}

#[test]
fn a_refused_replacement_changes_neither_head_nor_tail() {
    let mut rig = Rig::new(2, |_| None);
    let (sets, mut accepted): (Vec<_>, _) =
        ((10..40).map(|seed| filters(seed, 5000)).collect(), vec![]);
    for (index, set) in (1..).zip(&sets) {
        let fade = Fade { start: 10_000 * index, frames: 10 };
        match rig.convolution.updater.replace(set, fade) {
            Ok(()) => accepted.push((set, fade)),
            Err(error) => assert_eq!(error, ConvolveError::Busy),
        }
    }
    assert!((1..12).contains(&accepted.len()));
    let frames = rig.play(1000);
    rig.check(frames, &rig.faded(&accepted));
}

#[test]
fn the_cpu_takes_over_from_a_lost_device() {
    let mut rig = Rig::new(4, |gate| Some(gate.builder()));
    let (second, third) = (filters(4, 600), filters(5, 5000));
    let fades = [Fade { start: 9000, frames: 100 }, Fade { start: 24_000, frames: 9000 }];
    rig.convolution.updater.replace(&second, fades[0]).unwrap();
    rig.convolution.updater.replace(&third, fades[1]).unwrap();
    let before = rig.play(200);
    rig.settle();
    rig.device.set(|controls| controls.lost = true);
    rig.stand_in.set(|controls| controls.shut = true);
    rig.rush(10);
    rig.stand_in.set(|controls| controls.shut = false);
    let after = rig.play(100);
    assert_eq!(rig.monitor.state(), State::TakenOver("unplugged".to_owned()));
    assert_eq!((rig.monitor.misses(), rig.convolution.convolver.latency()), (6, 0));
    let wanted = rig.faded(&[(&second, fades[0]), (&third, fades[1])]);
    rig.check(before, &wanted);
    rig.check(after_fade(after), &wanted);

    rig.reset(77);
    let fade = Fade { start: 10_000, frames: 2000 };
    rig.convolution.updater.replace(&second, fade).unwrap();
    rig.filters = third;
    let frames = rig.play(150);
    rig.check(frames, &rig.faded(&[(&second, fade)]));
}

#[test]
fn the_head_plays_on_if_the_cpu_cannot_keep_up() {
    let refusal: Builder = Box::new(|_| Err(ConvolveError::Device("it cannot keep up".to_owned())));
    for (mut rig, tries) in
        [(Rig::new(4, |_| Some(refusal)), 0), (Rig::new(4, |gate| Some(gate.builder())), 3)]
    {
        rig.play(10);
        rig.stand_in.set(|controls| controls.shut = true);
        rig.device.set(|controls| controls.lost = true);
        rig.rush(4);
        // Each call of the stand-in takes longer than the rings last.
        for _ in 0..tries {
            until(|| rig.stand_in.get(|controls| controls.held));
            rig.rush(250);
            rig.stand_in.set(|controls| (controls.passes, controls.held) = (1, false));
        }
        until(|| matches!(rig.monitor.state(), State::HeadOnly(_)));
        let said = rig.monitor.state().to_string();
        assert!(said.contains("unplugged") && said.contains("cannot keep up"), "{said}");

        let (second, misses) = (filters(4, 5000), rig.monitor.misses());
        rig.convolution.updater.replace(&second, Fade::default()).unwrap();
        rig.rush(20);
        let frames = rig.rush(40);
        rig.check(frames, &rig.head(&second));
        assert!(rig.monitor.misses() >= misses + 56);
    }
}

#[test]
fn a_drop_ends_the_worker() {
    let mut rig = Rig::new(4, |_| None);
    rig.play(5);
    let (gate, monitor) = (rig.device.clone(), rig.monitor.clone());
    assert!(monitor.backlog() > 0);
    drop(rig);
    until(|| Arc::strong_count(&gate.0) == 1 && monitor.backlog() == 0);
}

#[test]
fn unusable_settings_are_refused() {
    for (block, blocks, taps) in [(0, 1, 100), (64, 0, 100), (64, 33, 9000), (64, 2, 128)] {
        let parts = Parts { head: Some(on_cpu()), worker: on_cpu(), stand_in: None };
        let options = Options { block, blocks, live: true };
        let result = lookahead::build(&filters(1, taps), options, parts, Monitor::default());
        assert!(matches!(result, Err(ConvolveError::Invalid(_))), "{options:?}");
    }
}

#[test]
fn k_follows_the_round_trip() {
    let blocks =
        [0.0, 10.0, 256.0, 257.0, 1000.0, 1e9].map(|frames| Options::blocks_for(256, frames));
    assert_eq!(blocks, [1, 2, 2, 4, 8, 32]);
}

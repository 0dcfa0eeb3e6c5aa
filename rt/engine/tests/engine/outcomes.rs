//! The playback contract: one outcome for each generation.

use pinna_dsp::random::Random;
use pinna_engine::{At, Error, Play, Reason, State, Voice};

use super::*;

const POOL: usize = 3;
const LENGTHS: [usize; 3] = [100, 300, 700];

/// A voice, as the contract describes it. Times are in frames.
struct Modelled {
    generation: u64,
    ended: Option<Reason>,
    is_held: bool,
    paused: bool,
    looping: bool,
    rank: (i32, u32),
    length: usize,
    position: usize,
    /// The position at which it completes, and the one at which a pause halts it.
    end: usize,
    halt: usize,
}

/// (voice, generation, reason)
type End = (usize, u64, Reason);

#[derive(Default)]
struct Model {
    voices: Vec<Modelled>,
    ends: Vec<End>,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Play { clip: usize, priority: i32, gain: u32, paused: bool, looping: bool },
    Pause(usize),
    Resume(usize),
    Stop(usize),
    Restart(usize),
    Loop(usize, bool),
    Release(usize),
    Render(usize),
    Poll,
}

impl Model {
    fn end(&mut self, index: usize, reason: Reason) {
        let voice = &mut self.voices[index];
        if voice.ended.is_none() {
            voice.ended = Some(reason);
            self.ends.push((index, voice.generation, reason));
        }
    }

    /// Makes room in the pool for a voice of that rank, if it may.
    fn admit(&mut self, rank: (i32, u32), paused: bool) -> bool {
        let quieted = |(priority, gain), paused| (priority, if paused { 0 } else { gain });
        let live = self.voices.iter().enumerate().filter(|(_, voice)| voice.ended.is_none());
        let live: Vec<_> =
            live.map(|(index, voice)| (quieted(voice.rank, voice.paused), index)).collect();
        match live.iter().min() {
            _ if live.len() < POOL => true,
            Some(&(weakest, index)) if weakest <= quieted(rank, paused) => {
                self.end(index, Reason::Stolen);
                true
            }
            _ => false,
        }
    }

    /// Returns whether the step is accepted.
    fn step(&mut self, step: Step) -> bool {
        let end = |length, looping| if looping { usize::MAX } else { length };
        match step {
            Step::Play { clip, priority, gain, paused, looping } => {
                let (rank, length) = ((priority, gain), LENGTHS[clip]);
                if !self.admit(rank, paused) {
                    return false;
                }
                let (end, halt) = (end(length, looping), if paused { 0 } else { usize::MAX });
                self.voices.push(Modelled {
                    generation: 0,
                    ended: None,
                    is_held: true,
                    paused,
                    looping,
                    rank,
                    length,
                    position: 0,
                    end,
                    halt,
                });
            }
            Step::Pause(index) => {
                let voice = &mut self.voices[index];
                let fade = if voice.position == 0 { 0 } else { 240 };
                (voice.paused, voice.halt) = (true, voice.halt.min(voice.position + fade));
            }
            Step::Resume(index) => {
                (self.voices[index].paused, self.voices[index].halt) = (false, usize::MAX)
            }
            Step::Stop(index) => self.end(index, Reason::Stopped),
            Step::Restart(index) => {
                self.end(index, Reason::Replaced);
                if !self.admit(self.voices[index].rank, false) {
                    return false;
                }
                let old = &self.voices[index];
                let (generation, end) = (old.generation + 1, end(old.length, old.looping));
                self.voices[index] = Modelled {
                    generation,
                    ended: None,
                    paused: false,
                    position: 0,
                    end,
                    halt: usize::MAX,
                    ..*old
                };
            }
            Step::Loop(index, looping) => {
                let voice = &mut self.voices[index];
                (voice.looping, voice.end) =
                    (looping, end((voice.position / voice.length + 1) * voice.length, looping));
            }
            Step::Release(index) => self.voices[index].is_held = false,
            Step::Render(cells) => {
                for index in 0..self.voices.len() {
                    let voice = &mut self.voices[index];
                    voice.position = voice.halt.min(voice.position + 128 * cells);
                    if voice.position >= voice.end {
                        self.end(index, Reason::Completed);
                    }
                }
            }
            Step::Poll => {
                for index in 0..self.voices.len() {
                    if self.voices[index].paused && !self.voices[index].is_held {
                        self.end(index, Reason::Reclaimed);
                    }
                }
            }
        }
        true
    }

    fn draw(&self, random: &mut Random) -> Step {
        let held: Vec<_> =
            (0..self.voices.len()).filter(|&index| self.voices[index].is_held).collect();
        let mut pick = |count: usize| random.index(0..count);
        let Some(voice) = (!held.is_empty() && pick(4) > 0).then(|| held[pick(held.len())]) else {
            let (clip, priority, gain) = (pick(3), pick(2) as i32, pick(3) as u32);
            return Step::Play {
                clip,
                priority,
                gain,
                paused: pick(4) == 0,
                looping: pick(3) == 0,
            };
        };
        match pick(11) {
            0 | 1 => Step::Pause(voice),
            2 => Step::Resume(voice),
            3 => Step::Stop(voice),
            4 => Step::Restart(voice),
            5 => Step::Loop(voice, pick(2) == 0),
            6 => Step::Release(voice),
            7 => Step::Poll,
            _ => Step::Render(1 + pick(3)),
        }
    }
}

/// Checks one random sequence, which ends with the close. Returns its outcomes.
fn check_sequence(seed: u64, cap: Option<usize>, clips: &[Clip; 3]) -> Vec<End> {
    let config = Config { max_voices: POOL, voice_cap: cap, max_buses: 2, ..config() };
    let (controller, mut renderer) = pinna_engine::build(config, stereo()).unwrap();
    let (mut model, mut random, mut output) =
        (Model::default(), Random::new(seed), Buffer::new(2, 384));
    let (mut ids, mut handles, mut outcomes) =
        (Vec::new(), Vec::<Option<Voice>>::new(), Vec::new());
    for _ in 0..random.index(4..28) {
        let step = model.draw(&mut random);
        let voice = |index: usize| handles[index].as_ref().unwrap();
        let result = match step {
            Step::Play { clip, priority, gain, paused, looping } => {
                let play = Play { priority, gain: gain.into(), paused, looping, ..Play::default() };
                controller.play(clips[clip].clone(), play).map(|voice| {
                    ids.push(voice.id());
                    handles.push(Some(voice));
                })
            }
            Step::Pause(index) => voice(index).pause(At::Now),
            Step::Resume(index) => voice(index).resume(At::Now),
            Step::Stop(index) => voice(index).stop(At::Now),
            Step::Restart(index) => voice(index).restart(At::Now),
            Step::Loop(index, looping) => voice(index).set_looping(looping, At::Now),
            Step::Release(_) | Step::Render(_) | Step::Poll => Ok(()),
        };
        match step {
            Step::Release(index) => handles[index] = None,
            Step::Render(cells) => renderer.process(output.slice_mut(0..128 * cells)),
            Step::Poll => outcomes.extend(controller.poll()),
            _ => {}
        }
        let want = if model.step(step) { Ok(()) } else { Err(Error::PoolFull(POOL)) };
        assert_eq!(result, want, "seed {seed}: {step:?}");
        for (handle, voice) in handles.iter().zip(&model.voices) {
            let state = voice
                .ended
                .map_or(if voice.paused { State::Paused } else { State::Playing }, State::Ended);
            let got = handle.as_ref().map(|handle| (handle.state(), handle.snapshot().generation));
            assert!(
                got.is_none_or(|got| got == (state, voice.generation)),
                "seed {seed}: {step:?} gave {got:?}"
            );
        }
    }
    controller.close();
    (0..model.voices.len()).for_each(|index| model.end(index, Reason::OutputClosed));
    outcomes.extend(controller.poll());
    assert!(outcomes.iter().zip(1..).all(|(outcome, sequence)| outcome.sequence == sequence));
    let end = |outcome: &pinna_engine::Outcome| {
        (ids.binary_search(&outcome.voice).unwrap(), outcome.generation, outcome.reason)
    };
    let got: Vec<End> = outcomes.iter().map(end).collect();
    let sorted = |mut ends: Vec<End>| {
        ends.sort_by_key(|end| (end.0, end.1));
        ends
    };
    assert_eq!(sorted(got.clone()), sorted(model.ends), "seed {seed}");
    got
}

fn clips() -> [Clip; 3] {
    LENGTHS.map(|frames| clip_of(frames, |_| 0.5))
}

#[test]
fn a_hundred_thousand_sequences_agree_with_the_model() {
    let (clips, mut reasons) = (clips(), std::collections::HashSet::new());
    for seed in 0..100_000 {
        let cap = [None, Some(0), Some(1), Some(2)][seed as usize % 4];
        reasons.extend(check_sequence(seed, cap, &clips).into_iter().map(|end| end.2));
    }
    assert_eq!(reasons.len(), 6, "every reason but Failed is met");
}

#[test]
fn the_cap_changes_no_outcome_nor_their_order() {
    let clips = clips();
    for seed in 0..3_000 {
        let uncapped = check_sequence(seed, None, &clips);
        assert!(
            [0, 1].iter().all(|&cap| check_sequence(seed, Some(cap), &clips) == uncapped),
            "seed {seed}"
        );
    }
}

#[test]
fn a_full_log_drops_the_oldest_and_counts_them() {
    let (controller, _renderer) =
        pinna_engine::build(Config { log_capacity: 4, ..config() }, stereo()).unwrap();
    let clip = clip_of(1, |_| 1.0);
    let voices: Vec<_> =
        (0..7).map(|_| controller.play(clip.clone(), Play::default()).unwrap()).collect();
    voices.iter().for_each(|voice| voice.stop(At::Now).unwrap());
    let log = controller.log_state();
    assert_eq!((log.sequence, log.pending, log.lost, log.lost_range), (7, 4, 3, Some((1, 3))));
    assert_eq!(
        controller.poll().iter().map(|outcome| outcome.sequence).collect::<Vec<_>>(),
        [4, 5, 6, 7]
    );
    assert_eq!(voices[0].snapshot().outcome.map(|outcome| outcome.sequence), Some(1));
}

#[test]
fn closing_is_final_and_leaves_handles_safe() {
    for by_drop in [false, true] {
        let (controller, mut renderer) = engine(stereo());
        let [short, long] = [100, 9_999]
            .map(|frames| controller.play(clip_of(frames, |_| 0.5), Play::default()).unwrap());
        run(&mut renderer, 256);
        if by_drop {
            drop(renderer);
        } else {
            (0..2).for_each(|_| controller.close());
            assert_eq!(peak(run(&mut renderer, 256).samples()), 0.0);
        }
        let reasons: Vec<_> = controller.poll().iter().map(|outcome| outcome.reason).collect();
        assert_eq!(reasons, [Reason::Completed, Reason::OutputClosed]);
        assert_eq!(
            controller.play(clip_of(1, |_| 1.0), Play::default()).unwrap_err(),
            Error::Closed
        );
        drop(controller);
        assert_eq!(
            (short.state(), short.snapshot().outcome.unwrap().reason),
            (State::Closed, Reason::Completed)
        );
        assert_eq!(
            [long.stop(At::Now), long.restart(At::Now)],
            [Err(Error::Closed), Err(Error::Closed)]
        );
    }
}

#[test]
fn a_stalled_renderer_refuses_commands_but_never_a_stop() {
    let (controller, mut renderer) = engine(stereo());
    let voice =
        controller.play(clip_of(8, |_| 1.0), Play { looping: true, ..Play::default() }).unwrap();
    let refusal = (0..3_000_000).find_map(|_| voice.set_pan(0.0).err());
    assert_eq!((refusal, voice.stop(At::Now)), (Some(Error::Stalled), Ok(())));
    assert_eq!(peak(run(&mut renderer, 1_000).samples()), 0.0);
    assert_eq!(voice.restart(At::Now), Ok(()));
}

#[test]
fn handles_on_many_threads_lose_no_outcome() {
    let config = Config { max_voices: 16, log_capacity: 1 << 20, ..config() };
    let (controller, mut renderer) = pinna_engine::build(config, stereo()).unwrap();
    let clips = clips();
    let mut outcomes = Vec::new();
    let admitted: usize = std::thread::scope(|scope| {
        let work = |seed: u64| {
            let (mut random, mut admitted) = (Random::new(seed), 0);
            for _ in 0..1_000 {
                let voice =
                    controller.play(clips[random.index(0..3)].clone(), Play::default()).unwrap();
                admitted +=
                    1 + usize::from(random.index(0..2) == 0 && voice.restart(At::Now).is_ok());
                let control = [Voice::pause, Voice::stop, Voice::resume][random.index(0..3)];
                control(&voice, At::Now).unwrap();
            }
            admitted
        };
        let workers: Vec<_> = (0..4).map(|seed| scope.spawn(move || work(seed))).collect();
        while !workers.iter().all(|worker| worker.is_finished()) {
            run(&mut renderer, 128);
            outcomes.extend(controller.poll());
        }
        workers.into_iter().map(|worker| worker.join().unwrap()).sum()
    });
    controller.close();
    outcomes.extend(controller.poll());
    let distinct: std::collections::HashSet<_> =
        outcomes.iter().map(|end| (end.voice, end.generation)).collect();
    assert_eq!([outcomes.len(), distinct.len()], [admitted; 2]);
}

//! Streams against the same samples as clips, and with readers that are late or fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use pinna_dsp::Bands;
use pinna_dsp::random::Random;
use pinna_engine::{
    At, ClipLayout, DAffine3, DQuat, Path, Placement, Play, ReadFrames, Reason, Recording, Sound,
    State, Streamer,
};

use super::*;

/// A recording in memory, whose reads can be held up, counted and made to fail.
#[derive(Clone)]
struct Disc(Arc<Drive>);

struct Drive {
    samples: Buffer,
    sample_rate: u32,
    is_stuck: AtomicBool,
    fails_at: AtomicU64,
    frames_read: AtomicU64,
}

impl Disc {
    fn new(samples: Buffer, sample_rate: u32) -> Self {
        let (is_stuck, fails_at, frames_read) = (false.into(), u64::MAX.into(), 0.into());
        Self(Arc::new(Drive { samples, sample_rate, is_stuck, fails_at, frames_read }))
    }

    fn of(frames: usize, sample: impl Fn(f64) -> f64) -> Self {
        Self::new(
            Buffer::from_planar(1, (0..frames).map(|n| sample(n as f64) as f32).collect()),
            RATE,
        )
    }

    fn stream(&self, streamer: &Streamer) -> Sound {
        streamer.sound(self.clone(), ClipLayout::Plain, RATE).unwrap()
    }
}

impl Recording for Disc {
    fn channels(&self) -> usize {
        self.0.samples.channels()
    }

    fn sample_rate(&self) -> u32 {
        self.0.sample_rate
    }

    fn frames(&self) -> u64 {
        self.0.samples.frames() as u64
    }

    fn open(&self) -> Result<ReadFrames, Fault> {
        let drive = self.0.clone();
        Ok(Box::new(move |first, mut block| {
            while drive.is_stuck.load(SeqCst) {
                std::thread::sleep(Duration::from_millis(1));
            }
            let end = first + block.frames() as u64;
            if end > drive.fails_at.load(SeqCst) {
                return Err("the disc is scratched".into());
            }
            block.copy_from(drive.samples.slice(first as usize..end as usize));
            drive.frames_read.fetch_add(end - first, SeqCst);
            Ok(())
        }))
    }
}

/// Plays a sound for 3 s, under controls that are drawn from the seed.
fn ordeal(sound: Sound, is_field: bool, seed: u64) -> Vec<f32> {
    let config = Config { voice_cap: Some(2), ..config() };
    let (controller, mut renderer) = pinna_engine::build(config, Output::ambisonics(1)).unwrap();
    let (mut random, mut got) = (Random::new(seed), Vec::new());
    let placement = match (is_field, seed % 3) {
        (true, _) => Placement::Field(Default::default()),
        (_, 0) => Placement::Flat { pan: 0.2 },
        _ => Play::along(path(&[(0.0, [200.0, 3.0, 0.0]), (3.0, [-400.0, 3.0, 0.0])])).placement,
    };
    let voice =
        controller.play(sound, Play { placement, looping: true, ..Play::default() }).unwrap();
    for _ in 0..30 {
        let at = At::Frame(controller.frame() + random.index(0..3_000) as u64);
        let place = DVec3::Y * random.uniform(1.0, 300.0);
        let echo = Path {
            bend: None,
            pickup: None,
            id: seed + 1,
            image: DAffine3::from_translation(DVec3::Z * 250.0),
            gains: Bands::splat(9.0),
        };
        // Those that need a point are refused by the others.
        let _ = match random.index(0..16) {
            0..3 => voice.set_pitch(2f64.powf(random.uniform(-2.0, 4.0)), at),
            3 => voice.pause(at),
            4 | 5 => voice.resume(at),
            6 => voice.restart(at),
            7 | 8 => voice.set_looping(random.index(0..3) > 0, at),
            9 => voice.jump_to(place, DQuat::IDENTITY, at),
            10 => voice.set_paths(&[Path::DIRECT, echo], 0.01, at),
            11..14 => controller.set_voice_cap(Some(random.index(0..4))),
            _ => Ok(()),
        };
        got.extend(run(&mut renderer, 4_800).samples());
    }
    assert_eq!((controller.first_failure(), controller.starvation().count), (None, 0));
    got
}

#[test]
fn offline_a_stream_has_the_samples_of_a_clip_under_any_controls() {
    let shapes =
        [(1, 48_000, 40_000), (2, 44_100, 32_768), (4, 48_000, 36_777), (1, 192_000, 150_001)];
    for seed in 0..36 {
        let (channels, rate, frames) = shapes[seed as usize % shapes.len()];
        let samples = Buffer::from_planar(channels, Random::new(seed).noise(channels * frames));
        let layout = if channels == 4 { ClipLayout::Ambix } else { ClipLayout::Plain };
        let clip = Clip::prepare(samples.block(), rate, layout, RATE).unwrap();
        let stream = Streamer::offline().sound(Disc::new(samples, rate), layout, RATE).unwrap();
        assert!(stream.is_streamed());
        let [want, got] = [clip.into(), stream].map(|sound| ordeal(sound, channels == 4, seed));
        let error = error_db(&got, 0..want.len(), |n| want[n as usize].into());
        assert!(error < -120.0, "seed {seed}: {error:.1} dB");
    }
}

/// Renders a cell with no allocation. If a stream lacked sound, its worker is then given time.
fn live_cell(controller: &Controller, renderer: &mut Renderer, got: &mut Vec<f32>) -> bool {
    let (before, mut cell) = (controller.starvation().frames, Buffer::new(1, 128));
    let used = allocation_counter::measure(|| renderer.process(cell.block_mut()));
    assert_eq!((used.count_total, used.count_current), (0, 0));
    got.extend(cell.samples());
    controller.starvation().frames == before
}

#[test]
fn a_starved_stream_fades_is_counted_and_recovers_in_time() {
    let (controller, mut renderer) = engine(microphone());
    let wave = |n: f64| 1.0 + 0.1 * sine(10.0, n / HZ);
    let (disc, mut got) = (Disc::of(96_000, wave), Vec::new());
    let sound = disc.stream(&Streamer::live().unwrap());
    disc.0.is_stuck.store(true, SeqCst);
    let voice = controller.play(sound, Play { looping: true, ..Play::at(DVec3::X) }).unwrap();
    (0..400).for_each(|_| _ = live_cell(&controller, &mut renderer, &mut got));
    // The half second that is kept in memory plays, and then there is silence.
    assert!(
        error_db(&got, 200..23_000, |n| wave(n - 150.0)) < -90.0 && peak(&got[25_000..]) == 0.0
    );
    let starvation = controller.starvation();
    assert!(
        starvation.count == 1 && (26_000..28_000).contains(&starvation.frames),
        "{starvation:?}"
    );

    disc.0.is_stuck.store(false, SeqCst);
    // It ends once a whole pass has played without a gap, however slow the machine is.
    let mut unbroken = 0;
    while unbroken < 760 {
        let is_fed = live_cell(&controller, &mut renderer, &mut got);
        unbroken = if is_fed { unbroken + 1 } else { 0 };
        std::thread::sleep(Duration::from_micros(if is_fed { 300 } else { 5_000 }));
        assert!(got.len() < 3_000_000);
    }
    assert!(error_db(&got, got.len() - 96_000..got.len(), |n| wave(n - 150.0)) < -90.0);
    assert!(steepest(&got[300..]) < 1.2 / 512.0 && voice.state() == State::Playing);
}

#[test]
fn a_stream_that_fails_plays_up_to_the_fault_and_ends_as_failed() {
    for (is_live, fails_at, looping) in
        [(false, 50_000, true), (false, 61_441, false), (true, 50_000, true)]
    {
        let (controller, mut renderer) = engine(microphone());
        let streamer = if is_live { Streamer::live().unwrap() } else { Streamer::offline() };
        let disc = Disc::of(61_450, |_| 1.0);
        disc.0.fails_at.store(fails_at, SeqCst);
        let play = Play { looping, ..Play::at(DVec3::X * 10.0) };
        let (voice, mut got) = (controller.play(disc.stream(&streamer), play).unwrap(), Vec::new());
        while voice.state() == State::Playing {
            got.extend(run(&mut renderer, 128).samples());
            std::thread::sleep(Duration::from_micros(300 * u64::from(is_live)));
            assert!(got.len() < 3_000_000);
        }
        assert_eq!(voice.state(), State::Ended(Reason::Failed));
        assert_eq!(voice.snapshot().failure.unwrap(), "the disc is scratched");
        assert!(is_live || error_db(&got, 1_600..fails_at as usize - 1_500, |_| 0.1) < -90.0);
        let monitor = controller.monitor();
        assert_eq!(peak(&run(&mut renderer, 48_000).samples()[512..]), 0.0);
        assert_eq!((monitor.read().virtual_voices, controller.poll().len()), (0, 1));
    }
    let disc = Disc::of(96_000, |n| if n == 9.0 { f64::NAN } else { 0.0 });
    let refusal = Streamer::offline().sound(disc, ClipLayout::Plain, RATE).err().unwrap();
    assert!(refusal.to_string().contains("frame 9 of channel 0"));
}

#[test]
fn streams_past_their_cap_are_not_decoded_and_leave_their_places_to_clips() {
    let config = Config { voice_cap: Some(3), stream_cap: Some(1), ..config() };
    let (controller, mut renderer) = pinna_engine::build(config, microphone()).unwrap();
    let discs = [1e3, 2e3].map(|hz| Disc::of(480_000, |n| sine(hz, n / HZ)));
    let sounds = discs.iter().map(|disc| disc.stream(&Streamer::offline()));
    let sounds = sounds.chain([3e3, 4e3, 5e3].map(|hz| tone(hz).into()));
    let play = |(metres, sound)| {
        controller.play(sound, Play { looping: true, ..Play::at(DVec3::X * f64::from(metres)) })
    };
    let voices: Vec<_> = (1..).zip(sounds).map(play).map(Result::unwrap).collect();
    let mut heard = || {
        let got = run(&mut renderer, 144_000).into_samples();
        (1..=5)
            .filter(|&khz| amplitude(&got[96_000..], 1e3 * f64::from(khz)) > 1e-3)
            .collect::<Vec<_>>()
    };
    let read = || discs[1].0.frames_read.load(SeqCst);
    let head = read();
    assert!(heard() == [1, 3, 4] && read() == head);
    voices[0].stop(At::Now).unwrap();
    // It goes straight to its place: 3 s are heard, and half a second is read ahead.
    assert!(heard() == [2, 3, 4] && (168_000..180_000).contains(&(read() - head)), "{}", read());
    controller.set_stream_cap(Some(0)).unwrap();
    assert_eq!(heard(), [3, 4, 5]);
}

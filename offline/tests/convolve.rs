//! The file driver, and convolution through it against direct sums in float64.

use std::f64::consts::TAU;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use pinna_datasets::{Audio, AudioReader, SampleFormat, WavSpec, WavWriter, write_wav};
use pinna_dsp::random::Random;
use pinna_dsp::{BlockMut, Buffer};
use pinna_offline::convolve::{self, Error, Job, Routing};
use pinna_offline::driver::{self, Flow, Length, Output, Schedule};
use pinna_offline::{Cancelled, Progress, Unwatched};
use pinna_scene::backend::{Backend, Choice, Settings};

fn backend(threads: usize, block: Option<usize>) -> Backend {
    let threads = NonZeroUsize::new(threads);
    Backend::new(Settings { choice: Choice::Cpu, threads, block, ..Settings::default() }).unwrap()
}

fn hound_read(path: &Path) -> Buffer {
    let reader = hound::WavReader::open(path).unwrap();
    let channels = usize::from(reader.spec().channels);
    let samples: Vec<f32> = reader.into_samples().map(Result::unwrap).collect();
    let row = |channel| samples.iter().skip(channel).step_by(channels).copied();
    Buffer::from_planar(channels, (0..channels).flat_map(row).collect())
}

fn output(paths: &[PathBuf], channels: usize) -> Output {
    Output { paths: paths.to_vec(), spec: WavSpec::new(channels, 48_000), started: Instant::now() }
}

/// A processor whose samples name their frame and channel, and which ends at frame `end`.
fn counter(size: usize, end: usize) -> impl FnMut(BlockMut<'_>) -> Result<Flow, Error> + Send {
    let mut next = 0;
    move |mut block| {
        assert!(block.frames() == size && next <= end, "a wrong or needless call at {next}");
        for (channel, row) in block.iter_mut().enumerate() {
            (next..).zip(row).for_each(|(frame, to)| *to = (1 + 8 * frame + channel) as f32);
        }
        next += size;
        Ok(if next > end { Flow::Ended(end + size - next) } else { Flow::More })
    }
}

#[test]
fn the_driver_keeps_exactly_the_frames_asked_for() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["main.wav", "stem.wav"].map(|name| folder.path().join(name));
    let mut random = Random::new(1);
    for case in 0..120 {
        let mut size = || {
            let most = 1 << random.index(0..17);
            random.index(0..most)
        };
        let (block, latency, asked, end) = (1 + size() % 8192, size(), size(), size());
        let (length, frames) = match case % 2 {
            0 => (Length::Exactly(asked as u64), asked),
            _ => (Length::UntilEnded { expected: asked as u64 }, end.saturating_sub(latency)),
        };
        let (schedule, backend) =
            (Schedule { block, latency, length }, backend(1 + case % 3, None));
        let value =
            |channel, frame| if frame < end { (1 + 8 * frame + channel) as f32 } else { 0.0 };
        let row = |channel| (latency..latency + frames).map(move |frame| value(channel, frame));
        let wanted = Buffer::from_planar(6, (0..6).flat_map(row).collect());

        let collected = driver::collect(6, schedule, &backend, &Unwatched, counter(block, end));
        assert!(collected.unwrap() == wanted, "{schedule:?}, ending at {end}");
        let output = output(&paths, 3);
        let summary = driver::write(&output, schedule, &backend, &Unwatched, counter(block, end));
        let written = paths.iter().flat_map(|path| hound_read(path).into_samples());
        assert!(written.eq(wanted.samples().iter().copied()), "{schedule:?}, ending at {end}");
        let summary = summary.unwrap();
        assert_eq!((summary.frames, summary.channels), (frames as u64, 3));
        assert_eq!(summary.peak, row(2).fold(0.0, f32::max));
        let past = wanted.samples().iter().filter(|&&sample| sample > 1.0).count();
        assert_eq!(summary.clipped_samples, past as u64);
    }
}

/// Records each share, and stops the work at that one.
struct StopAt(f64, Mutex<Vec<f64>>);

impl Progress for StopAt {
    fn advance(&self, share: f64) -> Result<(), Cancelled> {
        self.1.lock().unwrap().push(share);
        if share >= self.0 { Err(Cancelled) } else { Ok(()) }
    }
}

#[test]
fn work_that_is_stopped_or_fails_leaves_only_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["main.wav", "stem.wav"].map(|name| folder.path().join(name));
    std::fs::write(&paths[0], "old").unwrap();
    let schedule = Schedule { block: 100, latency: 0, length: Length::Exactly(200_000) };
    for threads in [1, 2] {
        let (backend, output) = (backend(threads, None), output(&paths, 1));
        for share in [0.0, 1.0] {
            let progress = StopAt(share, Mutex::default());
            let result =
                driver::write(&output, schedule, &backend, &progress, counter(100, 1 << 30));
            assert!(matches!(result, Err(Error::Cancelled(_))));
            let shares = progress.1.into_inner().unwrap();
            assert!(shares.is_sorted() && shares.last() == Some(&share));
        }
        // In the last batch, a writer's error comes after the last block was handed over.
        for faulty in [0, 700, 1999] {
            let mut calls = 0..;
            let result = driver::write(&output, schedule, &backend, &Unwatched, |mut block| {
                block.select(1..2).fill(if calls.next() == Some(faulty) { f32::NAN } else { 0.0 });
                Ok::<_, Error>(Flow::More)
            });
            let error = result.unwrap_err().to_string();
            assert!(
                error.contains("stem.wav") && error.contains(&format!("frame {} ", faulty * 100))
            );
        }
    }
    assert_eq!(std::fs::read(&paths[0]).unwrap(), b"old");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}

/// Convolves through files and in memory, which must agree to the bit.
fn both(input: &Audio, filters: &Audio, routing: Routing, backend: &Backend) -> Buffer {
    let folder = tempfile::tempdir().unwrap();
    let [x, h, y] = ["x.wav", "h.wav", "y.wav"].map(|name| folder.path().join(name));
    write_wav(&x, input.buffer.block(), input.sample_rate).unwrap();
    write_wav(&h, filters.buffer.block(), filters.sample_rate).unwrap();
    let job = Job { input: &x, filters: &h, routing, output: &y, format: SampleFormat::Float };
    let summary = convolve::files(job, backend, &Unwatched).unwrap();
    assert_eq!(summary.sample_rate, input.sample_rate);
    let (block, rate) = (input.buffer.block(), input.sample_rate);
    let result = convolve::in_memory(block, rate, filters.clone(), routing, backend, &Unwatched);
    assert!(result.as_ref().unwrap() == &hound_read(&y));
    result.unwrap()
}

#[test]
fn every_routing_matches_direct_sums_on_any_threads() {
    let mut random = Random::new(2);
    let mut noise = |channels: usize, frames: usize| Audio {
        buffer: Buffer::from_planar(channels, random.noise(channels * frames)),
        sample_rate: 44_100,
    };
    for (routing, inputs, outputs, frames, taps, block) in [
        (Routing::Paired, 1, 1, 1, 1, None),
        (Routing::Paired, 1, 3, 150_001, 33, None),
        (Routing::Paired, 3, 3, 10, 5000, Some(1)),
        (Routing::Paired, 2, 2, 70_000, 300, Some(8192)),
        (Routing::Matrix, 5, 2, 30_000, 257, Some(480)),
        (Routing::Matrix, 16, 3, 9000, 100, None),
    ] {
        let matrix = routing == Routing::Matrix;
        let (x, h) =
            (noise(inputs, frames), noise(if matrix { inputs * outputs } else { outputs }, taps));
        let result = both(&x, &h, routing, &backend(1, block));
        assert!(result == both(&x, &h, routing, &backend(3, block)));
        assert_eq!((result.channels(), result.frames()), (outputs, frames + taps - 1));

        let mut exact = vec![0.0; result.samples().len()];
        for (channel, filter) in h.buffer.block().iter().enumerate() {
            let output = if matrix { channel / inputs } else { channel };
            for (frame, &sample) in x.buffer.channel(channel % inputs).iter().enumerate() {
                let sums = exact[output * result.frames() + frame..].iter_mut().zip(filter);
                sums.for_each(|(sum, &tap)| *sum += f64::from(sample) * f64::from(tap));
            }
        }
        let error = exact.iter().zip(result.samples()).map(|(a, &b)| (a - f64::from(b)).powi(2));
        let ratio = error.sum::<f64>() / exact.iter().map(|a| a * a).sum::<f64>();
        assert!(ratio < 1e-12, "{inputs} x {outputs} x {taps}: {:.1} dB", 10.0 * ratio.log10());
    }
}

#[test]
fn a_filter_at_another_rate_keeps_its_gain_and_delay() {
    let tone = |seconds: f64| (TAU * 5000.0 * seconds).sin();
    let samples = (0..9000).map(|frame| tone(f64::from(frame) / 48e3) as f32).collect();
    let input = Audio { buffer: Buffer::from_planar(1, samples), sample_rate: 48_000 };
    // A tap at the very start rings before time 0.
    for (sample_rate, delay) in [(44_100, 0), (44_100, 99), (96_000, 1), (16_000, 30)] {
        let mut filter = Audio { buffer: Buffer::new(1, 100), sample_rate };
        filter.buffer.channel_mut(0)[delay] = 0.5;
        let result = both(&input, &filter, Routing::Paired, &backend(2, None));
        assert_eq!(result.frames(), 9000 + 4_800_000usize.div_ceil(sample_rate as usize) - 1);
        for frame in 1000..8000 {
            let wanted = 0.5 * tone(frame as f64 / 48e3 - delay as f64 / f64::from(sample_rate));
            assert!((f64::from(result.channel(0)[frame]) - wanted).abs() < 1e-5, "{sample_rate}");
        }
    }
}

#[test]
fn channels_keep_their_loudspeakers_unless_a_matrix_mixes_them() {
    let folder = tempfile::tempdir().unwrap();
    let [x, h, y] = ["x.wav", "h.wav", "y.wav"].map(|name| folder.path().join(name));
    let spec = WavSpec { channel_mask: Some(0x7), ..WavSpec::new(3, 48_000) };
    let mut writer = WavWriter::create(&x, spec).unwrap();
    writer.write(Buffer::new(3, 10).block()).and_then(|()| writer.finish()).unwrap();
    for (routing, filters, mask) in [(Routing::Paired, 1, Some(0x7)), (Routing::Matrix, 9, None)] {
        write_wav(&h, Buffer::new(filters, 4).block(), 48_000).unwrap();
        let job = Job { input: &x, filters: &h, routing, output: &y, format: SampleFormat::Int24 };
        convolve::files(job, &backend(1, None), &Unwatched).unwrap();
        assert_eq!(AudioReader::open(&y).unwrap().channel_mask(), mask);
    }
}

#[test]
fn bad_arrays_are_refused() {
    for (input, filter, rate, cause) in [
        (&[0.0, f32::NAN][..], &[1.0][..], 48_000, "in the input, frame 1"),
        (&[], &[1.0], 48_000, "0 frames"),
        (&[1.0], &[], 48_000, "not 0"),
        (&[1.0], &[f32::INFINITY], 48_000, "not finite"),
        (&[1e30], &[1e30], 48_000, "in the result"),
        (&[1.0], &[1.0], 3, "at 3 Hz"),
    ] {
        let (input, backend) = (Buffer::from_channels(&[input]), backend(1, None));
        let filter = Audio { buffer: Buffer::from_channels(&[filter]), sample_rate: rate };
        let result = convolve::in_memory(
            input.block(),
            48_000,
            filter,
            Routing::Paired,
            &backend,
            &Unwatched,
        );
        let error = result.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

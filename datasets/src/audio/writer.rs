//! Writing WAV.

use std::path::Path;

use pinna_dsp::Block;
use pinna_dsp::random::Random;
use waveadapter::FmtChunk;

use super::planar;
use crate::{AtomicFile, FileError};

/// The same samples always get the same dither.
const DITHER_SEED: u64 = 0;
/// Names that promise another format.
const FOREIGN: [&str; 10] =
    ["aac", "aif", "aiff", "caf", "flac", "m4a", "mp3", "ogg", "opus", "sofa"];

/// How a WAV file stores its samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SampleFormat {
    /// 32-bit float: exact, even past full scale.
    #[default]
    Float,
    /// 24-bit integers, with triangular dither.
    Int24,
    /// 16-bit integers, with triangular dither.
    Int16,
}

/// The layout of a WAV file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WavSpec {
    /// The number of channels.
    pub channels: usize,
    /// In Hz.
    pub sample_rate: u32,
    /// How samples are stored.
    pub format: SampleFormat,
    /// A bit for each channel's loudspeaker, as in `WAVEFORMATEXTENSIBLE`.
    pub channel_mask: Option<u32>,
}

impl WavSpec {
    /// Float samples, for no particular loudspeakers.
    pub fn new(channels: usize, sample_rate: u32) -> Self {
        Self { channels, sample_rate, format: SampleFormat::Float, channel_mask: None }
    }
}

/// How loud some audio is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Levels {
    /// The largest magnitude, before any clipping; full scale is 1.
    pub peak: f32,
    /// How many samples are past full scale. Integer formats clip them, and float keeps them.
    pub clipped: u64,
}

impl Levels {
    /// Takes in a block that starts at frame `first`, or says where it is not finite.
    pub fn measure(&mut self, block: Block<'_>, first: u64) -> Result<(), String> {
        let peak = planar::peak(block, first)?;
        self.peak = self.peak.max(peak);
        if peak > 1.0 {
            let over = |run: &[f32]| run.iter().map(|x| u32::from(x.abs() > 1.0)).sum::<u32>();
            // Sums of 32 bits vectorise twice as wide.
            let runs = block.iter().flat_map(|row| row.chunks(1 << 30));
            self.clipped += runs.map(|run| u64::from(over(run))).sum::<u64>();
        }
        Ok(())
    }
}

/// Streams audio into a WAV file, which becomes RF64 past 4 GiB. The same samples give the same
/// bytes, however they are cut into blocks. Dropped unfinished, it leaves nothing behind.
#[derive(Debug)]
pub struct WavWriter {
    file: AtomicFile,
    spec: WavSpec,
    fmt: Vec<u8>,
    frame_bytes: usize,
    frames: u64,
    levels: Levels,
    dither: Random,
    samples: Vec<f32>,
    bytes: Vec<u8>,
}

impl WavWriter {
    /// Starts a file.
    pub fn create(path: impl AsRef<Path>, spec: WavSpec) -> Result<Self, FileError> {
        let path = path.as_ref();
        let extension = path.extension().unwrap_or_default();
        if FOREIGN.iter().any(|foreign| extension.eq_ignore_ascii_case(foreign)) {
            return Err(FileError::new(path, "the output is a WAV file; end its name in .wav"));
        }
        let sample_format = match spec.format {
            SampleFormat::Float => waveadapter::SampleFormat::F32,
            SampleFormat::Int24 => waveadapter::SampleFormat::I24_3,
            SampleFormat::Int16 => waveadapter::SampleFormat::I16,
        };
        let WavSpec { channels, sample_rate, channel_mask, .. } = spec;
        let sample_rate = sample_rate as usize;
        let layout = waveadapter::WavSpec { channels, sample_rate, sample_format, channel_mask };
        let fmt = FmtChunk::for_spec(&layout).and_then(|chunk| chunk.to_bytes());
        let fmt = fmt.map_err(|error| FileError::new(path, error))?;
        let mut file = AtomicFile::create(path)?;
        file.write_all(&header(&fmt, None))?;
        Ok(Self {
            file,
            spec,
            fmt,
            frame_bytes: layout.frame_bytes(),
            frames: 0,
            levels: Levels::default(),
            dither: Random::new(DITHER_SEED),
            samples: Vec::new(),
            bytes: Vec::new(),
        })
    }

    /// Appends frames, without buffering: blocks of 64 KiB or more are fastest. Samples that are not
    /// finite are an error.
    ///
    /// # Panics
    /// If the block has another number of channels.
    pub fn write(&mut self, block: Block<'_>) -> Result<(), FileError> {
        assert_eq!(block.channels(), self.spec.channels);
        for piece in planar::pieces(block.frames(), block.channels() * size_of::<f32>()) {
            let piece = block.slice(piece);
            self.levels.measure(piece, self.frames).map_err(|fault| {
                FileError::new(
                    self.file.path(),
                    format!("was not written: {fault}; lower the gain"),
                )
            })?;
            self.samples.resize(piece.channels() * piece.frames(), 0.0);
            planar::interleave(piece, &mut self.samples);
            let Self { samples, dither, bytes, .. } = self;
            self.file.write_all(match self.spec.format {
                SampleFormat::Float => little_endian(samples),
                SampleFormat::Int24 => quantise::<3>(samples, dither, bytes),
                SampleFormat::Int16 => quantise::<2>(samples, dither, bytes),
            })?;
            self.frames += piece.frames() as u64;
        }
        Ok(())
    }

    /// The levels of all that has been written.
    pub fn levels(&self) -> Levels {
        self.levels
    }

    /// Completes the file and puts it in its place.
    pub fn finish(self) -> Result<Levels, FileError> {
        let levels = self.levels;
        self.seal()?.commit().map(|()| levels)
    }

    /// Completes the file but leaves it to be committed, so that several can appear together.
    pub fn seal(mut self) -> Result<AtomicFile, FileError> {
        let bytes = self.frames * self.frame_bytes as u64;
        self.file.write_all(&[0][..(bytes % 2) as usize])?;
        self.file.rewrite_start(&header(&self.fmt, Some((self.frames, bytes))))?;
        Ok(self.file)
    }
}

/// Writes a whole WAV file of float samples.
pub fn write_wav(
    path: impl AsRef<Path>,
    block: Block<'_>,
    sample_rate: u32,
) -> Result<Levels, FileError> {
    let mut writer = WavWriter::create(path, WavSpec::new(block.channels(), sample_rate))?;
    writer.write(block)?;
    writer.finish()
}

/// All that precedes that many frames and bytes of samples; without them, the header of a stream.
///
/// Its size never changes: a `JUNK` chunk keeps room for the sizes of RF64 (EBU Tech 3306), so the
/// choice can wait until the length is known.
fn header(fmt: &[u8], length: Option<(u64, u64)>) -> Vec<u8> {
    let size = (12 + (8 + 28) + (8 + fmt.len()) + (8 + 4) + 8) as u64;
    let sizes = length.map(|(frames, bytes)| [size - 8 + bytes.next_multiple_of(2), bytes, frames]);
    let large = sizes.filter(|&[riff, ..]| riff >= u64::from(u32::MAX));
    let small = sizes.filter(|_| large.is_none());
    let [riff, data, frames] =
        small.map_or([u32::MAX; 3], |sizes| sizes.map(|size| size as u32)).map(u32::to_le_bytes);
    let (form, room) = if large.is_some() { (b"RF64", b"ds64") } else { (b"RIFF", b"JUNK") };
    let large = large.unwrap_or_default().map(u64::to_le_bytes);
    let chunk = |id: &[u8; 4], body: &[u8]| [id, &(body.len() as u32).to_le_bytes(), body].concat();
    let room = chunk(room, &[large.as_flattened(), &[0; 4]].concat());
    let (fmt, fact) = (chunk(b"fmt ", fmt), chunk(b"fact", &frames));
    [form, &riff, b"WAVE", room.as_slice(), &fmt, &fact, b"data", &data].concat()
}

fn little_endian(samples: &mut [f32]) -> &[u8] {
    let words: &mut [u32] = bytemuck::cast_slice_mut(samples);
    words.iter_mut().for_each(|word| *word = word.to_le());
    bytemuck::cast_slice(words)
}

/// Rounds to integers of `N` bytes. Triangular dither of one step either way makes the error's mean
/// and power independent of the signal (Lipshitz, Wannamaker and Vanderkooy, 1992).
fn quantise<'a, const N: usize>(
    samples: &[f32],
    dither: &mut Random,
    bytes: &'a mut Vec<u8>,
) -> &'a [u8] {
    // In fixed point, with 32 bits below the step, so that the dither is not rounded away.
    let limit = 1i64 << (8 * N - 1);
    bytes.resize(samples.len() * N, 0);
    for (to, &sample) in bytes.as_chunks_mut::<N>().0.iter_mut().zip(samples) {
        let bits = dither.bits();
        let noise = (bits >> 32) as i64 - i64::from(bits as u32);
        let exact = (sample.clamp(-2.0, 2.0) * (limit << 32) as f32) as i64;
        let step = ((exact + noise + (1 << 31)) >> 32).clamp(-limit, limit - 1);
        to.copy_from_slice(&step.to_le_bytes()[..N]);
    }
    bytes
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Write};

    use super::*;
    use crate::AudioReader;

    #[test]
    fn a_file_past_4_gib_is_rf64() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("long.wav");
        let fmt = WavWriter::create(&path, WavSpec::new(1, 48_000)).unwrap().fmt;
        let start = header(&fmt, None).len() as u64;
        let last_riff = (u64::from(u32::MAX) - 1 - (start - 8)) / 4;
        for (frames, form) in [(last_riff, b"RIFF"), (last_riff + 1, b"RF64"), (5 << 30, b"RF64")] {
            let bytes = header(&fmt, Some((frames, 4 * frames)));
            assert_eq!((&bytes[..4], bytes.len() as u64), (&form[..], start));
            let parsed = waveadapter::header::read_wav_header(Cursor::new(&bytes)).unwrap();
            assert_eq!((parsed.data_length, parsed.sample_count()), (4 * frames, Some(frames)));
            // Unix file systems store nothing for the samples.
            if cfg!(unix) {
                let mut file = std::fs::File::create(&path).unwrap();
                file.write_all(&bytes).and_then(|()| file.set_len(start + 4 * frames)).unwrap();
                assert_eq!(AudioReader::open(&path).unwrap().frames(), frames);
            }
        }
    }
}

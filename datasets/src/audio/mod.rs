//! Audio files: WAV, FLAC, AIFF, MP3 and Vorbis in, and WAV out.

mod coded;
mod planar;
mod wav;
mod writer;

use std::io::Read;
use std::path::{Path, PathBuf};

use pinna_dsp::{BlockMut, Buffer};
pub use writer::{Levels, SampleFormat, WavSpec, WavWriter, write_wav};

use crate::FileError;
use crate::error::damaged;

/// The most samples, over all channels, that [`read_audio`] loads: 4 GiB of them, or three hours of
/// stereo at 48 kHz. An [`AudioReader`] has no limit.
pub const MAX_SAMPLES: u64 = 1 << 30;

/// A whole audio file.
#[derive(Clone, Debug, PartialEq)]
pub struct Audio {
    /// The samples, with full scale at 1.
    pub buffer: Buffer,
    /// In Hz.
    pub sample_rate: u32,
}

/// Loads a file of up to [`MAX_SAMPLES`].
pub fn read_audio(path: impl AsRef<Path>) -> Result<Audio, FileError> {
    AudioReader::open(path)?.read_to_end()
}

/// What a file says of itself.
#[derive(Debug)]
struct Header {
    channels: usize,
    sample_rate: u32,
    frames: u64,
    format: String,
    channel_mask: Option<u32>,
}

trait Decoder: Send {
    /// Fills the block, which never reaches past the length in the header.
    fn fill(&mut self, block: BlockMut<'_>) -> Result<(), String>;
}

/// Reads an audio file from start to end, in planar blocks with full scale at 1.
///
/// It gives exactly [`Self::frames`] finite frames, without an encoder's padding, or else an error.
pub struct AudioReader {
    path: PathBuf,
    header: Header,
    decoder: Box<dyn Decoder>,
    position: u64,
}

impl AudioReader {
    /// Recognises a file by its content, and reads its header.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        let refuse = |why: String| FileError::new(path, why);
        let (mut file, bytes) = crate::error::open(path)?;
        let mut start = Vec::new();
        file.by_ref().take(64).read_to_end(&mut start).map_err(|error| refuse(damaged(error)))?;
        let (header, decoder) = match start.first_chunk() {
            Some(b"RIFF" | b"RF64" | b"BW64") => wav::open(file, bytes),
            _ => coded::open(file, &start),
        }
        .map_err(refuse)?;
        if header.frames == 0 || header.channels == 0 {
            return Err(refuse("holds no samples".to_owned()));
        } else if header.sample_rate == 0 {
            return Err(refuse(damaged("its sample rate is 0")));
        }
        Ok(Self { path: path.to_owned(), header, decoder, position: 0 })
    }

    /// The number of channels, at least 1.
    pub fn channels(&self) -> usize {
        self.header.channels
    }

    /// In Hz, and not 0. It may lie outside the rates that pinna works at.
    pub fn sample_rate(&self) -> u32 {
        self.header.sample_rate
    }

    /// The exact length, at least 1.
    pub fn frames(&self) -> u64 {
        self.header.frames
    }

    /// The container and the encoding, such as `WAV, 24-bit PCM`.
    pub fn format(&self) -> &str {
        &self.header.format
    }

    /// The loudspeakers that a WAV file names for its channels.
    pub fn channel_mask(&self) -> Option<u32> {
        self.header.channel_mask
    }

    /// Fills the block with the next frames, and with silence past the end of the file. Returns how
    /// many frames came from the file.
    ///
    /// # Panics
    /// If the block has another number of channels.
    pub fn read(&mut self, mut block: BlockMut<'_>) -> Result<usize, FileError> {
        assert_eq!(block.channels(), self.channels());
        let frames = (self.frames() - self.position).min(block.frames() as u64) as usize;
        block.slice(frames..block.frames()).fill(0.0);
        if frames == 0 {
            return Ok(0);
        }
        let refuse = |why| FileError::new(&self.path, why);
        self.decoder.fill(block.slice(0..frames)).map_err(refuse)?;
        planar::peak(block.as_block().slice(0..frames), self.position)
            .map_err(|fault| refuse(format!("{fault}; mend the file or export it again")))?;
        self.position += frames as u64;
        Ok(frames)
    }

    /// Loads the rest of the file, up to [`MAX_SAMPLES`].
    pub fn read_to_end(mut self) -> Result<Audio, FileError> {
        let (channels, frames) = (self.channels(), self.frames() - self.position);
        if frames.saturating_mul(channels as u64) > MAX_SAMPLES {
            let why = format!(
                "has {channels} channels of {frames} frames, past the limit of {MAX_SAMPLES} \
                 samples in memory; split it or shorten it"
            );
            return Err(FileError::new(&self.path, why));
        }
        let mut buffer = Buffer::new(channels, frames as usize);
        self.read(buffer.block_mut())?;
        Ok(Audio { buffer, sample_rate: self.sample_rate() })
    }
}

fn unsupported(what: &str) -> String {
    format!(
        "{what}. pinna reads WAV, FLAC, AIFF, MP3 and mono or stereo Vorbis; convert others with \
         `ffmpeg -i IN -c:a pcm_f32le OUT.wav`"
    )
}

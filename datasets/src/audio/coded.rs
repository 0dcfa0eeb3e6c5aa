//! Reading FLAC, AIFF, MP3 and Vorbis, with symphonia.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use pinna_dsp::BlockMut;
use symphonia::core::codecs::audio::well_known::CODEC_ID_VORBIS;
use symphonia::core::codecs::audio::{AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error;
use symphonia::core::formats::{FormatReader, Track, TrackType};
use symphonia::core::io::{MediaSourceStream, ReadOnlySource};
use symphonia::core::packet::Packet;

use super::{Decoder, Header, unsupported};
use crate::error::damaged;

/// Some Vorbis encoders misstate the time of a page by up to a packet, in frames.
const VORBIS_SLACK: i64 = 1024;
/// An encoder pads by less than this many frames.
const MAX_PADDING: u64 = 4 * 1152;

struct Coded {
    packets: Packets,
    decoder: Box<dyn AudioDecoder>,
    sample_rate: u32,
    /// The last packet's channels, and how many of their frames have been given out.
    decoded: Vec<Vec<f32>>,
    taken: usize,
    /// The frames that the header promises, and those decoded so far.
    frames: u64,
    position: u64,
}

/// The packets of a file's audio track.
struct Packets {
    reader: Box<dyn FormatReader>,
    track: Track,
}

impl Packets {
    fn open(file: &File) -> Result<Self, String> {
        let copy = untagged(file).map_err(damaged)?;
        // Allowed to seek, symphonia guesses the length of an MP3 that states none, and cuts it there.
        let stream =
            MediaSourceStream::new(Box::new(ReadOnlySource::new(copy)), Default::default());
        let probe = symphonia::default::get_probe();
        let reader = probe
            .probe(&Default::default(), stream, Default::default(), Default::default())
            .map_err(explain)?;
        let track = reader.default_track(TrackType::Audio).cloned();
        Ok(Self { track: track.ok_or_else(|| unsupported("has no audio track"))?, reader })
    }

    fn next(&mut self) -> Result<Option<Packet>, String> {
        loop {
            match self.reader.next_packet().map_err(explain)? {
                Some(packet) if packet.track_id != self.track.id => {}
                // symphonia would drop all that follows the first of several MP3 files.
                Some(packet) if packet.trim_end.get() > MAX_PADDING => {
                    return Err(explain(Error::ResetRequired));
                }
                packet => return Ok(packet),
            }
        }
    }

    /// Adds up the packets' lengths, without decoding them. symphonia skips packets that fail their
    /// checksum, which shows as a jump in time of more than `slack` frames.
    fn count(mut self, slack: i64) -> Result<u64, String> {
        let (mut frames, mut due) = (0u64, i64::MAX);
        while let Some(packet) = self.next()? {
            if packet.pts.get().saturating_sub(slack) > due {
                return Err(damaged(format!("audio is missing after frame {frames}")));
            }
            frames += packet.dur.get();
            let span = packet.trim_start.get() + packet.dur.get() + packet.trim_end.get();
            due = packet.pts.get().saturating_add_unsigned(span);
        }
        Ok(frames)
    }
}

/// The file from its start, without the ID3v1 tag that taggers append even to FLAC.
fn untagged(mut file: &File) -> io::Result<io::Take<File>> {
    let (size, mut mark) = (file.metadata()?.len(), [0; 3]);
    let tag = file.seek(SeekFrom::Start(size.saturating_sub(128)))?;
    let tagged = file.read_exact(&mut mark).is_ok() && mark == *b"TAG";
    file.rewind()?;
    Ok(file.try_clone()?.take(if tagged { tag } else { size }))
}

/// `start` is the file's first bytes.
pub(super) fn open(file: File, start: &[u8]) -> Result<(Header, Box<dyn Decoder>), String> {
    let container = match start {
        [b'f', b'L', b'a', b'C', ..] | [b'I', b'D', b'3', ..] | [0xff, 0xe0..=0xff, ..] => "",
        [b'F', b'O', b'R', b'M', ..] => "AIFF, ",
        [b'O', b'g', b'g', b'S', ..] => "Ogg, ",
        [0x89, b'H', b'D', b'F', ..] => return Err("is a SOFA or HDF5 file, not audio".to_owned()),
        // symphonia would search on, and find what looks like MP3 in almost any file.
        _ => return Err(unsupported("is not an audio file of a known format")),
    };
    let track = Packets::open(&file)?.track;
    let params = track.codec_params.as_ref().and_then(|params| params.audio());
    let params = params.ok_or_else(|| unsupported("holds audio in an unknown codec"))?;
    let decoder = symphonia::default::get_codecs()
        .make_audio_decoder(params, &AudioDecoderOptions::default().gapless(true))
        .map_err(|_| unsupported("holds audio in a codec that cannot be decoded, such as Opus"))?;
    let channels = params.channels.as_ref().map_or(0, |channels| channels.count());
    if params.codec == CODEC_ID_VORBIS && channels > 2 {
        // symphonia 0.6 gives wrong samples for these, and no error.
        return Err(unsupported(&format!("is Vorbis of {channels} channels")));
    }
    let frames = match track.num_frames {
        Some(frames) => frames,
        None if params.codec == CODEC_ID_VORBIS => Packets::open(&file)?.count(VORBIS_SLACK)?,
        None => Packets::open(&file)?.count(0)?,
    };
    let codec = match decoder.codec_info().short_name {
        "vorbis" => "Vorbis".to_owned(),
        name => name.to_uppercase().replace('_', " "),
    };
    let bits = params.bits_per_sample.map_or(String::new(), |bits| format!(", {bits}-bit"));
    let (format, sample_rate) =
        (format!("{container}{codec}{bits}"), params.sample_rate.unwrap_or(0));
    let (packets, decoded) = (Packets::open(&file)?, vec![Vec::new(); channels]);
    let coded = Coded { packets, decoder, sample_rate, decoded, taken: 0, frames, position: 0 };
    Ok((Header { channels, sample_rate, frames, format, channel_mask: None }, Box::new(coded)))
}

impl Coded {
    /// Decodes the next packet, if there is one.
    fn advance(&mut self) -> Result<bool, String> {
        let Some(packet) = self.packets.next()? else { return Ok(false) };
        let audio = self.decoder.decode(&packet).map_err(explain)?;
        if (audio.num_planes(), audio.spec().rate()) != (self.decoded.len(), self.sample_rate) {
            return Err(explain(Error::ResetRequired));
        }
        audio.copy_to_vecs_planar(&mut self.decoded);
        self.taken = 0;
        self.position += audio.frames() as u64;
        Ok(true)
    }
}

impl Decoder for Coded {
    fn fill(&mut self, mut block: BlockMut<'_>) -> Result<(), String> {
        let mut filled = 0;
        while filled < block.frames() {
            let count = (self.decoded[0].len() - self.taken).min(block.frames() - filled);
            for (to, from) in block.iter_mut().zip(&self.decoded) {
                to[filled..][..count].copy_from_slice(&from[self.taken..][..count]);
            }
            (filled, self.taken) = (filled + count, self.taken + count);
            if count == 0 && !self.advance()? {
                let Self { frames, position, .. } = self;
                return Err(damaged(format!("it declares {frames} frames and holds {position}")));
            }
        }
        // At the promised end, nothing may be left.
        while self.position == self.frames
            && self.taken == self.decoded[0].len()
            && self.advance()?
        {}
        if self.position > self.frames {
            return Err(damaged(format!(
                "it holds more than the {} frames it declares",
                self.frames
            )));
        }
        Ok(())
    }
}

fn explain(error: Error) -> String {
    match error {
        Error::Unsupported(what) => unsupported(&format!("cannot be decoded ({what})")),
        Error::ResetRequired => unsupported("is several streams joined end to end"),
        error => damaged(error),
    }
}

//! Reading WAV. `waveadapter` parses the header; the samples are converted here, a block at a time.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::RangeInclusive;

use audioadapter_sample::sample::{ALAW, BytesSample, MULAW, RawSample};
use pinna_dsp::BlockMut;
use waveadapter::{FmtChunk, WavParams};

use super::planar::{pieces, split};
use super::{Decoder, Header, unsupported};
use crate::error::damaged;

/// What follows the format's code in an extensible header's GUID, ordinarily and in `.amb` files.
const PLAIN_GUID: [u8; 12] = *b"\x00\x00\x10\x00\x80\x00\x00\xaa\x00\x38\x9b\x71";
const B_FORMAT_GUID: [u8; 12] = *b"\x21\x07\xd3\x11\x86\x44\xc8\xc1\xca\x00\x00\x00";
/// SoX, GStreamer and arecord declare about 2 GiB when they write to a pipe.
const PIPED_LENGTHS: RangeInclusive<u64> = 0x7fff_0000..=0x8000_0000;
/// More bytes than this after the samples, in no chunk, are samples that the header missed.
const MAX_STRAY_BYTES: u64 = 1 << 16;
const FULL_SCALE: f32 = 2_147_483_648.0;

type Convert = fn(&[u8], BlockMut<'_>);

struct Wav {
    file: File,
    frame_bytes: usize,
    convert: Convert,
    bytes: Vec<u8>,
}

pub(super) fn open(mut file: File, size: u64) -> Result<(Header, Box<dyn Decoder>), String> {
    let params = waveadapter::header::read_wav_header(&mut file).map_err(damaged)?;
    let (format, convert) = encoding(&params.fmt)?;
    let frame_bytes = usize::from(params.fmt.block_align);
    let header = Header {
        channels: params.channels(),
        sample_rate: params.fmt.sample_rate,
        frames: data_bytes(&params, &mut file, size)? / frame_bytes as u64,
        format,
        channel_mask: params.channel_mask().filter(|&mask| mask != 0),
    };
    file.seek(SeekFrom::Start(params.data_offset)).map_err(damaged)?;
    Ok((header, Box::new(Wav { file, frame_bytes, convert, bytes: Vec::new() })))
}

/// How many bytes of samples there are, which a writer that could not seek has not said.
fn data_bytes(params: &WavParams, file: &mut File, size: u64) -> Result<u64, String> {
    let (declared, present) = (params.data_length, size.saturating_sub(params.data_offset));
    let last = params.chunks_after.is_empty();
    let placeholder = declared == 0 || PIPED_LENGTHS.contains(&declared);
    if params.length_is_unknown() || (last && placeholder) {
        return Ok(present);
    }
    let frames = |bytes| bytes / u64::from(params.fmt.block_align);
    let lengths = format!("declares {} frames and holds {}", frames(declared), frames(present));
    if frames(declared) > frames(present) {
        return Err(format!("is cut short: it {lengths}; copy or export it again"));
    } else if last && present.saturating_sub(declared) > MAX_STRAY_BYTES {
        let mut next = [0; 3];
        let end = SeekFrom::Start(params.data_offset + declared.next_multiple_of(2));
        file.seek(end).and_then(|_| file.read_exact(&mut next)).map_err(damaged)?;
        if next != *b"ID3" {
            return Err(format!(
                "{lengths}, as when a recorder stops early or passes 4 GiB; mend it with `ffmpeg \
                 -ignore_length 1 -i IN -c copy -rf64 auto OUT.wav`"
            ));
        }
    }
    Ok(declared)
}

/// Samples fill their container from the top, so its width alone decides how to read them.
fn encoding(fmt: &FmtChunk) -> Result<(String, Convert), String> {
    let (code, container) = match fmt.sub_format() {
        Some([low, high, 0, 0, rest @ ..]) if rest == PLAIN_GUID => ([low, high], "WAV"),
        Some([low, high, 0, 0, rest @ ..]) if rest == B_FORMAT_GUID => {
            ([low, high], "WAV (B-format, in FuMa order and gains)")
        }
        _ => (fmt.format_code.to_le_bytes(), "WAV"),
    };
    let (code, bits) = (u16::from_le_bytes(code), fmt.bits_per_sample);
    let width = bits.div_ceil(8);
    let (name, convert): (_, Convert) = match (code, width) {
        (1, 1) => ("PCM", |from, to| split(from, to, |[a]| (f32::from(a) - 128.0) / 128.0)),
        (1, 2) => {
            ("PCM", |from, to| split(from, to, |a| f32::from(i16::from_le_bytes(a)) / 32_768.0))
        }
        (1, 3) => ("PCM", |from, to| split(from, to, |[a, b, c]| whole([0, a, b, c]))),
        (1, 4) => ("PCM", |from, to| split(from, to, whole)),
        (3, 4) => ("float", |from, to| split(from, to, f32::from_le_bytes)),
        (3, 8) => ("float", |from, to| split(from, to, |a| f64::from_le_bytes(a) as f32)),
        (6, 1) => ("A-law", |from, to| split(from, to, companded::<ALAW>)),
        (7, 1) => ("mu-law", |from, to| split(from, to, companded::<MULAW>)),
        _ => {
            let what = format!("is a WAV file in the encoding {code:#06x}, of {bits} bits");
            return Err(unsupported(&what));
        }
    };
    // Writers disagree on where such samples lie in their padding.
    if u32::from(fmt.block_align) != u32::from(width) * u32::from(fmt.channels) {
        let (channels, bytes) = (fmt.channels, fmt.block_align);
        return Err(unsupported(&format!(
            "puts {channels} x {bits} bits in frames of {bytes} bytes"
        )));
    }
    let bits = fmt.valid_bits_per_sample().filter(|&valid| valid != 0).unwrap_or(bits);
    Ok((format!("{container}, {bits}-bit {name}"), convert))
}

fn whole(bytes: [u8; 4]) -> f32 {
    i32::from_le_bytes(bytes) as f32 / FULL_SCALE
}

fn companded<Law: BytesSample + RawSample>(byte: [u8; 1]) -> f32 {
    Law::from_slice(&byte).to_scaled_float()
}

impl Decoder for Wav {
    fn fill(&mut self, mut block: BlockMut<'_>) -> Result<(), String> {
        for piece in pieces(block.frames(), self.frame_bytes) {
            self.bytes.resize(piece.len() * self.frame_bytes, 0);
            self.file.read_exact(&mut self.bytes).map_err(damaged)?;
            (self.convert)(&self.bytes, block.slice(piece));
        }
        Ok(())
    }
}

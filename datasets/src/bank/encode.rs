//! The encoders of a bank's sounds.

use std::fmt::Display;
use std::io::Write;
use std::num::NonZero;

use audio_codec_algorithms::{AdpcmImaState, decode_adpcm_ima_ms, encode_adpcm_ima_ms};
use opus_pure::{Application, MAX_PACKET_BYTES, OggOpusWriter, OpusEncoder, OpusHead, OpusTags};
use pinna_dsp::{Block, Buffer};
use vorbis_rs::{VorbisBitrateManagementStrategy as Strategy, VorbisEncoder, VorbisEncoderBuilder};

use super::{Codec, Entry};
use crate::audio::adpcm::{BANK_BYTES, BANK_FRAMES};
use crate::audio::planar::interleave;

/// Ogg's serial number, which is fixed so that a bank's bytes are.
const SERIAL: u32 = 1;
/// Opus's kilobits a second for each channel, unless others are asked for. With fewer, it codes a
/// sound of 16 to 24 kHz as speech, which takes up to 3 dB from noise.
const OPUS_KBPS: f64 = 64.0;
/// Vorbis's quality, unless a rate is asked for: 5 on oggenc's scale.
const VORBIS_QUALITY: f32 = 0.5;

/// Encodes blocks of one size, of which only the last may be short.
trait Blocks {
    fn encode(&mut self, block: Block<'_>) -> Result<(), String>;

    fn finish(self: Box<Self>) -> Result<(), String> {
        Ok(())
    }
}

/// Takes blocks of any size.
pub struct Encoder<'a> {
    codec: Box<dyn Blocks + 'a>,
    pending: Buffer,
    filled: usize,
}

fn failed(why: impl Display) -> String {
    format!("cannot be encoded: {why}")
}

/// Errors go on from the name of the sound.
pub fn start<'a>(
    entry: &Entry,
    kbps: Option<f64>,
    sink: &'a mut dyn Write,
) -> Result<Encoder<'a>, String> {
    let (codec, frames): (Box<dyn Blocks>, _) = match entry.codec {
        Codec::Pcm => (Box::new(Pcm { sink, bits: entry.bits }), 4_096),
        Codec::Adpcm => {
            (Box::new(Adpcm { sink, states: vec![None; entry.channels] }), 16 * BANK_FRAMES)
        }
        Codec::Vorbis => (Box::new(vorbis(entry, kbps, sink)?), 4_096),
        Codec::Opus => {
            let opus = Opus::new(entry, kbps, sink)?;
            let frames = opus.frames;
            (Box::new(opus), frames)
        }
    };
    Ok(Encoder { codec, pending: Buffer::new(entry.channels, frames), filled: 0 })
}

impl Encoder<'_> {
    pub fn write(&mut self, mut block: Block<'_>) -> Result<(), String> {
        while block.frames() > 0 {
            let count = block.frames().min(self.pending.frames() - self.filled);
            self.pending
                .slice_mut(self.filled..self.filled + count)
                .copy_from(block.slice(0..count));
            (block, self.filled) = (block.slice(count..block.frames()), self.filled + count);
            if self.filled == self.pending.frames() {
                self.codec.encode(self.pending.block())?;
                self.filled = 0;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(), String> {
        if self.filled > 0 {
            self.codec.encode(self.pending.slice(0..self.filled))?;
        }
        self.codec.finish()
    }
}

/// A block's frames, and then silence up to that many.
fn interleaved(block: Block<'_>, frames: usize) -> Vec<f32> {
    let mut samples = vec![0.0; block.channels() * frames];
    interleave(block, &mut samples[..block.channels() * block.frames()]);
    samples
}

struct Pcm<'a> {
    sink: &'a mut dyn Write,
    bits: u16,
}

impl Blocks for Pcm<'_> {
    fn encode(&mut self, block: Block<'_>) -> Result<(), String> {
        let (samples, width) = (interleaved(block, block.frames()), usize::from(self.bits / 8));
        let mut bytes = Vec::with_capacity(samples.len() * width);
        for sample in samples {
            let word = match self.bits {
                32 => sample.to_le_bytes(),
                _ => ((sample * 2_147_483_648.0) as i32).to_le_bytes(),
            };
            bytes.extend_from_slice(&word[4 - width..]);
        }
        self.sink.write_all(&bytes).map_err(failed)
    }
}

struct Adpcm<'a> {
    sink: &'a mut dyn Write,
    states: Vec<Option<AdpcmImaState>>,
}

impl Blocks for Adpcm<'_> {
    fn encode(&mut self, block: Block<'_>) -> Result<(), String> {
        if block.iter().flatten().any(|sample| sample.abs() > 1.0) {
            return Err(
                "goes past full scale, where ADPCM would clip; lower it, or use another codec"
                    .into(),
            );
        }
        let mut bytes = Vec::new();
        for first in (0..block.frames()).step_by(BANK_FRAMES) {
            for (channel, state) in block.iter().zip(&mut self.states) {
                let sample = |n: usize| channel[(first + n).min(channel.len() - 1)];
                let whole = std::array::from_fn(|n| (sample(n) * 32_768.0).round() as i16);
                bytes.extend(adpcm(&whole, state.get_or_insert_with(|| best_start(&whole))));
            }
        }
        self.sink.write_all(&bytes).map_err(failed)
    }
}

fn adpcm(samples: &[i16; BANK_FRAMES], state: &mut AdpcmImaState) -> [u8; BANK_BYTES] {
    let mut bytes = [0; BANK_BYTES];
    encode_adpcm_ima_ms(samples, std::slice::from_mut(state), &mut bytes).expect("the sizes agree");
    bytes
}

/// The first step size with the least error. The smallest would blunt an attack, and so a loop's seam.
fn best_start(samples: &[i16; BANK_FRAMES]) -> AdpcmImaState {
    let error = |state: &AdpcmImaState| -> i64 {
        let (bytes, mut decoded) = (adpcm(samples, &mut state.clone()), [0; BANK_FRAMES]);
        decode_adpcm_ima_ms(&bytes, false, &mut decoded).expect("the sizes agree");
        samples.iter().zip(decoded).map(|(&a, b)| (i64::from(a) - i64::from(b)).pow(2)).sum()
    };
    let states = (0..=88).map(|step_index| AdpcmImaState { predictor: 0, step_index });
    states.min_by_key(error).unwrap_or_default()
}

fn vorbis<'a>(
    entry: &Entry,
    kbps: Option<f64>,
    sink: &'a mut dyn Write,
) -> Result<VorbisEncoder<&'a mut dyn Write>, String> {
    let shape = NonZero::new(entry.sample_rate).zip(NonZero::new(entry.channels as u8));
    let (rate, channels) = shape.ok_or("holds no samples")?;
    let strategy = match kbps.and_then(|kbps| NonZero::new((1e3 * kbps) as u32)) {
        Some(target_bitrate) => Strategy::Vbr { target_bitrate },
        None => Strategy::QualityVbr { target_quality: VORBIS_QUALITY },
    };
    let mut builder = VorbisEncoderBuilder::new_with_serial(rate, channels, sink, SERIAL as i32);
    builder.bitrate_management_strategy(strategy).build().map_err(|why| match kbps {
        Some(kbps) => format!(
            "has no Vorbis mode for {kbps} kbps with its {channels} channels at {rate} Hz; change `kbps`, or leave it out"
        ),
        None => failed(why),
    })
}

impl Blocks for VorbisEncoder<&mut dyn Write> {
    fn encode(&mut self, block: Block<'_>) -> Result<(), String> {
        self.encode_audio_block(block.iter().collect::<Vec<_>>()).map_err(failed)
    }

    fn finish(self: Box<Self>) -> Result<(), String> {
        VorbisEncoder::finish(*self).map(drop).map_err(failed)
    }
}

struct Opus<'a> {
    encoder: OpusEncoder,
    writer: OggOpusWriter<&'a mut dyn Write>,
    /// In a packet, of 20 ms.
    frames: usize,
}

impl<'a> Opus<'a> {
    fn new(entry: &Entry, kbps: Option<f64>, sink: &'a mut dyn Write) -> Result<Self, String> {
        let (rate, channels) = (entry.opus_rate()?, entry.channels);
        let mut encoder =
            OpusEncoder::new(rate as i32, channels, Application::Audio).map_err(failed)?;
        let usual = OPUS_KBPS * channels as f64;
        // Opus's second is shorter than the sound's if it was told a higher rate.
        let asked = kbps.map(|kbps| kbps * f64::from(rate) / f64::from(entry.sample_rate));
        encoder.bitrate_bps = (1e3 * asked.unwrap_or(usual).min(510.0)) as i32;
        let head = OpusHead::for_encoder(&encoder, rate);
        let writer =
            OggOpusWriter::with_serial(sink, head, OpusTags::new(), SERIAL).map_err(failed)?;
        Ok(Self { encoder, writer, frames: rate as usize / 50 })
    }
}

impl Blocks for Opus<'_> {
    fn encode(&mut self, block: Block<'_>) -> Result<(), String> {
        let (samples, mut packet) = (interleaved(block, self.frames), [0; MAX_PACKET_BYTES]);
        let bytes = self.encoder.encode(&samples, self.frames, &mut packet).map_err(failed)?;
        self.writer.write_packet(&packet[..bytes]).map_err(failed)
    }

    fn finish(mut self: Box<Self>) -> Result<(), String> {
        // The encoder is late by less than a packet. The index, not the stream, gives the end.
        self.encode(Buffer::new(self.encoder.channels(), 1).block())?;
        self.writer.finish().map(drop).map_err(failed)
    }
}

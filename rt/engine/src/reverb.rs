//! The bus effect that plays a reverb to the receiver.

use glam::DVec3;
use nalgebra::DMatrix;
use pinna_dsp::effect::{Gain, Tap, Taps, cells};
use pinna_dsp::filter::Tone;
use pinna_dsp::random::Random;
use pinna_dsp::reverb::{Field, Reflections, Reverb, STREAMS, Tail};
use pinna_dsp::{Block, BlockMut, Buffer, Fault, Node, Parameter};
use pinna_spatial::harmonics::{self, MAX_ORDER};
use pinna_spatial::sphere::{lattice, mirrored};

use crate::envelope::{Envelope, Follower};
use crate::error::{require, within};
use crate::voice::World;
use crate::{CELL, Config, Error, Receiver};

/// The delays in seconds of the copies of each stream, when a field needs more waves than a reverb
/// has streams. Noise is uncorrelated with itself this much later.
const COPIES: [f64; 4] = [0.0, 0.0043, 0.0097, 0.0161];
/// The number of discrete reflections.
const REFLECTIONS: usize = 12;

/// Feeds a [`Reverb`] from a bus's reverb send, and adds its field to the bus.
///
/// As an insert, leave [`Self::dry`] at 1. On an auxiliary bus, set it to 0.
///
/// A diffuse tail reaches the receiver as uncorrelated plane waves from all around. So AmbiX
/// channels are uncorrelated with an energy of 1 / (2n + 1), and microphones are as coherent as
/// their spacing says. A stereo reverb joins the bus's flat left and right.
pub struct ReverbEffect {
    /// From the send to the streams that `spread` takes.
    reverb: Box<dyn Reverb>,
    /// Turns a recorded AmbiX field into plane waves, for a receiver that is not ambisonic.
    decoder: Option<(Taps, Buffer)>,
    /// Makes the last of the streams, which the reflections read.
    early: Option<Tone>,
    streams: Buffer,
    spread: Taps,
    /// Makes the bus as late as the reverb.
    align: Option<Taps>,
    /// (dry, wet)
    parameters: (Parameter, Parameter),
    gains: (Gain, Gain),
    scratch: Buffer,
    send: Vec<f32>,
    has_tail: bool,
    /// Scales all that it adds.
    envelope: Option<Follower>,
}

impl ReverbEffect {
    /// The farthest that a microphone may be from the listener, in seconds of travel.
    const FARTHEST: f64 = 1.0;

    /// An effect for the buses of an engine with this configuration and receiver.
    pub fn new(
        mut reverb: Box<dyn Reverb>,
        reflections: Option<&Reflections>,
        config: &Config,
        receiver: &Receiver,
    ) -> Result<Self, Error> {
        config.check().and(receiver.check())?;
        let (field, rate) = (reverb.field(), config.sample_rate);
        if let Field::Ambix(order) = field {
            within("a reverb's order", order, 1..=MAX_ORDER)?;
        }
        let (inputs, streams, wanted) = (reverb.inputs(), reverb.outputs(), field.channels());
        require((inputs, streams) == (1, wanted), || {
            format!("this reverb needs 1 input and {wanted} outputs, not {inputs} and {streams}")
        })?;
        let farthest = Self::FARTHEST * config.speed_of_sound;
        require(
            receiver.pickups().iter().all(|pickup| pickup.offset.length() <= farthest),
            || format!("with a reverb, microphones must be within {farthest:.0} m of the listener"),
        )?;
        reverb.prepare(config.quantum);

        let stage = Stage::new(receiver, field, f64::from(rate), config.speed_of_sound);
        let (decoder, mut taps) = stage.late(field);
        let mut early = None;
        if let Some(reflections) = reflections {
            for db in reflections.level_db.0 {
                within("the level of the reflections", db, Tail::LEVELS_DB)?;
            }
            let tone = Tone::new("the level of the reflections", reflections.level_db, rate);
            early = Some(tone.map_err(|error| Error::Invalid(error.to_string()))?);
            taps.extend(stage.reflections(reflections, streams, reverb.latency())?);
        }
        let channels = receiver.channels() + World::EXTRA_CHANNELS;
        let spread = Taps::new(streams + 1, channels, &taps);
        let delay = (reverb.latency() + spread.latency()) as f64;
        let through: Vec<_> =
            (0..channels).map(|input| Tap { input, output: input, gain: 1.0, delay }).collect();
        let (dry, wet, frames) = (Parameter::unity(), Parameter::unity(), config.quantum);
        Ok(Self {
            reverb,
            decoder: decoder.map(|decoder| (decoder, Buffer::new(streams, frames))),
            early,
            streams: Buffer::new(streams + 1, frames),
            spread,
            align: (delay > 0.0).then(|| Taps::new(channels, channels, &through)),
            gains: (Gain::new(dry.clone(), channels, rate), Gain::new(wet.clone(), 1, rate)),
            parameters: (dry, wet),
            scratch: Buffer::new(channels, frames),
            send: vec![0.0; frames],
            has_tail: true,
            envelope: None,
        })
    }

    /// The gain of the bus's own signal, its send included. It starts at 1.
    pub fn dry(&self) -> Parameter {
        self.parameters.0.clone()
    }

    /// The gain from the send into the reverb. It starts at 1; what is ringing already rings on.
    pub fn wet(&self) -> Parameter {
        self.parameters.1.clone()
    }

    /// Gives the reverb's output a gain that can be planned to the frame, as a zone needs. It scales
    /// what is ringing too. `frame` is the [nodes'](crate::Controller::node_frame) when it is inserted.
    pub fn envelope(&mut self, gain: f64, frame: u64) -> Envelope {
        let (envelope, follower) = Envelope::new(gain, frame, self.latency());
        self.envelope = Some(follower);
        envelope
    }

    /// Leaves only the discrete reflections.
    pub fn without_tail(self) -> Self {
        Self { has_tail: false, ..self }
    }

    fn process_part(&mut self, input: Block<'_>, mut output: BlockMut<'_>) -> Result<(), Fault> {
        let (frames, last, count) = (input.frames(), input.channels() - 1, self.reverb.outputs());
        let mut send = BlockMut::new(&mut self.send, 1, frames);
        self.gains.1.process(input.select(last..last + 1), send.reborrow())?;
        let mut streams = self.streams.slice_mut(0..frames);
        if !self.has_tail {
            streams.select(0..count).fill(0.0);
        } else if let Some((decoder, field)) = &mut self.decoder {
            self.reverb.process(send.as_block(), field.slice_mut(0..frames))?;
            decoder.process(field.slice(0..frames), streams.select(0..count))?;
        } else {
            self.reverb.process(send.as_block(), streams.select(0..count))?;
        }
        if let Some(tone) = &mut self.early {
            streams.select(count..count + 1).copy_from(send.as_block());
            streams.channel_mut(count).chunks_mut(CELL).for_each(|cell| tone.process(cell));
        }
        let mut scratch = self.scratch.slice_mut(0..frames);
        if let Some(align) = &mut self.align {
            align.process(input, scratch.reborrow())?;
            self.gains.0.process(scratch.as_block(), output.reborrow())?;
        } else {
            self.gains.0.process(input, output.reborrow())?;
        }
        self.spread.process(streams.as_block(), scratch.reborrow())?;
        if let Some(envelope) = &mut self.envelope {
            envelope.apply(scratch.reborrow(), &mut self.send[..frames]);
        }
        output.add(scratch.as_block());
        Ok(())
    }
}

impl Node for ReverbEffect {
    fn inputs(&self) -> usize {
        self.spread.outputs()
    }

    fn outputs(&self) -> usize {
        self.spread.outputs()
    }

    fn latency(&self) -> usize {
        self.reverb.latency() + self.spread.latency()
    }

    fn tail(&self) -> usize {
        self.reverb.tail() + self.spread.tail()
    }

    fn process(&mut self, input: Block<'_>, mut output: BlockMut<'_>) -> Result<(), Fault> {
        cells(input.frames(), self.send.len())
            .try_for_each(|span| self.process_part(input.slice(span.clone()), output.slice(span)))
    }
}

/// Designs the taps from a reverb's streams to a receiver.
pub(crate) struct Stage<'a> {
    receiver: &'a Receiver,
    rate: f64,
    speed: f64,
    /// Waves are timed from this point, where the send is picked up, and come `wait` frames later.
    origin: DVec3,
    wait: f64,
}

impl<'a> Stage<'a> {
    pub fn new(receiver: &'a Receiver, field: Field, rate: f64, speed: f64) -> Self {
        let places: Vec<_> = receiver.pickups().iter().map(|pickup| pickup.offset).collect();
        let origin = places.first().copied().unwrap_or_default();
        let span = places.iter().map(|place| place.distance(origin)).fold(0.0, f64::max);
        // The direct sound may reach a microphone a span late, and a wave may reach it a span early.
        // A recording keeps its own timing, since it may hold the direct sound.
        let wait = if matches!(field, Field::Diffuse) { 2.0 * span / speed * rate } else { 0.0 };
        Self { receiver, rate, speed, origin, wait: wait.ceil() }
    }
    /// The taps of a stream that arrives as a plane wave.
    fn wave(&self, input: usize, direction: DVec3, gain: f64, delay: f64) -> Vec<Tap> {
        let delay = delay + self.wait + direction.dot(self.origin) / self.speed * self.rate;
        let heard = self.receiver.plane_wave(direction, self.speed / self.rate).into_iter();
        let tap = |tap: crate::Tap| Tap {
            input,
            output: tap.channel,
            gain: tap.gain * gain as f32,
            delay: tap.delay + delay,
        };
        heard.map(tap).collect()
    }

    /// The decoder that the field must pass through first, if any, and the taps.
    pub fn late(&self, field: Field) -> (Option<Taps>, Vec<Tap>) {
        let (channels, plain) = (self.receiver.channels(), |input, output| Tap {
            input,
            output,
            gain: 1.0,
            delay: 0.0,
        });
        match (field, self.receiver) {
            (Field::Diffuse, _) => (None, self.diffuse()),
            (Field::Stereo, _) => (None, vec![plain(0, channels), plain(1, channels + 1)]),
            (Field::Ambix(_), Receiver::Ambisonics(_)) => {
                (None, (0..channels.min(field.channels())).map(|n| plain(n, n)).collect())
            }
            // As many waves as channels: then a diffuse field keeps its energy at any spacing.
            (Field::Ambix(order), _) => {
                let (count, waves) = (field.channels(), mirrored(order));
                let matrix = orthogonal_harmonics(order, &waves);
                let tap = |index: usize| {
                    let (channel, wave) = (index / count, index % count);
                    let gain =
                        matrix[(channel, wave)] / (diffuse_rms(channel) * (count as f64).sqrt());
                    Tap { gain: gain as f32, ..plain(channel, wave) }
                };
                let decoder = Taps::new(count, count, &Vec::from_iter((0..count * count).map(tap)));
                let waves = waves.into_iter().enumerate();
                (Some(decoder), waves.flat_map(|(n, from)| self.wave(n, from, 1.0, 0.0)).collect())
            }
        }
    }

    fn diffuse(&self) -> Vec<Tap> {
        let few = matches!(self.receiver, Receiver::Ambisonics(..=3));
        let count = if few { STREAMS } else { STREAMS * COPIES.len() };
        // Each wave's stream, sign and delay. The signs are the rows of a Hadamard matrix, so the
        // combs of four streams add up to a flat spectrum.
        let source = |wave: usize| {
            let (stream, copy) = (wave * 27 % count % STREAMS, wave * 27 % count / STREAMS);
            let sign = if (stream & copy).count_ones().is_multiple_of(2) { 1.0 } else { -1.0 };
            (stream, sign, (COPIES[copy] * self.rate).round())
        };
        let mut taps = Vec::new();
        if let Receiver::Ambisonics(order) = *self.receiver {
            let waves = Vec::from_iter(lattice(count));
            for (output, row) in orthogonal_harmonics(order, &waves).row_iter().enumerate() {
                taps.extend(row.iter().enumerate().map(|(wave, weight)| {
                    let (input, sign, delay) = source(wave);
                    Tap { input, output, gain: (sign * weight * diffuse_rms(output)) as f32, delay }
                }));
            }
            return taps;
        }
        for (wave, direction) in lattice(count).enumerate() {
            let (input, sign, delay) = source(wave);
            taps.extend(self.wave(input, direction, sign / (count as f64).sqrt(), delay));
        }
        taps
    }

    /// Equal reflections at uneven times, read from stream `input` and made `late` frames later.
    fn reflections(&self, of: &Reflections, input: usize, late: usize) -> Result<Vec<Tap>, Error> {
        let first = within("the delay of the reflections", of.delay, 0.0..=2.0)? * self.rate;
        let span = within("the span of the reflections", of.span, 0.0..=2.0)? * self.rate;
        // No two share a frame, where their amplitudes would add and not their energies.
        let (span, mut random) = ((span - REFLECTIONS as f64).max(0.0), Random::new(0));
        let directions: Vec<_> = lattice(REFLECTIONS).collect();
        let reflection = |n: usize| {
            let place = (n as f64 + random.uniform(0.0, n.min(1) as f64)) / REFLECTIONS as f64;
            let delay = (first + place * span).round() + (late + n) as f64;
            // With equal signs they would pile up 11 dB at low frequencies.
            let sign = if 0b1001_0110_1100 >> n & 1 == 0 { 1.0 } else { -1.0 };
            let direction = directions[(5 * n + 4) % REFLECTIONS];
            self.wave(input, direction, sign / (REFLECTIONS as f64).sqrt(), delay)
        };
        Ok((0..REFLECTIONS).flat_map(reflection).collect())
    }
}

/// The RMS of an AmbiX channel in a diffuse field of unit pressure.
fn diffuse_rms(channel: usize) -> f64 {
    ((2 * harmonics::order_of(channel) + 1) as f64).sqrt().recip()
}

/// A matrix with orthonormal rows that are near to the harmonics of some waves. The harmonics
/// themselves are orthogonal only on many more points. Each order yields to those below it, so the
/// pressure is exact, and so is a microphone's pattern if the waves are spread evenly.
fn orthogonal_harmonics(order: usize, waves: &[DVec3]) -> DMatrix<f64> {
    let gains = waves.iter().flat_map(|&direction| harmonics::sn3d(order, direction));
    let mut matrix = DMatrix::from_iterator(harmonics::channels(order), waves.len(), gains);
    for (channel, mut row) in matrix.row_iter_mut().enumerate() {
        row /= diffuse_rms(channel);
    }
    for rows in [0..1, 1..4, 4..matrix.nrows()].into_iter().filter(|rows| !rows.is_empty()) {
        let (lower, own) = (matrix.rows_range(..rows.start), matrix.rows_range(rows.clone()));
        let rest = own - own * lower.transpose() * lower;
        let gram = (&rest * rest.transpose()).symmetric_eigen();
        let scales = DMatrix::from_diagonal(&gram.eigenvalues.map(|value| value.sqrt().recip()));
        let nearest = &gram.eigenvectors * scales * gram.eigenvectors.transpose() * rest;
        matrix.rows_range_mut(rows).copy_from(&nearest);
    }
    matrix
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_matrices_are_orthogonal_and_keep_the_pressure() {
        for order in 1..=MAX_ORDER {
            for waves in [mirrored(order), lattice(if order > 3 { 64 } else { 16 }).collect()] {
                let (matrix, count) = (orthogonal_harmonics(order, &waves), waves.len() as f64);
                assert!((&matrix * matrix.transpose()).is_identity(1e-6), "{order}, {count}");
                assert!(matrix.row(0).iter().all(|x| (x * count.sqrt() - 1.0).abs() < 1e-6));
            }
        }
    }
}

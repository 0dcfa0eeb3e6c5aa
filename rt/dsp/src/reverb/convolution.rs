//! Reverb by convolution, with a synthesised or a recorded response.

use super::grains::Grains;
use super::{Field, Reverb, STREAMS, TAIL_DB, Tail, extremes, smoothly};
use crate::convolve::{Convolution, ConvolveError, Filters};
use crate::node::ConvolverNode;
use crate::random::Random;
use crate::resample::Resampler;
use crate::setting::{SettingError, within};
use crate::units::db_to_gain;
use crate::{Block, BlockMut, Buffer, Fault, Node};

/// A response's energy is its mean gain over all that the rate carries, and so would change with the
/// rate wherever its treble is weak. It is taken at this one.
const LEVEL_HZ: u32 = 48_000;

/// A reverb's impulse response.
#[derive(Clone, Debug)]
pub struct Response {
    taps: Buffer,
    field: Field,
    /// The tap that stands for no delay.
    lead: usize,
    /// Of a recording: the energy of its pressure, or the mean of left and right, at [`LEVEL_HZ`].
    energy: Option<f64>,
}

impl Response {
    /// The longest recorded response, in seconds.
    pub const MAX_SECONDS: f64 = 120.0;

    /// Noise that decays at each frequency as the tail asks. Any decay times and levels are met.
    pub fn synthesise(tail: &Tail, sample_rate: u32) -> Result<Self, SettingError> {
        tail.check()?;
        let (rate, (shortest, longest)) = (f64::from(sample_rate), extremes(&tail.rt60.0));
        // Long enough to tell the lowest bands apart, and short beside the quickest decay.
        let grains = Grains::new((shortest / 6.0).min(0.04) * rate);
        let (hop, log_times) = (grains.hop as f64, tail.rt60.map(f64::ln));
        let bin = |bin: usize| {
            let hz = bin as f64 * rate / (2.0 * hop);
            let kept = 1e-6f64.powf(hop / (rate * smoothly(&log_times, hz).exp()));
            // The energy of all grains, of which the first is cut in half.
            let energy = hop * (0.5 + kept / (1.0 - kept));
            let size = db_to_gain(smoothly(&tail.level_db, hz)) / energy.sqrt();
            (size as f32, kept.sqrt() as f32)
        };
        let (mut sizes, falls): (Vec<_>, Vec<_>) = (0..=grains.hop).map(bin).unzip();
        let start = (tail.predelay * rate).round() as usize;
        let frames = (TAIL_DB / 60.0 * longest * rate) as usize;
        let mut taps = Buffer::new(STREAMS, start + frames);
        let mut random = Random::stream(tail.seed, 0xc0);
        for grain in 0..frames.div_ceil(grains.hop) {
            for stream in 0..STREAMS {
                grains.add(&sizes, grain, &mut random, &mut taps.channel_mut(stream)[start..]);
            }
            for (size, fall) in sizes.iter_mut().zip(&falls) {
                *size = crate::filter::flush(*size * fall);
            }
        }
        Ok(Self { taps, field: Field::Diffuse, lead: 0, energy: None })
    }

    /// A mono, stereo or AmbiX recording at its stored gain, brought from `from_hz` to `to_hz`.
    ///
    /// A mono one becomes the pressure of a third-order field. The other channels are seeded noise
    /// with its spectrum at each moment, which makes the field diffuse.
    pub fn recorded(
        recording: Block<'_>,
        (from_hz, to_hz): (u32, u32),
        seed: u64,
    ) -> Result<Self, SettingError> {
        let refuse = |problem| Err(SettingError { name: "file", problem });
        let (channels, seconds) =
            (recording.channels(), recording.frames() as f64 / f64::from(from_hz));
        let field = match channels {
            1 => Field::Ambix(3),
            2 => Field::Stereo,
            4..=64 if channels.isqrt().pow(2) == channels => Field::Ambix(channels.isqrt() - 1),
            _ => {
                return refuse(format!(
                    "must be mono, stereo or AmbiX (4, 9, 16 ... 64 channels), not {channels} channels"
                ));
            }
        };
        if seconds > Self::MAX_SECONDS {
            let most = Self::MAX_SECONDS;
            return refuse(format!("must last at most {most} s, not {seconds:.0} s"));
        }
        if recording.iter().flatten().all(|&tap| tap == 0.0) {
            return refuse("is silent; give an impulse response".to_owned());
        }
        let resampler = Resampler::new(from_hz, to_hz);
        let mut taps: Vec<_> = recording.iter().map(|taps| resampler.filter(taps)).collect();
        let (heard, usual) = (if channels == 2 { 2 } else { 1 }, Resampler::new(from_hz, LEVEL_HZ));
        let samples = recording.iter().take(heard).flat_map(|taps| usual.filter(taps));
        let energy = samples.map(|tap| f64::from(tap).powi(2)).sum::<f64>() / heard as f64;
        if channels == 1 {
            let others = scatter(&taps[0], field.channels(), to_hz, seed);
            taps.extend(others);
        }
        Ok(Self {
            taps: Buffer::from_channels(&taps),
            field,
            lead: resampler.lead(),
            energy: Some(energy),
        })
    }

    /// Scales a recording so that its pressure, or the mean of left and right, has an energy in dB
    /// at 48 kHz, and the same gain at any other rate.
    pub fn at_level(mut self, level_db: f64) -> Result<Self, SettingError> {
        let gain = db_to_gain(within("level_db", level_db, Tail::LEVELS_DB)?);
        let Some(energy) = self.energy.filter(|&energy| energy > 0.0) else {
            let problem = "needs a recording whose first channel is not silent".to_owned();
            return Err(SettingError { name: "level_db", problem });
        };
        self.energy = Some(gain * gain);
        let scale = (gain / energy.sqrt()) as f32;
        self.taps.samples_mut().iter_mut().for_each(|tap| *tap *= scale);
        Ok(self)
    }

    /// Makes it start later, by 0 to 2 s.
    pub fn delayed(self, predelay: f64, sample_rate: u32) -> Result<Self, SettingError> {
        let frames = within("predelay", predelay, 0.0..=2.0)? * f64::from(sample_rate);
        let start = frames.round() as usize;
        let mut taps = Buffer::new(self.taps.channels(), start + self.taps.frames());
        taps.slice_mut(start..taps.frames()).copy_from(self.taps.block());
        Ok(Self { taps, ..self })
    }
}

/// The channels after the first of a diffuse AmbiX field that has this pressure.
fn scatter(pressure: &[f32], channels: usize, sample_rate: u32, seed: u64) -> Vec<Vec<f32>> {
    // They start with the pressure: at its first tap within 40 dB of its peak.
    let peak = pressure.iter().fold(0f32, |peak, tap| peak.max(tap.abs()));
    let onset = pressure.iter().position(|tap| tap.abs() >= 0.01 * peak).unwrap_or(0);
    let grains = Grains::new(0.012 * f64::from(sample_rate));
    let (mut others, mut random) =
        (vec![vec![0.0; pressure.len()]; channels - 1], Random::stream(seed, 0xc1));
    for grain in 0..=(pressure.len() - onset).div_ceil(grains.hop) {
        let mut sizes = grains.measure(&pressure[onset..], grain);
        if grain == 0 {
            // Half of it lies before the onset, and is cut.
            sizes.iter_mut().for_each(|size| *size *= std::f32::consts::SQRT_2);
        }
        for samples in &mut others {
            grains.add(&sizes, grain, &mut random, &mut samples[onset..]);
        }
    }
    for (samples, channel) in others.iter_mut().zip(1usize..) {
        let gain = ((2 * channel.isqrt() + 1) as f32).sqrt().recip();
        samples.iter_mut().for_each(|tap| *tap *= gain);
    }
    others
}

/// A [`Response`] on any convolution back end.
pub struct ConvolutionReverb {
    node: ConvolverNode,
    field: Field,
}

impl ConvolutionReverb {
    /// `build` makes a convolution that takes blocks of any size, on the back end of its choice.
    pub fn new(
        Response { taps, field, lead, .. }: Response,
        build: impl FnOnce(&Filters) -> Result<Convolution, ConvolveError>,
    ) -> Result<Self, ConvolveError> {
        let convolver = build(&Filters::paired(1, taps)?)?.convolver;
        Ok(Self { node: ConvolverNode::new(convolver, lead), field })
    }
}

impl Node for ConvolutionReverb {
    fn inputs(&self) -> usize {
        1
    }

    fn outputs(&self) -> usize {
        self.field.channels()
    }

    fn latency(&self) -> usize {
        self.node.latency()
    }

    fn tail(&self) -> usize {
        self.node.tail()
    }

    fn process(&mut self, input: Block<'_>, output: BlockMut<'_>) -> Result<(), Fault> {
        self.node.process(input, output)
    }
}

impl Reverb for ConvolutionReverb {
    fn field(&self) -> Field {
        self.field
    }
}

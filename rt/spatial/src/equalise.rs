//! Equalising a head, for the diffuse field or for a pair of headphones.
//!
//! Every equaliser is a minimum-phase filter of about 8 ms, so it adds no delay and resolves about
//! 100 Hz.

use realfft::RealFftPlanner;
use realfft::num_complex::Complex64;

use crate::decoder::default_taps;
use crate::decoder::problem::fade;
use crate::{Coverage, Head, HeadError, Measurement};

/// An inverse boosts nothing by more than this over the response's mean level: 20 dB.
const MOST_BOOST: f64 = 100.0;
/// An inverse is held level outside these frequencies, where measurements say little.
const INVERTED_HZ: [f64; 2] = [100.0, 16_000.0];
/// An inverse follows the power averaged over this many octaves, so narrow notches stay unfilled.
const SMOOTHING_OCTAVES: f64 = 1.0 / 6.0;

/// The mean power response of some impulse responses.
#[derive(Clone, Debug)]
pub struct Response {
    sample_rate: f64,
    /// From 0 Hz to half the sample rate.
    powers: Vec<f64>,
}

impl Response {
    /// Averages impulse responses by their weights. `None` if they are silent or not finite.
    pub fn new<'a>(
        sample_rate: u32,
        responses: impl Iterator<Item = (&'a [f32], f64)> + Clone,
    ) -> Option<Self> {
        let longest = responses.clone().map(|(taps, _)| taps.len()).max()?;
        let size = (2 * longest).max(4 * default_taps(sample_rate)).next_power_of_two();
        let forward = RealFftPlanner::new().plan_fft_forward(size);
        let (mut time, mut bins) = (forward.make_input_vec(), forward.make_output_vec());
        let (mut powers, total) =
            (vec![0.0; bins.len()], responses.clone().map(|(_, weight)| weight).sum::<f64>());
        for (taps, weight) in responses.filter(|(_, weight)| *weight > 0.0) {
            time.fill(0.0);
            time.iter_mut().zip(taps).for_each(|(sample, &tap)| *sample = f64::from(tap));
            forward.process(&mut time, &mut bins).expect("the plan made the buffers");
            powers
                .iter_mut()
                .zip(&bins)
                .for_each(|(sum, bin)| *sum += weight / total * bin.norm_sqr());
        }
        powers
            .iter()
            .sum::<f64>()
            .is_normal()
            .then_some(Self { sample_rate: sample_rate.into(), powers })
    }

    /// The response of both ears to sound from all the measured directions.
    pub fn diffuse_field(head: &Head) -> Option<Self> {
        let weights = Coverage::of(head).weights;
        let each = head.measurements().iter().zip(&weights);
        let ears =
            each.flat_map(|(each, &weight)| each.taps.iter().map(move |ear| (&ear[..], weight)));
        Self::new(head.sample_rate(), ears)
    }

    /// The power at a frequency; past the last bin, the last bin's.
    pub fn power(&self, hz: f64) -> f64 {
        let last = self.powers.len() - 1;
        let place = (2.0 * hz / self.sample_rate).min(1.0) * last as f64;
        let below = (place as usize).min(last - 1);
        self.powers[below] + (place - below as f64) * (self.powers[below + 1] - self.powers[below])
    }

    /// The mean power between two frequencies, on a logarithmic axis.
    pub fn mean(&self, low_hz: f64, high_hz: f64) -> f64 {
        const POINTS: usize = 256;
        let hz =
            |point: usize| low_hz * (high_hz / low_hz).powf((point as f64 + 0.5) / POINTS as f64);
        (0..POINTS).map(|point| self.power(hz(point))).sum::<f64>() / POINTS as f64
    }

    /// The power gain that makes the response flat at 0 dB, from 100 Hz to 16 kHz.
    pub fn inverse(&self) -> impl Fn(f64) -> f64 {
        let [low, high] = [INVERTED_HZ[0], INVERTED_HZ[1].min(0.4 * self.sample_rate)];
        let (floor, half) = (self.mean(low, high) / MOST_BOOST, (SMOOTHING_OCTAVES / 2.0).exp2());
        move |hz| {
            let hz = hz.clamp(low, high);
            1.0 / self.mean(hz / half, hz * half).max(floor)
        }
    }
}

impl Head {
    /// The head with each ear filtered by a power gain, which is a function of the ear (0 is left)
    /// and the frequency in Hz. The responses grow by the length of the filter.
    pub fn equalised(&self, gain: impl Fn(usize, f64) -> f64) -> Result<Self, HeadError> {
        let filters = [0, 1].map(|ear| minimum_phase(self.sample_rate(), |hz| gain(ear, hz)));
        let length = self.measurements()[0].taps[0].len() + filters[0].len() - 1;
        let (mut planner, size) = (RealFftPlanner::<f64>::new(), length.next_power_of_two());
        let (forward, inverse) = (planner.plan_fft_forward(size), planner.plan_fft_inverse(size));
        let spectrum = |mut time: Vec<f64>| {
            let mut bins = forward.make_output_vec();
            time.resize(size, 0.0);
            forward.process(&mut time, &mut bins).expect("the lengths are the plan's");
            bins
        };
        let filters = filters.map(spectrum);
        let filtered = |taps: &[f32], ear: usize| {
            let mut bins = spectrum(taps.iter().map(|&tap| f64::from(tap)).collect());
            bins.iter_mut().zip(&filters[ear]).for_each(|(bin, gain)| *bin *= gain / size as f64);
            let mut time = inverse.make_output_vec();
            // Only a gain that is not finite leaves the end bins complex, and `with` refuses that.
            inverse.process(&mut bins, &mut time).ok();
            time[..length].iter().map(|&tap| tap as f32).collect()
        };
        let measurement = |each: &Measurement| Measurement {
            taps: [0, 1].map(|ear| filtered(&each.taps[ear], ear)),
            ..*each
        };
        self.with(self.measurements().iter().map(measurement).collect())
    }
}

/// The minimum-phase filter with a power response, by folding the real cepstrum.
fn minimum_phase(sample_rate: u32, power: impl Fn(f64) -> f64) -> Vec<f64> {
    let taps = default_taps(sample_rate);
    let size = (8 * taps).next_power_of_two();
    let mut planner = RealFftPlanner::new();
    let (forward, inverse) = (planner.plan_fft_forward(size), planner.plan_fft_inverse(size));
    let hz = |bin: usize| bin as f64 * f64::from(sample_rate) / size as f64;
    let powers: Vec<f64> = (0..=size / 2).map(|bin| power(hz(bin))).collect();
    // A zero has no logarithm.
    let floor = 1e-8 * powers.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let mut bins: Vec<Complex64> =
        powers.iter().map(|x| (x.max(floor).ln() / 2.0).into()).collect();
    let mut time = inverse.make_output_vec();
    inverse.process(&mut bins, &mut time).expect("the bins are real");
    for (index, value) in time.iter_mut().enumerate() {
        *value *= (usize::from(index <= size / 2) + usize::from(0 < index && index < size / 2))
            as f64
            / size as f64;
    }
    forward.process(&mut time, &mut bins).expect("the plan made the buffers");
    bins.iter_mut().for_each(|bin| *bin = bin.exp() / size as f64);
    (bins[0].im, bins[size / 2].im) = (0.0, 0.0);
    inverse.process(&mut bins, &mut time).expect("the end bins are real");
    (0..taps).map(|tap| time[tap] * fade(4.0 * (taps - tap) as f64 / taps as f64)).collect()
}

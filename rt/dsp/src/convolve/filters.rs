//! A sparse matrix of impulse responses.

use std::ops::Range;
use std::sync::Arc;

use super::ConvolveError;
use crate::Buffer;

/// One filter, from an input channel to an output channel.
#[derive(Clone, Debug)]
pub struct Route {
    /// The channel that it reads.
    pub input: usize,
    /// The channel that it adds to.
    pub output: usize,
    samples: Arc<Vec<f32>>,
    range: Range<usize>,
}

impl Route {
    /// A route that owns its taps.
    pub fn new(input: usize, output: usize, taps: Vec<f32>) -> Self {
        Self { input, output, range: 0..taps.len(), samples: Arc::new(taps) }
    }

    /// The impulse response.
    pub fn taps(&self) -> &[f32] {
        &self.samples[self.range.clone()]
    }
}

/// Validated routes, sorted by output and then input. Clones and parts share the taps.
#[derive(Clone, Debug)]
pub struct Filters {
    inputs: usize,
    outputs: usize,
    routes: Vec<Route>,
}

impl Filters {
    /// The most inputs, and the most outputs.
    pub const MAX_CHANNELS: usize = 16_384;
    /// The most taps in one filter: over 11 minutes at 48 kHz.
    pub const MAX_TAPS: usize = 1 << 25;
    /// The most taps in all routes together, whose spectra take 8 GiB.
    pub const MAX_TOTAL_TAPS: usize = 1 << 30;

    /// Any set of routes, at most one for each pair of channels. An output with none is silent.
    pub fn new(
        inputs: usize,
        outputs: usize,
        mut routes: Vec<Route>,
    ) -> Result<Self, ConvolveError> {
        let total = routes.iter().map(|route| route.range.len()).sum();
        let longest = routes.iter().map(|route| route.range.len()).max().unwrap_or(0);
        Self::check_size(inputs, outputs, longest, total)?;
        routes.sort_by_key(|route| (route.output, route.input));
        for (index, route) in routes.iter().enumerate() {
            let Route { input, output, .. } = *route;
            let repeats = |other: &Route| (other.input, other.output) == (input, output);
            let fault = if input >= inputs || output >= outputs {
                format!("is outside a matrix of {inputs} inputs and {outputs} outputs")
            } else if routes.get(index + 1).is_some_and(repeats) {
                "is given twice; add the two filters".to_owned()
            } else if !route.taps().iter().fold(true, |finite, tap| finite & tap.is_finite()) {
                "has taps that are not finite".to_owned()
            } else {
                continue;
            };
            let message = format!("the filter from input {input} to output {output} {fault}");
            return Err(ConvolveError::Invalid(message));
        }
        Ok(Self { inputs, outputs, routes })
    }

    /// Refuses a shape past the limits, before anything is allocated for it.
    pub fn check_size(
        inputs: usize,
        outputs: usize,
        longest: usize,
        total: usize,
    ) -> Result<(), ConvolveError> {
        for (what, count, limit) in [
            ("inputs", inputs, Self::MAX_CHANNELS),
            ("outputs", outputs, Self::MAX_CHANNELS),
            ("taps in its longest filter", longest, Self::MAX_TAPS),
            ("taps in all", total, Self::MAX_TOTAL_TAPS),
        ] {
            if count == 0 || count > limit {
                let message = format!("a convolution needs 1 to {limit} {what}, not {count}");
                return Err(ConvolveError::Invalid(message));
            }
        }
        Ok(())
    }

    /// Routes given as (input, output, channel of `bank`); several may share a channel.
    fn from_bank(
        inputs: usize,
        outputs: usize,
        bank: Buffer,
        routes: impl IntoIterator<Item = (usize, usize, usize)>,
    ) -> Result<Self, ConvolveError> {
        let (channels, taps) = (bank.channels(), bank.frames());
        let samples = Arc::new(bank.into_samples());
        let routes = routes.into_iter().map(|(input, output, channel)| {
            if channel >= channels {
                let message = format!("a bank of {channels} filters has no channel {channel}");
                return Err(ConvolveError::Invalid(message));
            }
            let range = channel * taps..(channel + 1) * taps;
            Ok(Route { input, output, samples: Arc::clone(&samples), range })
        });
        Self::new(inputs, outputs, routes.collect::<Result<_, _>>()?)
    }

    /// A full matrix: channel `output * inputs + input` of `bank` leads from `input` to `output`.
    pub fn matrix(inputs: usize, bank: Buffer) -> Result<Self, ConvolveError> {
        let channels = bank.channels();
        if inputs == 0 || !channels.is_multiple_of(inputs) {
            return Err(ConvolveError::Invalid(format!(
                "a matrix for {inputs} input channels needs a multiple of {inputs} filter \
                 channels, not {channels}"
            )));
        }
        let routes = (0..channels).map(|channel| (channel % inputs, channel / inputs, channel));
        Self::from_bank(inputs, channels / inputs, bank, routes)
    }

    /// Batch FIR. One input goes through every filter, one filter serves every input, and equal
    /// counts pair up.
    pub fn paired(inputs: usize, bank: Buffer) -> Result<Self, ConvolveError> {
        let channels = bank.channels();
        if inputs.min(channels) != 1 && inputs != channels {
            return Err(ConvolveError::Invalid(format!(
                "{inputs} input channels do not pair up with {channels} filter channels; make the \
                 counts equal or one of them 1, or ask for a matrix"
            )));
        }
        let outputs = inputs.max(channels);
        let routes = (0..outputs).map(|output| (output % inputs, output, output % channels));
        Self::from_bank(inputs, outputs, bank, routes)
    }

    /// The number of input channels.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// The number of output channels.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// The routes, sorted by output and then input.
    pub fn routes(&self) -> &[Route] {
        &self.routes
    }

    /// The length of the longest filter.
    pub fn taps(&self) -> usize {
        self.routes.iter().map(|route| route.range.len()).max().unwrap_or(0)
    }

    /// The same routes with only these taps, moved to the front. Some may be left with none.
    pub fn part(&self, taps: Range<usize>) -> Self {
        let mut part = self.clone();
        for Route { range, .. } in &mut part.routes {
            let clamped = |tap: usize| range.start + tap.min(range.len());
            *range = clamped(taps.start)..clamped(taps.end);
        }
        part
    }

    /// Each route's input, output and length: all that a convolver's plan depends on.
    pub fn shape(&self) -> Shape {
        let routes = self.routes.iter().map(|route| (route.input, route.output, route.range.len()));
        Shape { inputs: self.inputs, outputs: self.outputs, routes: routes.collect() }
    }

    /// Checks that these filters can replace ones of that shape: the same routes, none longer.
    pub fn fits(&self, shape: &Shape) -> Result<(), ConvolveError> {
        let own = self.shape();
        let fits = (own.inputs, own.outputs) == (shape.inputs, shape.outputs)
            && own.routes.len() == shape.routes.len()
            && own
                .routes
                .iter()
                .zip(&shape.routes)
                .all(|(new, old)| (new.0, new.1) == (old.0, old.1) && new.2 <= old.2);
        let message = "replacement filters need the same routes as the first ones, and none longer";
        if fits { Ok(()) } else { Err(ConvolveError::Invalid(message.to_owned())) }
    }
}

/// [`Filters`] without their taps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The number of input channels.
    pub inputs: usize,
    /// The number of output channels.
    pub outputs: usize,
    /// (input, output, taps), sorted by output and then input.
    pub routes: Vec<(usize, usize, usize)>,
}

//! The `[output]` table: what the listener hears with.

use std::path::PathBuf;

use pinna_dsp::convolve::Filters;
use pinna_dsp::node::ConvolverNode;
use pinna_engine::{self as engine, DVec3, Receiver};
use pinna_spatial::decoder::{DesignError, Method, Request};
use pinna_spatial::harmonics::{self, MAX_ORDER};
use serde::{Deserialize, Serialize};

use crate::compile::Context;
use crate::decoders::Cache;
use crate::error::{AtKey, suggest, unused, within};
use crate::head::{self, HeadOptions, LoadError};
use crate::{Effect, SceneError};

/// What a scene's channels are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum OutputKind {
    /// The left and the right ear.
    #[default]
    Binaural,
    /// AmbiX, in the listener's frame.
    Ambisonics,
    /// Omnidirectional microphones.
    Microphones,
}

/// The `[output]` table.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    /// What the channels are.
    pub kind: OutputKind,
    /// The ambisonic order, from 1 to 7.
    pub order: usize,
    /// How the field is decoded to the ears.
    pub decoder: String,
    /// The length of the decoder's filters.
    pub taps: Option<usize>,
    /// A SOFA file; by default, the built-in MIT KEMAR.
    pub hrtf: Option<PathBuf>,
    /// What is done to the head.
    pub head: HeadOptions,
    /// What is done to the channels last of all.
    pub effects: Vec<Effect>,
    /// The microphones, in metres in the listener's frame; by default, one at its centre.
    pub positions: Option<Vec<[f64; 3]>>,
}

impl Default for Output {
    fn default() -> Self {
        Self {
            kind: OutputKind::default(),
            order: 3,
            decoder: Method::default().name().to_owned(),
            taps: None,
            hrtf: None,
            head: HeadOptions::default(),
            effects: Vec::new(),
            positions: None,
        }
    }
}

/// An output, ready for the engine.
pub struct Built {
    pub output: engine::Output,
    /// The loudspeakers that a WAV file should name.
    pub channel_mask: Option<u32>,
}

impl Output {
    pub(crate) fn build(&self, context: &Context<'_>) -> Result<Built, SceneError> {
        let order = within("order", self.order, 1..=MAX_ORDER)?;
        let method = self.decoder.parse().map_err(|_| {
            let choice = suggest(&self.decoder, &Method::ALL.map(Method::name));
            SceneError::new("decoder", format!("unknown value `{}`; {choice}", self.decoder))
        })?;
        if self.kind != OutputKind::Microphones {
            unused(&[("positions", self.positions.is_some())], "unless kind = \"microphones\"")?;
        }
        let output = match self.kind {
            OutputKind::Binaural => self.binaural(context, method)?,
            OutputKind::Ambisonics => engine::Output::ambisonics(order),
            OutputKind::Microphones => {
                let positions = self.positions.as_deref().unwrap_or(&[[0.0; 3]]);
                let output = engine::Output::microphones(
                    positions.iter().map(|&at| DVec3::from(at)).collect(),
                );
                output.receiver.check().at("positions")?;
                output
            }
        };
        Ok(Built { output, channel_mask: None })
    }

    fn binaural(
        &self,
        context: &Context<'_>,
        method: Method,
    ) -> Result<engine::Output, SceneError> {
        let (path, sample_rate) =
            (self.hrtf.as_ref().map(|path| context.input(path)), context.sample_rate);
        self.head.files().for_each(|file| drop(context.input(file)));
        let options = self.head.clone().relative_to(&context.scene.folder);
        let head = head::load(path.as_deref(), &options).map_err(|error| match &error {
            LoadError::Option { key, .. } => SceneError::new(key, &error).inside("head"),
            LoadError::File(file) if Some(&*file.path) == path.as_deref() => {
                SceneError::new("hrtf", error)
            }
            LoadError::File(_) => SceneError::new("head", error),
        })?;
        let request = Request { method, order: self.order, sample_rate, taps: self.taps };
        let designed = Cache::from_env().design(&head, &request, &*context.backend.executor());
        let decoder = designed.map_err(|error| match error {
            DesignError::Taps { .. } => SceneError::new("taps", error),
            _ => SceneError::new("hrtf", format!("{}: {error}", head::name(path.as_deref()))),
        })?;
        let filters =
            Filters::matrix(harmonics::channels(self.order), decoder.filters).at("decoder")?;
        let convolver =
            context.backend.convolution(&filters, sample_rate, None).at("decoder")?.convolver;
        let node = Box::new(ConvolverNode::new(convolver, decoder.lead));
        Ok(engine::Output::binaural(Receiver::Ambisonics(self.order), node))
    }
}

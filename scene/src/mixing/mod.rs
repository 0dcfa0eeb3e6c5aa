//! Buses, effects and the reverb.

mod effect;
mod reverb;

use std::collections::HashMap;
use std::path::Path;

pub use effect::{Effect, EffectKind, StructureKind};
use pinna_datasets::{Audio, FileError};
use pinna_dsp::Parameter;
use pinna_dsp::setting::SettingError;
use pinna_dsp::units::SAMPLE_RATES;
use pinna_engine::{BusId, Error, Mixer};
pub use reverb::{Formula, MatrixKind, Reverb, ReverbKind, ReverbRoom};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SceneError;
use crate::compile::Context;
use crate::error::{AtKey, suggest, unused};
use crate::value::gain;

/// The bus that is always there.
pub const MASTER: &str = "master";
/// The most buses besides the master and the output.
pub const MAX_BUSES: usize = 254;

/// A `[[bus]]` table.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bus {
    /// What sources and other buses call it. `master` sets up the master bus.
    pub name: String,
    /// The bus that it is routed to; by default, the master.
    pub parent: Option<String>,
    /// Its fader.
    pub gain_db: f64,
    /// A reverb, which comes before its effects.
    pub reverb: Option<Reverb>,
    /// Its inserts, in order.
    pub effects: Vec<Effect>,
    /// Copies of its output, for other buses.
    pub sends: Vec<AuxSend>,
}

/// A copy of a bus's output, taken after its fader.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuxSend {
    /// The bus that gets it.
    pub bus: String,
    /// Its level.
    #[serde(default)]
    pub gain_db: f64,
}

impl From<SettingError> for SceneError {
    fn from(error: SettingError) -> Self {
        Self::new(error.name, error.problem)
    }
}

/// The number of buses that a scene needs, the master and the output among them.
pub fn bus_count(context: &Context<'_>) -> usize {
    2 + context.scene.buses.len().min(MAX_BUSES)
}

/// Adds the scene's buses and effects, and returns the buses that sources may name.
pub fn build(
    context: &Context<'_>,
    mixer: &mut Mixer,
) -> Result<HashMap<String, BusId>, SceneError> {
    let scene = context.scene;
    let in_bus = |index: usize| move |error: SceneError| error.inside(format_args!("bus[{index}]"));
    if scene.buses.len() > MAX_BUSES {
        let count = scene.buses.len();
        return Err(SceneError::new("bus", format!("there are {count}; the most is {MAX_BUSES}")));
    }
    if !scene.has_reverb() {
        for (index, source) in scene.sources.iter().enumerate() {
            unused(&[("reverb_db", source.reverb_db.is_some())], "in a scene without a reverb")
                .map_err(|error| error.inside(format_args!("source[{index}]")))?;
        }
    }
    let mut ids = HashMap::new();
    for (index, Bus { name, .. }) in scene.buses.iter().enumerate() {
        let id = if name == MASTER { BusId::MASTER } else { mixer.add_bus(BusId::MASTER)? };
        if name.is_empty() || ids.insert(name.clone(), id).is_some() {
            let message = "every bus needs a name of its own";
            return Err(in_bus(index)(SceneError::new("name", message)));
        }
    }
    ids.insert(MASTER.to_owned(), BusId::MASTER);
    let mut routes = Routes { ids, links: Vec::new() };
    for (index, bus) in scene.buses.iter().enumerate() {
        bus.route(&mut routes, mixer).map_err(in_bus(index))?;
    }
    // Among zones it has a share, so it is inserted with them.
    if let Some(reverb) = scene.reverb.as_ref().filter(|_| scene.zones.is_empty()) {
        reverb.insert(context, mixer, BusId::MASTER).map_err(|error| error.inside("reverb"))?;
    }
    for (index, bus) in scene.buses.iter().enumerate() {
        bus.fill(context, mixer, routes.ids[&bus.name]).map_err(in_bus(index))?;
    }
    effect::insert_all(&scene.output.effects, context, mixer, BusId::OUTPUT)
        .map_err(|error| error.inside("output"))?;
    Ok(routes.ids)
}

/// The buses by name, and the routes and sends so far.
struct Routes {
    ids: HashMap<String, BusId>,
    links: Vec<(BusId, BusId)>,
}

impl Routes {
    /// Notes a link, and returns the bus that it leads to. The engine would refuse a cycle too, but
    /// could not say which key closes it.
    fn link(&mut self, from: BusId, name: &str) -> Result<BusId, String> {
        let Some(&to) = self.ids.get(name) else {
            let mut known: Vec<_> = self.ids.keys().map(String::as_str).collect();
            known.sort_unstable();
            return Err(format!("there is no bus `{name}`; {}", suggest(name, &known)));
        };
        let (mut seen, mut waiting) = ([false; MAX_BUSES + 2], vec![to]);
        while let Some(bus) = waiting.pop() {
            if bus == from {
                return Err(format!("`{name}` leads back to this bus, so the routing is a cycle"));
            }
            if !std::mem::replace(&mut seen[bus.index()], true) {
                waiting.extend(self.links.iter().filter(|link| link.0 == bus).map(|link| link.1));
            }
        }
        self.links.push((from, to));
        Ok(to)
    }
}

impl Bus {
    fn route(&self, routes: &mut Routes, mixer: &mut Mixer) -> Result<(), SceneError> {
        let id = routes.ids[&self.name];
        mixer.fader(id)?.set(gain("gain_db", self.gain_db)? as f32).map_err(Error::from)?;
        if id == BusId::MASTER {
            let keys = [("parent", self.parent.is_some()), ("sends", !self.sends.is_empty())];
            return unused(&keys, "on the master, which every other bus leads to");
        }
        mixer.route(id, routes.link(id, self.parent.as_deref().unwrap_or(MASTER)).at("parent")?)?;
        for (index, send) in self.sends.iter().enumerate() {
            let to = routes.link(id, &send.bus).at(format_args!("sends[{index}].bus"))?;
            mixer.send(id, to, level(&format!("sends[{index}].gain_db"), send.gain_db)?)?;
        }
        Ok(())
    }

    fn fill(&self, context: &Context<'_>, mixer: &mut Mixer, id: BusId) -> Result<(), SceneError> {
        if let Some(reverb) = &self.reverb {
            if id == BusId::MASTER {
                return Err(SceneError::new("reverb", "the master's reverb is the [reverb] table"));
            }
            reverb.insert(context, mixer, id).map_err(|error| error.inside("reverb"))?;
        }
        effect::insert_all(&self.effects, context, mixer, id)
    }
}

/// A parameter that holds the amplitude ratio of a level.
fn level(key: &str, db: f64) -> Result<Parameter, SceneError> {
    Parameter::new(gain(key, db)? as f32).at(key)
}

/// Reads the impulse response that a `file` key names.
fn read_response(context: &Context<'_>, file: &Path) -> Result<Audio, SceneError> {
    let path = context.input(file);
    let audio = context.scene.read_audio(file).at("file")?.into_owned();
    if !SAMPLE_RATES.contains(&audio.sample_rate) {
        let why = format!("is at {} Hz; resample it to between 8 and 192 kHz", audio.sample_rate);
        return Err(FileError::new(&path, why)).at("file");
    }
    Ok(audio)
}

impl crate::Scene {
    pub(crate) fn has_reverb(&self) -> bool {
        self.reverb.is_some()
            || !self.zones.is_empty()
            || self.buses.iter().any(|bus| bus.reverb.is_some())
    }
}

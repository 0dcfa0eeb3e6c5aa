//! The reverbs of `[[zone]]`, and their shares as the listener moves.

use std::ops::Range;

use glam::DVec3;
use pinna_acoustics::blocking::{Region, zone_shares};
use pinna_dsp::Parameter;
use pinna_dsp::effect::Gain;
use pinna_dsp::random::Random;
use pinna_engine::{BusId, Edge, Envelope, Error, Mixer, Stance};

use super::Zone;
use crate::compile::Context;
use crate::error::{unused, within};
use crate::{Reverb, Scene, SceneError};

/// Every zone's reverb runs all the time, so that its tail is there when the listener comes.
const MAX_ZONES: usize = 64;
/// The difference in a zone's share at which one reverb stops standing for a whole array.
const APART: f64 = 0.4;

pub(crate) struct Zones {
    boxes: Vec<(Region, f64)>,
    /// The middle of the pickups, in the listener's frame: the one point whose reverb they all hear.
    centre: DVec3,
    /// One for each zone, and then one for `[reverb]`, if there is that too.
    envelopes: Vec<Envelope>,
}

impl Zones {
    /// Refuses pickups, at `spots` in the listener's frame, that start in different zones.
    pub(super) fn new(
        scene: &Scene,
        spots: &[DVec3],
        listener: Stance,
    ) -> Result<Self, SceneError> {
        within("the number of zones", scene.zones.len(), 0..=MAX_ZONES)
            .map_err(|error| SceneError::new("zone", error))?;
        let of = |(index, zone): (usize, &Zone)| {
            let blend = within("blend", zone.blend.unwrap_or(1.0), 0.0..=20_000.0);
            let both = super::plan::region(zone.size, zone.position, zone.yaw)
                .and_then(|region| Ok((region, blend?)));
            both.map_err(|error| error.inside(format_args!("zone[{index}]")))
        };
        let boxes: Vec<_> = scene.zones.iter().enumerate().map(of).collect::<Result<_, _>>()?;
        let centre = spots.iter().sum::<DVec3>() / spots.len() as f64;
        let shares =
            |spot: DVec3| zone_shares(&boxes, listener.position + listener.rotation * spot);
        let heard = shares(centre);
        for (index, &spot) in spots.iter().enumerate() {
            let mut apart =
                shares(spot).into_iter().zip(&heard).map(|(own, all)| (own - all).abs());
            if let Some(zone) = apart.position(|share| share >= APART) {
                let message = format!(
                    "hears another share of `zone[{zone}]` than the middle of the array does, but all \
                     microphones share one reverb; give each zone its own scene"
                );
                return Err(SceneError::new(format_args!("output.positions[{index}]"), message));
            }
        }
        Ok(Self { boxes, centre, envelopes: Vec::new() })
    }

    /// The amplitude of each zone's reverb, and then of the world's outside them.
    fn gains(&self, listener: Stance) -> impl Iterator<Item = f64> + use<> {
        let shares = zone_shares(&self.boxes, listener.position + listener.rotation * self.centre);
        let rest = 1.0 - shares.iter().sum::<f64>();
        shares.into_iter().chain([if rest > 1e-12 { rest } else { 0.0 }]).map(f64::sqrt)
    }

    /// Adds the zones' reverbs and `[reverb]` side by side, before the master's effects.
    pub fn insert(&mut self, context: &Context<'_>, mixer: &mut Mixer) -> Result<(), SceneError> {
        let (scene, master) = (context.scene, BusId::MASTER);
        if scene.zones.is_empty() {
            return Ok(());
        }
        let sum = Gain::new(Parameter::unity(), mixer.channels(master), context.sample_rate);
        let (input, sum) = (mixer.input(master)?, mixer.insert_first(master, Box::new(sum))?);
        let own = scene
            .zones
            .iter()
            .enumerate()
            .map(|(index, zone)| (format!("zone[{index}].reverb"), &zone.reverb));
        let reverbs = own.chain(scene.reverb.iter().map(|reverb| ("reverb".to_owned(), reverb)));
        let gains = self.gains(context.config.listener.stance(0.0));
        for (number, ((key, reverb), gain)) in (0..).zip(reverbs.zip(gains)) {
            let Reverb { dry_db, room_rolloff, .. } = *reverb;
            let keys = [("dry_db", dry_db != 0.0), ("room_rolloff", room_rolloff.is_some())];
            // Apart from the streams of the sources, and of the buses' reverbs.
            let seed = Random::stream(scene.seed, 2 << 32 | number).bits();
            let effect = unused(&keys, "among zones, which share the dry sound and the send")
                .and_then(|()| reverb.effect(context, mixer, seed));
            let mut effect = effect.map_err(|error| error.inside(key))?;
            effect.dry().set(0.0).map_err(Error::from)?;
            self.envelopes.push(effect.envelope(gain, 0));
            let node = mixer.graph().add(Box::new(effect))?;
            mixer.graph().connect(Edge::new(input, node))?;
            mixer.graph().connect(Edge::new(node, sum))?;
        }
        Ok(())
    }

    /// Plans the gains for a listener who stands so by the end of some frames.
    pub(super) fn follow(&mut self, listener: Stance, frames: Range<u64>) {
        let gains = self.gains(listener);
        for (envelope, gain) in self.envelopes.iter_mut().zip(gains) {
            envelope.glide(gain, frames.clone());
        }
    }
}

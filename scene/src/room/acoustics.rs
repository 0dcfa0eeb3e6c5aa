//! A room, ready to be heard: its geometry, its fitted absorption, and how finely it is rendered.

use std::sync::Arc;

use glam::DVec3;
use pinna_acoustics::trace::Job;
use pinna_acoustics::{FitError, Fitted, Geometry, Images, Medium, Object, Pilot};
use pinna_dsp::Bands;
use pinna_dsp::memo::Memo;

use super::{Part, Room, geometry};
use crate::SceneError;
use crate::backend::Choice;
use crate::backend::tracing::bounce_seconds;
use crate::compile::Context;
use crate::error::{AtKey, unused, within};

/// The rays for one response, unless the scene says. Where they end early, as in dry rooms and the
/// open air, few pass the listener, so there are more: enough for `BOUNCES`, up to the second number.
const RAYS: [f64; 2] = [20_000.0, 500_000.0];
const BOUNCES: f64 = 1.2e6;
/// With more, the pressures of a box's images add up to a slower decay than the fit's rays find.
const MAX_FITTED_ORDER: usize = 12;
/// The paths that all sources share, and the fewest and most that one gets, unless the scene says.
const PATHS: [usize; 3] = [1_024, 6, 64];
/// Where the source stands while a box is fitted, as shares of its sides: off every symmetry.
const FITTED_FROM: DVec3 = DVec3::new(0.29, 0.36, 0.43);

/// A scene's room, as it is rendered.
#[derive(Clone, Debug)]
pub struct Acoustics {
    /// The shell and the objects, with the materials that they were given.
    pub parts: Arc<Vec<Part>>,
    /// What sound meets. Its materials are the parts' in order, after any fit.
    pub geometry: Geometry,
    /// The air.
    pub medium: Medium,
    /// Whether sound is meant to escape.
    pub open_air: bool,
    /// The most reflections on a path that is found as an image.
    pub image_order: usize,
    /// The most reflections of one source that are rendered as paths.
    pub paths: usize,
    /// What came of `rt60`, if it is given.
    pub fit: Option<Fit>,
    rays: Option<u32>,
    sources: usize,
}

/// A decay time that was asked for, and what was reached.
#[derive(Clone, Debug, PartialEq)]
pub struct Fit {
    /// In seconds: one for 500 Hz and 1 kHz together, or one for each octave from 125 Hz.
    pub asked: Vec<f64>,
    /// The T30 that rays measure in the fitted room, as the mean over twelve seats.
    pub t30: Bands,
    /// The rays that it took to measure that.
    pub rays: u32,
}

impl Acoustics {
    /// `sources` is the number of points in the whole scene.
    pub(super) fn new(
        context: &Context<'_>,
        room: &Room,
        medium: Medium,
        sources: usize,
    ) -> Result<Self, SceneError> {
        static BUILT: Memo<(Arc<Vec<Part>>, Option<DVec3>), Geometry, 2> = Memo::new();
        let parts = Arc::new(geometry::load(room, &|name| context.input(name))?);
        let size = room.size.map(DVec3::from).filter(|_| parts.len() == 1 && !room.open_air);
        let build = |(parts, size): &(Arc<Vec<Part>>, _)| match *size {
            Some(size) => Geometry::shoebox(size, &parts[0].materials),
            None => {
                let objects = parts.iter().map(|part| Object {
                    mesh: &part.mesh,
                    materials: &part.materials,
                    pose: part.pose,
                });
                Geometry::new(&Vec::from_iter(objects))
            }
        };
        let geometry = Geometry::clone(&*BUILT.get((parts.clone(), size), build).at("room")?);

        let most = if size.is_some() { Images::MAX_BOX_ORDER } else { Images::MAX_MESH_ORDER };
        let rays = room
            .rays
            .map(|rays| within("room.rays", rays, 0..=Job::MAX_RAYS as usize))
            .transpose()?;
        let image_order = match (room.image_order, size.is_some(), rays == Some(0)) {
            (Some(order), ..) => within("room.image_order", order, 0..=most)?,
            (None, true, true) => order_of_silence(&geometry).min(most / 2),
            (None, true, false) | (None, false, true) => 3,
            (None, false, false) => 2,
        };
        let paths = room.paths.unwrap_or((PATHS[0] / sources.max(1)).clamp(PATHS[1], PATHS[2]));
        Ok(Self {
            parts,
            geometry,
            medium,
            open_air: room.open_air,
            image_order,
            paths: within("room.paths", paths, 0..=4_000)?,
            fit: None,
            rays: rays.map(|rays| rays as u32),
            sources,
        })
    }

    /// Meets the room's `rt60`, if it has one. A mesh is measured from `start`, which is in it.
    pub(super) fn fit(
        &mut self,
        context: &Context<'_>,
        room: &Room,
        start: DVec3,
    ) -> Result<(), SceneError> {
        type Key = (Arc<Vec<Part>>, Option<DVec3>, DVec3, Medium, Vec<f64>, Choice);
        static FITTED: Memo<Key, Fitted, 2> = Memo::new();
        let Some(rt60) = &room.rt60 else { return Ok(()) };
        rt60.bands("room.rt60", 0.01..=Fitted::LONGEST_SECONDS)?;
        unused(&[("room.rt60", room.open_air)], "in the open air, where sound escapes")?;
        if self.rays == Some(0) {
            let message = "cannot be met with rays = 0, which leaves out part of the decay; remove one of the two";
            return Err(SceneError::new("room.rt60", message));
        }
        if self.image_order > MAX_FITTED_ORDER {
            let message = format!(
                "is at most {MAX_FITTED_ORDER} with `rt60`, which is met with rays; lower it"
            );
            return Err(SceneError::new("room.image_order", message));
        }
        let (asked, size) = (rt60.as_slice().to_vec(), self.geometry.shoebox_size());
        let start = size.map_or(start, |size| size * FITTED_FROM);
        let key = (
            self.parts.clone(),
            size,
            start,
            self.medium,
            asked.clone(),
            context.backend.settings().choice,
        );
        let fit = |_: &Key| {
            Fitted::new(&self.geometry, start, &self.medium, &asked, &*context.backend.tracer())
        };
        let fitted = FITTED.get(key, fit).map_err(|error| match error {
            FitError::Trace(_) => SceneError::new("room", error),
            _ => SceneError::new("room.rt60", error),
        })?;
        (self.geometry, self.fit) =
            (fitted.geometry.clone(), Some(Fit { asked, t30: fitted.t30, rays: fitted.rays }));
        Ok(())
    }

    /// Whether there is a traced tail.
    pub(super) fn has_rays(&self) -> bool {
        self.rays != Some(0)
    }

    /// The rays for each response of a source. One that moves is heard through many responses, and
    /// one of a crowd among many, so each needs fewer.
    pub(super) fn rays(&self, pilot: &Pilot, is_still: bool) -> u32 {
        let plain = (BOUNCES / pilot.bounces).clamp(RAYS[0], RAYS[1]) as u32;
        let still = plain.max(if pilot.is_weighted { 3 * RAYS[0] as u32 } else { 0 });
        let usual = if is_still {
            // A fit pools twelve seats, and one response has only its own.
            still.max(self.fit.as_ref().map_or(0, |fit| 6 * fit.rays))
        } else {
            still / 2
        };
        self.rays.unwrap_or((8 * usual / self.sources.max(8) as u32).max(usual / 4))
    }

    /// The most rays that a source at rest may take for its decay to settle, unless the scene has
    /// said how many. In the open there is no decay to settle.
    pub(super) fn most_rays(&self, pilot: &Pilot, receivers: usize) -> Option<u32> {
        /// One core's seconds, for all sources together.
        const SECONDS: f64 = 2.0;
        /// The seconds that each receiver adds to a bounce.
        const COUNTING: f64 = 1e-9;
        let bounce = bounce_seconds(&self.geometry) + COUNTING * receivers as f64;
        let most = SECONDS / (self.sources as f64 * pilot.bounces.max(1.0) * bounce);
        (self.rays.is_none() && !self.open_air).then_some(most as u32)
    }
}

/// The order by which the images of a box have fallen by 60 dB, at their mean loss.
fn order_of_silence(geometry: &Geometry) -> usize {
    let (materials, areas) = (geometry.materials(), geometry.areas());
    let kept = |band: usize| {
        let parts = materials.iter().zip(areas);
        let kept = parts.map(|(each, area)| {
            area * (1.0 - each.absorption.0[band]) * (1.0 - each.scattering.0[band])
        });
        kept.sum::<f64>() / areas.iter().sum::<f64>()
    };
    let most = (0..pinna_dsp::bands::BANDS).map(kept).fold(1e-6, f64::max).min(0.999);
    (1e-6f64.ln() / most.ln()).ceil() as usize
}

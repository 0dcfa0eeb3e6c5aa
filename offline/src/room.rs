//! What a command says of the room that it rendered.

use std::fmt;

use pinna_dsp::bands::BANDS;
use pinna_scene::Sounding;

/// How a room was rendered, and what came of its `rt60`.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct RoomSummary {
    /// The most reflections on a path that was found as an image.
    pub image_order: usize,
    /// The rays in each response: the most of any source.
    pub rays: u32,
    /// The standard error that they leave in T30 as a share of it, for the worst source; given only
    /// where the usual number of rays was too few.
    pub t30_error: Option<f64>,
    /// The share of them that left through gaps, for the worst source.
    pub escaped_rays: f64,
    /// The share of the energy that they took along.
    pub escaped_energy: f64,
    /// The mean absorption over the area, in each band from 125 Hz, after any fit.
    pub absorption: [f64; BANDS],
    /// The `rt60` that was asked for, if any was.
    pub rt60_asked_s: Option<Vec<f64>>,
    /// The T30 that rays then measure at 500 Hz and 1 kHz, as the mean over twelve seats.
    pub rt60_s: Option<f64>,
    /// The same in each band from 125 Hz.
    pub t30_s: Option<[f64; BANDS]>,
}

impl From<&Sounding> for RoomSummary {
    fn from(Sounding { room, sources }: &Sounding) -> Self {
        let traced = || sources.iter().filter_map(|source| source.traced.as_ref());
        let (materials, areas) = (room.geometry.materials(), room.geometry.areas());
        let absorption = std::array::from_fn(|band| {
            let parts =
                materials.iter().zip(areas).map(|(each, area)| area * each.absorption.0[band]);
            parts.sum::<f64>() / areas.iter().sum::<f64>()
        });
        let t30_s = room.fit.as_ref().map(|fit| fit.t30.0);
        Self {
            image_order: room.image_order,
            rays: sources.iter().map(|source| source.rays).max().unwrap_or(0),
            t30_error: sources.iter().filter_map(|source| source.t30_error).reduce(f64::max),
            escaped_rays: traced().map(|each| each.escaped_rays).fold(0.0, f64::max),
            escaped_energy: traced().map(|each| each.escaped_energy).fold(0.0, f64::max),
            absorption,
            rt60_asked_s: room.fit.as_ref().map(|fit| fit.asked.clone()),
            rt60_s: t30_s.map(|t30| t30[2].midpoint(t30[3])),
            t30_s,
        }
    }
}

impl fmt::Display for RoomSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "room: images to order {}, {} rays", self.image_order, self.rays)?;
        if let Some(error) = self.t30_error {
            write!(f, " (they leave T30 {:.1} % uncertain)", 100.0 * error)?;
        }
        if self.escaped_rays > 0.0 {
            let [rays, energy] =
                [self.escaped_rays, self.escaped_energy].map(|share| 100.0 * share);
            write!(f, ", of which {rays:.2} % escaped with {energy:.2} % of the energy")?;
        }
        let list = |values: &[f64]| {
            Vec::from_iter(values.iter().map(|value| format!("{value:.3}"))).join(", ")
        };
        match (self.rt60_asked_s.as_deref(), self.rt60_s, self.t30_s) {
            (Some([_]), Some(rt60), _) => {
                let absorption = self.absorption[2].midpoint(self.absorption[3]);
                write!(f, "; rt60 {rt60:.3} s over seats, at a mean absorption of {absorption:.3}")
            }
            (Some(asked), _, Some(t30)) => {
                let [t30, absorption] =
                    [t30, self.absorption].map(|values| list(&values[..asked.len()]));
                write!(f, "; rt60 {t30} s over seats, at a mean absorption of {absorption}")
            }
            _ => Ok(()),
        }
    }
}

//! What the listener hears of one source at one moment: paths, and a filter for the rest.

use std::sync::Arc;

use glam::{DMat3, DVec3};
use pinna_acoustics::tail::{self, Noise, Synthesis};
use pinna_acoustics::trace::{Echogram, Emitter, Job, Plan, Sphere, Traced, Tracer};
use pinna_acoustics::{Images, Pilot, Rough};
use pinna_dsp::bands::BANDS;
use pinna_dsp::random::Random;
use pinna_dsp::{Bands, Buffer, Executor, executor};
use pinna_engine::{Path, Pickup, Receiver, Stance, TailFrame};

use super::Acoustics;
use crate::error::AtKey;
use crate::{SceneError, Stem};

/// A room and a receiver.
pub(super) struct Hall {
    pub room: Arc<Acoustics>,
    pub upto: Stem,
    /// The places in the listener's frame from which images are searched: one for all pickups, or
    /// one for each where a mesh may hide a path from some.
    pub spots: Vec<DVec3>,
    pub frame: TailFrame,
    /// What tails are made for: the listener's own receiver, or a field in the world's frame.
    pub receiver: Receiver,
    /// From the world's frame to that receiver's, at time 0.
    pub first_turn: DMat3,
    pub synthesis: Synthesis,
    pub tracer: Arc<dyn Tracer>,
    pub executor: Arc<dyn Executor>,
}

/// What is fixed of a source.
#[derive(Clone, Debug)]
pub(super) struct Speaker {
    pub seed: u64,
    pub directivity: Bands,
    /// Whether images past the budget keep their exact delays. In motion they would comb as filters
    /// cross-fade, so there they join the noise.
    pub is_still: bool,
    pub rays: u32,
    /// The radius of the spheres that count its rays, in metres.
    pub radius: f64,
    /// The length of its filters, in bins of an echogram.
    pub bins: usize,
}

/// A source and the listener at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Pair {
    pub source: Stance,
    pub listener: Stance,
}

/// What a source's rays found, and which of its echograms each pickup has.
pub(super) struct Rays {
    pub traced: Traced,
    pub spheres: Vec<usize>,
    pub count: u32,
    /// The standard error of T30 as a share of it, if more rays were needed to settle it.
    pub t30_error: Option<f64>,
}

impl Speaker {
    fn emitter(&self, Pair { source, .. }: &Pair) -> Emitter {
        let facing = source.rotation * DVec3::X;
        Emitter { position: source.position, facing, directivity: self.directivity }
    }
}

impl Pair {
    fn at(&self, offset: DVec3) -> DVec3 {
        self.listener.position + self.listener.rotation * offset
    }
}

impl Hall {
    /// The images for each spot.
    pub fn images(&self, pair: &Pair) -> Result<Vec<Images>, SceneError> {
        let Acoustics { geometry, image_order, paths, .. } = &*self.room;
        let order = if self.upto == Stem::Direct { 0 } else { *image_order };
        let mut found = vec![None; self.spots.len()];
        executor::for_each(&*self.executor, &mut found, |index, slot| {
            *slot = Some(Images::find(
                geometry,
                pair.source.position,
                pair.at(self.spots[index]),
                order,
                *paths,
            ));
        });
        found.into_iter().flatten().collect::<Result<_, _>>().at("room.image_order")
    }

    /// The loudest of them, for the engine.
    pub fn paths(&self, images: &[Images]) -> Vec<Path> {
        let of_spot = |(spot, images): (usize, &Images)| {
            let pickup = (self.spots.len() > 1).then_some(spot);
            Vec::from_iter(
                images.loudest().iter().map(|image| Path {
                    id: pickup
                        .map_or(image.id, |pickup| Random::stream(image.id, pickup as u64).bits()),
                    image: image.transform,
                    bend: None,
                    gains: image.gains,
                    pickup,
                }),
            )
        };
        images.iter().enumerate().flat_map(of_spot).collect()
    }

    /// Traces a source's rays, if it has any that are heard.
    pub fn trace(&self, speaker: &Speaker, pair: &Pair) -> Result<Option<Rays>, SceneError> {
        if self.upto != Stem::Late || speaker.rays == 0 {
            return Ok(None);
        }
        let (receivers, spheres) = self.spheres(&self.positions(pair), speaker.radius);
        let traced = self.tracer.trace(&self.job(speaker, pair, &receivers)).at("room")?;
        Ok(Some(Rays { traced, spheres, count: speaker.rays, t30_error: None }))
    }

    fn job<'a>(&'a self, speaker: &Speaker, pair: &Pair, receivers: &'a [Sphere]) -> Job<'a> {
        Job {
            geometry: &self.room.geometry,
            source: speaker.emitter(pair),
            receivers,
            rays: speaker.rays,
            seed: speaker.seed,
            image_order: Some(self.room.image_order),
            metres_a_bin: self.synthesis.metres_a_bin(),
            bins: speaker.bins,
        }
    }

    /// Like [`Self::trace`], and adds bins if a pickup would be cut off. The pilot's few rays miss
    /// the rare ones that carry the end of the decay, as along a corridor. Given `most_rays` for a
    /// number of receivers, it also adds rays until the decay has settled.
    pub fn trace_whole(
        &self,
        speaker: &mut Speaker,
        pair: &Pair,
        most_rays: impl Fn(usize) -> Option<u32>,
    ) -> Result<Option<Rays>, SceneError> {
        let (planned, floor, medium) = (speaker.bins, f64::from(Plan::FLOOR), &self.room.medium);
        let most = planned.max((Pilot::LONGEST_SECONDS * Synthesis::BINS_A_SECOND) as usize);
        let needed = |rays: &Rays| {
            let until = |share: f64| {
                let each = rays.traced.echograms.iter().map(|each| each.bins_until(share, medium));
                each.max().unwrap_or(0)
            };
            // With 6 dB of slack, an ordinary room's length does not hang on the back end.
            if until(4.0 * floor) > planned { until(floor) } else { planned }
        };
        let mut rays = loop {
            speaker.bins = most.min(2 * speaker.bins);
            let Some(rays) = self.trace(speaker, pair)? else {
                speaker.bins = planned;
                return Ok(None);
            };
            let bins = needed(&rays);
            if bins == planned || bins < speaker.bins * 9 / 10 || speaker.bins == most {
                break rays;
            }
        };
        let echograms = &rays.traced.echograms;
        if let Some(limit) = most_rays(echograms.len()).filter(|&limit| limit / 2 > speaker.rays)
            && let Some(rough) = Rough::among(echograms, medium)
        {
            let receivers = self.spheres(&self.positions(pair), speaker.radius).0;
            let job =
                Job { bins: most.min(2 * speaker.bins), ..self.job(speaker, pair, &receivers) };
            let settled = rough.settle(&job, limit, medium, &*self.tracer).at("room")?;
            (rays.traced, rays.t30_error) = (settled.traced, Some(settled.t30_error));
            rays.count = settled.rays;
        }
        speaker.bins = needed(&rays);
        rays.traced.echograms.iter_mut().for_each(|echogram| echogram.truncate(speaker.bins));
        Ok(Some(rays))
    }

    /// The pickups, by number, that neither images nor rays reach.
    pub fn unreached(&self, images: &[Images], rays: Option<&Rays>) -> Vec<usize> {
        let is_unreached = |&index: &usize| {
            let echogram = rays.map(|rays| rays.traced.echograms[rays.spheres[index]].bands());
            let images = &images[index.min(images.len() - 1)];
            (images.loudest().is_empty() && !images.has_others())
                && echogram.unwrap_or_default().iter().all(|bin| *bin == [0.0; BANDS])
        };
        (0..self.receiver.pickups().len()).filter(is_unreached).collect()
    }

    fn positions(&self, pair: &Pair) -> Vec<DVec3> {
        self.receiver.pickups().iter().map(|pickup| pair.at(pickup.offset)).collect()
    }

    /// The filter to each of the receiver's channels.
    pub fn tail(
        &self,
        speaker: &Speaker,
        pair: &Pair,
        images: &[Images],
        rays: Option<&Rays>,
    ) -> Buffer {
        let source = speaker.emitter(pair);
        let taps = self.synthesis.frames(speaker.bins);
        let to_receiver = match self.frame {
            TailFrame::Receiver => DMat3::from_quat(pair.listener.rotation).transpose(),
            TailFrame::World(_) => DMat3::IDENTITY,
        };
        let pickups = self.receiver.pickups();
        let (positions, mut noise) = (self.positions(pair), None);
        if self.upto == Stem::Late && (speaker.rays > 0 || !speaker.is_still) {
            let widest = pickups.iter().map(|pickup| pickup.offset.length()).fold(0.0, f64::max);
            noise = Some(Noise::new(
                &self.synthesis,
                speaker.seed,
                speaker.bins,
                widest,
                [self.first_turn, to_receiver],
            ));
        }

        let mut filters = Buffer::new(self.receiver.channels(), taps);
        let (mut rest, mut parts) = (filters.samples_mut(), Vec::new());
        for Pickup { channels, .. } in &pickups {
            let own = rest
                .split_off_mut(..channels.len() * taps)
                .expect("pickups cover the channels in order");
            parts.push(pinna_dsp::BlockMut::new(own, channels.len(), taps));
        }
        executor::for_each(&*self.executor, &mut parts, |index, output| {
            let (position, pattern) = (positions[index], self.receiver.pattern(index));
            let pickup = tail::Pickup {
                position,
                offset: pickups[index].offset,
                to_receiver,
                pattern: &pattern,
            };
            let others =
                Some(&images[index.min(images.len() - 1)]).filter(|images| images.has_others());
            if let Some(images) = others.filter(|_| speaker.is_still) {
                self.synthesis.add_images(images, &source, &pickup, output.reborrow());
            }
            let Some(noise) = &noise else { return };
            let mut echogram = match rays {
                Some(Rays { traced, spheres, .. }) => traced.echograms[spheres[index]].clone(),
                None => Echogram::silent(self.synthesis.metres_a_bin(), speaker.bins),
            };
            for (images, band) in others
                .filter(|_| !speaker.is_still)
                .iter()
                .flat_map(|images| (0..BANDS).map(move |band| (images, band)))
            {
                images.others(&source, position, band, f64::INFINITY, |from, metres, size| {
                    echogram.add(metres, from.as_vec3(), band, (size * size) as f32);
                });
            }
            self.synthesis.add_tail(
                noise,
                &echogram,
                &pickup,
                position.distance(source.position),
                output.reborrow(),
            );
        });
        filters
    }

    /// Spheres to count rays in, and each position's. Those that are close and in sight share one.
    fn spheres(&self, positions: &[DVec3], radius: f64) -> (Vec<Sphere>, Vec<usize>) {
        let (geometry, mut spheres) = (&self.room.geometry, Vec::<Sphere>::new());
        let mut place = |&position: &DVec3| {
            let serves = |sphere: &Sphere| {
                sphere.centre().distance(position) <= (0.5 * radius).min(0.25)
                    && geometry.pierce(sphere.centre(), position).next().is_none()
            };
            spheres.iter().position(serves).unwrap_or_else(|| {
                spheres.push(Sphere::new(geometry, position, radius));
                spheres.len() - 1
            })
        };
        let places = positions.iter().map(&mut place).collect();
        (spheres, places)
    }
}

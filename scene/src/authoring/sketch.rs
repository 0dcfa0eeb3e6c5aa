//! What is shown of a room, worked out on other threads.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use glam::DVec3;
use pinna_acoustics::{Enclosure, Geometry, Image, Images};
use pinna_dsp::Bands;

use super::take::holds;
use super::{Item, Status};
use crate::Outline;
use crate::{Acoustics, Obstacle, Room, Scene};

/// The most edges of a room's shell, and of all its objects together.
const EDGES: usize = 3_000;
/// The most reflections that are shown, and their highest order.
const REFLECTIONS: usize = 32;
const ORDER: usize = 2;

/// A path from a source to the listener.
#[derive(Clone, Debug, PartialEq)]
pub struct Reflection {
    /// The listener, each point of reflection, and the source.
    pub points: Vec<DVec3>,
    /// Its pressure at 1 kHz over the free field's at 1 m, air aside.
    pub gain: f64,
}

/// A room's reverberation time in seconds as formulae predict it, with the loss in the air.
#[derive(Clone, Debug, PartialEq)]
pub struct Decay {
    /// By Eyring's.
    pub eyring: Bands,
    /// By Sabine's, for comparison.
    pub sabine: Bands,
    /// Of the shell, in cubic metres.
    pub volume: f64,
}

/// A result that is worked out again whenever it is asked for with another key. Until then, the
/// last one stands.
struct Latest<K, V> {
    key: Option<K>,
    work: Option<JoinHandle<Option<V>>>,
    value: V,
}

impl<K, V: Default> Default for Latest<K, V> {
    fn default() -> Self {
        Self { key: None, work: None, value: V::default() }
    }
}

impl<K: Clone + PartialEq + Send + 'static, V: Send + 'static> Latest<K, V> {
    fn update(&mut self, key: K, make: fn(K) -> Option<V>) {
        if let Some(Ok(Some(value))) =
            self.work.take_if(|own| own.is_finished()).map(JoinHandle::join)
        {
            self.value = value;
        }
        if self.work.is_none() && self.key.as_ref() != Some(&key) {
            self.key = Some(key.clone());
            self.work = std::thread::Builder::new().spawn(move || make(key)).ok();
        }
    }
}

/// Equal only to its clones, which is quick to tell.
#[derive(Clone)]
struct Same(Arc<Acoustics>);

impl PartialEq for Same {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// What outlines depend on, with the folder of its files and how often they have been reloaded.
type Shapes = (Option<Room>, Vec<Obstacle>, PathBuf, u64);

/// The lines and the figures of a scene's room. Each lags its scene by the time that it takes.
#[derive(Default)]
pub struct Sketch {
    outlines: Latest<Shapes, HashMap<Item, Outline>>,
    decay: Latest<Option<Same>, Option<Decay>>,
    reflections: Latest<Option<(Same, [DVec3; 2])>, Vec<Reflection>>,
}

impl Sketch {
    /// Takes in finished work and starts more, without waiting. `ends` are a source and the listener.
    pub fn update(&mut self, scene: &Scene, status: &Status, ends: Option<[DVec3; 2]>) {
        let shapes =
            (scene.room.clone(), scene.obstacles.clone(), scene.folder.clone(), status.reloads);
        self.outlines.update(shapes, |shapes| {
            let mut scene = Scene::default();
            (scene.room, scene.obstacles, scene.folder, _) = shapes;
            let in_room = [Item::Room].into_iter().chain((0..).map(Item::Object));
            let mut parts = Vec::from_iter(in_room.zip(scene.room_parts().ok()?));
            let obstacles = scene.obstacle_parts().ok()?.into_iter().map(|own| own.0);
            parts.extend((0..).map(Item::Obstacle).zip(obstacles));
            let most =
                |item| if item == Item::Room { EDGES } else { (EDGES / parts.len()).max(12) };
            Some(
                parts
                    .iter()
                    .map(|(item, part)| (*item, Outline::of(&part.mesh, most(*item))))
                    .collect(),
            )
        });
        let room = status.room.clone().map(Same);
        self.decay.update(room.clone(), |room| Some(room.and_then(|room| Decay::of(&room.0))));
        self.reflections.update(room.zip(ends), |key| {
            Some(key.map(|(room, ends)| Reflection::all(&room.0, ends)).unwrap_or_default())
        });
    }

    /// Whether any of it is still being worked out.
    pub fn is_busy(&self) -> bool {
        self.outlines.work.is_some() || self.decay.work.is_some() || self.reflections.work.is_some()
    }

    /// The shell, an object or an obstacle, as it was when all of them were last accepted.
    pub fn outline(&self, item: Item) -> Option<&Outline> {
        self.outlines.value.get(&item)
    }

    /// The predicted decay, if the room is closed.
    pub fn decay(&self) -> Option<&Decay> {
        self.decay.value.as_ref()
    }

    /// The direct path, if it is clear, and the loudest reflections up to the second order.
    pub fn reflections(&self) -> &[Reflection] {
        &self.reflections.value
    }
}

impl Decay {
    fn of(room: &Acoustics) -> Option<Self> {
        let Acoustics { geometry, medium, .. } = room;
        let volume = room.parts.first().filter(|_| !room.open_air)?.mesh.survey().volume?;
        let absorption = geometry.materials().iter().map(|material| material.absorption);
        let enclosure =
            Enclosure::new(volume, geometry.areas().iter().copied().zip(absorption)).ok()?;
        let (air, speed) = (medium.air.as_ref(), medium.speed_of_sound);
        Some(Self {
            eyring: enclosure.eyring(air, speed),
            sabine: enclosure.sabine(air, speed),
            volume,
        })
    }
}

impl Reflection {
    fn all(room: &Acoustics, ends @ [source, listener]: [DVec3; 2]) -> Vec<Self> {
        let images = ends.iter().all(|&end| end.is_finite() && holds(room, end)).then(|| {
            Images::find(&room.geometry, source, listener, room.image_order.min(ORDER), REFLECTIONS)
        });
        let images = images.iter().flatten().flat_map(Images::loudest);
        images.filter_map(|image| Self::unfold(&room.geometry, image, ends)).collect()
    }

    /// Follows a ray from the listener towards an image. A path through a surface is lost on the way.
    fn unfold(geometry: &Geometry, image: &Image, [source, listener]: [DVec3; 2]) -> Option<Self> {
        let (mut way, length) =
            (image.transform.transform_point3(source) - listener).normalize_and_length();
        let (mut points, mut from, mut left) = (vec![listener], listener, length);
        for _ in 0..image.order {
            let hit = geometry.cast(from, way, left)?;
            let (distance, lift) = (f64::from(hit.distance), f64::from(geometry.lift()));
            let point = from + distance * way;
            way = way.reflect(hit.normal.as_dvec3());
            (from, left) = (point + lift * way, left - distance - lift);
            points.push(point);
        }
        points.push(source);
        let gain = image.gains.0[3] / length.max(0.1);
        ((from + left * way).distance(source) < 0.01 * length).then_some(Self { points, gain })
    }
}

//! The things in a scene that have a place, and the edits that move them.

use glam::{DVec3, dvec3};
use pinna_acoustics::Mesh;
use pinna_dsp::reverb::I3dl2;
use pinna_engine::{Placement, Point, Trajectory};

use super::{Address, Edit};
use crate::Outline;
use crate::{Key, Reverb, Scene, Source, motion};

/// The listener, the room's shell, or one of a list of tables by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    /// `[listener]`.
    Listener,
    /// `[room]`.
    Room,
    /// A `[[source]]`.
    Source(usize),
    /// A `[[room.object]]`.
    Object(usize),
    /// An `[[obstacle]]`.
    Obstacle(usize),
    /// A `[[space]]`.
    Space(usize),
    /// A `[[portal]]`.
    Portal(usize),
    /// A `[[zone]]`.
    Zone(usize),
    /// A `[[bus]]`.
    Bus(usize),
}

impl Item {
    /// The name of its table, and its index if that is one of a list.
    pub fn table(self) -> (&'static str, Option<usize>) {
        match self {
            Self::Listener => ("listener", None),
            Self::Room => ("room", None),
            Self::Source(index) => ("source", Some(index)),
            Self::Object(index) => ("object", Some(index)),
            Self::Obstacle(index) => ("obstacle", Some(index)),
            Self::Space(index) => ("space", Some(index)),
            Self::Portal(index) => ("portal", Some(index)),
            Self::Zone(index) => ("zone", Some(index)),
            Self::Bus(index) => ("bus", Some(index)),
        }
    }

    /// The key that holds its table, or its list of tables.
    pub fn list(self) -> Address {
        let top = if let Self::Object(_) = self { "room".into() } else { Address::default() };
        top.join(self.table().0)
    }

    /// Its table.
    pub fn address(self) -> Address {
        self.table().1.map_or_else(|| self.list(), |index| self.list().at(index))
    }
}

/// An item as it is listed, drawn and dragged.
#[derive(Clone, Debug)]
pub struct Placed {
    /// Which it is.
    pub item: Item,
    /// Its `name`, or else its table's and its index.
    pub name: String,
    /// The position and the angles in its own table.
    pub rest: Key,
    /// Its keyframes, if it has any.
    pub keys: Vec<Key>,
    /// Where it is at any time, unless it has no position or its keyframes are refused.
    pub trajectory: Option<Trajectory>,
    /// The edges of a space, a portal or a zone, in its own frame.
    pub edges: Vec<[DVec3; 2]>,
}

impl Placed {
    fn new(item: Item, name: &Option<String>, rest: Key, keys: &Option<Vec<Key>>) -> Self {
        let name = name.clone().unwrap_or_else(|| match item.table() {
            (table, Some(index)) => format!("{table}[{index}]"),
            (table, None) => table.to_owned(),
        });
        let trajectory = motion::trajectory(rest, keys.as_deref(), f64::INFINITY).ok();
        let keys = keys.clone().unwrap_or_default();
        Self { item, name, rest, keys, trajectory, edges: Vec::new() }
    }

    /// A box with the middle of its base at a position.
    fn block(item: Item, name: &Option<String>, size: DVec3, rest: Key) -> Self {
        let edges = Outline::of(&Mesh::shoebox(size), 12).edges.into_iter();
        let edges = edges.map(|ends| ends.map(|end| end - 0.5 * size.with_z(0.0))).collect();
        Self { edges, ..Self::new(item, name, rest, &None) }
    }

    /// Every item of a scene but the shell and the buses: those with a shape, then the sources, then
    /// the listener.
    pub fn all(scene: &Scene) -> Vec<Self> {
        let pose = |position, [yaw, pitch, roll]: [Option<f64>; 3]| Key {
            time: 0.0,
            position,
            yaw,
            pitch,
            roll,
        };
        let fixed = |position, angles: [f64; 3]| pose(Some(position), angles.map(Some));
        let mut all = Vec::new();
        for (index, own) in scene.spaces.iter().enumerate() {
            let rest = fixed(own.position, [own.yaw, 0.0, 0.0]);
            all.push(Self::block(Item::Space(index), &own.name, own.size.into(), rest));
        }
        for (index, own) in scene.zones.iter().enumerate() {
            let rest = fixed(own.position, [own.yaw, 0.0, 0.0]);
            all.push(Self::block(Item::Zone(index), &own.name, own.size.into(), rest));
        }
        for (index, own) in scene.portals.iter().enumerate() {
            let (size, angles) = (dvec3(0.0, own.size[0], own.size[1]), [own.yaw, own.pitch, 0.0]);
            all.push(Self::block(
                Item::Portal(index),
                &own.name,
                size,
                fixed(own.position, angles),
            ));
        }
        for (index, own) in scene.room.iter().flat_map(|room| &room.objects).enumerate() {
            let rest = fixed(own.position, [own.yaw, own.pitch, own.roll]);
            all.push(Self::new(Item::Object(index), &own.name, rest, &None));
        }
        for (index, own) in scene.obstacles.iter().enumerate() {
            let rest = pose(own.position, [own.yaw, own.pitch, own.roll]);
            all.push(Self::new(Item::Obstacle(index), &own.name, rest, &own.trajectory));
        }
        for (index, own) in scene.sources.iter().enumerate() {
            let rest = pose(own.position, [own.yaw, own.pitch, own.roll]);
            let mut placed = Self::new(Item::Source(index), &own.name, rest, &own.trajectory);
            placed.trajectory.take_if(|_| own.pan.is_some() || own.ambix);
            all.push(placed);
        }
        let own = &scene.listener;
        let rest = pose(own.position, [own.yaw, own.pitch, own.roll]);
        all.push(Self::new(Item::Listener, &None, rest, &own.trajectory));
        all
    }

    /// The address of one of its keyframes, or with `None`, of its own table.
    pub fn address(&self, key: Option<usize>) -> Address {
        let own = self.item.address();
        key.map_or_else(|| own.clone(), |index| own.join("trajectory").at(index))
    }

    /// The tables that give one of its values, with that value.
    fn givers<T: Default>(&self, value: fn(&Key) -> Option<T>) -> Vec<(Address, T)> {
        let is_implied = self.keys.first().and_then(value).is_none();
        let own = value(&self.rest).or_else(|| is_implied.then(T::default));
        let keys = self.keys.iter().enumerate();
        let keys = keys.filter_map(|(index, key)| Some((self.address(Some(index)), value(key)?)));
        own.map(|own| (self.address(None), own)).into_iter().chain(keys).collect()
    }

    /// Moves it by some metres, with all its trajectory, or else one keyframe alone. A coordinate
    /// that changes is rounded to the millimetre.
    pub fn shift(&self, by: DVec3, key: Option<usize>) -> Vec<Edit> {
        let mut givers = self.givers(|key| key.position);
        givers.retain(|giver| key.is_none() || giver.0 == self.address(key));
        let shift = |(table, from): (Address, [f64; 3])| {
            let to = [0, 1, 2].map(|axis| add(from[axis], by[axis]));
            table.join("position").set(to.to_vec())
        };
        givers.into_iter().map(shift).collect()
    }

    /// Takes out a keyframe. With one left or none, it rests as that one has it.
    pub fn remove_key(&self, index: usize) -> Vec<Edit> {
        let (own, count) = (self.address(None), self.keys.len());
        if count > 2 {
            return vec![Edit::Remove(self.address(Some(index)))];
        }
        let mut edits = vec![Edit::Remove(own.join("trajectory"))];
        // What the other leaves out, it has from the first.
        let other = if index == 0 { count.saturating_sub(1) } else { 0 };
        for key in self.keys.iter().take(other + 1) {
            edits.extend(key.position.map(|at| own.join("position").set(at.to_vec())));
            let angles = [("yaw", key.yaw), ("pitch", key.pitch), ("roll", key.roll)].into_iter();
            edits.extend(angles.filter_map(|(name, angle)| Some(own.join(name).set(angle?))));
        }
        edits
    }

    /// Turns it left by some degrees, at every time.
    pub fn turn(&self, by: f64) -> Vec<Edit> {
        let givers = self.givers(|key| key.yaw).into_iter();
        givers.map(|(table, yaw)| table.join("yaw").set(add(yaw, by))).collect()
    }
}

fn add(value: f64, change: f64) -> f64 {
    if change == 0.0 { value } else { ((value + change) * 1e3).round() / 1e3 }
}

impl Source {
    /// How it radiates, defaults included, if it is at a point and its keys for that are accepted.
    pub fn point(&self) -> Option<Point> {
        if let Ok(Placement::Point(point)) = self.placement(f64::INFINITY) {
            Some(point)
        } else {
            None
        }
    }
}

impl Reverb {
    /// Its preset with its own values on top, if it is an I3DL2 environment.
    pub fn i3dl2(&self) -> Option<I3dl2> {
        let (all, _) = self.environment().ok()??;
        let diffusion = self.diffusion.unwrap_or(all.diffusion);
        Some(I3dl2 { diffusion, density: self.density.unwrap_or(all.density), ..all })
    }
}

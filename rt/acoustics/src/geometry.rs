//! Everything that sound can meet: rigid objects, each with its own tree, under a tree of objects.

use std::sync::Arc;

use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;
use glam::{Affine3A, DAffine3, DVec3, Vec3};
use pinna_dsp::Bands;
use pinna_dsp::lanes::LANES;
use pinna_dsp::simd::level;

use crate::bvh::{Bounds, Packet, Ray, Tree};
use crate::mirror::{self, Mirror};
use crate::{Material, Mesh, layers};

/// A mesh with its materials, somewhere in the world.
#[derive(Clone, Copy, Debug)]
pub struct Object<'a> {
    /// Its shape, in its own frame.
    pub mesh: &'a Mesh,
    /// One for each of the mesh's surfaces.
    pub materials: &'a [Material],
    /// From its own frame to the world's: a turn and a shift.
    pub pose: DAffine3,
}

/// A triangle's material, and the plane in which it gives images, if it does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tag(pub u32);

impl Tag {
    /// The lowest bits hold the material. The rest hold 0, or one more than the mirror's number.
    pub const MATERIAL_BITS: u32 = 22;

    /// Its place among [`Geometry::materials`].
    #[inline(always)]
    pub fn material(self) -> usize {
        (self.0 % (1 << Self::MATERIAL_BITS)) as usize
    }

    #[inline(always)]
    pub(crate) fn mirror(self) -> Option<usize> {
        ((self.0 >> Self::MATERIAL_BITS) as usize).checked_sub(1)
    }
}

/// An object's triangles, about its own centre.
#[derive(Debug)]
pub struct Model {
    /// Its leaves are the packets.
    pub tree: Tree,
    /// The triangles.
    pub packets: Vec<Packet>,
    /// Around the tree.
    pub(crate) bounds: Bounds,
    /// In the object's own frame.
    centre: DVec3,
}

/// A model in its place.
#[derive(Clone, Debug)]
pub struct Instance {
    /// Its triangles.
    pub model: Arc<Model>,
    /// From the frame of [`Geometry::origin`] to the model's.
    pub to_model: Affine3A,
    pose: DAffine3,
    /// About the origin.
    bounds: Bounds,
}

/// Where a ray meets a surface.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// In metres along the ray.
    pub distance: f32,
    /// A unit vector, to either side.
    pub normal: Vec3,
    /// What it is made of.
    pub tag: Tag,
}

/// Why objects make no geometry.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct GeometryError(String);

/// A room and what is in it. Every face has two sides. Clones share the triangles.
#[derive(Clone, Debug)]
pub struct Geometry {
    origin: DVec3,
    margin: f32,
    shoebox: Option<DVec3>,
    top: Tree,
    /// The object in each leaf of `top`.
    leaves: Vec<usize>,
    instances: Vec<Instance>,
    materials: Vec<Material>,
    areas: Vec<f64>,
    mirrors: Vec<Mirror>,
}

impl Geometry {
    /// The most triangles in all objects together.
    pub const MAX_TRIANGLES: usize = 1 << 23;
    /// The longest diagonal of the box around them.
    pub const MAX_METRES: f64 = 1e5;

    /// Builds the trees. Triangles with no area are left out. Where faces lie on one another, sound
    /// meets that of a later object before the first object's, and else the smaller surface.
    pub fn new(objects: &[Object<'_>]) -> Result<Self, GeometryError> {
        check(objects)?;
        let boxes = objects.iter().map(|object| moved(object.mesh.bounds(), object.pose));
        let [low, high] = boxes.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]).unwrap_or_default();
        if low.distance(high) > Self::MAX_METRES {
            return Err(GeometryError(format!(
                "the objects are {:.0} m across, and the most is {} m; check their units and places",
                low.distance(high),
                Self::MAX_METRES
            )));
        }
        // Coordinates are f32 about the centre, and this is some twenty times their rounding.
        let (origin, margin) = (low.midpoint(high), 1e-6 * low.distance(high).max(1.0));
        let (mirrors, numbers) = mirror::find(objects);
        let (mut instances, mut materials, mut areas) = (Vec::new(), Vec::new(), Vec::new());
        for ((object, numbers), layers) in objects.iter().zip(numbers).zip(layers::find(objects)) {
            let tag = |triangle: usize| {
                let material = materials.len() as u32 + object.mesh.surfaces[triangle];
                material | u32::from(numbers[triangle]) << Tag::MATERIAL_BITS
            };
            let model = Arc::new(Model::new(object.mesh, &layers, margin, tag));
            instances.push(Instance::new(model, object.pose, origin));
            materials.extend(object.materials);
            areas.extend(object.mesh.areas());
        }
        let boxes: Vec<_> = instances.iter().map(|instance| instance.bounds).collect();
        let (top, leaves) = Tree::new(&boxes, 1);
        let leaves = leaves.iter().map(|leaf| leaf[0] as usize).collect();
        let margin = margin as f32;
        Ok(Self {
            origin,
            margin,
            shoebox: None,
            top,
            leaves,
            instances,
            materials,
            areas,
            mirrors,
        })
    }

    /// An empty closed box from the world's origin, with a material for each of [`Mesh::SIDES`].
    /// It is traced and mirrored by formula, which is many times faster.
    pub fn shoebox(size: DVec3, materials: &[Material]) -> Result<Self, GeometryError> {
        let object = Object { mesh: &Mesh::shoebox(size), materials, pose: DAffine3::IDENTITY };
        Ok(Self { shoebox: Some(size), ..Self::new(&[object])? })
    }

    /// Moves an object. Only the tree of objects is refitted; no triangle is touched.
    ///
    /// # Panics
    /// If there is no such object.
    pub fn place(&mut self, object: usize, pose: DAffine3) {
        self.place_all([(object, pose)]);
    }

    /// Like [`Self::place`], for several objects with one refit.
    pub(crate) fn place_all(&mut self, poses: impl IntoIterator<Item = (usize, DAffine3)>) {
        for (object, pose) in poses {
            let model = self.instances[object].model.clone();
            (self.instances[object], self.shoebox) =
                (Instance::new(model, pose, self.origin), None);
        }
        self.top.refit(|leaf| self.instances[self.leaves[leaf]].bounds);
    }

    /// Its size, if it was made by [`Self::shoebox`].
    pub fn shoebox_size(&self) -> Option<DVec3> {
        self.shoebox
    }

    /// The point in the world about which rays have their coordinates.
    pub fn origin(&self) -> DVec3 {
        self.origin
    }

    /// The least and the greatest corner of a box that holds everything.
    pub fn bounds(&self) -> [DVec3; 2] {
        self.top.bounds().map(|corner| self.origin + corner.as_dvec3())
    }

    /// The height in metres over a surface at which a ray leaves it.
    pub fn lift(&self) -> f32 {
        4.0 * self.margin
    }

    /// Surfaces nearer to each other than this many metres count as one.
    pub fn tolerance(&self) -> f64 {
        f64::from(2.0 * self.lift()).max(mirror::FLATNESS)
    }

    /// The tree of objects, and the object in each of its leaves.
    pub fn top(&self) -> (&Tree, &[usize]) {
        (&self.top, &self.leaves)
    }

    /// The objects, in order.
    pub fn instances(&self) -> &[Instance] {
        &self.instances
    }

    /// Those of each object in turn.
    pub fn materials(&self) -> &[Material] {
        &self.materials
    }

    /// The square metres of each material, counting one side.
    pub fn areas(&self) -> &[f64] {
        &self.areas
    }

    /// The same shapes, with each material changed.
    pub fn with_materials(&self, change: impl FnMut(&Material) -> Material) -> Self {
        Self { materials: self.materials.iter().map(change).collect(), ..self.clone() }
    }

    /// The planes that give images, in the world's frame.
    pub(crate) fn mirrors(&self) -> Vec<Mirror> {
        self.mirrors.iter().map(|mirror| mirror.moved(self.instances[mirror.object].pose)).collect()
    }

    /// The first surface within `limit` metres along a unit vector.
    pub fn cast(&self, from: DVec3, direction: DVec3, limit: f64) -> Option<Hit> {
        #[simd]
        fn cast<S: Simd>(simd: S, geometry: &Geometry, ray: Ray, limit: f32) -> Option<Hit> {
            geometry.nearest(simd, ray, limit)
        }
        let ray = Ray { origin: (from - self.origin).as_vec3(), direction: direction.as_vec3() };
        dispatch!(level(), simd => cast(simd, self, ray, limit.min(1e18) as f32))
    }

    /// Every surface between two points, in order. Distances count from `from`.
    pub fn pierce(&self, from: DVec3, to: DVec3) -> impl Iterator<Item = Hit> {
        let (direction, length) = (to - from).normalize_and_length();
        let mut done = 0.0;
        std::iter::from_fn(move || {
            let left = Some(length - done).filter(|&left| left > 0.0)?;
            let hit = self.cast(from + direction * done, direction, left)?;
            let distance = done + f64::from(hit.distance);
            // At a slant, rounding could find the same surface again further on.
            let slant = f64::from(self.lift()) / hit.normal.as_dvec3().dot(direction).abs();
            done = distance + self.tolerance().max(slant.min(0.1));
            Some(Hit { distance: distance as f32, ..hit })
        })
    }

    /// The share of energy that passes through some surfaces, in each band.
    pub fn transmission(&self, hits: impl IntoIterator<Item = Hit>) -> Bands {
        let mut share = Bands::splat(1.0);
        for hit in hits {
            share = share.zip(self.materials[hit.tag.material()].transmission, |a, b| a * b);
            if share == Bands::default() {
                break;
            }
        }
        share
    }

    #[inline(always)]
    pub(crate) fn nearest<S: Simd>(&self, simd: S, ray: Ray, limit: f32) -> Option<Hit> {
        if let [only] = &self.instances[..] {
            return only.nearest(simd, ray, limit);
        }
        #[simd]
        fn apart<S: Simd>(simd: S, instance: &Instance, ray: Ray, limit: f32) -> Option<Hit> {
            instance.nearest(simd, ray, limit)
        }
        let mut best = None;
        self.top.visit(
            simd,
            ray,
            limit,
            #[inline(always)]
            |leaf, limit| {
                best = apart(simd, &self.instances[self.leaves[leaf]], ray, limit).or(best);
                best.map_or(limit, |hit| hit.distance)
            },
        );
        best
    }
}

pub(crate) fn check(objects: &[Object<'_>]) -> Result<(), GeometryError> {
    let refuse = |why: String| Err(GeometryError(why));
    let triangles: usize = objects.iter().map(|object| object.mesh.triangles.len()).sum();
    let surfaces: usize = objects.iter().map(|object| object.materials.len()).sum();
    if !(1..=Geometry::MAX_TRIANGLES).contains(&triangles) || surfaces >> Tag::MATERIAL_BITS > 0 {
        return refuse(format!(
            "there are {triangles} triangles and {surfaces} surfaces; the most are {} and {}",
            Geometry::MAX_TRIANGLES,
            (1 << Tag::MATERIAL_BITS) - 1
        ));
    }
    for (number, Object { mesh, materials, pose }) in objects.iter().enumerate() {
        let is_vertex = |&n: &u32| mesh.vertices.get(n as usize).is_some_and(|at| at.is_finite());
        if !(pose.is_finite() && mesh.triangles.as_flattened().iter().all(is_vertex)) {
            return refuse(format!("object {number} has a corner that is missing or not finite"));
        }
        if (materials.len(), mesh.surfaces.len()) != (mesh.names.len(), mesh.triangles.len())
            || mesh.surfaces.iter().any(|&surface| surface as usize >= materials.len())
        {
            return refuse(format!("object {number} needs a material for every triangle"));
        }
        if !(0..mesh.triangles.len()).any(|triangle| has_area(mesh.corners(triangle))) {
            return refuse(format!("object {number} has no triangle with an area"));
        }
        materials
            .iter()
            .try_for_each(Material::check)
            .or_else(|error| refuse(error.to_string()))?;
    }
    Ok(())
}

/// Whether a triangle is more than a line, to the precision of `f32`.
pub(crate) fn has_area([a, b, c]: [DVec3; 3]) -> bool {
    (b - a).cross(c - a).length() > 1e-7 * (b - a).length_squared().max((c - a).length_squared())
}

/// The box around a box that has been moved.
fn moved([low, high]: [DVec3; 2], by: DAffine3) -> [DVec3; 2] {
    let (centre, half) =
        (by.transform_point3(low.midpoint(high)), by.matrix3.abs() * (high - low) / 2.0);
    [centre - half, centre + half]
}

impl Model {
    /// Each triangle's packet and lane, with a box that leaves `margin` metres around it.
    pub fn triangles(&self, margin: f32) -> impl Iterator<Item = ((&Packet, usize), Bounds)> {
        self.tree.leaves().flat_map(move |(leaf, [least, most])| {
            let packet = &self.packets[leaf];
            (0..LANES).filter(|&lane| packet.normal(lane) != Vec3::ZERO).map(move |lane| {
                let [low, high] = packet.bounds(lane).unwrap_or([least, most]);
                ((packet, lane), [low - margin, high + margin].map(|at| at.clamp(least, most)))
            })
        })
    }

    fn new(mesh: &Mesh, layers: &[u8], margin: f64, tag: impl Fn(usize) -> u32) -> Self {
        let [low, high] = mesh.bounds();
        let centre = low.midpoint(high);
        // A face that lies on others stands out to both sides. A ray that passes through steps
        // over all the layers, since they are thinner than `Geometry::lift`.
        let mut kept = Vec::new();
        for triangle in (0..mesh.triangles.len()).filter(|&n| has_area(mesh.corners(n))) {
            let height = 0.5 * margin * f64::from(layers[triangle]);
            kept.push((triangle, height));
            kept.extend((height > 0.0).then_some((triangle, -height)));
        }
        let corners = |(triangle, height): (usize, f64)| {
            let all @ [a, b, c] = mesh.corners(triangle);
            all.map(|corner| corner - centre + height * (b - a).cross(c - a).normalize())
        };
        let bounds = |&face: &(usize, f64)| {
            let [a, b, c] = corners(face);
            [a.min(b).min(c) - 2.0 * margin, a.max(b).max(c) + 2.0 * margin].map(|at| at.as_vec3())
        };
        let (tree, leaves) = Tree::new(&Vec::from_iter(kept.iter().map(bounds)), LANES);
        let pack = |leaf: &Vec<u32>| {
            let mut packet = Packet::default();
            for (lane, face) in leaf.iter().map(|&n| kept[n as usize]).enumerate() {
                packet.set(lane, corners(face), margin, tag(face.0));
            }
            packet
        };
        Self { bounds: tree.bounds(), tree, packets: leaves.iter().map(pack).collect(), centre }
    }
}

impl Instance {
    fn new(model: Arc<Model>, pose: DAffine3, origin: DVec3) -> Self {
        let to_origin =
            DAffine3 { translation: pose.transform_point3(model.centre) - origin, ..pose };
        let (back, own) = (to_origin.inverse(), model.bounds.map(|corner| corner.as_dvec3()));
        let bounds = moved(own, to_origin).map(|corner| corner.as_vec3());
        let to_model =
            Affine3A::from_mat3_translation(back.matrix3.as_mat3(), back.translation.as_vec3());
        Self { model, to_model, pose, bounds }
    }

    #[inline(always)]
    fn nearest<S: Simd>(&self, simd: S, ray: Ray, limit: f32) -> Option<Hit> {
        let ray = Ray {
            origin: self.to_model.transform_point3(ray.origin),
            direction: self.to_model.transform_vector3(ray.direction),
        };
        let mut best = None;
        self.model.tree.visit(
            simd,
            ray,
            limit,
            #[inline(always)]
            |leaf, limit| {
                let packet = &self.model.packets[leaf];
                let Some((lane, distance)) = packet.nearest(simd, ray, limit) else { return limit };
                best = Some((packet, lane, distance));
                distance
            },
        );
        let (packet, lane, distance) = best?;
        let normal = self.to_model.matrix3.transpose() * packet.normal(lane);
        Some(Hit { distance, normal, tag: Tag(packet.tags[lane]) })
    }
}

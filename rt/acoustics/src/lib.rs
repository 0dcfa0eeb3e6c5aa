//! Sound propagation for pinna: air, geometry, image sources, rays, and the filters made of them.

mod air;
mod air_filter;
pub mod blocking;
pub mod bvh;
pub mod decay;
mod enclosure;
mod fit;
pub mod geometry;
mod images;
mod layers;
mod material;
mod medium;
mod mesh;
mod mirror;
mod probe;
mod settle;
mod survey;
mod t30;
pub mod tail;
pub mod trace;

pub use air::{Air, AirError};
pub use air_filter::AirFilter;
pub use enclosure::Enclosure;
pub use fit::{FitError, Fitted};
pub use geometry::{Geometry, Object};
pub use images::{Image, Images, TooManyImages};
pub use material::{Material, MaterialError};
pub use medium::Medium;
pub use mesh::Mesh;
pub use probe::{Pilot, Whereabouts};
pub use settle::{Rough, Settled};
pub use survey::Survey;

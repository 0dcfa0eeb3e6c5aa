//! Scene files for pinna, compiled to its graph.

pub mod backend;
pub mod decoders;
pub mod head;

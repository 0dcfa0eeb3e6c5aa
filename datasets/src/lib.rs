//! Audio and SOFA files for pinna, and its built-in head.

pub mod builtin;
mod error;
pub mod sofa;

pub use builtin::builtin_head;
pub use error::FileError;
pub use sofa::read_head;

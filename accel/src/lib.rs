//! The wgpu accelerator of pinna.

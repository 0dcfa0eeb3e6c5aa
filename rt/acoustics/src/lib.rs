//! Sound propagation for pinna.

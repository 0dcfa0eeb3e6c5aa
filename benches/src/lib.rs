//! Benchmarks of pinna.

//! For tests, in any crate, that need an adapter.

use std::io::Write;

use crate::Gpu;

/// Opens an adapter, or says on standard error that the running test is skipped.
///
/// # Panics
/// If there is no adapter and `PINNA_REQUIRE_GPU` is `1`.
pub fn gpu_or_skip() -> Option<Gpu> {
    let error = match Gpu::open() {
        Ok(gpu) => return Some(gpu),
        Err(error) => error,
    };
    let required = std::env::var_os("PINNA_REQUIRE_GPU").is_some_and(|value| value == "1");
    assert!(!required, "PINNA_REQUIRE_GPU is set, but {error}");
    // The test harness captures `eprintln!`, but not a write to the stream itself.
    let thread = std::thread::current();
    let line = format!("SKIPPED {}: {error}\n", thread.name().unwrap_or("a GPU test"));
    std::io::stderr().write_all(line.as_bytes()).ok();
    None
}

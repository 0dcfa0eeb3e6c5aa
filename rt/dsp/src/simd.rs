//! The instruction set that kernels run on, chosen at run time.
//!
//! A processor keeps the [`level`] of the moment when it was built.

use std::sync::OnceLock;

pub use fearless_simd::Level;
use fearless_simd::Simd;

static CHOSEN: OnceLock<Level> = OnceLock::new();

/// The instruction set in use: the best that this CPU has, unless [`choose`] named another.
pub fn level() -> Level {
    *CHOSEN.get_or_init(Level::new)
}

/// Every instruction set that this CPU can run, best first.
pub fn available() -> Vec<Level> {
    let best = Level::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    let lesser = [best.as_avx2().map(Simd::level), best.as_sse4_2().map(Simd::level)];
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    let lesser = [best.as_neon().map(Simd::level)];
    let lesser = lesser.into_iter().flatten().filter(|&level| name(level) != name(best));
    std::iter::once(best).chain(lesser).collect()
}

/// The usual name of an instruction set, such as `avx2`.
pub fn name(level: Level) -> &'static str {
    match level {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Avx512(_) => "avx512",
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Avx2(_) => "avx2",
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Sse4_2(_) => "sse4.2",
        #[cfg(target_arch = "aarch64")]
        Level::Neon(_) => "neon",
        _ => "baseline",
    }
}

/// Why an instruction set could not be chosen.
#[derive(Debug, thiserror::Error)]
pub enum ChooseError {
    /// The name is unknown, or the CPU lacks the set.
    #[error("this CPU has no instruction set `{asked}`; choose one of {available}")]
    Unavailable {
        /// The name given.
        asked: String,
        /// The names that would do.
        available: String,
    },
    /// Another set is in use already.
    #[error("the instruction set must be chosen before any processor is built")]
    TooLate,
}

/// Makes the whole process use the named instruction set, to compare one with another.
pub fn choose(asked: &str) -> Result<(), ChooseError> {
    let levels = available();
    let Some(&level) = levels.iter().find(|&&level| name(level).eq_ignore_ascii_case(asked)) else {
        let available = levels.into_iter().map(name).collect::<Vec<_>>().join(", ");
        return Err(ChooseError::Unavailable { asked: asked.to_owned(), available });
    };
    if name(*CHOSEN.get_or_init(|| level)) == name(level) {
        Ok(())
    } else {
        Err(ChooseError::TooLate)
    }
}

/// Asks the CPU to bring memory into its cache, for readers of more streams than its own
/// prefetcher follows.
#[inline(always)]
pub fn prefetch<T>(items: &[T]) {
    let start = items.as_ptr().cast::<u8>();
    for line in 0..(start.addr() % 64 + size_of_val(items)).div_ceil(64) {
        prefetch_line(start.wrapping_add(64 * line));
    }
}

/// Asks for the one line of the cache that holds an address.
#[inline(always)]
pub(crate) fn prefetch_line<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse2) = Level::baseline().as_sse2() {
        fearless_simd::kernel!(
            #[inline(always)]
            fn line(sse2: Sse2, address: *const i8) {
                use core::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
                _mm_prefetch::<_MM_HINT_T1>(address);
            }
        );
        line(sse2, address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

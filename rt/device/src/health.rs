//! Whether a stream is alive, as its callbacks tell other threads.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// A stream that makes no callback for this long is lost. A wireless device may take seconds to wake.
const PATIENCE: Duration = Duration::from_secs(5);
/// So is one that has had only errors for this long. A sound server gives bursts of them that pass.
const PATIENCE_WITH_ERRORS: Duration = Duration::from_secs(1);
/// A longer wait between two checks counts as this long: the whole process may have been suspended.
const LONGEST_STEP: Duration = Duration::from_millis(400);

/// What a host's error means for its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// Samples were lost, and it plays on.
    Glitch,
    /// It may recover.
    Unknown,
    /// It will not.
    Fatal,
}

#[derive(Debug, Default)]
pub struct Health {
    callbacks: AtomicU64,
    /// The callbacks with no unknown error since the one before.
    clean: AtomicU64,
    has_erred: AtomicBool,
    longest: AtomicUsize,
    /// In microseconds: the sum over all callbacks, and the most.
    delays: AtomicU64,
    longest_delay: AtomicU64,
    glitches: AtomicU64,
    /// The first error of the latest run, and the count of clean callbacks at that time. The audio
    /// thread never waits for it.
    complaint: Mutex<Option<(u64, String)>>,
    lost: OnceLock<String>,
    wait: Mutex<Option<Wait>>,
}

/// The wait for the next clean callback.
#[derive(Debug)]
struct Wait {
    /// Their count when it began.
    clean: u64,
    length: Duration,
    checked: Instant,
}

impl Health {
    /// `delay` lies between the callback and the converter.
    pub fn count_callback(&self, frames: usize, delay: Duration) {
        self.callbacks.fetch_add(1, Relaxed);
        self.clean.fetch_add((!self.has_erred.swap(false, Relaxed)).into(), Relaxed);
        self.longest.fetch_max(frames, Relaxed);
        self.delays.fetch_add(delay.as_micros() as u64, Relaxed);
        self.longest_delay.fetch_max(delay.as_micros() as u64, Relaxed);
    }

    /// A glitch allocates nothing. The others keep their message, once for each run of errors.
    pub fn report(&self, trouble: Trouble, why: impl Display) {
        match trouble {
            Trouble::Glitch => drop(self.glitches.fetch_add(1, Relaxed)),
            Trouble::Fatal => drop(self.lost.get_or_init(|| why.to_string())),
            Trouble::Unknown => {
                self.has_erred.store(true, Relaxed);
                let clean = self.clean.load(Relaxed);
                if let Ok(mut complaint) = self.complaint.try_lock()
                    && complaint.as_ref().is_none_or(|(at, _)| *at != clean)
                {
                    *complaint = Some((clean, why.to_string()));
                    self.glitches.fetch_add(1, Relaxed);
                }
            }
        }
    }

    /// Why the stream is lost, if it is. The first call starts the wait for a callback.
    pub fn check(&self, now: Instant) -> Result<(), String> {
        let clean = self.clean.load(Relaxed);
        let mut wait = self.wait.lock().unwrap_or_else(PoisonError::into_inner);
        wait.take_if(|wait| wait.clean != clean);
        let wait = wait.get_or_insert(Wait { clean, length: Duration::ZERO, checked: now });
        wait.length += (now - std::mem::replace(&mut wait.checked, now)).min(LONGEST_STEP);
        if wait.length > PATIENCE_WITH_ERRORS {
            let complaint = self.complaint.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some((_, why)) = complaint.as_ref().filter(|(at, _)| *at == clean) {
                self.report(Trouble::Fatal, why);
            } else if wait.length > PATIENCE {
                self.report(Trouble::Fatal, "it has stopped responding");
            }
        }
        self.lost.get().cloned().map_or(Ok(()), Err)
    }

    /// The most frames in any callback.
    pub fn longest(&self) -> usize {
        self.longest.load(Relaxed)
    }

    /// The mean of the delays that the host has reported.
    pub fn delay(&self) -> Duration {
        Duration::from_micros(self.delays.load(Relaxed) / self.callbacks.load(Relaxed).max(1))
    }

    pub fn longest_delay(&self) -> Duration {
        Duration::from_micros(self.longest_delay.load(Relaxed))
    }

    pub fn glitches(&self) -> u64 {
        self.glitches.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs `tick` and a check ten times a second. Returns the tick at which it is lost, and why.
    fn watch(tick: impl Fn(&Health, u32)) -> (Option<(u32, String)>, u64) {
        let (health, start) = (Health::default(), Instant::now());
        let lost = (0..100).find_map(|n| {
            tick(&health, n);
            Some((n, health.check(start + n * Duration::from_millis(100)).err()?))
        });
        (lost, health.glitches())
    }

    fn callback(health: &Health) {
        health.count_callback(64, Duration::ZERO);
    }

    #[test]
    fn passing_trouble_is_counted() {
        let watched = watch(|health, n| match n {
            10 | 20 => {
                let counted =
                    allocation_counter::measure(|| health.report(Trouble::Glitch, "late"));
                assert_eq!(counted.count_total, 0);
            }
            30..35 => (0..100).for_each(|_| health.report(Trouble::Unknown, "a burst")),
            50..90 => {}
            _ => callback(health),
        });
        assert_eq!(watched, (None, 3));

        let (health, start) = (Health::default(), Instant::now());
        assert_eq!((health.check(start), health.check(start + 100 * PATIENCE)), (Ok(()), Ok(())));
    }

    #[test]
    fn lasting_trouble_loses_the_stream() {
        let failing = |trouble| {
            let watched = watch(|health, n| {
                health.report(trouble, format_args!("error {n}"));
                callback(health);
            });
            watched.0.unwrap()
        };
        assert_eq!(failing(Trouble::Fatal), (0, "error 0".to_owned()));
        assert_eq!(failing(Trouble::Unknown), (11, "error 0".to_owned()));
        assert_eq!(watch(|_, _| {}).0, Some((51, "it has stopped responding".to_owned())));
    }
}

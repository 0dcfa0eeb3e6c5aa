//! Divides a run of items among threads, without allocating.

use std::ops::Range;
use std::sync::Arc;

use super::memory::Aligned;
use crate::Executor;

/// Work modelled to take fewer seconds than this is not worth waking a thread for.
const WORTH_SHARING: f64 = 60e-6;

/// An executor, and scratch space for each of its threads.
pub(super) struct Crew {
    executor: Arc<dyn Executor>,
    scratch: Vec<Aligned>,
}

impl Crew {
    /// Gives each thread `floats` of scratch.
    pub fn new(executor: &Arc<dyn Executor>, floats: usize) -> Self {
        let scratch = (0..executor.threads().max(1)).map(|_| Aligned::zeros(floats)).collect();
        Self { executor: Arc::clone(executor), scratch }
    }

    /// Calls `job(run, data, scratch)` for runs that cover `items`, each of which is modelled to
    /// take `seconds`. An item writes to `data` from `offset(item)` up to the next item's offset,
    /// and a job's `data` starts at the offset of its first item.
    #[inline]
    pub fn share(
        &mut self,
        items: Range<usize>,
        seconds: f64,
        data: &mut [f32],
        offset: impl Fn(usize) -> usize + Sync,
        job: impl Fn(Range<usize>, &mut [f32], &mut [f32]) + Sync,
    ) {
        if items.is_empty() {
            return;
        }
        let data = &mut data[offset(items.start)..];
        let useful = (items.len() as f64 * seconds / WORTH_SHARING) as usize;
        match self.scratch.len().min(items.len()).min(useful) {
            0 | 1 => job(items, data, &mut self.scratch[0]),
            count => halve(&*self.executor, &mut self.scratch[..count], items, data, &offset, &job),
        }
    }
}

type Job<'a> = dyn Fn(Range<usize>, &mut [f32], &mut [f32]) + Sync + 'a;

fn halve(
    executor: &dyn Executor,
    scratch: &mut [Aligned],
    items: Range<usize>,
    data: &mut [f32],
    offset: &(dyn Fn(usize) -> usize + Sync),
    job: &Job<'_>,
) {
    if let [scratch] = scratch {
        return job(items, data, scratch);
    }
    let half = scratch.len() / 2;
    let middle = items.start + items.len() * half / scratch.len();
    let (low_scratch, high_scratch) = scratch.split_at_mut(half);
    let (low, high) = data.split_at_mut(offset(middle) - offset(items.start));
    executor.join(
        &mut || halve(executor, low_scratch, items.start..middle, low, offset, job),
        &mut || halve(executor, high_scratch, middle..items.end, high, offset, job),
    );
}

/// The items of a grid `width` wide, as (row, columns) for each row that they touch.
#[inline]
pub(super) fn rows(
    items: Range<usize>,
    width: usize,
) -> impl Iterator<Item = (usize, Range<usize>)> + Clone {
    (items.start / width..items.end.div_ceil(width)).map(move |row| {
        let first = row * width;
        (row, items.start.saturating_sub(first)..(items.end - first).min(width))
    })
}

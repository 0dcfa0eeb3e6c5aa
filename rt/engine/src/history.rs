//! A queue that the renderer adds to without allocating, since the controller makes room first.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The renderer's side: items in time order, of which it drops the oldest when nothing in flight
/// needs them.
#[derive(Debug)]
pub struct History<T> {
    pub items: VecDeque<T>,
    /// The places reserved by all the commands applied so far.
    granted: usize,
    /// How many of those are free again.
    released: Arc<AtomicUsize>,
}

/// The controller's side: it knows how full the queue could be.
#[derive(Debug)]
pub struct Allowance {
    capacity: usize,
    reserved: usize,
    released: Arc<AtomicUsize>,
}

/// A larger queue on its way to the renderer, or the old one on its way back.
pub type Spare<T> = Option<VecDeque<T>>;

impl<T> History<T> {
    pub fn new(items: Vec<T>) -> (Self, Allowance) {
        let (items, released) = (VecDeque::from(items), Arc::new(AtomicUsize::new(0)));
        let (capacity, reserved) = (items.capacity(), items.len());
        let allowance = Allowance { capacity, reserved, released: released.clone() };
        (Self { items, granted: reserved, released }, allowance)
    }

    /// Runs a command that reserved `places`, after moving into the larger queue if it brought one.
    pub fn edit(
        &mut self,
        places: usize,
        spare: &mut Spare<T>,
        edit: impl FnOnce(&mut VecDeque<T>),
    ) {
        if let Some(larger) = spare {
            larger.append(&mut self.items);
            std::mem::swap(larger, &mut self.items);
        }
        edit(&mut self.items);
        self.granted = self.granted.wrapping_add(places);
        self.publish();
    }

    /// Drops the items that a later one, which `has_begun`, has replaced.
    pub fn prune(&mut self, has_begun: impl Fn(&T) -> bool) {
        while self.items.get(1).is_some_and(&has_begun) {
            self.items.pop_front();
            self.publish();
        }
    }

    /// Asks for an item to be brought into the cache.
    pub fn prefetch(&self, index: usize) {
        if let Some(item) = self.items.get(index) {
            pinna_dsp::simd::prefetch(std::slice::from_ref(item));
        }
    }

    fn publish(&self) {
        self.released.store(self.granted.wrapping_sub(self.items.len()), Ordering::Relaxed);
    }
}

impl Allowance {
    /// Reserves places for a command, which must carry the result to [`History::edit`].
    pub fn reserve<T>(&mut self, places: usize) -> Spare<T> {
        self.reserved = self.reserved.wrapping_add(places);
        let needed = self.reserved.wrapping_sub(self.released.load(Ordering::Relaxed));
        (needed > self.capacity).then(|| {
            self.capacity = (2 * needed).max(8);
            VecDeque::with_capacity(self.capacity)
        })
    }
}

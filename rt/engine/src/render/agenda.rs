//! Which voice next needs attention: a binary heap whose entries can be moved.

/// A time for each slot that has one.
#[derive(Default)]
pub struct Agenda {
    /// (time, slot), earliest at the root.
    heap: Vec<(f64, usize)>,
    /// Where each slot is in the heap.
    places: Vec<Option<usize>>,
}

impl Agenda {
    pub fn new(slots: usize) -> Self {
        Self { heap: Vec::with_capacity(slots), places: vec![None; slots] }
    }

    /// Takes over the entries of a smaller one.
    pub fn take_over(&mut self, smaller: &Self) {
        self.heap.extend_from_slice(&smaller.heap);
        self.places[..smaller.places.len()].copy_from_slice(&smaller.places);
    }

    /// The earliest slot, if its time is no later than `now`.
    pub fn due(&self, now: f64) -> Option<usize> {
        self.heap.first().filter(|first| first.0 <= now).map(|first| first.1)
    }

    /// Sets a slot's time. An infinite one takes it off the agenda.
    pub fn set(&mut self, slot: usize, time: f64) {
        match (self.places[slot], time < f64::INFINITY) {
            (None, false) => {}
            (None, true) => {
                self.heap.push((time, slot));
                self.settle(self.heap.len() - 1);
            }
            (Some(place), true) => {
                self.heap[place].0 = time;
                self.settle(place);
            }
            (Some(place), false) => {
                self.heap.swap_remove(place);
                self.places[slot] = None;
                if place < self.heap.len() {
                    self.settle(place);
                }
            }
        }
    }

    /// Moves an entry up or down to where it belongs.
    fn settle(&mut self, mut place: usize) {
        let entry = self.heap[place];
        loop {
            let parent = place.checked_sub(1).map(|before| before / 2);
            let children = (2 * place + 1..2 * place + 3).filter(|&child| child < self.heap.len());
            let child = children.min_by(|&a, &b| self.heap[a].0.total_cmp(&self.heap[b].0));
            let up = parent.filter(|&parent| self.heap[parent].0 > entry.0);
            let next = up.or(child.filter(|&child| self.heap[child].0 < entry.0));
            self.heap[place] = next.map_or(entry, |next| self.heap[next]);
            self.places[self.heap[place].1] = Some(place);
            let Some(next) = next else { return };
            (self.heap[next], place) = (entry, next);
        }
    }
}

#[cfg(test)]
mod tests {
    use pinna_dsp::random::Random;

    use super::*;

    #[test]
    fn the_earliest_is_always_first() {
        let (mut agenda, mut times, mut random) =
            (Agenda::new(20), [f64::INFINITY; 20], Random::new(1));
        for _ in 0..5_000 {
            let (slot, time) = (random.index(0..20), random.uniform(0.0, 1.5));
            times[slot] = if time > 1.0 { f64::INFINITY } else { time };
            agenda.set(slot, times[slot]);
            let earliest = (0..20)
                .filter(|&slot| times[slot] <= 0.3)
                .min_by(|&a, &b| times[a].total_cmp(&times[b]));
            assert_eq!(agenda.due(0.3), earliest);
        }
    }
}

//! The renderer's voices, and which of them are heard.

use pinna_dsp::lanes::CELL;
use pinna_dsp::simd::prefetch;

use crate::link::{Link, Order, Return};
use crate::voice::{Player, Pose, Signal, Survey, World};

/// Every voice is looked at once in this many cells, a few in each.
const SWEEP: usize = 32;
/// A real voice keeps its place until another is this much louder: 2 dB.
const HYSTERESIS: f32 = 1.26;

#[derive(Clone, Copy, Debug)]
struct Slot {
    /// Its index among the players.
    place: Option<usize>,
    /// When its end is next checked for.
    due: f64,
    priority: i32,
    /// Zero if there is nothing to hear.
    audibility: f32,
    is_real: bool,
    /// Whether it has sounded unheard, and so must fade in.
    is_culled: bool,
}

const EMPTY: Slot = Slot {
    place: None,
    due: f64::INFINITY,
    priority: 0,
    audibility: 0.0,
    is_real: false,
    is_culled: false,
};

/// Storage for a number of voices, made by the controller.
#[derive(Default)]
pub struct Room {
    /// Those being rendered come first.
    #[expect(clippy::vec_box, reason = "players are allocated and freed by the controller")]
    players: Vec<Box<Player>>,
    slots: Vec<Slot>,
    /// Scratch for ranking: (rank, slot).
    ranks: Vec<(u64, u32)>,
}

impl Room {
    pub fn new(voices: usize) -> Box<Self> {
        let (players, ranks) = (Vec::with_capacity(voices), Vec::with_capacity(voices));
        Box::new(Self { players, slots: vec![EMPTY; voices], ranks })
    }
}

#[derive(Default)]
pub struct Pool {
    room: Room,
    /// The real voices, and those that are fading out.
    rendered: usize,
    cap: Option<usize>,
    next_due: f64,
    must_rank: bool,
    /// The voices that have ended, but still have sound in flight.
    draining: usize,
}

impl Pool {
    pub fn set_cap(&mut self, cap: Option<usize>) {
        (self.cap, self.must_rank) = (cap, true);
    }

    /// The numbers of real, virtual and draining voices. A draining one is also real or virtual.
    pub fn counts(&self) -> [usize; 3] {
        let real =
            self.room.players[..self.rendered].iter().filter(|player| player.is_wanted).count();
        [real, self.room.players.len() - real, self.draining]
    }

    pub fn rendered(&mut self) -> &mut [Box<Player>] {
        &mut self.room.players[..self.rendered]
    }

    /// Moves into a larger room, and leaves the old one in its place.
    pub fn grow(&mut self, larger: &mut Room) {
        larger.players.append(&mut self.room.players);
        larger.slots[..self.room.slots.len()].copy_from_slice(&self.room.slots);
        std::mem::swap(&mut self.room, larger);
    }

    pub fn admit(&mut self, mut player: Box<Player>, world: &World, pose: &Pose, link: &mut Link) {
        player.emitter.emission.admit(pose.time);
        let (slot, place) = (player.slot, Some(self.room.players.len()));
        self.room.slots[slot] = Slot { place, due: 0.0, priority: player.priority, ..EMPTY };
        self.room.players.push(player);
        self.next_due = 0.0;
        self.look_at(slot, world, pose, link);
    }

    /// An order for a voice that has retired meanwhile does nothing.
    pub fn obey(
        &mut self,
        slot: usize,
        order: &mut Order,
        world: &World,
        pose: &Pose,
        link: &mut Link,
    ) {
        let Some(place) = self.room.slots[slot].place else { return };
        let (player, now) = (&mut *self.room.players[place], pose.time);
        let emitter = &mut player.emitter;
        match order {
            Order::Move(change) => {
                emitter.motion.apply(change, now, world.glide(), world.metres_a_frame)
            }
            Order::Pan(pan) => emitter.pan = emitter.pan.toward(*pan, now, world.smoothing()),
            Order::Lanes(lanes) => player.reroute(lanes, now),
            Order::Rings(rings) => {
                if let Signal::Stream(stream) = &mut emitter.signal {
                    stream.grow(rings);
                }
            }
            Order::Emit(edit) => {
                emitter.emission.apply(edit, now);
                (self.room.slots[slot].due, self.next_due) = (0.0, 0.0);
                if self.room.slots[slot].audibility == 0.0 {
                    self.look_at(slot, world, pose, link);
                }
            }
        }
    }

    /// Decides which voices are rendered in the cell that starts at the pose.
    pub fn begin_cell(&mut self, world: &World, pose: &Pose, link: &mut Link) {
        let phase = pose.time as usize / CELL % SWEEP;
        for slot in (phase..self.room.slots.len()).step_by(SWEEP) {
            // Virtual voices have left the cache. Each is fetched early, and then what it points to.
            if let Some(player) = self.player(slot + 8 * SWEEP) {
                prefetch(std::slice::from_ref(player));
            }
            if let Some(Player { emitter, .. }) = self.player(slot + 4 * SWEEP) {
                emitter.emission.prefetch();
                emitter.motion.prefetch();
            }
            self.look_at(slot, world, pose, link);
        }
        if std::mem::take(&mut self.must_rank) || (phase == 0 && self.cap.is_some()) {
            self.rank();
        }
    }

    /// Reports the voices that ended by `end`, and lets go of those that have faded out.
    pub fn end_cell(&mut self, end: f64, link: &mut Link) {
        for place in (0..self.rendered).rev() {
            let player = &mut self.room.players[place];
            if !player.is_wanted && player.presence == 0.0 {
                player.lanes.iter_mut().for_each(|lane| lane.edge = None);
                self.rendered -= 1;
                self.swap(place, self.rendered);
            }
        }
        if end < self.next_due {
            return;
        }
        self.next_due = f64::INFINITY;
        for (index, slot) in self.room.slots.iter_mut().enumerate() {
            if let (true, Some(place)) = (slot.due <= end, slot.place) {
                let (due, ending) = self.room.players[place].attend(end);
                slot.due = due;
                if let Some(ending) = ending {
                    self.draining += 1;
                    link.give_back(Return::Ended(index, ending));
                }
            }
            self.next_due = self.next_due.min(slot.due);
        }
    }

    fn player(&self, slot: usize) -> Option<&Player> {
        Some(&self.room.players[self.room.slots.get(slot)?.place?])
    }

    fn look_at(&mut self, index: usize, world: &World, pose: &Pose, link: &mut Link) {
        let slot = &mut self.room.slots[index];
        let Some(mut place) = slot.place else { return };
        let player = &mut self.room.players[place];
        if let Some((channels, samples)) = player.wants_rings(world, pose) {
            link.give_back(Return::WantsRings(index, channels, samples));
        }
        let was_audible = slot.audibility > 0.0;
        match player.survey(world, pose, (SWEEP * CELL) as f64, place < self.rendered) {
            Survey::Silent => (slot.audibility, slot.is_culled) = (0.0, false),
            // With no cap, every voice is rendered, even out of earshot.
            Survey::Audible(gain) if self.cap.is_none() => {
                slot.audibility = gain.max(f32::MIN_POSITIVE)
            }
            Survey::Audible(gain) => {
                (slot.audibility, slot.is_culled) = (gain, slot.is_culled || gain == 0.0)
            }
            Survey::Over => {
                self.must_rank |= slot.is_real && self.cap.is_some();
                self.draining -= usize::from(player.has_ended);
                if place < self.rendered {
                    self.rendered -= 1;
                    self.swap(place, self.rendered);
                    place = self.rendered;
                }
                self.swap(place, self.room.players.len() - 1);
                self.room.slots[index] = EMPTY;
                if let Some(player) = self.room.players.pop() {
                    link.give_back(Return::Retired(player));
                }
                return;
            }
        }
        self.must_rank |= was_audible != (slot.audibility > 0.0);
    }

    /// Makes real the audible voices that rank highest, by priority and then audibility.
    fn rank(&mut self) {
        let mut ranks = std::mem::take(&mut self.room.ranks);
        ranks.clear();
        for index in 0..self.room.slots.len() {
            let Slot { priority, audibility, is_real, .. } = self.room.slots[index];
            if audibility > 0.0 {
                let audibility = if is_real { audibility * HYSTERESIS } else { audibility };
                // Positive floats order as their bits do. Inverted, the best comes first.
                let rank =
                    u64::from(priority.abs_diff(i32::MIN)) << 32 | u64::from(audibility.to_bits());
                ranks.push((!rank, index as u32));
            } else if is_real {
                self.set_real(index, false);
            }
        }
        let heard = self.cap.unwrap_or(usize::MAX).min(ranks.len());
        if heard < ranks.len() {
            ranks.select_nth_unstable(heard);
        }
        for (order, &(_, index)) in ranks.iter().enumerate() {
            let (index, is_heard) = (index as usize, order < heard);
            if self.room.slots[index].is_real != is_heard {
                self.set_real(index, is_heard);
            }
            self.room.slots[index].is_culled = !is_heard;
        }
        self.room.ranks = ranks;
    }

    fn set_real(&mut self, index: usize, is_real: bool) {
        let slot = &mut self.room.slots[index];
        let Some(place) = slot.place else { return };
        let player = &mut self.room.players[place];
        (slot.is_real, player.is_wanted) = (is_real, is_real);
        if is_real && !slot.is_culled {
            // It has been silent until now, so its attack needs no fade.
            player.presence = 1.0;
        }
        if is_real && place >= self.rendered {
            self.swap(place, self.rendered);
            self.rendered += 1;
        }
    }

    fn swap(&mut self, first: usize, second: usize) {
        self.room.players.swap(first, second);
        for place in [first, second] {
            self.room.slots[self.room.players[place].slot].place = Some(place);
        }
    }
}

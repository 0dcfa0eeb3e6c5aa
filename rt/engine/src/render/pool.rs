//! The renderer's voices, and which of them are heard.

use pinna_dsp::lanes::CELL;
use pinna_dsp::simd::prefetch;

use super::Limits;
use super::agenda::Agenda;
use crate::link::{Command, Link, Order, Return};
use crate::voice::{Hearing, Player, Pose, Reroute, SWEEP, Signal, World};

/// A real voice keeps its place until another is this much louder: 2 dB.
const HYSTERESIS: f32 = 1.26;

#[derive(Clone, Copy, Debug)]
struct Slot {
    /// Its index among the players.
    place: Option<usize>,
    /// When it must next be checked, and surveyed.
    due: [f64; 2],
    /// When its paths next change.
    reroutes: f64,
    priority: i32,
    hearing: Hearing,
    is_real: bool,
    /// Whether it has sounded unheard, and so must fade in.
    is_culled: bool,
    is_streamed: bool,
}

const EMPTY: Slot = Slot {
    place: None,
    due: [f64::INFINITY; 2],
    reroutes: f64::INFINITY,
    priority: 0,
    hearing: Hearing::Silent,
    is_real: false,
    is_culled: false,
    is_streamed: false,
};

impl Slot {
    fn next(&self) -> f64 {
        self.due[0].min(self.due[1]).min(self.reroutes)
    }
}

fn give_back(link: &mut Link, slot: usize, change: Box<Reroute>) {
    link.give_back(Return::Spent(Command::Voice(slot, Order::Lanes(change))));
}

/// Storage for a number of voices, made by the controller.
#[derive(Default)]
pub struct Store {
    /// Those being rendered come first, then the rest that are awake, and then the silent ones.
    #[expect(clippy::vec_box, reason = "players are allocated and freed by the controller")]
    players: Vec<Box<Player>>,
    /// Their slots, in the same order, so that ranking need not touch the players.
    order: Vec<u32>,
    slots: Vec<Slot>,
    agenda: Agenda,
    /// Scratch for ranking: (rank, slot).
    ranks: Vec<(u64, u32)>,
}

impl Store {
    pub fn new(voices: usize) -> Box<Self> {
        let (players, ranks) = (Vec::with_capacity(voices), Vec::with_capacity(voices));
        Box::new(Self {
            players,
            order: Vec::with_capacity(voices),
            slots: vec![EMPTY; voices],
            agenda: Agenda::new(voices),
            ranks,
        })
    }
}

#[derive(Default)]
pub struct Pool {
    store: Store,
    /// The real voices, and those that are fading out.
    rendered: usize,
    /// Those, and the others that sound. The silent rest cost nothing until they are due.
    awake: usize,
    limits: Limits,
    must_rank: bool,
    /// The voices that have ended, but still have sound in flight.
    draining: usize,
}

impl Pool {
    pub fn set_limits(&mut self, limits: Limits) {
        (self.limits, self.must_rank) = (limits, true);
    }

    /// Whether any voice is heard from a point.
    pub fn has_points(&self) -> bool {
        self.store.players[..self.rendered].iter().any(|player| player.is_point())
    }

    /// Places the points anew, after the listener has jumped.
    pub fn land(&mut self, world: &World, pose: &Pose, link: &mut Link) {
        for index in 0..self.store.slots.len() {
            let slot = &mut self.store.slots[index];
            if let Some(place) = slot.place.filter(|&place| self.store.players[place].is_point()) {
                slot.is_culled |= self.store.players[place].land(pose.time);
                self.survey(index, world, pose, link);
            }
        }
    }

    /// Brings every voice to a pose that the clock has skipped to.
    pub fn skip(&mut self, world: &World, pose: &Pose, link: &mut Link) {
        for index in 0..self.store.slots.len() {
            let slot = &mut self.store.slots[index];
            let Some(place) = slot.place else { continue };
            let player = &mut self.store.players[place];
            player.emitter.generate(pose.time);
            slot.is_culled |= player.land(pose.time);
            self.survey(index, world, pose, link);
        }
        self.end_cell(world, pose, link);
    }

    /// The numbers of real, virtual and draining voices. A draining one is also real or virtual.
    pub fn counts(&self) -> [usize; 3] {
        let real =
            self.store.players[..self.rendered].iter().filter(|player| player.is_wanted).count();
        [real, self.store.players.len() - real, self.draining]
    }

    pub fn rendered(&mut self) -> &mut [Box<Player>] {
        &mut self.store.players[..self.rendered]
    }

    /// Moves into a larger store, and leaves the old one in its place.
    pub fn grow(&mut self, larger: &mut Store) {
        larger.players.append(&mut self.store.players);
        larger.order.append(&mut self.store.order);
        larger.slots[..self.store.slots.len()].copy_from_slice(&self.store.slots);
        larger.agenda.take_over(&self.store.agenda);
        std::mem::swap(&mut self.store, larger);
    }

    pub fn admit(&mut self, mut player: Box<Player>, world: &World, pose: &Pose, link: &mut Link) {
        player.emitter.emission.admit(pose.time);
        let (slot, place) = (player.slot, Some(self.store.players.len()));
        let (priority, is_streamed) = (player.priority, player.is_streamed());
        self.store.slots[slot] = Slot { place, due: [0.0; 2], priority, is_streamed, ..EMPTY };
        self.store.players.push(player);
        self.store.order.push(slot as u32);
        self.survey(slot, world, pose, link);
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
        let Some(place) = self.store.slots[slot].place else { return };
        let (player, now) = (&mut *self.store.players[place], pose.time);
        let emitter = &mut player.emitter;
        match order {
            Order::Move(change) => {
                emitter.motion.apply(change, now, world, place < self.rendered);
                if change.is_jump() {
                    self.survey(slot, world, pose, link);
                }
            }
            Order::Pan(pan) => emitter.pan = emitter.pan.toward(*pan, now, world.smoothing()),
            Order::Lanes(_) => unreachable!("it is kept, so it goes to `queue`"),
            Order::Rings(rings) => {
                if let Signal::Generated(sound) = &mut emitter.signal {
                    sound.grow(rings);
                }
            }
            Order::Emit(edit) => {
                emitter.emission.apply(edit, now);
                self.store.slots[slot].due[0] = 0.0;
                self.survey(slot, world, pose, link);
            }
        }
    }

    /// Has a change of paths wait for its time.
    pub fn queue(
        &mut self,
        index: usize,
        change: Box<Reroute>,
        world: &World,
        pose: &Pose,
        link: &mut Link,
    ) {
        let Some(place) = self.store.slots[index].place else {
            return give_back(link, index, change);
        };
        self.store.players[place].queue(change);
        let (slot, due) = (&mut self.store.slots[index], self.store.players[place].next_reroute());
        if due <= pose.time {
            return self.survey(index, world, pose, link);
        }
        slot.reroutes = due;
        self.store.agenda.set(index, slot.next());
    }

    /// Decides which voices are rendered in the cell that starts at the pose.
    pub fn begin_cell(&mut self, world: &World, pose: &Pose, link: &mut Link) {
        let phase = pose.time as usize / CELL % SWEEP;
        for place in (phase..self.awake).step_by(SWEEP) {
            let players = &self.store.players[..self.awake];
            // Virtual voices have left the cache. Each is fetched early, and then what it points to.
            if let Some(player) = players.get(place + 8 * SWEEP) {
                prefetch(std::slice::from_ref(&**player));
            }
            if let Some(player) = players.get(place + 4 * SWEEP) {
                player.emitter.emission.prefetch();
                player.emitter.motion.prefetch(player.leg);
                prefetch(&self.store.slots[player.slot..=player.slot]);
            }
            if let Some(player) = players.get(place) {
                self.survey(player.slot, world, pose, link);
            }
        }
        if std::mem::take(&mut self.must_rank) || (phase == 0 && self.limits.any()) {
            self.rank();
        }
    }

    /// Lets go of the voices that have faded out by the pose, and attends to those that are due.
    pub fn end_cell(&mut self, world: &World, pose: &Pose, link: &mut Link) {
        for place in (0..self.rendered).rev() {
            let player = &mut self.store.players[place];
            if let Some(failure) = player.take_failure() {
                self.draining += usize::from(!std::mem::replace(&mut player.has_ended, true));
                link.give_back(Return::Ended(player.slot, Err(failure)));
            }
            if !player.is_wanted && player.presence == 0.0 {
                player.lanes.iter_mut().for_each(|lane| lane.edge = None);
                self.rendered -= 1;
                self.swap(place, self.rendered);
            }
        }
        while let Some(index) = self.store.agenda.due(pose.time) {
            let slot = &mut self.store.slots[index];
            if let Some(place) = slot.place.filter(|_| slot.due[0] <= pose.time) {
                let check = self.store.players[place].check(world, pose);
                slot.due[0] = check.again.max(pose.time + 1.0);
                if let Some(size) = check.wants_rings {
                    link.give_back(Return::WantsRings(index, size));
                }
                if let Some(ending) = check.ending {
                    self.draining += 1;
                    link.give_back(Return::Ended(index, ending));
                }
            }
            if slot.due[1].min(slot.reroutes) <= pose.time {
                self.survey(index, world, pose, link);
            } else {
                self.store.agenda.set(index, slot.next());
            }
        }
    }

    fn survey(&mut self, index: usize, world: &World, pose: &Pose, link: &mut Link) {
        let slot = &mut self.store.slots[index];
        let Some(place) = slot.place else { return };
        let (is_rendered, is_capped) = (place < self.rendered, self.limits.any());
        let player = &mut self.store.players[place];
        if player.emitter.motion.land(pose.time) {
            slot.is_culled |= player.land(pose.time);
        }
        while let Some(spent) = player.reroute(pose.time) {
            give_back(link, index, spent);
        }
        slot.reroutes = player.next_reroute();
        let (hearing, again) = player.survey(world, pose, is_rendered, is_capped);
        let again = again.min(player.emitter.motion.next_jump());
        let standing = |hearing| match hearing {
            Hearing::Arriving(gain) => 2 + u8::from(gain > 0.0),
            Hearing::Coming => 1,
            Hearing::Silent | Hearing::Over => 0,
        };
        self.must_rank |= standing(slot.hearing) != standing(hearing);
        slot.is_culled &= matches!(hearing, Hearing::Arriving(_));
        (slot.hearing, slot.due[1]) = (hearing, again.max(pose.time + 1.0));
        if hearing == Hearing::Over {
            *slot = EMPTY;
        }
        self.store.agenda.set(index, slot.next());
        match hearing {
            Hearing::Silent if (self.rendered..self.awake).contains(&place) => {
                self.awake -= 1;
                self.swap(place, self.awake);
            }
            Hearing::Coming | Hearing::Arriving(_) if place >= self.awake => {
                self.swap(place, self.awake);
                self.awake += 1;
            }
            Hearing::Over => self.retire(place, link),
            _ => {}
        }
    }

    /// Makes real the voices that rank highest, by priority and then audibility. Sound that has
    /// yet to arrive gets only the places that are left.
    fn rank(&mut self) {
        let mut ranks = std::mem::take(&mut self.store.ranks);
        ranks.clear();
        for &index in &self.store.order[..self.awake] {
            let Slot { priority, hearing, is_real, .. } = self.store.slots[index as usize];
            let rank = match hearing {
                Hearing::Arriving(gain) if gain > 0.0 || !self.limits.any() => {
                    let gain = if is_real { gain * HYSTERESIS } else { gain };
                    // Positive floats order as their bits do.
                    (u64::from(priority.abs_diff(i32::MIN)) << 32 | u64::from(gain.to_bits()))
                        .max(2)
                }
                Hearing::Coming => 1,
                _ => 0,
            };
            // Inverted, the best comes first.
            ranks.push((!rank, index));
        }
        self.cull(&mut ranks);
        let heard = self.limits.voices.unwrap_or(usize::MAX).min(ranks.len());
        if heard < ranks.len() {
            ranks.select_nth_unstable(heard);
        }
        for (order, &(rank, index)) in ranks.iter().enumerate() {
            let (index, is_heard) = (index as usize, order < heard && !rank > 0);
            if self.store.slots[index].is_real != is_heard {
                self.set_real(index, is_heard);
            }
            let slot = &mut self.store.slots[index];
            slot.is_culled = !is_heard && matches!(slot.hearing, Hearing::Arriving(_));
        }
        self.store.ranks = ranks;
    }

    /// Ranks as unheard the streams past their cap, and the voices under the HDR window.
    fn cull(&self, ranks: &mut [(u64, u32)]) {
        const UNHEARD: u64 = !0;
        let slot = |entry: &(u64, u32)| &self.store.slots[entry.1 as usize];
        if let Some(cap) = self.limits.streams.filter(|&cap| cap < ranks.len()) {
            ranks.select_nth_unstable_by_key(cap, |entry| (!slot(entry).is_streamed, *entry));
            let surplus = ranks[cap..].iter_mut().filter(|entry| slot(entry).is_streamed);
            surplus.for_each(|entry| entry.0 = UNHEARD);
        }
        let Some(floor) = self.limits.floor else { return };
        ranks.sort_unstable();
        let gain = |entry: &(u64, u32)| match slot(entry).hearing {
            Hearing::Arriving(gain) if entry.0 != UNHEARD => Some(gain),
            _ => None,
        };
        let mut loudest = 0.0f32;
        for peers in ranks.chunk_by_mut(|a, b| slot(a).priority == slot(b).priority) {
            loudest = peers.iter().filter_map(gain).fold(loudest, f32::max);
            for entry in peers {
                let favour = if slot(entry).is_real { HYSTERESIS } else { 1.0 };
                if gain(entry).is_some_and(|gain| gain * favour < loudest * floor) {
                    entry.0 = UNHEARD;
                }
            }
        }
    }

    fn set_real(&mut self, index: usize, is_real: bool) {
        let slot = &mut self.store.slots[index];
        let Some(place) = slot.place else { return };
        let player = &mut self.store.players[place];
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

    /// Takes a player out, through the end of each group that it is in, and hands it back.
    fn retire(&mut self, mut place: usize, link: &mut Link) {
        let mut ends = [self.rendered, self.awake, self.store.players.len()];
        for end in &mut ends {
            if place < *end {
                *end -= 1;
                self.swap(place, *end);
                place = *end;
            }
        }
        [self.rendered, self.awake, _] = ends;
        self.store.order.pop();
        if let Some(mut player) = self.store.players.pop() {
            while let Some(unmade) = player.unqueue() {
                give_back(link, player.slot, unmade);
            }
            self.store.slots[player.slot] = EMPTY;
            self.draining -= usize::from(player.has_ended);
            link.give_back(Return::Retired(player));
        }
    }

    fn swap(&mut self, first: usize, second: usize) {
        self.store.players.swap(first, second);
        self.store.order.swap(first, second);
        for place in [first, second] {
            self.store.slots[self.store.order[place] as usize].place = Some(place);
        }
    }
}

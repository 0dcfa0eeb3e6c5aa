//! The controller's record of every voice: admission, ends and the slots in the renderer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::outcome::Log;
use crate::error::require;
use crate::link::{Command, Order, Return, Sender};
use crate::mixer::Facts;
use crate::motion::{Aim, Steering};
use crate::render::{Limits, Store};
use crate::voice::{Change, Edit, FADE_SECONDS, Player, Remote, RingSize, World, longest_delay};
use crate::{BusId, Config, Error, Outcome, Placement, Play, Reason, Sound, Trajectory, VoiceId};

pub struct Record {
    pub sound: Sound,
    /// As it was played, with every later change: a restart uses it.
    pub play: Play,
    pub aim: Aim,
    pub generation: u64,
    pub is_paused: bool,
    /// The latest frame that a pause or resume was set for.
    pub transport: f64,
    /// What `transport` was before that one.
    pub transport_before: f64,
    pub outcome: Option<Outcome>,
    pub failure: Option<String>,
    pub seconds: Option<f64>,
    /// Its current generation in the renderer, until that has drained.
    remote: Option<Remote>,
    /// Earlier generations that have not drained, each with the frame at which it is replaced.
    elders: Vec<(Remote, f64)>,
}

impl Record {
    /// The generations that a change at a frame can reach.
    fn remotes(&mut self, frame: f64) -> impl Iterator<Item = &mut Remote> {
        let elders = self.elders.iter_mut().filter(move |(_, until)| frame < *until);
        elders.map(|(remote, _)| remote).chain(&mut self.remote)
    }
}

pub struct Listener {
    pub trajectory: Trajectory,
    pub aim: Aim,
    pub steering: Steering,
}

pub struct Ledger {
    pub world: Arc<World>,
    pub sender: Sender,
    records: BTreeMap<VoiceId, Record>,
    /// The voices that no handle is left to.
    pub orphans: BTreeSet<VoiceId>,
    pub log: Log,
    pub first_failure: Option<(VoiceId, String)>,
    pub is_closed: bool,
    pub listener: Listener,
    pub graph: Facts,
    pub limits: Limits,
    /// What the renderer gave back, and the records that are done with, for `poll` to free.
    pub spent: (Vec<Return>, Vec<Record>),
    pub speed_of_sound: f64,
    max_voices: usize,
    /// The voices that are playing or paused.
    unfinished: usize,
    /// The generation in each of the renderer's slots, and the slots that are free.
    slots: Vec<Option<(VoiceId, u64)>>,
    free: Vec<usize>,
}

impl Ledger {
    pub fn new(
        config: Config,
        world: Arc<World>,
        steering: Steering,
        sender: Sender,
        graph: Facts,
    ) -> Self {
        Self {
            world,
            sender,
            records: BTreeMap::new(),
            orphans: BTreeSet::new(),
            log: Log::new(config.log_capacity),
            first_failure: None,
            is_closed: false,
            listener: Listener { trajectory: config.listener, aim: Aim::default(), steering },
            graph,
            limits: Limits::default(),
            spent: Default::default(),
            speed_of_sound: config.speed_of_sound,
            max_voices: config.max_voices,
            unfinished: 0,
            slots: Vec::new(),
            free: Vec::new(),
        }
    }

    pub fn fade(&self) -> f64 {
        FADE_SECONDS * self.world.sample_rate
    }

    /// Takes in the renderer's news, so that an end there comes before whatever is asked next.
    pub fn observe(&mut self) {
        let is_abandoned = self.sender.is_abandoned();
        let mut ends = Vec::new();
        while let Some(news) = self.sender.receive() {
            match &news {
                Return::Ended(slot, ending) => {
                    if let Some(id) = self.current(*slot) {
                        let failure = ending.as_ref().err().map(ToString::to_string);
                        self.first_failure =
                            self.first_failure.take().or(failure.clone().map(|why| (id, why)));
                        self.record(id).failure = failure;
                        ends.push((
                            id,
                            if ending.is_ok() { Reason::Completed } else { Reason::Failed },
                        ));
                    }
                }
                &Return::WantsRings(slot, size) => {
                    self.sender.send(Command::Voice(slot, Order::Rings(size.allocate(true))))
                }
                Return::Retired(player) => {
                    let owner = self.slots[player.slot].take();
                    if let Some(record) = owner.and_then(|(id, _)| self.records.get_mut(&id)) {
                        record.remote.take_if(|remote| remote.slot == player.slot);
                        record.elders.retain(|(remote, _)| remote.slot != player.slot);
                    }
                    self.free.push(player.slot);
                }
                Return::Spent(_) => {}
            }
            self.spent.0.push(news);
        }
        // The renderer's order follows its slots, and so the cap. This one does not.
        ends.sort_by_key(|end| end.0);
        for (id, reason) in ends {
            match self.records[&id].sound.is_streamed() && reason == Reason::Failed {
                // It has faded out, but its playhead has not reached an end.
                true => self.stop(id, reason, 0.0, None),
                false => self.end(id, reason),
            }
        }
        if is_abandoned {
            self.close();
        }
    }

    /// The voice whose current generation is in a slot.
    fn current(&self, slot: usize) -> Option<VoiceId> {
        let (id, generation) = self.slots[slot]?;
        self.records.get(&id).is_some_and(|record| record.generation == generation).then_some(id)
    }

    /// # Panics
    /// If the voice is forgotten, which it never is while a handle to it lives.
    pub fn record(&mut self, id: VoiceId) -> &mut Record {
        self.records.get_mut(&id).expect("a record outlives its handles")
    }

    /// Refuses a request that the renderer would never act on.
    pub fn check_open(&self) -> Result<(), Error> {
        match (self.is_closed, self.sender.is_stalled()) {
            (true, _) => Err(Error::Closed),
            (_, true) => Err(Error::Stalled),
            _ => Ok(()),
        }
    }

    /// Sends an order that acts from now to each generation of a voice that may still sound.
    pub fn order(&mut self, id: VoiceId, order: impl Fn(&mut Remote, &World) -> Order) {
        self.order_from(id, 0.0, order);
    }

    fn order_from(
        &mut self,
        id: VoiceId,
        frame: f64,
        order: impl Fn(&mut Remote, &World) -> Order,
    ) {
        for remote in self.records.get_mut(&id).into_iter().flat_map(|record| record.remotes(frame))
        {
            self.sender.send(Command::Voice(remote.slot, order(remote, &self.world)));
        }
    }

    /// Changes what a voice emits from a frame on. One that has ended may still be sounding.
    pub fn emit(&mut self, id: VoiceId, change: Change, frame: f64) {
        self.order_from(id, frame, |remote, _| {
            Order::Emit(Edit::new(change, frame, &mut remote.emission))
        });
    }

    /// Gives a generated sound the room that it needs at a pitch.
    pub fn make_room(&mut self, id: VoiceId, pitch: f64) -> Result<(), Error> {
        let Some(record) = self.records.get_mut(&id) else { return Ok(()) };
        if record.remotes(0.0).all(|remote| remote.rings.is_none()) {
            return Ok(());
        }
        let listener = self.listener.aim.bounds(&self.listener.trajectory);
        let delay = longest_delay(&self.world, &record.play, record.aim, listener);
        let length =
            record.seconds.map_or(f64::INFINITY, |seconds| seconds * self.world.sample_rate);
        for Remote { slot, rings, .. } in record.remotes(0.0) {
            let Some(size) = rings else { continue };
            let needed = RingSize::plan(size.channels(), length, delay, pitch)?;
            if needed > *size {
                *size = needed;
                self.sender.send(Command::Voice(*slot, Order::Rings(needed.allocate(false))));
            }
        }
        Ok(())
    }

    /// Fades a voice out from a frame on, over `fade` frames or else promptly, and ends it.
    pub fn stop(&mut self, id: VoiceId, reason: Reason, frame: f64, fade: Option<f64>) {
        self.emit(id, Change::Stop(fade.unwrap_or(self.fade()), fade.is_none()), frame);
        self.end(id, reason);
    }

    /// Gives a generation its outcome, unless it has one.
    fn end(&mut self, id: VoiceId, reason: Reason) {
        if let Some(record) = self.records.get_mut(&id).filter(|record| record.outcome.is_none()) {
            record.outcome =
                Some(self.log.record(id, record.generation, reason, self.sender.frame()));
            self.unfinished -= 1;
        }
    }

    /// Starts a voice, or the next generation of `again`. If it fails, nothing has changed.
    pub fn admit(
        &mut self,
        again: Option<VoiceId>,
        sound: &Sound,
        play: Play,
        aim: Aim,
    ) -> Result<VoiceId, Error> {
        self.check_open()?;
        play.check(self.speed_of_sound)?;
        require((BusId::MASTER.index()..self.graph.buses).contains(&play.bus.index()), || {
            "a voice plays on the master, or on a bus that was added to this engine".to_owned()
        })?;
        let start = play.start.frame(self.world.sample_rate)?;
        let replaces = again.is_some_and(|id| self.records[&id].outcome.is_none());
        let must_steal = !replaces && self.unfinished >= self.max_voices;
        let victim = must_steal.then(|| self.victim(&play, aim)).transpose()?;
        let listener = self.listener.aim.bounds(&self.listener.trajectory);
        let (mut player, mut remote) = Player::new(
            &self.world,
            sound,
            &play,
            [self.sender.frame() as f64, start],
            aim,
            listener,
        )?;

        if let Some(victim) = victim {
            self.stop(victim, Reason::Stolen, 0.0, None);
        }
        if let Some(old) = again {
            self.stop(old, Reason::Replaced, start, None);
        }
        let id = again.unwrap_or_else(VoiceId::next);
        let generation = again.map_or(0, |id| self.records[&id].generation + 1);
        let slot = self.take_slot();
        (player.slot, remote.slot, self.slots[slot]) = (slot, slot, Some((id, generation)));
        let rate = sound.rate_ratio(self.world.sample_rate) * self.world.sample_rate;
        let seconds =
            Some(player.emitter.signal.length() / rate).filter(|seconds| seconds.is_finite());
        self.sender.send(Command::Play(player));
        let elders = self.records.remove(&id).map(|Record { remote, mut elders, .. }| {
            elders.extend(remote.map(|remote| (remote, start)));
            elders
        });
        let record = Record {
            sound: sound.clone(),
            is_paused: play.paused,
            play,
            aim,
            generation,
            transport: 0.0,
            transport_before: 0.0,
            outcome: None,
            failure: None,
            seconds,
            remote: Some(remote),
            elders: elders.unwrap_or_default(),
        };
        self.records.insert(id, record);
        self.unfinished += 1;
        Ok(id)
    }

    fn take_slot(&mut self) -> usize {
        loop {
            if let Some(slot) = self.free.pop() {
                return slot;
            }
            let (old, new) = (self.slots.len(), (2 * self.slots.len()).max(32));
            self.slots.resize(new, None);
            self.free.extend((old..new).rev());
            self.sender.send(Command::Store(Store::new(new)));
        }
    }

    /// The voice that gives way to a new one: the lowest in priority, then the quietest, then the
    /// oldest. It goes by what was commanded, so the voice cap has no say in it.
    fn victim(&self, new: &Play, aim: Aim) -> Result<VoiceId, Error> {
        let now = self.sender.frame() as f64 / self.world.sample_rate;
        let place = |trajectory: &Trajectory, aim: &Aim| {
            aim.position.unwrap_or_else(|| trajectory.position(now))
        };
        let listener = place(&self.listener.trajectory, &self.listener.aim);
        let rank = |play: &Play, aim: &Aim, is_paused: bool| {
            let reach = match &play.placement {
                Placement::Point(point) => point
                    .falloff
                    .gain(place(&point.trajectory, aim).distance(listener), point.min_distance),
                _ => 1.0,
            };
            // Floats that are not negative order as their bits do.
            (play.priority, (f64::from(!is_paused) * play.gain * reach).abs().to_bits())
        };
        let unfinished = self.records.iter().filter(|(_, record)| record.outcome.is_none());
        let weakest = unfinished
            .map(|(&id, record)| (rank(&record.play, &record.aim, record.is_paused), id))
            .min();
        let victim = weakest.filter(|&(weakest, _)| weakest <= rank(new, &aim, new.paused));
        victim.map(|(_, id)| id).ok_or(Error::PoolFull(self.max_voices))
    }

    /// Ends the paused voices that have no handle, and forgets all that have none and have ended.
    pub fn reclaim(&mut self) {
        for id in self.orphans.iter().copied().collect::<Vec<_>>() {
            let Record { is_paused, transport, .. } = *self.record(id);
            if is_paused {
                // A pause that was set for later is still played up to.
                self.stop(id, Reason::Reclaimed, transport, None);
            }
            if self.record(id).outcome.is_some() {
                self.spent.1.extend(self.records.remove(&id));
                self.orphans.remove(&id);
            }
        }
    }

    pub fn close(&mut self) {
        if !std::mem::replace(&mut self.is_closed, true) {
            self.sender.send(Command::Close);
            for id in self.records.keys().copied().collect::<Vec<_>>() {
                self.end(id, Reason::OutputClosed);
            }
        }
    }
}

//! The half of the engine that runs on the audio thread.

mod agenda;
mod group;
mod limits;
mod pool;
mod team;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use glam::DQuat;
pub use limits::Limits;
use pinna_dsp::lanes::CELL;
use pinna_dsp::{BlockMut, Executor, Fault};
pub use pool::Store;

use self::group::Group;
use self::pool::Pool;
use self::team::Team;
use crate::Config;
use crate::graph::Schedule;
use crate::link::{Command, Link, Order, Return};
use crate::motion::Motion;
use crate::telemetry::Publisher;
use crate::voice::{Player, Pose, World};

/// Voices are summed in up to this many teams, with at least this many lanes in each. The teams
/// depend on the voices alone, so the samples do not depend on the threads.
const TEAMS: usize = 8;
const TEAM_LANES: usize = 32;

type Errand = Box<dyn FnMut() -> Result<(), Fault> + Send>;

/// Makes the audio. It never allocates, frees, locks or logs, unless a node does or its executor
/// has threads; but dropping it frees.
pub struct Renderer {
    world: Arc<World>,
    executor: Arc<dyn Executor>,
    link: Link,
    listener: Motion,
    /// The listener at the start and the end of the last cell.
    poses: [Pose; 2],
    pool: Pool,
    teams: Vec<Team>,
    /// One for each team; on a single thread one for all, which then stays in the cache.
    groups: Vec<Group>,
    schedule: Box<Schedule>,
    telemetry: Publisher,
    quantum: usize,
    /// How much of the last cell, and of the last quantum, has been used.
    cell_used: usize,
    quantum_used: usize,
    busy: [Duration; 2],
    is_closed: bool,
    /// What runs before each quantum, until it fails.
    errand: Option<Errand>,
    errand_fault: Option<Fault>,
}

impl Renderer {
    pub(crate) fn new(
        config: &Config,
        world: Arc<World>,
        schedule: Box<Schedule>,
        listener: Motion,
        link: Link,
        telemetry: Publisher,
    ) -> Self {
        let mut pose = Pose::new(&world);
        pose.update(&world, &listener, 0.0);
        let teams = TEAMS.min(config.max_voices);
        let groups = if config.executor.threads() > 1 { teams } else { 1 };
        Self {
            teams: (0..teams).map(|_| Team::new(&world, config.max_buses)).collect(),
            groups: (0..groups).map(|_| Group::new(&world)).collect(),
            world,
            executor: config.executor.clone(),
            link,
            listener,
            poses: [pose.clone(), pose],
            pool: Pool::default(),
            schedule,
            telemetry,
            quantum: config.quantum,
            cell_used: CELL,
            quantum_used: config.quantum,
            busy: Default::default(),
            is_closed: false,
            errand: None,
            errand_fault: None,
        }
    }

    /// In Hz.
    pub fn sample_rate(&self) -> u32 {
        self.world.sample_rate as u32
    }

    /// The number of output channels.
    pub fn channels(&self) -> usize {
        self.schedule.output().channels()
    }

    /// The frames that the graph makes at a time.
    pub fn quantum(&self) -> usize {
        self.quantum
    }

    /// The time spent so far on the voices, and on the graph of buses, effects and decoder.
    pub fn busy(&self) -> [Duration; 2] {
        self.busy
    }

    /// The first fault of any node in the graph, which has been silent since, or of the errand.
    pub fn fault(&self) -> Option<&Fault> {
        self.schedule.fault().or(self.errand_fault.as_ref())
    }

    /// Runs `errand` before each quantum, in time for the commands that it gives. Offline it may do
    /// work that is waited for; live it is bound by the rules of a [`Node`](pinna_dsp::Node).
    pub fn set_errand(&mut self, errand: impl FnMut() -> Result<(), Fault> + Send + 'static) {
        self.errand = Some(Box::new(errand));
    }

    /// Starts the clock at a later frame, rounded down to a cell, without making what lies before.
    /// Each voice is where its commands so far would have brought it, and fades in; buses start
    /// empty. A generated sound is run up to there, so call this off the audio thread, and then
    /// [poll](crate::Controller::poll). Returns the frame.
    ///
    /// # Panics
    /// If it has already rendered or skipped.
    pub fn skip_to(&mut self, frame: u64) -> u64 {
        assert!(self.poses[1].time == 0.0, "only a new renderer can skip");
        let frame = frame - frame % CELL as u64;
        if frame > 0 {
            self.obey();
            let Self { world, poses: [_, pose], pool, link, listener, .. } = self;
            world.skipped.store(frame, Ordering::Relaxed);
            link.publish(frame);
            listener.land(frame as f64);
            pose.update(world, listener, frame as f64);
            pool.skip(world, pose, link);
        }
        frame
    }

    /// Has it wait for live streams, so that it can run faster than the clock with no gap in them.
    /// Turn this off before it goes to an audio thread.
    pub fn wait_for_streams(&mut self, waits: bool) {
        self.world.is_patient.store(waits, Ordering::Relaxed);
    }

    /// Overwrites `output`, of any length, with the next frames. They are late by
    /// [`Controller::latency`](crate::Controller::latency). Commands are taken up between quanta.
    ///
    /// # Panics
    /// If `output` does not have [`Self::channels`] channels.
    pub fn process(&mut self, mut output: BlockMut<'_>) {
        let (started, frames) = (self.telemetry.is_watched().then(Instant::now), output.frames());
        let mut done = 0;
        while done < frames {
            if self.quantum_used == self.quantum {
                if let (Some(errand), None) = (&mut self.errand, &self.errand_fault) {
                    self.errand_fault = errand().err();
                }
                self.obey();
                if self.is_closed {
                    return output.slice(done..frames).fill(0.0);
                }
                self.run_quantum();
            }
            let count = (frames - done).min(self.quantum - self.quantum_used);
            let ready = self.schedule.output().slice(self.quantum_used..self.quantum_used + count);
            output.slice(done..done + count).copy_from(ready);
            (done, self.quantum_used) = (done + count, self.quantum_used + count);
        }
        if let Some(started) = started {
            let counts = || self.pool.counts();
            self.telemetry.end_callback(frames, started.elapsed(), &self.schedule, counts);
        }
    }

    fn obey(&mut self) {
        let Self { world, pool, listener, schedule, is_closed, poses: [_, pose], .. } = self;
        self.link.drain(|mut command, link| {
            let is_returned = command.returns() > 0;
            match &mut command {
                Command::Voice(_, Order::Lanes(_)) => {}
                Command::Voice(slot, order) => pool.obey(*slot, order, world, pose, link),
                Command::Listener(change) => {
                    listener.apply(change, pose.time, world, pool.has_points());
                    follow_jump(listener, pose, pool, world, link);
                }
                Command::Limits(limits) => pool.set_limits(*limits),
                Command::Store(store) => pool.grow(store),
                Command::Schedule(new) => {
                    new.take_over(schedule, pose.time > 0.0);
                    std::mem::swap(new, schedule);
                }
                Command::Close => *is_closed = true,
                Command::Play(_) | Command::Commands(_) | Command::Returns(_) => {}
            }
            match command {
                Command::Play(player) => pool.admit(player, world, pose, link),
                Command::Voice(slot, Order::Lanes(change)) => {
                    pool.queue(slot, change, world, pose, link)
                }
                command if is_returned => link.give_back(Return::Spent(command)),
                _ => {}
            }
        });
    }

    fn run_quantum(&mut self) {
        let (started, mut done) = (Instant::now(), 0);
        while done < self.quantum {
            if self.cell_used == CELL {
                self.run_cell();
            }
            let count = (self.quantum - done).min(CELL - self.cell_used);
            self.schedule.feed(done..done + count, |bus, mut feed| match self.teams[0].bus(bus) {
                None => feed.fill(0.0),
                Some(rows) => feed.iter_mut().zip(rows).for_each(|(channel, row)| {
                    channel.copy_from_slice(&row.0[self.cell_used..][..count]);
                }),
            });
            if let Some(mut feed) = self.schedule.outlets(done..done + count) {
                let rows = &self.teams[0].outlets;
                for (channel, row) in feed.iter_mut().zip(rows) {
                    channel.copy_from_slice(&row.0[self.cell_used..][..count]);
                }
                let rotation = DQuat::from_mat3(&self.poses[1].to_head).as_quat().to_array();
                feed.iter_mut()
                    .skip(rows.len())
                    .zip(rotation)
                    .for_each(|(channel, part)| channel.fill(part));
            }
            (done, self.cell_used) = (done + count, self.cell_used + count);
        }
        let mixed = Instant::now();
        self.schedule.run();
        self.busy = [self.busy[0] + (mixed - started), self.busy[1] + mixed.elapsed()];
        self.telemetry.end_quantum(&self.schedule);
        self.quantum_used = 0;
    }

    fn run_cell(&mut self) {
        let Self { world, poses, pool, link, .. } = self;
        poses.swap(0, 1);
        follow_jump(&mut self.listener, &mut poses[0], pool, world, link);
        let end = poses[0].time + CELL as f64;
        link.publish(end as u64);
        self.listener.prune(poses[0].time);
        poses[1].update(world, &self.listener, end);
        pool.begin_cell(world, &poses[0], link);

        let players = pool.rendered();
        let lanes: usize = players.iter().map(|player| player.lanes.len()).sum();
        let teams = (lanes / TEAM_LANES).min(players.len()).clamp(1, self.teams.len());
        share(&*self.executor, &mut self.teams[..teams], &mut self.groups, players, world, poses);
        pool.end_cell(world, &poses[1], link);
        self.cell_used = 0;
    }
}

/// Takes every voice along if the listener jumps at the pose.
fn follow_jump(
    listener: &mut Motion,
    pose: &mut Pose,
    pool: &mut Pool,
    world: &World,
    link: &mut Link,
) {
    if listener.land(pose.time) {
        pose.update(world, listener, pose.time);
        pool.land(world, pose, link);
    }
}

/// Halves the players between the teams, and leaves the sum of all in the first team.
fn share(
    executor: &dyn Executor,
    teams: &mut [Team],
    groups: &mut [Group],
    players: &mut [Box<Player>],
    world: &World,
    poses: &[Pose; 2],
) {
    if let [team] = teams {
        return groups[0].render(team, world, poses, players);
    }
    let (ours, theirs) = players.split_at_mut(players.len() * (teams.len() / 2) / teams.len());
    let (low, high) = teams.split_at_mut(teams.len() / 2);
    if let [_] = groups {
        share(executor, low, groups, ours, world, poses);
        share(executor, high, groups, theirs, world, poses);
    } else {
        let (first, second) = groups.split_at_mut(low.len());
        executor.join(&mut || share(executor, low, first, ours, world, poses), &mut || {
            share(executor, high, second, theirs, world, poses);
        });
    }
    low[0].absorb(&high[0], world);
}

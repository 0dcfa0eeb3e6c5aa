//! The two queues between the controller and the renderer.
//!
//! Neither can fill. The controller chains a larger queue of commands to a full one, and before it
//! sends anything it makes sure that all that could ever come back has room.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rtrb::{Consumer, Producer, RingBuffer};

use crate::graph::Schedule;
use crate::motion::Move;
use crate::render::{Limits, Store};
use crate::voice::{Edit, Failure, Player, Reroute, RingSize, Rings};

/// A request to the renderer. What it owns afterwards is sent back to be freed.
pub enum Command {
    Play(Box<Player>),
    /// For the voice in a slot.
    Voice(usize, Order),
    Listener(Move),
    Limits(Limits),
    Schedule(Box<Schedule>),
    Store(Box<Store>),
    Commands(Consumer<Command>),
    Returns(Producer<Return>),
    Close,
}

pub enum Order {
    Emit(Edit),
    Move(Move),
    Pan(f64),
    Lanes(Box<Reroute>),
    Rings(Rings),
}

impl Command {
    /// The most returns that it can have waiting at one time.
    pub fn returns(&self) -> usize {
        match self {
            Self::Play(_) => Return::OF_A_VOICE,
            Self::Voice(_, Order::Emit(edit)) => usize::from(edit.spare.is_some()),
            Self::Voice(_, Order::Move(change)) | Self::Listener(change) => {
                usize::from(change.has_spare())
            }
            Self::Voice(_, Order::Pan(..)) | Self::Limits(_) | Self::Close => 0,
            _ => 1,
        }
    }
}

/// News from the renderer.
pub enum Return {
    Spent(#[expect(dead_code, reason = "it comes back only to be dropped")] Command),
    /// A slot, and whether its voice completed.
    Ended(usize, Result<(), Failure>),
    WantsRings(usize, RingSize),
    Retired(Box<Player>),
}

impl Return {
    /// Its end, one request for rings or its stream's late failure, and itself.
    const OF_A_VOICE: usize = 3;
}

const FIRST_CAPACITY: usize = 1_024;
/// With this many commands unread, the renderer is taken to have stopped.
const MOST_UNREAD: usize = 1 << 19;

pub fn pair() -> (Sender, Link) {
    let (commands, returns) = (RingBuffer::new(FIRST_CAPACITY), RingBuffer::new(FIRST_CAPACITY));
    let clock = Arc::new(AtomicU64::new(0));
    let link = Link { commands: commands.1, returns: returns.0, clock: clock.clone() };
    (Sender { commands: commands.0, returns: [returns.1].into(), owed: 0, clock }, link)
}

/// The controller's end.
pub struct Sender {
    commands: Producer<Command>,
    /// Oldest first; the renderer moves to the next when told to.
    returns: VecDeque<Consumer<Return>>,
    owed: usize,
    clock: Arc<AtomicU64>,
}

impl Sender {
    /// The first frame of emission that a command can still change.
    pub fn frame(&self) -> u64 {
        self.clock.load(Ordering::Relaxed)
    }

    pub fn is_abandoned(&self) -> bool {
        Arc::strong_count(&self.clock) == 1
    }

    pub fn is_stalled(&self) -> bool {
        self.commands.buffer().capacity() - self.commands.slots() >= MOST_UNREAD
    }

    pub fn send(&mut self, command: Command) {
        // Changing either queue returns the old one.
        let needed = self.owed + command.returns() + 4;
        if self.returns.back().is_some_and(|last| last.buffer().capacity() < needed) {
            let (producer, consumer) = RingBuffer::new(2 * needed);
            self.returns.push_back(consumer);
            self.push(Command::Returns(producer));
        }
        self.push(command);
    }

    fn push(&mut self, command: Command) {
        if self.commands.slots() == 1 {
            let (producer, consumer) = RingBuffer::new(2 * self.commands.buffer().capacity());
            self.owed += 1;
            let pushed =
                std::mem::replace(&mut self.commands, producer).push(Command::Commands(consumer));
            assert!(pushed.is_ok(), "one place is always kept");
        }
        self.owed += command.returns();
        assert!(self.commands.push(command).is_ok(), "one place is always kept");
    }

    pub fn receive(&mut self) -> Option<Return> {
        loop {
            // Once the next queue has something, the first gets no more.
            let has_moved_on = self.returns.get(1).is_some_and(|next| !next.is_empty());
            if let Ok(item) = self.returns[0].pop() {
                self.owed -= match item {
                    Return::Spent(_) => 1,
                    Return::Retired(_) => Return::OF_A_VOICE,
                    Return::Ended(..) | Return::WantsRings(..) => 0,
                };
                return Some(item);
            }
            if !has_moved_on {
                return None;
            }
            self.returns.pop_front();
        }
    }
}

/// The renderer's end.
pub struct Link {
    commands: Consumer<Command>,
    returns: Producer<Return>,
    clock: Arc<AtomicU64>,
}

impl Link {
    pub fn publish(&self, frame: u64) {
        self.clock.store(frame, Ordering::Relaxed);
    }

    /// Calls `obey` with each command that is waiting, and not with those sent meanwhile, so that
    /// a busy controller cannot hold the audio up.
    pub fn drain(&mut self, mut obey: impl FnMut(Command, &mut Self)) {
        let mut waiting = self.commands.slots();
        while waiting > 0
            && let Ok(command) = self.commands.pop()
        {
            waiting -= 1;
            match command {
                Command::Commands(next) => {
                    let old = std::mem::replace(&mut self.commands, next);
                    self.give_back(Return::Spent(Command::Commands(old)));
                    waiting = self.commands.slots();
                }
                Command::Returns(next) => {
                    let old = std::mem::replace(&mut self.returns, next);
                    self.give_back(Return::Spent(Command::Returns(old)));
                }
                command => obey(command, self),
            }
        }
    }

    pub fn give_back(&mut self, item: Return) {
        let pushed = self.returns.push(item);
        debug_assert!(pushed.is_ok(), "the controller reserves room for every return");
    }
}

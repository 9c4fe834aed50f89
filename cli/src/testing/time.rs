//! The clock, the chance and the queues of a case. Time moves only when nothing else can.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use async_trait::async_trait;
use futures::channel::oneshot;
use jiff::Timestamp;
use parking_lot::Mutex;
use tripline_ports::{Clock, Entropy, Error, Outgoing, Queue, Route};
use tripline_rules::after;

/// A message, and the group that waits behind it.
pub struct Delivery {
    pub body: String,
    group: Option<String>,
}

enum Alarm {
    Sleeper(oneshot::Sender<()>),
    Message(Delivery),
}

#[derive(Default)]
struct State {
    now: Timestamp,
    draws: u64,
    /// By their times, and then in the order in which they were set.
    alarms: BTreeMap<(Timestamp, u64), Alarm>,
    set: u64,
    /// The groups that have a message out, and what is behind it.
    busy: BTreeSet<String>,
    behind: BTreeMap<String, VecDeque<String>>,
}

impl State {
    fn set(&mut self, delay: Duration, alarm: Alarm) {
        self.set += 1;
        self.alarms.insert((after(self.now, delay), self.set), alarm);
    }
}

pub struct VirtualTime(Mutex<State>);

impl VirtualTime {
    pub fn starting(now: Timestamp) -> Self {
        Self(Mutex::new(State { now, ..State::default() }))
    }

    pub fn move_to(&self, time: Timestamp) {
        let mut state = self.0.lock();
        state.now = state.now.max(time);
    }

    pub fn next_alarm(&self) -> Option<Timestamp> {
        let mut state = self.0.lock();
        while let Some(first) = state.alarms.first_entry() {
            match first.get() {
                Alarm::Sleeper(sleeper) if sleeper.is_canceled() => drop(first.remove()),
                _ => return Some(first.key().0),
            }
        }
        None
    }

    /// Wakes the sleepers whose time has come, and gives the messages that are ready.
    pub fn ring(&self) -> Vec<Delivery> {
        let (mut state, mut ready) = (self.0.lock(), Vec::new());
        let now = state.now;
        while let Some(first) = state.alarms.first_entry().filter(|it| it.key().0 <= now) {
            match first.remove() {
                Alarm::Sleeper(sleeper) => drop(sleeper.send(())),
                Alarm::Message(delivery) => ready.push(delivery),
            }
        }
        ready
    }

    pub fn deliver_again(&self, delivery: Delivery, delay: Duration) {
        self.0.lock().set(delay, Alarm::Message(delivery));
    }

    pub fn delete(&self, delivery: Delivery) {
        let (mut state, Some(group)) = (self.0.lock(), delivery.group) else { return };
        match state.behind.get_mut(&group).and_then(VecDeque::pop_front) {
            Some(body) => {
                state.set(Duration::ZERO, Alarm::Message(Delivery { body, group: Some(group) }))
            }
            None => drop(state.busy.remove(&group)),
        }
    }
}

#[async_trait]
impl Clock for VirtualTime {
    fn now(&self) -> Timestamp {
        self.0.lock().now
    }

    async fn sleep(&self, duration: Duration) {
        let (sleeper, woken) = oneshot::channel();
        self.0.lock().set(duration, Alarm::Sleeper(sleeper));
        let _ = woken.await;
    }
}

impl Entropy for VirtualTime {
    /// SplitMix64, so that a case does the same each time.
    fn draw(&self) -> u64 {
        let mut state = self.0.lock();
        state.draws = state.draws.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (state.draws ^ (state.draws >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }
}

#[async_trait]
impl Queue for VirtualTime {
    async fn send(&self, messages: Vec<Outgoing>) -> Result<(), Error> {
        let mut state = self.0.lock();
        for Outgoing { route, body, .. } in messages {
            match route {
                Route::Unordered { delay, .. } => {
                    state.set(delay, Alarm::Message(Delivery { body, group: None }))
                }
                Route::Ordered { group, .. } if state.busy.insert(group.clone()) => {
                    state
                        .set(Duration::ZERO, Alarm::Message(Delivery { body, group: Some(group) }));
                }
                Route::Ordered { group, .. } => {
                    state.behind.entry(group).or_default().push_back(body)
                }
            }
        }
        Ok(())
    }
}

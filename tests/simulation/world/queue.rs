//! The queues, after SQS: whole-second delays, FIFO groups with a dedupe window, a visibility
//! timeout, and a dead-letter queue. Each message, or each group, is carried by a task of its own,
//! which waits for a place in its lane.
//!
//! Invariant: only wake-ups and sweeps are ever lost, as SQS keeps what it has acknowledged.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{Either, select};
use jiff::Timestamp;
use parking_lot::Mutex;
use tripline_engine::Handled;
use tripline_ports::{Clock, Error, Lane, MAX_DELAY, Outgoing, Queue, Route, delay_in_seconds};

use super::Host;
use super::lanes::Place;
use super::process::Process;
use crate::scenario::secs;

const VISIBILITY: Duration = secs(390);
const DEDUPE_WINDOW: Duration = secs(300);
pub(super) const FUNCTION_TIMEOUT: Duration = secs(360);
/// Before SQS moves an ordered message out of its group. A stack allows more.
const LAST_TRIES_IN_PLACE: u32 = 2;

#[derive(Default)]
pub struct Queues {
    pub(super) consumer: OnceLock<Weak<Host>>,
    groups: Mutex<BTreeMap<String, Group>>,
    deduped: Mutex<BTreeMap<String, Timestamp>>,
    parcels: AtomicUsize,
}

impl Queues {
    /// Whether any event is still on its way.
    pub fn hold_events(&self) -> bool {
        self.parcels.load(Relaxed) > 0
    }
}

/// Each message, with when it can first be received.
type Group = VecDeque<(Timestamp, Arc<Message>)>;

struct Message {
    body: String,
    lane: Lane,
    tenant: String,
    is_parcel: bool,
    /// Any consumer that ever received it can delete it, however late.
    deleted: AtomicBool,
}

#[async_trait]
impl Queue for Process {
    async fn send(&self, messages: Vec<Outgoing>) -> Result<(), Error> {
        let world = &self.world;
        let host = world.queues.consumer.get().and_then(Weak::upgrade).expect("a host");
        self.request(async {
            for message in messages {
                message.check()?;
                let Outgoing { route, tenant, body } = message;
                if world.strikes(world.faults.port_error) {
                    return Err(Error::unavailable("could not send", "part of a batch failed"));
                }
                world.trace(format_args!("p{} sends {route:?} {body}", self.id));
                host.enqueue(route, tenant, body);
            }
            Ok(())
        })
        .await
    }

    async fn is_drained(&self, group: &str) -> Result<bool, Error> {
        self.request(async { Ok(!self.world.queues.groups.lock().contains_key(group)) }).await
    }
}

impl Host {
    fn enqueue(self: &Arc<Self>, route: Route, tenant: String, body: String) {
        let (world, queues, host) = (&self.world, &self.world.queues, self.clone());
        let is_parcel = !body.contains(r#"{"wake":"#) && !body.contains(r#"{"sweep":"#);
        if is_parcel && !world.scenario.is_scripted() {
            world.oracle.lock().ledger.note_queued(&body);
        }
        let (lane, deleted) = (route.lane(), AtomicBool::new(false));
        let message = Arc::new(Message { body, lane, tenant, is_parcel, deleted });
        match route {
            Route::Unordered { delay, .. } => {
                if !is_parcel && world.strikes(world.faults.lost_wake_up) {
                    return world.trace(format_args!("it is lost"));
                }
                for _ in 0..=u8::from(world.strikes(world.faults.doubled_message)) {
                    let (host, message) = (host.clone(), message.clone());
                    queues.parcels.fetch_add(is_parcel.into(), Relaxed);
                    world.executor.spawn(async move {
                        let delay = match host.world.scenario.processes {
                            1 => delay.min(MAX_DELAY),
                            _ => secs(delay_in_seconds(delay)),
                        };
                        let ready_at = host.arrival() + delay;
                        host.world.executor.sleep_until(ready_at).await;
                        host.carry(message, 1, &mut None).await;
                    });
                }
            }
            Route::Ordered { group, dedupe } => {
                let mut deduped = queues.deduped.lock();
                if deduped.get(&dedupe).is_some_and(|at| world.now() < *at + DEDUPE_WINDOW) {
                    return;
                }
                deduped.insert(dedupe, world.now());
                queues.parcels.fetch_add(is_parcel.into(), Relaxed);
                let mut groups = queues.groups.lock();
                if !groups.contains_key(&group) {
                    world.executor.spawn(host.carry_group(group.clone()));
                }
                groups.entry(group).or_default().push_back((self.arrival(), message));
            }
        }
    }

    /// When a message that is sent now can first be received.
    fn arrival(&self) -> Timestamp {
        let world = &self.world;
        let is_late = world.strikes(world.faults.delayed_message);
        world.now() + world.up_to(if is_late { secs(40) } else { world.faults.latency })
    }

    async fn carry_group(self: Arc<Self>, group: String) {
        let (world, groups, mut place) = (&self.world, &self.world.queues.groups, None);
        loop {
            let next =
                groups.lock().get_mut(&group).and_then(|it| Some((it.len(), it.pop_front()?)));
            let Some((in_group, (ready_at, message))) = next else { break };
            if world.now() < ready_at {
                place = None;
                world.executor.sleep_until(ready_at).await;
            }
            self.carry(message, in_group, &mut place).await;
        }
        groups.lock().remove(&group);
    }

    /// Returns once the message has left its queue. It passes on its `place` if the next of its
    /// group was received with it.
    async fn carry(
        self: &Arc<Self>,
        message: Arc<Message>,
        in_group: usize,
        place: &mut Option<Place>,
    ) {
        let world = &self.world;
        let tries = world.faults.max_receives;
        let moves_after = match (world.scenario.processes, message.lane) {
            (1, _) => u32::MAX,
            (_, Lane::Ordered) => tries * LAST_TRIES_IN_PLACE + 1,
            _ => tries,
        };
        for receives in (1..=moves_after).take_while(|_| !message.deleted.load(Relaxed)) {
            if place.is_none() {
                *place = self.place(message.lane, &message.tenant, in_group).await;
            }
            let is_last = receives > 1 && (receives - 1) % tries == 0;
            if is_last && message.is_parcel {
                world.oracle.lock().ledger.note_last_try(&message.body, false);
            }
            self.deliver(&message, receives, is_last, place).await;
        }
        let host = self.clone();
        world.executor.spawn(async move {
            for receives in (1..).take_while(|_| !message.deleted.load(Relaxed)) {
                if message.is_parcel && receives == 1 {
                    host.world.oracle.lock().ledger.note_last_try(&message.body, true);
                }
                let place = Place::apart(host.node().await, host.world.now() + FUNCTION_TIMEOUT);
                host.deliver(&message, receives, true, &mut Some(place)).await;
            }
            host.world.queues.parcels.fetch_sub(message.is_parcel.into(), Relaxed);
        });
    }

    /// Returns once the message is deleted, or visible again. With no place, it has been put back.
    async fn deliver(
        &self,
        message: &Arc<Message>,
        receives: u32,
        is_last: bool,
        place: &mut Option<Place>,
    ) {
        let (world, sent, message) = (&self.world, message, message.clone());
        let Some(mut held) = place.take() else {
            return world.executor.sleep(secs((1 << (receives - 1).min(6)).min(60))).await;
        };
        let (ends_at, visible_at) = (held.ends_at, world.now() + VISIBILITY);
        let handling = held.node.run(move |engine, process| async move {
            let (world, body) = (&process.world, &message.body);
            // The earlier messages of a batch may have used most of the function's time.
            let is_short = world.strikes(world.faults.short_deadline);
            let soon = is_short.then(|| world.now() + secs(15) + world.up_to(secs(10)));
            let deadline =
                ends_at.map(|at| process.now() + soon.unwrap_or(at).duration_since(world.now()));
            world.trace(format_args!("p{} receives {body:.200} (last: {is_last})", process.id));
            let handled = if is_last {
                engine.runtime.worker.handle_dead_letter(body, deadline).await
            } else {
                engine.runtime.worker.handle(body, deadline).await
            };
            world.trace(format_args!("p{} answers {handled:?} to {body:.200}", process.id));
            if world.chance(0.05) {
                world.judge(engine.runtime.stats.flush().await);
            }
            match world.judge(handled) {
                Some(Handled::Done) if world.strikes(world.faults.doubled_message) => secs(1),
                Some(Handled::Done) => {
                    message.deleted.store(true, Relaxed);
                    Duration::ZERO
                }
                Some(Handled::Later(wait)) => secs(wait.as_secs_f64().ceil() as u64),
                None => secs(1 << receives.min(5)),
            }
        });
        let ended =
            select(Box::pin(handling), Box::pin(world.executor.sleep_until(visible_at))).await;
        held.messages -= 1;
        let is_done = sent.deleted.load(Relaxed);
        *place = Some(held).filter(|held| is_done && held.messages > 0);
        match ended {
            Either::Left((Some(wait), _)) => world.executor.sleep(wait).await,
            // The local queue gives a crashed process's messages to the next one at once.
            Either::Left((None, timeout)) if ends_at.is_some() => timeout.await,
            Either::Left((None, _)) | Either::Right(_) => {}
        }
    }
}

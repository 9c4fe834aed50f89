//! Lambda's event source mappings. Each keeps only so many invocations busy, and an invocation lasts
//! as long as its slowest message. One that is held, or behind, takes more messages itself, as the functions'
//! `consumer/batch.rs` does.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::oneshot;
use futures::future::{Either, select};
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tripline_ports::Lane;

use super::Place;
use super::fair_queue::FairQueue;
use crate::scenario::secs;
use crate::world::Host;
use crate::world::host::Node;
use crate::world::queue::FUNCTION_TIMEOUT;

const BATCH: usize = 10;
const SLOW: Duration = Duration::from_millis(250);
const YOUTH: Duration = secs(30);
const VERY_SLOW: Duration = secs(3);
const LEAST_TIME: Duration = secs(60);

#[derive(Default)]
pub struct Mapping {
    queue: FairQueue<Waiter>,
    invocations: usize,
}

/// A message, or the first few of a group.
struct Waiter {
    messages: usize,
    place: oneshot::Sender<Option<Place>>,
}

/// Ends a message's flight when it is dropped.
struct Flight {
    host: Arc<Host>,
    lane: Lane,
    tenant: String,
    received_at: Timestamp,
    _ends: oneshot::Sender<()>,
}

impl Drop for Flight {
    fn drop(&mut self) {
        let world = &self.host.world;
        let queue = &mut world.lanes.mappings[self.lane as usize].lock().queue;
        queue.finish(&self.tenant, self.received_at, world.now());
    }
}

struct Invocation {
    host: Arc<Host>,
    lane: Lane,
    node: Node,
    began_at: Timestamp,
    /// The tenant of each message in hand, and when it was received.
    in_hand: Vec<(String, Timestamp, oneshot::Sender<()>)>,
    work: FuturesUnordered<oneshot::Receiver<()>>,
}

impl Host {
    pub(super) async fn place_in_invocation(
        self: &Arc<Self>,
        lane: Lane,
        tenant: &str,
        messages: usize,
    ) -> Option<Place> {
        let (place, given) = oneshot::channel();
        {
            let mut mapping = self.world.lanes.mappings[lane as usize].lock();
            // A FIFO queue knows no tenants: its groups go in the order in which they became ready.
            let tenant = if lane == Lane::Ordered { "" } else { tenant };
            mapping.queue.push(tenant, Waiter { messages, place });
            if mapping.invocations < self.world.scenario.capacity.invocations(lane) {
                mapping.invocations += 1;
                self.world.executor.spawn(self.clone().poll_queue(lane));
            }
        }
        given.await.expect("an answer")
    }

    /// Invokes the function with one batch after another, until the queue is empty.
    async fn poll_queue(self: Arc<Self>, lane: Lane) {
        let world = &self.world;
        loop {
            world.executor.sleep(world.up_to(world.faults.latency * 2)).await;
            {
                let mut mapping = world.lanes.mappings[lane as usize].lock();
                if mapping.queue.is_empty() {
                    return mapping.invocations -= 1;
                }
            }
            let (host, node) = (self.clone(), self.node().await);
            let (in_hand, work) = Default::default();
            Invocation { host, lane, node, began_at: world.now(), in_hand, work }.run().await;
        }
    }
}

impl Invocation {
    async fn run(mut self) {
        let world = self.host.world.clone();
        let is_full = self.receive(if self.lane == Lane::Checks { 1 } else { BATCH });
        let mut is_behind = is_full && self.lane != Lane::Checks;
        while self.is_busy_after(if is_behind { Duration::ZERO } else { SLOW }).await {
            let room = self.room(std::mem::take(&mut is_behind));
            if room > 0 {
                world.executor.sleep(world.up_to(world.faults.latency * 2)).await;
                is_behind = self.node.is_running() && self.receive(room);
            }
        }
    }

    async fn is_busy_after(&mut self, pause: Duration) -> bool {
        let timeout = pin!(self.host.world.executor.sleep(pause));
        matches!(select(self.work.by_ref().count(), timeout).await, Either::Right(_))
    }

    fn free(&mut self) -> usize {
        self.in_hand.retain(|(.., claim)| !claim.is_canceled());
        let slots: usize = if self.lane == Lane::Checks { 8 } else { 100 };
        slots.saturating_sub(self.in_hand.len())
    }

    /// How many more messages to ask the queue for.
    fn room(&mut self, is_behind: bool) -> usize {
        let (free, now) = (self.free(), self.host.world.now());
        let is_young = now < self.began_at + YOUTH;
        let slow = if is_young { SLOW } else { VERY_SLOW };
        let is_held = self.in_hand.iter().any(|(_, received_at, _)| *received_at + slow <= now);
        let has_time = now + LEAST_TIME <= self.began_at + FUNCTION_TIMEOUT;
        if (is_held || (is_behind && is_young)) && has_time { free.min(BATCH) } else { 0 }
    }

    /// Puts back what is past its tenant's share. Returns whether it got and kept all it asked for.
    fn receive(&mut self, mut room: usize) -> bool {
        let (host, lane) = (self.host.clone(), self.lane);
        let (mut received, mut keeps_all) = (Vec::new(), true);
        while room > 0
            && let Some((tenant, waiter)) =
                host.world.lanes.mappings[lane as usize].lock().queue.pop()
        {
            let messages = waiter.messages.min(room);
            room -= messages;
            let ((_ends, ended), received_at) = (oneshot::channel(), host.world.now());
            let flight = Flight { host: host.clone(), lane, tenant, received_at, _ends };
            received.push((flight, ended, messages, waiter.place));
        }
        for (flight, ended, messages, sender) in received {
            let free = self.free();
            let own = |it: &&(String, _, _)| lane != Lane::Ordered && it.0 == flight.tenant;
            let is_kept = Lane::allowance(self.in_hand.iter().filter(own).count(), free) > 0;
            keeps_all &= is_kept;
            drop(sender.send(is_kept.then(|| {
                let (watch, watched) = oneshot::channel();
                self.in_hand.push((flight.tenant.clone(), flight.received_at, watch));
                self.work.push(ended);
                let (node, ends_at) = (self.node.clone(), Some(self.began_at + FUNCTION_TIMEOUT));
                Place { node, ends_at, messages, _claim: Box::new((flight, watched)) }
            })));
        }
        keeps_all && room == 0
    }
}

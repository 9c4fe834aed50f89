//! Hands one batch of messages to the engine.
//!
//! Invariant: a group's messages are handled one after another, and none after one that is not
//! done. Every other message is handled at the same time as the rest.
//!
//! An invocation lasts as long as its slowest message, and Lambda runs only so many for a queue. So
//! one that is held by a slow message takes more from the queue itself, or a few slow calls would
//! stop the whole lane. So does one whose batch is full, since a backlog is then likely.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tripline_engine::Handled;
use tripline_ports::{Inbox, Lane, into_groups};

use super::event::SqsRecord;
use super::metrics::{Metric, Metrics};

/// A batch that ends within this is deleted by Lambda, in one request. It is also how often a
/// slower one looks for more messages.
const SLOW: Duration = Duration::from_millis(250);
/// After this the longest call no longer fits in the invocation. It should then make way for a new
/// one, and takes more only while a message is [`VERY_SLOW`].
const YOUTH: Duration = Duration::from_secs(30);
const VERY_SLOW: Duration = Duration::from_secs(3);
/// With less time left, not even a call with the default timeout would be made.
const LEAST_TIME: Duration = Duration::from_secs(50);
const RECEIVED_AT_ONCE: usize = 10;
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

pub struct Batch<'a> {
    pub inbox: &'a dyn Inbox,
    pub lane: Lane,
    /// It takes more from the queue until it has this many messages, or groups, in hand.
    pub slots: usize,
    /// No message is begun after this.
    pub deadline: Timestamp,
    pub metrics: &'a Metrics,
}

/// A message or a group in hand. Its slot is free once the work has dropped its `Arc`.
struct Slot {
    group_id: Option<String>,
    taken_at: Instant,
}

/// The finished messages that are left for Lambda to delete. `None` once the batch is slow.
type LeftToLambda = Mutex<Option<Vec<SqsRecord>>>;

impl Batch<'_> {
    /// Gives those of Lambda's messages that must come again.
    pub async fn consume(
        &self,
        records: Vec<SqsRecord>,
        handle: &impl AsyncFn(&SqsRecord) -> Result<Handled, String>,
        receive: &impl AsyncFn(usize) -> Vec<SqsRecord>,
    ) -> Vec<SqsRecord> {
        let (began, finished) = (Instant::now(), &Mutex::new(Some(Vec::new())));
        let (kept, mut taken) = (Mutex::new(Vec::new()), Vec::new());
        let work_on = async |group, slot: Arc<Slot>, is_lambdas: bool| {
            let unfinished = self.work_through(group, handle, finished).await;
            kept.lock().extend(unfinished.into_iter().filter(|_| is_lambdas));
            drop(slot);
        };
        let (mut work, mut is_behind) =
            (FuturesUnordered::new(), records.len() >= RECEIVED_AT_ONCE);
        for group in self.groups(records) {
            let slot = take_slot(&mut taken, &group);
            work.push(work_on(group, slot, true));
        }
        while timeout(if is_behind { Duration::ZERO } else { SLOW }, work.by_ref().count())
            .await
            .is_err()
        {
            let done = finished.lock().take().unwrap_or_default();
            meanwhile(&mut work, join_all(done.iter().map(|record| self.delete(record)))).await;
            let room = self.room(&mut taken, began, std::mem::take(&mut is_behind));
            if room == 0 {
                continue;
            }
            let more = meanwhile(&mut work, receive(room)).await;
            let (is_full, mut put_off) = (more.len() == room, Vec::new());
            for group in self.groups(more) {
                if self.is_within_share(&taken, &group[0]) {
                    let slot = take_slot(&mut taken, &group);
                    work.push(work_on(group, slot, false));
                } else {
                    put_off.push(group);
                }
            }
            let releases = put_off.iter().map(|it| self.release(it, backoff(it[0].receives())));
            meanwhile(&mut work, join_all(releases)).await;
            is_behind = is_full && put_off.is_empty();
        }
        drop(work);
        kept.into_inner()
    }

    fn groups(&self, records: Vec<SqsRecord>) -> Vec<Vec<SqsRecord>> {
        // On the other lanes a group id names a tenant, whose messages have no order.
        let is_ordered = self.lane == Lane::Ordered;
        into_groups(records, |it| if is_ordered { &it.attributes.group } else { &None })
    }

    /// How many more messages to ask the queue for.
    fn room(&self, taken: &mut Vec<Arc<Slot>>, began: Instant, is_behind: bool) -> usize {
        taken.retain(|slot| Arc::strong_count(slot) > 1);
        let is_young = began.elapsed() < YOUTH;
        let slow = if is_young { SLOW } else { VERY_SLOW };
        let is_held = taken.iter().any(|slot| slot.taken_at.elapsed() >= slow);
        if !(is_held || (is_behind && is_young)) || Timestamp::now() + LEAST_TIME > self.deadline {
            return 0;
        }
        self.slots.saturating_sub(taken.len()).min(RECEIVED_AT_ONCE)
    }

    /// SQS serves quiet tenants first, but only if there is a slot to receive into.
    fn is_within_share(&self, taken: &[Arc<Slot>], record: &SqsRecord) -> bool {
        let tenant = &record.attributes.group;
        let held = taken.iter().filter(|slot| tenant.is_some() && slot.group_id == *tenant);
        Lane::allowance(held.count(), self.slots.saturating_sub(taken.len())) > 0
    }

    /// Gives the messages that must come again.
    async fn work_through(
        &self,
        mut group: Vec<SqsRecord>,
        handle: &impl AsyncFn(&SqsRecord) -> Result<Handled, String>,
        finished: &LeftToLambda,
    ) -> Vec<SqsRecord> {
        while let Some(record) = group.first() {
            if let Handled::Later(after) = self.attempt(record, handle).await {
                self.release(&group, after).await;
                break;
            }
            let record = group.remove(0);
            if let Some(finished) = finished.lock().as_mut() {
                finished.push(record);
                continue;
            }
            self.delete(&record).await;
        }
        group
    }

    async fn attempt(
        &self,
        record: &SqsRecord,
        handle: &impl AsyncFn(&SqsRecord) -> Result<Handled, String>,
    ) -> Handled {
        if Timestamp::now() >= self.deadline {
            return Handled::Later(Duration::ZERO);
        }
        self.metrics.count(Metric::MessagesHandled);
        // A bug that one message meets must not fail the others with it.
        let handled = AssertUnwindSafe(handle(record)).catch_unwind().await;
        handled.unwrap_or_else(|_| Err("the handler panicked".into())).unwrap_or_else(|error| {
            let receives = record.receives();
            tracing::error!(id = record.message_id, receives, error, "could not handle a message");
            self.metrics.count(Metric::MessagesFailed);
            Handled::Later(backoff(receives))
        })
    }

    /// The untouched rest of a group goes back too: SQS holds up a group while any of it is out.
    async fn release(&self, records: &[SqsRecord], after: Duration) {
        for record in records {
            if let Err(error) = self.inbox.release(self.lane, &record.receipt_handle, after).await {
                tracing::warn!(id = record.message_id, %error, "a message will come back late");
            }
        }
    }

    /// Lambda deletes a batch only when its slowest message ends. Until then a finished message
    /// would hold up its group, and would come again if the function died.
    async fn delete(&self, record: &SqsRecord) {
        if let Err(error) = self.inbox.delete(self.lane, &record.receipt_handle).await {
            tracing::warn!(id = record.message_id, %error, "a finished message may come again");
        }
    }
}

fn take_slot(taken: &mut Vec<Arc<Slot>>, group: &[SqsRecord]) -> Arc<Slot> {
    let group_id = group[0].attributes.group.clone();
    let slot = Arc::new(Slot { group_id, taken_at: Instant::now() });
    taken.push(slot.clone());
    slot
}

/// Waits for `request` while `work` goes on.
async fn meanwhile<T>(
    work: &mut FuturesUnordered<impl Future>,
    request: impl Future<Output = T>,
) -> T {
    tokio::select! {
        biased;
        answer = request => answer,
        never = work.count().then(|_| std::future::pending()) => never,
    }
}

/// With its last try after 100 receives, a message that always fails is tried for about an hour and a half.
fn backoff(receives: u32) -> Duration {
    Duration::from_secs(2u64.saturating_pow(receives.saturating_sub(1))).min(LONGEST_BACKOFF)
}

#[cfg(test)]
mod tests;

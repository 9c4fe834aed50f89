//! Turns due times into wake-ups: at once when they are near, and each minute from the due index.
//!
//! Invariant: a sweep does not multiply a backlog. It travels on the queue that it feeds, and one
//! that was sent before the last one finished is dropped. Where polls have a queue of their own,
//! those that are overdue are therefore left to a second sweep, on that queue.

use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_ports::{Index, Key, Range, Route};
use tripline_records::{
    DUE_SHARDS, Deadline, Document, Error, Message, Result, due_partition, is_poll_timer, keys,
};
use tripline_rules::{Status, WorkflowRecord, after, parse_stamp, stamp};
use utoipa::ToSchema;

use super::Sweeper;
use crate::subscriptions::SubscriptionRecord;
use crate::timers::{Purpose, timer_key};

/// How far ahead a sweep looks. Three ticks, as one may be late or missing.
const LOOK_AHEAD: Duration = Duration::from_secs(180);
/// Past this, a wake-up that was sent is taken to be lost.
const OVERDUE: Duration = Duration::from_secs(5);
const PAGE: usize = 500;

#[derive(Serialize, Deserialize)]
struct LastSweep {
    finished_at: Timestamp,
    /// Everything due before this has had a wake-up.
    horizon: Timestamp,
}

impl Document for LastSweep {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StatusView {
    pub version: String,
    /// Whether it is a stack on AWS, and not one process.
    pub deployed: bool,
    /// What its hooks' addresses start with.
    pub public_url: String,
    pub now: Timestamp,
    /// When all that is due had last been looked for. It should be under two minutes ago.
    pub swept_at: Option<Timestamp>,
}

impl Sweeper {
    /// Has every shard of the due index swept. Call it each minute, and once at start-up.
    pub async fn tick(&self) -> Result<()> {
        if self.records.settings.sole_process && !self.has_ticked.load(Ordering::Relaxed) {
            self.take_over().await?;
            self.has_ticked.store(true, Ordering::Relaxed);
        }
        let sent_at = self.records.now();
        let sweeps = (0..DUE_SHARDS).map(|shard| Message::Sweep { shard, sent_at }.at_once());
        Ok(self.records.queue.send(sweeps.collect::<Result<_>>()?).await?)
    }

    pub async fn status(&self) -> Result<StatusView> {
        let keys = Vec::from_iter((0..DUE_SHARDS).map(keys::sweep));
        let sweeps = self.records.peek_many::<LastSweep>(&keys).await?;
        Ok(StatusView {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            deployed: !self.records.settings.sole_process,
            public_url: self.records.settings.public_url.clone(),
            now: self.records.now(),
            swept_at: sweeps.into_iter().map(|last| Some(last?.finished_at)).min().flatten(),
        })
    }

    /// Takes up what the last process left: its leases, and wake-ups that it had yet to send.
    async fn take_over(&self) -> Result<()> {
        self.records.delete((0..DUE_SHARDS).map(keys::sweep)).await?;
        let now = self.records.now();
        let running = self.records.all_in_state(Status::Running.as_str()).await?;
        let mut leased: Vec<_> = running.into_iter().map(|hit| hit.key).collect();
        for record in self.records.all::<WorkflowRecord>(keys::WORKFLOW).await? {
            let polls = record.listeners.iter().filter(|(_, listener)| listener.poll_ms.is_some());
            leased
                .extend(polls.map(|(name, l)| timer_key(&record.id, name, l.epoch, Purpose::Poll)));
        }
        let subscriptions =
            self.records.peek_all::<SubscriptionRecord>(keys::SUBSCRIPTION, usize::MAX).await?;
        leased.extend(
            subscriptions.into_iter().filter(|(_, s)| s.lease.is_some()).map(|(key, _)| key),
        );
        self.records.send_wake_ups(leased.into_iter().map(|key| (key, now)).collect()).await
    }

    /// The first [`DUE_SHARDS`] numbers are the sweeps of each shard, and the next are those of its polls.
    pub(super) async fn sweep(
        &self,
        number: usize,
        sent_at: Timestamp,
        deadline: Deadline,
    ) -> Result<()> {
        let (key, now) = (keys::sweep(number), self.records.now());
        let (shard, is_for_polls) = (number % DUE_SHARDS, number >= DUE_SHARDS);
        let mut txn = self.records.txn();
        // A clock that was set back must not silence the sweeps until it catches up.
        let last = txn.get::<LastSweep>(&key).await?.filter(|last| last.finished_at <= now);
        if last.as_ref().is_some_and(|last| sent_at < last.finished_at) {
            return Ok(());
        }
        let overdue = now.checked_sub(OVERDUE).unwrap_or(now);
        let swept = last.map_or(overdue, |last| last.horizon.max(overdue));
        let horizon = after(now, LOOK_AHEAD).max(swept);
        let span = |from: Option<Timestamp>, to| {
            Range::first(due_partition(shard), PAGE).above(from.map(stamp)).below(Some(stamp(to)))
        };
        if is_for_polls {
            self.wake_all(span(None, overdue), is_poll_timer, deadline).await?;
        } else {
            self.wake_all(span(Some(swept), horizon), |_| true, deadline).await?;
            let is_ours = |key: &Key| self.records.settings.sole_process || !is_poll_timer(key);
            if self.wake_all(span(None, overdue), is_ours, deadline).await? {
                let sweep =
                    Message::Sweep { shard: DUE_SHARDS + shard, sent_at: self.records.now() };
                let route = Route::Check { delay: Duration::ZERO };
                self.records.queue.send(vec![sweep.by(route)?]).await?;
            }
        }
        txn.put(&key, &LastSweep { finished_at: self.records.now(), horizon })?;
        match txn.commit().await {
            // A doubled tick's sweep did the same.
            Err(Error::Contended) => Ok(()),
            committed => committed,
        }
    }

    /// Returns whether it left out any record as not wanted. What there is no time for is overdue at
    /// a later sweep.
    async fn wake_all(
        &self,
        mut range: Range,
        is_wanted: impl Fn(&Key) -> bool,
        deadline: Deadline,
    ) -> Result<bool> {
        let mut has_left_out = false;
        while deadline.allows(Duration::ZERO, self.records.now()) {
            let mut hits = self.records.store.query_index(Index::Due, &range).await?;
            let next = hits.last().filter(|_| hits.len() == PAGE).map(|hit| hit.sort.clone());
            let found = hits.len();
            hits.retain(|hit| is_wanted(&hit.key));
            has_left_out |= hits.len() < found;
            let due = hits.into_iter().filter_map(|hit| Some((hit.key, parse_stamp(&hit.sort)?)));
            self.records.send_wake_ups(due.collect()).await?;
            let Some(next) = next else { break };
            range.above = Some(next);
        }
        Ok(has_left_out)
    }
}

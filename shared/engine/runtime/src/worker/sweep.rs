//! Turns due times into wake-ups: at once when they are near, and each minute from the due index.
//!
//! Invariant: sweeps do not multiply a backlog. An overdue record's wake-up is more often waiting
//! than lost, so it is sent again less and less often, and its index entry is skipped in between.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_ports::{Hit, Index, Key, Lane, Range, Route};
use tripline_records::{
    DUE_SHARDS, Deadline, Document, Error, ListKey, Message, Result, Tenant, WakeUp, due_partition,
    keys,
};
use tripline_rules::{Entry, Status, WorkflowRecord, after, parse_stamp, stamp, until};
use utoipa::ToSchema;

use super::Sweeper;
use super::overdue::{OVERDUE, is_sent_again, last_mark};
use crate::subscriptions::SubscriptionRecord;
use crate::timers::{Purpose, timer_key};

/// How far ahead a sweep looks. Three ticks, as one may be late or missing.
const LOOK_AHEAD: Duration = Duration::from_secs(180);
const PAGE: usize = 500;
const READ_AT_ONCE: usize = 100;
/// Smaller, because most of a page may be skipped.
const OVERDUE_PAGE: usize = 100;
/// This many of a shard's oldest records are woken by every sweep. With no backlog that is all of
/// them, so a wake-up that is lost twice is still made up for a minute later.
const ALWAYS_WOKEN: usize = 10;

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
        let sweeps = (0..DUE_SHARDS).map(|shard| {
            Message::Sweep { shard, sent_at }.by(Route::at_once(Lane::Time), "-sweep".to_owned())
        });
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
        for hits in running.chunks(READ_AT_ONCE) {
            self.time_dead_leases(&Vec::from_iter(hits.iter().map(|hit| hit.key.clone()))).await?;
        }
        let of_workflow = |name: &str| Tenant::Workflow(name.to_owned());
        let run = |hit: Hit| (hit.key, of_workflow(ListKey::parse(&hit.sort).workflow));
        let mut leased: Vec<_> = running.into_iter().map(run).collect();
        for record in self.records.all::<WorkflowRecord>(keys::WORKFLOW).await? {
            let polls = record.listeners.iter().filter(|(_, listener)| listener.poll_ms.is_some());
            let timers = polls.map(|(name, l)| timer_key(&record.id, name, l.epoch, Purpose::Poll));
            leased.extend(timers.map(|key| (key, of_workflow(&record.name))));
        }
        let subscriptions =
            self.records.peek_all::<SubscriptionRecord>(keys::SUBSCRIPTION, usize::MAX).await?;
        let subscriptions = subscriptions.into_iter().filter(|(_, it)| it.lease.is_some());
        leased.extend(subscriptions.map(|(key, _)| (key, Tenant::Shared)));
        let wake_ups = leased.into_iter().map(|(key, tenant)| WakeUp { key, due: now, tenant });
        self.records.send_wake_ups(wake_ups.collect()).await
    }

    /// Gives a due time to runs whose leases had none, so that they do not hang on one wake-up.
    async fn time_dead_leases(&self, runs: &[Key]) -> Result<()> {
        let time = |entry: &mut Entry| {
            let lease = entry.run.as_mut().and_then(|run| run.lease.as_mut());
            let dead = lease.filter(|lease| self.records.is_dead(lease));
            dead.is_some_and(|lease| std::mem::take(&mut lease.timed_by_message))
        };
        let mut timing = Vec::new();
        for (key, entry) in runs.iter().zip(self.records.peek_many::<Entry>(runs).await?) {
            if entry.is_some_and(|mut entry| time(&mut entry)) {
                timing.push(self.records.edit(key, time));
            }
        }
        try_join_all(timing).await.map(drop)
    }

    pub(super) async fn sweep(
        &self,
        shard: usize,
        sent_at: Timestamp,
        deadline: Deadline,
    ) -> Result<()> {
        // Earlier releases swept for overdue polls apart, under the next numbers.
        if shard >= DUE_SHARDS {
            return Ok(());
        }
        let (key, now) = (keys::sweep(shard), self.records.now());
        let mut txn = self.records.txn();
        // A clock that was set back must not silence the sweeps until it catches up.
        let last = txn.get::<LastSweep>(&key).await?.filter(|last| last.finished_at <= now);
        if last.as_ref().is_some_and(|last| sent_at < last.finished_at) {
            return Ok(());
        }
        let overdue = before(now, OVERDUE);
        let swept = last.as_ref().map_or(overdue, |last| last.horizon.max(overdue));
        let horizon = after(now, LOOK_AHEAD).max(swept);
        self.wake_between(shard, swept, horizon, deadline).await?;
        let last_began = last.map(|last| before(last.horizon, LOOK_AHEAD));
        self.wake_overdue(shard, last_began, now, deadline).await?;
        txn.put(&key, &LastSweep { finished_at: self.records.now(), horizon })?;
        match txn.commit().await {
            // Unless it is committed, a doubled tick's sweep did the same.
            Ok(()) | Err(Error::Contended) => tracing::debug!(target: "tripline::sweep", shard),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// What there is no time for is overdue at a later sweep.
    async fn wake_between(
        &self,
        shard: usize,
        from: Timestamp,
        to: Timestamp,
        deadline: Deadline,
    ) -> Result<()> {
        let mut range = Range::first(due_partition(shard), PAGE)
            .above(Some(stamp(from)))
            .below(Some(stamp(to)));
        while range.above.is_some() && deadline.allows(Duration::ZERO, self.records.now()) {
            let hits = self.records.store.query_index(Index::Due, &range).await?;
            range.above = hits.get(PAGE - 1).map(|hit| hit.sort.clone());
            let wake_ups = hits.into_iter().filter_map(WakeUp::from_index);
            self.records.send_wake_ups(wake_ups.collect()).await?;
        }
        Ok(())
    }

    /// Wakes the records that have passed a mark of lateness since the sweep at `last`.
    async fn wake_overdue(
        &self,
        shard: usize,
        last: Option<Timestamp>,
        now: Timestamp,
        deadline: Deadline,
    ) -> Result<()> {
        let last = last.unwrap_or(Timestamp::MIN);
        let mut range = Range::first(due_partition(shard), OVERDUE_PAGE)
            .below(Some(stamp(before(now, OVERDUE))));
        while deadline.allows(Duration::ZERO, self.records.now()) {
            let hits = self.records.store.query_index(Index::Due, &range).await?;
            let end = hits.get(OVERDUE_PAGE - 1).map(|hit| hit.sort.clone());
            let always = if range.above.is_none() { ALWAYS_WOKEN } else { 0 };
            let wake_ups = hits.into_iter().filter_map(WakeUp::from_index).enumerate();
            let wake_ups =
                wake_ups.filter(|(n, it)| *n < always || is_sent_again(it.due, last, now));
            self.records.send_wake_ups(wake_ups.map(|(_, it)| it).collect()).await?;
            let Some(end) = end else { break };
            // Those that follow have passed no higher mark, and the first of them had passed this
            // one by the last sweep.
            let mark = parse_stamp(&end).and_then(|due| last_mark(until(now, due)));
            let skip_to = mark.map(|mark| stamp(before(last, mark)));
            range.above = Some(end).max(skip_to);
        }
        Ok(())
    }
}

fn before(time: Timestamp, span: Duration) -> Timestamp {
    time.checked_sub(span).unwrap_or(Timestamp::MIN)
}

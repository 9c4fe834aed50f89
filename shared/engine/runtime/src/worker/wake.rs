//! Handles a wake-up by reading its record again.
//!
//! Invariant: the record decides, never the message. A stale wake-up does nothing, an early one
//! waits, and one that is lost or doubled costs only time.

use std::time::Duration;

use jiff::Timestamp;
use tripline_ports::{Key, Lane};
use tripline_records::{Deadline, Document, Error, Handled, Result, Tenant, WakeUp, keys};
use tripline_rules::{Bucket, DueWork, Entry, Lock, Notice, WorkflowRecord, until};

use super::Worker;
use crate::mailbox::Mailbox;
use crate::memory::{retry_later, run_weight};
use crate::timers::{Purpose, Timer};

/// SQS cannot delay by less than a second, so that much is waited out in the handler.
const LONGEST_NAP: Duration = Duration::from_secs(1);

impl Worker {
    pub(super) async fn wake(
        &self,
        key: &Key,
        due: Timestamp,
        lane: Lane,
        deadline: Deadline,
    ) -> Result<Handled> {
        let early = until(due, self.records.now());
        if early > LONGEST_NAP {
            return Ok(Handled::Later(early));
        }
        while self.records.now() < due {
            self.records.clock.sleep(until(due, self.records.now())).await;
        }
        match keys::parts(key) {
            (keys::ENTRY, _) => return self.wake_entry(key, lane, deadline).await,
            (keys::TIMER, _) => self.wake_timer(key, lane, deadline).await?,
            (keys::LOCK, id) if self.is_due::<Lock>(key).await? => {
                self.records.retrying(|| self.lifecycle.wake_lock(id)).await?
            }
            (keys::BUCKET, _) if self.is_due::<Bucket>(key).await? => {
                return self.buckets.wake(key).await;
            }
            (keys::MAILBOX, id) if self.is_due::<Mailbox>(key).await? => {
                let cancel = |run, since| self.lifecycle.cancel_if_signalled(run, since);
                return Box::pin(self.mailboxes.wake(id, deadline, cancel)).await;
            }
            (keys::NUDGE, _) => {
                Box::pin(self.records.retrying(|| self.lifecycle.nudge_parent(key))).await?
            }
            (keys::WAITER, _) => {
                self.records.retrying(|| self.mailboxes.confirm_waiter(key)).await?
            }
            (keys::NOTICE, _) if self.is_due::<Notice>(key).await? => {
                self.announcer.send(key).await?
            }
            (keys::WORKFLOW, _) if self.is_due::<WorkflowRecord>(key).await? => {
                if !Box::pin(self.lifecycle.review_runs(&key.sort, deadline)).await? {
                    return Ok(Handled::Later(Duration::ZERO));
                }
                self.changes.wake(&key.sort).await?
            }
            (keys::GATE, id) => Box::pin(self.gates.wake(id, deadline)).await?,
            (keys::STORM, id) => {
                Box::pin(self.announcer.notifier.review_storm(id, deadline)).await?
            }
            (keys::DELETED, _) => Box::pin(self.tombstones.wake(&key.sort, deadline)).await?,
            (keys::SUBSCRIPTION, _) => Box::pin(self.monitor.wake(&key.sort)).await?,
            (keys::TEAM, _) => Box::pin(self.changes.review_triggers()).await?,
            (keys::AGENT, _) => Box::pin(self.lifecycle.offer_agent(&key.sort)).await?,
            (keys::LOCK | keys::BUCKET | keys::MAILBOX | keys::NOTICE | keys::WORKFLOW, _) => {}
            (kind, _) => {
                return Err(Error::Damaged(format!("nothing wakes a record of the kind `{kind}`")));
            }
        }
        Ok(Handled::Done)
    }

    async fn is_due<T: Document>(&self, key: &Key) -> Result<bool> {
        let due = self.records.peek::<T>(key).await?.and_then(|record| record.due());
        Ok(due.is_some_and(|due| due <= self.records.now()))
    }

    /// Passes a wake-up on to the lane where its work may be done.
    async fn forward(&self, key: &Key, tenant: Tenant, lane: Lane) -> Result<()> {
        let now = self.records.now();
        let message = WakeUp { key: key.clone(), due: now, tenant }.on(lane, now)?;
        Ok(self.records.queue.send(vec![message]).await?)
    }

    async fn wake_entry(&self, key: &Key, lane: Lane, deadline: Deadline) -> Result<Handled> {
        // Only its own message has the payload that a brief entry's run needs.
        let entry = self.records.peek::<Entry>(key).await?.filter(|entry| !entry.is_brief);
        let Some(entry) = entry else { return Ok(Handled::Done) };
        let lease = entry.run.as_ref().and_then(|run| run.lease.as_ref());
        let work = match entry.due_work() {
            _ if lease.is_some_and(|lease| self.records.is_dead(lease)) => DueWork::Run,
            Some((work, due)) if due <= self.records.now() => work,
            _ => return Ok(Handled::Done),
        };
        if matches!(work, DueWork::CleanUp) {
            self.records.retrying(|| self.lifecycle.clean_up(key)).await?;
            return Ok(Handled::Done);
        }
        if let tenant @ Tenant::Receiver(_) = entry.tenant()
            && lane != Lane::Calls
        {
            return self.forward(key, tenant, Lane::Calls).await.map(|()| Handled::Done);
        }
        // A run would only be parked again at once by a host that has no time for its call.
        if work == DueWork::Run && deadline.0.is_some() {
            let longest = self.records.file(&entry.origin.file).await?.longest_call;
            if !deadline.allows(longest, self.records.now()) {
                return Ok(Handled::Later(Duration::from_secs(2)));
            }
        }
        // Another try at an event calls out, as a step does, so it needs room too.
        let weight = run_weight(&entry, &self.records.file(&entry.origin.file).await?.workflow);
        let Some(permit) = self.memory.runs.reserve(&entry.origin.workflow, weight).await else {
            let late = entry.due().map_or(Duration::ZERO, |due| until(self.records.now(), due));
            return Ok(retry_later(late, self.records.draw()));
        };
        match work {
            DueWork::RetryEvent => self.batches.retry_event(key).await,
            _ => self.runner.attend((key, &entry.origin.workflow_id), Some(permit), deadline).await,
        }
    }

    async fn wake_timer(&self, key: &Key, lane: Lane, deadline: Deadline) -> Result<()> {
        let Some(found) = self.records.store.get(key).await? else { return Ok(()) };
        let is_due = |timer: &Timer| match &timer.lease {
            Some(lease) => self.records.is_dead(lease),
            None => timer.due.is_some_and(|due| due <= self.records.now()),
        };
        let Some(timer) = self.records.open(Some(&found))?.filter(is_due) else { return Ok(()) };
        let current = self.records.workflow_if(&timer.workflow, |it| timer.is_current(key, it));
        let Some(record) = current.await? else { return self.records.delete([key.clone()]).await };
        let stored = (key, found.revision);
        match timer.purpose {
            Purpose::Schedule
                if lane == Lane::Time && self.scheduler.calls_out(&record, &timer).await? =>
            {
                self.forward(key, timer.tenant(), Lane::Work).await
            }
            Purpose::Schedule => self.scheduler.fire(&record, stored, timer, deadline).await,
            // Boxed, so that a check's state does not swell the task of every message.
            Purpose::Poll => Box::pin(self.poller.check(&record, stored, timer, deadline)).await,
            Purpose::Silence => self.stats.check_silence(&record, &timer.trigger).await,
        }
    }
}

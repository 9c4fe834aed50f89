//! Handles a wake-up by reading its record again.
//!
//! Invariant: the record decides, never the message. A stale wake-up does nothing, an early one
//! waits, and one that is lost or doubled costs only time.

use std::time::Duration;

use jiff::Timestamp;
use tripline_ports::{Key, Revision};
use tripline_records::{Deadline, Document, Error, Handled, Result, keys};
use tripline_rules::{Bucket, DueWork, Entry, Lock, Notice, WorkflowRecord, until};

use super::Worker;
use crate::mailbox::Mailbox;
use crate::memory::retry_later;
use crate::timers::{Purpose, Timer};

/// Queues count whole seconds, so less than this is waited out in the handler.
const LONGEST_NAP: Duration = Duration::from_millis(1500);

impl Worker {
    pub(super) async fn wake(
        &self,
        key: &Key,
        due: Timestamp,
        deadline: Deadline,
    ) -> Result<Handled> {
        let early = until(due, self.records.now());
        if early > LONGEST_NAP {
            return Ok(Handled::Later(early - Duration::from_secs(1)));
        }
        while self.records.now() < due {
            self.records.clock.sleep(until(due, self.records.now())).await;
        }
        match keys::parts(key) {
            (keys::ENTRY, _) => self.wake_entry(key, deadline).await,
            (keys::TIMER, _) => self.wake_timer(key, deadline).await,
            (keys::LOCK, id) if self.is_due::<Lock>(key).await? => {
                self.lifecycle.wake_lock(id).await
            }
            (keys::BUCKET, _) if self.is_due::<Bucket>(key).await? => self.buckets.wake(key).await,
            (keys::MAILBOX, id) if self.is_due::<Mailbox>(key).await? => {
                self.mailboxes.wake(id, deadline).await
            }
            (keys::NOTICE, _) if self.is_due::<Notice>(key).await? => {
                self.announcer.send(key).await
            }
            (keys::WORKFLOW, _) if self.is_due::<WorkflowRecord>(key).await? => {
                if !Box::pin(self.lifecycle.review_locks(&key.sort, deadline)).await? {
                    return Ok(Handled::Later(Duration::ZERO));
                }
                self.changes.wake(&key.sort).await
            }
            (keys::DELETED, _) => Box::pin(self.tombstones.wake(&key.sort, deadline)).await,
            (keys::SUBSCRIPTION, _) => Box::pin(self.monitor.wake(&key.sort)).await,
            (keys::TEAM, _) => {
                Box::pin(self.changes.review_triggers()).await.map(|()| Handled::Done)
            }
            (keys::AGENT, _) => {
                Box::pin(self.lifecycle.offer_agent(&key.sort)).await.map(|()| Handled::Done)
            }
            (keys::LOCK | keys::BUCKET | keys::MAILBOX | keys::NOTICE | keys::WORKFLOW, _) => {
                Ok(Handled::Done)
            }
            (kind, _) => {
                Err(Error::Damaged(format!("nothing wakes a record of the kind `{kind}`")))
            }
        }
    }

    async fn is_due<T: Document>(&self, key: &Key) -> Result<bool> {
        let due = self.records.peek::<T>(key).await?.and_then(|record| record.due());
        Ok(due.is_some_and(|due| due <= self.records.now()))
    }

    async fn wake_entry(&self, key: &Key, deadline: Deadline) -> Result<Handled> {
        let Some(entry) = self.records.peek::<Entry>(key).await? else { return Ok(Handled::Done) };
        let lease = entry.run.as_ref().and_then(|run| run.lease.as_ref());
        let due_work = if lease.is_some_and(|lease| self.records.is_dead(lease)) {
            Some(DueWork::Run)
        } else {
            entry
                .due_work()
                .filter(|(_, due)| *due <= self.records.now())
                .map(|(due_work, _)| due_work)
        };
        let late = || entry.due().map_or(Duration::ZERO, |due| until(self.records.now(), due));
        match due_work {
            Some(DueWork::Run) => match self.runner.memory.reserve(entry.weight()).await {
                Some(permit) => self.runner.attend(key, Some(permit), deadline).await,
                None => Ok(retry_later(late(), self.records.draw())),
            },
            // It calls out, as a step does.
            Some(DueWork::RetryEvent) => match self.runner.memory.reserve(entry.weight()).await {
                Some(_permit) => self.batches.retry_event(key).await,
                None => Ok(retry_later(late(), self.records.draw())),
            },
            Some(DueWork::CleanUp) => self.lifecycle.clean_up(key).await,
            None => Ok(Handled::Done),
        }
    }

    async fn wake_timer(&self, key: &Key, deadline: Deadline) -> Result<Handled> {
        let found = self.records.store.get(key).await?;
        let timer = self.records.open::<Timer>(found.as_ref())?;
        let is_due = |timer: &Timer| match &timer.lease {
            Some(lease) => self.records.is_dead(lease),
            None => timer.due.is_some_and(|due| due <= self.records.now()),
        };
        match timer.filter(is_due).zip(found) {
            Some((timer, found)) => self.on_timer(key, timer, found.revision, deadline).await,
            None => Ok(Handled::Done),
        }
    }

    async fn on_timer(
        &self,
        key: &Key,
        timer: Timer,
        revision: Revision,
        deadline: Deadline,
    ) -> Result<Handled> {
        let record =
            self.records.workflow_if(&timer.workflow, |it| timer.is_current(key, it)).await?;
        let handled = match (record, timer.purpose) {
            (Some(record), Purpose::Schedule) => {
                self.scheduler.fire(&record, (key, revision), timer, deadline).await
            }
            (Some(record), Purpose::Poll) => {
                // Boxed, so that a check's state does not swell the task of every message.
                Box::pin(self.poller.check(&record, (key, revision), timer, deadline)).await
            }
            (Some(record), Purpose::Silence) => {
                self.stats.check_silence(&record, &timer.trigger).await
            }
            (None, _) => self.records.delete([key.clone()]).await,
        };
        handled.map(|()| Handled::Done)
    }
}

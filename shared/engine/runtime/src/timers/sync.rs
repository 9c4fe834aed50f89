//! Keeps one timer record for each schedule, poll and `expect` that is listening.
//!
//! Invariant: a timer's key holds its trigger's epoch, so a timer is only ever created or deleted,
//! and a slow writer cannot undo a newer change. One of a past epoch deletes itself when it is due.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tripline_ports::Key;
use tripline_records::{Document, Error, Result, Tenant, keys, watching_place};
use tripline_rules::{Check, Lease, Listener, QuietListing, WorkflowRecord, after, until};
use tripline_schedule::Schedule;
use tripline_workflow::Trigger;

use super::Timers;

const WRITTEN_AT_ONCE: usize = 50;
/// Linux dates files by a clock that may be a tick, of up to 10 ms, behind.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    #[default]
    Schedule,
    Poll,
    Silence,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Timer {
    pub workflow: String,
    pub trigger: String,
    pub purpose: Purpose,
    pub epoch: u64,
    /// Absent once a schedule has ended.
    pub due: Option<Timestamp>,
    /// A schedule's oldest unfired time, without jitter.
    pub next: Option<Timestamp>,
    /// Set from when a silence is reported until events return.
    pub silent_since: Option<Timestamp>,
    /// Held by whoever is checking a poll's source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<Lease>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<Box<Check>>,
    /// Left by a poll's last check. Taking the lease removes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quiet: Option<QuietListing>,
}

type ByKey = BTreeMap<Key, Timer>;

impl Document for Timer {
    fn due(&self) -> Option<Timestamp> {
        self.due
    }

    fn wants_wake_up(&self) -> bool {
        self.lease.is_none()
    }

    fn tenant(&self) -> Tenant {
        Tenant::Workflow(self.workflow.clone())
    }
}

pub fn timer_key(workflow_id: &str, trigger: &str, epoch: u64, purpose: Purpose) -> Key {
    let purpose = match purpose {
        Purpose::Schedule => "schedule",
        Purpose::Poll => "poll",
        Purpose::Silence => "silence",
    };
    Key::new(keys::timers(workflow_id), format!("{trigger}#{epoch}#{purpose}"))
}

impl Timer {
    /// Spreads the jitter of triggers that share a schedule.
    pub(crate) fn seed(&self) -> String {
        format!("{}/{}", self.workflow, self.trigger)
    }

    pub(crate) fn set(&mut self, schedule: &Schedule, next: Option<Timestamp>) {
        self.next = next;
        self.due = next.map(|next| schedule.fire_at(next, &self.seed()));
    }

    /// The timer as due `now`, unless it is due already or its check is under way.
    pub(crate) fn hurried(self, now: Timestamp) -> Option<Self> {
        let is_waiting = self.lease.is_none() && self.due.is_none_or(|due| now < due);
        is_waiting.then_some(Self { due: Some(now), ..self })
    }

    pub(crate) fn is_current(&self, key: &Key, record: &WorkflowRecord) -> bool {
        record.listeners.get(&self.trigger).is_some_and(|listener| {
            listener.listens(record.paused)
                && *key == timer_key(&record.id, &self.trigger, listener.epoch, self.purpose)
        })
    }
}

/// `vars` are the workflow's.
pub fn schedule_of(
    listener: &Listener,
    trigger: &Trigger,
    vars: &Value,
) -> Result<Option<Schedule>> {
    let (Some(spec), Some(timing)) = (Listener::spec(trigger), &listener.timing) else {
        return Ok(None);
    };
    // The var is checked when it is set and at each publish, so only a race can leave it unusable.
    let dated = spec.var().and_then(|name| {
        spec.with_var(&vars[name])
            .inspect_err(|error| tracing::warn!(%error, "no day is excepted"))
            .ok()
    });
    let unreadable =
        |error| Error::Damaged(format!("a published schedule no longer reads: {error}"));
    timing.schedule(dated.as_ref().unwrap_or(spec)).map(Some).map_err(unreadable)
}

impl Timers {
    pub async fn of(&self, record: &WorkflowRecord) -> Result<ByKey> {
        Ok(BTreeMap::from_iter(self.records.peek_all(&keys::timers(&record.id), usize::MAX).await?))
    }

    async fn wanted_timers(&self, record: &WorkflowRecord) -> Result<ByKey> {
        let mut wanted = BTreeMap::new();
        for name in record.listeners.keys() {
            let Some((listener, live)) =
                record.listener(name).filter(|(l, _)| l.listens(record.paused))
            else {
                continue;
            };
            let timer = |purpose, due| Timer {
                workflow: record.name.clone(),
                trigger: name.clone(),
                purpose,
                epoch: listener.epoch,
                due,
                ..Timer::default()
            };
            let mut want = |timer: Timer| {
                wanted.insert(timer_key(&record.id, name, timer.epoch, timer.purpose), timer);
            };
            if let Some(expect) = listener.expect() {
                want(timer(Purpose::Silence, Some(after(listener.since, expect))));
            }
            let file = self.records.file(&live.file).await?;
            if listener.poll_ms.is_some() {
                want(timer(Purpose::Poll, Some(listener.since)));
            } else if let Some(schedule) =
                schedule_of(listener, file.trigger(name)?, &self.records.vars_of(&file).await?)?
            {
                let mut timer = timer(Purpose::Schedule, None);
                timer.set(&schedule, schedule.next(listener.since));
                want(timer);
            }
        }
        Ok(wanted)
    }

    /// Each schedule whose `except` is this var: its workflow, and its name there.
    pub async fn excepting(&self, var: &str) -> Result<Vec<(WorkflowRecord, String)>> {
        let mut found = Vec::new();
        for record in self.records.all::<WorkflowRecord>(keys::WORKFLOW).await? {
            let reads_it =
                |it: &Listener| it.timing.as_ref().is_some_and(|it| it.var.as_deref() == Some(var));
            let names = record
                .listeners
                .keys()
                .filter(|name| record.listener(name).is_some_and(|(it, _)| reads_it(it)));
            found.extend(names.map(|name| (record.clone(), name.clone())));
        }
        Ok(found)
    }

    /// Sets a schedule's timer again, after its var has changed.
    pub async fn retime(&self, record: &WorkflowRecord, name: &str) -> Result<()> {
        let Some((listener, live)) = record.listener(name) else { return Ok(()) };
        let file = self.records.file(&live.file).await?;
        let vars = self.records.vars_of(&file).await?;
        let Some(schedule) = schedule_of(listener, file.trigger(name)?, &vars)? else {
            return Ok(());
        };
        let set = |timer: &mut Timer| {
            let now = self.records.now();
            timer.set(&schedule, schedule.next(timer.next.map_or(now, |next| next.min(now))));
            true
        };
        self.records
            .edit(&timer_key(&record.id, name, listener.epoch, Purpose::Schedule), set)
            .await
            .map(drop)
    }

    /// Makes the timer records match the workflow's, and notes that they do.
    pub(crate) async fn sync(&self, record: &WorkflowRecord) -> Result<()> {
        if record.sync_timers_at.is_none() {
            return Ok(());
        }
        let wanted = self.wanted_timers(record).await?;
        self.records.retrying(|| self.write_timers(record, &wanted)).await?;
        let mark = |stored: &mut WorkflowRecord| {
            (&stored.id, stored.epoch) == (&record.id, record.epoch)
                && stored.sync_timers_at.take() == record.sync_timers_at
        };
        self.records.edit(&keys::workflow(&record.name), mark).await.map(drop)
    }

    async fn write_timers(&self, record: &WorkflowRecord, wanted: &ByKey) -> Result<()> {
        let existing = self.of(record).await?;
        let is_stale = |(key, timer): &(&Key, &Timer)| {
            timer.epoch <= record.epoch && !wanted.contains_key(key)
        };
        let missing = wanted.keys().filter(|key| !existing.contains_key(key));
        let changed: Vec<_> =
            existing.iter().filter(is_stale).map(|(key, _)| key).chain(missing).collect();
        for batch in changed.chunks(WRITTEN_AT_ONCE) {
            let mut txn = self.records.txn();
            for &key in batch {
                match wanted.get(key) {
                    Some(timer) => txn.put(key, timer)?,
                    None => txn.delete(key.clone()),
                }
            }
            txn.commit().await?;
        }
        Ok(())
    }

    /// The change is committed, so this cannot fail it: the record's due time finishes the job.
    /// Returns warnings.
    pub async fn take_effect(&self, record: &WorkflowRecord) -> Vec<String> {
        let changed_at = self.records.now();
        if let Err(error) = self.sync(record).await {
            tracing::warn!(%error, workflow = record.name, "its timers will be set a little later");
        }
        self.records.outlast_caches(changed_at).await;
        self.outlast_file_clock(record).await;
        self.await_first_checks(record).await
    }

    /// Returns once no new file can be dated before the workflow's triggers began to listen.
    async fn outlast_file_clock(&self, record: &WorkflowRecord) {
        if watching_place(record).is_some() {
            let left = until(after(record.updated_at, FILE_CLOCK_LAG), self.records.now());
            self.records.clock.sleep(left).await;
        }
    }
}

//! Counts and logs what has been committed.
//!
//! Counts gather in memory and are written for a whole batch, outside the events' transactions, so
//! no record is written by every event. A crash loses the counts of its last moments, never work.

use std::collections::BTreeMap;

use futures::future::{join, join_all};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tripline_ports::Change;
use tripline_records::{Cache, Document, Error, Result, Txn, keys};
use tripline_rules::{Entry, EventId, Origin, Outcome, USAGE_SHARDS};
use utoipa::ToSchema;

use super::Statistics;
use super::hours::Hours;

const WRITTEN_AT_ONCE: usize = 100;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stats {
    pub runs: u64,
    pub last_event: Option<LastEvent>,
    #[serde(default)]
    pub hours: Hours,
}

impl Stats {
    pub(super) fn add(&mut self, other: Self) {
        self.runs += other.runs;
        self.hours.add(other.hours);
        let events = [self.last_event.take(), other.last_event].into_iter().flatten();
        self.last_event = events.max_by_key(|event| event.at);
    }
}

impl Document for Stats {}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct TriggerRef {
    workflow_id: String,
    workflow: String,
    trigger: String,
}

impl From<&Origin> for TriggerRef {
    fn from(origin: &Origin) -> Self {
        let Origin { workflow_id, workflow, trigger, .. } = origin;
        Self {
            workflow_id: workflow_id.clone(),
            workflow: workflow.clone(),
            trigger: trigger.clone(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Tallies {
    triggers: Mutex<BTreeMap<TriggerRef, Stats>>,
    /// Runs by month, while the plan has no limit.
    usage: Mutex<BTreeMap<String, u64>>,
    /// The triggers whose counts are known to be spread over many records.
    pub(super) spread: Cache<()>,
    /// Held through a flush, so that a second one returns only when the first has been written.
    flushing: tokio::sync::Mutex<()>,
}

impl Tallies {
    fn add(&self, trigger: TriggerRef, stats: Stats) {
        self.triggers.lock().entry(trigger).or_default().add(stats);
    }

    fn add_usage(&self, month: String, runs: u64) {
        *self.usage.lock().entry(month).or_default() += runs;
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LastEvent {
    pub id: String,
    pub at: Timestamp,
    pub outcome: Outcome,
    pub run: Option<String>,
}

impl Statistics {
    pub fn note_event(&self, txn: &mut Txn<'_>, entry: &Entry) {
        let Some(event) = &entry.event else { return };
        let (source, tallies) = (TriggerRef::from(&entry.origin), self.tallies.clone());
        // A plain event's one log line is its run's.
        let is_plain = event.outcome == Outcome::Started;
        if !is_plain || tracing::enabled!(target: "tripline::event", tracing::Level::DEBUG) {
            let (source, id, reason) = (source.clone(), event.id.to_string(), event.reason.clone());
            let (outcome, run) =
                (event.outcome.as_str(), entry.run_of_event().map(ToString::to_string));
            txn.on_commit(move |_| {
                let (workflow, trigger) = (&*source.workflow, &*source.trigger);
                let (event, reason, run) = (&*id, &*reason, run.as_deref());
                if is_plain {
                    tracing::debug!(target: "tripline::event", workflow, trigger, event, outcome, reason, run);
                } else {
                    tracing::info!(target: "tripline::event", workflow, trigger, event, outcome, reason, run);
                }
            });
        }
        let last_event = last_event(entry).filter(|_| !entry.origin.by_hand());
        let hours = Hours::of(event, earlier_outcome(txn, &event.id));
        txn.on_commit(move |_| tallies.add(source, Stats { runs: 0, last_event, hours }));
    }

    pub(crate) fn note_duplicate(&self, txn: &mut Txn<'_>, first: &Entry) {
        let (source, Some(first)) = (TriggerRef::from(&first.origin), last_event(first)) else {
            return;
        };
        txn.on_commit(move |_| {
            let (workflow, trigger) = (&*source.workflow, &*source.trigger);
            let (event, run, reason) = (&*first.id, first.run.as_deref(), "It has come before.");
            tracing::info!(target: "tripline::event", workflow, trigger, event, outcome = "duplicate", reason, run);
        });
    }

    pub(crate) fn note_run(&self, txn: &mut Txn<'_>, origin: &Origin) {
        let source = TriggerRef::from(origin);
        let tallies = self.tallies.clone();
        txn.on_commit(move |_| tallies.add(source, Stats { runs: 1, ..Stats::default() }));
    }

    pub(crate) fn note_usage(&self, txn: &mut Txn<'_>, month: String) {
        let tallies = self.tallies.clone();
        txn.on_commit(move |_| tallies.add_usage(month, 1));
    }

    pub(crate) fn note_finish(&self, txn: &mut Txn<'_>, entry: &Entry) {
        let is_logged = tracing::enabled!(target: "tripline::run", tracing::Level::INFO);
        let Some(run) = entry.run.as_ref().filter(|_| is_logged) else { return };
        let (workflow, id, status) =
            (entry.origin.workflow.clone(), run.id.to_string(), run.status.as_str());
        let error = run.error.as_ref().map(|error| error.message.clone());
        txn.on_commit(move |_| {
            tracing::info!(target: "tripline::run", workflow = &*workflow, run = &*id, status, error = error.as_deref());
        });
    }

    /// Writes the counts gathered so far. What could not be written is kept for the next time.
    pub async fn flush(&self) -> Result<()> {
        let _flushing = self.tallies.flushing.lock().await;
        let (usage, triggers) = join(self.flush_usage(), self.flush_triggers()).await;
        usage.and(triggers)
    }

    async fn flush_usage(&self) -> Result<()> {
        let mut result = Ok(());
        let usage = std::mem::take(&mut *self.tallies.usage.lock());
        for (month, amount) in usage {
            let key = keys::usage(&month, self.records.draw() as usize % USAGE_SHARDS);
            if let Err(error) =
                self.records.store.write(vec![Change::Add { key, amount, cap: None }]).await
            {
                self.tallies.add_usage(month, amount);
                result = Err(error.into());
            }
        }
        result
    }

    async fn flush_triggers(&self) -> Result<()> {
        let mut result = Ok(());
        let triggers: Vec<_> =
            std::mem::take(&mut *self.tallies.triggers.lock()).into_iter().collect();
        for batch in triggers.chunks(WRITTEN_AT_ONCE) {
            let writing: Vec<_> =
                batch.iter().map(|(of, stats)| self.write_stats(of, stats)).collect();
            result = join_all(writing).await.into_iter().fold(result, Result::and);
        }
        result
    }

    async fn write_stats(&self, source: &TriggerRef, stats: &Stats) -> Result<()> {
        let TriggerRef { workflow_id, workflow, trigger } = source;
        let written = async {
            // Nothing would ever read or delete the counts of a deleted workflow's last runs.
            let record = self.records.workflow_if(workflow, |it| it.id == *workflow_id).await?;
            if record.is_some() {
                self.add_to(workflow_id, trigger, stats).await?;
            }
            Result::Ok(record)
        };
        let keep = |_: &Error| self.tallies.add(source.clone(), stats.clone());
        let Some(record) = written.await.inspect_err(keep)? else { return Ok(()) };
        self.review_silence(&record, trigger, false).await?;
        // Every busy workflow comes by here, in a process that may write.
        self.records.note_revision(workflow).await
    }
}

/// The outcome under which an event is counted already, if the transaction decides it again.
fn earlier_outcome(txn: &Txn<'_>, id: &EventId) -> Option<Outcome> {
    let places = [keys::claim(&id.0.claim()), keys::later_entry(&id.0)];
    let mut events = places.iter().filter_map(|key| txn.as_read::<Entry>(key)?.event);
    events.find(|event| event.id == *id).map(|event| event.outcome)
}

fn last_event(entry: &Entry) -> Option<LastEvent> {
    let event = entry.event.as_ref()?;
    let run = entry
        .run_of_event()
        .filter(|_| event.outcome != Outcome::Collected)
        .map(ToString::to_string);
    Some(LastEvent { id: event.id.to_string(), at: event.received_at, outcome: event.outcome, run })
}

//! A trigger's log: what happened to it that is not an event.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_ports::Key;
use tripline_records::{Cache, Document, Records, Result, Txn, keys};
use tripline_rules::{Level, RETENTION, WorkflowRecord, after, clip, stamp};
use utoipa::ToSchema;

/// Anyone can send a bad delivery, so each process logs one of a kind this often at most.
const REFUSAL_SPACING: Duration = Duration::from_secs(10);
/// Refusals that start alike are of a kind. What follows may vary with the sender's text.
const REFUSAL_KIND_BYTES: usize = 24;

impl Document for LogLine {
    fn expires(&self) -> Option<Timestamp> {
        Some(after(self.at, RETENTION))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LogLine {
    pub at: Timestamp,
    pub level: Level,
    pub message: String,
}

/// Writes triggers' logs.
#[derive(Clone)]
pub struct TriggerLog {
    pub(crate) records: Arc<Records>,
    /// When each kind of refusal was last logged.
    pub(crate) refusals: Arc<Cache<Timestamp>>,
}

impl TriggerLog {
    /// A line that cannot be written is not worth failing what it describes.
    pub async fn write(&self, record: &WorkflowRecord, trigger: &str, level: Level, message: &str) {
        let mut txn = self.records.txn();
        let written = async {
            self.write_in(&mut txn, record, trigger, level, message)?;
            txn.commit().await
        };
        if let Err(error) = written.await {
            tracing::warn!(%error, "a trigger's log could not be written");
        }
    }

    pub(crate) fn write_in(
        &self,
        txn: &mut Txn<'_>,
        record: &WorkflowRecord,
        trigger: &str,
        level: Level,
        message: &str,
    ) -> Result<()> {
        let line = LogLine { at: txn.now, level, message: clip(message, 1000) };
        let sort = stamp(line.at) + &self.records.nonce()[..6];
        txn.put(&Key::new(keys::trigger_log(&record.id, trigger), sort), &line)?;
        let (workflow, trigger) = (record.name.clone(), trigger.to_owned());
        txn.on_commit(move |_| {
            tracing::info!(target: "tripline::trigger", workflow = &*workflow, trigger = &*trigger, message = &*line.message);
        });
        Ok(())
    }

    /// Logs, sampled, that a delivery was refused. An address that does not exist has no log.
    pub async fn note_refusal(&self, workflow: &str, trigger: &str, message: &str) {
        let record = self.records.cached_workflow(workflow).await.ok().flatten();
        let Some(record) = record.filter(|record| record.listener(trigger).is_some()) else {
            return;
        };
        let kind = format!("{} {trigger} {}", record.id, clip(message, REFUSAL_KIND_BYTES));
        let now = self.records.now();
        if self.refusals.get(&kind).is_some_and(|at| now < after(at, REFUSAL_SPACING)) {
            return;
        }
        self.refusals.keep(&kind, now);
        self.write(&record, trigger, Level::Warn, &format!("Refused a delivery: {message}")).await;
    }
}

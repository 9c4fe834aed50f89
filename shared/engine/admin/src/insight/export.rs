//! Turns entries into recorded events, which need no store to be explained or simulated.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use tripline_records::{KeyedEntry, Result};
use tripline_rules::{Outcome, Run, RunId};
use tripline_workflow::{Provider, SourceKind, Trigger};

use super::Insight;
use crate::history::{MAX_EVENT_BYTES, bytes_of, fill};
use crate::wire::{EventFilter, Fingerprint, Page, Paging, Recorded, RunTrace, Trace};

/// The runs of buckets and checkpoints, which many events share. Absent while a bucket is open.
pub(super) type SharedRuns = BTreeMap<RunId, Option<RunTrace>>;

fn trace_of(run: &Run) -> RunTrace {
    let Run { status, started_at, finished_at, .. } = *run;
    RunTrace { status, started_at, finished_at, stopped_by: run.error.as_ref().map(|it| it.source) }
}

fn splits_deliveries(trigger: &Trigger) -> bool {
    let SourceKind::Webhook(webhook) = &trigger.source else { return true };
    let lists = |name| tripline_webhooks::preset(name).is_some_and(|preset| preset.has_list());
    trigger.items.is_some() || matches!(&webhook.provider, Provider::Preset(name) if lists(name))
}

impl Insight {
    /// Oldest first.
    pub async fn export(&self, filter: &EventFilter, paging: &Paging) -> Result<Page<Recorded>> {
        let search = self.history.event_search(filter).await?.oldest_first(self.records.now());
        let found = self.history.page(search, paging).await?;
        let runs = self.shared_runs(&found.items).await?;
        fill(&found, |keyed| self.exported(keyed, &runs)).await
    }

    async fn exported(&self, keyed: &KeyedEntry, runs: &SharedRuns) -> Result<Recorded> {
        let mut record = self.recorded(keyed, runs).await?;
        if bytes_of(&record)? > MAX_EVENT_BYTES {
            (record.payload, record.request) = (Value::Null, None);
            record.trace.omitted = vec!["payload".to_owned(), "request".to_owned()];
        }
        Ok(record)
    }

    pub(super) async fn shared_runs(&self, entries: &[KeyedEntry]) -> Result<SharedRuns> {
        let mut runs = SharedRuns::new();
        for keyed in entries {
            if let Some(id) = keyed.event()?.run.as_ref().filter(|id| !runs.contains_key(id)) {
                let run = self.records.txn().entry(&id.0).await?.and_then(|keyed| keyed.entry.run);
                runs.insert(id.clone(), run.as_ref().map(trace_of));
            }
        }
        Ok(runs)
    }

    pub(super) async fn recorded(&self, keyed: &KeyedEntry, runs: &SharedRuns) -> Result<Recorded> {
        let (entry, origin, event) = (&keyed.entry, &keyed.entry.origin, keyed.event()?);
        let file = self.records.file(&origin.file).await?;
        let trigger = file.trigger(&origin.trigger)?;
        let run = match &event.run {
            Some(id) => runs.get(id).copied().flatten(),
            None => entry.run.as_ref().map(trace_of),
        };
        let by_hand = match self.records.load_value(origin.supplied.as_ref()).await? {
            Value::Object(supplied) => Some(supplied),
            _ => None,
        };
        let bucket = event.run.as_ref().filter(|_| event.outcome == Outcome::Collected);
        let settings = Fingerprint::of(&file.workflow, (&origin.trigger, trigger), &Map::new());
        let trace = Trace {
            workflow_id: origin.workflow_id.clone(),
            version: Some(origin.version),
            accepted_at: Some(origin.created_at),
            claim: event.claim.as_ref().map(|claim| <[&str; 2]>::from(claim.split()).concat()),
            is_whole_body: by_hand.is_some() || !splits_deliveries(trigger),
            by_hand,
            bucket: bucket.map(ToString::to_string),
            run,
            settings: Some(settings),
            ..Trace::default()
        };
        let request = self.records.load_value(event.request.as_ref()).await?;
        let mut record = Recorded {
            id: event.id.to_string(),
            workflow: origin.workflow.clone(),
            trigger: origin.trigger.clone(),
            source_id: event.source_id.clone(),
            received_at: event.received_at,
            payload: self.records.load_value(Some(&event.payload)).await?,
            size: Some(event.size),
            request: Some(request).filter(|request| !request.is_null()),
            outcome: event.outcome,
            reason: event.reason.clone(),
            run: entry.run_of_event().filter(|_| run.is_some()).map(ToString::to_string),
            duplicates: self.records.duplicates_of(event).await?,
            trace,
        };
        if record.was_used() {
            record.trace.selected = trigger.select.as_ref().map(|selection| selection.paths());
            record.trace.enriched = trigger.enrich.keys().cloned().collect();
        }
        Ok(record)
    }
}

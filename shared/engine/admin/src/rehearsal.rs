//! Sets a workflow up for `tripline test`, and hands it events with no source in between.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tripline_ports::{Hit, Index, Range, Record};
use tripline_records::{
    DUE_SHARDS, EntryList, Error, File, LIST_SHARDS, Records, Result, due_partition, keys,
};
use tripline_rules::screening::body_as_read;
use tripline_rules::{
    Entry, EventId, HOST_OWNER, Live, Obstacle, Outcome, RunId, Status, WorkflowRecord,
};
use tripline_runtime::arrival::Target;
use tripline_runtime::intake::{Incoming, Intake};
use tripline_runtime::schedule::fire_payload;
use tripline_runtime::timers::Timers;
use tripline_workflow::SourceKind;

use crate::configuration::Configuration;
use crate::history::History;
use crate::wire::RunView;

/// What a source would have brought to a trigger.
pub struct StagedEvent<'a> {
    pub trigger: &'a str,
    pub body: Option<Value>,
    pub headers: &'a Map<String, Value>,
    pub query: &'a Map<String, Value>,
    /// The type that a webhook's provider would have found.
    pub kind: Option<&'a str>,
    /// With any, it is a run by hand.
    pub inputs: Option<&'a Map<String, Value>>,
}

#[derive(Clone)]
pub struct Rehearsal {
    pub(crate) records: Arc<Records>,
    pub(crate) timers: Timers,
    pub(crate) intake: Intake,
    pub(crate) history: History,
    pub(crate) configuration: Configuration,
}

impl Rehearsal {
    /// Takes from the entry of a finished run, or of an event, what would have it deleted.
    pub fn keep_for_good(record: &mut Record) {
        let is_entry = keys::parts(&record.key).0 == keys::ENTRY;
        if is_entry && Entry::decode(&record.body).is_ok_and(|it| it.retained_until().is_some()) {
            record.expires = None;
            record.places.retain(|(index, _)| *index != Index::Due);
        }
    }

    /// Makes a file live. Nothing is polled or subscribed to, and schedules fire only if it `keeps_time`.
    pub async fn install(&self, source: &str, keeps_time: bool) -> Result<()> {
        let file = Arc::new(File::parse(source.into(), self.records.catalogue())?);
        let (workflow, mut txn) = (&file.workflow, self.records.txn());
        let vars = self.records.vars_of(&file).await?;
        if let Some(name) = workflow.vars.iter().find(|name| vars.get(name).is_none()) {
            return Err(Error::invalid(format!("the var `{name}` is not set; add it to `vars`")));
        }
        for (_, trigger) in workflow.listeners() {
            if let SourceKind::Schedule(spec) = &trigger.source
                && let Some(name) = spec.var()
            {
                spec.with_var(&vars[name]).map_err(|why| Error::invalid(why.to_string()))?;
            }
        }
        if workflow.has_links() {
            self.configuration.make_link_key().await?;
        }
        let before =
            WorkflowRecord::new(&workflow.name, self.records.nonce()[..10].to_owned(), txn.now);
        let (mut record, live) = (before.clone(), Live { version: 1, file: file.hash.clone() });
        // As an earlier version, since a schedule that has ended is no mistake here.
        record.latest = 1;
        record
            .go_live(workflow, live, (HOST_OWNER, Some("UTC")), Duration::ZERO, txn.now)
            .map_err(Error::Invalid)?;
        for listener in record.listeners.values_mut() {
            let is_polled = listener.poll_ms.take().is_some();
            listener.timing.take_if(|_| is_polled || !keeps_time);
            (listener.expect_ms, listener.agent, listener.subscribes) = (None, None, false);
        }
        record.conclude(&before, txn.now);
        self.records.store_file(&mut txn, &file).await?;
        txn.put(&keys::workflow(&record.name), &record)?;
        txn.commit().await?;
        self.records.forget_workflow(&record.name);
        self.timers.take_effect(&record).await;
        Ok(())
    }

    /// Returns the ids of the delivery's items. One that turns out to be a duplicate gets no record.
    pub async fn deliver(&self, workflow: &str, event: StagedEvent<'_>) -> Result<Vec<EventId>> {
        let record = self.records.existing_workflow(workflow).await?;
        let unknown = || {
            Error::invalid(format!("`{workflow}` has no trigger or checkpoint `{}`", event.trigger))
        };
        let (listener, live) = record.listener(event.trigger).ok_or_else(unknown)?;
        if listener.disabled {
            return Err(Error::invalid(format!("`{}` has `enabled: false`", event.trigger)));
        }
        let mut target = Target::live(&self.records, &record, live, event.trigger).await?;
        let (file, now) = (target.file.clone(), target.origin.created_at);
        let trigger = file.trigger(event.trigger)?;
        let body = match (event.body, &trigger.source) {
            (Some(body), _) => body.to_string(),
            (None, SourceKind::Schedule(_)) => fire_payload(now, now),
            (None, _) => "{}".to_owned(),
        };
        if event.inputs.is_some() || matches!(trigger.source, SourceKind::Manual) {
            target.start_by_hand(HOST_OWNER, event.inputs.cloned().unwrap_or_default(), &body)?;
        }
        let lower_case =
            |(name, value): (&String, &Value)| (name.to_ascii_lowercase(), value.clone());
        let (headers, mut unwanted) = (Map::from_iter(event.headers.iter().map(lower_case)), None);
        let id = headers.get("idempotency-key").and_then(Value::as_str);
        if let SourceKind::Webhook(webhook) = &trigger.source {
            let mut request = json!({"method": "POST", "headers": headers, "query": event.query});
            body_as_read(trigger, &body).into_iter().for_each(|read| request["body"] = read);
            target.request = Some(request.to_string().into());
            unwanted = event.kind.filter(|kind| {
                !webhook.types.is_empty() && !webhook.types.iter().any(|it| it == kind)
            });
        }
        let reason = || "Its type is not among the trigger's `types`.".to_owned();
        let obstacle =
            |_: &_| unwanted.map(|_| Obstacle { outcome: Outcome::Filtered, reason: reason() });
        let name = &self.records.nonce();
        let incoming = Incoming {
            name,
            id,
            body: body.into(),
            obstacle: Some(&obstacle),
            ..Incoming::default()
        };
        let arrival = target.arrival(&self.records).await?;
        let items = arrival.split(&incoming)?;
        let ids = items.iter().map(|item| item.id.clone()).collect();
        self.intake.dispatch(&arrival, items).await.map(|()| ids)
    }

    /// Whether a run is unfinished, an event is to be tried again, or a bucket is open.
    pub async fn has_work(&self) -> Result<bool> {
        let store = &self.records.store;
        for shard in 0..DUE_SHARDS {
            for Hit { key, .. } in store
                .query_index(Index::Due, &Range::first(due_partition(shard), usize::MAX))
                .await?
            {
                let is_work = match keys::parts(&key).0 {
                    keys::ENTRY => self
                        .records
                        .peek::<Entry>(&key)
                        .await?
                        .is_some_and(|it| it.retained_until().is_none()),
                    kind => [keys::BUCKET, keys::MAILBOX, keys::LOCK].contains(&kind),
                };
                if is_work {
                    return Ok(true);
                }
            }
        }
        for status in [Status::Queued, Status::Running] {
            if !self.records.all_in_state(status.as_str()).await?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub async fn outcome_of(&self, event: &EventId) -> Result<&'static str> {
        let event = self.records.txn().entry(&event.0).await?.and_then(|keyed| keyed.entry.event);
        Ok(event.map_or("duplicate", |event| event.outcome.as_str()))
    }

    /// Oldest first.
    pub async fn runs_of(&self, workflow: &str) -> Result<Vec<RunView>> {
        let list = EntryList::Runs.name(Some(workflow));
        let ranges = Vec::from_iter(
            (0..LIST_SHARDS).map(|shard| Range::first(format!("{list}#{shard}"), usize::MAX)),
        );
        let mut entries = Vec::new();
        for Hit { key, .. } in self.records.query_all(Index::Workflow, &ranges).await? {
            entries.extend(self.records.txn().entry_at(&key).await?);
        }
        entries.sort_by_cached_key(|keyed| keyed.entry.arrival_order());
        let mut runs = Vec::new();
        for keyed in &entries {
            runs.push(self.history.whole_run(keyed).await?);
        }
        Ok(runs)
    }

    /// The step whose task a run has given to its agent.
    pub async fn step_on_agent(&self, run: &str) -> Result<Option<String>> {
        let Some(id) = RunId::parse(run) else { return Ok(None) };
        let Some(keyed) = self.records.txn().entry(&id.0).await? else { return Ok(None) };
        let file = self.records.file(&keyed.entry.origin.file).await?;
        let mut steps = keyed.run()?.pending_steps().filter_map(|it| file.workflow.step(&it.name));
        Ok(steps.find(|step| step.uses_agent()).map(|step| step.name.clone()))
    }
}

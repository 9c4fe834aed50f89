//! Shows one run or one event.

use jiff::Timestamp;
use serde_json::Value;
use tripline_records::{Error, KeyedEntry, Result, Txn};
use tripline_rules::{
    Entry, EntryId, EventId, Outcome, Run, RunId, Status, StepRecord, StepStatus,
};

use super::History;
use super::large::{Field, MAX_ANSWER_BYTES, MAX_EVENT_BYTES, bytes_of};
use crate::wire::{EventView, RunView, StepView};

/// How much of a run is shown.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub events: usize,
    pub bytes: usize,
}

fn output_of(step: Option<&StepRecord>) -> Field<'_> {
    let json = step.and_then(|step| step.output.as_ref());
    Field { json, bytes: step.map_or(0, |step| step.output_bytes) }
}

/// The value, or else null and the field's name in `omitted`.
fn shown(value: Option<Option<Value>>, name: &str, omitted: &mut Vec<String>) -> Value {
    value.flatten().unwrap_or_else(|| {
        omitted.push(name.to_owned());
        Value::Null
    })
}

/// The entry with this id, if it is still listed and `has` the run or the event that was asked for.
async fn listed(
    txn: &mut Txn<'_>,
    kind: &str,
    id: Option<EntryId>,
    has: fn(&Entry) -> bool,
) -> Result<KeyedEntry> {
    let missing = || Error::NotFound(format!("there is no such {kind}; they are kept for 30 days"));
    let keyed = txn.whole_entry(&id.ok_or_else(missing)?).await?;
    keyed.filter(|it| has(&it.entry) && it.entry.is_listed(txn.now)).ok_or_else(missing)
}

pub(crate) async fn listed_run(txn: &mut Txn<'_>, id: &str) -> Result<KeyedEntry> {
    listed(txn, "run", RunId::parse(id).map(|id| id.0), |entry| entry.run.is_some()).await
}

pub(crate) async fn listed_event(txn: &mut Txn<'_>, id: &str) -> Result<KeyedEntry> {
    listed(txn, "event", EventId::parse(id).map(|id| id.0), |entry| entry.event.is_some()).await
}

impl History {
    pub async fn run(&self, id: &str) -> Result<RunView> {
        self.whole_run(&listed_run(&mut self.records.txn(), id).await?).await
    }

    pub(crate) async fn whole_run(&self, keyed: &KeyedEntry) -> Result<RunView> {
        self.run_view(keyed, Extent { events: usize::MAX, bytes: MAX_ANSWER_BYTES }).await
    }

    pub async fn event(&self, id: &str) -> Result<EventView> {
        self.event_view(&listed_event(&mut self.records.txn(), id).await?).await
    }

    async fn next_try_at(&self, run: &Run) -> Result<Option<Timestamp>> {
        let gate = match run.waiting.first() {
            Some(waiting) => self.gates.cached(&waiting.gate).await?,
            None => None,
        };
        let probe_at = gate.and_then(|gate| gate.next_probe(self.records.now()));
        let is_listed = run.waiting.iter().any(|waiting| !waiting.is_backing_off);
        let own = run.wake_at.filter(|_| run.waits_to_call() && !is_listed);
        Ok(own.max(probe_at))
    }

    pub(super) async fn run_view(&self, keyed: &KeyedEntry, extent: Extent) -> Result<RunView> {
        let (origin, mut run) = (keyed.entry.origin.clone(), keyed.run()?.clone());
        self.records.read_step_pages(&mut run).await?;
        let events = match &keyed.entry.event {
            Some(event) => vec![event.id.to_string()],
            None => {
                let items = self.records.collected(&run.id, extent.events).await?;
                items.iter().map(|item| item.event.to_string()).collect()
            }
        };
        let step_view = |step: &StepRecord| {
            let was_cut_short =
                (matches!(run.status, Status::Cancelled | Status::Ended | Status::Succeeded)
                    || (run.status == Status::Failed && run.failure.is_some()))
                    && matches!(step.status, StepStatus::Running | StepStatus::Waiting);
            StepView {
                name: step.name.clone(),
                within: step.within.clone(),
                status: if was_cut_short { StepStatus::Cancelled } else { step.status },
                attempts: step.attempts,
                output: Value::Null,
                error: step.error.clone(),
                omitted: Vec::new(),
            }
        };
        let mut view = RunView {
            id: run.id.to_string(),
            workflow: origin.workflow,
            version: origin.version,
            trigger: origin.trigger,
            started_by: origin.started_by,
            status: run.status,
            waiting_for: run.waiting_for.clone(),
            next_try_at: self.next_try_at(&run).await?,
            agent: run.agent.clone(),
            created_at: origin.created_at,
            started_at: run.started_at,
            finished_at: run.finished_at,
            events,
            event_count: run.bucket.map_or(1, |bucket| bucket.items),
            inputs: serde_json::Map::new(),
            steps: run.steps.iter().map(step_view).collect(),
            output: Value::Null,
            output_of: run.final_step().map(|step| step.name.clone()),
            error: run.error.clone(),
            omitted: Vec::new(),
        };

        let mut fields =
            vec![Field { json: run.inputs.as_ref(), bytes: 0 }, output_of(run.final_step())];
        fields.extend(run.steps.iter().map(Some).map(output_of));
        let mut values =
            self.read_fitting(&fields, bytes_of(&view)?, extent.bytes).await?.into_iter();
        if let Value::Object(inputs) = shown(values.next(), "inputs", &mut view.omitted) {
            view.inputs = inputs;
        }
        view.output = shown(values.next(), "output", &mut view.omitted);
        for step in &mut view.steps {
            step.output = shown(values.next(), "output", &mut step.omitted);
        }
        Ok(view)
    }

    pub(crate) async fn event_view(&self, keyed: &KeyedEntry) -> Result<EventView> {
        let (origin, event) = (&keyed.entry.origin, keyed.event()?);
        let mut run = keyed.entry.run_of_event();
        // Closing a bucket writes none of its events, so its run's existence is what says so.
        if let Some(id) = run.filter(|_| event.outcome == Outcome::Collected)
            && self.records.txn().entry(&id.0).await?.is_none()
        {
            run = None;
        }
        let mut view = EventView {
            id: event.id.to_string(),
            workflow: origin.workflow.clone(),
            trigger: origin.trigger.clone(),
            source_id: event.source_id.clone(),
            received_at: event.received_at,
            payload: Value::Null,
            size: event.size,
            request: None,
            outcome: event.outcome,
            reason: event.reason.clone(),
            run: run.map(ToString::to_string),
            duplicates: self.records.duplicates_of(event).await?,
            omitted: Vec::new(),
        };
        let fields =
            [Some(&event.payload), event.request.as_ref()].map(|json| Field { json, bytes: 0 });
        let mut values =
            self.read_fitting(&fields, bytes_of(&view)?, MAX_EVENT_BYTES).await?.into_iter();
        view.payload = shown(values.next(), "payload", &mut view.omitted);
        let request = shown(values.next(), "request", &mut view.omitted);
        view.request = Some(request).filter(|request| !request.is_null());
        Ok(view)
    }
}

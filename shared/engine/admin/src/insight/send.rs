//! Takes in events that another stack exported, each at the trigger of the same name.
//!
//! Invariant: an event's receipt is made from the id that it had there, so sending it again is a
//! redelivery, whatever became of it.

use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::Value;
use tripline_records::{Error, INLINE_BYTES, Result};
use tripline_rules::screening::{Keys, MAX_SOURCE_ID_BYTES};
use tripline_rules::{
    Actor, ClaimId, EntryId, EventId, Item, Json, Live, Obstacle, Origin, Outcome, WorkflowRecord,
    clip, digest,
};
use tripline_runtime::arrival::{Arrival, Target};
use tripline_runtime::workflows::no_such_trigger;

use super::Insight;
use super::evidence::types_of;
use crate::triggers::check_listening;
use crate::wire::{Recorded, SendCounts, SendRequest};

const MAX_DEPTH: usize = 64;
/// Events whose order does not matter share their commits.
const SENT_AT_ONCE: usize = 32;

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn supplied(event: &Recorded) -> Option<String> {
    event.trace.by_hand.clone().map(|inputs| Value::Object(inputs).to_string())
}

/// The version on which the event's trigger listens, if the event may go in.
fn check<'r>(record: &'r WorkflowRecord, event: &Recorded) -> Result<&'r Live> {
    let (id, name) = (clip(&event.id, 64), clip(&event.trigger, 64));
    let missing = || no_such_trigger(&record.name, &name);
    let (listener, live) = record.listener(&event.trigger).ok_or_else(missing)?;
    check_listening(record, listener, &format!("`{name}` takes no events"))?;
    if event.id.is_empty() {
        return Err(Error::invalid("an event's `id` is empty"));
    }
    // A request holds the body one level down.
    if depth(&event.payload) > MAX_DEPTH || event.request.iter().any(|it| depth(it) > MAX_DEPTH + 1)
    {
        return Err(Error::invalid(format!("{id} is nested deeper than the limit of {MAX_DEPTH}")));
    }
    if supplied(event).is_some_and(|inputs| inputs.len() > INLINE_BYTES) {
        return Err(Error::TooLarge(format!("the inputs of {id} are over the limit of 32 KB")));
    }
    Ok(live)
}

fn item_of(arrival: &Arrival, event: &Recorded, payload: Arc<str>) -> Item {
    let Origin { workflow_id, trigger, .. } = &arrival.origin;
    let delivery = digest(&["sent", workflow_id, trigger, &event.id]);
    // The recorded size leaves out attachments, which do not count here either.
    let size = event.size.unwrap_or(payload.len());
    let mut item = arrival.splitter(&delivery, None).item(0, payload, size);
    // With no `id` to evaluate, it keeps the one that its sender or its source gave it.
    if let Some(source_id) = event.source_id.as_ref().filter(|_| arrival.trigger.id.is_none()) {
        let shown = clip(source_id, MAX_SOURCE_ID_BYTES);
        let distinct = event.trace.claim.as_ref().unwrap_or(&event.id);
        let claim = ClaimId::new(&shown, &[workflow_id, trigger, "sent", distinct]);
        item.id = EventId(EntryId::new(&claim, &item.receipt));
        (item.source_id, item.claim) = (Some(shown), Some(claim));
    }
    let types = types_of(arrival.trigger);
    let is_unwanted = |name: &str| !types.is_empty() && !types.iter().any(|it| it == name);
    if event.refused_type().is_some_and(is_unwanted) {
        item.obstacle = Some(Obstacle { outcome: Outcome::Filtered, reason: event.reason.clone() });
    }
    item
}

fn count(counts: &mut SendCounts, are_new: Vec<bool>) {
    for is_new in are_new {
        *(if is_new { &mut counts.accepted } else { &mut counts.known }) += 1;
    }
}

impl Insight {
    /// Checks every event before it queues the first.
    pub async fn send_events(
        &self,
        actor: &Actor,
        workflow: &str,
        request: &SendRequest,
    ) -> Result<SendCounts> {
        if request.events.len() > SendRequest::MAX_EVENTS {
            let limit = SendRequest::MAX_EVENTS;
            return Err(Error::TooLarge(format!("one call takes at most {limit} events")));
        }
        let record = self.records.existing_workflow(workflow).await?;
        let (mut checked, mut at_once) = (Vec::new(), SENT_AT_ONCE);
        for event in &request.events {
            let live = check(&record, event)?;
            let file = self.records.file(&live.file).await?;
            self.access.check_use(actor, &file.workflow).await?;
            if Keys::may_order(&file.workflow, &event.trigger) {
                at_once = 1;
            }
            checked.push((event, live));
        }
        let mut counts = SendCounts::default();
        for chunk in checked.chunks(at_once) {
            let mut targets = Vec::new();
            for (event, live) in chunk {
                targets.push(self.target_for(actor, &record, live, event).await?);
            }
            let (mut sending, mut claims) = (Vec::new(), Vec::new());
            for ((target, payload), (event, _)) in targets.iter().zip(chunk) {
                let arrival = target.arrival(&self.records).await?;
                let item = item_of(&arrival, event, payload.clone());
                // Of two events with one id, the first must be the one that counts.
                if claims.contains(&item.id.0.claim()) {
                    count(&mut counts, try_join_all(std::mem::take(&mut sending)).await?);
                }
                claims.push(item.id.0.claim());
                sending.push(self.send_event(arrival, item, event));
            }
            count(&mut counts, try_join_all(sending).await?);
        }
        Ok(counts)
    }

    /// With the event's payload.
    async fn target_for(
        &self,
        actor: &Actor,
        record: &WorkflowRecord,
        live: &Live,
        event: &Recorded,
    ) -> Result<(Target, Arc<str>)> {
        let mut target = Target::live(&self.records, record, live, &event.trigger).await?;
        target.origin.started_by = actor.started_by();
        target.origin.supplied = supplied(event).map(|inputs| Json::Inline(inputs.into()));
        let trigger = target.file.trigger(&event.trigger)?;
        let payload: Arc<str> = event.payload_with(|_| false).to_string().into();
        target.request = event.request_for(trigger, &payload).map(|it| it.to_string().into());
        Ok((target, payload))
    }

    /// Says whether the event is new.
    async fn send_event(&self, arrival: Arrival<'_>, item: Item, event: &Recorded) -> Result<bool> {
        let workflow_id = &arrival.origin.workflow_id;
        // The event's original id is looked up too, in case it was exported from this very stack.
        for id in [Some(item.id.clone()), EventId::parse(&event.id)].into_iter().flatten() {
            let found = self.records.txn().entry(&id.0).await?;
            if found.is_some_and(|keyed| keyed.entry.origin.workflow_id == *workflow_id) {
                return Ok(false);
            }
        }
        self.direct.submit(&arrival, vec![item]).await.map(|_| true)
    }
}

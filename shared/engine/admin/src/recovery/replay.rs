//! Queues an event again, for its trigger on the live version.
//!
//! A replay names the receipt whose decision it overturns, so of two at once only one counts.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tripline_records::{Error, KeyedEntry, Result};
use tripline_rules::{Actor, Item, Origin, Outcome, OverlapRule, Receipt};
use tripline_runtime::arrival::{Arrival, arrival};
use tripline_runtime::intake::Decision;
use tripline_workflow::SourceKind;

use super::Recovery;
use super::runs::Mode;
use crate::history::listed_event;

const PATIENCE: Duration = Duration::from_secs(3);

/// The items of one delivery to a checkpoint. A bulk replay holds them until it has them all,
/// since they must resume a run together.
pub(super) struct Delivery {
    origin: Origin,
    request: Option<Arc<str>>,
    received_at: Timestamp,
    items: Vec<Item>,
}

impl Recovery {
    pub async fn replay_event(&self, actor: &Actor, id: &str, force: bool) -> Result<Decision> {
        self.replay(actor, id, force, Mode::Single, None).await
    }

    pub(super) async fn replay(
        &self,
        actor: &Actor,
        id: &str,
        force: bool,
        mode: Mode,
        held: Option<&mut Option<Delivery>>,
    ) -> Result<Decision> {
        let keyed = listed_event(&mut self.records.txn(), id).await?;
        if let Some(run) = keyed.entry.run_of_event() {
            return Err(Error::conflict(format!(
                "the event already has a run, {run}, and never starts a second; retry that run instead"
            )));
        }
        // A sample is a run by hand, and may have been given to quite another draft.
        if keyed.entry.origin.by_hand() {
            self.check_use_of_live(actor, &keyed.entry.origin).await?;
        }
        match self.on_live_version(&keyed.entry.origin).await? {
            Some(origin) => self.requeue(&keyed, origin, force, mode, held).await,
            None if mode == Mode::DryRun => Ok(Decision::default()),
            None => self.records.retrying(|| self.mark_no_listener(id)).await,
        }
    }

    pub(super) async fn requeue(
        &self,
        keyed: &KeyedEntry,
        origin: Origin,
        force: bool,
        mode: Mode,
        held: Option<&mut Option<Delivery>>,
    ) -> Result<Decision> {
        let event = keyed.event()?;
        let file = self.records.file(&origin.file).await?;
        let origin = Origin { created_at: self.records.now(), ..origin };
        let request = self.records.load_optional(event.request.as_ref()).await?;
        let arrival = arrival(&self.records, &file, origin, request).await?;
        let delivery = self.records.nonce();
        let payload = self.records.load(&event.payload).await?;
        let mut item = arrival.splitter(&delivery, None).item(event.position, payload, event.size);
        // With no `id` to evaluate, it keeps the one that its sender or its source gave it.
        let was_polled =
            matches!(arrival.trigger.source, SourceKind::Poll(_)) && event.claim.is_some();
        if arrival.trigger.id.is_none() || arrival.origin.by_hand() || was_polled {
            (item.source_id, item.claim) = (event.source_id.clone(), event.claim.clone());
        }
        let receipt = Receipt::new(&delivery, 0);
        let item =
            Item { id: event.id.clone(), receipt, replaces: Some(event.receipt.clone()), ..item };
        if let Some(rule) =
            OverlapRule::of(&file.workflow, &arrival.origin.trigger).filter(|_| !force)
            && let Some(key) = arrival.keys(&item).overlap
        {
            self.lifecycle
                .refuse_superseded(&rule.lock_id(&arrival.origin, &key), &keyed.entry)
                .await?;
        }
        if mode != Mode::DryRun {
            self.history.mark_replayed(keyed).await?;
            match held.filter(|_| file.workflow.checkpoints.contains_key(&arrival.origin.trigger)) {
                Some(held) => {
                    self.hold_item(held, &arrival, event.received_at, item.clone()).await?
                }
                None => drop(self.direct.submit(&arrival, vec![item.clone()]).await?),
            }
        }
        if mode != Mode::Single {
            return Ok(Decision::default());
        }
        Ok(self.intake.await_decision(&arrival, &item, PATIENCE).await)
    }

    /// Adds an item to the held delivery, after queueing that if it is another's.
    async fn hold_item(
        &self,
        held: &mut Option<Delivery>,
        arrival: &Arrival<'_>,
        received_at: Timestamp,
        item: Item,
    ) -> Result<()> {
        let Arrival { origin, request, .. } = arrival;
        let is_its_own = |it: &mut Delivery| {
            (&it.origin.workflow_id, &it.origin.trigger) == (&origin.workflow_id, &origin.trigger)
                && (it.received_at, &it.request) == (received_at, request)
        };
        self.queue_held(held.take_if(|delivery| !is_its_own(delivery))).await?;
        let (origin, request) = (origin.clone(), request.clone());
        let empty = Delivery { origin, request, received_at, items: Vec::new() };
        held.get_or_insert(empty).items.push(item);
        Ok(())
    }

    pub(super) async fn queue_held(&self, held: Option<Delivery>) -> Result<()> {
        let Some(Delivery { origin, request, items, .. }) = held else { return Ok(()) };
        let file = self.records.file(&origin.file).await?;
        self.intake.dispatch(&arrival(&self.records, &file, origin, request).await?, items).await
    }

    async fn mark_no_listener(&self, id: &str) -> Result<Decision> {
        let mut txn = self.records.txn();
        let mut keyed = listed_event(&mut txn, id).await?;
        if keyed.entry.run_of_event().is_some() {
            return Err(Error::conflict("the event has just got a run"));
        }
        let reason = "Its trigger was no longer live when it was replayed, or its workflow had been deleted.";
        keyed.event_mut()?.retry_at = None;
        keyed.entry.conclude_event(Outcome::NoListener, reason);
        self.stats.note_event(&mut txn, &keyed.entry);
        self.records.put_entry(&mut txn, &mut keyed).await?;
        txn.commit().await?;
        let status = Outcome::NoListener.as_str().to_owned();
        let (events, reason) = (vec![id.to_owned()], Some(reason.to_owned()));
        Ok(Decision { status, run: None, events, reason })
    }
}

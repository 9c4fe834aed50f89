//! Waits to see what the executor makes of an item, for callers that want to be told.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tripline_records::{Result, keys};
use tripline_rules::screening::MailboxId;
use tripline_rules::{Entry, Event, EventId, Item, Origin, Outcome, RunId};
use utoipa::ToSchema;

use super::Intake;
use crate::arrival::Arrival;

const ACCEPTED: &str = "accepted";

impl Decision {
    pub(super) fn accepted(item: &Item) -> Self {
        Self::of(&item.id, ACCEPTED, None)
    }

    pub(crate) fn on(event: &Event, entry: &Entry) -> Self {
        let decision = Self::of(&event.id, event.outcome.as_str(), Some(entry));
        Self { reason: Some(event.reason.clone()), ..decision }
    }

    pub(super) fn is_pending(&self) -> bool {
        self.status == ACCEPTED
    }

    fn of(event: &EventId, status: &str, entry: Option<&Entry>) -> Self {
        // A collected event knows its run's id before that run exists.
        let has_run =
            |entry: &&Entry| entry.event.as_ref().is_some_and(|e| e.outcome != Outcome::Collected);
        let run = entry.filter(has_run).and_then(Entry::run_of_event).map(ToString::to_string);
        Self { status: status.to_owned(), run, events: vec![event.to_string()], reason: None }
    }
}

/// What became of a delivery, a manual run or a replay.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Decision {
    /// An event's outcome, `duplicate`, or `accepted` when it is queued but not yet decided.
    pub status: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Intake {
    /// The item is queued already, so a failure to look is no failure: it is still `accepted`.
    pub async fn await_decision(
        &self,
        arrival: &Arrival<'_>,
        item: &Item,
        patience: Duration,
    ) -> Decision {
        let (origin, mailbox) = (&arrival.origin, arrival.keys(item).mailbox);
        let (looks, is_remote) = (AtomicU32::new(0), !self.records.settings.sole_process);
        let look = || {
            looks.fetch_add(1, Relaxed);
            self.decision(item, origin, mailbox.as_ref())
        };
        let delay = if is_remote { self.usual_wait.get() } else { Duration::ZERO };
        let decided = self.records.watch_entry(&item.id.0, (delay, patience), look).await;
        if is_remote && arrival.trigger.enrich.is_empty() && mailbox.is_none() {
            self.usual_wait.note(looks.into_inner() == 1);
        }
        decided.unwrap_or_else(|| Decision::accepted(item))
    }

    pub(crate) async fn await_finish(&self, run: &RunId, patience: Duration) -> Option<Entry> {
        let is_over = |entry: &Entry| entry.run.as_ref().is_some_and(|run| run.status.is_final());
        let look = || async {
            Ok(self.records.txn().entry(&run.0).await?.map(|it| it.entry).filter(is_over))
        };
        self.records.watch_entry(&run.0, (Duration::ZERO, patience), look).await
    }

    pub(super) async fn decision(
        &self,
        item: &Item,
        origin: &Origin,
        mailbox: Option<&MailboxId>,
    ) -> Result<Option<Decision>> {
        // A waiting run marks the event `resumed` before it stops waiting, so look for one first.
        let is_awaited = match mailbox {
            Some(mailbox) => self.mailboxes.has_waiters(mailbox, origin).await?,
            None => false,
        };
        // As a rule one read tells: the first entry of the item's id is missing, or is its own.
        let mut txn = self.records.txn();
        let first = txn.entry_at(&keys::claim(&item.id.0.claim())).await?;
        let is_new = item.replaces.is_none() && item.twin_claim(origin).is_none();
        let own = match first {
            Some(first) if first.entry.id() == Some(&item.id.0) => Some(first),
            None if is_new => return Ok(None),
            _ => txn.entry_at(&keys::later_entry(&item.id.0)).await?,
        };
        if let Some(keyed) = own {
            let event = keyed.event()?;
            let is_settled = item.replaces.as_ref() != Some(&event.receipt)
                && !(is_awaited && event.outcome == Outcome::NoListener);
            return Ok(is_settled.then(|| Decision::on(event, &keyed.entry)));
        }
        let holder = self.records.claim_holder(&mut txn, item, origin).await?;
        Ok(holder.map(|first| {
            Decision::of(&first.event, "duplicate", first.keyed.map(|f| f.entry).as_ref())
        }))
    }
}

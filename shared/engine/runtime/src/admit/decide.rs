//! Admits one item: one commit records its outcome, its claim and whatever it starts or joins.
//!
//! Here and in `lifecycle`, what a plain event does not reach is boxed, as each event's task would
//! otherwise be as large as the largest branch, and is copied whole.

use serde_json::Value;
use tripline_ports::Revision;
use tripline_records::{Error, INLINE_BYTES, KeyedEntry, Prepared, Result, Txn};
use tripline_rules::screening::{Passed, request_for_steps};
use tripline_rules::{Entry, Item, Json, Lease, Obstacle, Outcome, Run, RunId, Status};
use tripline_workflow::SourceKind;

use super::Admitter;
use super::claims::{Located, Lookup};
use super::screen::{Screened, Untaken};
use crate::arrival::Arrival;
use crate::lifecycle::{Opening, Refusal};

/// What the caller of an admission does next, or has done.
#[derive(Clone, Copy)]
pub(crate) enum AdmitMode<'a> {
    /// A run that starts is left to its wake-up.
    Plain,
    /// A run that starts gets this lease, and the caller works on it at once.
    Leased(&'a Lease),
    /// A schedule's item, which commits with its timer. With a lease it is as `Leased`.
    Fired(&'a SourceUpdate, Option<&'a Lease>),
    /// The caller posts a checkpoint's items as one signal, once all are recorded.
    Together,
    /// The event has a record already, whose outcome is `error`.
    Retry,
}

/// A change to the item's source that commits with the item, or not at all.
pub(crate) struct SourceUpdate {
    pub from: Revision,
    pub to: Prepared,
}

impl SourceUpdate {
    pub(crate) fn add_to(&self, txn: &mut Txn<'_>) {
        txn.assume(self.to.key(), self.from);
        txn.put_prepared(self.to.clone());
    }
}

#[allow(clippy::large_enum_variant, reason = "one at a time, and mostly a large variant")]
pub(crate) enum Admitted {
    Recorded(KeyedEntry, Revision),
    /// It was decided before under this receipt: the message is a redelivery.
    Known(KeyedEntry),
    /// There was nothing new to record, as for a duplicate.
    Nothing,
    /// Another replay got there first, or its source has changed.
    Overtaken,
}

/// Whether a leased run's message has all that is needed to go on with it, and no other run can be
/// waiting for it.
fn is_held_by_message(entry: &Entry, as_it_came: &Entry) -> bool {
    let events = entry.event.as_ref().zip(as_it_came.event.as_ref());
    let stands_alone = |run: &Run| {
        run.slot.is_none() && run.agent_claim.is_none() && run.cancel_on.is_none() && !run.present
    };
    events.is_some_and(|(now, was)| now.payload == was.payload && now.request == was.request)
        && entry.run.as_ref().is_some_and(stands_alone)
        && entry.run.iter().flat_map(|run| &run.lease).any(|lease| lease.timed_by_message)
}

impl Admitter {
    pub(crate) async fn admit(
        &self,
        arrival: &Arrival<'_>,
        item: &Item,
        mode: AdmitMode<'_>,
    ) -> Result<Admitted> {
        // Most items are new, so the first try reads nothing. That is not safe where a duplicate
        // would call out or write a blob before its commit failed.
        let is_harmless = item.replaces.is_none()
            && arrival.trigger.enrich.is_empty()
            && item.payload.len().max(arrival.request.as_deref().map_or(0, str::len))
                <= INLINE_BYTES;
        let mut lookup = match mode {
            AdmitMode::Retry => Lookup::Retry,
            AdmitMode::Plain | AdmitMode::Leased(_) | AdmitMode::Fired(..)
                if is_harmless && self.looks_new(&arrival.origin, item) =>
            {
                Lookup::AssumeNew
            }
            _ => Lookup::Read,
        };
        let (mut screened, mut conflicts) = (None, 0);
        let answers = self.memory.answers.account(&arrival.origin.workflow);
        loop {
            match answers.count(self.try_admit(arrival, item, mode, lookup, &mut screened)).await {
                Err(Error::Contended | Error::StartOver) => {
                    self.records.after_conflict(&mut conflicts).await?
                }
                result => return result,
            }
            if lookup == Lookup::AssumeNew {
                lookup = Lookup::Read;
            }
            if let AdmitMode::Fired(update, _) = mode {
                let source = self.records.store.get(update.to.key()).await?;
                if source.is_none_or(|source| source.revision != update.from) {
                    return Ok(Admitted::Overtaken);
                }
            }
        }
    }

    /// `screened` is kept from one try to the next, as reaching it may mean calling out.
    async fn try_admit(
        &self,
        arrival: &Arrival<'_>,
        item: &Item,
        mode: AdmitMode<'_>,
        lookup: Lookup,
        screened: &mut Option<Screened>,
    ) -> Result<Admitted> {
        let mut txn = self.records.txn();
        if let AdmitMode::Fired(update, _) = mode {
            update.add_to(&mut txn);
        }
        let request = arrival.request.clone().map(Json::Inline);

        let mut keyed =
            match self.locate_entry(&mut txn, &arrival.origin, item, request, lookup).await? {
                Located::Open(keyed) => keyed,
                Located::Settled(settled) => return txn.commit().await.map(|()| settled),
            };
        let screened = match screened {
            Some(screened) => screened,
            None => screened.insert(self.screen(arrival, item).await?),
        };
        txn.now = self.records.now();
        let is_used = match screened {
            Screened::Passed(passed) => {
                self.pass_on(&mut txn, arrival, &mut keyed, passed, mode).await?
            }
            Screened::Unavailable(Untaken { reason, retry_after }) => {
                let arrived_at = arrival.origin.created_at;
                keyed.event_mut()?.record_outage(reason, *retry_after, arrived_at, txn.now);
                false
            }
            Screened::Stopped(obstacle) => {
                // A polled item's id stays free, as the item is looked at again when it changes.
                let is_polled = matches!(arrival.trigger.source, SourceKind::Poll(_))
                    && !arrival.origin.by_hand();
                Box::pin(self.record_obstacle(&mut txn, &mut keyed, obstacle)).await? && !is_polled
            }
        };
        // A lock can lead to an entry under this very key, which the commit would then overwrite.
        if lookup == Lookup::AssumeNew && txn.has_read(&keyed.key) {
            return Err(Error::StartOver);
        }
        if is_used {
            txn.claim(&mut keyed, arrival.trigger.remember).await?;
        }
        self.record_event(&mut txn, &mut keyed).await?;
        let revision = txn.revision;
        txn.commit().await?;
        Ok(Admitted::Recorded(keyed, revision))
    }

    /// Returns whether the event got a run, as a trigger error does.
    async fn record_obstacle(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        obstacle: &Obstacle,
    ) -> Result<bool> {
        let Obstacle { outcome, reason } = obstacle;
        if *outcome == Outcome::Error {
            keyed.event_mut()?.record_failure(reason, txn.now);
            return Ok(false);
        }
        keyed.entry.conclude_event(*outcome, reason);
        if *outcome != Outcome::Failed {
            return Ok(false);
        }
        self.lifecycle.fail_at_trigger(txn, keyed, reason).await.map(|()| true)
    }

    /// Hands an item that passed its trigger to a checkpoint, a bucket or a run of its own.
    /// Returns whether that used it. A checkpoint's event is used later, if a run takes it.
    async fn pass_on(
        &self,
        txn: &mut Txn<'_>,
        arrival: &Arrival<'_>,
        keyed: &mut KeyedEntry,
        passed: &Passed,
        mode: AdmitMode<'_>,
    ) -> Result<bool> {
        let as_it_came = Box::new(keyed.entry.clone());
        let is_first_try = !txn.has_read(&keyed.key);
        let event = keyed.event_mut()?;
        event.payload = Json::Inline(passed.payload.clone());
        let request = arrival.request.as_ref().map(|text| request_for_steps(arrival.trigger, text));
        event.request = request.map(Json::Inline);

        if let Some(mailbox) = &passed.keys.mailbox {
            event.conclude(Outcome::NoListener, "No run has taken it at this checkpoint.");
            if !matches!(mode, AdmitMode::Together) || event.tries > 0 {
                let events = std::slice::from_ref(event);
                Box::pin(self.mailboxes.post(txn, mailbox, &arrival.origin, events)).await?;
            }
            return Ok(false);
        }
        if let Some(bucket) = &passed.keys.bucket {
            Box::pin(self.buckets.collect(txn, arrival, keyed, bucket, passed)).await?;
            return Ok(true);
        }

        let inputs = arrival.inputs.clone().ok().filter(|inputs| !inputs.is_empty());
        let mut run =
            Run::new(RunId(event.id.0.clone()), inputs.map(|i| Json::of(&Value::Object(i))));
        run.overlap_key.clone_from(&passed.keys.overlap);
        run.cancel_on.clone_from(&passed.keys.cancel_on);
        let opening = keyed.entry.run.replace(run).map_or(Opening::New, |_| Opening::Retry);
        let lock = self.lifecycle.lock_for(keyed, None, arrival.file, opening).await?;
        let Some(refusal) = self.lifecycle.open(txn, keyed, arrival.file, lock, opening).await?
        else {
            let run = keyed.run_mut()?;
            if let (AdmitMode::Leased(lease) | AdmitMode::Fired(_, Some(lease)), Status::Running) =
                (mode, run.status)
            {
                run.take_lease(self.lifecycle.renewed(lease, arrival.file));
                // One process writes the payload only once in any case.
                keyed.entry.is_brief = !self.records.settings.sole_process
                    && is_first_try
                    && is_held_by_message(&keyed.entry, &as_it_came);
            }
            return Ok(true);
        };
        // It is kept whole, so that a replay can take it through every stage again.
        keyed.entry = *as_it_came;
        match refusal {
            Refusal::Overlap(reason) => keyed.entry.conclude_event(Outcome::Skipped, &reason),
            Refusal::Plan(reason) => keyed.entry.conclude_event(Outcome::LimitReached, &reason),
        }
        Ok(false)
    }

    /// Writes an event's entry, with the notification that its outcome calls for.
    pub(super) async fn record_event(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
    ) -> Result<()> {
        keyed.entry.explain_unused_retry();
        self.notifier.of_event(txn, &keyed.entry).await?;
        self.stats.note_event(txn, &keyed.entry);
        self.records.put_entry(txn, keyed).await
    }
}

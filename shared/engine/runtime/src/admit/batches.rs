//! Works through a batch's items.
//!
//! An item that was decided before is recognised by its receipt, so a batch can be given back at
//! any point and opened again.

use std::collections::BTreeMap;
use std::time::Duration;
use tripline_rules::Lease;

use jiff::Timestamp;
use tripline_ports::Key;
use tripline_records::{
    Deadline, Document, Error, EventBatch, Handled, KeyedEntry, Result, Tenant, WakeUp,
    request_timeout,
};
use tripline_rules::{Event, Item, Json, Origin, Outcome, after, until};

use super::Batches;
use super::claims::{Located, Lookup};
use super::decide::{AdmitMode, Admitted};
use crate::arrival::{Arrival, arrival};
use crate::memory::Permit;

const FAN_OUT_BATCH: usize = 100;
/// How many of a batch's failing events may hold up its key, each until its last try.
const MAX_HOLDS: usize = 3;
/// No sooner than this is a failed event tried again, and the next of its key reached.
const HELD_UP: Duration = Duration::from_secs(1);
/// What the lease on another try at an event allows for, besides its requests.
const TRY_MARGIN: Duration = Duration::from_secs(15);

impl Batches {
    pub(crate) async fn handle(
        &self,
        batch: EventBatch,
        permit: &Permit<'_>,
        deadline: Deadline,
    ) -> Result<Handled> {
        if !batch.ordered && batch.items.len() > 1 {
            return self.fan_out(&batch).await;
        }
        let (mut origin, now) = (batch.origin, self.records.now());
        let mut file = self.records.file(&origin.file).await?;
        // Events that have waited behind a failing `enrich` follow the first one to its cure.
        if batch.ordered && file.workflow.enriches() && after(origin.created_at, HELD_UP) < now {
            origin = Box::pin(self.admitter.origin_for_retry(&origin)).await?;
            file = self.records.file(&origin.file).await?;
        }
        let arrival = arrival(&self.records, &file, origin, batch.request).await?;
        match batch.items.as_slice() {
            [item] if !batch.ordered && permit.is_for_large_work() => {
                self.admit_alone(&arrival, item).await
            }
            [item] if !batch.ordered => self.admit_and_run(&arrival, item, deadline).await,
            items => self.admit_in_order(&arrival, items, deadline).await,
        }
    }

    /// Gives each item a message of its own, so that their runs go on side by side.
    async fn fan_out(&self, batch: &EventBatch) -> Result<Handled> {
        let single = |item: &Item| {
            let (origin, request) = (batch.origin.clone(), batch.request.clone());
            (None, EventBatch { origin, request, ordered: false, items: vec![item.clone()] })
        };
        for chunk in batch.items.chunks(FAN_OUT_BATCH) {
            self.intake.send_batches(chunk.iter().map(single).collect()).await?;
        }
        Ok(Handled::Done)
    }

    /// The plain path: the run is created leased, and the undeleted message is its timer.
    async fn admit_and_run(
        &self,
        arrival: &Arrival<'_>,
        item: &Item,
        deadline: Deadline,
    ) -> Result<Handled> {
        let turn = match arrival.trigger.enrich.is_empty() {
            true => self.runner.gates.turn(&arrival.origin.workflow_id).await,
            false => None,
        };
        let lease = Lease { timed_by_message: true, ..self.lifecycle.lease(arrival.file) };
        let admitted = self.admitter.admit(arrival, item, AdmitMode::Leased(&lease)).await?;
        drop(turn);
        match admitted {
            Admitted::Recorded(keyed, revision) => {
                self.runner.drive(keyed, revision, None, deadline).await?
            }
            // A run that waits for a receiver goes on only from the lane of calls.
            Admitted::Known(keyed) if matches!(keyed.entry.tenant(), Tenant::Receiver(_)) => {
                self.remind(&keyed).await?
            }
            Admitted::Known(keyed) if keyed.entry.run.is_some() => {
                self.remind(&keyed).await?;
                let run = (&keyed.key, arrival.origin.workflow_id.as_str());
                return self.runner.attend(run, None, deadline).await;
            }
            Admitted::Known(keyed) => self.remind(&keyed).await?,
            Admitted::Nothing | Admitted::Overtaken => {}
        }
        Ok(Handled::Done)
    }

    /// Leaves the run to a wake-up, so that a slow step holds no room among large batches.
    async fn admit_alone(&self, arrival: &Arrival<'_>, item: &Item) -> Result<Handled> {
        if let Admitted::Known(keyed) = self.admitter.admit(arrival, item, AdmitMode::Plain).await?
        {
            self.remind(&keyed).await?;
        }
        Ok(Handled::Done)
    }

    /// Runs no step, so that admission never waits behind one.
    async fn admit_in_order(
        &self,
        arrival: &Arrival<'_>,
        items: &[Item],
        deadline: Deadline,
    ) -> Result<Handled> {
        let longest_item = arrival.trigger.enrich.values().map(request_timeout).max();
        let together = items.len() > 1;
        let mode = if together { AdmitMode::Together } else { AdmitMode::Plain };
        let needs_signals =
            together && arrival.file.workflow.checkpoints.contains_key(&arrival.origin.trigger);
        let mut progress = self.progress_of(items).await?;
        let (passed_over, mut events) = (progress.done, Vec::new());
        for item in &items[passed_over..] {
            let mut event = None;
            let mut wait = Some(Duration::ZERO);
            if deadline.allows(longest_item.unwrap_or_default(), self.records.now()) {
                event = self.admit_next(arrival, item, mode).await?;
                let retry_at = event.as_ref().and_then(|event| event.retry_at);
                wait = retry_at
                    .filter(|_| progress.failed < MAX_HOLDS)
                    .map(|at| self.wait_for_try(at));
            }
            if let Some(wait) = wait {
                if progress.done > passed_over {
                    self.save_progress(items, progress).await?;
                }
                return Ok(Handled::Later(wait));
            }
            progress.done += 1;
            progress.failed += usize::from(event.as_ref().is_some_and(Event::has_failed));
            events.push(event.filter(|_| needs_signals));
        }
        if needs_signals {
            events.splice(..0, self.events_of(&items[..passed_over]).await?);
            self.post_together(arrival, items, events).await?;
        }
        Ok(Handled::Done)
    }

    /// Returns the item's event, unless it is a duplicate.
    async fn admit_next(
        &self,
        arrival: &Arrival<'_>,
        item: &Item,
        mode: AdmitMode<'_>,
    ) -> Result<Option<Event>> {
        Ok(match self.admitter.admit(arrival, item, mode).await? {
            Admitted::Recorded(keyed, _) => keyed.entry.event,
            Admitted::Known(keyed) => {
                self.remind(&keyed).await?;
                keyed.entry.event
            }
            Admitted::Nothing | Admitted::Overtaken => None,
        })
    }

    /// How long a batch waits for another try at one of its events. The try is made by the event's
    /// own wake-up. The more overdue that is, the longer the batch waits before it looks again.
    fn wait_for_try(&self, retry_at: Timestamp) -> Duration {
        let (early, late) =
            (until(retry_at, self.records.now()), until(self.records.now(), retry_at));
        early + late.clamp(Duration::from_millis(200), Duration::from_secs(8))
    }

    /// Posts one signal for each key among a checkpoint's items. `events` has each item's event.
    async fn post_together(
        &self,
        arrival: &Arrival<'_>,
        items: &[Item],
        events: Vec<Option<Event>>,
    ) -> Result<()> {
        // An event that was tried again has posted a signal of its own.
        let is_for_signal = |event: &Event| {
            matches!(event.outcome, Outcome::NoListener | Outcome::Resumed) && event.tries == 0
        };
        let mut signals = BTreeMap::<_, Vec<Event>>::new();
        for (item, event) in items.iter().zip(events) {
            if let Some(event) = event.filter(is_for_signal)
                && let Some(mailbox) = arrival.keys(item).mailbox
            {
                signals.entry(mailbox).or_default().push(event);
            }
        }
        for (mailbox, events) in &signals {
            self.records
                .retrying(|| async {
                    let mut txn = self.records.txn();
                    self.mailboxes.post(&mut txn, mailbox, &arrival.origin, events).await?;
                    txn.commit().await
                })
                .await?;
        }
        Ok(())
    }

    async fn remind(&self, keyed: &KeyedEntry) -> Result<()> {
        self.records.send_wake_ups(Vec::from_iter(WakeUp::of(&keyed.key, &keyed.entry))).await
    }

    /// Tries again to start an event whose outcome is `error`.
    pub(crate) async fn retry_event(&self, key: &Key) -> Result<Handled> {
        let Some((keyed, origin)) = self.records.retrying(|| self.reserve_try(key)).await? else {
            return Ok(Handled::Done);
        };
        let event = keyed.event()?;
        let item = event.item(self.records.load(&event.payload).await?);
        let request = self.records.load_optional(event.request.as_ref()).await?;
        let file = self.records.file(&origin.file).await?;
        let arrival = arrival(&self.records, &file, origin, request).await?;
        self.admitter.admit(&arrival, &item, AdmitMode::Retry).await?;
        Ok(Handled::Done)
    }

    /// A try calls out, so of two wake-ups only one may make it.
    async fn reserve_try(&self, key: &Key) -> Result<Option<(KeyedEntry, Origin)>> {
        let mut txn = self.records.txn();
        let Some(mut keyed) = txn.entry_at(key).await? else { return Ok(None) };
        let origin = self.admitter.origin_for_retry(&keyed.entry.origin).await?;
        let file = self.records.file(&origin.file).await?;
        let longest = file.trigger(&origin.trigger)?.enrich.values().map(request_timeout).max();
        let (event, now) = (keyed.event_mut()?, txn.now);
        if event.retry_at.is_none_or(|at| now < at) || event.trying_until.is_some_and(|at| now < at)
        {
            return Ok(None);
        }
        event.trying_until = Some(after(now, longest.unwrap_or_default() + TRY_MARGIN));
        self.records.put_entry(&mut txn, &mut keyed).await?;
        txn.commit().await.map(|()| Some((keyed, origin)))
    }

    /// Records as `dead` the items of a batch that could not be decided. It reads no workflow
    /// file, which may be the very thing that fails.
    pub(crate) async fn mark_dead(&self, batch: &EventBatch, cause: &Error) -> Result<Handled> {
        let reason = format!("It could not be processed: {cause}.");
        let mut handled = Handled::Done;
        for item in &batch.items {
            let known = self.records.retrying(|| self.mark_item_dead(batch, item, &reason)).await?;
            // Only this message can bring back a run that it was the timer of, or post its signal.
            if let Some(until) = known {
                handled = Handled::Later(until);
            }
        }
        Ok(handled)
    }

    async fn mark_item_dead(
        &self,
        batch: &EventBatch,
        item: &Item,
        reason: &str,
    ) -> Result<Option<Duration>> {
        let mut txn = self.records.txn();
        let request = batch.request.clone().map(Json::Inline);
        let located =
            self.admitter.locate_entry(&mut txn, &batch.origin, item, request, Lookup::Read);
        let mut keyed = match located.await? {
            Located::Open(keyed) => keyed,
            Located::Settled(Admitted::Known(known)) => {
                let lease = known.entry.run.and_then(|run| run.lease);
                let may_lack_signal = batch.items.len() > 1
                    && known.entry.event.is_some_and(|event| event.outcome == Outcome::NoListener);
                let is_needed = may_lack_signal || lease.is_some_and(|l| l.timed_by_message);
                return txn.commit().await.map(|()| is_needed.then_some(Duration::from_secs(60)));
            }
            Located::Settled(_) => return txn.commit().await.map(|()| None),
        };
        match &item.obstacle {
            // Replaying the dead events must not start what a pause kept back.
            Some(kept) if kept.outcome == Outcome::Paused => {
                keyed.entry.conclude_event(kept.outcome, &kept.reason)
            }
            _ => keyed.entry.conclude_event(Outcome::Dead, reason),
        }
        self.admitter.record_event(&mut txn, &mut keyed).await?;
        txn.commit().await.map(|()| None)
    }
}

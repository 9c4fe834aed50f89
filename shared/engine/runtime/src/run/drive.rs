//! Takes a run's lease, advances it, and commits its progress.
//!
//! Invariant: progress is committed only under the fence that it was made with. A holder whose
//! lease was taken over finds that out at its next commit, and stops.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use jiff::Timestamp;
use tripline_ports::{Key, Revision};
use tripline_records::{Deadline, Error, Handled, KeyedEntry, Result, Txn};
use tripline_rules::{ErrorSource, RunError, Status, after, until};

use super::Runner;
use super::brief::may_stay_brief;
use super::flights::Flights;
use super::work::{Stop, Work};
use crate::gates::leave_waitlists;
use crate::lifecycle::Handover;
use crate::memory::{Permit, run_weight};

/// A run that has outlived this many holders in a row is taken to be what kills them.
const MAX_LOST_LEASES: u32 = 25;
/// How long one message may go on draining a queue, as its batch waits for it.
const LONGEST_DRAIN: Duration = Duration::from_secs(10);

/// An entry whose run is leased to this process, and the revision that it is stored at.
type Leased = (KeyedEntry, Revision);

impl Runner {
    /// Does whatever a run is due for, unless somebody else is at it.
    pub(crate) async fn attend(
        &self,
        (key, workflow_id): (&Key, &str),
        permit: Option<Permit<'_>>,
        deadline: Deadline,
    ) -> Result<Handled> {
        let turn = self.gates.turn(workflow_id).await;
        let taken = self.records.retrying(|| self.take(key)).await?;
        drop(turn);
        match taken {
            Continue((keyed, revision)) => self.drive(keyed, revision, permit, deadline).await?,
            Break(handled) => return Ok(handled),
        }
        Ok(Handled::Done)
    }

    /// Leases the run, or breaks off with the answer to the message.
    async fn take(&self, key: &Key) -> Result<ControlFlow<Handled, Leased>> {
        let mut txn = self.records.txn();
        let keyed = txn.entry_at(key).await?;
        let is_unfinished =
            |keyed: &KeyedEntry| keyed.entry.run.as_ref().is_some_and(|run| !run.is_settled());
        let Some(mut keyed) = keyed.filter(is_unfinished) else {
            return Ok(Break(Handled::Done));
        };
        let run = keyed.run()?;
        match &run.lease {
            Some(lease) if self.records.is_dead(lease) => {}
            Some(lease) if lease.timed_by_message => {
                return Ok(Break(Handled::Later(until(lease.until, txn.now))));
            }
            None if keyed.entry.due_work().is_some_and(|(_, due)| due <= txn.now) => {}
            _ => return Ok(Break(Handled::Done)),
        }

        if run.status == Status::Queued {
            self.lifecycle.end_wait(&mut txn, &mut keyed).await?;
        } else {
            let file = self.records.file(&keyed.entry.origin.file).await?;
            // A holder that died may have stored an output that it never recorded.
            keyed.entry.owns_blobs |= keyed.run()?.lease.is_some();
            leave_waitlists(&mut txn, &mut keyed)?;
            keyed.run_mut()?.take_lease(self.lifecycle.lease(&file));
        }
        self.records.put_entry(&mut txn, &mut keyed).await?;
        let revision = txn.revision;
        txn.commit().await?;
        Ok(Continue((keyed, revision)))
    }

    /// Works on a run that was just leased to this process, then on each that takes its slot.
    /// An entry with no leased run is left alone. A run that is larger than its `permit`, and finds
    /// no more room, is left to a wake-up, which can wait for it.
    pub(crate) async fn drive(
        &self,
        keyed: KeyedEntry,
        revision: Revision,
        mut permit: Option<Permit<'_>>,
        deadline: Deadline,
    ) -> Result<()> {
        let drain_until = after(self.records.now(), LONGEST_DRAIN);
        let is_leased = keyed.entry.run.as_ref().is_some_and(|run| run.lease.is_some());
        let mut next = is_leased.then_some((keyed, revision));
        while let Some((mut keyed, revision)) = next {
            self.records.read_step_pages(keyed.run_mut()?).await?;
            if keyed.entry.origin.parent.is_some() {
                Box::pin(self.cancel_if_unwanted(&mut keyed)).await?;
            }
            if keyed.run()?.cancel_on.is_some() {
                Box::pin(self.lifecycle.catch_up_on_cancel(&mut keyed)).await?;
            }
            let file = self.records.file(&keyed.entry.origin.file).await?;
            let (mut work, mut flights) =
                (Work::new(self, &file, keyed, deadline)?, Flights::default());
            let held =
                self.hold(&mut work, &mut flights, revision, permit.take(), drain_until).await;
            drop(work);
            flights.discard().await;
            next = held?;
        }
        Ok(())
    }

    /// Works on a run for as long as it has its lease. Returns the run that its slot has passed to.
    async fn hold<'e>(
        &'e self,
        work: &mut Work<'e>,
        flights: &mut Flights<'e>,
        mut revision: Revision,
        mut permit: Option<Permit<'e>>,
        drain_until: Timestamp,
    ) -> Result<Option<Leased>> {
        loop {
            let entry = &work.keyed.entry;
            let weight = run_weight(entry, &work.file.workflow);
            permit = self.memory.runs.keep_or_reserve(permit, &entry.origin.workflow, weight);
            work.is_leaving |= permit.is_none();
            let stop = if work.lost_leases > MAX_LOST_LEASES {
                let message = "it was interrupted again and again; see the executor's log";
                work.give_up(RunError::new(ErrorSource::Step, message))?
            } else if work.keyed.entry.is_brief {
                Box::pin(work.advance_briefly(flights, &mut revision)).await?
            } else {
                work.advance(flights).await?
            };
            if work.turn.is_some() {
                Box::pin(work.forgo_turn(&stop)).await?;
            }
            let may_go_on = self.records.now() < drain_until && !self.shutdown.has_begun();
            let handover = if may_go_on { Handover::ToCaller } else { Handover::ByWakeUp };
            let committing = self.commit_progress(work, &mut revision, &stop, handover);
            if let Break(successor) = flights.alongside(committing).await? {
                return Ok(successor);
            }
        }
    }

    /// Breaks off once the run is parked, finished or someone else's, with the run that its slot has
    /// passed to.
    async fn commit_progress(
        &self,
        work: &mut Work<'_>,
        revision: &mut Revision,
        stop: &Stop,
        handover: Handover,
    ) -> Result<ControlFlow<Option<Leased>>> {
        let mut conflicts = 0;
        loop {
            let mut txn = self.records.txn();
            let mut keyed = work.keyed.clone();
            if conflicts == 0 {
                txn.assume(&keyed.key, *revision);
            } else if !Box::pin(merge_changes_of_others(&mut txn, &mut keyed)).await? {
                return Ok(Break(None));
            }
            let committed = async {
                let successor = self.apply(&mut txn, &mut keyed, work, stop, handover).await?;
                keyed.entry.is_brief &= may_stay_brief(&keyed.entry, stop, txn.now);
                self.records.put_entry(&mut txn, &mut keyed).await?;
                work.failed.put(&mut txn, &keyed.run()?.id)?;
                let at = txn.revision;
                txn.commit().await.map(|()| (successor, at))
            };
            match committed.await {
                Err(Error::Contended) => self.records.after_conflict(&mut conflicts).await?,
                Err(error) => return Err(error),
                Ok((_, at)) if keyed.run()?.lease.is_some() => {
                    *revision = at;
                    work.resume(keyed, stop);
                    return Ok(Continue(()));
                }
                Ok((successor, at)) => {
                    return Ok(Break(successor.map(|successor| (successor, at))));
                }
            }
        }
    }

    async fn apply(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        work: &Work<'_>,
        stop: &Stop,
        handover: Handover,
    ) -> Result<Option<KeyedEntry>> {
        let run = keyed.run_mut()?;
        run.lost_leases = 0;
        match stop {
            Stop::Finish(status, error) => {
                return self.lifecycle.finish(txn, keyed, (*status, error.clone()), handover).await;
            }
            // A run that was cancelled meanwhile is not parked: its holder goes on, to wind it up.
            Stop::Park if !run.status.is_final() => Box::pin(work.leave(txn, keyed)).await?,
            _ => {
                work.unlist_waits(txn, run);
                if matches!(stop, Stop::List) {
                    Box::pin(work.list_waits(txn, run)).await?;
                }
                run.lease =
                    run.lease.as_ref().map(|lease| self.lifecycle.renewed(lease, work.file));
            }
        }
        Ok(None)
    }
}

/// Takes in what others may do to a leased run's entry: count a duplicate or the run, move the
/// claim, or nudge the run, give it an agent or cancel it. Returns false if the lease is no longer ours.
async fn merge_changes_of_others(txn: &mut Txn<'_>, ours: &mut KeyedEntry) -> Result<bool> {
    let Some(KeyedEntry { entry: theirs, .. }) = txn.entry_at(&ours.key).await? else {
        return Ok(false);
    };
    let run = ours.run_mut()?;
    let Some(stored) =
        theirs.run.filter(|stored| stored.fence == run.fence && stored.lease.is_some())
    else {
        return Ok(false);
    };
    if let Some(at) = stored.finished_at {
        run.finish(stored.status, stored.error, at);
    }
    (run.mailboxes, run.present, run.is_nudged) =
        (stored.mailboxes, stored.present, stored.is_nudged);
    (run.agent, run.agent_claim) = (stored.agent, stored.agent_claim);
    let event = std::mem::replace(&mut ours.entry.event, theirs.event);
    if let Some(own) = event.filter(|_| ours.entry.is_brief) {
        ours.entry.complete(own.payload, own.request);
    }
    ours.entry.claim = theirs.claim;
    ours.entry.owns_blobs |= theirs.owns_blobs;
    Ok(true)
}

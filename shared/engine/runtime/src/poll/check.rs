//! One check of a source, from its lease to its line in the log.
//!
//! Invariant: the check's lease is its trigger's timer, and every commit is conditional on it. A
//! pause deletes the timer, so a check that is under way then makes no request and moves no cursor.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tripline_ports::{Failure, Key, Revision, Severity};
use tripline_records::{Deadline, Error, Result, Txn, bounded_timeout, keys};
use tripline_rules::{
    Check, Level, Listener, Notice, NoticeKind, PollState, QuietListing, WorkflowRecord, after,
    until,
};
use tripline_workflow::{Poll, SourceKind};

use super::Poller;
use super::emit::Staged;
use super::listed::ListedSoFar;
use crate::arrival::{Arrival, Target};
use crate::connect::CallError;
use crate::memory::Account;
use crate::timers::{Timer, schedule_of};

/// What must be left of a lease, besides a page's timeout, to begin a piece of work.
const LEASE_MARGIN: Duration = Duration::from_secs(30);
/// What a lease has on top of that, so that it is seldom renewed.
const LEASE_SLACK: Duration = Duration::from_secs(60);

/// Why a check stops short.
pub(super) enum Halt {
    Failed(Failure),
    /// This process has to stop, or has no room in memory. The next wake-up goes on.
    OutOfTime,
    /// The timer is no longer this process's: it was paused, changed or taken over.
    LeaseLost,
    Broken(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        match error {
            // A check's commits are conditional on its timer.
            Error::Contended => Self::LeaseLost,
            error => Self::Broken(error),
        }
    }
}

impl From<CallError> for Halt {
    fn from(error: CallError) -> Self {
        error.failure().map_or_else(Self::from, Self::Failed)
    }
}

impl Halt {
    pub(super) fn refused(message: impl Into<String>) -> Self {
        Self::Failed(Failure::new(Severity::Permanent, message))
    }
}

pub(super) struct Checker<'a> {
    pub poller: &'a Poller,
    pub record: &'a WorkflowRecord,
    pub listener: &'a Listener,
    pub poll: &'a Poll,
    pub arrival: Arrival<'a>,
    pub state: PollState,
    pub check: Check,
    /// New items that are not yet in one of the check's parts.
    pub staged: Vec<Staged>,
    /// What the source wants to be told about items that are queued.
    pub marks: Vec<Value>,
    pub listed_so_far: ListedSoFar,
    pub last_quiet: Option<QuietListing>,
    /// Absent once this check has found something to do.
    pub quiet: Option<QuietListing>,
    /// Counts the page in hand, and what is kept of earlier ones.
    pub memory: Arc<Account>,
    key: &'a Key,
    /// As stored, at `revision`.
    timer: Timer,
    revision: Revision,
    deadline: Deadline,
}

impl Poller {
    pub(crate) async fn check(
        &self,
        record: &WorkflowRecord,
        (key, revision): (&Key, Revision),
        mut timer: Timer,
        deadline: Deadline,
    ) -> Result<()> {
        let name = timer.trigger.clone();
        let Some((listener, live)) = record.listener(&name) else { return Ok(()) };
        let target = Target::live(&self.records, record, live, &name).await?;
        let (trigger, now) = (target.file.trigger(&name)?, target.origin.created_at);
        let SourceKind::Poll(poll) = &trigger.source else { return Ok(()) };

        let state: PollState =
            self.records.peek(&keys::poll(&record.id, &name)).await?.unwrap_or_default();
        let begun = || state.begin(listener, poll, trigger.remember, now);
        let check = timer.check.as_deref().cloned().unwrap_or_else(begun);
        let mut checker = Checker {
            poller: self,
            record,
            listener,
            poll,
            arrival: target.arrival(&self.records).await?,
            state,
            check,
            staged: Vec::new(),
            marks: Vec::new(),
            listed_so_far: ListedSoFar::default(),
            last_quiet: timer.quiet.take(),
            quiet: timer.check.is_none().then(QuietListing::default),
            memory: self.memory.pages.account(&record.id),
            key,
            timer,
            revision,
            deadline,
        };
        let Err(Halt::Broken(error)) = checker.run().await else { return Ok(()) };
        checker.let_go().await;
        Err(error)
    }
}

impl Checker<'_> {
    async fn run(&mut self) -> Result<(), Halt> {
        self.renew().await?;
        self.load_listed().await?;
        let worked = async {
            self.read_pages().await?;
            self.emit().await
        };
        let ended = match worked.await {
            Ok(()) => self.finish(None).await,
            Err(Halt::Failed(failure)) => self.finish(Some(failure)).await,
            Err(Halt::OutOfTime) => {
                self.save_staged().await?;
                let (check, now) = (Some(Box::new(self.check.clone())), self.poller.records.now());
                self.put_timer(Timer { lease: None, check, due: Some(now), ..self.timer.clone() })
                    .await
            }
            Err(halt) => return Err(halt),
        };
        Ok(ended?)
    }

    pub(super) fn timeout(&self) -> Duration {
        bounded_timeout(self.poll.source.call.timeout())
    }

    /// Makes sure that the timer is still ours, and that there is time for `work`.
    pub(super) async fn make_time(&mut self, work: Duration) -> Result<(), Halt> {
        let now = self.poller.records.now();
        if self.poller.shutdown.has_begun() || !self.deadline.allows(work, now) {
            return Err(Halt::OutOfTime);
        }
        self.keep_lease().await?;
        match self.poller.records.store.get(self.key).await.map_err(Error::from)? {
            Some(stored) if stored.revision == self.revision => Ok(()),
            _ => Err(Halt::LeaseLost),
        }
    }

    pub(super) async fn keep_lease(&mut self) -> Result<()> {
        let needed = after(self.poller.records.now(), self.timeout() + LEASE_MARGIN);
        if self.timer.lease.as_ref().is_none_or(|lease| lease.until < needed) {
            self.renew().await?;
        }
        Ok(())
    }

    async fn renew(&mut self) -> Result<()> {
        let lease = self.poller.records.lease(self.timeout() + LEASE_MARGIN + LEASE_SLACK);
        let timer = Timer { due: Some(lease.until), lease: Some(lease), ..self.timer.clone() };
        self.put_timer(timer).await
    }

    /// Records how far the check has come, for whoever goes on with it after a crash.
    pub(super) async fn save(&mut self) -> Result<()> {
        self.save_staged().await?;
        let timer = Timer { check: Some(Box::new(self.check.clone())), ..self.timer.clone() };
        self.put_timer(timer).await
    }

    /// A transaction that commits only while the timer is still ours.
    pub(super) fn txn(&self) -> Txn<'_> {
        let mut txn = self.poller.records.txn();
        txn.assume(self.key, self.revision);
        txn
    }

    async fn put_timer(&mut self, timer: Timer) -> Result<()> {
        self.commit(self.poller.records.txn(), timer).await
    }

    async fn commit(&mut self, mut txn: Txn<'_>, timer: Timer) -> Result<()> {
        txn.assume(self.key, self.revision);
        txn.put(self.key, &timer)?;
        let revision = txn.revision;
        txn.commit().await?;
        (self.timer, self.revision) = (timer, revision);
        Ok(())
    }

    /// Spares the message's next delivery the wait for the lease to end, if the store allows.
    async fn let_go(&mut self) {
        let due = Some(after(self.poller.records.now(), Duration::from_secs(5)));
        let timer = Timer { lease: None, due, ..self.timer.clone() };
        if let Err(error) = self.put_timer(timer).await {
            tracing::warn!(%error, "a check will go on when its lease ends");
        }
    }

    async fn finish(&mut self, failure: Option<Failure>) -> Result<()> {
        let (poller, name) = (self.poller, self.timer.trigger.clone());
        // A long listing would never get past a rate limit if it began again each time.
        let is_held_up = failure.as_ref().is_some_and(|f| f.retry_after.is_some());
        let mut kept = None;
        if is_held_up && self.check.pages > 0 {
            self.save_staged().await?;
            kept = Some(Box::new(self.check.clone()));
        }
        let mut txn = poller.records.txn();
        let (mut state, mut due) = (self.state.clone(), self.next_check(txn.now)?);
        match &failure {
            None => state.complete(self.listener, &self.check),
            Some(failure) => {
                state.fail(self.listener, &failure.message);
                // After a failure, what came meanwhile may no longer be only noted.
                let remember = self.arrival.trigger.remember;
                let next = state.begin(self.listener, self.poll, remember, txn.now);
                kept = kept.filter(|check| check.is_baseline == next.is_baseline);
                let gap = due.map_or(self.poll.every, |due| until(due, self.check.started_at));
                let gap = if self.poll.schedule.is_some() { gap } else { self.poll.every };
                let wait = state.backoff(&self.check, gap, failure.retry_after);
                due = Some(after(txn.now, wait));
            }
        }
        let message = state.report.as_ref().map(|r| r.message.clone()).unwrap_or_default();
        let is_partial = failure.is_none() && state.problem().is_some();
        if state.failures == 1 || (is_partial && self.state.problem().is_none()) {
            let text = format!("{}/{name}: its source is failing: {message}", self.record.name);
            let occasion = [self.record.id.as_str(), &name, &state.ended.to_string()];
            let notice = Notice::new(NoticeKind::SourceFailing, &occasion, text, txn.now);
            poller.notifier.notify(&mut txn, notice.about(&self.record.name, &name)).await?;
        }
        let level = if state.problem().is_some() { Level::Error } else { Level::Info };
        poller.log.write_in(&mut txn, self.record, &name, level, &message)?;
        txn.overwrite(&keys::poll(&self.record.id, &name), &state)?;
        let quiet = self.quiet.take().filter(|_| failure.is_none());
        self.commit(txn, Timer { lease: None, check: kept, due, quiet, ..self.timer.clone() }).await
    }

    /// Absent once the poll's schedule has ended.
    fn next_check(&self, now: Timestamp) -> Result<Option<Timestamp>> {
        let Some(schedule) =
            schedule_of(self.listener, self.arrival.trigger, &serde_json::Value::Null)?
        else {
            return Ok(Some(after(self.check.started_at, self.poll.every).max(now)));
        };
        let next = schedule.next(after(now, Duration::from_micros(1)));
        Ok(next.map(|next| schedule.fire_at(next, &self.timer.seed())))
    }
}

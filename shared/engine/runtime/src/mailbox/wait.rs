//! Lists the runs that wait at a mailbox, and wakes them.
//!
//! Invariant: a signal and a run that starts to wait cannot miss each other. The first run writes
//! the header, as each signal does. Later runs leave it alone, so that it is not hot: each is listed
//! first and compares the header afterwards, while a signal changes the header and then reads the list.

use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_ports::{Key, Range};
use tripline_records::{Deadline, Document, Handled, Result, Txn, keys};
use tripline_rules::{RETENTION, Run, RunId, after};

use super::Mailboxes;
use super::post::{BATCH, Mailbox};

/// In how many mailboxes one commit may list a run, and from how many it may take it.
pub(crate) const LISTED_AT_ONCE: usize = 12;
/// How long a header must outlast a wait for the run to leave it as it is.
const SPARE: Duration = Duration::from_secs(86_400);
/// How long whoever wakes a long list is left alone.
const WAKING_LEASE: Duration = Duration::from_secs(60);
/// How long a long list then rests for each of its runs, which lets them resume and leave it.
const REST_FOR_A_RUN: Duration = Duration::from_millis(1);

#[derive(Serialize, Deserialize)]
struct Waiter {
    run: RunId,
    /// Present until the header has been compared with what the run had seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unconfirmed: Option<Seen>,
    /// Present for a `cancel_on`: the signals since then cancel the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cancels_since: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
struct Seen {
    posted: u64,
    at: Timestamp,
}

impl Document for Waiter {
    fn due(&self) -> Option<Timestamp> {
        self.unconfirmed.as_ref().map(|seen| seen.at)
    }
}

fn waiter(mailbox: &str, run: &RunId) -> Key {
    Key::new(keys::waiters(mailbox), run.to_string())
}

/// Lists the run as waiting. It is nudged if a signal has come since it saw `posted` of them.
pub(crate) async fn await_signal(
    txn: &mut Txn<'_>,
    run: &mut Run,
    (id, posted): (&str, u64),
    until: Timestamp,
) -> Result<()> {
    let key = keys::mailbox(id);
    let mut mailbox: Mailbox = txn.get(&key).await?.unwrap_or_default();
    let (is_quiet, mut unconfirmed) = (mailbox.posted == posted, None);
    if mailbox.awaited && after(until, SPARE) <= mailbox.keep_until {
        txn.forget(&key);
        unconfirmed = is_quiet.then_some(Seen { posted, at: txn.now });
    } else {
        mailbox.awaited = true;
        mailbox.keep_until = mailbox.keep_until.max(after(until, RETENTION));
        txn.put(&key, &mailbox)?;
    }
    if !run.mailboxes.iter().any(|listed| listed == id) {
        run.mailboxes.push(id.to_owned());
    }
    run.is_nudged |= !is_quiet;
    // The run's own record, which is in the same commit, makes this safe.
    txn.overwrite(
        &waiter(id, &run.id),
        &Waiter { run: run.id.clone(), unconfirmed, cancels_since: None },
    )
}

/// Takes the run from the first of the mailboxes that it `is_done` with.
pub(crate) fn stop_waiting(txn: &mut Txn<'_>, run: &mut Run, is_done: impl Fn(&str) -> bool) {
    for mailbox in run.mailboxes.extract_if(.., |it| is_done(it)).take(LISTED_AT_ONCE) {
        txn.delete(waiter(&mailbox, &run.id));
    }
}

/// Lists a run that the mailbox's signals cancel. The transaction must have read the header before
/// it looked for such signals.
pub(crate) async fn await_cancel(
    txn: &mut Txn<'_>,
    run: &RunId,
    id: &str,
    since: Timestamp,
) -> Result<()> {
    let key = keys::mailbox(id);
    let mut mailbox: Mailbox = txn.get(&key).await?.unwrap_or_default();
    if !mailbox.awaited || mailbox.keep_until < after(txn.now, RETENTION - SPARE) {
        mailbox.awaited = true;
        mailbox.keep_until = mailbox.keep_until.max(after(txn.now, RETENTION));
        txn.put(&key, &mailbox)?;
    }
    txn.overwrite(
        &waiter(id, run),
        &Waiter { run: run.clone(), unconfirmed: None, cancels_since: Some(since) },
    )
}

pub(crate) fn stop_awaiting_cancel(txn: &mut Txn<'_>, run: &Run) {
    if let Some(mailbox) = &run.cancel_on {
        txn.delete(waiter(mailbox, &run.id));
    }
}

impl Mailboxes {
    /// From when signals cancel the run, if any do.
    pub(crate) async fn cancels_since(&self, run: &Run) -> Result<Option<Timestamp>> {
        let Some(mailbox) = &run.cancel_on else { return Ok(None) };
        let listed = self.records.peek::<Waiter>(&waiter(mailbox, &run.id)).await?;
        Ok(listed.and_then(|it| it.cancels_since))
    }

    /// Wakes a newly listed run if a signal came while it was being listed.
    pub(crate) async fn confirm_waiter(&self, key: &Key) -> Result<()> {
        let (mut txn, id) = (self.records.txn(), keys::parts(key).1);
        let Some(Waiter { run, unconfirmed: Some(seen), .. }) = txn.get(key).await? else {
            return Ok(());
        };
        let header = self.records.peek::<Mailbox>(&keys::mailbox(id)).await?;
        if header.is_some_and(|header| header.posted != seen.posted) {
            self.wake_waiter(&run, id).await?;
        }
        txn.put(key, &Waiter { run, unconfirmed: None, cancels_since: None })?;
        txn.commit().await
    }

    /// Makes every run that waits here look again. `cancel` sees to those that a signal would cancel.
    pub(crate) async fn wake<F: Future<Output = Result<()>>>(
        &self,
        id: &str,
        deadline: Deadline,
        cancel: impl Fn(RunId, Timestamp) -> F,
    ) -> Result<Handled> {
        let key = keys::mailbox(id);
        let Some(before) = self.records.peek::<Mailbox>(&key).await? else {
            return Ok(Handled::Done);
        };
        let (mut range, mut is_complete) = (Range::first(keys::waiters(id), BATCH), false);
        let mut rest = Duration::ZERO;
        while !is_complete && deadline.allows(Duration::ZERO, self.records.now()) {
            let (waiters, next) = self.records.peek_range::<Waiter>(&range).await?;
            // Each signal sends a wake-up, and only one of them may go through a long list.
            if range.above.is_none() && next.is_some() && !self.lease_waking(&key).await? {
                return Ok(Handled::Done);
            }
            let (mut waking, mut cancelling) = (Vec::new(), Vec::new());
            for (_, waiter) in &waiters {
                match waiter.cancels_since {
                    Some(since) => cancelling.push(cancel(waiter.run.clone(), since)),
                    None => {
                        waking.push(self.records.retrying(|| self.wake_waiter(&waiter.run, id)))
                    }
                }
            }
            try_join_all(waking).await?;
            try_join_all(cancelling).await?;
            if next.is_some() {
                rest += REST_FOR_A_RUN * BATCH as u32;
            }
            (is_complete, range.above) = (next.is_none(), next);
        }
        // Signals that were posted meanwhile get one more round, all together.
        let mark = |it: &mut Mailbox| {
            let is_done = is_complete && it.posted == before.posted;
            it.nudge_at.is_some() && {
                let soonest = after(self.records.now(), rest);
                it.rests_until = (!rest.is_zero()).then_some(soonest);
                it.nudge_at = (!is_done).then_some(soonest);
                true
            }
        };
        self.records.edit(&key, mark).await.map(|_| Handled::Done)
    }

    async fn lease_waking(&self, header: &Key) -> Result<bool> {
        let lease = |it: &mut Mailbox| {
            let now = self.records.now();
            it.nudge_at.replace(after(now, WAKING_LEASE)).is_some_and(|due| due <= now)
        };
        Ok(self.records.edit(header, lease).await?.is_some())
    }

    async fn wake_waiter(&self, run: &RunId, mailbox: &str) -> Result<()> {
        let mut txn = self.records.txn();
        let Some(mut keyed) = txn.entry(&run.0).await? else { return Ok(()) };
        let run = keyed.run_mut()?;
        if run.mailboxes.iter().any(|listed| listed == mailbox) && run.nudge(txn.now) {
            self.records.put_entry(&mut txn, &mut keyed).await?;
        }
        txn.commit().await
    }
}

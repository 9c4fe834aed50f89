//! Where a checkpoint's events and the runs that wait for them meet.
//!
//! Invariant: posting a signal and starting to wait both write the mailbox's header, so neither can
//! miss the other. Signals stay after they are read: each run that waits on the key takes them.

use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_ports::{Key, Range};
use tripline_records::{Deadline, Document, Handled, INLINE_BYTES, Result, RunPointer, Txn, keys};
use tripline_rules::screening::MailboxId;
use tripline_rules::{Event, Json, RETENTION, Run, RunId, Status, after, digest, stamp};

use super::Mailboxes;

pub(super) const BATCH: usize = 25;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Mailbox {
    pub(super) posted: u64,
    /// The sort key of the signal posted last.
    pub(super) last: Option<String>,
    /// Some run has waited here.
    awaited: bool,
    nudge_at: Option<Timestamp>,
    keep_until: Timestamp,
    /// Release 0.1.0 made it, perhaps for keys whose long numbers it rounded to this one's.
    #[serde(default = "yes")]
    may_be_rounded: bool,
}

fn yes() -> bool {
    true
}

impl Document for Mailbox {
    fn due(&self) -> Option<Timestamp> {
        self.nudge_at
    }

    fn expires(&self) -> Option<Timestamp> {
        Some(self.keep_until)
    }
}

/// The items of one delivery that share a key.
#[derive(Serialize, Deserialize)]
pub(crate) struct Signal {
    /// The same for two deliveries of the same ids.
    pub(super) mark: String,
    pub(super) events: Json,
    pub(super) items: Json,
    keep_until: Timestamp,
}

impl Document for Signal {
    fn expires(&self) -> Option<Timestamp> {
        Some(self.keep_until)
    }
}

fn waiter(mailbox: &str, run: &RunId) -> Key {
    Key::new(keys::waiters(mailbox), run.to_string())
}

/// Lists the run as waiting. Returns false if a signal has come since it saw `posted` of them.
pub(crate) async fn await_signal(
    txn: &mut Txn<'_>,
    run: &mut Run,
    (id, posted): (&str, u64),
    until: Timestamp,
) -> Result<bool> {
    let key = keys::mailbox(id);
    let mut mailbox: Mailbox = txn.get(&key).await?.unwrap_or_default();
    mailbox.awaited = true;
    mailbox.keep_until = mailbox.keep_until.max(after(until, RETENTION));
    txn.put(&key, &mailbox)?;
    if run.mailbox.as_deref() != Some(id) {
        stop_waiting(txn, run);
        txn.put(&waiter(id, &run.id), &RunPointer { run: run.id.clone() })?;
        run.mailbox = Some(id.to_owned());
    }
    Ok(mailbox.posted == posted)
}

pub(crate) fn stop_waiting(txn: &mut Txn<'_>, run: &mut Run) {
    if let Some(mailbox) = run.mailbox.take() {
        txn.delete(waiter(&mailbox, &run.id));
    }
}

impl Mailboxes {
    /// Posts events as one signal, unless that signal is there already.
    pub(crate) async fn post(
        &self,
        txn: &mut Txn<'_>,
        mailbox: &MailboxId,
        accepted_at: Timestamp,
        events: &[Event],
    ) -> Result<()> {
        if let Some(former) = self.former(mailbox).await?
            && self.is_awaited(former).await?
        {
            self.post_to(txn, former, accepted_at, events).await?;
        }
        self.post_to(txn, &mailbox.id, accepted_at, events).await
    }

    /// Where release 0.1.0 may have left runs or signals that belong in this mailbox.
    pub(super) async fn former<'a>(&self, mailbox: &'a MailboxId) -> Result<Option<&'a str>> {
        let Some(id) = mailbox.former.as_deref() else { return Ok(None) };
        let header = self.records.peek::<Mailbox>(&keys::mailbox(id)).await?;
        Ok(header.filter(|header| header.may_be_rounded).map(|_| id))
    }

    async fn post_to(
        &self,
        txn: &mut Txn<'_>,
        id: &str,
        accepted_at: Timestamp,
        events: &[Event],
    ) -> Result<()> {
        let Some(first) = events.first() else { return Ok(()) };
        let key = Key::new(keys::signals(id), stamp(accepted_at) + first.receipt.as_str());
        if txn.get::<Signal>(&key).await?.is_some() {
            return Ok(());
        }
        let mut payloads = Vec::with_capacity(events.len());
        for event in events {
            payloads.push(self.records.load(&event.payload).await?);
        }
        let identities: Vec<_> = events
            .iter()
            .map(|event| event.claim.clone().unwrap_or_else(|| event.id.0.claim()))
            .collect();
        let ids: Vec<_> = events.iter().map(|event| &event.id).collect();
        let store = |list: String| self.records.in_transit("letters", list.into(), INLINE_BYTES);
        let signal = Signal {
            mark: digest(&[&serde_json::to_string(&identities)?])[..10].to_owned(),
            events: store(serde_json::to_string(&ids)?).await?,
            items: store(format!("[{}]", payloads.join(","))).await?,
            keep_until: after(txn.now, RETENTION),
        };
        txn.put(&key, &signal)?;

        let header = keys::mailbox(id);
        let mut mailbox: Mailbox = txn.get(&header).await?.unwrap_or_default();
        mailbox.posted += 1;
        mailbox.last = Some(key.sort);
        mailbox.nudge_at = mailbox.awaited.then_some(txn.now);
        mailbox.keep_until = mailbox.keep_until.max(signal.keep_until);
        txn.put(&header, &mailbox)
    }

    pub(crate) async fn has_waiters(&self, mailbox: &MailboxId) -> Result<bool> {
        Ok(match self.former(mailbox).await? {
            Some(former) if self.is_awaited(former).await? => true,
            _ => self.is_awaited(&mailbox.id).await?,
        })
    }

    async fn is_awaited(&self, id: &str) -> Result<bool> {
        Ok(!self.records.store.query(&Range::first(keys::waiters(id), 1)).await?.is_empty())
    }

    /// Makes every run that waits here look again.
    pub(crate) async fn wake(&self, id: &str, deadline: Deadline) -> Result<Handled> {
        let key = keys::mailbox(id);
        let Some(before) = self.records.peek::<Mailbox>(&key).await? else {
            return Ok(Handled::Done);
        };
        let mut range = Range::first(keys::waiters(id), BATCH);
        loop {
            if !deadline.allows(Duration::ZERO, self.records.now()) {
                return Ok(Handled::Later(Duration::ZERO));
            }
            let (waiters, next) = self.records.peek_range::<RunPointer>(&range).await?;
            let mut waking = Vec::new();
            for (_, waiter) in &waiters {
                waking.push(self.records.retrying(|| self.wake_waiter(&waiter.run, id)));
            }
            try_join_all(waking).await?;
            let Some(next) = next else { break };
            range.above = Some(next);
        }
        // A signal posted meanwhile has a wake-up of its own, which needs the due time.
        let mark =
            |it: Mailbox| (it.posted == before.posted).then_some(Mailbox { nudge_at: None, ..it });
        self.records.update(&key, |stored| mark(stored?)).await?;
        Ok(Handled::Done)
    }

    /// A run that is being worked on needs no waking: it checks the header before it waits again.
    async fn wake_waiter(&self, run: &RunId, mailbox: &str) -> Result<()> {
        let mut txn = self.records.txn();
        let Some(mut keyed) = txn.entry(&run.0).await? else { return Ok(()) };
        let run = keyed.run_mut()?;
        if run.status == Status::Waiting && run.mailbox.as_deref() == Some(mailbox) {
            run.wake_at = Some(txn.now);
            self.records.put_entry(&mut txn, &mut keyed).await?;
        }
        txn.commit().await
    }
}

//! Posts a checkpoint's events to its mailbox.
//!
//! Signals stay after they are read: each run that waits on the key takes them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_ports::{Key, Range};
use tripline_records::{Document, INLINE_BYTES, Result, Txn, keys};
use tripline_rules::screening::MailboxId;
use tripline_rules::{Event, Json, Origin, RETENTION, after, digest, stamp};

use super::Mailboxes;

pub(super) const BATCH: usize = 25;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Mailbox {
    pub(super) posted: u64,
    /// The sort key of the signal posted last.
    pub(super) last: Option<String>,
    /// Some run has waited here.
    pub(super) awaited: bool,
    /// When to wake the runs that wait. It is in the future while someone is at that.
    pub(super) nudge_at: Option<Timestamp>,
    /// A long list has just been woken, and later signals wait for this to wake it again together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) rests_until: Option<Timestamp>,
    pub(super) keep_until: Timestamp,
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
    #[serde(default)]
    pub(super) key: SignalKey,
}

/// How the key of a signal's events compares with that of its mailbox.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SignalKey {
    /// Release 0.1.0 posted it, so either.
    #[default]
    Unknown,
    Same,
    /// They are the same once rounded. It is a copy, for runs whose own key has lost its digits.
    Longer,
}

impl Document for Signal {
    fn expires(&self) -> Option<Timestamp> {
        Some(self.keep_until)
    }
}

impl Mailboxes {
    /// Posts events as one signal, unless that signal is there already.
    pub(crate) async fn post(
        &self,
        txn: &mut Txn<'_>,
        mailbox: &MailboxId,
        origin: &Origin,
        events: &[Event],
    ) -> Result<()> {
        for former in self.former(mailbox, origin).await? {
            self.post_to(txn, (former, SignalKey::Longer), origin, events).await?;
        }
        self.post_to(txn, (&mailbox.id, SignalKey::Same), origin, events).await
    }

    /// Where runs that release 0.1.0 began may wait for this mailbox's events, now or later.
    async fn former<'a>(&self, mailbox: &'a MailboxId, origin: &Origin) -> Result<&'a [String]> {
        if mailbox.former.is_empty() {
            return Ok(&[]);
        }
        let workflow = self.records.cached_workflow(&origin.workflow).await?;
        Ok(if workflow.is_some_and(|it| !it.never_rounded) { &mailbox.former } else { &[] })
    }

    async fn post_to(
        &self,
        txn: &mut Txn<'_>,
        (id, signal_key): (&str, SignalKey),
        origin: &Origin,
        events: &[Event],
    ) -> Result<()> {
        let Some(first) = events.first() else { return Ok(()) };
        let key = Key::new(keys::signals(id), stamp(origin.created_at) + first.receipt.as_str());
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
            key: signal_key,
        };
        txn.put(&key, &signal)?;

        // A run that it would cancel may have outlived the header that it wrote.
        let file = self.records.file(&origin.file).await?;
        let cancels =
            file.workflow.cancel_on.as_ref().is_some_and(|it| it.checkpoint == origin.trigger);
        let header = keys::mailbox(id);
        txn.lock_key_ahead(&header).await;
        let mut mailbox: Mailbox = txn.get(&header).await?.unwrap_or_default();
        mailbox.posted += 1;
        mailbox.awaited |= cancels;
        mailbox.last = Some(key.sort);
        let soonest = mailbox.rests_until.map_or(txn.now, |at| at.max(txn.now));
        mailbox.nudge_at = mailbox.nudge_at.or(mailbox.awaited.then_some(soonest));
        mailbox.keep_until = mailbox.keep_until.max(signal.keep_until);
        txn.put(&header, &mailbox)
    }

    pub(crate) async fn has_waiters(&self, mailbox: &MailboxId, origin: &Origin) -> Result<bool> {
        for former in self.former(mailbox, origin).await? {
            if self.is_awaited(former).await? {
                return Ok(true);
            }
        }
        self.is_awaited(&mailbox.id).await
    }

    async fn is_awaited(&self, id: &str) -> Result<bool> {
        Ok(!self.records.store.query(&Range::first(keys::waiters(id), 1)).await?.is_empty())
    }
}

//! Finds the signal that resumes a waiting run, and takes it.
//!
//! Invariant: a run takes an id once, in however many deliveries it came.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;
use serde_json::value::RawValue;
use tripline_ports::{Key, Range};
use tripline_records::{Result, Txn, keys};
use tripline_rules::screening::MailboxId;
use tripline_rules::{EventId, Origin, Outcome, Run, RunId, after, stamp};

use super::Mailboxes;
use super::post::{BATCH, Mailbox, Signal, SignalKey};

/// Allows for two senders' events passing each other on the way.
const HEAD_START: Duration = Duration::from_secs(1);

/// When a signal must have been posted to count for a run.
#[derive(Clone, Copy)]
pub(crate) struct SignalWindow {
    /// When the run's own event was received.
    pub since: Timestamp,
    /// How long that event may have lain at its source before, waiting to be polled.
    pub lag: Duration,
    pub until: Timestamp,
}

pub(crate) enum Look {
    Found(Untaken),
    /// Nothing for this run among this many signals.
    Empty {
        posted: u64,
    },
}

pub(crate) struct Untaken {
    signal: Signal,
    /// The events that are new to the run, each with its position in the signal.
    events: Vec<(usize, EventId)>,
    is_all_new: bool,
}

/// The ids in the signals that a run has taken, as far as a look has come across them.
type TakenIds = BTreeSet<String>;

impl Mailboxes {
    /// Looks for the oldest signal that the run has not taken.
    pub(crate) async fn look(
        &self,
        mailbox: &MailboxId,
        (origin, run): (&Origin, &Run),
        window: SignalWindow,
    ) -> Result<Look> {
        let is_of_release = |key| key == SignalKey::Unknown;
        for former in &mailbox.former {
            if let found @ Look::Found(_) = self.look_in(former, is_of_release, run, window).await?
            {
                return Ok(found);
            }
        }
        let fits = |key| key != SignalKey::Longer || !origin.is_unrounded;
        self.look_in(&mailbox.id, fits, run, window).await
    }

    /// The first signal that would cancel the run. The transaction fails if another is posted meanwhile.
    pub(crate) async fn look_for_cancel(
        &self,
        txn: &mut Txn<'_>,
        (id, run): (&str, &Run),
        since: Timestamp,
    ) -> Result<Option<Untaken>> {
        if txn.get::<Mailbox>(&keys::mailbox(id)).await?.is_none_or(|it| it.posted == 0) {
            return Ok(None);
        }
        // Nothing that came before the run's own event may cancel it, however shortly.
        let window = SignalWindow {
            since: after(since, HEAD_START),
            lag: Duration::ZERO,
            until: Timestamp::MAX,
        };
        match self.look_in(id, |key| key == SignalKey::Same, run, window).await? {
            Look::Found(found) => Ok(Some(found)),
            Look::Empty { .. } => Ok(None),
        }
    }

    /// Marks the first event of a signal as having cancelled the run.
    pub(crate) async fn mark_cancel(
        &self,
        txn: &mut Txn<'_>,
        found: &Untaken,
        run: &RunId,
    ) -> Result<()> {
        let Some((_, event)) = found.events.first() else { return Ok(()) };
        self.mark_used(txn, event, run, "It cancelled a run.").await
    }

    async fn look_in(
        &self,
        id: &str,
        fits: impl Fn(SignalKey) -> bool,
        run: &Run,
        SignalWindow { since, lag, until }: SignalWindow,
    ) -> Result<Look> {
        let Some(mailbox) = self.records.peek::<Mailbox>(&keys::mailbox(id)).await? else {
            return Ok(Look::Empty { posted: 0 });
        };
        let before = |time: Duration| stamp(since.checked_sub(time).unwrap_or(since));
        let (above, surely_above, below) =
            (before(HEAD_START + lag), before(HEAD_START), stamp(until));
        let last = mailbox.last.filter(|last| above < *last && *last < below);
        let mut range =
            Range::first(keys::signals(id), BATCH).above(Some(above)).below(Some(below));
        let mut taken = TakenIds::new();
        while range.above.is_some() {
            let (signals, next) = self.records.peek_range::<Signal>(&range).await?;
            for (key, signal) in signals {
                let is_early = key.sort < surely_above;
                if fits(signal.key)
                    && let Some(found) = self.read_signal(signal, is_early, run, &mut taken).await?
                {
                    return Ok(Look::Found(found));
                }
            }
            range.above = next;
        }
        // A query can miss a signal whose transaction is still committing; a get cannot.
        if let Some(last) = last
            && let Some(signal) =
                self.records.peek::<Signal>(&Key::new(range.partition, &last)).await?
            && fits(signal.key)
            && let Some(found) =
                self.read_signal(signal, last < surely_above, run, &mut taken).await?
        {
            return Ok(Look::Found(found));
        }
        Ok(Look::Empty { posted: mailbox.posted })
    }

    /// An id is claimed only once a run takes it, so until then its copies are posted too.
    async fn read_signal(
        &self,
        signal: Signal,
        is_early: bool,
        run: &Run,
        taken: &mut TakenIds,
    ) -> Result<Option<Untaken>> {
        let all: Vec<EventId> = serde_json::from_str(&self.records.load(&signal.events).await?)?;
        // What came before the run's own event, and has resumed another run, was meant for that one.
        if let Some(first) = all.first().filter(|_| is_early)
            && let Some(keyed) = self.records.txn().entry(&first.0).await?
            && keyed.event()?.run.as_ref().is_some_and(|taker| *taker != run.id)
        {
            return Ok(None);
        }
        let count = all.len();
        let is_new = |(_, event): &(usize, EventId)| {
            taken.insert(<[&str; 2]>::from(event.0.claim().split()).concat())
        };
        let events: Vec<_> = all.into_iter().enumerate().filter(is_new).collect();
        let is_wanted = !events.is_empty() && !run.taken.contains(&signal.mark);
        Ok(is_wanted.then_some(Untaken { signal, is_all_new: events.len() == count, events }))
    }

    /// Marks a signal's events as having resumed the run, and returns their items as a JSON list.
    pub(crate) async fn take(&self, found: Untaken, run: &mut Run) -> Result<Arc<str>> {
        let Untaken { signal, events, is_all_new } = found;
        let mut items = self.records.load(&signal.items).await?;
        if !is_all_new {
            let all: Vec<&RawValue> = serde_json::from_str(&items)?;
            let new: Vec<_> =
                events.iter().filter_map(|(position, _)| all.get(*position)).collect();
            items = serde_json::to_string(&new)?.into();
        }
        for chunk in events.chunks(BATCH) {
            let mut marking = Vec::new();
            for (_, event) in chunk {
                marking.push(self.records.retrying(|| self.mark_resumed(event, &run.id)));
            }
            try_join_all(marking).await?;
        }
        run.taken.push(signal.mark);
        Ok(items)
    }

    async fn mark_resumed(&self, event: &EventId, run: &RunId) -> Result<()> {
        let mut txn = self.records.txn();
        self.mark_used(&mut txn, event, run, "It resumed a run at its checkpoint.").await?;
        txn.commit().await
    }

    async fn mark_used(
        &self,
        txn: &mut Txn<'_>,
        event: &EventId,
        run: &RunId,
        reason: &str,
    ) -> Result<()> {
        let Some(mut keyed) = txn.entry(&event.0).await? else { return Ok(()) };
        let event = keyed.event_mut()?;
        // A replay that came to nothing has left the event's first signal where it was.
        use Outcome::{Dead, Filtered, NoListener, Skipped, TooLarge};
        if matches!(event.outcome, NoListener | Skipped | Filtered | TooLarge | Dead) {
            event.conclude(Outcome::Resumed, reason);
            event.run = Some(run.clone());
            let origin = &keyed.entry.origin;
            let remember =
                self.records.file(&origin.file).await?.trigger(&origin.trigger)?.remember;
            txn.claim(&mut keyed, remember).await?;
            self.stats.note_event(txn, &keyed.entry);
            self.records.put_entry(txn, &mut keyed).await?;
        }
        Ok(())
    }
}

//! What a polled trigger remembers, and when it looks again.
//!
//! Invariant: [`PollState`] changes only when a check ends, and its cursor only when that check has
//! read every page and queued every new item.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_workflow::{OnResume, Poll, Start};

use crate::{
    Handling, Json, Listener, MAX_REASON_BYTES, Span, Times, Uptime, after, clip, is_default,
};

const LONGEST_BACKOFF: Duration = Duration::from_secs(15 * 60);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);
/// A failed baseline is retried soon, because an undated item that comes before it completes starts
/// no run.
const BASELINE_RETRY: Duration = Duration::from_secs(10);
const MAX_SPANS: usize = 32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PollState {
    /// The listener's `basis` and `resumed_at` at the last complete check.
    basis: Option<String>,
    resumed_at: Timestamp,
    /// When the last complete check began.
    checked_at: Option<Timestamp>,
    /// When the last check began that did not rely on the source saying "unchanged".
    listed_at: Option<Timestamp>,
    latest: Option<Json>,
    memo: Option<Json>,
    /// Part of each item's receipt, so an item that is queued again after a failure is recognised.
    pub completed: u64,
    /// Checks that have ended, well or not.
    pub ended: u64,
    /// Failed checks since the last complete one.
    pub failures: u32,
    pub report: Option<Report>,
    /// A basis, and when the poll was meant to listen to it between the pauses since its last
    /// complete check. The listener keeps only the last such span.
    #[serde(skip_serializing_if = "is_default")]
    listened: (Option<String>, Vec<Span>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The check's line in the trigger's log.
    pub message: String,
    pub new: u64,
    /// The check completed, but found something amiss, which the message names.
    #[serde(default)]
    pub is_partial: bool,
}

/// A check that is under way. It is stored whenever another process may have to go on with it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Check {
    pub started_at: Timestamp,
    pub since: Option<Timestamp>,
    /// The check marks existing items as seen without firing them, except those whose times show
    /// that they came while the poll was listening.
    pub is_baseline: bool,
    /// Absent when every item that has not been seen fires.
    #[serde(default, rename = "gap")]
    uptime: Option<Uptime>,
    pub in_full: bool,
    /// What the source had when the last complete check ended. Requests are made from these.
    pub earlier_latest: Option<Json>,
    pub earlier_memo: Option<Json>,
    /// Seen ids that were last listed before this have been forgotten.
    pub forgets_before: Timestamp,
    pub pages: u32,
    /// How many pages an API last said that it has.
    #[serde(default)]
    pub page_count: Option<u64>,
    /// The names of the fields at the top of its pages so far.
    #[serde(default)]
    pub page_fields: Vec<String>,
    /// How to ask for the next page.
    #[serde(rename = "turn")]
    pub next_page: Option<Json>,
    pub is_read: bool,
    pub is_unchanged: bool,
    pub latest: Option<Json>,
    pub memo: Option<Json>,
    /// The new items found so far, in blobs.
    pub parts: Vec<Json>,
    pub staged_bytes: usize,
    pub staged_items: usize,
    /// How many of the new items have been queued. `kept` counts those of them that are `paused`.
    pub taken: usize,
    #[serde(default)]
    pub kept: usize,
    #[serde(default)]
    pub noted: usize,
    /// Which `modified` values have been listed so far, in blobs.
    #[serde(default, rename = "roll")]
    pub listed_values: Vec<Json>,
    /// What it found amiss, such as an item that the source could not read.
    #[serde(default, rename = "unread")]
    pub warning: Option<String>,
    /// There are pages that it could not ask for. What it did read still fires.
    #[serde(default)]
    is_cut_short: bool,
}

impl PollState {
    /// Whether the listener has yet to complete a check of its source as it now listens.
    pub fn is_behind(&self, listener: &Listener) -> bool {
        (&self.basis, self.resumed_at) != (&listener.basis, listener.resumed_at)
    }

    /// What the next check does with an unseen item that does not say when it came.
    fn undated_handling(
        &self,
        listener: &Listener,
        poll: &Poll,
        checked_at: Option<Timestamp>,
    ) -> Handling {
        let skips = poll.on_resume == OnResume::Skip && self.is_behind(listener);
        let was_paused = listener.breaks.listened.is_some();
        let was_halted = listener.breaks.halted_at > checked_at;
        match checked_at {
            None if poll.start == Start::Now => Handling::Note,
            None if skips && was_paused => Handling::Keep,
            // Release 0.1.0 counted a suspension as a pause, and left no span for it.
            Some(_) if skips && (was_paused || !was_halted) => {
                // After two pauses with no check between them, when the first began is not known.
                let lacks_a_span =
                    self.spans(listener).first().is_some_and(|it| it.0 > self.resumed_at);
                if self.failures > 0 || was_halted || lacks_a_span {
                    Handling::Keep
                } else {
                    Handling::Note
                }
            }
            _ => Handling::Fire,
        }
    }

    /// When the poll was meant to listen before its pauses, oldest first.
    fn spans(&self, listener: &Listener) -> Vec<Span> {
        let (basis, spans) = &self.listened;
        let mut spans = if *basis == listener.basis { spans.clone() } else { Vec::new() };
        spans.truncate(MAX_SPANS);
        spans.extend(listener.breaks.listened);
        spans.dedup();
        spans
    }

    fn uptime(&self, listener: &Listener, poll: &Poll, checked_at: Option<Timestamp>) -> Uptime {
        let mut listening = self.spans(listener);
        let mut last_pause = listening.last().map(|last| Span(last.1, listener.resumed_at));
        listening.push(Span(listener.resumed_at, Timestamp::MAX));
        match checked_at {
            Some(at) => listening.iter_mut().for_each(|span| span.0 = span.0.max(at)),
            None if poll.start == Start::All => listening[0].0 = Timestamp::MIN,
            None => {}
        }
        if poll.on_resume == OnResume::CatchUp {
            let adopted_at = listener.breaks.adopted_at.filter(|_| checked_at.is_none());
            let from = adopted_at.map_or(listening[0].0, |at| at.min(listening[0].0));
            (listening[0], last_pause) = (Span(from, Timestamp::MAX), None);
        }
        let has_new_source = self.basis != listener.basis;
        let began_at = listener.breaks.adopted_at.and(listener.breaks.began_at);
        let left_off_at = self.checked_at.or(began_at).filter(|_| has_new_source);
        Uptime { listening, last_pause, left_off_at }
    }

    pub fn begin(
        &self,
        listener: &Listener,
        poll: &Poll,
        remember: Duration,
        now: Timestamp,
    ) -> Check {
        let fresh = Self::default();
        let known = if self.basis == listener.basis { self } else { &fresh };
        let unsure = self.undated_handling(listener, poll, known.checked_at);
        let uptime =
            (unsure != Handling::Fire).then(|| self.uptime(listener, poll, known.checked_at));
        let is_baseline = unsure == Handling::Note;
        let listens_from =
            uptime.as_ref().map(|it| it.left_off_at.unwrap_or(it.listening[0].0).min(now));
        let from = known.checked_at.or(listens_from.filter(|_| is_baseline));
        let before = |time: Timestamp, span| time.checked_sub(span).unwrap_or(Timestamp::MIN);
        Check {
            started_at: now,
            since: from.map(|from| before(from, poll.lookback).max(Timestamp::UNIX_EPOCH)),
            is_baseline,
            uptime,
            in_full: is_baseline || known.listed_at.is_none_or(|at| after(at, remember / 4) <= now),
            earlier_latest: known.latest.clone(),
            earlier_memo: known.memo.clone(),
            // Measured from the last listing, not from now: time without checks forgets nothing.
            forgets_before: known.listed_at.map_or(Timestamp::MIN, |at| before(at, remember)),
            latest: known.latest.clone(),
            memo: known.memo.clone(),
            ..Check::default()
        }
    }

    pub fn complete(&mut self, listener: &Listener, check: &Check) {
        let (new, message) = (check.fired() as u64, check.summary());
        let message = match &check.warning {
            Some(warning) => clip(&format!("{message}, but {warning}"), MAX_REASON_BYTES),
            None => message,
        };
        let earlier = std::mem::take(self);
        *self = Self {
            basis: listener.basis.clone(),
            resumed_at: listener.resumed_at,
            checked_at: Some(check.started_at),
            listed_at: if check.is_unchanged { earlier.listed_at } else { Some(check.started_at) },
            latest: check.latest.clone(),
            memo: check.memo.clone(),
            completed: earlier.completed + 1,
            ended: earlier.ended + 1,
            failures: 0,
            listened: Default::default(),
            report: Some(Report { message, new, is_partial: check.warning.is_some() }),
        };
        // The cursor stays, so that the unread pages are asked for again. To repeat a baseline
        // would only keep the pages that can be read from ever firing.
        if check.is_cut_short && !check.is_baseline {
            let is_same = earlier.basis == self.basis;
            self.checked_at = earlier.checked_at.filter(|_| is_same);
            self.listed_at = earlier.listed_at.filter(|_| is_same);
            self.latest.clone_from(&check.earlier_latest);
            self.failures = earlier.failures + 1;
        }
    }

    pub fn fail(&mut self, listener: &Listener, message: &str) {
        self.listened = (listener.basis.clone(), self.spans(listener));
        self.ended += 1;
        self.failures += 1;
        self.report =
            Some(Report { message: clip(message, MAX_REASON_BYTES), new: 0, is_partial: false });
    }

    pub fn problem(&self) -> Option<&str> {
        let report = self.report.as_ref().filter(|report| self.failures > 0 || report.is_partial);
        report.map(|report| report.message.as_str())
    }

    /// How long to leave a failing source alone, given the usual gap between checks.
    pub fn backoff(&self, check: &Check, gap: Duration, retry_after: Option<Duration>) -> Duration {
        let first = if check.is_baseline { gap.min(BASELINE_RETRY) } else { gap };
        let doubled = first.saturating_mul(2u32.saturating_pow(self.failures.saturating_sub(1)));
        let asked = retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
        doubled.min(LONGEST_BACKOFF.max(first)).max(asked)
    }
}

impl Check {
    /// The first warning becomes the trigger's problem.
    pub fn warn(&mut self, warning: &str) {
        self.warning.get_or_insert_with(|| clip(warning, MAX_REASON_BYTES));
    }

    pub fn cut_short(&mut self, why: &str) {
        (self.warning, self.is_cut_short) = (Some(clip(why, MAX_REASON_BYTES)), true);
    }

    /// Whether the check may leave some unseen items without a run.
    pub fn may_note(&self) -> bool {
        self.is_baseline || self.uptime.is_some()
    }

    /// What becomes of an item that has not been seen.
    pub fn handling(&self, times: impl FnOnce() -> Times, now: Timestamp) -> Handling {
        match (&self.uptime, self.is_baseline) {
            (Some(uptime), true) => uptime.handling(times(), Handling::Note, now),
            (Some(uptime), false) => uptime.handling(times(), Handling::Keep, now),
            (None, true) => Handling::Note,
            (None, false) => Handling::Fire,
        }
    }

    fn fired(&self) -> usize {
        self.taken.min(self.staged_items).saturating_sub(self.kept)
    }

    fn summary(&self) -> String {
        let count = |n: usize, words: &str| (n > 0).then(|| format!("{n} {words}"));
        let head = count(self.fired(), "new").unwrap_or_else(|| "No new data".to_owned());
        let others = [count(self.kept, "kept as paused"), count(self.noted, "existing, noted")];
        match others.into_iter().flatten().collect::<Vec<_>>().join("; ") {
            others if !others.is_empty() => format!("{head} ({others})"),
            _ if self.is_baseline && self.fired() == 0 => format!("{head} (listening from now)"),
            _ => head,
        }
    }
}

#[cfg(test)]
mod tests;

//! A workflow's life: which version is live, and which of its triggers listen.
//!
//! Invariant: whenever a trigger starts or stops listening, or its timing changes, it gets a new
//! epoch. A timer of any other epoch never fires.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_schedule::{Schedule, Spec, SpecError};
use tripline_workflow::{Expr, Interest, Provider, SourceKind, Trigger, Workflow};

use crate::overlap::limits_hash;
use crate::{Breaks, Span, after, digest, is_default};

/// Removed triggers keep their token and switch, for a rollback, while the record has room.
const MAX_LISTENERS: usize = 1100;
/// How many spans of listening a record has room for, and how many one trigger keeps.
const MAX_SPANS: usize = 1000;
const MAX_SPANS_EACH: usize = 50;
/// Whoever changes a workflow updates its timers at once. In case that process dies first, a
/// wake-up does so after this long.
const SYNC_GRACE: Duration = Duration::from_secs(10);

/// The one record that a publish, a pause or a switch changes, so each is all or nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkflowRecord {
    pub name: String,
    pub id: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub live: Option<Live>,
    pub latest: u32,
    /// The hash of the draft's file.
    pub draft: String,
    pub paused: bool,
    /// Why it was paused, if an app and not a person brought that about.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended: Option<String>,
    /// The greatest epoch given out so far.
    pub epoch: u64,
    pub listeners: BTreeMap<String, Listener>,
    /// Set until the timer records have been made to match.
    pub sync_timers_at: Option<Timestamp>,
    /// A hash of the live version's overlap limits and rates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: Option<String>,
    /// The live version reads `run.others`, so the runs of every version are counted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub counts_runs: bool,
    /// An earlier version had `enrich`, so events may still wait for it in their keys' own groups.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_enriched: bool,
    /// Set when the limits change or counting begins, until the unfinished runs have followed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub review_runs: Option<RunReview>,
    /// Unset if release 0.1.0 made it. That rounded the long numbers that `select` and `items` gave.
    #[serde(default)]
    pub never_rounded: bool,
}

/// Runs are reviewed at once, and again for what a cache or an index did not yet show.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunReview {
    pub due: Timestamp,
    published_at: Timestamp,
}

impl RunReview {
    /// An index is seldom a second behind, but a throttled one can be much more.
    const AGAIN_AFTER: [Duration; 2] = [SYNC_GRACE, Duration::from_secs(120)];

    /// What is left to do after a review that began at `began_at`.
    pub fn remainder(self, began_at: Timestamp) -> Option<Self> {
        let times = Self::AGAIN_AFTER.map(|wait| after(self.published_at, wait));
        times.into_iter().find(|at| began_at < *at).map(|due| Self { due, ..self })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Live {
    pub version: u32,
    pub file: String,
}

/// The state of a trigger or a checkpoint, which is kept under its name from version to version.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Listener {
    pub run_as: String,
    /// How that user lost access. It stays until the trigger is reassigned.
    pub stopped: Option<String>,
    pub epoch: u64,
    /// When this epoch began.
    pub since: Timestamp,
    /// When it last began to listen to its present source. Other changes of epoch leave this alone.
    pub resumed_at: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub breaks: Breaks,
    /// Changes when a poll or an agent is given another source, of which it remembers nothing.
    pub basis: Option<String>,
    /// A poll's `every`.
    pub poll_ms: Option<u64>,
    /// The connection that it listens through.
    pub connection: Option<String>,
    /// Its source is an app or an event bus.
    #[serde(skip_serializing_if = "is_default")]
    pub subscribes: bool,
    /// The name of the subscription that it uses while it listens.
    pub subscription: Option<String>,
    /// The agent or group that listens for it.
    pub agent: Option<String>,
    /// The hash of its token.
    pub token: Option<String>,
    pub timing: Option<Timing>,
    pub expect_ms: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub disabled: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub off: bool,
    /// It is not in the live version.
    #[serde(skip_serializing_if = "is_default")]
    pub removed: bool,
    pub retired: Option<Retired>,
}

/// What a schedule took from the publish that introduced it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    spec: String,
    anchor: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    zone: Option<String>,
    /// A hash of `except` and `move`, which can change without moving the anchor.
    #[serde(default, skip_serializing_if = "is_default")]
    exceptions: Option<String>,
    /// The var that `except` names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub var: Option<String>,
}

/// A removed checkpoint, which listens on while older runs may wait for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retired {
    pub last: Live,
    pub review_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListenerState {
    Listening,
    Disabled,
    Off,
    Paused,
    Stopped,
}

impl Timing {
    pub fn schedule(&self, spec: &Spec) -> Result<Schedule, SpecError> {
        Schedule::new(spec, self.anchor, self.zone.as_deref())
    }
}

impl Listener {
    /// Absent when the name is no longer in use.
    pub fn state(&self, paused: bool) -> Option<ListenerState> {
        match self {
            Self { removed: true, retired: None, .. } => None,
            Self { disabled: true, .. } => Some(ListenerState::Disabled),
            Self { off: true, .. } => Some(ListenerState::Off),
            Self { checkpoint: false, .. } if paused => Some(ListenerState::Paused),
            Self { stopped: Some(_), .. } => Some(ListenerState::Stopped),
            _ => Some(ListenerState::Listening),
        }
    }

    pub fn listens(&self, paused: bool) -> bool {
        self.state(paused) == Some(ListenerState::Listening)
    }

    /// A stop or a suspension is a fault and not a choice, so a poll catches up after it.
    fn is_meant_to_listen(&self, paused_by_a_person: bool) -> bool {
        matches!(
            self.state(paused_by_a_person),
            Some(ListenerState::Listening | ListenerState::Stopped)
        )
    }

    pub fn expect(&self) -> Option<Duration> {
        self.expect_ms.map(Duration::from_millis)
    }

    /// The schedule that a trigger fires or polls on.
    pub fn spec(trigger: &Trigger) -> Option<&Spec> {
        match &trigger.source {
            SourceKind::Schedule(spec) => Some(spec),
            SourceKind::Poll(poll) => poll.schedule.as_ref(),
            _ => None,
        }
    }

    /// Takes what the record must know of a trigger's source. Returns whether a poll starts afresh.
    fn adopt_source(&mut self, trigger: &Trigger) -> bool {
        let poll = if let SourceKind::Poll(poll) = &trigger.source { Some(poll) } else { None };
        let was_polled = self.poll_ms.is_some() && !self.removed;
        let earlier = std::mem::replace(&mut self.basis, basis(trigger));
        self.poll_ms = poll.map(|poll| poll.every.as_millis() as u64);
        let connection = trigger.interest().and_then(Interest::connection);
        self.connection =
            connection.or(poll.and_then(|p| p.source.call.connection())).map(str::to_owned);
        self.subscribes = trigger.interest().is_some();
        self.agent = trigger.source.agent().map(str::to_owned);
        was_polled && poll.is_some() && earlier != self.basis
    }

    /// Keeps what tells the items of a pause from the others. `ended` is a span of listening that
    /// ends now.
    fn note_break(
        &mut self,
        old: &Self,
        ended: Option<Span>,
        was_halted: bool,
        spans_kept: usize,
        now: Timestamp,
    ) {
        let is_polled = old.poll_ms.is_some() && self.poll_ms.is_some();
        let began_at = old.breaks.began_at.or(ended.map(|span| span.0)).filter(|_| is_polled);
        let breaks = &mut self.breaks;
        if old.basis != self.basis {
            *breaks = Breaks { adopted_at: is_polled.then_some(now), ..Breaks::default() };
        } else if is_polled {
            breaks.halted_at = was_halted.then_some(now).or(breaks.halted_at);
            breaks.listened = ended.or(breaks.listened);
        } else if self.agent.is_some() {
            breaks.watched.extend(ended);
            breaks.watched.drain(..breaks.watched.len().saturating_sub(spans_kept));
        }
        breaks.began_at = began_at;
    }

    fn has_timers(&self) -> bool {
        self.timing.is_some() || self.expect_ms.is_some() || self.poll_ms.is_some()
    }

    /// Whether tripline makes and checks this trigger's token.
    pub fn uses_token(trigger: &Trigger) -> bool {
        matches!(&trigger.source, SourceKind::Webhook(hook)
            if hook.provider == Provider::Token && hook.secrets.is_empty())
    }
}

impl WorkflowRecord {
    pub const REVIEW_RETIRED_EVERY: Duration = Duration::from_secs(86_400);

    pub fn new(name: &str, id: String, now: Timestamp) -> Self {
        let name = name.to_owned();
        Self { name, id, created_at: now, updated_at: now, never_rounded: true, ..Self::default() }
    }

    /// A trigger that is in use, and the version that defines it.
    pub fn listener(&self, name: &str) -> Option<(&Listener, &Live)> {
        let listener = self.listeners.get(name)?;
        let live = self.live.as_ref().filter(|_| !listener.removed);
        Some((listener, listener.retired.as_ref().map(|retired| &retired.last).or(live)?))
    }

    /// Whether an agent listens for this trigger. It goes on through a stop or a suspension, whose
    /// events are kept as `paused`: an agent that gives up a folder forgets which files it has sent.
    pub fn is_watched(&self, listener: &Listener) -> bool {
        listener.agent.is_some() && listener.is_meant_to_listen(self.is_paused_by_a_person())
    }

    fn is_paused_by_a_person(&self) -> bool {
        self.paused && self.suspended.is_none()
    }

    /// Makes `workflow` the live version, and returns warnings. Follow it with [`Self::conclude`].
    ///
    /// `buckets_close_in` is how long the outgoing version's buckets may yet take to become runs.
    pub fn go_live(
        &mut self,
        workflow: &Workflow,
        live: Live,
        publisher: (&str, Option<&str>),
        buckets_close_in: Duration,
        now: Timestamp,
    ) -> Result<Vec<String>, String> {
        let (actor, zone) = publisher;
        // An older version may hold a schedule that has ended since.
        let is_new = live.version > self.latest;
        let review_at = after(now, buckets_close_in + Self::REVIEW_RETIRED_EVERY);
        for (name, listener) in &mut self.listeners {
            if !listener.removed && workflow.listener(name).is_none() {
                listener.removed = true;
                let last = self.live.clone().filter(|_| listener.checkpoint);
                listener.retired = last.map(|last| Retired { last, review_at });
            }
        }
        let mut warnings = Vec::new();
        for (name, trigger) in workflow.listeners() {
            let first = || Listener { run_as: actor.to_owned(), ..Listener::default() };
            let listener = self.listeners.entry(name.clone()).or_insert_with(first);
            let earlier = listener.timing.take();
            if let Some(spec) = Listener::spec(trigger) {
                let timing = timing(spec, earlier, zone, is_new, now)
                    .map_err(|error| format!("trigger `{name}`: {error}"))?;
                warnings.extend(timing.zone.as_ref().map(|zone| {
                    format!("trigger `{name}` names no `timezone`, so it uses {zone}")
                }));
                listener.timing = Some(timing);
            }
            if listener.adopt_source(trigger) {
                warnings.push(format!(
                    "trigger `{name}` has a new source, `items`, `id` or `modified`, so what it has \
                     seen no longer counts and its `start` applies again"
                ));
            }
            listener.expect_ms = trigger.expect.map(|expect| expect.as_millis() as u64);
            listener.checkpoint = workflow.checkpoints.contains_key(name);
            listener.disabled = !trigger.enabled;
            (listener.removed, listener.retired) = (false, None);
        }
        let earlier = std::mem::replace(&mut self.limits, limits_hash(workflow));
        let counted =
            std::mem::replace(&mut self.counts_runs, workflow.steps_read(&["run", "others"]));
        let has_new_limits = self.limits.is_some() && self.limits != earlier;
        if self.live.is_some() && (has_new_limits || (self.counts_runs && !counted)) {
            self.review_runs = Some(RunReview { due: now, published_at: now });
        }
        self.latest = self.latest.max(live.version);
        self.live = Some(live);
        self.forget_removed();
        Ok(warnings)
    }

    fn forget_removed(&mut self) {
        let mut excess = self.listeners.len().saturating_sub(MAX_LISTENERS);
        self.listeners.retain(|_, listener| {
            let worth_keeping = excess == 0 && (listener.token.is_some() || listener.off);
            let keep = listener.state(false).is_some() || worth_keeping;
            excess = excess.saturating_sub(usize::from(!keep));
            keep
        });
    }

    /// Ends any change to the record: gives new epochs where they are needed.
    pub fn conclude(&mut self, before: &Self, now: Timestamp) {
        let mut timers_changed = before
            .listeners
            .iter()
            .any(|(name, old)| old.has_timers() && !self.listeners.contains_key(name));
        let [was_paused, is_paused] = [before, &*self].map(Self::is_paused_by_a_person);
        let spans_kept = (MAX_SPANS / self.listeners.len().max(1)).clamp(1, MAX_SPANS_EACH);
        for (name, listener) in &mut self.listeners {
            let old = before.listeners.get(name);
            let undisturbed = old.filter(|old| {
                old.is_meant_to_listen(was_paused) == listener.is_meant_to_listen(is_paused)
                    && old.basis == listener.basis
            });
            if undisturbed.is_some_and(|old| {
                (&old.timing, old.expect_ms, old.poll_ms, &old.stopped)
                    == (&listener.timing, listener.expect_ms, listener.poll_ms, &listener.stopped)
                    && old.listens(before.paused) == listener.listens(self.paused)
            }) {
                continue;
            }
            if let Some(old) = old {
                let was_on = old.is_meant_to_listen(was_paused);
                let ended = (was_on && undisturbed.is_none()).then_some(Span(old.resumed_at, now));
                let was_halted = was_on && !old.listens(before.paused);
                listener.note_break(old, ended, was_halted, spans_kept, now);
            }
            if undisturbed.is_none() {
                listener.resumed_at = now.max(after(listener.resumed_at, Duration::from_micros(1)));
            }
            self.epoch += 1;
            (listener.epoch, listener.since) = (self.epoch, now);
            timers_changed |= listener.has_timers() || old.is_some_and(Listener::has_timers);
        }
        if timers_changed {
            self.sync_timers_at = Some(after(now, SYNC_GRACE));
        }
        self.updated_at = now;
    }

    pub fn due(&self) -> Option<Timestamp> {
        let reviews = self.listeners.values().filter_map(|l| Some(l.retired.as_ref()?.review_at));
        reviews.chain(self.sync_timers_at).chain(self.review_runs.map(|it| it.due)).min()
    }
}

fn basis(trigger: &Trigger) -> Option<String> {
    let hash = match &trigger.source {
        SourceKind::Poll(poll) => {
            let [id, modified] =
                [&trigger.id, &trigger.modified].map(|expr| expr.as_ref().map_or("", Expr::source));
            let items = trigger.items.as_ref().map_or("", |items| items.source());
            digest(&[&poll.source.fingerprint, items, id, modified])
        }
        SourceKind::File { agent, folder, pattern, recursive, .. } => {
            let pattern = pattern.as_deref().unwrap_or_default();
            digest(&[agent, &folder.source(), pattern, &recursive.to_string()])
        }
        SourceKind::Hotkey { agent, keys } => digest(&[agent, &keys.to_string()]),
        _ => return None,
    };
    Some(hash[..12].to_owned())
}

fn timing(
    spec: &Spec,
    earlier: Option<Timing>,
    zone: Option<&str>,
    must_fire: bool,
    now: Timestamp,
) -> Result<Timing, SpecError> {
    let hash =
        |spec: &Spec| digest(&[&serde_json::to_string(spec).unwrap_or_default()])[..12].to_owned();
    let fingerprint = hash(&Spec { except: None, moves: None, ..spec.clone() });
    let (exceptions, var) =
        (spec.except.as_ref().map(|_| hash(spec)), spec.var().map(str::to_owned));
    let zone = zone.filter(|_| spec.needs_zone()).map(str::to_owned);
    let timing = match earlier.filter(|earlier| earlier.spec == fingerprint) {
        Some(earlier) if earlier.exceptions == exceptions => return Ok(earlier),
        Some(earlier) => Timing { exceptions, var, zone: earlier.zone.or(zone), ..earlier },
        None => Timing { spec: fingerprint, anchor: now, zone, exceptions, var },
    };
    let schedule = timing.schedule(spec)?;
    if must_fire {
        schedule.check_fires(now)?;
    }
    Ok(timing)
}

#[cfg(test)]
mod tests;

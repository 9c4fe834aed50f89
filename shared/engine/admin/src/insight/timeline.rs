//! Plays events against each other in simulated time: claims, buckets and overlap locks.
//!
//! `Bucket` and `Lock` decide here as they do in admission. This is only their store and clock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use tripline_rules::screening::Keys;
use tripline_rules::{
    Admission, Bucket, ClaimId, Displaced, EntryId, ErrorSource, Lock, Outcome, OverlapRule,
    Receipt, RunId, Takes, after, until,
};
use tripline_runtime::lifecycle::WAITED_TOO_LONG;
use tripline_workflow::{Trigger, Workflow};

use super::outcome::{SimBucket, SimOutcome};
use super::predict::{End, Prediction, origin_of};
use crate::wire::Recorded;

/// Stands for the duration of a run that is still going, which keeps its slot to the end.
pub(super) const ENDLESS: Duration = Duration::MAX;

/// What every play of the same events has in common.
pub(super) struct Scenario<'a> {
    pub workflow: &'a Workflow,
    /// In order of acceptance.
    pub records: &'a [&'a Recorded],
    pub recorded: &'a [SimOutcome],
    /// How long a run takes if the record does not say.
    pub typical: Duration,
    pub now: Timestamp,
}

#[derive(Default)]
pub(super) struct Playback {
    pub outcomes: Vec<SimOutcome>,
    pub waited: usize,
    pub cancelled: usize,
    /// Runs that held a slot for the typical time.
    pub guessed: usize,
}

/// Something due at a simulated time. A run is identified by the index of its last event.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Alarm {
    Finish { lock: String, run: usize },
    Promote { lock: String },
    GiveUp { lock: String, run: usize },
    Close { bucket: String },
}

#[derive(Default)]
struct QueuedLock {
    lock: Lock,
    /// Each run, and when it gives up.
    queue: VecDeque<(usize, Option<Timestamp>)>,
}

struct Timeline<'a> {
    scenario: &'a Scenario<'a>,
    result: Playback,
    now: Timestamp,
    alarms: BTreeSet<(Timestamp, Alarm)>,
    /// The event that has each id, and until when.
    claims: BTreeMap<String, (usize, Timestamp)>,
    buckets: BTreeMap<String, (Bucket, Vec<usize>)>,
    /// The events of each run that was a bucket.
    members: BTreeMap<usize, Vec<usize>>,
    locks: BTreeMap<String, QueuedLock>,
    runs: BTreeMap<RunId, usize>,
}

/// Absent if the event's run never started, or a newer one cut it short.
pub(super) fn duration_of(record: &Recorded) -> Option<Duration> {
    let run = record.trace.run.filter(|run| run.stopped_by != Some(ErrorSource::Overlap))?;
    let started_at = run.started_at?;
    Some(run.finished_at.map_or(ENDLESS, |finished_at| until(finished_at, started_at)))
}

fn run_id(run: usize) -> RunId {
    let name = run.to_string();
    RunId(EntryId::new(&ClaimId::new(&name, &[]), &Receipt::new(&name, 0)))
}

/// There is one prediction for each record.
pub(super) fn play(scenario: &Scenario, predictions: &[Prediction]) -> Playback {
    let mut timeline = Timeline {
        scenario,
        result: Playback { outcomes: scenario.recorded.to_vec(), ..Playback::default() },
        now: Timestamp::MIN,
        alarms: BTreeSet::new(),
        claims: BTreeMap::new(),
        buckets: BTreeMap::new(),
        members: BTreeMap::new(),
        locks: BTreeMap::new(),
        runs: BTreeMap::new(),
    };
    for (event, prediction) in predictions.iter().enumerate() {
        timeline.advance(scenario.records[event].accepted_at());
        timeline.arrive(event, prediction);
    }
    timeline.advance(scenario.now.max(timeline.now));
    for (_, events) in std::mem::take(&mut timeline.buckets).into_values() {
        timeline.set_bucket(&events, false);
    }
    timeline.result
}

impl<'a> Timeline<'a> {
    fn trigger(&self, event: usize) -> Option<&'a Trigger> {
        self.scenario.workflow.listener(&self.scenario.records[event].trigger)
    }

    fn advance(&mut self, to: Timestamp) {
        while self.alarms.first().is_some_and(|(at, _)| *at <= to) {
            let Some((at, alarm)) = self.alarms.pop_first() else { break };
            self.now = self.now.max(at);
            self.on_alarm(alarm);
        }
        self.now = to;
    }

    fn on_alarm(&mut self, alarm: Alarm) {
        match alarm {
            Alarm::Finish { lock, run } => {
                self.change_lock(lock, |_, state| state.lock.release(&run_id(run)));
            }
            Alarm::Promote { lock } => self.change_lock(lock, |_, _| {}),
            Alarm::GiveUp { lock, run } => self.change_lock(lock, |timeline, state| {
                if let Some(place) = state.queue.iter().position(|(queued, _)| *queued == run) {
                    state.queue.remove(place);
                    state.lock.leave();
                    timeline.conclude(run, Outcome::Dropped, WAITED_TOO_LONG);
                }
            }),
            Alarm::Close { bucket } => {
                if self.buckets.get(&bucket).is_some_and(|(open, _)| open.closes_at <= self.now) {
                    self.close(&bucket);
                }
            }
        }
    }

    fn arrive(&mut self, event: usize, prediction: &Prediction) {
        let claim = prediction.claim.as_ref().and_then(|claim| self.claims.get(claim));
        if let Some((holder, _)) = claim.filter(|(_, until)| self.now < *until) {
            let reason = format!("{} has its id.", self.scenario.records[*holder].id);
            self.result.outcomes[event] = SimOutcome { outcome: "duplicate", reason, bucket: None };
            return;
        }
        match &prediction.end {
            End::AsRecorded => {}
            End::Stops(outcome) => self.result.outcomes[event] = outcome.clone(),
            End::Enters { keys, bytes } => match &keys.bucket {
                Some(bucket) => self.collect(event, bucket, keys, *bytes),
                None => self.open_run(event, keys.overlap.as_deref()),
            },
        }
        let used = ["started", "queued", "failed", "collected", "resumed", "dropped"];
        if let Some((claim, trigger)) = prediction.claim.clone().zip(self.trigger(event))
            && used.contains(&self.result.outcomes[event].outcome)
        {
            self.claims.insert(claim, (event, after(self.now, trigger.remember)));
        }
    }

    fn collect(&mut self, event: usize, id: &str, keys: &Keys, bytes: usize) {
        let Some(settings) = self.trigger(event).and_then(|it| it.bucket.as_ref()) else { return };
        if self.buckets.get(id).is_some_and(|(bucket, _)| !bucket.takes(bytes, self.now)) {
            self.close(id);
        }
        let (record, now) = (self.scenario.records[event], self.now);
        let open = || (Bucket::open(run_id(event), origin_of(record), now), Vec::new());
        let (bucket, events) = self.buckets.entry(id.to_owned()).or_insert_with(open);
        events.push(event);
        bucket.overlap_key.clone_from(&keys.overlap);
        self.result.outcomes[event] =
            SimOutcome::new(Outcome::Collected, "It is collected in a bucket.");
        if bucket.add(settings, bytes, now) {
            self.close(id);
        } else {
            self.alarms.insert((bucket.closes_at, Alarm::Close { bucket: id.to_owned() }));
        }
    }

    fn close(&mut self, id: &str) {
        let Some((bucket, events)) = self.buckets.remove(id) else { return };
        let run = events[events.len() - 1];
        self.set_bucket(&events, false);
        self.members.insert(run, events);
        self.open_run(run, bucket.overlap_key.as_deref());
    }

    fn set_bucket(&mut self, events: &[usize], is_dropped: bool) {
        let bucket = SimBucket::of(events, is_dropped);
        events.iter().for_each(|event| self.result.outcomes[*event].bucket = Some(bucket));
    }

    /// A bucket's events stay `collected`, whatever becomes of its run.
    fn conclude(&mut self, run: usize, outcome: Outcome, reason: &str) {
        if !self.members.contains_key(&run) {
            self.result.outcomes[run] = SimOutcome::new(outcome, reason);
        } else if matches!(outcome, Outcome::Skipped | Outcome::Dropped) {
            let events = self.members.remove(&run).unwrap_or_default();
            self.set_bucket(&events, true);
            let reason = format!("The run of its bucket is dropped. {reason}");
            events.iter().for_each(|event| self.result.outcomes[*event].reason.clone_from(&reason));
        }
    }

    fn open_run(&mut self, run: usize, key: Option<&str>) {
        let record = self.scenario.records[run];
        let Some((rule, key)) = OverlapRule::of(self.scenario.workflow, &record.trigger).zip(key)
        else {
            return self.conclude(run, Outcome::Started, "It starts a run.");
        };
        let (id, overlap) = (rule.lock_id(&origin_of(record), key), rule.overlap);
        self.change_lock(id.clone(), |timeline, state| {
            state.lock.configure(overlap);
            let (give_up_at, displaced) =
                match state.lock.admit(&run_id(run), String::new(), overlap, timeline.now) {
                    Admission::Start(hold) => return timeline.start(run, &id, hold),
                    Admission::Skip { reason } => {
                        let reason = timeline.in_events(&reason);
                        return timeline.conclude(run, Outcome::Skipped, &reason);
                    }
                    Admission::Overflow { reason } => {
                        return timeline.conclude(run, Outcome::Dropped, &reason);
                    }
                    Admission::Queue { give_up_at, displaced, .. } => (give_up_at, displaced),
                };
            match displaced {
                Some(Displaced::Queued) => {
                    let reason = format!("The run of {} takes its place in the queue.", record.id);
                    if let Some((replaced, _)) = state.queue.pop_front() {
                        timeline.conclude(replaced, Outcome::Dropped, &reason);
                    }
                }
                // The cancelled run is assumed to stop at once, which frees its slot.
                Some(Displaced::Active(victim)) => {
                    state.lock.release(&victim);
                    timeline.result.cancelled += 1;
                }
                None => {}
            }
            let reason = format!("Its run is still waiting for {}.", state.lock.obstacle());
            timeline.conclude(run, Outcome::Queued, &reason);
            timeline.result.waited += usize::from(!state.lock.can_start(timeline.now));
            state.queue.push_back((run, give_up_at));
            let give_up = Alarm::GiveUp { lock: id.clone(), run };
            timeline.alarms.extend(give_up_at.map(|at| (at, give_up)));
        });
    }

    /// Makes a change to a lock, then starts what it lets in.
    fn change_lock(&mut self, id: String, change: impl FnOnce(&mut Self, &mut QueuedLock)) {
        let mut state = self.locks.remove(&id).unwrap_or_default();
        change(self, &mut state);
        while state.lock.can_promote(self.now)
            && let Some((next, give_up_at)) = state.queue.pop_front()
        {
            match state.lock.promote(&run_id(next), give_up_at, self.now) {
                Some(hold) => self.start(next, &id, hold),
                None => self.conclude(next, Outcome::Dropped, WAITED_TOO_LONG),
            }
        }
        state.lock.reschedule(self.now);
        let due = state.lock.due.filter(|due| *due > self.now);
        self.alarms.extend(due.map(|due| (due, Alarm::Promote { lock: id.clone() })));
        self.locks.insert(id, state);
    }

    fn start(&mut self, run: usize, lock: &str, hold: Takes) {
        self.conclude(run, Outcome::Started, "It starts a run.");
        if hold == Takes::Nothing {
            return;
        }
        self.runs.insert(run_id(run), run);
        let recorded = duration_of(self.scenario.records[run]);
        self.result.guessed += usize::from(recorded.is_none());
        let duration = recorded.unwrap_or(self.scenario.typical);
        let lock = lock.to_owned();
        self.alarms.insert((after(self.now, duration), Alarm::Finish { lock, run }));
    }

    /// A simulated run has no id, so a reason that starts with one names its event instead.
    fn in_events(&self, reason: &str) -> String {
        let named = reason.split_once(' ').and_then(|(first, rest)| {
            let run = self.runs.get(&RunId::parse(first)?)?;
            Some(format!("The run of {} {rest}", self.scenario.records[*run].id))
        });
        named.unwrap_or_else(|| reason.to_owned())
    }
}

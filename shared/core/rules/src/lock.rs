//! Decides which of one overlap key's runs may start.
//!
//! Invariant: no more than `limit` runs are active, no span of the rate's length holds more starts
//! than it allows, and nothing starts ahead of a queued run.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_workflow::{Overlap, Policy, Rate};

use crate::{LockOwner, RETENTION, RateWindow, RunId, after};

/// Places count up from the middle at the back of the queue, and down at its front.
const MIDDLE: u64 = 1 << 48;

/// The queued runs are records of their own, so this one does not grow with the queue.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Lock {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<LockOwner>,
    limit: Option<u32>,
    rate: Option<RateLimit>,
    active: Vec<ActiveRun>,
    pub queued: u32,
    joined: u64,
    jumped: u64,
    /// What `joined` was after the last run that came during a hold.
    #[serde(skip_serializing_if = "crate::is_default")]
    held_to: u64,
    starts: RateWindow,
    /// Under `cancel` and `latest`, the arrival order of the newest run.
    newest: Option<String>,
    /// When it next has a queued run to start.
    pub due: Option<Timestamp>,
    /// When it may be forgotten.
    pub expires: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct RateLimit {
    count: u32,
    millis: i64,
}

impl From<RateLimit> for Rate {
    fn from(RateLimit { count, millis }: RateLimit) -> Self {
        Self { count, per: Duration::from_millis(millis.unsigned_abs()) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct ActiveRun {
    run: RunId,
    #[serde(default)]
    stopping: bool,
}

/// What a lock has done with a new run. Whoever stores the runs and the queue has to do the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    Start(Takes),
    Queue { place: String, give_up_at: Option<Timestamp>, displaced: Option<Displaced> },
    Skip { reason: String },
    Overflow { reason: String },
}

/// What a run that starts takes of its lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    /// It must release the slot when it ends.
    Slot,
    /// The lock has only a rate.
    Nothing,
}

/// The run that has to make way for a new one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Displaced {
    /// The one at the front of the queue is dropped.
    Queued,
    /// It is cancelled, and keeps its slot until it has stopped.
    Active(RunId),
}

impl Lock {
    /// Takes on a version's limit and rate. Returns whether they differ from those that it had.
    pub fn configure(&mut self, overlap: &Overlap) -> bool {
        let before = (self.limit, self.rate);
        self.limit = overlap.limit;
        let to_limit = |count, per: Duration| RateLimit { count, millis: per.as_millis() as i64 };
        self.rate = overlap.rate.as_ref().map(|rate| to_limit(rate.count, rate.per));
        before != (self.limit, self.rate)
    }

    pub fn is_busy(&self) -> bool {
        self.queued > 0 || !self.active.is_empty()
    }

    /// The rule for a run that comes now. During a hold, and while its runs are still queued, the
    /// slots are full because of it, so each run is queued, whatever the policy, and for as long as it takes.
    pub fn under_hold(&mut self, overlap: Overlap, is_held: bool) -> Overlap {
        if is_held && (self.queued > 0 || self.is_full()) {
            self.held_to = self.joined + 1;
        }
        let has_left = self.joined.saturating_sub(self.queued.into());
        if overlap.limit.is_none() || self.held_to <= has_left {
            return overlap;
        }
        Overlap { policy: Policy::Queue, max_queued: None, max_wait: None, ..overlap }
    }

    /// `order` is the run's order of arrival. A run that is skipped or overflows changes nothing.
    pub fn admit(
        &mut self,
        run: &RunId,
        order: String,
        overlap: &Overlap,
        now: Timestamp,
    ) -> Admission {
        if self.queued == 0 && self.can_start(now) {
            self.note_arrival(overlap, order);
            return Admission::Start(self.start(run, now));
        }
        let is_full = self.is_full();
        let victim = self.active.iter_mut().find(|active| !active.stopping && is_full);
        let displaced = match (overlap.policy, victim, overlap.max_queued) {
            (Policy::Skip, ..) => return Admission::Skip { reason: self.skip_reason() },
            (Policy::Cancel, Some(victim), _) => {
                victim.stopping = true;
                Some(Displaced::Active(victim.run.clone()))
            }
            (Policy::Cancel | Policy::Latest, ..) if self.queued > 0 => {
                self.leave();
                Some(Displaced::Queued)
            }
            (_, _, Some(max)) if self.queued >= max => {
                let reason = format!("The queue was full: `max_queued` is {max}.");
                return Admission::Overflow { reason };
            }
            _ => None,
        };
        self.note_arrival(overlap, order);
        let give_up_at = overlap.max_wait.map(|wait| after(now, wait));
        Admission::Queue { place: self.join(), give_up_at, displaced }
    }

    pub fn can_promote(&self, now: Timestamp) -> bool {
        self.queued > 0 && self.can_start(now)
    }

    /// Takes the run at the front out of the queue, and starts it unless it has waited too long.
    pub fn promote(
        &mut self,
        run: &RunId,
        give_up_at: Option<Timestamp>,
        now: Timestamp,
    ) -> Option<Takes> {
        self.leave();
        give_up_at.is_none_or(|at| now < at).then(|| self.start(run, now))
    }

    fn skip_reason(&self) -> String {
        match self.active.first().filter(|_| self.is_full()) {
            Some(active) => format!("{} was still active, and `overlap` is `skip`.", active.run),
            None => "The `rate` allowed no more starts, and `overlap` is `skip`.".to_owned(),
        }
    }

    /// What a run that joins the queue now is waiting for.
    pub fn obstacle(&self) -> String {
        match self.limit.filter(|_| self.is_full() || self.rate.is_none()) {
            Some(limit) => format!("its turn under an overlap limit of {limit}"),
            None => "its turn under the overlap rate".to_owned(),
        }
    }

    fn is_full(&self) -> bool {
        self.limit.is_some_and(|limit| self.active.len() >= limit as usize)
    }

    fn rate_allows_at(&self, now: Timestamp) -> Timestamp {
        self.rate.map_or(now, |rate| self.starts.next_start(rate.into(), 0, now))
    }

    pub fn can_start(&self, now: Timestamp) -> bool {
        !self.is_full() && self.rate_allows_at(now) <= now
    }

    fn start(&mut self, run: &RunId, now: Timestamp) -> Takes {
        if let Some(rate) = self.rate {
            self.starts.note(rate.into(), now);
        }
        if self.limit.is_none() {
            return Takes::Nothing;
        }
        self.active.push(ActiveRun { run: run.clone(), stopping: false });
        Takes::Slot
    }

    /// Frees the run's slot. Releasing twice frees nothing more.
    pub fn release(&mut self, run: &RunId) {
        self.active.retain(|active| active.run != *run);
    }

    /// Returns the place at the back of the queue.
    fn join(&mut self) -> String {
        self.queued += 1;
        self.joined += 1;
        format!("{:016x}", MIDDLE + self.joined)
    }

    /// Returns a place ahead of all others, for a run that is already queued.
    pub fn jump(&mut self) -> String {
        self.jumped += 1;
        format!("{:016x}", MIDDLE - self.jumped)
    }

    pub fn leave(&mut self) {
        self.queued = self.queued.saturating_sub(1);
    }

    fn note_arrival(&mut self, overlap: &Overlap, order: String) {
        let supersedes = matches!(overlap.policy, Policy::Cancel | Policy::Latest);
        self.newest = self.newest.take().max(Some(order)).filter(|_| supersedes);
    }

    /// Whether something newer than `order` has come under `cancel` or `latest`.
    pub fn supersedes(&self, order: &str) -> bool {
        self.newest.as_deref().is_some_and(|newest| newest > order)
    }

    /// Sets `due` and `expires` after a change.
    pub fn reschedule(&mut self, now: Timestamp) {
        let next_start = self.rate_allows_at(now);
        self.due = (self.queued > 0 && !self.is_full()).then_some(next_start);
        let for_rate = Duration::from_millis(self.rate.map_or(0, |rate| rate.millis as u64 + 1000));
        let keep = if self.newest.is_some() { for_rate.max(RETENTION) } else { for_rate };
        self.expires = (!self.is_busy()).then(|| after(now, keep));
    }
}

#[cfg(test)]
mod tests {
    use tripline_workflow::Workflow;

    use super::*;
    use crate::tests::at;
    use crate::tests::run_id;

    fn configured(settings: &str) -> (Lock, Overlap) {
        let file = format!(
            "{{name: w, triggers: {{t: {{manual: {{}}}}}}, overlap: {settings}, \
             steps: [{{name: s, log: x}}]}}"
        );
        let overlap =
            Workflow::parse(&file, &tripline_connectors::catalogue()).unwrap().overlap.unwrap();
        let mut lock = Lock::default();
        lock.configure(&overlap);
        (lock, overlap)
    }

    /// What becomes of runs that arrive together while none ends.
    #[track_caller]
    fn check(settings: &str, want: &str) {
        let (mut lock, overlap) = configured(settings);
        let mut got = Vec::new();
        for n in 0..want.split(' ').count() {
            got.push(match lock.admit(&run_id(&n.to_string()), n.to_string(), &overlap, at(0)) {
                Admission::Start(_) => "start",
                Admission::Queue { displaced: None, .. } => "queue",
                Admission::Queue { displaced: Some(Displaced::Queued), .. } => "replace",
                Admission::Queue { displaced: Some(Displaced::Active(_)), .. } => "cancel",
                Admission::Skip { .. } => "skip",
                Admission::Overflow { .. } => "overflow",
            });
        }
        assert_eq!(got.join(" "), want);
    }

    #[test]
    fn each_policy_at_its_limit() {
        check("queue", "start queue queue");
        check("{limit: 2, max_queued: 1}", "start start queue overflow");
        check("skip", "start skip skip");
        check("latest", "start queue replace replace");
        check("cancel", "start cancel replace");
        check("{policy: cancel, limit: 2}", "start start cancel cancel replace");
        check("{rate: 3/60s}", "start start start queue queue");
    }

    #[test]
    fn f21_a_rate_counts_starts_in_a_sliding_span() {
        let (mut lock, _) = configured("{rate: 3/60s}");
        for second in [0, 10, 20] {
            assert!(lock.can_start(at(second)));
            lock.start(&run_id("r"), at(second));
        }
        lock.join();
        lock.reschedule(at(20));
        assert_eq!(lock.due, Some(at(60)));
        assert!(!lock.can_start(at(59)) && lock.can_start(at(60)));
        lock.start(&run_id("r"), at(60));
        assert!(!lock.can_start(at(69)) && lock.can_start(at(70)));
    }

    #[test]
    fn a_clock_that_is_behind_frees_no_start_early() {
        let (mut lock, _) = configured("{rate: 3/60s}");
        for second in [0, 3, 1, 62] {
            lock.start(&run_id("r"), at(second));
        }
        assert!(!lock.can_start(at(62)) && lock.can_start(at(63)));
    }

    #[test]
    fn a_long_rate_keeps_the_lock_small() {
        let (mut lock, _) = configured("{rate: 10000/1d}");
        for n in 0..10_000 {
            assert!(lock.can_start(at(n * 8)));
            lock.start(&run_id("r"), at(n * 8));
            assert!(serde_json::to_string(&lock).unwrap().len() < 2000);
        }
        assert!(!lock.can_start(at(86_399)) && lock.can_start(at(87_840)));
    }

    #[test]
    fn f22_releasing_twice_frees_one_slot() {
        let (mut lock, _) = configured("queue");
        lock.start(&run_id("a"), at(0));
        lock.release(&run_id("a"));
        lock.start(&run_id("b"), at(1));
        lock.release(&run_id("a"));
        assert!(!lock.can_start(at(2)));
    }

    #[test]
    fn the_latest_jump_is_first_in_the_queue() {
        let mut lock = Lock::default();
        let [first, second] = [lock.join(), lock.join()];
        let [jumped, jumped_later] = [lock.jump(), lock.jump()];
        assert!([jumped_later, jumped, first, second].is_sorted());
    }
}

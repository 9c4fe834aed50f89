//! The oracle: one check for each promise, shown every commit and every outbound call.

/// Fails the check, with a message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}

mod arrival;
mod buckets;
mod checkpoints;
mod executions;
mod holds;
mod isolation;
mod kept;
mod limits;
mod monthly_limit;
mod one_run;
mod outcomes;
mod overlap;
mod polls;
pub mod progress;
mod retries;
mod schedules;
mod secrets;
mod steps;

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
pub use secrets::SECRET_PREFIX;
use tripline_ports::Change;

use crate::ledger::{Commit, ConnectionCall, Ledger, StepCall};
use crate::scenario::Scenario;
use tripline_memory::MemoryBlobs;

/// The promises of `docs/guarantees.md` in their order, and three that follow from the manual.
#[derive(Clone, Copy, Debug)]
pub enum Promise {
    NothingLost,
    OneRun,
    Outcomes,
    Steps,
    Overlap,
    Buckets,
    Sources,
    MonthlyLimit,
    Isolation,
    Limits,
    Holds,
    Checkpoints,
    Secrets,
    Progress,
}

pub type Verdict = Result<(), String>;

trait Check: Send {
    /// The ledger already holds the commit.
    fn committed(&mut self, _: &Ledger, _: &Commit) -> Verdict {
        Ok(())
    }

    fn called(&mut self, _: &Ledger, _: &StepCall) -> Verdict {
        Ok(())
    }

    fn connected(&mut self, _: &Ledger, _: &ConnectionCall) -> Verdict {
        Ok(())
    }

    fn crashed(&mut self, _process: u32) {}

    /// Faults stopped some minutes ago, and every event has been handled.
    fn rested(&mut self, _: &Ledger, _now: Timestamp) -> Verdict {
        Ok(())
    }

    /// Nothing is left to happen.
    fn ended(&mut self, _: &Ledger) -> Verdict {
        Ok(())
    }
}

fn checks() -> Vec<(Promise, Box<dyn Check>)> {
    vec![
        (Promise::NothingLost, Box::new(kept::Kept::default())),
        (Promise::Sources, Box::new(polls::Polls::default())),
        (Promise::OneRun, Box::new(one_run::OneRun::default())),
        (Promise::Outcomes, Box::new(outcomes::Outcomes)),
        (Promise::Checkpoints, Box::new(checkpoints::Checkpoints::default())),
        (Promise::Secrets, Box::new(secrets::Secrets)),
        (Promise::Steps, Box::new(executions::Executions::default())),
        (Promise::Steps, Box::new(steps::Steps::default())),
        (Promise::Steps, Box::new(retries::Retries)),
        (Promise::Overlap, Box::new(overlap::Overlaps::default())),
        (Promise::Overlap, Box::new(arrival::Arrival::default())),
        (Promise::Buckets, Box::new(buckets::Buckets)),
        (Promise::Sources, Box::new(schedules::Schedules::default())),
        (Promise::MonthlyLimit, Box::new(monthly_limit::MonthlyLimit::default())),
        (Promise::Isolation, Box::new(isolation::Isolation)),
        (Promise::Limits, Box::new(limits::Limits::default())),
        (Promise::Holds, Box::new(holds::Holds)),
    ]
}

pub struct Violation {
    promise: Promise,
    at: Timestamp,
    message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} broken at {:.6}: {}", self.promise, self.at, self.message)
    }
}

pub struct Oracle {
    pub ledger: Ledger,
    pub violations: Vec<Violation>,
    checks: Vec<(Promise, Box<dyn Check>)>,
}

impl Oracle {
    pub fn new(scenario: Arc<Scenario>, blobs: Arc<MemoryBlobs>) -> Self {
        Self { ledger: Ledger::new(scenario, blobs), violations: Vec::new(), checks: checks() }
    }

    pub fn report(&mut self, promise: Promise, at: Timestamp, message: String) {
        self.violations.push(Violation { promise, at, message });
    }

    fn each(&mut self, at: Timestamp, look: impl Fn(&mut dyn Check, &Ledger) -> Verdict) {
        for (promise, check) in &mut self.checks {
            if let Err(message) = look(check.as_mut(), &self.ledger) {
                self.violations.push(Violation { promise: *promise, at, message });
            }
        }
    }

    pub fn committed(&mut self, at: Timestamp, informed_at: Timestamp, changes: &[Change]) {
        if let Err(message) = secrets::are_kept_out(changes) {
            self.report(Promise::Secrets, at, message);
        }
        let commit = self.ledger.note(at, informed_at, changes);
        self.each(at, |check, ledger| check.committed(ledger, &commit));
    }

    pub fn called(&mut self, call: &StepCall) {
        self.each(call.from, |check, ledger| check.called(ledger, call));
    }

    pub fn connected(&mut self, call: &ConnectionCall) {
        self.each(call.from, |check, ledger| check.connected(ledger, call));
    }

    pub fn crashed(&mut self, process: u32) {
        self.checks.iter_mut().for_each(|(_, check)| check.crashed(process));
    }

    pub fn rested(&mut self, now: Timestamp) {
        self.each(now, |check, ledger| check.rested(ledger, now));
    }

    pub fn ended(&mut self, now: Timestamp) {
        self.each(now, |check, ledger| check.ended(ledger));
    }
}

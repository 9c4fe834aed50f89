//! A healthy workflow is served within a bound, whatever its neighbours do.

use std::time::Duration;

use super::{Check, Verdict};
use crate::ledger::{Ledger, StepCall};
use crate::scenario::secs;

/// From the sending of an event, or a schedule's time, until the receiver gets the call.
const LOCAL_BOUND: Duration = secs(1);
const DEPLOYED_BOUND: Duration = secs(5);

pub struct Isolation;

impl Check for Isolation {
    fn called(&mut self, ledger: &Ledger, call: &StepCall) -> Verdict {
        let entry = ledger.runs.get(&call.run).filter(|run| ledger.flow(run).is_healthy());
        let Some(item) = entry.and_then(|entry| ledger.item(entry)) else { return Ok(()) };
        let due = item.scheduled_at.unwrap_or_else(|| ledger.sent[&item.serial].at);
        let bound = if ledger.scenario.processes == 1 { LOCAL_BOUND } else { DEPLOYED_BOUND };
        ensure!(call.from <= due + bound, "{} called after {:#}", call.run, call.from - due);
        Ok(())
    }
}

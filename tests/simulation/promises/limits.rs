//! A connection's `rate` and `concurrency` are never passed, as its receiver sees the calls.

use jiff::Timestamp;

use super::{Check, Verdict};
use crate::ledger::{ConnectionCall, Ledger};
use crate::scenario::secs;

#[derive(Default)]
pub struct Limits {
    starts: Vec<Timestamp>,
    under_way: Vec<ConnectionCall>,
}

impl Check for Limits {
    fn connected(&mut self, ledger: &Ledger, call: &ConnectionCall) -> Verdict {
        let limits = ledger.scenario.limits;
        self.under_way.retain(|other| call.from < other.until);
        self.under_way.push(*call);
        let is_within = limits.concurrency.is_none_or(|most| self.under_way.len() <= most);
        self.starts.push(call.from);
        ensure!(is_within, "{:?} are under way, given {limits:?}", self.under_way);

        let Some((count, span)) = limits.rate else { return Ok(()) };
        let Some(earlier) = self.starts.iter().rev().nth(count) else { return Ok(()) };
        // Processes can agree on a span no better than their clocks do.
        let is_within = *earlier + secs(span) <= call.from + call.clocks_differ_by;
        ensure!(is_within, "{} calls began since {earlier}, given {limits:?}", count + 1);
        Ok(())
    }

    fn crashed(&mut self, process: u32) {
        self.under_way.retain(|call| call.process != process);
    }
}

//! Keeps senders that wait for an answer from starving the executor that they wait for.
//!
//! On AWS each waiting request holds an instance, from the one quota that the executor draws on too.
//! An event that stays undecided is the sign that the executor has none, so its sender leaves, and
//! this instance lets no other sender to that workflow wait until the event has been decided.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tripline_rules::{Item, Origin, after};

use super::{Decision, Intake};
use crate::arrival::Arrival;

/// Senders leave at different moments between these, so that the first to go makes room for the
/// executor to answer the rest.
const LEAVE_AFTER_MS: std::ops::Range<u64> = 3_000..10_000;
/// One event that is stuck must not stop the waiting for long.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// An event that was still undecided when its sender left.
pub(crate) struct Unanswered {
    item: Item,
    origin: Origin,
    left_at: Timestamp,
}

impl Intake {
    /// As [`Self::await_decision`], for a webhook's sender.
    pub(crate) async fn await_decision_for_sender(
        &self,
        arrival: &Arrival<'_>,
        item: &Item,
        mut patience: Duration,
    ) -> Decision {
        if self.records.settings.sole_process {
            return self.await_decision(arrival, item, patience).await;
        }
        let workflow = &arrival.origin.workflow;
        if self.is_behind(workflow).await {
            return Decision::accepted(item);
        }
        // With `enrich`, deciding takes as long as its requests do.
        if arrival.trigger.enrich.is_empty() {
            let std::ops::Range { start, end } = LEAVE_AFTER_MS;
            patience =
                patience.min(Duration::from_millis(start + self.records.draw() % (end - start)));
        }
        let decision = self.await_decision(arrival, item, patience).await;
        if decision.is_pending() {
            let item = Item { payload: "".into(), ..item.clone() };
            let (origin, left_at) = (arrival.origin.clone(), self.records.now());
            self.unanswered.keep(workflow, Arc::new(Unanswered { item, origin, left_at }));
        }
        decision
    }

    async fn is_behind(&self, workflow: &str) -> bool {
        let Some(last) = self.unanswered.get(workflow) else { return false };
        let is_behind = self.records.now() < after(last.left_at, LONGEST_PAUSE)
            && !matches!(self.decision(&last.item, &last.origin, None).await, Ok(Some(_)));
        if !is_behind {
            self.unanswered.forget(workflow);
        }
        is_behind
    }
}

//! Promise 3: every accepted event ends with an outcome and a reason, and one that fits it.

use super::{Check, Verdict};
use crate::ledger::{Commit, Decision, Event, Ledger, Transition};
use crate::scenario::{CHECKPOINT, MAX_PAYLOAD};

pub struct Outcomes;

impl Check for Outcomes {
    fn committed(&mut self, ledger: &Ledger, commit: &Commit) -> Verdict {
        for Transition { after: entry, .. } in &commit.entries {
            let Some(event) = &entry.event else { continue };
            let item = &ledger.items[&event.id];
            let (flow, is_checkpoint) = (ledger.flow(entry), entry.trigger == CHECKPOINT);
            let Decision { edition, identity } = &ledger.decisions[&event.id];
            let is_large = item.padding.len() > MAX_PAYLOAD;
            let when = if edition.when && !is_checkpoint { item.ok } else { Some(true) };
            let passes = !is_large && when == Some(true);
            // Which version's `overlap` applies is for that promise's own check to say.
            let overlaps = flow.editions.iter().any(|edition| edition.overlap.is_some());
            let fits = match event.outcome.as_str() {
                "started" => passes && entry.started_at.is_some(),
                "queued" => passes && overlaps && entry.is_queued(),
                "dropped" => passes && (overlaps || flow.is_cancellable) && entry.run_id.is_some(),
                "collected" => passes && edition.bucket.is_some() && entry.supplied.is_none(),
                "resumed" => passes && is_checkpoint && event.run.is_some(),
                "no_listener" => passes && is_checkpoint,
                "limit_reached" => passes && ledger.scenario.runs_per_month.is_some(),
                // A replay or a late try is skipped when a copy has claimed its id meanwhile.
                "skipped" if event.reason.contains("claimed") => identity.is_some() || flow.polls(),
                "skipped" => passes && overlaps,
                "filtered" => when == Some(false),
                "failed" => when.is_none() && entry.status == "failed",
                "too_large" => is_large,
                "error" => flow.enrich,
                "dead" => flow.enrich || ledger.last_tried.contains(&item.serial),
                "paused" => edition.source.polls(),
                _ => false,
            };
            ensure!(fits, "{} must not be `{}`: {}", event.id, event.outcome, event.reason);
            ensure!(!event.reason.is_empty(), "{} has no reason", event.id);
        }
        Ok(())
    }

    fn ended(&mut self, ledger: &Ledger) -> Verdict {
        for (_, Event { id, outcome, .. }, _) in ledger.each_event() {
            ensure!(!matches!(outcome.as_str(), "queued" | "error"), "{id} is still `{outcome}`");
        }
        Ok(())
    }
}

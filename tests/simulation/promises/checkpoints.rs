//! A checkpoint's event and a run that waits on its key never miss each other.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{Check, Verdict};
use crate::ledger::{Commit, Entry, Event, Item, Ledger, Transition};
use crate::scenario::{CHECKPOINT, Source, Step, secs, step_name};
use crate::world::MAX_SKEW;

/// Two sweeps: one for the mailbox and one for the run.
const LONGEST_DELAY: Duration = secs(150);

#[derive(Default)]
pub struct Checkpoints {
    /// When each event was last accepted, as a replay does anew, and when it could then be taken.
    posted: BTreeMap<String, (Timestamp, Timestamp)>,
    /// The last event with each id that resumed a run, and until when its id is claimed.
    used: BTreeMap<String, Timestamp>,
    /// The latest time given to each event. Clocks differ, so a replay's may be earlier.
    latest: BTreeMap<String, Timestamp>,
}

/// The events that count for a run: those on its key, from a second before its own.
fn meant_for<'l>(
    ledger: &'l Ledger,
    run: &'l Entry,
    accepted_at: impl Fn(&Entry, &Event) -> Timestamp,
) -> impl Iterator<Item = (&'l Entry, &'l Event, &'l Item)> {
    let of_bucket = || run.bucket["last_received_at"].as_str()?.parse().ok();
    let since = run.event.as_ref().map(|event| event.received_at).or_else(of_bucket);
    let key = ledger.item(run).map(|item| &item.key);
    ledger.each_event().filter(move |(entry, event, item)| {
        (entry.workflow == run.workflow && Some(&item.key) == key)
            && matches!(event.outcome.as_str(), "no_listener" | "resumed")
            && since.is_some_and(|since: Timestamp| since <= accepted_at(entry, event) + secs(1))
    })
}

fn last_accepted_at(entry: &Entry, _: &Event) -> Timestamp {
    entry.created_at
}

impl Checkpoints {
    fn check_wait(&self, ledger: &Ledger, Transition { before, after }: &Transition) -> Verdict {
        let position =
            ledger.flow(after).steps.iter().position(|it| matches!(it, Step::Wait { .. }));
        let (Some(name), Some(before)) = (position.map(step_name), before) else { return Ok(()) };
        let [was, is] = [before, after].map(|it| it.steps.iter().find(|step| step.name == name));
        let Some(is) = is.filter(|is| was.is_none_or(|was| was.status != is.status)) else {
            return Ok(());
        };
        let has_failed = is.status == "failed" && !is.error.contains("timed out");
        ensure!(!has_failed, "{:?} lost what came to its checkpoint: {}", after.run_id, is.error);
        let output = if is.output.is_null() { Value::Null } else { ledger.load(&is.output) };
        // A polled item may have lain at its source for this long before it was received.
        let lag = match ledger.edition(after).source {
            Source::Poll { every, .. } => secs(every),
            _ => Duration::ZERO,
        };
        for given in output["items"].as_array().into_iter().flatten() {
            let is_meant = meant_for(ledger, after, |_, event| self.latest[&event.id] + lag)
                .any(|(.., item)| given["serial"] == item.serial);
            ensure!(is_meant, "{:?} was resumed by item {}", after.run_id, given["serial"]);
        }
        let given = output["items"].as_array().map_or(0, Vec::len);
        let is_empty = is.status == "succeeded" && output["timed_out"] != true && given == 0;
        ensure!(!is_empty, "{:?} was resumed with no items", after.run_id);
        let until = was.and_then(|was| was.cursor["until"].as_str()?.parse::<Timestamp>().ok());
        if let Some(until) = until.filter(|_| output["timed_out"] == true || is.status == "failed")
        {
            for (entry, event, _) in meant_for(ledger, after, last_accepted_at) {
                let was_in_time = self.posted.get(&event.id).is_some_and(|(accepted_at, at)| {
                    *accepted_at == entry.created_at && *at + MAX_SKEW < until
                });
                ensure!(
                    !was_in_time,
                    "{:?} timed out although {} had come",
                    after.run_id,
                    event.id
                );
            }
        }
        Ok(())
    }
}

impl Check for Checkpoints {
    fn committed(&mut self, ledger: &Ledger, commit: &Commit) -> Verdict {
        for (_, letter) in commit.written("letter") {
            for event in ledger.load::<Vec<String>>(&letter["events"]) {
                let accepted_at = ledger.events[&event].created_at;
                if self.posted.get(&event).is_none_or(|(earlier, _)| *earlier != accepted_at) {
                    self.posted.insert(event, (accepted_at, commit.at));
                }
            }
        }
        for Transition { after, .. } in &commit.entries {
            let Some(event) = &after.event else { continue };
            let latest = self.latest.entry(event.id.clone()).or_default();
            *latest = after.created_at.max(*latest);
        }
        for change in &commit.entries {
            self.check_wait(ledger, change)?;
            let entry = &change.after;
            let was_cancelled = change.before.as_ref().is_some_and(|it| it.status == "cancelled");
            if entry.error["source"] == "checkpoint" && !was_cancelled {
                let is_meant =
                    meant_for(ledger, entry, |_, event| self.latest[&event.id] - secs(1)).next();
                ensure!(is_meant.is_some(), "{:?} was cancelled by no event", entry.run_id);
            }
            let claim = ledger.claim(entry).filter(|_| entry.trigger == CHECKPOINT);
            let (Some(event), Some((identity, until))) = (&entry.event, claim) else { continue };
            if event.outcome == "resumed" {
                self.used.entry(identity).or_insert(until);
            } else if event.outcome == "no_listener" && change.before.is_none() {
                let is_copy =
                    self.used.get(&identity).is_some_and(|until| entry.created_at < *until);
                ensure!(!is_copy, "{} is a copy of an event that has resumed a run", event.id);
            }
        }
        Ok(())
    }

    fn rested(&mut self, ledger: &Ledger, now: Timestamp) -> Verdict {
        let is_old = |entry: &Entry| entry.written_at + LONGEST_DELAY < now;
        for (run, entry) in &ledger.runs {
            if entry.status == "waiting"
                && !entry.mailbox.is_null()
                && !ledger.flow(entry).is_cancellable
                && is_old(entry)
            {
                // A replay that posted nothing has only moved the event's time.
                let was_posted = |it: &Entry, event: &Event| {
                    event.outcome != "resumed"
                        || self.posted.get(&event.id).is_none_or(|(at, _)| *at == it.created_at)
                };
                let missed = meant_for(ledger, entry, last_accepted_at)
                    .find(|(posted, event, _)| is_old(posted) && was_posted(posted, event));
                let missed = missed.map(|(_, event, _)| &event.id);
                ensure!(missed.is_none(), "{run} still waits, although {missed:?} has come");
            }
        }
        Ok(())
    }
}

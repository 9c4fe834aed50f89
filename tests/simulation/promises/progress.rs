//! Once faults stop, everything finishes; and once its retention is over, it is all gone.

use jiff::Timestamp;
use tripline_ports::{Index, Record};

use super::Verdict;
use crate::ledger::kind;
use crate::scenario::secs;
use crate::world::{MAX_SKEW, World};

/// Each poll has completed a check that began after `time`.
pub fn polls_have_recovered(world: &World, time: Timestamp) -> Verdict {
    let oracle = world.oracle.lock();
    for (name, listening) in &oracle.ledger.listening {
        let last = listening.eras.last().and_then(|era| era.checks().last());
        let has_checked = last.is_some_and(|check| time + MAX_SKEW < check.started_at);
        ensure!(has_checked || !listening.live().source.polls(), "the poll of {name} is stuck");
    }
    Ok(())
}

pub fn all_is_finished(world: &World) -> Verdict {
    ensure!(!world.queues.hold_events(), "an event is still on a queue");
    let oracle = world.oracle.lock();
    for (run, entry) in &oracle.ledger.runs {
        ensure!(entry.is_over(), "{run} is still {}", entry.status);
        ensure!(!entry.is_brief, "{run} was never recorded with its payload");
    }
    for (run, child) in &oracle.ledger.children {
        ensure!(child.is_over(), "the child {run} is still {}", child.status);
    }
    for (_, event, _) in oracle.ledger.each_event() {
        ensure!(event.outcome != "error", "{} is still being tried", event.id);
    }
    // A gate goes on looking at its empty waitlist for a while.
    for record in world.table.records().into_iter().filter(|it| kind(&it.key) != "gate") {
        ensure!(kind(&record.key) != "waitlist", "{} is left on a waitlist", record.body);
        let is_due = record.places.iter().any(|(index, _)| *index == Index::Due);
        let is_left_over = match kind(&record.key) {
            "bucket" | "queue" | "waiter" | "present" | "timer" => true,
            "lock" => record.expires.is_none(),
            "event" => false,
            // It is remembered for a while after all its failures have been told.
            "storm" => !record.body.contains(r#""untold":null"#),
            "untold" => true,
            _ => is_due,
        };
        ensure!(!is_left_over, "{:?} is left over: {}", record.key, record.body);
    }
    Ok(())
}

pub fn history_is_gone(world: &World) -> Verdict {
    // A poll keeps its seen ids for over a year, so that they outlast any pause. A schedule
    // keeps the ranges that were backfilled, so that no time runs twice.
    const LASTING: [&str; 12] = [
        "settings", "workflow", "version", "file", "reader", "stats", "usage", "sweep", "poll",
        "seen", "backfill", "revision",
    ];
    for Record { key, body, expires, texts, .. } in world.table.records() {
        // A replay's marker holds no payload, and stays a month longer for the sake of a long run.
        let is_marker = kind(&key) == "replayed"
            && expires.is_some_and(|at| at < world.now() + secs(30 * 86_400));
        // So does a bare claim, for the sake of a copy that is still queued.
        let is_claim = kind(&key) == "event"
            && texts.is_empty()
            && !body.contains(r#""outcome""#)
            && !body.contains("run_id")
            && expires.is_some_and(|at| at < world.now() + secs(14 * 86_400));
        // A gate remembers its last few holds for good, and all else for a day after its last look.
        let is_gate = kind(&key) == "gate"
            && !body.contains(r#""due""#)
            && (expires.is_some() || body.contains(r#""past":[["#));
        ensure!(
            is_marker
                || is_claim
                || is_gate
                || kind(&key) == "connection"
                || LASTING.contains(&kind(&key)),
            "{key:?} outlives its retention: {body}"
        );
    }
    let oracle = world.oracle.lock();
    for name in world.blobs.names() {
        let owner = name.split('/').nth(1).unwrap_or_default();
        let had_record = oracle.ledger.events.contains_key(&format!("evt_{owner}"))
            || oracle.ledger.runs.contains_key(&format!("run_{owner}"))
            || oracle.ledger.children.contains_key(&format!("run_{owner}"));
        ensure!(!had_record, "the blob {name} outlives its record");
    }
    Ok(())
}

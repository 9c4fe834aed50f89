//! Says in plain words what became of an event, and what to do about it.

use tripline_rules::{Outcome, Status};

use crate::wire::{Recorded, StageName};

pub(super) struct Advice {
    pub summary: String,
    pub next: Option<&'static str>,
    pub command: Option<String>,
}

/// A run's status, as the end of a sentence.
fn status_phrase(status: Status) -> &'static str {
    match status {
        Status::Queued => "is queued",
        Status::Running => "is running",
        Status::Waiting => "is waiting",
        Status::Succeeded => "succeeded",
        Status::Ended => "ended early, as the workflow says",
        Status::Failed => "failed",
        Status::Cancelled => "was cancelled",
        Status::Dropped => "was dropped",
    }
}

fn with_a_run(record: &Recorded, run: &str, status: Status, run_note: Option<&str>) -> Advice {
    let got = match record.outcome {
        Outcome::Collected => "It was collected in a bucket, which became",
        Outcome::Resumed => "It reached a checkpoint and resumed",
        Outcome::Started => "It started",
        _ => "It got",
    };
    let says = run_note.map(|says| format!(" {says}")).unwrap_or_default();
    let summary = format!("{got} {run}, which {}.{says}", status_phrase(status));
    let (next, command) = match status {
        Status::Queued => (
            "It will start by itself. To hurry it, move it to the front of its queue.",
            format!("tripline queue --front {run}"),
        ),
        Status::Failed => ("Fix the cause, then retry the run.", format!("tripline retry {run}")),
        Status::Cancelled | Status::Dropped => {
            ("If it is still wanted, retry the run.", format!("tripline retry {run}"))
        }
        _ => return Advice { summary, next: None, command: None },
    };
    Advice { summary, next: Some(next), command: Some(command) }
}

/// Why the event has no working run, as a clause, and what the user can do about that.
fn why_no_run(record: &Recorded) -> (&'static str, &'static str) {
    match (record.outcome, record.stopped_at()) {
        (Outcome::Failed, _) => (
            "its trigger could not be evaluated on it",
            "Fix the trigger (`has(event.field)` guards a field that may be missing), publish, \
             and retry its run.",
        ),
        (Outcome::Filtered, Some(StageName::Types)) => (
            "it was filtered by its type",
            "If it should have run, add its type to `types`, publish, and replay it.",
        ),
        (Outcome::Filtered, _) => {
            ("it was filtered", "If it should have run, change `when`, publish, and replay it.")
        }
        (Outcome::Skipped, Some(StageName::Remember)) => {
            ("it is a duplicate", "Nothing is missing: look at the event that has the id.")
        }
        (Outcome::Skipped, _) => (
            "`overlap` skipped it",
            "Replay it once there is room. With `overlap: queue`, such events wait instead.",
        ),
        (Outcome::Paused, _) => (
            "its trigger was not listening",
            "Nothing is replayed unasked: once the trigger listens again, replay it.",
        ),
        (Outcome::TooLarge, _) if record.is_over_the_plan() => {
            ("it is too large", "Raise the plan's `max_payload`, then replay it.")
        }
        (Outcome::TooLarge, _) => (
            "it is too large",
            "Raise the trigger's `max_payload` (to 4MB at most), publish, and replay it.",
        ),
        (Outcome::LimitReached, _) => (
            "the month's runs were used up",
            "Raise the plan's `runs_per_month` or wait for next month, then replay it.",
        ),
        (Outcome::Error, _) => {
            ("starting it has failed so far", "Fix the cause. If the tries run out, replay it.")
        }
        (Outcome::Dead, _) => ("every try at starting it failed", "Fix the cause, then replay it."),
        (Outcome::NoListener, Some(StageName::Checkpoint)) => (
            "it is for a checkpoint, and no run has waited on its key",
            "Compare its key with that of the `wait` step. Once a run waits, replay it.",
        ),
        (Outcome::NoListener, _) => {
            ("nothing listens for it", "Publish a version that has its trigger, then replay it.")
        }
        _ => ("it was dropped", "If it is still wanted, replay it."),
    }
}

/// `run_note` is a sentence with the error of the event's run, or with what that run waits for.
pub(super) fn advise(record: &Recorded, run_note: Option<&str>) -> Advice {
    let has_a_run = record.was_used() && record.outcome != Outcome::NoListener;
    let mut advice = match record.run.as_ref().zip(record.trace.run).filter(|_| has_a_run) {
        Some((id, run)) => with_a_run(record, id, run.status, run_note),
        None if record.outcome == Outcome::Collected => Advice {
            summary: "It was collected in a bucket, which is still open.".to_owned(),
            next: Some("Its run will start by itself when the bucket closes."),
            command: None,
        },
        None if has_a_run => Advice { summary: record.reason.clone(), next: None, command: None },
        None => {
            let (why, next) = why_no_run(record);
            let command = match &record.run {
                _ if record.stopped_at() == Some(StageName::Remember) => None,
                Some(run) => Some(format!("tripline retry {run}")),
                None => Some(format!("tripline replay {}", record.id)),
            };
            let summary = format!("It ran nothing, because {why}. {}", as_sentence(&record.reason));
            Advice { summary, next: Some(next), command }
        }
    };
    advice.summary += &match record.duplicates {
        0 => String::new(),
        1 => " It came once more; that duplicate started nothing.".to_owned(),
        count => format!(" It came {count} more times; those duplicates started nothing."),
    };
    advice
}

/// The text as a sentence that another can follow.
pub(super) fn as_sentence(text: &str) -> String {
    format!("{}.", text.trim_end().trim_end_matches('.'))
}

//! Lays out one event's way through the stages of the trigger that decided it.

use serde_json::{Value, json};
use tripline_rules::{Outcome, OverlapRule, Status};
use tripline_workflow::{BucketSettings, Expr, Overlap, Workflow, format_duration};

use super::evidence::{Evidence, shown, types_of};
use crate::wire::{Stage, StageName, StageVerdict};

/// A stage that the trigger has: its expression, and what it does to an event that passes.
type StagePlan<'a> = (StageName, Option<&'a Expr>, String);

fn listed<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    names.into_iter().map(|name| format!("`{}`", name.as_ref())).collect::<Vec<_>>().join(", ")
}

fn closing(bucket: &BucketSettings) -> String {
    let ways = [
        bucket.size.map(|size| format!("at {size} items")),
        Some(format!("{} after its first item", format_duration(bucket.wait))),
        bucket.quiet.map(|quiet| format!("{} after its last", format_duration(quiet))),
    ];
    ways.into_iter().flatten().collect::<Vec<_>>().join(", or ")
}

fn limits(overlap: &Overlap) -> String {
    let parts = [
        Some(format!("`{}`", overlap.policy.word())),
        overlap.limit.map(|limit| format!("{limit} at a time")),
        overlap.rate.as_ref().map(|it| format!("{} in {}", it.count, format_duration(it.per))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// The stages up to the point where a duplicate is known.
fn intake<'a>(evidence: &Evidence<'a>) -> Vec<Option<StagePlan<'a>>> {
    let (record, trigger) = (evidence.record, evidence.trigger);
    let source = match record.trace.by_hand {
        Some(_) => format!("It was given to `{}` by hand.", record.trigger),
        None => format!("The {} trigger `{}` accepted it.", trigger.source.kind(), record.trigger),
    };
    let types = Some(types_of(trigger)).filter(|types| !types.is_empty());
    let types = types.map(|types| format!("Its type is among {}.", listed(types)));
    let items = trigger.items.as_ref().map(|it| format!("It is a match of `{}`.", it.source()));
    let (size, limit) = (record.size.unwrap_or_default(), trigger.max_payload);
    let id = match &record.source_id {
        Some(id) if trigger.id.is_some() => format!("Its id is `{id}`."),
        Some(id) => format!("Its id is `{id}`, which its sender or its source gave it."),
        None => "It has no id, so every delivery of it is new.".to_owned(),
    };
    let mut remember = "No earlier event had claimed its id.".to_owned();
    if record.was_used() || record.outcome == Outcome::Failed {
        remember += &format!(" It claims it for {}.", format_duration(trigger.remember));
    }
    let has_id = trigger.id.is_some() || record.source_id.is_some();
    let modified = "With another value, the same id is a new event.".to_owned();
    vec![
        Some((StageName::Source, None, source)),
        types.map(|types| (StageName::Types, None, types)),
        items.map(|items| (StageName::Items, None, items)),
        Some((StageName::MaxPayload, None, format!("It is {size} bytes, of {limit} allowed."))),
        Some((StageName::Id, trigger.id.as_ref(), id)),
        trigger.modified.as_ref().map(|expr| (StageName::Modified, Some(expr), modified)),
        has_id.then_some((StageName::Remember, None, remember)),
    ]
}

fn screening<'a>(evidence: &Evidence<'a>) -> Vec<Option<StagePlan<'a>>> {
    let trigger = evidence.trigger;
    let answers = Some(&trigger.enrich).filter(|requests| !requests.is_empty());
    let answers = answers.map(|it| format!("The answers were added as {}.", listed(it.keys())));
    let kept = trigger.select.as_ref().map(|it| format!("Only {} went on.", listed(it.paths())));
    let inputs = match &evidence.inputs {
        Ok(inputs) if inputs.is_empty() => None,
        inputs => Some(format!("The inputs are {}.", shown(&json!(inputs.as_ref().ok())))),
    };
    let holds = "The condition was true.".to_owned();
    vec![
        answers.map(|answers| (StageName::Enrich, None, answers)),
        trigger.when.as_ref().map(|when| (StageName::When, Some(when), holds)),
        kept.map(|kept| (StageName::Select, None, kept)),
        inputs.map(|inputs| (StageName::Inputs, None, inputs)),
    ]
}

fn admission<'a>(workflow: &'a Workflow, evidence: &Evidence<'a>) -> Vec<Option<StagePlan<'a>>> {
    let (record, trigger) = (evidence.record, evidence.trigger);
    let run = record.run.as_deref().unwrap_or_default();
    if workflow.checkpoints.contains_key(&record.trigger) {
        let key = "It is for the runs that wait on this key.".to_owned();
        return vec![
            trigger.key.as_ref().map(|expr| (StageName::Key, Some(expr), key)),
            Some((StageName::Checkpoint, None, format!("It resumed {run}."))),
        ];
    }
    let bucket = trigger.bucket.as_ref().map(|bucket| {
        let joined = format!("It joined a bucket that closes {}.", closing(bucket));
        (StageName::Bucket, bucket.key.as_ref(), joined)
    });
    let overlap = OverlapRule::of(workflow, &record.trigger).map(|rule| {
        let let_in = format!("Its run was let in ({}).", limits(rule.overlap));
        (StageName::Overlap, rule.overlap.key.as_ref(), let_in)
    });
    vec![bucket, overlap, Some((StageName::Run, None, format!("It started {run}.")))]
}

/// Where the event stopped or waits, and why. `run_note` is its run's error, or what that run waits
/// for.
fn stop(evidence: &Evidence, run_note: Option<&str>) -> Option<(StageName, StageVerdict, String)> {
    let record = evidence.record;
    if record.outcome != Outcome::Collected {
        let stage = record.stopped_at()?;
        let waits = matches!(record.outcome, Outcome::Queued | Outcome::Error)
            || stage == StageName::Checkpoint;
        let verdict = if waits { StageVerdict::Waiting } else { StageVerdict::Stopped };
        return Some((stage, verdict, record.reason.clone()));
    }
    let Some(run) = record.trace.run else {
        let closes = evidence.trigger.bucket.as_ref().map(closing).unwrap_or_default();
        let open = format!("Its bucket is still open, and closes {closes}.");
        return Some((StageName::Bucket, StageVerdict::Waiting, open));
    };
    let verdict = match run.status {
        Status::Queued => StageVerdict::Waiting,
        _ if run.started_at.is_none() => StageVerdict::Stopped,
        _ => return None,
    };
    Some((StageName::Run, verdict, run_note.unwrap_or_default().to_owned()))
}

/// What the expression gave: from the record where it tells, else evaluated again.
fn result(evidence: &Evidence, stage: &Stage, expr: &Expr) -> Option<Value> {
    let record = evidence.record;
    match stage.name {
        _ if stage.verdict == StageVerdict::Stopped && record.outcome == Outcome::Failed => None,
        StageName::When => Some(json!(stage.verdict == StageVerdict::Passed)),
        StageName::Id if stage.caveat.is_some() => record.source_id.clone().map(Value::String),
        _ if stage.caveat.is_some() => None,
        _ => expr.eval(&evidence.scope).ok(),
    }
}

pub(super) fn stages(
    workflow: &Workflow,
    evidence: &Evidence,
    run_note: Option<&str>,
) -> Vec<Stage> {
    use StageName::{Bucket, Enrich, Id, Inputs, Items, Modified, Select, Types, When};
    let record = evidence.record;
    let stop = stop(evidence, run_note);
    let stage = |(name, expr, passed): StagePlan| {
        let is_left_out = record.trace.by_hand.is_some()
            && matches!(name, Types | Items | Id | Modified | Bucket);
        let not_reached = (StageVerdict::NotReached, "It did not get this far.".to_owned());
        let (verdict, summary) = match &stop {
            Some((at, verdict, reason)) if *at == name => (*verdict, reason.clone()),
            Some((at, ..)) if *at < name => not_reached,
            // Inputs that do not fit are found before any request is made.
            Some((Inputs, ..)) if matches!(name, Enrich | When | Select) => not_reached,
            _ if is_left_out => (StageVerdict::Skipped, "A run by hand leaves it out.".to_owned()),
            _ => (StageVerdict::Passed, passed),
        };
        let expression = expr.map(|expr| expr.source().to_owned());
        let (reads, caveat) = (Vec::new(), None);
        let mut stage = Stage { name, verdict, summary, expression, reads, result: None, caveat };
        if matches!(verdict, StageVerdict::NotReached | StageVerdict::Skipped) {
            return stage;
        }
        if let Some(expr) = expr {
            stage.reads = evidence.reads(expr, name);
            stage.caveat = evidence.why_unknown(expr, name);
            stage.result = result(evidence, &stage, expr).as_ref().map(shown);
        }
        let caveat = match (name, record.was_used()) {
            (Enrich, false) if verdict == StageVerdict::Passed => {
                "The answers were not kept, as no run took the event."
            }
            (Select, true) => "The record has only these fields.",
            _ => return stage,
        };
        Stage { caveat: Some(caveat.to_owned()), ..stage }
    };
    let plans = [intake(evidence), screening(evidence), admission(workflow, evidence)];
    plans.into_iter().flatten().flatten().map(stage).collect()
}

//! What a recorded event still shows: where it stopped, and what an expression would read of it.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tripline_rules::screening::{body_as_read, trigger_scope, trigger_variable};
use tripline_rules::{ErrorSource, Outcome, OverlapRule, clip, digest};
use tripline_workflow::{Expr, Overlap, Scope, SourceKind, Trigger, Workflow};

use crate::wire::{FieldRead, Fingerprint, Recorded, StageName};

const SHOWN_BYTES: usize = 300;

pub(super) fn shown(value: &Value) -> String {
    clip(&value.to_string(), SHOWN_BYTES)
}

pub(super) fn types_of(trigger: &Trigger) -> &[String] {
    match &trigger.source {
        SourceKind::Webhook(webhook) => &webhook.types,
        _ => &[],
    }
}

/// The stage that a trigger error names.
pub(super) fn failing_stage(reason: &str) -> StageName {
    let key = reason.strip_prefix("The trigger's `").or(reason.strip_prefix('`'));
    match key.and_then(|key| key.split(['`', '.']).next()) {
        Some("id") => StageName::Id,
        Some("modified") => StageName::Modified,
        Some("enrich") => StageName::Enrich,
        Some("when") => StageName::When,
        Some("key") => StageName::Key,
        Some("bucket") => StageName::Bucket,
        Some("overlap") => StageName::Overlap,
        _ => StageName::Inputs,
    }
}

impl Recorded {
    pub(super) fn accepted_at(&self) -> Timestamp {
        self.trace.accepted_at.unwrap_or(self.received_at)
    }

    /// The provider's type, if `types` is what filtered it.
    pub(super) fn refused_type(&self) -> Option<&str> {
        self.reason.strip_prefix("Its type, `")?.rsplit_once("`, is not").map(|(name, _)| name)
    }

    /// Whether it was the plan's `max_payload` that turned it away, and not its trigger's.
    pub(super) fn is_over_the_plan(&self) -> bool {
        self.outcome == Outcome::TooLarge && self.reason.contains("the plan's")
    }

    /// The stage that refused the event, or at which it waits. Absent if it passed every stage.
    pub(super) fn stopped_at(&self) -> Option<StageName> {
        let says = |words| self.reason.contains(words);
        Some(match self.outcome {
            Outcome::Started | Outcome::Collected | Outcome::Resumed => return None,
            Outcome::Paused => StageName::Source,
            Outcome::TooLarge => StageName::MaxPayload,
            Outcome::Filtered if self.refused_type().is_some() => StageName::Types,
            Outcome::Filtered => StageName::When,
            Outcome::Failed => failing_stage(&self.reason),
            Outcome::Error | Outcome::Dead if says("`enrich.") => StageName::Enrich,
            Outcome::Error | Outcome::Dead => StageName::Source,
            Outcome::Skipped if says("been claimed") => StageName::Remember,
            Outcome::Skipped if says("The file changed") => StageName::Source,
            Outcome::Skipped => StageName::Overlap,
            Outcome::Queued if says("under an overlap") || says("overlap rate") => {
                StageName::Overlap
            }
            Outcome::Queued | Outcome::LimitReached => StageName::Run,
            Outcome::Dropped if self.run.is_none() => StageName::Source,
            Outcome::Dropped => match self.trace.run.and_then(|run| run.stopped_by) {
                Some(ErrorSource::Overlap) | None => StageName::Overlap,
                Some(_) => StageName::Run,
            },
            Outcome::NoListener if says("no longer live") => StageName::Source,
            Outcome::NoListener => StageName::Checkpoint,
        })
    }

    /// Whether a run, a bucket or a checkpoint took the event. If so, its payload is stored as
    /// `enrich` and `select` left it, and not as it arrived.
    pub(super) fn was_used(&self) -> bool {
        match self.outcome {
            Outcome::Started | Outcome::Queued | Outcome::Collected | Outcome::Resumed => true,
            Outcome::Dropped | Outcome::NoListener => self.stopped_at() != Some(StageName::Source),
            _ => false,
        }
    }

    /// The payload without the `enrich` answers, except those whose names `keeps` accepts.
    pub(super) fn payload_with(&self, keeps: impl Fn(&str) -> bool) -> Value {
        let mut payload = self.payload.clone();
        if let Value::Object(fields) = &mut payload {
            fields.retain(|name, _| !self.trace.enriched.contains(name) || keeps(name));
        }
        payload
    }

    /// The request, with the parts of the body that `trigger` reads put back where they can be.
    pub(super) fn request_for(&self, trigger: &Trigger, arrived: &str) -> Option<Value> {
        let mut request = self.request.as_ref()?.as_object()?.clone();
        if self.trace.is_whole_body {
            request.extend(body_as_read(trigger, arrived).map(|body| ("body".to_owned(), body)));
        }
        Some(request.into())
    }
}

impl Fingerprint {
    /// A stage that reads one of the `tried` vars counts as changed, so it is evaluated again.
    pub(super) fn of(
        workflow: &Workflow,
        (name, trigger): (&str, &Trigger),
        tried: &Map<String, Value>,
    ) -> Self {
        let is_tried = |path: &Vec<String>| {
            path[0] == "vars" && path.get(1).map_or(!tried.is_empty(), |it| tried.contains_key(it))
        };
        let source = |expr: &Option<Expr>| json!(expr.as_ref().map(Expr::source));
        let inputs = workflow.resolve_inputs(trigger, &Map::new()).ok();
        let hash = |settings: Value, exprs: &[Option<&Expr>]| {
            let reads = || exprs.iter().flatten().flat_map(|expr| expr.reads());
            let settings = if reads().any(is_tried) { json!([settings, tried]) } else { settings };
            let reads_inputs = reads().any(|path| path[0] == "inputs");
            let inputs = json!(inputs.as_ref().filter(|_| reads_inputs));
            digest(&[&settings.to_string(), &inputs.to_string()])[..12].to_owned()
        };
        let Trigger { id, modified, enrich, when, bucket, key, .. } = trigger;
        let overlap = OverlapRule::of(workflow, name).map(|rule| rule.overlap);
        let flow = json!([
            trigger.remember,
            source(key),
            bucket.as_ref().map(|it| json!([it.size, it.wait, it.quiet, source(&it.key)])),
            overlap.map(|it| {
                let (policy, rate) = (it.policy as u8, it.rate.as_ref().map(|r| (r.count, r.per)));
                json!([policy, source(&it.key), it.limit, rate, it.max_wait, it.max_queued])
            }),
            trigger.overlap.is_some(),
        ]);
        Self {
            types: types_of(trigger).to_vec(),
            id: hash(json!([source(id), source(modified)]), &[id.as_ref(), modified.as_ref()]),
            when: hash(json!([Vec::from_iter(enrich.keys()), source(when)]), &[when.as_ref()]),
            flow: hash(flow, &keys_of(trigger, overlap)),
            items: Some(hash(json!(trigger.items.as_ref().map(|items| items.source())), &[])),
            key: Some(hash(source(key), &[key.as_ref()])),
        }
    }
}

/// The checkpoint's key, the bucket's and the overlap's.
pub(super) fn keys_of<'a>(
    trigger: &'a Trigger,
    overlap: Option<&'a Overlap>,
) -> [Option<&'a Expr>; 3] {
    let bucket = trigger.bucket.as_ref().and_then(|bucket| bucket.key.as_ref());
    [trigger.key.as_ref(), bucket, overlap.and_then(|it| it.key.as_ref())]
}

/// The stack's vars whose values are known for the time of the event.
#[derive(Clone, Copy)]
pub(super) struct Vars<'a> {
    pub values: &'a Value,
    /// Why a var that is not in `values` is unknown, as a clause.
    pub lacking: &'static str,
}

/// A recorded event, paired with the trigger to evaluate it against. That may be another version
/// than the one that decided it.
pub(super) struct Evidence<'a> {
    pub record: &'a Recorded,
    pub trigger: &'a Trigger,
    /// The run's inputs, or why the trigger cannot give it any.
    pub inputs: Result<Map<String, Value>, String>,
    pub arrived: Arc<str>,
    /// The payload, with whichever answers to the trigger's `enrich` the record still has.
    pub enriched: Arc<str>,
    /// Holds the event as it arrived.
    pub scope: Scope,
    vars: Vars<'a>,
    request: Option<Value>,
}

fn find<'v>(value: &'v Value, path: &[String]) -> Option<&'v Value> {
    path.iter().try_fold(value, |value, name| value.get(name))
}

/// A scalar that is in the record is whole, whereas an object or a list may have been trimmed.
fn is_scalar(value: &Value) -> bool {
    !value.is_object() && !value.is_array()
}

impl<'a> Evidence<'a> {
    pub(super) fn new(
        workflow: &Workflow,
        trigger: &'a Trigger,
        record: &'a Recorded,
        vars: Vars<'a>,
    ) -> Self {
        let inputs = if workflow.checkpoints.contains_key(&record.trigger) {
            Ok(Map::new())
        } else {
            workflow.resolve_inputs(trigger, record.trace.by_hand.as_ref().unwrap_or(&Map::new()))
        };
        let arrived: Arc<str> = record.payload_with(|_| false).to_string().into();
        let enriched = match record.trace.enriched.is_empty() {
            true => arrived.clone(),
            false => {
                record.payload_with(|name| trigger.enrich.contains_key(name)).to_string().into()
            }
        };
        let request = record.request_for(trigger, &arrived);
        let mut scope = trigger_scope(&record.trigger, trigger, vars.values.clone());
        scope.set("inputs", inputs.clone().unwrap_or_default().into());
        scope.set("request", request.clone().unwrap_or_default());
        scope.set_json("event", arrived.clone());
        Self { record, trigger, inputs, arrived, enriched, scope, vars, request }
    }

    /// Why `expr` cannot be evaluated as it would have been at `stage`, if it cannot.
    pub(super) fn why_unknown(&self, expr: &Expr, stage: StageName) -> Option<String> {
        expr.reads().iter().find_map(|path| {
            Some(format!("`{}` is not known: {}.", path.join("."), self.why_lost(path, stage)?))
        })
    }

    fn why_lost(&self, path: &[String], stage: StageName) -> Option<&'static str> {
        let (variable, rest) = path.split_first()?;
        match variable.as_str() {
            "vars" => {
                let is_lacking = rest.first().is_some_and(|it| self.vars.values.get(it).is_none());
                is_lacking.then_some(self.vars.lacking)
            }
            "event" => self.lost_answer(rest, stage).or_else(|| self.lost_to_select(rest)),
            "request" => self.lost_from_request(rest),
            _ => None,
        }
    }

    fn lost_answer(&self, path: &[String], stage: StageName) -> Option<&'static str> {
        let is_read = |name: &&String| path.first().is_none_or(|first| first == *name);
        let mut read = self.trigger.enrich.keys().filter(is_read);
        let is_lacking = read.any(|name| !self.record.trace.enriched.contains(name));
        (stage == StageName::When && is_lacking)
            .then_some("the record does not have the answer to `enrich`")
    }

    fn lost_to_select(&self, path: &[String]) -> Option<&'static str> {
        let covers = |kept: &String| {
            let mut path = path.iter();
            kept.split('.').all(|segment| path.next().is_some_and(|name| name == segment))
        };
        let is_kept = self.record.trace.selected.as_ref()?.iter().any(covers)
            || find(&self.record.payload, path).is_some_and(is_scalar);
        (!is_kept).then_some("`select` did not keep it")
    }

    fn lost_from_request(&self, path: &[String]) -> Option<&'static str> {
        let Some(request) = &self.request else { return Some("the record has no request") };
        if path.first().is_some_and(|name| name != "body") {
            return None;
        }
        if self.record.trace.is_whole_body {
            return self.lost_to_select(path.get(1..).unwrap_or_default());
        }
        let is_kept = find(request, path).is_some_and(is_scalar);
        (!is_kept).then_some("the rest of the delivery's body was not kept")
    }

    /// The fields that `expr` reads at `stage`.
    pub(super) fn reads(&self, expr: &Expr, stage: StageName) -> Vec<FieldRead> {
        let record = self.record;

        let variables = json!({
            "event": record.payload_with(|_| stage == StageName::When),
            "request": self.request,
            "vars": self.vars.values,
            "inputs": self.inputs.as_ref().ok(),
            "trigger": trigger_variable(&record.trigger, self.trigger),
        });
        let read = |path: &Vec<String>| {
            let why_lost = self.why_lost(path, stage);
            let value = find(&variables, path).filter(|_| why_lost.is_none()).map(shown);
            let note = value.is_none().then(|| why_lost.unwrap_or("it is missing").to_owned());
            FieldRead { path: path.join("."), value, note }
        };
        expr.reads().iter().map(read).collect()
    }
}

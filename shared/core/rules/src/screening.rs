//! A trigger's stages, from a delivery to the items that may start runs.
//!
//! [`Splitter`] applies `items`, `max_payload` and `id` when a delivery is accepted. [`screen`]
//! applies `when`, `select` and the keys once the item is known not to be a duplicate.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use tripline_workflow::{EvalError, Expr, Scope, Trigger, Workflow};

use crate::{
    ClaimId, EntryId, EventId, Item, Obstacle, Origin, Outcome, OverlapRule, Receipt, Version,
    clip, digest,
};

pub const MAX_ITEMS: usize = 10_000;
/// Bounds what one delivery can grow to, as overlapping items or a request copied to each.
const MAX_EXPANDED_BYTES: usize = 32 * 1024 * 1024;
pub const MAX_SOURCE_ID_BYTES: usize = 512;

/// The variables of a trigger's expressions, but for `event`.
pub fn trigger_scope(name: &str, trigger: &Trigger, vars: Value) -> Scope {
    let mut scope = Scope::new();
    scope.set("trigger", trigger_variable(name, trigger));
    scope.set("vars", vars);
    scope.set("request", Value::Null);
    scope
}

pub fn trigger_variable(name: &str, trigger: &Trigger) -> Value {
    let title = trigger.title.as_deref().unwrap_or(name);
    json!({"name": name, "title": title, "kind": trigger.source.kind()})
}

/// The parts of a delivery's body that the trigger's expressions read as `request.body`.
pub fn body_as_read(trigger: &Trigger, body: &str) -> Option<Value> {
    let paths: Vec<_> =
        trigger.request_reads.iter().filter_map(|path| under(path, "body")).collect();
    let whole = (!paths.is_empty()).then(|| serde_json::from_str(body).ok())??;
    Some(project(whole, &paths))
}

pub fn reads_request(trigger: &Trigger, field: &str) -> bool {
    trigger.request_reads.iter().any(|path| under(path, field).is_some())
}

pub fn reads_query(trigger: &Trigger, name: &str) -> bool {
    trigger
        .request_reads
        .iter()
        .any(|path| under(path, "query").and_then(|rest| under(rest, name)).is_some())
}

/// What `path` reads within `field`, if it reads any of it.
fn under<'a>(path: &'a [String], field: &str) -> Option<&'a [String]> {
    match path.split_first() {
        None => Some(path),
        Some((first, rest)) => (first == field).then_some(rest),
    }
}

fn project(value: Value, paths: &[&[String]]) -> Value {
    match value {
        Value::Object(fields) if !paths.iter().any(|path| path.is_empty()) => {
            let keep = |(name, field): (String, Value)| {
                let inner: Vec<_> = paths.iter().filter_map(|path| under(path, &name)).collect();
                (!inner.is_empty()).then(|| (name, project(field, &inner)))
            };
            Value::Object(fields.into_iter().filter_map(keep).collect())
        }
        other => other,
    }
}

/// Turns one delivery into items.
pub struct Splitter<'a> {
    pub origin: &'a Origin,
    pub trigger: &'a Trigger,
    pub scope: Scope,
    /// Unique to this acceptance.
    pub delivery: &'a str,
    /// The sender's own id for the delivery, for a trigger with no `id`.
    pub delivery_id: Option<&'a str>,
}

/// How a provider puts several events in one delivery.
#[derive(Clone, Copy)]
pub struct ProviderList<'a> {
    /// A JSON pointer to the list, for a trigger with no `items`. A body without it is one event.
    pub pointer: &'a str,
    /// An item's own id, for a trigger with no `id`.
    pub id_of: &'a dyn Fn(&str) -> Option<String>,
}

impl Splitter<'_> {
    /// `attachment_bytes` of the body do not count towards `max_payload`, and `request_bytes` are
    /// stored with each item. The error names the limit that was passed.
    pub fn split(
        &self,
        body: Arc<str>,
        attachment_bytes: usize,
        request_bytes: usize,
        list: Option<ProviderList>,
    ) -> Result<Vec<Item>, String> {
        let whole =
            || vec![self.item(0, body.clone(), body.len().saturating_sub(attachment_bytes))];
        let path = self.trigger.items.as_ref().filter(|_| !self.origin.by_hand());
        if path.is_none() && list.is_none() {
            return Ok(whole());
        }
        let parsed: Value = serde_json::from_str(&body).map_err(|error| error.to_string())?;
        let listed = list.and_then(|list| parsed.pointer(list.pointer)?.as_array());
        let matches = match (path, listed) {
            (Some(path), _) => path.split(&parsed),
            (None, Some(items)) => items.iter().collect(),
            (None, None) => return Ok(whole()),
        };
        if matches.len() > MAX_ITEMS {
            let count = matches.len();
            return Err(format!("the delivery has {count} items, and the limit is 10,000"));
        }
        let mut total = 0;
        let item = |(position, value): (u32, &Value)| {
            let text = value.to_string();
            total += text.len() + request_bytes;
            if total > MAX_EXPANDED_BYTES {
                return Err("the delivery's items, each with the parts of `request` that the \
                    trigger reads, are over the limit of 32 MB"
                    .to_owned());
            }
            let file = value["base64"].as_str().filter(|_| attachment_bytes > 0);
            let size = text.len() - file.map_or(0, str::len);
            let own_id = list.and_then(|list| (list.id_of)(&text));
            Ok(self.item_known_as(own_id, position, text.into(), size))
        };
        (0..).zip(matches).map(item).collect()
    }

    pub fn item(&self, position: u32, payload: Arc<str>, size: usize) -> Item {
        self.item_known_as(None, position, payload, size)
    }

    fn item_known_as(
        &self,
        own_id: Option<String>,
        position: u32,
        payload: Arc<str>,
        size: usize,
    ) -> Item {
        let identity = self.identify(own_id, position, &payload);
        let receipt = Receipt::new(self.delivery, position);
        self.assemble(identity, receipt, position, payload, size)
    }

    /// `identity` is the item's source id and claim, if it has one, or its trigger error.
    pub(crate) fn assemble(
        &self,
        identity: Result<Option<(String, ClaimId)>, String>,
        receipt: Receipt,
        position: u32,
        payload: Arc<str>,
        size: usize,
    ) -> Item {
        let limit = self.trigger.max_payload;
        let obstacle = if size > limit {
            let reason = format!("It is {size} bytes, and `max_payload` is {limit} bytes.");
            Some(Obstacle { outcome: Outcome::TooLarge, reason })
        } else {
            let failed = |reason| Obstacle { outcome: Outcome::Failed, reason };
            identity.as_ref().err().cloned().map(failed)
        };
        let (source_id, claim) = identity.ok().flatten().unzip();
        let unique = || ClaimId::new(&format!("{}#{}", self.delivery, receipt.as_str()), &[]);
        Item {
            id: EventId(EntryId::new(&claim.clone().unwrap_or_else(unique), &receipt)),
            receipt,
            replaces: None,
            source_id,
            claim,
            position,
            payload,
            size,
            obstacle,
        }
    }

    fn identify(
        &self,
        own_id: Option<String>,
        position: u32,
        payload: &Arc<str>,
    ) -> Result<Option<(String, ClaimId)>, String> {
        let scope = self.scope_of(payload);
        let (by_hand, is_draft) = (self.origin.by_hand(), self.origin.version == Version::Draft);
        let evaluate = |key: &str, expr: &Option<Expr>| {
            let value = expr.as_ref().filter(|_| !by_hand).map(|expr| expr.eval_key(&scope));
            value.transpose().map_err(|error| trigger_error(key, &error))
        };
        let (id, kind) = match (evaluate("id", &self.trigger.id)?.or(own_id), self.delivery_id) {
            (Some(id), _) => (id, "id".to_owned()),
            (None, Some(id)) if by_hand => (id.to_owned(), format!("by hand {is_draft}")),
            (None, Some(id)) => (id.to_owned(), format!("item {position}")),
            (None, None) => return Ok(None),
        };
        let modified = evaluate("modified", &self.trigger.modified)?.unwrap_or_default();
        Ok(Some(self.claim(&kind, &id, &modified)))
    }

    /// The id as it is shown, and its claim. Ids of different kinds never collide.
    pub(crate) fn claim(&self, kind: &str, id: &str, modified: &str) -> (String, ClaimId) {
        let shown = clip(id, MAX_SOURCE_ID_BYTES);
        let context = [&self.origin.workflow_id, &self.origin.trigger, kind, id, modified];
        let claim = ClaimId::new(&shown, &context);
        let is_fire = self.origin.fire_time(&shown).is_some();
        (shown, if is_fire { claim.spread() } else { claim })
    }
}

pub(crate) fn trigger_error(key: &str, error: &EvalError) -> String {
    format!("The trigger's `{key}` could not be evaluated: {error}")
}

/// The hashes of an item's keys. An absent `key` is one key shared by all.
#[derive(Clone, Debug, Default)]
pub struct Keys {
    pub overlap: Option<String>,
    /// The id of its bucket.
    pub bucket: Option<String>,
    pub mailbox: Option<MailboxId>,
    /// The agent or group that its run will need.
    pub pool: Option<String>,
    /// The id of the mailbox whose signals will cancel its run.
    pub cancel_on: Option<String>,
}

impl Keys {
    pub fn of(
        workflow: &Workflow,
        origin: &Origin,
        trigger: &Trigger,
        scope: &Scope,
    ) -> Result<Self, String> {
        let evaluate = |name: &str, key: &Option<Expr>| {
            let value = key.as_ref().map(|key| key.eval_key(scope)).transpose();
            value.map(Option::unwrap_or_default).map_err(|error| trigger_error(name, &error))
        };
        if workflow.checkpoints.contains_key(&origin.trigger) {
            let mailbox = MailboxId::of(origin, &origin.trigger, &evaluate("key", &trigger.key)?);
            return Ok(Self { mailbox: Some(mailbox), ..Self::default() });
        }
        let bucket = trigger.bucket.as_ref().filter(|_| !origin.by_hand());
        let bucket = bucket.map(|bucket| evaluate("bucket.key", &bucket.key)).transpose()?;
        let rule = OverlapRule::of(workflow, &origin.trigger);
        let overlap = rule.map(|rule| evaluate("overlap.key", &rule.overlap.key)).transpose()?;
        let cancel_on = workflow.cancel_on.as_ref().map(|it| {
            evaluate("cancel_on.key", &it.key)
                .map(|key| MailboxId::of(origin, &it.checkpoint, &key).id)
        });
        Ok(Self {
            cancel_on: cancel_on.transpose()?,
            overlap: overlap.map(|key| digest(&[&key])),
            bucket: bucket.map(|key| digest(&[&origin.workflow_id, &origin.trigger, &key])),
            mailbox: None,
            pool: workflow.agent.clone(),
        })
    }

    /// Whether a trigger's items can have an [ordering key](Self::ordering_key).
    pub fn may_order(workflow: &Workflow, trigger: &str) -> bool {
        workflow.triggers.get(trigger).is_none_or(|trigger| trigger.bucket.is_some())
            || OverlapRule::of(workflow, trigger).is_some()
            || workflow.agent.is_some()
    }

    /// The id of the mailbox, bucket, lock or agent pool for which items with these keys compete.
    /// Items that share one must be handled in order.
    pub fn ordering_key(self, workflow: &Workflow, origin: &Origin) -> Option<String> {
        let rule = || OverlapRule::of(workflow, &origin.trigger);
        let lock = || self.overlap.and_then(|key| Some(rule()?.lock_id(origin, &key)));
        self.mailbox.map(|it| it.id).or(self.bucket).or_else(lock).or(self.pool)
    }
}

/// Names the mailbox of one checkpoint and key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MailboxId {
    pub id: String,
    /// The mailboxes that release 0.1.0 may have used for this key, if it rounded a number in it.
    pub former: Vec<String>,
}

impl MailboxId {
    pub fn of(origin: &Origin, checkpoint: &str, key: &str) -> Self {
        let id = |key: &str| digest(&[&origin.workflow_id, checkpoint, key]);
        Self {
            id: id(key),
            former: tripline_workflow::rounded_keys(key).iter().map(|key| id(key)).collect(),
        }
    }
}

/// An item that has passed its trigger.
#[derive(Clone, Debug)]
pub struct Passed {
    pub payload: Arc<str>,
    pub keys: Keys,
}

/// `scope` holds the item as it arrived, and `enriched` is the item with the answers added.
pub fn screen(
    workflow: &Workflow,
    origin: &Origin,
    trigger: &Trigger,
    scope: &Scope,
    enriched: Arc<str>,
) -> Result<Passed, Obstacle> {
    let failed = |reason| Obstacle { outcome: Outcome::Failed, reason };
    if let Some(when) = &trigger.when {
        let mut scope = scope.clone();
        scope.set_json("event", enriched.clone());
        if !when.eval_bool(&scope).map_err(|error| failed(trigger_error("when", &error)))? {
            let reason = format!("`when` was false: {}", when.source());
            return Err(Obstacle { outcome: Outcome::Filtered, reason });
        }
    }
    let payload = match &trigger.select {
        Some(selection) => {
            let whole = serde_json::from_str(&enriched).map_err(|e| failed(e.to_string()))?;
            selection.apply(&whole).to_string().into()
        }
        None => enriched,
    };
    Ok(Passed { payload, keys: Keys::of(workflow, origin, trigger, scope).map_err(failed)? })
}

/// The request as a run's steps see it: without the body, of which `select` may have dropped part.
pub fn request_for_steps(trigger: &Trigger, request: &Arc<str>) -> Arc<str> {
    let parse = || serde_json::from_str::<Map<String, Value>>(request).ok();
    let Some(mut fields) = reads_request(trigger, "body").then(parse).flatten() else {
        return request.clone();
    };
    fields.shift_remove("body");
    Value::Object(fields).to_string().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(when: &str, want: Option<Value>) {
        let file = json!({
            "name": "w",
            "triggers": {"t": {"webhook": {}, "when": when}},
            "steps": [{"name": "s", "log": "x"}],
        });
        let workflow =
            Workflow::parse(&file.to_string(), &tripline_connectors::catalogue()).unwrap();
        let body = r#"{"a": {"b": 1, "c": 2}, "list": [1, 2]}"#;
        assert_eq!(body_as_read(&workflow.triggers["t"], body), want);
    }

    #[test]
    fn only_what_is_read_of_the_body_is_kept() {
        check("request.method == 'POST'", None);
        check("request.body.a.b == 1", Some(json!({"a": {"b": 1}})));
        check("has(request.body.a.missing)", Some(json!({"a": {}})));
        check("request.body.list[0] == 1", Some(json!({"list": [1, 2]})));
        check("size(request.body) > 0", Some(json!({"a": {"b": 1, "c": 2}, "list": [1, 2]})));
    }
}

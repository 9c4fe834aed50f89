//! What the items of one delivery have in common.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tripline_records::{Error, File, INLINE_BYTES, Records, Result};
use tripline_rules::screening::{Keys, Splitter, body_as_read, trigger_scope};
use tripline_rules::{Item, Json, Live, Origin, StartedBy, Version, WorkflowRecord};
use tripline_workflow::{Scope, SourceKind, Trigger};

pub struct Arrival<'f> {
    pub file: &'f File,
    pub trigger: &'f Trigger,
    pub origin: Origin,
    pub request: Option<Arc<str>>,
    /// The run's inputs, or why the trigger cannot give it any.
    pub inputs: Result<Map<String, Value>, String>,
    scope: Scope,
}

impl Arrival<'_> {
    /// `delivery` is unique to this acceptance, and `delivery_id` is the sender's id for it.
    pub fn splitter<'a>(&'a self, delivery: &'a str, delivery_id: Option<&'a str>) -> Splitter<'a> {
        let (origin, trigger, scope) = (&self.origin, self.trigger, self.scope.clone());
        Splitter { origin, trigger, scope, delivery, delivery_id }
    }

    pub(crate) fn scope(&self, item: &Item) -> Scope {
        self.scope_of(item.payload.clone())
    }

    pub(crate) fn scope_of(&self, payload: Arc<str>) -> Scope {
        let mut scope = self.scope.clone();
        scope.set_json("event", payload);
        scope
    }

    /// Empty for an item that will get no further than its trigger.
    pub fn keys(&self, item: &Item) -> Keys {
        let keys = || Keys::of(&self.file.workflow, &self.origin, self.trigger, &self.scope(item));
        item.obstacle.is_none().then(keys).and_then(Result::ok).unwrap_or_default()
    }
}

/// The origin of what a trigger's own source hands it at `created_at`.
pub(crate) fn live_origin(
    record: &WorkflowRecord,
    live: &Live,
    (name, trigger): (&str, &Trigger),
    created_at: Timestamp,
) -> Origin {
    let title = match trigger.source {
        SourceKind::Schedule(_) => "Schedule",
        _ => trigger.title.as_deref().unwrap_or(name),
    };
    Origin {
        workflow: record.name.clone(),
        trigger: name.to_owned(),
        version: Version::Number(live.version),
        started_by: StartedBy { kind: trigger.source.kind().to_owned(), name: title.to_owned() },
        created_at,
        workflow_id: record.id.clone(),
        file: live.file.clone(),
        supplied: None,
        hops: 0,
        user: None,
        parent: None,
        is_unrounded: !record.never_rounded && record.listeners.values().any(|it| it.checkpoint),
    }
}

/// The trigger that something is handed to, in one version, and what is known of who hands it over.
pub struct Target {
    pub file: Arc<File>,
    pub origin: Origin,
    /// The `request` variable.
    pub request: Option<Arc<str>>,
}

impl Target {
    /// As its own source reaches it now.
    pub async fn live(
        records: &Records,
        record: &WorkflowRecord,
        live: &Live,
        name: &str,
    ) -> Result<Self> {
        let file = records.file(&live.file).await?;
        let origin = live_origin(record, live, (name, file.trigger(name)?), records.now());
        Ok(Self { file, origin, request: None })
    }

    /// Makes it that of a run which a user starts, with this event.
    pub fn start_by_hand(
        &mut self,
        user: &str,
        inputs: Map<String, Value>,
        event: &str,
    ) -> Result<()> {
        let name = &self.origin.trigger;
        let trigger = self.file.trigger(name)?;
        if !trigger.enabled {
            return Err(Error::conflict(format!("trigger `{name}` has `enabled: false`")));
        }
        self.file.workflow.resolve_inputs(trigger, &inputs).map_err(Error::Invalid)?;
        let supplied = Value::Object(inputs).to_string();
        if supplied.len() > INLINE_BYTES {
            return Err(Error::TooLarge("`inputs` is over the limit of 32 KB".to_owned()));
        }
        self.origin.supplied = Some(Json::Inline(supplied.into()));
        self.origin.user = Some(user.to_owned());
        // A webhook trigger's expressions may read `request`, although there was none.
        if let SourceKind::Webhook(_) = trigger.source {
            let mut request = json!({"method": "POST", "headers": {}, "query": {}});
            if let Some(body) = body_as_read(trigger, event) {
                request["body"] = body;
            }
            self.request = Some(request.to_string().into());
        }
        Ok(())
    }

    pub async fn arrival(&self, records: &Records) -> Result<Arrival<'_>> {
        arrival(records, &self.file, self.origin.clone(), self.request.clone()).await
    }
}

pub async fn arrival<'f>(
    records: &Records,
    file: &'f File,
    origin: Origin,
    request: Option<Arc<str>>,
) -> Result<Arrival<'f>> {
    let trigger = file.trigger(&origin.trigger)?;
    let supplied = match records.load_value(origin.supplied.as_ref()).await? {
        Value::Object(supplied) => supplied,
        _ => Map::new(),
    };
    let inputs = if file.workflow.checkpoints.contains_key(&origin.trigger) {
        Ok(Map::new())
    } else {
        file.workflow.resolve_inputs(trigger, &supplied)
    };
    let mut scope = trigger_scope(&origin.trigger, trigger, records.vars_of(file).await?);
    scope.set("inputs", Value::Object(inputs.clone().unwrap_or_default()));
    if let Some(request) = &request {
        scope.set_json("request", request.clone());
    }
    Ok(Arrival { file, trigger, origin, request, inputs, scope })
}

//! Starts a run by hand or through the API, on the draft or the live version.

use std::time::Duration;

use serde_json::{Value, json};
use tripline_records::{Error, INLINE_BYTES, Result};
use tripline_rules::screening::body_as_read;
use tripline_rules::{Actor, Json, Live, RunId, Version};
use tripline_runtime::arrival::Target;
use tripline_runtime::intake::{Decision, Incoming};
use tripline_runtime::schedule::fire_payload;
use tripline_workflow::{SourceKind, Trigger, Workflow};

use super::Manual;
use crate::wire::RunRequest;

/// Long enough for an executor's cold start.
const PATIENCE: Duration = Duration::from_secs(10);

fn pick_trigger<'w>(
    workflow: &'w Workflow,
    name: Option<&str>,
) -> Result<(&'w String, &'w Trigger)> {
    let picked = match name {
        Some(name) => workflow.triggers.get_key_value(name),
        None => workflow.triggers.first().filter(|_| workflow.triggers.len() == 1),
    };
    let Some((name, trigger)) = picked else {
        let names: Vec<_> = workflow.triggers.keys().map(String::as_str).collect();
        let problem = name.map_or("it has several triggers".to_owned(), |name| {
            format!("it has no trigger `{name}`")
        });
        let (workflow, names) = (&workflow.name, names.join(", "));
        return Err(Error::invalid(format!(
            "cannot run `{workflow}`: {problem}; set `trigger` to one of: {names}"
        )));
    };
    if !trigger.enabled {
        return Err(Error::conflict(format!("trigger `{name}` has `enabled: false`")));
    }
    Ok((name, trigger))
}

/// Lets a webhook trigger's expressions read `request` when there was none.
fn stand_in_request(trigger: &Trigger, sample: &str) -> Option<Value> {
    let SourceKind::Webhook(_) = trigger.source else { return None };
    let mut request = json!({"method": "POST", "headers": {}, "query": {}});
    if let Some(body) = body_as_read(trigger, sample) {
        request["body"] = body;
    }
    Some(request)
}

impl Manual {
    pub async fn start_run(
        &self,
        actor: &Actor,
        workflow: &str,
        request: RunRequest,
        idempotency_key: Option<&str>,
    ) -> Result<Decision> {
        let record = self.records.existing_workflow(workflow).await?;
        let (live, version) = match &record.live {
            _ if request.draft => (Live { version: 0, file: record.draft.clone() }, Version::Draft),
            Some(live) => (live.clone(), Version::Number(live.version)),
            None => {
                let cure = "publish it, or run its draft";
                return Err(Error::conflict(format!("`{workflow}` has no live version; {cure}")));
            }
        };
        let file = self.records.file(&live.file).await?;
        self.access.check_use(actor, &file.workflow).await?;
        if request.draft {
            self.needs.check(&file).await?;
        }
        let (name, trigger) = pick_trigger(&file.workflow, request.trigger.as_deref())?;
        file.workflow.resolve_inputs(trigger, &request.inputs).map_err(Error::Invalid)?;
        let supplied = Value::Object(request.inputs).to_string();
        if supplied.len() > INLINE_BYTES {
            return Err(Error::TooLarge("`inputs` is over the limit of 32 KB".to_owned()));
        }

        let mut target = Target::live(&self.records, &record, &live, name).await?;
        (target.origin.version, target.origin.started_by) = (version, actor.started_by());
        target.origin.supplied = Some(Json::Inline(supplied.into()));
        let now = target.origin.created_at;
        let sample = match (request.event, &trigger.source) {
            (Some(event), _) => event.to_string(),
            (None, SourceKind::Schedule(_)) => fire_payload(now, now),
            (None, _) => "{}".to_owned(),
        };
        target.request = stand_in_request(trigger, &sample).map(|it| it.to_string().into());
        let (name, body) = (&self.records.nonce(), sample.into());
        let incoming = Incoming { name, id: idempotency_key, body, ..Incoming::default() };
        let arrival = target.arrival(&self.records).await?;
        let items = arrival.split(&incoming)?;
        let first = items.first().cloned();
        let item = first.ok_or_else(|| Error::Damaged("a run by hand has no item".to_owned()))?;
        let mut decision = match self.direct.submit(&arrival, items).await? {
            Some(decision) => decision,
            None => self.intake.await_decision(&arrival, &item, PATIENCE).await,
        };
        if decision.status == "accepted" {
            decision.run = Some(RunId(item.id.0).to_string());
        }
        Ok(decision)
    }
}

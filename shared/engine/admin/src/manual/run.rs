//! Starts a run by hand or through the API, on the draft or the live version.

use std::time::Duration;

use tripline_records::{Error, Result};
use tripline_rules::{Actor, Live, RunId, Version};
use tripline_runtime::arrival::Target;
use tripline_runtime::intake::{Decision, Incoming};
use tripline_runtime::schedule::fire_payload;
use tripline_workflow::SourceKind;

use super::Manual;
use crate::wire::RunRequest;

/// Long enough for an executor's cold start.
const PATIENCE: Duration = Duration::from_secs(10);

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
        let (name, trigger) =
            file.workflow.pick_trigger(request.trigger.as_deref()).map_err(Error::Invalid)?;
        let mut target = Target::live(&self.records, &record, &live, name).await?;
        (target.origin.version, target.origin.started_by) = (version, actor.started_by());
        let now = target.origin.created_at;
        let sample = match (request.event, &trigger.source) {
            (Some(event), _) => event.to_string(),
            (None, SourceKind::Schedule(_)) => fire_payload(now, now),
            (None, _) => "{}".to_owned(),
        };
        target.start_by_hand(&actor.name, request.inputs, &sample)?;
        let (name, body) = (&self.records.nonce(), sample.into());
        let incoming = Incoming { name, id: idempotency_key, body, ..Incoming::default() };
        let arrival = target.arrival(&self.records).await?;
        let item = arrival.only_item(&incoming)?;
        let mut decision = match self.direct.submit(&arrival, vec![item.clone()]).await? {
            Some(decision) => decision,
            None => self.intake.await_decision(&arrival, &item, PATIENCE).await,
        };
        if decision.status == "accepted" {
            decision.run = Some(RunId(item.id.0).to_string());
        }
        Ok(decision)
    }
}

//! Takes an item through `enrich`, `when` and `select`.

use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::{Map, Value};
use tripline_ports::Progress;
use tripline_records::{PayloadLimit, Result, request_timeout};
use tripline_rules::screening::{Passed, screen};
use tripline_rules::{Item, Obstacle, Outcome};
use tripline_workflow::{Request, Scope};

use super::Admitter;
use crate::arrival::Arrival;
use crate::call::{CallError, Callee, blank_call};

impl Admitter {
    /// An obstacle with the outcome `error` may be gone at the next try.
    pub(super) async fn screen(
        &self,
        arrival: &Arrival<'_>,
        item: &Item,
    ) -> Result<Result<Passed, Obstacle>> {
        if let Some(obstacle) = &item.obstacle {
            return Ok(Err(obstacle.clone()));
        }
        if let Some(PayloadLimit(limit)) = self.records.stack_settings().await?.plan.max_payload
            && item.size > limit
        {
            let size = item.size;
            let reason =
                format!("It is {size} bytes, and the plan's `max_payload` is {limit} bytes.");
            return Ok(Err(Obstacle { outcome: Outcome::TooLarge, reason }));
        }
        if let Err(reason) = &arrival.inputs {
            return Ok(Err(Obstacle { outcome: Outcome::Failed, reason: reason.clone() }));
        }
        let scope = arrival.scope(item);
        let enriched = self.enrich(arrival, item, &scope).await?;
        let Arrival { file, origin, trigger, .. } = arrival;
        Ok(enriched.and_then(|enriched| screen(&file.workflow, origin, trigger, &scope, enriched)))
    }

    async fn enrich(
        &self,
        arrival: &Arrival<'_>,
        item: &Item,
        scope: &Scope,
    ) -> Result<Result<Arc<str>, Obstacle>> {
        let requests = &arrival.trigger.enrich;
        if requests.is_empty() {
            return Ok(Ok(item.payload.clone()));
        }
        let Ok(mut event) = serde_json::from_str::<Map<String, Value>>(&item.payload) else {
            let reason = "`enrich` adds fields to an event, and this one is not an object.".into();
            return Ok(Err(Obstacle { outcome: Outcome::Failed, reason }));
        };
        let mut asking = Vec::new();
        for (position, (name, request)) in requests.iter().enumerate() {
            let key = format!("{}-{position}", item.id);
            asking.push(self.ask(arrival, (name, request), scope, key));
        }
        for (name, answer) in requests.keys().zip(try_join_all(asking).await?) {
            match answer {
                Ok(answer) => event.insert(name.clone(), answer),
                Err(obstacle) => return Ok(Err(obstacle)),
            };
        }
        Ok(Ok(Value::Object(event).to_string().into()))
    }

    async fn ask(
        &self,
        arrival: &Arrival<'_>,
        (name, request): (&str, &Request),
        scope: &Scope,
        idempotency_key: String,
    ) -> Result<Result<Value, Obstacle>> {
        let mut call = blank_call(
            idempotency_key,
            arrival.origin.hops,
            self.records.now(),
            request_timeout(request),
        );
        call.trigger = Some(arrival.origin.trigger.clone());
        let render = |secrets: &_| request.render(scope, secrets);
        let secrets = self.caller.secrets_named(request.secrets()).await?;
        let connection = request.connection();
        Ok(
            match self
                .caller
                .call(Callee { kind: "http", secrets, connection }, render, call)
                .await?
            {
                Ok(Progress::Done(mut response)) => Ok(response["body"].take()),
                Ok(Progress::Pending { .. }) => Ok(Value::Null),
                Err(CallError::Template(error)) => {
                    let reason =
                        format!("The trigger's `enrich.{name}` could not be evaluated: {error}");
                    Err(Obstacle { outcome: Outcome::Failed, reason })
                }
                Err(CallError::Failed(failure)) => {
                    let reason = format!("`enrich.{name}` failed: {failure}");
                    Err(Obstacle { outcome: Outcome::Error, reason })
                }
            },
        )
    }
}

//! Takes an item through `enrich`, `when` and `select`.

use std::sync::Arc;

use futures::future::join_all;
use serde_json::{Map, Value};
use tripline_ports::Progress;
use tripline_records::{Error, PayloadLimit, Result, request_timeout};
use tripline_rules::screening::{Passed, screen};
use tripline_rules::{Item, Obstacle, Outcome};
use tripline_workflow::{Call, Scope};

use super::Admitter;
use crate::arrival::Arrival;
use crate::call::blank_call;
use crate::connect::CallError;

pub(super) enum Screened {
    Passed(Passed),
    /// One with the outcome `error` may be gone at the next try.
    Stopped(Obstacle),
    /// Why a receiver did not take an `enrich` request.
    Unavailable(String),
}

enum NotEnriched {
    Stopped(Obstacle),
    Unavailable(String),
    Broken(Error),
}

impl NotEnriched {
    fn stopped(outcome: Outcome, reason: String) -> Self {
        Self::Stopped(Obstacle { outcome, reason })
    }
}

impl Admitter {
    pub(super) async fn screen(&self, arrival: &Arrival<'_>, item: &Item) -> Result<Screened> {
        if let Some(obstacle) = &item.obstacle {
            return Ok(Screened::Stopped(obstacle.clone()));
        }
        if let Some(PayloadLimit(limit)) = self.records.stack_settings().await?.plan.max_payload
            && item.size > limit
        {
            let size = item.size;
            let reason =
                format!("It is {size} bytes, and the plan's `max_payload` is {limit} bytes.");
            return Ok(Screened::Stopped(Obstacle { outcome: Outcome::TooLarge, reason }));
        }
        if let Err(reason) = &arrival.inputs {
            return Ok(Screened::Stopped(Obstacle {
                outcome: Outcome::Failed,
                reason: reason.clone(),
            }));
        }
        let scope = arrival.scope(item);
        let enriched = match self.enrich(arrival, item, &scope).await {
            Ok(enriched) => enriched,
            Err(NotEnriched::Stopped(obstacle)) => return Ok(Screened::Stopped(obstacle)),
            Err(NotEnriched::Unavailable(why)) => return self.await_receiver(arrival, why).await,
            Err(NotEnriched::Broken(error)) => return Err(error),
        };
        let Arrival { file, origin, trigger, .. } = arrival;
        let screened = screen(&file.workflow, origin, trigger, &scope, enriched);
        Ok(screened.map_or_else(Screened::Stopped, Screened::Passed))
    }

    /// An event stops waiting for a request that the live version no longer makes. Otherwise a
    /// mistyped address would hold up its key for days after it was mended.
    async fn await_receiver(&self, arrival: &Arrival<'_>, reason: String) -> Result<Screened> {
        let live = self.lifecycle.live_file_for(&arrival.origin).await?;
        let trigger = live.as_ref().and_then(|it| it.workflow.listener(&arrival.origin.trigger));
        Ok(if trigger.is_some_and(|it| it.enrich_as_written == arrival.trigger.enrich_as_written) {
            Screened::Unavailable(reason)
        } else {
            Screened::Stopped(Obstacle { outcome: Outcome::Error, reason })
        })
    }

    async fn enrich(
        &self,
        arrival: &Arrival<'_>,
        item: &Item,
        scope: &Scope,
    ) -> Result<Arc<str>, NotEnriched> {
        let requests = &arrival.trigger.enrich;
        if requests.is_empty() {
            return Ok(item.payload.clone());
        }
        let Ok(mut event) = serde_json::from_str::<Map<String, Value>>(&item.payload) else {
            let reason = "`enrich` adds fields to an event, and this one is not an object.".into();
            return Err(NotEnriched::stopped(Outcome::Failed, reason));
        };
        let mut asking = Vec::new();
        for (position, (name, request)) in requests.iter().enumerate() {
            let key = format!("{}-{position}", item.id);
            asking.push(self.ask(arrival, (name, request), scope, key));
        }
        for (name, answer) in requests.keys().zip(join_all(asking).await) {
            event.insert(name.clone(), answer?);
        }
        Ok(Value::Object(event).to_string().into())
    }

    async fn ask(
        &self,
        arrival: &Arrival<'_>,
        (name, request): (&str, &Call),
        scope: &Scope,
        idempotency_key: String,
    ) -> Result<Value, NotEnriched> {
        let failed = |error: CallError| match error.failure() {
            Ok(why) => {
                let reason = format!("`enrich.{name}` failed: {why}");
                match why.is_unavailable {
                    true => NotEnriched::Unavailable(reason),
                    false => NotEnriched::stopped(Outcome::Error, reason),
                }
            }
            Err(error) => NotEnriched::Broken(error),
        };
        let (origin, now) = (&arrival.origin, self.records.now());
        let mut call = blank_call(idempotency_key, origin.hops, now, request_timeout(request));
        call.trigger = Some(origin.trigger.clone());
        let secrets = self.caller.secrets_named(request.secrets()).await.map_err(failed)?;
        call.input = request.render(scope, &secrets, "").map_err(|error| {
            let reason = format!("The trigger's `enrich.{name}` could not be evaluated: {error}");
            NotEnriched::stopped(Outcome::Failed, reason)
        })?;
        let called = self.caller.call(request, &secrets, call).await;
        match called.map_err(failed)? {
            Progress::Done(mut response) => Ok(response["body"].take()),
            Progress::Pending { .. } => Ok(Value::Null),
        }
    }
}

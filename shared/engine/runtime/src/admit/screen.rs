//! Takes an item through `enrich`, `when` and `select`.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Map, Value};
use tripline_ports::Progress;
use tripline_records::{Error, PayloadLimit, Result, request_timeout};
use tripline_rules::screening::{Passed, screen};
use tripline_rules::{Item, Obstacle, Origin, Outcome, Version, WorkflowRecord};
use tripline_workflow::{Call, Scope};

use super::Admitter;
use crate::arrival::Arrival;
use crate::call::blank_call;
use crate::connect::CallError;

pub(super) enum Screened {
    Passed(Passed),
    /// One with the outcome `error` may be gone at the next try.
    Stopped(Obstacle),
    Unavailable(Untaken),
}

/// An `enrich` request that its receiver did not take.
pub(super) struct Untaken {
    pub reason: String,
    pub retry_after: Option<Duration>,
}

enum NotEnriched {
    Stopped(Obstacle),
    Unavailable(Untaken),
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
            Err(NotEnriched::Unavailable(why)) => {
                return Box::pin(self.await_receiver(arrival, why)).await;
            }
            Err(NotEnriched::Broken(error)) => return Err(error),
        };
        let Arrival { file, origin, trigger, .. } = arrival;
        let screened = screen(&file.workflow, origin, trigger, &scope, enriched);
        Ok(screened.map_or_else(Screened::Stopped, Screened::Passed))
    }

    /// An event waits only while its trigger is live. Otherwise nobody could mend a mistyped
    /// address, and it would hold up its key for days.
    async fn await_receiver(&self, arrival: &Arrival<'_>, untaken: Untaken) -> Result<Screened> {
        let (origin, written) = (&arrival.origin, &arrival.trigger.enrich_as_written);
        let live = self.lifecycle.live_file_for(origin).await?;
        let trigger = live.as_ref().and_then(|it| it.workflow.listener(&origin.trigger));
        Ok(if trigger.is_some_and(|it| !origin.by_hand() || it.enrich_as_written == *written) {
            Screened::Unavailable(untaken)
        } else {
            Screened::Stopped(Obstacle { outcome: Outcome::Error, reason: untaken.reason })
        })
    }

    /// Where an event is tried again: on the live version, if that has changed its `enrich`. A run
    /// by hand stays with the version that its caller was allowed to use.
    pub(super) async fn origin_for_retry(&self, origin: &Origin) -> Result<Origin> {
        let own = self.records.file(&origin.file).await?;
        let Version::Number(version) = origin.version else { return Ok(origin.clone()) };
        let is_current = |it: &WorkflowRecord| it.id == origin.workflow_id && version <= it.latest;
        let record = self.records.workflow_if(&origin.workflow, is_current).await?;
        let record = record.filter(|_| !origin.by_hand());
        if let Some((_, live)) = record.as_ref().and_then(|it| it.listener(&origin.trigger)) {
            let file = self.records.file(&live.file).await?;
            let [old, new] = [own.trigger(&origin.trigger)?, file.trigger(&origin.trigger)?];
            if !old.enrich.is_empty() && old.enrich_as_written != new.enrich_as_written {
                let (version, file) = (Version::Number(live.version), live.file.clone());
                return Ok(Origin { version, file, ..origin.clone() });
            }
        }
        Ok(origin.clone())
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
                    true => {
                        NotEnriched::Unavailable(Untaken { reason, retry_after: why.retry_after })
                    }
                    false => NotEnriched::stopped(Outcome::Error, reason),
                }
            }
            Err(error) => NotEnriched::Broken(error),
        };
        let (origin, now) = (&arrival.origin, self.records.now());
        let mut call = blank_call(idempotency_key, origin.hops, now, request_timeout(request));
        (call.trigger, call.step) = (Some(origin.trigger.clone()), name.to_owned());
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

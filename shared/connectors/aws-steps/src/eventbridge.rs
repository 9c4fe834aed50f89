//! The `eventbridge` step: puts one event on a bus.

use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_eventbridge::Client;
use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use serde::Deserialize;
use serde_json::{Value, json};
use tripline_ports::{Action, ActionCall, Failure, Progress, permanent};

use super::targets::{Arn, Kind, Targets};
use super::{Reach, call_failure, origin, parsed, sdk_failure, sent, settings};
use tripline_aws::event_id;

const BUS: Kind = Kind { service: "events", resource_prefix: "event-bus/" };

#[derive(Deserialize)]
pub struct Settings {
    bus: Option<String>,
    source: String,
    #[serde(rename = "type")]
    detail_type: String,
    detail: String,
}

pub(super) struct PutEvent(pub Arc<Reach>);

#[async_trait]
impl Action for PutEvent {
    fn kind(&self) -> &'static str {
        "eventbridge"
    }

    fn check_target(&self, target: Option<&str>) -> Result<(), String> {
        bus(&self.0.targets, target).map(drop)
    }

    async fn call(&self, call: ActionCall) -> Result<Progress, Failure> {
        let settings: Settings = settings(&call.input)?;
        let arn = bus(&self.0.targets, settings.bus.as_deref()).map_err(permanent)?;
        // EventBridge takes only an object.
        let mut detail = match parsed(settings.detail.as_bytes()) {
            object @ Value::Object(_) => object,
            other => json!({"value": other}),
        };
        detail["tripline"] = origin(&call).into();
        let event = PutEventsRequestEntry::builder()
            .event_bus_name(arn.to_string())
            .source(settings.source)
            .detail_type(settings.detail_type)
            .detail(detail.to_string());
        let client = Client::new(&self.0.config(&arn.region, call.timeout));
        let answer = client.put_events().entries(event.build()).send().await;
        let failed = |it: Failure| it.with_request(sent("PutEvents", &arn, &call.input["detail"]));
        match event_id(&answer.map_err(|error| failed(sdk_failure(&arn, &error)))?) {
            Ok(id) => Ok(Progress::Done(json!({"event_id": id}))),
            Err((fault, why)) => Err(failed(call_failure(&arn, fault, &why))),
        }
    }
}

/// A step that names no bus means the one default bus that the operator has listed.
fn bus(targets: &Targets, target: Option<&str>) -> Result<Arn, String> {
    if let Some(target) = target.filter(|&target| target != "default") {
        return targets.permit(&BUS, target);
    }
    let mut defaults = targets.exact().filter(|arn| arn.resource == "event-bus/default");
    match (defaults.next(), defaults.next()) {
        (Some(only), None) => targets.permit(&BUS, &only.to_string()),
        (Some(_), Some(_)) => Err("several default buses are listed; give `bus` an ARN".into()),
        (None, _) => Err("the default bus is not among the ARNs that steps may reach; give `bus` \
             an ARN, or ask the operator to list arn:aws:events:REGION:ACCOUNT:event-bus/default"
            .into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_bus_means_the_one_default_bus_that_is_listed() {
        let ireland = "arn:aws:events:eu-west-1:111122223333:event-bus/default";
        let london = "arn:aws:events:eu-west-2:111122223333:event-bus/default";
        let check = |listed: &[&str], target| {
            let targets = Targets::new(listed.iter().map(ToString::to_string).collect());
            bus(&targets, target).map(|arn| arn.to_string())
        };
        assert_eq!(check(&[ireland], None).unwrap(), ireland);
        assert_eq!(check(&[ireland], Some("default")).unwrap(), ireland);
        assert_eq!(check(&[ireland, london], Some(london)).unwrap(), london);
        assert!(check(&[ireland, london], None).unwrap_err().contains("several"));
        assert!(check(&["*"], None).unwrap_err().contains("event-bus/default"));
    }
}

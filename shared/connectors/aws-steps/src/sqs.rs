//! The `sqs` step: sends one message to a queue named by its ARN or its URL.

use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::MessageAttributeValue;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use tripline_ports::{Action, ActionCall, Failure, Progress, permanent};

use super::targets::{Arn, Kind};
use super::{Reach, flat_origin, home, sdk_failure, sent, settings};

const QUEUE: Kind = Kind { service: "sqs", resource_prefix: "" };
const MAX_GROUP_BYTES: usize = 128;

#[derive(Deserialize)]
pub struct Settings {
    queue: String,
    body: String,
    group: Option<String>,
}

pub(super) struct SendMessage(pub Arc<Reach>);

impl SendMessage {
    fn queue(&self, target: &str) -> Result<Arn, String> {
        self.0.targets.permit(&QUEUE, arn_of_url(target).as_deref().unwrap_or(target))
    }
}

#[async_trait]
impl Action for SendMessage {
    fn kind(&self) -> &'static str {
        "sqs"
    }

    fn check_target(&self, target: Option<&str>) -> Result<(), String> {
        target.map_or(Ok(()), |target| self.queue(target).map(drop))
    }

    async fn call(&self, call: ActionCall) -> Result<Progress, Failure> {
        let Settings { queue, body, group } = settings(&call.input)?;
        let arn = self.queue(&queue).map_err(permanent)?;
        let is_fifo = arn.resource.ends_with(".fifo");
        if is_fifo && group.is_none() {
            return Err(permanent(format!("{arn} is a FIFO queue; give the step a `group`")));
        }
        let mut request = Client::new(&self.0.config(&arn.region, call.timeout))
            .send_message()
            .queue_url(url_of(&arn))
            .message_body(body)
            .set_message_group_id(group.map(group_id))
            .set_message_deduplication_id(is_fifo.then(|| call.idempotency_key.clone()));
        for (name, text) in flat_origin(&call) {
            let value = MessageAttributeValue::builder().data_type("String").string_value(text);
            let value = value.build().map_err(|error| permanent(error.to_string()))?;
            request = request.message_attributes(name, value);
        }
        let answer = request.send().await.map_err(|error| {
            sdk_failure(&arn, &error).with_request(sent("SendMessage", &arn, &call.input["body"]))
        })?;
        Ok(Progress::Done(json!({"message_id": answer.message_id})))
    }
}

/// A group that SQS would refuse is sent as its hash, which orders messages just as well.
fn group_id(group: String) -> String {
    let is_valid = (1..=MAX_GROUP_BYTES).contains(&group.len())
        && group.bytes().all(|byte| byte.is_ascii_graphic());
    if is_valid { group } else { hex::encode(Sha256::digest(group)) }
}

fn url_of(Arn { region, account, resource, .. }: &Arn) -> String {
    format!("https://sqs.{region}.{}/{account}/{resource}", home(region).1)
}

fn arn_of_url(url: &str) -> Option<String> {
    let (region, rest) = url.strip_prefix("https://sqs.")?.split_once('.')?;
    let (partition, domain) = home(region);
    let (account, name) = rest.strip_prefix(domain)?.strip_prefix('/')?.split_once('/')?;
    Some(format!("arn:{partition}:sqs:{region}:{account}:{name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_and_arns_name_the_same_queue() {
        for (url, arn) in [
            (
                "https://sqs.eu-west-1.amazonaws.com/111122223333/jobs.fifo",
                "arn:aws:sqs:eu-west-1:111122223333:jobs.fifo",
            ),
            (
                "https://sqs.cn-north-1.amazonaws.com.cn/111122223333/jobs",
                "arn:aws-cn:sqs:cn-north-1:111122223333:jobs",
            ),
        ] {
            assert_eq!(arn_of_url(url).as_deref(), Some(arn));
            assert_eq!(url_of(&Arn::parse(arn).unwrap()), url);
        }
        assert_eq!(arn_of_url("https://sqs.eu-west-1.amazonaws.com.example/111122223333/q"), None);
    }

    #[test]
    fn a_group_is_hashed_only_if_sqs_would_refuse_it() {
        let (longest, too_long) = ("g".repeat(128), "g".repeat(129));
        for (group, kept) in
            [("A-17", true), (&longest, true), (&too_long, false), ("a b", false), ("", false)]
        {
            let id = group_id(group.into());
            assert_eq!(id == group, kept, "{group}");
            assert_eq!(group_id(id.clone()), id);
        }
    }
}

//! What an SQS event source mapping sends, and what it takes in answer.

use serde::Deserialize;
use serde_json::{Value, json};
use tripline_aws::SqsMessage;

#[derive(Deserialize)]
pub struct SqsEvent {
    #[serde(rename = "Records")]
    pub records: Vec<SqsRecord>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SqsRecord {
    pub message_id: String,
    pub receipt_handle: String,
    pub body: String,
    pub attributes: Attributes,
    #[serde(default)]
    message_attributes: Value,
    #[serde(rename = "eventSourceARN")]
    pub source: String,
}

#[derive(Deserialize)]
pub struct Attributes {
    #[serde(rename = "ApproximateReceiveCount")]
    receives: String,
    #[serde(rename = "MessageGroupId")]
    pub group: Option<String>,
}

impl From<SqsMessage> for SqsRecord {
    fn from(message: SqsMessage) -> Self {
        let receives = message.receives.unwrap_or_default();
        Self {
            message_id: message.id,
            receipt_handle: message.handle,
            body: message.body,
            attributes: Attributes { receives, group: message.group_id },
            message_attributes: Value::Null,
            source: String::new(),
        }
    }
}

impl SqsRecord {
    pub fn receives(&self) -> u32 {
        self.attributes.receives.parse().unwrap_or(1)
    }

    /// The engine's message for a record of the queue of undelivered events.
    pub fn as_bus_event(&self) -> Result<String, String> {
        let rule = self.message_attributes["RULE_ARN"]["stringValue"].as_str();
        let rule = rule.ok_or("an undelivered event does not name its rule")?;
        Ok(tripline_aws::undelivered_message(rule, &self.body))
    }
}

/// Lambda deletes every message of the batch that this does not name.
pub fn answer_keeping(records: &[SqsRecord]) -> Value {
    let kept = records.iter().map(|record| json!({"itemIdentifier": record.message_id}));
    json!({"batchItemFailures": Value::from_iter(kept)})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_undelivered_event_becomes_what_its_rule_would_have_sent() {
        let rule = "arn:aws:events:us-east-1:000000000000:rule/my.bus/tripline.prod.abc123";
        let mut record = json!({
            "messageId": "1", "receiptHandle": "1", "eventSourceARN": "queue", "body": r#"{"id": "e"}"#,
            "attributes": {"ApproximateReceiveCount": "1"},
        });
        assert!(SqsRecord::deserialize(&record).unwrap().as_bus_event().is_err());
        record["messageAttributes"] =
            json!({"RULE_ARN": {"stringValue": rule, "dataType": "String"}});
        let message = SqsRecord::deserialize(&record).unwrap().as_bus_event().unwrap();
        let wanted = json!({"bus_event": {"subscription": "abc123", "event": {"id": "e"}}});
        assert_eq!(message.parse::<Value>().unwrap(), json!({"format": 1, "message": wanted}));
    }
}

//! The consumer's side of the queues. Under Lambda the event source mapping does most receiving.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_sqs::types::MessageSystemAttributeName as Attribute;
use tripline_ports::{Error, Inbox, Lane};

use super::SqsQueues;
use crate::sdk::port_error;

/// SQS allows 12 hours, counted from the receipt, and a handler may have used some of them.
const MAX_RELEASE: Duration = Duration::from_secs(11 * 3600);

pub struct SqsMessage {
    pub id: String,
    pub handle: String,
    pub body: String,
    /// Its group on the ordered lane, and its tenant on the others.
    pub group_id: Option<String>,
    pub receives: Option<String>,
}

impl SqsQueues {
    /// Takes up to `max` messages, of 10 at most, without waiting for any.
    pub async fn receive(&self, lane: Lane, max: usize) -> Result<Vec<SqsMessage>, Error> {
        let request = self.client.receive_message().queue_url(self.url(lane));
        let request = request.max_number_of_messages(max as i32).wait_time_seconds(0);
        let answer = request.message_system_attribute_names(Attribute::All).send().await;
        let answer = answer.map_err(|error| port_error("could not receive messages", &error))?;
        let messages = answer.messages.unwrap_or_default().into_iter().map(|message| {
            let mut attributes = message.attributes.unwrap_or_default();
            SqsMessage {
                id: message.message_id.unwrap_or_default(),
                handle: message.receipt_handle.unwrap_or_default(),
                body: message.body.unwrap_or_default(),
                group_id: attributes.remove(&Attribute::MessageGroupId),
                receives: attributes.remove(&Attribute::ApproximateReceiveCount),
            }
        });
        Ok(messages.collect())
    }
}

#[async_trait]
impl Inbox for SqsQueues {
    async fn delete(&self, lane: Lane, handle: &str) -> Result<(), Error> {
        let request = self.client.delete_message().queue_url(self.url(lane));
        let answer = request.receipt_handle(handle).send().await;
        answer.map(drop).map_err(|error| port_error("could not delete a message", &error))
    }

    async fn release(&self, lane: Lane, handle: &str, after: Duration) -> Result<(), Error> {
        let request = self.client.change_message_visibility().queue_url(self.url(lane));
        let request = request.visibility_timeout(seconds_up(after, MAX_RELEASE));
        let answer = request.receipt_handle(handle).send().await;
        answer.map(drop).map_err(|error| port_error("could not release a message", &error))
    }
}

fn seconds_up(duration: Duration, most: Duration) -> i32 {
    duration.min(most).as_secs_f64().ceil() as i32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_is_never_short_unless_it_passes_the_limit() {
        for (after_ms, want) in [(0, 0), (1, 1), (1000, 1), (1001, 2), (u64::MAX, 11 * 3600)] {
            assert_eq!(seconds_up(Duration::from_millis(after_ms), MAX_RELEASE), want);
        }
    }
}

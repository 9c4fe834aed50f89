//! The consumer's side of the queues. Under Lambda the event source mapping does the receiving.

use std::time::Duration;

use async_trait::async_trait;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_sqs::Config;
use aws_sdk_sqs::types::{Message, MessageSystemAttributeName as Attribute};
use tripline_ports::{Error, Inbox, Lane, Received};

use super::SqsQueues;
use crate::sdk::{OPERATION_TIMEOUT, port_error};

const MAX_MESSAGES: usize = 10;
const MAX_WAIT: Duration = Duration::from_secs(20);
/// SQS allows 12 hours, counted from the receipt, and a handler may have used some of them.
const MAX_RELEASE: Duration = Duration::from_secs(11 * 3600);

#[async_trait]
impl Inbox for SqsQueues {
    async fn receive(
        &self,
        lane: Lane,
        max: usize,
        wait: Duration,
    ) -> Result<Vec<Received>, Error> {
        if max == 0 {
            return Ok(Vec::new());
        }
        let long_poll = TimeoutConfig::builder()
            .disable_operation_attempt_timeout()
            .operation_timeout(MAX_WAIT + OPERATION_TIMEOUT)
            .build();
        let answer = self
            .client
            .receive_message()
            .queue_url(self.url(lane))
            .max_number_of_messages(max.min(MAX_MESSAGES) as i32)
            .wait_time_seconds(seconds_up(wait, MAX_WAIT))
            .message_system_attribute_names(Attribute::All)
            .customize()
            .config_override(Config::builder().timeout_config(long_poll))
            .send()
            .await
            .map_err(|error| port_error("could not receive from the queue", &error))?;
        Ok(answer.messages.unwrap_or_default().into_iter().map(received).collect())
    }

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

fn received(message: Message) -> Received {
    let mut attributes = message.attributes.unwrap_or_default();
    let receives = attributes.get(&Attribute::ApproximateReceiveCount);
    Received {
        handle: message.receipt_handle.unwrap_or_default(),
        body: message.body.unwrap_or_default(),
        receives: receives.and_then(|count| count.parse().ok()).unwrap_or(1),
        group: attributes.remove(&Attribute::MessageGroupId),
    }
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

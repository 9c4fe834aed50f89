//! Receives from SQS for the queue suite. In a stack, Lambda's event source mapping does that.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_sqs::config::timeout::TimeoutConfig;
use aws_sdk_sqs::types::{Message, MessageSystemAttributeName as Attribute};
use aws_sdk_sqs::{Client, Config};
use tripline_aws::SqsQueues;
use tripline_aws::sdk::{OPERATION_TIMEOUT, describe};
use tripline_ports::{Error, Inbox, Lane, Outgoing, Queue, Received};

use crate::suite::Queues;

const MAX_MESSAGES: usize = 10;
const MAX_WAIT: Duration = Duration::from_secs(20);

/// The adapter, with a client that polls the same queues.
pub struct Polled {
    pub queues: SqsQueues,
    pub client: Client,
    pub urls: Vec<String>,
}

#[async_trait]
impl Queues for Polled {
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
            .queue_url(&self.urls[lane as usize])
            .max_number_of_messages(max.min(MAX_MESSAGES) as i32)
            .wait_time_seconds(wait.min(MAX_WAIT).as_secs_f64().ceil() as i32)
            .message_system_attribute_names(Attribute::All)
            .customize()
            .config_override(Config::builder().timeout_config(long_poll))
            .send()
            .await
            .map_err(|error| Error::unavailable("could not receive", describe(&error)))?;
        Ok(answer.messages.unwrap_or_default().into_iter().map(|it| received(lane, it)).collect())
    }
}

#[async_trait]
impl Queue for Polled {
    async fn send(&self, messages: Vec<Outgoing>) -> Result<(), Error> {
        self.queues.send(messages).await
    }
}

#[async_trait]
impl Inbox for Polled {
    async fn delete(&self, lane: Lane, handle: &str) -> Result<(), Error> {
        self.queues.delete(lane, handle).await
    }

    async fn release(&self, lane: Lane, handle: &str, after: Duration) -> Result<(), Error> {
        self.queues.release(lane, handle, after).await
    }
}

fn received(lane: Lane, message: Message) -> Received {
    let mut attributes = message.attributes.unwrap_or_default();
    let receives = attributes.get(&Attribute::ApproximateReceiveCount);
    Received {
        handle: message.receipt_handle.unwrap_or_default(),
        body: message.body.unwrap_or_default(),
        receives: receives.and_then(|count| count.parse().ok()).unwrap_or(1),
        group: attributes.remove(&Attribute::MessageGroupId).filter(|_| lane == Lane::Ordered),
    }
}

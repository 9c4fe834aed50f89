//! The queues on SQS: a FIFO one for the ordered lane, and a standard one for each of the others.

mod batches;
mod inbox;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::SendMessageBatchRequestEntry as Entry;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use tripline_ports::{Error, Lane, Outgoing, Queue};

use crate::backoff::Backoff;
use crate::sdk::port_error;

pub use inbox::SqsMessage;

const SENDING: &str = "could not send to the queue";
const BATCHES_AT_ONCE: usize = 16;

/// A queue for each lane: the stack's own, or their dead-letter queues.
pub struct SqsQueues {
    client: Client,
    urls: [String; Lane::ALL.len()],
}

impl SqsQueues {
    /// The other lanes share the work queue, unless [`Self::with`] follows.
    pub fn new(config: &SdkConfig, work_url: String, ordered_url: String) -> Self {
        let urls = Lane::ALL.map(|_| work_url.clone());
        Self { client: Client::new(config), urls }.with(Lane::Ordered, ordered_url)
    }

    pub fn with(mut self, lane: Lane, url: String) -> Self {
        self.urls[lane as usize] = url;
        self
    }

    /// For the consumer of one standard queue, which it sees as the work lane.
    pub fn only(config: &SdkConfig, url: String) -> Self {
        Self::new(config, url.clone(), url)
    }

    /// Which of the queues this ARN names, if any.
    pub fn lane_of(&self, queue_arn: &str) -> Option<Lane> {
        let name = queue_arn.rsplit(':').next();
        Lane::ALL.into_iter().find(|&lane| self.url(lane).rsplit('/').next() == name)
    }

    fn url(&self, lane: Lane) -> &str {
        &self.urls[lane as usize]
    }

    async fn send_in_any_order(&self, url: &str, entries: Vec<Entry>) -> Result<(), Error> {
        stream::iter(batches::split(entries))
            .map(|batch| self.send_batch(url, batch))
            .buffer_unordered(BATCHES_AT_ONCE)
            .try_collect()
            .await
    }

    async fn send_batch(&self, url: &str, mut entries: Vec<Entry>) -> Result<(), Error> {
        let request = self.client.send_message_batch().queue_url(url);
        let mut backoff = Backoff::new();
        loop {
            let answer = request.clone().set_entries(Some(entries.clone())).send().await;
            let failed = answer.map_err(|error| port_error(SENDING, &error))?.failed;
            let Some(worst) = failed.iter().max_by_key(|failure| failure.sender_fault) else {
                return Ok(());
            };
            if worst.sender_fault {
                return Err(Error::Refused(format!("{SENDING}: {}", worst.code)));
            }
            if !backoff.again().await {
                return Err(Error::unavailable(SENDING, worst.code.clone()));
            }
            entries.retain(|entry| failed.iter().any(|failure| failure.id == entry.id));
        }
    }
}

#[async_trait]
impl Queue for SqsQueues {
    async fn send(&self, messages: Vec<Outgoing>) -> Result<(), Error> {
        let batches::SendPlan { unordered, ordered_rounds } = batches::plan(messages)?;
        let ordered = async {
            for round in ordered_rounds {
                self.send_in_any_order(self.url(Lane::Ordered), round).await?;
            }
            Ok(())
        };
        let unordered = Vec::from_iter(
            self.urls.iter().zip(unordered).map(|(url, it)| self.send_in_any_order(url, it)),
        );
        futures::try_join!(try_join_all(unordered), ordered).map(drop)
    }
}

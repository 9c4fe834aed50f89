//! The consumer's side of the queues. Under Lambda the event source mapping does the receiving.

use std::time::Duration;

use async_trait::async_trait;
use tripline_ports::{Error, Inbox, Lane};

use super::SqsQueues;
use crate::sdk::port_error;

/// SQS allows 12 hours, counted from the receipt, and a handler may have used some of them.
const MAX_RELEASE: Duration = Duration::from_secs(11 * 3600);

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

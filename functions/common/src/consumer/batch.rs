//! Hands one batch of messages to the engine.
//!
//! Invariant: a group's messages are handled one after another, and none after one that is not
//! done. Every other message is handled at the same time as the rest.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use tripline_engine::Handled;
use tripline_ports::{Inbox, Lane, into_groups};

use super::event::SqsRecord;
use super::metrics::{Metric, Metrics};

/// How long a finished message waits for Lambda to delete it with the rest of its batch.
const DELETE_AFTER: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

pub struct Batch<'a> {
    pub inbox: &'a dyn Inbox,
    pub lane: Lane,
    /// No message is begun after this.
    pub deadline: Timestamp,
    pub metrics: &'a Metrics,
}

impl Batch<'_> {
    /// Gives the messages that must come again.
    pub async fn consume<'r>(
        &self,
        records: &'r [SqsRecord],
        handle: &impl AsyncFn(&SqsRecord) -> Result<Handled, String>,
    ) -> Vec<&'r SqsRecord> {
        let done = Mutex::new(Vec::new());
        // On the other lanes a group id names a tenant, whose messages have no order.
        let is_ordered = self.lane == Lane::Ordered;
        let groups =
            into_groups(records, |it| if is_ordered { &it.attributes.group } else { &None });
        let groups = groups.into_iter().map(async |mut group| {
            while let Some(&record) = group.first() {
                match self.attempt(record, handle).await {
                    Handled::Done => done.lock().push(group.remove(0)),
                    Handled::Later(after) => {
                        self.release(&group, after).await;
                        break;
                    }
                }
            }
            group
        });
        tokio::select! {
            unfinished = join_all(groups) => unfinished.concat(),
            never = self.delete_early(&done) => match never {},
        }
    }

    async fn attempt(
        &self,
        record: &SqsRecord,
        handle: &impl AsyncFn(&SqsRecord) -> Result<Handled, String>,
    ) -> Handled {
        if Timestamp::now() >= self.deadline {
            return Handled::Later(Duration::ZERO);
        }
        self.metrics.count(Metric::MessagesHandled);
        // A bug that one message meets must not fail the others with it.
        let handled = AssertUnwindSafe(handle(record)).catch_unwind().await;
        handled.unwrap_or_else(|_| Err("the handler panicked".into())).unwrap_or_else(|error| {
            let receives = record.receives();
            tracing::error!(id = record.message_id, receives, error, "could not handle a message");
            self.metrics.count(Metric::MessagesFailed);
            Handled::Later(backoff(receives))
        })
    }

    /// The untouched rest of a group goes back too: SQS holds up a group while any of it is out.
    async fn release(&self, records: &[&SqsRecord], after: Duration) {
        for record in records {
            if let Err(error) = self.inbox.release(self.lane, &record.receipt_handle, after).await {
                tracing::warn!(id = record.message_id, %error, "a message will come back late");
            }
        }
    }

    /// Lambda deletes a batch only when its slowest message ends. Until then a finished message
    /// would hold up its group, and would come again if the function died.
    async fn delete_early(&self, done: &Mutex<Vec<&SqsRecord>>) -> Infallible {
        loop {
            tokio::time::sleep(DELETE_AFTER).await;
            let finished = std::mem::take(&mut *done.lock());
            for record in finished {
                if let Err(error) = self.inbox.delete(self.lane, &record.receipt_handle).await {
                    tracing::warn!(id = record.message_id, %error, "a message will be deleted late");
                }
            }
        }
    }
}

/// With its last try after 100 receives, a message that always fails is tried for about an hour and a half.
fn backoff(receives: u32) -> Duration {
    Duration::from_secs(2u64.saturating_pow(receives.saturating_sub(1))).min(LONGEST_BACKOFF)
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;
    use serde_json::json;
    use tokio::sync::Notify;
    use tripline_ports::Error;

    use super::*;

    #[derive(Default)]
    struct Journal {
        lines: Mutex<Vec<String>>,
        deleted: Notify,
    }

    #[async_trait]
    impl Inbox for Journal {
        async fn delete(&self, _: Lane, handle: &str) -> Result<(), Error> {
            self.lines.lock().push(format!("delete {handle}"));
            self.deleted.notify_one();
            Ok(())
        }

        async fn release(&self, _: Lane, handle: &str, after: Duration) -> Result<(), Error> {
            self.lines.lock().push(format!("release {handle} {after:?}"));
            Ok(())
        }
    }

    /// A message is written `what` or `group/what`, and is on its third receive.
    fn record(name: &str) -> SqsRecord {
        let group = name.split_once('/').map(|(group, _)| group);
        let record = json!({
            "messageId": name, "receiptHandle": name, "body": name, "eventSourceARN": "queue",
            "attributes": {"ApproximateReceiveCount": "3", "MessageGroupId": group},
        });
        serde_json::from_value(record).unwrap()
    }

    async fn check(deadline: Timestamp, names: &[&str], want_kept: &[&str], want: &[&str]) {
        let journal = Journal::default();
        let handle = async |SqsRecord { body, .. }: &SqsRecord| {
            journal.lines.lock().push(format!("handle {body}"));
            match body.rsplit('/').next() {
                Some("later") => return Ok(Handled::Later(Duration::from_secs(7))),
                Some("error") => return Err("the store is down".to_owned()),
                Some("panic") => panic!("a bug"),
                Some("slow") => journal.deleted.notified().await,
                _ => {}
            }
            Ok(Handled::Done)
        };
        let records = Vec::from_iter(names.iter().copied().map(record));
        let metrics = &Metrics::default();
        let batch = Batch { inbox: &journal, lane: Lane::Ordered, deadline, metrics };
        let kept = batch.consume(&records, &handle).await;
        assert_eq!(Vec::from_iter(kept.iter().map(|record| &record.message_id)), want_kept);
        assert_eq!(*journal.lines.lock(), want);
    }

    #[tokio::test]
    async fn one_message_does_not_fail_another() {
        let want = [
            "handle error",
            "release error 4s",
            "handle panic",
            "release panic 4s",
            "handle later",
            "release later 7s",
            "handle ok",
        ];
        let names = ["error", "panic", "later", "ok"];
        check(Timestamp::MAX, &names, &names[..3], &want).await;
    }

    #[tokio::test]
    async fn a_group_stops_at_the_first_message_that_is_not_done() {
        let want =
            ["handle a/1", "handle a/later", "release a/later 7s", "release a/3 7s", "handle b/1"];
        check(Timestamp::MAX, &["a/1", "b/1", "a/later", "a/3"], &["a/later", "a/3"], &want).await;
    }

    #[tokio::test]
    async fn a_slow_message_holds_up_only_its_own_group() {
        let want = ["handle a/slow", "handle b/1", "delete b/1", "handle a/2"];
        check(Timestamp::MAX, &["a/slow", "a/2", "b/1"], &[], &want).await;
    }

    #[tokio::test]
    async fn nothing_begins_after_the_deadline() {
        check(Timestamp::MIN, &["ok"], &["ok"], &["release ok 0ns"]).await;
    }

    #[test]
    fn the_backoff_doubles_up_to_a_minute() {
        assert_eq!([0, 1, 2, 6, 7, 100].map(|n| backoff(n).as_secs()), [1, 1, 2, 32, 60, 60]);
    }
}

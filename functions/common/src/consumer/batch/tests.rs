use async_trait::async_trait;
use serde_json::json;
use tokio::sync::{Notify, watch};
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
    let batch = Batch { inbox: &journal, lane: Lane::Ordered, slots: 0, deadline, metrics };
    let kept = batch.consume(records, &handle, &async |_| unreachable!()).await;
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
    let want =
        ["handle a/slow", "handle b/1", "delete b/1", "delete a/slow", "handle a/2", "delete a/2"];
    check(Timestamp::MAX, &["a/slow", "a/2", "b/1"], &[], &want).await;
}

#[tokio::test]
async fn a_held_invocation_takes_more_and_keeps_slots_for_quiet_tenants() {
    let (journal, metrics) = (Journal::default(), &Metrics::default());
    let has_quiet_run = watch::Sender::new(false);
    let handle = async |SqsRecord { body, .. }: &SqsRecord| {
        match body.as_str() {
            "quiet/later" => return Ok(Handled::Later(Duration::ZERO)),
            "quiet/ok" => drop(has_quiet_run.send_replace(true)),
            _ => drop(has_quiet_run.subscribe().wait_for(|has| *has).await),
        }
        Ok(Handled::Done)
    };
    let queue = [&["noisy/hang"; 10][..], &["quiet/later", "quiet/ok"]].concat();
    let queue = Mutex::new(queue.into_iter().map(record));
    let receive = async |max| queue.lock().by_ref().take(max).collect();
    let deadline = Timestamp::MAX;
    let batch = Batch { inbox: &journal, lane: Lane::Work, slots: 8, deadline, metrics };
    let kept =
        batch.consume(vec![record("noisy/hang"), record("noisy/hang")], &handle, &receive).await;

    assert!(kept.is_empty(), "Lambda must hear only of its own messages");
    let lines = journal.lines.lock();
    let count = |line: &str| lines.iter().filter(|it| *it == line).count();
    assert_eq!((count("delete noisy/hang"), count("release noisy/hang 4s")), (4, 8));
    assert_eq!((count("delete quiet/ok"), count("release quiet/later 0ns")), (1, 1));
}

#[tokio::test]
async fn a_full_batch_takes_more_until_the_queue_runs_short() {
    let (journal, metrics) = (Journal::default(), &Metrics::default());
    let queue = watch::Sender::new(25_usize);
    let handle = async |_: &SqsRecord| {
        drop(queue.subscribe().wait_for(|left| *left == 0).await);
        Ok(Handled::Done)
    };
    let receive = async |max: usize| {
        let count = max.min(*queue.borrow());
        queue.send_modify(|left| *left -= count);
        (0..count).map(|_| record("more")).collect()
    };
    let batch =
        Batch { inbox: &journal, lane: Lane::Work, slots: 100, deadline: Timestamp::MAX, metrics };
    let room = |is_behind| batch.room(&mut Vec::new(), Instant::now(), is_behind);
    assert_eq!([room(false), room(true)], [0, 10]);
    assert!(
        batch
            .consume((0..10).map(|_| record("first")).collect(), &handle, &receive)
            .await
            .is_empty()
    );
    assert_eq!(journal.lines.lock().len(), 35, "each is deleted");
}

#[test]
fn an_invocation_takes_no_more_when_it_is_nearly_over_or_old_and_hardly_held() {
    let (journal, metrics) = (Journal::default(), &Metrics::default());
    let room = |age, held_for, left| {
        let ago = |seconds| Instant::now() - Duration::from_secs(seconds);
        let slot = Arc::new(Slot { group_id: None, taken_at: ago(held_for) });
        let deadline = Timestamp::now() + Duration::from_secs(left);
        let batch = Batch { inbox: &journal, lane: Lane::Work, slots: 100, deadline, metrics };
        batch.room(&mut vec![slot.clone()], ago(age), false)
    };
    assert_eq!(
        [room(1, 1, 349), room(31, 1, 319), room(31, 4, 319), room(31, 4, 49)],
        [10, 0, 10, 0]
    );
}

#[tokio::test]
async fn nothing_begins_after_the_deadline() {
    check(Timestamp::MIN, &["ok"], &["ok"], &["release ok 0ns"]).await;
}

#[test]
fn the_backoff_doubles_up_to_a_minute() {
    assert_eq!([0, 1, 2, 6, 7, 100].map(|n| backoff(n).as_secs()), [1, 1, 2, 32, 60, 60]);
}

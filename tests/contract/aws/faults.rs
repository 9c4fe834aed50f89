//! The adapters against what AWS does and the emulators do not: lost replies, transaction
//! conflicts, and answers that succeed only in part.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tripline_aws::{DynamoStore, EventBus, SqsQueues};
use tripline_ports::{
    Bus, Change, Condition, Error, Lane, Queue, Revision, Route, Store, WriteError,
};
use tripline_tests::stack::loopback_config;

use super::{TABLE, dynamodb, listen};
use crate::suite::queue::{on, ordered, work};
use crate::suite::store::{key, record};

#[derive(Clone)]
pub enum Turn {
    /// The service does what is asked, and the client gets a 500.
    LoseReply,
    /// The service is not asked.
    Answer(u16, Value),
}

pub fn fail(code: &str) -> Turn {
    Turn::Answer(400, json!({"__type": code}))
}

fn cancel(reason: &str) -> Turn {
    let reasons = json!([{"Code": "None"}, {"Code": reason}]);
    let error = json!({"__type": "TransactionCanceledException", "CancellationReasons": reasons});
    Turn::Answer(400, error)
}

/// Plays the turns, then passes requests on to `service`. Also gives the requests that it saw.
pub async fn meddle(
    service: Option<String>,
    turns: Vec<Turn>,
) -> (SdkConfig, Arc<Mutex<Vec<Value>>>) {
    let turns = Arc::new(Mutex::new(VecDeque::from(turns)));
    let requests = Arc::new(Mutex::new(Vec::new()));
    let seen = requests.clone();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let handler = move |headers: HeaderMap, body: Bytes| async move {
        seen.lock().push(serde_json::from_slice(&body).unwrap());
        let turn = turns.lock().pop_front();
        if let Some(Turn::Answer(status, answer)) = turn {
            return (StatusCode::from_u16(status).unwrap(), answer.to_string());
        }
        let request = client.post(service.expect("one request too many")).headers(headers);
        let answer = request.body(body).send().await.unwrap();
        match turn {
            Some(_) => (StatusCode::INTERNAL_SERVER_ERROR, "{}".into()),
            None => (answer.status(), answer.text().await.unwrap()),
        }
    };
    let (listener, endpoint) = listen().await;
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
    (loopback_config(&endpoint).await, requests)
}

/// The record `old` is there at revision 1. `want` is the write's answer, then what `watched` holds.
async fn check(turns: Vec<Turn>, changes: Vec<Change>, watched: &str, want: (&str, Option<&str>)) {
    let endpoint = dynamodb().await;
    let direct = DynamoStore::new(&loopback_config(&endpoint).await, TABLE);
    direct.write(vec![put("old", 1, Condition::Absent)]).await.unwrap();
    let (config, _) = meddle(Some(endpoint), turns).await;
    let answer = match DynamoStore::new(&config, TABLE).write(changes).await {
        Ok(()) => "written",
        Err(WriteError::Conflict) => "conflict",
        Err(WriteError::Failed(Error::Unavailable { .. })) => "unavailable",
        Err(WriteError::Failed(Error::Refused(_))) => "refused",
    };
    let held = direct.get(&key(watched)).await.unwrap().map(|found| match found.revision.0 {
        0 => found.body,
        revision => format!("revision {revision}"),
    });
    assert_eq!((answer, held.as_deref()), want);
}

fn put(sort: &str, revision: u64, condition: Condition) -> Change {
    Change::Put(record(key(sort), revision), condition)
}

fn add() -> Change {
    Change::Add { key: key("count"), amount: 1, cap: None }
}

const ONCE: Option<&str> = Some(r#"{"count":1}"#);

#[tokio::test]
async fn a_put_recognises_itself_after_a_lost_reply() {
    for (sort, condition) in [("new", Condition::Absent), ("old", Condition::At(Revision(1)))] {
        let changes = vec![put(sort, 2, condition)];
        check(vec![Turn::LoseReply], changes, sort, ("written", Some("revision 2"))).await;
    }
}

#[tokio::test]
async fn a_write_that_may_have_happened_is_never_a_conflict() {
    let lost = || vec![Turn::LoseReply];
    let taken = put("old", 2, Condition::Absent);
    check(lost(), vec![taken], "old", ("unavailable", Some("revision 1"))).await;
    let delete = Change::Delete(key("old"), Condition::At(Revision(1)));
    check(lost(), vec![delete], "old", ("unavailable", None)).await;
}

#[tokio::test]
async fn a_lost_reply_never_adds_twice() {
    check(vec![Turn::LoseReply], vec![add()], "count", ("unavailable", ONCE)).await;
    let both = vec![put("new", 2, Condition::Absent), add()];
    check(vec![Turn::LoseReply], both, "count", ("written", ONCE)).await;
}

#[tokio::test]
async fn contention_is_retried_and_a_refusal_is_not() {
    let busy = || vec![fail("TransactionConflictException"), fail("ThrottlingException")];
    check(busy(), vec![add()], "count", ("written", ONCE)).await;
    let taken = put("old", 2, Condition::Absent);
    check(busy(), vec![taken], "old", ("conflict", Some("revision 1"))).await;
    check(vec![fail("ValidationException")], vec![add()], "count", ("refused", None)).await;
    check(vec![fail("AccessDeniedException")], vec![add()], "count", ("unavailable", None)).await;

    let both = || vec![put("new", 2, Condition::Absent), add()];
    let busy = vec![cancel("TransactionConflict"), cancel("ThrottlingError")];
    check(busy, both(), "count", ("written", ONCE)).await;
    check(vec![cancel("ValidationError")], both(), "count", ("refused", None)).await;
    check(vec![cancel("TransactionConflict"); 20], both(), "count", ("unavailable", None)).await;
}

#[tokio::test]
async fn an_unprocessed_key_is_not_a_missing_one() {
    let keys = json!([{"pk": {"S": key("a").partition}, "sk": {"S": "a"}}]);
    let unprocessed = Turn::Answer(200, json!({"UnprocessedKeys": {TABLE: {"Keys": keys}}}));
    let endpoint = dynamodb().await;
    let direct = DynamoStore::new(&loopback_config(&endpoint).await, TABLE);
    direct.write(vec![put("a", 1, Condition::Any)]).await.unwrap();
    let (config, _) = meddle(Some(endpoint), vec![unprocessed]).await;
    let found = DynamoStore::new(&config, TABLE).get_many(&[key("a"), key("b")]).await.unwrap();
    assert_eq!(Vec::from_iter(found.iter().map(Option::is_some)), [true, false]);
}

fn batch_answer(failed: &[(&str, bool)]) -> Turn {
    let entry = |(id, fault): &(&str, bool)| json!({"Id": id, "SenderFault": fault, "Code": "Why"});
    let failed = Vec::from_iter(failed.iter().map(entry));
    Turn::Answer(200, json!({"Successful": [], "Failed": failed}))
}

#[tokio::test]
async fn a_failed_entry_is_sent_again_before_its_successor() {
    let turns = vec![batch_answer(&[("0", false)]), batch_answer(&[]), batch_answer(&[])];
    let (config, requests) = meddle(None, turns).await;
    let queues = SqsQueues::new(&config, "work".into(), "ordered".into());
    queues.send(vec![ordered(0, "a"), ordered(1, "a"), ordered(2, "b")]).await.unwrap();
    let ids = |request: &Value| {
        Value::from_iter(request["Entries"].as_array().unwrap().iter().map(|it| it["Id"].clone()))
    };
    assert_eq!(
        Value::from_iter(requests.lock().iter().map(ids)),
        json!([["0", "2"], ["0"], ["1"]])
    );
}

#[tokio::test]
async fn each_lane_has_a_queue_on_which_the_group_id_is_the_tenant() {
    let (config, requests) = meddle(None, vec![batch_answer(&[]); 5]).await;
    let mut queues = SqsQueues::only(&config, String::new());
    for lane in Lane::ALL {
        queues = queues.with(lane, format!("{lane:?}"));
    }
    let mut messages = Vec::from(Lane::ALL.map(|lane| on(lane, 1)));
    messages[2].route = Route::Unordered { lane: Lane::Checks, delay: Duration::from_secs(7) };
    queues.send(messages).await.unwrap();
    let sent = |request: &Value| {
        let (queue, entry) = (request["QueueUrl"].as_str().unwrap(), &request["Entries"][0]);
        (queue.to_owned(), json!([entry["MessageGroupId"], entry["DelaySeconds"]]))
    };
    let want = json!({
        "Work": ["tenant-1", 0], "Ordered": ["g", null], "Checks": ["tenant-1", 7],
        "Time": ["tenant-1", 0], "Calls": ["tenant-1", 0],
    });
    assert_eq!(Value::from_iter(requests.lock().iter().map(sent)), want);
}

#[tokio::test]
async fn a_200_that_holds_a_failure_is_an_error() {
    let (config, _) = meddle(None, vec![batch_answer(&[("0", false), ("1", true)])]).await;
    let queues = SqsQueues::new(&config, "work".into(), "ordered".into());
    let sent = queues.send(vec![work(0, Duration::ZERO), work(1, Duration::ZERO)]).await;
    assert!(matches!(sent, Err(Error::Refused(_))), "{sent:?}");

    let throttled =
        json!({"FailedEntryCount": 1, "Entries": [{"ErrorCode": "ThrottlingException"}]});
    let (config, _) = meddle(None, vec![Turn::Answer(200, throttled)]).await;
    let announced = EventBus::new(&config, "bus").announce("Run failed", "{}".into()).await;
    assert!(matches!(announced, Err(Error::Unavailable { .. })), "{announced:?}");
}

//! Stands between the real adapters and AWS, and counts what AWS would bill.
//!
//! DynamoDB's calls go on to an emulator. Their capacity units are worked out here, from the items
//! on the wire and the rules in DynamoDB's guide. SQS's sends are only recorded.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tripline_ports::{Index, Lane};

/// What DynamoDB adds to each stored item and index entry.
const STORED_OVERHEAD: usize = 100;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub dynamodb_calls: f64,
    pub read_units: f64,
    pub write_units: f64,
    pub sqs_calls: f64,
    pub fifo_calls: f64,
    /// Requests to the workflow's own receiver or source.
    pub outbound_calls: f64,
    /// Growth of the table and its indexes.
    pub stored_bytes: f64,
}

pub struct Sent {
    pub body: String,
    pub lane: Lane,
    pub delay: Duration,
}

#[derive(Default)]
pub struct Meter {
    pub counts: Counts,
    pub sent: Vec<Sent>,
    items: BTreeMap<String, Value>,
}

fn size_of_value(value: &Value) -> usize {
    let (kind, inner) = value.as_object().unwrap().iter().next().unwrap();
    match kind.as_str() {
        "S" => inner.as_str().unwrap().len(),
        "B" => inner.as_str().unwrap().len() / 4 * 3,
        "N" => inner.as_str().unwrap().len().div_ceil(2) + 1,
        "L" => 3 + inner.as_array().unwrap().iter().map(|it| 1 + size_of_value(it)).sum::<usize>(),
        "M" => 3 + inner.as_object().unwrap().len() + size(inner),
        _ => 1,
    }
}

fn size(item: &Value) -> usize {
    let attributes = item.as_object().into_iter().flatten();
    attributes.map(|(name, value)| name.len() + size_of_value(value)).sum()
}

fn units(bytes: usize, unit: usize) -> f64 {
    bytes.div_ceil(unit).max(1) as f64
}

/// The item's entry in an index, which holds only keys.
fn entry(item: &Value, index: Index) -> Option<Value> {
    let (partition, sort) = (format!("{}_pk", index.name()), format!("{}_sk", index.name()));
    let place = (item.get(&partition)?, item.get(&sort)?);
    Some(json!({"pk": item["pk"], "sk": item["sk"], partition: place.0, sort: place.1}))
}

fn stored_size(item: &Value) -> f64 {
    let entries = Index::ALL.into_iter().filter_map(|index| entry(item, index));
    let own = Some(item.clone()).filter(|item| !item.is_null());
    entries.chain(own).map(|it| size(&it) + STORED_OVERHEAD).sum::<usize>() as f64
}

impl Meter {
    fn write(&mut self, kind: &str, request: &Value, factor: f64, succeeded: bool) {
        let named = request.get("Item").unwrap_or(&request["Key"]);
        let key = format!("{} {}", named["pk"], named["sk"]);
        let old = self.items.get(&key).cloned().unwrap_or_default();
        let new = match kind {
            "Put" | "Update" => named.clone(),
            "Delete" => Value::Null,
            _ => old.clone(),
        };
        self.counts.write_units += factor * units(size(&old).max(size(&new)), 1024);
        if !succeeded {
            return;
        }
        for index in Index::ALL {
            let (before, after) = (entry(&old, index), entry(&new, index));
            if before != after {
                let changed = before.iter().chain(&after);
                self.counts.write_units += changed.map(|it| units(size(it), 1024)).sum::<f64>();
            }
        }
        self.counts.stored_bytes += stored_size(&new) - stored_size(&old);
        self.items.insert(key, new);
    }

    fn dynamodb(&mut self, operation: &str, request: &Value, answer: &Value, succeeded: bool) {
        self.counts.dynamodb_calls += 1.0;
        let each = |list: &Value| list.as_array().unwrap().clone();
        let first = |map: &Value| map.as_object().unwrap().values().next().unwrap().clone();
        match operation {
            "GetItem" => self.counts.read_units += units(size(&answer["Item"]), 4096),
            "BatchGetItem" => {
                let (asked, found) = (
                    each(&first(&request["RequestItems"])["Keys"]),
                    each(&first(&answer["Responses"])),
                );
                let sizes = found.iter().map(size).chain(std::iter::repeat(0)).take(asked.len());
                self.counts.read_units += sizes.map(|bytes| units(bytes, 4096)).sum::<f64>();
            }
            "Query" => {
                let share = if request["ConsistentRead"] == true { 1.0 } else { 0.5 };
                let bytes = each(&answer["Items"]).iter().map(size).sum();
                self.counts.read_units += share * units(bytes, 4096);
            }
            "PutItem" | "DeleteItem" | "UpdateItem" => {
                self.write(operation.trim_end_matches("Item"), request, 1.0, succeeded);
            }
            "TransactWriteItems" => {
                for change in each(&request["TransactItems"]) {
                    let (kind, request) = change.as_object().unwrap().iter().next().unwrap();
                    self.write(kind, request, 2.0, succeeded);
                }
            }
            _ => panic!("{operation} has no price here"),
        }
    }

    pub fn count_sqs(&mut self, is_fifo: bool, calls: f64) {
        *(if is_fifo { &mut self.counts.fifo_calls } else { &mut self.counts.sqs_calls }) += calls;
    }

    fn send(&mut self, request: &Value) -> Value {
        let queue = request["QueueUrl"].as_str().unwrap();
        let lane = Lane::ALL.into_iter().find(|it| queue.ends_with(&format!("/{it:?}"))).unwrap();
        let entries = request["Entries"].as_array().unwrap();
        let mut bytes = 0;
        for entry in entries {
            let body = entry["MessageBody"].as_str().unwrap().to_owned();
            let delay = Duration::from_secs(entry["DelaySeconds"].as_u64().unwrap_or(0));
            bytes += body.len();
            self.sent.push(Sent { body, lane, delay });
        }
        self.count_sqs(lane == Lane::Ordered, units(bytes, 64 * 1024));
        let taken =
            |entry: &Value| json!({"Id": entry["Id"], "MessageId": "m", "MD5OfMessageBody": ""});
        json!({"Successful": entries.iter().map(taken).collect::<Vec<_>>(), "Failed": []})
    }
}

#[derive(Clone)]
struct Shared {
    meter: Arc<Mutex<Meter>>,
    dynamodb: String,
    http: reqwest::Client,
}

/// AWS is at `/`. `/outside` takes a step's POST, and `/outside/N` lists N items to a poll's GET.
pub fn routes(meter: Arc<Mutex<Meter>>, dynamodb: String) -> Router {
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let take = async |State(shared): State<Shared>| {
        shared.meter.lock().counts.outbound_calls += 1.0;
        Json(json!({"ok": true}))
    };
    let list = async |State(shared): State<Shared>, Path(count): Path<u32>| {
        shared.meter.lock().counts.outbound_calls += 1.0;
        Json(Value::from_iter((0..count).map(|id| json!({ "id": id }))))
    };
    Router::new()
        .route("/", post(aws))
        .route("/outside", post(take))
        .route("/outside/{count}", get(list))
        .with_state(Shared { meter, dynamodb, http })
}

async fn aws(
    State(shared): State<Shared>,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, String) {
    let (service, operation) = headers["x-amz-target"].to_str().unwrap().split_once('.').unwrap();
    let request: Value = serde_json::from_str(&body).unwrap();
    if service == "AmazonSQS" {
        assert_eq!(operation, "SendMessageBatch");
        return (StatusCode::OK, shared.meter.lock().send(&request).to_string());
    }
    let passed_on = shared.http.post(&shared.dynamodb).headers(headers.clone()).body(body);
    let answer = passed_on.send().await.unwrap();
    let (status, text) = (answer.status(), answer.text().await.unwrap());
    let parsed = serde_json::from_str(&text).unwrap();
    shared.meter.lock().dynamodb(operation, &request, &parsed, status.is_success());
    (status, text)
}

#[test]
fn units_follow_the_examples_of_dynamodbs_rules() {
    let item = |bytes: usize, state: &str| {
        let text = |text: &str| json!({ "S": text });
        json!({"Item": {
            "pk": text("a"), "sk": text("b"), "x": text(&"x".repeat(bytes)),
            "state_pk": text(state), "state_sk": text("c"),
        }})
    };
    let mut meter = Meter::default();
    let mut write = |request: Value, factor| {
        meter.counts.write_units = 0.0;
        meter.write("Put", &request, factor, true);
        meter.counts.write_units
    };
    assert_eq!(write(item(1600, "new"), 1.0), 2.0 + 1.0);
    assert_eq!(write(item(100, "new"), 1.0), 2.0, "the larger of the two items counts");
    assert_eq!(write(item(100, "moved"), 2.0), 2.0 + 2.0, "a moved entry is a delete and a put");
}

//! The table of format 1, as DynamoDB exports it, holds what the data folder of format 1 does.
//!
//! The end-to-end suite shows that the engine can go on from those records.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use tripline_aws::DynamoStore;
use tripline_local::Local;
use tripline_ports::{
    Change, Condition, FIRST_FORMAT, Found, Index, Key, Range, Record, Store, SystemClock,
};
use tripline_tests::stack::loopback_config;

use super::{TABLE, dynamodb};

/// Each record of a data folder, with its places in the indexes.
async fn records_in(folder: &Path) -> Vec<Record> {
    let copy = tempfile::tempdir().unwrap();
    std::fs::copy(folder.join("tripline.db"), copy.path().join("tripline.db")).unwrap();
    let database = rusqlite::Connection::open(copy.path().join("tripline.db")).unwrap();
    let format = database.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap();
    let mut rows =
        database.prepare("SELECT partition, sort, places FROM records ORDER BY 1, 2").unwrap();
    let row = |row: &rusqlite::Row<'_>| <(String, String, Vec<u8>)>::try_from(row);
    let rows: Vec<_> = rows.query_map([], row).unwrap().map(Result::unwrap).collect();
    let local = Local::open(copy.path(), Arc::new(SystemClock)).unwrap();
    let mut records = Vec::new();
    for (partition, sort, places) in rows {
        let found = local.get(&Key::new(partition, sort)).await.unwrap().unwrap();
        let place = |bytes: &[u8]| {
            let index =
                Index::ALL.into_iter().find(|it| it.name().as_bytes().first() == bytes.first())?;
            let mut parts = bytes[1..].split(|byte| *byte == 0xFE).map(String::from_utf8_lossy);
            Some((index, Key::new(parts.next()?, parts.next()?)))
        };
        let places = places.split(|byte| *byte == 0xFF).filter_map(place).collect();
        let Found { key, revision, expires, body, texts } = found;
        let format = if key.partition.starts_with("event#") { format } else { FIRST_FORMAT };
        records.push(Record { key, revision, expires, places, body, texts, format });
    }
    records
}

async fn call(endpoint: &str, operation: &str, mut request: Value) -> Value {
    request["TableName"] = TABLE.into();
    let credential = "Credential=test/20270104/us-east-1/dynamodb/aws4_request";
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let sent = http
        .post(endpoint)
        .header("x-amz-target", format!("DynamoDB_20120810.{operation}"))
        .header("x-amz-date", "20270104T070000Z")
        .header("content-type", "application/x-amz-json-1.0")
        .header(
            "authorization",
            format!("AWS4-HMAC-SHA256 {credential}, SignedHeaders=host, Signature=0"),
        )
        .body(request.to_string());
    sent.send().await.unwrap().error_for_status().unwrap().json().await.unwrap()
}

async fn export(folder: &Path) -> String {
    let endpoint = dynamodb().await;
    let store = DynamoStore::new(&loopback_config(&endpoint).await, TABLE);
    for record in records_in(folder).await {
        store.write(vec![Change::Put(record, Condition::Absent)]).await.unwrap();
    }
    let mut scanned = call(&endpoint, "Scan", json!({})).await;
    scanned.sort_all_objects();
    scanned["Items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| format!("{}\n", json!({"Item": item})))
        .collect()
}

#[tokio::test]
async fn the_table_of_format_1_opens() {
    if let Some(new) = std::env::var_os("TRIPLINE_NEW_FIXTURE").map(PathBuf::from) {
        std::fs::write(new.join("table.jsonl"), export(&new).await).unwrap();
    }
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/format-1");
    let (endpoint, records) = (dynamodb().await, records_in(&folder).await);
    let exported = std::fs::read_to_string(folder.join("table.jsonl")).unwrap();
    assert_eq!(exported.lines().count(), records.len());
    for line in exported.lines() {
        call(&endpoint, "PutItem", serde_json::from_str(line).unwrap()).await;
    }
    let store = DynamoStore::new(&loopback_config(&endpoint).await, TABLE);
    let parsed = |body: &str| serde_json::from_str::<Value>(body).unwrap();
    for record in records {
        let found = store.get(&record.key).await.unwrap().unwrap();
        assert_eq!((found.revision, found.expires), (record.revision, record.expires));
        assert_eq!(parsed(&found.body), parsed(&record.body));
        for (index, place) in record.places {
            let hits = store.query_index(index, &Range::first(place.partition, 100)).await.unwrap();
            assert!(hits.iter().any(|hit| hit.key == record.key && hit.sort == place.sort));
        }
    }
}

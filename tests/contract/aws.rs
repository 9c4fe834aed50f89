//! The AWS adapters. The store runs on an in-process DynamoDB, with the template's own table.
//! The others need the local stack, and are skipped without it.

mod attachments;
mod faults;
mod formats;
mod receiving;
mod rules;
mod steps;

use std::sync::Arc;

use aws_sdk_sqs::types::QueueAttributeName;
use serde_json::Value;
use tokio::net::TcpListener;
use tripline_aws::{DynamoStore, S3Blobs, SqsQueues, SsmSecrets};
use tripline_ports::{Blobs, Lane, MAX_SECRET_BYTES, Secrets, Store};
use tripline_tests::stack::{Stack, loopback_config, unique_name};

use crate::suite::{Fixture, Queues};
use crate::template::properties;

pub const TABLE: &str = "records";

pub async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    (listener, endpoint)
}

/// Starts a DynamoDB that ends with the test, and gives its endpoint.
pub async fn dynamodb() -> String {
    let mut table = properties("Table").clone();
    table["TableName"] = TABLE.into();
    let database = dynoxide::Database::memory().unwrap();
    database.create_table(serde_json::from_value(table).unwrap()).unwrap();
    let (listener, endpoint) = listen().await;
    tokio::spawn(dynoxide::server::serve_on(listener, database));
    endpoint
}

async fn new_store() -> Option<Fixture<dyn Store>> {
    let config = loopback_config(&dynamodb().await).await;
    Some(Fixture::new(Arc::new(DynamoStore::new(&config, TABLE)), ()))
}

/// Makes a queue with the settings of one in the template, less its dead-letter queue.
async fn queue_like(client: &aws_sdk_sqs::Client, resource: &str, suffix: &str) -> String {
    let settings = properties(resource).as_object().unwrap().iter();
    let attributes = settings.filter(|(name, _)| *name != "RedrivePolicy").map(|(name, value)| {
        let text = if let Value::String(text) = value { text.clone() } else { value.to_string() };
        (QueueAttributeName::from(name.as_str()), text)
    });
    let request = client.create_queue().queue_name(unique_name("contract") + suffix);
    request.set_attributes(Some(attributes.collect())).send().await.unwrap().queue_url.unwrap()
}

async fn new_queues() -> Option<Fixture<dyn Queues>> {
    let config = Stack::from_env()?.aws_config().await;
    let client = aws_sdk_sqs::Client::new(&config);
    let (mut queues, mut urls) = (SqsQueues::only(&config, String::new()), Vec::new());
    for lane in Lane::ALL {
        let suffix = if lane == Lane::Ordered { ".fifo" } else { "" };
        let url = queue_like(&client, &format!("{lane:?}Queue"), suffix).await;
        urls.push(url.clone());
        queues = queues.with(lane, url);
    }
    Some(Fixture::new(Arc::new(receiving::Polled { queues, client, urls }), ()))
}

async fn new_blobs() -> Option<Fixture<dyn Blobs>> {
    let config = Stack::from_env()?.aws_config().await;
    let bucket = unique_name("contract");
    aws_sdk_s3::Client::new(&config).create_bucket().bucket(&bucket).send().await.unwrap();
    Some(Fixture::new(Arc::new(S3Blobs::new(&config, bucket)), ()))
}

async fn new_secrets() -> Option<Fixture<dyn Secrets>> {
    let config = Stack::from_env()?.aws_config().await;
    let prefix = format!("/{}/", unique_name("contract"));
    Some(Fixture::new(Arc::new(SsmSecrets::new(&config, prefix)), ()))
}

store_suite!(new_store);
queue_suite!(new_queues);
blobs_suite!(new_blobs);
secrets_suite!(new_secrets);

#[tokio::test]
async fn a_secret_may_hold_the_braces_that_ssm_refuses() {
    let Some(secrets) = new_secrets().await else { return eprintln!("skipped: no local stack") };
    for value in ["a{{b}}".to_owned(), "{{}}".repeat(MAX_SECRET_BYTES / 4)] {
        secrets.port.put("a", &value).await.unwrap();
        assert_eq!(secrets.port.get("a").await.unwrap(), Some(value));
    }
}

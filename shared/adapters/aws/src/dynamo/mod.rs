//! The store on DynamoDB: one table, and four sparse indexes that hold only keys.

mod item;
mod read;
mod texts;
mod write;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_config::retry::RetryConfig;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::Builder;
use tripline_ports::{Change, Error, Found, Hit, Index, Key, Range, Store, WriteError};

pub struct DynamoStore {
    client: Client,
    /// Makes one attempt a call. A plain write has no idempotency token, so its author must know
    /// whether an attempt went unanswered.
    unretried: Client,
    table: String,
}

impl DynamoStore {
    pub fn new(config: &SdkConfig, table: impl Into<String>) -> Self {
        // Set on the service's own config: DynamoDB overrides the attempts of a shared one.
        let unretried = Builder::from(config).retry_config(RetryConfig::disabled()).build();
        let unretried = Client::from_conf(unretried);
        Self { client: Client::new(config), unretried, table: table.into() }
    }
}

#[async_trait]
impl Store for DynamoStore {
    async fn get(&self, key: &Key) -> Result<Option<Found>, Error> {
        self.get_item(key).await?.map(item::found).transpose()
    }

    async fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Found>>, Error> {
        let found = self.get_distinct(keys).await?;
        Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
    }

    async fn query(&self, range: &Range) -> Result<Vec<Found>, Error> {
        self.query_items(None, range).await?.into_iter().map(item::found).collect()
    }

    async fn query_index(&self, index: Index, range: &Range) -> Result<Vec<Hit>, Error> {
        let items = self.query_items(Some(index), range).await?;
        items.iter().map(|entry| item::hit(index, entry)).collect()
    }

    async fn write(&self, changes: Vec<Change>) -> Result<(), WriteError> {
        tripline_ports::check_limits(&changes)?;
        match changes.as_slice() {
            [change] => self.write_one(change).await,
            changes => self.write_all(changes).await,
        }
    }
}

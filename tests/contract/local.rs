//! The SQLite adapter.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tempfile::TempDir;
use tripline_local::Local;
use tripline_ports::{Blobs, Error, Lane, Received, Secrets, Store, SystemClock};

use crate::suite::{Fixture, Queues};

fn open() -> (Arc<Local>, TempDir) {
    let folder = TempDir::new().unwrap();
    (Arc::new(Local::open(folder.path(), Arc::new(SystemClock)).unwrap()), folder)
}

async fn new_store() -> Option<Fixture<dyn Store>> {
    let (local, folder) = open();
    Some(Fixture::new(local, folder))
}

#[async_trait]
impl Queues for Local {
    async fn receive(
        &self,
        lane: Lane,
        max: usize,
        wait: Duration,
    ) -> Result<Vec<Received>, Error> {
        Local::receive(self, lane, usize::MAX, max, wait).await
    }
}

async fn new_queues() -> Option<Fixture<dyn Queues>> {
    let (local, folder) = open();
    Some(Fixture::new(local, folder))
}

async fn new_blobs() -> Option<Fixture<dyn Blobs>> {
    let (local, folder) = open();
    Some(Fixture::new(local, folder))
}

async fn new_secrets() -> Option<Fixture<dyn Secrets>> {
    let (local, folder) = open();
    Some(Fixture::new(local, folder))
}

store_suite!(new_store);
queue_suite!(new_queues);
blobs_suite!(new_blobs);
secrets_suite!(new_secrets);

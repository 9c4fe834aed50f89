//! The in-memory adapters, which the simulation relies on.

use std::sync::Arc;

use tripline_memory::{MemoryBlobs, MemorySecrets, MemoryStore};
use tripline_ports::{Blobs, Secrets, Store};

use crate::suite::Fixture;

async fn new_store() -> Option<Fixture<dyn Store>> {
    Some(Fixture::new(Arc::new(MemoryStore::default()), ()))
}

async fn new_blobs() -> Option<Fixture<dyn Blobs>> {
    Some(Fixture::new(Arc::new(MemoryBlobs::default()), ()))
}

async fn new_secrets() -> Option<Fixture<dyn Secrets>> {
    Some(Fixture::new(Arc::new(MemorySecrets::default()), ()))
}

store_suite!(new_store);
blobs_suite!(new_blobs);
secrets_suite!(new_secrets);

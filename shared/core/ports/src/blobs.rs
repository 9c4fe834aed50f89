//! Storage for what is too large for a record or a message.

use async_trait::async_trait;
use bytes::Bytes;

use crate::Error;

/// The store itself deletes blobs under this prefix, [`TRANSIT_DAYS`] after they were written.
pub const TRANSIT_PREFIX: &str = "transit/";
/// Outlasts a message's time in a queue and its dead-letter queue, and an event's retention.
pub const TRANSIT_DAYS: u32 = 31;

#[async_trait]
pub trait Blobs: Send + Sync {
    /// Durably writes or replaces a blob.
    async fn put(&self, name: &str, content: Bytes) -> Result<(), Error>;

    async fn get(&self, name: &str) -> Result<Option<Bytes>, Error>;

    /// Deletes every blob whose name starts with `prefix`.
    async fn delete_under(&self, prefix: &str) -> Result<(), Error>;
}

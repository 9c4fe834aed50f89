//! Users' secrets, kept apart from the records.

use async_trait::async_trait;

use crate::Error;

/// The size of a standard SSM parameter.
pub const MAX_SECRET_BYTES: usize = 4096;

/// Names are 1 to 128 letters, digits, `_` and `-`. Values are not empty.
///
/// A read may lag behind a write, as SSM's do, so the engine gives each new value a new name.
#[async_trait]
pub trait Secrets: Send + Sync {
    async fn get(&self, name: &str) -> Result<Option<String>, Error>;

    async fn put(&self, name: &str, value: &str) -> Result<(), Error>;

    /// Succeeds if there is no such secret.
    async fn delete(&self, name: &str) -> Result<(), Error>;
}

//! Reads and writes of the secret store, whose reads may lag behind its writes.
//!
//! Invariant: a value is never overwritten. A new one gets a new name, which a record then points
//! to, so a read that lags can miss but cannot be stale.

use std::time::Duration;

use jiff::Timestamp;
use tripline_ports::MAX_SECRET_BYTES;
use tripline_rules::after;

use crate::{Error, Records, Result};

/// How long a call waits for a new secret to become readable, before it fails for now.
const PATIENCE: Duration = Duration::from_secs(2);
/// A secret that is still missing this long after it was written has been deleted by someone.
const LONGEST_LAG: Duration = Duration::from_secs(15 * 60);

pub fn check_secret_size(value: &str) -> Result<()> {
    if value.len() > MAX_SECRET_BYTES {
        let limit = "a secret, or all of a connection's credentials, may take 4 KB at most";
        return Err(Error::TooLarge(limit.to_owned()));
    }
    Ok(())
}

impl Records {
    /// `name` must be a new one. This process can read the value back at once.
    pub async fn put_secret(&self, name: &str, value: &str) -> Result<()> {
        if value.is_empty() {
            return Err(Error::invalid("a secret cannot be empty"));
        }
        check_secret_size(value)?;
        match self.secrets.put(name, value).await {
            Err(tripline_ports::Error::Refused(why)) => return Err(Error::Invalid(why)),
            stored => stored?,
        }
        self.caches.secrets.keep(name, value.to_owned());
        Ok(())
    }

    /// A secret by its name in the store. `None` may mean that it cannot be read yet.
    pub async fn internal_secret(&self, name: &str) -> Result<Option<String>> {
        if let Some(value) = self.caches.secrets.get(name) {
            return Ok(Some(value));
        }
        let value = self.secrets.get(name).await?;
        Ok(value.inspect(|value| self.caches.secrets.keep(name, value.clone())))
    }

    /// Goes on to `read` a secret that was missing, although a record points to it. `None` means
    /// that it is lost. While it may only be late, its absence is an outage of the store.
    pub async fn late_secret<F>(
        &self,
        written_at: Timestamp,
        read: impl Fn() -> F,
    ) -> Result<Option<String>>
    where
        F: Future<Output = Result<Option<String>>>,
    {
        if after(written_at, LONGEST_LAG) <= self.now() {
            return Ok(None);
        }
        let value = self.watch(PATIENCE, read).await;
        value.map(Some).ok_or_else(|| unreadable_secret("the store does not have it yet"))
    }

    /// Nothing names the secret any more, so a failure here only leaves it lying.
    pub async fn discard_secret(&self, name: Option<String>) {
        let Some(name) = name else { return };
        self.caches.secrets.forget(&name);
        if let Err(error) = self.secrets.delete(&name).await {
            tracing::warn!(%error, name, "an unused secret could not be deleted");
        }
    }
}

pub fn unreadable_secret(why: impl Into<String>) -> Error {
    tripline_ports::Error::unavailable("could not read a secret", why.into()).into()
}

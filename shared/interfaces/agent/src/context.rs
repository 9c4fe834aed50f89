//! What every part of one running agent shares.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::{Notify, oneshot};

use crate::Settings;
use crate::client::Client;
use crate::skew::Skew;
use crate::store::{self, Store};

pub struct Context {
    pub settings: Settings,
    pub client: Client,
    pub store: Store,
    /// Wakes the uploader.
    pub spooled: Notify,
    /// Ends a rest, since an event that was just sent may well lead to a task.
    pub reported: Notify,
    /// The server's clock against this machine's, as measured by the last call that was answered.
    pub skew: Mutex<Skew>,
    /// Dropped last, when every thread has let go and the state folder is free again.
    pub _released: oneshot::Sender<()>,
}

impl Context {
    pub fn now(&self) -> Timestamp {
        (self.settings.clock)()
    }

    /// Uses the store from async code, which must not wait for the disk.
    pub async fn with_store<T: Send + 'static>(
        self: &Arc<Self>,
        call: impl FnOnce(&Store) -> store::Result<T> + Send + 'static,
    ) -> store::Result<T> {
        let context = self.clone();
        let outcome = tokio::task::spawn_blocking(move || call(&context.store)).await;
        outcome.map_err(std::io::Error::from)?
    }
}

pub fn random_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}

pub fn hashed_id(of: &serde_json::Value) -> String {
    hex::encode(&Sha256::digest(of.to_string())[..16])
}

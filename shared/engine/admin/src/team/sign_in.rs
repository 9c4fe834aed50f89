//! Recognises keys, and the sessions that stand in for them in a browser.
//!
//! Invariant: only hashes are stored. A session names its key's, so it ends with the key.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tripline_ports::Entropy;
use tripline_records::{Document, Error, Result, keys, random_text};
use tripline_rules::{Actor, after, digest};
use tripline_runtime::agents::is_agent_key;

use super::Access;

pub const SESSION_LIFE: Duration = Duration::from_secs(7 * 86_400);

#[derive(Serialize, Deserialize)]
struct Session {
    key_hash: String,
    until: Timestamp,
}

impl Document for Session {
    fn expires(&self) -> Option<Timestamp> {
        Some(self.until)
    }
}

/// Makes an API key, such as the owner's that a host keeps.
pub fn new_key(entropy: &dyn Entropy) -> String {
    format!("tlk_{}", random_text(entropy))
}

impl Access {
    pub async fn authenticate(&self, key: &str) -> Result<Actor> {
        let why = match is_agent_key(key) {
            true => "an agent's key serves only that agent's triggers and tasks",
            false => "the key is not valid, or has been revoked",
        };
        self.actor_with(&digest(&[key])).await?.ok_or_else(|| Error::Unauthorized(why.to_owned()))
    }

    async fn actor_with(&self, hash: &str) -> Result<Option<Actor>> {
        let matches = |owner: &String| {
            !owner.is_empty() && bool::from(digest(&[owner]).as_bytes().ct_eq(hash.as_bytes()))
        };
        if self.records.settings.owner_key.as_ref().is_some_and(matches) {
            return Ok(Some(Actor::host_owner()));
        }
        Ok(self.team().await?.actor_with(hash))
    }

    /// Returns who it is for, and the session's token.
    pub async fn open_session(&self, key: &str) -> Result<(Actor, String)> {
        let actor = self.authenticate(key).await?;
        let (mut txn, token) = (self.records.txn(), self.records.nonce());
        let session = Session { key_hash: digest(&[key]), until: after(txn.now, SESSION_LIFE) };
        txn.put(&keys::session(&digest(&[&token])), &session)?;
        txn.commit().await.map(|()| (actor, token))
    }

    pub async fn resume_session(&self, token: &str) -> Result<Actor> {
        let actor = match self.records.peek::<Session>(&keys::session(&digest(&[token]))).await? {
            Some(session) => self.actor_with(&session.key_hash).await?,
            None => None,
        };
        let ended = "the session has ended; sign in again with a key";
        actor.ok_or_else(|| Error::Unauthorized(ended.to_owned()))
    }

    pub async fn close_session(&self, token: &str) -> Result<()> {
        let key = keys::session(&digest(&[token]));
        // Anyone can ask, so one that does not exist costs no write.
        if self.records.peek::<Session>(&key).await?.is_none() {
            return Ok(());
        }
        self.records.delete([key]).await
    }
}

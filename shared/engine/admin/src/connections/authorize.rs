//! OAuth's code flow, in which a person lets a connection into their account.

use std::time::Duration;

use subtle::ConstantTimeEq;
use tripline_mask::Mask;
use tripline_ports::{Consent, Grant};
use tripline_records::{Error, Result};
use tripline_rules::{after, digest};
use tripline_runtime::connect::{ConnectionRecord, PendingConsent, no_such_connection};

use super::ConnectionAdmin;
use crate::wire::{Authorization, ConnectionView};

const CONSENT_LIFE: Duration = Duration::from_secs(15 * 60);

/// 64 characters, of the 43 to 128 that PKCE asks for.
fn verifier(state: &str, pending: &PendingConsent) -> String {
    digest(&[state, &pending.salt, "1"]) + &digest(&[state, &pending.salt, "2"])
}

impl ConnectionAdmin {
    fn redirect_uri(&self) -> String {
        format!("{}/oauth/callback", self.records.settings.public_url)
    }

    /// The page on which a person lets the connection into their account.
    pub async fn authorize(&self, name: &str) -> Result<Authorization> {
        self.connections.cache.forget(name);
        let (record, connection) =
            self.connections.open(name).await?.ok_or_else(|| no_such_connection(name))?;
        let oauth = self.connections.oauth_of(&connection).ok_or_else(|| {
            Error::conflict(format!(
                "`{name}` is not authorised in a browser; that needs a `client_id` and, for `http` \
                 and `imap`, an `authorize_url`"
            ))
        })?;
        // An authorisation brings new tokens, but cannot do without the client's secret.
        let lacks_secret = record.cleared.iter().any(|name| name == "client_secret");
        if let Some(message) = record.lack().filter(|_| lacks_secret) {
            return Err(Error::conflict(message));
        }
        let state = format!("{name}.{}", self.records.nonce());
        let until = after(self.records.now(), CONSENT_LIFE);
        let pending =
            PendingConsent { state: digest(&[&state]), salt: self.records.nonce(), until };
        let (redirect_uri, verifier) = (self.redirect_uri(), verifier(&state, &pending));
        let consent = Consent { redirect_uri: &redirect_uri, state: &state, verifier: &verifier };
        let url = oauth.consent_url(&connection, consent).map_err(Error::Invalid)?;
        let await_it = |record: &mut ConnectionRecord| {
            record.consent = Some(pending.clone());
            true
        };
        self.connections.change(name, await_it).await?;
        Ok(Authorization { url, redirect_uri, expires_at: until })
    }

    /// Ends an authorisation. `state` is its only credential, and works once.
    pub async fn complete_authorization(&self, state: &str, code: &str) -> Result<ConnectionView> {
        let stale =
            || Error::invalid("this authorisation is unknown, used or too old; begin again");
        let name = state.split('.').next().unwrap_or_default();
        self.connections.cache.forget(name);
        let (record, connection) = self.connections.open(name).await?.ok_or_else(stale)?;
        let is_ours = |pending: &&PendingConsent| {
            bool::from(pending.state.as_bytes().ct_eq(digest(&[state]).as_bytes()))
                && self.records.now() < pending.until
        };
        let pending = record.consent.as_ref().filter(is_ours).ok_or_else(stale)?;
        let spend = |record: &mut ConnectionRecord| {
            record.consent.take_if(|stored| stored.state == pending.state).is_some()
        };
        if !self.connections.change(name, spend).await? {
            return Err(stale());
        }
        let (redirect_uri, verifier) = (self.redirect_uri(), verifier(state, pending));
        let consent = Consent { redirect_uri: &redirect_uri, state, verifier: &verifier };
        let oauth = self.connections.oauth_of(&connection).ok_or_else(stale)?;
        let tokens = oauth.exchange(&connection, Grant::Code { code, consent }).await;
        let mask = Mask::of(&connection);
        let tokens = tokens.map_err(|failure| Error::Invalid(mask.text(failure.message)))?;
        if !self.connections.keep_tokens(&record, connection, tokens).await? {
            return Err(Error::conflict("the connection has just been changed; begin again"));
        }
        self.reconnected(name).await?;
        self.get(name).await
    }
}

//! Gets and renews a connection's OAuth tokens.
//!
//! Invariant: one process at a time renews a token. Many apps retire a refresh token on its first use.

use std::time::Duration;

use jiff::Timestamp;
use tripline_ports::{Connection, Failure, Grant, OAuth, Severity, Tokens};
use tripline_records::Result;
use tripline_rules::{Json, after};

use super::record::ConnectionRecord;
use super::{CallError, Connections};

pub const TOKEN: &str = "token";
pub const REFRESH_TOKEN: &str = "refresh_token";
const RENEWAL_LEASE: Duration = Duration::from_secs(20);
const RENEWAL_PATIENCE: Duration = Duration::from_secs(12);
const KEEPING_PATIENCE: Duration = Duration::from_secs(8);
/// A token is renewed this long before its end, so that it outlasts the call.
const EARLY: Duration = Duration::from_secs(60);

impl Connections {
    pub fn oauth_of(&self, connection: &Connection) -> Option<&dyn OAuth> {
        self.connectors.app(&connection.app)?.oauth(connection)
    }

    /// False while it waits for a person's consent.
    pub fn is_authorized(&self, connection: &Connection) -> bool {
        self.oauth_of(connection).is_none()
            || connection.credentials.contains_key(TOKEN)
            || self.can_renew(connection)
    }

    pub(super) fn can_renew(&self, connection: &Connection) -> bool {
        self.renewal(connection).is_some()
    }

    /// How the connection gets a new token with nobody's help, if it can.
    fn renewal<'c>(&self, connection: &'c Connection) -> Option<(&dyn OAuth, Grant<'c>)> {
        let oauth = self.oauth_of(connection)?;
        // It may still hold the refresh token of a person who once authorised it.
        if oauth.acts_for_itself(connection) {
            return Some((oauth, Grant::Client));
        }
        let token = connection.credentials.get(REFRESH_TOKEN)?.as_str()?;
        Some((oauth, Grant::Refresh(token)))
    }

    pub(super) fn needs_renewal(&self, record: &ConnectionRecord, connection: &Connection) -> bool {
        let is_ending = record.expires_at.is_some_and(|at| at <= after(self.records.now(), EARLY));
        self.can_renew(connection) && (is_ending || !connection.credentials.contains_key(TOKEN))
    }

    /// Replaces the token that `record` names, or waits for whoever is doing so. Returns false if
    /// it had been replaced before `since`: `record` came from a cache, and the stored token may
    /// need renewing in its turn.
    pub(super) async fn renew_token(
        &self,
        record: &ConnectionRecord,
        connection: Connection,
        since: Timestamp,
    ) -> Result<bool, CallError> {
        let name = &record.name;
        let lease = |stored: &mut ConnectionRecord| {
            let is_free = stored.renewing_until.is_none_or(|until| until <= self.records.now());
            stored.renewing_until = Some(after(self.records.now(), RENEWAL_LEASE));
            is_free && stored.credentials == record.credentials
        };
        let turn = self.records.watch(RENEWAL_PATIENCE, || async {
            let stored = self.find(name).await?;
            if stored.is_none_or(|stored| stored.credentials != record.credentials) {
                return Ok(Some(false));
            }
            Ok(self.change(name, lease).await?.then_some(true))
        });
        let busy = || format!("the token of `{name}` is still being renewed");
        let is_ours = turn.await.ok_or_else(|| CallError::failed(Severity::Transient, busy()))?;
        if !is_ours {
            self.cache.forget(name);
            let stored = self.cached(name).await?;
            return Ok(stored.is_none_or(|it| it.credentials_written_at() >= since));
        }
        let Some((oauth, grant)) = self.renewal(&connection) else { return Ok(true) };
        match oauth.exchange(&connection, grant).await {
            Ok(tokens) => {
                // The old refresh token may be spent, so one failed write must not lose the new one.
                let keep = || self.keep_tokens(record, connection.clone(), tokens.clone());
                let kept =
                    self.records.watch(KEEPING_PATIENCE, || async { keep().await.map(Some) });
                if kept.await.is_none() {
                    keep().await?;
                }
                Ok(true)
            }
            Err(failure) => {
                self.change(name, |stored| stored.renewing_until.take().is_some()).await?;
                let signed_out = failure.severity != Severity::Transient;
                Err(CallError::Failed(Failure { signed_out, ..failure }))
            }
        }
    }

    /// Returns false if the connection's credentials are no longer those of `record`.
    pub async fn keep_tokens(
        &self,
        record: &ConnectionRecord,
        connection: Connection,
        tokens: Tokens,
    ) -> Result<bool> {
        let (mut credentials, mut replaced) = (connection.credentials, record.replaced.clone());
        for (name, token) in [(TOKEN, Some(tokens.access)), (REFRESH_TOKEN, tokens.refresh)] {
            if let Some(old) = token.and_then(|new| credentials.insert(name.into(), new.into())) {
                replaced.entry(name.into()).or_insert_with(|| record.fingerprint(&old));
            }
        }
        let secret = self.keep_credentials(&record.name, &credentials).await?;
        let granted = (!tokens.settings.is_empty()).then(|| Json::of(&tokens.settings.into()));
        // A short-lived token would be due at once, so it is used for half its life.
        let life = tokens.expires_in.map(|life| life.max(life / 2 + EARLY));
        let swap = |stored: &mut ConnectionRecord| {
            let is_unchanged =
                (&stored.credentials, &stored.address) == (&record.credentials, &record.address);
            stored.credentials.clone_from(&secret);
            stored.credentials_at = Some(self.records.now());
            stored.replaced.clone_from(&replaced);
            stored.granted = granted.clone().or(stored.granted.take());
            stored.expires_at = life.map(|life| after(self.records.now(), life));
            (stored.renewing_until, stored.broken) = (None, None);
            stored.cleared.retain(|name| name != REFRESH_TOKEN);
            is_unchanged
        };
        let swapped = self.change(&record.name, swap).await?;
        self.discard_credentials(if swapped { &record.credentials } else { &secret }).await;
        Ok(swapped)
    }
}

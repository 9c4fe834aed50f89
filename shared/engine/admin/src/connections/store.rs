//! Sets, tests, holds and removes connections.

use std::time::Duration;

use serde_json::{Map, Value};
use tripline_mask::Mask;
use tripline_ports::{Connection, ConnectionApp};
use tripline_records::{Error, Result, check_secret_size, keys};
use tripline_rules::{Asset, Json, Limits, Subject, WorkflowRecord};
use tripline_runtime::connect::{ConnectionRecord, MAX_NAME_BYTES, REFRESH_TOKEN, TOKEN};
use tripline_runtime::timers::{CheckStatus, Checked};

use super::ConnectionAdmin;
use super::edit::{Edited, edit};
use crate::configuration::check_name;
use crate::receivers::take_limits;
use crate::wire::{ConnectionView, ReleaseOptions};

/// Room for a bundle of every public authority as `ca`.
const MAX_SETTINGS_BYTES: usize = 512 * 1024;
/// Larger settings go in a blob, since the record is read every second and written at each renewal.
const INLINE_SETTINGS_BYTES: usize = 8 * 1024;
const MAX_ADDRESS_BYTES: usize = 64 * 1024;
const TEST_TIMEOUT: Duration = Duration::from_secs(15);
const RENEWAL_PAUSE: Duration = Duration::from_millis(250);

fn check_size(given: &Connection) -> Result<()> {
    if serde_json::to_string(&given.settings)?.len() > MAX_SETTINGS_BYTES
        || given.address.len() > MAX_ADDRESS_BYTES
    {
        let limit = "a connection's settings are limited to 512 KB, and its address to 64 KB";
        return Err(Error::TooLarge(limit.to_owned()));
    }
    check_secret_size(&serde_json::to_string(&given.credentials)?)
}

impl ConnectionAdmin {
    /// Replaces its settings. A credential that is left out stays, and one that is null is removed.
    pub async fn set(&self, name: &str, mut fields: Map<String, Value>) -> Result<ConnectionView> {
        check_name("connection", name, MAX_NAME_BYTES)?;
        let app = self.app_named(fields.shift_remove("app"))?;
        let limits = take_limits(&mut fields)?;
        check_size(&app.accept(fields.clone()).map_err(Error::Invalid)?)?;
        let replaced =
            self.records.retrying(|| self.replace_connection(name, app, &fields, limits)).await;
        self.connections.cache.forget(name);
        let (old, new) = replaced?;
        let reconnected = self.reconnected(name).await;
        if let Some(old) = old {
            self.discard_parts(&old, Some(&new)).await;
        }
        reconnected?;
        self.receivers.reconnected(name, limits).await?;
        self.get(name).await
    }

    /// Returns the old record and the new.
    async fn replace_connection(
        &self,
        name: &str,
        app: &dyn ConnectionApp,
        fields: &Map<String, Value>,
        limits: Limits,
    ) -> Result<(Option<ConnectionRecord>, ConnectionRecord)> {
        self.connections.cache.forget(name);
        let (mut txn, key) = (self.records.txn(), keys::connection(name));
        let old: Option<ConnectionRecord> = txn.get(&key).await?;
        let stored = self.connections.read(name).await?.and_then(|(_, credentials)| credentials);
        let opened = match &old {
            Some(old) => {
                Some(self.connections.assemble(old, stored.clone().unwrap_or_default()).await?)
            }
            None => None,
        };
        let Edited { connection, cleared } =
            edit(app, self.records.catalogue(), fields.clone(), old.as_ref().zip(opened.as_ref()))
                .map_err(Error::Invalid)?;

        let is_in_place = |old: &&ConnectionRecord| {
            (&old.app, &old.address) == (&connection.app, &connection.address)
        };
        let keeps = |token: &str| {
            let held = stored.as_ref().and_then(|stored| stored.get(token));
            held.is_some() && held == connection.credentials.get(token)
        };
        let in_place = old.as_ref().filter(is_in_place);
        let same_secret = in_place.filter(|_| stored.as_ref() == Some(&connection.credentials));
        let same_grant = in_place.filter(|_| keeps(TOKEN) || keeps(REFRESH_TOKEN));
        let renewing_until = same_grant.or(same_secret).and_then(|old| old.renewing_until);
        // A renewal under way is spending the refresh token that would be copied.
        if same_secret.is_none() && renewing_until.is_some_and(|until| until > txn.now) {
            self.records.clock.sleep(RENEWAL_PAUSE).await;
            return Err(Error::StartOver);
        }

        let mut settings = Json::of(&connection.settings.into());
        if settings.inline().is_some_and(|text| text.len() > INLINE_SETTINGS_BYTES) {
            let folder = format!("connections/{name}/{}/", &self.records.nonce()[..10]);
            self.records.offload(&mut settings, INLINE_SETTINGS_BYTES, &folder).await?;
        }
        let record = ConnectionRecord {
            name: name.to_owned(),
            app: connection.app,
            address: connection.address,
            settings,
            granted: same_grant.and_then(|old| old.granted.clone()),
            credentials: match same_secret {
                Some(old) => old.credentials.clone(),
                None => self.connections.keep_credentials(name, &connection.credentials).await?,
            },
            credentials_at: None,
            cleared,
            replaced: same_grant.map(|old| old.replaced.clone()).unwrap_or_default(),
            limits,
            updated_at: txn.now,
            broken: None,
            expires_at: same_grant.and_then(|old| old.expires_at),
            renewing_until,
            consent: None,
        };
        txn.put(&key, &record)?;
        let committed = txn.commit().await;
        // After any other error the commit may have been made, and the parts be in use.
        if matches!(committed, Err(Error::Contended)) {
            self.discard_parts(&record, old.as_ref()).await;
        }
        committed.map(|()| (old, record))
    }

    /// Deletes what `record` keeps outside itself, but for what it shares with `other`.
    async fn discard_parts(&self, record: &ConnectionRecord, other: Option<&ConnectionRecord>) {
        if other.is_none_or(|other| other.credentials != record.credentials) {
            self.connections.discard_credentials(&record.credentials).await;
        }
        if let Json::Blob { blob, .. } = &record.settings {
            self.connections.large_settings.forget(blob);
            if let Err(error) = self.records.blobs.delete_under(blob).await {
                tracing::warn!(%error, blob, "a connection's old settings could not be deleted");
            }
        }
    }

    fn app_named(&self, name: Option<Value>) -> Result<&dyn ConnectionApp> {
        let app = name.and_then(|name| self.connectors.app(name.as_str()?));
        app.ok_or_else(|| {
            let names: Vec<_> = self.connectors.apps.iter().map(|app| app.name()).collect();
            Error::invalid(format!("`app` must be one of: {}", names.join(", ")))
        })
    }

    /// Has the triggers that use a connection try it again at once.
    pub(super) async fn reconnected(&self, name: &str) -> Result<()> {
        self.records.outlast_caches(self.records.now()).await;
        self.subscriptions.hurry_all(name).await?;
        for record in self.records.all::<WorkflowRecord>(keys::WORKFLOW).await? {
            for (trigger, listener) in &record.listeners {
                if listener.poll_ms.is_some() && listener.connection.as_deref() == Some(name) {
                    self.timers.hurry_poll(&record, trigger).await?;
                }
            }
        }
        Ok(())
    }

    /// Triggers that use it are `stopped` until it is set again.
    pub async fn delete(&self, name: &str) -> Result<()> {
        self.connections.existing(name).await?;
        self.receivers.refuse_if_held(&Subject::connection(name)).await?;
        let deleted = self.records.retrying(|| async {
            let (mut txn, key) = (self.records.txn(), keys::connection(name));
            let record: Option<ConnectionRecord> = txn.get(&key).await?;
            txn.delete(key);
            txn.commit().await.map(|()| record)
        });
        let deleted = deleted.await;
        self.connections.cache.forget(name);
        let deleted = deleted?;
        self.records.outlast_caches(self.records.now()).await;
        if let Some(record) = deleted {
            self.discard_parts(&record, None).await;
        }
        self.receivers.reconnected(name, Limits::default()).await?;
        self.access.drop_limit(Asset::Connection, name).await
    }

    pub async fn hold(&self, name: &str) -> Result<ConnectionView> {
        self.connections.existing(name).await?;
        self.receivers.hold(&Subject::connection(name)).await?;
        self.get(name).await
    }

    pub async fn release(&self, name: &str, options: &ReleaseOptions) -> Result<ConnectionView> {
        self.connections.existing(name).await?;
        self.receivers.release(&Subject::connection(name), options).await?;
        self.get(name).await
    }

    /// Signs in, changing nothing at the other end.
    pub async fn test(&self, name: &str) -> Result<Checked> {
        let record = self.connections.existing(name).await?;
        let app = self.app_named(Some(record.app.into()))?;
        let test = |connection: Option<_>, _| async move {
            app.test(&connection.unwrap_or_default()).await
        };
        let mut mask = Mask::default();
        let (status, message) =
            match self.connections.through(Some(name), &mut mask, TEST_TIMEOUT, test).await {
                Ok(reached) => (CheckStatus::Ok, mask.text(reached)),
                Err(error) => (CheckStatus::Failed, error.failure()?.message),
            };
        Ok(Checked { status, message, new: 0 })
    }
}

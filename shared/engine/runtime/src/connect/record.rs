//! A connection's record, and its credentials in the secret store.
//!
//! Invariant: each set of credentials is a secret of its own, named by the record. So an address and
//! its credentials change in one commit, and neither is ever used with another's.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tripline_ports::{Connection, MAX_SECRET_BYTES};
use tripline_records::{Document, Error, Result, keys, unreadable_secret};
use tripline_rules::{Json, Limits, digest};

use super::Connections;

pub const MAX_NAME_BYTES: usize = 64;
/// Microsoft's two tokens alone can pass the size of one secret.
const MAX_PARTS: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub struct ConnectionRecord {
    pub name: String,
    pub app: String,
    pub address: String,
    pub settings: Json,
    /// The settings that came with its OAuth tokens.
    pub granted: Option<Json>,
    /// The name of the secret that holds them, or the names of its parts with spaces between.
    pub credentials: Option<String>,
    /// When that secret was written, if that was not at `updated_at`.
    #[serde(default)]
    pub credentials_at: Option<Timestamp>,
    /// The credentials that an edit could not keep, and that have not been given since.
    #[serde(default)]
    pub cleared: Vec<String>,
    /// The fingerprints of the first tokens, which renewals have replaced.
    #[serde(default)]
    pub replaced: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Limits::is_none")]
    pub limits: Limits,
    pub updated_at: Timestamp,
    /// Why the app turns its credentials down.
    pub broken: Option<String>,
    /// When its OAuth token ends.
    pub expires_at: Option<Timestamp>,
    /// The lease of whoever is renewing that token.
    pub renewing_until: Option<Timestamp>,
    pub consent: Option<PendingConsent>,
}

/// An OAuth authorisation that a person has been sent to give.
#[derive(Clone, Serialize, Deserialize)]
pub struct PendingConsent {
    /// The hash of its `state`.
    pub state: String,
    /// With `state`, which is not stored, it gives the PKCE verifier.
    pub salt: String,
    pub until: Timestamp,
}

impl Document for ConnectionRecord {}

pub(super) type Credentials = Map<String, Value>;

impl Connections {
    pub async fn find(&self, name: &str) -> Result<Option<ConnectionRecord>> {
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Ok(None);
        }
        self.records.peek(&keys::connection(name)).await
    }

    pub async fn existing(&self, name: &str) -> Result<ConnectionRecord> {
        self.find(name).await?.ok_or_else(|| no_such_connection(name))
    }

    pub(super) async fn cached(&self, name: &str) -> Result<Option<Arc<ConnectionRecord>>> {
        let load = async { Ok(self.find(name).await?.map(Arc::new)) };
        self.cache.recent(&self.records, name, load).await
    }

    pub(crate) async fn limits(&self, name: &str) -> Result<Limits> {
        Ok(self.cached(name).await?.map(|record| record.limits).unwrap_or_default())
    }

    /// The connection with its credentials, and the record that names them.
    pub async fn open(&self, name: &str) -> Result<Option<(Arc<ConnectionRecord>, Connection)>> {
        let Some((record, credentials)) = self.read(name).await? else {
            return Ok(None);
        };
        let credentials = credentials.ok_or_else(|| unreadable_secret(lost_credentials(name)))?;
        let connection = self.assemble(&record, credentials).await?;
        Ok(Some((record, connection)))
    }

    /// The record, and its credentials unless someone has deleted them from the secret store.
    pub async fn read(
        &self,
        name: &str,
    ) -> Result<Option<(Arc<ConnectionRecord>, Option<Credentials>)>> {
        let attempt = || async {
            let Some(record) = self.cached(name).await? else { return Ok(None) };
            let read = || self.credentials_text(&record);
            let mut text = read().await?;
            if text.is_none() {
                self.cache.forget(name);
                let stored = self.find(name).await?;
                if stored.is_none_or(|stored| stored.credentials != record.credentials) {
                    return Err(Error::Contended);
                }
                text = self.records.late_secret(record.credentials_written_at(), read).await?;
            }
            let credentials = text.map(|text| serde_json::from_str(&text)).transpose()?;
            Ok(Some((record, credentials)))
        };
        self.records.retrying(attempt).await
    }

    async fn credentials_text(&self, record: &ConnectionRecord) -> Result<Option<String>> {
        let Some(names) = &record.credentials else { return Ok(Some("{}".to_owned())) };
        let mut text = String::new();
        for name in names.split(' ') {
            let Some(part) = self.records.internal_secret(name).await? else { return Ok(None) };
            text += &part;
        }
        Ok(Some(text))
    }

    /// The connection as its app takes it.
    pub async fn assemble(
        &self,
        record: &ConnectionRecord,
        credentials: Credentials,
    ) -> Result<Connection> {
        let mut settings = Map::new();
        for json in [Some(&record.settings), record.granted.as_ref()].into_iter().flatten() {
            settings.append(&mut serde_json::from_str(&self.settings_text(json).await?)?);
        }
        let (app, address) = (record.app.clone(), record.address.clone());
        let mut connection = Connection { app, address, settings, credentials };
        if let Some(app) = self.connectors.app(&record.app) {
            app.set_apart(&mut connection);
        }
        Ok(connection)
    }

    async fn settings_text(&self, json: &Json) -> Result<Arc<str>> {
        let Json::Blob { blob, .. } = json else { return self.records.load(json).await };
        if let Some(text) = self.large_settings.get(blob) {
            return Ok(text);
        }
        let text = self.records.load(json).await?;
        self.large_settings.keep(blob, text.clone());
        Ok(text)
    }

    /// Commits `edit`, unless it returns false.
    pub async fn change(
        &self,
        name: &str,
        edit: impl Fn(&mut ConnectionRecord) -> bool,
    ) -> Result<bool> {
        let committed = self.records.edit(&keys::connection(name), edit).await;
        self.cache.forget(name);
        Ok(committed?.is_some())
    }

    /// Returns what the record is to name them by, unless there is nothing to keep.
    pub async fn keep_credentials(
        &self,
        connection: &str,
        credentials: &Credentials,
    ) -> Result<Option<String>> {
        if credentials.is_empty() {
            return Ok(None);
        }
        let text = serde_json::to_string(credentials)?;
        if text.len() > MAX_PARTS * MAX_SECRET_BYTES {
            return Err(Error::TooLarge("a connection's tokens may take 32 KB at most".to_owned()));
        }
        let (mut names, mut rest) = (Vec::new(), text.as_str());
        while !rest.is_empty() {
            let part;
            (part, rest) = rest.split_at(rest.floor_char_boundary(MAX_SECRET_BYTES));
            let name = format!("-connection-{connection}-{}", &self.records.nonce()[..10]);
            self.records.put_secret(&name, part).await?;
            names.push(name);
        }
        Ok(Some(names.join(" ")))
    }

    pub async fn discard_credentials(&self, names: &Option<String>) {
        for name in names.as_deref().unwrap_or_default().split_whitespace() {
            self.records.discard_secret(Some(name.to_owned())).await;
        }
    }
}

pub fn no_such_connection(name: &str) -> Error {
    Error::NotFound(format!("there is no connection `{name}`"))
}

pub fn lost_credentials(name: &str) -> String {
    format!("the credentials of `{name}` are missing from the secret store; set it again with them")
}

impl ConnectionRecord {
    pub(super) fn credentials_written_at(&self) -> Timestamp {
        self.credentials_at.unwrap_or(self.updated_at)
    }

    /// Why no call may be made through it, if an edit has cleared a credential.
    pub fn lack(&self) -> Option<String> {
        (!self.cleared.is_empty()).then(|| {
            format!(
                "a change of the address or user of the connection `{}` cleared its `{}`; give \
                 that again, or remove it",
                self.name,
                self.cleared.join("` and `")
            )
        })
    }

    /// Only for tokens, which are too random to be guessed from it.
    pub fn fingerprint(&self, token: &Value) -> String {
        digest(&[&self.name, token.as_str().unwrap_or_default().trim()])
    }
}

//! Connections: where another system is, and how to sign in to it.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Map, Value};

use crate::Failure;

/// A connection with its credentials, so it has no `Debug`.
#[derive(Clone, Default, PartialEq)]
pub struct Connection {
    /// The name of its [`ConnectionApp`].
    pub app: String,
    /// Everywhere that the credentials are sent. When it changes they are cleared.
    pub address: String,
    /// What else may be stored in a record and shown.
    pub settings: Map<String, Value>,
    /// Kept in the secret store. The engine masks its strings in whatever comes back.
    pub credentials: Map<String, Value>,
}

/// A kind of connection.
#[async_trait]
pub trait ConnectionApp: Send + Sync {
    fn name(&self) -> &'static str;

    /// Checks the fields that a user gave, `app` aside, and sets the credentials apart. There may
    /// be none. It calls nothing, and its error never quotes a credential.
    fn accept(&self, fields: Map<String, Value>) -> Result<Connection, String>;

    /// Moves to the credentials any setting that the rest of the connection shows to be one. The
    /// engine also applies it to stored connections, which an earlier release may have accepted.
    fn set_apart(&self, _connection: &mut Connection) {}

    /// Signs in, changing nothing, and says in a few words what it reached. Takes 15 s at most.
    async fn test(&self, connection: &Connection) -> Result<String, Failure>;

    /// How this connection gets its token, if it does so through OAuth.
    fn oauth(&self, _connection: &Connection) -> Option<&dyn OAuth> {
        None
    }
}

/// OAuth's calls. The engine keeps the tokens, as the credentials `token` and
/// `refresh_token`, and renews them under a lease.
#[async_trait]
pub trait OAuth: Send + Sync {
    /// Whether it signs in as the client itself, with [`Grant::Client`], and needs nobody's consent.
    fn acts_for_itself(&self, _connection: &Connection) -> bool {
        false
    }

    /// The page on which a person consents.
    fn consent_url(&self, connection: &Connection, consent: Consent<'_>) -> Result<String, String>;

    /// Takes 10 s at most. A grant that the app turns down is a permanent failure.
    async fn exchange(&self, connection: &Connection, grant: Grant<'_>) -> Result<Tokens, Failure>;
}

#[derive(Clone, Copy)]
pub struct Consent<'a> {
    pub redirect_uri: &'a str,
    pub state: &'a str,
    /// PKCE's verifier. The page's address holds only its S256 challenge.
    pub verifier: &'a str,
}

#[derive(Clone, Copy)]
pub enum Grant<'a> {
    Code {
        code: &'a str,
        consent: Consent<'a>,
    },
    Refresh(&'a str),
    /// The client's own id and secret.
    Client,
}

#[derive(Clone, Default)]
pub struct Tokens {
    pub access: String,
    /// `None` keeps the old one.
    pub refresh: Option<String>,
    pub expires_in: Option<Duration>,
    /// What the answer adds to the connection's settings, such as Salesforce's `instance_url`.
    pub settings: Map<String, Value>,
}

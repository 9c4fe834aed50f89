//! Connections, and the checks that a person can ask for.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ConnectionView {
    pub name: String,
    pub app: String,
    /// Where its credentials are sent.
    pub address: String,
    #[schema(value_type = Object)]
    pub settings: Map<String, Value>,
    /// The names of the credentials that it has. Their values are never read back.
    pub credentials: Vec<String>,
    /// The credentials that a change of its address or user has cleared, until each is given again
    /// or removed.
    #[serde(default)]
    pub cleared: Vec<String>,
    pub state: ConnectionState,
    pub problem: Option<String>,
    /// The most calls that may begin in a span of time, such as `10/1s`.
    pub rate: Option<String>,
    /// The most calls that may be under way at once.
    pub concurrency: Option<u32>,
    /// Whether the steps that call through it wait for a release.
    #[serde(default)]
    pub held: bool,
    pub held_since: Option<Timestamp>,
    /// The rate of a release that is under way.
    pub release_rate: Option<String>,
    pub updated_at: Timestamp,
    /// The members and keys that may use it, besides the owners. Null means everyone.
    pub limited_to: Option<BTreeSet<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ConnectionState {
    Ready,
    /// Nobody has authorised it yet, or a credential has been cleared.
    Unauthorized,
    /// The app turns its credentials down, or the secret store has lost them.
    Broken,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Authorization {
    /// The page to open in a browser.
    pub url: String,
    /// The address that the app must allow redirects to.
    pub redirect_uri: String,
    pub expires_at: Timestamp,
}

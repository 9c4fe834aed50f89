//! Members, keys, limits and the audit log.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

pub use tripline_rules::{Asset, Role};

/// Whoever is calling.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Me {
    /// A member's name, or `key:` and an organisation key's.
    pub name: String,
    /// `member` or `key`.
    pub kind: String,
    pub role: Role,
    /// The id of the key in use. The server's own key has none.
    pub key: Option<String>,
    /// The operations that the role may call, as `GET /v1/runs/{id}`.
    pub allowed: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MemberView {
    pub name: String,
    pub role: Role,
    /// Null for `owner`, who came with the server.
    pub created_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMember {
    pub name: String,
    pub role: Role,
}

/// It has no `Debug`, as it holds a key.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct AddedMember {
    pub name: String,
    pub role: Role,
    /// Their first key, shown once.
    pub key: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct KeyView {
    pub id: String,
    pub name: String,
    /// Null for an organisation key.
    pub member: Option<String>,
    pub role: Role,
    pub created_at: Timestamp,
    pub created_by: String,
}

/// With neither `role` nor `member`, a personal key of the caller's.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    pub name: String,
    /// Makes an organisation key with this role.
    pub role: Option<Role>,
    /// Makes a personal key for this member.
    pub member: Option<String>,
}

/// It has no `Debug`, as it holds a key.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct AddedKey {
    #[serde(flatten)]
    pub view: KeyView,
    /// Shown once.
    pub key: String,
}

/// Who may use a secret or a connection, besides the owners. Null means everyone.
pub type LimitedTo = Option<BTreeSet<String>>;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LimitView {
    pub name: String,
    /// Members, and organisation keys as `key:NAME`. Null means everyone.
    pub limited_to: Option<BTreeSet<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub id: String,
    pub at: Timestamp,
    /// A member's name, or `key:` and an organisation key's.
    pub actor: String,
    /// The id of the key that they used. The server's own key has none.
    pub key: Option<String>,
    /// Such as `workflow.published`.
    pub action: String,
    /// A name, an id or `WORKFLOW/TRIGGER`.
    pub target: Option<String>,
    #[schema(value_type = Object)]
    pub details: Map<String, Value>,
    /// The call is under way or was cut short, so its change may or may not have been made.
    #[serde(default)]
    pub unconfirmed: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    pub actor: Option<String>,
    /// An action, or its first word: `secret.set`, or `secret`.
    pub action: Option<String>,
    /// A workflow's name finds its triggers too.
    pub target: Option<String>,
}

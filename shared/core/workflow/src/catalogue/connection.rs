//! A kind of connection: its fields, and how a form arranges them.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ConnectionKind {
    /// The `app` of such a connection.
    pub name: String,
    pub title: String,
    /// All that may be given.
    pub fields: Vec<ConnectionField>,
    /// The fields that a form asks for first.
    #[serde(default)]
    pub address: Vec<String>,
    /// Each way to sign in, with its fields. The first is the usual one.
    #[schema(value_type = HashMap<String, Vec<String>>)]
    pub sign_ins: IndexMap<String, Vec<String>>,
    /// The optional fields that a form asks for last.
    #[serde(default)]
    pub extras: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ConnectionField {
    pub name: String,
    pub description: String,
    /// Its name in a form. A form passes a field that has none back unchanged.
    pub label: String,
    /// It is a credential, and is never shown.
    pub secret: bool,
    /// Changing it clears the credentials.
    pub is_address: bool,
    pub multiline: bool,
    /// For a password that a user name can do without: when to leave it empty.
    pub when_empty: String,
    /// The credential that means something else without this field.
    #[serde(skip_serializing)]
    pub qualifies: String,
}

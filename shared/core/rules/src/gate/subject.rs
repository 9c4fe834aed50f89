//! Names a gate's workflow or receiver.

use serde::{Deserialize, Serialize};

use crate::digest;

/// Whose gate it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    pub id: String,
    pub kind: SubjectKind,
    /// It holds no secret.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SubjectKind {
    Workflow,
    Connection,
    /// The scheme, host and port of a request with no connection.
    Origin,
    /// What another step calls, such as a Lambda function.
    Target,
}

impl Subject {
    pub fn new(kind: SubjectKind, name: &str) -> Self {
        let id = digest(&[&format!("{kind:?}"), name])[..20].to_owned();
        Self { id, kind, name: crate::clip(name, 300) }
    }

    pub fn connection(name: &str) -> Self {
        Self::new(SubjectKind::Connection, name)
    }

    pub fn workflow(id: &str, name: &str) -> Self {
        Self { id: id.to_owned(), kind: SubjectKind::Workflow, name: name.to_owned() }
    }
}

impl std::fmt::Display for Subject {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.kind {
            SubjectKind::Workflow => write!(out, "the workflow `{}`", self.name),
            SubjectKind::Connection => write!(out, "the connection `{}`", self.name),
            SubjectKind::Origin | SubjectKind::Target => out.write_str(&self.name),
        }
    }
}

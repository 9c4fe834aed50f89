//! A checked use of a connector's action or source, and the JSON that the connector is given.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use crate::binding::Binding;
use crate::catalogue::Capabilities;
use crate::template::Renderer;
use crate::{EvalError, Scope, Template};

#[derive(Debug, Clone)]
pub struct Call {
    pub(crate) kind: String,
    pub(crate) input: Binding,
    pub(crate) connection: Option<String>,
    pub(crate) secrets: BTreeSet<String>,
    pub(crate) links: BTreeSet<Link>,
    pub(crate) timeout: Option<Duration>,
    pub capabilities: Capabilities,
}

/// One choice of a checkpoint whose source is `link`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    pub checkpoint: String,
    pub choice: String,
}

impl Link {
    /// Its address is rendered as a secret of this name, which no user's secret can have.
    pub fn secret_name(&self) -> String {
        format!("links/{}/{}", self.checkpoint, self.choice)
    }
}

impl Call {
    pub(crate) fn new(kind: &str, connection: Option<String>, input: Binding) -> Self {
        let (secrets, links, capabilities) = Default::default();
        Call { kind: kind.into(), input, connection, secrets, links, timeout: None, capabilities }
    }

    /// Its key in the file, which names its connector.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The secrets that rendering needs.
    pub fn secrets(&self) -> &BTreeSet<String> {
        &self.secrets
    }

    /// The links whose addresses rendering needs, among the secrets.
    pub fn links(&self) -> &BTreeSet<Link> {
        &self.links
    }

    /// A request's own `timeout`, if it is written.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    pub fn connection(&self) -> Option<&str> {
        self.connection.as_deref()
    }

    /// What it calls, such as a function, a program or the start of a folder. It reads nothing but `vars`.
    pub fn target(&self) -> Option<&Template> {
        self.input.target.as_ref()
    }

    /// The connector's input. `default_body` is JSON text, and is sent unchanged where no body is written.
    pub fn render(
        &self,
        scope: &Scope,
        secrets: &BTreeMap<String, String>,
        default_body: &str,
    ) -> Result<Value, EvalError> {
        self.input.render(&Renderer::new(scope, secrets, default_body))
    }
}

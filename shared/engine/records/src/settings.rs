//! The record of the stack's vars, secrets and plan.
//!
//! It names the present version of each secret, so a value is fetched once for each change and a
//! rotation still takes effect within a second.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tripline_rules::USAGE_SHARDS;
use tripline_workflow::{Workflow, format_size, parse_max_payload};
use utoipa::ToSchema;

use crate::{Document, Error, File, Records, Result, keys};

/// No user's secret can start with a dash.
pub const WEBHOOK_SECRET: &str = "-notification-webhook";
/// Signs the addresses of links. It is made when a workflow first needs it.
pub const LINK_SECRET: &str = "-links";

#[derive(Default, Serialize, Deserialize)]
pub struct StackSettings {
    pub plan: PlanView,
    /// As JSON text.
    pub vars: BTreeMap<String, String>,
    /// When each var last got another value.
    #[serde(default)]
    pub vars_changed: BTreeMap<String, Timestamp>,
    /// When each secret was last set.
    pub secrets: BTreeMap<String, Timestamp>,
    /// A secret with no version was set by release 0.1.0, and is stored under its own name.
    #[serde(default)]
    pub secret_versions: BTreeMap<String, String>,
}

impl Document for StackSettings {}

impl StackSettings {
    pub fn has_var(&self, name: &str) -> bool {
        self.vars.contains_key(name)
    }

    pub fn var_changed_at(&self, name: &str) -> Option<Timestamp> {
        self.vars_changed.get(name).copied()
    }

    pub fn vars_changed_at(&self) -> Timestamp {
        self.vars_changed.values().copied().max().unwrap_or_default()
    }

    pub fn has_secret(&self, name: &str) -> bool {
        self.secrets.contains_key(name)
    }

    /// The name in the secret store of a secret's present value, and when that was written.
    pub fn place_of(&self, secret: &str) -> Option<(String, Timestamp)> {
        let version = self.secret_versions.get(secret);
        let place =
            version.map_or_else(|| secret.to_owned(), |version| secret_place(secret, version));
        Some((place, *self.secrets.get(secret)?))
    }

    pub fn has_webhook(&self) -> bool {
        self.has_secret(WEBHOOK_SECRET)
    }

    /// The `vars` variable of a workflow.
    pub fn vars_of(&self, workflow: &Workflow) -> Result<Value> {
        let set = self
            .vars
            .iter()
            .filter(|(name, _)| workflow.reads_any_var || workflow.vars.contains(*name));
        set.map(|(name, json)| Ok((name.clone(), serde_json::from_str::<Value>(json)?))).collect()
    }
}

/// The name is cut so that the whole stays within the secret store's limit.
pub fn secret_place(secret: &str, version: &str) -> String {
    format!("-secret-{secret:.100}-{version}")
}

/// Null means no limit.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PlanView {
    pub runs_per_month: Option<u64>,
    pub subscriptions: Option<u64>,
    /// The largest item that any trigger takes, such as `100KB`.
    #[schema(value_type = Option<String>)]
    pub max_payload: Option<PayloadLimit>,
}

/// In bytes. It is written as in a workflow file, and also read from a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "String")]
pub struct PayloadLimit(pub usize);

impl TryFrom<Value> for PayloadLimit {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        parse_max_payload(&value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            .map(Self)
    }
}

impl From<PayloadLimit> for String {
    fn from(limit: PayloadLimit) -> Self {
        format_size(limit.0)
    }
}

/// Where notifications are sent. It has no `Debug`, as it holds a secret.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NotificationWebhook {
    pub url: String,
    /// The key of the Standard Webhooks signature. It is never read back.
    pub secret: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Counter {
    count: u64,
}

impl Document for Counter {}

impl Records {
    pub async fn fresh_settings(&self) -> Result<StackSettings> {
        Ok(self.peek(&keys::settings()).await?.unwrap_or_default())
    }

    pub async fn vars_of(&self, file: &File) -> Result<Value> {
        if file.workflow.vars.is_empty() && !file.workflow.reads_any_var {
            return Ok(Value::Object(serde_json::Map::new()));
        }
        self.stack_settings().await?.vars_of(&file.workflow)
    }

    /// `None` if it is not set. One that cannot be read yet is an error, which passes.
    pub async fn secret(&self, name: &str) -> Result<Option<String>> {
        self.retrying(|| async {
            let Some((place, written_at)) = self.stack_settings().await?.place_of(name) else {
                return Ok(None);
            };
            let read = || self.internal_secret(&place);
            if let Some(value) = read().await? {
                return Ok(Some(value));
            }
            self.forget_stack_settings();
            if self.stack_settings().await?.place_of(name).is_none_or(|(now, _)| now != place) {
                return Err(Error::Contended);
            }
            // Boxed, so that the task of a call that finds its secret stays small.
            Box::pin(self.late_secret(written_at, read)).await
        })
        .await
    }

    pub async fn notification_webhook(&self) -> Result<Option<NotificationWebhook>> {
        let stored = self.secret(WEBHOOK_SECRET).await?;
        Ok(stored.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    pub async fn runs_used(&self, month: &str) -> Result<[u64; USAGE_SHARDS]> {
        let keys: [_; USAGE_SHARDS] = std::array::from_fn(|shard| keys::usage(month, shard));
        let counters = self.peek_many::<Counter>(&keys).await?;
        Ok(std::array::from_fn(|shard| counters[shard].as_ref().map_or(0, |counter| counter.count)))
    }
}

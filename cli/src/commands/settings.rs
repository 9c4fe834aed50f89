//! The commands for what belongs to the whole stack: secrets, vars, the plan and notifications.

use std::io::IsTerminal;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};
use tripline_engine::wire::{
    LimitView, NotificationView, PayloadLimit, PlanPreset, PlanView, SecretView, Usage, VarView,
};
use tripline_workflow::parse_max_payload;

use super::limits::{self, Users};
use super::{ListOr, delete};
use crate::client::Client;
use crate::output::{Format, count, fields, note, plain, time};
use crate::values::{Window, json_or_text, standard_input, word};

#[derive(Debug, clap::Subcommand)]
pub enum Secret {
    /// Set a secret. It is never read back
    Set {
        name: String,
        /// Left out or `-`, it is read from standard input and stays out of the shell's history
        value: Option<String>,
        #[command(flatten)]
        users: Users,
    },
    /// Say who may use a secret
    Limit(limits::Limit),
    /// List the names of secrets
    List(Window),
    /// Delete a secret
    Delete { name: String },
}

impl Secret {
    pub async fn execute(self, format: Format) -> Result<()> {
        let client = Client::connect()?;
        match self {
            Self::Set { name, value, users } => {
                let body = Map::from_iter([("value".to_owned(), secret_from(value)?.into())]);
                let answer: LimitView =
                    client.put(&["secrets", &name], &users.add_to(body)).await?;
                format.show(&answer, |_| format!("Set the secret {name}."))
            }
            Self::Limit(limit) => limit.execute(&client, "secrets", format).await,
            Self::List(window) => {
                let page = client.list(&["secrets"], &(), window.all()).await?;
                format.list(&page, "secrets", ["SECRET", "UPDATED", "FOR"], |it: &SecretView| {
                    [it.name.clone(), time(it.updated_at), limits::in_words(&it.limited_to)]
                })
            }
            Self::Delete { name } => delete(&client, "secret", &name, format).await,
        }
    }
}

/// The line end that `echo` or an editor adds is no part of a secret.
pub(super) fn without_line_end(text: &str) -> &str {
    text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text)
}

pub(super) fn secret_from(argument: Option<String>) -> Result<String> {
    if let Some(value) = argument.filter(|value| value != "-") {
        return Ok(value);
    }
    if std::io::stdin().is_terminal() {
        note("Type the secret, then Enter and Ctrl-D.");
    }
    let text = standard_input()?;
    let value = without_line_end(&text);
    ensure!(!value.is_empty(), "standard input is empty; give the secret there or as an argument");
    Ok(value.to_owned())
}

#[derive(Debug, clap::Subcommand)]
pub enum Var {
    /// Set a var
    Set {
        name: String,
        /// JSON if it reads as JSON, else text
        #[arg(allow_negative_numbers = true)]
        value: String,
    },
    /// List vars and their values
    List(Window),
    /// Delete a var
    Delete { name: String },
}

impl Var {
    pub async fn execute(self, format: Format) -> Result<()> {
        let client = Client::connect()?;
        match self {
            Self::Set { name, value } => {
                let body = json!({"value": json_or_text(&value)});
                let var: VarView = client.put(&["vars", &name], &body).await?;
                format.show(&var, |var| format!("Set the var {} to {}.", var.name, var.value))
            }
            Self::List(window) => {
                let page = client.list(&["vars"], &(), window.all()).await?;
                format.list(&page, "vars", ["VAR", "VALUE"], |var: &VarView| {
                    [var.name.clone(), var.value.to_string()]
                })
            }
            Self::Delete { name } => delete(&client, "var", &name, format).await,
        }
    }
}

#[derive(Debug, clap::Subcommand)]
pub enum Plan {
    /// Change limits, and keep the others
    #[command(group(clap::ArgGroup::new("change").required(true).multiple(true)))]
    Set {
        /// `free` caps subscriptions at 2, and `pro` at 25. Both cap payloads at 100KB
        #[arg(long, value_parser = word::<PlanPreset>, group = "change")]
        preset: Option<PlanPreset>,
        /// The most runs in a UTC month, or `unlimited`
        #[arg(long, value_name = "N", value_parser = limit, group = "change")]
        runs_per_month: Option<Limit>,
        /// The most subscriptions to apps, or `unlimited`
        #[arg(long, value_name = "N", value_parser = limit, group = "change")]
        #[arg(conflicts_with = "preset")]
        subscriptions: Option<Limit>,
        /// The largest item that any trigger takes, such as 100KB, or `unlimited`
        #[arg(long, value_name = "SIZE", value_parser = size_limit, group = "change")]
        max_payload: Option<Limit<PayloadLimit>>,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Limit<T = u64>(Option<T>);

fn size_limit(text: &str) -> Result<Limit<PayloadLimit>, String> {
    match text {
        "unlimited" => Ok(Limit(None)),
        _ => parse_max_payload(text).map(|bytes| Limit(Some(PayloadLimit(bytes)))),
    }
}

fn limit(text: &str) -> Result<Limit, &'static str> {
    match text {
        "unlimited" => Ok(Limit(None)),
        _ => text.parse().map(|n| Limit(Some(n))).map_err(|_| "write a number, or `unlimited`"),
    }
}

pub async fn plan(command: Option<Plan>, format: Format) -> Result<()> {
    let client = Client::connect()?;
    let mut plan: PlanView = client.get(&["plan"]).await?;
    if let Some(Plan::Set { preset, runs_per_month, subscriptions, max_payload }) = command {
        let max_payload = max_payload.or(preset.map(|it| Limit(Some(it.max_payload()))));
        let subscriptions = subscriptions.or(preset.map(|it| Limit(Some(it.subscriptions()))));
        let changed = PlanView {
            runs_per_month: runs_per_month.map_or(plan.runs_per_month, |limit| limit.0),
            subscriptions: subscriptions.map_or(plan.subscriptions, |limit| limit.0),
            max_payload: max_payload.map_or(plan.max_payload, |limit| limit.0),
        };
        plan = client.put(&["plan"], &changed).await?;
    }
    let [runs, subscriptions] = [plan.runs_per_month, plan.subscriptions]
        .map(|limit| limit.map_or("unlimited".into(), |most| most.to_string()));
    let payload = plan.max_payload.map_or("unlimited".into(), String::from);
    let rows =
        [("Runs per month", runs), ("Subscriptions", subscriptions), ("Max payload", payload)];
    format.show(&plan, |_| fields(&rows))
}

pub async fn usage(format: Format) -> Result<()> {
    let usage: Usage = Client::connect()?.get(&["usage"]).await?;
    let against = |used: u64, limit: Option<u64>, noun| match limit {
        Some(limit) => format!("{used} of {}", count(limit, noun)),
        None => format!("{}, with no limit", count(used, noun)),
    };
    format.show(&usage, |usage| {
        let runs = against(usage.runs, usage.runs_per_month, "run");
        let subscriptions = against(usage.subscriptions, usage.subscriptions_cap, "subscription");
        format!("{}: {runs}\nIn use: {subscriptions}", usage.month)
    })
}

#[derive(Debug, clap::Subcommand)]
pub enum Notifications {
    /// Send notifications to a URL, signed as Standard Webhooks
    Webhook {
        #[arg(required_unless_present = "remove")]
        url: Option<String>,
        /// The signing secret. Left out, it is read from standard input
        #[arg(long, allow_hyphen_values = true)]
        secret: Option<String>,
        /// Stop sending them
        #[arg(long, conflicts_with_all = ["url", "secret"])]
        remove: bool,
    },
}

impl ListOr<Notifications> {
    pub async fn execute(self, format: Format) -> Result<()> {
        let client = Client::connect()?;
        let Some(Notifications::Webhook { url, secret, .. }) = self.change else {
            let page = client.list(&["notifications"], &(), self.window.recent()).await?;
            let heads = ["AT", "KIND", "WORKFLOW", "MESSAGE"];
            return format.list(&page, "notifications", heads, |it: &NotificationView| {
                [time(it.at), it.kind.clone(), plain(&it.workflow), it.message.clone()]
            });
        };
        let path = ["notifications", "webhook"];
        let Some(url) = url else {
            client.delete(&path).await?;
            return format
                .show(&json!({"url": null}), |_| "Notifications go to no webhook.".into());
        };
        let body = json!({"url": url, "secret": secret_from(secret)?});
        let answer: Value = client.put(&path, &body).await?;
        format.show(&answer, |_| "Notifications now go to the webhook.".into())
    }
}

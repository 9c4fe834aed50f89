//! The commands that set, show, test and authorise connections.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use tripline_engine::wire::{Authorization, CheckStatus, Checked, ConnectionView};

use super::delete;
use super::limits::{self, Users};
use super::settings::{secret_from, without_line_end};
use crate::client::Client;
use crate::output::{Format, fields, note, one_line, plain, time};
use crate::values::{Window, file_text};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Make or replace a connection. A credential that you leave out stays, unless the address changes
    Set {
        name: String,
        /// What it connects to, such as http, postgres, mysql, sqlserver or imap
        #[arg(long)]
        app: String,
        /// A field. FIELD=- reads it from standard input and FIELD=@FILE from a file, which keeps
        /// it out of the shell's history. Any app takes rate=10/1s and concurrency=5
        #[arg(value_name = "FIELD=VALUE")]
        fields: Vec<String>,
        /// Remove a credential, such as token
        #[arg(long, value_name = "FIELD")]
        unset: Vec<String>,
        #[command(flatten)]
        users: Users,
    },
    /// Say who may use a connection
    Limit(limits::Limit),
    /// List connections
    List(Window),
    /// Show a connection, without its credentials
    Show { name: String },
    /// Sign in, changing nothing
    Test { name: String },
    /// Print the page on which you let the connection into your account
    Authorize { name: String },
    /// Delete a connection, which stops its triggers
    Delete { name: String },
}

impl Command {
    pub async fn execute(self, format: Format) -> Result<()> {
        let client = Client::connect()?;
        match self {
            Self::Set { name, app, fields, unset, users } => {
                let body = users.add_to(body(app, &fields, unset)?);
                let set = client.put(&["connections", &name], &body).await?;
                format.show(&set, |set| format!("Set the connection {name}.\n{}", record(set)))
            }
            Self::Limit(limit) => limit.execute(&client, "connections", format).await,
            Self::List(window) => {
                let page = client.list(&["connections"], &(), window.all()).await?;
                let heads = ["CONNECTION", "APP", "STATE", "ADDRESS", "PROBLEM"];
                format.list(&page, "connections", heads, |it: &ConnectionView| {
                    let ConnectionView { name, app, state, address, problem, .. } = it;
                    [name.clone(), app.clone(), plain(state), address.clone(), plain(problem)]
                })
            }
            Self::Show { name } => format.show(&client.get(&["connections", &name]).await?, record),
            Self::Test { name } => {
                show_checked(&client.act(&["connections", &name, "test"]).await?, format)
            }
            Self::Authorize { name } => {
                let page: Authorization = client.act(&["connections", &name, "authorize"]).await?;
                note(&format!(
                    "Open this page before {}. The app must allow redirects to {}",
                    time(page.expires_at),
                    page.redirect_uri
                ));
                format.show(&page, |page| page.url.clone())
            }
            Self::Delete { name } => delete(&client, "connection", &name, format).await,
        }
    }
}

/// A test or a check that failed is the command's failure.
pub(super) fn show_checked(checked: &Checked, format: Format) -> Result<()> {
    let (has_failed, message) = (checked.status == CheckStatus::Failed, one_line(&checked.message));
    if format.json || !has_failed {
        format.show(checked, |_| message.clone())?;
    }
    ensure!(!has_failed, message);
    Ok(())
}

/// No error quotes a value, which may be a credential.
fn body(app: String, arguments: &[String], unset: Vec<String>) -> Result<Map<String, Value>> {
    let mut body = Map::from_iter([("app".to_owned(), app.into())]);
    let from_input = arguments.iter().filter_map(|it| it.split_once('=')).filter(|it| it.1 == "-");
    ensure!(from_input.count() <= 1, "only one field can come from standard input; use @FILE");
    for (position, argument) in (1..).zip(arguments) {
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_lowercase() || c == '_');
        let Some((name, value)) = argument.split_once('=').filter(|(name, _)| is_name(name)) else {
            bail!("write field {position} as FIELD=VALUE, such as base_url=https://example.com");
        };
        let value = match value.strip_prefix('@') {
            _ if value == "-" => secret_from(None)?,
            Some(path) => {
                let unread = || format!("could not read the file for `{name}`");
                without_line_end(&file_text(path).with_context(unread)?).to_owned()
            }
            None => value.to_owned(),
        };
        ensure!(body.insert(name.to_owned(), value.into()).is_none(), "`{name}` is given twice");
    }
    for name in unset {
        let was_given = body.insert(name, Value::Null).is_some_and(|value| !value.is_null());
        ensure!(!was_given, "a field cannot be both given and unset");
    }
    Ok(body)
}

fn record(connection: &ConnectionView) -> String {
    let credentials = connection.credentials.join(", ");
    let mut rows = vec![
        ("Connection", connection.name.clone()),
        ("App", connection.app.clone()),
        ("State", plain(&connection.state)),
        ("Problem", plain(&connection.problem)),
        ("Credentials", if credentials.is_empty() { "none".to_owned() } else { credentials }),
        ("Rate", plain(&connection.rate)),
        ("Concurrency", plain(&connection.concurrency)),
        ("Held since", time(connection.held_since)),
        ("Release rate", plain(&connection.release_rate)),
        ("For", limits::in_words(&connection.limited_to)),
        ("Updated", time(connection.updated_at)),
    ];
    rows.extend(connection.settings.iter().map(|(name, value)| {
        let shown = match value.as_str().filter(|_| name == "ca") {
            Some(pem) => format!("certificates: {}", pem.matches("-----BEGIN").count()),
            None => plain(value),
        };
        (name.as_str(), shown)
    }));
    fields(&rows)
}

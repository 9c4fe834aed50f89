//! OAuth with a provider that the connection's own fields describe, as for `http` and `imap`.

use std::collections::HashSet;
use std::time::Instant;

use async_trait::async_trait;
use parking_lot::Mutex;
use tripline_outbound::Client;
use tripline_ports::{Connection, Consent, Failure, Grant, OAuth, Tokens};

use super::{Style, TIME_LIMIT, TokenRequest, consent_url, json};
use crate::common::fields::{Fields, required, stored};

const SETTINGS: [&str; 3] = ["client_id", "scope", "audience"];
const CREDENTIALS: [&str; 2] = ["client_secret", "refresh_token"];

/// Moves the OAuth fields into `connection`, adding the token URL to its address.
/// `false` means that none was given.
pub fn accept(fields: &Fields, connection: &mut Connection) -> Result<bool, String> {
    let Some(token_url) = fields.http_url("token_url")? else {
        let mut others = SETTINGS.iter().chain(&CREDENTIALS).chain(&["authorize_url"]);
        let stray = others.find(|name| fields.has(name));
        return stray.map_or(Ok(false), |name| Err(format!("`{name}` needs a `token_url`")));
    };
    if !fields.has("client_id") {
        return Err("`token_url` needs a `client_id`".into());
    }
    connection.address = format!("{} {token_url}", connection.address);
    connection.settings.insert("token_url".into(), token_url.as_str().into());
    if let Some(page) = fields.http_url("authorize_url")? {
        connection.settings.insert("authorize_url".into(), page.as_str().into());
    }
    fields.copy(&SETTINGS, &mut connection.settings)?;
    fields.copy(&CREDENTIALS, &mut connection.credentials)?;
    Ok(true)
}

pub fn is_used_by(connection: &Connection) -> bool {
    connection.settings.contains_key("token_url")
}

/// The connection's token, whether a person gave it or the engine got it.
pub fn bearer(connection: &Connection) -> Result<Option<&str>, Failure> {
    match stored(connection, "token") {
        None if is_used_by(connection) => Err(Failure::signed_out(
            "the connection has no token; authorise it, or set it with a `client_secret` or a \
             `refresh_token`",
        )),
        token => Ok(token),
    }
}

pub struct Custom {
    client: Client,
    /// The token URLs that have turned out to want the client's secret in the form.
    in_form: Mutex<HashSet<String>>,
}

impl Custom {
    pub fn new(client: Client) -> Self {
        Self { client, in_form: Mutex::default() }
    }

    /// What [`ConnectionApp::oauth`](tripline_ports::ConnectionApp::oauth) answers.
    pub fn of(&self, connection: &Connection) -> Option<&dyn OAuth> {
        is_used_by(connection).then_some(self)
    }
}

fn scopes(connection: &Connection) -> Vec<(&str, &str)> {
    let given = |name| Some((name, stored(connection, name)?));
    ["scope", "audience"].into_iter().filter_map(given).collect()
}

#[async_trait]
impl OAuth for Custom {
    fn acts_for_itself(&self, connection: &Connection) -> bool {
        let has = |name| stored(connection, name).is_some();
        has("client_secret") && !has("authorize_url") && !has("refresh_token")
    }

    fn consent_url(&self, connection: &Connection, consent: Consent<'_>) -> Result<String, String> {
        let page = stored(connection, "authorize_url")
            .ok_or("to be authorised in a browser, the connection needs an `authorize_url`")?;
        consent_url(page, connection, consent, true, &scopes(connection))
    }

    async fn exchange(&self, connection: &Connection, grant: Grant<'_>) -> Result<Tokens, Failure> {
        let (url, started) = (required(connection, "token_url")?, Instant::now());
        // A code already stands for the scope that was agreed to.
        let parameters =
            if matches!(grant, Grant::Code { .. }) { vec![] } else { scopes(connection) };
        let is_in_form = self.in_form.lock().contains(url);
        let [usual, other] = [is_in_form, !is_in_form].map(|is_in_form| TokenRequest {
            connection,
            grant,
            url,
            style: if is_in_form { Style::Form } else { Style::Basic },
            has_pkce: true,
            parameters: &parameters,
            settings: &[],
            transient: &[],
            unavailable: &[],
        });
        let response = usual.send(&self.client, TIME_LIMIT).await?;
        // Servers do not say which way they want the secret, nor agree on how to refuse the other.
        let may_want_the_other = matches!(response.status.as_u16(), 400..=403 | 422)
            && json(&response)["error"] != "invalid_grant"
            && stored(connection, "client_secret").is_some();
        if !may_want_the_other {
            return usual.read(response);
        }
        let left = TIME_LIMIT.saturating_sub(started.elapsed());
        let tokens = other.read(other.send(&self.client, left).await?)?;
        if is_in_form {
            self.in_form.lock().remove(url);
        } else {
            self.in_form.lock().insert(url.to_owned());
        }
        Ok(tokens)
    }
}

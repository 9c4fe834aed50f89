//! The `http` connection: a base URL, and at most one way to sign in there.

use async_trait::async_trait;
use http::Method;
use jiff::Timestamp;
use serde_json::{Map, Value};
use tripline_outbound::{Client, Request};
use tripline_ports::{Connection, ConnectionApp, Failure, OAuth, permanent};
use url::Url;

use super::{answer, caller, request};
use crate::common::fields::{Fields, required, stored};
use crate::common::mask::SHORTEST_CREDENTIAL;
use crate::common::{TEST_TIMEOUT, oauth, unanswered};

const NAME: &str = "http";

/// Many APIs take their key as the user name, beside no password, a token one such as `X`, or one
/// of these.
const PLACEHOLDERS: [&str; 3] = ["api_key", "api_token", "x-oauth-basic"];

pub struct HttpApp {
    client: Client,
    oauth: oauth::Custom,
}

impl HttpApp {
    pub fn new(client: Client) -> Self {
        Self { client: client.clone(), oauth: oauth::Custom::new(client) }
    }
}

#[async_trait]
impl ConnectionApp for HttpApp {
    fn name(&self) -> &'static str {
        NAME
    }

    fn accept(&self, fields: Map<String, Value>) -> Result<Connection, String> {
        let fields = Fields::new(fields, &super::DESCRIPTION.connections[0])?;
        let base = fields.http_url("base_url")?;
        let base = base.ok_or("`base_url` is needed, such as https://api.example.com/v1")?;
        if base.query().is_some() {
            return Err("`base_url` must have no query; put that in the request".into());
        }
        let address = base.as_str().trim_end_matches('/').to_owned();
        let mut connection = Connection { app: NAME.into(), address, ..Connection::default() };
        connection.settings.insert("base_url".into(), base.as_str().into());

        fields.copy(&["token"], &mut connection.credentials)?;
        let by_password = accept_basic(&fields, &mut connection)?;
        let by_oauth = oauth::accept(&fields, &mut connection)?;
        if [fields.has("token"), by_password, by_oauth].into_iter().filter(|way| *way).count() > 1 {
            return Err("give one way to sign in: `token`, `username` or `token_url`".into());
        }
        self.set_apart(&mut connection);
        Ok(connection)
    }

    async fn test(&self, connection: &Connection) -> Result<String, Failure> {
        let request =
            Request::new(Method::GET, locate(connection, "")?.as_str()).map_err(unanswered)?;
        let mut request = Request { confidential: true, timeout: TEST_TIMEOUT, ..request };
        request::set(&mut request.headers, "user-agent", request::AGENT)?;
        let now = Timestamp::now();
        let response = caller::send(&self.client, &mut request, Some(connection), now).await?;
        let status = response.status;
        // Many APIs serve nothing at their base URL, so 404 and the like are no fault.
        if matches!(status.as_u16(), 401 | 403 | 500..=599) {
            return Err(answer::refusal(&response, now));
        }
        Ok(format!("{} answered {status}", response.host))
    }

    fn oauth(&self, connection: &Connection) -> Option<&dyn OAuth> {
        self.oauth.of(connection)
    }

    fn set_apart(&self, connection: &mut Connection) {
        let password = stored(connection, "password").unwrap_or_default();
        let is_key = password.len() < SHORTEST_CREDENTIAL || PLACEHOLDERS.contains(&password);
        if is_key && let Some(key) = connection.settings.shift_remove("username") {
            connection.credentials.shift_insert(0, "username".into(), key);
        }
    }
}

fn accept_basic(fields: &Fields, connection: &mut Connection) -> Result<bool, String> {
    let (username, password) = (fields.line("username")?, fields.line("password")?);
    let Some(username) = username else {
        return password.map_or(Ok(false), |_| Err("`password` needs a `username`".into()));
    };
    if username.contains(':') {
        return Err("`username` cannot hold a colon in Basic authentication".into());
    }
    fields.copy(&["username"], &mut connection.settings)?;
    if password != Some("") {
        fields.copy(&["password"], &mut connection.credentials)?;
    }
    Ok(true)
}

/// Puts a relative `url` under the base URL. An absolute one must be of the same origin.
pub(super) fn locate(connection: &Connection, url: &str) -> Result<Url, Failure> {
    if connection.app != NAME {
        let app = &connection.app;
        return Err(permanent(format!(
            "a request needs an http connection, and this one is {app}"
        )));
    }
    let invalid = |error| permanent(format!("the URL is not valid: {error}"));
    let base = Url::parse(required(connection, "base_url")?).map_err(invalid)?;
    let located = match Url::parse(url) {
        Ok(absolute) if absolute.has_host() => Ok(absolute),
        Err(error) if error != url::ParseError::RelativeUrlWithoutBase => Err(error),
        _ if url.is_empty() || url.starts_with('?') => base.join(url),
        _ => {
            let folder = base.as_str().trim_end_matches('/');
            Url::parse(&format!("{folder}/{}", url.trim_start_matches('/')))
        }
    };
    let located = located.map_err(invalid)?;
    if located.origin() != base.origin() {
        let [ours, theirs] = [base, located].map(|url| url.origin().ascii_serialization());
        return Err(permanent(format!(
            "the connection is for {ours}, and {theirs} is another origin; write a relative URL"
        )));
    }
    Ok(located)
}

//! The `imap` connection: where a mailbox is, and how to sign in to it.
//!
//! Invariant: no password reaches the address, the settings or a message.

use async_trait::async_trait;
use serde_json::{Map, Value};
use tripline_outbound::{Client, Guard, tls_config};
use tripline_ports::{Connection, ConnectionApp, Failure, OAuth};
use url::Url;

use crate::common::fields::{Fields, take_flag};
use crate::common::{TEST_TIMEOUT, oauth};
use crate::mail::folder::{Access, Folder};
use crate::mail::sign_in;

pub(crate) const NAME: &str = "imap";

const URL_FORM: &str = "`url` must look like imaps://user:password@host:993, with nothing after \
                        the port; give a password that holds / ? # or % as `password`";

pub struct ImapApp {
    guard: Guard,
    oauth: oauth::Custom,
}

impl ImapApp {
    pub fn new(guard: Guard) -> Self {
        Self { oauth: oauth::Custom::new(Client::new(guard.clone())), guard }
    }
}

#[async_trait]
impl ConnectionApp for ImapApp {
    fn name(&self) -> &'static str {
        NAME
    }

    fn accept(&self, mut fields: Map<String, Value>) -> Result<Connection, String> {
        let allows_plain = take_flag(&mut fields, "tls")? == Some(false);
        let fields = Fields::new(fields, &super::DESCRIPTION.connections[0])?;
        let url = server_url(fields.line("url")?.ok_or(URL_FORM)?)?;
        let username = fields.sign_in_part("username", url.username(), URL_FORM)?;
        let username = username.ok_or("a user is needed, in `url` or as `username`")?;
        let password =
            fields.sign_in_part("password", url.password().unwrap_or_default(), URL_FORM)?;

        let server = format!("{}://{}:{}", url.scheme(), host(&url), port(&url));
        let address = server.replacen("://", &format!("://{username}@"), 1);
        let mut connection = Connection { app: NAME.into(), address, ..Connection::default() };
        connection.settings.insert("url".into(), server.into());
        connection.settings.insert("username".into(), username.into());
        if allows_plain {
            if url.scheme() == "imaps" {
                return Err("imaps:// always uses TLS; write imap:// with `tls: false`".into());
            }
            // So that a password that was kept for TLS is not sent without it.
            connection.address += "?tls=false";
            connection.settings.insert("tls".into(), false.into());
        }
        if let Some(ca) = fields.text("ca") {
            tls_config(Some(ca)).map_err(|error| error.to_string())?;
            connection.settings.insert("ca".into(), ca.into());
        }

        let by_oauth = oauth::accept(&fields, &mut connection)?;
        let ways = [password.is_some(), fields.has("token"), by_oauth];
        if ways.into_iter().filter(|way| *way).count() > 1 {
            return Err("give one way to sign in: a password, `token` or `token_url`".into());
        }
        fields.copy(&["token"], &mut connection.credentials)?;
        if let Some(password) = password {
            connection.credentials.insert("password".into(), password.into());
        }
        Ok(connection)
    }

    async fn test(&self, connection: &Connection) -> Result<String, Failure> {
        let visit = sign_in::visit(&self.guard, connection, TEST_TIMEOUT, async |session| {
            let unread = Folder::open(session, "INBOX", Access::Read).await?.unread(1).await?.len();
            Ok(format!("signed in to {}; INBOX has {unread} unread", session.host()))
        });
        visit.await
    }

    fn oauth(&self, connection: &Connection) -> Option<&dyn OAuth> {
        self.oauth.of(connection)
    }
}

pub(crate) fn server_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).map_err(|_| URL_FORM)?;
    let is_bare = matches!(url.path(), "" | "/") && url.query().or(url.fragment()).is_none();
    let is_valid = matches!(url.scheme(), "imap" | "imaps") && !host(&url).is_empty() && is_bare;
    if is_valid { Ok(url) } else { Err(URL_FORM) }
}

pub(crate) fn host(url: &Url) -> String {
    url.host_str().unwrap_or_default().to_ascii_lowercase()
}

pub(crate) fn port(url: &Url) -> u16 {
    url.port().unwrap_or(if url.scheme() == "imaps" { 993 } else { 143 })
}

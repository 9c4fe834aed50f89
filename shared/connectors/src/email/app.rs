//! The `smtp` connection: where mail is handed over, as whom, and how to sign in there.
//!
//! Invariant: no password reaches the address, the settings or a message.

use async_trait::async_trait;
use lettre::message::Mailbox;
use serde_json::{Map, Value};
use tripline_outbound::{Guard, tls_config};
use tripline_ports::{Connection, ConnectionApp, Failure};
use url::Url;

use super::session;
use crate::common::TEST_TIMEOUT;
use crate::common::fields::{Fields, take_flag};

const URL_FORM: &str = "`url` must look like smtp://user:password@host:587 or smtps://host:465, with \
                        nothing after the port; give a password that holds / ? # or % as `password`";

pub(super) struct SmtpApp(pub Guard);

pub(super) struct Server {
    pub host: String,
    pub port: u16,
    /// It speaks TLS from the start.
    pub is_secure: bool,
}

impl Server {
    pub fn parse(text: &str) -> Result<(Self, Url), &'static str> {
        let url = Url::parse(text).map_err(|_| URL_FORM)?;
        let is_bare = matches!(url.path(), "" | "/") && url.query().or(url.fragment()).is_none();
        let host = url.host_str().filter(|_| is_bare && matches!(url.scheme(), "smtp" | "smtps"));
        let (host, is_secure) =
            (host.ok_or(URL_FORM)?.to_ascii_lowercase(), url.scheme() == "smtps");
        Ok((
            Self { host, port: url.port().unwrap_or(if is_secure { 465 } else { 587 }), is_secure },
            url,
        ))
    }
}

#[async_trait]
impl ConnectionApp for SmtpApp {
    fn name(&self) -> &'static str {
        "smtp"
    }

    fn accept(&self, mut fields: Map<String, Value>) -> Result<Connection, String> {
        let allows_plain = take_flag(&mut fields, "tls")? == Some(false);
        let fields = Fields::new(fields, &super::DESCRIPTION.connections[0])?;
        let (server, url) = Server::parse(fields.line("url")?.ok_or(URL_FORM)?)?;
        let username = fields.sign_in_part("username", url.username(), URL_FORM)?;
        let password =
            fields.sign_in_part("password", url.password().unwrap_or_default(), URL_FORM)?;
        if password.is_some() && username.is_none() {
            return Err("a password needs a user, in `url` or as `username`".into());
        }
        if allows_plain && server.is_secure {
            return Err("smtps:// always uses TLS; write smtp:// with `tls: false`".into());
        }
        let from =
            fields.line("from")?.or(username.as_deref()).filter(|it| it.parse::<Mailbox>().is_ok());
        let from = from.ok_or("`from` must be the sender, such as Shop <shop@example.com>")?;

        let bare = format!("{}://{}:{}", url.scheme(), server.host, server.port);
        let user = username.as_ref().map(|name| format!("{name}@")).unwrap_or_default();
        // So that a password that was kept for TLS is not sent without it.
        let address = bare.replacen("://", &format!("://{user}"), 1)
            + if allows_plain { "?tls=false" } else { "" };
        let mut connection =
            Connection { app: self.name().into(), address, ..Connection::default() };
        let settings = &mut connection.settings;
        settings.extend([("url".into(), bare.into()), ("from".into(), from.into())]);
        settings.extend(username.clone().map(|name| ("username".into(), name.into())));
        settings.extend(allows_plain.then(|| ("tls".into(), false.into())));
        if let Some(ca) = fields.text("ca") {
            tls_config(Some(ca)).map_err(|error| error.to_string())?;
            settings.insert("ca".into(), ca.into());
        }
        connection.credentials.extend(password.map(|it| ("password".into(), it.into())));
        Ok(connection)
    }

    async fn test(&self, connection: &Connection) -> Result<String, Failure> {
        session::hand_over(&self.0, connection, TEST_TIMEOUT, None).await?;
        let how =
            if connection.settings.contains_key("username") { "signed in to" } else { "reached" };
        Ok(format!("{how} {}", connection.address))
    }
}

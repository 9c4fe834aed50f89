//! The `postgres`, `mysql` and `sqlserver` connections.
//!
//! Invariant: no password reaches the address, the settings or a message.

use std::time::Duration;

use async_trait::async_trait;
use jiff::tz::TimeZone;
use serde_json::{Map, Value};
use tripline_outbound::{Guard, tls_config};
use tripline_ports::{Connection, ConnectionApp, Failure, permanent};

use crate::common::TEST_TIMEOUT;
use crate::common::fields::{Fields, required, stored, take_flag};
use crate::sql::address::Address;
use crate::sql::dialect::{Dialect, Statement};
use crate::sql::driver::{Target, first_column, within};

pub struct SqlApp {
    dialect: Dialect,
    guard: Guard,
}

impl SqlApp {
    /// One for each kind of server.
    pub fn all(guard: &Guard) -> [Self; 3] {
        Dialect::ALL.map(|dialect| Self { dialect, guard: guard.clone() })
    }
}

#[async_trait]
impl ConnectionApp for SqlApp {
    fn name(&self) -> &'static str {
        self.dialect.app()
    }

    fn accept(&self, mut fields: Map<String, Value>) -> Result<Connection, String> {
        let is_writable = take_flag(&mut fields, "writable")? == Some(true);
        // The three kinds have the same fields.
        let fields = Fields::new(fields, &super::DESCRIPTION.connections[0])?;
        let url = fields.line("url")?.unwrap_or_default();
        let (mut address, password) = Address::parse(self.dialect, url, fields.has("ca"))?;
        address.user = fields.given_once("username", address.user)?;
        if address.user.is_empty() {
            return Err("a user is needed, in `url` or as `username`".into());
        }
        let password = fields.given_once("password", password)?;

        // The address holds the TLS mode, so a password that was kept for one is not sent by another.
        let mut connection =
            Connection { app: self.name().into(), address: address.url(), ..Connection::default() };
        connection.settings.insert("url".into(), address.url().into());
        if !password.is_empty() {
            connection.credentials.insert("password".into(), password.into());
        }
        if let Some(ca) = fields.text("ca") {
            tls_config(Some(ca)).map_err(|error| error.to_string())?;
            if !address.tls.verifies() {
                return Err("`url` says not to verify the server, so `ca` would not be used".into());
            }
            connection.settings.insert("ca".into(), ca.trim_start_matches('\u{feff}').into());
        }
        if let Some(name) = fields.line("timezone")? {
            let zone = time_zone(name)?;
            connection.settings.insert("timezone".into(), zone.iana_name().unwrap_or(name).into());
        }
        connection.settings.extend(is_writable.then(|| ("writable".into(), true.into())));
        Ok(connection)
    }

    async fn test(&self, connection: &Connection) -> Result<String, Failure> {
        let target = target(&self.guard, connection, TEST_TIMEOUT)?;
        let work = async {
            let mut session = target.open().await?;
            let version = Statement::scalar(self.dialect, self.dialect.version());
            let version = first_column(&mut *session, &version).await?.concat();
            session.close().await;
            let Address { host, user, .. } = &target.address;
            Ok(format!("signed in to {host} as {user}; {version}"))
        };
        within(&target, work).await
    }
}

/// Reads back what [`SqlApp::accept`] stored.
pub(crate) fn target<'a>(
    guard: &'a Guard,
    connection: &'a Connection,
    timeout: Duration,
) -> Result<Target<'a>, Failure> {
    let dialect = Dialect::ALL.into_iter().find(|dialect| dialect.app() == connection.app);
    let dialect = dialect.ok_or_else(|| {
        permanent(format!("the connection is for {}, which is not a database", connection.app))
    })?;
    let ca = stored(connection, "ca");
    let (address, _) =
        Address::parse(dialect, required(connection, "url")?, ca.is_some()).map_err(permanent)?;
    let zone = stored(connection, "timezone").map(time_zone).transpose().map_err(permanent)?;
    Ok(Target {
        guard,
        address,
        password: stored(connection, "password"),
        ca,
        zone,
        timeout,
        writes: false,
    })
}

fn time_zone(name: &str) -> Result<TimeZone, String> {
    TimeZone::get(name).map_err(|_| "`timezone` must be a name such as UTC or Europe/Oslo".into())
}

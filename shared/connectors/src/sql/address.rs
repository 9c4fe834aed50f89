//! Reads a database's URL, in the forms that its usual clients take.
//!
//! Invariant: no message quotes a part that could be a password, or a piece of a mistyped one.

use jiff::tz::TimeZone;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::sql::dialect::Dialect;

/// Options that tune other clients, and mean nothing here.
const IGNORED: &[&str] = &[
    "allowpublickeyretrieval",
    "applicationname",
    "appname",
    "autoreconnect",
    "cacheprepstmts",
    "channelbinding",
    "characterencoding",
    "charset",
    "connectionlimit",
    "connectiontimeout",
    "connecttimeout",
    "driver",
    "hostnameincertificate",
    "keepalives",
    "keepalivesidle",
    "logintimeout",
    "multipleactiveresultsets",
    "parsetime",
    "persistsecurityinfo",
    "pgbouncer",
    "pooltimeout",
    "preparethreshold",
    "readtimeout",
    "rewritebatchedinserts",
    "rewritebatchedstatements",
    "sockettimeout",
    "statementcachesize",
    "supa",
    "tcpkeepalive",
    "uselegacydatetimecode",
    "useserverprepstmts",
    "useunicode",
    "writetimeout",
    "zerodatetimebehavior",
];

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tls {
    Off,
    /// Unverified, and only if the server offers it.
    Preferred,
    Unverified,
    /// Signed by the connection's `ca`, for any host.
    SignedByCa,
    Verified,
}

impl Tls {
    pub fn verifies(self) -> bool {
        matches!(self, Self::SignedByCa | Self::Verified)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub dialect: Dialect,
    /// IPv6 is in brackets.
    pub host: String,
    pub port: u16,
    pub user: String,
    pub database: Option<String>,
    pub tls: Tls,
    /// JDBC's `serverTimezone`, in which the application that the URL came from writes its times.
    pub application_zone: Option<TimeZone>,
}

impl Address {
    /// Gives the password apart. `user` is empty if the URL has none.
    pub fn parse(dialect: Dialect, text: &str, has_ca: bool) -> Result<(Self, String), String> {
        let (schemes, port): (&[&str], _) = match dialect {
            Dialect::Postgres => (&["postgres", "postgresql"], 5432),
            Dialect::Mysql => (&["mysql", "mariadb"], 3306),
            Dialect::SqlServer => (&["sqlserver", "mssql"], 1433),
        };
        let form = format!(
            "`url` must look like {}://user:password@host:{port}/database; give a password that \
             holds / ? # ; or % as `password`",
            schemes[0]
        );
        let text = text.trim().trim_start_matches("jdbc:");
        let (text, properties) = match dialect {
            Dialect::SqlServer => text.split_once(';').unwrap_or((text, "")),
            Dialect::Postgres | Dialect::Mysql => (text, ""),
        };
        let url = Url::parse(text).map_err(|_| &form)?;
        let host = url.host_str().unwrap_or_default().to_ascii_lowercase();
        let scheme = url.scheme().split('+').next().unwrap_or_default();
        let path = url.path().trim_matches('/');
        let is_cut_in_password = path.contains(['/', '@']) || url.fragment().is_some();
        let is_one_host = !host.is_empty() && !host.contains(['%', ',']);
        if !schemes.contains(&scheme) || !is_one_host || is_cut_in_password {
            return Err(form);
        }
        let decode = |part: &str| {
            let part = percent_decode_str(part).decode_utf8().ok();
            part.filter(|part| !part.contains(char::is_control)).map(String::from).ok_or(&form)
        };
        let mut options = Options {
            user: decode(url.username())?,
            password: decode(url.password().unwrap_or_default())?,
            database: decode(path)?,
            ..Options::default()
        };
        for pair in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or(&form)?;
            options.set(&decode(name)?, decode(value)?, &form)?;
        }
        for (name, value) in split_properties(properties).ok_or(&form)? {
            options.set(name, value, &form)?;
        }
        let usual = match has_ca || dialect == Dialect::SqlServer {
            true => Tls::Verified,
            false => Tls::Preferred,
        };
        let tls = match (options.tls.unwrap_or(usual), options.verifies) {
            (Tls::Off, _) => Tls::Off,
            _ if options.is_strict => Tls::Verified,
            (_, Some(true)) => Tls::Verified,
            (Tls::SignedByCa | Tls::Verified, Some(false)) => Tls::Unverified,
            // A public authority signs for anyone, and SQL Server's driver always checks the host.
            (Tls::SignedByCa, _) if !has_ca || dialect == Dialect::SqlServer => Tls::Verified,
            (Tls::Preferred, _) if dialect == Dialect::SqlServer => Tls::Unverified,
            (tls, _) => tls,
        };
        let Options { user, password, database, application_zone, .. } = options;
        let database = Some(database).filter(|name| !name.is_empty());
        let port = url.port().unwrap_or(port);
        Ok((Self { dialect, host, port, user, database, tls, application_zone }, password))
    }

    /// One spelling, with no password, which [`Self::parse`] reads back.
    pub fn url(&self) -> String {
        let mode = match self.tls {
            Tls::Off => "disable",
            Tls::Preferred => "prefer",
            Tls::Unverified => "no-verify",
            Tls::SignedByCa => "verify-ca",
            Tls::Verified => "verify-full",
        };
        let user = utf8_percent_encode(&self.user, ESCAPED);
        let database = utf8_percent_encode(self.database.as_deref().unwrap_or_default(), ESCAPED);
        let (scheme, host, port) = (self.dialect.app(), &self.host, self.port);
        let url = format!("{scheme}://{user}@{host}:{port}/{database}?sslmode={mode}");
        match self.application_zone.as_ref().and_then(TimeZone::iana_name) {
            Some(zone) => format!("{url}&serverTimezone={zone}"),
            None => url,
        }
    }

    /// The name that the server's certificate must have.
    pub fn server_name(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }
}

#[derive(Default)]
struct Options {
    user: String,
    password: String,
    database: String,
    tls: Option<Tls>,
    verifies: Option<bool>,
    /// SQL Server's `encrypt=strict`, which verifies whatever the other options say.
    is_strict: bool,
    application_zone: Option<TimeZone>,
}

impl Options {
    fn set(&mut self, name: &str, value: String, form: &str) -> Result<(), String> {
        let plain = |text: &str| text.to_ascii_lowercase().replace(['-', '_', ' ', '+'], "");
        let flag = || match plain(&value).as_str() {
            "true" | "yes" | "1" | "strict" => Ok(true),
            "false" | "no" | "0" | "acceptinvalidcerts" => Ok(false),
            _ => Err(format!("`{name}` in `url` must be true or false")),
        };
        match plain(name).as_str() {
            "user" | "username" | "userid" => self.user = value,
            "password" => self.password = value,
            "database" | "databasename" | "dbname" => self.database = value,
            "requiressl" if !flag()? => {}
            "sslmode" | "ssl" | "tls" | "usessl" | "requiressl" | "encrypt" => {
                let tls = tls_mode(&plain(&value)).ok_or_else(|| {
                    format!("`{name}` in `url` must be disable, prefer, require or no-verify")
                })?;
                self.is_strict |= plain(&value) == "strict";
                self.tls = Some(match (self.tls.unwrap_or(tls), tls) {
                    // As in `useSSL=true&sslMode=VERIFY_CA`, where one only turns TLS on.
                    (Tls::Verified, Tls::SignedByCa) | (Tls::SignedByCa, Tls::Verified) => {
                        Tls::SignedByCa
                    }
                    (earlier, tls) if earlier == tls => tls,
                    _ => return Err("`url` has two TLS options that disagree; keep one".into()),
                });
            }
            "trustservercertificate" => self.verifies = Some(!flag()?),
            "verifyservercertificate" | "sslaccept" => self.verifies = Some(flag()?),
            "sslrootcert" if value == "system" => self.verifies = Some(true),
            "sslrootcert" | "sslca" => {
                return Err(format!("`{name}` names a file; give the certificate's text as `ca`"));
            }
            // JDBC also takes such words as SERVER and GMT+8, which name no zone.
            "servertimezone" | "connectiontimezone" => {
                self.application_zone = TimeZone::get(&value).ok();
            }
            // Neon's copy of the host's first label, for clients that do not send it in TLS.
            "options" if is_endpoint(&value) => {}
            known if IGNORED.contains(&known) => {}
            _ if name.contains('@') || value.contains('@') => return Err(form.into()),
            _ => return Err(format!("{name:?} in `url` is not supported; remove it")),
        }
        Ok(())
    }
}

fn is_endpoint(options: &str) -> bool {
    matches!(options.split_once('='), Some(("endpoint" | "project", id)) if !id.contains([' ', '+']))
}

fn tls_mode(word: &str) -> Option<Tls> {
    Some(match word {
        "disable" | "disabled" | "false" | "no" | "0" => Tls::Off,
        "allow" | "prefer" | "preferred" | "optional" => Tls::Preferred,
        "noverify" | "skipverify" => Tls::Unverified,
        "verifyca" => Tls::SignedByCa,
        "require" | "required" | "verifyfull" | "verifyidentity" | "true" | "yes" | "1"
        | "mandatory" | "strict" => Tls::Verified,
        _ => return None,
    })
}

/// JDBC's `name=value;name={va;lue}`, in which `}}` is a brace.
fn split_properties(mut rest: &str) -> Option<Vec<(&str, String)>> {
    let mut properties = Vec::new();
    loop {
        rest = rest.trim_start_matches([';', ' ']);
        if rest.is_empty() {
            return Some(properties);
        }
        let (name, after) = rest.split_once('=').filter(|(name, _)| !name.contains(';'))?;
        let value;
        (value, rest) = match after.strip_prefix('{') {
            Some(braced) => {
                let end = braced.replace("}}", "__").find('}')?;
                (braced[..end].replace("}}", "}"), &braced[end + 1..])
            }
            None => {
                let (value, rest) = after.split_once(';').unwrap_or((after, ""));
                (value.trim().into(), rest)
            }
        };
        properties.push((name.trim(), value));
    }
}

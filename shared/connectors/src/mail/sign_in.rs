//! Opens a signed-in session through the guard, and limits how long it lasts.
//!
//! Invariant: credentials go out without TLS only to loopback, or where the connection says so.

use std::sync::Arc;
use std::time::Duration;

use async_imap::imap_proto::{Capability, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::CertificateError;
use tokio_rustls::rustls::Error::InvalidCertificate;
use tokio_rustls::rustls::pki_types::ServerName;
use tripline_outbound::{Error, Guard, tls_config};
use tripline_ports::{Connection, Failure, Severity, permanent, transient};
use url::Url;

use crate::common::fields::{required, stored};
use crate::common::{oauth, unanswered};
use crate::mail::app::{self, NAME};
use crate::mail::session::{Session, Socket, Trouble, quoted};

/// Does `work` in a session of its own, whose socket is closed however that ends.
pub(crate) async fn visit<T>(
    guard: &Guard,
    connection: &Connection,
    timeout: Duration,
    work: impl AsyncFnOnce(&mut Session) -> Result<T, Failure>,
) -> Result<T, Failure> {
    if connection.app != NAME {
        let app = &connection.app;
        return Err(permanent(format!("mail needs an imap connection, and this one is {app}")));
    }
    let url = app::server_url(required(connection, "url")?).map_err(permanent)?;
    let visit = tokio::time::timeout(timeout, async {
        let mut session = sign_in(guard, connection, &url).await?;
        let outcome = work(&mut session).await?;
        session.close().await;
        Ok(outcome)
    });
    visit.await.map_err(|_| unanswered(Error::Timeout { host: app::host(&url), timeout }))?
}

async fn sign_in(guard: &Guard, connection: &Connection, url: &Url) -> Result<Session, Failure> {
    let user = required(connection, "username")?;
    let signed_in = if let Some(token) = oauth::bearer(connection)? {
        by_token(open(guard, connection, url).await?, user, token).await
    } else {
        let password = required(connection, "password")?;
        by_password(open(guard, connection, url).await?, user, password).await
    };
    signed_in.map_err(|trouble| {
        let failure = trouble.doing("the sign-in");
        let may_be_expired =
            oauth::is_used_by(connection) && failure.severity == Severity::Permanent;
        Failure { signed_out: may_be_expired, ..failure }
    })
}

/// A session that has been greeted, and is safe to sign in to.
async fn open(guard: &Guard, connection: &Connection, url: &Url) -> Result<Session, Failure> {
    let host = app::host(url);
    let socket = guard.connect(&host, app::port(url)).await.map_err(unanswered)?;
    if url.scheme() == "imaps" {
        let mut session = secure(Box::new(socket), &host, connection).await?;
        session.greeting().await?;
        return Ok(session);
    }
    let is_loopback =
        socket.tcp().peer_addr().is_ok_and(|peer| peer.ip().to_canonical().is_loopback());
    let mut session = Session::new(Box::new(socket), &host);
    session.greeting().await?;
    if offers_tls(&mut session).await? {
        session.run("STARTTLS", |_| {}).await.map_err(|trouble| trouble.doing("STARTTLS"))?;
        return secure(session.into_socket(), &host, connection).await;
    }
    check_plain(connection, &host, is_loopback)?;
    Ok(session)
}

pub(crate) fn check_plain(
    connection: &Connection,
    host: &str,
    is_loopback: bool,
) -> Result<(), Failure> {
    if is_loopback || connection.settings.get("tls").is_some_and(|tls| tls == false) {
        return Ok(());
    }
    Err(permanent(format!(
        "{host} does not offer STARTTLS; use imaps://, or set `tls: false` to sign in unencrypted"
    )))
}

async fn offers_tls(session: &mut Session) -> Result<bool, Failure> {
    let mut offered = false;
    let asking = session.run("CAPABILITY", |answer| {
        if let Response::Capabilities(capabilities) = answer {
            offered |= capabilities.iter().any(|capability| {
                matches!(capability, Capability::Atom(name) if name.eq_ignore_ascii_case("STARTTLS"))
            });
        }
    });
    asking.await.map_err(|trouble| trouble.doing("to list its capabilities"))?;
    Ok(offered)
}

async fn secure(
    socket: Box<dyn Socket>,
    host: &str,
    connection: &Connection,
) -> Result<Session, Failure> {
    let ca = stored(connection, "ca");
    let config = tls_config(ca).map_err(|e| permanent(e.to_string()))?;
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())
        .map_err(|_| permanent(format!("{host} is not a name that a certificate can have")))?;
    let socket = TlsConnector::from(Arc::new(config)).connect(name, socket).await;
    let socket = socket.map_err(|error| {
        let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
        let message = format!("TLS with {host} failed: {error}");
        match cause {
            Some(InvalidCertificate(fault)) => {
                permanent(format!("{message}{}", cure(fault, ca.is_some())))
            }
            Some(_) => permanent(format!("{message}; check that the port is the one for TLS")),
            None => transient(message),
        }
    })?;
    Ok(Session::new(Box::new(socket), host))
}

fn cure(fault: &CertificateError, has_ca: bool) -> &'static str {
    use CertificateError::*;
    match fault {
        NotValidForName | NotValidForNameContext { .. } => {
            "; write in `url` a name that the certificate has"
        }
        Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => "",
        _ if has_ca => "; `ca` holds neither the server's certificate nor its authority's",
        _ => "; for a private authority, give its certificate as `ca`",
    }
}

async fn by_password(mut session: Session, user: &str, password: &str) -> Result<Session, Trouble> {
    session.keep_secret(password);
    // Every server has LOGIN, but its strings are ASCII.
    if !(user.is_ascii() && password.is_ascii()) {
        return authenticate(session, "PLAIN", &format!("\0{user}\0{password}")).await;
    }
    session.run(&format!("LOGIN {} {}", quoted(user), quoted(password)), |_| {}).await?;
    Ok(session)
}

async fn by_token(mut session: Session, user: &str, token: &str) -> Result<Session, Trouble> {
    session.keep_secret(token);
    authenticate(session, "XOAUTH2", &format!("user={user}\x01auth=Bearer {token}\x01\x01")).await
}

async fn authenticate(mut session: Session, method: &str, proof: &str) -> Result<Session, Trouble> {
    let proof = BASE64_STANDARD.encode(proof);
    session.keep_secret(&proof);
    session.converse(&format!("AUTHENTICATE {method}"), &proof, |_| {}).await?;
    Ok(session)
}

//! One SMTP conversation, through the guard.
//!
//! Invariant: nothing goes out without TLS but to loopback, or where the connection says so.

use std::fmt::{self, Debug};
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use lettre::Message;
use lettre::transport::smtp::Error as SmtpError;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{
    AsyncSmtpConnection, AsyncTokioStream, Certificate, TlsParameters,
};
use lettre::transport::smtp::extension::ClientId;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::TlsConnector;
use tripline_outbound::{Error, Guard, ca_certificates, tls_config};
use tripline_ports::{Connection, Failure, permanent, transient, unavailable};

use super::app::Server;
use crate::common::fields::{required, stored};
use crate::common::unanswered;

/// Past this, a server that has taken the message is not waited for.
const FAREWELL: Duration = Duration::from_secs(1);

/// Signs in and, if there is a message, sends it.
pub(super) async fn hand_over(
    guard: &Guard,
    connection: &Connection,
    timeout: Duration,
    message: Option<&Message>,
) -> Result<(), Failure> {
    let (server, _) = Server::parse(required(connection, "url")?).map_err(permanent)?;
    let work = tokio::time::timeout(timeout, async {
        let mut session = sign_in(guard, connection, &server).await?;
        if let Some(message) = message {
            let sent = session.send(message.envelope(), &message.formatted()).await;
            sent.map_err(|error| failed(&error, "the message", transient))?;
        }
        Ok::<_, Failure>(session)
    });
    let timed_out = |_| unanswered(Error::Timeout { host: server.host.clone(), timeout });
    let _ = tokio::time::timeout(FAREWELL, work.await.map_err(timed_out)??.quit()).await;
    Ok(())
}

async fn sign_in(
    guard: &Guard,
    connection: &Connection,
    server: &Server,
) -> Result<AsyncSmtpConnection, Failure> {
    let socket = guard.connect(&server.host, server.port).await.map_err(unanswered)?;
    let peer = socket.tcp().peer_addr().map_err(|error| unavailable(error.to_string()))?;
    let (name, ca) = (server.host.trim_matches(['[', ']']).to_owned(), stored(connection, "ca"));
    let stream: Box<dyn AsyncTokioStream> = if server.is_secure {
        let config = tls_config(ca).map_err(|error| permanent(error.to_string()))?;
        let name =
            ServerName::try_from(name.clone()).map_err(|error| permanent(error.to_string()))?;
        let secured = TlsConnector::from(Arc::new(config)).connect(name, socket).await;
        Box::new(Stream(secured.map_err(|error| broken(&error.to_string(), unavailable))?, peer))
    } else {
        Box::new(Stream(socket, peer))
    };
    // Until the message is on its way, nothing can have been taken.
    let refused = |what| move |error| failed(&error, what, unavailable);
    let own_name = ClientId::default();
    let greeted = AsyncSmtpConnection::connect_with_transport(stream, &own_name).await;
    let mut session = greeted.map_err(refused("the connection"))?;
    let allows_plain = connection.settings.contains_key("tls");
    if !server.is_secure && session.can_starttls() && !allows_plain {
        let mut tls = TlsParameters::builder(name);
        for root in ca.map(ca_certificates).transpose().ok().flatten().unwrap_or_default() {
            tls = tls.add_root_certificate(
                Certificate::from_der(root.to_vec()).map_err(refused("STARTTLS"))?,
            );
        }
        let tls = tls.build_rustls().map_err(refused("STARTTLS"))?;
        session.starttls(tls, &own_name).await.map_err(refused("STARTTLS"))?;
    } else if !server.is_secure && !allows_plain && !peer.ip().to_canonical().is_loopback() {
        let cure = "use smtps://, or set `tls: false` to send in the clear";
        return Err(permanent(format!("{} offers no STARTTLS; {cure}", server.host)));
    }
    if let Some(user) = stored(connection, "username") {
        let credentials = Credentials::new(user.into(), required(connection, "password")?.into());
        let signed_in = session.auth(&[Mechanism::Plain, Mechanism::Login], &credentials).await;
        signed_in.map_err(refused("the sign-in"))?;
    }
    Ok(session)
}

/// `passing` makes the failure of a kind that may go away.
fn failed(error: &SmtpError, what: &str, passing: fn(String) -> Failure) -> Failure {
    let refusal = || format!("the mail server refused {what}: {error}");
    match error.status().map(u16::from) {
        // The server is closing the session, and has taken nothing.
        Some(421) => unavailable(refusal()),
        Some(..500) => passing(refusal()),
        Some(_) => permanent(refusal()),
        None if error.is_client() => {
            permanent(format!("the mail server cannot take {what}: {error}"))
        }
        None => broken(&error.to_string(), passing),
    }
}

fn broken(cause: &str, passing: fn(String) -> Failure) -> Failure {
    if cause.contains("certificate") {
        let cure = "`ca` must hold the authority that signed it, for the host in `url`";
        return permanent(format!(
            "the mail server's certificate was not accepted ({cause}); {cure}"
        ));
    }
    passing(format!("the connection to the mail server failed: {cause}"))
}

/// A socket that the guard has passed, as the SMTP client wants one.
struct Stream<S>(S, SocketAddr);

impl<S> Debug for Stream<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.fmt(f)
    }
}

impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin> AsyncTokioStream for Stream<S> {
    fn peer_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.1)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Stream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        to: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, to)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Stream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

//! One IMAP conversation: a command goes out, and its answers come back until it is done.
//!
//! `async_imap` only parses the answers. Its own commands take a refused or cut-off SEARCH, FETCH
//! or STORE for an empty success, and its trace log holds the password.

use std::fmt::Debug;
use std::io;
use std::time::Duration;

use async_imap::Client;
use async_imap::imap_proto::{Outcome, Response, Status};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tripline_ports::{Failure, Severity, permanent, transient};

use crate::common::mask;

const MAX_REASON_CHARS: usize = 300;

/// The codes of RFC 5530 for trouble that goes away by itself.
const TRANSIENT_CODES: [&str; 4] = ["[UNAVAILABLE]", "[INUSE]", "[LIMIT]", "[EXPUNGEISSUED]"];

pub(crate) trait Socket: AsyncRead + AsyncWrite + Debug + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Debug + Send + Unpin> Socket for T {}

/// Dropping it closes the socket.
pub(crate) struct Session {
    client: Client<Box<dyn Socket>>,
    host: String,
    commands: u32,
    /// What a server's words must not repeat.
    secrets: Vec<String>,
}

pub(crate) enum Trouble {
    /// The server said no, for this reason, and the session can go on.
    Refused(String),
    Broken(Failure),
}

impl Trouble {
    /// `what` completes "the mail server refused".
    pub fn doing(self, what: &str) -> Failure {
        match self {
            Self::Broken(failure) => failure,
            Self::Refused(reason) => {
                let is_transient = TRANSIENT_CODES.iter().any(|code| reason.starts_with(code));
                let severity = if is_transient { Severity::Transient } else { Severity::Permanent };
                Failure::new(severity, format!("the mail server refused {what}: {reason}"))
            }
        }
    }
}

impl Session {
    pub fn new(socket: Box<dyn Socket>, host: &str) -> Self {
        Self { client: Client::new(socket), host: host.into(), commands: 0, secrets: Vec::new() }
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// Drops whatever was read ahead, which nobody may trust after STARTTLS.
    pub fn into_socket(self) -> Box<dyn Socket> {
        self.client.into_inner()
    }

    pub fn keep_secret(&mut self, secret: &str) {
        self.secrets.push(secret.into());
    }

    pub async fn greeting(&mut self) -> Result<(), Failure> {
        let answer = self.client.read_response().await.map_err(|error| self.broken(&error))?;
        match answer.as_ref().map(|answer| answer.parsed()) {
            Some(Response::Data { status: Status::Ok, .. }) => Ok(()),
            Some(Response::Data { status: Status::Bye, outcome }) => Err(self.ended(outcome)),
            Some(_) => Err(permanent(format!("{} did not ask for an IMAP sign-in", self.host))),
            None => Err(self.broken(&io::ErrorKind::UnexpectedEof.into())),
        }
    }

    /// Runs a command, and shows each of its answers to `each`.
    pub async fn run(
        &mut self,
        command: &str,
        each: impl FnMut(&Response<'_>) + Send,
    ) -> Result<(), Trouble> {
        self.converse(command, "", each).await
    }

    /// Like [`Self::run`], giving `reply` when the server first asks for more. Later requests get
    /// an empty line, which is what XOAUTH2 waits for before it refuses.
    pub async fn converse(
        &mut self,
        command: &str,
        mut reply: &str,
        mut each: impl FnMut(&Response<'_>) + Send,
    ) -> Result<(), Trouble> {
        self.commands += 1;
        let ours = format!("T{}", self.commands);
        self.send(&format!("{ours} {command}")).await?;
        loop {
            let answer = self.client.read_response().await;
            let answer =
                answer.and_then(|answer| answer.ok_or(io::ErrorKind::UnexpectedEof.into()));
            let answer = answer.map_err(|error| Trouble::Broken(self.broken(&error)))?;
            each(answer.parsed());
            match answer.parsed() {
                Response::Done { tag, status: Status::Ok, .. } if tag.0 == ours => return Ok(()),
                // This is about the account and not the command, so no other is worth sending.
                Response::Done { outcome, .. }
                | Response::Data { status: Status::No | Status::Bad, outcome }
                    if backoff(outcome).is_some() =>
                {
                    return Err(Trouble::Broken(self.ended(outcome)));
                }
                Response::Done { tag, outcome, .. } if tag.0 == ours => {
                    return Err(Trouble::Refused(self.reason(outcome)));
                }
                Response::Data { status: Status::Bye, outcome } => {
                    return Err(Trouble::Broken(self.ended(outcome)));
                }
                Response::Continue(_) => self.send(std::mem::take(&mut reply)).await?,
                _ => {}
            }
        }
    }

    /// Says goodbye without waiting to hear it back: the work is done whatever the answer.
    pub async fn close(mut self) {
        if self.send("T0 LOGOUT").await.is_ok() {
            let _ = self.client.get_mut().shutdown().await;
        }
    }

    async fn send(&mut self, line: &str) -> Result<(), Trouble> {
        let socket = self.client.get_mut();
        let sending = async {
            socket.write_all(format!("{line}\r\n").as_bytes()).await?;
            socket.flush().await
        };
        sending.await.map_err(|error| Trouble::Broken(self.broken(&error)))
    }

    fn reason(&self, outcome: &Outcome<'_>) -> String {
        let words = outcome.information.as_deref().unwrap_or("no reason given");
        let words = mask::hide(words.to_owned(), &self.secrets);
        words.chars().filter(|c| !c.is_control()).take(MAX_REASON_CHARS).collect()
    }

    fn ended(&self, outcome: &Outcome<'_>) -> Failure {
        let message = format!("{} ended the session: {}", self.host, self.reason(outcome));
        Failure { retry_after: backoff(outcome), ..transient(message) }
    }

    fn broken(&self, error: &io::Error) -> Failure {
        let host = &self.host;
        let message = match error.kind() {
            io::ErrorKind::UnexpectedEof => format!("{host} closed the connection"),
            // The parser's own message quotes all that it was given.
            io::ErrorKind::Other => format!("{host} sent something that is not IMAP"),
            _ => format!("the connection to {host} failed: {error}"),
        };
        transient(message)
    }
}

/// Exchange's "Request is throttled. Suggested Backoff Time: 299910 milliseconds".
fn backoff(outcome: &Outcome<'_>) -> Option<Duration> {
    let (_, rest) = outcome.information.as_deref()?.split_once("Suggested Backoff Time:")?;
    rest.split_whitespace().next()?.parse().ok().map(Duration::from_millis)
}

/// An IMAP string. The text must have no control characters.
pub(crate) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

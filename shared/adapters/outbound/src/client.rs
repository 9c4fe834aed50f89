//! Sends one request through the guard, follows its redirects and reads a bounded answer.

use std::borrow::{Borrow, Cow};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::time::{Instant, timeout, timeout_at};
use tripline_ports::hold_text;
use url::{Host, Url};

use crate::connection::Connection;
use crate::error::host_of;
use crate::message::message;
use crate::pool::Slot;
use crate::redirect::{self, MAX_REDIRECTS, Redirects};
use crate::{Error, Guard};

/// The part of its timeout that a request waits for a socket. If it were sent much later it could
/// time out for that reason, and nobody would know whether it had been acted on.
const SHARE_FOR_WAITING: f32 = 1.0 / 3.0;
/// Connecting gives up just before its request does, so that the error says which of them hung.
const SHARE_FOR_CONNECTING: f32 = 0.9;

/// A pooled HTTP client. It shares its connections with all that have a clone of its guard.
#[derive(Clone)]
pub struct Client(Arc<Guard>);

/// An answer whose body is still to be read, and the connection that it comes on.
struct Answering {
    answer: http::Response<Incoming>,
    connection: Connection,
    slot: Slot,
}

/// A request to a user's URL. It may hold secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// It holds a secret somewhere, so it must not be redirected to another origin.
    pub confidential: bool,
    /// For all of it: connecting, redirects and reading the answer.
    pub timeout: Duration,
    /// The most bytes of the answer's body to read.
    pub limit: usize,
}

/// The final answer, whatever its status.
#[derive(Clone, Debug)]
pub struct Response {
    /// Who answered, after any redirects.
    pub host: String,
    /// What relative links are read against. It may hold a secret.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// The body was longer than the request's `limit`, and this is only its start.
    pub truncated: bool,
    /// The redirect that was followed with a GET in place of the request's own method, if any.
    pub turned_to_get: Option<StatusCode>,
    /// An earlier address was sent a POST or the like, and may have acted on it before it
    /// redirected.
    pub follows_a_write: bool,
}

impl Request {
    /// A request with no headers or body, a timeout of 30 seconds and a limit of 1 MB.
    pub fn new(method: Method, url: &str) -> Result<Self, Error> {
        Ok(Self {
            method,
            url: Url::parse(url).map_err(|error| Error::InvalidUrl(error.to_string()))?,
            headers: HeaderMap::new(),
            body: Bytes::new(),
            confidential: false,
            timeout: Duration::from_secs(30),
            limit: 1024 * 1024,
        })
    }
}

impl Client {
    pub fn new(guard: Guard) -> Self {
        Self(Arc::new(guard))
    }

    /// A request that is lent stays as it is, whatever redirects follow.
    pub async fn send(&self, request: impl Borrow<Request>) -> Result<Response, Error> {
        let mut request = Cow::Borrowed(request.borrow());
        let (timeout, mut redirects) = (request.timeout, Redirects::default());
        let answer =
            tokio::time::timeout(timeout, self.exchange(&mut request, &mut redirects)).await;
        let timed_out = |_| Err(Error::Timeout { host: host_of(&request.url).into(), timeout });
        answer.unwrap_or_else(timed_out).map_err(|error| match error {
            _ if redirects.turned_to_get == Some(StatusCode::SEE_OTHER) => {
                Error::ResultUnread(error.to_string())
            }
            Error::Unreachable { host, cause } if redirects.follow_a_write() => {
                Error::Network { host, cause }
            }
            _ => error,
        })
    }

    async fn exchange(
        &self,
        request: &mut Cow<'_, Request>,
        redirects: &mut Redirects,
    ) -> Result<Response, Error> {
        let connect_by = Instant::now() + request.timeout.mul_f32(SHARE_FOR_CONNECTING);
        for _ in 0..=MAX_REDIRECTS {
            let answering = self.send_once(request, connect_by).await?;
            let (status, headers) = (answering.answer.status(), answering.answer.headers());
            if !status.is_redirection()
                || !redirect::follow(request.to_mut(), redirects, status, headers)?
            {
                return answering.read(request, redirects).await;
            }
            if answering.answer.body().is_end_stream() {
                answering.slot.keep(answering.connection);
            }
        }
        Err(redirect::refuse(&request.url, format!("the limit is {MAX_REDIRECTS} redirects")))
    }

    async fn send_once(&self, request: &Request, connect_by: Instant) -> Result<Answering, Error> {
        let (url, host) = (&request.url, host_of(&request.url));
        self.check(url)?;
        let mut message = message(request)?;
        let slot = self.0.pool.slot(format!("{}://{host}", url.scheme()));
        let slot = timeout(request.timeout.mul_f32(SHARE_FOR_WAITING), slot).await;
        let slot = slot.map_err(|_| Error::no_socket(host))?;
        while let Some(mut connection) = slot.reuse() {
            if !connection.is_ready().await {
                continue;
            }
            match connection.sender.try_send_request(message).await {
                Ok(answer) => return Ok(Answering { answer, connection, slot }),
                // The request comes back only if none of it was written.
                Err(mut failed) => match failed.take_message() {
                    Some(unsent) => message = unsent,
                    None => return Err(Error::from_transport(url, &failed.into_error())),
                },
            }
        }
        // Boxed, so that the state of a TLS handshake does not swell every call.
        let opening =
            Box::pin(async { Connection::open(&self.0, url, slot.open_file().await).await });
        let mut connection = timeout_at(connect_by, opening).await.unwrap_or_else(|_| {
            let cause = format!("no connection within {:?}", request.timeout);
            Err(Error::Unreachable { host: host.into(), cause })
        })?;
        let answer = connection.sender.send_request(message).await;
        let answer = answer.map_err(|error| Error::from_transport(url, &error))?;
        Ok(Answering { answer, connection, slot })
    }

    /// What can be refused without asking DNS.
    fn check(&self, url: &Url) -> Result<(), Error> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Error::InvalidUrl("it does not begin with http:// or https://".into()));
        }
        match url.host() {
            Some(Host::Ipv4(address)) => Ok(self.0.check(host_of(url), address.into())?),
            Some(Host::Ipv6(address)) => Ok(self.0.check(host_of(url), address.into())?),
            Some(Host::Domain(_)) | None => Ok(()),
        }
    }
}

impl Answering {
    /// Each piece waits for room in memory, and the sender then waits too.
    async fn read(self, request: &Request, redirects: &Redirects) -> Result<Response, Error> {
        let (head, mut pieces) = self.answer.into_parts();
        let (mut body, mut truncated) = (Vec::new(), false);
        while !truncated && let Some(frame) = pieces.frame().await {
            let frame = frame.map_err(|error| Error::from_transport(&request.url, &error))?;
            let Ok(piece) = frame.into_data() else { continue };
            let kept = &piece[..piece.len().min(request.limit - body.len())];
            truncated = kept.len() < piece.len();
            hold_text(kept).await;
            body.extend_from_slice(kept);
        }
        if !truncated {
            self.slot.keep(self.connection);
        }
        Ok(Response {
            host: host_of(&request.url).into(),
            url: without_credentials(request.url.clone()),
            status: head.status,
            headers: head.headers,
            body,
            truncated,
            turned_to_get: redirects.turned_to_get,
            follows_a_write: redirects.follow_a_write(),
        })
    }
}

fn without_credentials(mut url: Url) -> Url {
    // These fail only for a URL with no host.
    let _ = (url.set_username(""), url.set_password(None));
    url
}

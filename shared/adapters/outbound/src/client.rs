//! Sends one request through the guard, follows its redirects and reads a bounded answer.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use tokio::sync::OnceCell;
use tower::util::MapFutureLayer;
use url::{Host, Url};

use crate::error::host_of;
use crate::redirect::{self, MAX_REDIRECTS, Redirects};
use crate::resolver::GuardedResolver;
use crate::{Error, Guard, connecting};

/// Under the minute after which load balancers commonly drop an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// A pooled HTTP client. Clones share its connections.
#[derive(Clone)]
pub struct Client(Arc<Pools>);

/// Two pools, each made at first use, because reading the trusted roots slows start-up.
#[derive(Default)]
struct Pools {
    guard: Arc<Guard>,
    http: OnceCell<reqwest::Client>,
    https: OnceCell<reqwest::Client>,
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
        Self(Arc::new(Pools { guard: Arc::new(guard), ..Pools::default() }))
    }

    pub async fn send(&self, mut request: Request) -> Result<Response, Error> {
        let timeout = request.timeout;
        let mut redirects = Redirects::default();
        let exchange =
            connecting::with_timeout(timeout, self.exchange(&mut request, &mut redirects));
        let answer = tokio::time::timeout(timeout, exchange).await;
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
        request: &mut Request,
        redirects: &mut Redirects,
    ) -> Result<Response, Error> {
        for _ in 0..=MAX_REDIRECTS {
            let answer = self.send_once(request).await?;
            if !redirect::follow(request, redirects, answer.status(), answer.headers())? {
                let response = read(answer, request.limit, redirects).await;
                return response.map_err(|error| Error::from_transport(&request.url, error));
            }
        }
        Err(redirect::refuse(&request.url, format!("the limit is {MAX_REDIRECTS} redirects")))
    }

    async fn send_once(&self, request: &Request) -> Result<reqwest::Response, Error> {
        let Request { method, url, body, .. } = request;
        let pool = self.pool_for(url).await?;
        // Framing that disagreed with the body would spill into the connection's next request.
        let mut headers = request.headers.clone();
        headers.remove(TRANSFER_ENCODING);
        headers.remove(CONTENT_LENGTH);
        if body.is_empty() && matches!(*method, Method::POST | Method::PUT | Method::PATCH) {
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        let sending = pool.request(method.clone(), url.clone()).headers(headers).body(body.clone());
        sending.send().await.map_err(|error| {
            if error.is_builder() {
                Error::InvalidUrl("it is too long, or holds what HTTP does not allow".into())
            } else {
                Error::from_transport(url, error)
            }
        })
    }

    /// Also judges an IP literal, which never reaches the resolver.
    async fn pool_for(&self, url: &Url) -> Result<&reqwest::Client, Error> {
        let Pools { guard, http, https } = &*self.0;
        let tls = url.scheme() == "https";
        if !tls && url.scheme() != "http" {
            return Err(Error::InvalidUrl("it does not begin with http:// or https://".into()));
        }
        match url.host() {
            Some(Host::Ipv4(address)) => guard.check(host_of(url), address.into())?,
            Some(Host::Ipv6(address)) => guard.check(host_of(url), address.into())?,
            Some(Host::Domain(_)) | None => {}
        }
        let build = || async {
            let guard = Arc::clone(guard);
            let built = tokio::task::spawn_blocking(move || build_pool(guard, tls)).await;
            let built = built.map_err(|error| Error::network(host_of(url), error))?;
            built.map_err(|error| Error::from_transport(url, error))
        };
        let pool = if tls { https } else { http };
        pool.get_or_try_init(build).await
    }
}

fn build_pool(guard: Arc<Guard>, tls: bool) -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder()
        .dns_resolver(Arc::new(GuardedResolver(guard)))
        // A proxy would dial for us, out of the guard's sight.
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_built_in_root_certs(tls)
        .connector_layer(MapFutureLayer::new(connecting::in_time))
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build()
}

async fn read(
    mut answer: reqwest::Response,
    limit: usize,
    redirects: &Redirects,
) -> reqwest::Result<Response> {
    let (mut body, mut truncated) = (Vec::new(), false);
    while !truncated && let Some(chunk) = answer.chunk().await? {
        let room = limit - body.len();
        truncated = chunk.len() > room;
        body.extend_from_slice(&chunk[..chunk.len().min(room)]);
    }
    Ok(Response {
        host: host_of(answer.url()).into(),
        url: answer.url().clone(),
        status: answer.status(),
        headers: std::mem::take(answer.headers_mut()),
        body,
        truncated,
        turned_to_get: redirects.turned_to_get,
        follows_a_write: redirects.follow_a_write(),
    })
}

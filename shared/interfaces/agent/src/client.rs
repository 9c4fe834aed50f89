//! The four calls of the protocol, each tried once.

use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{ClientBuilder, RequestBuilder, Response, StatusCode};
use tripline_protocol::{AgentEvents, Orders, Presence, TaskVerdict};
use url::{Host, Url};

use crate::{Error, Settings};

/// The pause before a failed call is made again.
pub const RETRY: Duration = Duration::from_secs(1);
const SYNC_TIMEOUT: Duration = Duration::from_secs(5);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("the server answered {0}")]
    Status(StatusCode),
    #[error("{0}")]
    Transport(String),
}

impl From<reqwest::Error> for ServerError {
    fn from(error: reqwest::Error) -> Self {
        Self::Transport(root_cause(&error.without_url()))
    }
}

/// How the agent and the command line reach a server: each call bears the key, and follows no
/// redirect. `None` if no header can hold the key.
pub fn keyed_client(server: &Url, key: &str) -> Option<ClientBuilder> {
    let mut bearer = HeaderValue::try_from(format!("Bearer {key}")).ok()?;
    bearer.set_sensitive(true);
    let http = reqwest::Client::builder()
        .default_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer)]))
        .redirect(Policy::none())
        .tls_built_in_root_certs(server.scheme() == "https");
    let is_this_machine = match server.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    };
    // A proxy from the environment cannot reach a server on this machine.
    Some(if is_this_machine { http.no_proxy() } else { http })
}

pub struct Client {
    http: reqwest::Client,
    base: Url,
}

impl Client {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let base = Url::parse(&settings.url).ok();
        let base = base.filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or(Error::BadUrl)?;
        let http = keyed_client(&base, &settings.key).filter(|_| !settings.key.is_empty());
        let http = http
            .ok_or(Error::BadKey)?
            .user_agent(concat!("tripline-agent/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(SYNC_TIMEOUT)
            .timeout(TRANSFER_TIMEOUT);
        Ok(Self { http: http.build().map_err(|error| Error::Http(root_cause(&error)))?, base })
    }

    pub async fn sync(&self, presence: &Presence) -> Result<Orders, ServerError> {
        let request = self.http.post(self.url(&["sync"])).timeout(SYNC_TIMEOUT).json(presence);
        Ok(send(request).await?.json().await?)
    }

    pub async fn report(&self, events: &AgentEvents) -> Result<(), ServerError> {
        acknowledged(self.http.post(self.url(&["events"])).json(events)).await
    }

    pub async fn input(&self, task: &str, part: usize) -> Result<Vec<u8>, ServerError> {
        let url = self.url(&["tasks", task, "input", &part.to_string()]);
        Ok(send(self.http.get(url)).await?.bytes().await?.into())
    }

    pub async fn conclude(&self, task: &str, verdict: &TaskVerdict) -> Result<(), ServerError> {
        acknowledged(self.http.post(self.url(&["tasks", task])).json(verdict)).await
    }

    fn url(&self, path: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["v1", "agent"]).extend(path);
        }
        url
    }
}

async fn send(request: RequestBuilder) -> Result<Response, ServerError> {
    let response = request.send().await?;
    match response.status() {
        status if status.is_success() => Ok(response),
        status => Err(ServerError::Status(status)),
    }
}

/// Only 204 will do: a proxy's sign-in page answers 200, and has kept nothing.
async fn acknowledged(request: RequestBuilder) -> Result<(), ServerError> {
    match request.send().await?.status() {
        StatusCode::NO_CONTENT => Ok(()),
        status => Err(ServerError::Status(status)),
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

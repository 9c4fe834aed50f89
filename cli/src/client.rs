//! Calls the API, and turns its problems into errors.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tripline_engine::wire::{BulkCounts, Page, Paging, Piece, Reading};
use url::Url;

use crate::connection::Connection;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(120);
const LARGEST_PAGE: usize = 1000;

#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
struct ApiError {
    status: StatusCode,
    detail: String,
}

pub struct Client {
    http: reqwest::Client,
    base: Url,
}

impl Client {
    pub fn connect() -> Result<Self> {
        Self::to(&Connection::find()?)
    }

    pub fn to(Connection { url, key }: &Connection) -> Result<Self> {
        let base = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base =
            base.context("the server's address must be a URL such as https://example.com")?;
        let http = tripline_agent::keyed_client(&base, key.trim())
            .context("the key has a character that no key has; copy it again")?
            .user_agent(concat!("tripline/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(CALL_TIMEOUT);
        Ok(Self { http: http.build()?, base })
    }

    /// A request to `/v1/PATH…`. Each part stays one segment, whatever it holds.
    pub fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        // URLs have no way to write these, and leaving one out would name another route.
        if let Some(part) = path.iter().find(|part| matches!(part.trim(), "" | "." | "..")) {
            bail!("`{part}` is not a name or an id");
        }
        let mut url = self.base.clone();
        let segments = url.path_segments_mut();
        segments
            .map_err(|()| anyhow!("the server's address has no path"))?
            .pop_if_empty()
            .push("v1")
            .extend(path);
        Ok(self.http.request(method, url))
    }

    /// For a client whose address is a webhook's, and whose key is its token.
    pub fn post_to_base(&self) -> RequestBuilder {
        self.http.post(self.base.clone())
    }

    pub async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let text = self.text(request).await?;
        serde_json::from_str(&text)
            .with_context(|| format!("{} did not answer as tripline does", self.server()))
    }

    pub async fn text(&self, request: RequestBuilder) -> Result<String> {
        let lost = |error: reqwest::Error| {
            let cause = anyhow::Error::new(error).root_cause().to_string();
            anyhow!("no answer from {}: {cause}; is the server running?", self.server())
        };
        let response = request.send().await.map_err(lost)?;
        let status = response.status();
        let text = response.text().await.map_err(lost)?;
        if status.is_success() {
            return Ok(text);
        }
        let problem: Value = serde_json::from_str(&text).unwrap_or_default();
        let detail = match problem["detail"].as_str() {
            Some(detail) => detail.to_owned(),
            None => format!("{} answered {status}", self.server()),
        };
        Err(ApiError { status, detail }.into())
    }

    /// As [`Self::get`], for what may not exist yet.
    pub async fn find<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Option<T>> {
        let is_absent = |it: &ApiError| it.status == StatusCode::NOT_FOUND;
        match self.get(path).await {
            Err(error) if error.downcast_ref().is_some_and(is_absent) => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.send(self.request(Method::GET, path)?).await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        self.send(self.request(Method::POST, path)?.json(body)).await
    }

    /// A POST that needs no body.
    pub async fn act<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.send(self.request(Method::POST, path)?).await
    }

    pub async fn put<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        self.send(self.request(Method::PUT, path)?.json(body)).await
    }

    pub async fn delete(&self, path: &[&str]) -> Result<()> {
        self.text(self.request(Method::DELETE, path)?).await.map(drop)
    }

    /// One answer of a route that has pages.
    pub async fn page<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: &impl Serialize,
        paging: &Paging,
    ) -> Result<T> {
        self.send(self.request(Method::GET, path)?.query(filter).query(paging)).await
    }

    /// Follows `next` until the list ends or `wanted.limit` items are in hand, since a filtered
    /// page can be short or empty.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: &impl Serialize,
        wanted: Paging,
    ) -> Result<Page<T>> {
        let (limit, mut cursor) = (wanted.limit.unwrap_or(usize::MAX), wanted.cursor);
        let mut items = Vec::new();
        loop {
            let paging = Paging { limit: Some(LARGEST_PAGE.min(limit - items.len())), cursor };
            let page: Page<T> = self.page(path, filter, &paging).await?;
            items.extend(page.items);
            if page.next.is_none() || items.len() >= limit {
                return Ok(Page { items, next: page.next });
            }
            ensure!(page.next != paging.cursor, "the server gave the same page twice");
            cursor = page.next;
        }
    }

    /// Reads a value that a run or an event has omitted, a piece at a time.
    pub async fn omitted<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        let (mut text, mut offset) = (String::new(), Some(0));
        while offset.is_some() {
            let piece: Piece =
                self.send(self.request(Method::GET, path)?.query(&Reading { offset })).await?;
            ensure!(piece.next != offset, "the server gave the same piece twice");
            text += &piece.text;
            offset = piece.next;
        }
        Ok(serde_json::from_str(&text)?)
    }

    /// Reads the fields of an event that are in `omitted`, which is then empty.
    pub async fn complete_event(
        &self,
        id: &str,
        omitted: &mut Vec<String>,
        (payload, request): (&mut serde_json::Value, &mut Option<serde_json::Value>),
    ) -> Result<()> {
        for field in std::mem::take(omitted) {
            let path = ["events", id, &field];
            match field.as_str() {
                "payload" => *payload = self.omitted(&path).await?,
                _ => *request = self.omitted(&path).await?,
            }
        }
        Ok(())
    }

    /// Calls a bulk route until it has reached everything, and adds up its counts.
    pub async fn bulk(&self, path: &[&str], options: &impl Serialize) -> Result<BulkCounts> {
        let mut total = BulkCounts::default();
        loop {
            let request = self.request(Method::POST, path)?.query(&[("cursor", &total.next)]);
            let part: BulkCounts = match self.send(request.json(options)).await {
                Err(error) if total.next.is_some() => {
                    return Err(error.context(format!("stopped after {}", total.accepted)));
                }
                part => part?,
            };
            total = BulkCounts {
                matched: total.matched + part.matched,
                accepted: total.accepted + part.accepted,
                skipped: total.skipped + part.skipped,
                next: part.next,
            };
            if total.next.is_none() {
                return Ok(total);
            }
        }
    }

    fn server(&self) -> String {
        self.base.origin().ascii_serialization()
    }
}

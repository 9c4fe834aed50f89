//! The `feed` source: RSS, Atom or JSON Feed, fetched only when it has changed.

mod entry;
mod identity;
mod json;
mod markup;
mod xml;

use std::sync::Arc;

use async_trait::async_trait;
use http::StatusCode;
use serde_json::{Value, json};
use tripline_outbound::{Client, Response};
use tripline_ports::{
    Ask, Connectors, Contents, Failure, Listing, MAX_PAGE_BYTES, Polled, Source, permanent,
};
use tripline_text::{UTF_8, xml_charset};
use url::Url;

use crate::common::Network;
use crate::http::{answer, caller, request};

describe!();

pub(crate) fn connect(network: &Network) -> Connectors {
    let feed = FeedSource(network.client.clone());
    Connectors { sources: vec![Arc::new(feed)], ..Connectors::default() }
}

const ACCEPT: &str = "application/atom+xml, application/rss+xml, application/feed+json, \
                      application/xml;q=0.9, */*;q=0.1";

/// Each header that describes a version of the feed, and the one that gives it back.
const VALIDATORS: [(&str, &str); 2] =
    [("etag", "if-none-match"), ("last-modified", "if-modified-since")];

const MAX_VALIDATOR: usize = 1024;

/// Reads the same request as [`crate::http::HttpSource`], and lists its entries.
pub struct FeedSource(pub Client);

#[async_trait]
impl Source for FeedSource {
    fn kind(&self) -> &'static str {
        "feed"
    }

    async fn read(&self, ask: &Ask) -> Result<Listing, Failure> {
        let mut request = request::for_page(ask, ACCEPT)?;
        // Validators mean nothing at another URL. The URL may hold a secret, so it is not kept.
        let of = identity::digest(&[request.url.as_str()])[..8].to_owned();
        let memo = ask.memo.as_ref().filter(|memo| !ask.in_full && memo["of"] == of);
        let mut is_conditional = false;
        for (name, condition) in VALIDATORS {
            if let Some(value) = memo.and_then(|memo| memo[name].as_str()) {
                request::set(&mut request.headers, condition, value)?;
                is_conditional = true;
            }
        }

        let response =
            caller::send(&self.0, &mut request, ask.connection.as_ref(), ask.now).await?;
        if is_conditional && response.status == StatusCode::NOT_MODIFIED {
            return Ok(Listing { contents: Contents::Unchanged, next: None, memo: None });
        }
        answer::check(&response, MAX_PAGE_BYTES, ask.now)?;
        let (host, mut memo) = (response.host.clone(), remember(&response, of));
        let ids =
            ask.memo.as_ref().and_then(|memo| memo["ids"].as_str()).unwrap_or_default().to_owned();
        // A large feed takes long enough to parse that it would hold up other triggers.
        let (items, ids) = tokio::task::spawn_blocking(move || items(&response, &ids))
            .await
            .unwrap_or_else(|_| Err("a feed that could not be parsed".into()))
            .map_err(|fault| permanent(format!("{host} answered with {fault}")))?;
        memo["ids"] = ids.into();
        Ok(Listing { contents: Contents::Items(items), next: None, memo: Some(memo) })
    }
}

fn remember(response: &Response, of: String) -> Value {
    let mut memo = json!({ "of": of });
    for (name, _) in VALIDATORS {
        let value = response.headers.get(name).and_then(|value| value.to_str().ok());
        memo[name] = value.filter(|value| value.len() <= MAX_VALIDATOR).into();
    }
    memo
}

/// The entries, and what to remember of their ids in place of `ids`.
fn items(response: &Response, ids: &str) -> Result<(Vec<Polled>, String), String> {
    if response.status == StatusCode::NO_CONTENT {
        return Ok((Vec::new(), ids.into()));
    }
    let own = xml_charset(&response.body);
    let text = answer::decode(response, Some(own.as_deref().unwrap_or(UTF_8))).text;
    // A link such as `#top` would take over the query, and any secret in it.
    let mut base = response.url.clone();
    base.set_query(None);
    parse(&text, &base, ids)
}

pub(crate) fn parse(text: &str, base: &Url, ids: &str) -> Result<(Vec<Polled>, String), String> {
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let mut entries = match text.chars().next() {
        Some('{') => json::entries(text)?,
        Some('<') => xml::entries(text, base)?,
        _ => return Err(xml::NOT_A_FEED.into()),
    };
    entries.iter_mut().for_each(entry::Entry::trim);
    let ids = identity::give_ids(&mut entries, ids);
    Ok((entry::list(entries)?, ids))
}

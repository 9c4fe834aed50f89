//! The address of a next page, in a form that can be kept in a record.
//!
//! APIs repeat the request's path and query in their links, and either may hold a secret. What a
//! link repeats is left out here, and taken from the first request again when the page is read.

use serde::{Deserialize, Serialize};
use url::Url;

/// Parameters that sign a request in, in lower case and without `_` or `-`.
#[rustfmt::skip]
const KEY_NAMES: [&str; 10] = [
    "key", "apikey", "accesskey", "appkey", "appid", "token", "apitoken", "accesstoken",
    "authtoken", "privatetoken",
];

#[derive(Deserialize, Serialize)]
pub(super) struct Resume {
    /// It may be relative to `from`, or without that to the first page's URL.
    url: String,
    /// The places in its query of parameters that have only their name left.
    #[serde(default)]
    repeated: Vec<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    from: Option<Box<Resume>>,
}

impl Resume {
    pub fn of(next: &Url, first: &Url) -> Self {
        let mut repeated = Vec::new();
        let mut query = Vec::new();
        for (place, parameter) in parameters(next).enumerate() {
            let is_repeated = namesake(parameter, first)
                .is_some_and(|own| !own.is_empty() && decoded(own) == decoded(parameter));
            repeated.extend(is_repeated.then_some(place));
            query.push(if is_repeated { name(parameter) } else { parameter });
        }
        let is_same_path = next.origin() == first.origin() && next.path() == first.path();
        let start = if is_same_path { "" } else { &next[..url::Position::AfterPath] };
        Self { url: format!("{start}?{}", query.join("&")), repeated, from: None }
    }

    pub fn url(&self, first: &Url) -> Option<Url> {
        let base = self.from.as_ref().map_or(Some(first.clone()), |from| from.url(first))?;
        let mut url = base.join(&self.url).ok()?;
        let query = parameters(&url).enumerate().map(|(place, parameter)| {
            let is_repeated = self.repeated.contains(&place);
            if is_repeated { namesake(parameter, first) } else { Some(parameter) }
        });
        let query = query.collect::<Option<Vec<_>>>()?.join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        Some(url)
    }
}

/// Gives a later page the first one's API key, which many APIs leave out of their links. The other
/// parameters are not added, since some APIs refuse them beside a cursor.
pub(super) fn keep_keys(page: &mut Url, first: &Url, secrets: &[String]) {
    if page.origin() != first.origin() {
        return;
    }
    for (name, value) in first.query_pairs() {
        let is_key = KEY_NAMES.contains(&&*name.to_lowercase().replace(['_', '-'], ""))
            || secrets.iter().any(|secret| !secret.is_empty() && value.contains(secret.trim()));
        if is_key && page.query_pairs().all(|(own, _)| own != name) {
            page.query_pairs_mut().append_pair(&name, &value);
        }
    }
}

fn parameters(url: &Url) -> impl Iterator<Item = &str> {
    url.query().unwrap_or_default().split('&')
}

/// The first parameter of `url` with the same name.
fn namesake<'a>(parameter: &str, url: &'a Url) -> Option<&'a str> {
    parameters(url).find(|other| decoded(name(other)) == decoded(name(parameter)))
}

fn name(parameter: &str) -> &str {
    parameter.split_once('=').map_or(parameter, |(name, _)| name)
}

fn decoded(parameter: &str) -> Option<(String, String)> {
    form_urlencoded::parse(parameter.as_bytes()).into_owned().next()
}

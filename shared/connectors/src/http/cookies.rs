//! The cookies that one page of a listing sets for the next, as when a cursor belongs to a session.

use std::collections::BTreeMap;

use http::header::{COOKIE, SET_COOKIE};
use serde::{Deserialize, Serialize};
use tripline_outbound::{Request, Response};
use tripline_ports::Failure;
use url::Url;

use super::request;

/// Values by origin and name. A cookie goes back only to the origin that set it.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Cookies(BTreeMap<String, BTreeMap<String, String>>);

fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

fn pairs(header: &str) -> impl Iterator<Item = (&str, &str)> {
    let pairs = header.split(';').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (name.trim(), value.trim()))
}

impl Cookies {
    pub fn take_from(&mut self, response: &Response) {
        for header in response.headers.get_all(SET_COOKIE) {
            let mut parts = pairs(header.to_str().unwrap_or_default());
            let Some((name, value)) = parts.next() else { continue };
            let jar = self.0.entry(origin(&response.url)).or_default();
            if parts.any(|(name, age)| name.eq_ignore_ascii_case("max-age") && age == "0") {
                jar.remove(name);
            } else {
                jar.insert(name.into(), value.into());
            }
        }
    }

    /// They replace the request's own cookies of the same names.
    pub fn add_to(&self, request: &mut Request) -> Result<(), Failure> {
        let Some(jar) = self.0.get(&origin(&request.url)).filter(|jar| !jar.is_empty()) else {
            return Ok(());
        };
        let own = request.headers.get(COOKIE).and_then(|own| own.to_str().ok());
        let own = pairs(own.unwrap_or_default()).filter(|(name, _)| !jar.contains_key(*name));
        let all = own.chain(jar.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let all: Vec<_> = all.map(|(name, value)| format!("{name}={value}")).collect();
        request::set(&mut request.headers, "cookie", &all.join("; "))
    }
}

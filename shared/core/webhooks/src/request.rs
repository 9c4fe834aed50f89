//! A request's credentials, and what may be recorded of the rest.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, Method};
use serde_json::{Map, Value};
use tripline_mask::is_credential;
use tripline_text::decode_unlabelled;
use tripline_text::json::RESERVED_PREFIX;

use crate::body::{add_field, form};

const TOKEN_HEADER: &str = "x-tripline-token";
const TOKEN_PARAMETER: &str = "token";

/// Whole names only: a query is mostly the sender's data, where `page_token` is no secret.
const CREDENTIAL_PARAMETERS: [&str; 4] = [TOKEN_PARAMETER, "access_token", "api_key", "apikey"];
/// These are left out too, however they are spelled, unless the workflow reads them, as it may to
/// check its sender.
const LIKELY_CREDENTIALS: [&str; 14] = [
    "token",
    "secret",
    "password",
    "passwd",
    "apikey",
    "xapikey",
    "apisecret",
    "apitoken",
    "accesstoken",
    "authtoken",
    "clientsecret",
    "refreshtoken",
    "secretkey",
    "webhooksecret",
];

/// A webhook request as it arrived.
#[derive(Clone, Copy)]
pub struct Delivery<'a> {
    pub method: &'a Method,
    pub headers: &'a HeaderMap,
    /// Still encoded, without the `?`.
    pub query: &'a str,
    /// The body before any decompression.
    pub raw: &'a [u8],
}

impl<'a> Delivery<'a> {
    /// A header's first value, unless it is empty or not text.
    pub(crate) fn header(&self, name: &str) -> Option<&'a str> {
        Some(self.headers.get(name)?.to_str().ok()?.trim()).filter(|value| !value.is_empty())
    }

    /// A query parameter's first value, decoded.
    pub(crate) fn parameter(&self, name: &str) -> Option<String> {
        let query = untangled(self.query);
        let mut pairs = form_urlencoded::parse(query.as_bytes());
        pairs.find(|(found, _)| found == name).map(|(_, value)| value.into_owned())
    }
}

/// Some senders add `?name=value` to an address that already ends in `?token=…`.
fn untangled(query: &str) -> Cow<'_, str> {
    let (first, _) = query.split_once('&').unwrap_or((query, ""));
    match first.strip_prefix("token=").and_then(|value| value.split_once('?')) {
        Some((_, added)) if added.contains('=') => query.replacen('?', "&", 1).into(),
        _ => query.into(),
    }
}

/// The tokens offered in `X-Tripline-Token`, `Authorization` and `?token=`: one of each at most,
/// so that a request cannot carry a list of guesses.
pub fn presented_tokens(delivery: &Delivery) -> Vec<String> {
    let header = delivery.header(TOKEN_HEADER).map(str::to_owned);
    let authorization = delivery.header("authorization").and_then(authorization_token);
    let parameter = delivery.parameter(TOKEN_PARAMETER);
    // An address is pasted with what follows it, and with a `+` of the token's left unescaped.
    let as_meant = parameter.as_deref().map(|it| it.trim().trim_end_matches('/').replace(' ', "+"));
    let mut tokens: Vec<_> =
        [header, authorization, parameter, as_meant].into_iter().flatten().collect();
    tokens.retain(|token| !token.is_empty());
    tokens.dedup();
    tokens
}

/// A bearer token, or the password that `https://user:TOKEN@host/` becomes. With no password, the
/// user name.
fn authorization_token(header: &str) -> Option<String> {
    let (scheme, value) = header.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("basic") {
        let pair = String::from_utf8(BASE64_STANDARD.decode(value.trim()).ok()?).ok()?;
        let (user, password) = pair.split_once(':')?;
        return Some(if password.is_empty() { user } else { password }.to_owned());
    }
    scheme.eq_ignore_ascii_case("bearer").then(|| value.trim().to_owned())
}

/// Whether the request only asks if the address answers. A GET with more in its query may be
/// meant as an event, and must not be told that it succeeded.
pub fn is_probe(delivery: &Delivery) -> bool {
    let query = untangled(delivery.query);
    matches!(*delivery.method, Method::GET | Method::HEAD)
        && form_urlencoded::parse(query.as_bytes()).all(|(name, _)| name == TOKEN_PARAMETER)
}

/// `clientSecret`, `client-secret` and `client_secret[]` are one name.
fn is_likely_credential(name: &str) -> bool {
    let letters = || name.bytes().filter(u8::is_ascii_alphabetic).map(|it| it.to_ascii_lowercase());
    LIKELY_CREDENTIALS.iter().any(|known| known.bytes().eq(letters()))
}

/// Whether the text has a credential's name before a `=`, or an address with a password, escaped
/// or not. Proxies copy the whole address into headers such as `X-Original-URI`.
fn quotes_a_credential(text: &str) -> bool {
    if !text.contains(['=', '%', '@']) {
        return false;
    }
    let plain = form::unescaped(text.as_bytes());
    let plain = String::from_utf8_lossy(&plain);
    let ends_a_name = |c: char| !c.is_ascii_alphabetic() && !"_-[]".contains(c);
    let mut names = plain.rsplit('=').skip(1).filter_map(|part| part.rsplit(ends_a_name).next());
    let mut hosts =
        plain.split("://").skip(1).filter_map(|rest| rest.split(['/', '?', ' ']).next());
    names.any(is_likely_credential) || hosts.any(|host| host.contains('@'))
}

/// `{method, headers, query}` without credentials. A repeated header is joined with commas, and
/// a repeated query name is a list. `is_read` says whether the workflow reads a query name.
pub fn describe_request(delivery: &Delivery, is_read: impl Fn(&str) -> bool) -> Map<String, Value> {
    let mut headers = Map::with_capacity(delivery.headers.keys_len());
    for name in delivery.headers.keys().filter(|name| !is_credential(name.as_str())) {
        let values = delivery.headers.get_all(name).iter();
        let values: Vec<_> = values.map(|value| decode_unlabelled(value.as_bytes())).collect();
        let value = values.join(", ");
        if !quotes_a_credential(&value) {
            headers.insert(name.as_str().into(), value.into());
        }
    }
    let mut query = Map::new();
    for (name, value) in form::pairs(untangled(delivery.query).as_bytes()) {
        let [name, value] =
            [name, value].map(|it| decode_unlabelled(&form::unescaped(it)).into_owned());
        let secret = CREDENTIAL_PARAMETERS.iter().any(|known| name.eq_ignore_ascii_case(known))
            || ((is_likely_credential(&name) || quotes_a_credential(&value)) && !is_read(&name));
        if !secret && !name.starts_with(RESERVED_PREFIX) {
            add_field(&mut query, name, value.into());
        }
    }
    Map::from_iter([
        ("method".into(), delivery.method.as_str().into()),
        ("headers".into(), headers.into()),
        ("query".into(), query.into()),
    ])
}

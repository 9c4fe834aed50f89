//! Masks the request and the answer of a call that failed.
//!
//! Besides the call's known secrets, whatever has a credential's name is masked, such as a signature
//! or a cookie: where it stands, and wherever the other side repeats it.

use std::mem::take;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use tripline_ports::{Content, Exchange};

use crate::finder::Finder;
use crate::guess::is_key;
use crate::{MASK, Mask, SHORTEST_CREDENTIAL, is_credential};

/// A shorter value is masked only where it stands, or the cookie `lang=en` would mask each `en`.
const SHORTEST_REPEATED: usize = 8;

impl Mask {
    /// Gives what it masked with, for the failure's message.
    pub(crate) fn exchange(&self, Exchange { request, response }: &mut Exchange) -> Finder {
        let mut finder = self.in_messages.clone();
        let mut found = Vec::new();
        for (_, secret) in &self.secrets {
            let secret = secret.trim();
            found.extend(pieces_of_url(secret));
            // That is how it is sent in a host or in a header's name.
            if secret.len() >= SHORTEST_CREDENTIAL && secret.contains(char::is_uppercase) {
                finder.add(&secret.to_lowercase());
            }
        }
        let (mut urls, mut contents) = (Vec::new(), Vec::new());
        if let Some(request) = request {
            urls.push(&mut request.url);
            contents.push(&mut request.content);
        }
        contents.extend(response.as_mut().map(|response| &mut response.content));
        let mut texts = Vec::new();
        for Content { headers, body } in contents {
            texts.push(body);
            for (name, value) in headers {
                if is_secret_name(name) {
                    found.extend(pieces_of_header(name, &std::mem::replace(value, MASK.into())));
                } else if name == "location" {
                    urls.push(value);
                } else {
                    texts.push(value);
                }
                texts.push(name);
            }
        }
        found.extend(urls.iter().flat_map(|url| secret_parameters(url)));
        found.retain(|text| text.len() >= SHORTEST_REPEATED);
        found.iter().for_each(|text| finder.add(text));
        for text in texts {
            *text = finder.in_text(take(text), MASK);
        }
        // Known secrets go first, since one may reach over several parameters.
        for url in urls {
            *url = without_secret_parameters(&finder.in_text(take(url), MASK));
        }
        finder
    }
}

/// It takes more names than an event's request does, since no step will miss the values.
fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_harmless = name.contains("idempotency") || name.contains("ratelimit");
    let is_suspect = name.ends_with("key") || name.ends_with("sig") || name.contains("session");
    !is_harmless && (is_suspect || is_credential(&name))
}

/// The forms in which the other side may repeat a header's value.
fn pieces_of_header(name: &str, value: &str) -> Vec<String> {
    let cookie_value = |pair: &str| pair.split_once('=').map(|(_, it)| it.trim().to_owned());
    let mut pieces = vec![value.to_owned()];
    match name {
        "cookie" => pieces.extend(value.split(';').filter_map(cookie_value)),
        "set-cookie" => pieces.extend(value.split(';').next().and_then(cookie_value)),
        // What follows a scheme or a version, as in `Bearer …` and `v1,…`.
        _ => pieces = Vec::from_iter(value.split([' ', ',']).map(str::to_owned)),
    }
    let pair = value.strip_prefix("Basic ").and_then(|pair| BASE64_STANDARD.decode(pair).ok());
    if let Some((user, password)) =
        String::from_utf8_lossy(&pair.unwrap_or_default()).split_once(':')
    {
        pieces.push(if password.len() < SHORTEST_CREDENTIAL { user } else { password }.to_owned());
    }
    pieces
}

/// A secret that is an address is not always sent as it was written, and an answer often repeats
/// only its path.
fn pieces_of_url(secret: &str) -> Vec<String> {
    let rest = secret.split_once("://").map_or("", |(_, rest)| rest);
    let path = rest.find(['/', '?']).map_or("", |start| &rest[start..]);
    let keys = path.split(['/', '?', '&', '=']).filter(|piece| is_key(piece));
    keys.chain([path]).map(str::to_owned).collect()
}

fn secret_parameters(url: &str) -> Vec<String> {
    let pairs = url.split(['?', '&']).skip(1).filter_map(|pair| pair.split_once('='));
    let values = pairs.filter(|(name, _)| is_secret_name(name));
    values.map(|(_, value)| percent_decode_str(value).decode_utf8_lossy().into_owned()).collect()
}

fn without_secret_parameters(url: &str) -> String {
    let Some((address, query)) = url.split_once('?') else { return url.to_owned() };
    let masked = |pair: &str| match pair.split_once('=') {
        Some((name, _)) if is_secret_name(name) => format!("{name}={MASK}"),
        _ => pair.to_owned(),
    };
    format!("{address}?{}", Vec::from_iter(query.split('&').map(masked)).join("&"))
}

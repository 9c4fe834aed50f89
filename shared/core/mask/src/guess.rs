//! Guesses which parts of a connection's settings are keys, since some APIs take one in the URL or
//! as the user name beside a secret.
//!
//! Invariant: a guess goes by shape and may be a harmless id, so it is never masked in data.

use percent_encoding::percent_decode_str;
use tripline_ports::Connection;

use crate::{MASK, SHORTEST_CREDENTIAL, is_word};

pub(crate) fn is_key(text: &str) -> bool {
    text.len() >= 20 || (text.len() >= 8 && text.contains(|c: char| c.is_ascii_digit()))
}

fn is_key_as_user(app: &str, name: &str, text: &str) -> bool {
    app == "http" && name == "username" && !text.contains('@') && is_key(text)
}

/// A web address as its origin, its path and its query.
fn split(text: &str) -> Option<(&str, &str, Option<&str>)> {
    let rest = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"))?;
    let host_bytes = rest.find(['/', '?']).unwrap_or(rest.len());
    let (origin, rest) = text.split_at(text.len() - rest.len() + host_bytes);
    Some(rest.split_once('?').map_or((origin, rest, None), |(path, it)| (origin, path, Some(it))))
}

/// A web address without its query, or any part of its path that may be a key.
pub fn url_without_keys(text: &str) -> String {
    let Some((origin, path, query)) = split(text) else { return text.to_owned() };
    let parts: Vec<_> = path.split('/').map(|it| if is_key(it) { MASK } else { it }).collect();
    let query = query.map(|_| format!("?{MASK}")).unwrap_or_default();
    format!("{origin}{}{query}", parts.join("/"))
}

pub fn setting_without_keys(app: &str, name: &str, text: &str) -> String {
    if is_key_as_user(app, name, text) { MASK.to_owned() } else { url_without_keys(text) }
}

/// What [`setting_without_keys`] leaves out, in the pieces in which the other side may repeat it.
pub fn likely_keys(connection: &Connection) -> Vec<String> {
    let mut found = Vec::new();
    for (name, value) in &connection.settings {
        let text = value.as_str().unwrap_or_default();
        found.extend(is_key_as_user(&connection.app, name, text).then_some(text));
        let Some((_, path, query)) = split(text) else { continue };
        found.extend(path.split('/').filter(|part| is_key(part)));
        for parameter in query.unwrap_or_default().split('&') {
            // A value that is an ordinary word is masked only together with its name. Otherwise
            // `format=json` would mask `json` in every content type.
            let value = parameter.split_once('=').map(|(_, value)| value);
            found.push(value.filter(|it| is_key(it) || !is_word(it)).unwrap_or(parameter));
        }
    }
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let spelled = |text: &str| [text.to_owned(), decoded(text), decoded(&text.replace('+', " "))];
    let mut keys: Vec<_> = found.into_iter().flat_map(spelled).collect();
    keys.retain(|key| key.len() >= SHORTEST_CREDENTIAL);
    keys.dedup();
    keys
}

//! Keeps secrets out of what comes back from a call, even if the other side repeats them.
//!
//! Invariant: masking data changes only the strings and numbers that hold a secret, so JSON stays
//! JSON. A secret that could be an ordinary word or number is masked everywhere but in data.

mod exchange;
mod finder;
mod guess;
mod names;
mod reversible;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tripline_ports::{Connection, Failure};

use finder::{Finder, in_url};
pub use guess::{likely_keys, setting_without_keys, url_without_keys};
pub use names::is_credential;

const MASK: &str = "[secret]";
/// A shorter credential is a placeholder, such as the password `X` beside an API key.
pub const SHORTEST_CREDENTIAL: usize = 4;
const LONGEST_WORD: usize = 11;
/// The label of a user name and password as Basic authentication encodes them.
const BASIC: &str = "basic";

/// The secrets of one call.
#[derive(Default)]
pub struct Mask {
    /// Each secret, after a label that identifies it without revealing its value.
    secrets: Vec<(String, String)>,
    /// Finds all of `secrets`.
    known: Finder,
    /// Finds the [`likely_keys`] too.
    in_messages: Finder,
    in_data: Finder,
    /// For [`Self::formerly`]: what went in the `Authorization` header, and all that was masked.
    former: OnceLock<[Finder; 2]>,
}

/// Masks each credential in turn, in a message that is about to be shortened or passed on.
pub fn hide(message: String, credentials: impl IntoIterator<Item: AsRef<str>>) -> String {
    credentials.into_iter().fold(message, |message, credential| {
        let mut mask = Mask::default();
        mask.add_credential("", credential.as_ref());
        mask.text(message)
    })
}

fn is_word(text: &str) -> bool {
    text.chars().count() <= LONGEST_WORD
        && (text.chars().all(char::is_alphabetic) || text.chars().all(|c| c.is_ascii_digit()))
}

impl Mask {
    pub fn new<'a>(secrets: impl Iterator<Item = &'a String>) -> Self {
        let mut mask = Self::default();
        secrets.enumerate().for_each(|(position, secret)| mask.add(&position.to_string(), secret));
        mask
    }

    pub fn of(connection: &Connection) -> Self {
        let mut mask = Self::default();
        mask.add_credentials(connection);
        mask
    }

    pub fn add_credentials(&mut self, connection: &Connection) {
        let Connection { settings, credentials, .. } = connection;
        for (name, value) in credentials {
            self.add_credential(name, value.as_str().unwrap_or_default());
        }
        let text = |name| credentials.get(name).or_else(|| settings.get(name))?.as_str();
        if let Some(username) = text("username") {
            let pair = format!("{username}:{}", text("password").unwrap_or_default());
            self.add_credential(BASIC, &BASE64_STANDARD.encode(pair));
        }
        for key in likely_keys(connection) {
            self.in_messages.add(&key);
        }
    }

    pub fn add_credential(&mut self, label: &str, credential: &str) {
        if credential.len() >= SHORTEST_CREDENTIAL {
            self.add(label, credential);
        }
    }

    fn add(&mut self, label: &str, secret: &str) {
        // A value that was read from a file ends in a line break, which a header drops.
        let bare = secret.trim();
        if bare.is_empty() {
            return;
        }
        self.secrets.push((label.to_owned(), secret.to_owned()));
        self.former.take();
        self.known.add(bare);
        self.in_messages.add(bare);
        // Errors name the host of a request, which can be all that a secret says.
        let place = bare.split_once("://").map(|(_, rest)| rest.trim_end_matches('/'));
        if let Some(host) = place.filter(|it| !it.is_empty() && !it.contains('/')) {
            self.in_messages.add(host);
        }
        if label == BASIC || !is_word(bare) {
            self.in_data.add(bare);
        } else if !bare.is_ascii() {
            self.in_data.add(&in_url(bare));
        }
    }

    /// Masks an error, a header or a line of a log.
    pub fn text(&self, text: String) -> String {
        self.in_messages.in_text(text, MASK)
    }

    /// Like [`Self::text`], for what has yet to be decoded.
    pub fn bytes(&self, bytes: Vec<u8>) -> Vec<u8> {
        self.in_messages.in_bytes(bytes, MASK)
    }

    pub fn failure(&self, mut failure: Failure) -> Failure {
        let message = match &mut failure.exchange {
            Some(exchange) => self.exchange(exchange).in_text(failure.message, MASK),
            None => self.text(failure.message),
        };
        Failure { message, ..failure }
    }

    /// Masks data: an item, or an answer's body.
    pub fn value(&self, value: Value) -> Value {
        self.in_data.in_value(value)
    }

    /// Like [`Self::value`], for JSON text. One that holds no secret comes back byte for byte.
    pub fn json(&self, json: String) -> String {
        self.in_data.in_json(json)
    }

    /// Like [`Self::value`], for a body that is not text.
    pub fn binary(&self, bytes: Vec<u8>) -> Vec<u8> {
        self.in_data.in_bytes(bytes, MASK)
    }

    /// Masks a step's output, which is data but for its `headers` and the address of a `redirect`.
    pub fn output(&self, mut output: Value) -> Value {
        if let Some(Value::Object(headers)) = output.get_mut("headers") {
            for value in headers.values_mut() {
                *value = self.in_messages.in_value(value.take());
            }
        }
        if let Some(url) = output.pointer_mut("/redirect/url") {
            *url = self.in_messages.in_value(url.take());
        }
        self.value(output)
    }

    /// An unmasked item as release 0.1.0 masked it, if that is not how [`Self::json`] does. Polls
    /// still remember such items by that form, in which words were masked too, and whatever went
    /// in the `Authorization` header read `***`.
    pub fn formerly(&self, json: &str) -> Option<String> {
        if !self.known.may_be_in(json.as_bytes()) {
            return None;
        }
        let finder = |has_label: fn(&str) -> bool| {
            let mut finder = Finder::default();
            let chosen = self.secrets.iter().filter(|(label, _)| has_label(label));
            chosen.for_each(|(_, secret)| finder.add(secret.trim()));
            finder
        };
        // A user name was never masked, even one that is an API key.
        let build = || [finder(|it| it == "token" || it == BASIC), finder(|it| it != "username")];
        let [in_header, elsewhere] = self.former.get_or_init(build);
        let former = elsewhere.in_json(in_header.in_text(json.to_owned(), "***"));
        (former != self.json(json.to_owned())).then_some(former)
    }
}

//! Reads the fields of a connection: as a user gives them, and as they were stored.
//!
//! Invariant: no message quotes a field's value.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};
use tripline_ports::{Connection, Failure, permanent};
use tripline_workflow::catalogue::ConnectionKind;
use url::Url;

/// What a user gave, all of it text. Null counts as absent.
pub struct Fields(Map<String, Value>);

impl Fields {
    pub fn new(mut given: Map<String, Value>, kind: &ConnectionKind) -> Result<Self, String> {
        let known: Vec<&str> = kind.fields.iter().map(|field| &*field.name).collect();
        for (name, value) in &given {
            if !known.contains(&name.as_str()) {
                return Err(format!("{name:?} is not a field here; use {}", known.join(", ")));
            }
            if !(value.is_string() || value.is_null()) {
                return Err(format!("`{name}` must be text; put it in quotes"));
            }
        }
        given.retain(|_, value| !value.is_null());
        Ok(Self(given))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    /// One line, without the BOM and line ending that a value read from a file has.
    pub fn line(&self, name: &str) -> Result<Option<&str>, String> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let line = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        if line.contains(char::is_control) {
            return Err(format!("`{name}` holds a line break or control character"));
        }
        Ok(Some(line))
    }

    /// An address that can be shown, because it holds no password.
    pub fn http_url(&self, name: &str) -> Result<Option<Url>, String> {
        let Some(text) = self.line(name)? else { return Ok(None) };
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| format!("`{name}` must look like https://example.com/path"))?;
        if !url.username().is_empty() || url.password().is_some() || url.fragment().is_some() {
            return Err(format!("`{name}` must have no user name, password or #fragment"));
        }
        Ok(Some(url))
    }

    /// A part of a sign-in that may be in `url`, in a field of its own, or the same in both.
    pub fn given_once(&self, name: &str, in_url: String) -> Result<String, String> {
        match self.line(name)? {
            None => Ok(in_url),
            Some(own) if in_url.is_empty() || own == in_url => Ok(own.into()),
            Some(_) => Err(format!("`{name}` differs from the one in `url`; give it once")),
        }
    }

    /// The same, from the percent-encoded part of a URL. `malformed` is the error for one that is.
    pub fn sign_in_part(
        &self,
        name: &str,
        in_url: &str,
        malformed: &str,
    ) -> Result<Option<String>, String> {
        let in_url = percent_decode_str(in_url).decode_utf8().map_err(|_| malformed)?;
        match self.line(name)? {
            _ if in_url.contains(char::is_control) => Err(malformed.into()),
            Some("") => Err(format!("`{name}` is empty; give it a value or omit it")),
            _ => Ok(Some(self.given_once(name, in_url.into())?).filter(|part| !part.is_empty())),
        }
    }

    /// Copies those of `names` that were given, each a line that is not empty.
    pub fn copy(&self, names: &[&str], into: &mut Map<String, Value>) -> Result<(), String> {
        for name in names {
            match self.line(name)? {
                Some("") => return Err(format!("`{name}` is empty; give it a value or omit it")),
                Some(line) => drop(into.insert((*name).into(), line.into())),
                None => {}
            }
        }
        Ok(())
    }
}

/// A stored setting or credential.
pub fn stored<'a>(connection: &'a Connection, name: &str) -> Option<&'a str> {
    connection.settings.get(name).or_else(|| connection.credentials.get(name))?.as_str()
}

/// Like [`stored`], for one that the call cannot do without. It may have been cleared.
pub fn required<'a>(connection: &'a Connection, name: &str) -> Result<&'a str, Failure> {
    stored(connection, name)
        .ok_or_else(|| permanent(format!("the connection has no `{name}`; set it again with one")))
}

/// Takes out a field that is true or false, as a value or as a word.
pub fn take_flag(given: &mut Map<String, Value>, name: &str) -> Result<Option<bool>, String> {
    match given.remove(name).unwrap_or_default() {
        Value::Null => Ok(None),
        flag if flag == false || flag == "false" => Ok(Some(false)),
        flag if flag == true || flag == "true" => Ok(Some(true)),
        _ => Err(format!("`{name}` must be true or false")),
    }
}

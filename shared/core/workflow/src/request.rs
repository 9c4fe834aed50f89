//! An outbound HTTP request, as a step, an `enrich` entry or a poll writes it.
//!
//! Invariant: a value stays within its query parameter, header or place in the body. No error shows a value.

use std::time::Duration;

use serde_json::{Value, json};
use url::Position;

use crate::address::{Address, encoded, parse, parse_path};
use crate::problem::quoted;
use crate::template::{Renderer, Shape, Text, into_text};
use crate::{EvalError, Template};

pub(crate) const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub(crate) url: Address,
    pub(crate) method: Option<Text>,
    pub(crate) query: Option<Template>,
    /// Names are in lower case.
    pub(crate) headers: Vec<(String, Text)>,
    pub(crate) body: Option<Body>,
    /// With one, the rendered `url` may be a path, which starts with one `/`.
    pub(crate) connection: Option<String>,
    pub(crate) sign: Option<String>,
    pub(crate) timeout: Option<Duration>,
    /// It names a secret.
    pub(crate) is_confidential: bool,
}

#[derive(Debug, Clone)]
pub(crate) enum Body {
    Json(Template),
    Form(Template),
    Raw(Template),
}

impl Request {
    /// The name of the action that sends a request, and of the kind of connection that it goes through.
    pub const KIND: &str = "http";

    /// What rendering would give for a signed POST of this JSON to an address that is kept secret.
    pub fn post(url: &str, json: &str, sign: &str) -> Value {
        let headers = [["content-type", JSON]];
        json!({"method": "POST", "url": url, "headers": headers, "body": json, "sign": sign, "confidential": true})
    }

    /// `{method, url, headers, body, sign, confidential}`. Unless they are written, a step's request is a
    /// POST of the renderer's default body, and any other is a GET with no body.
    pub(crate) fn render(&self, renderer: &Renderer, is_step: bool) -> Result<Value, EvalError> {
        let method = match &self.method {
            None if is_step => "POST",
            None => "GET",
            Some(text) => known_method(&into_text(renderer.typed(text)?)).ok_or_else(|| {
                EvalError::new(format!("`method` must give one of {}", METHODS.join(", ")))
            })?,
        };
        let url = self.full_url(renderer)?;
        let mut headers = self.headers(renderer)?;
        let content_type = headers.iter().find(|(name, _)| *name == "content-type");
        let content_type = content_type.map(|(_, value)| value.as_str());
        let body = match &self.body {
            Some(body) => Some(body.render(renderer, content_type.unwrap_or_default())?),
            None if matches!(method, "POST" | "PUT" | "PATCH") => {
                is_step.then(|| (renderer.default_body.to_owned(), JSON))
            }
            None => None,
        };
        if let (Some((_, usual_type)), None) = (&body, content_type) {
            headers.push(("content-type", (*usual_type).to_owned()));
        }
        let sign = self.sign.as_deref().map(|name| renderer.secret(name)).transpose()?;
        let mut rendered = json!({
            "method": method,
            "url": url,
            "headers": headers,
            "body": null,
            "sign": sign,
            "confidential": self.is_confidential,
        });
        // Moved in afterwards, because `json!` would copy it.
        rendered["body"] = body.map(|(text, _)| text).into();
        Ok(rendered)
    }

    fn full_url(&self, renderer: &Renderer<'_>) -> Result<String, EvalError> {
        let text = self.url.render(renderer)?;
        let is_path = self.connection.is_some() && text.starts_with('/');
        let mut url =
            if is_path { parse_path(&text) } else { parse(&text) }.map_err(EvalError::new)?;
        if let Some(query) = &self.query {
            let pairs = url_encoded("query", renderer.value(query)?)?;
            match url.query().unwrap_or_default() {
                _ if pairs.is_empty() => {}
                "" => url.set_query(Some(&pairs)),
                written => url.set_query(Some(&format!("{written}&{pairs}"))),
            }
        }
        Ok(if is_path { url[Position::BeforePath..].into() } else { url.into() })
    }

    fn headers(&self, renderer: &Renderer<'_>) -> Result<Vec<(&str, String)>, EvalError> {
        let mut headers = Vec::with_capacity(self.headers.len() + 1);
        for (name, text) in &self.headers {
            let value = match renderer.typed(text)? {
                Value::Null => continue,
                value => into_text(value),
            };
            if value.contains(char::is_control) {
                let name = quoted(name);
                return Err(EvalError::new(format!(
                    "the value of the header {name} has a line break or a control character"
                )));
            }
            headers.push((name.as_str(), value));
        }
        Ok(headers)
    }
}

pub(crate) fn known_method(word: &str) -> Option<&'static str> {
    METHODS.into_iter().find(|method| method.eq_ignore_ascii_case(word))
}

impl Body {
    /// The text, and the content type to send if none is written.
    fn render(
        &self,
        renderer: &Renderer<'_>,
        content_type: &str,
    ) -> Result<(String, &'static str), EvalError> {
        const PLAIN: &str = "text/plain; charset=utf-8";
        Ok(match self {
            Body::Json(template) => (renderer.value(template)?.to_string(), JSON),
            Body::Form(template) => (url_encoded("form", renderer.value(template)?)?, FORM),
            Body::Raw(Template(Shape::Text(text))) if !text.is_one_template() => {
                (filled(renderer, text, content_type)?, PLAIN)
            }
            Body::Raw(template) => match renderer.value(template)? {
                Value::String(text) => (text, PLAIN),
                other => (other.to_string(), JSON),
            },
        })
    }
}

/// A body that is written as text, with each value escaped for the content type that the request declares.
fn filled(renderer: &Renderer<'_>, text: &Text, content_type: &str) -> Result<String, EvalError> {
    let kind = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    if kind.ends_with("json") {
        let mut quotes = JsonQuotes::default();
        renderer.escaped(text, |before, value| match quotes.are_open(before) {
            true => {
                let string = Value::String(into_text(value)).to_string();
                string[1..string.len() - 1].to_owned()
            }
            false => value.to_string(),
        })
    } else if kind.ends_with("xml") || kind.ends_with("html") {
        let entities =
            [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&#39;")];
        renderer.escaped(text, |_, value| {
            entities.iter().fold(into_text(value), |text, (from, to)| text.replace(from, to))
        })
    } else if kind == FORM {
        renderer.escaped(text, |_, value| encoded(&into_text(value)).collect())
    } else {
        renderer.escaped(text, |_, value| into_text(value))
    }
}

/// Follows growing JSON text, to tell whether its end is inside a string.
#[derive(Default)]
struct JsonQuotes {
    seen: usize,
    open: bool,
    escaped: bool,
}

impl JsonQuotes {
    fn are_open(&mut self, text: &str) -> bool {
        for byte in text[self.seen..].bytes() {
            self.open ^= byte == b'"' && !self.escaped;
            self.escaped = byte == b'\\' && !self.escaped;
        }
        self.seen = text.len();
        self.open
    }
}

/// `a=1&b=2`. Nulls are left out, and a list repeats its name.
fn url_encoded(key: &str, fields: Value) -> Result<String, EvalError> {
    const MAX_BYTES: usize = 32 << 20;
    let Value::Object(fields) = fields else {
        return Err(EvalError::new(format!("`{key}` must give a map")));
    };
    let mut out = String::new();
    for (name, field) in fields {
        let values = if let Value::Array(items) = field { items } else { vec![field] };
        for value in values.into_iter().filter(|value| !value.is_null()) {
            out += if out.is_empty() { "" } else { "&" };
            out.extend(encoded(&name).chain(["="]).chain(encoded(&into_text(value))));
            // Repeating a long name for each element of a long list multiplies the size.
            if out.len() > MAX_BYTES {
                return Err(EvalError::new(format!("`{key}` gives more than 32 MB")));
            }
        }
    }
    Ok(out)
}

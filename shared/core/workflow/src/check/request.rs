//! Reads HTTP requests.

use std::collections::HashSet;

use super::Checker;
use super::expressions::all;
use super::fields::{Field, Section, is_identifier};
use super::references::{Context, Stage};
use crate::address::Address;
use crate::binding::Binding;
use crate::problem::{Flaw, quoted, suggestion};
use crate::request::{Body, METHODS, known_method};
use crate::template::{Part, Shape, Text};
use crate::{Call, Request, Template};

impl Checker<'_> {
    /// `kind` is its name under the schema's `$defs`. A URL alone stands for `{url: …}`.
    pub(super) fn request(
        &mut self,
        field: Field<'_>,
        kind: &str,
        context: Context,
    ) -> Option<Call> {
        let context = context.with_secrets();
        let mut earlier_secrets = std::mem::take(&mut self.secrets);
        let request = match field.value.text() {
            Some(_) => {
                self.address(field, context, false).map(|url| Request { url, ..Request::default() })
            }
            None => self
                .section(field, kind)
                .and_then(|fields| self.request_section(&fields, kind, context)),
        };
        earlier_secrets.extend(self.secrets.iter().cloned());
        let secrets = std::mem::replace(&mut self.secrets, earlier_secrets);
        let request = Request { is_confidential: !secrets.is_empty(), ..request? };
        let (connection, timeout) = (request.connection.clone(), request.timeout);
        let is_step = matches!(context.stage, Stage::Step { .. });
        let input = Binding::new(move |renderer| request.render(renderer, is_step));
        Some(Call { secrets, timeout, ..Call::new(Request::KIND, connection, input) })
    }

    fn request_section(
        &mut self,
        fields: &Section<'_>,
        kind: &str,
        context: Context,
    ) -> Option<Request> {
        let url_field = self.required(fields, "url", "url: https://example.com/orders");
        let has_connection = fields.get("connection").is_some();
        let url = url_field.and_then(|field| self.address(field, context, has_connection));
        let connection =
            fields.read("connection", |field| self.connection(field, &[Request::KIND]));
        let method = fields.read("method", |field| self.method(field, context));
        let query = fields.read("query", |field| self.pairs(field, context));
        let headers = self.headers(fields.get("headers"), context).unwrap_or_default();
        let body_field =
            self.at_most_one(fields, &["json", "form", "body"], "a request has one body");
        let body = body_field.and_then(|field| {
            self.body(field, context, headers.iter().any(|(name, _)| name == "content-type"))
        });
        let is_get = method.as_ref().map_or(kind != Request::KIND, |method| {
            method.literal().and_then(known_method) == Some("GET")
        });
        if let Some(field) = body_field.filter(|_| is_get) {
            self.warn_at(
                field,
                "the request is a GET with a body, which many servers ignore; set `method: POST`",
            );
        }
        // A signature does not disclose its secret, so `sign` is read after this.
        let host_header_is_settled =
            headers.iter().all(|(name, value)| name != "host" || value.is_settled());
        if let Some(field) =
            fields.get("headers").filter(|_| has_connection && !host_header_is_settled)
        {
            let flaw = Flaw::new("with a `connection`, a value cannot choose the `host` header");
            self.report_key::<()>(field, flaw.help("write it out, or take it from `vars`"));
        }
        if let (Some(field), Some(url)) = (url_field, &url) {
            self.guard_secrets(field, url.host_is_settled() && host_header_is_settled);
        }
        let sign = fields.read("sign", |field| self.secret_name(field));
        let timeout = fields.read("timeout", |field| self.call_timeout(field, context));
        Some(Request {
            url: url?,
            method,
            query,
            headers,
            body,
            connection,
            sign,
            timeout,
            is_confidential: false,
        })
    }

    fn address(
        &mut self,
        field: Field<'_>,
        context: Context,
        has_connection: bool,
    ) -> Option<Address> {
        let text = self.text(field)?.trim();
        let parts = self.parts(field, text, context)?;
        let address = match has_connection {
            true => Address::under_connection(parts),
            false if text.starts_with('/') => {
                Err(Flaw::new("a URL that is only a path needs a `connection`")
                    .help("name one that has a base URL, or start the URL with `https://`"))
            }
            false => Address::new(parts),
        };
        let address = self.accept(field, address)?;
        self.guard_secrets(field, address.host_is_settled()).then_some(address)
    }

    /// Refuses to send the secrets named so far in this request to a host that an event could choose.
    fn guard_secrets(&mut self, url: Field<'_>, host_is_settled: bool) -> bool {
        let Some(name) = self.secrets.first().filter(|_| !host_is_settled) else { return true };
        let flaw = Flaw::new(format!(
            "the secret `{name}` would go to a host that an event or an input can choose"
        ));
        self.report::<()>(
            url,
            flaw.help("write the host out or take it from `vars`, and put a `/` after it"),
        );
        false
    }

    fn method(&mut self, field: Field<'_>, context: Context) -> Option<Text> {
        let method = self.text_template(field, context)?;
        if let Some(word) = method.literal().filter(|word| known_method(word).is_none()) {
            let flaw = Flaw::new(format!("unknown method {}", quoted(word)));
            return self.report(field, flaw.help(suggestion(word, METHODS)));
        }
        Some(method)
    }

    /// `query` or `form`: a map, or one template that gives one.
    fn pairs(&mut self, field: Field<'_>, context: Context) -> Option<Template> {
        let template = self.wordy_template(field, context)?;
        if template.may_be_map() {
            return Some(template);
        }
        let flaw = Flaw::new(format!("`{}` must be a map of names and values", field.name));
        self.report(field, flaw.help("write it like `{page: 1, order: \"{{ event.id }}\"}`"))
    }

    fn headers(
        &mut self,
        field: Option<Field<'_>>,
        context: Context,
    ) -> Option<Vec<(String, Text)>> {
        let mut names = HashSet::new();
        let entries = self.entries(field);
        all(entries.into_iter().map(|entry| {
            let name = entry.name.to_ascii_lowercase();
            let shown = quoted(entry.name);
            let flaw = if !is_identifier(&name, 256, "!#$%&'*+-.^_`|~") {
                Flaw::new(format!("{shown} is not a header name"))
                    .help("use letters, digits and `-`")
            } else if matches!(name.as_str(), "content-length" | "transfer-encoding") {
                Flaw::new(format!("the header {shown} follows from the body")).help("remove it")
            } else if !names.insert(name.clone()) {
                Flaw::new(format!("the header {shown} is written twice"))
                    .help("letter case does not count; join the values with a comma")
            } else {
                return Some((name, self.header_value(entry, context)?));
            };
            self.report_key(entry, flaw)
        }))
    }

    fn header_value(&mut self, field: Field<'_>, context: Context) -> Option<Text> {
        // A block scalar ends with a line break that nobody means.
        let text = self.text(field)?.trim_end();
        let value = self.parts(field, text, context)?;
        let has_control =
            |part: &Part| matches!(part, Part::Literal(text) if text.contains(char::is_control));
        if value.0.iter().any(has_control) {
            let flaw = Flaw::new(format!(
                "the header {} has a line break or a control character",
                quoted(field.name)
            ));
            return self.report(field, flaw.help("write it on one line"));
        }
        Some(value)
    }

    fn body(&mut self, field: Field<'_>, context: Context, has_content_type: bool) -> Option<Body> {
        match field.name {
            "form" => self.pairs(field, context).map(Body::Form),
            "json" => {
                self.warn_of_json_text(field, "write it as a map");
                self.template(field, context).map(Body::Json)
            }
            _ if field.value.is_null() => self.report(
                field,
                Flaw::new("`body` has no value").help("to send none, write `body: \"\"`"),
            ),
            _ => {
                if !has_content_type {
                    self.warn_of_json_text(
                        field,
                        "write a map under `json`, or set the `content-type` header",
                    );
                }
                self.message(field, context).map(Body::Raw)
            }
        }
    }

    /// A value that is sent as text: a scalar as it was written, a list or a map as JSON.
    pub(super) fn message(&mut self, field: Field<'_>, context: Context) -> Option<Template> {
        match field.value.text() {
            Some(_) => self.wordy_template(field, context),
            None => self.template(field, context),
        }
    }
}

impl Template {
    pub(super) fn may_be_map(&self) -> bool {
        match &self.0 {
            Shape::Map(_) => true,
            Shape::Text(text) => matches!(text.0.as_slice(), [Part::Hole(_)]),
            Shape::Constant(_) | Shape::List(_) => false,
        }
    }
}

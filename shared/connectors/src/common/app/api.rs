//! Calls one app's JSON API within a time limit, and says what kind of failure a failure is.
//!
//! Invariant: no message holds a credential, and no redirect takes one to another origin.

use std::time::{Duration, Instant};

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method};
use jiff::Timestamp;
use serde_json::Value;
use tripline_outbound::{Client, Request, Response};
use tripline_ports::{Connection, Failure, MAX_PAGE_BYTES, permanent, transient};
use url::Url;

use crate::common::{exchange, mask, unanswered};
use crate::http::answer::MAX_RETRY_AFTER;
use crate::http::request::AGENT;

/// Room for the largest page, after base64 has grown it.
const MAX_ANSWER_BYTES: usize = MAX_PAGE_BYTES / 2 * 3;

const MAX_MESSAGE_CHARS: usize = 500;

/// What is particular to one app's API.
pub(crate) struct Dialect {
    pub headers: &'static [(&'static str, &'static str)],
    /// What went wrong, if anything did.
    pub complaint: fn(&Answer, Timestamp) -> Option<Complaint>,
}

/// An app's own account of a failure.
pub(crate) struct Complaint {
    pub message: String,
    pub kind: Kind,
}

pub(crate) enum Kind {
    Refused,
    SignedOut,
    /// It may work later, and may have been done in part.
    Transient,
    /// It was not taken. The wait is for when the answer has no `Retry-After`.
    Unavailable(Option<Duration>),
}

pub(crate) struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    /// Null if the body is empty or not JSON.
    pub json: Value,
    follows_a_write: bool,
}

pub(crate) enum ApiFault {
    /// The app understood, and said no.
    Refused {
        status: u16,
        message: String,
    },
    Other(Failure),
}

pub(crate) struct Api {
    client: Client,
    /// The app's name in messages.
    title: &'static str,
    dialect: &'static Dialect,
    root: Url,
    authorization: Option<HeaderValue>,
    secrets: Vec<String>,
    now: Timestamp,
    started: Instant,
    limit: Duration,
}

impl Api {
    pub fn new(
        client: &Client,
        title: &'static str,
        dialect: &'static Dialect,
        root: &str,
        now: Timestamp,
        limit: Duration,
    ) -> Result<Self, Failure> {
        let root = Url::parse(root).ok().filter(|root| !root.cannot_be_a_base());
        Ok(Self {
            client: client.clone(),
            title,
            dialect,
            root: root.ok_or_else(|| permanent("the connection's address is not a URL"))?,
            authorization: None,
            secrets: Vec::new(),
            now,
            started: Instant::now(),
            limit,
        })
    }

    pub fn sign_in(&mut self, scheme: &str, credential: &str) -> Result<(), Failure> {
        let mut value = HeaderValue::from_str(&format!("{scheme} {credential}"))
            .map_err(|_| permanent("the connection's token holds what a header cannot"))?;
        value.set_sensitive(true);
        self.authorization = Some(value);
        self.hide(credential);
        Ok(())
    }

    pub fn hide(&mut self, secret: &str) {
        self.secrets.push(secret.into());
    }

    pub fn hide_credentials(&mut self, connection: &Connection) {
        connection.credentials.values().filter_map(Value::as_str).for_each(|text| self.hide(text));
        self.secrets.extend(mask::likely_keys(connection));
    }

    /// Whether more than this share of the time limit has gone.
    pub fn has_spent(&self, share: f32) -> bool {
        self.started.elapsed() > self.limit.mul_f32(share)
    }

    /// Each part of `path` is one segment, whatever it holds.
    pub fn url(&self, path: &[&str], query: &[(&str, &str)]) -> Url {
        let mut url = self.root.clone();
        url.path_segments_mut().expect("the root can be a base").pop_if_empty().extend(path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value, ApiFault> {
        Ok(self.send(Method::GET, self.url(path, query), Body::None).await?.json)
    }

    pub async fn post(&self, path: &[&str], body: Body<'_>) -> Result<Value, ApiFault> {
        Ok(self.send(Method::POST, self.url(path, &[]), body).await?.json)
    }

    /// Succeeds also if it was not there.
    pub async fn delete(&self, path: &[&str]) -> Result<(), ApiFault> {
        found(self.send(Method::DELETE, self.url(path, &[]), Body::None).await).map(drop)
    }

    /// As [`Self::post`], for a step: a failure has the request and the answer.
    pub async fn post_for_step(&self, path: &[&str], body: Body<'_>) -> Result<Value, Failure> {
        let request = self.request(Method::POST, self.url(path, &[]), body);
        let failed = |failure: Failure| failure.with_request(exchange::sent(&request));
        let response = self.client.send(&request).await.map_err(unanswered).map_err(failed)?;
        let refused = |it: ApiFault| failed(it.into()).with_response(exchange::answered(&response));
        Ok(self.read(&response).map_err(refused)?.json)
    }

    pub async fn send(&self, method: Method, url: Url, body: Body<'_>) -> Result<Answer, ApiFault> {
        self.read(&self.client.send(self.request(method, url, body)).await.map_err(unanswered)?)
    }

    fn read(&self, response: &Response) -> Result<Answer, ApiFault> {
        let title = self.title;
        if response.truncated {
            let limit = MAX_ANSWER_BYTES >> 20;
            let message = format!("{title}'s answer is over the limit of {limit} MB");
            return Err(permanent(message).into());
        }
        let answer = Answer {
            status: response.status.as_u16(),
            json: tripline_text::json::parse(&response.body).unwrap_or_default(),
            headers: response.headers.clone(),
            follows_a_write: response.follows_a_write,
        };
        if answer.json.is_null() && answer.status == 200 {
            return Err(self.unexpected("JSON"));
        }
        match (self.dialect.complaint)(&answer, self.now) {
            Some(complaint) => Err(self.fault(&answer, complaint)),
            None => Ok(answer),
        }
    }

    /// For a success that lacks what the app's docs promise, as a proxy's page does.
    pub fn unexpected(&self, what: &str) -> ApiFault {
        transient(format!("{}'s answer holds no {what}", self.title)).into()
    }

    fn request(&self, method: Method, url: Url, body: Body<'_>) -> Request {
        let mut headers = HeaderMap::new();
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        for (name, value) in self.dialect.headers {
            headers.insert(*name, HeaderValue::from_static(value));
        }
        headers.extend(self.authorization.clone().map(|value| (AUTHORIZATION, value)));
        let (media_type, body) = body.encode();
        headers.extend(media_type.map(|media| (CONTENT_TYPE, HeaderValue::from_static(media))));
        Request {
            method,
            url,
            headers,
            body: body.into(),
            confidential: true,
            timeout: self.limit.saturating_sub(self.started.elapsed()),
            limit: MAX_ANSWER_BYTES,
        }
    }

    fn fault(&self, answer: &Answer, Complaint { message, kind }: Complaint) -> ApiFault {
        let (title, status) = (self.title, answer.status);
        let message = match self.quote(message) {
            said if said.is_empty() => format!("{title} answered {status}"),
            said if status == 200 => format!("{title} answered: {said}"),
            said => format!("{title} answered {status}: {said}"),
        };
        let asked = answer.number(RETRY_AFTER.as_str()).map(Duration::from_secs);
        let later = |wait: Option<Duration>, is_unavailable, message| {
            let retry_after = asked.or(wait).map(|wait| wait.min(MAX_RETRY_AFTER));
            Failure { retry_after, is_unavailable, ..transient(message) }.into()
        };
        match kind {
            // Something in front of the app may be speaking, such as a firewall.
            Kind::Refused if answer.json.is_null() && status != 404 => permanent(message).into(),
            Kind::Refused => ApiFault::Refused { status, message },
            Kind::SignedOut => Failure::signed_out(message).into(),
            Kind::Transient => later(None, false, message),
            Kind::Unavailable(wait) => later(wait, !answer.follows_a_write, message),
        }
    }

    /// Masks before it shortens, since half a secret would not be recognised.
    fn quote(&self, message: String) -> String {
        let masked = mask::hide(message, &self.secrets);
        let on_one_line = |c: char| if c.is_control() { ' ' } else { c };
        masked.trim().chars().map(on_one_line).take(MAX_MESSAGE_CHARS).collect()
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Body<'a> {
    None,
    Form(&'a [(&'a str, &'a str)]),
    Json(&'a Value),
}

impl Body<'_> {
    pub fn encode(self) -> (Option<&'static str>, String) {
        match self {
            Self::None => (None, String::new()),
            Self::Form(pairs) => (
                Some("application/x-www-form-urlencoded"),
                form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish(),
            ),
            Self::Json(value) => (Some("application/json"), value.to_string()),
        }
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn number(&self, header: &str) -> Option<u64> {
        self.header(header)?.trim().parse().ok()
    }

    /// What the status alone says: `None` for a success.
    pub fn kind(&self) -> Option<Kind> {
        match self.status {
            200..=299 => None,
            401 => Some(Kind::SignedOut),
            429 | 503 => Some(Kind::Unavailable(None)),
            408 | 409 | 500.. => Some(Kind::Transient),
            _ => Some(Kind::Refused),
        }
    }
}

impl From<Failure> for ApiFault {
    fn from(failure: Failure) -> Self {
        Self::Other(failure)
    }
}

impl From<ApiFault> for Failure {
    fn from(fault: ApiFault) -> Self {
        match fault {
            ApiFault::Refused { message, .. } => permanent(message),
            ApiFault::Other(failure) => failure,
        }
    }
}

/// Turns a 404 into `None`.
pub(crate) fn found<T>(result: Result<T, ApiFault>) -> Result<Option<T>, ApiFault> {
    match result {
        Err(ApiFault::Refused { status: 404, .. }) => Ok(None),
        other => other.map(Some),
    }
}

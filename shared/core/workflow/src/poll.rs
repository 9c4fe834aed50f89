//! A polled source, and the JSON that its reader is given.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};

use crate::call::optional_text;
use crate::sql::Sql;
use crate::template::{Renderer, Text};
use crate::{EvalError, Expr, Interest, Request, Scope};

#[derive(Debug, Clone)]
pub struct Poll {
    /// At least a second. It does not apply when there is a `schedule`.
    pub every: Duration,
    pub schedule: Option<tripline_schedule::Spec>,
    pub lookback: Duration,
    pub start: Start,
    pub on_resume: OnResume,
    pub source: PollSource,
}

/// What the first check does with what exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// Only notes it.
    Now,
    All,
}

/// What becomes of the items that came during a pause.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnResume {
    Skip,
    CatchUp,
}

/// How an API's answer leads to its next page: an expression over `response`, `poll` and `vars`.
#[derive(Debug, Clone)]
pub enum NextPage {
    Url(Expr),
    /// The request is rendered again, with the value as `poll.cursor`.
    Cursor(Expr),
}

/// What a poll reads.
#[derive(Debug, Clone)]
pub struct PollSource {
    pub(crate) reader: Reader,
    pub(crate) next: Option<NextPage>,
    /// Says that an answer with a good status reports an error.
    pub(crate) fail_when: Option<Expr>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) fingerprint: String,
}

#[derive(Debug, Clone)]
pub(crate) enum Reader {
    Http(Request),
    Feed(Request),
    Sql(Sql),
    Mail(Mail),
    App(Interest),
}

#[derive(Debug, Clone)]
pub(crate) struct Mail {
    pub connection: String,
    pub folder: Option<Text>,
    pub from: Option<Text>,
    pub subject: Option<Text>,
}

impl PollSource {
    /// The source's key under `poll`, or the app's name, which names its reader.
    pub fn kind(&self) -> &'static str {
        match &self.reader {
            Reader::Http(_) => "http",
            Reader::Feed(_) => "feed",
            Reader::Sql(_) => "sql",
            Reader::Mail(_) => "mail",
            Reader::App(interest) => interest.app(),
        }
    }

    pub(crate) fn interest(&self) -> Option<&Interest> {
        match &self.reader {
            Reader::App(interest) => Some(interest),
            _ => None,
        }
    }

    pub fn connection(&self) -> Option<&str> {
        match &self.reader {
            Reader::Http(request) | Reader::Feed(request) => request.connection(),
            Reader::Sql(sql) => Some(&sql.connection),
            Reader::Mail(mail) => Some(&mail.connection),
            Reader::App(interest) => interest.connection(),
        }
    }

    /// The secrets that rendering needs. Only a request can have any.
    pub fn secrets(&self) -> &BTreeSet<String> {
        static NONE: BTreeSet<String> = BTreeSet::new();
        match &self.reader {
            Reader::Http(request) | Reader::Feed(request) => request.secrets(),
            Reader::Sql(_) | Reader::Mail(_) | Reader::App(_) => &NONE,
        }
    }

    /// The `timeout` of the request or of the poll, if one is written.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// Text that changes when the file names another source or pages it differently. Layout, the order of keys,
    /// the poll's timing, `fail_when`, `columns` and `fields` do not count, and nor do the values of vars.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// Only `http` can have one.
    pub fn next(&self) -> Option<&NextPage> {
        self.next.as_ref()
    }

    /// The reader's input. `scope` holds `poll` and `vars`.
    pub fn render(
        &self,
        scope: &Scope,
        secrets: &BTreeMap<String, String>,
    ) -> Result<Value, EvalError> {
        let renderer = Renderer::new(scope, secrets);
        match &self.reader {
            Reader::Http(request) | Reader::Feed(request) => {
                request.render_with(&renderer, "GET", None)
            }
            Reader::Sql(sql) => sql.render(&renderer),
            Reader::Mail(mail) => mail.render(&renderer),
            Reader::App(interest) => {
                Ok(json!({"event": interest.event(), "filter": interest.filter(scope)?}))
            }
        }
    }
}

impl Mail {
    fn render(&self, renderer: &Renderer<'_>) -> Result<Value, EvalError> {
        let folder = optional_text(renderer, "folder", self.folder.as_ref())?;
        Ok(json!({
            "folder": folder.as_deref().unwrap_or("INBOX"),
            "from": optional_text(renderer, "from", self.from.as_ref())?,
            "subject": optional_text(renderer, "subject", self.subject.as_ref())?,
        }))
    }
}

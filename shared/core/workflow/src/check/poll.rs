//! Reads a poll: when it checks, and what it reads.

use std::time::Duration;

use serde_json::{Value, json};

use super::Checker;
use super::app::POLL_OPTIONS;
use super::connection::{DATABASE, MAILBOX};
use super::expressions::all;
use super::fields::{Field, Section};
use super::references::Place;
use crate::poll::{Mail, Reader};
use crate::problem::Flaw;
use crate::sql::{Query, Sql};
use crate::template::{Piece, Text, split};
use crate::{NextPage, OnResume, Poll, PollSource, Start};

pub(crate) const POLL_SOURCES: [&str; 4] = ["http", "feed", "sql", "mail"];
const DEFAULT_EVERY: Duration = Duration::from_secs(300);
const DEFAULT_LOOKBACK: Duration = Duration::from_secs(3_600);

impl Checker<'_> {
    pub(super) fn poll(&mut self, field: Field<'_>) -> Option<Poll> {
        let fields = self.section(field, "poll")?;
        let source = self.poll_source(&fields);
        self.timed(&fields, source)
    }

    /// Reads the options that say when `source` is checked.
    pub(super) fn timed(
        &mut self,
        fields: &Section<'_>,
        source: Option<PollSource>,
    ) -> Option<Poll> {
        self.at_most_one(fields, &["every", "schedule"], "keep the one that says when to check");
        let every = fields.get("every").and_then(|field| self.every(field));
        let schedule = fields.get("schedule").and_then(|field| self.schedule(field));
        let lookback = fields.get("lookback").and_then(|field| self.duration_or_zero(field));
        let start = [("now", Start::Now), ("all", Start::All)];
        let start = fields.get("start").and_then(|field| self.choice(field, &start));
        let on_resume = [("skip", OnResume::Skip), ("catch_up", OnResume::CatchUp)];
        let on_resume = fields.get("on_resume").and_then(|field| self.choice(field, &on_resume));
        let source = source?;
        let app = source.interest().and_then(|interest| interest.app);
        let (default_start, default_on_resume) = match source.reader {
            Reader::App(_) if app.is_some_and(|app| app.catches_up) => {
                (Start::Now, OnResume::CatchUp)
            }
            Reader::Http(_) | Reader::Feed(_) | Reader::App(_) => (Start::Now, OnResume::Skip),
            Reader::Sql(_) => (Start::Now, OnResume::CatchUp),
            Reader::Mail(_) => (Start::All, OnResume::CatchUp),
        };
        Some(Poll {
            every: every.or(app.and_then(|app| app.poll_every)).unwrap_or(DEFAULT_EVERY),
            schedule,
            lookback: lookback.unwrap_or(DEFAULT_LOOKBACK),
            start: start.unwrap_or(default_start),
            on_resume: on_resume.unwrap_or(default_on_resume),
            source,
        })
    }

    fn every(&mut self, field: Field<'_>) -> Option<Duration> {
        Some(self.duration_or_zero(field)?).filter(|every| every.as_secs() >= 1).or_else(|| {
            self.report(field, Flaw::new("`every` must be at least 1s").help("write one like `5m`"))
        })
    }

    fn poll_source(&mut self, poll: &Section<'_>) -> Option<PollSource> {
        let field = self.exactly_one(poll, "source", &POLL_SOURCES)?;
        self.reads.clear();
        let reader = match field.name {
            "http" => self.request(field, "polled_request", Place::POLL).map(Reader::Http),
            "feed" => self.request(field, "request", Place::POLL).map(Reader::Feed),
            "sql" => self.sql(field).map(Reader::Sql),
            _ => self.mail(field).map(Reader::Mail),
        };
        let reads_cursor = self
            .reads
            .iter()
            .any(|path| path[0] == "poll" && path.get(1).is_none_or(|field| field == "cursor"));
        self.beside_or_inside(poll, field, "timeout", &["http", "feed"]);
        let timeout = poll.get("timeout").and_then(|field| self.call_timeout(field, Place::POLL));
        let next_field = self.of_http(poll, field, "next");
        let next = next_field.map(|next| self.next_page(next));
        let fail_when = self.of_http(poll, field, "fail_when");
        let fail_when = fail_when.and_then(|field| self.condition(field, Place::NEXT_PAGE));
        let next = match next {
            Some(next) => Some(next?),
            None => None,
        };
        let reader = reader?;
        match (next_field.filter(|_| matches!(next, Some(NextPage::Cursor(_)))), reads_cursor) {
            (Some(next), false) => {
                let flaw = Flaw::new(
                    "the request never reads `poll.cursor`, so every page would be the first",
                );
                let help = "send it, as in `query: {cursor: \"{{ poll.cursor }}\"}`";
                return self.report_key(next, flaw.help(help));
            }
            (None, true) => {
                self.warn_at(field, "`poll.cursor` is always null without `next: {cursor: …}`");
            }
            _ => {}
        }
        let timeout = match &reader {
            Reader::Http(request) | Reader::Feed(request) => request.timeout().or(timeout),
            Reader::Sql(_) | Reader::Mail(_) | Reader::App(_) => timeout,
        };
        let fingerprint = fingerprint(field, next_field);
        Some(PollSource { reader, next, fail_when, timeout, fingerprint })
    }

    /// A key that only a poll of an API can have.
    fn of_http<'n>(
        &mut self,
        poll: &Section<'n>,
        source: Field<'n>,
        key: &str,
    ) -> Option<Field<'n>> {
        let field = self.beside_or_inside(poll, source, key, &["http"])?;
        if source.name == "http" {
            return Some(field);
        }
        let flaw = Flaw::new(format!("`{key}` works with `http`, not `{}`", source.name));
        self.report_key(field, flaw.help("remove it"))
    }

    /// A key of the poll that the sources in `takers` may hold instead.
    fn beside_or_inside<'n>(
        &mut self,
        poll: &Section<'n>,
        source: Field<'n>,
        key: &str,
        takers: &[&str],
    ) -> Option<Field<'n>> {
        let inside =
            source.children().find(|child| child.name == key && takers.contains(&source.name));
        if let (Some(beside), Some(_)) = (poll.get(key), inside) {
            let flaw = Flaw::new(format!("the poll and its request both have a `{key}`"));
            self.report_key::<()>(beside, flaw.help("remove one of them"));
        }
        inside.or(poll.get(key))
    }

    fn next_page(&mut self, field: Field<'_>) -> Option<NextPage> {
        let fields = self.section(field, "next")?;
        let help = "a page leads to the next in one way";
        let way = self.at_most_one(&fields, &["url", "cursor"], help).or_else(|| {
            self.required(
                &fields,
                "cursor",
                "cursor: response.body.next` or `url: response.body.next",
            )
        })?;
        let expr = self.expr(way, Place::NEXT_PAGE)?;
        Some(if way.name == "url" { NextPage::Url(expr) } else { NextPage::Cursor(expr) })
    }

    fn sql(&mut self, field: Field<'_>) -> Option<Sql> {
        let fields = self.section(field, "sql")?;
        let connection = self
            .required(&fields, "connection", "connection: shop")
            .and_then(|field| self.connection(field, DATABASE));
        let rows = self
            .at_most_one(
                &fields,
                &["table", "query"],
                "name the table in the query, or remove the query",
            )
            .or_else(|| self.required(&fields, "table", "table: orders` or `query: select …"));
        let is_query = rows.is_some_and(|field| field.name == "query");
        if let Some(columns) = fields.get("columns").filter(|_| is_query) {
            let flaw = Flaw::new("`columns` cannot be combined with `query`");
            self.report_key::<()>(columns, flaw.help("list them after the query's `select`"));
        }
        let mut columns = self.column_names(fields.get("columns"));
        if matches!(columns.as_slice(), [only] if only.literal() == Some("*")) {
            columns.clear();
        }
        Some(Sql {
            table: self.setting(rows.filter(|_| !is_query)),
            query: rows.filter(|_| is_query).and_then(|field| self.query(field)),
            columns,
            key: self.column_names(fields.get("key")),
            created: self.setting(fields.get("created")),
            updated: self.setting(fields.get("updated")),
            connection: connection?,
        })
    }

    /// One name, or a list of them.
    fn column_names(&mut self, field: Option<Field<'_>>) -> Vec<Text> {
        let Some(field) = field else { return Vec::new() };
        if field.value.text().is_some_and(|text| text.contains(',') && !text.contains("{{")) {
            let flaw = Flaw::new(format!("`{}` is one name with a comma in it", field.name));
            self.report::<()>(field, flaw.help("put brackets around a list: `[id, total]`"));
        }
        let elements = field.elements().unwrap_or_else(|| vec![field]);
        all(elements.into_iter().map(|element| self.setting(Some(element)))).unwrap_or_default()
    }

    fn query(&mut self, field: Field<'_>) -> Option<Query> {
        let text = self.filled_text(field, Place::POLL)?;
        let written = field.value.text()?;
        let query = Query::new(&text).map_err(|(index, flaw)| {
            let mut starts = split(written).into_iter().flatten().filter_map(|piece| match piece {
                Piece::Source(_, start) => Some(start),
                Piece::Literal(_) => None,
            });
            flaw.at(starts.nth(index).unwrap_or_default())
        });
        self.accept(field, query)
    }

    fn mail(&mut self, field: Field<'_>) -> Option<Mail> {
        let fields = self.section(field, "mail")?;
        let connection = self
            .required(&fields, "connection", "connection: inbox")
            .and_then(|field| self.connection(field, MAILBOX));
        let filter = fields.get("filter").and_then(|field| self.section(field, "filter"));
        Some(Mail {
            folder: self.setting(fields.get("folder")),
            from: self.setting(filter.as_ref().and_then(|filter| filter.get("from"))),
            subject: self.setting(filter.as_ref().and_then(|filter| filter.get("subject"))),
            connection: connection?,
        })
    }

    /// Text that is the same at every check.
    pub(super) fn setting(&mut self, field: Option<Field<'_>>) -> Option<Text> {
        self.filled_text(field?, Place::SETTING)
    }
}

/// The source as sorted JSON, with each short form written out.
pub(super) fn fingerprint(source: Field<'_>, next: Option<Field<'_>>) -> String {
    let mut settings = match source.value.to_json() {
        Value::Object(settings) => settings,
        url => [("url".to_owned(), url)].into_iter().collect(),
    };
    settings.retain(|key, _| {
        !POLL_OPTIONS.contains(&key.as_str())
            && !["columns", "fields", "fail_when"].contains(&key.as_str())
    });
    settings.extend(next.map(|next| ("next".to_owned(), next.value.to_json())));
    if let Some(key) = settings.get_mut("key").filter(|key| !key.is_array()) {
        *key = json!([key]);
    }
    let mut canonical = json!({source.name: settings});
    tidy(&mut canonical);
    canonical.sort_all_objects();
    canonical.to_string()
}

/// Drops the blanks inside each `{{ }}`, and the line break that ends a block of text.
fn tidy(value: &mut Value) {
    match value {
        Value::String(text) => {
            let Ok(pieces) = split(text.trim_end_matches('\n')) else { return };
            let tidied = pieces.into_iter().map(|piece| match piece {
                Piece::Literal(literal) => literal.to_owned(),
                Piece::Source(source, _) => ["{{", source, "}}"].concat(),
            });
            *text = tidied.collect();
        }
        Value::Array(items) => items.iter_mut().for_each(tidy),
        Value::Object(fields) => fields.values_mut().for_each(tidy),
        _ => {}
    }
}

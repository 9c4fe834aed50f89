//! Reads a poll: when it checks, and what it reads.

use std::time::Duration;

use serde_json::{Value, json};

use super::Checker;
use super::fields::{Field, Section};
use super::references::Context;
use crate::catalogue::{Argument, ArgumentType, Operation};
use crate::problem::Flaw;
use crate::template::{Piece, Text, split};
use crate::{NextPage, OnResume, Poll, PollSource, Start};

pub(super) const POLL_OPTIONS: [&str; 6] =
    ["every", "schedule", "lookback", "start", "on_resume", "timeout"];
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
        let every = fields.read("every", |field| self.every(field));
        let schedule = fields.read("schedule", |field| {
            let spec = self.schedule(field)?;
            let flaw = Flaw::new("a poll's `except` cannot be a var").help("write the dates out");
            if spec.var().is_some() { self.report(field, flaw) } else { Some(spec) }
        });
        let lookback = fields.read("lookback", |field| self.duration_or_zero(field));
        let start = [("now", Start::Now), ("all", Start::All)];
        let start = fields.read("start", |field| self.choice(field, &start));
        let on_resume = [("skip", OnResume::Skip), ("catch_up", OnResume::CatchUp)];
        let on_resume = fields.read("on_resume", |field| self.choice(field, &on_resume));
        let source = source?;
        Some(Poll {
            every: every.unwrap_or(source.polling.every()),
            schedule,
            lookback: lookback.unwrap_or(DEFAULT_LOOKBACK),
            start: start.unwrap_or(source.polling.start),
            on_resume: on_resume.unwrap_or(source.polling.on_resume),
            source,
        })
    }

    fn every(&mut self, field: Field<'_>) -> Option<Duration> {
        Some(self.duration_or_zero(field)?).filter(|every| every.as_secs() >= 1).or_else(|| {
            self.report(field, Flaw::new("`every` must be at least 1s").help("write one like `5m`"))
        })
    }

    fn poll_source(&mut self, poll: &Section<'_>) -> Option<PollSource> {
        let names: Vec<&str> = self.catalogue.sources().map(|it| &*it.name).collect();
        let field = self.exactly_one(poll, "source", &names)?;
        let source = self.catalogue.sources().find(|it| it.name == field.name)?;
        self.reads.clear();
        let call = self.call(field, source, Context::POLL);
        let reads_cursor = self
            .reads
            .iter()
            .any(|path| path[0] == "poll" && path.get(1).is_none_or(|field| field == "cursor"));
        self.beside_or_inside(poll, field, "timeout", source.is_request);
        let timeout = poll.read("timeout", |field| self.call_timeout(field, Context::POLL));
        let next_field = self.paging_key(poll, field, source, "next");
        let next = next_field.map(|next| self.next_page(next));
        let fail_when = self.paging_key(poll, field, source, "fail_when");
        let fail_when = fail_when.and_then(|field| self.condition(field, Context::NEXT_PAGE));
        let next = match next {
            Some(next) => Some(next?),
            None => None,
        };
        let mut call = call?;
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
        call.timeout = call.timeout.or(timeout);
        let (polling, fingerprint) =
            (source.poll.clone(), fingerprint(field, &source.arguments, next_field));
        Some(PollSource { call, polling, interest: None, next, fail_when, fingerprint })
    }

    /// A key that only the poll of a paged source can have.
    fn paging_key<'n>(
        &mut self,
        poll: &Section<'n>,
        written: Field<'n>,
        source: &Operation,
        key: &str,
    ) -> Option<Field<'n>> {
        let field = self.beside_or_inside(poll, written, key, source.poll.paged)?;
        if source.poll.paged {
            return Some(field);
        }
        let paged = self.catalogue.sources().filter(|it| it.poll.paged);
        let paged = paged.map(|it| &*it.name).collect::<Vec<_>>().join("` or `");
        let flaw = Flaw::new(format!("`{key}` works with `{paged}`, not `{}`", source.name));
        self.report_key(field, flaw.help("remove it"))
    }

    /// A key of the poll, which the source's request may hold instead.
    fn beside_or_inside<'n>(
        &mut self,
        poll: &Section<'n>,
        source: Field<'n>,
        key: &str,
        may_be_inside: bool,
    ) -> Option<Field<'n>> {
        let inside = source.children().find(|child| child.name == key && may_be_inside);
        if let (Some(beside), Some(_)) = (poll.get(key), inside) {
            let flaw = Flaw::new(format!("the poll and its request both have a `{key}`"));
            self.report_key::<()>(beside, flaw.help("remove one of them"));
        }
        inside.or(poll.get(key))
    }

    fn next_page(&mut self, field: Field<'_>) -> Option<NextPage> {
        let fields = self.section(field, "next")?;
        let help = "a page leads to the next in one way";
        let example = "cursor: response.body.next` or `url: response.body.next";
        let way = self.at_most_one(&fields, &["url", "cursor"], help);
        let way = way.or_else(|| self.required(&fields, "cursor", example))?;
        let expr = self.expr(way, Context::NEXT_PAGE)?;
        Some(if way.name == "url" { NextPage::Url(expr) } else { NextPage::Cursor(expr) })
    }

    /// Text that is the same at every check.
    pub(super) fn setting(&mut self, field: Option<Field<'_>>) -> Option<Text> {
        self.filled_text(field?, Context::SETTING)
    }
}

/// The source as sorted JSON, with each short form written out. Its hash is stored, so it must never change.
pub(super) fn fingerprint(source: Field, arguments: &[Argument], next: Option<Field>) -> String {
    let mut settings = match source.value.to_json() {
        Value::Object(settings) => settings,
        url => [("url".to_owned(), url)].into_iter().collect(),
    };
    settings.retain(|key, value| match arguments.iter().find(|it| it.name == *key) {
        Some(argument) => {
            if argument.kind == ArgumentType::Words && !value.is_array() {
                *value = json!([value]);
            }
            !argument.rules.keeps_seen
        }
        None => !POLL_OPTIONS.contains(&key.as_str()) && key != "fail_when",
    });
    settings.extend(next.map(|next| ("next".to_owned(), next.value.to_json())));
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

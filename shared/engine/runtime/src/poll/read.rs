//! Asks a source for its pages, one after another.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tripline_mask::Mask;
use tripline_ports::{Ask, Contents, Listing, Severity, Source};
use tripline_records::Error;
use tripline_rules::Json;
use tripline_workflow::{Answer, Lead, Next, Scope};

use super::check::{Checker, Halt};
use super::page::Page;
use super::paging::{Evidence, NextPage, PageSummary, PagesRead};
use crate::connect::CallError;

/// How to ask for a page after the first.
#[derive(Default, Serialize, Deserialize)]
struct PageCursor {
    /// For the source.
    resume: Option<Value>,
    /// For `poll.cursor`.
    cursor: Option<Value>,
}

impl PageCursor {
    /// `link` is the source's own way on, and `address` is that of the page.
    fn of(lead: Lead, link: Option<Value>, address: Value) -> Option<(Self, Evidence)> {
        let (resume, cursor, evidence) = match lead.next? {
            Next::Link => (link?, None, Evidence::Address),
            // An absolute URL needs no base, and must compare equal from any page.
            Next::Url(url) if url.as_str().is_some_and(is_absolute) => {
                (json!({"url": url}), None, Evidence::Address)
            }
            Next::Url(url) => (json!({"url": url, "from": address}), None, Evidence::Address),
            Next::Cursor(cursor) => (json!({}), Some(cursor), Evidence::Cursor),
            Next::Guess(cursor) => (json!({"is_guess": true}), Some(cursor), Evidence::Guess),
        };
        let evidence = if lead.has_more { Evidence::Certain } else { evidence };
        Some((Self { resume: Some(resume), cursor }, evidence))
    }
}

fn is_absolute(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://")
}

/// A request, but for its connection, and what must not be recorded of its answer.
struct Asking {
    ask: Ask,
    scope: Scope,
    mask: Mask,
}

fn parsed(json: Option<&Json>) -> Option<Value> {
    serde_json::from_str(json?.inline()?).ok()
}

impl Checker<'_> {
    pub(super) async fn read_pages(&mut self) -> Result<(), Halt> {
        let (mut pages_read, mut last_session) = (PagesRead::default(), Value::Null);
        while !self.check.is_read {
            self.memory.shrink(self.staged_bytes() + self.listed_so_far.bytes());
            self.make_time(self.timeout()).await?;
            let Asking { ask, scope, mut mask } = self.asking(last_session.take()).await?;
            let source = self.source()?;
            let read = |connection, timeout| {
                let ask = Ask { connection, timeout, ..ask.clone() };
                async move { source.read(&ask).await }
            };
            let connection = self.poll.source.call.connection();
            let reading = self.poller.connections.through(connection, &mut mask, ask.timeout, read);
            let listing = self.memory.count(reading).await;
            let Listing { contents, next, memo } = listing.map_err(|error| self.halt(error))?;

            let is_api = matches!(contents, Contents::Response { .. });
            let own_cursor =
                |resume| (PageCursor { resume: Some(resume), cursor: None }, Evidence::Certain);
            let (items, unfiltered, onward) = match contents {
                Contents::Items(listed) => {
                    (Page::Listed(self.items_of(listed, &mask).into()), None, next.map(own_cursor))
                }
                Contents::Partial { items, problem } => {
                    self.check.warn(&mask.text(problem));
                    (Page::Listed(self.items_of(items, &mask).into()), None, next.map(own_cursor))
                }
                Contents::Unchanged => {
                    self.check.is_unchanged = true;
                    (Page::Texts([].into()), None, next.map(own_cursor))
                }
                Contents::Response { status, headers, body, address, session } => {
                    let answer = Answer {
                        status,
                        headers: &headers,
                        body: &body,
                        has_link: next.is_some(),
                        number: u64::from(self.check.pages) + 1,
                        earlier_count: self.check.page_count,
                        earlier_fields: &self.check.page_fields,
                    };
                    let path = self.arrival.trigger.items.as_ref();
                    let page = self.poll.source.read_answer(path, scope, &answer);
                    let mut page = page.map_err(|message| Halt::refused(mask.text(message)))?;
                    if let Some(why) = page.lead.unread.take() {
                        self.check.cut_short(&mask.text(why));
                    }
                    if let Some(warning) = page.lead.warning.take() {
                        self.check.warn(&mask.text(warning));
                    }
                    self.check.page_count = page.lead.page_count;
                    self.check.page_fields =
                        page.fields.into_iter().map(|name| mask.text(name)).collect();
                    last_session = session;
                    let items = Page::Texts(page.items.into());
                    (items, page.unfiltered, PageCursor::of(page.lead, next, address))
                }
            };
            let mut turn = None;
            if let Some((onward, evidence)) = onward {
                let summary = match &unfiltered {
                    Some(listed) => PageSummary::of(listed.iter()),
                    None => items.summary(),
                };
                let text = serde_json::to_string(&onward).map_err(Error::from)?;
                let followed =
                    pages_read.follow(self.check.pages + 1, summary, (&text, evidence), is_api);
                match followed.map_err(Halt::refused)? {
                    NextPage::Follow => turn = Some(text),
                    NextPage::End => {}
                    NextPage::GiveUp(why) => self.check.cut_short(&why),
                }
            }
            let parts = self.check.parts.len();
            self.sift(items, &mask).await?;
            self.check.pages += 1;
            self.check.is_read = turn.is_none();
            self.check.next_page = turn.map(|turn| Json::Inline(mask.hide(turn).into()));
            self.check.memo = memo.map(|memo| Json::of(&memo)).or(self.check.memo.take());
            if self.check.parts.len() > parts {
                self.save().await?;
            }
        }
        Ok(())
    }

    /// A page that may have timed out because it had to wait for room is no fault of its source.
    fn halt(&self, error: CallError) -> Halt {
        match Halt::from(error) {
            Halt::Failed(failure)
                if failure.severity == Severity::Transient
                    && failure.retry_after.is_none()
                    && self.memory.has_waited() =>
            {
                Halt::OutOfTime
            }
            halt => halt,
        }
    }

    /// Tells the source which of its items are queued.
    pub(super) async fn acknowledge(&mut self) -> Result<(), Halt> {
        if self.marks.is_empty() {
            return Ok(());
        }
        self.make_time(self.timeout()).await?;
        let Asking { ask, mut mask, .. } = self.asking(Value::Null).await?;
        let (source, marks) = (self.source()?, &self.marks);
        let tell = |connection, timeout| {
            let ask = Ask { connection, timeout, ..ask.clone() };
            async move { source.acknowledge(&ask, marks).await }
        };
        let connection = self.poll.source.call.connection();
        Ok(self.poller.connections.through(connection, &mut mask, ask.timeout, tell).await?)
    }

    fn source(&self) -> Result<&dyn Source, Halt> {
        let kind = self.poll.source.call.kind();
        let source = self.poller.connectors.source(kind);
        source.ok_or_else(|| Halt::refused(format!("this build of tripline cannot poll `{kind}`")))
    }

    async fn asking(&self, session: Value) -> Result<Asking, Halt> {
        let check = &self.check;
        let secrets = self.poller.caller.secrets_named(self.poll.source.call.secrets()).await?;
        let mut mask = Mask::new(secrets.values());
        let stored = check.next_page.as_ref().and_then(Json::inline);
        if let Some(name) = self.poll.source.call.connection().filter(|_| stored.is_some())
            && let Some((_, connection)) = self.poller.connections.open(name).await?
        {
            mask.add_credentials(&connection);
        }
        let turn = stored.map(|turn| serde_json::from_str(&mask.reveal(turn))).transpose();
        let PageCursor { mut resume, cursor } = turn
            .map_err(|_| Halt::refused("a secret changed between two pages"))?
            .unwrap_or_default();
        if let Some(Value::Object(resume)) = &mut resume
            && self.poll.source.polling.paged
        {
            resume.insert("session".into(), session);
            resume.insert("secrets".into(), secrets.values().cloned().collect());
        }

        let since = check.since.unwrap_or(Timestamp::UNIX_EPOCH);
        let poll = json!({
            "since": format!("{since:.0}"),
            "since_unix": since.as_second(),
            "now": format!("{:.0}", check.started_at),
            "latest": parsed(check.earlier_latest.as_ref()),
            "cursor": cursor,
        });
        let mut scope = self.arrival.scope_of("null".into());
        scope.set("poll", poll);
        let input = self.poll.source.render(&scope, &secrets);
        let ask = Ask {
            input: input.map_err(|error| Halt::refused(mask.text(error.to_string())))?,
            connection: None,
            since: check.since,
            remember: self.arrival.trigger.remember,
            now: self.poller.records.now(),
            is_baseline: check.is_baseline,
            resume,
            memo: parsed(check.earlier_memo.as_ref()),
            in_full: check.in_full,
            timeout: self.timeout(),
        };
        Ok(Asking { ask, scope, mask })
    }
}

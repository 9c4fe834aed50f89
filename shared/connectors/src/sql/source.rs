//! The `sql` source: reads one page of a table or a query, on a connection of its own.

use async_trait::async_trait;
use jiff::Timestamp;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tripline_outbound::Guard;
use tripline_ports::{Ask, Contents, Failure, Listing, Source, permanent};

use crate::sql::app::target;
use crate::sql::cell::Cell;
use crate::sql::clock::Clock;
use crate::sql::dialect::Statement;
use crate::sql::driver::{Column, Session, Target, first_column, within};
use crate::sql::input::{Input, table_path};
use crate::sql::page::{Limits, Page, null_key};
use crate::sql::plan::{self, Plan, Shape};
use crate::sql::window::{Memo, Window};

pub struct SqlSource {
    pub(super) guard: Guard,
    pub(super) limits: Limits,
}

/// Where a page starts.
#[derive(Serialize, Deserialize)]
struct Position {
    key: Vec<Cell>,
    /// [`Clock::offset`] in seconds, which must not change within a check.
    offset: i32,
    /// [`Window::since`], which must not either.
    since: Option<Timestamp>,
}

#[async_trait]
impl Source for SqlSource {
    fn kind(&self) -> &'static str {
        "sql"
    }

    async fn read(&self, ask: &Ask) -> Result<Listing, Failure> {
        let connection = ask.connection.as_ref();
        let connection = connection.ok_or_else(|| permanent("`sql` needs a `connection`"))?;
        let target = target(&self.guard, connection, ask.timeout)?;
        let input = Input::deserialize(&ask.input)
            .map_err(|error| permanent(format!("the `sql` settings cannot be read: {error}")))?;
        let resume = ask.resume.as_ref().map(Position::deserialize).transpose();
        let resume = resume.map_err(|_| lost_position())?;
        within(&target, async {
            let mut reader = Reader::open(ask, &target, resume, self.limits).await?;
            let listing = match &input.table {
                Some(table) => reader.table(&table_path(table).map_err(permanent)?, input).await,
                None => reader.query(&input).await,
            }?;
            reader.session.close().await;
            Ok(listing)
        })
        .await
    }
}

struct Reader<'a> {
    ask: &'a Ask,
    target: &'a Target<'a>,
    session: Box<dyn Session>,
    clock: Clock,
    window: Window,
    /// For the next check. Only the first page has one.
    memo: Option<Memo>,
    /// The key that the page starts at. It is empty for the first.
    start: Vec<Cell>,
    limits: Limits,
}

impl<'a> Reader<'a> {
    async fn open(
        ask: &'a Ask,
        target: &'a Target<'a>,
        resume: Option<Position>,
        limits: Limits,
    ) -> Result<Self, Failure> {
        let mut session = target.open().await?;
        let asked = ask.since.unwrap_or(Timestamp::UNIX_EPOCH);
        let (since, memo) = match &resume {
            Some(position) => (position.since.unwrap_or(asked), None),
            None => {
                // A baseline passes over all that came before it, committed or not.
                let last = ask.memo.as_ref().filter(|_| !ask.is_baseline);
                let last = last.and_then(|memo| Memo::deserialize(memo).ok()).unwrap_or_default();
                let open = session.open_transactions().await?;
                let (since, memo) = last.follow(open, asked, ask.now, ask.remember);
                (since, Some(memo))
            }
        };
        let time = ask.since.map_or(ask.now, |_| since);
        let (clock, start) = match resume {
            Some(Position { key, offset, .. }) => {
                let offset = Offset::from_seconds(offset).map_err(|_| lost_position())?;
                (Clock::new(offset, time, target), key)
            }
            None => (Clock::at(time, target, &mut *session).await?, vec![]),
        };
        session.set_offset(clock.offset).await?;
        let window = Window { asked, since };
        Ok(Self { ask, target, session, clock, window, memo, start, limits })
    }

    async fn table(&mut self, table: &[String], mut input: Input) -> Result<Listing, Failure> {
        let dialect = self.target.address.dialect;
        if input.key.is_empty() {
            input.key = first_column(&mut *self.session, &dialect.primary_key(table)).await?;
        }
        let columns = self.session.describe(&plan::table_columns(dialect, table, &input)).await?;
        let shape = Shape::new(columns, &input).map_err(permanent)?;
        let from = Statement { sql: dialect.quote_path(table), ..Statement::new(dialect) };
        let since = self.ask.since.map(|_| self.window.since);
        let plan = Plan { shape: &shape, from, since, clock: self.clock };
        if shape.key.is_empty() {
            return self.whole(&plan.page(&[], Limits::WHOLE.rows + 1), &shape).await;
        }
        self.by_key(&plan).await
    }

    async fn query(&mut self, input: &Input) -> Result<Listing, Failure> {
        let query = input.query.as_ref();
        let query = query.ok_or_else(|| permanent("`sql` needs a `table` or a `query`"))?;
        let statement = plan::query(self.target.address.dialect, query, self.clock, self.window);
        let columns = self.session.describe(&statement).await?;
        for column in &columns {
            if let Column { name, read_as: Some(to), .. } = column {
                let cure = format!("select cast(… as {to}) in its place");
                return Err(permanent(format!("{name:?} cannot be read exactly as it is; {cure}")));
            }
        }
        let shape = Shape::new(columns, input).map_err(permanent)?;
        if shape.key.is_empty() {
            return self.whole(&statement, &shape).await;
        }
        // A query keeps its own order, and need not be valid as a subquery, while it fits a page.
        if self.start.is_empty() {
            let page = self.fill(&statement, &shape, self.limits).await?;
            if page.overflow.is_none() {
                return Ok(self.listing(page));
            }
            self.session = self.target.open().await?;
            self.session.set_offset(self.clock.offset).await?;
        }
        let from = Statement { sql: format!("({}\n) q", statement.sql), ..statement };
        self.by_key(&Plan { shape: &shape, from, since: None, clock: self.clock }).await
    }

    async fn whole(&mut self, statement: &Statement, shape: &Shape) -> Result<Listing, Failure> {
        let page = self.fill(statement, shape, Limits::WHOLE).await?;
        if page.overflow.is_some() {
            let (rows, size) = (Limits::WHOLE.rows, Limits::WHOLE.bytes >> 20);
            return Err(permanent(format!(
                "there are more than {rows} rows or {size} MiB; name a `key`, so that they can be \
                 read in pages"
            )));
        }
        Ok(self.listing(page))
    }

    async fn by_key(&mut self, plan: &Plan<'_>) -> Result<Listing, Failure> {
        if self.start.is_empty() {
            if !first_column(&mut *self.session, &plan.null_key()).await?.is_empty() {
                return Err(null_key());
            }
        } else if self.start.len() != plan.shape.key.len() {
            return Err(lost_position());
        }
        let statement = plan.page(&self.start, self.limits.rows + 1);
        let page = self.fill(&statement, plan.shape, self.limits).await?;
        if page.overflow.as_ref().is_some_and(|next| page.items.is_empty() || *next == self.start) {
            return Err(permanent("too many rows share one `key`; name columns that are unique"));
        }
        Ok(self.listing(page))
    }

    async fn fill<'s>(
        &mut self,
        statement: &Statement,
        shape: &'s Shape,
        limits: Limits,
    ) -> Result<Page<'s>, Failure> {
        let mut page = Page::new(shape, limits, self.clock.offset);
        // The first release listed no undated rows of a table, not even in a baseline, and left no
        // memo. Those that the next check finds may be years old.
        let Ask { memo, since, input, .. } = self.ask;
        if memo.is_none() && since.is_some() && input["table"].is_string() {
            page.noted_unless_dated = shape.times();
        }
        self.session.rows(statement, &shape.columns, &mut |row| page.push(&row)).await?;
        Ok(page)
    }

    fn listing(&self, page: Page<'_>) -> Listing {
        let (offset, since) = (self.clock.offset.seconds(), Some(self.window.since));
        let next = page.overflow.map(|key| json!(Position { key, offset, since }));
        let memo = self.memo.as_ref().map(|memo| json!(memo));
        Listing { contents: Contents::Items(page.items), next, memo }
    }
}

fn lost_position() -> Failure {
    permanent("the place where the last page ended no longer fits the `key`")
}

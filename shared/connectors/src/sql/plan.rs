//! Writes the statements that list a table or a query.
//!
//! Pages go by key, and time only filters. So rows that share a time cannot be skipped, a row that
//! changes keeps its place, and a full listing walks an index once.

use jiff::Timestamp;
use jiff::tz::Offset;

use crate::sql::cell::Cell;
use crate::sql::clock::{Clock, FIRST_REAL_TIME};
use crate::sql::dialect::{Dialect, Statement};
use crate::sql::driver::{Column, Kind};
use crate::sql::input::{Input, Param, Query};
use crate::sql::window::Window;

/// Which of a statement's columns play which part.
#[derive(Debug)]
pub(crate) struct Shape {
    pub columns: Vec<Column>,
    /// How many of them, from the first, the event has.
    pub shown: usize,
    pub key: Vec<usize>,
    pub created: Option<usize>,
    pub updated: Option<usize>,
}

impl Shape {
    pub fn new(columns: Vec<Column>, input: &Input) -> Result<Self, String> {
        if columns.is_empty() {
            return Err("the query gives no columns; it must be one `select`".into());
        }
        let shown = if input.columns.is_empty() { columns.len() } else { input.columns.len() };
        let shown = shown.min(columns.len());
        check_names(&Vec::from_iter(columns[..shown].iter().map(|column| &column.name)))?;
        let find = |setting: &str, name: &String| {
            let names = || columns.iter().map(|column| column.name.as_str());
            let found = names().position(|own| own == name);
            let found = found.or_else(|| names().position(|own| own.eq_ignore_ascii_case(name)));
            found.ok_or_else(|| {
                let names = names().collect::<Vec<_>>().join(", ");
                format!("`{setting}` names {name:?}, which is not among the columns: {names}")
            })
        };
        let key = input.key.iter().map(|name| find("key", name)).collect::<Result<Vec<_>, _>>()?;
        let is_inexact = |column: &&Column| matches!(column.kind, Kind::Float | Kind::Json);
        if let Some(Column { name, .. }) = key.iter().map(|at| &columns[*at]).find(is_inexact) {
            return Err(format!("{name:?} holds floats or JSON, so it cannot be the `key`"));
        }
        let created = input.created.as_ref().map(|name| find("created", name)).transpose()?;
        let updated = input.updated.as_ref().map(|name| find("updated", name)).transpose()?;
        Ok(Self { columns, shown, key, created, updated })
    }

    /// The columns by which a table's old rows are left out. With a version number as `updated`
    /// there are none, as any row may have changed.
    pub fn times(&self) -> Vec<usize> {
        let is_time =
            |at: &usize| matches!(self.columns[*at].kind, Kind::Date | Kind::Local | Kind::Instant);
        if self.updated.is_some_and(|at| !is_time(&at)) {
            return Vec::new();
        }
        self.updated.into_iter().chain(self.created).filter(is_time).collect()
    }
}

/// The names of columns become the keys of a map.
pub(crate) fn check_names(names: &[&String]) -> Result<(), String> {
    for (at, name) in names.iter().enumerate() {
        if name.is_empty() {
            return Err(format!("column {} has no name; give it one with `as`", at + 1));
        }
        if names[..at].contains(name) {
            return Err(format!("two columns are named {name:?}; drop or rename one"));
        }
    }
    Ok(())
}

/// Selects the chosen columns of a table, and after them those that only the poll needs.
pub(crate) fn table_columns(dialect: Dialect, table: &[String], input: &Input) -> Statement {
    let mut names: Vec<_> = input.columns.iter().collect();
    for needed in input.key.iter().chain(&input.created).chain(&input.updated) {
        if !names.iter().any(|name| name.eq_ignore_ascii_case(needed)) {
            names.push(needed);
        }
    }
    let list = match input.columns.is_empty() {
        true => "*".into(),
        false => names.iter().map(|name| dialect.quote(name)).collect::<Vec<_>>().join(", "),
    };
    let sql = format!("select {list} from {}", dialect.quote_path(table));
    Statement { sql, ..Statement::new(dialect) }
}

/// A user's query, with its parameters bound. A time that is later than the window's `asked` is
/// `poll.now`, and any other is `poll.since`.
pub(crate) fn query(dialect: Dialect, query: &Query, clock: Clock, window: Window) -> Statement {
    let mut statement = Statement::new(dialect);
    let mut params = query.params.iter();
    for part in &query.parts {
        statement.sql += part;
        let Some(Param { value, time }) = params.next() else { break };
        let time = value.as_str().filter(|_| *time).and_then(|text| text.parse::<Timestamp>().ok());
        let since = time.filter(|time| *time <= window.asked).map(|time| time.min(window.since));
        let placeholder = match since.or(time) {
            // No type compares rightly with both `datetime` and `datetimeoffset`, so the window
            // from `poll.since` to `poll.now` is made wide enough for either.
            Some(time) if dialect == Dialect::SqlServer => {
                let offset = match since {
                    Some(_) => clock.earliest.min(Offset::UTC),
                    None => clock.offset.max(Offset::UTC),
                };
                let local = offset.to_datetime(time).strftime("%Y-%m-%dT%H:%M:%S%.6f").to_string();
                format!("cast({} as datetime2)", statement.bind(Cell::Text(local)))
            }
            Some(time) => {
                let time = since.map_or(time, |since| clock.earliest_instant(since));
                statement.bind(Cell::Instant(time))
            }
            None => statement.bind(Cell::from_json(value)),
        };
        statement.sql += &placeholder;
    }
    statement.sql = without_semicolon(&statement.sql).into();
    statement
}

/// Takes off a closing semicolon, and the line comments after it.
pub(crate) fn without_semicolon(sql: &str) -> &str {
    let is_blank = |line: &str| line.trim().is_empty() || line.trim_start().starts_with("--");
    match sql.rsplit_once(';') {
        // With a quote after it, the semicolon may be inside a string.
        Some((code, rest)) if rest.lines().all(is_blank) && !rest.contains(['\'', '"']) => code,
        _ => sql,
    }
}

/// The rows that one check lists.
pub(crate) struct Plan<'a> {
    pub shape: &'a Shape,
    /// What follows `from`, with its parameters.
    pub from: Statement,
    /// Rows from before this are left out.
    pub since: Option<Timestamp>,
    pub clock: Clock,
}

impl Plan<'_> {
    /// Up to `limit` rows in the order of the key, from the key `start` on.
    pub fn page(&self, start: &[Cell], limit: usize) -> Statement {
        let mut statement = self.from.clone();
        let list = self.shape.columns.iter().map(|column| {
            let name = statement.dialect.quote(&column.name);
            column.read_as.map_or(name.clone(), |to| format!("cast({name} as {to})"))
        });
        let list = list.collect::<Vec<_>>().join(", ");
        let conditions = [self.recent(&mut statement), self.starting_at(start, &mut statement)];
        let order: Vec<_> = self.shape.key.iter().map(|at| self.operand(*at)).collect();
        finish(statement, &list, conditions, &order, limit)
    }

    /// A row with a null in its key, if there is one. No later page would hold it.
    pub fn null_key(&self) -> Statement {
        let mut statement = self.from.clone();
        let nulls: Vec<_> =
            self.shape.key.iter().map(|at| format!("{} is null", self.operand(*at))).collect();
        let conditions = [self.recent(&mut statement), Some(nulls.join(" or "))];
        finish(statement, "1 as v", conditions, &[], 1)
    }

    /// Rows that any of their times puts in the window, and those that have no time at all.
    fn recent(&self, statement: &mut Statement) -> Option<String> {
        let (since, times) = (self.since?, self.shape.times());
        let mut compare = |at: usize, sign: &str, time: Timestamp| {
            let bound = self.clock.lower_bound(self.shape.columns[at].kind, time)?;
            Some(format!("{} {sign} {}", self.operand(at), self.bind(at, bound, statement)))
        };
        let mut ways: Vec<_> = times.iter().filter_map(|at| compare(*at, ">=", since)).collect();
        let unset = times.iter().filter_map(|at| {
            let is_zero = compare(*at, "<", FIRST_REAL_TIME)?;
            Some(format!("({} is null or {is_zero})", self.operand(*at)))
        });
        ways.push(unset.reduce(|one, other| format!("{one} and {other}"))?);
        Some(ways.join(" or "))
    }

    fn starting_at(&self, start: &[Cell], statement: &mut Statement) -> Option<String> {
        let parts: Vec<_> = self.shape.key.iter().copied().zip(start).collect();
        let (&(last, last_value), leading) = parts.split_last()?;
        let is_postgres = statement.dialect == Dialect::Postgres;
        let mut bind = |at, value: &Cell| self.bind(at, value.clone(), statement);
        // PostgreSQL seeks in an index only by the first form, and the others only by the second.
        if is_postgres {
            let (names, values): (Vec<_>, Vec<_>) =
                parts.iter().map(|&(at, value)| (self.operand(at), bind(at, value))).unzip();
            return Some(format!("({}) >= ({})", names.join(", "), values.join(", ")));
        }
        let mut sql = String::new();
        for &(at, value) in leading {
            let name = self.operand(at);
            sql += &format!("{name} > {} or {name} = {} and (", bind(at, value), bind(at, value));
        }
        sql += &format!("{} >= {}", self.operand(last), bind(last, last_value));
        Some(sql + &")".repeat(leading.len()))
    }

    /// A column as it is sorted and compared.
    fn operand(&self, at: usize) -> String {
        let column = &self.shape.columns[at];
        let name = self.from.dialect.quote(&column.name);
        if column.kind == Kind::Label { format!("concat({name})") } else { name }
    }

    fn bind(&self, at: usize, value: Cell, statement: &mut Statement) -> String {
        let placeholder = statement.bind(value);
        match &self.shape.columns[at].bind_as {
            Some(to) => format!("cast({placeholder} as {to})"),
            None => placeholder,
        }
    }
}

fn finish(
    from: Statement,
    list: &str,
    conditions: [Option<String>; 2],
    order: &[String],
    limit: usize,
) -> Statement {
    let (top, limit) = match from.dialect {
        Dialect::SqlServer => (format!("top ({limit}) "), String::new()),
        Dialect::Postgres | Dialect::Mysql => (String::new(), format!(" limit {limit}")),
    };
    let mut sql = format!("select {top}{list} from {}", from.sql);
    for (word, condition) in ["where", "and"].iter().zip(conditions.iter().flatten()) {
        sql += &format!(" {word} ({condition})");
    }
    if !order.is_empty() {
        sql += &format!(" order by {}", order.join(", "));
    }
    Statement { sql: sql + &limit, ..from }
}

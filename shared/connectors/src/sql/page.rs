//! Gathers rows into one page of items.
//!
//! Invariant: a page is bounded in rows and in bytes, and never ends among rows that share a key.

use std::ops::ControlFlow;

use jiff::tz::Offset;
use serde_json::Value;
use tripline_ports::{Failure, MAX_PAGE_BYTES, Polled, permanent};

use crate::sql::cell::Cell;
use crate::sql::clock::FIRST_REAL_TIME;
use crate::sql::plan::Shape;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub rows: usize,
    pub bytes: usize,
}

impl Limits {
    pub const PAGE: Self = Self { rows: 10_000, bytes: 8 * 1024 * 1024 };
    /// For rows with no key, which must all come at once.
    pub const WHOLE: Self = Self { rows: 100_000, bytes: MAX_PAGE_BYTES };
}

pub(crate) struct Page<'a> {
    shape: &'a Shape,
    limits: Limits,
    offset: Offset,
    /// Each shown column's `"name":`.
    labels: Vec<String>,
    bytes: usize,
    /// Columns of times. If there are any, a row in which all are unset is marked as preexisting.
    pub noted_unless_dated: Vec<usize>,
    pub items: Vec<Polled>,
    /// The key of the first row that did not fit.
    pub overflow: Option<Vec<Cell>>,
}

impl<'a> Page<'a> {
    pub fn new(shape: &'a Shape, limits: Limits, offset: Offset) -> Self {
        let shown = shape.columns[..shape.shown].iter();
        let labels = shown.map(|column| format!("{}:", Value::from(&*column.name))).collect();
        let (noted_unless_dated, items) = (Vec::new(), Vec::new());
        Self { shape, limits, offset, labels, bytes: 0, noted_unless_dated, items, overflow: None }
    }

    pub fn push(&mut self, row: &[Cell]) -> Result<ControlFlow<()>, Failure> {
        if row.len() != self.shape.columns.len() {
            return Err(permanent("the columns changed while they were being read"));
        }
        let item = self.item(row)?;
        if item.json.len() > MAX_PAGE_BYTES {
            return Err(row_too_large());
        }
        self.bytes += item.json.len();
        let is_full = self.items.len() >= self.limits.rows || self.bytes > self.limits.bytes;
        if !is_full || self.items.is_empty() {
            self.items.push(item);
            return Ok(ControlFlow::Continue(()));
        }
        // The next page starts at this key, so it lists the other rows that have it.
        while self.items.pop_if(|last| last.id == item.id).is_some() {}
        self.overflow = Some(self.shape.key.iter().map(|at| row[*at].clone()).collect());
        Ok(ControlFlow::Break(()))
    }

    fn item(&self, row: &[Cell]) -> Result<Polled, Failure> {
        let mut json = String::new();
        for (label, cell) in self.labels.iter().zip(row) {
            json.push(if json.is_empty() { '{' } else { ',' });
            json.push_str(label);
            cell.write_json(&mut json);
        }
        json.push('}');
        json.shrink_to_fit();
        if self.shape.key.iter().any(|at| row[*at] == Cell::Null) {
            return Err(null_key());
        }
        let id = match self.shape.key.as_slice() {
            [] => None,
            [only] => Some(row[*only].identity()),
            parts => Some(parts.iter().map(|at| row[*at].identity()).collect()),
        };
        let modified = self.shape.updated.map(|at| row[at].identity());
        let is_unset =
            |at: &usize| row[*at].instant(self.offset).is_none_or(|it| it < FIRST_REAL_TIME);
        let times = &self.noted_unless_dated;
        Ok(Polled {
            is_preexisting: !times.is_empty() && times.iter().all(is_unset),
            json,
            id,
            modified: modified.filter(|value| !value.is_null()),
            date: self.shape.created.and_then(|at| row[at].instant(self.offset)),
            ..Polled::default()
        })
    }
}

pub(crate) fn row_too_large() -> Failure {
    let limit = MAX_PAGE_BYTES >> 20;
    permanent(format!("a row is larger than {limit} MiB; leave out its large columns"))
}

pub(crate) fn null_key() -> Failure {
    permanent("a row has a null in its `key`; name columns that every row fills")
}

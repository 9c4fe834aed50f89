//! Turns a sheet's cells into events.
//!
//! Invariant: a row's identity does not depend on where it or its columns are, since both move.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tripline_ports::Polled;

use super::columns;
use super::waiting::Waiting;
use crate::common::app::json::{list, text};

/// What a formula shows until its answer comes.
const LOADING: &str = "Loading...";

/// A formula that waits for another sheet or a script shows these too, and so does a broken one.
const ERRORS: [&str; 5] = ["#N/A", "#REF!", "#NAME?", "#ERROR!", "#VALUE!"];

pub(super) struct Selection {
    /// The column that identifies a row.
    pub key: Option<String>,
    /// Columns, and what each must hold.
    pub equal: Vec<(String, String)>,
}

/// What one check leaves for the next.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Memo {
    columns: Vec<String>,
    waiting: String,
}

/// The rows that a check lists.
pub(super) struct Sifted {
    /// The index and identity of each.
    pub ready: Vec<(usize, String)>,
    /// The number of the first row that is left out for loading, and not for the first time.
    pub stuck: Option<usize>,
    pub memo: Memo,
}

#[derive(Default)]
pub(super) struct Table<'a> {
    rows: &'a [Value],
    /// The index of the first row under the header.
    start: usize,
    columns: Vec<String>,
    key: Option<usize>,
    equal: Vec<(usize, &'a str)>,
}

/// The first row that is not blank.
fn header(rows: &[Value]) -> Option<usize> {
    rows.iter().position(|row| filled_cells(row).next().is_some())
}

/// A sheet that one formula fills shows only that formula's state until it has loaded.
pub(super) fn is_header_loading(rows: &[Value]) -> bool {
    header(rows).is_some_and(|header| filled_cells(&rows[header]).all(is_unsettled))
}

impl<'a> Table<'a> {
    pub fn new(rows: &'a [Value], selection: &'a Selection) -> Result<Self, String> {
        let Some(header) = header(rows) else { return Ok(Self::default()) };
        let width = rows.iter().map(|row| list(row).len()).max().unwrap_or_default();
        let columns = columns::names(&rows[header], width);
        let find = |name: &str| {
            columns.iter().position(|column| column == name.trim()).ok_or_else(|| {
                let some: Vec<_> =
                    columns.iter().take(20).map(|name| format!("{name:.40}")).collect();
                format!("the sheet has no column {name:?}; its header has {}", some.join(", "))
            })
        };
        let key = selection.key.as_deref().map(find).transpose()?;
        let equal = selection.equal.iter().map(|(name, value)| Ok((find(name)?, value.trim())));
        let equal = equal.collect::<Result<_, String>>()?;
        Ok(Self { rows, start: header + 1, columns, key, equal })
    }

    /// The events of those `ready` rows that fit in `limit` bytes, and whether more follow.
    pub fn page(&self, ready: &[(usize, String)], limit: usize) -> (Vec<Polled>, bool) {
        let (mut items, mut bytes) = (Vec::new(), 0);
        for (index, id) in ready {
            let cell =
                |(column, name): (usize, &String)| (name.clone(), text(&self.rows[*index][column]));
            let values = Value::from_iter(self.columns.iter().enumerate().map(cell));
            let json = json!({"row": index + 1, "values": values}).to_string();
            bytes += json.len() + id.len();
            if bytes > limit && !items.is_empty() {
                return (items, true);
            }
            items.push(Polled { json, id: Some(id.as_str().into()), ..Polled::default() });
        }
        (items, false)
    }

    /// The number of the first row whose identity is yet to load.
    pub fn first_unknown(&self) -> Option<usize> {
        let is_unknown = |row: &Value| match self.key {
            Some(column) => cell(row, column) == LOADING,
            None => filled_cells(row).any(|cell| cell == LOADING),
        };
        self.rows.iter().position(is_unknown).map(|index| index + 1)
    }

    /// A row that looks unfinished is listed once the check before saw it too. A baseline notes
    /// every row at once.
    pub fn sift(&self, earlier: Option<&Memo>, is_baseline: bool) -> Sifted {
        let marks = earlier.map_or(&[][..], |memo| &memo.columns);
        let (order, marks) = if self.columns.is_empty() {
            (Vec::new(), marks.to_vec())
        } else {
            columns::first_order(&self.columns, marks)
        };
        let waited = Waiting::decode(earlier.map_or("", |memo| &memo.waiting));
        let (mut ready, mut stuck, mut waiting) = (Vec::new(), None, Waiting::default());
        let usual = self.usual();
        for (index, id) in self.identified(&order) {
            let row = &self.rows[index];
            let is_being_typed = usual.iter().any(|column| cell(row, *column).is_empty());
            if is_being_typed || filled_cells(row).any(is_unsettled) {
                waiting.insert(&id);
                let (has_waited, is_loading) =
                    (waited.contains(&id), filled_cells(row).any(|it| it == LOADING));
                if is_loading && has_waited && !is_baseline {
                    stuck.get_or_insert(index + 1);
                }
                if !is_baseline && (is_loading || (earlier.is_some() && !has_waited)) {
                    continue;
                }
            }
            ready.push((index, id));
        }
        Sifted { ready, stuck, memo: Memo { columns: marks, waiting: waiting.encode() } }
    }

    /// The columns that most rows fill, the header among them. With a key, typing repeats nothing.
    fn usual(&self) -> Vec<usize> {
        if self.key.is_some() {
            return Vec::new();
        }
        let rows: Vec<_> =
            self.rows.iter().filter(|row| filled_cells(row).next().is_some()).collect();
        let filled = |column| rows.iter().filter(|row| !cell(row, column).is_empty()).count();
        (0..self.columns.len()).filter(|column| filled(*column) * 2 >= rows.len()).collect()
    }

    /// The index and identity of each row that is selected.
    fn identified(&self, order: &[usize]) -> impl Iterator<Item = (usize, String)> {
        let mut copies = HashMap::<String, usize>::new();
        self.rows.iter().enumerate().skip(self.start).filter_map(move |(index, row)| {
            if self.equal.iter().any(|(column, value)| cell(row, *column) != *value) {
                return None;
            }
            if let Some(column) = self.key {
                let key = cell(row, column);
                return (!key.is_empty() && !ERRORS.contains(&key)).then(|| (index, key.into()));
            }
            // Blanks and names are left out, so adding or renaming a column makes no row new.
            let cells = order.iter().map(|column| cell(row, *column));
            let cells: Vec<_> = cells.filter(|cell| !cell.is_empty()).collect();
            if cells.is_empty() {
                return None;
            }
            let content = hex::encode(&Sha256::digest(json!(cells).to_string())[..16]);
            let copy = copies.entry(content.clone()).or_default();
            *copy += 1;
            Some((index, format!("{content}-{copy}")))
        })
    }
}

fn cell(row: &Value, column: usize) -> &str {
    text(&row[column]).trim()
}

fn filled_cells(row: &Value) -> impl Iterator<Item = &str> {
    list(row).iter().map(|cell| text(cell).trim()).filter(|cell| !cell.is_empty())
}

fn is_unsettled(cell: &str) -> bool {
    cell == LOADING || ERRORS.contains(&cell)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_give_each_row_once_with_the_same_identity() {
        let rows = ["name", "a", "a", "b", "a"].map(|cell| json!([cell]));
        let selection = Selection { key: None, equal: vec![] };
        let table = Table::new(&rows, &selection).unwrap();
        let ready = table.sift(None, false).ready;
        let ids = |(items, has_more): (Vec<Polled>, bool)| {
            (items.into_iter().map(|item| item.id).collect::<Vec<_>>(), has_more)
        };
        let (all, _) = ids(table.page(&ready, usize::MAX));
        assert_eq!(all.len(), 4);
        for (skip, id) in all.into_iter().enumerate() {
            assert_eq!(ids(table.page(&ready[skip..], 1)), (vec![id], skip < 3));
        }
    }
}

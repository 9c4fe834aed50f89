//! Names a sheet's columns, and keeps track of them when they move.

use std::collections::HashSet;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::common::app::json::text;

/// Their marks must fit in a listing's `memo`. Columns beyond these count where they stand.
const MAX_TRACKED: usize = 200;

/// A column with no name gets its letter, and a repeated name gets the letter added.
pub(super) fn names(header: &Value, width: usize) -> Vec<String> {
    let given = |column: usize| text(&header[column]).trim_start_matches('\u{feff}').trim();
    let mut taken: HashSet<String> = (0..width).map(|column| given(column).into()).collect();
    let mut seen = HashSet::new();
    let name = |column| {
        let mut name = match given(column) {
            "" => letters(column),
            name if seen.insert(name) => return name.to_owned(),
            name => format!("{name}_{}", letters(column)),
        };
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        name
    };
    (0..width).map(name).collect()
}

fn letters(column: usize) -> String {
    let last = char::from(b'A' + (column % 26) as u8);
    if column < 26 { last.into() } else { format!("{}{last}", letters(column / 26 - 1)) }
}

/// The columns' indices in the order in which the trigger first met them, and the marks to give
/// as `earlier` next time. A renamed column takes the place of the name that has gone.
pub(super) fn first_order(names: &[String], earlier: &[String]) -> (Vec<usize>, Vec<String>) {
    let mark = |name: &String| hex::encode(&Sha256::digest(name)[..4]);
    let marks: Vec<_> = names.iter().take(MAX_TRACKED).map(mark).collect();
    let mut left: Vec<_> = (0..names.len()).collect();
    let mut take = |wanted: &String| {
        let found = left.iter().position(|column| marks.get(*column) == Some(wanted));
        found.map(|found| left.remove(found))
    };
    let places: Vec<_> = earlier.iter().map(&mut take).collect();
    let mut left = left.into_iter();
    let mut order: Vec<_> =
        places.into_iter().filter_map(|it| it.or_else(|| left.next())).collect();
    order.extend(left);
    let marks = order.iter().filter_map(|column| marks.get(*column).cloned()).collect();
    (order, marks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_have_their_letters() {
        assert_eq!([0, 25, 26, 701, 702].map(letters), ["A", "Z", "AA", "ZZ", "AAA"]);
    }
}

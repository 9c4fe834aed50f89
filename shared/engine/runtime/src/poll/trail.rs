//! Notices a listing that has ended without saying so, or that will never end.

use std::collections::BTreeSet;

use tripline_rules::digest;

const MAX_PAGES: u32 = 10_000;
const MAX_TURN_BYTES: usize = 16 * 1024;
/// A page may repeat another because a page's worth of items came in between.
const MAX_REPEATS: u32 = 2;
/// Some APIs name a next page for ever.
const MAX_EMPTY: u32 = 200;

/// On whose word there is a next page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Witness {
    /// A source that does its own paging, or an answer with a page count or `has_more`.
    Certain,
    /// The answer gives its address.
    Address,
    /// The answer gives a cursor, which the file may send in the wrong place.
    Cursor,
    /// It is only the next number.
    Nobody,
}

/// What a page listed.
pub(super) struct Outline {
    count: usize,
    digest: String,
}

impl Outline {
    pub(super) fn of<'a>(items: impl Iterator<Item = &'a String>) -> Self {
        let items: Vec<_> = items.map(String::as_str).collect();
        Self { count: items.len(), digest: digest(&items) }
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Onward {
    Follow,
    End,
    /// What has been read counts, but more may follow.
    GiveUp(String),
}

/// The pages of a check that this process has read.
#[derive(Default)]
pub(super) struct Trail {
    turns: BTreeSet<String>,
    last_turn: String,
    pages: BTreeSet<String>,
    fullest: usize,
    /// Pages in a row that repeat an earlier one.
    repeats: u32,
    /// Empty pages in a row.
    empty: u32,
}

impl Trail {
    /// `turn` leads on from page `number`. The error says why the check fails.
    pub(super) fn follow(
        &mut self,
        number: u32,
        page: Outline,
        (turn, witness): (&str, Witness),
        is_api: bool,
    ) -> Result<Onward, String> {
        if turn.len() > MAX_TURN_BYTES {
            return Err("the next page's address or cursor is over 16 KB".to_owned());
        }
        let is_empty = page.count == 0;
        self.empty = if is_empty { self.empty + 1 } else { 0 };
        self.repeats =
            if is_empty || self.pages.insert(page.digest) { 0 } else { self.repeats + 1 };
        self.fullest = self.fullest.max(page.count);
        let turn = digest(&[turn]);
        let names_itself = std::mem::replace(&mut self.last_turn, turn.clone()) == turn;
        if !self.turns.insert(turn) {
            // A full page under the same cursor is what an API gives if it ignores the cursor.
            let is_last = witness == Witness::Address || page.count < self.fullest;
            return match witness != Witness::Certain && (is_empty || (names_itself && is_last)) {
                true => Ok(Onward::End),
                false => {
                    Err(format!("the pages never end: page {number} leads back to an earlier one"))
                }
            };
        }
        if witness == Witness::Nobody && (is_empty || self.repeats == MAX_REPEATS) {
            return Ok(Onward::End);
        }
        if self.repeats > MAX_REPEATS {
            return Err(format!(
                "the pages never end: page {number} lists the same as an earlier one, as did the \
                 {MAX_REPEATS} before it"
            ));
        }
        if number >= MAX_PAGES {
            return Err("the pages go on past the limit of 10,000 a check".to_owned());
        }
        if is_api && self.empty == MAX_EMPTY {
            return Ok(Onward::GiveUp(format!(
                "{MAX_EMPTY} empty pages in a row each name another; have `next` give null at the end"
            )));
        }
        Ok(Onward::Follow)
    }
}

#[cfg(test)]
mod tests {
    use super::Witness::*;
    use super::*;

    /// Each page's items and turn come from its number. Expects the listing to stop at page `at`.
    #[track_caller]
    fn check(
        witness: Witness,
        items: fn(u32) -> Vec<u32>,
        turn: fn(u32) -> u32,
        at: u32,
        how: &str,
    ) {
        let mut trail = Trail::default();
        let stop = (1..=MAX_PAGES).find_map(|number| {
            let items: Vec<_> = items(number).iter().map(u32::to_string).collect();
            let (page, turn) = (Outline::of(items.iter()), turn(number).to_string());
            let onward = trail.follow(number, page, (&turn, witness), witness != Certain);
            (onward != Ok(Onward::Follow)).then(|| (number, format!("{onward:?}")))
        });
        let (number, said) = stop.unwrap();
        assert!(number == at && said.contains(how), "page {number}: {said}");
    }

    #[test]
    fn every_endless_listing_is_stopped() {
        check(Address, |n| vec![n], |n| n % 3, 4, "leads back");
        check(Cursor, |_| vec![1], |_| 2, 2, "leads back");
        check(Address, |n| vec![n.min(5)], |n| n, 8, "lists the same");
        check(Address, |n| vec![n / 3], |n| n, 10_000, "limit");
        check(Address, |_| vec![], |n| n, 200, "GiveUp");
        check(Certain, |_| vec![], |n| n, 10_000, "limit");
    }

    #[test]
    fn a_listing_may_end_without_saying_so() {
        check(Nobody, |n| (n..3).collect(), |n| n, 3, "End");
        check(Nobody, |n| vec![n.min(5)], |n| n, 7, "End");
        check(Nobody, |n| vec![n % 4], |n| n, 6, "End");
        check(Cursor, |_| vec![], |_| 7, 2, "End");
        check(Cursor, |n| (n.min(2)..3).collect(), |_| 2, 2, "End");
        check(Address, |n| vec![n], |n| n.min(3), 4, "End");
    }
}

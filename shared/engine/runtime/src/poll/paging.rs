//! Notices a listing that has ended without saying so, or that will never end.

use std::collections::BTreeSet;

use tripline_rules::digest;

const MAX_PAGES: u32 = 10_000;
const MAX_CURSOR_BYTES: usize = 16 * 1024;
/// A page may repeat another because a page's worth of items came in between.
const MAX_REPEATS: u32 = 2;
/// Some APIs name a next page for ever.
const MAX_EMPTY: u32 = 200;

/// What says that there is a next page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Evidence {
    /// A source that does its own paging, or an answer with a page count or `has_more`.
    Certain,
    /// The answer gives its address.
    Address,
    /// The answer gives a cursor, which the file may send in the wrong place.
    Cursor,
    /// It is only the next number.
    Guess,
}

/// What a page listed.
pub(super) struct PageSummary {
    count: usize,
    digest: String,
}

impl PageSummary {
    pub(super) fn of<'a>(items: impl Iterator<Item = &'a String>) -> Self {
        let items: Vec<_> = items.map(String::as_str).collect();
        Self { count: items.len(), digest: digest(&items) }
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum NextPage {
    Follow,
    End,
    /// What has been read counts, but more may follow.
    GiveUp(String),
}

/// The pages of a check that this process has read.
#[derive(Default)]
pub(super) struct PagesRead {
    cursors: BTreeSet<String>,
    last_cursor: String,
    pages: BTreeSet<String>,
    fullest: usize,
    /// Pages in a row that repeat an earlier one.
    repeats: u32,
    /// Empty pages in a row.
    empty: u32,
}

impl PagesRead {
    /// `cursor` leads on from page `number`. The error says why the check fails.
    pub(super) fn follow(
        &mut self,
        number: u32,
        page: PageSummary,
        (cursor, evidence): (&str, Evidence),
        is_api: bool,
    ) -> Result<NextPage, String> {
        if cursor.len() > MAX_CURSOR_BYTES {
            return Err("the next page's address or cursor is over 16 KB".to_owned());
        }
        let is_empty = page.count == 0;
        self.empty = if is_empty { self.empty + 1 } else { 0 };
        self.repeats =
            if is_empty || self.pages.insert(page.digest) { 0 } else { self.repeats + 1 };
        self.fullest = self.fullest.max(page.count);
        let cursor = digest(&[cursor]);
        let names_itself = std::mem::replace(&mut self.last_cursor, cursor.clone()) == cursor;
        if !self.cursors.insert(cursor) {
            // A full page under the same cursor is what an API gives if it ignores the cursor.
            let is_last = evidence == Evidence::Address || page.count < self.fullest;
            return match evidence != Evidence::Certain && (is_empty || (names_itself && is_last)) {
                true => Ok(NextPage::End),
                false => {
                    Err(format!("the pages never end: page {number} leads back to an earlier one"))
                }
            };
        }
        if evidence == Evidence::Guess && (is_empty || self.repeats == MAX_REPEATS) {
            return Ok(NextPage::End);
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
            return Ok(NextPage::GiveUp(format!(
                "{MAX_EMPTY} empty pages in a row each name another; have `next` give null at the end"
            )));
        }
        Ok(NextPage::Follow)
    }
}

#[cfg(test)]
mod tests {
    use super::Evidence::*;
    use super::*;

    /// Each page's items and cursor come from its number. Expects the listing to stop at page `at`.
    #[track_caller]
    fn check(
        evidence: Evidence,
        items: fn(u32) -> Vec<u32>,
        cursor: fn(u32) -> u32,
        at: u32,
        how: &str,
    ) {
        let mut pages_read = PagesRead::default();
        let stop = (1..=MAX_PAGES).find_map(|number| {
            let items: Vec<_> = items(number).iter().map(u32::to_string).collect();
            let (page, cursor) = (PageSummary::of(items.iter()), cursor(number).to_string());
            let onward = pages_read.follow(number, page, (&cursor, evidence), evidence != Certain);
            (onward != Ok(NextPage::Follow)).then(|| (number, format!("{onward:?}")))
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
        check(Guess, |n| (n..3).collect(), |n| n, 3, "End");
        check(Guess, |n| vec![n.min(5)], |n| n, 7, "End");
        check(Guess, |n| vec![n % 4], |n| n, 6, "End");
        check(Cursor, |_| vec![], |_| 7, 2, "End");
        check(Cursor, |n| (n.min(2)..3).collect(), |_| 2, 2, "End");
        check(Address, |n| vec![n], |n| n.min(3), 4, "End");
    }
}

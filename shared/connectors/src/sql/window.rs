//! Decides how far back a check reads.
//!
//! A row is dated when it is written, but seen only once its transaction commits, which may be long
//! after `lookback`. So each check notes the database's open transactions, and the check that finds
//! one gone reads from where the first that met it did. Where the database does not tell, a check
//! now and then reads far back instead.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// Keeps the memo within a few KB. One that is left out is noted by a later check.
const MOST_NOTED: usize = 64;
/// Well within the default of `remember`, so that the rows that are read again are still known.
const LONGEST_REACH: SignedDuration = SignedDuration::from_hours(7 * 24);
/// In seconds. The first check of each day, and of each hour, reads back over two of them. That
/// finds the rows of any transaction that took up to one.
const REVIEWS: [i64; 2] = [86_400, 3_600];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    /// `poll.since`.
    pub asked: Timestamp,
    /// Where the check reads from, which is no later.
    pub since: Timestamp,
}

/// What one check leaves for the next.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Memo {
    /// Each open transaction, oldest first, with a second before which it can have dated no row.
    open: Vec<(String, i64)>,
    /// Where the first check read from, in seconds. The rows before that were never the poll's.
    first: Option<i64>,
    /// Where the last check read from, had it not read back.
    last: Option<i64>,
}

impl Memo {
    /// Where to read from, and the next memo. `open` must be listed before any row is read, and is
    /// absent if the database does not tell.
    pub fn follow(
        self,
        open: Option<Vec<String>>,
        asked: Timestamp,
        now: Timestamp,
        remember: Duration,
    ) -> (Timestamp, Self) {
        let at = asked.as_second();
        let review = self.review(at, remember).filter(|_| open.is_none());
        let mut new = BTreeSet::from_iter(open.unwrap_or_default());
        let (mut open, ended): (Vec<_>, Vec<_>) =
            self.open.into_iter().partition(|(id, _)| new.remove(id));
        open.extend(new.into_iter().map(|id| (id, at)));
        open.truncate(MOST_NOTED);
        let earliest = ended.iter().map(|(_, from)| *from).chain(review).min();
        let earliest = earliest.and_then(|second| Timestamp::from_second(second).ok());
        let limit = now.checked_sub(LONGEST_REACH).unwrap_or(now);
        let since = earliest.map_or(asked, |earliest| earliest.max(limit).min(asked));
        (since, Self { open, first: self.first.or(Some(at)), last: Some(at) })
    }

    /// Where this check reads from, if it is the first of its hour or day.
    fn review(&self, at: i64, remember: Duration) -> Option<i64> {
        let (first, last) = self.first.zip(self.last)?;
        let period = REVIEWS.into_iter().find(|period| last / period != at / period)?;
        // A row that has been forgotten would fire again.
        let remembered = at - (remember / 4).as_secs() as i64;
        Some(((last / period - 1) * period).max(first).max(remembered))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MONTH: Duration = Duration::from_secs(30 * 86_400);

    #[test]
    fn only_the_check_that_finds_a_transaction_gone_reads_back_to_it() {
        let mut memo = Memo::default();
        for (hour, open, want) in [
            (1, "a", 1),
            (2, "a b", 2),
            (3, "a b c", 3),
            (4, "a c", 2),
            (5, "c", 1),
            (6, "c", 6),
            (500, "", 500 - 7 * 24),
            (501, "", 501),
        ] {
            let at = Timestamp::from_second(hour * 3600).unwrap();
            let (since, open) = (want * 3600, open.split_whitespace().map(Into::into).collect());
            let got;
            (got, memo) = memo.follow(Some(open), at, at, MONTH);
            assert_eq!(got.as_second(), since, "at hour {hour}");
        }
    }

    /// Where each of the checks at these minutes reads from, in a database that does not tell.
    fn untold(minutes: &[i64], remember: Duration) -> Vec<i64> {
        let mut memo = Memo::default();
        let check = |minute: &i64| {
            let (at, since);
            at = Timestamp::from_second(minute * 60).unwrap();
            (since, memo) = std::mem::take(&mut memo).follow(None, at, at, remember);
            since.as_second() / 60
        };
        minutes.iter().map(check).collect()
    }

    #[test]
    fn where_nothing_is_told_the_first_check_of_an_hour_or_day_reads_back() {
        let minutes = [10, 50, 61, 62, 179, 180, 181, 4319, 4320, 4321];
        assert_eq!(untold(&minutes, MONTH), [10, 50, 10, 62, 10, 60, 181, 10, 1440, 4321]);
    }

    #[test]
    fn no_row_is_read_again_that_may_be_forgotten() {
        assert_eq!(untold(&[10, 179, 180], Duration::from_secs(3600)), [10, 164, 165]);
    }
}

//! Events by outcome and hour. The counts ride in each trigger's statistics, so they cost no write.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_rules::{Event, Outcome};

pub const HOURS: i64 = 24;

/// By hours since 1970, and outcome. A negative count takes back one that was made elsewhere.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Hours(pub BTreeMap<i64, BTreeMap<String, i64>>);

pub fn hour_of(time: Timestamp) -> i64 {
    time.as_second().div_euclid(3600)
}

impl Hours {
    /// The outcome that the event has just got, in place of the one that it had before.
    pub(crate) fn of(event: &Event, earlier: Option<Outcome>) -> Self {
        let mut counts = BTreeMap::from([(event.outcome.as_str().to_owned(), 1)]);
        if let Some(earlier) = earlier {
            *counts.entry(earlier.as_str().to_owned()).or_default() -= 1;
        }
        Self(BTreeMap::from([(hour_of(event.received_at), counts)]))
    }

    /// Adds `other`, and forgets what is a day older than the newest.
    pub fn add(&mut self, other: Self) {
        for (hour, counts) in other.0 {
            let own = self.0.entry(hour).or_default();
            for (outcome, count) in counts {
                *own.entry(outcome).or_default() += count;
            }
            own.retain(|_, count| *count != 0);
        }
        let newest = self.0.keys().next_back().copied().unwrap_or_default();
        self.0.retain(|hour, _| newest - hour < HOURS);
    }
}

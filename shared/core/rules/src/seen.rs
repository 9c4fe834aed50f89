//! What a poll remembers of the items that its source has listed, and so which are new.
//!
//! An item without `modified` has one record. With it, the id's record holds the values of its last
//! listing, and each value that has gone leaves a record of its own, which tells a value that comes
//! back from one that was never seen. An id's newest time is kept while only older ones are listed.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Identity, after, is_default, until};

/// A record is stored this much longer than it counts, so that it outlasts any pause or outage.
const GRACE: Duration = Duration::from_secs(400 * 86_400);
/// An id's record and those of all its values must fit in one transaction.
const MAX_VALUES: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenRecord {
    listed_at: Timestamp,
    pub keep_until: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    screening: Screening,
    /// The `modified` values of the id's last listing, by name. There are several if the source
    /// lists an id's history.
    #[serde(default, skip_serializing_if = "is_default")]
    values: BTreeMap<String, SeenValue>,
    /// The greatest round of any value so far.
    #[serde(default, skip_serializing_if = "is_default")]
    round: u32,
    /// The id has been listed with too many values at once, so any that has been seen is known.
    #[serde(default, skip_serializing_if = "is_default")]
    has_overflowed: bool,
    /// If an earlier release wrote this record, items may inherit it in this one check only.
    #[serde(default, skip_serializing_if = "is_default")]
    inherited_in: Option<u64>,
}

/// What the trigger's `when` made of an item.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Screening {
    /// The record is an earlier release's.
    #[default]
    Unknown,
    Passed,
    /// `when` was false. Holds the hash of the item's content at that time.
    Filtered(String),
    /// `when` could not be evaluated, as the item's event reports. Holds the same hash.
    Failed(String),
}

impl Screening {
    /// Turns `Failed` into `Filtered`, for an item that gets no event to report the error, so that
    /// a later change reports it.
    pub fn unreported(self) -> Self {
        match self {
            Self::Failed(content) => Self::Filtered(content),
            other => other,
        }
    }
}

/// What is remembered of one item, or of one of its `modified` values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SeenValue {
    #[serde(skip_serializing_if = "is_default")]
    pub screening: Screening,
    /// Above zero for a value that may have come back, which gives it a claim of its own.
    #[serde(skip_serializing_if = "is_default")]
    pub round: u32,
    /// The value, if it is a time.
    #[serde(skip_serializing_if = "is_default")]
    pub time: Option<Timestamp>,
}

/// Says that an item is to be remembered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    #[serde(rename = "seen")]
    pub name: String,
    /// The name of its id's record, if it has a `modified`.
    #[serde(default, rename = "owner", skip_serializing_if = "is_default")]
    pub id_record: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory: SeenValue,
}

impl Mark {
    /// The name of its id's record, if its value replaces one that could come back. A time cannot
    /// come back.
    pub fn replaces_in(&self) -> Option<&String> {
        self.id_record.as_ref().filter(|_| self.memory.round > 0 && self.memory.time.is_none())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum SeenState {
    New {
        round: u32,
        is_change: bool,
    },
    /// `is_due` if its record is past half its life, or has yet to be written.
    Known {
        memory: SeenValue,
        is_due: bool,
    },
    /// An older time that has been seen before, as from a replica that lags.
    Stale,
}

/// What is to become of a known item.
#[derive(Clone, Debug, PartialEq)]
pub enum Review {
    Leave,
    /// It is remembered anew, as passed.
    Refresh,
    /// It is remembered as passed if an event has used its id, and otherwise as held back.
    CheckClaim,
    /// It goes through its trigger again, unless an event has used its id.
    LookAgain,
    /// An earlier release saw it, and did not note whether it passed. It is looked at again if its
    /// event was filtered with other content, and otherwise remembered as passed.
    CheckEvent,
}

impl Review {
    /// `now` is what `when` says now, if that can be told without calling out.
    pub fn of(
        screening: &Screening,
        is_due: bool,
        content: impl Fn() -> String,
        now: impl Fn() -> Option<Screening>,
    ) -> Self {
        use Screening::{Failed, Filtered, Passed, Unknown};
        let is_changed = || match now() {
            Some(Filtered(_)) => false,
            Some(Failed(_)) => !matches!(screening, Failed(_)),
            _ => true,
        };
        match screening {
            Filtered(then) | Failed(then) if *then != content() && is_changed() => Self::LookAgain,
            // A replay may have used the item. Its claim shows that now, but will expire before the
            // refreshed record does.
            Filtered(_) | Failed(_) if is_due => Self::CheckClaim,
            Unknown if now().is_some_and(|now| now != Passed) => Self::CheckClaim,
            Unknown => Self::CheckEvent,
            _ if is_due => Self::Refresh,
            _ => Self::Leave,
        }
    }
}

/// One check's view of the records.
#[derive(Clone, Copy)]
pub struct SeenLookup {
    pub started_at: Timestamp,
    /// Records that were last listed before this have been forgotten.
    pub forgets_before: Timestamp,
    pub remember: Duration,
    /// The number of completed checks, so a check that is tried again has the same one.
    pub check: u64,
}

impl SeenRecord {
    pub fn has_several_values(&self) -> bool {
        self.values.len() > 1
    }

    fn is_inheritable(&self) -> bool {
        self.screening == Screening::Unknown
    }
}

impl SeenLookup {
    /// From when a check that lists the record's item writes the record anew.
    pub fn refresh_at(&self, seen: &SeenRecord) -> Timestamp {
        after(seen.listed_at, self.remember / 2)
    }

    fn is_half_expired(&self, seen: &SeenRecord) -> bool {
        self.refresh_at(seen) <= self.started_at
    }

    fn counts(&self, seen: &SeenRecord) -> bool {
        // A record that was written under a longer `remember` was refreshed less often, so it
        // counts for that much longer.
        let longer_by = until(seen.keep_until, after(after(seen.listed_at, self.remember), GRACE));
        !self.is_half_expired(seen) || after(seen.listed_at, longer_by) >= self.forgets_before
    }

    /// Absent if the item's record, or its id's, does not hold it.
    pub fn known(&self, item: &Identity, record: Option<&SeenRecord>) -> Option<SeenState> {
        let record = record.filter(|record| self.counts(record))?;
        let memory = match item.id_record {
            Some(_) => record.values.get(&item.name)?.clone(),
            None => SeenValue { screening: record.screening.clone(), ..SeenValue::default() },
        };
        Some(SeenState::Known { memory, is_due: self.is_half_expired(record) })
    }

    /// For an item that is not [known](Self::known). `past` is the record of its `modified` value,
    /// and `former` is that of the name which an earlier release would have given it.
    pub fn unknown(
        &self,
        item: &Identity,
        record: Option<&SeenRecord>,
        past: Option<&SeenRecord>,
        former: Option<&SeenRecord>,
    ) -> SeenState {
        let live = record.filter(|record| self.counts(record));
        let is_open = |seen: &SeenRecord| seen.inherited_in.is_none_or(|check| check == self.check);
        let can_inherit =
            |seen: &SeenRecord| seen.is_inheritable() && self.counts(seen) && is_open(seen);
        if record.is_none_or(is_open) && past.into_iter().chain(former).any(can_inherit) {
            let memory = SeenValue { time: item.time, ..SeenValue::default() };
            return SeenState::Known { memory, is_due: true };
        }
        let is_change = live.is_some();
        // An earlier release named a time as it was written.
        let past = past.or(former.filter(|_| item.time.is_some()));
        let (Some(record), Some(past)) = (record, past) else {
            let held = record.and_then(|record| record.values.get(&item.name));
            // A check may have queued the value and stopped before it left a record of it.
            let may_be_back = record.filter(|it| item.time.is_none() && !it.has_overflowed);
            let next =
                may_be_back.filter(|_| item.id_record.is_some()).map_or(0, |it| it.round + 1);
            return SeenState::New { round: held.map_or(next, |held| held.round), is_change };
        };
        if record.has_overflowed && self.counts(past) {
            let memory = SeenValue { screening: past.screening.clone(), round: 0, time: item.time };
            return SeenState::Known { memory, is_due: self.is_half_expired(past) };
        }
        let newest = live.and_then(|record| record.values.values().filter_map(|it| it.time).max());
        if item.time.is_some_and(|time| Some(time) < newest) {
            return SeenState::Stale;
        }
        SeenState::New { round: record.round + 1, is_change }
    }

    /// The record of an item with no `modified`, or of one value.
    pub fn record(&self, screening: Screening) -> SeenRecord {
        SeenRecord {
            listed_at: self.started_at,
            keep_until: after(after(self.started_at, self.remember), GRACE),
            screening,
            values: BTreeMap::new(),
            round: 0,
            has_overflowed: false,
            inherited_in: None,
        }
    }

    /// Marks an earlier release's record so that no later check can inherit it, since it may stand
    /// for several items that are now told apart.
    pub fn inherited(&self, former: &SeenRecord) -> Option<SeenRecord> {
        let is_open = former.is_inheritable() && former.inherited_in.is_none();
        is_open.then(|| SeenRecord { inherited_in: Some(self.check), ..former.clone() })
    }

    /// The records to write for one id, in groups that must each commit whole and in order. Values
    /// that are not `is_listed` have gone.
    pub fn records_of_id(
        &self,
        (id_record, earlier): (&str, Option<SeenRecord>),
        marks: Vec<Mark>,
        is_listed: impl Fn(&str) -> bool,
    ) -> Vec<Vec<(String, SeenRecord)>> {
        let fresh = self.record(Screening::Unknown);
        let mut record = match earlier {
            Some(earlier) => {
                SeenRecord { listed_at: fresh.listed_at, keep_until: fresh.keep_until, ..earlier }
            }
            None => SeenRecord { inherited_in: Some(self.check), ..fresh },
        };
        let newest = record.values.values().filter_map(|memory| memory.time).max();
        let listed = record.values.iter().filter(|(name, _)| is_listed(name)).map(|(_, it)| it);
        let mut listed = listed.chain(marks.iter().map(|mark| &mark.memory));
        let lags = newest.is_some() && listed.all(|it| it.time.is_some() && it.time < newest);
        let stays = |name: &str, it: &SeenValue| is_listed(name) || (lags && it.time == newest);
        let gone = record.values.extract_if(.., |name, memory| !stays(name, memory));
        let mut first: Vec<_> =
            gone.map(|(name, _)| (name, self.record(Screening::Passed))).collect();
        if marks.is_empty() && first.is_empty() {
            return Vec::new();
        }
        let mut groups = Vec::new();
        for Mark { name, memory, .. } in marks {
            record.round = record.round.max(memory.round);
            if record.values.len() < MAX_VALUES || record.values.contains_key(&name) {
                record.values.insert(name, memory);
            } else {
                record.has_overflowed = true;
                groups.push(vec![(name, self.record(memory.screening))]);
            }
        }
        first.push((id_record.to_owned(), record));
        groups.insert(0, first);
        groups
    }
}

#[cfg(test)]
mod tests;

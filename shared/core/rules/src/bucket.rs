//! Decides when a bucket closes.
//!
//! Invariant: the first item fixes the latest closing time, so a steady trickle cannot hold it open.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_workflow::BucketSettings as Settings;

use crate::{BucketRef, EventId, Json, Origin, RunId, after};

const MAX_ITEMS: u32 = 10_000;
const MAX_BYTES: usize = 32 * 1024 * 1024;

/// The header of an open bucket. Its items are records of their own, filed under its run's id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bucket {
    /// The run that it will become.
    pub run: RunId,
    /// The origin of the last item, which sets the run's version. The next two are that item's too.
    pub origin: Origin,
    pub overlap_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancel_on: Option<String>,
    pub contents: BucketRef,
    opened_at: Timestamp,
    pub closes_at: Timestamp,
}

/// A bucket's own copy of an item, which lasts as long as its run does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Collected {
    pub event: EventId,
    pub payload: Json,
    pub request: Option<Json>,
}

impl Bucket {
    pub fn open(run: RunId, origin: Origin, now: Timestamp) -> Self {
        let contents = BucketRef { items: 0, bytes: 0, last_received_at: now };
        Self {
            run,
            origin,
            overlap_key: None,
            cancel_on: None,
            contents,
            opened_at: now,
            closes_at: now,
        }
    }

    /// Whether an item belongs in it, or it must close first. One accepted in time still belongs,
    /// however late it is handled.
    pub fn takes(&self, bytes: usize, accepted_at: Timestamp) -> bool {
        accepted_at < self.closes_at && self.contents.bytes + bytes <= MAX_BYTES
    }

    pub fn is_full(&self, settings: &Settings) -> bool {
        self.contents.items >= settings.size.map_or(MAX_ITEMS, |size| size.min(MAX_ITEMS))
    }

    /// Settings under which a bucket closes no later than under either.
    pub fn stricter(a: &Settings, b: &Settings) -> Settings {
        Settings {
            size: a.size.into_iter().chain(b.size).min(),
            wait: a.wait.min(b.wait),
            quiet: a.quiet.into_iter().chain(b.quiet).min(),
            key: None,
        }
    }

    /// Counts an item. Returns whether the bucket is now full.
    pub fn add(&mut self, settings: &Settings, bytes: usize, now: Timestamp) -> bool {
        self.contents.items += 1;
        self.contents.bytes += bytes;
        let latest = after(self.opened_at, settings.wait);
        self.closes_at = settings.quiet.map_or(latest, |quiet| after(now, quiet).min(latest));
        self.is_full(settings)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::tests::at;
    use crate::tests::run_id;
    use crate::{StartedBy, Version, until};

    /// Each run's closing second and size, for items that arrive at these seconds.
    #[track_caller]
    fn check(size: Option<u32>, quiet: Option<u64>, arrivals: &[i64], want: &[(u64, u32)]) {
        let quiet = quiet.map(Duration::from_secs);
        let settings = Settings { size, wait: Duration::from_secs(12), quiet, key: None };
        let origin = Origin {
            workflow: "w".into(),
            trigger: "t".into(),
            version: Version::Number(1),
            started_by: StartedBy { kind: "webhook".into(), name: "t".into() },
            created_at: at(0),
            workflow_id: "id".into(),
            file: "file".into(),
            supplied: None,
            hops: 0,
            user: None,
            parent: None,
            is_unrounded: false,
        };
        let mut closed = Vec::new();
        let mut open: Option<Bucket> = None;
        for now in arrivals.iter().map(|second| at(*second)) {
            closed.extend(open.take_if(|bucket| !bucket.takes(1, now)));
            let bucket = open.get_or_insert_with(|| Bucket::open(run_id("r"), origin.clone(), now));
            if bucket.add(&settings, 1, now) {
                bucket.closes_at = now;
                closed.extend(open.take());
            }
        }
        let summary = |b: Bucket| (until(b.closes_at, at(0)).as_secs(), b.contents.items);
        assert_eq!(closed.into_iter().chain(open).map(summary).collect::<Vec<_>>(), want);
    }

    #[test]
    fn closes_at_its_size_its_wait_or_its_quiet_time() {
        check(Some(3), None, &[0, 1], &[(12, 2)]);
        check(Some(3), None, &[0, 1, 2, 3], &[(2, 3), (15, 1)]);
        check(None, None, &[0, 11, 12], &[(12, 2), (24, 1)]);
        check(None, Some(5), &[0, 4, 9], &[(9, 2), (14, 1)]);
    }

    #[test]
    fn the_stricter_settings_close_as_soon_as_either() {
        let seconds = Duration::from_secs;
        let a = Settings { size: Some(9), wait: seconds(5), quiet: None, key: None };
        let b = Settings { size: Some(2), wait: seconds(60), quiet: Some(seconds(3)), key: None };
        let Settings { size, wait, quiet, .. } = Bucket::stricter(&a, &b);
        assert_eq!((size, wait, quiet), (Some(2), seconds(5), Some(seconds(3))));
    }

    #[test]
    fn f20_a_quiet_period_keeps_every_event() {
        check(None, Some(5), &[0, 3, 6, 9, 11, 14], &[(12, 5), (19, 1)]);
    }
}

//! Puts instants in the terms of columns that have no zone.
//!
//! Invariant: where a reading is in doubt the earlier one is taken. A row that is listed too
//! often is dropped as seen, but one that is not listed is lost.

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use tripline_ports::{Failure, permanent};

use crate::sql::cell::Cell;
use crate::sql::dialect::{Dialect, Statement};
use crate::sql::driver::{Kind, Session, Target, first_column};

const UNKNOWN_ZONE: &str = "the database's zone is unknown; give the connection a `timezone`";

/// No clock is put back by more.
const LONGEST_CHANGE: SignedDuration = SignedDuration::from_hours(2);

/// An earlier time stands for none, as do MySQL's zeros, the year 1, 1900 and the Unix epoch in any
/// zone.
pub(crate) const FIRST_REAL_TIME: Timestamp = Timestamp::constant(2 * 86_400, 0);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    /// That of times with no zone.
    pub offset: Offset,
    /// The least offset that such times may have been written in.
    pub earliest: Offset,
}

impl Clock {
    /// `offset` is the one that [`Self::at`] found for `time`.
    pub fn new(offset: Offset, time: Timestamp, target: &Target<'_>) -> Self {
        if target.zone.is_some() {
            return Self { offset, earliest: offset };
        }
        // SQL Server gave the present offset, and summer time may have begun in between.
        let doubt =
            SignedDuration::from_hours((target.address.dialect == Dialect::SqlServer).into());
        // Many programs write UTC, whatever the server's zone.
        let earliest = offset.saturating_sub(doubt).min(Offset::UTC);
        let zones = target.address.application_zone.iter();
        let others = zones.flat_map(|zone| around(time).map(|time| zone.to_offset(time)));
        Self { offset, earliest: others.fold(earliest, Offset::min) }
    }

    /// The clock by which nothing written after `time` reads as earlier than it.
    pub async fn at(
        time: Timestamp,
        target: &Target<'_>,
        session: &mut dyn Session,
    ) -> Result<Self, Failure> {
        let mut offset = Offset::MAX;
        for time in around(time) {
            offset = offset.min(offset_at(time, target, session).await?);
        }
        Ok(Self::new(offset, time, target))
    }

    /// The least value that a column can have in a row written at `since`, if it holds times.
    pub fn lower_bound(self, kind: Kind, since: Timestamp) -> Option<Cell> {
        // The column may keep only whole seconds.
        let since = Timestamp::from_second(since.as_second()).ok()?;
        let local = self.earliest.to_datetime(since);
        match kind {
            Kind::Instant => Some(Cell::Instant(since)),
            Kind::Local => Some(Cell::Local(local)),
            Kind::Date => Some(Cell::Date(local.date())),
            Kind::Other | Kind::Float | Kind::Bytes | Kind::Json | Kind::Label => None,
        }
    }

    /// The instant that the session's clock shows as the earliest reading of `since`.
    pub fn earliest_instant(self, since: Timestamp) -> Timestamp {
        let earlier = since.checked_sub(self.offset.duration_since(self.earliest));
        earlier.unwrap_or(since).max(Timestamp::UNIX_EPOCH)
    }
}

/// `time`, and a time by which a change of the clocks that could precede its reading has happened.
fn around(time: Timestamp) -> [Timestamp; 2] {
    [time, time.checked_add(LONGEST_CHANGE).unwrap_or(time)]
}

/// That of times with no zone, in the connection's zone or else the server's.
pub(crate) async fn offset_at(
    time: Timestamp,
    target: &Target<'_>,
    session: &mut dyn Session,
) -> Result<Offset, Failure> {
    if let Some(zone) = &target.zone {
        return Ok(zone.to_offset(time));
    }
    let dialect = target.address.dialect;
    let statement = Statement::scalar(dialect, &dialect.offset_at(time));
    let seconds = first_column(session, &statement).await?.concat().parse().ok();
    seconds
        .and_then(|seconds| Offset::from_seconds(seconds).ok())
        .ok_or_else(|| permanent(UNKNOWN_ZONE))
}

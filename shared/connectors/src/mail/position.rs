//! What a trigger remembers of its folder, and so which mail a check looks at.
//!
//! Invariant: mail that does not match stays unread for ever, yet costs a check a bounded amount
//! of work. Old mail that is marked unread again is still found, by a sweep that goes round.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tripline_ports::{Ask, Failure};

use crate::mail::folder::{Folder, Summary};

/// How much mail that was looked at before is looked at again in one check.
pub(crate) const SWEEP: usize = 500;

/// How far a server's arrival times may lag, as with a wrong time zone.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Position {
    validity: u32,
    /// The mail below this UID that was due at the time has been looked at.
    frontier: u32,
    /// Where, below the frontier, the sweep goes on.
    sweep: u32,
    /// The mail before this was there at the start, and is passed over.
    baseline: Option<Boundary>,
    /// The mail from here on came while the trigger listened, and is taken even if it is read.
    arrivals: Option<Boundary>,
    /// The mail before this may have been taken when a Message-ID was all of a mail's identity.
    fingerprints: Option<Boundary>,
    /// So may mail that arrived before this, and has been moved out of the folder and back.
    fingerprints_since: Option<Timestamp>,
    /// The mail that the server would not give, the next to ask for first.
    pub withheld: Vec<u32>,
}

/// A place between two mails.
#[derive(Clone, Copy, Deserialize, Serialize)]
struct Boundary {
    validity: u32,
    /// The least UID after it.
    floor: u32,
    at: Timestamp,
}

impl Position {
    /// A position after all the mail that is there.
    pub async fn at_end(folder: &mut Folder<'_>, now: Timestamp) -> Result<Self, Failure> {
        let validity = folder.validity;
        let end = Some(Boundary { validity, floor: folder.next_uid().await?, at: now });
        Ok(Self { validity, baseline: end, arrivals: end, ..Self::default() })
    }

    /// The last check's position, in the folder as it is now, which may have been rebuilt.
    pub async fn resumed(folder: &mut Folder<'_>, ask: &Ask) -> Result<Self, Failure> {
        let validity = folder.validity;
        let kept = ask.memo.as_ref().and_then(|memo| Self::deserialize(memo).ok());
        let mut position = kept.clone().unwrap_or_default();
        match &mut position.arrivals {
            None => {
                let end = Boundary { validity, floor: folder.next_uid().await?, at: ask.now };
                let reached =
                    |kept: Self| Boundary { validity: kept.validity, floor: kept.frontier, ..end };
                position.fingerprints = Some(kept.map_or(end, reached));
                (position.fingerprints_since, position.arrivals) = (ask.since, Some(end));
            }
            Some(arrivals) if arrivals.validity != validity => {
                let floor = folder.first_uid_since(arrivals.at.max(ask.since.unwrap_or(ask.now)));
                *arrivals = Boundary { validity, floor: floor.await?, ..*arrivals };
            }
            Some(_) => {}
        }
        if position.validity != validity {
            position = Self { validity, frontier: 0, sweep: 0, withheld: Vec::new(), ..position };
        }
        Ok(Self { withheld: folder.existing(position.withheld).await?, ..position })
    }

    /// The least UID of the unread mail to look at.
    pub fn floor(&self) -> u32 {
        let baseline = self.baseline.filter(|baseline| baseline.validity == self.validity);
        baseline.map_or(1, |baseline| baseline.floor)
    }

    /// The least UID of the mail to look at whether it is read or not.
    pub fn arrivals_floor(&self) -> u32 {
        self.arrivals.map_or(u32::MAX, |arrivals| arrivals.floor.max(self.frontier))
    }

    /// Whether a mail is old although its UID is new: after a rebuild, or because read mail was
    /// moved here from another folder.
    pub fn passes_over(&self, mail: &Summary, is_unread: bool) -> bool {
        let Some(received) = mail.received else { return false };
        let was_there = self.baseline.is_some_and(|baseline| {
            baseline.validity != self.validity && received.as_second() < baseline.at.as_second()
        });
        let is_old = self.arrivals.is_some_and(|it| it.at.duration_since(received) > CLOCK_SLACK);
        was_there || (is_old && !is_unread)
    }

    pub fn predates_fingerprints(&self, mail: &Summary) -> bool {
        self.fingerprints.is_some_and(|boundary| {
            if boundary.validity == self.validity {
                let times = mail.received.zip(self.fingerprints_since);
                mail.uid < boundary.floor || times.is_some_and(|(received, since)| received < since)
            } else {
                mail.received.is_none_or(|received| received <= boundary.at)
            }
        })
    }

    /// Which of `listed` to look at. Both are in rising order.
    pub fn due(&self, listed: &[u32]) -> Vec<u32> {
        let (old, new) = listed.split_at(listed.partition_point(|uid| *uid < self.frontier));
        let swept = old.iter().filter(|uid| **uid >= self.sweep).take(SWEEP);
        swept.chain(new).copied().collect()
    }

    /// The position once `done`, a first part of what was due, has been dealt with.
    pub fn after(self, listed: &[u32], done: &[u32]) -> Self {
        let last_swept = done.iter().rfind(|uid| **uid < self.frontier);
        let left = last_swept.and_then(|last| listed.iter().find(|uid| *uid > last));
        Self {
            frontier: done.last().map_or(0, |last| last.saturating_add(1)).max(self.frontier),
            sweep: left.copied().filter(|uid| *uid < self.frontier).unwrap_or(0),
            ..self
        }
    }
}

//! Writes a brief entry whole once its run proves not to be short, so that people can see it.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, join, select};
use jiff::Timestamp;
use tripline_ports::Revision;
use tripline_records::{KeyedEntry, Records, Result};
use tripline_rules::{Entry, after, until};

use super::flights::Flights;
use super::work::{Stop, Work};

const BRIEF_FOR: Duration = Duration::from_secs(1);

fn whole_at(entry: &Entry) -> Timestamp {
    let started_at = entry.run.as_ref().and_then(|run| run.started_at);
    after(started_at.unwrap_or(entry.origin.created_at), BRIEF_FOR)
}

/// Whether the entry may be committed brief once more. A run that stops lets go of its message.
pub(super) fn may_stay_brief(entry: &Entry, stop: &Stop, now: Timestamp) -> bool {
    matches!(stop, Stop::Renew) && now < whole_at(entry)
}

impl<'e> Work<'e> {
    /// As [`Self::advance`]. If that takes long, the entry is meanwhile completed, and `revision`
    /// follows it.
    pub(super) async fn advance_briefly(
        &mut self,
        flights: &mut Flights<'e>,
        revision: &mut Revision,
    ) -> Result<Stop> {
        let (records, own) = (&*self.runner.records, self.keyed.clone());
        let (stop, completed) = {
            let mut advancing = pin!(self.advance(flights));
            let time_up = records.clock.sleep(until(whole_at(&own.entry), records.now()));
            if let Either::Left((stop, _)) = select(&mut advancing, time_up).await {
                return stop;
            }
            join(advancing, records.retrying(|| complete(records, &own, *revision))).await
        };
        match completed {
            Ok(Some(at)) => (*revision, self.keyed.entry.is_brief) = (at, false),
            Ok(None) => {}
            Err(error) => tracing::warn!(%error, "a run will be listed only after its step"),
        }
        stop
    }
}

/// Gives the entry's new revision, unless somebody else has changed it since `revision`.
async fn complete(
    records: &Records,
    own: &KeyedEntry,
    revision: Revision,
) -> Result<Option<Revision>> {
    let mut txn = records.txn();
    let stored = txn.entry_at(&own.key).await?;
    let Some(mut stored) = stored.filter(|it| it.entry.is_brief) else { return Ok(None) };
    let event = own.event()?;
    stored.entry.complete(event.payload.clone(), event.request.clone());
    records.put_entry(&mut txn, &mut stored).await?;
    let follows = txn.found_at(&own.key, revision).then_some(txn.revision);
    txn.commit().await.map(|()| follows)
}

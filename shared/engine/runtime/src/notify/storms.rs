//! Counts the failed runs of a storm, and tells the count.
//!
//! Invariant: a failure that is counted neither writes nor depends on a record that another shares.
//! It leaves one of its own, which a review deletes in the commit that adds it to the count.

use std::time::Duration;

use jiff::Timestamp;
use tripline_ports::{Key, MAX_CHANGES, Range};
use tripline_records::{Deadline, Result, Txn, keys};
use tripline_rules::{Origin, Run, Storm, Untold, after, stamp};

use super::Notifier;

const SHARDS: u64 = 8;
/// A commit also has the storm and its notification.
const COUNTED_AT_ONCE: usize = MAX_CHANGES - 2;
/// A review that needs several commits is taken up again after this long, should it stop.
const REVIEW_LEASE: Duration = Duration::from_secs(60);

impl Notifier {
    /// Returns whether the run's failure is left to a count. If not, it has opened a window.
    pub(super) async fn join_storm(
        &self,
        txn: &mut Txn<'_>,
        origin: &Origin,
        run: &Run,
    ) -> Result<bool> {
        let (id, now) = (&origin.workflow_id, txn.now);
        if !self.has_open_window(id, now).await? {
            let storm = txn.get::<Storm>(&keys::storm(id)).await?;
            if storm.as_ref().and_then(Storm::counts_until).is_none() {
                txn.put(&keys::storm(id), &Storm::after_telling(storm, &origin.workflow, now))?;
                return Ok(false);
            }
        }
        let failure = Untold {
            count: 1,
            first_at: now,
            last_at: now,
            run: run.id.clone(),
            trigger: origin.trigger.clone(),
            error: run.error.as_ref().map(|error| error.message.clone()).unwrap_or_default(),
            hops: origin.hops,
        };
        let sort = format!("{}{}#{}", stamp(now), run.id, run.fence);
        let partition = keys::untold(id, self.records.draw() % SHARDS);
        txn.overwrite(&Key::new(partition, sort), &failure).map(|()| true)
    }

    async fn has_open_window(&self, workflow_id: &str, now: Timestamp) -> Result<bool> {
        if self.windows.get(workflow_id).is_some_and(|until| now < until) {
            return Ok(true);
        }
        let storm = self.records.peek::<Storm>(&keys::storm(workflow_id)).await?;
        let until = storm.as_ref().and_then(Storm::counts_until);
        Ok(until.inspect(|until| self.windows.keep(workflow_id, *until)).is_some())
    }

    pub(crate) async fn review_storm(&self, workflow_id: &str, deadline: Deadline) -> Result<()> {
        let began_at = self.records.now();
        while self.records.retrying(|| self.count_some(workflow_id, began_at)).await?
            && deadline.allows(Duration::ZERO, self.records.now())
        {}
        Ok(())
    }

    /// Returns whether there is more to count. Failures after `began_at` are left to the next
    /// review, or one could go on for as long as the storm.
    async fn count_some(&self, workflow_id: &str, began_at: Timestamp) -> Result<bool> {
        let (mut txn, key) = (self.records.txn(), keys::storm(workflow_id));
        let leased_until = after(began_at, REVIEW_LEASE);
        let is_ours =
            |storm: &Storm| storm.review_at <= began_at || storm.review_at == leased_until;
        let Some(mut storm) = txn.get(&key).await?.filter(is_ours) else { return Ok(false) };
        let mut room = COUNTED_AT_ONCE;
        let end = stamp(after(began_at, Duration::from_millis(1)));
        for shard in 0..SHARDS {
            let range = Range::first(keys::untold(workflow_id, shard), room);
            for found in self.records.store.query(&range.below(Some(end.clone()))).await? {
                self.records.open(Some(&found))?.into_iter().for_each(|it| storm.count(it));
                txn.delete(found.key);
                room -= 1;
            }
            if room == 0 {
                storm.review_at = leased_until;
                txn.put(&key, &storm)?;
                return txn.commit().await.map(|()| true);
            }
        }
        let workflow = storm.workflow.clone();
        let (storm, untold) = storm.review(began_at);
        if let Some(untold) = untold {
            let notice = untold.notice(&workflow, txn.now);
            self.notify(&mut txn, notice).await?;
        }
        match storm {
            Some(storm) => txn.put(&key, &storm)?,
            None => txn.delete(key),
        }
        txn.commit().await.map(|()| false)
    }
}

//! Keeps a hold from costing a run its place: time that is held does not count towards `max_wait`.

use std::time::Duration;

use jiff::Timestamp;
use tripline_records::{File, KeyedEntry, Result, Txn};
use tripline_rules::{Holds, RETENTION, after};

use super::Lifecycle;

impl Lifecycle {
    pub(super) async fn is_held(&self, keyed: &KeyedEntry, file: &File) -> Result<bool> {
        Ok(self.gates.holds_of(&keyed.entry.origin, file).await?.iter().any(Holds::delays_runs))
    }

    /// When a queued run has waited too long, as far as can be told at `now`.
    pub(super) async fn gives_up_at(
        &self,
        keyed: &KeyedEntry,
        now: Timestamp,
    ) -> Result<Option<Timestamp>> {
        let (origin, run) = (&keyed.entry.origin, keyed.run()?);
        let unheld = run.give_up_at.or(run.wake_at);
        let Some(unheld) = unheld.filter(|at| *at <= now) else { return Ok(unheld) };
        let holds = self.gates.holds_of(origin, &*self.records.file(&origin.file).await?).await?;
        // The runs that came during a hold all go on together, and so wait for one another.
        if holds.iter().any(|holds| holds.covers(origin.created_at)) {
            return Ok(Some(after(now, RETENTION)));
        }
        Ok(Some(after(unheld, Holds::time_held(&holds, origin.created_at, now))))
    }

    /// Drops a queued run whose time has come, unless a hold has given it more.
    pub(crate) async fn end_wait(&self, txn: &mut Txn<'_>, keyed: &mut KeyedEntry) -> Result<()> {
        let Some(at) = self.gives_up_at(keyed, txn.now).await?.filter(|at| txn.now < *at) else {
            return self.give_up(txn, keyed).await;
        };
        let is_held =
            self.is_held(keyed, &*self.records.file(&keyed.entry.origin.file).await?).await?;
        let run = keyed.run_mut()?;
        let unheld = *run.give_up_at.get_or_insert(run.wake_at.unwrap_or(at));
        // Through a long hold it looks more and more rarely. It cannot start late for that, as
        // whoever starts it checks its time.
        let overdue = if is_held { tripline_rules::until(txn.now, unheld) } else { Duration::ZERO };
        run.wake_at = Some(at.max(after(txn.now, overdue)));
        Ok(())
    }
}

//! Leaves a run whose branches are all blocked, so that whatever one of them waits for wakes it.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use tripline_records::{KeyedEntry, Result, Txn};
use tripline_rules::{AgentClaim, Closure, Run, Subject, after};

use super::blocked::Cause;
use super::work::{Stop, Work};
use crate::mailbox::{LISTED_AT_ONCE, await_signal, stop_waiting};

/// A commit has room for only so many waitlists. The run looks at further gates by itself.
const GATES_JOINED: usize = 6;
const LOOK_AT_THE_REST: Duration = Duration::from_secs(5);

impl Work<'_> {
    pub(super) fn park(&self) -> Result<Stop> {
        let run = self.run()?;
        let unwanted = run.mailboxes.iter().filter(|id| !self.waits_at(id)).count();
        let is_too_much = self.unlisted(run).len().max(unwanted) > LISTED_AT_ONCE;
        Ok(if is_too_much && !self.is_leaving { Stop::List } else { Stop::Park })
    }

    fn waits_at(&self, id: &str) -> bool {
        self.blocked
            .iter()
            .any(|it| matches!(&it.cause, Cause::Signal { mailbox, .. } if mailbox == id))
    }

    /// The mailboxes that have yet to list the run, each with the fewest signals that a branch has
    /// seen there and the end of the longest wait.
    fn unlisted(&self, run: &Run) -> BTreeMap<&String, (u64, Timestamp)> {
        let mut unlisted = BTreeMap::new();
        for block in self.blocked.iter() {
            if let Cause::Signal { mailbox, posted, is_new } = &block.cause
                && (*is_new || !run.mailboxes.contains(mailbox))
            {
                let wait = unlisted.entry(mailbox).or_insert((*posted, block.until));
                *wait = (wait.0.min(*posted), wait.1.max(block.until));
            }
        }
        unlisted
    }

    /// Call it once [`Self::list_waits`] has been committed, with the run as it was before.
    pub(super) fn note_listed(&mut self) {
        let unlisted = self.keyed.entry.run.iter().flat_map(|run| self.unlisted(run).into_keys());
        let listed = Vec::from_iter(unlisted.take(LISTED_AT_ONCE).cloned());
        for cause in self.blocked.causes_mut() {
            if let Cause::Signal { mailbox, is_new, .. } = cause {
                *is_new &= !listed.contains(mailbox);
            }
        }
    }

    pub(super) fn unlist_waits(&self, txn: &mut Txn<'_>, run: &mut Run) {
        stop_waiting(txn, run, |mailbox| !self.waits_at(mailbox));
    }

    pub(super) async fn list_waits(&self, txn: &mut Txn<'_>, run: &mut Run) -> Result<()> {
        for (mailbox, (posted, until)) in self.unlisted(run).into_iter().take(LISTED_AT_ONCE) {
            await_signal(txn, run, (mailbox, posted), until).await?;
        }
        Ok(())
    }

    /// Ends the run's lease.
    pub(super) async fn leave(&self, txn: &mut Txn<'_>, keyed: &mut KeyedEntry) -> Result<()> {
        let (run, blocks) = (keyed.run_mut()?, self.blocked.iter());
        let wants_slot = blocks.clone().find_map(|block| match &block.cause {
            Cause::Slot(receiver) => Some(receiver.clone()),
            _ => None,
        });
        let first = blocks.clone().min_by_key(|block| block.until);
        let Some(first) = first.filter(|_| !self.is_leaving && wants_slot.is_none()) else {
            run.calls_next = wants_slot;
            run.park(txn.now, None);
            return Ok(());
        };
        self.unlist_waits(txn, run);
        self.list_waits(txn, run).await?;
        let until = self.join_waitlists(txn, keyed).await?.min(first.until);
        if !self.keep_or_lend_agent(txn, keyed).await? {
            return Ok(());
        }
        let waiting_for = match blocks.count() {
            1 => first.waiting_for.clone(),
            2 => format!("{}, and for 1 more branch or item", first.waiting_for),
            count => format!("{}, and for {} more branches or items", first.waiting_for, count - 1),
        };
        let run = keyed.run_mut()?;
        let is_nudged = std::mem::take(&mut run.is_nudged);
        run.park(if is_nudged { txn.now } else { until }, Some(waiting_for));
        Ok(())
    }

    /// Returns when the run has to look at the gates that do not list it.
    async fn join_waitlists(&self, txn: &mut Txn<'_>, keyed: &mut KeyedEntry) -> Result<Timestamp> {
        let mut gates: Vec<(&Subject, bool)> = Vec::new();
        for block in self.blocked.iter() {
            let wanted = match &block.cause {
                Cause::BackOff(Some(receiver)) => (receiver, true),
                Cause::Gate { gate, tenant, .. } => {
                    keyed.run_mut()?.calls_next.get_or_insert_with(|| tenant.clone());
                    (gate, false)
                }
                _ => continue,
            };
            gates.extend((!gates.contains(&wanted)).then_some(wanted));
        }
        for (gate, is_backing_off) in gates.iter().take(GATES_JOINED) {
            self.runner.gates.join(txn, keyed, gate, *is_backing_off).await?;
        }
        Ok(if gates.len() > GATES_JOINED {
            after(txn.now, LOOK_AT_THE_REST)
        } else {
            Timestamp::MAX
        })
    }

    /// Returns false if the run has gone back to the queue for agents, and so is not to be parked.
    async fn keep_or_lend_agent(&self, txn: &mut Txn<'_>, keyed: &mut KeyedEntry) -> Result<bool> {
        let (agents, run) = (&self.runner.pool, keyed.run_mut()?);
        let causes = self.blocked.iter().map(|block| &block.cause);
        let hold = match &run.agent_claim {
            Some(AgentClaim::Holding { hold, .. }) => Some(hold),
            _ => None,
        };
        if let Some(Cause::Agent { pool, lost }) =
            causes.clone().find(|it| matches!(it, Cause::Agent { .. }))
        {
            if hold.is_some() && hold != lost.as_ref() {
                run.is_nudged = true;
            } else if run.has_lent_agent || causes.count() > 1 {
                agents.ask_ahead(txn, keyed, pool).await?;
            } else {
                run.lease = None;
                agents.release(txn, keyed).await?;
                return agents.join_queue(txn, keyed, self.file, pool).await.map(|()| false);
            }
            return Ok(true);
        }
        let is_idle = |it: &Cause| matches!(it, Cause::Sleep | Cause::Signal { .. } | Cause::Child);
        let is_shut =
            |it: &Cause| matches!(it, Cause::Gate { closure: Closure::Held | Closure::Down, .. });
        if hold.is_some() && causes.clone().all(|it| is_idle(it) || is_shut(it)) {
            let lends = causes.clone().all(is_idle);
            // A run that has yet to use its agent does not keep it from others through a long outage.
            if lends || !self.has_used_agent()? {
                run.has_lent_agent |= lends;
                agents.release(txn, keyed).await?;
            }
        }
        Ok(true)
    }

    /// A run that stops short of the gate that woke it must not keep others waiting for its call.
    pub(super) async fn forgo_turn(&self, stop: &Stop) -> Result<()> {
        let comes_straight_back =
            self.is_leaving || self.blocked.iter().any(|it| it.until <= self.now());
        let goes_on = match stop {
            Stop::Renew | Stop::List => true,
            Stop::Park => comes_straight_back,
            Stop::Finish(..) => false,
        };
        let Some(turn) =
            self.turn.as_ref().filter(|it| !goes_on && it.is_awaited.swap(false, Relaxed))
        else {
            return Ok(());
        };
        for gate in [&turn.receiver, &self.keyed.entry.origin.workflow_id] {
            self.runner.gates.forgo(gate, &self.run()?.id).await?;
        }
        Ok(())
    }
}

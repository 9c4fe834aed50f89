//! Gives each run that needs an agent a free one, oldest first.
//!
//! A free agent looks at its queues whenever it calls, so no lost message can strand a run.

use tripline_ports::{Key, Range};
use tripline_records::{File, KeyedEntry, Result, RunPointer, Txn, keys};
use tripline_rules::{
    AgentClaim, AgentRecord, Backlog, Entry, OverlapRule, Run, Status, after, stamp,
};
use tripline_workflow::Overlap;

use super::AgentPool;

fn backlog_key(entry: &Entry) -> Key {
    keys::backlog(&entry.origin.workflow_id, &entry.origin.trigger)
}

fn overlap<'f>(file: &'f File, entry: &Entry) -> Option<&'f Overlap> {
    OverlapRule::of(&file.workflow, &entry.origin.trigger).map(|rule| rule.overlap)
}

/// The agent that the run holds, unless it has been removed.
pub(crate) async fn agent_of(txn: &mut Txn<'_>, run: &Run) -> Result<Option<AgentRecord>> {
    let agent = txn.get::<AgentRecord>(&keys::agent(run.agent.as_deref().unwrap_or("-"))).await?;
    Ok(agent.filter(|agent| agent.run.as_ref() == Some(&run.id)))
}

async fn change_backlog(
    txn: &mut Txn<'_>,
    entry: &Entry,
    edit: impl FnOnce(&mut Backlog),
) -> Result<()> {
    let key = backlog_key(entry);
    let mut backlog = txn.get(&key).await?.unwrap_or_default();
    edit(&mut backlog);
    txn.put(&key, &backlog)
}

fn take_place(txn: &mut Txn<'_>, keyed: &mut KeyedEntry, pool: &str, place: String) -> Result<()> {
    let run = keyed.run_mut()?;
    txn.put(&Key::new(keys::agent_queue(pool), &place), &RunPointer { run: run.id.clone() })?;
    run.agent_claim = Some(AgentClaim::Queued { pool: pool.to_owned(), place });
    Ok(())
}

/// Moves a run ahead of all others that wait for an agent. Returns false if it is not one.
pub(crate) fn jump_agent_queue(txn: &mut Txn<'_>, keyed: &mut KeyedEntry) -> Result<bool> {
    let Some(AgentClaim::Queued { pool, place }) = keyed.run()?.agent_claim.clone() else {
        return Ok(false);
    };
    let countdown: String = stamp(txn.now)
        .chars()
        .filter_map(|digit| char::from_digit(15 - digit.to_digit(16)?, 16))
        .collect();
    let front = format!("0{countdown}{}", keyed.entry.arrival_order());
    if front != place {
        txn.delete(Key::new(keys::agent_queue(&pool), place));
        take_place(txn, keyed, &pool, front)?;
    }
    Ok(true)
}

impl AgentPool {
    /// Drops a new run if too many of its trigger's wait for an agent. Returns the reason.
    pub(super) async fn overflow(
        &self,
        txn: &mut Txn<'_>,
        keyed: &KeyedEntry,
        file: &File,
    ) -> Result<Option<String>> {
        let Some(pool) = &file.workflow.agent else { return Ok(None) };
        txn.lock_key(&Key::new(keys::agent_queue(pool), "-")).await;
        let backlog: Backlog = txn.get(&backlog_key(&keyed.entry)).await?.unwrap_or_default();
        let reason = backlog.overflow(overlap(file, &keyed.entry));
        if reason.is_some() {
            let now = txn.now;
            change_backlog(txn, &keyed.entry, |backlog| backlog.count_drop(now)).await?;
        }
        Ok(reason)
    }

    pub(crate) async fn join_queue(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        file: &File,
        pool: &str,
    ) -> Result<()> {
        let give_up_at = after(txn.now, Backlog::max_wait(overlap(file, &keyed.entry)));
        keyed.entry.queue_run(format!("an agent of `{pool}`"), Some(give_up_at));
        take_place(txn, keyed, pool, format!("1{}", keyed.entry.arrival_order()))?;
        change_backlog(txn, &keyed.entry, |backlog| backlog.waiting += 1).await
    }

    /// Gets an agent for a run that is under way, ahead of all that have yet to start. It is never dropped.
    pub(crate) async fn ask_ahead(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        pool: &str,
    ) -> Result<()> {
        if matches!(&keyed.run()?.agent_claim, Some(AgentClaim::Queued { pool: own, .. }) if own == pool)
        {
            return Ok(());
        }
        self.release(txn, keyed).await?;
        if let Some(agent) = txn.get::<AgentRecord>(&keys::agent(pool)).await?
            && agent.is_free(txn.now)
            && agent.offer_at.is_none()
        {
            keyed.run_mut()?.is_nudged = true;
            return self.assign(txn, keyed, pool, agent);
        }
        // After those that a person has moved to the front.
        take_place(txn, keyed, pool, format!("0~{}", keyed.entry.arrival_order()))?;
        change_backlog(txn, &keyed.entry, |backlog| backlog.waiting += 1).await
    }

    /// Starts a run on an agent.
    pub(super) fn hold(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        pool: &str,
        agent: AgentRecord,
    ) -> Result<()> {
        keyed.entry.start_run(txn.now);
        self.assign(txn, keyed, pool, agent)
    }

    pub(super) fn assign(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        pool: &str,
        agent: AgentRecord,
    ) -> Result<()> {
        let run = keyed.run_mut()?;
        let hold = self.records.nonce()[..10].to_owned();
        run.agent_claim = Some(AgentClaim::Holding { pool: pool.to_owned(), hold });
        run.agent = Some(agent.name.clone());
        let held = AgentRecord { run: Some(run.id.clone()), task: None, offer_at: None, ..agent };
        txn.put(&keys::agent(&held.name), &held)
    }

    /// Frees the run's agent, or its place in a queue for one.
    pub(crate) async fn release(&self, txn: &mut Txn<'_>, keyed: &mut KeyedEntry) -> Result<()> {
        let run = keyed.run_mut()?;
        match run.agent_claim.take() {
            Some(AgentClaim::Queued { pool, place }) => {
                let (is_dropped, now) = (run.status == Status::Dropped, txn.now);
                txn.lock_key(&Key::new(keys::agent_queue(&pool), "-")).await;
                txn.delete(Key::new(keys::agent_queue(&pool), place));
                let leave = |backlog: &mut Backlog| {
                    backlog.waiting = backlog.waiting.saturating_sub(1);
                    if is_dropped {
                        backlog.count_drop(now);
                    }
                };
                change_backlog(txn, &keyed.entry, leave).await
            }
            Some(AgentClaim::Holding { .. }) => {
                let Some(agent) = agent_of(txn, run).await? else { return Ok(()) };
                let key = keys::agent(&agent.name);
                let offer_at = self.next_for(&agent).await?.map(|_| txn.now);
                txn.put(&key, &AgentRecord { run: None, task: None, offer_at, ..agent })
            }
            None => Ok(()),
        }
    }

    pub(super) async fn head_of(&self, pool: &str) -> Result<Option<(Key, RunPointer)>> {
        Ok(self.records.peek_range(&Range::first(keys::agent_queue(pool), 1)).await?.0.pop())
    }

    /// The first run in any of the agent's queues.
    pub(crate) async fn next_for(&self, agent: &AgentRecord) -> Result<Option<(Key, RunPointer)>> {
        let mut heads = Vec::new();
        for pool in agent.pools() {
            heads.extend(self.head_of(pool).await?);
        }
        Ok(heads.into_iter().min_by(|(a, _), (b, _)| a.sort.cmp(&b.sort)))
    }
}

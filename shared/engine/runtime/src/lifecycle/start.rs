//! Starts a run that its overlap lock lets in: at once, or when an agent is free for it.

use std::time::Duration;

use tripline_ports::Key;
use tripline_records::{Error, File, KeyedEntry, Result, Txn, keys};
use tripline_rules::{AgentClaim, AgentRecord, Lease, Status};

use super::Lifecycle;

/// What a lease allows for, besides one call: reading, committing, and clocks that differ.
const LEASE_MARGIN: Duration = Duration::from_secs(30);
/// If none of these is free the run joins the queue, where any free agent finds it at its next call.
const AGENTS_TRIED: usize = 16;

impl Lifecycle {
    /// Starts a run that its overlap lock lets in, unless it has to wait for an agent.
    pub(super) async fn start(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        file: &File,
    ) -> Result<()> {
        let Some(pool) = &file.workflow.agent else {
            keyed.entry.start_run(txn.now);
            return Ok(());
        };
        if self.pool.head_of(pool).await?.is_none() {
            for candidate in self.records.some_agents_of(pool, AGENTS_TRIED).await? {
                let (key, now) = (keys::agent(&candidate.name), txn.now);
                let fits = |agent: &AgentRecord| {
                    agent.serves(pool) && agent.is_free(now) && agent.offer_at.is_none()
                };
                // This very transaction may have freed it or taken it.
                if (fits(&candidate) || txn.has_read(&key))
                    && let Some(agent) = txn.get(&key).await?.filter(fits)
                {
                    return self.pool.hold(txn, keyed, pool, agent);
                }
            }
        }
        Box::pin(self.pool.join_queue(txn, keyed, file, pool)).await
    }

    /// Gives the agent, if it is free, to the run that has waited longest for it.
    pub(crate) async fn offer_agent(&self, name: &str) -> Result<()> {
        while !self.records.retrying(|| self.offer_to_first(name)).await? {}
        Ok(())
    }

    /// Returns false if the first run turned out to want no agent, and has left the queue.
    async fn offer_to_first(&self, name: &str) -> Result<bool> {
        let (mut txn, key) = (self.records.txn(), keys::agent(name));
        let Some(agent) = txn.get::<AgentRecord>(&key).await? else { return Ok(true) };
        let first = if agent.is_free(txn.now) { self.pool.next_for(&agent).await? } else { None };
        let Some((place, pointer)) = first else {
            if agent.offer_at.is_some() {
                txn.put(&key, &AgentRecord { offer_at: None, ..agent })?;
            }
            return txn.commit().await.map(|()| true);
        };
        txn.lock_key(&Key::new(&place.partition, "-")).await;
        // Anything unexpected here means that the queue has changed since it was read.
        let mut keyed = txn.entry(&pointer.run.0).await?.ok_or(Error::Contended)?;
        let run = keyed.run()?;
        let Some(AgentClaim::Queued { pool, .. }) = run.agent_claim.clone() else {
            return Err(Error::Contended);
        };
        if matches!(run.status, Status::Running | Status::Waiting) {
            self.pool.release(&mut txn, &mut keyed).await?;
            self.pool.assign(&mut txn, &mut keyed, &pool, agent)?;
            keyed.run_mut()?.nudge(txn.now);
            self.records.put_entry(&mut txn, &mut keyed).await?;
            return txn.commit().await.map(|()| true);
        }
        let is_queued = run.status == Status::Queued;
        let is_in_time = self.gives_up_at(&keyed, txn.now).await?.is_some_and(|at| txn.now < at);
        if is_queued && !is_in_time {
            self.give_up(&mut txn, &mut keyed).await?;
        } else {
            self.pool.release(&mut txn, &mut keyed).await?;
        }
        if is_queued && is_in_time {
            self.pool.hold(&mut txn, &mut keyed, &pool, agent)?;
        }
        self.records.put_entry(&mut txn, &mut keyed).await?;
        txn.commit().await.map(|()| is_queued && is_in_time)
    }

    pub(crate) fn lease(&self, file: &File) -> Lease {
        self.records.lease(file.longest_call + LEASE_MARGIN)
    }

    pub(crate) fn renewed(&self, lease: &Lease, file: &File) -> Lease {
        Lease { timed_by_message: lease.timed_by_message, ..self.lease(file) }
    }
}

//! Accepts the files and key presses that an agent has seen.
//!
//! Invariant: an event's receipt comes from the agent's id for it, so one that is sent again after
//! a lost answer is a redelivery.

use std::sync::Arc;

use tripline_protocol::{AgentEvent, AgentEvents, DroppedCount, MAX_EVENTS};
use tripline_records::{Error, Result};
use tripline_rules::{AgentRecord, Level, Obstacle, Outcome, WorkflowRecord};

use super::AgentGateway;
use super::sent_files::SentFiles;
use crate::arrival::Target;
use crate::intake::{Incoming, paused_obstacle};

impl AgentGateway {
    pub async fn receive_events(&self, key: &str, received: AgentEvents) -> Result<()> {
        let agent = self.authenticate_agent(key).await?;
        if received.events.len().max(received.dropped.len()) > 2 * MAX_EVENTS {
            return Err(Error::TooLarge("an agent may send 1,000 events at once".to_owned()));
        }
        let is_alike =
            |a: &AgentEvent, b: &AgentEvent| (&a.workflow, &a.trigger) == (&b.workflow, &b.trigger);
        let batches: Vec<_> = received.events.chunk_by(is_alike).collect();
        for batch in batches {
            self.queue_events(&agent, batch).await?;
        }
        for DroppedCount { workflow, trigger, count } in &received.dropped {
            let Some(record) = self.served_by(&agent, workflow, trigger).await? else { continue };
            let message = format!(
                "The agent `{}` dropped {count} events: it could not reach the server for an hour",
                agent.name
            );
            self.log.write(&record, trigger, Level::Error, &message).await;
        }
        Ok(())
    }

    /// The workflow, if that trigger is the agent's. Its key reaches no other.
    async fn served_by(
        &self,
        agent: &AgentRecord,
        workflow: &str,
        trigger: &str,
    ) -> Result<Option<Arc<WorkflowRecord>>> {
        let is_own = |record: &WorkflowRecord| {
            let pool = record.listener(trigger).and_then(|(listener, _)| listener.agent.as_ref());
            pool.is_some_and(|pool| agent.serves(pool))
        };
        self.records.workflow_if(workflow, is_own).await
    }

    async fn queue_events(&self, agent: &AgentRecord, batch: &[AgentEvent]) -> Result<()> {
        let Some(AgentEvent { workflow, trigger: name, since, .. }) = batch.last() else {
            return Ok(());
        };
        let Some(mut record) = self.served_by(agent, workflow, name).await? else { return Ok(()) };
        if record.listeners[name].resumed_at < *since {
            record = self.records.find_workflow(workflow).await?.map_or(record, Arc::new);
        }
        let Some((listener, live)) = record.listener(name) else { return Ok(()) };
        let target = Target::live(&self.records, &record, live, name).await?;
        let arrival = target.arrival(&self.records).await?;
        let obstacle = listener.state(record.paused).and_then(paused_obstacle);
        let mut files = SentFiles::new(&self.records, &arrival.origin, &agent.name);
        let mut items = Vec::new();
        for sent in batch {
            let id = format!("{}/{}", agent.name, sent.id);
            let mut own = arrival.split(&Incoming {
                name: &id,
                id: Some(&id),
                body: sent.event.to_string().into(),
                obstacle: Some(&|_| obstacle.clone()),
                ..Incoming::default()
            })?;
            let late = sent.is_late.then(|| Obstacle {
                outcome: Outcome::Dropped,
                reason: format!("The agent `{}` could not send it for an hour.", agent.name),
            });
            for item in &mut own {
                item.obstacle = item.obstacle.take().or(late.clone());
            }
            let Some(first) = own.first() else { continue };
            let too_soon = files.note(sent, first).await?;
            for item in &mut own {
                item.obstacle = item.obstacle.take().or(too_soon.clone());
            }
            items.extend(own);
        }
        for (position, item) in (0..).zip(&mut items) {
            item.position = position;
        }
        self.intake.dispatch(&arrival, items).await?;
        files.save().await?;
        let late = batch.iter().filter(|sent| sent.is_late).count();
        if late > 0 {
            let message = format!(
                "The agent `{}` dropped {late} events that it could not send for an hour; they are \
                 recorded, and can be replayed",
                agent.name
            );
            self.log.write(&record, name, Level::Error, &message).await;
        }
        Ok(())
    }
}

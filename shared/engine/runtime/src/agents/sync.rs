//! Answers an agent's call: notes that it is there, and tells it what to listen for and to do.

use bytes::Bytes;
use tripline_protocol::{Orders, PART_BYTES, Presence, Task, TaskVerdict, TriggerProblem};
use tripline_records::{Error, Result, keys};
use tripline_rules::{AgentProblem, AgentRecord, clip};

use super::AgentGateway;
use super::keys::wrong_key;
use super::tasks::with_secrets;

/// Keeps the agent's record small. Its own log has them all.
const MAX_PROBLEMS: usize = 200;

fn problem(reported: &TriggerProblem) -> AgentProblem {
    AgentProblem {
        workflow: clip(&reported.workflow, 64),
        trigger: clip(&reported.trigger, 64),
        problem: clip(&reported.problem, 400),
    }
}

/// The task that the agent should be working on.
fn order(agent: &AgentRecord) -> Option<Task> {
    let (run, task) = (agent.run.as_ref()?, agent.task.as_ref()?);
    let is_wanted = task.verdict.is_none() && !task.is_withdrawn && task.taken_by == agent.session;
    is_wanted.then(|| Task {
        id: task.id.clone(),
        run: run.to_string(),
        idempotency_key: task.idempotency_key.clone(),
        parts: task.input_bytes.div_ceil(PART_BYTES),
        timeout_ms: task.timeout_ms,
    })
}

impl AgentGateway {
    pub async fn sync(&self, key: &str, mut presence: Presence) -> Result<Orders> {
        let known = self.authenticate_agent(key).await?;
        presence.is_idle = presence.is_idle
            && !self.records.settings.sole_process
            && self.lifecycle.pool.next_for(&known).await?.is_none();
        let mut agent = known.clone();
        // Most calls change nothing, and cost no second read.
        if self.apply_presence(&mut agent, &presence)?.is_some()
            || agent != known
            || agent.listed_in != agent.groups
        {
            agent = self.records.retrying(|| self.record_presence(&known, &presence)).await?;
        }
        if agent.run.is_none() && !agent.is_resting {
            self.lifecycle.offer_agent(&agent.name).await?;
        }
        let (revision, watches) = self.watches(&agent, presence.revision.as_deref()).await?;
        let now = Some(self.records.now());
        let rest_ms = agent.is_resting.then_some(agent.rest().as_millis() as u64);
        Ok(Orders { task: order(&agent), name: agent.name, revision, watches, now, rest_ms })
    }

    /// Takes in what the agent says. Returns a verdict if it has lost its task.
    fn apply_presence(
        &self,
        agent: &mut AgentRecord,
        presence: &Presence,
    ) -> Result<Option<TaskVerdict>> {
        let session = Some(clip(&presence.session, 100));
        if presence.revision.is_some() && agent.session.is_some() && agent.session != session {
            let name = &agent.name;
            return Err(Error::conflict(format!(
                "another process has started as the agent `{name}`"
            )));
        }
        agent.has_left = presence.is_leaving || (agent.has_left && agent.session == session);
        agent.session.clone_from(&session);
        agent.system = Some(clip(&presence.system, 40));
        agent.problems = presence.problems.iter().take(MAX_PROBLEMS).map(problem).collect();
        agent.is_resting = presence.is_idle && agent.run.is_none();
        agent.note_presence(self.records.now());
        let (name, has_left) = (agent.name.clone(), agent.has_left);
        let Some(task) = agent.open_task().filter(|_| !has_left) else { return Ok(None) };
        let holds_it = presence.task.as_ref() == Some(&task.id);
        if task.taken_by.is_none() && !task.is_withdrawn {
            task.taken_by = session;
        } else if task.taken_by.is_some() && task.taken_by != session && !holds_it {
            return Ok(Some(TaskVerdict::Failed(format!(
                "the agent `{name}` was restarted during the task, which may or may not have finished"
            ))));
        }
        Ok(None)
    }

    async fn record_presence(
        &self,
        known: &AgentRecord,
        presence: &Presence,
    ) -> Result<AgentRecord> {
        let (mut txn, key) = (self.records.txn(), keys::agent(&known.name));
        let stored = txn.get::<AgentRecord>(&key).await?;
        let mut agent = stored.filter(|agent| agent.key == known.key).ok_or_else(wrong_key)?;
        if let Some(verdict) = self.apply_presence(&mut agent, presence)? {
            self.tasks.end(&mut txn, &mut agent, &verdict).await?;
        }
        txn.put_agent(&mut agent)?;
        txn.commit().await.map(|()| agent)
    }

    pub async fn task_input(&self, key: &str, id: &str, part: usize) -> Result<Bytes> {
        let mut agent = self.authenticate_agent(key).await?;
        let gone = || Error::NotFound("this agent has no such task, or it is over".to_owned());
        let task = agent.open_task().filter(|task| task.id == id && !task.is_withdrawn);
        let task = task.ok_or_else(gone)?;
        let stored = self.records.load(&task.input).await?;
        let input = with_secrets(&stored, &self.tasks.secrets_of(task).await?)?;
        input.as_bytes().chunks(PART_BYTES).nth(part).map(Bytes::copy_from_slice).ok_or_else(gone)
    }

    /// Does nothing if the task is over.
    pub async fn report_task(&self, key: &str, id: &str, verdict: TaskVerdict) -> Result<()> {
        let key = keys::agent(&self.authenticate_agent(key).await?.name);
        let attempt = || async {
            let mut txn = self.records.txn();
            let Some(mut agent) = txn.get::<AgentRecord>(&key).await? else { return Ok(()) };
            if agent.open_task().is_some_and(|task| task.id == id) {
                self.tasks.end(&mut txn, &mut agent, &verdict).await?;
                txn.put(&key, &agent)?;
            }
            txn.commit().await
        };
        self.records.retrying(attempt).await
    }
}

//! Hands a step to the agent that its run holds, and follows it to its end.
//!
//! Invariant: an attempt's task has one id however often it is posted, so it is started once.

use std::borrow::Cow;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tripline_mask::Mask;
use tripline_ports::{ActionCall, Failure, Severity};
use tripline_protocol::{Piece, TaskVerdict, Work};
use tripline_records::{INLINE_OUTPUT_BYTES, Result, Txn, keys};
use tripline_rules::{AgentClaim, AgentRecord, MAX_OUTPUT_BYTES, Run, TaskRecord, after, digest};

use super::Tasks;
use crate::call::SecretValues;
use crate::lifecycle::agent_of;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
/// After an outage of the server every agent looks absent, and needs this long to call again.
const SECOND_LOOK: Duration = Duration::from_secs(15);
const STOP_PATIENCE: Duration = Duration::from_secs(15);

pub(crate) enum TaskProgress {
    Done(Value),
    Failed(Failure),
    Pending(Value),
    /// The agent went away before it took the task. The run should wait for one of this pool.
    Untaken(String),
}

/// What a step keeps of its task between two looks.
#[derive(Serialize, Deserialize)]
struct Following {
    task: String,
    absent_since: Option<Timestamp>,
}

impl Following {
    fn pending(&self) -> Result<TaskProgress> {
        Ok(TaskProgress::Pending(serde_json::to_value(self)?))
    }
}

fn failed(severity: Severity, why: impl Into<String>) -> TaskProgress {
    TaskProgress::Failed(Failure::new(severity, why))
}

/// A stored task as its agent gets it.
pub(super) fn with_secrets<'t>(stored: &'t str, secrets: &SecretValues) -> Result<Cow<'t, str>> {
    if secrets.is_empty() {
        return Ok(stored.into());
    }
    let mut work: Work = serde_json::from_str(stored)?;
    for piece in work.pieces_mut() {
        if let Piece::Secret(name) = piece
            && let Some(value) = secrets.get(name)
        {
            *piece = Piece::Text(value.clone());
        }
    }
    Ok(work.to_json()?.into())
}

impl Tasks {
    /// The present values of a task's secrets.
    pub(super) async fn secrets_of(&self, task: &TaskRecord) -> Result<SecretValues> {
        let mut values = SecretValues::new();
        for name in &task.secrets {
            values.extend(self.records.secret(name).await?.map(|value| (name.clone(), value)));
        }
        Ok(values)
    }

    pub(crate) async fn post(
        &self,
        run: &Run,
        call: &ActionCall,
        (work, secrets): (&Work, &SecretValues),
        timeout: Option<Duration>,
    ) -> Result<TaskProgress> {
        let Some(AgentClaim::Holding { pool, hold }) = &run.agent_claim else {
            let message = "the run holds no agent; give the workflow an `agent:`";
            return Ok(failed(Severity::Permanent, message));
        };
        let retries = call.failed_executions.to_string();
        let id = digest(&[&call.idempotency_key, hold, &retries])[..24].to_owned();
        let text = work.to_json()?;
        let input_bytes = with_secrets(&text, secrets)?.len();
        let input = self.records.in_transit("tasks", text.into(), INLINE_OUTPUT_BYTES).await?;
        let attempt = || async {
            let mut txn = self.records.txn();
            let Some(mut agent) = agent_of(&mut txn, run).await? else {
                return Ok(TaskProgress::Untaken(pool.clone()));
            };
            if agent.task.as_ref().is_none_or(|task| task.id != id) {
                agent.task = Some(TaskRecord {
                    id: id.clone(),
                    idempotency_key: call.idempotency_key.clone(),
                    input: input.clone(),
                    input_bytes,
                    secrets: secrets.keys().cloned().collect(),
                    timeout_ms: timeout.unwrap_or(DEFAULT_TIMEOUT).as_millis() as u64,
                    follows_another: agent.task.is_some(),
                    taken_by: None,
                    is_withdrawn: false,
                    verdict: None,
                });
                txn.put(&keys::agent(&agent.name), &agent)?;
            }
            txn.commit().await?;
            Following { task: id.clone(), absent_since: None }.pending()
        };
        self.records.retrying(attempt).await
    }

    pub(crate) async fn follow(&self, run: &Run, state: &Value) -> Result<TaskProgress> {
        self.records.retrying(|| async {
            let (mut txn, following) = (self.records.txn(), Following::deserialize(state)?);
            let name = run.agent.as_deref().unwrap_or_default();
            let agent = agent_of(&mut txn, run).await?;
            let task = agent.as_ref().and_then(|agent| agent.task.clone());
            let (Some(mut agent), Some(task)) = (agent, task.filter(|t| t.id == following.task))
            else {
                let why = format!("the agent `{name}` was removed during the task");
                return Ok(failed(Severity::Execution, why));
            };
            if let Some(verdict) = &task.verdict {
                return Ok(match serde_json::from_str(&self.records.load(verdict).await?)? {
                    TaskVerdict::Done(output) => TaskProgress::Done(output),
                    TaskVerdict::Failed(why) => failed(Severity::Execution, why),
                    TaskVerdict::Refused(why) => failed(Severity::Permanent, why),
                });
            }
            let absent_since =
                (!agent.is_present(txn.now)).then(|| following.absent_since.unwrap_or(txn.now));
            if absent_since.is_none_or(|since| txn.now < after(since, SECOND_LOOK)) {
                return Following { absent_since, ..following }.pending();
            }
            // Withdrawn first, so that the agent cannot take it as it comes back.
            agent.task = Some(TaskRecord { is_withdrawn: true, ..task.clone() });
            txn.put(&keys::agent(name), &agent)?;
            txn.commit().await?;
            Ok(match (&task.taken_by, &run.agent_claim) {
                // What an earlier task left behind is on this agent alone.
                (None, _) if task.follows_another => TaskProgress::Untaken(name.to_owned()),
                (None, Some(AgentClaim::Holding { pool, .. })) => {
                    TaskProgress::Untaken(pool.clone())
                }
                _ => failed(Severity::Execution, format!(
                    "the agent `{name}` stopped answering during the task, which may or may not \
                     have finished"
                )),
            })
        })
        .await
    }

    /// Withdraws the run's task, and gives its agent a moment to say that it has stopped.
    pub(crate) async fn stop(&self, run: &Run) -> Result<()> {
        let is_under_way = self.records.retrying(|| async {
            let mut txn = self.records.txn();
            let Some(mut agent) = agent_of(&mut txn, run).await? else { return Ok(false) };
            let is_present = agent.is_present(txn.now);
            let Some(task) = agent.open_task() else { return Ok(false) };
            task.is_withdrawn = true;
            let is_under_way = is_present && task.taken_by.is_some();
            txn.put(&keys::agent(&agent.name), &agent)?;
            txn.commit().await.map(|()| is_under_way)
        });
        if is_under_way.await? {
            let has_stopped = || async {
                let agent = agent_of(&mut self.records.txn(), run).await?;
                Ok(agent.is_none_or(|mut agent| agent.open_task().is_none()).then_some(()))
            };
            self.records.watch(STOP_PATIENCE, has_stopped).await;
        }
        Ok(())
    }

    /// Gives the open task its verdict, and wakes the run. The caller puts the agent.
    pub(super) async fn end(
        &self,
        txn: &mut Txn<'_>,
        agent: &mut AgentRecord,
        verdict: &TaskVerdict,
    ) -> Result<()> {
        let secrets = match &agent.task {
            Some(task) => self.secrets_of(task).await?,
            None => SecretValues::new(),
        };
        let mask = Mask::new(secrets.values());
        let mut text = serde_json::to_string(&match verdict.clone() {
            TaskVerdict::Done(output) => TaskVerdict::Done(mask.output(output)),
            TaskVerdict::Failed(why) => TaskVerdict::Failed(mask.text(why)),
            TaskVerdict::Refused(why) => TaskVerdict::Refused(mask.text(why)),
        })?;
        if text.len() > MAX_OUTPUT_BYTES + 100 {
            let refusal = TaskVerdict::Refused("its output is over the limit of 1 MB".to_owned());
            text = serde_json::to_string(&refusal)?;
        }
        let verdict = self.records.in_transit("tasks", text.into(), INLINE_OUTPUT_BYTES).await?;
        agent.task.iter_mut().for_each(|task| task.verdict = Some(verdict.clone()));
        if let Some(run) = &agent.run
            && let Some(mut keyed) = txn.entry(&run.0).await?
            && keyed.run_mut()?.nudge(txn.now)
        {
            self.records.put_entry(txn, &mut keyed).await?;
        }
        Ok(())
    }
}

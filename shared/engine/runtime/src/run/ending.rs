//! Ends a run's steps: turns to `on_failure`, and stops the work that is still going on elsewhere.

use futures::future::try_join_all;
use serde_json::{Value, json};
use tripline_records::{File, Result};
use tripline_rules::{Cursor, Ending, ErrorSource, Failure, Json, Place, Run, RunError, Status};
use tripline_workflow::Step;

use super::Runner;
use super::blocked::Blocked;
use super::work::{Stop, Work};
use crate::mailbox::LISTED_AT_ONCE;

impl<'e> Work<'e> {
    pub(super) fn has_handlers_to_run(&self) -> Result<bool> {
        Ok(!self.file.workflow.on_failure.is_empty() && self.run()?.failure.is_none())
    }

    /// For a run that the step at this place has failed.
    pub(super) async fn begin_handlers(&mut self, place: Place<'e>) -> Result<()> {
        let error = RunError::new(ErrorSource::Step, &self.run()?.error_of(&place));
        let cause = self.run()?.cause_of(place);
        let (answer, message) = (self.answer_at(&cause).await?, self.record(&cause)?.error.clone());
        self.note_failure(error, (&cause.step.name, message), &answer)
    }

    fn note_failure(
        &mut self,
        error: RunError,
        (step, message): (&str, Option<String>),
        answer: &Value,
    ) -> Result<()> {
        let message = message.unwrap_or_else(|| error.message.clone());
        let variable = json!({"step": step, "message": message, "status": answer["status"], "body": answer["body"]});
        if let Some(context) = &mut self.context {
            context.scope.set("error", variable.clone());
        }
        let run = self.keyed.run_mut()?;
        run.failure =
            Some(Failure { error, variable: Json::of(&variable), earlier_steps: run.steps.len() });
        self.may_call = false;
        Ok(())
    }

    /// Fails a run whose steps cannot be attempted.
    pub(super) fn give_up(&mut self, error: RunError) -> Result<Stop> {
        self.lost_leases = 0;
        self.keyed.run_mut()?.forget_pending_work();
        if !self.has_handlers_to_run()? {
            return Ok(Stop::Finish(Status::Failed, Some(error)));
        }
        // A step's first attempt is recorded only once it has ended.
        let run = self.run()?;
        let is_open = |step: &&Step| run.step(&step.name).is_none_or(|it| it.cursor.is_some());
        let step = self.file.workflow.steps.iter().find(is_open).map_or("", |step| &step.name);
        self.note_failure(error, (step, None), &Value::Null).map(|()| Stop::Renew)
    }

    /// Without an ending, the run was cancelled.
    pub(super) async fn finish(&mut self, ending: Option<Ending<'e>>) -> Result<Stop> {
        self.blocked = Blocked::default();
        if self.run()?.mailboxes.len() > LISTED_AT_ONCE {
            return Ok(Stop::Renew);
        }
        if self.run()?.has_pending_work() {
            Box::pin(self.runner.abandon_all(self.file, self.run()?)).await?;
            self.keyed.run_mut()?.forget_pending_work();
        }
        let run = self.keyed.run_mut()?;
        let (status, error) = match ending {
            Some(ending) => run.conclude(&self.file.workflow, &ending),
            None => (run.status, run.error.clone()),
        };
        Ok(Stop::Finish(status, error))
    }
}

impl Runner {
    async fn abandon_all(&self, file: &File, run: &Run) -> Result<()> {
        let mut stopping = Vec::new();
        for record in run.pending_steps() {
            let found = file.workflow.step(&record.name).zip(record.cursor.as_ref());
            stopping.extend(found.map(|(step, cursor)| self.abandon(run, step, cursor)));
        }
        try_join_all(stopping).await.map(drop)
    }

    /// Stops work elsewhere that the run will no longer wait for.
    pub(super) async fn abandon(&self, run: &Run, step: &Step, cursor: &Cursor) -> Result<()> {
        let Some(call) = step.call() else {
            let Some(child) = &cursor.child else { return Ok(()) };
            return self.cancel_child(&run.id, child).await;
        };
        // Of an action that may run on an agent, only the agent leaves work pending.
        if step.uses_agent() {
            return self.tasks.stop(run).await;
        }
        if let Some(action) = self.connectors.action(call.kind())
            && let Err(failure) =
                action.abandon(&self.records.load_value(cursor.pending.as_ref()).await?).await
        {
            tracing::warn!(step = step.name, %failure, "an execution could not be stopped");
        }
        Ok(())
    }
}

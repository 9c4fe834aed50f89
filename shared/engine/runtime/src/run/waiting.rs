//! The `sleep` and `wait` actions.

use std::time::Duration;

use jiff::Timestamp;
use tripline_rules::screening::MailboxId;
use tripline_rules::{StepRecord, StepStatus, after};
use tripline_workflow::{OnError, Scope, Sleep, SourceKind, Wait, format_duration};

use super::attempt::{NoOutput, Outcome};
use super::blocked::{Block, Cause};
use super::work::Work;
use crate::mailbox::{Look, SignalWindow};

/// When the step's sleep or wait ends. The first call starts it.
fn ends_at(
    record: &mut StepRecord,
    end: impl FnOnce() -> Result<Timestamp, NoOutput>,
) -> Result<Timestamp, NoOutput> {
    record.attempts += u32::from(record.cursor().until.is_none());
    let until = record.cursor().until.map_or_else(end, Ok)?;
    record.status = StepStatus::Waiting;
    Ok(*record.cursor().until.insert(until))
}

impl Work<'_> {
    pub(super) fn sleep(&self, sleep: &Sleep, record: &mut StepRecord, scope: &Scope) -> Outcome {
        let until = ends_at(record, || Ok(sleep.ends_at(scope, self.now())?))?;
        if until <= self.now() {
            return Ok("null".to_owned());
        }
        let waiting_for = format!("its sleep to end, at {until:.0}");
        Err(NoOutput::Blocked(Box::new(Block { cause: Cause::Sleep, until, waiting_for })))
    }

    pub(super) async fn wait(
        &mut self,
        wait: &Wait,
        record: &mut StepRecord,
        scope: &Scope,
    ) -> Outcome {
        let is_new = record.cursor().until.is_none();
        let until = ends_at(record, || Ok(after(self.now(), wait.timeout)))?;
        let key = wait.key.as_ref().map(|key| key.eval_key(scope)).transpose()?.unwrap_or_default();
        let (entry, run) = (&self.keyed.entry, self.run()?);
        let mailbox = MailboxId::of(&entry.origin, &wait.checkpoint, &key);
        let has_timed_out = until <= self.now();
        let lag = match &self.file.trigger(&entry.origin.trigger)?.source {
            // Without a key, nothing ties an earlier event to this run.
            SourceKind::Poll(poll) if !entry.origin.by_hand() && wait.key.is_some() => poll.every,
            _ => Duration::ZERO,
        };
        let span = SignalWindow { since: entry.received_at(), lag, until };
        match self.runner.mailboxes.look(&mailbox, (&entry.origin, run), span).await? {
            Look::Found(found) => {
                let items = self.runner.mailboxes.take(found, self.keyed.run_mut()?).await?;
                Ok(format!(r#"{{"items":{items},"timed_out":false}}"#))
            }
            Look::Empty { posted } if !has_timed_out => {
                let waiting_for = format!("checkpoint `{}`, until {until:.0}", wait.checkpoint);
                let cause = Cause::Signal { mailbox: mailbox.id, posted, is_new };
                Err(NoOutput::Blocked(Box::new(Block { cause, until, waiting_for })))
            }
            Look::Empty { .. } if wait.on_timeout == OnError::Continue => {
                Ok(r#"{"items":[],"timed_out":true}"#.to_owned())
            }
            Look::Empty { .. } => {
                let (checkpoint, timeout) = (&wait.checkpoint, format_duration(wait.timeout));
                Err(NoOutput::permanent(format!(
                    "timed out: nothing came to `{checkpoint}` within {timeout}"
                )))
            }
        }
    }
}

//! Explains one event, on the version that decided it.

use serde_json::Value;
use tripline_records::{KeyedEntry, Result};

use super::Insight;
use super::advice::{Advice, advise, as_sentence};
use super::evidence::{Evidence, Vars};
use super::stages::stages;
use crate::history::listed_event;
use crate::wire::Explanation;

impl Insight {
    pub async fn explain(&self, id: &str) -> Result<Explanation> {
        self.explanation(&listed_event(&mut self.records.txn(), id).await?).await
    }

    pub(super) async fn explanation(&self, keyed: &KeyedEntry) -> Result<Explanation> {
        let origin = &keyed.entry.origin;
        let runs = self.shared_runs(std::slice::from_ref(keyed)).await?;
        let record = self.recorded(keyed, &runs).await?;
        let run_note = self.run_note(keyed).await?;

        let (file, settings) =
            (self.records.file(&origin.file).await?, self.records.stack_settings().await?);
        let mut values = settings.vars_of(&file.workflow)?;
        if let Value::Object(values) = &mut values {
            let is_as_it_was = |at| at <= origin.created_at;
            values.retain(|name, _| settings.var_changed_at(name).is_none_or(is_as_it_was));
        }
        let vars = Vars { values: &values, lacking: "the var has changed since" };
        let evidence = Evidence::new(&file.workflow, file.trigger(&origin.trigger)?, &record, vars);
        let stages = stages(&file.workflow, &evidence, run_note.as_deref());

        let Advice { summary, next, command } = advise(&record, run_note.as_deref());
        Ok(Explanation {
            event: self.history.event_view(keyed).await?,
            version: origin.version,
            summary,
            advice: next.map(str::to_owned),
            command,
            can_replay: keyed.entry.run_of_event().is_none(),
            run_status: record.trace.run.map(|run| run.status),
            stages,
        })
    }

    /// The error of the event's run, or what that waits for.
    async fn run_note(&self, keyed: &KeyedEntry) -> Result<Option<String>> {
        let run = match &keyed.event()?.run {
            Some(id) => self.records.txn().entry(&id.0).await?.and_then(|keyed| keyed.entry.run),
            None => keyed.entry.run.clone(),
        };
        let Some(run) = run else { return Ok(None) };
        let waits = run.waiting_for.map(|what| format!("It waits for {what}."));
        Ok(run.error.map(|error| as_sentence(&error.message)).or(waits))
    }
}

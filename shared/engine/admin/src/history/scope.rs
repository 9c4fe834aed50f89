//! Checks the workflow and the trigger that a filter names.
//!
//! Invariant: a name that neither a workflow nor history has is an error, so that a typo never
//! reads as "nothing matched".

use std::collections::BTreeSet;

use futures::future::try_join_all;
use tripline_records::{Error, Result, keys};
use tripline_rules::{WorkflowRecord, clip};
use tripline_workflow::suggestion;

use super::History;
use super::scan::Search;

const ASKED_AT_ONCE: usize = 10;
const SHOWN_BYTES: usize = 80;

fn unknown(what: &str, name: &str, known: &BTreeSet<String>) -> Error {
    let cure = suggestion(name, known.iter().map(String::as_str));
    Error::NotFound(format!("{what} `{}`; {cure}", clip(name, SHOWN_BYTES)))
}

impl History {
    /// Gives the workflow that has the name now, if one does.
    pub(crate) async fn check_scope(
        &self,
        workflow: Option<&str>,
        trigger: Option<&str>,
    ) -> Result<Option<WorkflowRecord>> {
        let Some(name) = workflow else {
            return match trigger {
                Some(trigger) => self.check_any_trigger(trigger).await.map(|()| None),
                None => Ok(None),
            };
        };
        let record = self.records.find_workflow(name).await?;
        if record.is_none() && !self.history_has(workflow, None).await? {
            let known = self.all_workflows().await?.into_iter().map(|record| record.name).collect();
            return Err(unknown("there is no workflow", name, &known));
        }
        if let Some(trigger) = trigger {
            let known = self.trigger_names(record.as_slice(), trigger).await?;
            if !known.contains(trigger) && !self.history_has(workflow, Some(trigger)).await? {
                return Err(unknown(&format!("`{name}` has no trigger"), trigger, &known));
            }
        }
        Ok(record)
    }

    async fn check_any_trigger(&self, trigger: &str) -> Result<()> {
        let records = self.all_workflows().await?;
        let known = self.trigger_names(&records, trigger).await?;
        if known.contains(trigger) || self.history_has(None, Some(trigger)).await? {
            return Ok(());
        }
        // One search of the whole history reads only its newest part.
        let mut names = self.tombstones.deleted_workflows().await?;
        names.extend(records.into_iter().map(|record| record.name));
        for names in names.chunks(ASKED_AT_ONCE) {
            let ask = |name| self.history_has(Some(name), Some(trigger));
            let asking: Vec<_> = names.iter().map(String::as_str).map(ask).collect();
            if try_join_all(asking).await?.contains(&true) {
                return Ok(());
            }
        }
        Err(unknown("no workflow has a trigger", trigger, &known))
    }

    async fn all_workflows(&self) -> Result<Vec<WorkflowRecord>> {
        self.records.all(keys::WORKFLOW).await
    }

    /// The trigger names of the live versions and, if `wanted` is not among them, of the drafts.
    async fn trigger_names(
        &self,
        records: &[WorkflowRecord],
        wanted: &str,
    ) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for record in records {
            let in_use = record.listeners.keys().filter(|name| record.listener(name).is_some());
            names.extend(in_use.cloned());
        }
        for record in records {
            let is_live = record.live.as_ref().is_some_and(|live| live.file == record.draft);
            if !is_live && !names.contains(wanted) {
                let draft = self.records.file(&record.draft).await?;
                names.extend(draft.workflow.listeners().map(|(name, _)| name.clone()));
            }
        }
        Ok(names)
    }

    /// Whether a run or an event is listed under these names. Given a workflow, it errs towards yes.
    async fn history_has(&self, workflow: Option<&str>, trigger: Option<&str>) -> Result<bool> {
        let found = self.search(Search::anything(workflow, trigger), 1).await?;
        Ok(!found.items.is_empty() || workflow.is_some() && found.next.is_some())
    }
}

//! Gathers what a run's expressions can read.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use tripline_records::{Error, File, KeyedEntry, Result};
use tripline_rules::screening::trigger_scope;
use tripline_rules::{Json, Place, Run};
use tripline_workflow::Scope;

use super::Runner;
use super::work::Work;

/// The indexes of the items around a step, and its name.
type Address = (Vec<usize>, String);

pub(super) struct Context {
    pub scope: Scope,
    /// What a call sends by default: the event as it came, or a bucket's list.
    body: Arc<str>,
    /// The outputs that some step has read.
    outputs: BTreeMap<Address, Arc<Value>>,
    /// The items of each unfinished loop.
    lists: BTreeMap<Address, Vec<Arc<str>>>,
}

fn address(place: &Place) -> Address {
    (place.indexes().collect(), place.step.name.clone())
}

impl Context {
    pub fn keep_items(&mut self, place: &Place, items: Vec<Arc<str>>) {
        self.lists.insert(address(place), items);
    }

    pub fn forget_items(&mut self, place: &Place) {
        self.lists.remove(&address(place));
    }

    /// Forgets the outputs of the steps of a finished item.
    pub fn forget_within(&mut self, item: &Place) {
        let indexes = Vec::from_iter(item.indexes());
        self.outputs.retain(|(around, _), _| !around.starts_with(&indexes));
    }
}

impl Work<'_> {
    pub(super) async fn context(&mut self) -> Result<&mut Context> {
        let context = match self.context.take() {
            Some(context) => context,
            None => self.runner.context(self.file, &self.keyed).await?,
        };
        Ok(self.context.insert(context))
    }

    /// What the expressions at a place can read, and what a call there sends by default.
    pub(super) async fn scope_at(&mut self, place: &Place<'_>) -> Result<(Scope, Arc<str>)> {
        let context = self.context().await?;
        let (mut scope, mut body) = (context.scope.clone(), context.body.clone());
        if let Some((_, index)) = place.loops.last() {
            let list = context.lists.get(&address(&place.looped(place.loops.len() - 1)));
            let missing = || Error::Damaged("a loop's list lacks an item".to_owned());
            body = list.and_then(|list| list.get(*index)).ok_or_else(missing)?.clone();
            scope.set_json("item", body.clone());
        }
        let mut outputs = Vec::with_capacity(place.step.reads.len());
        for name in &place.step.reads {
            outputs.push((name.clone(), Box::pin(self.output_seen_from(place, name)).await?));
        }
        scope.set_fields("steps", outputs);
        Ok((scope, body))
    }

    /// Null for a step that was skipped or not reached.
    async fn output_seen_from(&mut self, place: &Place<'_>, name: &str) -> Result<Arc<Value>> {
        let seen = self.run()?.record_seen_from(place, name);
        let Some((Some(output), depth)) =
            seen.map(|(record, depth)| (record.output.clone(), depth))
        else {
            return Ok(Arc::default());
        };
        let address = (place.indexes().take(depth).collect(), name.to_owned());
        if let Some(known) = self.context().await?.outputs.get(&address) {
            return Ok(known.clone());
        }
        let output = Arc::new(self.runner.records.load_value(Some(&output)).await?);
        self.context().await?.outputs.insert(address, output.clone());
        Ok(output)
    }

    /// Brings `run` up to date for the next step.
    pub(super) async fn refresh_run(&mut self) -> Result<()> {
        let (workflow, entry, run) = (&self.file.workflow, &self.keyed.entry, self.run()?);
        if !workflow.steps_read(&["run"]) {
            return Ok(());
        }
        let others = match run.present && workflow.steps_read(&["run", "others"]) {
            true => Box::pin(self.runner.lifecycle.older_runs(entry)).await?,
            false => 0,
        };
        let run = json!({
            "id": run.id,
            "workflow": entry.origin.workflow,
            "version": entry.origin.version,
            "started_by": entry.origin.started_by,
            "others": others,
        });
        self.context().await?.scope.set("run", run);
        Ok(())
    }
}

impl Runner {
    async fn context(&self, file: &File, keyed: &KeyedEntry) -> Result<Context> {
        let (origin, run) = (&keyed.entry.origin, keyed.run()?);
        let (last, all, request) = match &keyed.entry.event {
            Some(event) => {
                let payload = self.records.load(&event.payload).await?;
                let is_read = file.workflow.steps_read(&["events"]);
                let all = is_read.then(|| format!("[{payload}]").into());
                (payload, all, event.request.clone())
            }
            None => Box::pin(self.bucket_contents(run, keyed.entry.weight())).await?,
        };

        let trigger = file.trigger(&origin.trigger)?;
        let mut scope = trigger_scope(&origin.trigger, trigger, self.records.vars_of(file).await?);
        scope.set_json("event", last.clone());
        if let Some(all) = &all {
            scope.set_json("events", all.clone());
        }
        let inputs = self.records.load_optional(run.inputs.as_ref()).await?;
        scope.set_json("inputs", inputs.unwrap_or_else(|| "{}".into()));
        if let Some(request) = self.records.load_optional(request.as_ref()).await? {
            scope.set_json("request", request);
        }
        if let Some(failure) = &run.failure {
            scope.set_json("error", self.records.load(&failure.variable).await?);
        }
        let body = all.filter(|_| run.bucket.is_some()).unwrap_or(last);
        Ok(Context { scope, body, outputs: BTreeMap::new(), lists: BTreeMap::new() })
    }

    /// The last item, the list of them all, and the last item's request.
    async fn bucket_contents(
        &self,
        run: &Run,
        bytes: usize,
    ) -> Result<(Arc<str>, Option<Arc<str>>, Option<Json>)> {
        let items = self.records.collected(&run.id, usize::MAX).await?;
        let (mut last, mut request) = (Arc::from("null"), None);
        let mut all = String::with_capacity(bytes + items.len() + 2) + "[";
        for (position, item) in items.into_iter().enumerate() {
            (last, request) = (self.records.load(&item.payload).await?, item.request);
            all.extend([if position > 0 { "," } else { "" }, &last]);
        }
        Ok((last, Some((all + "]").into()), request))
    }
}

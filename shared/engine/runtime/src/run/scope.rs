//! Gathers what a run's expressions can read.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use tripline_records::{File, KeyedEntry, Result};
use tripline_rules::screening::trigger_scope;
use tripline_rules::{Json, Run};
use tripline_workflow::Scope;

use super::Runner;

pub(super) struct Context {
    pub scope: Scope,
    /// What a call sends by default: the event as it came, or a bucket's list.
    pub body: Arc<str>,
    /// The outputs that some step reads.
    outputs: Map<String, Value>,
}

impl Runner {
    pub(super) async fn context(&self, file: &File, keyed: &KeyedEntry) -> Result<Context> {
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
        let body = all.filter(|_| run.bucket.is_some()).unwrap_or(last);
        Ok(Context { scope, body, outputs: Map::new() })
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

    /// Brings `run` and `steps` up to date for the next step.
    pub(super) async fn refresh(
        &self,
        context: &mut Context,
        file: &File,
        keyed: &KeyedEntry,
    ) -> Result<()> {
        let (origin, run) = (&keyed.entry.origin, keyed.run()?);
        if file.workflow.steps_read(&["run"]) {
            let is_read = run.present && file.workflow.steps_read(&["run", "others"]);
            let others =
                if is_read { Box::pin(self.lifecycle.older_runs(&keyed.entry)).await? } else { 0 };
            let run = json!({
                "id": run.id,
                "workflow": origin.workflow,
                "version": origin.version,
                "started_by": origin.started_by,
                "others": others,
            });
            context.scope.set("run", run);
        }
        let known = context.outputs.len();
        for step in run.steps.iter().filter(|step| step.cursor.is_none()) {
            if !context.outputs.contains_key(&step.name)
                && file.workflow.steps_read(&["steps", &step.name])
            {
                let output = self.records.load_value(step.output.as_ref()).await?;
                context.outputs.insert(step.name.clone(), output);
            }
        }
        if known == 0 || known < context.outputs.len() {
            context.scope.set("steps", Value::Object(context.outputs.clone()));
        }
        Ok(())
    }
}

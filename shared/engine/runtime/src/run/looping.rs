//! The list and the outputs of a step with `for_each`.

use futures::future::try_join_all;
use serde_json::Value;
use serde_json::value::RawValue;
use tripline_ports::hold_bytes;
use tripline_records::{Error, INLINE_OUTPUT_BYTES, Result};
use tripline_rules::Json;
use tripline_workflow::{Scope, Step};

use super::Runner;
use super::steps::{NoOutput, Stop, Work};

impl Work<'_> {
    /// The list that the loop began with. It is evaluated only once, as vars and versions change.
    pub(super) async fn items(
        &mut self,
        step: &Step,
        scope: &Scope,
    ) -> Result<Option<Vec<Box<RawValue>>>, NoOutput> {
        let Some(for_each) = &step.for_each else { return Ok(None) };
        let list = match self.record()?.cursor().list.clone() {
            Some(list) => list,
            None => {
                let list = Json::of(&Value::Array(for_each.eval_list(scope)?));
                self.record()?.cursor().list = Some(list.clone());
                // Committed before any call, or a crash could put another item under the first key.
                self.may_call = false;
                list
            }
        };
        let list = self.runner.records.load(&list).await?;
        Ok(Some(serde_json::from_str(&list).map_err(Error::from)?))
    }

    /// Asks for a commit once the open part of a loop's outputs is large enough for a blob.
    pub(super) async fn gather(&mut self) -> Result<Option<Stop>> {
        let runner = self.runner;
        let Some(cursor) = &mut self.record()?.cursor else { return Ok(None) };
        let open = cursor.parts.last().and_then(Json::inline);
        if open.is_none_or(|text| text.len() <= INLINE_OUTPUT_BYTES) {
            return Ok(None);
        }
        if let Some(parts) = cursor.parts_to_join() {
            let list = join(runner, parts).await?;
            cursor.join_parts(Json::Inline(list.into()));
        }
        Ok(Some(Stop::Renew))
    }

    pub(super) async fn finish_loop(&mut self, step: &Step) -> Result<()> {
        let runner = self.runner;
        let is_read = self.file.workflow.steps_read(&["steps", &step.name]);
        let record = self.record()?;
        let output = join(runner, &record.cursor().parts).await?;
        record.finish_loop(step, output, is_read);
        Ok(())
    }
}

/// One JSON list with the elements of several.
async fn join(runner: &Runner, parts: &[Json]) -> Result<String> {
    let bytes = parts.iter().map(Json::weight).sum::<usize>();
    // Their text is loaded, joined, and copied to be stored.
    hold_bytes(3 * bytes).await;
    let loading: Vec<_> = parts.iter().map(|part| runner.records.load(part)).collect();
    let lists = try_join_all(loading).await?;
    let elements: Vec<_> = lists.iter().map(|list| &list[1..list.len() - 1]).collect();
    Ok(format!("[{}]", elements.join(",")))
}

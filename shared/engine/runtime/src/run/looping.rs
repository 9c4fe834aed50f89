//! The list and the outputs of a step with `for_each`.

use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::Value;
use serde_json::value::RawValue;
use tripline_ports::hold_bytes;
use tripline_records::{Error, INLINE_OUTPUT_BYTES, Result};
use tripline_rules::{Json, Place};
use tripline_workflow::Expr;

use super::attempt::NoOutput;
use super::work::Work;

impl<'e> Work<'e> {
    /// Reads the list that the loop began with. It is evaluated only once, as vars and versions change.
    pub(super) async fn read_list(
        &mut self,
        place: &Place<'e>,
        for_each: &Expr,
    ) -> Result<(), NoOutput> {
        let list = match self.record(place)?.cursor().list.clone() {
            Some(list) => list,
            None => {
                let list =
                    Json::of(&Value::Array(for_each.eval_list(&self.scope_at(place).await?.0)?));
                self.record(place)?.cursor().fix_list(place.step, list.clone());
                // Committed before any call, or a crash could put another item under the first key.
                self.may_call = false;
                list
            }
        };
        let list = self.runner.records.load(&list).await?;
        let items: Vec<&RawValue> = serde_json::from_str(&list).map_err(Error::from)?;
        self.record(place)?.cursor().count_items(items.len());
        self.context()
            .await?
            .keep_items(place, items.iter().map(|item| item.get().into()).collect());
        Ok(())
    }

    pub(super) fn open_items(&mut self, place: &Place<'e>) -> Result<()> {
        // Items that call nothing could otherwise outlast the lease.
        self.must_commit |= self.is_stale();
        self.record(place).map(|record| record.cursor().open_items(place.step))
    }

    pub(super) async fn close_item(&mut self, place: &Place<'e>, index: usize) -> Result<()> {
        if let Some(parts) = self.record(place)?.cursor().parts_to_join().map(<[Json]>::to_vec) {
            let Some(list) = self.join(&parts).await? else { return Ok(()) };
            self.record(place)?.cursor().join_parts(Json::Inline(list.into()));
            // The next output must begin a part of its own.
            self.must_commit = true;
            return Ok(());
        }
        let item = place.item(index);
        let output = self.record(&item)?.output.clone().unwrap_or_default();
        let output = self.runner.records.load(&output).await?;
        let cursor = self.record(place)?.cursor();
        cursor.close_item(index, &output);
        // A commit moves a large part to a blob, so that it is not copied for each further item.
        let last = cursor.parts.last().and_then(Json::inline);
        self.must_commit |= last.is_some_and(|text| text.len() > INLINE_OUTPUT_BYTES);
        self.context().await?.forget_within(&item);
        Ok(())
    }

    pub(super) async fn finish_loop(&mut self, place: &Place<'e>) -> Result<()> {
        let is_read = self.file.workflow.steps_read(&["steps", &place.step.name]);
        let parts = self.record(place)?.cursor().parts.clone();
        let Some(output) = self.join(&parts).await? else { return Ok(()) };
        self.context().await?.forget_items(place);
        Ok(self.record(place)?.finish_loop(place.step, output, is_read)?)
    }

    /// One JSON list with the elements of several.
    async fn join(&mut self, parts: &[Json]) -> Result<Option<String>> {
        Ok(self.load_large(parts).await?.map(|lists| {
            let elements: Vec<_> = lists.iter().map(|list| &list[1..list.len() - 1]).collect();
            format!("[{}]", elements.join(","))
        }))
    }

    /// Loads texts that are to be joined, once there is room. `None` means that the run has to be
    /// committed first, as it must not wait for room while it holds some.
    pub(super) async fn load_large(&mut self, texts: &[Json]) -> Result<Option<Vec<Arc<str>>>> {
        let runner = self.runner;
        if texts.iter().any(|text| text.inline().is_none()) && self.flying.is_empty() {
            if !self.accounts.is_empty() {
                self.must_commit = true;
                return Ok(None);
            }
            // They are loaded, joined, and copied to be stored.
            let bytes = 3 * texts.iter().map(Json::weight).sum::<usize>();
            let account = runner.memory.answers.account(&self.keyed.entry.origin.workflow);
            account.count(hold_bytes(bytes)).await;
            self.accounts.extend(account.is_for_large_work().then_some(account));
        }
        try_join_all(Vec::from_iter(texts.iter().map(|text| runner.records.load(text))))
            .await
            .map(Some)
    }
}

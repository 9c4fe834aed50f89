//! Moves large JSON out of records and into blobs, and reads it back.
//!
//! A blob is written before the record that names it, under the hash of its content.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;
use tripline_ports::{Key, TRANSIT_PREFIX};
use tripline_rules::{Entry, EntryId, Json, clip, digest};

use crate::{Error, KeyedEntry, Prepared, Records, Result, Txn};

/// The largest payload, request or set of inputs that stays in its record.
pub const INLINE_BYTES: usize = 32 * 1024;
pub const INLINE_OUTPUT_BYTES: usize = 8 * 1024;
/// What all of a run's outputs may take of its record. Past it, only tiny ones stay.
const OUTPUT_BUDGET: usize = 64 * 1024;
const TINY_BYTES: usize = 100;
/// An entry that is larger than this once it is escaped keeps only tiny values. A write may hold ten
/// entries and their locks, and an entry may yet be given a claim.
const ROOMY_ENTRY_BYTES: usize = 256 * 1024;

/// Blobs here last until their entry is cleaned up.
pub fn entry_folder(id: &EntryId) -> String {
    format!("entries/{}/", id.as_str())
}

/// Blobs here expire by themselves.
pub fn transit_folder(kind: &str) -> String {
    format!("{TRANSIT_PREFIX}{kind}/")
}

/// Format 1 may hold a polled item with half a surrogate pair, which no parser takes.
fn readable(json: Arc<str>) -> Arc<str> {
    match tripline_text::json::mend(&json) {
        Cow::Owned(mended) => mended.into(),
        Cow::Borrowed(_) => json,
    }
}

/// Leaves out the steps that are in pages.
fn prepare(key: &Key, entry: &mut Entry) -> Result<Prepared> {
    let paged = entry.run.as_mut().map(|run| Vec::from_iter(run.steps.drain(..run.paged_steps)));
    let prepared = Prepared::new(key, entry);
    if let Some((run, paged)) = entry.run.as_mut().zip(paged) {
        run.steps.splice(..0, paged);
    }
    prepared
}

impl Records {
    pub async fn load(&self, json: &Json) -> Result<Arc<str>> {
        let name = match json {
            Json::Inline(text) => return Ok(readable(text.clone())),
            Json::Blob { blob, .. } => blob,
        };
        let content = self.blobs.get(name).await?;
        let text = content.as_deref().and_then(|bytes| str::from_utf8(bytes).ok());
        text.map(|text| readable(text.into()))
            .ok_or_else(|| Error::Damaged(format!("blob {name} is missing")))
    }

    pub async fn load_optional(&self, json: Option<&Json>) -> Result<Option<Arc<str>>> {
        match json {
            Some(json) => Ok(Some(self.load(json).await?)),
            None => Ok(None),
        }
    }

    /// Null when there is nothing.
    pub async fn load_value(&self, json: Option<&Json>) -> Result<Value> {
        let text = self.load_optional(json).await?;
        Ok(text.map(|text| serde_json::from_str(&text)).transpose()?.unwrap_or_default())
    }

    /// Moves `json` to a blob in `folder` if it is over `limit`. Returns whether it did.
    pub async fn offload(&self, json: &mut Json, limit: usize, folder: &str) -> Result<bool> {
        let Some(text) = json.inline().filter(|text| text.len() > limit) else { return Ok(false) };
        let blob = format!("{folder}{}", digest(&[text]));
        self.blobs.put(&blob, Bytes::copy_from_slice(text.as_bytes())).await?;
        *json = Json::Blob { blob, weight: json.weight() };
        Ok(true)
    }

    /// `text` itself or, if it is over `limit`, a blob of this kind that expires by itself.
    pub async fn in_transit(&self, kind: &str, text: Arc<str>, limit: usize) -> Result<Json> {
        let mut json = Json::Inline(text);
        self.offload(&mut json, limit, &transit_folder(kind)).await.map(|_| json)
    }

    /// Puts an entry, once it has been made to fit in a record.
    pub async fn put_entry(&self, txn: &mut Txn<'_>, keyed: &mut KeyedEntry) -> Result<()> {
        let KeyedEntry { key, entry } = keyed;
        let owned_blobs = entry.owns_blobs;
        self.offload_values(entry, usize::MAX).await?;
        self.write_step_page(entry, owned_blobs).await?;
        let mut prepared = prepare(key, entry)?;
        if prepared.bytes() > ROOMY_ENTRY_BYTES {
            self.offload_values(entry, TINY_BYTES).await?;
            prepared = prepare(key, entry)?;
        }
        if prepared.bytes() > ROOMY_ENTRY_BYTES {
            // A step that the run has gone past has its whole error in its output as well.
            let steps = entry.run.iter_mut().flat_map(|run| &mut run.steps);
            for step in steps.filter(|step| step.cursor.is_none()) {
                step.error = step.error.as_deref().map(|error| clip(error, TINY_BYTES));
            }
            prepared = prepare(key, entry)?;
        }
        txn.put_prepared(prepared);
        Ok(())
    }

    /// Moves to blobs the values that are over their own limits, or over `most`.
    async fn offload_values(&self, entry: &mut Entry, most: usize) -> Result<()> {
        let Some(folder) = entry.id().map(entry_folder) else { return Ok(()) };
        let (of_event, of_run) = (INLINE_BYTES.min(most), INLINE_OUTPUT_BYTES.min(most));
        let mut offloaded = false;
        if let Some(event) = &mut entry.event {
            for json in [Some(&mut event.payload), event.request.as_mut()].into_iter().flatten() {
                offloaded |= self.offload(json, of_event, &folder).await?;
            }
        }
        if let Some(run) = &mut entry.run {
            if let Some(inputs) = &mut run.inputs {
                offloaded |= self.offload(inputs, of_run, &folder).await?;
            }
            let mut budget = OUTPUT_BUDGET;
            for (json, is_one_of_many) in run.values_mut() {
                let limit = if is_one_of_many { budget.clamp(TINY_BYTES, of_run) } else { of_run };
                offloaded |= self.offload(json, limit, &folder).await?;
                let kept = json.inline().filter(|_| is_one_of_many);
                budget = budget.saturating_sub(kept.map_or(0, |text| text.len()));
            }
        }
        entry.owns_blobs |= offloaded;
        Ok(())
    }
}

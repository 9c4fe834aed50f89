//! Holds the runs of every version to the live version's `overlap`.
//!
//! Invariant: only the live version changes the limit or rate of a lock that is in use. A retry, a
//! bucket or a queued message of another version never does.

use std::sync::Arc;

use tripline_records::{File, KeyedEntry, MAX_AGE, Result};
use tripline_rules::{Collected, Lock, LockOwner, Origin, OverlapRule, Version, digest, until};
use tripline_workflow::Overlap;

use super::{Lifecycle, Opening};
use crate::arrival::arrival;

/// The lock that a run has to go through.
pub struct LockEntry {
    pub id: String,
    pub overlap: Overlap,
    pub owner: Option<LockOwner>,
    /// False when the settings are an older version's, because the live one has none.
    pub is_current: bool,
}

impl Lifecycle {
    /// Absent once the workflow is deleted.
    async fn live_file(&self, name: &str, id: &str, at_least: u32) -> Result<Option<Arc<File>>> {
        // The asking version may be newer than the cache.
        let record =
            self.records.workflow_if(name, |it| it.id == id && at_least <= it.latest).await?;
        match record.as_ref().and_then(|record| record.live.as_ref()) {
            Some(live) => self.records.file(&live.file).await.map(Some),
            None => Ok(None),
        }
    }

    /// Absent for a draft's run too.
    pub async fn live_file_for(&self, origin: &Origin) -> Result<Option<Arc<File>>> {
        let Version::Number(version) = origin.version else { return Ok(None) };
        self.live_file(&origin.workflow, &origin.workflow_id, version).await
    }

    /// An event that was accepted just now is as current as the cache of workflows would be, which
    /// spares a plain event the read of its workflow's record.
    pub(super) fn is_taken_for_live(&self, keyed: &KeyedEntry, opening: Opening) -> Result<bool> {
        Ok(opening == Opening::New
            && keyed.run()?.bucket.is_none()
            && until(self.records.now(), keyed.entry.origin.created_at) < MAX_AGE
            && !self.records.settings.sole_process)
    }

    /// `file` is the run's own version. `last` is its bucket's last item, if that is not stored yet.
    pub async fn lock_for(
        &self,
        keyed: &KeyedEntry,
        last: Option<&Collected>,
        file: &File,
        opening: Opening,
    ) -> Result<Option<LockEntry>> {
        let (origin, run) = (&keyed.entry.origin, keyed.run()?);
        let own = OverlapRule::of(&file.workflow, &origin.trigger).zip(run.overlap_key.as_deref());
        if own.is_none() && self.is_taken_for_live(keyed, opening)? {
            return Ok(None);
        }
        let entry = |rule: OverlapRule, key: &str, is_current| LockEntry {
            id: rule.lock_id(origin, key),
            overlap: rule.overlap.clone(),
            owner: rule.owner(origin),
            is_current,
        };
        let live = self.live_file_for(origin).await?;
        let Some((live, rule)) = live.as_deref().and_then(|live| {
            OverlapRule::of(&live.workflow, &origin.trigger).map(|rule| (live, rule))
        }) else {
            let is_current = origin.version == Version::Draft && opening == Opening::New;
            return Ok(own.map(|(rule, key)| entry(rule, key, is_current)));
        };
        if let Some((_, key)) = own.filter(|(own, _)| own.has_key_of(&rule)) {
            return Ok(Some(entry(rule, key, true)));
        }
        // Boxed, so that the rare path does not swell every admission's task.
        let key = Box::pin(self.overlap_key_under(rule.overlap, live, (keyed, last), file)).await?;
        Ok(Some(entry(rule, &key, true)))
    }

    /// The key that the live version's `overlap` gives a run. `select` may have dropped what it
    /// reads. The run then keeps the key that it had, or shares one with others like it.
    pub async fn overlap_key_under(
        &self,
        overlap: &Overlap,
        live: &File,
        (keyed, last): (&KeyedEntry, Option<&Collected>),
        file: &File,
    ) -> Result<String> {
        let Some(key) = &overlap.key else { return Ok(digest(&[""])) };
        let (origin, run) = (&keyed.entry.origin, keyed.run()?);
        let last = match (&keyed.entry.event, last) {
            (Some(event), _) => Some((event.payload.clone(), event.request.clone())),
            (None, Some(item)) => Some((item.payload.clone(), item.request.clone())),
            (None, None) => {
                self.records.last_collected(&run.id).await?.map(|item| (item.payload, item.request))
            }
        };
        let mut evaluated = None;
        if let Some((payload, request)) = last {
            let request = self.records.load_optional(request.as_ref()).await?;
            let file =
                if live.workflow.triggers.contains_key(&origin.trigger) { live } else { file };
            let mut scope = arrival(&self.records, file, origin.clone(), request)
                .await?
                .scope_of(self.records.load(&payload).await?);
            scope.set("vars", self.records.vars_of(live).await?);
            evaluated = key.eval_key(&scope).ok().map(|key| digest(&[&key]));
        }
        Ok(evaluated.or_else(|| run.overlap_key.clone()).unwrap_or_default())
    }

    /// Gives a lock the live version's limit and rate, if that has any for it. Returns whether they
    /// are new to it.
    pub(super) async fn follow_live(&self, lock: &mut Lock) -> Result<bool> {
        let Some(owner) = lock.owner.clone() else { return Ok(false) };
        let live = self.live_file(&owner.workflow, &owner.workflow_id, 0).await?;
        let overlap = live.as_ref().and_then(|live| owner.overlap_in(&live.workflow));
        Ok(overlap.is_some_and(|overlap| lock.configure(overlap)))
    }
}

//! Tells cheaply whether a workflow's record has changed.
//!
//! All workflows' records share one partition, and one can be large. So where several processes
//! share the store, each write of one also notes its revision in a small record with a partition of
//! its own, and that is what a process reads each second.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_ports::{Change, Condition, Revision};
use tripline_rules::{WorkflowRecord, after};

use crate::{Document, Prepared, Records, Result, keys};

/// Release 0.1.0 changes a workflow without noting it, so the record itself is read this often.
const READ_WHOLE_EVERY: Duration = Duration::from_secs(60);
/// How long that release's functions may go on beside newer ones, during a deploy.
const LONGEST_DEPLOY: Duration = Duration::from_secs(15 * 60);

#[derive(Serialize, Deserialize)]
struct RevisionNote {
    /// In hexadecimal.
    of: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    trusted_from: Option<Timestamp>,
}

impl Document for RevisionNote {}

impl RevisionNote {
    fn new(Revision(revision): Revision) -> Self {
        Self { of: format!("{revision:x}"), trusted_from: None }
    }

    fn names(&self, revision: Revision) -> bool {
        self.of == Self::new(revision).of
    }
}

/// A workflow's record as this process last read it whole.
#[derive(Clone)]
pub(crate) struct WholeRead {
    record: Arc<WorkflowRecord>,
    revision: Revision,
    at: Timestamp,
    lacks_note: bool,
}

/// What has to commit with a change, if that is to a workflow's record.
pub(crate) fn note_of(change: &Change) -> Result<Option<Change>> {
    if change.key().partition != keys::WORKFLOW {
        return Ok(None);
    }
    let key = keys::workflow_revision(&change.key().sort);
    Ok(match change {
        Change::Put(record, _) => {
            let note = Prepared::new(&key, &RevisionNote::new(record.revision))?;
            Some(Change::Put(note.at(record.revision), Condition::Any))
        }
        Change::Delete(..) => Some(Change::Delete(key, Condition::Any)),
        Change::Check(..) | Change::Add { .. } => None,
    })
}

impl Records {
    /// The workflow as it is now, which is read whole only if it may have changed.
    pub(crate) async fn current_workflow(&self, name: &str) -> Result<Option<Arc<WorkflowRecord>>> {
        let (now, reads) = (self.now(), &self.caches.whole_reads);
        let is_recent =
            |last: &WholeRead| (last.at..after(last.at, READ_WHOLE_EVERY)).contains(&now);
        let (last, mut note) = (reads.get(name).filter(is_recent), None);
        if let Some(last) = &last {
            note = self.peek::<RevisionNote>(&keys::workflow_revision(name)).await?;
            let is_trusted = |note: &&RevisionNote| note.trusted_from.is_none_or(|at| at <= now);
            if note.as_ref().filter(is_trusted).is_some_and(|note| note.names(last.revision)) {
                return Ok(Some(last.record.clone()));
            }
        }
        let Some((record, revision)) = self.read_workflow(name).await? else {
            reads.forget(name);
            return Ok(None);
        };
        let lacks_note = last.is_some() && note.is_none_or(|note| !note.names(revision));
        let record = Arc::new(record);
        if !self.settings.sole_process {
            reads.keep(name, WholeRead { record: record.clone(), revision, at: now, lacks_note });
        }
        Ok(Some(record))
    }

    /// Gives a workflow that release 0.1.0 wrote its note, if this process has missed one.
    pub async fn note_revision(&self, name: &str) -> Result<()> {
        let reads = &self.caches.whole_reads;
        let Some(last) = reads.get(name).filter(|last| last.lacks_note) else { return Ok(()) };
        reads.keep(name, WholeRead { lacks_note: false, ..last });
        let attempt = || async {
            let (mut txn, key) = (self.txn(), keys::workflow_revision(name));
            let note = txn.get::<RevisionNote>(&key).await?;
            if let Some((_, revision)) = self.read_workflow(name).await?
                && note.is_none_or(|note| !note.names(revision))
            {
                let trusted_from = Some(after(txn.now, LONGEST_DEPLOY));
                txn.put(&key, &RevisionNote { trusted_from, ..RevisionNote::new(revision) })?;
                txn.assume(&keys::workflow(name), revision);
            }
            txn.commit().await
        };
        self.retrying(attempt).await
    }
}

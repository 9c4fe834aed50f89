//! Workflow files, stored under their hash. Versions, drafts and runs all point to them.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tripline_ports::{Index, Key, Range};
use tripline_rules::{Json, digest};
use tripline_workflow::{Call, Catalogue, Step, StepKind, Trigger, Workflow};

use crate::{Document, Error, INLINE_BYTES, Records, Result, Txn, keys};

/// The longest that one call may take.
pub const LONGEST_CALL: Duration = Duration::from_secs(300);
/// The longest that a script, with its wait for a thread, or the start of another run may take.
pub const OWN_WORK: Duration = Duration::from_secs(15);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// A checked workflow file.
pub struct File {
    pub hash: String,
    pub text: Arc<str>,
    pub workflow: Workflow,
    /// The longest that one of its steps' calls may take.
    pub longest_call: Duration,
}

impl File {
    pub fn parse(text: Arc<str>, catalogue: &Catalogue) -> Result<Self> {
        let workflow = Workflow::parse(&text, catalogue)?;
        let timeouts = workflow.all_steps().filter_map(|step| match &step.action {
            StepKind::Call(call) => Some(call_timeout(step, call)),
            StepKind::Script(_) | StepKind::Workflow(_) => Some(OWN_WORK),
            _ => None,
        });
        let longest_call = timeouts.max().unwrap_or_default();
        Ok(Self { hash: digest(&[&text])[..24].to_owned(), text, workflow, longest_call })
    }

    /// A trigger or checkpoint that a record says is in this file.
    pub fn trigger(&self, name: &str) -> Result<&Trigger> {
        let missing = || Error::Damaged(format!("file {} has no trigger `{name}`", self.hash));
        self.workflow.listener(name).ok_or_else(missing)
    }
}

#[derive(Serialize, Deserialize)]
struct StoredFile {
    text: Json,
    /// Its place among the files of its workflow's name. An older record has none.
    #[serde(default)]
    listed: Option<Key>,
}

fn list_name(workflow: &str) -> String {
    format!("{workflow}#files")
}

impl Txn<'_> {
    /// Gives the blob that held the file's text, for the caller to delete after the commit.
    pub async fn delete_file(&mut self, hash: &str) -> Result<Option<String>> {
        let stored = self.get::<StoredFile>(&keys::file(hash)).await?;
        self.delete(keys::file(hash));
        Ok(match stored.map(|stored| stored.text) {
            Some(Json::Blob { blob, .. }) => Some(blob),
            _ => None,
        })
    }
}

impl Document for StoredFile {
    fn places(&self) -> Vec<(Index, Key)> {
        self.listed.iter().map(|place| (Index::Workflow, place.clone())).collect()
    }
}

pub fn bounded_timeout(written: Option<Duration>) -> Duration {
    written.unwrap_or(DEFAULT_TIMEOUT).min(LONGEST_CALL)
}

pub fn call_timeout(step: &Step, call: &Call) -> Duration {
    // A task's timeout is kept by its agent, while the run waits without a lease.
    let of_step = step.timeout.filter(|_| !call.capabilities.runs_on_agent(None));
    bounded_timeout([of_step, call.timeout()].into_iter().flatten().min())
}

pub fn request_timeout(request: &Call) -> Duration {
    bounded_timeout(request.timeout())
}

impl Records {
    pub async fn file(&self, hash: &str) -> Result<Arc<File>> {
        if let Some(file) = self.caches.files.get(hash) {
            return Ok(file);
        }
        let stored: Option<StoredFile> = self.peek(&keys::file(hash)).await?;
        let stored = stored.ok_or_else(|| Error::Damaged(format!("file {hash} is missing")))?;
        let text = self.load(&stored.text).await?;
        // After a restart many messages miss at once, and only the first need parse it.
        if let Some(file) = self.caches.files.get(hash) {
            return Ok(file);
        }
        let unreadable = |error| Error::Damaged(format!("file {hash} no longer reads: {error}"));
        let file = Arc::new(File::parse(text, self.catalogue()).map_err(unreadable)?);
        self.caches.files.keep(hash, file.clone());
        Ok(file)
    }

    /// Absent if no workflow of that name is published.
    pub async fn live_file_named(&self, workflow: &str) -> Result<Option<Arc<File>>> {
        match self.find_workflow(workflow).await?.and_then(|record| record.live) {
            Some(live) => self.file(&live.file).await.map(Some),
            None => Ok(None),
        }
    }

    /// The transaction depends on the file, so it cannot name one that is being deleted.
    pub async fn store_file(&self, txn: &mut Txn<'_>, file: &Arc<File>) -> Result<()> {
        let key = keys::file(&file.hash);
        let mut stored = match txn.get(&key).await? {
            Some(stored) => stored,
            None => StoredFile { text: Json::Inline(file.text.clone()), listed: None },
        };
        // A folder of its own, as the blob of an earlier copy may be about to be deleted.
        self.offload(&mut stored.text, INLINE_BYTES, &format!("files/{:x}/", txn.revision.0))
            .await?;
        if stored.listed.replace(Key::new(list_name(&file.workflow.name), &file.hash)).is_none() {
            txn.put(&key, &stored)?;
        }
        let file = file.clone();
        txn.on_commit(move |records| records.caches.files.keep(&file.hash, file.clone()));
        Ok(())
    }

    /// Has [`Self::files_of`] find a file that was stored without its place.
    pub async fn list_file(&self, workflow: &str, hash: &str) -> Result<()> {
        let (mut txn, key) = (self.txn(), keys::file(hash));
        if let Some(stored) = txn.get::<StoredFile>(&key).await?.filter(|it| it.listed.is_none()) {
            let listed = Some(Key::new(list_name(workflow), hash));
            txn.put(&key, &StoredFile { listed, ..stored })?;
        }
        txn.commit().await
    }

    /// The hashes of every version and draft that was saved under this name.
    pub async fn files_of(&self, workflow: &str) -> Result<Vec<String>> {
        let (mut range, mut hashes) = (Range::first(list_name(workflow), 500), Vec::new());
        loop {
            let hits = self.store.query_index(Index::Workflow, &range).await?;
            let Some(last) = hits.last() else { return Ok(hashes) };
            range.above = Some(last.sort.clone());
            hashes.extend(hits.into_iter().map(|hit| hit.sort));
        }
    }
}

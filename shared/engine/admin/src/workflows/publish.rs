//! Saves drafts and makes versions live.
//!
//! Invariant: everything is checked first, and then one commit moves one pointer. A refused or
//! interrupted publish therefore changes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;
use tripline_records::{Error, File, Result, Txn, VersionRecord, keys};
use tripline_rules::{Actor, Listener, Live, WorkflowRecord};
use tripline_runtime::subscriptions::Enrolment;
use tripline_runtime::workflows::why_stopped;
use tripline_workflow::{Catalogue, changes};

use super::Workflows;
use super::versions::{leave_version, recall_zones};
use crate::wire::{Drafted, Hook, PublishOptions, Published};

struct Release<'a> {
    actor: &'a Actor,
    file: Arc<File>,
    /// Set when an existing version is made live again.
    version: Option<u32>,
    options: &'a PublishOptions,
}

pub(crate) fn parse(name: &str, source: &str, catalogue: &Catalogue) -> Result<Arc<File>> {
    let file = File::parse(source.into(), catalogue)?;
    if file.workflow.name != name {
        let written = &file.workflow.name;
        let why = format!("the file has `name: {written}`, but was sent as `{name}`");
        return Err(Error::invalid(why));
    }
    Ok(Arc::new(file))
}

async fn commit_draft(mut txn: Txn<'_>, record: WorkflowRecord, file: &File) -> Result<()> {
    let record = WorkflowRecord { draft: file.hash.clone(), updated_at: txn.now, ..record };
    txn.put(&keys::workflow(&record.name), &record)?;
    txn.commit().await
}

impl Workflows {
    pub async fn save_draft(&self, actor: &Actor, name: &str, source: &str) -> Result<Drafted> {
        let file = parse(name, source, self.records.catalogue())?;
        self.access.check_use(actor, &file.workflow).await?;
        let attempt = || async {
            let mut txn = self.records.txn();
            self.access.note_reader(&file.workflow).await?;
            self.records.store_file(&mut txn, &file).await?;
            let record = self.workflow_or_new(&mut txn, name).await?;
            commit_draft(txn, record, &file).await
        };
        self.records.retrying(attempt).await?;
        let mut warnings = file.workflow.warnings.clone();
        match self.needs.check(&file).await {
            Err(Error::Invalid(need)) => {
                warnings.push(format!("it cannot be published yet: {need}"))
            }
            checked => checked?,
        }
        Ok(Drafted { workflow: name.to_owned(), warnings })
    }

    /// Publishes `source`, which also becomes the draft, or else the draft.
    pub async fn publish(
        &self,
        actor: &Actor,
        name: &str,
        source: Option<&str>,
        options: &PublishOptions,
    ) -> Result<Published> {
        let file = match source {
            Some(source) => parse(name, source, self.records.catalogue())?,
            None => self.records.file(&self.records.existing_workflow(name).await?.draft).await?,
        };
        self.release_file(Release { actor, file, version: None, options }).await
    }

    /// For a host's own files. They do not pass the API, which writes the audit log for others.
    pub async fn publish_as_host(
        &self,
        name: &str,
        source: &str,
        options: &PublishOptions,
    ) -> Result<Published> {
        let owner = Actor::host_owner();
        let audit = self.audit.begin(&owner, "workflow.published", Some(name)).await?;
        let published = self.publish(&owner, name, Some(source), options).await;
        match &published {
            Ok(published) if !published.changes.is_empty() || published.draft_replaced => {
                let details =
                    [("version", json!(published.version)), ("changes", json!(published.changes))];
                let details = details.into_iter().map(|(name, it)| (name.to_owned(), it)).collect();
                self.audit.confirm(&audit, details).await;
            }
            Err(Error::Port(_) | Error::Contended | Error::Damaged(_)) => {}
            _ => self.audit.withdraw(&audit).await,
        }
        published
    }

    pub async fn make_live(
        &self,
        actor: &Actor,
        name: &str,
        version: u32,
        options: &PublishOptions,
    ) -> Result<Published> {
        let file = self.version_file(name, version).await?;
        self.release_file(Release { actor, file, version: Some(version), options }).await
    }

    async fn release_file(&self, release: Release<'_>) -> Result<Published> {
        self.access.check_use(release.actor, &release.file.workflow).await?;
        self.needs.check(&release.file).await?;
        let name = &release.file.workflow.name;
        let enrolment = Enrolment::publishing(&release.file, release.options.dry_run);
        let committed = self.records.retrying(|| async {
            let mut txn = self.records.txn();
            let (record, published) = self.plan_release(&mut txn, &release, &enrolment).await?;
            if release.options.dry_run {
                return Ok((None, published));
            }
            if published.changes.is_empty() {
                if published.draft_replaced {
                    self.replace_draft(&release.file).await?;
                }
                return Ok((None, published));
            }
            self.access.note_reader(&release.file.workflow).await?;
            self.records.store_file(&mut txn, &release.file).await?;
            txn.put(&keys::workflow(name), &record)?;
            txn.commit().await.map(|()| (Some(record), published))
        });
        let committed = committed.await;
        self.records.forget_workflow(name);
        self.subscriptions.remove_unused(enrolment).await;
        let (record, mut published) = committed?;
        if let Some(record) = record {
            published.warnings.extend(self.timers.take_effect(&record).await);
        }
        Ok(published)
    }

    /// Makes the live file the draft too, and changes nothing else.
    async fn replace_draft(&self, file: &File) -> Result<()> {
        let (mut txn, key) = (self.records.txn(), keys::workflow(&file.workflow.name));
        let is_live = |it: &WorkflowRecord| it.live.as_ref().is_some_and(|it| it.file == file.hash);
        let record = txn.get(&key).await?.filter(is_live).ok_or(Error::Contended)?;
        commit_draft(txn, record, file).await
    }

    async fn plan_release(
        &self,
        txn: &mut Txn<'_>,
        release: &Release<'_>,
        enrolment: &Enrolment,
    ) -> Result<(WorkflowRecord, Published)> {
        let Release { actor, file, version, options } = release;
        let before = self.workflow_or_new(txn, &file.workflow.name).await?;
        let mut record = before.clone();
        let outgoing = match &before.live {
            Some(live) => Some(self.records.file(&live.file).await?),
            None => None,
        };
        let unchanged = before.live.as_ref().filter(|live| live.file == file.hash);
        let number = version.or(unchanged.map(|live| live.version)).unwrap_or(before.latest + 1);
        let live = Live { version: number, file: file.hash.clone() };
        let is_change = before.live.as_ref() != Some(&live);
        if is_change {
            leave_version(txn, &before).await?;
            recall_zones(txn, &mut record, &file.workflow, number, &actor.name).await?;
        }

        record.has_enriched |= outgoing.as_ref().is_some_and(|old| old.workflow.enriches());
        let old_triggers = outgoing.iter().flat_map(|old| old.workflow.triggers.values());
        let waits = old_triggers.filter_map(|trigger| Some(trigger.bucket.as_ref()?.wait));
        let buckets_close_in = waits.max().unwrap_or_default();
        let publisher = (actor.name.as_str(), options.timezone.as_deref());
        let mut warnings = file.workflow.warnings.clone();
        let made_live = record.go_live(&file.workflow, live, publisher, buckets_close_in, txn.now);
        warnings.extend(made_live.map_err(Error::Invalid)?);
        self.changes.stop_triggers(txn, &mut record, &file.workflow).await?;
        warnings.extend(file.workflow.triggers.keys().filter_map(|name| {
            let cause = record.listeners.get(name)?.stopped.as_deref()?;
            Some(format!("trigger `{name}` is stopped: {}", why_stopped(cause)))
        }));
        let hooks = self.hooks(&mut record, file, options.dry_run);
        record.conclude(&before, txn.now);
        warnings.extend(self.subscriptions.enrol(txn, &before, &mut record, enrolment).await?);
        warnings.extend(self.needs.unknown_agents(&file.workflow).await?);
        warnings.extend(self.needs.unstartable_children(&file.workflow, &record).await?);

        if number > before.latest {
            let version = VersionRecord {
                version: number,
                file: file.hash.clone(),
                published_at: txn.now,
                published_by: actor.name.clone(),
                sources: BTreeMap::new(),
            };
            txn.put(&keys::version(&record.id, number), &version)?;
            record.draft.clone_from(&file.hash);
        }
        let draft_replaced = version.is_none() && !is_change && before.draft != file.hash;
        if draft_replaced {
            warnings.push("the file is live already, and replaces a draft that differs".to_owned());
        }
        let changes = if is_change {
            changes(outgoing.as_ref().map(|old| &*old.text), &file.text)
        } else {
            Vec::new()
        };
        let workflow = record.name.clone();
        let published =
            Published { workflow, version: number, changes, draft_replaced, warnings, hooks };
        Ok((record, published))
    }

    /// Each webhook's address, with a token for those that have none yet.
    fn hooks(
        &self,
        record: &mut WorkflowRecord,
        file: &File,
        dry_run: bool,
    ) -> BTreeMap<String, Hook> {
        let mut hooks = BTreeMap::new();
        for (name, trigger) in file.workflow.listeners() {
            let Some(url) = self.triggers.address_of(&record.name, name, trigger) else { continue };
            let Some(listener) = record.listeners.get_mut(name) else { continue };
            let needs_token = Listener::uses_token(trigger) && listener.token.is_none() && !dry_run;
            let token = needs_token.then(|| self.triggers.issue_token(listener));
            hooks.insert(name.clone(), Hook { url, token });
        }
        hooks
    }

    async fn workflow_or_new(&self, txn: &mut Txn<'_>, name: &str) -> Result<WorkflowRecord> {
        let stored = txn.get(&keys::workflow(name)).await?;
        Ok(stored.unwrap_or_else(|| {
            WorkflowRecord::new(name, self.records.nonce()[..12].to_owned(), txn.now)
        }))
    }
}

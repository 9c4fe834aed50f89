//! The audit log: who did what. Entries are spread over partitions at random, and merged by time.
//!
//! Invariant: an entry is stored before its change is begun, and confirmed or withdrawn after it.
//! So a crash can leave an entry unconfirmed, but never a change without its entry.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;
use serde_json::{Map, Value};
use tripline_ports::{Key, Order, Range};
use tripline_records::{Document, Records, Result, keys};
use tripline_rules::{Actor, after, clip, stamp};

use crate::wire::{AuditEntry, AuditFilter, Page, Paging};

const SHARDS: u64 = 4;
const KEPT_FOR: Duration = Duration::from_secs(400 * 86_400);
/// How many entries one call looks through for those that fit a filter.
const SCANNED: usize = 500;
const MAX_TARGET_BYTES: usize = 200;
const MAX_DETAIL_BYTES: usize = 1000;

impl Document for AuditEntry {
    fn expires(&self) -> Option<Timestamp> {
        Some(after(self.at, KEPT_FOR))
    }
}

impl AuditFilter {
    fn is_empty(&self) -> bool {
        self.actor.is_none() && self.action.is_none() && self.target.is_none()
    }

    fn fits(&self, entry: &AuditEntry) -> bool {
        let names = |wanted: &Option<String>, text: &str, joint: char| {
            wanted.as_deref().is_none_or(|it| it == text || text.split(joint).next() == Some(it))
        };
        self.actor.as_ref().is_none_or(|actor| *actor == entry.actor)
            && names(&self.action, &entry.action, '.')
            && names(&self.target, entry.target.as_deref().unwrap_or_default(), '/')
    }
}

/// An entry that is stored, for a change that is under way.
#[derive(Clone)]
pub struct OpenAudit {
    key: Key,
    entry: AuditEntry,
}

#[derive(Clone)]
pub struct Audit {
    pub(crate) records: Arc<Records>,
}

impl Audit {
    /// Call it before the change, and do not make the change if it fails.
    pub async fn begin(
        &self,
        actor: &Actor,
        action: &str,
        target: Option<&str>,
    ) -> Result<OpenAudit> {
        let at = self.records.now();
        let place = stamp(at) + &self.records.nonce()[..8];
        let entry = AuditEntry {
            id: format!("aud_{place}"),
            at,
            actor: actor.name.clone(),
            key: actor.key.clone(),
            action: action.to_owned(),
            target: target.map(|target| clip(target, MAX_TARGET_BYTES)),
            details: Map::new(),
            unconfirmed: true,
        };
        let audit =
            OpenAudit { key: Key::new(keys::audit(self.records.draw() % SHARDS), place), entry };
        self.describe(&audit, Map::new()).await.map(|()| audit)
    }

    /// Stores what is known of the change before it is made.
    pub async fn describe(&self, audit: &OpenAudit, details: Map<String, Value>) -> Result<()> {
        self.store(&audit.key, AuditEntry { details, ..audit.entry.clone() }).await
    }

    /// The change is made, so a failure here only leaves the entry unconfirmed.
    pub async fn confirm(&self, audit: &OpenAudit, details: Map<String, Value>) {
        let entry = AuditEntry { details, unconfirmed: false, ..audit.entry.clone() };
        if let Err(error) = self.store(&audit.key, entry).await {
            tracing::error!(%error, id = audit.entry.id, "an audit entry could not be confirmed");
        }
    }

    /// For a call that was refused, or changed nothing.
    pub async fn withdraw(&self, audit: &OpenAudit) {
        if let Err(error) = self.records.delete([audit.key.clone()]).await {
            tracing::error!(%error, id = audit.entry.id, "an audit entry could not be withdrawn");
        }
    }

    async fn store(&self, key: &Key, mut entry: AuditEntry) -> Result<()> {
        for value in entry.details.values_mut() {
            let text = value.to_string();
            if text.len() > MAX_DETAIL_BYTES {
                *value = clip(&text, MAX_DETAIL_BYTES).into();
            }
        }
        // Only the call that made the key knows it.
        self.records.overwrite(key, &entry).await
    }

    /// Newest first.
    pub async fn list(&self, filter: &AuditFilter, paging: &Paging) -> Result<Page<AuditEntry>> {
        let (size, cursor) = (paging.size()?, paging.position()?);
        let scanned = if filter.is_empty() { size } else { size.max(SCANNED) };
        let range = |shard| {
            Range::first(keys::audit(shard), scanned + 1)
                .order(Order::Descending)
                .below(cursor.clone())
        };
        let ranges: Vec<_> = (0..SHARDS).map(range).collect();
        let reads: Vec<_> =
            ranges.iter().map(|it| self.records.peek_range::<AuditEntry>(it)).collect();
        let shards = try_join_all(reads).await?;
        let mut newest: Vec<_> = shards.into_iter().flat_map(|(entries, _)| entries).collect();
        newest.sort_by(|(a, _), (b, _)| b.sort.cmp(&a.sort));

        let (mut page, total) = (Page { items: Vec::new(), next: None }, newest.len());
        for (count, (key, entry)) in (1..).zip(newest) {
            if filter.fits(&entry) {
                page.items.push(entry);
            }
            if count == scanned || page.items.len() == size {
                page.next = (count < total).then_some(key.sort);
                break;
            }
        }
        Ok(page)
    }
}

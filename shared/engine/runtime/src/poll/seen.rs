//! Reads and writes the records of what a source has listed.
//!
//! Invariant: an item is marked as seen only once it is queued or noted.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use jiff::Timestamp;
use tripline_ports::Key;
use tripline_records::{Result, keys};
use tripline_rules::screening::Splitter;
use tripline_rules::{Identity, Mark, SeenLookup, SeenRecord, SeenState};

use super::check::Checker;
use super::items::Listed;

/// Leaves room in a transaction for the check on the timer.
const MARKED_AT_ONCE: usize = 99;

/// Records by name that must commit together.
type Group = Vec<(String, SeenRecord)>;

#[derive(Default)]
pub(super) struct LookedUp {
    pub items: Vec<SeenState>,
    /// An earlier release's records that items have taken over, to write once those are marked.
    pub inherited: BTreeMap<String, SeenRecord>,
    pub with_several_values: Vec<String>,
    /// When the first of the items' own records has to be written anew.
    pub refresh_at: Option<Timestamp>,
}

impl Checker<'_> {
    fn lookup(&self) -> SeenLookup {
        SeenLookup {
            started_at: self.check.started_at,
            forgets_before: self.check.forgets_before,
            remember: self.arrival.trigger.remember,
            check: self.state.completed,
        }
    }

    /// A known item takes one read. Only the others' past values and former names are read too.
    pub(super) async fn look_up(
        &self,
        intake: &Splitter<'_>,
        listed: &[Listed],
        items: &[Identity],
    ) -> Result<LookedUp> {
        let own_name = |item: &Identity| item.id_record.as_ref().unwrap_or(&item.name).clone();
        let (lookup, records) = (self.lookup(), self.read_seen(items.iter().map(own_name)).await?);
        let (mut known, mut more) = (Vec::new(), Vec::new());
        for (item, listed) in items.iter().zip(listed) {
            let state = lookup.known(item, records.get(&own_name(item)));
            let former = state.is_none().then(|| self.formerly(listed)).flatten();
            let former =
                former.map(|(json, hints)| intake.identify_polled(json.into(), hints).literal_name);
            let former = former.filter(|former| *former != item.name);
            if state.is_none() {
                more.extend(item.id_record.as_ref().map(|_| item.name.clone()));
                more.extend(former.clone());
            }
            known.push((state, former));
        }
        let more = self.read_seen(more.into_iter()).await?;

        let refresh_at = records.values().map(|seen| lookup.refresh_at(seen)).min();
        let mut found = LookedUp { refresh_at, ..LookedUp::default() };
        for (item, (state, former)) in items.iter().zip(known) {
            let record = records.get(&own_name(item));
            if state.is_some() && record.is_some_and(SeenRecord::has_several_values) {
                found.with_several_values.push(own_name(item));
            }
            let past = item.id_record.as_ref().and_then(|_| more.get(&item.name));
            let former = former.and_then(|name| more.get_key_value(&name));
            let unknown = || lookup.unknown(item, record, past, former.map(|(_, seen)| seen));
            found.items.push(state.unwrap_or_else(unknown));
            let inherited =
                |(name, seen): (&String, _)| Some((name.clone(), lookup.inherited(seen)?));
            found.inherited.extend(former.and_then(inherited));
        }
        Ok(found)
    }

    async fn read_seen(
        &self,
        names: impl Iterator<Item = String>,
    ) -> Result<BTreeMap<String, SeenRecord>> {
        let names: Vec<_> = names.collect();
        let keys: Vec<_> = names.iter().map(|name| self.seen_key(name)).collect();
        let records = self.poller.records.peek_many::<SeenRecord>(&keys).await?;
        Ok(names.into_iter().zip(records).filter_map(|(name, seen)| Some((name, seen?))).collect())
    }

    pub(super) async fn mark_seen(&self, marks: Vec<Mark>) -> Result<()> {
        let (mut plain, mut by_id) = (Vec::new(), BTreeMap::<String, Vec<Mark>>::new());
        for mark in marks {
            match mark.id_record.clone() {
                Some(id_record) => by_id.entry(id_record).or_default().push(mark),
                None => plain.push(vec![(mark.name, self.lookup().record(mark.memory.screening))]),
            }
        }
        // What is queued may be marked at any time. A stale check could note what is not.
        self.write_seen(plain, self.check.may_note()).await?;
        self.mark_ids(by_id).await
    }

    /// Drops the values that the listing no longer has, from ids that gained none.
    pub(super) async fn drop_gone_values(&mut self) -> Result<()> {
        let ids = std::mem::take(&mut self.listed_so_far.shrinking);
        self.mark_ids(ids.into_iter().map(|id_record| (id_record, Vec::new())).collect()).await
    }

    /// Drops the values that these replace, before they are queued. If the check then stops short of
    /// marking them, an old value that comes back is still new.
    pub(super) async fn drop_replaced_values(&self, marks: &[Mark]) -> Result<()> {
        let ids = marks.iter().filter_map(Mark::replaces_in);
        self.mark_ids(ids.map(|id_record| (id_record.clone(), Vec::new())).collect()).await
    }

    async fn mark_ids(&self, by_id: BTreeMap<String, Vec<Mark>>) -> Result<()> {
        let mut earlier = self.read_seen(by_id.keys().cloned()).await?;
        // A later page may still list a value. A check that notes would then note it again.
        let is_whole = self.check.is_read || self.check.is_baseline;
        let is_listed = |name: &str| !is_whole || self.listed_so_far.has_value(name);
        let records = |(id_record, marks): (String, _)| {
            self.lookup().records_of_id((&id_record, earlier.remove(&id_record)), marks, is_listed)
        };
        // A stale check could put back an older value.
        let groups = by_id.into_iter().flat_map(records).collect();
        self.write_seen(groups, true).await
    }

    /// If `is_fenced`, they are written in order, and only while the timer is still ours.
    pub(super) async fn write_seen(&self, groups: Vec<Group>, is_fenced: bool) -> Result<()> {
        let (mut groups, mut writing) = (groups.into_iter().peekable(), Vec::new());
        while groups.peek().is_some() {
            let mut txn = if is_fenced { self.txn() } else { self.poller.records.txn() };
            let mut room = MARKED_AT_ONCE;
            while let Some(group) = groups.next_if(|group| group.len() <= room) {
                room -= group.len();
                for (name, seen) in &group {
                    txn.overwrite(&self.seen_key(name), seen)?;
                }
            }
            if is_fenced {
                txn.commit().await?;
            } else {
                writing.push(txn.commit());
            }
        }
        try_join_all(writing).await.map(drop)
    }

    pub(super) fn basis(&self) -> &str {
        self.listener.basis.as_deref().unwrap_or_default()
    }

    fn seen_key(&self, name: &str) -> Key {
        keys::seen(&self.record.id, &self.arrival.origin.trigger, self.basis(), name)
    }
}

//! Remembers each watched file's last event, to tell which later changes came during its run.

use std::collections::BTreeMap;

use tripline_ports::{Key, MAX_CHANGES};
use tripline_protocol::AgentEvent;
use tripline_records::{Records, Result, keys};
use tripline_rules::{Item, Obstacle, Origin, SentFile, digest};

/// The files of one batch of an agent's events for one trigger.
pub(super) struct SentFiles<'a> {
    records: &'a Records,
    origin: &'a Origin,
    agent: &'a str,
    unsaved: BTreeMap<Key, SentFile>,
}

impl<'a> SentFiles<'a> {
    pub(super) fn new(records: &'a Records, origin: &'a Origin, agent: &'a str) -> Self {
        Self { records, origin, agent, unsaved: BTreeMap::new() }
    }

    /// Notes the agent's event, whose first item is `item`, or says why it starts nothing.
    pub(super) async fn note(
        &mut self,
        event: &AgentEvent,
        item: &Item,
    ) -> Result<Option<Obstacle>> {
        let Some(path) = event.event["path"].as_str() else { return Ok(None) };
        let Origin { workflow_id, trigger, created_at, .. } = self.origin;
        let key = keys::sent_file(&digest(&[workflow_id, trigger, self.agent, path]));
        let sent = SentFile {
            agent_event: event.id.clone(),
            event: item.id.clone(),
            was_empty: event.event["size"] == 0,
            accepted_at: *created_at,
        };
        if let Some(changed_at) = event.changed_at
            && item.obstacle.is_none()
            && let Some(last) = self.last(&key).await?.filter(|last| !last.gives_way_to(&sent))
        {
            let mut txn = self.records.txn();
            let own = txn.entry(&last.event.0).await?;
            let bucket = own.as_ref().and_then(|own| own.entry.event.as_ref()?.run.clone());
            let keyed = match bucket {
                Some(run) => txn.entry(&run.0).await?.or(own),
                None if own.is_some() => own,
                // A duplicate has no entry of its own.
                None => txn.entry_at(&keys::claim(&last.event.0.claim())).await?,
            };
            let entry = keyed.as_ref().map(|keyed| &keyed.entry);
            if let Some(obstacle) = last.obstacle(entry, changed_at, *created_at) {
                return Ok(Some(obstacle));
            }
        }
        self.unsaved.insert(key, sent);
        Ok(None)
    }

    async fn last(&self, key: &Key) -> Result<Option<SentFile>> {
        match self.unsaved.get(key) {
            Some(sent) => Ok(Some(sent.clone())),
            None => self.records.peek(key).await,
        }
    }

    /// An agent sends one batch at a time, so nothing else writes these records.
    pub(super) async fn save(self) -> Result<()> {
        for batch in Vec::from_iter(self.unsaved).chunks(MAX_CHANGES) {
            let mut txn = self.records.txn();
            for (key, sent) in batch {
                txn.overwrite(key, sent)?;
            }
            txn.commit().await?;
        }
        Ok(())
    }
}

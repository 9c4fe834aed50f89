//! What people are shown of a connection.

use serde_json::Value;
use tripline_mask::{setting_without_keys, url_without_keys};
use tripline_ports::Range;
use tripline_records::{Error, Result, keys};
use tripline_rules::{Actor, Asset, Role, Subject};
use tripline_runtime::connect::{ConnectionRecord, lost_credentials, no_such_connection};

use super::ConnectionAdmin;
use crate::paging::page;
use crate::wire::{ConnectionState, ConnectionView, Page, Paging};

/// A page ends early past this, so that connections with large bundles fit in an answer.
const MAX_PAGE_BYTES: usize = 2 * 1024 * 1024;

impl ConnectionAdmin {
    pub async fn get(&self, name: &str) -> Result<ConnectionView> {
        self.connections.cache.forget(name);
        let (record, credentials) =
            self.connections.read(name).await?.ok_or_else(|| no_such_connection(name))?;
        let is_lost = credentials.is_none();
        let opened = self.connections.assemble(&record, credentials.unwrap_or_default()).await?;
        let (state, problem) = match &record.broken {
            _ if is_lost => (ConnectionState::Broken, Some(lost_credentials(name))),
            _ if !record.cleared.is_empty() => (ConnectionState::Unauthorized, record.lack()),
            problem if !self.connections.is_authorized(&opened) => {
                (ConnectionState::Unauthorized, problem.clone())
            }
            Some(problem) => (ConnectionState::Broken, Some(problem.clone())),
            None => (ConnectionState::Ready, None),
        };
        let holds = self.receivers.holds(&Subject::connection(name)).await?;
        Ok(ConnectionView {
            rate: record.limits.rate.map(|rate| rate.to_string()),
            concurrency: record.limits.concurrency,
            held: holds.is_held(),
            held_since: holds.held_since(),
            release_rate: holds.pace().map(|rate| rate.to_string()),
            name: record.name.clone(),
            app: opened.app,
            address: opened.address,
            settings: opened.settings,
            credentials: opened.credentials.keys().cloned().collect(),
            cleared: record.cleared.clone(),
            state,
            problem,
            updated_at: record.updated_at,
            limited_to: self.access.limited_to(Asset::Connection, name).await?,
        })
    }

    pub async fn list(&self, paging: &Paging) -> Result<Page<ConnectionView>> {
        let range = Range::first(keys::CONNECTION, 0);
        let Page { items: records, next } =
            page::<ConnectionRecord>(&self.records, range, paging).await?;
        let (mut items, mut bytes) = (Vec::<ConnectionView>::new(), 0);
        for record in records {
            bytes += record.settings.weight();
            if let Some(last) = items.last().filter(|_| bytes > MAX_PAGE_BYTES) {
                return Ok(Page { next: Some(keys::connection(&last.name).sort), items });
            }
            match self.get(&record.name).await {
                Err(Error::NotFound(_)) => {}
                view => items.push(view?),
            }
        }
        Ok(Page { items, next })
    }
}

impl ConnectionView {
    /// Only those who may edit a connection see the parts of its settings that may be keys.
    pub fn shown_to(mut self, actor: &Actor) -> Self {
        if actor.role < Role::Admin {
            let urls: Vec<_> = self.address.split(' ').map(url_without_keys).collect();
            self.address = urls.join(" ");
            for (name, value) in &mut self.settings {
                let Value::String(text) = value else { continue };
                *text = setting_without_keys(&self.app, name, text);
            }
        }
        self
    }
}

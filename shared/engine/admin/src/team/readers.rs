//! Guards the vars and secrets that can say where a limited secret or connection is sent.
//!
//! A run of any earlier version or draft reads today's values, also after its workflow is deleted.
//! So what each file reads together is noted for good.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tripline_ports::Key;
use tripline_records::{Document, Error, Result, keys};
use tripline_rules::{Actor, Asset, digest};
use tripline_workflow::Workflow;

use super::Access;

#[derive(Serialize, Deserialize)]
struct Reader {
    workflow: String,
    vars: BTreeSet<String>,
    /// As a script may.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    reads_any_var: bool,
    secrets: BTreeSet<String>,
    connections: BTreeSet<String>,
}

impl Document for Reader {}

impl Access {
    /// Call it before the file can be run.
    pub(crate) async fn note_reader(&self, workflow: &Workflow) -> Result<()> {
        let reader = Reader {
            workflow: workflow.name.clone(),
            vars: workflow.vars.clone(),
            reads_any_var: workflow.reads_any_var,
            secrets: workflow.secrets.clone(),
            connections: workflow.connections.keys().cloned().collect(),
        };
        if reader.secrets.is_empty() && reader.connections.is_empty() {
            return Ok(());
        }
        let key = Key::new(keys::READER, digest(&[&serde_json::to_string(&reader)?]));
        self.records.overwrite(&key, &reader).await
    }

    pub async fn check_var(&self, actor: &Actor, name: &str) -> Result<()> {
        self.check_readers(actor, "var", |reader| {
            reader.reads_any_var || reader.vars.contains(name)
        })
        .await
    }

    pub async fn check_secret(&self, actor: &Actor, name: &str) -> Result<()> {
        self.check_asset(actor, Asset::Secret, name).await?;
        self.check_readers(actor, "secret", |reader| reader.secrets.contains(name)).await
    }

    async fn check_readers(
        &self,
        actor: &Actor,
        kind: &str,
        reads_it: impl Fn(&Reader) -> bool,
    ) -> Result<()> {
        let team = self.team().await?;
        if !team.has_limits() {
            return Ok(());
        }
        let readers = self.records.peek_all::<Reader>(keys::READER, usize::MAX).await?;
        for (_, reader) in readers.iter().filter(|(_, reader)| reads_it(reader)) {
            let secrets = reader.secrets.iter().map(|name| (Asset::Secret, name));
            let connections = reader.connections.iter().map(|name| (Asset::Connection, name));
            for (asset, name) in secrets.chain(connections) {
                team.check_asset(&actor.name, asset, name).map_err(|why| {
                    let workflow = &reader.workflow;
                    Error::Forbidden(format!(
                        "`{workflow}` reads or has read this {kind}, and {why}"
                    ))
                })?;
            }
        }
        Ok(())
    }
}

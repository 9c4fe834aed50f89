//! The records of a workflow's numbered versions.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_rules::Timing;

use crate::{Document, Records, Result, keys};

#[derive(Serialize, Deserialize)]
pub struct VersionRecord {
    pub version: u32,
    pub file: String,
    pub published_at: Timestamp,
    pub published_by: String,
    /// By trigger, as of when it last stopped being live.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<String, PastSource>,
}

/// What a schedule or a poll had that its file does not say.
#[derive(Serialize, Deserialize)]
pub struct PastSource {
    pub timing: Option<Timing>,
    /// Names a poll's seen set.
    pub basis: Option<String>,
}

impl Document for VersionRecord {}

impl Records {
    /// Oldest first.
    pub async fn all_versions(&self, workflow_id: &str) -> Result<Vec<VersionRecord>> {
        self.all(&keys::versions(workflow_id)).await
    }
}

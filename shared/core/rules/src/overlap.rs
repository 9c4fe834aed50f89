//! Says which `overlap` of a version applies to a trigger, and which lock that is.

use serde::{Deserialize, Serialize};
use tripline_workflow::{Expr, Overlap, Workflow};

use crate::{Origin, Version, digest, is_default};

/// One `overlap` in a workflow file.
#[derive(Clone, Copy, Debug)]
pub struct OverlapRule<'a> {
    pub overlap: &'a Overlap,
    /// The trigger that has it as its own. Absent for the workflow's.
    trigger: Option<&'a str>,
}

/// Names the `overlap` that a lock serves, so that its settings can be found in any version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LockOwner {
    pub workflow: String,
    pub workflow_id: String,
    #[serde(default, skip_serializing_if = "is_default")]
    trigger: Option<String>,
}

impl<'a> OverlapRule<'a> {
    /// The runs of a trigger that `workflow` no longer has come under the workflow's own rule.
    pub fn of(workflow: &'a Workflow, trigger: &str) -> Option<Self> {
        let own = workflow.triggers.get_key_value(trigger).and_then(|(name, trigger)| {
            Some(Self { overlap: trigger.overlap.as_ref()?, trigger: Some(name) })
        });
        own.or(workflow.overlap.as_ref().map(|overlap| Self { overlap, trigger: None }))
    }

    /// A trigger with its own `overlap` has its own locks, and so do draft runs.
    pub fn lock_id(&self, origin: &Origin, overlap_key: &str) -> String {
        let draft = if origin.version == Version::Draft { "draft" } else { "" };
        digest(&[&origin.workflow_id, self.trigger.unwrap_or_default(), draft, overlap_key])
    }

    /// Absent for a draft's locks, which no published version governs.
    pub fn owner(&self, origin: &Origin) -> Option<LockOwner> {
        (origin.version != Version::Draft).then(|| LockOwner {
            workflow: origin.workflow.clone(),
            workflow_id: origin.workflow_id.clone(),
            trigger: self.trigger.map(str::to_owned),
        })
    }

    /// Whether the two give any event the same key.
    pub fn has_key_of(&self, other: &OverlapRule) -> bool {
        self.overlap.key.as_ref().map(Expr::source) == other.overlap.key.as_ref().map(Expr::source)
    }
}

impl LockOwner {
    pub fn overlap_in<'a>(&self, workflow: &'a Workflow) -> Option<&'a Overlap> {
        match &self.trigger {
            Some(name) => workflow.triggers.get(name)?.overlap.as_ref(),
            None => workflow.overlap.as_ref(),
        }
    }
}

/// A hash of the workflow's limits and rates. Absent if it has none.
pub(crate) fn limits_hash(workflow: &Workflow) -> Option<String> {
    let of_triggers = workflow.triggers.iter().map(|(name, it)| (name.as_str(), &it.overlap));
    let limits: String = of_triggers
        .chain([("", &workflow.overlap)])
        .filter_map(|(name, overlap)| {
            let Overlap { limit, rate, .. } = overlap.as_ref()?;
            let rate = rate.map(|rate| (rate.count, rate.per.as_millis()));
            Some(format!("{name} {limit:?} {rate:?};"))
        })
        .collect();
    (!limits.is_empty()).then(|| digest(&[&limits])[..12].to_owned())
}

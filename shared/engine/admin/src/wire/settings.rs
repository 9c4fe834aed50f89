//! What belongs to the whole stack: variables, secrets, the plan and notifications.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tripline_records::{PayloadLimit, PlanView};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct VarView {
    pub name: String,
    pub value: Value,
}

/// A secret's value is never read back.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SecretView {
    pub name: String,
    pub updated_at: Timestamp,
    /// The members and keys that may use it, besides the owners. Null means everyone.
    pub limited_to: Option<BTreeSet<String>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlanPreset {
    Free,
    Pro,
}

impl PlanPreset {
    pub fn subscriptions(self) -> u64 {
        match self {
            Self::Free => 2,
            Self::Pro => 25,
        }
    }

    pub fn max_payload(self) -> PayloadLimit {
        PayloadLimit(100 << 10)
    }
}

/// What is null or left out has no limit, unless the preset gives it one.
#[derive(Clone, Copy, Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewPlan {
    /// `free` caps subscriptions at 2, and `pro` at 25. Both cap `max_payload` at 100KB.
    pub preset: Option<PlanPreset>,
    pub runs_per_month: Option<u64>,
    pub subscriptions: Option<u64>,
    /// A size such as `100KB`, up to `4MB`.
    #[schema(value_type = Option<String>)]
    pub max_payload: Option<PayloadLimit>,
}

impl From<NewPlan> for PlanView {
    fn from(NewPlan { preset, runs_per_month, subscriptions, max_payload }: NewPlan) -> Self {
        let subscriptions = subscriptions.or(preset.map(PlanPreset::subscriptions));
        let max_payload = max_payload.or(preset.map(PlanPreset::max_payload));
        Self { runs_per_month, subscriptions, max_payload }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// The current month in UTC, as `2027-01`.
    pub month: String,
    pub runs: u64,
    pub runs_per_month: Option<u64>,
    /// How many subscriptions to apps are in use.
    pub subscriptions: u64,
    pub subscriptions_cap: Option<u64>,
}

//! Receivers that are in trouble, and the release of a hold.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
pub use tripline_rules::{Closure, SubjectKind};
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReceiverView {
    /// A connection's name, an origin, or a step's kind and target.
    pub name: String,
    pub kind: SubjectKind,
    pub state: Closure,
    pub since: Option<Timestamp>,
    /// How many runs wait for it.
    pub waiting: usize,
    /// Why its last call failed, while it is down.
    pub error: Option<String>,
    /// When a call will next test it, while it is down.
    pub next_try_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ReleaseOptions {
    /// The most calls to make until the waiting runs have gone, such as `20/1s`.
    pub rate: Option<String>,
}

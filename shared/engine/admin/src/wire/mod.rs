//! What callers send to the engine and get back: the JSON of the API.

mod agents;
mod apps;
mod connections;
mod history;
mod insight;
mod receivers;
mod settings;
mod simulation;
mod team;
mod workflows;

pub use agents::*;
pub use apps::*;
pub use connections::*;
pub use history::*;
pub use insight::*;
pub use receivers::*;
use serde::{Deserialize, Serialize};
pub use settings::*;
pub use simulation::*;
pub use team::*;
use tripline_records::Error;
pub use tripline_records::{NotificationWebhook, PayloadLimit, PlanView};
pub use tripline_rules::{
    AttemptRequest, AttemptResponse, ErrorSource, FailedAttempt, Level, Outcome, RunError,
    StartedBy, Status, StepStatus, Version,
};
pub use tripline_runtime::announce::NotificationView;
pub use tripline_runtime::intake::Decision;
pub use tripline_runtime::log::LogLine;
pub use tripline_runtime::stats::LastEvent;
pub use tripline_runtime::subscriptions::HooksMoving;
pub use tripline_runtime::timers::{CheckStatus, Checked};
pub use tripline_runtime::worker::StatusView;
use utoipa::{IntoParams, ToSchema};
pub use workflows::*;

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 1000;

/// Part of a list. `next`, as `?cursor=`, gives the part that follows.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// From 1 to 1,000; 50 by default.
    pub limit: Option<usize>,
    /// The `next` of the previous page.
    pub cursor: Option<String>,
}

impl Paging {
    pub(crate) fn size(&self) -> Result<usize, Error> {
        match self.limit.unwrap_or(DEFAULT_LIMIT) {
            limit @ 1..=MAX_LIMIT => Ok(limit),
            limit => Err(Error::invalid(format!("`limit` must be 1 to {MAX_LIMIT}, not {limit}"))),
        }
    }

    /// The cursor, once it is known to be fit for a key.
    pub(crate) fn position(&self) -> Result<Option<String>, Error> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        match self.cursor.as_deref() {
            None | Some("") => Ok(None),
            Some(text) if text.len() <= 200 && text.bytes().all(is_plain) => {
                Ok(Some(text.to_owned()))
            }
            Some(_) => Err(Self::bad_cursor()),
        }
    }

    pub(crate) fn bad_cursor() -> Error {
        Error::invalid("`cursor` must be the `next` of an earlier answer")
    }
}

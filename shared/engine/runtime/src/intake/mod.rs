//! What every source shares: turning what arrived into items, and queueing them. It decides nothing.

mod accept;
mod decision;
mod dispatch;
mod patience;
mod request;
mod usual_wait;

use std::sync::Arc;

use tripline_records::{Cache, Records};

use crate::mailbox::Mailboxes;

pub use accept::Incoming;
pub use decision::Decision;
pub(crate) use dispatch::workflow_of_stored;
pub use request::{HookAnswer, HookRequest, unknown_hook, why_not_listening};
pub(crate) use request::{MAX_HOPS, paused_obstacle};

#[derive(Clone)]
pub struct Intake {
    pub(crate) records: Arc<Records>,
    pub(crate) mailboxes: Mailboxes,
    /// By workflow.
    pub(crate) unanswered: Arc<Cache<Arc<patience::Unanswered>>>,
    pub(crate) usual_wait: Arc<usual_wait::UsualWait>,
}

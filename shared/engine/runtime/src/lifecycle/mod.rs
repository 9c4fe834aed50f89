//! A run's life: it is opened, started and settled here and nowhere else.
//!
//! Opening takes it through its overlap lock and the monthly limit. It starts when the lock and, if
//! it needs one, an agent are free. Settling frees both, in the commit that records its end.

mod cancel_on;
mod holding;
mod live;
mod locks;
mod open;
mod others;
mod parent;
mod pool;
mod quota;
mod retry;
mod review;
mod settle;
mod start;

use std::sync::Arc;

use tripline_records::Records;

use crate::gates::Gates;
use crate::mailbox::Mailboxes;
use crate::notify::Notifier;
use crate::stats::Statistics;

pub use locks::WAITED_TOO_LONG;
pub use open::{Opening, Refusal};
pub(crate) use pool::agent_of;
pub(crate) use settle::Handover;

#[derive(Clone)]
pub struct Lifecycle {
    pub(crate) records: Arc<Records>,
    pub(crate) notifier: Notifier,
    pub(crate) stats: Statistics,
    pub(crate) gates: Gates,
    pub(crate) mailboxes: Mailboxes,
    pub(crate) pool: AgentPool,
}

/// Hands out agents, and keeps the queues of runs that wait for one.
#[derive(Clone)]
pub struct AgentPool {
    pub(crate) records: Arc<Records>,
}

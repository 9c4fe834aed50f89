//! Calls through connections.

mod error;
mod record;
mod through;
mod tokens;

use std::sync::Arc;

use tripline_ports::Connectors;
use tripline_records::{Cache, Records};

use crate::gates::Gates;
use crate::notify::Notifier;

pub use error::CallError;
pub use record::{
    ConnectionRecord, MAX_NAME_BYTES, PendingConsent, lost_credentials, no_such_connection,
};
pub use tokens::{REFRESH_TOKEN, TOKEN};

#[derive(Clone)]
pub struct Connections {
    pub(crate) records: Arc<Records>,
    pub(crate) connectors: Arc<Connectors>,
    pub(crate) notifier: Notifier,
    pub(crate) gates: Gates,
    pub cache: Arc<Cache<Option<Arc<ConnectionRecord>>>>,
    /// The settings that are too large for their records, by blob.
    pub large_settings: Arc<Cache<Arc<str>>>,
}

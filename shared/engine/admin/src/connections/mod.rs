//! Sets, authorises, shows and removes connections.

mod authorize;
mod edit;
mod store;
mod view;

use std::sync::Arc;

use tripline_ports::Connectors;
use tripline_records::Records;
use tripline_runtime::connect::Connections;
use tripline_runtime::subscriptions::Subscriptions;
use tripline_runtime::timers::Timers;

use crate::receivers::Receivers;
use crate::team::Access;

#[derive(Clone)]
pub struct ConnectionAdmin {
    pub(crate) records: Arc<Records>,
    pub(crate) connectors: Arc<Connectors>,
    pub(crate) timers: Timers,
    pub(crate) connections: Connections,
    pub(crate) subscriptions: Subscriptions,
    pub(crate) access: Access,
    pub(crate) receivers: Receivers,
}

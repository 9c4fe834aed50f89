//! Starts runs at a person's request.

mod backfill;
mod run;

use std::sync::Arc;

use tripline_records::Records;
use tripline_runtime::Direct;
use tripline_runtime::intake::Intake;
use tripline_runtime::log::TriggerLog;

use crate::team::Access;
use crate::workflows::Needs;

#[derive(Clone)]
pub struct Manual {
    pub(crate) records: Arc<Records>,
    pub(crate) log: TriggerLog,
    pub(crate) intake: Intake,
    pub(crate) direct: Direct,
    pub(crate) access: Access,
    pub(crate) needs: Needs,
}

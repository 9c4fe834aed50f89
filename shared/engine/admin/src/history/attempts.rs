//! Lists a run's failed attempts.

use tripline_records::{Result, keys};
use tripline_rules::FailedAttempt;

use super::History;
use super::views::listed_run;
use crate::paging::page_by;
use crate::wire::{Page, Paging};

impl History {
    /// Oldest first.
    pub async fn attempts(&self, id: &str, paging: &Paging) -> Result<Page<FailedAttempt>> {
        let keyed = listed_run(&mut self.records.txn(), id).await?;
        let attempts = self.records.all(&keys::attempts(&keyed.run()?.id)).await?;
        page_by(attempts, paging, |it: &FailedAttempt| format!("{:010}", it.number))
    }
}

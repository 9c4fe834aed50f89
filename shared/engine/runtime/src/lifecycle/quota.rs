//! Counts runs against the monthly limit.
//!
//! With a limit, a run is counted in the transaction that creates it. With none, counting joins
//! the statistics, so that a plain event pays for no transaction.

use tripline_records::{Result, Txn, keys};
use tripline_rules::{Notice, NoticeKind, USAGE_SHARDS, month, shard_caps};

use super::Lifecycle;

impl Lifecycle {
    /// Counts one run, or says why none is left.
    pub(super) async fn charge(&self, txn: &mut Txn<'_>) -> Result<Option<String>> {
        let month = month(txn.now);
        let Some(limit) = self.records.stack_settings().await?.plan.runs_per_month else {
            self.stats.note_usage(txn, month);
            return Ok(None);
        };
        let used = self.records.runs_used(&month).await?;
        let caps = shard_caps(used, limit);
        let open: Vec<_> = (0..USAGE_SHARDS).filter(|shard| used[*shard] < caps[*shard]).collect();
        if open.is_empty() {
            let reason = format!("The plan's runs for {month} were used up: it allows {limit}.");
            let occasion = [month.as_str(), &limit.to_string()];
            let notice = Notice::new(NoticeKind::LimitReached, &occasion, reason.clone(), txn.now);
            self.notifier.notify(txn, notice).await?;
            return Ok(Some(reason));
        }
        let shard = open[self.records.draw() as usize % open.len()];
        txn.count(keys::usage(&month, shard), caps[shard]);
        Ok(None)
    }
}

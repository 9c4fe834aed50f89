//! Events by outcome and hour.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use jiff::Timestamp;
use tripline_records::{Result, keys};
use tripline_rules::WorkflowRecord;
use tripline_runtime::stats::{HOURS, Hours, hour_of};

use super::Insight;
use crate::wire::{Activity, ActivityFilter, ActivityHour};

const MAX_WORKFLOWS: usize = 500;
const READ_AT_ONCE: usize = 25;

impl Insight {
    pub async fn activity(&self, filter: &ActivityFilter) -> Result<Activity> {
        self.stats.flush().await?;
        let mut workflows: Vec<WorkflowRecord> = match &filter.workflow {
            Some(name) => Vec::from_iter(self.history.check_scope(Some(name), None).await?),
            None => {
                let all = self.records.peek_all(keys::WORKFLOW, MAX_WORKFLOWS + 1).await?;
                all.into_iter().map(|(_, record)| record).collect()
            }
        };
        let truncated = workflows.len() > MAX_WORKFLOWS;
        workflows.truncate(MAX_WORKFLOWS);
        let mut sum = Hours::default();
        for batch in workflows.chunks(READ_AT_ONCE) {
            let reading: Vec<_> =
                batch.iter().map(|record| self.stats.of_workflow(&record.id)).collect();
            try_join_all(reading).await?.into_iter().for_each(|stats| sum.add(stats.hours));
        }

        let (present, mut totals) = (hour_of(self.records.now()), BTreeMap::new());
        let mut hours = Vec::new();
        for hour in present + 1 - HOURS..=present {
            let counts = sum.0.remove(&hour).into_iter().flatten().filter(|(_, count)| *count > 0);
            let outcomes: BTreeMap<_, _> = counts.map(|(it, n)| (it, n.unsigned_abs())).collect();
            for (outcome, count) in &outcomes {
                *totals.entry(outcome.clone()).or_default() += count;
            }
            let start = Timestamp::from_second(hour * 3600).unwrap_or_default();
            hours.push(ActivityHour { start, outcomes });
        }
        Ok(Activity { hours, totals, truncated })
    }
}

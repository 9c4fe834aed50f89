//! Retries, cancels or replays all that fits a filter, oldest first.
//!
//! One call works for a bounded time. Its cursor says where the next goes on, what had arrived
//! when the first began, and how long the rate makes it wait.

use std::time::Duration;

use jiff::Timestamp;
use tripline_records::{Error, KeyedEntry, Result};
use tripline_rules::{Actor, after, parse_stamp, stamp, until};

use super::Recovery;
use super::replay::Delivery;
use super::runs::Mode;
use crate::history::Search;
use crate::receivers::parse_rate;
use crate::wire::{BulkCounts, BulkOptions, EventFilter, Paging, RetryOptions, RunFilter};

/// Well within the 30 seconds of API Gateway.
const TIME_LIMIT: Duration = Duration::from_secs(20);
const BATCH: usize = 100;

/// What to do, and to which runs or events.
#[derive(Clone, Copy)]
pub enum Bulk<'a> {
    Retry(&'a RunFilter, &'a Actor, RetryOptions),
    Cancel(&'a RunFilter),
    Replay { filter: &'a EventFilter, actor: &'a Actor, force: bool },
}

pub(crate) struct BulkCursor {
    /// What is listed later than this, such as a run that a retry has moved, is left alone.
    began_at: Timestamp,
    not_before: Timestamp,
    reached: Option<String>,
}

impl BulkCursor {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('.');
        let (began_at, not_before) = (parse_stamp(parts.next()?)?, parse_stamp(parts.next()?)?);
        let reached = parts.next().filter(|part| !part.is_empty()).map(str::to_owned);
        Some(Self { began_at, not_before, reached })
    }

    pub(crate) fn text(&self) -> String {
        let reached = self.reached.as_deref().unwrap_or_default();
        format!("{}.{}.{reached}", stamp(self.began_at), stamp(self.not_before))
    }
}

impl Recovery {
    pub async fn in_bulk(&self, operation: Bulk<'_>, options: &BulkOptions) -> Result<BulkCounts> {
        let search = match operation {
            Bulk::Retry(filter, ..) | Bulk::Cancel(filter) => {
                self.history.run_search(filter).await?
            }
            Bulk::Replay { filter, .. } => self.history.event_search(filter).await?,
        };
        let mut held = None;
        let counts = self.go_through(search, operation, options, &mut held).await;
        self.queue_held(held).await?;
        counts
    }

    async fn go_through(
        &self,
        search: Search<'_>,
        operation: Bulk<'_>,
        options: &BulkOptions,
        held: &mut Option<Delivery>,
    ) -> Result<BulkCounts> {
        let rate = parse_rate(options.rate.as_deref())?;
        let mode = if options.dry_run { Mode::DryRun } else { Mode::Bulk };
        let rate = rate.filter(|_| !options.dry_run);
        let spacing = rate.map_or(Duration::ZERO, |rate| rate.per / rate.count);
        let now = self.records.now();
        let stop_at = after(now, TIME_LIMIT);
        let mut cursor = match &options.cursor {
            Some(text) => BulkCursor::parse(text).ok_or_else(Paging::bad_cursor)?,
            None => BulkCursor { began_at: now, not_before: now, reached: None },
        };

        let mut counts = BulkCounts::default();
        loop {
            let rest =
                search.clone().oldest_first(cursor.began_at).after(cursor.reached.as_deref())?;
            let page = self.history.search(rest, BATCH).await?;
            for (keyed, order) in page.items.iter().zip(&page.cursors) {
                let pause = until(cursor.not_before.min(stop_at), self.records.now());
                if !pause.is_zero() {
                    self.records.clock.sleep(pause).await;
                }
                if self.records.now().max(cursor.not_before) >= stop_at {
                    return Ok(BulkCounts { next: Some(cursor.text()), ..counts });
                }
                counts.matched += 1;
                let started_at = self.records.now();
                match self.operate(operation, keyed, mode, held).await {
                    Ok(()) => {
                        counts.accepted += 1;
                        cursor.not_before = after(started_at, spacing);
                    }
                    Err(Error::Conflict(_) | Error::NotFound(_) | Error::Forbidden(_)) => {
                        counts.skipped += 1
                    }
                    Err(error) => return Err(error),
                }
                cursor.reached = Some(order.clone());
            }
            let Some(reached) = page.next else { return Ok(counts) };
            cursor.reached = Some(reached);
            if self.records.now() >= stop_at {
                return Ok(BulkCounts { next: Some(cursor.text()), ..counts });
            }
        }
    }

    async fn operate(
        &self,
        operation: Bulk<'_>,
        keyed: &KeyedEntry,
        mode: Mode,
        held: &mut Option<Delivery>,
    ) -> Result<()> {
        match operation {
            Bulk::Retry(_, actor, options) => {
                self.retry(actor, &keyed.run()?.id.to_string(), options, mode).await
            }
            Bulk::Cancel(_) => self.cancel(&keyed.run()?.id.to_string(), mode).await,
            Bulk::Replay { actor, force, .. } => self
                .replay(actor, &keyed.event()?.id.to_string(), force, mode, Some(held))
                .await
                .map(drop),
        }
    }
}

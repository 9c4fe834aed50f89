//! Retries, cancels or replays all that fits a filter, oldest first.
//!
//! One call works for a bounded time. Its cursor says where the next goes on, what had arrived
//! when the first began, and how long the rate makes it wait.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use tripline_records::{Error, File, KeyedEntry, Result};
use tripline_rules::screening::Keys;
use tripline_rules::{Actor, Outcome, after, parse_stamp, stamp, until};
use tripline_workflow::Expr;

use super::Recovery;
use super::replay::Delivery;
use super::runs::Mode;
use crate::history::Search;
use crate::receivers::parse_rate;
use crate::wire::{BulkCounts, BulkOptions, EventFilter, Paging, RetryOptions, RunFilter};

/// Well within the 30 seconds of API Gateway.
const TIME_LIMIT: Duration = Duration::from_secs(20);
const BATCH: usize = 100;
const REPLAYED_AT_ONCE: usize = 32;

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
            let mut done = 0;
            while done < page.items.len() {
                let pause = until(cursor.not_before.min(stop_at), self.records.now());
                if !pause.is_zero() {
                    self.records.clock.sleep(pause).await;
                }
                if self.records.now().max(cursor.not_before) >= stop_at {
                    return Ok(BulkCounts { next: Some(cursor.text()), ..counts });
                }
                let (started_at, next) = (self.records.now(), &page.items[done..]);
                let together = match (operation, rate) {
                    (Bulk::Replay { .. }, None) => self.count_independent(next).await?,
                    _ => 0,
                };
                let mut operating = Vec::new();
                for keyed in &next[..together] {
                    operating.push(self.operate(operation, keyed, mode, None));
                }
                if together == 0 {
                    operating.push(self.operate(operation, &next[0], mode, Some(held)));
                }
                for outcome in join_all(operating).await {
                    (counts.matched, done) = (counts.matched + 1, done + 1);
                    match outcome {
                        Ok(()) => {
                            counts.accepted += 1;
                            cursor.not_before = after(started_at, spacing);
                        }
                        Err(Error::Conflict(_) | Error::NotFound(_) | Error::Forbidden(_)) => {
                            counts.skipped += 1
                        }
                        Err(error) => return Err(error),
                    }
                }
                cursor.reached = Some(page.cursors[done - 1].clone());
            }
            let Some(reached) = page.next else { return Ok(counts) };
            cursor.reached = Some(reached);
            if self.records.now() >= stop_at {
                return Ok(BulkCounts { next: Some(cursor.text()), ..counts });
            }
        }
    }

    /// How many of the first events may be replayed together: their order does not matter, and no
    /// two can turn out to have one id.
    async fn count_independent(&self, events: &[KeyedEntry]) -> Result<usize> {
        let mut claims = Vec::new();
        for (count, keyed) in events.iter().enumerate() {
            let origin = &keyed.entry.origin;
            let (live, own) = (
                self.lifecycle.live_file_for(origin).await?,
                self.records.file(&origin.file).await?,
            );
            let is_free = |live: &Arc<File>| {
                let [now, then] = [live, &own].map(|file| {
                    let trigger = file.workflow.listener(&origin.trigger)?;
                    Some([&trigger.id, &trigger.modified].map(|it| it.as_ref().map(Expr::source)))
                });
                now == then && !Keys::may_order(&live.workflow, &origin.trigger)
            };
            let (event, is_free) = (keyed.event()?, live.iter().any(is_free));
            // A large one is loaded whole, and an old `id` may not have been evaluated.
            let is_simple = event.payload.inline().is_some() && event.outcome != Outcome::Failed;
            let claim = event.claim.clone().unwrap_or_else(|| event.id.0.claim());
            if count == REPLAYED_AT_ONCE || claims.contains(&claim) || !is_free || !is_simple {
                return Ok(count);
            }
            claims.push(claim);
        }
        Ok(events.len())
    }

    async fn operate(
        &self,
        operation: Bulk<'_>,
        keyed: &KeyedEntry,
        mode: Mode,
        held: Option<&mut Option<Delivery>>,
    ) -> Result<()> {
        match operation {
            Bulk::Retry(_, actor, options) => {
                self.retry(actor, &keyed.run()?.id.to_string(), options, mode).await
            }
            Bulk::Cancel(_) => self.cancel(&keyed.run()?.id.to_string(), mode).await,
            Bulk::Replay { actor, force, .. } => self
                .replay(actor, &keyed.event()?.id.to_string(), force, mode, held)
                .await
                .map(drop),
        }
    }
}

//! Counts a run's older unfinished runs, for `run.others`, without reading them all.
//!
//! Each unfinished run has a row, in order of arrival. Readers keep counts of blocks of those rows.
//! Invariant: whatever adds or removes a row leaves a mark in the same commit, and a mark is deleted
//! only together with its block's count. So a count is exact, and runs share no record as they start
//! and end.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_ports::{Key, Range};
use tripline_records::{Document, Error, KeyedEntry, Result, RunPointer, Txn, keys};
use tripline_rules::{Entry, RunId, Version, after};

use super::Lifecycle;

/// `run.others` counts no further.
const MAX_OTHERS: usize = 10_000;
const BLOCK: usize = 50;
/// Two neighbours hold more than one block's worth, so these reach as far as is counted.
const MAX_BLOCKS: usize = 2 * MAX_OTHERS / BLOCK + 1;
/// As many as one commit can delete.
const MARKS_AT_ONCE: usize = 96;
/// Fewer marks than this are cheaper to read again than to clear away.
const MARKS_WORTH_A_WRITE: usize = 8;
/// Marks last twice as long, so that no count outlives one that it has not taken in.
const COUNTS_KEPT: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
struct Mark {
    keep_until: Timestamp,
}

impl Document for Mark {
    fn expires(&self) -> Option<Timestamp> {
        Some(self.keep_until)
    }
}

#[derive(Serialize, Deserialize)]
struct Counts {
    blocks: Vec<Block>,
    keep_until: Timestamp,
}

impl Document for Counts {
    fn expires(&self) -> Option<Timestamp> {
        Some(self.keep_until)
    }
}

/// The rows from the block before it up to this end, and how many they are if that is known.
#[derive(Serialize, Deserialize)]
struct Block(String, Option<usize>);

/// Adds a block, or joins it to the last if both are unknown or they are small together.
fn push(blocks: &mut Vec<Block>, Block(end, count): Block) {
    match (blocks.last_mut(), count) {
        (Some(last @ Block(_, None)), None) => last.0 = end,
        (Some(Block(last_end, Some(sum))), Some(count)) if *sum + count <= BLOCK => {
            (*last_end, *sum) = (end, *sum + count);
        }
        _ => blocks.push(Block(end, count)),
    }
}

/// Forgets the counts that these marks have changed, and those that later marks may have.
fn outdate(mut blocks: Vec<Block>, marks: &[Key], has_more: bool) -> Vec<Block> {
    for (position, mark) in marks.iter().enumerate() {
        let first = blocks.partition_point(|Block(end, _)| *end < mark.sort);
        let reach = if has_more && position + 1 == marks.len() { usize::MAX } else { 1 };
        blocks[first..].iter_mut().take(reach).for_each(|Block(_, count)| *count = None);
    }
    let mut joined = Vec::new();
    blocks.into_iter().for_each(|block| push(&mut joined, block));
    joined
}

pub(super) fn is_uncounted(entry: &Entry) -> bool {
    let is_open = entry.run.as_ref().is_some_and(|run| !run.present && !run.status.is_final());
    is_open && entry.origin.version != Version::Draft
}

pub(super) fn count_in(txn: &mut Txn<'_>, keyed: &mut KeyedEntry) -> Result<()> {
    keyed.run_mut()?.present = true;
    set_present(txn, &keyed.entry, Some(keyed.run()?.id.clone()))
}

/// Gives the entry's run its row or, with no `run`, removes it.
pub(super) fn set_present(txn: &mut Txn<'_>, entry: &Entry, run: Option<RunId>) -> Result<()> {
    let (workflow_id, order) = (&entry.origin.workflow_id, entry.arrival_order());
    let mark = Key::new(keys::present_marks(workflow_id), format!("{order}#{:x}", txn.revision.0));
    txn.put(&mark, &Mark { keep_until: after(txn.now, 2 * COUNTS_KEPT) })?;
    let row = Key::new(keys::present(workflow_id), order);
    match run {
        Some(run) => txn.put(&row, &RunPointer { run })?,
        None => txn.delete(row),
    }
    Ok(())
}

impl Lifecycle {
    pub(crate) async fn older_runs(&self, entry: &Entry) -> Result<usize> {
        let (workflow_id, order) = (&entry.origin.workflow_id, entry.arrival_order());
        let rows = Range::first(keys::present(workflow_id), BLOCK).below(Some(order.clone()));
        let first = self.records.store.query(&rows).await?.len();
        if first < BLOCK {
            return Ok(first);
        }
        let (mut txn, key) = (self.records.txn(), keys::present_counts(workflow_id));
        txn.lock_key(&key).await;
        // Marks are read first: one that is gone by then is in the counts that are read next.
        let range = Range::first(keys::present_marks(workflow_id), MARKS_AT_ONCE);
        let marks = self.records.store.query(&range.below(Some(order.clone()))).await?;
        let marks: Vec<_> = marks.into_iter().map(|mark| mark.key).collect();
        let fresh = Counts { blocks: Vec::new(), keep_until: after(txn.now, COUNTS_KEPT) };
        let mut counts = txn.get(&key).await?.unwrap_or(fresh);
        counts.blocks = outdate(counts.blocks, &marks, marks.len() == MARKS_AT_ONCE);

        let (total, rows_read) = self.count_below(&order, rows, &mut counts.blocks).await?;
        if marks.len() >= MARKS_WORTH_A_WRITE || rows_read > 2 * BLOCK {
            counts.blocks.truncate(MAX_BLOCKS);
            txn.put(&key, &counts)?;
            marks.into_iter().for_each(|mark| txn.delete(mark));
        }
        match txn.commit().await {
            // Another reader has saved its counts, which serve as well.
            Ok(()) | Err(Error::Contended) => Ok(total.min(MAX_OTHERS)),
            Err(error) => Err(error),
        }
    }

    /// Counts the rows below `order`, and fills in the blocks that it has to read for that. Also
    /// returns how many rows it read.
    async fn count_below(
        &self,
        order: &str,
        mut rows: Range,
        blocks: &mut Vec<Block>,
    ) -> Result<(usize, usize)> {
        let (mut total, mut rows_read) = (0, 0);
        let mut rest = std::mem::take(blocks).into_iter().peekable();
        while total < MAX_OTHERS {
            rows.above = blocks.last().map(|Block(end, _)| end.clone());
            let older = rest.peek().filter(|Block(end, _)| end.as_str() < order);
            if let Some(Block(_, Some(count))) = older {
                total += count;
                rest.next().into_iter().for_each(|block| push(blocks, block));
                continue;
            }
            let end = older.map(|Block(end, _)| end.clone());
            rows.below = Some(end.clone().unwrap_or_else(|| order.to_owned()));
            rows.limit = MAX_OTHERS - total;
            let found = self.records.store.query(&rows).await?;
            (total, rows_read) = (total + found.len(), rows_read + found.len());
            for last in found.iter().skip(BLOCK - 1).step_by(BLOCK) {
                // It sorts after that row and its marks, and before the next row.
                push(blocks, Block(format!("{}~", last.key.sort), Some(BLOCK)));
                rest.peek_mut().into_iter().for_each(|Block(_, count)| *count = None);
            }
            let Some(end) = end.filter(|_| found.len() < rows.limit) else { break };
            push(blocks, Block(end, Some(found.len() % BLOCK)));
            rest.next();
        }
        rest.for_each(|block| push(blocks, block));
        Ok((total, rows_read))
    }
}

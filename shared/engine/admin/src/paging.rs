//! Reads one page of a list.

use tripline_ports::{Order, Range};
use tripline_records::{Document, Records, Result};

use crate::wire::{Page, Paging};

/// A page of one partition, in the range's order.
pub(crate) async fn page<T: Document>(
    records: &Records,
    range: Range,
    paging: &Paging,
) -> Result<Page<T>> {
    let (size, cursor) = (paging.size()?, paging.position()?);
    let range = Range { limit: size + 1, ..range };
    let range =
        if range.order == Order::Ascending { range.above(cursor) } else { range.below(cursor) };
    let (mut records, _) = records.peek_range::<T>(&range).await?;
    let next = (records.len() > size).then(|| records[size - 1].0.sort.clone());
    records.truncate(size);
    Ok(Page { items: records.into_iter().map(|(_, record)| record).collect(), next })
}

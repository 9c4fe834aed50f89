//! Reads one page of a list.

use tripline_ports::{Order, Range};
use tripline_records::{Document, Records, Result};

use crate::wire::{Page, Paging};

impl<T> Page<T> {
    /// The first `size` of `items`. If more follow, `next` is the `cursor` of the last one kept.
    pub(crate) fn first(mut items: Vec<T>, size: usize, cursor: impl Fn(&T) -> String) -> Self {
        let next = (items.len() > size).then(|| cursor(&items[size - 1]));
        items.truncate(size);
        Self { items, next }
    }

    pub fn map<U>(self, view: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(view).collect(), next: self.next }
    }
}

/// A page of a list that is in memory, in order of each item's `cursor`.
pub(crate) fn page_by<T>(
    items: impl IntoIterator<Item = T>,
    paging: &Paging,
    cursor: impl Fn(&T) -> String,
) -> Result<Page<T>> {
    let (size, after) = (paging.size()?, paging.position()?.unwrap_or_default());
    let mut rest: Vec<_> = items.into_iter().filter(|item| cursor(item) > after).collect();
    rest.sort_by_cached_key(&cursor);
    Ok(Page::first(rest, size, cursor))
}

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
    let (records, _) = records.peek_range::<T>(&range).await?;
    Ok(Page::first(records, size, |(key, _)| key.sort.clone()).map(|(_, record)| record))
}

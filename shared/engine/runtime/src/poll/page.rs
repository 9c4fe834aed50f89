//! A page's items, which are handed on a batch at a time.

use std::collections::VecDeque;

use tripline_mask::Mask;

use super::items::Listed;
use super::paging::PageSummary;

const BATCH_ITEMS: usize = 1000;
const BATCH_BYTES: usize = 4 * 1024 * 1024;

pub(super) enum Page {
    Listed(VecDeque<Listed>),
    /// An API's items, not yet masked. A short one takes ten times the memory once it is [`Listed`].
    Texts(VecDeque<String>),
}

impl Page {
    pub fn summary(&self) -> PageSummary {
        match self {
            Self::Listed(items) => PageSummary::of(items.iter().map(|item| &item.polled.json)),
            Self::Texts(texts) => PageSummary::of(texts.iter()),
        }
    }

    /// `None` once all have been taken.
    pub fn next_batch(&mut self, mask: &Mask) -> Option<Vec<Listed>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < BATCH_ITEMS
            && bytes < BATCH_BYTES
            && let Some(item) = self.next(mask)
        {
            bytes += item.polled.json.len();
            batch.push(item);
        }
        Some(batch).filter(|batch| !batch.is_empty())
    }

    fn next(&mut self, mask: &Mask) -> Option<Listed> {
        match self {
            Self::Listed(items) => items.pop_front(),
            Self::Texts(texts) => Some(Listed::masked(texts.pop_front()?, mask)),
        }
    }
}

//! The bound on work. A unit is one byte read or written, so it bounds memory as well as time.

use std::cell::Cell;

use super::Cause;

/// A million operations, or a few passes over the largest bucket.
const BUDGET: usize = 100_000_000;
/// Evaluating one node of an expression.
pub(super) const OPERATION: usize = 100;
/// Copying or comparing one element of a list or map, apart from its text.
pub(super) const ELEMENT: usize = 24;

/// The work left for one expression, or for all the expressions of one template or call.
pub(crate) struct Meter {
    left: Cell<usize>,
}

impl Meter {
    pub fn new() -> Self {
        Meter { left: Cell::new(BUDGET) }
    }

    /// Pays before the work is done. Once one charge has failed, every later one fails.
    pub(super) fn charge(&self, units: usize) -> Result<(), Cause> {
        self.left.set(self.left.get().saturating_sub(units));
        if self.is_spent() {
            return Err("it takes too much work (the limit is about a million operations or 100 MB of text)".into());
        }
        Ok(())
    }

    pub(super) fn is_spent(&self) -> bool {
        self.left.get() == 0
    }
}

//! What the modules' tests share.

use jiff::Timestamp;

use crate::{ClaimId, EntryId, Receipt, RunId};

pub(crate) fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds).unwrap()
}

pub(crate) fn run_id(name: &str) -> RunId {
    RunId(EntryId::new(&ClaimId::new(name, &[]), &Receipt::new(name, 0)))
}

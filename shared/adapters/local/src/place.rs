//! A place in an index, as one byte string that sorts by index, partition and sort key.
//!
//! It is the index's tag, the partition, a separator and the sort key. A record's row holds its
//! places joined by another separator. Neither separator can occur in UTF-8.

use tripline_ports::{Index, Key};

const AFTER_PARTITION: u8 = 0xFE;
const AFTER_PLACE: u8 = 0xFF;
/// Sorts after every sort key.
pub(crate) const LAST: &[u8] = &[0xFF];

pub(crate) fn encode(index: Index, partition: &str, sort: &[u8]) -> Vec<u8> {
    let tag = match index {
        Index::Due => b'd',
        Index::Time => b't',
        Index::Workflow => b'w',
        Index::State => b's',
    };
    [&[tag], partition.as_bytes(), &[AFTER_PARTITION], sort].concat()
}

pub(crate) fn sort_key(place: &[u8]) -> String {
    let sort = place.rsplit(|byte| *byte == AFTER_PARTITION).next().unwrap_or_default();
    String::from_utf8_lossy(sort).into_owned()
}

pub(crate) fn join(places: &[(Index, Key)]) -> Vec<u8> {
    let encoded =
        places.iter().map(|(index, key)| encode(*index, &key.partition, key.sort.as_bytes()));
    encoded.collect::<Vec<_>>().join(&AFTER_PLACE)
}

pub(crate) fn split(joined: &[u8]) -> Vec<&[u8]> {
    joined.split(|byte| *byte == AFTER_PLACE).filter(|place| !place.is_empty()).collect()
}

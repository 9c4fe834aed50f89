//! A tenant's share of a lane, as a range of row ids.
//!
//! An id holds the lane, a hash of the tenant, and a serial number. So one tenant's rows lie
//! together, oldest first, and can be read without an index and without passing another's. Two
//! tenants with one hash, a chance of one in two million, merely have one share between them.
//! The rows of release 0.1.0 have small ids, which make them one share of their table.

use tripline_ports::Lane;

const SERIAL_BITS: u32 = 40;
const TENANT_BITS: u32 = 21;
/// The lanes of the table `work`, by the highest bits of an id.
const UNORDERED: [Lane; 4] = [Lane::Work, Lane::Checks, Lane::Time, Lane::Calls];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Share {
    /// Its rows are in `turns`, and not in `work`.
    pub is_ordered: bool,
    pub number: i64,
}

impl Share {
    pub fn new(lane: Lane, tenant: &str) -> Self {
        // FNV-1a, which no release of Rust will change.
        let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let hash = tenant.bytes().fold(0x811c_9dc5, step);
        let hash = i64::from(hash ^ (hash >> TENANT_BITS)) % (1 << TENANT_BITS);
        let position = UNORDERED.iter().position(|it| *it == lane).unwrap_or_default() as i64;
        Self { is_ordered: lane == Lane::Ordered, number: (position << TENANT_BITS) | hash }
    }

    pub fn of_row(is_ordered: bool, id: i64) -> Self {
        Self { is_ordered, number: id >> SERIAL_BITS }
    }

    pub fn lane(self) -> Lane {
        let position = (self.number >> TENANT_BITS) as usize;
        if self.is_ordered { Lane::Ordered } else { UNORDERED[position % UNORDERED.len()] }
    }

    pub fn id(self, serial: i64) -> i64 {
        (self.number << SERIAL_BITS) | serial
    }

    pub fn last_id(self) -> i64 {
        self.id(serial(i64::MAX))
    }
}

pub(super) fn serial(id: i64) -> i64 {
    id % (1 << SERIAL_BITS)
}

//! Splits the monthly limit over counters, so that no one record is written by every run.
//!
//! Invariant: the caps sum to the limit, and stay the same as the counters fill up to them. Writers
//! that read the counters at different moments therefore enforce the same caps.

use jiff::Timestamp;

pub const USAGE_SHARDS: usize = 8;

/// The UTC month, as `2027-01`.
pub fn month(time: Timestamp) -> String {
    time.strftime("%Y-%m").to_string()
}

/// Pours what is left of `limit` into the emptiest counters first, as water finds its level.
///
/// The counters may be uneven, having been filled under no limit or another one.
pub fn shard_caps(used: [u64; USAGE_SHARDS], limit: u64) -> [u64; USAGE_SHARDS] {
    let filled_to = |level: u64| used.map(|count| count.max(level));
    let total = |caps: [u64; USAGE_SHARDS]| caps.iter().map(|cap| u128::from(*cap)).sum::<u128>();
    let (mut level, mut too_high) = (0, limit.saturating_add(1));
    while too_high - level > 1 {
        let middle = level + (too_high - level) / 2;
        *(if total(filled_to(middle)) <= limit.into() { &mut level } else { &mut too_high }) =
            middle;
    }
    let mut caps = filled_to(level);
    let spare = u128::from(limit).saturating_sub(total(caps)) as usize;
    caps.iter_mut().filter(|cap| **cap == level).take(spare).for_each(|cap| *cap += 1);
    caps
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fills the counters in an arbitrary order, checking that the caps never move.
    #[track_caller]
    fn check(mut used: [u64; USAGE_SHARDS], limit: u64, want_left: u64) {
        let caps = shard_caps(used, limit);
        let mut left = 0;
        while let Some(shard) = (0..USAGE_SHARDS)
            .map(|n| (n + 5 * left as usize) % USAGE_SHARDS)
            .find(|shard| used[*shard] < caps[*shard])
        {
            used[shard] += 1;
            left += 1;
            assert_eq!(shard_caps(used, limit), caps);
        }
        assert_eq!(left, want_left);
    }

    #[test]
    fn exactly_what_is_left_can_be_used() {
        check([0; 8], 50, 50);
        check([0; 8], 3, 3);
        check([0; 8], 0, 0);
        check([40, 0, 0, 3, 0, 0, 0, 0], 50, 7);
        check([9, 1, 0, 3, 7, 0, 2, 0], 61, 39);
        check([40, 20, 0, 0, 0, 0, 0, 0], 50, 0);
    }
}

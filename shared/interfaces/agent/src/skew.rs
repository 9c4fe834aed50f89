//! Relates this machine's clock, which dates files, to the server's.

use jiff::{SignedDuration, Timestamp};

/// How far the server's clock is ahead, as closely as one call can tell.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Skew {
    least: SignedDuration,
    most: SignedDuration,
}

impl Skew {
    /// The server's clock showed `server` at some time between `sent` and `answered`.
    pub fn measure(sent: Timestamp, server: Timestamp, answered: Timestamp) -> Self {
        // If the server's time lies within the call, the clocks are taken to agree. They are
        // usually synchronised more closely than one call can measure.
        if (sent..=answered).contains(&server) {
            return Self::default();
        }
        Self { least: server.duration_since(answered), most: server.duration_since(sent) }
    }

    /// The earliest that this machine's clock can have shown at the server's `time`.
    pub fn earliest_here(self, time: Timestamp) -> Timestamp {
        time.checked_sub(self.most).unwrap_or(time)
    }

    /// The earliest that the server's clock can have shown at this machine's `time`.
    pub fn earliest_there(self, time: Timestamp) -> Timestamp {
        time.checked_add(self.least).unwrap_or(time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn corrects_only_a_clock_that_is_shown_to_be_wrong() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (server, here, there) in [(101, 500, 500), (160, 440, 558), (40, 560, 438)] {
            let skew = Skew::measure(at(100), at(server), at(102));
            assert_eq!(skew.earliest_here(at(500)), at(here));
            assert_eq!(skew.earliest_there(at(500)), at(there));
        }
    }
}

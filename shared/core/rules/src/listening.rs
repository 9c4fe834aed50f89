//! Tells the items that came while a poll was meant to listen from those that came in a pause.
//!
//! A source does not say when it began to list an item, so this goes by the item's own times.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::after;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span(pub Timestamp, pub Timestamp);

/// How a poll or an agent's trigger has stopped listening since it was given its source.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Breaks {
    /// When it was meant to listen before a person last paused it or switched it off.
    pub listened: Option<Span>,
    /// When it was last stopped or suspended, which nobody chose.
    pub halted_at: Option<Timestamp>,
    /// When a poll first listened, to this source or an earlier one.
    pub began_at: Option<Timestamp>,
    /// When a poll was given this source in place of another, which may have been in a pause.
    pub adopted_at: Option<Timestamp>,
    /// When an agent was to listen before the latest pauses, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub watched: Vec<Span>,
}

/// When a poll was listening. A check needs this if only some of the unseen items are to fire.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Uptime {
    /// When the poll was meant to listen, since its last complete check. The last span has no end.
    pub listening: Vec<Span>,
    pub last_pause: Option<Span>,
    /// The last complete check of the source that it had before, or with none, when it first
    /// listened. That source may have fired for what is dated later, under another id, or not.
    #[serde(default)]
    pub left_off_at: Option<Timestamp>,
}

/// What becomes of an item that has not been seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handling {
    Fire,
    /// It is recorded as `paused`, so that it can be replayed.
    Keep,
    Note,
}

/// When an item was created and last changed, according to its own fields.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub created: Option<Timestamp>,
    pub changed: Option<Timestamp>,
}

impl Span {
    /// Whether `time` is certainly within the span. A round time may have been truncated to the
    /// second, the minute or the day, so the whole of that unit must fit.
    fn holds(self, time: Timestamp) -> bool {
        let is_round =
            |unit: &u32| time.subsec_nanosecond() == 0 && time.as_second() % i64::from(*unit) == 0;
        let cut = [86_400, 60, 1].into_iter().find(is_round).unwrap_or(0);
        self.0 < time && after(time, Duration::from_secs(cut.into())) <= self.1
    }
}

impl Uptime {
    /// `unsure` is the result for an item whose times show neither that it came while the poll
    /// listened nor that it came in the last pause. A time after `now` is ignored.
    pub fn handling(&self, times: Times, unsure: Handling, now: Timestamp) -> Handling {
        let is_in = |span: &Span, time: Option<Timestamp>| {
            time.is_some_and(|time| time <= now && span.holds(time))
        };
        let is_dated_in = |span: &Span| is_in(span, times.created) || is_in(span, times.changed);
        if self.listening.iter().any(is_dated_in) {
            return Handling::Fire;
        }
        // Only `created` counts here: an item that changed in the pause may also have changed
        // before.
        let is_of_pause = self.last_pause.is_some_and(|pause| is_in(&pause, times.created));
        let is_after_last_source = |at| is_dated_in(&Span(at, Timestamp::MAX));
        if is_of_pause {
            Handling::Note
        } else if self.left_off_at.is_some_and(is_after_last_source) {
            Handling::Keep
        } else {
            unsure
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::at;

    #[test]
    fn an_item_fires_only_if_its_times_place_it() {
        let uptime = Uptime {
            listening: vec![Span(at(1), at(100)), Span(at(200), Timestamp::MAX)],
            last_pause: Some(Span(at(100), at(200))),
            left_off_at: None,
        };
        for (created, changed, want) in [
            (None, None, Handling::Keep),
            (Some(99), None, Handling::Fire),
            (Some(60), None, Handling::Keep), // It may be any second of that minute.
            (Some(-7), None, Handling::Keep),
            (Some(150), None, Handling::Note),
            (None, Some(150), Handling::Keep),
            (Some(50), Some(150), Handling::Fire),
            (Some(150), Some(201), Handling::Fire),
            (Some(301), None, Handling::Keep),
        ] {
            let times = Times { created: created.map(at), changed: changed.map(at) };
            assert_eq!(
                uptime.handling(times, Handling::Keep, at(300)),
                want,
                "{created:?} {changed:?}"
            );
        }
    }
}

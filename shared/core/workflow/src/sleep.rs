//! When a `sleep` step ends.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use tripline_schedule::{find_zone, local_time};

use crate::problem::quoted;
use crate::units::LONGEST_DURATION;
use crate::{EvalError, Scope, Template, format_duration, parse_duration};

#[derive(Debug, Clone)]
pub enum Sleep {
    For(Duration),
    Computed(Template),
    Until { time: Template, zone: Option<Template> },
}

impl Sleep {
    /// For a sleep that begins `now`.
    pub fn ends_at(&self, scope: &Scope, now: Timestamp) -> Result<Timestamp, EvalError> {
        let after = |length: Duration| now.checked_add(length).unwrap_or(Timestamp::MAX);
        let end = match self {
            Self::For(length) => Ok(after(*length)),
            Self::Computed(length) => computed_length(&length.render_text(scope)?).map(after),
            Self::Until { time, zone } => {
                let zone = zone.as_ref().map(|zone| zone.render_text(scope)).transpose()?;
                let time = time.render_text(scope)?;
                zone.as_deref()
                    .map_or(Ok(TimeZone::UTC), zone_named)
                    .and_then(|zone| moment(&time, &zone, now))
            }
        };
        match end.map_err(EvalError::new)? {
            end if end <= after(LONGEST_DURATION) => Ok(end),
            end => {
                Err(EvalError::new(format!("it would sleep until {end:.0}; the limit is 10 years")))
            }
        }
    }

    /// As the file has it.
    pub fn written(&self) -> String {
        match self {
            Self::For(length) => format_duration(*length),
            Self::Computed(length) => length.source(),
            Self::Until { time, .. } => format!("until {}", time.source()),
        }
    }
}

pub(crate) fn zone_named(name: &str) -> Result<TimeZone, String> {
    find_zone(name).map_err(|error| {
        [Some(error.message), error.help].into_iter().flatten().collect::<Vec<_>>().join("; ")
    })
}

/// An expression writes a duration in seconds, which may have a fraction or be negative.
fn computed_length(text: &str) -> Result<Duration, String> {
    let seconds = text.strip_suffix('s').and_then(|number| number.parse::<f64>().ok());
    let length =
        seconds.filter(|it| it.is_finite()).map(|it| Duration::try_from_secs_f64(it.max(0.0)));
    length.and_then(Result::ok).map_or_else(|| parse_duration(text), Ok)
}

/// A timestamp, a local date or date and time, or the next time after `now` that a clock shows this.
pub(crate) fn moment(text: &str, zone: &TimeZone, now: Timestamp) -> Result<Timestamp, String> {
    let text = text.trim();
    let padded = if text.find(':') == Some(1) { format!("0{text}") } else { text.to_owned() };
    let is_time_of_day = padded.find(':') == Some(2) && !padded.contains(['Z', 'z', '+', '-', '[']);
    let found = if is_time_of_day {
        padded.parse::<Time>().ok().and_then(|time| {
            let days =
                std::iter::successors(Some(zone.to_datetime(now).date()), |it| it.tomorrow().ok());
            days.take(3)
                .filter_map(|day| local_time(zone, day.to_datetime(time)))
                .find(|at| now < *at)
        })
    } else if text.get(4..5) == Some("-") {
        text.parse().ok().or_else(|| local_time(zone, text.parse::<DateTime>().ok()?))
    } else {
        None
    };
    found.ok_or_else(|| {
        format!(
            "{} is not a time; write one like 09:00, 2027-03-14T09:00 or 2027-03-14T09:00:00Z",
            quoted(text)
        )
    })
}

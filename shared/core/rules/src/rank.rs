//! Orders the values that say how old a polled item is.

use jiff::Timestamp;
use serde_json::Value;

const BILLION: i128 = 1_000_000_000;

/// Times compare as instants and numbers as numbers, however they are written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// In billionths.
    Number(i128),
    Time(Timestamp),
    Text(String),
    List(Vec<Rank>),
    /// Items that do not say how old they are go last, as listed.
    Unknown,
}

impl Rank {
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Unknown,
            Value::String(text) => Self::of_text(text),
            Value::Array(parts) => Self::List(parts.iter().map(Self::of).collect()),
            other => Self::of_text(&other.to_string()),
        }
    }

    fn of_text(text: &str) -> Self {
        let whole = text.parse::<i128>().ok().and_then(|whole| whole.checked_mul(BILLION));
        let decimal = || text.parse::<f64>().ok().filter(|decimal| decimal.abs() < 1e28);
        if let Some(number) = whole.or_else(|| Some((decimal()? * BILLION as f64) as i128)) {
            return Self::Number(number);
        }
        let in_mail = || jiff::fmt::rfc2822::parse(text).map(|zoned| zoned.timestamp());
        text.parse().or_else(|_| in_mail()).map_or_else(|_| Self::Text(text.to_owned()), Self::Time)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(rising: Value) {
        let ranks: Vec<_> = rising.as_array().unwrap().iter().map(Rank::of).collect();
        assert!(ranks.is_sorted_by(|a, b| a < b), "{ranks:?}");
    }

    #[test]
    fn f10_times_compare_as_instants() {
        check(json!([
            "2027-05-03T11:00:00+02:00",
            "2027-05-03T10:00:00Z",
            "Mon, 03 May 2027 10:15:00 GMT",
            "2027-05-03T06:30:00-04:00",
        ]));
    }

    #[test]
    fn numbers_compare_exactly_in_any_spelling() {
        check(json!([
            -1,
            9,
            "9.5",
            "10",
            9007199254740992_u64,
            "9007199254740993",
            u64::MAX,
            null
        ]));
        check(json!([[1, "b"], [2, "a"], [10, "a"]]));
    }
}

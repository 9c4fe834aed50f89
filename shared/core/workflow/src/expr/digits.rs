//! Numbers as they were written, which may have more digits than a double holds.

use std::cmp::Ordering;

use serde_json::Number;

pub(super) fn is_whole(number: &Number) -> bool {
    !number.as_str().contains(['.', 'e', 'E'])
}

/// Infinite past a double's range.
pub(super) fn nearest_double(number: &Number) -> f64 {
    number.as_str().parse().unwrap_or(f64::NAN)
}

/// Its digits, if its nearest double would print as another number.
pub(super) fn beyond_a_double(number: &Number) -> Option<&str> {
    let significant = |text: &str| -> String {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').into()
    };
    let text = number.as_str();
    if is_whole(number) {
        return Some(text);
    }
    let is_held = significant(text) == significant(&format!("{:e}", nearest_double(number)));
    (!is_held).then(|| if text.contains(['e', 'E']) { text } else { without_final_zeros(text) })
}

fn without_final_zeros(decimal: &str) -> &str {
    decimal.trim_end_matches('0').trim_end_matches('.')
}

/// Orders two integers of any length by their text.
pub(super) fn order_whole(one: &str, other: &str) -> Ordering {
    let by_size = (one.len(), one).cmp(&(other.len(), other));
    match (one.starts_with('-'), other.starts_with('-')) {
        (false, false) => by_size,
        (true, true) => by_size.reverse(),
        (one, other) => other.cmp(&one),
    }
}

//! Lenient readers for the apps' answers, which leave out whatever is empty.

use serde_json::Value;
use tripline_workflow::catalogue::scalar_text;

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn filled(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// Joins those of `parts` that are text.
pub(crate) fn joined<'a>(parts: impl IntoIterator<Item = &'a Value>) -> String {
    parts.into_iter().filter_map(filled).collect::<Vec<_>>().join(": ")
}

/// Text as it is, and a number or a boolean as it is written.
pub(crate) fn scalar(value: &Value) -> Option<String> {
    scalar_text(value).map(String::from)
}

//! Recognises an error that an API has sent with a successful status, for a poll with no `fail_when`.

use serde_json::Value;

use super::{Answer, is_filled, walk};
use crate::ItemsPath;
use crate::paging::{fields, is_about_paging, plain};

pub(super) const REPORTED: &str = "reports an error";
/// Names for a list that are not plurals.
const LIST_NAMES: [&str; 5] = ["data", "result", "list", "value", "response"];

/// Some APIs send `error: {code: "ok"}` with every success.
fn is_error(value: &Value) -> bool {
    is_filled(value) && value["code"] != 0 && value["code"] != "ok"
}

/// An answer that is itself the item may well be about something else that failed, such as a job.
fn reports_an_error((name, value): (&str, &Value), is_item: bool) -> bool {
    let says = |words: &[&str]| value.as_str().is_some_and(|it| words.contains(&&*plain(it)));
    match &*plain(name) {
        "ok" | "success" => *value == false,
        "error" | "errors" => is_error(value),
        "errormessage" => !is_item && is_filled(value),
        "status" | "message" => !is_item && says(&["error", "fail", "failed", "failure", "notok"]),
        _ => false,
    }
}

fn names_a_list(name: &str) -> bool {
    let name = plain(name);
    let is_plural = name.ends_with('s') && !name.ends_with("ss") && !name.ends_with("us");
    is_plural || LIST_NAMES.contains(&&*name)
}

/// Whether a later page has nothing in common with the earlier ones, and nothing that a page has.
fn is_no_page(answer: &Answer<'_>, body: &Value) -> bool {
    let is_usual =
        |name| is_about_paging(name) || answer.earlier_fields.iter().any(|it| it == name);
    !answer.is_first()
        && !body.is_array()
        && is_filled(body)
        && !fields(body).any(|(name, _)| is_usual(name))
}

/// What is wrong with the answer. `path` is the fields that `items` begins with.
pub(super) fn find(
    answer: &Answer<'_>,
    body: &Value,
    items: Option<&ItemsPath>,
    path: &[&str],
) -> Option<&'static str> {
    const NO_PAGE: &str = "is unlike the pages before it";
    let mut beside = fields(body).filter(|(name, _)| path != [*name]);
    let Some(items) = items else {
        // Pages that were plain lists had no fields.
        let is_odd = answer.earlier_fields.is_empty() && is_no_page(answer, body);
        let is_reported = beside.any(|field| reports_an_error(field, true));
        return is_reported.then_some(REPORTED).or(is_odd.then_some(NO_PAGE));
    };
    let (reached, lacking) = walk(body, path);
    let reached = if lacking.is_some() { &Value::Null } else { reached };
    let has_items = match reached {
        Value::Array(list) => !list.is_empty(),
        Value::Object(own) if own.is_empty() => false,
        // `$[*]` is meant for a list, but also matches the fields of an error.
        Value::Object(own) if items.source() == "$[*]" => own.values().all(Value::is_object),
        Value::Object(_) => !items.split(body).is_empty(),
        _ => false,
    };
    let is_sentence = reached.as_str().is_some_and(|text| text.trim().contains(' '));
    if has_items {
        None
    } else if beside.any(|field| reports_an_error(field, false)) {
        Some(REPORTED)
    } else if is_sentence
        && (items.split(body).is_empty() || path.last().is_none_or(|name| names_a_list(name)))
    {
        Some("has text in place of its list")
    } else {
        (!reached.is_array() && is_no_page(answer, body)).then_some(NO_PAGE)
    }
}

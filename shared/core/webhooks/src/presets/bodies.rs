//! Takes events out of their wrapping, and credentials out of events.

use serde_json::{Map, Value};

use super::{Verified, checks, is_form};
use crate::body::json;
use crate::fields::Fields;
use crate::{Body, BodyError};

/// JSON sent as a form's `payload` field.
pub(super) fn from_form(sender: &Verified, body: Body) -> Result<Body, BodyError> {
    let delivery = &sender.delivery;
    if !delivery.raw.starts_with(b"payload=") || !is_form(delivery) {
        return Ok(body);
    }
    let payload = Fields::of(&body.json).text("payload");
    let malformed =
        || BodyError::malformed("for its provider", "the form needs one `payload` field");
    json::decode(&payload.ok_or_else(malformed)?)
}

/// Keeps the items that have a secret, without it.
pub(super) fn graph(sender: &Verified, body: Body) -> Result<Body, BodyError> {
    let mut verdicts = checks::graph_items(&sender.delivery, &sender.endpoint).into_iter();
    edit(body, |fields| {
        let Some(items) = fields.get_mut("value").and_then(Value::as_array_mut) else { return };
        items.retain(|_| verdicts.next().is_some_and(|verdict| verdict.is_ok()));
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.shift_remove("clientState");
        }
    })
}

/// The signature does not cover the event, so whoever read it could send another with it.
pub(super) fn mailgun(_: &Verified, body: Body) -> Result<Body, BodyError> {
    edit(body, |fields| drop(fields.shift_remove("signature")))
}

fn edit(body: Body, change: impl FnOnce(&mut Map<String, Value>)) -> Result<Body, BodyError> {
    let mut fields =
        serde_json::from_str(&body.json).map_err(|error| BodyError::malformed("JSON", error))?;
    change(&mut fields);
    Ok(Body { json: Value::Object(fields).to_string().into(), ..body })
}

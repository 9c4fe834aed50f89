//! Ids for providers that send none, or whose own changes from one attempt to the next.

use serde_json::Value;

use crate::fields::Fields;
use crate::location::HttpMessage;
use crate::signature::sha256_hex;

/// For an event that holds its own time, so that only a retry is the same again.
pub(super) fn content(event: &Fields) -> Option<String> {
    Some(hash(event.whole()))
}

fn hash(text: &str) -> String {
    sha256_hex(text.as_bytes())[..32].to_owned()
}

/// `Linear-Delivery` is not signed, so a captured delivery could come again under a new one.
pub(super) fn linear(message: &HttpMessage) -> Option<String> {
    let mut event: Value = serde_json::from_str(message.fields.whole()).ok()?;
    event.as_object_mut()?.shift_remove("webhookTimestamp");
    Some(hash(&event.to_string()))
}

/// `Request-ID` is new at each attempt. One error can set off several alert rules.
pub(super) fn sentry(message: &HttpMessage) -> Option<String> {
    let text = |path| message.fields.text(path);
    let alert =
        || Some(format!("{}/{}", text("data.event.event_id")?, text("data.triggered_rule")?));
    text("data.error.event_id").or_else(alert).or_else(|| content(&message.fields))
}

/// Slack sends a mention again, under a new `event_id`, each time that its post is edited.
pub(super) fn slack(message: &HttpMessage) -> Option<String> {
    let text = |path| message.fields.text(path);
    let post = || Some(format!("{}/{}", text("event.channel")?, text("event.ts")?));
    message.fields.is("event.type", "app_mention").then(post).flatten().or_else(|| text("event_id"))
}

/// A notification need not have an id. Without an etag either, two changes look alike.
pub(super) fn graph(item: &Fields) -> Option<String> {
    // A trigger's own `items` may pick `resourceData`, whose `id` is the resource's.
    let subscription = item.text("subscriptionId")?;
    let change = || {
        let etag = Fields::of(item.json("resourceData")?).member("@odata.etag")?;
        Some(hash(&[&item.text("changeType")?, &item.text("resource")?, etag].join("\n")))
    };
    Some(format!("{subscription}/{}", item.text("id").or_else(change)?))
}

//! Which of Zendesk's deliveries a subscription wants. The event is the payload, unchanged.

use serde_json::Value;
use tripline_workflow::catalogue::{Wanted, is_any_case};

/// Zendesk has no event for "updated", but one for each thing that can change.
const TICKET_CHANGES: [&str; 17] = [
    "zen:event-type:ticket.agent_assignment_changed",
    "zen:event-type:ticket.brand_changed",
    "zen:event-type:ticket.comment_added",
    "zen:event-type:ticket.custom_field_changed",
    "zen:event-type:ticket.custom_status_changed",
    "zen:event-type:ticket.description_changed",
    "zen:event-type:ticket.external_id_changed",
    "zen:event-type:ticket.form_changed",
    "zen:event-type:ticket.group_assignment_changed",
    "zen:event-type:ticket.organization_changed",
    "zen:event-type:ticket.priority_changed",
    "zen:event-type:ticket.requester_changed",
    "zen:event-type:ticket.status_changed",
    "zen:event-type:ticket.subject_changed",
    "zen:event-type:ticket.tags_changed",
    "zen:event-type:ticket.task_due_at_changed",
    "zen:event-type:ticket.type_changed",
];

/// Zendesk's own names for one of tripline's events: what to subscribe to, and what to accept.
pub(super) fn event_types(event: &str) -> &'static [&'static str] {
    match event {
        "article.published" => &["zen:event-type:article.published"],
        "ticket.created" => &["zen:event-type:ticket.created"],
        "ticket.updated" => &TICKET_CHANGES,
        _ => &[],
    }
}

pub(super) fn select<'a>(wanted: &Wanted, _types: &[String], body: &'a str) -> Option<&'a str> {
    let payload: Value = serde_json::from_str(body).ok()?;
    // Events spell a status `OPEN`, and the rest of Zendesk spells it `open`.
    let holds = |name: &str, value: &str| {
        let part = if name == "locale" { "event" } else { "detail" };
        is_any_case(&payload[part][name], value)
    };
    let is_of_type = event_types(wanted.event).contains(&payload["type"].as_str()?);
    let is_no_update = wanted.event == "ticket.updated" && is_part_of_creation(&payload);
    (is_of_type && !is_no_update && wanted.all(holds)).then_some(body)
}

/// A new ticket's first comment and fields are also sent as changes. Times are whole seconds, so
/// a change in the same second is told apart by the value that it replaced.
fn is_part_of_creation(payload: &Value) -> bool {
    let ticket = &payload["detail"];
    ticket["created_at"].is_string()
        && ticket["created_at"] == ticket["updated_at"]
        && payload["event"]["previous"].is_null()
}

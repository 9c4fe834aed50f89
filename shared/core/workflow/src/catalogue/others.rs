//! The apps with only a few events each.

use std::time::Duration;

use serde_json::json;

use super::Matching::{Exact, Part, Setting};
use super::{App, AppEvent, AppFilter};

fn pushed(name: &'static str, title: &'static str, events: Vec<AppEvent>) -> App {
    App { name, title, poll_every: None, catches_up: false, takes_object: false, events }
}

fn polled(name: &'static str, title: &'static str, minutes: u64, events: Vec<AppEvent>) -> App {
    App { poll_every: Some(Duration::from_secs(60 * minutes)), ..pushed(name, title, events) }
}

pub(super) fn slack() -> App {
    let channel = AppFilter::new("channel", Exact, "The channel's name or id.", "\"#orders\"");
    let user = AppFilter::new("user", Exact, "The id of who did it.", "U0000000001");
    let reaction = AppFilter::new("reaction", Exact, "The emoji's name.", "eyes");
    let ts = "1798761600.000100";
    let post = |kind: &str, text: &str| json!({"type": kind, "channel": "C0000000001", "user": "U0000000001", "text": text, "ts": ts});
    let reacted = json!({
        "type": "reaction_added", "user": "U0000000001", "reaction": "eyes",
        "item": {"type": "message", "channel": "C0000000001", "ts": ts},
    });
    let events = vec![
        AppEvent::new(
            "message",
            "A message in a channel that the bot is in.",
            &[channel, user],
            post("message", "Order A-17 is late"),
        ),
        AppEvent::new(
            "mention",
            "A message that mentions the bot.",
            &[channel, user],
            post("app_mention", "<@U0000000002> where is A-17?"),
        ),
        AppEvent::new("reaction", "A reaction was added.", &[channel, user, reaction], reacted),
    ];
    pushed("slack", "Slack", events)
}

pub(super) fn zendesk() -> App {
    let brand = AppFilter::new("brand_id", Exact, "The brand's id.", "3001");
    let locale = AppFilter::new("locale", Exact, "The article's language.", "en-us");
    let of_tickets = [
        AppFilter::new("status", Exact, "The ticket's status.", "open"),
        AppFilter::new("priority", Exact, "The ticket's priority.", "urgent"),
        AppFilter::new("group_id", Exact, "The id of the ticket's group.", "2001"),
        brand,
    ];
    let event = |kind: &str, subject: &str, detail, change| {
        json!({
            "type": format!("zen:event-type:{kind}"), "id": "00000000-0000-4000-8000-000000000017",
            "time": "2027-01-01T09:30:00Z", "subject": subject, "detail": detail, "event": change,
        })
    };
    let ticket = json!({
        "id": "17", "subject": "Where is my order?", "status": "OPEN", "priority": "URGENT",
        "group_id": "2001", "brand_id": "3001",
    });
    let article = event(
        "article.published",
        "zen:article:501",
        json!({"id": "501", "brand_id": "3001"}),
        json!({"title": "Returning an order", "locale": "en-us", "section_id": "401"}),
    );
    let created = event("ticket.created", "zen:ticket:17", ticket.clone(), json!({}));
    let change = json!({"previous": "NEW", "current": "OPEN"});
    let updated = event("ticket.status_changed", "zen:ticket:17", ticket, change);
    let events = vec![
        AppEvent::new("article.published", "An article was published.", &[locale, brand], article),
        AppEvent::new("ticket.created", "A ticket was created.", &of_tickets, created),
        AppEvent::new(
            "ticket.updated",
            "A field of a ticket changed, or it has a new comment.",
            &of_tickets,
            updated,
        ),
    ];
    pushed("zendesk", "Zendesk", events)
}

pub(super) fn gmail() -> App {
    let filters = [
        AppFilter::new("from", Part, "Text in the sender.", "billing@example.com"),
        AppFilter::new("to", Part, "Text in a recipient.", "accounts@example.com"),
        AppFilter::new("subject", Part, "Text in the subject.", "Invoice"),
        AppFilter::new("label", Exact, "The name of a label, in any letter case.", "Suppliers"),
    ];
    let mail = json!({
        "id": "19b7a0c3d4e5f601", "from": "billing@example.com", "to": ["accounts@example.com"],
        "thread_id": "19b7a0c3d4e5f601", "labels": ["INBOX"], "from_name": "Billing",
        "subject": "Invoice 2027-001", "date": "2027-01-01T09:30:00Z",
        "message_id": "2027-001@example.com", "cc": [], "reply_to": ["sales@example.com"],
        "text": "The invoice is attached.", "html": "<p>The invoice is attached.</p>",
        "truncated": false,
        "attachments": [{"name": "invoice.pdf", "content_type": "application/pdf", "size": 48_211}],
    });
    polled(
        "gmail",
        "Gmail",
        10,
        vec![AppEvent::new("mail.received", "A mail came.", &filters, mail)],
    )
}

pub(super) fn sheets() -> App {
    let columns = AppFilter::new("where", Exact, "Columns and their values.", "{Status: Approved}");
    let filters = [
        AppFilter::new("spreadsheet", Setting, "Its id or its URL.", "1aBcD2eFgH").required(),
        AppFilter::new("sheet", Setting, "The tab's name.", "Orders"),
        AppFilter::new("key", Setting, "The column that identifies a row.", "Order"),
        AppFilter { is_map: true, ..columns },
    ];
    let row = json!({"row": 2, "values": {"Order": "A-17", "Status": "Approved"}});
    let events = vec![AppEvent::new("row.added", "A row was added.", &filters, row)];
    polled("sheets", "Google Sheets", 10, events)
}

pub(super) fn salesforce() -> App {
    let record = |modified: &str| {
        json!({
            "Id": "006000000000001AAA", "Name": "Renewal", "StageName": "Closed Won",
            "CreatedDate": "2027-01-01T09:30:00.000+0000", "SystemModstamp": modified,
        })
    };
    let (created, updated) =
        (record("2027-01-01T09:30:00.000+0000"), record("2027-01-02T14:00:00.000+0000"));
    let events = vec![
        AppEvent::new("record.created", "A record of `object` was created.", &[], created),
        AppEvent::new("record.updated", "A record of `object` changed.", &[], updated),
    ];
    App { catches_up: true, takes_object: true, ..polled("salesforce", "Salesforce", 5, events) }
}

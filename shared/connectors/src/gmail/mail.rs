//! Reads one mail, if it matches the trigger's filters.
//!
//! Invariant: no filter goes into Gmail's search, which has operators and finds only whole words.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde_json::Value;
use tripline_ports::{MAX_PAGE_BYTES, Polled};

use super::changes::{Lead, Proof, has_label, is_received};
use crate::common::app::api::{Api, ApiFault};
use crate::common::app::filter::{self, Filter};
use crate::common::app::json::{filled, list, text};
use crate::mail::{read_message, size};

/// Of a larger mail only the headers are read.
const MAX_MAIL_BYTES: u64 = MAX_PAGE_BYTES as u64;

const HEADERS: [&str; 7] = ["From", "To", "Cc", "Reply-To", "Subject", "Date", "Message-ID"];

/// The filters, in upper case, because lower case spells some letters in two ways.
pub(super) struct Wanted {
    from: String,
    to: String,
    subject: String,
    label: Option<String>,
}

impl Wanted {
    pub fn read(filter: &Filter) -> Result<Self, ApiFault> {
        let part = |name| {
            filter::optional(filter, name).map(|part| part.unwrap_or_default().to_uppercase())
        };
        let label = filter::optional(filter, "label")?;
        Ok(Self { from: part("from")?, to: part("to")?, subject: part("subject")?, label })
    }

    pub async fn label_id(&self, api: &Api) -> Result<Option<String>, ApiFault> {
        let Some(name) = &self.label else { return Ok(None) };
        let labels = api.get(&["labels"], &[]).await?;
        let is_it = |label: &&Value| text(&label["name"]).to_uppercase() == name.to_uppercase();
        let label = list(&labels["labels"]).iter().find(is_it);
        let message = format!("Gmail has no label {name:?}");
        let label = label.ok_or(ApiFault::Refused { status: 200, message })?;
        Ok(Some(text(&label["id"]).into()))
    }

    fn matches(&self, event: &Value) -> bool {
        let holds = |text: &str, part: &str| text.to_uppercase().contains(part);
        let sender = format!("{} <{}>", text(&event["from_name"]), text(&event["from"]));
        let recipients: Vec<_> = list(&event["to"]).iter().map(text).collect();
        holds(&sender, &self.from)
            && holds(&recipients.join(", "), &self.to)
            && holds(text(&event["subject"]), &self.subject)
    }
}

/// The headers come first, so that mail which does not match is never downloaded.
pub(super) async fn fetch(
    api: &Api,
    Lead(id, proof): &Lead,
    wanted: &Wanted,
    label: Option<&str>,
) -> Result<Option<Polled>, ApiFault> {
    let mut query = vec![("format", "metadata")];
    query.extend(HEADERS.map(|name| ("metadataHeaders", name)));
    let about = api.get(&["messages", id], &query).await?;
    let millisecond = text(&about["internalDate"]).parse().ok();
    let received = millisecond.and_then(|at| Timestamp::from_millisecond(at).ok());
    let is_labelled = label.is_none_or(|label| has_label(&about, label));
    let is_due = match proof {
        Proof::Whole => true,
        Proof::NeedsLabel => is_labelled,
        Proof::NeedsArrivalSince(second) => {
            is_labelled && received.is_none_or(|received| received.as_second() >= *second)
        }
    };
    let block = header_block(&about);
    let headers = read_message(block.as_bytes(), received);
    let headers_match = wanted.matches(&event_of(&headers));
    // Raw 8-bit headers may not survive Gmail's JSON, and are then judged by the mail itself.
    if !is_due || !is_received(&about) || !(headers_match || block.contains('\u{fffd}')) {
        return Ok(None);
    }
    if about["sizeEstimate"].as_u64().is_none_or(|bytes| bytes <= MAX_MAIL_BYTES) {
        let answer = api.get(&["messages", id], &[("format", "raw")]).await?;
        let raw = filled(&answer["raw"]).map(|raw| raw.trim_end_matches('='));
        let raw = raw.and_then(|raw| BASE64_URL_SAFE_NO_PAD.decode(raw).ok());
        let mail = read_message(&raw.ok_or_else(|| api.unexpected("mail"))?, received);
        if !headers_match && !wanted.matches(&event_of(&mail)) {
            return Ok(None);
        }
        let mail = complete(mail, id, &about, true);
        if size(&mail) <= MAX_PAGE_BYTES {
            return Ok(Some(mail));
        }
    }
    Ok(headers_match.then(|| complete(headers, id, &about, false)))
}

fn header_block(about: &Value) -> String {
    let line = |header: &Value| {
        let value = text(&header["value"]).replace(['\r', '\n'], " ");
        format!("{}: {value}\r\n", text(&header["name"]))
    };
    list(&about["payload"]["headers"]).iter().map(line).chain(["\r\n".into()]).collect()
}

/// Gmail's id is the identity, since a sender chooses the Message-ID and may repeat it.
fn complete(mail: Polled, id: &str, about: &Value, is_whole: bool) -> Polled {
    let mut event = event_of(&mail);
    event["message_id"] = std::mem::replace(&mut event["id"], id.into());
    event["thread_id"] = about["threadId"].clone();
    event["labels"] = list(&about["labelIds"]).into();
    if !is_whole {
        event["truncated"] = true.into();
    }
    if let Value::Object(fields) = &mut event {
        fields.shift_remove("fingerprint");
    }
    Polled { json: event.to_string(), id: Some(id.into()), fingerprint: None, ..mail }
}

fn event_of(mail: &Polled) -> Value {
    serde_json::from_str(&mail.json).expect("a mail's event is JSON")
}

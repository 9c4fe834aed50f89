//! The `email` step: builds a message, and gives `{message_id}`.

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use lettre::Message;
use lettre::message::header::{HeaderName, HeaderValue};
use lettre::message::{Mailbox, MultiPart, SinglePart};
use serde::Deserialize;
use serde_json::json;
use tripline_outbound::Guard;
use tripline_ports::{Action, ActionCall, Failure, Progress, permanent};

use super::session;
use crate::common::fields::required;

/// A reader decodes what follows this in a header, and so would show other text.
const ENCODED_WORD: &str = "=?";

pub(super) struct Email(pub Guard);

#[derive(Deserialize)]
pub(crate) struct Input {
    to: Vec<Recipient>,
    cc: Vec<Recipient>,
    subject: String,
    text: Option<String>,
    html: Option<String>,
}

#[derive(Deserialize)]
struct Recipient {
    name: Option<String>,
    address: String,
}

fn subject_header(subject: String) -> HeaderValue {
    let name = HeaderName::new_from_ascii_str("Subject");
    if !subject.contains(ENCODED_WORD) {
        return HeaderValue::new(name, subject);
    }
    // A word has room for ten characters of any size.
    let chars = Vec::from_iter(subject.chars());
    let word =
        |part: &[char]| format!("=?utf-8?b?{}?=", BASE64_STANDARD.encode(String::from_iter(part)));
    let encoded = Vec::from_iter(chars.chunks(10).map(word)).join("\r\n ");
    HeaderValue::dangerous_new_pre_encoded(name, subject, encoded)
}

impl Recipient {
    fn mailbox(self) -> Result<Mailbox, lettre::address::AddressError> {
        Ok(Mailbox::new(self.name.map(|it| it.replace(ENCODED_WORD, "= ?")), self.address.parse()?))
    }
}

fn build(
    input: Input,
    from: Mailbox,
    id: String,
    call: &ActionCall,
) -> Result<Message, Box<dyn std::error::Error>> {
    let subject = input.subject.replace("\r\n", " ").replace(char::is_control, " ");
    let mut head = Message::builder()
        .from(from)
        .raw_header(subject_header(subject))
        .message_id(Some(id))
        .date(call.now.into());
    for recipient in input.to {
        head = head.to(recipient.mailbox()?);
    }
    for recipient in input.cc {
        head = head.cc(recipient.mailbox()?);
    }
    Ok(match (input.text, input.html) {
        (Some(text), Some(html)) => head.multipart(MultiPart::alternative_plain_html(text, html)),
        (None, Some(html)) => head.singlepart(SinglePart::html(html)),
        (text, None) => head.singlepart(SinglePart::plain(text.unwrap_or_default())),
    }?)
}

#[async_trait]
impl Action for Email {
    fn kind(&self) -> &'static str {
        "email"
    }

    async fn call(&self, call: ActionCall) -> Result<Progress, Failure> {
        let connection =
            call.connection.as_ref().ok_or_else(|| permanent("`email` needs a `connection`"))?;
        let unusable = |error: &dyn std::fmt::Display| {
            permanent(format!("the message cannot be built: {error}"))
        };
        let from: Mailbox = required(connection, "from")?.parse().map_err(|it| unusable(&it))?;
        // The same for every attempt, so that a mailbox can drop a copy.
        let id = format!("<{}@{}>", call.idempotency_key, from.email.domain());
        let input = Input::deserialize(&call.input).map_err(|it| unusable(&it))?;
        let message = build(input, from, id.clone(), &call).map_err(|it| unusable(&it))?;
        session::hand_over(&self.0, connection, call.timeout, Some(&message)).await?;
        Ok(Progress::Done(json!({"message_id": id})))
    }
}

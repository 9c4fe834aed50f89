//! The `email` step: builds a message, and gives `{message_id}`.

use async_trait::async_trait;
use lettre::Message;
use lettre::message::{Mailbox, MultiPart, SinglePart};
use serde::Deserialize;
use serde_json::json;
use tripline_outbound::Guard;
use tripline_ports::{Action, ActionCall, Failure, Progress, permanent};

use super::session;
use crate::common::fields::required;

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

fn build(
    input: Input,
    from: Mailbox,
    id: String,
    call: &ActionCall,
) -> Result<Message, Box<dyn std::error::Error>> {
    let subject = input.subject.replace("\r\n", " ").replace(char::is_control, " ");
    let mut head =
        Message::builder().from(from).subject(subject).message_id(Some(id)).date(call.now.into());
    for Recipient { name, address } in input.to {
        head = head.to(Mailbox::new(name, address.parse()?));
    }
    for Recipient { name, address } in input.cc {
        head = head.cc(Mailbox::new(name, address.parse()?));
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

//! Answers to the requests with which providers test an address.
//!
//! Invariant: a request that is not signed changes nothing, and gets nothing that could sign one.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use serde_json::json;

use super::{Greeting, is_form};
use crate::fields::Fields;
use crate::location::HttpMessage;
use crate::signature::{same, sha256_hex, standard_key};
use crate::{Content, Delivery, Endpoint, Hash, Reply, SignatureError};

pub(super) fn pong() -> Reply {
    Reply::json(200, json!({"status": "pong"}))
}

pub(super) fn slack(message: &HttpMessage, _: &str) -> Option<Reply> {
    let answer = || Reply::json(200, json!({"challenge": message.fields.text("challenge")}));
    message.fields.is("type", "url_verification").then(answer)
}

/// Slack tests the certificate of a slash command's address with a form that it does not sign.
pub(super) fn slack_ssl_check(delivery: &Delivery, _: &Endpoint) -> Greeting {
    let is_check = |form: &[u8]| form.split(|byte| *byte == b'&').any(|it| it == b"ssl_check=1");
    let asks = is_check(delivery.query.as_bytes()) || is_form(delivery) && is_check(delivery.raw);
    Ok(asks.then(|| Reply::new(200, Content::Empty)))
}

/// The answer is made with the key that signs events, so only a signed request may get it.
pub(super) fn zoom(message: &HttpMessage, secret: &str) -> Option<Reply> {
    message.fields.is("event", "endpoint.url_validation").then(|| {
        let plain = message.fields.text("payload.plainToken").unwrap_or_default();
        let encrypted = hex::encode(Hash::Sha256.sign(secret.as_bytes(), &[&plain]));
        Reply::json(200, json!({"plainToken": plain, "encryptedToken": encrypted}))
    })
}

/// Type 1 is an event at the address for events, and a ping at the one for interactions.
pub(super) fn discord(message: &HttpMessage, _: &str) -> Option<Reply> {
    match message.fields.json("type")? {
        "0" => Some(discord_receipt()),
        "1" if message.fields.json("event").is_none() => Some(Reply::json(200, json!({"type": 1}))),
        _ => None,
    }
}

/// An interaction needs a response of its kind. These defer it, and leave the reply to a step.
pub(super) fn discord_answer(delivery: &Delivery) -> Reply {
    let response = match Fields::of(str::from_utf8(delivery.raw).unwrap_or_default()).json("type") {
        // A command, or a form that was submitted.
        Some("2" | "5") => json!({"type": 5}),
        // A button or a menu.
        Some("3") => json!({"type": 6}),
        // A request for suggestions, which cannot be deferred.
        Some("4") => json!({"type": 8, "data": {"choices": []}}),
        _ => return discord_receipt(),
    };
    Reply::json(200, response)
}

/// Discord wants a content type, though there is no content.
fn discord_receipt() -> Reply {
    Reply::with_header(204, "content-type", "application/json")
}

pub(super) fn echo(delivery: &Delivery, method: Method, parameter: &str) -> Greeting {
    let text = (delivery.method == method).then(|| delivery.parameter(parameter)).flatten();
    Ok(text.map(|text| Reply::new(200, Content::Text(text))))
}

/// The verify token travels in the address, so it is a hash of the secret and not the secret.
pub(super) fn meta(delivery: &Delivery, endpoint: &Endpoint) -> Greeting {
    let Some(reply) = echo(delivery, Method::GET, "hub.challenge")? else { return Ok(None) };
    let token = delivery.parameter("hub.verify_token").unwrap_or_default();
    let mut ours =
        endpoint.usable_secrets().map(|it| sha256_hex(format!("tripline:{it}").as_bytes()));
    ours.any(|ours| same(&ours, &token))
        .then_some(Some(reply))
        .ok_or(SignatureError::WrongVerifyToken)
}

/// Anyone can send this, so the secret in it is not kept. Asana also gives it to the hook's maker.
pub(super) fn asana(delivery: &Delivery, _: &Endpoint) -> Greeting {
    let secret = delivery.header("x-hook-secret").filter(|_| delivery.method == Method::POST);
    Ok(secret.map(|secret| Reply::with_header(200, "x-hook-secret", secret)))
}

pub(super) fn intercom(delivery: &Delivery, _: &Endpoint) -> Greeting {
    Ok((delivery.method == Method::HEAD).then(|| Reply::new(200, Content::Empty)))
}

/// The answer is made with a key of its own, derived from the first secret.
pub(super) fn standard(delivery: &Delivery, endpoint: &Endpoint) -> Greeting {
    let Some(challenge) = delivery.header("webhook-challenge") else { return Ok(None) };
    let key = standard_key(endpoint.usable_secrets().next().ok_or(SignatureError::EmptySecret)?)?;
    let key = Hash::Sha256.sign(&key, &["wev-v1"]);
    let answer = BASE64_STANDARD.encode(Hash::Sha256.sign(key.as_ref(), &[challenge]));
    Ok(Some(Reply::with_header(204, "webhook-challenge-response", format!("v1,{answer}"))))
}

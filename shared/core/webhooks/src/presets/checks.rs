//! The checks that take more than a [`Scheme`].

use std::sync::Arc;

use bytes::Bytes;
use http::Uri;

use super::is_form;
use super::table::{LOOSE, STANDARD};
use crate::fields::Fields;
use crate::location::HttpMessage;
use crate::location::Location::{self, Field, Header};
use crate::signature::{Algorithm, MatchedSecret, Part, Scheme, Stamp, missing, sha256_hex};
use crate::{Delivery, Encoding, Endpoint, Hash, SignatureError, decode};

const CLIENT_STATE: Location = Field("value[].clientState");

/// For a provider whose proof is in the body. One that cannot be read holds no proof.
fn json_of(delivery: &Delivery) -> Arc<str> {
    let body = decode(delivery.headers, Bytes::copy_from_slice(delivery.raw));
    body.map(|body| body.json).unwrap_or_default()
}

/// One delivery can mix subscriptions. Items without a secret are dropped when it is read.
pub(super) fn graph<'e>(delivery: &Delivery, endpoint: &Endpoint<'e>) -> MatchedSecret<'e> {
    let verdicts = graph_items(delivery, endpoint);
    let best = verdicts.iter().find(|verdict| verdict.is_ok()).or(verdicts.first());
    best.cloned().unwrap_or_else(|| Err(missing(CLIENT_STATE)))
}

pub(super) fn graph_items<'e>(
    delivery: &Delivery,
    endpoint: &Endpoint<'e>,
) -> Vec<MatchedSecret<'e>> {
    let json = json_of(delivery);
    let items = Fields::of(&json).list("value");
    items.map(|it| endpoint.recognise(CLIENT_STATE, it.text("clientState").as_deref())).collect()
}

/// A hook may have a secret token, a signing token or both, and the trigger's secret is either.
pub(super) fn gitlab<'e>(delivery: &Delivery, endpoint: &Endpoint<'e>) -> MatchedSecret<'e> {
    let token = endpoint.recognise(Header("X-Gitlab-Token"), delivery.header("x-gitlab-token"));
    if token.is_ok() || delivery.header("webhook-signature").is_none() {
        return token;
    }
    STANDARD.verify(&HttpMessage::new(delivery, ""), endpoint)
}

/// Deliveries of Shopify's Events have the same headers without `X-`.
pub(super) fn shopify<'e>(delivery: &Delivery, endpoint: &Endpoint<'e>) -> MatchedSecret<'e> {
    let header = match delivery.header("shopify-hmac-sha256") {
        Some(_) => "Shopify-Hmac-Sha256",
        None => "X-Shopify-Hmac-Sha256",
    };
    let scheme = Scheme { encoding: Encoding::Base64, ..Scheme::at(Header(header)) };
    scheme.verify(&HttpMessage::new(delivery, ""), endpoint)
}

/// The time is read from the body, as the header that repeats it is not signed. A retry, up to
/// seven hours later, may carry the first attempt's.
pub(super) fn linear<'e>(delivery: &Delivery, endpoint: &Endpoint<'e>) -> MatchedSecret<'e> {
    let stamp = Some(Stamp::Millis(Field("webhookTimestamp"), LOOSE));
    let message = HttpMessage::new(delivery, str::from_utf8(delivery.raw).unwrap_or_default());
    Scheme { stamp, ..Scheme::at(Header("Linear-Signature")) }.verify(&message, endpoint)
}

/// Events have the three fields under `signature`, and routed mail has them at the top of a form.
pub(super) fn mailgun<'e>(delivery: &Delivery, endpoint: &Endpoint<'e>) -> MatchedSecret<'e> {
    let json = json_of(delivery);
    let message = HttpMessage::new(delivery, &json);
    let [time, token, signature] = match message.fields.text("signature") {
        Some(_) => ["timestamp", "token", "signature"],
        None => ["signature.timestamp", "signature.token", "signature.signature"],
    }
    .map(Field);
    let (text, stamp) = (&[Part::From(time), Part::From(token)], Some(Stamp::Seconds(time, LOOSE)));
    Scheme { text, stamp, ..Scheme::at(signature) }.verify(&message, endpoint)
}

/// A form is signed field by field, and any other body through its hash in the address.
pub(super) fn twilio<'e>(delivery: &Delivery, endpoint: &Endpoint<'e>) -> MatchedSecret<'e> {
    let hash = delivery.parameter("bodySHA256");
    let signs_form = hash.is_none() && is_form(delivery);
    let scheme = Scheme {
        algorithm: Algorithm::Hmac(Hash::Sha1),
        encoding: Encoding::Base64,
        text: if signs_form { &[Part::Url, Part::SortedForm] } else { &[Part::Url] },
        spellings: with_and_without_port,
        ..Scheme::at(Header("X-Twilio-Signature"))
    };
    let secret = scheme.verify(&HttpMessage::new(delivery, ""), endpoint)?;
    match hash {
        Some(hash) if hash != sha256_hex(delivery.raw) => {
            Err(SignatureError::UnsignedBody("it does not match `bodySHA256` in the address"))
        }
        None if !signs_form && !delivery.raw.is_empty() => {
            Err(SignatureError::UnsignedBody("it is no form, and the address has no `bodySHA256`"))
        }
        _ => Ok(secret),
    }
}

/// Twilio's products differ in whether they sign the port.
fn with_and_without_port(url: String) -> Vec<String> {
    let other = || {
        let uri: Uri = url.split('?').next()?.parse().ok()?;
        let (scheme, authority) = (uri.scheme_str()?, uri.authority()?);
        let respelt = match (authority.port(), scheme) {
            (Some(_), _) => authority.host().to_owned(),
            (None, "https") => format!("{authority}:443"),
            (None, _) => format!("{authority}:80"),
        };
        Some(url.replacen(&format!("://{authority}"), &format!("://{respelt}"), 1))
    };
    let other = other();
    [url].into_iter().chain(other).collect()
}

/// HubSpot's SDK signs the address as it is, and its guide first decodes these escapes.
pub(super) fn with_and_without_escapes(url: String) -> Vec<String> {
    let unescape =
        |url: String, c: char| url.replace(&format!("%{:X}", u32::from(c)), &c.to_string());
    let mut spellings = vec![":/?@!$'()*,;".chars().fold(url.clone(), unescape), url];
    spellings.dedup();
    spellings
}

//! One row for each provider, in order of name. A row says only how it differs from the usual.

use http::Method;

use super::Check::{Custom, Signed};
use super::{Answer, Preset, bodies, checks, handshakes, ids, lists};
use crate::Encoding::Base64;
use crate::location::Location::{self, Field, Header, Labelled};
use crate::signature::Part::{self, Body, From, Text, Url};
use crate::signature::Stamp::{Millis, Rfc3339, Seconds};
use crate::signature::{Algorithm, Scheme};
use crate::{Content, Hash, Reply};

/// The tolerance where a provider signs a time but names none. It outlasts their retries, of 24
/// hours at most, which may carry the first time.
pub(super) const LOOSE: u32 = 25 * 3600;

const DISCORD_TIME: Location = Header("X-Signature-Timestamp");
const HUBSPOT_TIME: Location = Header("X-HubSpot-Request-Timestamp");
const PADDLE_TIME: Location = Labelled("Paddle-Signature", ';', "ts=");
const SENDGRID_TIME: Location = Header("X-Twilio-Email-Event-Webhook-Timestamp");
const SLACK_TIME: Location = Header("X-Slack-Request-Timestamp");
const STANDARD_TIME: Location = Header("webhook-timestamp");
const STRIPE_TIME: Location = Labelled("Stripe-Signature", ',', "t=");
const SVIX_TIME: Location = Header("svix-timestamp");
const ZENDESK_TIME: Location = Header("X-Zendesk-Webhook-Signature-Timestamp");
const ZOOM_TIME: Location = Header("x-zm-request-timestamp");

/// The HMAC-SHA256 of the body, in hex after a prefix.
const fn hex(header: &'static str, prefix: &'static str) -> Scheme<'static> {
    Scheme { prefix, ..Scheme::at(Header(header)) }
}

const fn base64(header: &'static str, prefix: &'static str) -> Scheme<'static> {
    Scheme { encoding: Base64, ..hex(header, prefix) }
}

const fn standard(header: &'static str) -> Scheme<'static> {
    let place = Labelled(header, ' ', "v1,");
    Scheme { algorithm: Algorithm::StandardHmac, encoding: Base64, ..Scheme::at(place) }
}

pub(super) const STANDARD: Scheme = Scheme {
    text: &[From(Header("webhook-id")), Text("."), From(STANDARD_TIME), Text("."), Body],
    stamp: Some(Seconds(STANDARD_TIME, 300)),
    ..standard("webhook-signature")
};

const fn signed(name: &'static str, scheme: Scheme<'static>) -> Preset {
    Preset::new(name, Signed(scheme))
}

pub(super) static PRESETS: &[Preset] = &[
    Preset {
        greeting: handshakes::asana,
        id: |it| ids::content(&it.fields),
        list: Some(lists::ASANA),
        ..signed("asana", hex("X-Hook-Signature", ""))
    },
    Preset {
        handshake: |it, _| {
            (it.delivery.header("x-event-key")? == "diagnostics:ping").then(handshakes::pong)
        },
        id: |it| it.get(Header("x-request-uuid")).or_else(|| it.get(Header("x-request-id"))),
        types: &[&[Header("x-event-key")]],
        ..signed("bitbucket", hex("X-Hub-Signature", "sha256="))
    },
    Preset {
        handshake: handshakes::discord,
        // Only an interaction has an id.
        id: |it| it.fields.text("id").or_else(|| ids::content(&it.fields)),
        types: &[&[Field("event.type")], &[Field("data.name")], &[Field("data.custom_id")]],
        answer: Answer::Own(handshakes::discord_answer),
        ..signed(
            "discord",
            Scheme {
                algorithm: Algorithm::Ed25519,
                text: &[From(DISCORD_TIME), Body],
                stamp: Some(Seconds(DISCORD_TIME, LOOSE)),
                ..hex("X-Signature-Ed25519", "")
            },
        )
    },
    Preset {
        greeting: |request, _| handshakes::echo(request, Method::GET, "challenge"),
        ..signed("dropbox", hex("X-Dropbox-Signature", ""))
    },
    Preset {
        handshake: |it, _| (it.delivery.header("x-github-event")? == "ping").then(handshakes::pong),
        unwrap: bodies::from_form,
        id: |it| it.get(Header("x-github-delivery")),
        types: &[&[Header("x-github-event"), Field("action")]],
        answer: Answer::Json(202),
        ..signed("github", hex("X-Hub-Signature-256", "sha256="))
    },
    Preset {
        // Not `X-Gitlab-Event-UUID`, which the events of one chain of hooks share.
        id: |it| it.get(Header("idempotency-key")).or_else(|| it.get(Header("webhook-id"))),
        types: &[
            &[Header("x-gitlab-event")],
            &[Field("object_kind"), Field("object_attributes.action")],
        ],
        ..Preset::new("gitlab", Custom(checks::gitlab))
    },
    Preset {
        list: Some(lists::HUBSPOT),
        ..signed(
            "hubspot",
            Scheme {
                text: &[Part::Method, Url, Body, From(HUBSPOT_TIME)],
                stamp: Some(Millis(HUBSPOT_TIME, 300)),
                spellings: checks::with_and_without_escapes,
                ..base64("X-HubSpot-Signature-v3", "")
            },
        )
    },
    Preset {
        greeting: handshakes::intercom,
        handshake: |it, _| it.fields.is("topic", "ping").then(handshakes::pong),
        id: |it| it.fields.text("id"),
        types: &[&[Field("topic")]],
        ..signed(
            "intercom",
            Scheme { algorithm: Algorithm::Hmac(Hash::Sha1), ..hex("X-Hub-Signature", "sha1=") },
        )
    },
    Preset {
        id: |it| it.get(Header("x-atlassian-webhook-identifier")),
        types: &[&[Field("webhookEvent")]],
        ..signed("jira", hex("X-Hub-Signature", "sha256="))
    },
    Preset {
        id: ids::linear,
        types: &[&[Field("type"), Field("action")]],
        ..Preset::new("linear", Custom(checks::linear))
    },
    Preset {
        unwrap: bodies::mailgun,
        // An event's id is unique only within a day. Routed mail has none.
        id: |it| match it.fields.text("event-data.id") {
            Some(id) => Some(format!("{id}/{}", it.fields.text("event-data.timestamp")?)),
            None => it.fields.text("token"),
        },
        types: &[&[Field("event-data.event"), Field("event-data.severity")]],
        ..Preset::new("mailgun", Custom(checks::mailgun))
    },
    Preset {
        greeting: handshakes::meta,
        id: |it| ids::content(&it.fields),
        types: &[&[Field("object")]],
        list: Some(lists::META),
        ..signed("meta", hex("X-Hub-Signature-256", "sha256="))
    },
    Preset {
        greeting: |request, _| handshakes::echo(request, Method::POST, "validationToken"),
        unwrap: bodies::graph,
        check_items: checks::graph_items,
        list: Some(lists::GRAPH),
        answer: Answer::Json(202),
        ..Preset::new("microsoft-graph", Custom(checks::graph))
    },
    Preset {
        id: |it| it.fields.text("event_id"),
        types: &[&[Field("event_type")]],
        ..signed(
            "paddle",
            Scheme {
                text: &[From(PADDLE_TIME), Text(":"), Body],
                // Its SDK's 5 seconds allow no drift, and the signed id already stops a replay.
                stamp: Some(Seconds(PADDLE_TIME, 300)),
                ..Scheme::at(Labelled("Paddle-Signature", ';', "h1="))
            },
        )
    },
    Preset {
        handshake: |it, _| it.fields.is("event.event_type", "pagey.ping").then(handshakes::pong),
        id: |it| it.fields.text("event.id"),
        types: &[&[Field("event.event_type")]],
        ..signed("pagerduty", Scheme::at(Labelled("X-PagerDuty-Signature", ',', "v1=")))
    },
    Preset {
        list: Some(lists::SENDGRID),
        ..signed(
            "sendgrid",
            Scheme {
                algorithm: Algorithm::EcdsaP256,
                text: &[From(SENDGRID_TIME), Body],
                stamp: Some(Seconds(SENDGRID_TIME, LOOSE)),
                ..base64("X-Twilio-Email-Event-Webhook-Signature", "")
            },
        )
    },
    Preset {
        id: ids::sentry,
        types: &[&[Header("sentry-hook-resource"), Field("action")]],
        ..signed("sentry", hex("Sentry-Hook-Signature", ""))
    },
    Preset {
        id: |it| {
            it.get(Header("x-shopify-webhook-id")).or_else(|| it.get(Header("shopify-webhook-id")))
        },
        types: &[
            &[Header("x-shopify-topic")],
            &[Header("shopify-topic"), Header("shopify-action")],
        ],
        ..Preset::new("shopify", Custom(checks::shopify))
    },
    Preset {
        greeting: handshakes::slack_ssl_check,
        handshake: handshakes::slack,
        unwrap: bodies::from_form,
        id: ids::slack,
        types: &[
            &[Field("type")],
            &[Field("command")],
            &[Field("event.type"), Field("event.subtype")],
        ],
        answer: Answer::JsonOrEmptyForForms,
        ..signed(
            "slack",
            Scheme {
                text: &[Text("v0:"), From(SLACK_TIME), Text(":"), Body],
                stamp: Some(Seconds(SLACK_TIME, 300)),
                ..hex("X-Slack-Signature", "v0=")
            },
        )
    },
    Preset {
        id: |it| it.fields.text("event_id"),
        types: &[&[Field("type")]],
        ..signed(
            "square",
            Scheme { text: &[Url, Body], ..base64("x-square-hmacsha256-signature", "") },
        )
    },
    Preset {
        greeting: handshakes::standard,
        id: |it| it.get(Header("webhook-id")),
        types: &[&[Field("type")]],
        ..signed("standard-webhooks", STANDARD)
    },
    Preset {
        id: |it| it.fields.text("id"),
        types: &[&[Field("type")]],
        ..signed(
            "stripe",
            Scheme {
                text: &[From(STRIPE_TIME), Text("."), Body],
                stamp: Some(Seconds(STRIPE_TIME, 300)),
                ..Scheme::at(Labelled("Stripe-Signature", ',', "v1="))
            },
        )
    },
    Preset {
        id: |it| it.get(Header("svix-id")),
        types: &[&[Field("type")]],
        ..signed(
            "svix",
            Scheme {
                text: &[From(Header("svix-id")), Text("."), From(SVIX_TIME), Text("."), Body],
                stamp: Some(Seconds(SVIX_TIME, 300)),
                ..standard("svix-signature")
            },
        )
    },
    Preset {
        id: |it| it.get(Header("i-twilio-idempotency-token")),
        types: &[&[Field("SmsStatus")], &[Field("MessageStatus")], &[Field("CallStatus")]],
        // For a call or a message, Twilio takes anything but TwiML for an error.
        answer: Answer::Own(|_| Reply::new(200, Content::Xml("<Response/>"))),
        ..Preset::new("twilio", Custom(checks::twilio))
    },
    Preset {
        id: |it| it.fields.text("event_id"),
        types: &[&[Field("event_type")]],
        ..signed("typeform", base64("Typeform-Signature", "sha256="))
    },
    Preset {
        // A body that one of Zendesk's triggers wrote may have a ticket's id as its `id`.
        id: |it| match it.fields.json("zendesk_event_version") {
            Some(_) => it.fields.text("id"),
            None => it.get(Header("x-zendesk-webhook-invocation-id")),
        },
        types: &[&[Field("type")]],
        ..signed(
            "zendesk",
            Scheme {
                text: &[From(ZENDESK_TIME), Body],
                stamp: Some(Rfc3339(ZENDESK_TIME, LOOSE)),
                ..base64("X-Zendesk-Webhook-Signature", "")
            },
        )
    },
    Preset {
        handshake: handshakes::zoom,
        id: |it| ids::content(&it.fields),
        types: &[&[Field("event")]],
        ..signed(
            "zoom",
            Scheme {
                text: &[Text("v0:"), From(ZOOM_TIME), Text(":"), Body],
                stamp: Some(Seconds(ZOOM_TIME, LOOSE)),
                ..hex("x-zm-signature", "v0=")
            },
        )
    },
];

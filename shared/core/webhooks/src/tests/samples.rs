//! A made-up delivery of each provider, and what it should be read as.

use super::sender::Signer::{Ed25519, P256, Sha1, Standard};
use super::sender::{FORM, Template};

pub struct Sample {
    pub template: Template,
    /// In seconds.
    pub tolerance: Option<i64>,
    /// `ID TYPE,TYPE` for the delivery, and then for each item. An absent id is `-`, and a hash `#`.
    pub labels: &'static [&'static str],
}

const LOOSE: Option<i64> = Some(90_000);

const fn sample(
    template: Template,
    tolerance: Option<i64>,
    labels: &'static [&'static str],
) -> Sample {
    Sample { template, tolerance, labels }
}

pub fn template(provider: &str) -> Template {
    SAMPLES.iter().find(|sample| sample.template.provider == provider).unwrap().template
}

#[rustfmt::skip]
pub const SAMPLES: &[Sample] = &[
    sample(Template::new("asana", "X-Hook-Signature: $HEX",
        r#"{"events":[{"action":"added","created_at":"x","resource":{"resource_type":"task"}}]}"#),
        None, &["# ", "# task,task.added"]),
    sample(Template::new("bitbucket",
        "X-Hub-Signature: sha256=$HEX\nX-Request-UUID: d\nX-Event-Key: repo:push", "{}"),
        None, &["d repo:push"]),
    sample(Template::new("discord", "X-Signature-Ed25519: $HEX\nX-Signature-Timestamp: $T",
        r#"{"type":1,"event":{"type":"ENTITLEMENT_CREATE"}}"#).over("$T$BODY").by(Ed25519),
        LOOSE, &["# ENTITLEMENT_CREATE"]),
    sample(Template::new("dropbox", "X-Dropbox-Signature: $HEX", r#"{"list_folder":{}}"#),
        None, &["- "]),
    sample(Template::new("github",
        "X-Hub-Signature-256: sha256=$HEX\nX-GitHub-Delivery: d\nX-GitHub-Event: issues",
        r#"{"action":"opened"}"#),
        None, &["d issues,issues.opened"]),
    sample(Template::new("gitlab",
        "X-Gitlab-Token: $SECRET\nIdempotency-Key: d\nX-Gitlab-Event: Issue Hook",
        r#"{"object_kind":"issue","object_attributes":{"action":"open"}}"#).over(""),
        None, &["d Issue Hook,issue,issue.open"]),
    sample(Template::new("hubspot",
        "X-HubSpot-Signature-v3: $B64\nX-HubSpot-Request-Timestamp: $MS",
        r#"[{"eventId":1,"portalId":2,"subscriptionId":3,"objectId":4,"occurredAt":5,
            "attemptNumber":6,"subscriptionType":"deal.creation"}]"#).over("POST$URL$BODY$MS"),
        Some(300), &["- ", "1/2/3/4/5 deal.creation"]),
    sample(Template::new("intercom", "X-Hub-Signature: sha1=$HEX",
        r#"{"id":"d","topic":"contact.deleted"}"#).by(Sha1),
        None, &["d contact.deleted"]),
    sample(Template::new("jira", "X-Hub-Signature: sha256=$HEX\nX-Atlassian-Webhook-Identifier: d",
        r#"{"webhookEvent":"jira:issue_updated"}"#),
        None, &["d jira:issue_updated"]),
    sample(Template::new("linear", "Linear-Signature: $HEX\nLinear-Delivery: d",
        r#"{"type":"Issue","action":"create","webhookTimestamp":$MS}"#),
        LOOSE, &["# Issue,Issue.create"]),
    sample(Template::new("mailgun", "",
        r#"{"signature":{"timestamp":"$T","token":"k","signature":"$HEX"},"event-data":
            {"id":"d","timestamp":1.5,"event":"failed","severity":"permanent"}}"#).over("$Tk"),
        LOOSE, &["d/1.5 failed,failed.permanent"]),
    sample(Template::new("meta", "X-Hub-Signature-256: sha256=$HEX",
        r#"{"object":"page","entry":[{"changes":[{"field":"a"},{"field":"b"}]},{"messaging":[]}]}"#),
        None, &["# page", "# a,b", "# messaging"]),
    sample(Template::new("microsoft-graph", "",
        r#"{"value":[{"clientState":"$SECRET","subscriptionId":"s","id":"d","changeType":"created"},
            {"clientState":"$SECRET","subscriptionId":"s","lifecycleEvent":"missed"}]}"#).over(""),
        None, &["- ", "s/d created", "- missed"]),
    sample(Template::new("paddle", "Paddle-Signature: ts=$T;h1=$HEX;h1=00",
        r#"{"event_id":"d","event_type":"price.created"}"#).over("$T:$BODY"),
        Some(300), &["d price.created"]),
    sample(Template::new("pagerduty", "X-PagerDuty-Signature: v1=00, v1=$HEX",
        r#"{"event":{"id":"d","event_type":"incident.resolved"}}"#),
        None, &["d incident.resolved"]),
    sample(Template::new("sendgrid",
        "X-Twilio-Email-Event-Webhook-Signature: $B64\nX-Twilio-Email-Event-Webhook-Timestamp: $T",
        r#"[{"sg_event_id":"a","event":"open"},{"sg_event_id":"b","event":"bounce"}]"#)
        .over("$T$BODY").by(P256),
        LOOSE, &["- ", "a open", "b bounce"]),
    sample(Template::new("sentry",
        "Sentry-Hook-Signature: $HEX\nRequest-ID: d\nSentry-Hook-Resource: issue",
        r#"{"action":"resolved"}"#),
        None, &["# issue,issue.resolved"]),
    sample(Template::new("shopify",
        "X-Shopify-Hmac-Sha256: $B64\nX-Shopify-Webhook-Id: d\nX-Shopify-Topic: orders/paid", "{}"),
        None, &["d orders/paid"]),
    sample(Template::new("slack", "X-Slack-Signature: v0=$HEX\nX-Slack-Request-Timestamp: $T",
        r#"{"type":"event_callback","event_id":"d","event":{"type":"message","subtype":"x"}}"#)
        .over("v0:$T:$BODY"),
        Some(300), &["d event_callback,message,message.x"]),
    sample(Template::new("square", "X-Square-HmacSha256-Signature: $B64",
        r#"{"event_id":"d","type":"payment.created"}"#).over("$URL$BODY"),
        None, &["d payment.created"]),
    sample(Template::new("standard-webhooks",
        "webhook-signature: v2,x v1,$B64\nwebhook-id: d\nwebhook-timestamp: $T", r#"{"type":"a.b"}"#)
        .over("d.$T.$BODY").by(Standard),
        Some(300), &["d a.b"]),
    sample(Template::new("stripe", "Stripe-Signature: t=$T,v0=00,v1=$HEX",
        r#"{"id":"d","type":"invoice.paid"}"#).over("$T.$BODY"),
        Some(300), &["d invoice.paid"]),
    sample(Template::new("svix", "svix-signature: v1,$B64\nsvix-id: d\nsvix-timestamp: $T",
        r#"{"type":"a.b"}"#).over("d.$T.$BODY").by(Standard),
        Some(300), &["d a.b"]),
    sample(Template::new("twilio", "X-Twilio-Signature: $B64\nI-Twilio-Idempotency-Token: d", "")
        .with(FORM, "To=%2B1&SmsStatus=sent&MessageStatus=sent&City=&N=b&N=a")
        .over("$URLCityMessageStatussentNaNbSmsStatussentTo+1").by(Sha1),
        None, &["d sent"]),
    sample(Template::new("typeform", "Typeform-Signature: sha256=$B64",
        r#"{"event_id":"d","event_type":"form_response"}"#),
        None, &["d form_response"]),
    sample(Template::new("zendesk",
        "X-Zendesk-Webhook-Signature: $B64\nX-Zendesk-Webhook-Signature-Timestamp: $ISO\n\
         X-Zendesk-Webhook-Invocation-Id: 9",
        r#"{"id":"d","type":"zen:x","zendesk_event_version":"2022-11-06"}"#).over("$ISO$BODY"),
        LOOSE, &["d zen:x"]),
    sample(Template::new("zoom", "x-zm-signature: v0=$HEX\nx-zm-request-timestamp: $T",
        r#"{"event":"meeting.ended"}"#).over("v0:$T:$BODY"),
        LOOSE, &["# meeting.ended"]),
];

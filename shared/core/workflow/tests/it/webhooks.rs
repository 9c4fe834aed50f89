//! A webhook's providers and secrets.

use serde_json::json;
use tripline_webhooks::{Encoding, Hash, Hmac};
use tripline_workflow::{Provider, Respond, SourceKind, Webhook};

use crate::problems::trigger;
use crate::{parse, with_trigger};

#[track_caller]
fn webhook(keys: &str) -> Webhook {
    let mut workflow = parse(&with_trigger(&format!("webhook: {{{keys}}}")));
    let SourceKind::Webhook(webhook) = workflow.triggers.swap_remove("t").unwrap().source else {
        panic!()
    };
    assert_eq!(json!(workflow.secrets), json!(webhook.secrets));
    webhook
}

#[test]
fn every_preset_is_a_provider() {
    assert_eq!(tripline_webhooks::preset_names().count(), 27);
    for name in tripline_webhooks::preset_names() {
        let Webhook { provider, respond, .. } = webhook(&format!("provider: {name}, secret: S"));
        assert_eq!((provider, respond), (Provider::Preset(name.into()), Respond::Accepted));
    }
    trigger("webhook: {provider: dropbox, secret: S, §types: [a]}", "needs a provider", "`when`");
}

#[test]
fn a_rotation_names_two_secrets() {
    assert_eq!(webhook("").secrets, [""; 0]);
    assert_eq!(webhook("secret: A").secrets, ["A"]);
    assert_eq!(webhook("provider: github, secret: [NEW, OLD]").secrets, ["NEW", "OLD"]);
    trigger("webhook: {secret: §[]}", "one name, or two", "[NEW_SECRET, OLD_SECRET]");
    trigger("webhook: {secret: §[A, B, C]}", "one name, or two", "");
    trigger("webhook: {secret: [A, '§a b']}", "name of a secret", "");
}

#[test]
fn hmac_has_defaults() {
    let hmac = |algorithm, encoding, prefix: &str| {
        Provider::Hmac(Hmac { header: "x-sig".into(), algorithm, encoding, prefix: prefix.into() })
    };
    let plain = webhook("provider: hmac, secret: S, hmac: {header: X-Sig}");
    assert_eq!(plain.provider, hmac(Hash::Sha256, Encoding::Hex, ""));
    assert_eq!(plain.respond, Respond::Accepted);
    let full = "provider: hmac, secret: S, hmac: {header: x-sig, algorithm: sha512, encoding: base64, prefix: 'v1 '}";
    assert_eq!(webhook(full).provider, hmac(Hash::Sha512, Encoding::Base64, "v1 "));
}

#[test]
fn hmac_mistakes() {
    let signed = |keys: &str, message, help| {
        trigger(&format!("webhook: {{provider: hmac, secret: S, {keys}}}"), message, help);
    };
    trigger("§webhook: {provider: hmac, secret: S}", "no `hmac`", "header: ");
    trigger("§webhook: {provider: hmac, hmac: {header: h}}", "no `secret`", "");
    trigger("webhook: {secret: S, §hmac: {header: h}}", "would not be used", "`provider: hmac`");
    signed("§header: h", "unknown key `header`", "inside `hmac`");
    signed("§hmac: {}", "no `header`", "");
    signed("hmac: {header: '§X-Sig: v1'}", "not the name of a header", "");
    signed("hmac: {header: h, algorithm: §SHA-256}", "cannot be", "`sha256`");
    signed("hmac: {header: h}, §types: [a]", "needs a provider", "");
}

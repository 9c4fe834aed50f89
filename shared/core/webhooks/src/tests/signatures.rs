//! Which deliveries are believed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use http::HeaderValue;
use serde::Deserialize;

use super::samples::{SAMPLES, template};
use super::sender::{JSON, NOW, Sent, Signer, Template, URL};
use super::{DATA, headers};
use crate::{Encoding, Hash, Hmac, SignatureError, preset_names};

#[track_caller]
fn check_refused(sent: &Sent, says: &str) {
    let refusal = sent.verdict().expect_err(&sent.provider).to_string();
    assert!(refusal.contains(says), "{}: {refusal}", sent.provider);
}

#[test]
fn reference_vectors() {
    #[derive(Deserialize)]
    struct Vector {
        provider: String,
        method: String,
        url: String,
        headers: BTreeMap<String, String>,
        body: String,
        #[serde(alias = "public_key")]
        secret: String,
        now: i64,
        valid: bool,
        source: String,
    }
    let Ok(text) = fs::read_to_string(format!("{DATA}/signatures.json")) else {
        return eprintln!("skipped: {DATA} is absent");
    };
    let vectors: Vec<Vector> = serde_json::from_str(&text).unwrap();
    let providers: BTreeSet<_> = vectors.iter().map(|vector| vector.provider.as_str()).collect();
    assert_eq!(providers, preset_names().collect());
    println!("{} vectors of {} providers", vectors.len(), providers.len());
    for Vector { provider, method, url, headers: pairs, body, secret, now, valid, source } in
        vectors
    {
        let pairs: Vec<_> = pairs.iter().map(|(k, v)| (k.as_str(), v.as_str())).collect();
        let (method, headers) = (method.parse().unwrap(), headers(&pairs));
        // The vectors go by the SDKs, of which these two are stricter than their presets.
        let tolerance =
            [("linear", 60), ("paddle", 5)].into_iter().find(|it| it.0 == provider).map(|it| it.1);
        let sent = Sent {
            provider,
            method,
            url,
            headers,
            body: body.into(),
            secrets: vec![secret],
            now,
            tolerance,
        };
        // The standard's own SDK refuses this, but it is how Polar signs.
        let valid = valid || source.starts_with("keyed with the secret text instead");
        let refusal = sent.verified().map_or_else(Some, |sender| sender.refused_items());
        assert_eq!(refusal.is_none(), valid, "{}: {source}: {refusal:?}", sent.provider);
    }
}

#[test]
fn every_preset_takes_either_of_two_secrets_and_no_other() {
    assert!(SAMPLES.iter().map(|sample| sample.template.provider).eq(preset_names()));
    for sample in SAMPLES {
        let sent = sample.template.send();
        let (right, wrong) = (&*sent.secrets[0], &*sample.template.send_under("wrong").secrets[0]);
        let with = |secrets: &[&str]| Sent {
            secrets: secrets.iter().map(ToString::to_string).collect(),
            ..sent.clone()
        };
        for secrets in [&[right][..], &[right, wrong], &[wrong, right], &["whsec_!", right]] {
            assert_eq!(with(secrets).verdict(), Ok(()), "{}", sent.provider);
        }
        check_refused(&with(&[wrong]), "does not match");
        check_refused(&with(&[]), "secret is empty");
        check_refused(
            &Sent { secrets: vec![String::new()], ..sample.template.send_under("") },
            "secret is empty",
        );
        check_refused(&Sent { headers: headers(&[]), body: "{}".into(), ..sent }, "is missing");
    }
}

#[test]
fn a_change_to_anything_signed_is_refused() {
    for Template { provider, signed, .. } in SAMPLES.iter().map(|sample| sample.template) {
        let sent = template(provider).send();
        if signed.contains("$BODY") || provider == "twilio" {
            check_refused(
                &Sent { body: [&sent.body[..], b" "].concat(), ..sent.clone() },
                "does not match",
            );
        }
        if signed.contains("$URL") {
            check_refused(&Sent { url: format!("{URL}?a=1"), ..sent.clone() }, URL);
        }
        if ["$T", "$MS", "$ISO"].iter().any(|time| signed.contains(time)) {
            let later = |bytes: &[u8]| {
                let text = str::from_utf8(bytes).unwrap().replace(":00Z", ":01Z");
                text.replace(&NOW.to_string(), &(NOW + 1).to_string())
            };
            let mut moved = Sent { body: later(&sent.body).into(), ..sent };
            moved.headers.values_mut().for_each(|it| *it = later(it.as_bytes()).parse().unwrap());
            check_refused(&moved, "does not match");
        }
    }
}

#[test]
fn a_signed_time_is_good_for_the_tolerance_either_way() {
    for sample in SAMPLES {
        for sign in [1, -1] {
            let at = |age: i64| Sent { now: NOW + sign * age, ..sample.template.send() };
            let verdict = at(sample.tolerance.unwrap_or(100_000_000)).verdict();
            assert_eq!(verdict, Ok(()), "{}", sample.template.provider);
            if let Some(tolerance) = sample.tolerance {
                let side = if sign == 1 { "earlier" } else { "later" };
                check_refused(&at(tolerance + 1), &format!("signed {} s {side}", tolerance + 1));
            }
        }
    }
    let late = Sent { now: NOW + 301, ..template("stripe").send() };
    assert_eq!(Sent { tolerance: Some(301), ..late }.verdict(), Ok(()));
    let slack = |headers, signed| Template { headers, signed, ..template("slack") }.send();
    let headers = "X-Slack-Signature: v0=$HEX\nX-Slack-Request-Timestamp: -9223372036854775808";
    check_refused(&slack(headers, "v0:-9223372036854775808:$BODY"), "stale");
    let headers = "X-Slack-Signature: v0=$HEX\nX-Slack-Request-Timestamp: soon";
    check_refused(&slack(headers, "v0:soon:$BODY"), "does not hold a time");
    check_refused(&template("linear").with(JSON, "{}").send(), "`webhookTimestamp` is missing");
}

#[test]
fn some_item_of_graph_needs_a_secret() {
    let graph = |body| template("microsoft-graph").with(JSON, body).send();
    check_refused(
        &graph(r#"{"value":[{"clientState":"old"},{"clientState":"older"}]}"#),
        "does not match",
    );
    for body in [r#"{"value":[]}"#, r#"{"value":[7]}"#, "{"] {
        check_refused(&graph(body), "is missing");
    }
}

#[test]
fn an_address_may_be_signed_in_either_spelling() {
    let twilio = |signed| template("twilio").with(JSON, "").over(signed).send();
    assert_eq!(twilio("https://hooks.example.com:443/hooks/w/in").verdict(), Ok(()));
    let with_port = Sent { url: URL.replace(".com", ".com:8443"), ..twilio("$URL") };
    assert_eq!(with_port.verdict(), Ok(()));
    check_refused(&twilio("http://hooks.example.com/hooks/w/in"), "does not match");
    for signed in ["POST$URL?to=a%40b$BODY$MS", "POST$URL?to=a@b$BODY$MS"] {
        let sent =
            Sent { url: format!("{URL}?to=a%40b"), ..template("hubspot").over(signed).send() };
        assert_eq!(sent.verdict(), Ok(()));
    }
}

#[test]
fn twilio_vouches_for_json_only_by_its_hash() {
    let signed = "$URL?bodySHA256=44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a";
    let twilio = |body| template("twilio").with(JSON, body);
    let hashed =
        |body| Sent { url: signed.replace("$URL", URL), ..twilio(body).over(signed).send() };
    assert_eq!(hashed("{}").verdict(), Ok(()));
    check_refused(&hashed("[]"), "does not match `bodySHA256`");
    check_refused(&twilio("{}").over("$URL").send(), "has no `bodySHA256`");
}

#[test]
fn keys_are_read_as_people_paste_them() {
    let pasted = |provider, paste: fn(&str) -> String| {
        let sent = template(provider).send();
        Sent { secrets: vec![paste(&sent.secrets[0])], ..sent }
    };
    let pem = |key: &str| {
        let (first, rest) = key.split_at(64);
        format!("-----BEGIN PUBLIC KEY-----\r\n{first}\r\n{rest}\r\n-----END PUBLIC KEY-----\r\n")
    };
    assert_eq!(pasted("sendgrid", pem).verdict(), Ok(()));
    assert_eq!(pasted("discord", |key| key.to_uppercase() + "\n").verdict(), Ok(()));
    assert_eq!(pasted("svix", |key| key[6..].replace('=', "")).verdict(), Ok(()));
    assert_eq!(pasted("standard-webhooks", |key| format!("v1,{key}")).verdict(), Ok(()));
    let polar = template("standard-webhooks").by(Signer::Sha256).send_under("whsec_b3du");
    assert_eq!(polar.verdict(), Ok(()));
    assert_eq!(template("svix").by(Signer::Sha256).send_under("plain text").verdict(), Ok(()));
    for provider in ["sendgrid", "discord", "svix"] {
        check_refused(&pasted(provider, |_| "whsec_".into()), "the secret is unusable");
    }
}

#[test]
fn hmac_is_checked_as_it_is_set_up() {
    let hashes = [
        (Signer::Sha1, Hash::Sha1),
        (Signer::Sha256, Hash::Sha256),
        (Signer::Sha512, Hash::Sha512),
    ];
    let encodings = [("X-Sig: s=$HEX", Encoding::Hex), ("X-Sig: s=$B64", Encoding::Base64)];
    let all = || hashes.into_iter().flat_map(|hash| encodings.map(|encoding| (hash, encoding)));
    for (sender, ((signer, _), (line, _))) in all().enumerate() {
        let mut sent = Template::new("hmac", line, "{}").by(signer).send();
        for (receiver, ((_, hash), (_, encoding))) in all().enumerate() {
            let hmac =
                Hmac { header: "x-sig".into(), algorithm: hash, encoding, prefix: "s=".into() };
            let mut verdict = |secret: &str| {
                sent.secrets = vec![secret.into()];
                let (delivery, endpoint) = sent.parts();
                hmac.verify(&delivery, &endpoint).map(drop)
            };
            assert_eq!(verdict("right").is_ok(), sender == receiver);
            assert!(verdict("wrong").is_err());
            assert_eq!(verdict(""), Err(SignatureError::EmptySecret));
        }
    }
}

#[test]
fn damaged_headers_cause_no_panic_and_are_not_quoted() {
    let mut refused = 0;
    for seed in 0..3000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut sent = rng.choice(SAMPLES).unwrap().template.send();
        let index = rng.usize(..sent.headers.len());
        let value = sent.headers.values_mut().nth(index).unwrap();
        let mut bytes = value.as_bytes().to_vec();
        let noise = rng.choice([&b"~"[..], b",~", b"=~", b";~", b" ~", b"\xff"]).unwrap();
        let start = rng.usize(..bytes.len());
        bytes.splice(start..rng.usize(start..=bytes.len()), noise.iter().copied());
        *value = HeaderValue::from_bytes(&bytes).unwrap();
        if let Err(refusal) = sent.verdict() {
            assert!(!refusal.to_string().contains('~'), "seed {seed}: {refusal}");
            refused += 1;
        }
    }
    assert!(refused > 1000);
}

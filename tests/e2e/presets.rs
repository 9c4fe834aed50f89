//! Deliveries that providers sign: their checks, handshakes, lists and answers.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use data_encoding::{BASE64, HEXLOWER};
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use ring::{digest, hmac};
use serde_json::{Value, json};
use tripline_engine::{Engine, HookRequest, Ports, Settings};
use tripline_memory::{MemoryBlobs, MemorySecrets, MemoryStore};
use tripline_ports::{Blobs, Error, Outgoing, Queue, SystemClock, SystemEntropy};

use crate::rig::{Rig, Submit, assert_has, column};

cases! {
    both: [
        a_forged_stale_or_altered_delivery_starts_nothing_and_is_logged,
        either_secret_is_valid_during_a_rotation,
        handshakes_are_answered_during_a_pause,
        twilio_signs_the_public_address_and_gets_twiml,
        a_list_is_split_and_each_item_has_its_own_id_and_type,
        a_triggers_own_items_and_id_replace_the_providers,
        graphs_secret_is_not_kept_with_its_events,
    ],
}

const SECRET: &str = "made-up secret";
const JSON: &str = "application/json";

fn sign(hash: hmac::Algorithm, secret: &str, text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hash, secret.as_bytes()), text.as_bytes()).as_ref().to_vec()
}

fn hex(secret: &str, text: &str) -> String {
    HEXLOWER.encode(&sign(hmac::HMAC_SHA256, secret, text))
}

/// Publishes a trigger for each provider, named after it. `more` is added to each `webhook`.
async fn publish(rig: &Rig, providers: &[&str], more: &str) {
    let trigger = |name| format!("{name}: {{webhook: {{provider: {name}, secret: $NAME{more}}}}}");
    publish_triggers(rig, &providers.iter().map(trigger).collect::<Vec<_>>().join(", ")).await;
}

async fn publish_triggers(rig: &Rig, triggers: &str) {
    rig.set_secret(SECRET).await;
    let steps = "steps: [{name: send, http: {url: $RECEIVER/out}}]";
    rig.publish(&format!("triggers: {{{triggers}}}\n{steps}")).await;
}

fn post(rig: &Rig, trigger: &str, body: &Value) -> RequestBuilder {
    rig.hook(trigger).header("Content-Type", JSON).body(body.to_string())
}

fn address(rig: &Rig, trigger: &str) -> String {
    format!("{}/hooks/{}/{trigger}", rig.url(), rig.name)
}

fn hubspot(rig: &Rig, body: &Value) -> RequestBuilder {
    let time = rig.now().as_millisecond();
    let text = format!("POST{}{body}{time}", address(rig, "hubspot"));
    post(rig, "hubspot", body)
        .header("X-HubSpot-Request-Timestamp", time)
        .header("X-HubSpot-Signature-v3", BASE64.encode(&sign(hmac::HMAC_SHA256, SECRET, &text)))
}

async fn a_forged_stale_or_altered_delivery_starts_nothing_and_is_logged(rig: &Rig) {
    publish(rig, &["stripe"], "").await;
    let event = |id| json!({"id": id, "type": "invoice.paid"});
    let send = |id, secret, age: i64| {
        let time = rig.now().as_second() - age;
        let signature = hex(secret, &format!("{time}.{}", event(id)));
        post(rig, "stripe", &event(id))
            .header("Stripe-Signature", format!("t={time},v1={signature}"))
    };
    for (request, reason) in [
        (post(rig, "stripe", &event("unsigned")), "Stripe-Signature header is missing"),
        (send("forged", "a guess", 0), "does not match"),
        (send("genuine", SECRET, 0).body(event("altered").to_string()), "does not match"),
        (send("stale", SECRET, 400), "is stale"),
    ] {
        request.submit().await.problem(401, reason);
        rig.logged("stripe", reason).await;
    }
    for age in [200, 0] {
        assert_eq!(send("genuine", SECRET, age).submit().await.ok(), json!({"status": "accepted"}));
    }
    rig.list_becomes("/events?workflow=$W", json!([{"source_id": "genuine", "duplicates": 1}]))
        .await;
    rig.runs_are("succeeded", 1).await;

    publish(rig, &["stripe"], ", tolerance: 10m").await;
    send("late", SECRET, 400).submit().await.ok();
    send("later", SECRET, 700).submit().await.problem(401, "the limit is 600 s");
}

async fn either_secret_is_valid_during_a_rotation(rig: &Rig) {
    let trigger = "in: {webhook: {provider: hmac, secret: [$NAME, $NAME_old], \
        hmac: {header: X-Sig, algorithm: sha512, encoding: base64, prefix: 'v1 '}}}";
    rig.put("/secrets/$NAME_old", json!({"value": "old"})).await.ok();
    publish_triggers(rig, trigger).await;
    let send = async |secret| {
        let signature = BASE64.encode(&sign(hmac::HMAC_SHA512, secret, "{}"));
        post(rig, "in", &json!({})).header("X-Sig", format!("v1 {signature}")).submit().await.status
    };
    assert_eq!([send(SECRET).await, send("old").await, send("other").await], [200, 200, 401]);
    rig.publish(&format!(
        "triggers: {{{}}}\nsteps: [{{name: note, log: done}}]",
        trigger.replace(", $NAME_old", "")
    ))
    .await;
    assert_eq!([send(SECRET).await, send("old").await], [200, 401]);
    rig.runs_are("succeeded", 3).await;
}

async fn handshakes_are_answered_during_a_pause(rig: &Rig) {
    let providers = ["asana", "dropbox", "intercom", "meta", "microsoft-graph", "slack", "zoom"];
    publish(rig, &providers, "").await;
    rig.act("/workflows/$W/pause").await.ok();

    let signed = |provider, [time_header, header]: [&str; 2], body: &Value| {
        let time = rig.now().as_second();
        let signature = format!("v0={}", hex(SECRET, &format!("v0:{time}:{body}")));
        post(rig, provider, body).header(time_header, time).header(header, signature).submit()
    };
    let slack = |body| signed("slack", ["X-Slack-Request-Timestamp", "X-Slack-Signature"], &body);
    let answer = slack(json!({"type": "url_verification", "challenge": "c"})).await;
    assert_eq!(answer.ok(), json!({"challenge": "c"}));
    let zoom = json!({"event": "endpoint.url_validation", "payload": {"plainToken": "p"}});
    post(rig, "zoom", &zoom).submit().await.problem(401, "is missing");
    let answer = signed("zoom", ["x-zm-request-timestamp", "x-zm-signature"], &zoom).await;
    assert_eq!(answer.ok(), json!({"plainToken": "p", "encryptedToken": hex(SECRET, "p")}));

    let get = |trigger| rig.bare(Method::GET, &format!("/hooks/$W/{trigger}"));
    let meta = |token| get("meta").query(&[("hub.mode", "subscribe"), ("hub.verify_token", token)]);
    let token = digest::digest(&digest::SHA256, format!("tripline:{SECRET}").as_bytes());
    let (token, markup) = (HEXLOWER.encode(token.as_ref()), "<html><b>a & é</b>");
    for (request, parameter) in [
        (get("dropbox"), "challenge"),
        (meta(token.as_str()), "hub.challenge"),
        (rig.hook("microsoft-graph"), "validationToken"),
    ] {
        let reply = request.query(&[(parameter, markup)]).submit().await;
        assert_eq!((reply.status, reply.text.as_str()), (200, markup));
        assert_eq!(reply.headers["content-type"], "text/plain; charset=utf-8");
        assert_eq!(reply.headers["x-content-type-options"], "nosniff");
    }
    meta("wrong").query(&[("hub.challenge", "c")]).submit().await.problem(401, "verify token");
    rig.logged("meta", "verify token").await;
    for trigger in ["dropbox", "slack?challenge=c", "unknown?challenge=c"] {
        get(trigger).submit().await.problem(405, "POST");
    }
    rig.bare(Method::HEAD, "/hooks/$W/intercom").submit().await.ok();

    let reply = rig.hook("asana").header("X-Hook-Secret", "offered").submit().await;
    assert_eq!((reply.status, reply.headers["x-hook-secret"].as_bytes()), (200, &b"offered"[..]));
    let forged = post(rig, "asana", &json!({})).header("X-Hook-Signature", hex("offered", "{}"));
    forged.submit().await.problem(401, "does not match");

    slack(json!({"type": "event_callback", "event_id": "Ev1"})).await.ok();
    rig.list_becomes("/events?workflow=$W", json!([{"source_id": "Ev1", "outcome": "paused"}]))
        .await;
}

async fn twilio_signs_the_public_address_and_gets_twiml(rig: &Rig) {
    publish(rig, &["twilio"], "").await;
    let send = |address: &str| {
        let signature = sign(
            hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
            SECRET,
            &format!("{address}?line=2Bodyhi éTo+1"),
        );
        let request =
            rig.hook("twilio").query(&[("line", 2)]).form(&[("To", "+1"), ("Body", "hi é")]);
        request.header("X-Twilio-Signature", BASE64.encode(&signature))
    };
    let elsewhere = rig.expand("https://proxy.example/hooks/$W/twilio");
    let forwarded = send(&elsewhere)
        .header("X-Forwarded-Host", "proxy.example")
        .header("X-Forwarded-Proto", "https");
    forwarded.submit().await.problem(401, &address(rig, "twilio"));

    let reply = send(&address(rig, "twilio")).submit().await;
    assert_eq!((reply.status, reply.text.as_str()), (200, "<Response/>"));
    assert_eq!(reply.headers["content-type"], "text/xml");
    assert_eq!(rig.receiver.bodies("out", 1).await, json!([{"To": "+1", "Body": "hi é"}]));
}

async fn a_list_is_split_and_each_item_has_its_own_id_and_type(rig: &Rig) {
    publish(rig, &["hubspot"], ", types: [deal.creation]").await;
    let item = |id, kind| json!({"eventId": id, "objectId": 7, "subscriptionType": kind});
    let (first, unwanted, later) =
        (item(1, "deal.creation"), item(2, "deal.deletion"), item(3, "deal.creation"));
    hubspot(rig, &json!([first, unwanted])).submit().await.ok();
    rig.runs_are("succeeded", 1).await;
    // A retry may put an item in another place, among others.
    hubspot(rig, &json!([later, first])).submit().await.ok();
    hubspot(rig, &json!([])).submit().await.ok();

    let started = json!([{"source_id": "3/7"}, {"source_id": "1/7", "duplicates": 1}]);
    rig.list_becomes("/events?workflow=$W&outcome=started", started).await;
    let filtered = rig.list_becomes("/events?workflow=$W&outcome=filtered", json!([{}])).await;
    assert_eq!(column(&filtered, "/source_id"), json!(["2/7"]));
    assert_eq!(rig.receiver.bodies("out", 2).await, json!([first, later]));

    // A body that holds no list is one event.
    let single = item(4, "deal.creation");
    hubspot(rig, &single).submit().await.ok();
    assert_eq!(rig.receiver.bodies("out", 3).await[2], single);
}

async fn a_triggers_own_items_and_id_replace_the_providers(rig: &Rig) {
    let trigger = "hubspot: {webhook: {provider: hubspot, secret: $NAME}, items: '$[1:]', id: event.objectId}";
    publish_triggers(rig, trigger).await;
    let items =
        [(1, 6), (2, 7), (3, 7)].map(|(id, object)| json!({"eventId": id, "objectId": object}));
    hubspot(rig, &json!(items)).submit().await.ok();
    rig.list_becomes("/events?workflow=$W", json!([{"source_id": "7", "duplicates": 1}])).await;
}

async fn graphs_secret_is_not_kept_with_its_events(rig: &Rig) {
    publish(rig, &["microsoft-graph"], "").await;
    let item = |resource, state| json!({"resource": resource, "clientState": state});
    let send = |items| post(rig, "microsoft-graph", &json!({"value": items})).submit();
    send(vec![item("a", "a guess")]).await.problem(401, "does not match");
    send(vec![item("b", "a guess"), item("c", SECRET)]).await.expect(202);
    rig.logged("microsoft-graph", "some of its items were left out").await;
    assert_eq!(rig.receiver.bodies("out", 1).await, json!([{"resource": "c"}]));
    let events = rig.list_becomes("/events?workflow=$W", json!([{"outcome": "started"}])).await;
    let record = rig.event_becomes(&events[0], json!({"outcome": "started"})).await;
    assert_has(&record, json!({"payload": {"resource": "c"}}));
    assert!(!record.to_string().contains(SECRET));
}

/// The messages of each call.
#[derive(Default)]
struct RecordingQueue(Mutex<Vec<Vec<Outgoing>>>);

#[async_trait]
impl Queue for RecordingQueue {
    async fn send(&self, messages: Vec<Outgoing>) -> Result<(), Error> {
        self.0.lock().push(messages);
        Ok(())
    }
}

/// How many messages each queue call had, for one delivery of `count` items.
async fn queue_calls(trigger_keys: &str, count: usize) -> Vec<usize> {
    let (queue, blobs) = (Arc::new(RecordingQueue::default()), Arc::new(MemoryBlobs::default()));
    let ports = Ports {
        store: Arc::new(MemoryStore::default()),
        queue: queue.clone(),
        blobs: blobs.clone(),
        secrets: Arc::new(MemorySecrets::default()),
        clock: Arc::new(SystemClock),
        entropy: Arc::new(SystemEntropy),
        connectors: Default::default(),
        bus: None,
        background: None,
    };
    let (public_url, owner_key) = ("https://tripline.test".into(), Some("key".into()));
    let engine = Engine::new(
        ports,
        Settings {
            public_url,
            owner_key,
            catalogue: tripline_connectors::catalogue(),
            sole_process: true,
        },
    );
    let file = format!(
        "name: w\nsteps: [{{name: note, log: done}}]\n\
         triggers: {{in: {{webhook: {{provider: microsoft-graph, secret: S}}{trigger_keys}}}}}"
    );
    engine.admin.configuration.set_secret("S", SECRET).await.unwrap();
    let owner = engine.admin.access.authenticate("key").await.unwrap();
    engine.admin.workflows.publish(&owner, "w", Some(&file), &Default::default()).await.unwrap();
    queue.0.lock().clear();

    let item = |n| json!({"clientState": SECRET, "subscriptionId": "s", "id": n, "resource": format!("#{n}#")});
    let body = json!({"value": (0..count).map(item).collect::<Vec<_>>()}).to_string().into();
    let (method, headers) = (&Method::POST, &HeaderMap::new());
    let request = HookRequest { workflow: "w", trigger: "in", method, headers, query: "", body };
    assert_eq!(engine.runtime.webhooks.receive(request).await.unwrap().status, 202);

    let calls = std::mem::take(&mut *queue.0.lock());
    let mut queued: String = calls.iter().flatten().map(|message| message.body.as_str()).collect();
    for name in blobs.names() {
        queued += str::from_utf8(&blobs.get(&name).await.unwrap().unwrap()).unwrap();
    }
    let resources: HashSet<usize> = queued.split('#').filter_map(|it| it.parse().ok()).collect();
    assert_eq!(resources, (0..count).collect());
    calls.iter().map(Vec::len).collect()
}

#[tokio::test]
async fn queue_calls_do_not_grow_with_a_deliverys_items() {
    for count in [100, 10_000] {
        assert_eq!(queue_calls("", count).await, [1]);
        // Items with keys keep their order in a fixed number of groups.
        let keyed = queue_calls(", overlap: {policy: queue, key: event.id}", count).await;
        assert!(matches!(keyed[..], [1..=64]), "{keyed:?}");
    }
}

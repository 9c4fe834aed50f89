//! A hook's signing secret, in a secret store that is slow to show what was written.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use hmac::{Hmac, Mac};
use reqwest::Method;
use reqwest::header::HeaderMap;
use tripline_engine::wire::CheckStatus;
use tripline_engine::{Actor, Engine, HookRequest, Ports, Settings};
use tripline_memory::{MemoryBlobs, MemorySecrets, MemoryStore};
use tripline_outbound::Guard;
use tripline_ports::{Error, Outgoing, Queue, Secrets, SystemClock, SystemEntropy};
use tripline_test_mocks::GitHub;

use crate::rig::text;

/// While it lags, it shows no subscription's secret. As a queue it drops every message.
#[derive(Default)]
struct Lagging {
    secrets: MemorySecrets,
    has_caught_up: AtomicBool,
}

#[async_trait]
impl Secrets for Lagging {
    async fn get(&self, name: &str) -> Result<Option<String>, Error> {
        let is_late =
            name.starts_with("-subscription-") && !self.has_caught_up.load(Ordering::Relaxed);
        Ok(self.secrets.get(name).await?.filter(|_| !is_late))
    }

    async fn put(&self, name: &str, value: &str) -> Result<(), Error> {
        self.secrets.put(name, value).await
    }

    async fn delete(&self, name: &str) -> Result<(), Error> {
        self.secrets.delete(name).await
    }
}

#[async_trait]
impl Queue for Lagging {
    async fn send(&self, _: Vec<Outgoing>) -> Result<(), Error> {
        Ok(())
    }
}

/// The status of the answer to a push that is signed with `secret`.
async fn push(engine: &Engine, url: &str, secret: &str) -> Result<u16, tripline_engine::Error> {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update("{}");
    let signature = data_encoding::HEXLOWER.encode(&mac.finalize().into_bytes());
    let mut headers = HeaderMap::new();
    headers.insert("content-type", "application/json".parse().unwrap());
    headers.insert("x-github-event", "push".parse().unwrap());
    headers.insert("x-hub-signature-256", format!("sha256={signature}").parse().unwrap());
    let trigger = url.rsplit('/').next().unwrap();
    let (method, headers, body) = (&Method::POST, &headers, "{}".into());
    let request = HookRequest { workflow: "_code", trigger, method, headers, query: "", body };
    Ok(engine.runtime.webhooks.receive(request).await?.status)
}

#[tokio::test]
async fn a_secret_that_is_late_is_never_taken_for_an_empty_one() {
    let (store, blobs) = (Arc::new(MemoryStore::default()), Arc::new(MemoryBlobs::default()));
    let (lagging, github) = (Arc::new(Lagging::default()), GitHub::start().await);
    // Each process has caches of its own.
    let process = || {
        let guard = Guard::allowing(&["127.0.0.1".into()]).unwrap();
        let ports = Ports {
            store: store.clone(),
            queue: lagging.clone(),
            blobs: blobs.clone(),
            secrets: lagging.clone(),
            clock: Arc::new(SystemClock),
            entropy: Arc::new(SystemEntropy),
            connectors: tripline_connectors::connectors(guard),
            bus: None,
            background: None,
        };
        let public_url = "https://tripline.test".into();
        Engine::new(
            ports,
            Settings {
                public_url,
                owner_key: None,
                catalogue: tripline_connectors::catalogue(),
                sole_process: true,
            },
        )
    };
    let mut fields = github.token_fields();
    fields.insert("app".into(), "github".into());
    process().admin.connection_admin.set("code", fields).await.unwrap();
    let file = "{name: w, steps: [{name: note, log: x}], \
        triggers: {in: {app: {connection: code, event: push, filter: {repository: a/b}}}}}";
    process()
        .admin
        .workflows
        .publish(&Actor::host_owner(), "w", Some(file), &Default::default())
        .await
        .unwrap();
    let config = github.hooks()[0]["config"].take();
    let (url, secret) = (text(&config["url"]), text(&config["secret"]));
    assert_eq!(secret.len(), 64);

    for signed_with in [secret, ""] {
        let answer = push(&process(), url, signed_with).await;
        assert!(matches!(answer, Err(tripline_engine::Error::Port(_))), "{answer:?}");
    }
    assert!(matches!(
        process().admin.triggers.check_now("w", "in").await.unwrap().status,
        CheckStatus::Failed
    ));
    assert_eq!(github.hooks()[0]["config"], config);
    lagging.has_caught_up.store(true, Ordering::Relaxed);
    assert_eq!(push(&process(), url, secret).await.unwrap(), 202);

    // One that stays missing is replaced.
    lagging.has_caught_up.store(false, Ordering::Relaxed);
    assert!(matches!(
        process().admin.triggers.check_now("w", "in").await.unwrap().status,
        CheckStatus::Ok
    ));
    lagging.has_caught_up.store(true, Ordering::Relaxed);
    let replaced = github.hooks()[0]["config"]["secret"].take();
    assert_ne!(replaced, secret);
    assert_eq!(push(&process(), url, text(&replaced)).await.unwrap(), 202);
}

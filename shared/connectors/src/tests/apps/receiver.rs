//! Takes deliveries as ingest does: verifies them, and selects what the subscription wants.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::State;
use axum::routing::post;
use http::{HeaderMap, Method, StatusCode};
use serde_json::Value;
use tokio::net::TcpListener;
use tripline_ports::Subscription;
use tripline_webhooks::{Content, Delivery, DeliveryKind, Endpoint, decode};
use tripline_workflow::catalogue::Wanted;

#[derive(Clone, Default)]
pub struct Receiver(Arc<Mutex<Inner>>);

#[derive(Default)]
struct Inner {
    subscription: Subscription,
    failing_with: Option<StatusCode>,
    events: Vec<Value>,
}

impl Receiver {
    /// Points the subscription at a new receiver, and subscribes.
    pub async fn subscribe(subscription: &mut Subscription) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        subscription.url = format!("http://{}/hook", listener.local_addr().unwrap());
        let receiver = Self::default();
        receiver.follow(subscription);
        let router = axum::Router::new().route("/hook", post(receive)).with_state(receiver.clone());
        tokio::spawn(async { axum::serve(listener, router).await });
        super::subscribe(subscription).await.unwrap();
        receiver.follow(subscription);
        receiver
    }

    pub fn follow(&self, subscription: &Subscription) {
        self.0.lock().unwrap().subscription = subscription.clone();
    }

    pub fn fail_with(&self, status: Option<StatusCode>) {
        self.0.lock().unwrap().failing_with = status;
    }

    /// The events since the last call.
    pub fn take(&self) -> Vec<Value> {
        std::mem::take(&mut self.0.lock().unwrap().events)
    }
}

async fn receive(
    State(receiver): State<Receiver>,
    headers: HeaderMap,
    raw: Bytes,
) -> (StatusCode, String) {
    let Inner { subscription, failing_with, events } = &mut *receiver.0.lock().unwrap();
    if let Some(status) = failing_with {
        return (*status, String::new());
    }
    let Subscription { connection, event, filter, url, secret, remote, now, .. } = subscription;
    let catalogue = crate::catalogue();
    let app = catalogue.push(&connection.as_ref().unwrap().app).unwrap();
    let delivery = Delivery { method: &Method::POST, headers: &headers, query: "", raw: &raw };
    let endpoint =
        Endpoint { url, secrets: std::slice::from_ref(secret), now: *now, tolerance: None };
    let Ok(verified) = app.preset().verify(&delivery, &endpoint) else {
        return (StatusCode::UNAUTHORIZED, String::new());
    };
    match verified.read(decode(&headers, raw.clone()).unwrap()).unwrap() {
        DeliveryKind::Handshake(reply) => {
            let Content::Json(json) = reply.content else { panic!("not JSON") };
            (StatusCode::OK, json.to_string())
        }
        DeliveryKind::Event { body, types, .. } => {
            let wanted = Wanted { event, filter, remote: remote.as_ref().unwrap() };
            let selected = app.select(&wanted, &types, &body.json);
            events.extend(selected.map(|json| serde_json::from_str::<Value>(json).unwrap()));
            (StatusCode::OK, String::new())
        }
    }
}

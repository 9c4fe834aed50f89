//! The sources and the connection, against loopback servers of the test's own.

mod connection;
mod feed;
mod fuzz;
mod source;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, Method, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tripline_outbound::{Client, Guard};
use tripline_ports::{Ask, Contents, Failure, Listing, Source};

use crate::http::HttpSource;

#[derive(Clone)]
struct Seen {
    method: Method,
    /// The path and query.
    target: String,
    headers: HeaderMap,
    body: String,
}

impl Seen {
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

struct Server {
    url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Server {
    async fn start<R: IntoResponse>(answer: impl Fn(&Seen) -> R + Send + Sync + 'static) -> Self {
        let (answer, seen) = (Arc::new(answer), Arc::new(Mutex::new(Vec::new())));
        let log = Arc::clone(&seen);
        let app = Router::new().fallback(move |method, uri: Uri, headers, body| {
            let request = Seen { method, target: uri.to_string(), headers, body };
            log.lock().push(request.clone());
            std::future::ready(answer(&request).into_response())
        });
        let (listener, url) = listen().await;
        tokio::spawn(axum::serve(listener, app).into_future());
        Self { url, seen }
    }

    async fn always(status: u16, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Self {
        let (parts, body) = (reply(status, headers, "").into_parts().0, body.into());
        Self::start(move |_| (parts.clone(), body.clone())).await
    }

    fn seen(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }

    fn targets(&self) -> Vec<String> {
        self.seen().into_iter().map(|seen| seen.target).collect()
    }
}

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

fn reply(status: u16, headers: &[(&str, &str)], body: &str) -> Response {
    let builder = Response::builder().status(status);
    let builder =
        headers.iter().fold(builder, |builder, (name, value)| builder.header(*name, *value));
    builder.body(body.to_owned().into()).unwrap()
}

fn client() -> Client {
    Client::new(Guard::development())
}

fn ask(url: &str) -> Ask {
    Ask {
        input: json!({"method": "GET", "url": url, "headers": [], "confidential": false}),
        connection: None,
        since: None,
        now: "2027-01-01T00:00:00Z".parse().unwrap(),
        is_baseline: false,
        remember: Duration::from_secs(30 * 86_400),
        resume: None,
        memo: None,
        in_full: false,
        timeout: Duration::from_secs(30),
    }
}

async fn read(ask: &Ask) -> Result<Listing, Failure> {
    HttpSource(client()).read(ask).await
}

fn body(listing: Listing) -> String {
    let Contents::Response { body, .. } = listing.contents else { panic!("{listing:?}") };
    body
}

fn resuming(ask: &Ask, resume: Value) -> Ask {
    Ask { resume: Some(resume), ..ask.clone() }
}

#[track_caller]
fn assert_says(failure: &Failure, words: &str) {
    assert!(failure.message.contains(words), "{failure}");
    assert!(!failure.message.contains("hush"), "{failure}");
}

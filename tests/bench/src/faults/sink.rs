//! A receiver and source that can hang, and that keeps only a count of what it has answered.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::HeaderName;
use axum::http::header::CONTENT_TYPE;
use axum::routing::any;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpSocket;
use tokio::sync::watch;
use tokio::task::JoinSet;

pub struct Sink {
    pub url: String,
    shared: Arc<Shared>,
    _server: JoinSet<std::io::Result<()>>,
}

#[derive(Default)]
struct Shared {
    is_hanging: watch::Sender<bool>,
    places: Mutex<HashMap<String, Place>>,
}

#[derive(Default)]
struct Place {
    /// What it answers, if not `[]`.
    body: Option<Bytes>,
    begun: usize,
    /// The `n` of each call that has been answered.
    answered: HashSet<u64>,
}

#[derive(Deserialize)]
struct Asked {
    n: Option<u64>,
    #[serde(default)]
    delay_ms: u64,
}

impl Sink {
    pub async fn start() -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let (url, shared) = (format!("http://{}", socket.local_addr()?), Arc::<Shared>::default());
        let routes = Router::new().route("/{place}", any(answer)).with_state(shared.clone());
        let mut server = JoinSet::new();
        server.spawn(axum::serve(socket.listen(1024)?, routes).into_future());
        Ok(Self { url, shared, _server: server })
    }

    /// A step that calls `place` with its event's `n`, and is answered after `delay_ms`.
    pub fn step(&self, place: &str, delay_ms: u64) -> Value {
        let url = format!("{}/{place}?delay_ms={delay_ms}&n={{{{ event.n }}}}", self.url);
        json!({"name": place, "http": url})
    }

    pub fn serve(&self, place: &str, body: impl Into<Bytes>) {
        self.shared.places.lock().entry(place.to_owned()).or_default().body = Some(body.into());
    }

    pub fn hang(&self, is_hanging: bool) {
        self.shared.is_hanging.send_replace(is_hanging);
    }

    pub fn begun(&self, place: &str) -> usize {
        self.shared.places.lock().get(place).map_or(0, |place| place.begun)
    }

    pub fn answered(&self, place: &str) -> usize {
        self.shared.places.lock().get(place).map_or(0, |place| place.answered.len())
    }
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    Path(name): Path<String>,
    Query(Asked { n, delay_ms }): Query<Asked>,
    _body: Bytes,
) -> ([(HeaderName, &'static str); 1], Bytes) {
    shared.places.lock().entry(name.clone()).or_default().begun += 1;
    let _ = shared.is_hanging.subscribe().wait_for(|is_hanging| !is_hanging).await.is_ok();
    tokio::time::sleep(Duration::from_millis(delay_ms)).await;
    let mut places = shared.places.lock();
    let place = places.entry(name).or_default();
    place.answered.insert(n.unwrap_or(place.answered.len() as u64));
    ([(CONTENT_TYPE, "application/json")], place.body.clone().unwrap_or("[]".into()))
}

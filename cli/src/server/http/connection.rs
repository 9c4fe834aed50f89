//! Answers the requests of one connection, if there is a place for them.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{CONNECTION, EXPECT};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::{Notify, Semaphore, SemaphorePermit, watch};
use tokio::time::timeout;
use tower::ServiceExt;
use tripline_web::Problem;

use super::peer::{Awaiting, Peer, Watched};

/// The most connections that are kept free of requests in progress.
const SPARE: usize = 32;
/// Enough for a burst of quick requests to take turns. A waiting one uses a spare connection.
const WAIT_FOR_PLACE: Duration = Duration::from_millis(100);
/// How long the body of a request that has no place is read, so that its sender sees the answer.
const WAIT_FOR_BODY: Duration = Duration::from_secs(1);
/// Also the limit on a request's headers.
const BUFFER_BYTES: usize = 64 * 1024;

/// What all connections share.
pub(super) struct Service {
    routes: Router,
    /// One for each request that may be in progress.
    places: Semaphore,
    crowded_from: usize,
    stopping: watch::Receiver<bool>,
    /// How many connections are open.
    pub open: AtomicUsize,
    pub place_wanted: Notify,
}

impl Service {
    pub fn new(routes: Router, connections: usize, stopping: watch::Receiver<bool>) -> Self {
        let places = connections - SPARE.min(connections / 4);
        Self {
            // This builds the routes once, and not for each request.
            routes: routes.with_state(()),
            places: Semaphore::new(places),
            crowded_from: places,
            stopping,
            open: AtomicUsize::new(0),
            place_wanted: Notify::new(),
        }
    }

    pub async fn serve(self: Arc<Self>, stream: TcpStream, peer: Arc<Peer>) {
        // This fails only on a connection that has already closed.
        let _ = stream.set_nodelay(true);
        let (socket, mut stopping) = (Watched(stream, peer.clone()), self.stopping.clone());
        let answer = service_fn(move |request| self.clone().answer(request, peer.clone()));
        // Some senders close their half once they have sent a request, and still await its answer.
        let connection = http1::Builder::new()
            .half_close(true)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(socket), answer);
        let mut connection = pin!(connection);
        // An error here is the client's, and there is nobody left to tell.
        tokio::select! {
            _ = &mut connection => return,
            _ = stopping.changed() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        peer: Arc<Peer>,
    ) -> Result<Response, Infallible> {
        peer.wait_for(None);
        let request = request.map(|body| Body::new(Watched(body, peer.clone())));
        let is_probe = request.uri().path() == "/healthz";
        let place = if is_probe { None } else { self.place().await };
        let mut response = if is_probe || place.is_some() {
            self.routes.clone().oneshot(request).await?
        } else {
            refuse(request).await
        };
        // Closing an idle connection can cross its next request, so a full server keeps none.
        if self.open.load(Relaxed) > self.crowded_from {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        peer.wait_for(Some(Awaiting::Request));
        Ok(response)
    }

    async fn place(&self) -> Option<SemaphorePermit<'_>> {
        if let Ok(place) = self.places.try_acquire() {
            return Some(place);
        }
        self.place_wanted.notify_one();
        timeout(WAIT_FOR_PLACE, self.places.acquire()).await.ok()?.ok()
    }
}

async fn refuse(request: Request) -> Response {
    // A sender that waits for `100 Continue` sends nothing unless the body is read.
    if !request.headers().contains_key(EXPECT) {
        let _ = timeout(WAIT_FOR_BODY, request.into_body().into_data_stream().count()).await;
    }
    let detail = "the server has too many requests in hand; try again";
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail).into_response()
}

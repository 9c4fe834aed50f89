//! A server with few connections, and clients of the test's own on loopback.

use axum::body::Bytes;
use axum::routing::{get, post};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Semaphore, mpsc};

use super::*;

const HEALTH: &str = "GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n";
const WORK: &str = "POST /work HTTP/1.1\r\nhost: a\r\ncontent-length: 2\r\n\r\nhi";
const SLOW: &str = "GET /slow HTTP/1.1\r\nhost: a\r\n\r\n";
const HALF_HEADERS: &str = "GET /healthz HTTP/1.1\r\nho";
const HALF_BODY: &str = "POST /work HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\nhalf";
const NEVER: Duration = Duration::from_secs(3600);
/// Six requests may be in progress.
const PATIENT: Limits = Limits { connections: 8, stalled: NEVER, idle: NEVER };

struct Server {
    address: SocketAddr,
    /// `/slow` reports that it has begun, and answers once `gate` is closed.
    begun: mpsc::UnboundedReceiver<()>,
    gate: Arc<Semaphore>,
    _stop: watch::Sender<bool>,
}

impl Server {
    fn start(limits: Limits) -> Self {
        let ((begin, begun), gate) = (mpsc::unbounded_channel(), Arc::new(Semaphore::new(0)));
        let shut = gate.clone();
        let slow = async move || {
            begin.send(()).unwrap();
            shut.acquire().await.unwrap_err();
        };
        let routes = Router::new()
            .route("/healthz", get(async || ()))
            .route("/work", post(async |_: Bytes| ()))
            .route("/slow", get(slow));
        let listener = listen(([127, 0, 0, 1], 0).into()).unwrap();
        let (address, (_stop, stopping)) = (listener.local_addr().unwrap(), watch::channel(false));
        tokio::spawn(serve(listener, routes, limits, stopping));
        Self { address, begun, gate, _stop }
    }

    async fn send(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        stream
    }

    async fn ask(&self, text: &str) -> String {
        heard(&mut self.send(text).await).await
    }
}

/// What the server says next, which is nothing if it closes the connection.
async fn heard(stream: &mut TcpStream) -> String {
    let mut bytes = [0; 1024];
    let read = tokio::time::timeout(Duration::from_secs(60), stream.read(&mut bytes)).await;
    String::from_utf8_lossy(&bytes[..read.unwrap().unwrap_or(0)]).into_owned()
}

#[tokio::test]
async fn a_full_server_closes_the_longest_idle_to_make_room() {
    for text in ["", HALF_HEADERS, HALF_BODY] {
        let (server, mut quiet) = (Server::start(PATIENT), Vec::new());
        for _ in 0..20 {
            quiet.push(server.send(text).await);
        }
        assert!(server.ask(HEALTH).await.contains("200 OK"), "{text}");
        assert_eq!(heard(&mut quiet[0]).await, "", "{text}");
    }
}

#[tokio::test]
async fn a_stalled_body_gives_its_place_to_another_request() {
    let (server, mut stalled) = (Server::start(PATIENT), Vec::new());
    for _ in 0..6 {
        stalled.push(server.send(HALF_BODY).await);
    }
    sleep(4 * LEAST_QUIET).await;
    assert!(server.ask(WORK).await.contains("200 OK"));
}

#[tokio::test]
async fn requests_in_progress_are_never_closed_and_leave_room_for_healthz() {
    let (mut server, mut slow) = (Server::start(PATIENT), Vec::new());
    for _ in 0..6 {
        slow.push(server.send(SLOW).await);
        server.begun.recv().await;
    }
    for _ in 0..5 {
        let refusal = server.ask(WORK).await;
        assert!(refusal.contains("503") && refusal.contains("retry-after"), "{refusal}");
        assert!(server.ask(HEALTH).await.contains("200 OK"));
    }
    server.gate.close();
    for stream in &mut slow {
        assert!(heard(stream).await.contains("200 OK"));
    }
    assert!(server.ask(WORK).await.contains("200 OK"));
}

#[tokio::test]
async fn only_a_client_that_keeps_the_server_waiting_runs_out_of_time() {
    let soon = Duration::from_millis(500);
    let server = Server::start(Limits { stalled: soon, ..PATIENT });
    let (mut slow, mut kept) = (server.send(SLOW).await, server.send(WORK).await);
    assert!(heard(&mut kept).await.contains("200 OK"));
    for text in ["", HALF_HEADERS, HALF_BODY] {
        assert_eq!(server.ask(text).await, "", "{text}");
    }
    kept.write_all(WORK.as_bytes()).await.unwrap();
    assert!(heard(&mut kept).await.contains("200 OK"));
    kept.write_all(HALF_HEADERS.as_bytes()).await.unwrap();
    assert_eq!(heard(&mut kept).await, "");
    server.gate.close();
    assert!(heard(&mut slow).await.contains("200 OK"));

    let server = Server::start(Limits { stalled: 4 * soon, idle: soon, ..PATIENT });
    let mut idle = server.send(WORK).await;
    assert!(heard(&mut idle).await.contains("200 OK"));
    assert_eq!(heard(&mut idle).await, "");
}

#[tokio::test]
async fn a_sender_that_closes_its_half_still_gets_its_answer() {
    let mut server = Server::start(PATIENT);
    let mut sender = server.send(SLOW).await;
    sender.shutdown().await.unwrap();
    server.begun.recv().await.unwrap();
    assert!(server.ask(HEALTH).await.starts_with("HTTP/1.1 200"));
    server.gate.close();
    assert!(heard(&mut sender).await.starts_with("HTTP/1.1 200"));
}

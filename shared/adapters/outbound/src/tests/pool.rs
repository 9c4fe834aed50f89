//! The bound on sockets and the counting of answers, against loopback servers of the test's own.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use async_trait::async_trait;
use http::Method;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tripline_ports::{Meter, metered};

use crate::{Client, Error, Guard, Request};

/// Keeps its connections alive, and answers while it is not `holding`.
struct Server {
    url: String,
    open: watch::Sender<usize>,
    holding: watch::Sender<bool>,
}

impl Server {
    async fn start(body_bytes: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let server = Self { url, open: watch::Sender::new(0), holding: watch::Sender::new(false) };
        let (open, holding) = (server.open.clone(), server.holding.subscribe());
        let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {body_bytes}\r\n\r\n");
        let answer = head + &"x".repeat(body_bytes);
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let (open, mut holding, answer) = (open.clone(), holding.clone(), answer.clone());
                open.send_modify(|open| *open += 1);
                tokio::spawn(async move {
                    while let Ok(1..) = stream.read(&mut [0; 4096]).await {
                        let _ = holding.wait_for(|holding| !holding).await.is_ok();
                        let _ = stream.write_all(answer.as_bytes()).await;
                    }
                    open.send_modify(|open| *open -= 1);
                });
            }
        });
        server
    }

    fn request(&self) -> Request {
        Request::new(Method::GET, &self.url).unwrap()
    }

    /// Makes `count` calls at once, and holds their answers back.
    fn hold_calls(&self, client: &Client, count: usize) -> JoinSet<bool> {
        self.holding.send_replace(true);
        let call = |_| {
            let (client, request) = (client.clone(), self.request());
            async move { client.send(request).await.is_ok() }
        };
        (0..count).map(call).collect()
    }

    async fn has_open(&self, count: usize) {
        let mut open = self.open.subscribe();
        let reached = open.wait_for(|open| *open == count);
        let reached = tokio::time::timeout(Duration::from_secs(20), reached).await.is_ok();
        assert!(reached, "{} are open, not {count}", *self.open.borrow());
    }
}

#[tokio::test]
async fn calls_past_a_hosts_share_wait_and_leave_sockets_for_other_hosts() {
    let (slow, healthy) = (Server::start(0).await, Server::start(0).await);
    let client = Client::new(Guard::development().with_sockets(8));
    let calls = slow.hold_calls(&client, 20);
    slow.has_open(6).await;
    client.send(healthy.request()).await.unwrap();

    let hasty = Request { timeout: Duration::from_millis(300), ..slow.request() };
    let error = client.send(hasty).await.unwrap_err();
    assert!(matches!(error, Error::Unreachable { .. }) && error.to_string().contains("in use"));
    slow.has_open(6).await;

    slow.holding.send_replace(false);
    assert_eq!(calls.join_all().await, [true; 20]);
}

#[tokio::test]
async fn idle_connections_are_closed_to_make_room_and_after_a_time() {
    let (first, second) = (Server::start(0).await, Server::start(0).await);
    let guard = Guard::development().with_sockets(8);
    let client = Client::new(guard.clone());
    for server in [&first, &second] {
        let calls = server.hold_calls(&client, 6);
        server.has_open(6).await;
        server.holding.send_replace(false);
        assert_eq!(calls.join_all().await, [true; 6]);
    }
    first.has_open(2).await;

    let port = second.request().url.port().unwrap();
    let socket = guard.connect("127.0.0.1", port).await.unwrap();
    first.has_open(1).await;
    drop(socket);

    guard.pool.expire_at(tokio::time::Instant::now() + crate::pool::IDLE_TIMEOUT);
    first.has_open(0).await;
    second.has_open(0).await;
}

/// Has room for so many bytes, and never for more.
struct Room(usize, AtomicUsize);

#[async_trait]
impl Meter for Room {
    async fn hold(&self, bytes: usize) {
        if self.1.fetch_add(bytes, SeqCst) + bytes > self.0 {
            std::future::pending().await
        }
    }
}

#[tokio::test]
async fn an_answer_is_read_only_as_far_as_there_is_room() {
    let (server, client) = (Server::start(1_000_000).await, Client::new(Guard::development()));
    let ample = Arc::new(Room(usize::MAX, 0.into()));
    let answer = metered(ample.clone(), client.send(server.request())).await.unwrap();
    assert!(answer.body.len() == 1_000_000 && ample.1.load(SeqCst) >= 1_000_000);

    let none = Arc::new(Room(0, 0.into()));
    let request = Request { timeout: Duration::from_secs(1), ..server.request() };
    let error = metered(none.clone(), client.send(request)).await.unwrap_err();
    assert!(matches!(error, Error::Timeout { .. }) && none.1.load(SeqCst) < 1_000_000);
}

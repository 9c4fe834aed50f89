//! The client, against loopback servers of the test's own.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::response::IntoResponse;
use http::{HeaderMap, Method, StatusCode, Uri};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::{Client, Error, Guard, Request, Response, redirect};

#[derive(Clone)]
struct Seen {
    peer: SocketAddr,
    method: Method,
    headers: HeaderMap,
    body: String,
}

/// Answers `/STATUS?LOCATION` with that redirect, `/hang` never, and the rest with ten digits.
struct Server {
    port: u16,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Server {
    async fn start() -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let record = Arc::clone(&seen);
        let handler = move |ConnectInfo(peer), method, uri: Uri, headers, body| async move {
            record.lock().unwrap().push(Seen { peer, method, headers, body });
            match (&uri.path()[1..], uri.query().unwrap_or_default()) {
                ("hang", _) => std::future::pending().await,
                (path, to) => match path.parse::<StatusCode>() {
                    Ok(status) => (status, [("location", to)]).into_response(),
                    Err(_) => "0123456789".into_response(),
                },
            }
        };
        let app =
            Router::new().fallback(handler).into_make_service_with_connect_info::<SocketAddr>();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(axum::serve(listener, app).into_future());
        Self { port, seen }
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/{path}", self.port)
    }

    fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

fn post(url: &str) -> Request {
    let mut request = Request { body: "order".into(), ..Request::new(Method::POST, url).unwrap() };
    for name in ["authorization", "x-custom", "content-type", "idempotency-key"] {
        request.headers.insert(name, "value".parse().unwrap());
    }
    request
}

async fn send(request: Request) -> Result<Response, Error> {
    Client::new(Guard::development()).send(request).await
}

#[tokio::test]
async fn the_guard_stops_every_spelling_of_loopback() {
    let (server, client) = (Server::start().await, Client::new(Guard::default()));
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        for scheme in ["http", "https"] {
            let url = format!("{scheme}://{host}:{}/", server.port);
            let error = client.send(post(&url)).await.unwrap_err();
            assert!(matches!(error, Error::Refused(_)) && !error.is_transient(), "{url}: {error}");
        }
    }
    assert!(server.seen().is_empty());
}

#[tokio::test]
async fn the_guard_sees_each_redirect() {
    let (first, second) = (Server::start().await, Server::start().await);
    let client = Client::new(Guard::allowing(&["localhost".into()]).unwrap());
    let url = format!("http://localhost:{}/307?{}", first.port, second.url(""));
    assert!(matches!(client.send(post(&url)).await, Err(Error::Refused(_))));
    assert_eq!((first.seen().len(), second.seen().len()), (1, 0));
}

#[tokio::test]
async fn a_302_or_303_to_another_path_turns_a_post_into_a_get() {
    let server = Server::start().await;
    for status in [301, 302, 303, 307, 308] {
        let request =
            Request { confidential: true, ..post(&server.url(&format!("{status}?/end"))) };
        assert_eq!(send(request).await.unwrap().status, 200);
        let last = server.seen().pop().unwrap();
        let want =
            if matches!(status, 302 | 303) { (Method::GET, "") } else { (Method::POST, "order") };
        assert_eq!((last.method, last.body.as_str()), want, "{status}");
        assert!(last.headers.contains_key("authorization"));
    }
}

#[test]
fn a_post_goes_on_only_to_where_its_address_has_moved() {
    // Gives each request that follows, or the refusal.
    let follow = |status: u16, locations: &[&str]| {
        let (mut request, mut so_far) = (post("http://a.invalid/in"), Default::default());
        let next = |location: &&str| {
            let headers =
                HeaderMap::from_iter([(http::header::LOCATION, location.parse().unwrap())]);
            match redirect::follow(&mut request, &mut so_far, status.try_into().unwrap(), &headers)
            {
                Ok(_) => request.method.to_string(),
                Err(error) => error.to_string().rsplit(' ').next().unwrap().to_owned(),
            }
        };
        locations.iter().map(next).collect::<Vec<_>>().join(" ")
    };
    for (status, locations, want) in [
        (302, &["https://a.invalid/in", "https://www.a.invalid/in/"][..], "POST POST"),
        (302, &["/result"], "GET"),
        (302, &["/in"], "GET"),
        (302, &["/in?sent=1"], "GET"),
        (302, &["/in/", "/in"], "POST GET"),
        (301, &["/new", "/in"], "POST twice"),
        (307, &["/in#top"], "twice"),
    ] {
        assert_eq!(follow(status, locations), want, "{status} {locations:?}");
    }
}

#[tokio::test]
async fn a_result_at_another_origin_is_fetched_unless_the_request_signed_in() {
    let (first, second) = (Server::start().await, Server::start().await);
    let signed_in = Request {
        confidential: true,
        ..post(&first.url(&format!("302?{}", second.url("result"))))
    };
    let secret_address = Request { headers: HeaderMap::new(), ..signed_in.clone() };
    assert!(send(signed_in).await.unwrap_err().to_string().contains("another origin"));
    assert_eq!(send(secret_address).await.unwrap().turned_to_get, Some(StatusCode::FOUND));
    let seen = second.seen();
    assert_eq!((seen.len(), &seen[0].method, seen[0].body.as_str()), (1, &Method::GET, ""));
}

#[tokio::test]
async fn another_origin_gets_no_credentials() {
    let (first, second) = (Server::start().await, Server::start().await);
    let url = first.url(&format!("307?{}", second.url(""))).replacen("//", "//user:password@", 1);

    let error = send(Request { confidential: true, ..post(&url) }).await.unwrap_err();
    assert!(error.to_string().contains("another origin") && !error.is_transient());
    assert!(second.seen().is_empty());

    send(post(&url)).await.unwrap();
    let Seen { headers, body, .. } = second.seen().remove(0);
    assert!(!headers.contains_key("authorization") && !headers.contains_key("x-custom"));
    assert!(headers.contains_key("content-type") && headers.contains_key("idempotency-key"));
    assert_eq!(body, "order");
}

#[tokio::test]
async fn five_redirects_are_followed_and_no_more() {
    let server = Server::start().await;
    let chain = |length| post(&server.url(&"307?/".repeat(length)));
    assert_eq!(send(chain(5)).await.unwrap().status, 200);
    assert!(send(chain(6)).await.unwrap_err().to_string().contains("limit is 5 redirects"));
}

#[test]
fn a_redirect_never_leaves_https() {
    for (location, says) in [("http://a.invalid/", "https to http"), ("file:///a", "not an http")] {
        let headers = HeaderMap::from_iter([(http::header::LOCATION, location.parse().unwrap())]);
        let followed = redirect::follow(
            &mut post("https://a.invalid/"),
            &mut Default::default(),
            StatusCode::FOUND,
            &headers,
        );
        assert!(followed.unwrap_err().to_string().contains(says));
    }
}

#[tokio::test]
async fn reading_stops_at_the_limit() {
    let server = Server::start().await;
    for (limit, body, truncated) in [(10, "0123456789", false), (9, "012345678", true)] {
        let response = send(Request { limit, ..post(&server.url("")) }).await.unwrap();
        assert_eq!((&response.body[..], response.truncated), (body.as_bytes(), truncated));
    }
}

#[tokio::test]
async fn connections_are_reused_and_framed_by_the_body() {
    let (server, client) = (Server::start().await, Client::new(Guard::development()));
    for body in ["order", "", "order"] {
        let mut request = Request { body: body.into(), ..post(&server.url("")) };
        request.headers.insert("content-length", 2.into());
        client.clone().send(request).await.unwrap();
        let seen = server.seen();
        let last = seen.last().unwrap();
        assert_eq!((last.peer, last.body.as_str()), (seen[0].peer, body));
        assert_eq!(last.headers["content-length"], body.len().to_string());
    }
}

#[tokio::test]
async fn a_request_names_its_host_and_signs_in_as_its_url_says() {
    let server = Server::start().await;
    let url = server.url("a").replacen("//", "//me:p%40ss@", 1);
    let answer = send(Request::new(Method::GET, &url).unwrap()).await.unwrap();
    assert_eq!(answer.url.as_str(), server.url("a"));
    send(post(&url)).await.unwrap();
    let seen = server.seen();
    assert_eq!(seen[0].headers["host"], format!("127.0.0.1:{}", server.port));
    assert_eq!(seen[0].headers["authorization"], "Basic bWU6cEBzcw==");
    assert_eq!(seen[1].headers["authorization"], "value");
}

#[tokio::test]
async fn failures_name_the_host_and_no_more_of_the_url() {
    let server = Server::start().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let cuts_short = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf").await.unwrap();
        }
    });
    for (request, says) in [
        (Request { timeout: Duration::from_millis(20), ..post(&server.url("hang?hush")) }, "20ms"),
        (post(&format!("http://hush:hush@{cuts_short}/hush?hush")), "failed"),
        (post(&format!("https://{cuts_short}/hush")), "failed"),
    ] {
        let error = send(request).await.unwrap_err();
        let message = error.to_string();
        assert!(error.is_transient() && message.contains(says), "{message}");
        assert!(message.contains("127.0.0.1") && !message.contains("hush"), "{message}");
    }
}

/// Runs itself again in a child process, as a test cannot safely change its own environment.
#[tokio::test]
async fn a_proxy_in_the_environment_is_ignored() {
    const NAME: &str = "tests::client::a_proxy_in_the_environment_is_ignored";
    if let Ok(url) = std::env::var("TRIPLINE_TEST_TARGET") {
        return assert_eq!(send(post(&url)).await.unwrap().status, 200);
    }
    let (target, proxy) = (Server::start().await, Server::start().await);
    let child = tokio::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", NAME])
        .env("TRIPLINE_TEST_TARGET", target.url(""))
        .envs(["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, proxy.url(""))))
        .envs(["no_proxy", "NO_PROXY"].map(|name| (name, "")))
        .output();
    assert!(child.await.unwrap().status.success());
    assert_eq!((target.seen().len(), proxy.seen().len()), (1, 0));
}

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tripline_ports::{MAX_PAGE_BYTES, Severity};

use super::*;

async fn answered(headers: &[(&str, &str)], bytes: &[u8]) -> Result<String, Failure> {
    read(&ask(&Server::always(200, headers, bytes).await.url)).await.map(body)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn links_lead_through_the_pages_and_keep_no_secret() {
    let server = Server::start(|seen| {
        let base = format!("http://{}/hush/orders", seen.header("host"));
        match seen.target.rsplit_once("page=").map(|(_, page)| page) {
            None => {
                reply(200, &[("link", &format!("<{base}?key=hush%20x&page=2>; rel=next"))], "[1]")
            }
            Some("2") => reply(200, &[("link", "<?key=hush+x&page=3>; rel=\"next\"")], "[2]"),
            _ => reply(200, &[("link", "<?page=2>; rel=\"prev\"")], "[3]"),
        }
    })
    .await;
    let mut ask = ask(&format!("{}/hush/orders?key=hush+x", server.url));
    let mut pages = Vec::new();
    loop {
        let listing = read(&ask).await.unwrap();
        ask.resume = listing.next.clone();
        pages.push(body(listing));
        let Some(resume) = &ask.resume else { break };
        assert!(!resume.to_string().contains("hush"), "{resume}");
    }
    assert_eq!(pages, ["[1]", "[2]", "[3]"]);
    let want = ["", "&page=2", "&page=3"].map(|page| format!("/hush/orders?key=hush+x{page}"));
    assert_eq!(server.targets(), want);
}

#[tokio::test]
async fn link_headers_as_servers_write_them() {
    for (links, want) in [
        (&[r#"</a>; rel="prev", </b?ids=1,2;3>; rel="next""#][..], Some("/b?ids=1,2;3")),
        (&["</a>; rel=first", "</b>;REL=Next"], Some("/b")),
        (&[r#"</a>; title="x, rel=next"; rel=last, </b>; rel="next last""#], Some("/b")),
        (&["<b?n=1&n=2&q=%7E&flag>; rel=next"], Some("/v1/b?n=1&n=2&q=%7E&flag")),
        (&["</a>; rel=next-archive", "nonsense"], None),
    ] {
        let headers: Vec<_> = links.iter().map(|link| ("link", *link)).collect();
        let server = Server::always(200, &headers, "[]").await;
        let ask = ask(&format!("{}/v1/a?n=1", server.url));
        if let Some(next) = read(&ask).await.unwrap().next {
            read(&resuming(&ask, next)).await.unwrap();
        }
        assert_eq!(server.targets().get(1).map(String::as_str), want, "{links:?}");
    }
}

#[tokio::test]
async fn a_next_page_repeats_the_method_headers_and_body() {
    let server = Server::always(200, &[], "[]").await;
    let mut ask = ask(&server.url);
    ask.input = json!({
        "method": "POST", "url": server.url, "headers": [["x-key", "hush"]], "body": "{}",
        "confidential": true,
    });
    read(&resuming(&ask, json!({"url": "/more?after=18446744073709551615"}))).await.unwrap();
    let seen = &server.seen()[0];
    assert_eq!(seen.target, "/more?after=18446744073709551615");
    assert_eq!((&seen.method, seen.header("x-key"), &*seen.body), (&Method::POST, "hush", "{}"));
}

#[tokio::test]
async fn a_next_page_elsewhere_gets_no_secret_and_no_header() {
    let elsewhere = Server::always(200, &[], "[]").await;
    let mut ask = resuming(&ask(&listen().await.1), json!({"url": elsewhere.url}));
    ask.input["headers"] = json!([["x-key", "hush"]]);
    read(&ask).await.unwrap();
    ask.input["confidential"] = true.into();
    assert_says(&read(&ask).await.unwrap_err(), "another origin");
    let keys: Vec<_> =
        elsewhere.seen().iter().map(|seen| seen.header("x-key").to_owned()).collect();
    assert_eq!(keys, [""]);
}

#[tokio::test]
async fn refusals_say_whether_and_when_to_come_back() {
    for (status, after, severity, wait) in [
        (429, "120", Severity::Transient, Some(120)),
        (503, "Fri, 01 Jan 2027 00:00:30 GMT", Severity::Transient, Some(30)),
        (500, "soon", Severity::Transient, None),
        (404, "5", Severity::Permanent, None),
        (403, "60", Severity::Transient, Some(60)),
        (403, "", Severity::Permanent, None),
    ] {
        let server = Server::always(status, &[("retry-after", after)], "not now").await;
        let failure = read(&ask(&format!("{}/hush", server.url))).await.unwrap_err();
        assert_eq!(failure.severity, severity);
        assert_eq!(failure.retry_after, wait.map(Duration::from_secs));
        assert_says(&failure, &format!("answered {status}"));
    }
}

#[tokio::test]
async fn f23_a_server_that_hangs_times_out_and_is_hung_up_on() {
    for start in ["", "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n[1,"] {
        let (listener, url) = listen().await;
        let server = tokio::spawn(async move {
            let (mut socket, _) = listener.accept().await.unwrap();
            socket.read_u8().await.unwrap();
            socket.write_all(start.as_bytes()).await.unwrap();
            socket.read_to_end(&mut Vec::new()).await
        });
        let ask = Ask { timeout: Duration::from_secs(1), ..ask(&url) };
        let failure = read(&ask).await.unwrap_err();
        assert_eq!(failure.severity, Severity::Transient);
        assert_says(&failure, "did not answer within 1s");
        tokio::time::timeout(Duration::from_secs(30), server).await.unwrap().unwrap().unwrap();
    }
}

#[tokio::test]
async fn a_hundred_megabytes_are_refused_without_being_read() {
    let (listener, url) = listen().await;
    let server = tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.read_u8().await?;
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n[").await?;
        let megabyte = vec![b' '; 1 << 20];
        for _ in 0..100 {
            socket.write_all(&megabyte).await?;
        }
        std::io::Result::Ok(())
    });
    assert_says(&read(&ask(&url)).await.unwrap_err(), "over the limit of 32 MB");
    assert!(server.await.unwrap().is_err());
}

#[tokio::test]
async fn gzip_is_unpacked_up_to_the_limit() {
    let headers = [("content-encoding", "gzip")];
    assert_eq!(answered(&headers, &gzip(b"[1]")).await.unwrap(), "[1]");
    let swollen = gzip(&[b' '; 1 << 20]).repeat((MAX_PAGE_BYTES >> 20) + 1);
    assert_says(&answered(&headers, &swollen).await.unwrap_err(), "over the limit of 32 MB");
    assert_says(&answered(&headers, &gzip(b"[1]")[..14]).await.unwrap_err(), "not JSON");
}

#[tokio::test]
async fn f13_numbers_keep_their_digits() {
    let page = r#"[{"id":9007199254740993},{"id":18446744073709551615},{"sum":1.10}]"#;
    assert_eq!(answered(&[], page.as_bytes()).await.unwrap(), page);
}

#[tokio::test]
async fn f17_the_charset_comes_from_the_header_or_a_bom() {
    for (kind, bytes) in [
        ("text/plain; charset=ISO-8859-15", &b"\"5 \xa4\""[..]),
        ("application/json", "\u{feff}\"5 €\"\r\n".as_bytes()),
        ("application/json", b"\xff\xfe\"\x005\0 \0\xac\x20\"\0"),
        ("application/json; charset=unheard-of", "\"5 €\"".as_bytes()),
    ] {
        assert_eq!(answered(&[("content-type", kind)], bytes).await.unwrap(), "\"5 €\"", "{kind}");
    }
}

#[tokio::test]
async fn what_is_not_json_is_named() {
    for (bytes, words) in [
        (&b"\n<!DOCTYPE html><title>Sign in</title>"[..], "HTML or XML, not JSON"),
        (b"", "an empty body"),
        (b"[{\"id\": 1}, {", "text that is not JSON"),
        (&[b'['; 100_000], "text that is not JSON"),
    ] {
        assert_says(&answered(&[], bytes).await.unwrap_err(), words);
    }
    let odd = b"[\"cut short \xF0\x9F\", \"cut short \\ud83d\"]";
    assert_eq!(
        answered(&[], odd).await.unwrap(),
        "[\"cut short \u{fffd}\", \"cut short \\ufffd\"]"
    );
    let empty = Server::always(204, &[], "").await;
    assert_eq!(body(read(&ask(&empty.url)).await.unwrap()), "[]");
}

#[tokio::test]
async fn a_used_up_rate_limit_is_waited_out() {
    let reset = (ask("").now.as_second() + 90).to_string();
    for (left, wait) in [("0", Some(90)), ("17", None)] {
        let headers = [("x-ratelimit-remaining", left), ("x-ratelimit-reset", &reset)];
        let failure = read(&ask(&Server::always(403, &headers, "").await.url)).await.unwrap_err();
        assert_eq!(failure.retry_after, wait.map(Duration::from_secs));
    }
}

#[tokio::test]
async fn what_is_nested_too_deeply_becomes_text() {
    let nest = |depth, inner: &str| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    let page = format!("[{},7]", nest(5063, r#""]""#));
    let want = format!("[{},7]", nest(63, &json!(nest(5000, r#""]""#)).to_string()));
    assert_eq!(answered(&[], page.as_bytes()).await.unwrap(), want);
}

#[tokio::test]
async fn only_a_guessed_page_may_be_missing() {
    for (status, ends) in [(404, true), (400, true), (416, true), (200, true), (401, false)] {
        let server = Server::always(status, &[], "").await;
        let guess = resuming(&ask(&server.url), json!({"is_guess": true}));
        assert_eq!(read(&guess).await.ok().map(body), ends.then(|| "[]".into()), "{status}");
        assert!(read(&resuming(&guess, json!({"url": "?page=2"}))).await.is_err(), "{status}");
    }
}

#[tokio::test]
async fn keys_and_cookies_go_on_to_the_same_origin_alone() {
    let cookies = [("set-cookie", "s=1; Path=/; HttpOnly"), ("set-cookie", "old=; Max-Age=0")];
    let server = Server::always(200, &cookies, "[]").await;
    let elsewhere = Server::always(200, &[], "[]").await;
    let mut ask = ask(&format!("{}/?api_key=k&who=hush&state=open", server.url));
    ask.input["headers"] = json!([["cookie", "s=0; own=2"]]);
    let Contents::Response { session, .. } = read(&ask).await.unwrap().contents else { panic!() };
    for url in ["?after=7", &elsewhere.url] {
        let resume = json!({"url": url, "session": session, "secrets": ["hush"]});
        read(&resuming(&ask, resume)).await.unwrap();
    }
    let sent = |seen: &Seen| (seen.target.clone(), seen.header("cookie").to_owned());
    assert_eq!(
        sent(&server.seen()[1]),
        ("/?after=7&api_key=k&who=hush".into(), "own=2; s=1".into())
    );
    assert_eq!(sent(&elsewhere.seen()[0]), ("/".into(), String::new()));
}

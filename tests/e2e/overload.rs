//! With more large bodies or runs than there is room for, some wait or are refused, and none is lost.

use std::io::Write;
use std::sync::Arc;

use flate2::write::GzEncoder;
use futures::future::join_all;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::rig::{Rig, SECOND, Submit};

cases! {
    both: [],
    local: [large_bodies_are_refused_until_there_is_room, large_runs_take_turns, large_answers_and_pages_wait_for_room, a_page_that_waited_for_room_is_no_failure],
}

const MB: usize = 1 << 20;

/// Sends most of a 4 MB body, and stalls.
async fn stall(rig: &Rig) -> TcpStream {
    let mut stream = TcpStream::connect(rig.url().trim_start_matches("http://")).await.unwrap();
    let head =
        format!("POST /hooks/$W/in HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n", 4 * MB);
    stream.write_all(rig.expand(&head).as_bytes()).await.unwrap();
    stream.write_all(&vec![b' '; 4 * MB - 1]).await.unwrap();
    stream
}

async fn large_bodies_are_refused_until_there_is_room(rig: &Rig) {
    rig.publish("triggers: {in: {webhook: {respond: accepted}}}\nsteps: [{name: s, log: hi}]")
        .await;
    let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(&vec![b'x'; 4 * MB]).unwrap();
    let packed = packer.finish().unwrap();
    let send_packed =
        || rig.hook("in").header("Content-Encoding", "gzip").body(packed.clone()).submit();

    // Five of these fill the 20 MB that large bodies have, so the sixth or another is refused.
    let mut stalled = join_all((0..6).map(|_| stall(rig))).await;
    let answers = stalled.iter_mut().map(|stream| {
        Box::pin(async {
            let mut start = [0; 12];
            stream.read_exact(&mut start).await.map(|_| start).unwrap()
        })
    });
    assert_eq!(&futures::future::select_all(answers).await.0, b"HTTP/1.1 503");
    // What the others have sent may still be on its way.
    let refusal = loop {
        let reply = send_packed().await;
        if reply.status != 202 {
            break reply;
        }
        stalled.push(stall(rig).await);
    };
    refusal.problem(503, "try again");
    assert_eq!(refusal.headers["retry-after"], "1");
    rig.send("in", json!({"small": true})).await;
    rig.get("/workflows/$W").await.ok();

    drop(stalled);
    let taken = async { while send_packed().await.status != 202 {} };
    tokio::time::timeout(30 * SECOND, taken).await.unwrap();
}

async fn large_runs_take_turns(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {webhook: {}, max_payload: 4MB}}
        steps: [{name: send, http: {url: $RECEIVER/out, body: x, timeout: 5m}}]",
    )
    .await;
    rig.receiver.hold(true);
    // Six of these fit in the 24 MB that one workflow's runs have.
    for _ in 0..9 {
        let body = format!("\"{}\"", "x".repeat(4 * MB - 4096));
        let reply = rig.hook("in").header("Content-Type", "application/json").body(body).submit();
        reply.await.expect(202);
    }
    rig.receiver.calls("out", 6).await;
    rig.runs_are("running", 9).await;
    let small = rig.start("in", json!({})).await;
    assert_eq!(rig.receiver.calls("out", 7).await[6].header("tripline-run"), small);
    let numbers = rig.start("in", json!({"all": vec![0; 2000]})).await;
    assert_eq!(rig.receiver.calls("out", 8).await[7].header("tripline-run"), numbers);

    let other = rig.sibling().await;
    other
        .publish("triggers: {in: {webhook: {}, max_payload: 4MB}}\nsteps: [{name: s, log: hi}]")
        .await;
    other.send("in", json!({"pad": "x".repeat(4 * MB - 4096)})).await;
    other.runs_are("succeeded", 1).await;

    rig.receiver.hold(false);
    rig.runs_are("succeeded", 11).await;
    assert_eq!(rig.receiver.seen("out").len(), 11);
}

/// Answers with `body`, but holds its last byte back until `released` is true.
async fn stalling(body: String, released: &watch::Sender<bool>) -> (String, watch::Receiver<u32>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let head = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}", body.len());
    let (answer, asked) = (Arc::new(format!("{head}\r\n\r\n{body}")), watch::Sender::new(0));
    let (released, times_asked) = (released.subscribe(), asked.subscribe());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let (answer, mut released, asked) = (answer.clone(), released.clone(), asked.clone());
            tokio::spawn(async move {
                let (most, last) = answer.as_bytes().split_at(answer.len() - 1);
                let _ = stream.read(&mut [0; 4096]).await?;
                asked.send_modify(|times| *times += 1);
                stream.write_all(most).await?;
                let _ = released.wait_for(|is_released| *is_released).await.is_ok();
                stream.write_all(last).await
            });
        }
    });
    (url, times_asked)
}

async fn is_asked(asked: &mut watch::Receiver<u32>, times: u32) {
    let enough = asked.wait_for(|asked| *asked >= times);
    assert!(tokio::time::timeout(60 * SECOND, enough).await.is_ok(), "not asked {times} times");
}

/// A list with one item, which by its commas counts as about `mb` MB once it is parsed.
fn weighing(mb: usize) -> String {
    json!([{"id": 1, "pad": ",".repeat(mb * MB / 132)}]).to_string()
}

async fn large_answers_and_pages_wait_for_room(rig: &Rig) {
    let (released, always) = (watch::Sender::new(false), watch::Sender::new(true));
    let (stalls, mut asked) = stalling(weighing(10), &released).await;
    let (healthy, _) = stalling(weighing(10), &always).await;
    let calling = |url| {
        let step = format!("{{name: get, http: {{url: '{url}', method: GET, timeout: 5m}}}}");
        format!("triggers: {{in: {{webhook: {{}}}}}}\nsteps: [{step}]")
    };
    // Together they are three times the budget for answers.
    rig.publish(&calling(&stalls)).await;
    for n in 0..20 {
        rig.start("in", json!({"n": n})).await;
    }
    is_asked(&mut asked, 20).await;

    let (caller, poller) = (rig.sibling().await, rig.sibling().await);
    caller.publish(&calling(&healthy)).await;
    caller.run_to("succeeded", "in", json!({})).await;
    let line = poller.poll(&format!("poll: {{http: '{healthy}', every: 30d}}")).await;
    assert!(line.contains("1 existing"), "{line}");

    released.send_replace(true);
    rig.runs_are("succeeded", 20).await;
    assert_eq!(*asked.borrow(), 20);
}

async fn a_page_that_waited_for_room_is_no_failure(rig: &Rig) {
    let (released, always) = (watch::Sender::new(false), watch::Sender::new(true));
    // Each is larger than the budget for pages, so only one is read at a time.
    let (stalls, _) = stalling(weighing(140), &released).await;
    let (healthy, mut asked) = stalling(weighing(140), &always).await;
    let polling = |url, timeout| {
        Rig::poll_file(&format!("poll: {{http: {{url: '{url}', timeout: {timeout}}}, every: 30d}}"))
    };
    // A publish waits five seconds for its first check, in which the page arrives.
    rig.publish(&polling(&stalls, "5m")).await;
    let other = rig.sibling().await;
    other.publish(&polling(&healthy, "3s")).await;
    is_asked(&mut asked, 2).await;

    released.send_replace(true);
    for rig in [rig, &other] {
        assert_eq!(rig.checks(1).await, ["No new data (1 existing, noted)"]);
    }
}

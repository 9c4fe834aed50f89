//! Files that change after they were sent.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

use jiff::{SignedDuration, Timestamp};
use rusqlite::Connection;
use tokio::time::sleep;

use crate::rig::Rig;

fn append(rig: &Rig, path: &str, text: &str) {
    File::options().append(true).open(rig.path(path)).unwrap().write_all(text.as_bytes()).unwrap();
}

/// Gives what has been sent since the last call, as a name, a size, and whether it is a change. A
/// new file goes last, so that nothing that the earlier steps have started can still be on its way.
async fn news(rig: &Rig) -> Vec<String> {
    let marker = format!("marker {}", Timestamp::now());
    sleep(Duration::from_millis(50)).await;
    rig.write(&format!("in/{marker}"), "x");
    let has_come = || rig.world.lock().events.iter().any(|it| it.event["name"] == *marker);
    crate::rig::until("the marker", has_come).await;
    let events = std::mem::take(&mut rig.world.lock().events);
    let line = |it: &tripline_protocol::AgentEvent| {
        let kind = if it.changed_at.is_some() { "changed" } else { "new" };
        format!("{} {} {kind}", it.event["name"].as_str().unwrap(), it.event["size"])
    };
    events.iter().map(line).filter(|line| !line.starts_with("marker")).collect()
}

#[tokio::test]
async fn f45_f46_a_file_is_sent_again_when_it_is_filled_or_replaced() {
    let rig = Rig::new().await;
    rig.write("in/a", "");
    rig.watch("t", rig.folder("in", 300));
    let agent = rig.start();
    assert_eq!(news(&rig).await, ["a 0 new"]);
    append(&rig, "in/a", "monday");
    assert_eq!(news(&rig).await, ["a 6 changed"]);

    append(&rig, "in/a", "!");
    assert_eq!(news(&rig).await, [""; 0]);
    File::open(rig.path("in/a")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(news(&rig).await, [""; 0]);
    for (text, want) in [
        ("monday!", &[][..]),
        ("monday?", &["a 7 changed"]),
        ("wednesday", &["a 9 changed"]),
        ("friday", &["a 6 changed"]),
    ] {
        rig.write("in/a", text);
        assert_eq!(news(&rig).await, want, "{text}");
    }

    rig.write("in/a.tmp", "sunday");
    fs::rename(rig.path("in/a.tmp"), rig.path("in/a")).unwrap();
    assert_eq!(news(&rig).await, ["a 6 changed"]);
    fs::remove_file(rig.path("in/a")).unwrap();
    rig.write("in/a", "sunday");
    assert_eq!(news(&rig).await, ["a 6 new"]);

    agent.stop().await;
    rig.write("in/a", "SUNDAY");
    let _agent = rig.start();
    assert_eq!(news(&rig).await, ["a 6 changed"]);
}

#[tokio::test]
async fn a_file_from_before_the_trigger_is_sent_when_it_is_replaced() {
    let (rig, skew) = (Rig::new().await, SignedDuration::from_hours(3));
    rig.write("in/export", "monday");
    rig.write("in/log", "monday");
    rig.world.lock().skew = skew;
    let _agent = rig.start();
    rig.settled().await;
    rig.settled().await;
    rig.watch_since("t", rig.folder("in", 300), Timestamp::now() + skew);
    assert_eq!(news(&rig).await, [""; 0]);
    append(&rig, "in/log", " and tuesday");
    rig.write("in/export", "tuesday");
    rig.events(1, "name").await;
    let changed_at = rig.world.lock().events[0].changed_at.unwrap();
    assert_eq!(changed_at.duration_since(Timestamp::now() + skew).as_hours(), 0);
    assert_eq!(news(&rig).await, ["export 7 changed"]);
}

#[tokio::test]
async fn a_store_without_fingerprints_sends_nothing_again() {
    let rig = Rig::new().await;
    for (name, text) in [("same", "1"), ("edited", "1"), ("filled", "")] {
        rig.write(&format!("in/{name}"), text);
    }
    rig.watch("t", rig.folder("in", 300));
    let agent = rig.start();
    assert_eq!(news(&rig).await.len(), 3);
    agent.stop().await;
    // The first release kept only these two fields, as of the file's event.
    let older = "update files set known = json_object('stamp', known -> 'stamp', 'missed', known -> 'missed')";
    Connection::open(rig.path("state/agent.db")).unwrap().execute(older, []).unwrap();
    rig.write("in/edited", "22");
    rig.write("in/filled", "22");

    let _agent = rig.start();
    assert_eq!(news(&rig).await, [""; 0]);
    append(&rig, "in/edited", "2");
    rig.write("in/same", "2");
    assert_eq!(news(&rig).await, ["same 1 changed"]);
}

use std::fs::{self, File};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::rig::{Rig, become_agent, until};

async fn watching() -> Rig {
    let rig = Rig::new().await;
    fs::create_dir(rig.path("in")).unwrap();
    rig.watch("t", rig.folder("in", 0));
    rig
}

/// Waits until the file's event is on the agent's disk.
async fn spool(rig: &Rig, name: &str) {
    let event = format!(r#""name":"{name}""#);
    let is_logged = || {
        let log = fs::read(rig.path("state/agent.db-wal")).unwrap_or_default();
        String::from_utf8_lossy(&log).contains(&event)
    };
    rig.write(&format!("in/{name}"), "");
    until("the spool", is_logged).await;
    // The courier's next try follows the end of that write.
    rig.refusals(2).await;
}

#[tokio::test]
async fn events_outlast_an_outage_and_a_kill_in_order_and_once() {
    become_agent().await;
    let rig = watching().await;
    let mut agent = rig.start_process();
    rig.settled().await;
    rig.world.lock().down = Some("/");
    spool(&rig, "c").await;
    spool(&rig, "b").await;
    agent.kill().await.unwrap();
    // Only the spool knows of this one now.
    fs::remove_file(rig.path("in/c")).unwrap();

    let _agent = rig.start_process();
    spool(&rig, "a").await;
    rig.world.lock().down = None;
    rig.settled().await;
    assert_eq!(rig.events(3, "name").await, ["c", "b", "a"]);
}

#[tokio::test]
async fn a_torn_last_write_loses_and_doubles_nothing() {
    become_agent().await;
    let rig = watching().await;
    rig.world.lock().down = Some("/events");
    let mut agent = rig.start_process();
    spool(&rig, "whole").await;
    spool(&rig, "torn").await;
    agent.kill().await.unwrap();
    let log = File::options().write(true).open(rig.path("state/agent.db-wal")).unwrap();
    log.set_len(log.metadata().unwrap().len() - 100).unwrap();

    rig.world.lock().down = None;
    let _agent = rig.start();
    rig.settled().await;
    assert_eq!(rig.events(2, "name").await, ["whole", "torn"]);
}

#[tokio::test]
async fn an_event_whose_answer_was_lost_is_sent_again_unchanged() {
    let rig = watching().await;
    rig.world.lock().lose_answers = true;
    rig.write("in/a", "");
    let agent = rig.start();
    rig.events(1, "name").await;
    agent.stop().await;
    let sent = rig.world.lock().events.len();
    let _agent = rig.start();
    rig.events(sent + 1, "name").await;
    let events = &rig.world.lock().events;
    assert_eq!(events[0], events[sent]);
}

#[tokio::test]
async fn events_kept_for_over_an_hour_are_sent_as_late() {
    let mut rig = watching().await;
    let now = Arc::new(Mutex::new(Timestamp::now()));
    let clock = now.clone();
    rig.settings.clock = Arc::new(move || *clock.lock());
    rig.world.lock().down = Some("/events");
    let _agent = rig.start();
    spool(&rig, "stale").await;
    spool(&rig, "stale too").await;
    *now.lock() += Duration::from_secs(1);
    spool(&rig, "an hour old").await;
    *now.lock() += Duration::from_secs(3600);
    rig.refusals(2).await;

    rig.world.lock().down = None;
    rig.events(3, "name").await;
    rig.write("in/later", "");
    assert_eq!(rig.events(4, "name").await, ["stale", "stale too", "an hour old", "later"]);
    let world = rig.world.lock();
    let late: Vec<_> = world.events.iter().map(|event| event.is_late).collect();
    assert_eq!((late, world.losses.len()), (vec![true, true, false, false], 0));
}

#[tokio::test]
async fn a_file_ends_an_idle_agents_rest() {
    let mut rig = watching().await;
    let now = Arc::new(Mutex::new(Timestamp::now()));
    let clock = now.clone();
    rig.settings.clock = Arc::new(move || *clock.lock());
    let _agent = rig.start();
    rig.settled().await;
    assert!(!rig.world.lock().presence.is_idle);
    *now.lock() += Duration::from_secs(120);
    // The server then lets it rest for an hour.
    until("a rest", || rig.world.lock().presence.is_idle).await;
    rig.write("in/a", "a");
    until("a call that ends it", || !rig.world.lock().presence.is_idle).await;
}

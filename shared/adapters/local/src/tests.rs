//! What only this adapter promises. The contract suite covers the rest.

mod fairness;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use rusqlite::Connection;
use tempfile::TempDir;
use tokio::sync::watch;
use tripline_ports::{
    Blobs, Change, Clock, Condition, Error, FORMAT, Inbox, Index, Key, Lane, MAX_DELAY, Outgoing,
    Queue, Range, Received, Record, Revision, Route, Secrets, Store, WriteError,
};

use crate::file::FILE_NAME;
use crate::{Local, OpenError};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const LANES: [Lane; 5] = Lane::ALL;
const SLOTS: usize = 64;

/// Stands still until it is moved.
struct ManualClock(watch::Sender<Timestamp>);

#[async_trait]
impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        *self.0.borrow()
    }

    async fn sleep(&self, duration: Duration) {
        let until = self.now() + duration;
        self.0.subscribe().wait_for(|now| *now >= until).await.unwrap();
    }
}

struct Rig {
    local: Arc<Local>,
    clock: Arc<ManualClock>,
    folder: TempDir,
}

impl Rig {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let clock = Arc::new(ManualClock(watch::Sender::new(Timestamp::constant(1 << 31, 0))));
        Self { local: Arc::new(Local::open(folder.path(), clock.clone()).unwrap()), clock, folder }
    }

    fn open(&self) -> Result<Local, OpenError> {
        Local::open(self.folder.path(), self.clock.clone())
    }

    fn restart(&mut self) {
        self.local.close();
        self.local = Arc::new(self.open().unwrap());
    }

    fn advance(&self, by: Duration) {
        self.clock.0.send_modify(|now| *now += by);
    }

    /// Everything that is ready once the writer has caught up.
    async fn ready(&self, lane: Lane) -> Vec<Received> {
        self.local.writer.commit(|_| Ok(())).await.unwrap();
        self.local.receive(lane, SLOTS, 1000, Duration::ZERO).await.unwrap()
    }

    async fn put(
        &self,
        sort: &str,
        expires: Option<Timestamp>,
        bytes: usize,
    ) -> Result<(), WriteError> {
        let (key, body) = (Key::new("p", sort), format!(r#"{{"a":"{}"}}"#, "x".repeat(bytes)));
        let places = vec![(Index::Time, key.clone())];
        let record = Record { expires, places, ..Record::new(key, Revision(1), body) };
        self.local.write(vec![Change::Put(record, Condition::Any)]).await
    }

    async fn sorts(&self) -> Vec<String> {
        let found = self.local.query(&Range::first("p", 1000)).await.unwrap();
        found.into_iter().map(|found| found.key.sort).collect()
    }

    async fn pragma(&self, name: &'static str, value: i64) {
        let set = self.local.writer.commit(move |txn| txn.pragma_update(None, name, value));
        set.await.unwrap();
    }
}

/// A body's first letter is its tenant, and on the ordered lane also its group.
fn message(lane: Lane, body: &str) -> Outgoing {
    let route = match lane {
        Lane::Ordered => Route::Ordered { group: body[..1].to_owned(), dedupe: body.to_owned() },
        lane => Route::at_once(lane),
    };
    Outgoing { route, tenant: body[..1].to_owned(), body: body.to_owned() }
}

fn delayed(delay: Duration, body: &str) -> Outgoing {
    Outgoing { route: Route::Unordered { lane: Lane::Work, delay }, ..message(Lane::Work, body) }
}

fn bodies(messages: &[Received]) -> Vec<&str> {
    messages.iter().map(|message| message.body.as_str()).collect()
}

#[tokio::test]
async fn a_restart_keeps_data_and_hands_out_again_what_was_not_deleted() {
    let mut rig = Rig::new();
    rig.put("a", None, 1).await.unwrap();
    rig.local.send(vec![delayed(MAX_DELAY, "later")]).await.unwrap();
    for lane in LANES {
        let messages = ["deleted", "released", "held"]
            .map(|body| Outgoing { tenant: "one".into(), ..message(lane, body) });
        rig.local.send(messages.to_vec()).await.unwrap();
        let got = rig.ready(lane).await;
        Inbox::delete(&*rig.local, lane, &got[0].handle).await.unwrap();
        rig.local.release(lane, &got[1].handle, DAY).await.unwrap();
    }
    rig.restart();
    assert_eq!(rig.sorts().await, ["a"]);
    for lane in LANES {
        let got = rig.ready(lane).await;
        assert_eq!((bodies(&got), got[1].receives), (vec!["held", "released"], 2));
    }
}

#[tokio::test]
async fn delays_follow_the_clock_to_the_millisecond() {
    let (rig, millisecond) = (Rig::new(), Duration::from_millis(1));
    rig.local.send(vec![delayed(DAY, "long"), delayed(5 * millisecond, "short")]).await.unwrap();
    for (body, left) in [("short", 5 * millisecond), ("long", MAX_DELAY - 5 * millisecond)] {
        rig.advance(left - millisecond);
        assert!(rig.ready(Lane::Work).await.is_empty());
        let waiting = rig.local.receive(Lane::Work, SLOTS, 9, DAY);
        let (got, ()) = tokio::join!(waiting, async { rig.advance(millisecond) });
        assert_eq!(bodies(&got.unwrap()), [body]);
    }
}

#[tokio::test]
async fn a_settled_handle_touches_no_later_message() {
    let rig = Rig::new();
    for lane in LANES {
        rig.local.send(vec![message(lane, "m")]).await.unwrap();
        let stale = rig.ready(lane).await.remove(0).handle;
        for _ in 0..2 {
            rig.local.release(lane, &stale, Duration::ZERO).await.unwrap();
        }
        Inbox::delete(&*rig.local, lane, &stale).await.unwrap();
        assert_eq!(bodies(&rig.ready(lane).await), ["m"]);
    }
}

#[tokio::test]
async fn a_long_group_leaves_room_for_the_others() {
    let rig = Rig::new();
    let long = (0..2000).map(|number| message(Lane::Ordered, &format!("a{number}")));
    rig.local.send(long.chain([message(Lane::Ordered, "b")]).collect()).await.unwrap();
    assert_eq!(bodies(&rig.ready(Lane::Ordered).await).last(), Some(&"b"));
}

#[tokio::test]
async fn purge_deletes_only_what_has_expired() {
    let rig = Rig::new();
    let start = rig.clock.now();
    for number in 0..250 {
        rig.put(&number.to_string(), Some(start + DAY), 1).await.unwrap();
    }
    rig.put("7", None, 1).await.unwrap();
    rig.put("8", Some(start + 40 * DAY), 1).await.unwrap();
    for name in ["transit/a", "kept/a"] {
        Blobs::put(&*rig.local, name, Bytes::from("x")).await.unwrap();
    }
    for (days, purged) in [(1, 0), (2, 248), (31, 0), (32, 1)] {
        assert_eq!(rig.local.purge(start + days * DAY).await.unwrap(), purged, "day {days}");
    }
    assert_eq!(rig.sorts().await, ["7", "8"]);
    let count = |it: &Connection| it.query_row("SELECT count(*) FROM places", [], |row| row.get(0));
    assert_eq!(rig.local.readers.read_now::<u32>(count).unwrap(), 2);
    assert!(Blobs::get(&*rig.local, "kept/a").await.unwrap().is_some());
}

#[tokio::test]
async fn a_full_disk_fails_the_whole_commit_and_the_store_recovers() {
    let rig = Rig::new();
    rig.local.send(vec![message(Lane::Ordered, "g1")]).await.unwrap();
    let held = rig.ready(Lane::Ordered).await;
    rig.pragma("max_page_count", 1).await;

    // Holding the writer makes all of the following share its next commit.
    let ((entered, inside), (open, gate)) =
        (std::sync::mpsc::channel(), std::sync::mpsc::channel());
    let hold =
        rig.local.writer.commit(move |_| Ok(entered.send(()).is_ok() && gate.recv().is_ok()));
    let (_, (), small, sent, large, ()) = tokio::join!(
        biased;
        hold,
        async {
            inside.recv().unwrap();
            assert!(rig.sorts().await.is_empty(), "reads go on while the writer is busy");
            rig.local.release(Lane::Ordered, &held[0].handle, Duration::ZERO).await.unwrap();
        },
        rig.put("small", None, 1),
        rig.local.send(vec![message(Lane::Work, "lost")]),
        rig.put("large", None, 100_000),
        async { open.send(()).unwrap() },
    );
    for result in [small, sent.map_err(WriteError::from), large] {
        let Err(WriteError::Failed(error @ Error::Unavailable { .. })) = result else {
            panic!("{result:?}");
        };
        assert!(error.to_string().contains("disk is full"), "{error}");
    }

    rig.pragma("max_page_count", 1 << 30).await;
    rig.put("after", None, 100_000).await.unwrap();
    rig.local.send(vec![message(Lane::Work, "sent")]).await.unwrap();
    assert_eq!(rig.sorts().await, ["after"]);
    assert_eq!(bodies(&rig.ready(Lane::Work).await), ["sent"]);
    assert_eq!(bodies(&rig.ready(Lane::Ordered).await), ["g1"]);
}

#[tokio::test]
async fn a_job_is_synced_even_after_a_commit_that_was_not() {
    let rig = Rig::new();
    rig.local.send(vec![message(Lane::Work, "m")]).await.unwrap();
    let handle = rig.ready(Lane::Work).await.remove(0).handle;
    rig.local.release(Lane::Work, &handle, Duration::ZERO).await.unwrap();
    assert_eq!(rig.local.receive(Lane::Work, SLOTS, 1, DAY).await.unwrap().len(), 1);
    let level = rig
        .local
        .writer
        .commit(|txn| txn.pragma_query_value(None, "synchronous", |row| row.get::<_, u8>(0)));
    assert_eq!(level.await.unwrap(), 2, "2 is FULL");
}

#[tokio::test]
async fn the_log_starts_over_under_constant_writes() {
    let rig = Rig::new();
    for round in 0..=u8::MAX {
        Blobs::put(&*rig.local, "a", Bytes::from(vec![round; 1 << 20])).await.unwrap();
    }
    let log = rig.folder.path().join(format!("{FILE_NAME}-wal"));
    assert!(log.metadata().unwrap().len() < 140 << 20);
    assert!(Blobs::get(&*rig.local, "a").await.unwrap().unwrap() == vec![u8::MAX; 1 << 20]);
}

#[tokio::test]
async fn a_folder_has_one_user_at_a_time() {
    let rig = Rig::new();
    assert!(matches!(rig.open(), Err(OpenError::InUse(_))));
    rig.local.close();
    assert!(rig.put("a", None, 1).await.is_err());
    assert!(Secrets::get(&*rig.local, "a").await.is_err());
    assert!(rig.open().is_ok());
}

#[test]
fn a_newer_or_damaged_file_is_refused() {
    let rig = Rig::new();
    rig.local.close();
    let path = rig.folder.path().join(FILE_NAME);
    let refusal = || rig.open().err().unwrap().to_string();
    Connection::open(&path).unwrap().pragma_update(None, "user_version", FORMAT + 1).unwrap();
    assert!(refusal().ends_with("upgrade tripline"), "{}", refusal());
    std::fs::write(&path, "text ".repeat(1000)).unwrap();
    assert!(refusal().ends_with("tripline.db: file is not a database"), "{}", refusal());
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_the_files() {
    use std::os::unix::fs::PermissionsExt;
    let rig = Rig::new();
    Secrets::put(&*rig.local, "a", "secret").await.unwrap();
    let files = std::fs::read_dir(rig.folder.path()).unwrap();
    let modes = files.map(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes.collect::<Vec<_>>(), [0o600; 4]);
}

#[tokio::test]
async fn a_records_texts_go_with_it() {
    let rig = Rig::new();
    let with_texts = |sort, expires| {
        let record = Record::new(Key::new("p", sort), Revision(1), "{}".into());
        let texts = vec![("payload".into(), "1".into())];
        Change::Put(Record { texts, expires, ..record }, Condition::Any)
    };
    let rows = || {
        let count =
            |it: &Connection| it.query_row("SELECT count(*) FROM texts", [], |it| it.get(0));
        rig.local.readers.read_now::<u32>(count).unwrap()
    };
    for _ in 0..2 {
        let changes = vec![with_texts("a", None), with_texts("b", Some(rig.clock.now()))];
        rig.local.write(changes).await.unwrap();
        assert_eq!(rows(), 2);
    }
    rig.local.write(vec![Change::Delete(Key::new("p", "a"), Condition::Any)]).await.unwrap();
    rig.local.purge(rig.clock.now() + DAY).await.unwrap();
    assert_eq!(rows(), 0);
}

#[tokio::test]
async fn a_group_is_drained_only_once_its_messages_are_deleted() {
    let rig = Rig::new();
    let route = Route::Ordered { group: "g".into(), dedupe: "d".into() };
    rig.local.send(vec![Outgoing { route, tenant: "t".into(), body: "1".into() }]).await.unwrap();
    let in_flight = rig.ready(Lane::Ordered).await.remove(0);
    assert!(!rig.local.is_drained("g").await.unwrap() && rig.local.is_drained("h").await.unwrap());
    Inbox::delete(&*rig.local, Lane::Ordered, &in_flight.handle).await.unwrap();
    rig.ready(Lane::Ordered).await;
    assert!(rig.local.is_drained("g").await.unwrap());
}

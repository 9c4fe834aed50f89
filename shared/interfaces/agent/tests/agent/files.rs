use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokio::time::sleep;
use tripline_agent::Allowed;
use tripline_protocol::{Subject, Watched};

use crate::rig::{Rig, sorted};

#[tokio::test]
async fn f27_a_slow_copy_is_one_event_and_a_file_from_downtime_is_found() {
    let rig = Rig::new().await;
    fs::create_dir(rig.path("in")).unwrap();
    rig.watch("t", rig.folder("in", 1000));
    let agent = rig.start();
    rig.settled().await;
    let mut file = File::create(rig.path("in/a.csv")).unwrap();
    for _ in 0..5 {
        file.write_all(&[b'x'; 1000]).unwrap();
        sleep(Duration::from_millis(300)).await;
    }
    rig.events(1, "name").await;
    let modified = Timestamp::try_from(file.metadata().unwrap().modified().unwrap()).unwrap();
    assert_eq!(
        rig.world.lock().events[0].event,
        json!({"path": rig.text("in/a.csv"), "name": "a.csv", "size": 5000, "modified": modified})
    );
    agent.stop().await;

    rig.write("in/b.csv", "b");
    let _agent = rig.start();
    rig.events(2, "name").await;
    rig.settled().await;
    assert_eq!(rig.events(2, "name").await, ["a.csv", "b.csv"]);
}

#[tokio::test]
async fn f28_a_folder_may_be_missing_and_go_and_come_back() {
    let rig = Rig::new().await;
    rig.watch("t", rig.folder("in", 500));
    let _agent = rig.start();
    rig.problem("t", "does not exist").await;
    rig.write("in/x.txt", "x");
    rig.events(1, "name").await;
    rig.no_problem().await;

    fs::remove_dir_all(rig.path("in")).unwrap();
    rig.problem("t", "does not exist").await;
    rig.write("in/y.txt", "y");
    rig.events(2, "name").await;

    rig.write("in/fleeting.txt", "");
    sleep(Duration::from_millis(100)).await;
    fs::remove_dir_all(rig.path("in")).unwrap();
    rig.write("in/z.txt", "z");
    assert_eq!(rig.events(3, "name").await, ["x.txt", "y.txt", "z.txt"]);
}

#[tokio::test]
async fn a_first_look_sends_what_arrived_since_the_trigger_began() {
    let rig = Rig::new().await;
    rig.write("in/before", "");
    rig.write("elsewhere/moved", "");
    let moved = File::open(rig.path("elsewhere/moved")).unwrap();
    moved.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    rig.watch_since("t", rig.folder("in", 0), Timestamp::now());
    // Files are dated by a clock that ticks only every few milliseconds.
    sleep(Duration::from_millis(50)).await;
    fs::rename(rig.path("elsewhere/moved"), rig.path("in/moved")).unwrap();
    rig.write("in/written", "");
    let _agent = rig.start();
    rig.settled().await;
    assert_eq!(rig.events(2, "name").await, ["moved", "written"]);
}

#[tokio::test]
async fn a_file_that_was_settling_at_a_pause_is_sent_after_it_and_no_other_is() {
    let rig = Rig::new().await;
    rig.write("in/done", "a");
    rig.write("in/sent", "a");
    rig.watch("t", rig.folder("in", 0));
    let _agent = rig.start();
    rig.events(2, "name").await;
    rig.world.lock().watches[0].subject = rig.folder("in", 3_600_000);
    rig.settled().await;
    File::options().append(true).open(rig.path("in/sent")).unwrap().write_all(b"b").unwrap();
    rig.write("in/settling", "a");
    rig.write("in/copying", "a");

    let mut watch = rig.world.lock().watches.remove(0);
    watch.earlier.push(Watched { since: watch.since, until: Timestamp::now() });
    rig.settled().await;
    rig.write("in/paused", "a");
    rig.write("in/copying", "ab");
    fs::rename(rig.path("in/done"), rig.path("in/done.bak")).unwrap();
    rig.settled().await;
    (watch.since, watch.subject) = (Timestamp::now(), rig.folder("in", 0));
    rig.world.lock().watches.push(watch);
    rig.events(4, "name").await;
    rig.settled().await;
    assert_eq!(rig.events(4, "name").await, ["done", "sent", "settling", "copying"]);
}

#[tokio::test]
async fn a_first_look_dates_files_by_the_move_of_their_folder() {
    let rig = Rig::new().await;
    rig.write("in/old/before", "");
    rig.write("staged/deep/moved", "");
    // Files are dated by a clock that ticks only every few milliseconds.
    sleep(Duration::from_millis(50)).await;
    let all =
        Subject::File { folder: rig.text("in"), pattern: None, recursive: true, settle_ms: 0 };
    rig.watch_since("t", all, Timestamp::now());
    sleep(Duration::from_millis(50)).await;
    fs::rename(rig.path("staged"), rig.path("in/staged")).unwrap();
    rig.write("in/old/written", "");
    let _agent = rig.start();
    rig.settled().await;
    assert_eq!(rig.events(2, "name").await, ["moved", "written"]);
}

#[tokio::test]
async fn f67_side_files_start_nothing_unless_the_pattern_names_them() {
    let rig = Rig::new().await;
    fs::create_dir_all(rig.path("in/.Trash-1000")).unwrap();
    for (trigger, pattern) in [("all", None), ("sheets", Some("*.xlsx")), ("locks", Some("~$*"))] {
        let (folder, pattern) = (rig.text("in"), pattern.map(String::from));
        rig.watch(trigger, Subject::File { folder, pattern, recursive: true, settle_ms: 100 });
    }
    let _agent = rig.start();
    rig.settled().await;
    for name in [
        "~$report.xlsx",
        "._report.xlsx",
        ".DS_Store",
        "a.xlsx.crdownload",
        ".Trash-1000/old.xlsx",
        "report.xlsx",
    ] {
        rig.write(&format!("in/{name}"), "x");
    }
    rig.events(3, "name").await;
    rig.settled().await;
    let events = &rig.world.lock().events;
    let sent =
        events.iter().map(|it| format!("{} {}", it.trigger, it.event["name"].as_str().unwrap()));
    assert_eq!(
        sorted(sent.collect()),
        ["all report.xlsx", "locks ~$report.xlsx", "sheets report.xlsx"]
    );
}

#[tokio::test]
async fn a_first_look_allows_for_the_servers_clock() {
    for hours in [-3, 3] {
        let (rig, skew) = (Rig::new().await, SignedDuration::from_hours(hours));
        rig.write("in/before", "");
        rig.world.lock().skew = skew;
        let _agent = rig.start();
        // The agent knows the server's clock only to within the time that a call takes.
        rig.settled().await;
        rig.settled().await;
        let since = Timestamp::now() + skew;
        sleep(Duration::from_millis(50)).await;
        rig.write("in/after", "");
        rig.watch_since("t", rig.folder("in", 0), since);
        rig.events(1, "name").await;
        rig.settled().await;
        assert_eq!(rig.events(1, "name").await, ["after"], "{hours} hours");
    }
}

#[tokio::test]
async fn pattern_and_recursive_choose_files_whatever_their_names() {
    let rig = Rig::new().await;
    rig.write("outside/secret.csv", "");
    rig.write("staged/deep/moved.csv", "");
    fs::create_dir(rig.path("in")).unwrap();
    for (trigger, recursive) in [("flat", false), ("deep", true)] {
        let (folder, pattern) = (rig.text("in"), Some("?*.csv".into()));
        rig.watch(trigger, Subject::File { folder, pattern, recursive, settle_ms: 50 });
    }
    let _agent = rig.start();
    rig.settled().await;
    let names = ["$(id) \"a\" 'b'\n.csv", "..csv", "UP.CSV", "отчёт 報告.csv"];
    names.iter().for_each(|name| rig.write(&format!("in/{name}"), ""));
    rig.write("in/other.txt", "");
    symlink(rig.path("outside"), rig.path("in/link")).unwrap();
    symlink(rig.path("outside/secret.csv"), rig.path("in/link.csv")).unwrap();
    fs::rename(rig.path("staged"), rig.path("in/folder.csv")).unwrap();
    rig.events(9, "name").await;
    rig.settled().await;

    let paths_of = |trigger: &str| {
        let world = rig.world.lock();
        let events = world.events.iter().filter(|one| one.trigger == trigger);
        sorted(events.map(|one| one.event["path"].as_str().unwrap().to_owned()).collect())
    };
    let mut expected = names.map(|name| rig.text(&format!("in/{name}"))).to_vec();
    assert_eq!(paths_of("flat"), expected);
    expected.push(rig.text("in/folder.csv/deep/moved.csv"));
    assert_eq!(paths_of("deep"), sorted(expected));
}

#[tokio::test]
async fn a_name_that_is_not_unicode_is_a_problem_until_it_is_renamed() {
    let rig = Rig::new().await;
    rig.write("in/fine", "");
    let latin1 = rig.path("in").join(OsStr::from_bytes(b"caf\xe9"));
    fs::write(&latin1, "").unwrap();
    rig.watch("t", rig.folder("in", 0));
    let _agent = rig.start();
    rig.problem("t", "is not Unicode").await;
    fs::rename(latin1, rig.path("in/café")).unwrap();
    rig.no_problem().await;
    assert_eq!(rig.events(2, "name").await, ["fine", "café"]);
}

#[tokio::test]
async fn a_folder_that_gives_no_notices_is_scanned() {
    let rig = Rig::new().await;
    // As on a share, files come to /proc unannounced: here one for each that the script opens.
    let script = ["-c", "read line; exec 7</dev/null; read line"];
    let mut script = Command::new("sh").args(script).stdin(Stdio::piped()).spawn().unwrap();
    let (folder, pattern) = (format!("/proc/{}/fdinfo", script.id()), Some("7".into()));
    rig.watch("t", Subject::File { folder, pattern, recursive: false, settle_ms: 0 });
    let _agent = rig.start();
    rig.settled().await;
    script.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    assert_eq!(rig.events(1, "name").await, ["7"]);
    script.wait().unwrap();
}

#[tokio::test]
async fn growth_that_gives_no_notice_still_delays_the_event() {
    let rig = Rig::new().await;
    rig.write("in/first", "");
    rig.write("in/growing", "");
    // Writes through a name outside the folder give the folder no notice, like those to a share.
    fs::hard_link(rig.path("in/growing"), rig.path("back-door")).unwrap();
    let mut file = File::options().append(true).open(rig.path("back-door")).unwrap();
    rig.watch("t", rig.folder("in", 1000));
    let _agent = rig.start();
    for _ in 0..8 {
        file.write_all(b"x").unwrap();
        sleep(Duration::from_millis(200)).await;
    }
    assert_eq!(rig.events(2, "name").await, ["first", "growing"]);
    assert_eq!(rig.world.lock().events[1].event["size"], 8);
}

#[tokio::test]
async fn a_folder_outside_the_allowed_ones_is_a_problem() {
    let mut rig = Rig::new().await;
    for file in ["ok/in/a", "okay/b", "private/deep/c", "private/d"] {
        rig.write(file, "");
    }
    symlink(rig.path("private/deep"), rig.path("ok/link")).unwrap();
    symlink(rig.path("ok"), rig.path("alias")).unwrap();
    rig.settings.folders = Allowed::Only(vec![rig.path("alias")]);
    let refused = ["okay", "ok/../private", "ok/link", "ok/link/..", "ok/none/../../private"];
    refused.iter().for_each(|folder| rig.watch(folder, rig.folder(folder, 0)));
    rig.watch("allowed", rig.folder("okay/../ok/in", 0));
    let _agent = rig.start();
    for folder in refused {
        rig.problem(folder, "is not allowed on this agent").await;
    }
    assert_eq!(rig.events(1, "path").await, [rig.text("ok/in/a")]);
}

#[tokio::test]
async fn it_follows_changed_triggers_and_ignores_its_own_files() {
    let rig = Rig::new().await;
    rig.write("old/a", "");
    rig.watch("old", rig.folder("old", 0));
    let _agent = rig.start();
    rig.events(1, "name").await;
    rig.world.lock().watches.clear();
    let all = Subject::File { folder: rig.text(""), pattern: None, recursive: true, settle_ms: 0 };
    rig.watch_since("new", all, Timestamp::now());
    rig.settled().await;
    rig.write("old/b", "");
    rig.settled().await;
    assert_eq!(rig.events(2, "name").await, ["a", "b"]);
    assert_eq!(rig.world.lock().events[1].trigger, "new");
}

#[tokio::test]
async fn ten_thousand_files_at_once_are_ten_thousand_events() {
    let rig = Rig::new().await;
    fs::create_dir(rig.path("in")).unwrap();
    rig.watch("t", rig.folder("in", 200));
    let _agent = rig.start();
    rig.settled().await;
    (0..10_000).for_each(|number| _ = File::create(rig.path(&format!("in/{number}"))).unwrap());
    rig.events(10_000, "name").await;
    rig.settled().await;
    let names = rig.events(10_000, "name").await;
    assert_eq!((names.len(), names.iter().collect::<HashSet<_>>().len()), (10_000, 10_000));
}

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tripline_ports::MAX_PAGE_BYTES;

use super::*;
use crate::mail::position::SWEEP;

#[tokio::test]
async fn twenty_a_check_oldest_first_and_read_only_when_acknowledged() {
    let server = Dovecot::start();
    let mut client = server.client();
    client.append("INBOX (\\Seen)", mail("read").as_bytes());
    client.append("INBOX (\\Deleted \\Seen)", mail("deleted").as_bytes());
    let all: Vec<_> = (1..=25).map(|n| n.to_string()).collect();
    all.iter().for_each(|n| client.append("INBOX", mail(n).as_bytes()));
    let mut trigger = Trigger::on(&server);
    assert_eq!(subjects(&trigger.read().await.unwrap()), all[..20]);
    assert_eq!(server.unread(), 25);
    assert_eq!(trigger.check().await, all[..20]);
    assert_eq!(server.unread(), 5);
    assert_eq!(trigger.check().await, all[20..]);
    assert!(trigger.check().await.is_empty());
}

#[tokio::test]
async fn filters_see_decoded_headers_and_leave_other_mail_unread() {
    let server = Dovecot::start();
    let sender = "From: =?ISO-8859-1?Q?J=F8rgen?= <billing@example.com>";
    server.deliver(format!("{sender}\r\nSubject: =?utf-8?B?UsOpc3Vtw6k=?= \"a\"\r\n\r\n"));
    server.deliver(format!("{sender}\r\nSubject: Lunch\r\n\r\n"));
    server.deliver("From: cy@example.com\r\nSubject: Résumé \"a\" 2\r\n\r\n");
    let mut trigger = Trigger::on(&server);
    for (from, subject, want) in [
        ("JØRGEN", "", &["Résumé \"a\"", "Lunch"][..]),
        ("", "RÉSUMÉ \"a", &["Résumé \"a\"", "Résumé \"a\" 2"]),
        ("", "*", &[]),
        ("Billing@Example.com", "résumé", &["Résumé \"a\""]),
    ] {
        trigger.ask.input = json!({"from": from, "subject": subject});
        assert_eq!(subjects(&trigger.read().await.unwrap()), want);
    }
    trigger.check().await;
    assert_eq!(server.unread(), 2);
}

#[tokio::test]
async fn a_backlog_of_other_mail_hides_nothing() {
    let server = Dovecot::start();
    let mut client = server.client();
    (0..SWEEP + 10).for_each(|n| client.append("INBOX", mail(n).as_bytes()));
    client.append("INBOX", mail("wanted-1").as_bytes());
    let mut trigger = Trigger::on(&server);
    trigger.ask.input["subject"] = "wanted".into();
    assert_eq!(subjects(&trigger.read().await.unwrap()), ["wanted-1"]);
    server.deliver(mail("wanted-2"));
    assert_eq!(trigger.check().await, ["wanted-2"]);
    assert_eq!(trigger.check().await, ["wanted-1"], "it was never acknowledged");
}

#[tokio::test]
async fn folders_are_named_as_people_see_them() {
    let server = Dovecot::start();
    let mut client = server.client();
    client.run("CREATE \"Entw&APw-rfe &- mehr\"");
    client.append("\"Entw&APw-rfe &- mehr\"", mail("filed").as_bytes());
    let mut trigger = Trigger::on(&server);
    trigger.ask.input["folder"] = "Entwürfe & mehr".into();
    assert_eq!(trigger.check().await, ["filed"]);
    trigger.ask.input["folder"] = "No \"such\"\r\nfolder".into();
    assert_says(&trigger.read().await.unwrap_err(), "refused to open the folder");
}

#[tokio::test]
async fn a_baseline_passes_over_old_mail_even_after_a_rebuild() {
    let server = Dovecot::start();
    server.client().append("INBOX \"03-May-2020 10:00:00 +0000\"", mail("old").as_bytes());
    let mut trigger = Trigger::on(&server);
    trigger.ask.now = "2021-01-01T00:00:00Z".parse().unwrap();
    trigger.ask.is_baseline = true;
    assert!(trigger.check().await.is_empty());
    trigger.ask.is_baseline = false;
    assert!(trigger.check().await.is_empty());
    server.deliver(mail("new"));
    assert_eq!(trigger.check().await, ["new"]);
    server.rebuild();
    assert_eq!(trigger.check().await, ["new"]);
    assert_eq!(server.unread(), 1);
}

#[tokio::test]
async fn f25_a_connection_that_dies_silently_times_out_and_loses_nothing() {
    let server = Dovecot::start();
    server.deliver(mail("a"));
    server.deliver(mail("b"));
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("imap://{}", relay.local_addr().unwrap());
    let port = server.port;
    // Passes everything on until the second mail is asked for, and ends when the client hangs up.
    let relay = tokio::spawn(async move {
        let (mut from_client, mut to_client) = relay.accept().await.unwrap().0.into_split();
        let dovecot = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        let (mut from_server, mut to_server) = dovecot.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_server, &mut to_client).await });
        let (mut sent, mut is_dead) = (Vec::new(), false);
        while from_client.read_buf(&mut sent).await.unwrap() > 0 {
            is_dead |= String::from_utf8_lossy(&sent).contains("UID FETCH 2 ");
            if !is_dead {
                to_server.write_all(&std::mem::take(&mut sent)).await.unwrap();
            }
        }
        is_dead
    });
    let mut dying = Trigger::new(json!({"url": url, "username": USER, "password": PASSWORD}));
    dying.ask.timeout = Duration::from_secs(4);
    let failure = dying.read().await.unwrap_err();
    assert_eq!(failure.severity, Severity::Transient);
    assert_says(&failure, "did not answer within 4s");
    assert!(tokio::time::timeout(Duration::from_secs(30), relay).await.unwrap().unwrap());

    let mut trigger = Trigger::on(&server);
    assert_eq!(trigger.check().await, ["a", "b"]);
    assert!(trigger.check().await.is_empty());
}

#[tokio::test]
async fn f26_a_rebuilt_mailbox_keeps_its_ids_and_voids_old_marks() {
    let server = Dovecot::start();
    server.deliver(mail("a"));
    server.deliver("Subject: no Message-ID\r\n\r\n");
    let mut trigger = Trigger::on(&server);
    let before = trigger.read().await.unwrap();
    trigger.acknowledge(&before).await;
    server.rebuild();
    server.deliver(mail("c"));
    trigger.acknowledge(&before).await;
    assert_eq!(server.unread(), 3);
    let mut after = trigger.read().await.unwrap();
    trigger.acknowledge(&after).await;
    assert_eq!(server.unread(), 0);
    after.retain(|item| before.iter().all(|fired| fired.id != item.id));
    assert_eq!(subjects(&after), ["c"]);
}

#[tokio::test]
async fn attachments_and_arrival_times_come_through_the_server() {
    let server = Dovecot::start();
    server.client().append("INBOX \" 3-May-2020 12:00:00 +0200\"", message::WITH_FILES);
    let item = &Trigger::on(&server).read().await.unwrap()[0];
    let direct =
        crate::mail::read_message(message::WITH_FILES, "2020-05-03T10:00:00Z".parse().ok());
    assert_eq!(item.json, direct.json);
    assert_eq!((&item.attachments, item.date), (&direct.attachments, direct.date));
}

#[tokio::test]
async fn a_mail_over_the_limit_is_cut_and_blocks_no_other() {
    let server = Dovecot::start();
    let line = format!("{}\r\n", "x".repeat(1022));
    server.deliver(mail("huge") + &line.repeat(MAX_PAGE_BYTES / 1024));
    server.deliver(mail("small"));
    let items = Trigger::on(&server).read().await.unwrap();
    assert_eq!(subjects(&items), ["huge", "small"]);
    assert_eq!(
        items.iter().map(|item| event(item)["truncated"].clone()).collect::<Vec<_>>(),
        [true, false]
    );
}

#[tokio::test]
async fn f51_filters_see_raw_headers_in_the_mails_charset() {
    let server = Dovecot::start();
    server.deliver(
        b"Subject: Best\xe4tigung\r\nContent-Type: text/plain; charset=ISO-8859-1\r\n\r\n",
    );
    server.deliver(
        b"Subject: \xe4\xc1\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n\
        --b\r\nContent-Type: text/plain; charset=koi8-r\r\n\r\nHi\r\n--b--\r\n",
    );
    for (filter, subject) in [("bestätigung", "Bestätigung"), ("да", "Да")] {
        let mut trigger = Trigger::on(&server);
        trigger.ask.input["subject"] = filter.into();
        assert_eq!(subjects(&trigger.read().await.unwrap()), [subject]);
    }
}

#[tokio::test]
async fn new_mail_is_taken_even_if_another_reads_it_first() {
    let server = Dovecot::start();
    let append = |target, subject| server.client().append(target, mail(subject).as_bytes());
    append("INBOX (\\Seen) \"03-May-2020 10:00:00 +0000\"", "read before the start");
    let (mut trigger, mut other) = (Trigger::on(&server), Trigger::on(&server));
    assert!(trigger.check().await.is_empty() && other.check().await.is_empty());
    append("INBOX (\\Seen) \"03-May-2020 10:00:00 +0000\"", "moved here");
    append("INBOX (\\Seen)", "read");
    append("INBOX", "unread");
    assert_eq!(other.check().await, ["read", "unread"]);
    assert_eq!(trigger.check().await, ["read", "unread"]);
    assert!(trigger.check().await.is_empty());
}

#[tokio::test]
async fn read_mail_that_came_since_the_last_check_survives_a_rebuild() {
    let server = Dovecot::start();
    let mut trigger = Trigger::on(&server);
    trigger.ask.now = "2020-05-03T00:00:00Z".parse().unwrap();
    server.client().append("INBOX \"03-May-2020 09:00:00 +0000\"", mail("taken").as_bytes());
    assert_eq!(trigger.check().await, ["taken"]);
    server.rebuild();
    let mut client = server.client();
    client.run("SELECT INBOX");
    client.append("INBOX \"03-May-2020 11:00:00 +0000\"", mail("read").as_bytes());
    client.run("UID STORE 1:* +FLAGS (\\Seen)");
    trigger.ask.since = "2020-05-03T10:00:00Z".parse().ok();
    assert_eq!(trigger.check().await, ["read"]);
}

#[tokio::test]
async fn only_mail_from_before_an_upgrade_may_be_known_by_its_message_id() {
    let server = Dovecot::start();
    server.deliver(mail("taken"));
    let mut trigger = Trigger::on(&server);
    trigger.check().await;
    let validity = trigger.ask.memo.take().unwrap()["validity"].take();
    trigger.ask.memo =
        Some(json!({"validity": validity, "frontier": 2, "sweep": 0, "baseline": null}));
    let mut client = server.client();
    client.run("SELECT INBOX");
    client.run("STORE 1 -FLAGS (\\Seen)");
    client.append("INBOX (\\Seen)", mail("never listed").as_bytes());
    client.append("INBOX", mail("new").as_bytes());
    drop(client);
    trigger.ask.now = Timestamp::now();
    let flags =
        |items: &[Polled]| items.iter().map(|it| it.predates_fingerprint).collect::<Vec<_>>();
    let items = trigger.read().await.unwrap();
    assert_eq!(subjects(&items), ["taken", "new"]);
    assert_eq!(flags(&items), [true, false]);

    server.rebuild();
    // Dovecot takes a date more than two hours ahead for the present.
    let later =
        (trigger.ask.now + jiff::SignedDuration::from_hours(1)).strftime("%d-%b-%Y %T +0000");
    server.client().append(&format!("INBOX \"{later}\""), mail("later").as_bytes());
    assert_eq!(flags(&trigger.read().await.unwrap()), [true, true, true, false]);
}

#[tokio::test]
async fn a_mail_that_the_server_cannot_read_blocks_no_other() {
    // A server that hangs up costs the mail beside the bad one a check.
    for (server, checks) in [(Dovecot::start_refusing(), 1), (Dovecot::start(), 2)] {
        let mut trigger = Trigger::on(&server);
        trigger.check().await;
        ["a", "damaged", "c"].into_iter().for_each(|subject| server.deliver(mail(subject)));
        server.set_readable("damaged", false);
        let mut taken = Vec::new();
        for _ in 0..checks {
            taken.extend(trigger.check().await);
        }
        assert_eq!(taken, ["a", "c"]);
        server.deliver(mail("d"));
        assert_eq!(trigger.check().await, ["d"]);
        let problem = trigger.problem.clone().unwrap();
        assert!(problem.starts_with("the mail with UID 2 "), "{problem}");

        server.set_readable("damaged", true);
        let mut client = server.client();
        client.run("SELECT INBOX");
        client.run("UID STORE 2 +FLAGS (\\Seen)");
        assert_eq!((trigger.check().await, trigger.problem), (vec!["damaged".to_owned()], None));
    }
}

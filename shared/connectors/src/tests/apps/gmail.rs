use tripline_ports::MAX_PAGE_BYTES;
use tripline_test_mocks::Gmail;

use super::*;

const INVOICE: &str = "From: =?UTF-8?Q?Z=C3=BCrich_Billing?= <billing@acme.example>\r\n\
    To: books@example.com, Sam <sam@example.com>\r\n\
    Subject: =?UTF-8?Q?Invoice_=E2=84=967?=\r\n \"March\" OR from:me\r\n\
    Message-ID: <7@acme.example>\r\n\
    Content-Type: multipart/mixed; boundary=b\r\n\r\n\
    --b\r\nContent-Type: text/plain\r\n\r\nPlease pay???>>>\r\n\
    --b\r\nContent-Type: application/pdf\r\nContent-Transfer-Encoding: base64\r\n\
    Content-Disposition: attachment; filename=7.pdf\r\n\r\nJVBERv/+\r\n--b--\r\n";

async fn start() -> Gmail {
    let mock = Gmail::start().await;
    mock.set_now(at(0));
    mock
}

fn wanted(mock: &Gmail, filter: Value) -> Subscription {
    subscription("gmail", mock.token_fields(), "mail.received", filter)
}

fn note(subject: &str) -> String {
    format!("From: sam@example.com\r\nMessage-ID: <same>\r\nSubject: {subject}\r\n\r\nHello")
}

#[tokio::test]
async fn reads_a_mail_with_its_attachments() {
    let mock = start().await;
    let id = mock.receive(INVOICE);
    let [mail] = &Poll::new(wanted(&mock, json!({}))).list(None).await.unwrap()[..] else {
        panic!()
    };
    let mut file = json!({"name": "7.pdf", "content_type": "application/pdf", "size": 6});
    let want = json!({
        "id": id, "thread_id": id, "message_id": "7@acme.example", "labels": ["INBOX", "UNREAD"],
        "from": "billing@acme.example", "from_name": "Zürich Billing",
        "to": ["books@example.com", "sam@example.com"],
        "subject": "Invoice №7 \"March\" OR from:me", "date": at(0), "text": "Please pay???>>>",
        "attachments": [file], "truncated": false, "cc": [], "reply_to": [], "html": "",
    });
    assert_eq!(event(mail), want);
    assert_eq!((&mail.id, mail.date), (&Some(json!(id)), Some(at(0))));
    file["base64"] = "JVBERv/+".into();
    let files: Value = serde_json::from_str(mail.attachments.as_ref().unwrap()).unwrap();
    assert_eq!(files, json!([file]));
}

#[tokio::test]
async fn a_filter_is_part_of_the_text_and_never_a_search() {
    let mock = start().await;
    mock.receive(INVOICE);
    let rows = [
        (json!({"from": "ZÜRI"}), 1),
        (json!({"from": "ling@acme", "to": "SAM@", "subject": "voice №7"}), 1),
        (json!({"subject": "\"march\" or from:"}), 1),
        (json!({"subject": "x OR Invoice"}), 0),
        (json!({"from": "billing", "to": "billing"}), 0),
    ];
    for (filter, count) in rows {
        let listed = Poll::new(wanted(&mock, filter.clone())).list(None).await.unwrap();
        assert_eq!(listed.len(), count, "{filter}");
    }
    assert_eq!(mock.calls().iter().filter(|call| call.ends_with("format=raw")).count(), 3);
}

#[tokio::test]
async fn lists_what_was_received_since_across_pages() {
    let mock = start().await;
    mock.set_page_limit(2);
    mock.receive(note("old"));
    mock.set_now(at(10));
    mock.add(note("archived"), &[]);
    mock.add(note("to myself"), &["SENT", "INBOX"]);
    for label in ["SENT", "DRAFT", "SPAM"] {
        mock.add(note(label), &[label]);
    }
    mock.receive(note("new"));
    let mut poll = Poll::new(wanted(&mock, json!({})));
    poll.ask.since = Some(at(10));
    let mut subjects = poll.news("/subject").await;
    subjects.sort();
    assert_eq!(subjects, ["archived", "new", "to myself"]);
    assert_eq!(poll.news("/subject").await, NOTHING);
}

#[tokio::test]
async fn a_failure_within_a_page_loses_nothing() {
    let mock = start().await;
    let ids = ["a", "b", "c"].map(|subject| mock.receive(note(subject)));
    let mut poll = Poll::new(wanted(&mock, json!({})));
    mock.pass_next(4);
    mock.rate_limit_next(1);
    mock.rate_limit_next(1);
    let (first, next) = poll.page(None).await.unwrap();
    assert_eq!(failure(poll.page(next.clone()).await).severity, Severity::Transient);
    mock.delete(&ids[1]);
    let all = [first, poll.list(next).await.unwrap()].concat();
    assert_eq!(
        all.iter().map(|mail| event(mail)["subject"].clone()).collect::<Vec<_>>(),
        ["a", "c"]
    );
}

#[tokio::test]
async fn a_mail_too_large_for_a_page_gives_its_headers() {
    let mock = start().await;
    mock.receive(note("huge") + &"x".repeat(MAX_PAGE_BYTES));
    let mail = event(&Poll::new(wanted(&mock, json!({}))).list(None).await.unwrap()[0]);
    assert_eq!((&mail["subject"], &mail["truncated"]), (&json!("huge"), &json!(true)));
}

#[tokio::test]
async fn a_label_is_found_by_its_name() {
    let mock = start().await;
    let mut wanted = wanted(&mock, json!({"label": "bills & more"}));
    assert_refused(subscribe(&mut wanted).await, "no label \"bills & more\"");
    assert!(unchecked(&wanted).await.contains("no label"));
    let label = mock.add_label("Bills & More");
    working(&wanted).await;
    mock.answer_next(400, json!({"error": {"errors": [{"reason": "failedPrecondition"}]}}));
    assert_eq!(failure(check(&wanted).await).severity, Severity::Transient);
    mock.set_page_limit(1);
    mock.receive(note("plain"));
    mock.add(note("first"), &[&label]);
    mock.add(note("second"), &[&label]);
    assert_eq!(Poll::new(wanted).news("/subject").await, ["second", "first"]);
}

/// A poll that has made its first check, at minute 0, and now looks back to minute 540.
async fn listening(mock: &Gmail, filter: Value) -> Poll {
    let mut poll = Poll::new(wanted(mock, filter));
    (poll.ask.is_baseline, poll.ask.since) = (true, Some(at(-60)));
    poll.news("/subject").await;
    (poll.ask.is_baseline, poll.ask.since) = (false, Some(at(540)));
    mock.set_now(at(600));
    poll
}

fn downloads(mock: &Gmail) -> usize {
    mock.calls().iter().filter(|call| call.contains("/messages/")).count()
}

#[tokio::test]
async fn late_and_unspammed_mail_fires_and_old_mail_that_is_put_back_does_not() {
    let mock = start().await;
    let old = [mock.import(note("old"), &[], at(-999))];
    let mut poll = listening(&mock, json!({})).await;
    mock.set_page_limit(2);
    mock.import(note("imported"), &["INBOX"], at(-999));
    let spam = [mock.import(note("not spam"), &["SPAM"], at(5))];
    let own = [mock.add(note("to myself"), &["SENT"])];
    mock.add(note("draft"), &["DRAFT"]);
    mock.delete(&mock.receive(note("deleted")));
    assert_eq!(poll.news("/subject").await, ["imported"]);
    mock.unlabel(&spam, "SPAM");
    mock.label(&own, "INBOX");
    mock.label(&old, "TRASH");
    mock.unlabel(&old, "TRASH");
    mock.label(&old, "INBOX");
    assert_eq!(poll.news("/subject").await, ["not spam", "to myself"]);
}

#[tokio::test]
async fn a_check_with_nothing_new_downloads_nothing() {
    let mock = start().await;
    let mut poll = listening(&mock, json!({})).await;
    let ids = [mock.receive(note("new"))];
    assert_eq!(poll.news("/subject").await, ["new"]);
    mock.unlabel(&ids, "UNREAD");
    mock.add(note("reply"), &["SENT"]);
    assert_eq!(poll.news("/subject").await, NOTHING);
    assert_eq!(downloads(&mock), 2, "its headers and its bytes, once");
}

#[tokio::test]
async fn mail_fires_when_it_gets_the_label_even_if_it_loses_it_before_the_check() {
    let mock = start().await;
    let label = mock.add_label("Bills");
    let old: Vec<_> = (0..250).map(|n| mock.import(note(&n.to_string()), &[], at(-999))).collect();
    let mut poll = listening(&mock, json!({"label": "Bills"})).await;
    mock.receive(note("other"));
    mock.unlabel(&[mock.add(note("filed away"), &[&label])], &label);
    assert_eq!(poll.news("/subject").await, ["filed away"]);
    mock.label(&old, &label);
    let (_, next) = poll.page(None).await.unwrap();
    assert!(next.unwrap().to_string().len() < 1000);
    assert_eq!(poll.news("/subject").await.len(), 250);
}

#[tokio::test]
async fn without_a_history_mail_is_listed_by_its_time() {
    let mock = start().await;
    let mut poll = listening(&mock, json!({})).await;
    mock.receive(note("expired"));
    mock.expire_history();
    assert_eq!(poll.news("/subject").await, ["expired"]);
    mock.import(note("late"), &[], at(5));
    assert_eq!(poll.news("/subject").await, ["late"]);

    // As after an upgrade, and when the connection is for another mailbox.
    for memo in [None, Some(json!({"mailbox": "other", "history_id": "1007", "withheld": []}))] {
        mock.import(note("never listed"), &[], at(5));
        poll.ask.memo = memo;
        assert_eq!(poll.news("/subject").await, NOTHING);
    }
}

#[tokio::test]
async fn a_mail_that_gmail_cannot_give_blocks_no_other() {
    let mock = start().await;
    let mut poll = listening(&mock, json!({})).await;
    let [_, damaged, lost, _] = ["a", "damaged", "lost", "d"].map(|it| mock.receive(note(it)));
    mock.set_broken(&[&damaged, &lost]);
    assert_eq!(poll.news("/subject").await, ["a", "d"]);
    assert!(poll.problem.take().unwrap().ends_with("(2 mails wait)"));
    mock.delete(&lost);
    mock.set_broken(&[&damaged]);
    mock.receive(note("e"));
    assert_eq!(poll.news("/subject").await, ["e"]);
    let want = format!("the mail {damaged} cannot be read: Gmail answered 500");
    assert!(poll.problem.take().unwrap().starts_with(&want));
    mock.set_broken(&[]);
    assert_eq!((poll.news("/subject").await, poll.problem), (vec!["damaged".to_owned()], None));
}

#[tokio::test]
async fn f51_f68_raw_headers_match_and_html_is_read() {
    let mock = start().await;
    let rest =
        "Cc: c@x\r\nReply-To: r@x\r\nContent-Type: text/html; charset=ISO-8859-1\r\n\r\n<td>1<td>2";
    for subject in [&b"Subject: Best\xe4tigung\r\n"[..], b"Subject: M\xe4rz\r\n"] {
        mock.receive([subject, rest.as_bytes()].concat());
    }
    let mails = Poll::new(wanted(&mock, json!({"subject": "bestätigung"}))).list(None).await;
    let fields =
        |mail| ["subject", "text", "html", "cc", "reply_to"].map(|it| event(mail)[it].take());
    let want = json!([["Bestätigung", "1\t2", "<td>1<td>2", ["c@x"], ["r@x"]]]);
    assert_eq!(json!(mails.unwrap().iter().map(fields).collect::<Vec<_>>()), want);
}

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::mail::read_message;

pub(super) const WITH_FILES: &[u8] = b"Message-ID: <1@example.com>\r\n\
From: =?iso-8859-1?Q?J=F8rgen?= <j@example.com>\r\n\
To: Team: ann@example.com, \"Bo, B\" <bo@example.com>;\r\n\
Subject: =?UTF-8?B?UmVjaG51bmcgZsO8cg==?=\r\n =?iso-8859-15?Q?_5_=A4?=\r\n\
Date: Mon, 3 May 27 06:30 EDT\r\n\
Content-Type: multipart/mixed; boundary=b\r\n\r\n\
--b\r\nContent-Type: text/plain; charset=windows-1252\r\n\
Content-Transfer-Encoding: quoted-printable\r\n\r\nGr=FC=DFe,\r\n5 =80\r\n\
--b\r\nContent-Type: Application/PDF\r\nContent-Transfer-Encoding: base64\r\n\
Content-Disposition: attachment; filename*0*=utf-8''M%C3%A4; filename*1=rz.pdf\r\n\r\nAP8=\r\n\
--b\r\nContent-Type: text/csv; charset=iso-8859-1; name=\"=?utf-8?Q?=C3=A5.csv?=\"\r\n\
Content-Transfer-Encoding: base64\r\n\r\n5Tsx\r\nDQo=\r\n\
--b\r\nContent-Type: text/plain\r\nContent-Disposition: attachment\r\n\
Content-Transfer-Encoding: quoted-printable\r\n\r\n=E5=\r\n!\r\n\
--b\r\nContent-Type: message/rfc822\r\n\r\nSubject: inner\r\n\r\nHi\r\n\
--b--\r\n";

#[test]
fn encoded_headers_and_text_are_decoded_and_files_keep_their_bytes() {
    let polled = read_message(WITH_FILES, None);
    let want = json!({
        "id": "1@example.com", "from": "j@example.com", "from_name": "Jørgen",
        "to": ["ann@example.com", "bo@example.com"], "subject": "Rechnung für 5 €",
        "date": "2027-05-03T10:30:00Z", "text": "Grüße,\n5 €", "truncated": false,
        "cc": [], "reply_to": [], "html": "", "fingerprint": polled.fingerprint,
        "attachments": [
            {"name": "März.pdf", "content_type": "application/pdf", "size": 2},
            {"name": "å.csv", "content_type": "text/csv", "size": 5},
            {"name": "attachment.txt", "content_type": "text/plain", "size": 2},
            {"name": "message.eml", "content_type": "message/rfc822", "size": 20},
        ],
    });
    assert_eq!(event(&polled), want);
    let files: Vec<Value> = serde_json::from_str(&polled.attachments.unwrap()).unwrap();
    let bytes = files.iter().map(|file| BASE64_STANDARD.decode(file["base64"].as_str().unwrap()));
    let want = [&b"\0\xff"[..], b"\xe5;1\r\n", b"\xe5!", b"Subject: inner\r\n\r\nHi"];
    assert_eq!(bytes.map(Result::unwrap).collect::<Vec<_>>(), want);
}

#[test]
fn the_text_of_other_charsets_and_of_html() {
    let both =
        b"--b\nContent-Type: text/plain\n\nplain\n--b\nContent-Type: text/html\n\n<p>rich\n--b--";
    for (kind, body, want) in [
        ("text/plain; charset=koi8-r", &b"\xe4\xc1"[..], "Да"),
        ("text/plain; charset=\"Shift_JIS\"", b"\x93\xfa\x96\x7b", "日本"),
        ("text/plain; charset=iso-2022-jp", b"\x1b$BF|K\\\x1b(B", "日本"),
        ("text/plain; charset=gb2312", b"\xc4\xe3\xba\xc3", "你好"),
        ("text/plain; charset=unheard-of", "\u{feff}é".as_bytes(), "é"),
        ("text/html", b"<style>p{}</style><p>Caf&eacute; <b>now</b></p>", "Café now"),
        ("multipart/alternative; boundary=b", both, "plain"),
    ] {
        let event = event(&read_message(
            &[b"Content-Type: ", kind.as_bytes(), b"\n\n", body].concat(),
            None,
        ));
        assert_eq!((&event["text"], &event["attachments"]), (&json!(want), &json!([])), "{kind}");
    }
}

#[test]
fn an_unreadable_date_is_the_time_of_arrival() {
    for date in ["", "Date: soon\n", "Date: 45 May 2027 10:00 +0000\n"] {
        let polled =
            read_message(format!("{date}To: a@b\n\n").as_bytes(), Some(Timestamp::UNIX_EPOCH));
        assert_eq!(event(&polled)["date"], "1970-01-01T00:00:00Z", "{date}");
    }
}

#[test]
fn a_mail_cut_anywhere_still_has_an_id() {
    for end in 0..WITH_FILES.len() {
        assert_ne!(event(&read_message(&WITH_FILES[..end], None))["id"], "", "{end}");
    }
}

#[test]
fn mail_nested_without_end_is_one_file() {
    let nested = "Content-Type: message/rfc822\n\n".repeat(100_000) + "Subject: inner\n\nHi";
    let encoded = format!(
        "Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n{}",
        BASE64_STANDARD.encode(&nested)
    );
    for raw in [format!("Content-Type: message/rfc822\n\n{nested}"), encoded] {
        let event = event(&read_message(format!("Subject: outer\n{raw}").as_bytes(), None));
        assert_eq!(event["subject"], "outer");
        assert_eq!(event["attachments"][0]["size"], nested.len());
    }
}

#[test]
fn parts_need_no_headers_and_keep_every_word() {
    let raw = "Subject: A message\nContent-Type: multipart/mixed; boundary=message\n\n\
        --message\n\nThe Message digest\n--message\nContent-Type: text/plain; name=digest.txt\n\n\
        message\n--message--";
    let polled = read_message(raw.as_bytes(), None);
    let (event, files) = (event(&polled), polled.attachments.unwrap());
    assert_eq!([&event["subject"], &event["text"]], ["A message", "The Message digest"]);
    assert!(files.contains("\"digest.txt\"") && files.contains("bWVzc2FnZQ=="), "{files}");
}

#[test]
fn a_mail_of_too_many_parts_is_cut() {
    let raw =
        "Content-Type: multipart/mixed; boundary=b\n".to_owned() + &"\n--b\n\n".repeat(60_000);
    assert_eq!(event(&read_message(raw.as_bytes(), None))["truncated"], true);
}

//! The ways in which mail programs build a message.

use super::*;
use crate::mail::read_message;

fn part(content_type: &str, body: &str) -> String {
    format!("Content-Type: {content_type}\r\n\r\n{body}")
}

fn plain(text: &str) -> String {
    part("text/plain", text)
}

fn html(page: &str) -> String {
    part("text/html", page)
}

fn multi(kind: &str, parts: &[String]) -> String {
    let boundary = format!("b{}b", parts.concat().len());
    let parts: String = parts.iter().map(|part| format!("--{boundary}\r\n{part}\r\n")).collect();
    part(&format!("multipart/{kind}; boundary={boundary}"), &format!("{parts}--{boundary}--"))
}

fn read(raw: impl AsRef<[u8]>) -> Value {
    event(&read_message(raw.as_ref(), None))
}

#[track_caller]
fn check(raw: String, text: &str, page: &str, files: &[&str]) {
    let event = read(&raw);
    let names: Vec<_> =
        event["attachments"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(json!([event["text"], event["html"], names]), json!([text, page, files]), "{raw}");
}

#[test]
fn f48_html_keeps_its_values_apart_and_its_links() {
    for (page, text) in [
        ("<td>Qty</td><td>2</td><td>15.00</td>", "Qty\t2\t15.00"),
        ("<div>Order 17</div><div>4 boxes</div>", "Order 17\n4 boxes"),
        (
            "<section>1</section><center>2</center><ul><li>3<li>4</ul>5<br>6<br><br>7",
            "1\n2\n3\n4\n5\n6\n\n7",
        ),
        (
            "<table><caption>A</caption><tr><td><p>1</p><td><td><p>2</p><tr><td><td>3</table>4",
            "A\n\n1\t\t2\n\n\t3\n4",
        ),
        (
            "<a href='https://x.example/?a=1&amp;b=2'>Pay</a> now",
            "Pay <https://x.example/?a=1&b=2> now",
        ),
        ("<a href=https://x.example>https://x.example</a>", "https://x.example"),
        ("<a href=mailto:a@b>a@b</a> <a href=#top>up</a>", "a@b up"),
        ("<A HREF=https://x.example><img alt=Pay src=p.png></A>", "Pay <https://x.example>"),
        (
            "<title>T</title><style>a>b{}</style><script>1<2</script><!--[if mso]>x<![endif]-->y",
            "y",
        ),
        ("In<b>voice</b>\n  &zwnj;&nbsp;19<sup>99</sup> &euro; &#x1F600;", "Invoice 19^99 € 😀"),
        ("<pre>a  b\nc</pre>d", "a  b\nc\n\nd"),
    ] {
        check(html(page), text, page, &[]);
    }
}

#[test]
fn no_nesting_is_too_deep() {
    assert_eq!(read(html(&("<table><tr><td>".repeat(50_000) + "deep")))["text"], "deep");
    let level = |n| format!("Content-Type: multipart/mixed; boundary=b{n}b\n\n--b{n}b\n");
    let event = read((0..20_000).map(level).collect::<String>() + "\ndeep");
    assert_eq!(event["attachments"][0]["content_type"], "multipart/mixed");
}

#[test]
fn text_around_files_is_whole() {
    let (image, pdf) =
        (part("image/png; name=a.png", "PNG"), part("application/pdf; name=a.pdf", "PDF"));
    check(
        multi("mixed", &[plain("Before"), image.clone(), plain("After")]),
        "Before\nAfter",
        "",
        &["a.png"],
    );
    let rich = multi("mixed", &[html("<p>Before"), pdf, html("<p>After")]);
    let apple = multi("alternative", &[plain("Before After"), rich]);
    check(apple, "Before After", "<p>Before\n<p>After", &["a.pdf"]);
    let listed = multi("mixed", &[html("<p>News"), image, plain("List footer")]);
    check(listed, "News\nList footer", "<p>News", &["a.png"]);
}

#[test]
fn a_placeholder_gives_way_to_the_html() {
    for (given, text) in [
        ("", "Order 17"),
        (" \r\n\u{a0}.", "Order 17"),
        ("Please use an HTML-capable mail reader.", "Order 17"),
        ("View this email in your browser: https://x.example/1", "Order 17"),
        ("Order 17: https://x.example/17.html", "Order 17: https://x.example/17.html"),
    ] {
        check(multi("alternative", &[plain(given), html("<p>Order 17")]), text, "<p>Order 17", &[]);
    }
    check(
        multi("alternative", &[plain("No HTML today"), html("<p>")]),
        "No HTML today",
        "<p>",
        &[],
    );
}

#[test]
fn flowed_lines_are_joined() {
    let sent = "One \r\nline.\r\n From here\r\n> Quoted \r\n> too \r\nOwn\r\n-- \r\nBo";
    let text = "One line.\nFrom here\n> Quoted too \nOwn\n-- \nBo";
    check(part("text/plain; format=flowed", sent), text, "", &[]);
    let sent = "https://x.exam \r\nple/1 and  \r\nmore";
    check(
        part("text/plain; format=Flowed; DelSp=Yes", sent),
        "https://x.example/1 and more",
        "",
        &[],
    );
}

#[test]
fn the_body_is_found_in_related_and_signed_mail() {
    let both = multi("alternative", &[plain("Hi"), part("text/watch-html", "Hi"), html("<b>Hi")]);
    let related = multi("related", &[both, part("image/jpeg", "JPG"), html("frame")]);
    let signed =
        multi("signed", &[related, part("application/pkcs7-signature; name=smime.p7s", "S")]);
    check(signed, "Hi", "<b>Hi", &["attachment.jpg", "attachment.html", "smime.p7s"]);
    let parts = [part("image/gif", "GIF"), part("text/html\r\nContent-ID: <root>", "<b>Hi")];
    check(multi("related; start=\"<root>\"", &parts), "Hi", "<b>Hi", &["attachment.gif"]);
}

#[test]
fn every_file_is_listed_once_under_a_name() {
    let named = |body| part("application/pdf; name=a.pdf", body);
    let mac = multi("appledouble", &[part("application/applefile; name=a.pdf", "R"), named("3")]);
    let inline = part("text/plain\r\nContent-Disposition: inline; filename=log.txt", "log");
    let parts = [plain("Hi"), named("1"), named("2"), mac, part("application/pdf", "4"), inline];
    check(
        multi("mixed", &parts),
        "Hi",
        "",
        &["a.pdf", "a.pdf", "a.pdf", "attachment.pdf", "log.txt"],
    );
    check(named("1"), "", "", &["a.pdf"]);
    check(part("text/plain; name=report.csv", "1,2"), "1,2", "", &["report.csv"]);
    let name = "application/pdf; name*0*=iso-8859-1'de'M%E4; name*1*=rz%20; name*2=\"1.pdf\"";
    check(part(name, "1"), "", "", &["März 1.pdf"]);
}

#[test]
fn a_forwarded_mail_and_an_invitation_are_files() {
    let inner = "Subject: inner\r\n".to_owned() + &multi("alternative", &[plain("a"), html("b")]);
    let forward = multi("mixed", &[plain("See this"), part("message/rfc822", &inner), plain("Bo")]);
    assert_eq!(read(&forward)["attachments"][0]["size"], inner.len());
    check(forward, "See this\nBo", "", &["message.eml"]);
    check(multi("digest", &[format!("\r\n{inner}")]), "", "", &["message.eml"]);

    let calendar = "BEGIN:VCALENDAR\r\nEND:VCALENDAR";
    let outlook =
        multi("alternative", &[plain("Come"), html("<p>Come"), part("text/calendar", calendar)]);
    check(outlook.clone(), "Come", "<p>Come", &["invite.ics"]);
    let google = multi("mixed", &[outlook, part("application/ics; name=meet.ics", calendar)]);
    check(google, "Come", "<p>Come", &["meet.ics"]);
}

#[test]
fn careless_encodings_are_read() {
    for (headers, body, text) in [
        ("text/plain", &b"Gr\xfc\xdfe"[..], "Grüße"),
        ("text/plain; charset=us-ascii", "Grüße".as_bytes(), "Grüße"),
        ("text/plain; charset=iso-8859-1", "Grüße".as_bytes(), "Grüße"),
        ("text/plain; charset=utf-7", b"Gr+APwA3w-e", "Grüße"),
        ("text/html", b"<meta charset=\"koi8-r\">\xe4\xc1", "Да"),
        (
            "text/plain\nContent-Transfer-Encoding: Quoted-Printable",
            b"?id=x&=\nb==C3=A9=",
            "?id=x&b=é",
        ),
        ("text/plain\nContent-Transfer-Encoding: base64", b"R3L!\n832U=", "Grüße"),
        ("multipart/mixed; boundary=absent", b"Hello", "Hello"),
    ] {
        let raw = [b"Content-Type: ", headers.as_bytes(), b"\n\n", body].concat();
        assert_eq!(read(raw)["text"], text, "{headers}");
    }
}

#[test]
fn f51_raw_headers_are_in_the_charset_of_the_text() {
    for (subject, rest, want) in [
        (&b"Best\xe4tigung"[..], part("text/plain; charset=ISO-8859-1", ""), "Bestätigung"),
        (b"Best\xe4tigung", part("text/plain; charset=utf-8", ""), "Bestätigung"),
        ("Bestätigung".as_bytes(), part("text/plain; charset=koi8-r", ""), "Bestätigung"),
        (b"\xe4\xc1", multi("mixed", &[part("text/plain; charset=koi8-r", "")]), "Да"),
        (b"\x1b$BF|K\\\x1b(B", part("text/plain; charset=iso-2022-jp", ""), "日本"),
    ] {
        let file = [b"From: ", subject, b" <a@b>\r\nSubject: ", subject, b"\r\n", rest.as_bytes()];
        let event = read(file.concat());
        assert_eq!([&event["subject"], &event["from_name"]], [want; 2]);
    }
    let event = read(b"Content-Type: application/pdf; name=\"M\xe4rz.pdf\"\n\n1");
    assert_eq!(event["attachments"][0]["name"], "März.pdf");
}

#[test]
fn f68_every_recipient_is_listed() {
    let event = read(
        "To: undisclosed-recipients:;\nCc: Team: a@x, B <b@x>;, c@x\nCc: d@x\n\
         Reply-To: \"Desk, The\" <desk@x>\n\n",
    );
    let want = json!([[], ["a@x", "b@x", "c@x", "d@x"], ["desk@x"]]);
    assert_eq!(json!([event["to"], event["cc"], event["reply_to"]]), want);
}

#[test]
fn the_largest_event_is_within_four_megabytes() {
    let (noise, many) = ("x\u{1}".repeat(700_000), "someone@example.com, ".repeat(20_000));
    let mut parts = vec![multi("alternative", &[plain(&noise), html(&noise)])];
    parts.extend(vec![part(&format!("a/b; name={}", "n".repeat(500)), ""); 2000]);
    let long = &noise[..100_000];
    let raw = format!(
        "Message-ID: <{long}>\nSubject: {long}\nFrom: {long} <{long}@x>\nTo: {many}\nCc: {many}\n\
         Reply-To: {many}\n{}",
        multi("mixed", &parts)
    );
    let polled = read_message(raw.as_bytes(), None);
    assert!((3_400_000..4_000_000).contains(&polled.json.len()), "{}", polled.json.len());
    assert_eq!(event(&polled)["truncated"], true);
}

#[test]
fn f47_a_fingerprint_is_of_what_the_sender_wrote() {
    let print = |raw: &str| read_message(raw.as_bytes(), None).fingerprint.unwrap();
    let mail = "Message-ID: <1>\nDate: 3 May 2027 10:00 +0000\nSubject: Scan\n".to_owned()
        + &multi("mixed", &[plain("Hi"), part("application/pdf", "one")]);
    assert_eq!(print(&format!("Received: by another\n{mail}")), print(&mail));
    for (old, new) in [("10:00", "10:01"), ("Scan", "Fax"), ("Hi", "Ho"), ("one", "two")] {
        assert_ne!(print(&mail.replace(old, new)), print(&mail), "{new}");
    }
    let undated = mail.replace("Date:", "X:");
    assert_ne!(print(&format!("Received: at ten\n{undated}")), print(&undated));
}

//! Delimiters, names and encodings as careless programs write them.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::mail::message::Heading;
use crate::mail::read_message;

fn read(raw: &str) -> Value {
    event(&read_message(raw.replace('\n', "\r\n").as_bytes(), None))
}

fn files(raw: &str) -> Vec<Vec<u8>> {
    let listed = read_message(raw.replace('\n', "\r\n").as_bytes(), None).attachments.unwrap();
    let listed: Vec<Value> = serde_json::from_str(&listed).unwrap();
    listed
        .iter()
        .map(|it| BASE64_STANDARD.decode(it["base64"].as_str().unwrap()).unwrap())
        .collect()
}

#[test]
fn a_delimiter_is_a_whole_line() {
    let text = "run it with --boundary 5 please\n--boundary-like\n--boundary--not\nrest";
    for end in ["\n--boundary--\nepilogue", "\n--boundary-- ", ""] {
        let raw = format!(
            "Content-Type: multipart/mixed; boundary=\"boundary\"\n\nsee --boundary\n--boundary \n\n\
             {text}\n--boundary\nContent-Type: text/csv\n\nopt,--boundary\nb,2{end}"
        );
        assert_eq!(read(&raw)["text"], text);
        assert_eq!(files(&raw), [b"opt,--boundary\r\nb,2"]);
    }
}

#[test]
fn nested_boundaries_may_be_alike() {
    for inner in ["B_alt", "alt--B", "B"] {
        let raw = format!(
            "Content-Type: multipart/mixed; boundary=B\n\n--B\n\
             Content-Type: multipart/alternative; boundary=\"{inner}\"\n\n\
             --{inner}\n\nHi\n--{inner}--\n--B\nContent-Type: application/pdf\n\nPDF\n--B--\n"
        );
        assert_eq!(read(&raw)["text"], "Hi", "{inner}");
        assert_eq!(files(&raw), [b"PDF"], "{inner}");
    }
}

#[test]
fn file_names_are_joined_and_then_decoded() {
    for (parameters, name) in [
        ("filename*0*=windows-1251''%D1%F7;\n filename*1*=%E5%F2.pdf", "Счет.pdf"),
        ("filename*0*=UTF-8''R%C3; filename*1*=%A9.pdf", "Ré.pdf"),
        ("filename*1*=%A9.pdf; FileName*0*=UTF-8'fr'R%C3", "Ré.pdf"),
        ("filename*0*=ISO-2022-JP''%1B%24B%40A; filename*1*=5a%3Dq%1B%28B.pdf", "請求書.pdf"),
        ("filename=\"M_rz.pdf\"; filename*=UTF-8''M%C3%A4rz.pdf", "März.pdf"),
        ("filename*=UTF-8''M%C3%A4rz.pdf; filename=\"M_rz.pdf\"", "März.pdf"),
        ("filename*=UTF-8''O'Brien%20a.pdf", "O'Brien a.pdf"),
        ("filename*0*=''l%20; filename*1*=d'a'b; filename*2=%20.pdf", "l d'a'b%20.pdf"),
        ("filename*=cp932''%93%FA%96%7B.pdf", "日本.pdf"),
        ("filename=my file (1).pdf; size=1", "my file (1).pdf"),
        ("filename*0=\"=?UTF-8?Q?R=C3\";\n filename*1=\"=A9sum.pdf?=\"", "Résum.pdf"),
        ("filename=\"=?UTF-8?Q?R=C3?=\n =?UTF-8?Q?=A9sum.pdf?=\"", "Résum.pdf"),
        ("filename=\"long\n name; \\\"1\\\".pdf\"", "long name; \"1\".pdf"),
        ("note=\"a; filename=no\"; x-name=no; filename = a.pdf", "a.pdf"),
        ("filename=\"\"", "type.pdf"),
    ] {
        let event = read(&format!(
            "Content-Type: a/b; name=type.pdf\nContent-Disposition: attachment; {parameters}\n\n1"
        ));
        assert_eq!(event["attachments"][0]["name"], name, "{parameters}");
    }
}

#[test]
fn careless_addresses_are_whole() {
    for (header, name, address) in [
        ("ACME, Inc. <billing@acme.com>", "ACME, Inc.", "billing@acme.com"),
        ("\"a b\"@x", "", "\"a b\"@x"),
        ("Al <\"a b\"@x>", "Al", "\"a b\"@x"),
        ("=?UTF-8?Q?M=C3?= =?UTF-8?Q?=BCller=2C_H?= <h@x>", "Müller, H", "h@x"),
    ] {
        let raw = format!("From: {header}\nReply-To: {header}, b@x\n\n");
        let event = read(&raw);
        let got = json!([event["from_name"], event["from"], event["reply_to"]]);
        assert_eq!(got, json!([name, address, [address, "b@x"]]));
        assert!(Heading::of(raw.as_bytes()).matches(&format!("{name} <{address}>"), ""));
    }
    let event = read("From: Cron\nTo: root\n\n");
    assert_eq!(json!([event["from_name"], event["from"], event["to"]]), json!(["Cron", "", []]));
}

#[test]
fn encoded_words_are_joined_and_then_decoded() {
    for (sent, subject) in [
        ("=?UTF-8?B?SW52b2ljZSAxMjM0NQ?=", "Invoice 12345"),
        ("=?UTF-8?Q?Gr=C3?= =?UTF-8?Q?=BC=C3=9Fe?=", "Grüße"),
        ("=?UTF-8?B?R3LD?=\n =?utf-8?b?vMOfZQ==?=", "Grüße"),
        ("Re: =?UTF-8?B?R3LDvMOfZQ?= and =?utf-8*en?Q?a b_c??= d", "Re: Grüße and a b c? d"),
        ("=?iso-2022-jp?B?GyRCRnwbKEI=?= =?iso-2022-jp?B?GyRCS1wbKEI=?=", "日本"),
        ("=?cp932?B?k/qWew==?= =?CP949?Q?=BE=C8=B3=E7?=", "日本안녕"),
        ("1 =? 2 =?x?Z?y?=", "1 =? 2 =?x?Z?y?="),
    ] {
        let raw = format!("Subject: {sent}\n\n");
        assert_eq!(read(&raw)["subject"], subject);
        assert_eq!(Heading::of(raw.as_bytes()).subject, subject);
    }
}

#[test]
fn an_id_is_not_decoded() {
    assert_eq!(read("Message-ID: <=?UTF-8?Q?a?=@x>\n\n")["id"], "=?UTF-8?Q?a?=@x");
}

#[test]
fn windows_code_pages_are_known_by_number() {
    for (label, body, text) in [
        ("cp932", &b"\x87\x40\x93\xfa\x96\x7b"[..], "①日本"),
        ("CP949", b"\xbe\xc8\xb3\xe7", "안녕"),
        ("ms950", b"\xa7\x41\xa6\x6e", "你好"),
        ("cp936", b"\xc4\xe3\xba\xc3", "你好"),
        ("cp874", b"\xa1", "ก"),
    ] {
        let kind = format!("\nContent-Type: text/plain; charset={label}\n\n");
        let event =
            event(&read_message(&[b"Subject: ", body, kind.as_bytes(), body].concat(), None));
        assert_eq!([&event["subject"], &event["text"]], [text; 2]);
    }
}

#[test]
fn a_footer_is_not_base64_but_all_the_data_is() {
    let full = "YWJj".repeat(19);
    for (sent, text) in [
        ("aGVsbG8gdGhlcmU=\n-- \nlist footer.".into(), "hello there".into()),
        ("aGk=\n\nThanks".into(), "hi".into()),
        ("YWJj\n______\nlist".into(), "abc".into()),
        ("YWJj\nlist footer".into(), "abc".into()),
        ("YWJj\n\nhttps://x.example".into(), "abc".into()),
        (format!("{full}\n{}\nlist", "=".repeat(70)), "abc".repeat(19)),
        ("YQ==\nYg==\n\nYw==".into(), "abc".into()),
        ("YWJj\nYWJj!\n ZA".into(), "abcabcd".into()),
        ("YQ=\n=".into(), "a".into()),
        (format!("{full}\nYW Jj\n{full}\nZA=="), "abc".repeat(39) + "d"),
    ] {
        let event = read(&format!("Content-Transfer-Encoding: base64\n\n{sent}\n"));
        assert_eq!(event["text"], text, "{sent}");
    }
}

#[test]
fn a_uuencoded_file_is_decoded() {
    for (sent, bytes) in [
        ("begin 644 a\n#86)C\n`\nend\n", &b"abc"[..]),
        ("\nbegin 644 a\n#86)C\n$____\n \nend\nfooter", b"abc\xff\xff\xff\0"),
        ("not encoded", b"not encoded"),
    ] {
        let raw = format!("Content-Type: a/b\nContent-Transfer-Encoding: X-UUencode\n\n{sent}");
        assert_eq!(files(&raw), [bytes]);
    }
}

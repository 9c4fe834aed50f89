//! Multipart bodies.

use serde_json::json;

use super::{check, check_refused, send};

pub(super) const MULTIPART: &str = "multipart/form-data; boundary=\"Cut-Here\"";

/// Each part is the rest of its headers after `form-data`, and its content.
pub(super) fn parts(parts: &[(&str, &[u8])]) -> Vec<u8> {
    let mut body = Vec::new();
    for (headers, content) in parts {
        body.extend(
            format!("--Cut-Here\r\nContent-Disposition: form-data{headers}\r\n\r\n").bytes(),
        );
        body.extend([content, &b"\r\n"[..]].concat());
    }
    [&body, &b"--Cut-Here--\r\n"[..]].concat()
}

#[test]
fn fields_and_files() {
    let body = parts(&[
        ("; name=\"tag\"", "é".as_bytes()),
        ("; name=\"tag\"\r\nContent-Type: text/plain; charset=ISO-8859-15", b"\xA4"),
        ("; name=\"scan\"; filename=\"ü.pdf\"\r\nContent-Type: application/pdf", b"%PDF"),
        ("; name=\"unused\"; filename=\"\"", b""),
        ("; name=\"blob\"", b"\x80"),
    ]);
    let want = json!({"tag": ["é", "€"], "attachments": [
        {"field": "scan", "name": "ü.pdf", "content_type": "application/pdf",
         "size": 4, "base64": "JVBERg=="},
        {"field": "blob", "name": null, "content_type": "application/octet-stream",
         "size": 1, "base64": "gA=="},
    ]});
    check(MULTIPART, &body, want);
    assert_eq!(send(MULTIPART, &body).unwrap().attachment_bytes, 12);
}

#[test]
fn a_field_may_name_the_charset_of_the_others() {
    let body = parts(&[("; name=\"name\"", b"Ren\xE9e"), ("; name=\"_charset_\"", b"ISO-8859-1")]);
    check(MULTIPART, body, json!({"name": "Renée", "_charset_": "ISO-8859-1"}));
}

#[test]
fn names_and_contents_are_read_however_they_are_encoded() {
    let file = json!({"field": "f", "name": "Müller; \"a\".csv", "content_type": "application/octet-stream",
        "size": 2, "base64": "aGk="});
    let latin = parts(&[(r#"; name="f"; filename="M?ller; \"a\".csv""#, b"hi")]);
    for body in [
        latin.iter().map(|byte| if *byte == b'?' { 0xFC } else { *byte }).collect(),
        parts(&[("; name=f; filename*=UTF-8''M%C3%BCller%3B%20%22a%22.csv", b"hi")]),
        parts(&[(
            "; name=f; filename=\"Müller; \\\"a\\\".csv\"\r\nContent-Transfer-Encoding: base64",
            b"aG\r\nk=",
        )]),
    ] {
        check(MULTIPART, body, json!({"attachments": [file]}));
    }
    let quoted = parts(&[(
        "; name=a\r\nContent-Transfer-Encoding: quoted-printable",
        b"5%41=3D=\r\n=C3=A9",
    )]);
    check(MULTIPART, quoted, json!({"a": "5%41=é"}));
    let charsets = r#"{"text":"iso-8859-1"}"#;
    let mail = parts(&[("; name=text", b"Ren\xE9e"), ("; name=charsets", charsets.as_bytes())]);
    check(MULTIPART, mail, json!({"text": "Renée", "charsets": charsets}));
}

#[test]
fn a_field_called_attachments_is_not_lost() {
    let field = ("; name=\"attachments\"", &b"1"[..]);
    check(MULTIPART, parts(&[field]), json!({"attachments": "1"}));
    let want = json!({"attachments_field": "1", "attachments": [
        {"field": "f", "name": "a", "content_type": "application/octet-stream",
         "size": 0, "base64": ""},
    ]});
    check(MULTIPART, parts(&[field, ("; name=\"f\"; filename=\"a\"", b"")]), want);
}

#[test]
fn malformed_bodies() {
    let whole = parts(&[("; name=\"a\"", b"1")]);
    check_refused("multipart/form-data", &whole, "no boundary");
    check_refused(MULTIPART, parts(&[("", b"1")]), "no name");
    for length in 1..whole.len() - "\r\n".len() {
        check_refused(MULTIPART, &whole[..length], "not valid multipart");
    }
}

#[test]
fn lines_that_end_in_lf_are_named_as_the_cause() {
    let body = "--b\nContent-Disposition: form-data; name=\"a\"\n\n1\n--b--\n";
    super::check_refused("multipart/form-data; boundary=b", body, "must end in CRLF");
}

//! JSON, forms, text, bytes and compression.

use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
use serde_json::{Value, json};

use super::{check, check_refused, headers, send};
use crate::{MAX_BODY, decode};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

fn nested(levels: usize) -> String {
    "[".repeat(levels) + &"]".repeat(levels)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn f13_large_integers_keep_their_digits() {
    for id in [9_007_199_254_740_993, 9_007_199_254_740_992, u64::MAX] {
        check(JSON, format!(r#"{{"id":{id}}}"#), json!({ "id": id }));
    }
}

#[test]
fn f15_an_empty_body_is_an_empty_object() {
    for content_type in [JSON, FORM, "text/xml", "multipart/form-data", "text/plain", ""] {
        check(content_type, "", json!({}));
    }
}

#[test]
fn f17_text_is_read_in_its_charset() {
    check("text/plain; charset=ISO-8859-15", b"5 \xA4", json!({"text": "5 €"}));
    check("text/csv;CHARSET=\"iso-8859-15\"", b"5 \xA4", json!({"text": "5 €"}));
    check("text/plain; charset=klingon", b"5 \xA4", json!({"base64": "NSCk"}));
    check("text/plain", b"5 \xA4", json!({"base64": "NSCk"}));
    check("text/plain", "\u{feff}{}\r\n", json!({"text": "{}\r\n"}));
    check_refused("text/plain; charset=utf-8", b"5 \xA4", "not valid UTF-8");
}

#[test]
fn json_is_kept_as_sent() {
    let text = "{ \"b\":1.50,\r\n \"a\":\"\\u00e9é\" }\n";
    for content_type in [
        JSON,
        "Application/JSON; charset=UTF-8",
        "application/json;",
        "application/json; charset",
        "application/json; charset=klingon",
        "application/cloudevents+json",
        FORM,
        "",
    ] {
        assert_eq!(&*send(content_type, text).unwrap().json, text, "{content_type}");
        assert_eq!(&*send(content_type, format!("\u{feff}{text}")).unwrap().json, text);
    }
    let utf16: Vec<u8> = "\u{feff}[\"é\"]".encode_utf16().flat_map(u16::to_le_bytes).collect();
    check(JSON, utf16, json!(["é"]));
}

#[test]
fn half_an_emoji_or_a_servers_default_charset_spoils_nothing() {
    check(JSON, r#"["cut short \ud83d"]"#, json!(["cut short \u{fffd}"]));
    check("application/json; charset=ISO-8859-1", r#"["Café"]"#, json!(["Café"]));
    check("application/json; charset=ISO-8859-1", b"[\"Caf\xE9\"]", json!(["Café"]));
}

#[test]
fn a_form_may_name_its_charset_in_a_field() {
    for (content_type, field) in
        [(FORM, "charset"), (&format!("{FORM}; charset=UTF-8"), "_charset_")]
    {
        for name in ["Ren%E9e", "Ren%C3%A9e"] {
            let form = format!("first_name={name}&{field}=windows-1252");
            check(content_type, form, json!({"first_name": "Renée", field: "windows-1252"}));
        }
    }
    check(FORM, "charset=large", json!({"charset": "large"}));
}

#[test]
fn bad_json_is_refused_with_its_cause() {
    check_refused(JSON, "{\n\"a\": }", "line 2 column 6");
    check_refused(JSON, "{} {}", "trailing characters");
    check_refused(JSON, b"[\"\xFF\"]", "not valid UTF-8");
    check_refused(JSON, r#"{"$serde_json::private::RawValue":1}"#, "reserved");
    check_refused(FORM, "$serde_json::private::RawValue=x", "reserved");
    check_refused(FORM, "{a: 1}", "not valid JSON");
}

#[test]
fn json_nests_64_deep() {
    for content_type in [JSON, FORM, ""] {
        assert_eq!(*send(content_type, nested(64)).unwrap().json, nested(64));
        check_refused(content_type, nested(65), "64 levels");
        check_refused(content_type, nested(100_000), "64 levels");
    }
}

#[test]
fn forms() {
    check(
        FORM,
        "a=1&b=x+y%2B%C3%A9&a=2&c&a==",
        json!({"a": ["1", "2", "="], "b": "x y+é", "c": ""}),
    );
    check(FORM, "\u{feff}a=1\r\n", json!({"a": "1"}));
    check(FORM, "[a]=100%", json!({"[a]": "100%"}));
    check(&format!("{FORM}; charset=windows-1252"), "a=%80", json!({"a": "€"}));
    check_refused(FORM, "a=%80", "name its charset");
}

#[test]
fn unlabelled_and_other_bodies() {
    let unlabelled = decode(&headers(&[]), Bytes::from("[1]")).unwrap();
    assert_eq!(&*unlabelled.json, "[1]");
    check("", "{hello", json!({"text": "{hello"}));
    check("", b"\xFF\x00\xFE\x80", json!({"base64": "/wD+gA=="}));
    check("application/octet-stream", "{}", json!({"base64": "e30="}));
}

#[test]
fn compression_and_the_size_limit() {
    let send = |coding, body: Vec<u8>| {
        let headers = headers(&[("content-type", JSON), ("content-encoding", coding)]);
        decode(&headers, body.into()).map(|body| body.json.len()).map_err(|error| error.status())
    };
    let padded = |size: usize| format!("1{}", " ".repeat(size - 1)).into_bytes();
    assert_eq!(send("identity", padded(MAX_BODY)), Ok(MAX_BODY));
    assert_eq!(send("identity", padded(MAX_BODY + 1)), Err(413));
    assert_eq!(send("GZIP", gzip(&padded(MAX_BODY))), Ok(MAX_BODY));
    assert_eq!(send("gzip", gzip(&padded(MAX_BODY + 1))), Err(413));
    assert_eq!(send("gzip", [gzip(b"[1,"), gzip(b"2]")].concat()), Ok(5));
    assert_eq!(send("gzip", Vec::new()), Ok(2));
    assert_eq!(send("gzip", b"{}".into()), Err(400));
    assert_eq!(send("gzip", gzip(b"{}")[..15].into()), Err(400));
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    let mut bare = DeflateEncoder::new(Vec::new(), Compression::fast());
    zlib.write_all(b"[1]").and(bare.write_all(b"[1]")).unwrap();
    assert_eq!(send("deflate", zlib.finish().unwrap()), Ok(3));
    assert_eq!(send("deflate", bare.finish().unwrap()), Ok(3));
    assert_eq!(send("identity, gzip", gzip(b"[1]")), Ok(3));
    assert_eq!(send("UTF-8", b"[1]".into()), Ok(3));
    assert_eq!(send("br", b"{}".into()), Err(415));
}

#[test]
fn a_damaged_body_is_refused_or_gives_readable_json() {
    let samples = [
        (JSON, r#"{"a":[1.5e30,-0,"\ud83d\ude80",null,{"b":true}]}"#),
        (FORM, "a=%C3%A9&b[]=1&b[]=2"),
        (
            "text/xml",
            "<?xml version='1.0' encoding='utf-8'?><!DOCTYPE a [<!ENTITY e 'x'>]><a b='&lt;'>\r\né&#65;<c/><![CDATA[x]]><!--y--></a>",
        ),
        (
            "multipart/form-data; boundary=b",
            "--b\r\nContent-Disposition: form-data; name=\"a\"; filename=\"f\\\"\"\r\n\r\n1\r\n--b--\r\n",
        ),
    ];
    let mut accepted = 0;
    for seed in 0..40_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (content_type, sample) = rng.choice(samples).unwrap();
        let mut bytes = sample.as_bytes().to_vec();
        for _ in 0..rng.u8(1..4) {
            let (place, other) = (rng.usize(..bytes.len()), bytes[rng.usize(..bytes.len())]);
            match rng.u8(..4) {
                0 => bytes[place] = rng.u8(..),
                1 => bytes.insert(place, other),
                2 if bytes.len() > 1 => drop(bytes.remove(place)),
                _ => bytes.truncate(place + 1),
            }
        }
        if let Ok(body) = send(content_type, &bytes) {
            assert!(serde_json::from_str::<Value>(&body.json).is_ok(), "seed {seed}");
            accepted += 1;
        }
    }
    assert!(accepted > 1_000);
}

//! A damaged delivery is refused with a cause, or else becomes JSON that can be read back.

use std::io::Write;

use bytes::Bytes;
use flate2::write::GzEncoder;
use http::{HeaderMap, HeaderValue};
use serde_json::Value;
use tripline_test_fuzz::fuzz;

use super::headers;
use super::samples::SAMPLES;
use super::sender::{FORM, JSON};
use crate::{DeliveryKind, decode, describe_request, presented_tokens};

const MULTIPART: &str = "--b\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\nZoë\r\n--b\r\n\
    Content-Disposition: form-data; name=\"f\"; filename=\"a.txt\"\r\n\
    Content-Type: text/plain; charset=utf-8\r\n\r\nhi\r\n--b--\r\n";

fn decodes(headers: &HeaderMap, body: &[u8]) -> bool {
    match decode(headers, Bytes::copy_from_slice(body)) {
        Ok(body) => {
            serde_json::from_str::<Value>(&body.json).unwrap();
            assert!(body.attachment_bytes <= body.json.len());
            true
        }
        Err(error) => {
            assert!([400, 413, 415].contains(&error.status()), "{error}");
            false
        }
    }
}

fn fuzz_body(content_type: &str, samples: &[&str]) {
    let headers = headers(&[("content-type", content_type)]);
    fuzz(content_type, samples, 3000, |body| decodes(&headers, body));
}

#[test]
fn json_and_forms() {
    fuzz_body(
        JSON,
        &[r#"{"a": [1, -2.5e3, {"b": null}], "é\u00e9": "\ud83d\ude00\n", "c": true}"#],
    );
    fuzz_body(FORM, &["a=1&a=2&name=Zo%C3%AB+Ray&empty=&payload=%7B%22b%22%3A1%7D"]);
    fuzz_body("multipart/form-data; boundary=b", &[MULTIPART]);
}

#[test]
fn xml() {
    let samples = [
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?><!-- c --><o:a xmlns:o='urn:o' id=\"1\"><b>x</b><b/></o:a>",
        "<a>one &amp; &#xE9;<![CDATA[<two>]]><b c='&lt;'>é</b><?pi x?>three</a>",
    ];
    fuzz_body("application/xml", &samples);
}

#[test]
fn gzip() {
    let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(br#"{"a": "aaaaaaaaaaaaaaaa"}"#).unwrap();
    let headers = headers(&[("content-type", JSON), ("content-encoding", "gzip")]);
    fuzz("gzip", &[packer.finish().unwrap()], 1000, |body| decodes(&headers, body));
}

#[test]
fn media_types() {
    let samples = [
        "multipart/form-data; charset=utf-8; boundary=\"b\"",
        "Text/Plain;charset=\"ISO-8859-1\"; format=flowed",
        "application/x-www-form-urlencoded; charset=windows-1252",
    ];
    fuzz("media types", &samples, 3000, |text| {
        let Ok(value) = HeaderValue::from_bytes(text) else { return false };
        decodes(&HeaderMap::from_iter([(http::header::CONTENT_TYPE, value)]), MULTIPART.as_bytes())
    });
}

/// The input is a provider's name, then the query, then its headers' values, one a line.
#[test]
fn signatures() {
    let genuine: Vec<_> = SAMPLES.iter().map(|sample| sample.template.send()).collect();
    let lines = genuine.iter().map(|sent| {
        let start = [sent.provider.as_bytes(), b"token=a&challenge=b"].into_iter();
        start
            .chain(sent.headers.values().map(HeaderValue::as_bytes))
            .collect::<Vec<_>>()
            .join(&b'\n')
    });
    fuzz("signatures' headers", &lines.collect::<Vec<_>>(), 3000, |input| {
        let mut lines = input.split(|byte| *byte == b'\n');
        let provider = lines.next().unwrap_or_default();
        let found = genuine.iter().find(|sent| sent.provider.as_bytes() == provider);
        let Some(mut sent) = found.cloned() else { return false };
        sent.url += &format!("?{}", String::from_utf8_lossy(lines.next().unwrap_or_default()));
        for (value, line) in sent.headers.values_mut().zip(lines) {
            *value = HeaderValue::from_bytes(line).unwrap_or(HeaderValue::from_static(""));
        }
        let (delivery, _) = sent.parts();
        let _ = (describe_request(&delivery, |_| true), presented_tokens(&delivery), sent.greet());
        // Some providers sign their address, query and all.
        sent.verdict().is_ok() || {
            sent.url = super::sender::URL.into();
            sent.verdict().is_ok()
        }
    });
}

/// A genuine sender can sign anything, so the input is a provider's name and then its body.
#[test]
fn providers_bodies() {
    let genuine: Vec<_> = SAMPLES.iter().map(|sample| sample.template.send()).collect();
    let inputs = genuine.iter().map(|sent| [sent.provider.as_bytes(), &sent.body].join(&b'\n'));
    fuzz("providers' bodies", &inputs.collect::<Vec<_>>(), 2000, |input| {
        let mut parts = input.splitn(2, |byte| *byte == b'\n');
        let (provider, body) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let found = genuine.iter().find(|sent| sent.provider.as_bytes() == provider);
        let Some(sent) = found else { return false };
        let sender = sent.verified().unwrap();
        let body = decode(&sent.headers, Bytes::copy_from_slice(body));
        let notice = body.and_then(|body| sender.read(body));
        if let Ok(DeliveryKind::Event { body, .. }) = &notice {
            serde_json::from_str::<Value>(&body.json).unwrap();
        }
        notice.is_ok()
    });
}

//! Reads `multipart/form-data`: fields as text, files under `attachments`.

use std::convert::Infallible;
use std::fmt::Display;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::{FutureExt, stream};
use http::HeaderMap;
use http::header::CONTENT_DISPOSITION;
use multer::{Constraints, Multipart, SizeLimit};
use percent_encoding::percent_decode;
use serde_json::{Map, json};
use tripline_text::{UTF_8, parameter};

use super::media::CHARSET_FIELDS;
use super::{Body, BodyError, MAX_BODY, Media, add_field};

const ATTACHMENTS: &str = "attachments";

/// Where a field called `attachments` goes when there are files too, as in SendGrid's inbound mail.
const DISPLACED_FIELD: &str = "attachments_field";

pub(super) fn decode(media: &Media, bytes: Bytes) -> Result<Body, BodyError> {
    let boundary = media
        .parameter("boundary")
        .ok_or_else(|| malformed("the Content-Type header names no boundary"))?;
    if bytes.starts_with(format!("--{boundary}\n").as_bytes()) {
        return Err(malformed("its lines end in LF, and must end in CRLF"));
    }
    let parts = Multipart::with_constraints(
        stream::iter([Ok::<_, Infallible>(bytes)]),
        boundary,
        Constraints::new().size_limit(SizeLimit::new().whole_stream(MAX_BODY as u64)),
    );
    // The whole body is at hand, so the parser could only wait for bytes that will never come.
    read(media, parts).now_or_never().unwrap_or_else(|| Err(malformed("it is cut short")))
}

struct Part {
    field: String,
    file_name: Option<String>,
    content_type: Option<String>,
    headers: HeaderMap,
    content: Bytes,
}

async fn read(media: &Media<'_>, mut parts: Multipart<'_>) -> Result<Body, BodyError> {
    let mut read = Vec::new();
    while let Some(part) = parts.next_field().await.map_err(malformed)? {
        let (headers, content_type) =
            (part.headers().clone(), part.content_type().map(ToString::to_string));
        let content = unwrapped(&headers, part.bytes().await.map_err(malformed)?)?;
        // The library's own reading drops a name that is not UTF-8.
        let disposition = headers.get(CONTENT_DISPOSITION).map_or(&[][..], |it| it.as_bytes());
        let charset = media.parameter("charset").unwrap_or("ISO-8859-1");
        let disposition = tripline_text::decode(disposition, Some(charset), Some(UTF_8)).text;
        let named = |name| parameter(&disposition, name).map(|it| it.replace("\\\"", "\""));
        let field = named("name").ok_or_else(|| malformed("a part has no name"))?;
        let file_name =
            named("filename*").and_then(|it| extended(&it)).or_else(|| named("filename"));
        read.push(Part { field, file_name, content_type, headers, content });
    }
    to_body(read)
}

/// A value in the form `UTF-8''M%C3%BCller`.
fn extended(value: &str) -> Option<String> {
    let (charset, rest) = value.split_once('\'')?;
    let bytes: Vec<u8> = percent_decode(rest.split_once('\'')?.1.as_bytes()).collect();
    Some(tripline_text::decode(&bytes, Some(charset), None).text.into())
}

/// Undoes a `Content-Transfer-Encoding`, which senders that are built on a mail library use.
fn unwrapped(headers: &HeaderMap, content: Bytes) -> Result<Bytes, BodyError> {
    let coding = headers.get("content-transfer-encoding").map_or(&[][..], |it| it.as_bytes());
    let text = || String::from_utf8_lossy(&content);
    match coding.trim_ascii().to_ascii_lowercase().as_slice() {
        b"base64" => {
            let digits: String = text().split_whitespace().collect();
            BASE64_STANDARD.decode(digits).map(Bytes::from).map_err(malformed)
        }
        b"quoted-printable" => {
            let escaped = text().replace("=\r\n", "").replace('%', "%25").replace('=', "%");
            Ok(percent_decode(escaped.as_bytes()).collect())
        }
        _ => Ok(content),
    }
}

fn to_body(parts: Vec<Part>) -> Result<Body, BodyError> {
    let own = parts.iter().find(|part| CHARSET_FIELDS.contains(&part.field.as_str()));
    let own = own.map(|part| String::from_utf8_lossy(&part.content).into_owned());
    // SendGrid's inbound mail names a charset for each field.
    let each = parts.iter().find(|part| part.field == "charsets");
    let each =
        each.and_then(|part| tripline_text::json::parse(&part.content).ok()).unwrap_or_default();
    let (mut fields, mut files, mut attachment_bytes) = (Map::new(), Vec::new(), 0);
    for Part { field, file_name: name, content_type, headers, content } in parts {
        let own = own.as_deref().or(each[&field].as_str());
        let text = name.is_none().then(|| Media::of(&headers).decode_field(&content, own));
        if let Some(decoded) = text.filter(|it| !it.is_damaged && !it.is_unknown) {
            add_field(&mut fields, field, decoded.text.into());
            continue;
        }
        // A browser sends this for a file input that was left empty.
        if name.as_deref() == Some("") && content.is_empty() {
            continue;
        }
        let base64 = BASE64_STANDARD.encode(&content);
        attachment_bytes += base64.len();
        files.push(json!({
            "field": field,
            "name": name,
            "content_type": content_type.as_deref().unwrap_or("application/octet-stream"),
            "size": content.len(),
            "base64": base64,
        }));
    }
    if !files.is_empty()
        && let Some(displaced) = fields.insert(ATTACHMENTS.into(), files.into())
    {
        add_field(&mut fields, DISPLACED_FIELD.into(), displaced);
    }
    Ok(Body { attachment_bytes, ..Body::of_fields(fields)? })
}

fn malformed(cause: impl Display) -> BodyError {
    BodyError::malformed("multipart form data", cause)
}

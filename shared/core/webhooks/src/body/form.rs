//! Reads a URL-encoded form, or the JSON that `curl -d` labels as one.

use percent_encoding::percent_decode;
use serde_json::Map;
use tripline_text::UTF_8;

use super::media::{CHARSET_FIELDS, undamaged};
use super::{Body, BodyError, Media, add_field, json};

pub(super) fn decode(media: &Media, bytes: &[u8]) -> Result<Body, BodyError> {
    // An encoder escapes braces, so no real form opens with one; it may leave brackets alone.
    let whole = media.decode(bytes, Some(UTF_8));
    let opening = whole.text.trim_start();
    if opening.starts_with('{') {
        return json::decode(&undamaged(whole)?);
    }
    if opening.starts_with('[')
        && !whole.is_damaged
        && let Some(body) = json::decode_if_json(&whole.text)
    {
        return body;
    }
    let own = pairs(bytes).find(|(name, _)| CHARSET_FIELDS.iter().any(|it| it.as_bytes() == *name));
    let own = own.map(|(_, label)| percent_decode(label).decode_utf8_lossy());
    let unescape = |part: &[u8]| {
        undamaged(media.decode_field(&unescaped(part), own.as_deref())).map(String::from)
    };
    let mut fields = Map::new();
    for (name, value) in pairs(bytes) {
        add_field(&mut fields, unescape(name)?, unescape(value)?.into());
    }
    Body::of_fields(fields)
}

pub(crate) fn unescaped(part: &[u8]) -> Vec<u8> {
    let spaced: Vec<u8> = part.iter().map(|b| if *b == b'+' { b' ' } else { *b }).collect();
    percent_decode(&spaced).collect()
}

pub(crate) fn pairs(form: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    // A form sent from a file ends with that file's line break.
    form.trim_ascii_end().split(|b| *b == b'&').filter(|pair| !pair.is_empty()).map(|pair| {
        let mut parts = pair.splitn(2, |b| *b == b'=');
        (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
    })
}

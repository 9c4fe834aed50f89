//! Undoes a body's `Content-Encoding`.

use std::io::Read;

use bytes::Bytes;
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

use super::{BodyError, MAX_BODY, error};

/// What senders write when nothing is packed. Some take the header for the charset's.
const PLAIN: [&str; 6] = ["", "identity", "none", "utf-8", "utf8", "binary"];

/// A reader of the unpacked body, which stops just past [`MAX_BODY`]; `None` if it is not packed.
pub fn unpacker<'a>(
    headers: &HeaderMap,
    raw: &'a [u8],
) -> Result<Option<impl Read + use<'a>>, BodyError> {
    let lines = headers.get_all(CONTENT_ENCODING).iter();
    let lines: Vec<_> = lines.map(|line| String::from_utf8_lossy(line.as_bytes())).collect();
    let listed = lines.join(",").to_ascii_lowercase();
    let codings: Vec<_> =
        listed.split(',').map(str::trim).filter(|it| !PLAIN.contains(it)).collect();
    let reader: Box<dyn Read> = match codings[..] {
        [] => return Ok(None),
        _ if raw.is_empty() => return Ok(None),
        ["gzip" | "x-gzip"] => Box::new(MultiGzDecoder::new(raw)),
        // HTTP means zlib by this name, and .NET and PHP send the bare stream under it.
        ["deflate"] if raw[0] & 0x0F == 8 => Box::new(ZlibDecoder::new(raw)),
        ["deflate"] => Box::new(DeflateDecoder::new(raw)),
        _ => return Err(BodyError::UnsupportedEncoding(error::tidy(listed))),
    };
    Ok(Some(reader.take(MAX_BODY as u64 + 1)))
}

pub(super) fn unpack(headers: &HeaderMap, raw: Bytes) -> Result<Bytes, BodyError> {
    if raw.len() > MAX_BODY {
        return Err(BodyError::TooLarge);
    }
    let Some(mut reader) = unpacker(headers, &raw)? else { return Ok(raw.clone()) };
    let mut plain = Vec::new();
    reader
        .read_to_end(&mut plain)
        .map_err(|error| BodyError::malformed("gzip or deflate", error))?;
    if plain.len() > MAX_BODY { Err(BodyError::TooLarge) } else { Ok(plain.into()) }
}

//! Decodes a mail's text and headers, whose charset labels are often missing or wrong.

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use mail_parser::decoders::charsets::map::charset_decoder;

/// Starts a run of Japanese in ISO-2022-JP, which is otherwise ASCII.
pub(crate) const ESCAPE: u8 = 0x1b;

/// How far into a page HTML looks for its own label.
const META_BYTES: usize = 1024;

pub(crate) fn decode(bytes: &[u8], label: Option<&str>) -> String {
    let label = label.unwrap_or_default();
    match (encoding(label), charset_decoder(label.as_bytes())) {
        (Some(encoding), _) if encoding != WINDOWS_1252 => encoding.decode(bytes).0.into_owned(),
        // Charsets that mail has and the web does not, such as UTF-7.
        (None, Some(decoder)) => decoder(bytes),
        // ASCII and Latin-1 are the labels that programs put on anything.
        _ if starts_as_utf8(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        _ => WINDOWS_1252.decode(bytes).0.into_owned(),
    }
}

/// The web's labels, and the numbers of Windows' code pages, which it mostly lacks.
fn encoding(label: &str) -> Option<&'static Encoding> {
    let label = label.trim().to_ascii_lowercase();
    let mut prefixes = ["cp", "cp-", "ms", "windows-", "x-windows-"].iter();
    let by_number = prefixes.find_map(|prefix| match label.strip_prefix(prefix)? {
        "874" => Some(encoding_rs::WINDOWS_874),
        "932" => Some(encoding_rs::SHIFT_JIS),
        "936" => Some(encoding_rs::GBK),
        "949" => Some(encoding_rs::EUC_KR),
        "950" => Some(encoding_rs::BIG5),
        _ => None,
    });
    by_number.or_else(|| Encoding::for_label_no_replacement(label.as_bytes()))
}

fn starts_as_utf8(bytes: &[u8]) -> bool {
    bytes.utf8_chunks().next().is_some_and(|start| !start.valid().is_ascii())
}

/// Whether headers hold text that cannot be read without knowing the mail's charset.
pub(crate) fn is_needed_for(headers: &[u8]) -> bool {
    headers.contains(&ESCAPE) || str::from_utf8(headers).is_err()
}

/// Whether a body's label says anything about header bytes that are not UTF-8.
pub(crate) fn suits_headers(label: &str) -> bool {
    !label.eq_ignore_ascii_case("us-ascii")
        && encoding(label).is_some_and(|encoding| encoding.output_encoding() != UTF_8)
}

/// Line by line, since each server on the way adds headers of its own.
pub(crate) fn decode_headers(headers: &[u8], label: Option<&str>) -> String {
    let line = |line| decode(line, if is_needed_for(line) { label } else { Some("utf-8") });
    headers.split_inclusive(|byte| *byte == b'\n').map(line).collect()
}

/// The label in a page's `<meta>`.
pub(crate) fn of_html(html: &[u8]) -> Option<String> {
    let start = String::from_utf8_lossy(&html[..html.len().min(META_BYTES)]).to_ascii_lowercase();
    let label = start.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    label.split(['"', '\'', ';', '/', '>', ' ']).next().map(str::to_owned)
}

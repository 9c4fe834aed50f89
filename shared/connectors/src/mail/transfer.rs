//! Undoes a part's `Content-Transfer-Encoding`.

use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;

/// No word of a footer is this long, and a full line of base64 is.
const FULL_LINE: usize = 60;

/// `None` if the bytes are to be taken as they were sent.
pub(crate) fn decode(encoding: &str, sent: &[u8]) -> Option<Vec<u8>> {
    match &*encoding.trim().to_ascii_lowercase() {
        "base64" => from_base64(without_footer(sent)),
        "quoted-printable" => from_quoted_printable(sent),
        "x-uuencode" | "uuencode" | "x-uue" | "uue" => from_uuencode(sent),
        _ => None,
    }
}

fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(byte)
}

/// RFC 2045 has a reader pass over what is not of the alphabet. Padding may be missing.
pub(crate) fn from_base64(sent: &[u8]) -> Option<Vec<u8>> {
    base64_decode(&sent.iter().copied().filter(is_base64).chain([b'=']).collect::<Vec<_>>())
}

/// Lists and gateways add plain text to a body without looking at its encoding.
fn without_footer(sent: &[u8]) -> &[u8] {
    let (mut offset, mut footer) = (0, None);
    let (mut has_data, mut is_padded, mut follows_blank) = (false, false, false);
    for whole in sent.split_inclusive(|byte| *byte == b'\n') {
        let line = whole.trim_ascii();
        let is_clean = line.iter().all(is_base64) && !line.starts_with(b"===");
        let is_prose = if is_clean {
            is_padded && !line.len().is_multiple_of(4)
        } else {
            let is_rule = !line.iter().any(u8::is_ascii_alphanumeric);
            is_padded || follows_blank || is_rule || line.contains(&b' ')
        };
        if is_clean && line.len() >= FULL_LINE {
            // The data goes on, so what came before was damage.
            footer = None;
        } else if has_data && is_prose {
            footer.get_or_insert(offset);
        }
        follows_blank = line.is_empty();
        if is_clean && !follows_blank {
            (has_data, is_padded) = (true, line.ends_with(b"="));
        }
        offset += whole.len();
    }
    &sent[..footer.unwrap_or(sent.len())]
}

/// An `=` that starts no escape, as in a link that a script pasted in, stands for itself.
pub(crate) fn from_quoted_printable(sent: &[u8]) -> Option<Vec<u8>> {
    let mut pieces = sent.split(|byte| *byte == b'=').peekable();
    let mut escaped = pieces.next()?.to_vec();
    while let Some(piece) = pieces.next() {
        let is_byte = piece.get(..2).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit));
        let next = piece.iter().find(|byte| !b" \t\r".contains(byte));
        let ends_line = next.map_or(pieces.peek().is_none(), |byte| *byte == b'\n');
        escaped.extend(if is_byte || ends_line { &b"="[..] } else { b"=3D" });
        escaped.extend(piece);
    }
    quoted_printable_decode(&escaped)
}

/// Each line starts with its count of bytes. Spaces at its end are zeros, and are often stripped.
fn from_uuencode(sent: &[u8]) -> Option<Vec<u8>> {
    let mut lines = sent.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end);
    lines.find(|line| line.starts_with(b"begin "))?;
    let mut bytes = Vec::new();
    for line in lines.take_while(|line| *line != b"end") {
        let six = |index: usize| line.get(index).map_or(0, |digit| digit.wrapping_sub(b' ') & 63);
        bytes.extend((0..usize::from(six(0))).map(|byte| {
            let (index, shift) = (1 + byte * 4 / 3, byte % 3 * 2);
            (six(index) << (shift + 2)) | (six(index + 1) >> (4 - shift))
        }));
    }
    Some(bytes)
}

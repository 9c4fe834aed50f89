//! What a mail's plain text needs before it is read.

/// A note that only sends the reader to the HTML is no longer than this.
const MAX_PLACEHOLDER_BYTES: usize = 400;

/// Such notes have one of these words, in most languages.
const PLACEHOLDER_WORDS: [&str; 6] =
    ["html", "browser", "navigateur", "navegador", "plaintext", "mime"];

/// Whether the text that stands beside a mail's HTML is empty, or only says to read the HTML.
pub(crate) fn is_placeholder(text: &str) -> bool {
    let is_hint = |word: &str| PLACEHOLDER_WORDS.iter().any(|it| word.eq_ignore_ascii_case(it));
    let prose = text.split_whitespace().filter(|word| !word.contains("://"));
    let mut words = prose.flat_map(|word| word.split(|c: char| !c.is_ascii_alphanumeric()));
    !text.contains(char::is_alphanumeric)
        || (text.trim().len() <= MAX_PLACEHOLDER_BYTES && words.any(is_hint))
}

/// Joins the lines that `format=flowed` wrapped (RFC 3676). `deletes_space` is its `delsp=yes`.
pub(crate) fn unflow(text: &str, deletes_space: bool) -> String {
    let (mut joined, mut open_depth) = (String::new(), None);
    for line in text.lines() {
        let unquoted = line.trim_start_matches('>');
        let depth = line.len() - unquoted.len();
        let words = unquoted.strip_prefix(' ').unwrap_or(unquoted);
        let is_signature = words == "-- ";
        if open_depth != Some(depth) || is_signature {
            joined.extend(open_depth.map(|_| '\n'));
            joined += &line[..depth];
            joined.extend((depth > 0 && !words.is_empty()).then_some(' '));
        }
        let wrapped = words.strip_suffix(' ').filter(|_| !is_signature);
        joined += wrapped.filter(|_| deletes_space).unwrap_or(words);
        joined.extend(wrapped.is_none().then_some('\n'));
        open_depth = wrapped.map(|_| depth);
    }
    joined.truncate(joined.trim_end_matches('\n').len());
    joined
}

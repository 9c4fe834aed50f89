//! Finds the next page in a `Link` header (RFC 8288).

use std::sync::LazyLock;

use regex::Regex;

/// A target and its parameters, up to the first comma or target that is not in quotes.
static LINK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"<([^>]*)>((?:[^",<]|"(?:[^"\\]|\\.)*")*)"#).expect("the pattern is valid")
});

static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#";[ \t]*([^ \t=;]+)[ \t]*=[ \t]*("(?:[^"\\]|\\.)*"|[^;]*)"#)
        .expect("the pattern is valid")
});

/// The target of the first link whose `rel` includes `next`. It may be relative. Several headers
/// are given as one, joined by commas.
pub fn next(header: &str) -> Option<&str> {
    let mut links = LINK.captures_iter(header).map(|link| link.extract().1);
    links.find(|[_, parameters]| leads_on(parameters)).map(|[target, _]| target.trim())
}

/// Sentry links to a next page for ever, and says with `results="false"` that it is empty.
fn leads_on(parameters: &str) -> bool {
    has(parameters, "rel", "next") && !has(parameters, "results", "false")
}

/// Whether `word` is in the first parameter of that name, which is the only one that counts.
fn has(parameters: &str, name: &str, word: &str) -> bool {
    let mut parameters = PARAMETER.captures_iter(parameters).map(|pair| pair.extract().1);
    parameters.find(|[own, _]| own.eq_ignore_ascii_case(name)).is_some_and(|[_, words]| {
        words.split([' ', '\t', '"', '\'']).any(|own| own.eq_ignore_ascii_case(word))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_next_page_is_found_however_it_is_written() {
        for (header, want) in [
            (r#"</a>; rel="prev", </b?ids=1,2;3>; rel="next""#, Some("/b?ids=1,2;3")),
            ("</a>;\trel\t=\tnext", Some("/a")),
            ("</a>; rel=prev </b>; rel=next", Some("/b")),
            (r#"</a>; title="</c>; rel=next", </b>; type="x"; rel='next'"#, Some("/b")),
            ("</a>; rel=prev; rel=next", None),
            (
                r#"</a>; rel="previous"; results="false", </b>; rel="next"; results="true""#,
                Some("/b"),
            ),
            (r#"</b>; rel="next"; results="false"; cursor="0:100:0""#, None),
        ] {
            assert_eq!(super::next(header), want, "{header}");
        }
    }
}

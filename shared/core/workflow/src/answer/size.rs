//! Refuses a page that would not fit in memory once it is parsed.

/// A parsed value takes up to 200 bytes, however short its text is.
const MAX_VALUES: usize = 2_500_000;

/// `trees` is how many times the page is parsed whole. With none, only its items count.
pub(super) fn check(text: &str, trees: usize) -> Result<(), String> {
    let most = MAX_VALUES / trees.max(1);
    let levels = if trees == 0 { 1 } else { usize::MAX };
    if text.len() <= most || values(text, levels) <= most {
        return Ok(());
    }
    Err(format!(
        "the page is over the limit of {most} values; ask the source for smaller pages or fewer \
         fields"
    ))
}

/// How many values are in the lists and objects of the first `levels`. An empty one counts as one.
fn values(text: &str, levels: usize) -> usize {
    let (mut bytes, mut count, mut depth, mut is_in_string) = (text.bytes(), 0, 0_usize, false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => drop(bytes.next()),
            _ if is_in_string => {}
            b'[' | b'{' | b',' => {
                depth += usize::from(byte != b',');
                count += usize::from(depth <= levels);
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_values_that_are_parsed_count() {
        let text = r#"[{"a": "x,\",[", "b": [1, 2]}, 3]"#;
        assert_eq!([1, 2, 3].map(|levels| values(text, levels)), [2, 4, 6]);

        let list = |count: usize| format!("[{}0]", "0,".repeat(count - 1));
        assert_eq!(check(&list(MAX_VALUES), 1), Ok(()));
        assert!(check(&list(MAX_VALUES + 1), 0).unwrap_err().contains("2500000 values"));
        assert!(check(&list(MAX_VALUES), 2).is_err());
        assert_eq!(check(&format!("[{}]", list(MAX_VALUES + 1)), 0), Ok(()));
    }
}

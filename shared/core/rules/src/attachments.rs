//! Chooses which attachments are saved, and under what names.

use crate::digest;

/// With the hash and the extension, a name stays within the 255 bytes that disks allow.
const MAX_STEM_BYTES: usize = 150;
const MAX_EXTENSION_BYTES: usize = 16;

/// A file name that is safe on any system. It ends in a hash of `occasion`, so a retry gets the
/// same name and any other attachment gets another.
pub fn file_name(sent_as: &str, occasion: &[&str]) -> String {
    let is_unsafe = |c: char| {
        c.is_control()
            || r#"/\:*?"<>|"#.contains(c)
            // These reverse the text, to disguise an extension.
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let last = sent_as.rsplit(['/', '\\']).next().unwrap_or_default().replace(is_unsafe, "_");
    let name = last.trim_matches(|c: char| c == '.' || c.is_whitespace());
    let (stem, extension) = match name.rfind('.') {
        Some(dot) if name.len() - dot <= MAX_EXTENSION_BYTES => name.split_at(dot),
        _ => (name, ""),
    };
    let stem = stem[..stem.floor_char_boundary(MAX_STEM_BYTES)].trim_start_matches('-');
    let stem = if stem.is_empty() { "attachment" } else { stem };
    format!("{}-{}{extension}", stem.replace('.', "_"), &digest(occasion)[..10])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_plain_segment() {
        let mark = &digest(&["a"])[..10];
        for (sent_as, want) in [
            ("Rechnung März.pdf", "Rechnung März-#.pdf"),
            ("../../etc/passwd", "passwd-#"),
            (r"C:\Users\me\NUL.tar.gz", "NUL_tar-#.gz"),
            ("..", "attachment-#"),
            ("-rf", "rf-#"),
            ("a\nb:c\u{202e}fdp.exe ", "a_b_c_fdp-#.exe"),
        ] {
            assert_eq!(file_name(sent_as, &["a"]), want.replace('#', mark));
        }
        assert!(file_name(&"é".repeat(500), &["a"]).len() < 255);
        assert_ne!(file_name("x", &["a"]), file_name("x", &["b"]));
    }
}

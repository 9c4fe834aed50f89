//! The files that editors, browsers and file managers keep beside a person's own.

use std::sync::LazyLock;

use wildmatch::WildMatch;

const FILES: &str = "\
    ~$* .~lock* *.tmp *.laccdb *.dwl *.dwl2 \
    *~ *.swp *.swo *.swx *.kate-swp .#* #*# .goutputstream-* \
    *.crdownload *.crswap *.download *.opdownload *.part *.partial *.filepart \
    .com.google.Chrome.* .org.chromium.Chromium.* \
    ._* .DS_Store .localized Icon\r Thumbs.db ehthumbs.db desktop.ini *:Zone.Identifier .directory \
    .nfs0* .fuse_hidden* .smbdelete*";

const FOLDERS: &str = "\
    *.download __MACOSX .AppleDouble .TemporaryItems .Spotlight-V100 .fseventsd @eaDir \
    .Trash .Trashes .Trash-* $RECYCLE.BIN #recycle";

fn kinds(patterns: &str) -> impl Iterator<Item = WildMatch> {
    patterns.split(' ').map(WildMatch::new_case_insensitive)
}

pub struct SideFiles {
    /// The kinds that the trigger's pattern names, and the others.
    named: Vec<WildMatch>,
    ignored: Vec<WildMatch>,
}

impl SideFiles {
    /// A pattern names a kind if it would itself be of that kind, as a file's name. So `~$*.xlsx`
    /// names Excel's lock files, and `*.xlsx` does not.
    pub fn unless_named_by(pattern: &str) -> Self {
        let (named, ignored) = kinds(FILES).partition(|kind| kind.matches(pattern));
        Self { named, ignored }
    }

    pub fn has(&self, name: &str) -> bool {
        let is_among = |kinds: &[WildMatch]| kinds.iter().any(|kind| kind.matches(name));
        !is_among(&self.named) && is_among(&self.ignored)
    }
}

pub fn is_side_folder(name: &str) -> bool {
    static KINDS: LazyLock<Vec<WildMatch>> = LazyLock::new(|| kinds(FOLDERS).collect());
    KINDS.iter().any(|kind| kind.matches(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_side_file_is_ignored_unless_the_pattern_names_its_kind() {
        for (pattern, name, is_ignored) in [
            ("*", "report.xlsx", false),
            ("*", ".env", false),
            ("*", "Cargo.lock", false),
            ("*", ".~lock.report.ods#", true),
            ("*", "THUMBS.DB", true),
            ("*.xlsx", "~$report.xlsx", true),
            ("report*", "report.pdf.crdownload", true),
            ("*.db", "Thumbs.db", true),
            ("~$*.xlsx", "~$report.xlsx", false),
            ("*.TMP", "~$a.tmp", false),
            ("*.part", "a.part", false),
            (".DS_Store", ".DS_Store", false),
        ] {
            assert_eq!(
                SideFiles::unless_named_by(pattern).has(name),
                is_ignored,
                "{pattern} {name}"
            );
        }
    }
}

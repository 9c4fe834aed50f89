//! Reads which files a watch covers. Links are never followed, so none leads out of the folder.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use wildmatch::WildMatch;

use super::fingerprint::{Depth, Fingerprint};
use super::identity::FileStamp;
use super::side_files::{SideFiles, is_side_folder};
use super::tracker::Disk;

/// Begins the name of an attachment that is still being written.
pub const UNFINISHED: &str = ".tripline-part-";

pub struct WatchRules {
    pub folder: String,
    pub recursive: bool,
    pub settle: Duration,
    pattern: WildMatch,
    side_files: SideFiles,
}

#[derive(Default)]
pub struct DirListing {
    pub files: Vec<(String, FileStamp)>,
    /// Whether the folder holds anything at all, wanted or not.
    pub has_entries: bool,
    /// The paths that could not be read. They may hold files that the listing lacks.
    pub unread: Vec<PathBuf>,
    pub problem: Option<String>,
}

impl WatchRules {
    pub fn new(folder: &str, pattern: Option<&str>, recursive: bool, settle_ms: u64) -> Self {
        let pattern = pattern.unwrap_or("*");
        let side_files = SideFiles::unless_named_by(pattern);
        let pattern = WildMatch::new_case_insensitive(pattern);
        let settle = Duration::from_millis(settle_ms);
        Self { folder: folder.to_owned(), recursive, settle, pattern, side_files }
    }

    pub fn wants(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        !name.starts_with(UNFINISHED) && self.pattern.matches(&name) && !self.side_files.has(&name)
    }

    /// Whether the files of a folder within the watched one count.
    pub fn enters(&self, folder: &Path) -> bool {
        self.recursive && !is_side_folder(&folder.file_name().unwrap_or_default().to_string_lossy())
    }

    /// Fails only if `root` itself cannot be read. `skipped` is a folder to stay out of.
    pub fn list(&self, root: &Path, skipped: &Path) -> io::Result<DirListing> {
        let mut listing = DirListing::default();
        let mut folders = Vec::new();
        self.read(root, &mut listing, &mut folders)?;
        while let Some(folder) = folders.pop() {
            if folder != skipped
                && let Err(error) = self.read(&folder, &mut listing, &mut folders)
            {
                listing.could_not_read(folder, &error);
            }
        }
        Ok(listing)
    }

    fn read(
        &self,
        folder: &Path,
        into: &mut DirListing,
        folders: &mut Vec<PathBuf>,
    ) -> io::Result<()> {
        for entry in std::fs::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path();
            into.has_entries = true;
            match entry.file_type() {
                Ok(kind) if kind.is_dir() && self.enters(&path) => folders.push(path),
                // Not the entry's own metadata, which on Windows lags behind a file being written.
                Ok(kind) if kind.is_file() && self.wants(&path) => match path.symlink_metadata() {
                    Ok(metadata) => into.add(&path, &metadata),
                    Err(error) => into.could_not_read(path, &error),
                },
                Ok(_) => {}
                Err(error) => into.could_not_read(path, &error),
            }
        }
        Ok(())
    }
}

impl DirListing {
    fn add(&mut self, path: &Path, metadata: &Metadata) {
        match path.to_str() {
            Some(path) => self.files.push((path.to_owned(), FileStamp::of(metadata))),
            None => {
                let path = path.display();
                self.problem = Some(format!("the name of `{path}` is not Unicode; rename it"));
            }
        }
    }

    fn could_not_read(&mut self, path: PathBuf, error: &io::Error) {
        if error.kind() != ErrorKind::NotFound {
            self.problem = Some(format!("cannot read `{}`: {error}", path.display()));
            self.unread.push(path);
        }
    }
}

pub struct RealDisk;

impl Disk for RealDisk {
    fn open(&self, path: &str) -> io::Result<FileStamp> {
        // Opening a pipe that took the file's name would wait for ever.
        if !std::fs::symlink_metadata(path)?.is_file() {
            return Err(ErrorKind::NotFound.into());
        }
        let mut options = File::options();
        // FILE_SHARE_READ alone fails while another program has the file open to write.
        #[cfg(windows)]
        std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, 1);
        Ok(FileStamp::of(&options.read(true).open(path)?.metadata()?))
    }

    fn fingerprint(&self, path: &str, size: u64, depth: Depth) -> io::Result<Fingerprint> {
        Fingerprint::read(path, size, depth)
    }
}

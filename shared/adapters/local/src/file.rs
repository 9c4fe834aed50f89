//! The data folder: its lock, its SQLite file and that file's format.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};
use tripline_ports::{Error, FORMAT};

pub(crate) const FILE_NAME: &str = "tripline.db";
/// Only another program, such as a backup, holds a lock for more than a moment.
const BUSY_TIMEOUT: Duration = Duration::from_millis(250);
const WRITER_CACHE_KIB: i64 = 2048;
/// What makes each format of the one before.
const FORMATS: [&str; FORMAT as usize] = [include_str!("schema.sql"), include_str!("format_2.sql")];

pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("another tripline is using {}; stop it, or choose another data folder", .0.display())]
    InUse(PathBuf),
    #[error("could not open {}: {cause}", path.display())]
    Unusable { path: PathBuf, cause: Cause },
}

impl OpenError {
    pub(crate) fn unusable(path: &Path, cause: impl Into<Cause>) -> Self {
        Self::Unusable { path: path.to_owned(), cause: cause.into() }
    }
}

/// The fields drop in this order: closing any handle of a file drops SQLite's locks on it, and the
/// folder is let go last.
pub(crate) struct DataFile {
    pub path: PathBuf,
    /// The one connection that writes.
    pub connection: Connection,
    pub handle: File,
    _lock: FolderLock,
}

struct FolderLock(File);

impl Drop for FolderLock {
    /// Closing is not enough: a child process that is being started has a copy of the handle.
    fn drop(&mut self) {
        if let Err(error) = self.0.unlock() {
            tracing::warn!(%error, "could not unlock the data folder");
        }
    }
}

impl DataFile {
    pub fn open(folder: &Path) -> Result<Self, OpenError> {
        create_folder(folder).map_err(|cause| OpenError::unusable(folder, cause))?;
        let lock_path = folder.join("lock");
        let lock = open_private(&lock_path)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(OpenError::InUse(folder.to_owned())),
            Err(TryLockError::Error(cause)) => return Err(OpenError::unusable(&lock_path, cause)),
        }
        let path = folder.join(FILE_NAME);
        // A file that was restored or copied here has the mode that the copy gave it.
        for name in ["lock", FILE_NAME, "tripline.db-wal", "tripline.db-shm"] {
            make_private(&folder.join(name));
        }
        // SQLite gives a new log the mode of this file.
        let handle = open_private(&path)?;
        let connection = prepare(&path).map_err(|cause| OpenError::unusable(&path, cause))?;
        Ok(Self { path, connection, handle, _lock: FolderLock(lock) })
    }
}

pub(crate) fn connect(path: &Path, cache_kib: i64) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    // SQLite would take a relative path that starts with `file:` for a URI.
    let connection = Connection::open_with_flags(Path::new(".").join(path), flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.pragma_update(None, "cache_size", -cache_kib)?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    Ok(connection)
}

fn prepare(path: &Path) -> Result<Connection, Cause> {
    let mut connection = connect(path, WRITER_CACHE_KIB)?;
    let format: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if format > FORMAT {
        return Err(Error::newer_format(format).into());
    }
    connection.pragma_update(None, "journal_mode", "WAL")?;
    // Overwriting the log syncs faster than growing it, so only an unusually long one is cut back.
    connection.pragma_update(None, "journal_size_limit", 256 << 20)?;
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    if format < FORMAT {
        let transaction = connection.transaction()?;
        FORMATS[format as usize..].iter().try_for_each(|sql| transaction.execute_batch(sql))?;
        transaction.pragma_update(None, "user_version", FORMAT)?;
        transaction.commit()?;
    }
    Ok(connection)
}

fn create_folder(folder: &Path) -> std::io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Takes away everyone else's access to a file, if it exists. Failing to is no reason not to start.
pub fn make_private(path: &Path) {
    #[cfg(unix)]
    if let Err(error) =
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))
        && error.kind() != std::io::ErrorKind::NotFound
    {
        tracing::warn!(%error, path = %path.display(), "could not make a file private");
    }
    #[cfg(not(unix))]
    let _ = path;
}

fn open_private(path: &Path) -> Result<File, OpenError> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let opened = options.read(true).write(true).create(true).truncate(false).open(path);
    opened.map_err(|cause| OpenError::unusable(path, cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_the_locks_handle_does_not_keep_the_folder() {
        let folder = tempfile::tempdir().unwrap();
        let file = DataFile::open(folder.path()).unwrap();
        let _inherited = file._lock.0.try_clone().unwrap();
        assert!(matches!(DataFile::open(folder.path()), Err(OpenError::InUse(_))));
        drop(file);
        DataFile::open(folder.path()).unwrap();
    }
}

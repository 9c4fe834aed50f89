//! The owner's key, and `client.json`, by which clients find a local server.
//!
//! Invariant: each file is whole or absent, and only its owner can read it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tripline_ports::SystemEntropy;

use crate::files::write_private;

pub fn client_file(data: &Path) -> PathBuf {
    data.join("client.json")
}

/// The key from an earlier start, or a new one that is kept for the next.
pub fn owner_key(data: &Path) -> anyhow::Result<String> {
    let path = data.join("owner.key");
    tripline_local::make_private(&path);
    match std::fs::read_to_string(&path) {
        Ok(text) => {
            let key = text.trim_start_matches('\u{feff}').trim();
            let is_key = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
            ensure!(is_key, "{} does not hold a key; delete it to get a new one", path.display());
            Ok(key.to_owned())
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let key = tripline_engine::new_key(&SystemEntropy);
            write_private(data, &path, &key).map(|()| key)
        }
        Err(error) => Err(error).with_context(|| format!("could not read {}", path.display())),
    }
}

/// Removes an earlier server's `client.json`, so that the file's presence means "ready".
pub fn remove_client_file(data: &Path) -> anyhow::Result<()> {
    let path = client_file(data);
    match std::fs::remove_file(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("could not remove {}", path.display())),
    }
}

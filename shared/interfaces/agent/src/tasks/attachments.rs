//! The `save_attachments` step, for a folder of this machine.
//!
//! Invariant: a file appears whole or not at all, and never in the place of another.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tripline_protocol::{File, TaskVerdict};

use crate::Settings;
use crate::context::hashed_id;
use crate::files::UNFINISHED;

const LONGEST_NAME: usize = 255;
const LONGEST_EXTENSION: usize = 16;

pub fn save(
    settings: &Settings,
    folder: &str,
    files: &[File],
    key: &str,
) -> Result<Value, TaskVerdict> {
    let folder = settings.folder(folder).map_err(TaskVerdict::Refused)?;
    let contents = files.iter().map(decode).collect::<Result<Vec<_>, _>>();
    let contents = contents.map_err(TaskVerdict::Refused)?;
    let mut saved = Vec::new();
    for (File { name, .. }, bytes) in files.iter().zip(contents) {
        let tag = hashed_id(&json!([key, name]));
        let path = place(&folder, name, &tag[..12], &bytes).map_err(|error| {
            TaskVerdict::Failed(format!("cannot save `{name}` in `{}`: {error}", folder.display()))
        })?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        saved.push(json!({"name": name, "path": path.to_string_lossy(), "size": bytes.len()}));
    }
    Ok(json!({"files": saved}))
}

fn decode(File { name, base64 }: &File) -> Result<Vec<u8>, String> {
    let is_special = |c| matches!(c, '/' | '\\' | '\0') || (cfg!(windows) && c == ':');
    if matches!(name.as_str(), "" | "." | "..") || name.contains(is_special) {
        return Err(format!("`{name}` is not a plain file name"));
    }
    BASE64_STANDARD.decode(base64).map_err(|_| format!("`{name}` did not arrive as base64"))
}

/// `tag` is the same on every attempt, so that each finds what an earlier one wrote.
fn place(folder: &Path, name: &str, tag: &str, bytes: &[u8]) -> io::Result<PathBuf> {
    let (plain, tagged) = (folder.join(name), folder.join(tagged(name, tag)));
    if let Some(earlier) = [&tagged, &plain].into_iter().find(|path| holds(path, bytes)) {
        return Ok(earlier.clone());
    }
    fs::create_dir_all(folder)?;
    let draft_name = format!("{UNFINISHED}{tag}");
    // Left by an attempt that was killed. If it cannot go, making the draft says why.
    _ = fs::remove_file(folder.join(&draft_name));
    let mut draft = tempfile::Builder::new()
        .prefix(&draft_name)
        .rand_bytes(0)
        .make_in(folder, |path| fs::File::create_new(path))?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    let path = match draft.persist_noclobber(&plain) {
        Ok(_) => plain,
        Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => {
            taken.file.persist_noclobber(&tagged)?;
            tagged
        }
        Err(other) => return Err(other.error),
    };
    // Makes the name durable, where the system can sync a folder at all.
    _ = fs::File::open(folder).and_then(|folder| folder.sync_all());
    Ok(path)
}

fn holds(path: &Path, bytes: &[u8]) -> bool {
    let fits = |found: fs::Metadata| found.is_file() && found.len() == bytes.len() as u64;
    path.symlink_metadata().is_ok_and(fits) && fs::read(path).is_ok_and(|found| found == bytes)
}

fn tagged(name: &str, tag: &str) -> String {
    let dot = name.rfind('.').filter(|dot| *dot > 0 && name.len() - dot <= LONGEST_EXTENSION);
    let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
    let ending = format!("-{tag}{extension}");
    format!("{}{ending}", &stem[..stem.floor_char_boundary(LONGEST_NAME - ending.len())])
}

//! Finds and reads the workflow files that a command's PATH arguments name, and writes keys.

use std::collections::HashSet;
use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use tripline_workflow::MAX_FILE_BYTES;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

pub fn workflow_files(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    Ok(files_in(paths)?.into_iter().filter(|file| !is_test(file)).collect())
}

pub fn test_files(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    // One with a test's name and no `cases` is reported, unless it is a workflow.
    let is_meant = |file: &PathBuf| {
        let has_name = file.file_stem().is_some_and(|it| it.to_string_lossy().ends_with(".test"));
        is_test(file) || (has_name && !has_top_key(file, "triggers"))
    };
    Ok(files_in(paths)?.into_iter().filter(is_meant).collect())
}

fn is_test(file: &Path) -> bool {
    has_top_key(file, "cases") && !has_top_key(file, "triggers")
}

/// In a file that is not valid YAML, a line that starts with the key counts.
fn has_top_key(file: &Path, key: &str) -> bool {
    let Some(source) = read_source(file).ok().filter(|source| source.contains(key)) else {
        return false;
    };
    match tripline_workflow::read_yaml(&source) {
        Ok(value) => value.get(key).is_some(),
        Err(_) => {
            source.lines().any(|line| line.strip_prefix(key).is_some_and(|it| it.starts_with(':')))
        }
    }
}

/// Each file that is named, and the YAML and JSON files in and below each folder, once each.
/// Within a folder, hidden entries and links to folders are left out.
fn files_in(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if fs::metadata(path).with_context(|| unreadable(path))?.is_dir() {
            add_folder(path, &mut files)?;
        } else {
            files.push(path.clone());
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(fs::canonicalize(file).unwrap_or_else(|_| file.clone())));
    Ok(files)
}

fn add_folder(folder: &Path, files: &mut Vec<PathBuf>) -> anyhow::Result<()> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.with_context(|| unreadable(folder))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        if entry.file_type().with_context(|| unreadable(&path))?.is_dir() {
            add_folder(&path, files)?;
        } else if EXTENSIONS.iter().any(|it| extension.eq_ignore_ascii_case(it)) && !path.is_dir() {
            files.push(path);
        }
    }
    Ok(())
}

/// The text of a workflow file. One past the size limit is refused without being read to its end.
pub fn read_source(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let file = fs::File::open(path).with_context(|| unreadable(path))?;
    file.take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .with_context(|| unreadable(path))?;
    let (name, limit) = (path.display(), MAX_FILE_BYTES / 1024);
    ensure!(
        bytes.len() <= MAX_FILE_BYTES,
        "{name} is over the limit of {limit} KB for a workflow file"
    );
    String::from_utf8(bytes).map_err(|_| anyhow!("{name} is not UTF-8 text; save it as UTF-8"))
}

fn unreadable(path: &Path) -> String {
    format!("could not read {}", path.display())
}

/// Replaces a file of `folder` at once, with one that only its owner can read.
pub fn write_private(folder: &Path, path: &Path, line: &str) -> anyhow::Result<()> {
    let write = || -> std::io::Result<()> {
        // A temporary file has mode 0600.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "{line}")?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("could not write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_give_their_visible_workflow_files_once() {
        let root = tempfile::tempdir().unwrap();
        let all =
            ["b.yml", "a.YAML", "sub/c.json", "notes.txt", ".hidden.yaml", ".data/client.json"];
        for file in all.map(|name| root.path().join(name)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        let within =
            |names: &[&str]| names.iter().map(|it| root.path().join(it)).collect::<Vec<_>>();
        let check = |paths, want| assert_eq!(workflow_files(&within(paths)).unwrap(), within(want));
        check(&[""], &["a.YAML", "b.yml", "sub/c.json"]);
        check(&["b.yml", "sub", "sub/.."], &["b.yml", "sub/c.json", "sub/../a.YAML"]);
        check(&["notes.txt", ".hidden.yaml"], &["notes.txt", ".hidden.yaml"]);
        let error = workflow_files(&within(&["missing"])).unwrap_err().to_string();
        assert!(error.starts_with("could not read") && error.ends_with("missing"), "{error}");
    }

    #[test]
    fn a_source_must_be_small_utf8_text() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |bytes: &[u8]| {
            fs::write(&file, bytes).unwrap();
            read_source(file.path()).map_err(|error| error.to_string())
        };
        assert_eq!(read(&vec![b'#'; MAX_FILE_BYTES]).unwrap().len(), MAX_FILE_BYTES);
        assert!(read(&vec![b'#'; MAX_FILE_BYTES + 1]).unwrap_err().contains("limit of 256 KB"));
        assert!(read(b"\xff\xfen\0").unwrap_err().contains("save it as UTF-8"));
    }
}

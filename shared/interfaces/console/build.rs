//! Lists the files of `assets/` for embedding, and names this edition of them by their content.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=assets");
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("assets");
    let mut paths = files_under(&root)?;
    paths.sort();

    let mut edition = DefaultHasher::new();
    let mut table = String::new();
    for path in paths {
        let name = path.strip_prefix(&root)?.to_string_lossy().replace('\\', "/");
        let media_type = match path.extension().and_then(|ending| ending.to_str()) {
            Some("css") => "text/css; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => continue,
        };
        (&name, fs::read(&path)?).hash(&mut edition);
        writeln!(table, "({name:?}, {media_type:?}, include_str!({path:?})),")?;
    }
    println!("cargo::rustc-env=EDITION={:016x}", edition.finish());
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("assets.rs"), format!("&[{table}]"))?)
}

fn files_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() { files.extend(files_under(&path)?) } else { files.push(path) }
    }
    Ok(files)
}

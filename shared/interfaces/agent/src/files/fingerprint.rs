//! Tells whether a file still begins with what it once held.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const BLOCK: u64 = 64 * 1024;

/// How much of a file is read. A larger one is sampled in evenly spread blocks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Depth {
    /// 4 MiB, for the files of a whole archive, or a log that keeps growing.
    Quick,
    /// 256 MiB.
    Thorough,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub depth: Depth,
    hash: u64,
}

impl Fingerprint {
    /// Of the first `size` bytes of the file at `path`.
    pub fn read(path: &str, size: u64, depth: Depth) -> io::Result<Self> {
        let most = match depth {
            Depth::Quick => 64,
            Depth::Thorough => 4096,
        };
        let (mut file, mut hasher) = (File::open(path)?, Sha256::new());
        let (blocks, mut bytes) = (size.div_ceil(BLOCK), Vec::new());
        for index in 0..blocks.min(most) {
            let block = if blocks <= most { index } else { index * (blocks - 1) / (most - 1) };
            let start = file.seek(SeekFrom::Start(block * BLOCK))?;
            bytes.clear();
            file.by_ref().take(BLOCK.min(size - start)).read_to_end(&mut bytes)?;
            hasher.update(&bytes);
        }
        let hash = hasher.finalize()[..8].iter().fold(0, |hash, byte| hash << 8 | u64::from(*byte));
        Ok(Self { depth, hash })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_sample_covers_both_ends_and_nothing_after_them() {
        let (size, mut file) = (100 * BLOCK + 7, tempfile::NamedTempFile::new().unwrap());
        file.as_file().set_len(size).unwrap();
        let path = file.path().to_str().unwrap().to_owned();
        for (depth, at, differs) in [
            (Depth::Quick, 0, true),
            (Depth::Quick, size - 1, true),
            (Depth::Quick, size, false),
            (Depth::Thorough, 2 * BLOCK, true),
        ] {
            let before = Fingerprint::read(&path, size, depth).unwrap();
            file.seek(SeekFrom::Start(at)).unwrap();
            file.write_all(b"x").unwrap();
            assert_eq!(Fingerprint::read(&path, size, depth).unwrap() != before, differs, "{at}");
        }
    }
}

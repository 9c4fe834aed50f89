//! Remembers, in a fixed space, the rows that looked unfinished at the last check.
//!
//! It is a Bloom filter: it forgets no row, so none waits for ever, and in a sheet with thousands
//! of such rows it may let a few through a check early.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

const BYTES: usize = 2048;

#[derive(Default)]
pub(super) struct Waiting(Vec<u8>);

impl Waiting {
    pub fn decode(text: &str) -> Self {
        Self(BASE64_STANDARD.decode(text).unwrap_or_default())
    }

    pub fn encode(&self) -> String {
        BASE64_STANDARD.encode(&self.0)
    }

    pub fn insert(&mut self, id: &str) {
        self.0.resize(BYTES, 0);
        for (index, bit) in bits(id) {
            self.0[index] |= bit;
        }
    }

    pub fn contains(&self, id: &str) -> bool {
        bits(id).into_iter().all(|(index, bit)| self.0.get(index).is_some_and(|it| it & bit != 0))
    }
}

fn bits(id: &str) -> [(usize, u8); 3] {
    let digest = Sha256::digest(id);
    [0, 2, 4].map(|at| {
        let number = usize::from(u16::from_be_bytes([digest[at], digest[at + 1]]));
        (number / 8 % BYTES, 1 << (number % 8))
    })
}

//! Ids that say where their record is, so that finding one needs no index.
//!
//! An entry's id is a hash of its source id (8 characters), a hash of everything that makes it
//! distinct (16), and its first receipt (10). The first two parts are its claim id, the key on
//! which duplicates collide. An event and its run share one entry id under two prefixes.

use std::fmt;

use data_encoding::BASE32_DNSSEC;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// What a [`digest`] is written with.
pub const HASH_CHARACTERS: &str = "0123456789abcdefghijklmnopqrstuv";

const SOURCE_LEN: usize = 8;
const CLAIM_LEN: usize = 24;
const RECEIPT_LEN: usize = 10;
const STAMP_LEN: usize = 14;

/// 160 bits as 32 characters. Lengths are hashed too, so ("ab", "c") differs from ("a", "bc").
pub fn digest(parts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    BASE32_DNSSEC.encode(&hasher.finalize()[..20])
}

/// A time as fixed-width text that sorts as times do.
pub fn stamp(time: Timestamp) -> String {
    format!("{:0STAMP_LEN$x}", time.as_microsecond().clamp(0, (1 << (4 * STAMP_LEN)) - 1))
}

/// Reads the [`stamp`] that `text` starts with.
pub fn parse_stamp(text: &str) -> Option<Timestamp> {
    Timestamp::from_microsecond(i64::from_str_radix(text.get(..STAMP_LEN)?, 16).ok()?).ok()
}

/// Names one acceptance or replay of one item. The same receipt again is a redelivery.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt(String);

impl Receipt {
    pub fn new(delivery: &str, position: u32) -> Self {
        Self(digest(&[delivery, &position.to_string()])[..RECEIPT_LEN].to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimId(String);

impl ClaimId {
    /// `context` is what else tells two events with this source id apart.
    pub fn new(source_id: &str, context: &[&str]) -> Self {
        let distinct = digest(&[&[source_id], context].concat());
        Self(Self::source_part(source_id) + &distinct[..CLAIM_LEN - SOURCE_LEN])
    }

    /// What the ids of events with this source id start with.
    pub fn source_part(source_id: &str) -> String {
        digest(&[source_id])[..SOURCE_LEN].to_owned()
    }

    /// The claim of a schedule's fire. Its source id is its time, which many schedules share, so the
    /// source part ends with a character of the rest, and they have 32 partitions between them.
    pub fn spread(&self) -> Self {
        let (source_part, rest) = self.split();
        Self(format!("{}{}{rest}", &source_part[..SOURCE_LEN - 1], &rest[..1]))
    }

    /// A fire's claim in its other form, if that differs. Release 0.1.0 did not [spread](Self::spread) it.
    pub fn twin(&self, source_id: &str) -> Option<Self> {
        let unspread = Self(Self::source_part(source_id) + self.split().1);
        [self.spread(), unspread].into_iter().find(|twin| twin != self)
    }

    /// Every source part that an event with this source id may have.
    pub fn source_parts(source_id: &str) -> Vec<String> {
        let part = Self::source_part(source_id);
        if source_id.parse::<Timestamp>().is_err() {
            return vec![part];
        }
        HASH_CHARACTERS.chars().map(|last| format!("{}{last}", &part[..SOURCE_LEN - 1])).collect()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The source part, and the rest.
    pub fn split(&self) -> (&str, &str) {
        self.0.split_at(SOURCE_LEN)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntryId(String);

impl EntryId {
    pub fn new(claim: &ClaimId, receipt: &Receipt) -> Self {
        Self(format!("{}{}", claim.0, receipt.0))
    }

    pub fn claim(&self) -> ClaimId {
        ClaimId(self.0[..CLAIM_LEN].to_owned())
    }

    pub fn first_receipt(&self) -> &str {
        &self.0[CLAIM_LEN..]
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

macro_rules! prefixed_id {
    ($name:ident, $prefix:literal) => {
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "String")]
        pub struct $name(pub EntryId);

        impl $name {
            pub fn parse(text: &str) -> Option<Self> {
                let id = text.strip_prefix($prefix)?;
                (id.len() == CLAIM_LEN + RECEIPT_LEN
                    && id.bytes().all(|byte| byte.is_ascii_alphanumeric()))
                .then(|| Self(EntryId(id.to_owned())))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}{}", $prefix, self.0.0)
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                Self::parse(&text).ok_or_else(|| format!("`{text}` is not a {}… id", $prefix))
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.to_string()
            }
        }
    };
}

prefixed_id!(EventId, "evt_");
prefixed_id!(RunId, "run_");

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::{at, run_id};

    #[test]
    fn parts_cannot_run_together() {
        assert_ne!(digest(&["ab", "c"]), digest(&["a", "bc"]));
    }

    #[test]
    fn ids_survive_as_text_and_keep_their_claim() {
        let id = run_id("A-17");
        assert_eq!(RunId::parse(&id.to_string()), Some(id.clone()));
        assert_eq!(id.0.claim().split().0, ClaimId::source_part("A-17"));
        assert_eq!(EventId::parse(&id.to_string()), None);
        assert_eq!(RunId::parse(&format!("run_{}", "é".repeat(17))), None);
    }

    #[test]
    fn stamps_sort_as_times_do() {
        assert!(stamp(Timestamp::MIN) < stamp(at(9)) && stamp(at(9)) < stamp(at(10)));
        assert_eq!(stamp(Timestamp::MAX).len(), STAMP_LEN);
        assert_eq!(parse_stamp(&(stamp(at(9)) + "#rest")), Some(at(9)));
    }
}

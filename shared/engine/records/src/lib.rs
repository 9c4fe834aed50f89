//! The engine's bottom layer: how records are named, read, cached and committed, with their blobs,
//! secrets and wake-ups.
//!
//! It may not know what a trigger or a step does, and cannot call out.

mod agents;
mod blobs;
mod cache;
mod claims;
mod documents;
mod duplicates;
mod entries;
mod error;
mod files;
mod key_locks;
pub mod keys;
mod message;
mod records;
mod revisions;
mod secrets;
mod settings;
mod step_pages;
mod txn;
mod versions;
mod wake_ups;
mod watching;

pub use blobs::{INLINE_BYTES, INLINE_OUTPUT_BYTES, entry_folder, transit_folder};
pub use cache::{Cache, MAX_AGE};
pub use claims::ClaimHolder;
pub use documents::{NOTICE_LIST, RECEIVER_LIST, RunPointer, WATCHING, watching_place};
pub use entries::{EntryList, KeyedEntry, LIST_SHARDS, ListKey};
pub use error::{Error, Result};
pub use files::{File, LONGEST_CALL, OWN_WORK, bounded_timeout, call_timeout, request_timeout};
pub use message::{Deadline, EventBatch, Handled, Message, Undecided};
pub use records::{Records, Settings, random_text};
pub use secrets::{check_secret_size, unreadable_secret};
pub use settings::{
    LINK_SECRET, NotificationWebhook, PayloadLimit, PlanView, StackSettings, WEBHOOK_SECRET,
    secret_place,
};
pub use txn::{Document, Prepared, Txn};
pub use versions::{PastSource, VersionRecord};
pub use wake_ups::{DUE_SHARDS, Tenant, WakeUp, due_partition};

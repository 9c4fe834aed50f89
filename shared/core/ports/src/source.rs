//! The systems that a poll reads.
//!
//! A source only lists. What is new, in which order, and when the cursor moves is the engine's job.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value;

use crate::{Connection, Failure};

pub const MAX_PAGE_BYTES: usize = 32 * 1024 * 1024;

/// A request for one page. It may hold secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct Ask {
    /// The source's settings, with every template filled in.
    pub input: Value,
    pub connection: Option<Connection>,
    /// What changed before this time need not be listed. Absent when everything is wanted.
    pub since: Option<Timestamp>,
    pub now: Timestamp,
    /// How long the engine knows an item after it was last listed.
    pub remember: Duration,
    /// The check only notes what exists, and starts nothing.
    pub is_baseline: bool,
    /// The previous page's [`Listing::next`]. Another process may have read that page.
    ///
    /// After a [`Contents::Response`] it is an object, in which the engine may put:
    /// - `url` and `from`: the address that the answer named, and the answer's own `address`;
    /// - `is_guess`: nothing has said that this page exists;
    /// - `session`: the answer's;
    /// - `secrets`: the values of those in `input`.
    pub resume: Option<Value>,
    /// The [`Listing::memo`] of the last complete check.
    pub memo: Option<Value>,
    /// The source must list in full, and not answer [`Contents::Unchanged`].
    pub in_full: bool,
    /// The source must return within this time, with its connections closed.
    pub timeout: Duration,
}

#[derive(Debug)]
pub struct Listing {
    pub contents: Contents,
    /// Where the next page starts, if there is one. At most a few KB.
    pub next: Option<Value>,
    /// Kept for later checks if this one completes. At most a few KB. `None` keeps the old one.
    pub memo: Option<Value>,
}

#[derive(Debug)]
pub enum Contents {
    /// An API's answer, in which the trigger's `items` finds the items. `body` is JSON text.
    Response {
        status: u16,
        headers: Value,
        body: String,
        /// Where it came from, for a relative address in it. It may be stored.
        address: Value,
        /// What signs in to the next page, such as cookies. It is never stored.
        session: Value,
    },
    Items(Vec<Polled>),
    /// The items that could be read. The source comes back to the others, which `problem` names.
    /// The check completes, and the trigger shows the problem.
    Partial {
        items: Vec<Polled>,
        problem: String,
    },
    /// It lists what it listed at the last complete check.
    Unchanged,
}

/// One item, with what its source knows about it.
#[derive(Clone, Debug, Default)]
pub struct Polled {
    /// The event, as JSON text.
    pub json: String,
    /// Its identity, for a trigger with no `id`. Without one its `id` field counts, else its content.
    pub id: Option<Value>,
    /// The `id` that release 0.1.0 gave it, where that differs. Seen sets may still hold it.
    pub former_id: Option<Value>,
    /// Tells apart items whose senders gave them one `id`. A trigger's own `id` overrides it too.
    pub fingerprint: Option<String>,
    /// It may have been seen before it had a fingerprint, and is then known by its `id` alone.
    pub predates_fingerprint: bool,
    /// It may have been there all along, unlisted, so it is only noted, as in a baseline.
    pub is_preexisting: bool,
    /// For a trigger with no `modified`: an item is new again whenever this changes.
    pub modified: Option<Value>,
    /// Orders items that have no `modified`.
    pub date: Option<Timestamp>,
    /// Its files, for `save_attachments`: a JSON list of `{name, content_type, size, base64}`.
    pub attachments: Option<String>,
    /// Given to [`Source::acknowledge`] once the item is queued, now or by an earlier check.
    pub mark: Option<Value>,
}

#[async_trait]
pub trait Source: Send + Sync {
    /// The source's key under `poll`.
    fn kind(&self) -> &'static str;

    /// Reads one page, of at most [`MAX_PAGE_BYTES`]. A failure's message goes to the trigger's log.
    async fn read(&self, ask: &Ask) -> Result<Listing, Failure>;

    /// Tells the other system that these items have been taken, as by marking mail read.
    async fn acknowledge(&self, _ask: &Ask, _marks: &[Value]) -> Result<(), Failure> {
        Ok(())
    }
}

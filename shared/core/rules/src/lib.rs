//! The engine's records, and the decisions that change them.
//!
//! Everything here is pure: it takes state, an event and the time, and reads no clock, store or
//! random number. The engine commits what these functions decide.

mod access;
mod agent;
pub mod attachments;
mod attempt;
mod backfill;
mod bucket;
mod cursor;
mod entry;
mod event;
mod gate;
mod ids;
mod json;
mod lifecycle;
mod listening;
mod lock;
mod looping;
mod notice;
mod overlap;
mod place;
mod plan;
mod poll;
mod polled;
mod progress;
mod quiet;
mod quota;
mod rank;
mod rate;
mod retry;
mod run;
pub mod screening;
mod seen;
mod sent_file;
mod storm;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use access::{Actor, ApiKey, Asset, Denial, HOST_OWNER, KeyHolder, Member, Role, Team};
pub use agent::{AgentClaim, AgentProblem, AgentRecord, Backlog, TaskRecord};
pub use attempt::{AttemptRequest, AttemptResponse, FailedAttempt};
pub use backfill::{Backfills, Coverage};
pub use bucket::{Bucket, Collected};
pub use cursor::{Cursor, Remote};
pub use entry::{Claim, DueWork, Entry, Origin, Parent, StartedBy, Version};
pub use event::{Duplicates, Event, Item, ItemState, Obstacle, Outcome};
pub use gate::{
    Applicant, CallReport, Closure, FailedCall, Gate, Holds, Limits, MAX_CONCURRENCY, Pass,
    ProbeRange, Subject, SubjectKind, Verdict, Waiting, Wanted,
};
pub use ids::{
    ClaimId, EntryId, EventId, HASH_CHARACTERS, Receipt, RunId, digest, parse_stamp, stamp,
};
use jiff::Timestamp;
pub use json::Json;
pub use lifecycle::{Listener, ListenerState, Live, Retired, RunReview, Timing, WorkflowRecord};
pub use listening::{Breaks, Handling, Span, Times, Uptime};
pub use lock::{Admission, Displaced, Lock, Takes};
pub use looping::OpenItem;
pub use notice::{Level, Notice, NoticeKind};
pub use overlap::{LockOwner, OverlapRule};
pub use place::Place;
pub use plan::{Ending, Move, Plan};
pub use poll::{Check, PollState, Report};
pub use polled::{Hints, Identity, PolledItem, content};
pub use progress::{Forgotten, MAX_OUTPUT_BYTES, StepRecord, StepStatus};
pub use quiet::QuietListing;
pub use quota::{USAGE_SHARDS, month, shard_caps};
pub use rank::Rank;
pub use rate::RateWindow;
pub use retry::{AfterFailure, Fault, backoff};
pub use run::{BucketRef, ErrorSource, Failure, Lease, Run, RunError, Slot, Status};
pub use seen::{Mark, Review, Screening, SeenLookup, SeenRecord, SeenState, SeenValue};
pub use sent_file::SentFile;
pub use storm::{Storm, Untold};

/// How long events, finished runs, logs and notifications are kept.
pub const RETENTION: Duration = Duration::from_secs(30 * 86_400);

/// Adds a duration to a time, stopping at the end of the calendar.
pub fn after(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// How long it is from `now` to `time`; zero once that has passed.
pub fn until(time: Timestamp, now: Timestamp) -> Duration {
    time.duration_since(now).try_into().unwrap_or_default()
}

/// Shortens text from outside, so that no message can swell a record.
pub fn clip(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(max_bytes)])
}

/// The longest reason or error message that a record keeps.
const MAX_REASON_BYTES: usize = 600;

/// For `skip_serializing_if`: DynamoDB charges by the byte, attribute names included.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

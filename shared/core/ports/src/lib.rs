//! What the engine needs from the world, as traits.
//!
//! The ports know nothing of workflows or runs, so an adapter cannot grow a rule of its own.

mod action;
mod background;
mod blobs;
mod clock;
mod connection;
mod connectors;
mod error;
mod exchange;
mod meter;
mod queue;
mod script;
mod secrets;
mod source;
mod store;
mod subscription;

pub use action::{
    Action, ActionCall, Bus, Failure, Progress, Severity, permanent, transient, unavailable,
};
pub use background::{Background, BackgroundTask};
pub use blobs::{Blobs, TRANSIT_DAYS, TRANSIT_PREFIX};
pub use clock::{Clock, Entropy, SystemClock, SystemEntropy};
pub use connection::{Connection, ConnectionApp, Consent, Grant, OAuth, Tokens};
pub use connectors::Connectors;
pub use error::Error;
pub use exchange::{Answered, Content, Exchange, Sent};
pub use meter::{Meter, hold_bytes, hold_text, metered};
pub use queue::{
    Inbox, Lane, MAX_DELAY, MAX_MESSAGE_BYTES, Outgoing, Queue, Received, Route, delay_in_seconds,
    into_groups,
};
pub use script::{SCRIPT_TIME, ScriptCall, Scripts};
pub use secrets::{MAX_SECRET_BYTES, Secrets};
pub use source::{Ask, Contents, Listing, MAX_PAGE_BYTES, Polled, Source};
pub use store::{
    Change, Condition, FIRST_FORMAT, FORMAT, Found, Hit, Index, Key, MAX_CHANGES, MAX_RECORD_BYTES,
    Order, Range, Record, Revision, Store, Texts, WriteError, check_limits,
};
pub use subscription::{Health, Missed, MissedDeliveries, Subscribed, Subscriber, Subscription};

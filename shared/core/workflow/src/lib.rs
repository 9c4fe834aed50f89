//! The workflow file: its model, its checks, its expressions and its templates.
//!
//! Start at [`Workflow::parse`]. Nothing here reads a clock, a file or the network.

mod address;
mod answer;
mod attachments;
mod call;
mod catalogue;
mod changes;
mod check;
mod command;
mod expr;
mod inputs;
mod interest;
mod items;
mod keys;
mod long_integers;
mod model;
mod paging;
mod poll;
mod problem;
mod request;
mod schema;
mod selection;
mod slack;
mod sql;
mod step;
mod template;
mod units;
mod webhook;
mod yaml;

pub use answer::{Answer, Page};
pub use call::Call;
pub use catalogue::{App, AppEvent, AppFilter, Matching, app_of, apps};
pub use changes::changes;
pub use expr::{EvalError, Expr, Scope};
pub use inputs::{Input, InputType};
pub use interest::Interest;
pub use items::ItemsPath;
pub use keys::Keys;
pub use model::{Announce, Bucket, Overlap, Policy, Source, Trigger, Workflow};
pub use paging::{Lead, Next};
pub use poll::{NextPage, OnResume, Poll, PollSource, Start};
pub use problem::{Invalid, Problem, suggestion};
pub use request::Request;
pub use schema::schema;
pub use selection::Selection;
pub use step::{Action, OnError, OnTimeout, Retry, Step, Wait};
pub use template::Template;
pub use units::{Rate, format_duration, format_size, parse_duration, parse_max_payload};
pub use webhook::{Hmac, HmacAlgorithm, HmacEncoding, Provider, Respond, Webhook};

/// The largest workflow file, in bytes.
pub const MAX_FILE_BYTES: usize = 256 * 1024;

//! The workflow file: its model, its checks, its expressions and its templates.
//!
//! Start at [`Workflow::parse`]. Nothing here reads a clock, a file or the network, and the steps,
//! sources and apps that a file may use are known only from a [`Catalogue`].

mod address;
mod answer;
mod binding;
mod call;
pub mod catalogue;
mod changes;
mod check;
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
mod sleep;
mod step;
mod template;
mod units;
mod webhook;
mod yaml;

pub use answer::{Answer, AnswerPage};
pub use call::{Call, Link};
pub use catalogue::Catalogue;
pub use changes::changes;
pub use check::{ScriptCheck, ScriptMistake};
pub use expr::{EvalError, Expr, Scope, constant, rounded_keys};
pub use inputs::{Input, InputType};
pub use interest::Interest;
pub use items::ItemsPath;
pub use keys::KeyCombo;
pub use model::{
    Announce, BucketSettings, CancelOn, Overlap, Policy, SourceKind, Trigger, Workflow,
};
pub use paging::{Lead, Next};
pub use poll::{NextPage, OnResume, Poll, PollSource, Start};
pub use problem::{Invalid, Problem, suggestion};
pub use request::Request;
pub use selection::Selection;
pub use sleep::Sleep;
pub use step::{ChildRun, OnError, Retry, Script, Step, StepKind, Wait, each_step};
pub use template::Template;
pub use units::{Rate, format_duration, format_size, parse_duration, parse_max_payload};
pub use webhook::{Provider, Respond, Webhook};
pub use yaml::read_yaml;

/// What a connector needs to check and render a value in a way of its own.
pub mod syntax {
    pub use crate::binding::Binding;
    pub use crate::check::{CheckHook, Checker, Context, Field, all};
    pub use crate::problem::Flaw;
    pub use crate::template::{Part, Renderer, Text, into_text};
}

/// The largest workflow file, in bytes.
pub const MAX_FILE_BYTES: usize = 256 * 1024;

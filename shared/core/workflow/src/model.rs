//! A checked workflow and its triggers.
//!
//! Invariant: these come from [`Workflow::parse`], so every default is applied and every name resolves.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::{
    Call, Expr, Input, Interest, ItemsPath, KeyCombo, Poll, Rate, Selection, Step, Template,
    Webhook, each_step,
};

#[derive(Debug, Clone)]
pub struct Workflow {
    pub name: String,
    pub description: Option<String>,
    pub triggers: IndexMap<String, Trigger>,
    pub checkpoints: IndexMap<String, Trigger>,
    /// Declared inputs. With none, any input is accepted.
    pub inputs: IndexMap<String, Input>,
    pub overlap: Option<Overlap>,
    /// An agent or a group. Each run holds one free agent of it.
    pub agent: Option<String>,
    pub announce: Announce,
    pub steps: Vec<Step>,
    /// The steps that a run takes once it has failed.
    pub on_failure: Vec<Step>,
    pub cancel_on: Option<CancelOn>,
    /// What is allowed but probably not meant, a sentence each.
    pub warnings: Vec<String>,
    /// Every var that the file names.
    pub vars: BTreeSet<String>,
    /// A script reads `vars`, so it is not known which of them.
    pub reads_any_var: bool,
    /// Every workflow that its steps start.
    pub children: BTreeSet<String>,
    /// Every secret that the file names, a webhook's `secret` and a request's `sign` included.
    pub secrets: BTreeSet<String>,
    /// Every connection that the file names, with the apps that fit its uses.
    pub connections: BTreeMap<String, Vec<String>>,
    /// The paths that the steps' expressions read, each from its variable's name.
    pub step_reads: BTreeSet<Vec<String>>,
}

impl Workflow {
    /// The trigger or checkpoint of that name.
    pub fn listener(&self, name: &str) -> Option<&Trigger> {
        self.triggers.get(name).or_else(|| self.checkpoints.get(name))
    }

    /// The triggers, then the checkpoints, as written.
    pub fn listeners(&self) -> impl Iterator<Item = (&String, &Trigger)> {
        self.triggers.iter().chain(&self.checkpoints)
    }

    /// Whether any step's expressions may read `path`, a part of it, or something that holds it.
    /// The body that a call sends by default does not count.
    pub fn steps_read(&self, path: &[&str]) -> bool {
        self.step_reads.iter().any(|read| read.iter().zip(path).all(|(a, b)| a == b))
    }

    /// Every step, those inside others and those of `on_failure` included.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        each_step(&self.steps).chain(each_step(&self.on_failure))
    }

    pub fn step(&self, name: &str) -> Option<&Step> {
        self.all_steps().find(|step| step.name == name)
    }

    pub fn has_links(&self) -> bool {
        self.checkpoints.values().any(|it| matches!(it.source, SourceKind::Link { .. }))
    }

    /// The trigger that a run by hand takes. The error lists the choices.
    pub fn pick_trigger(&self, name: Option<&str>) -> Result<(&String, &Trigger), String> {
        let picked = match name {
            Some(name) => self.triggers.get_key_value(name),
            None => self.triggers.first().filter(|_| self.triggers.len() == 1),
        };
        picked.ok_or_else(|| {
            let names: Vec<_> = self.triggers.keys().map(String::as_str).collect();
            let problem = name.map_or("it has several triggers".to_owned(), |name| {
                format!("it has no trigger `{name}`")
            });
            let (workflow, names) = (&self.name, names.join(", "));
            format!("cannot run `{workflow}`: {problem}; set `trigger` to one of: {names}")
        })
    }

    pub fn enriches(&self) -> bool {
        self.listeners().any(|(_, trigger)| !trigger.enrich.is_empty())
    }
}

/// The checkpoint whose events cancel a run.
#[derive(Debug, Clone)]
pub struct CancelOn {
    pub checkpoint: String,
    /// Present exactly when the checkpoint has a `key`. It reads the run's event as a trigger's keys do.
    pub key: Option<Expr>,
}

/// Which finished runs go to the event bus.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Announce {
    #[default]
    Failed,
    All,
}

/// A trigger or a checkpoint. The fields are in the order in which an event meets them.
#[derive(Debug, Clone)]
pub struct Trigger {
    pub source: SourceKind,
    pub title: Option<String>,
    pub enabled: bool,
    pub items: Option<ItemsPath>,
    /// In bytes.
    pub max_payload: usize,
    pub id: Option<Expr>,
    pub modified: Option<Expr>,
    pub remember: Duration,
    pub enrich: IndexMap<String, Call>,
    /// To tell whether another version has changed it.
    pub enrich_as_written: Option<Value>,
    pub when: Option<Expr>,
    pub select: Option<Selection>,
    pub inputs: Map<String, Value>,
    pub bucket: Option<BucketSettings>,
    pub expect: Option<Duration>,
    /// The trigger's own; the workflow's is not copied here.
    pub overlap: Option<Overlap>,
    /// Checkpoints only.
    pub key: Option<Expr>,
    /// The paths under `request` that are read for this trigger's events: by `id`, `modified`, `enrich`, `when` and
    /// each `key`, the workflow's `overlap` included where it applies. Each is cut at its first computed or numeric
    /// index, and none lies within another. The empty path means all of the request.
    pub request_reads: Vec<Vec<String>>,
}

impl Trigger {
    /// What it wants of an app, pushed or polled, or of an event bus.
    pub fn interest(&self) -> Option<&Interest> {
        match &self.source {
            SourceKind::App(interest) | SourceKind::EventBridge(interest) => Some(interest),
            SourceKind::Poll(poll) => poll.source.interest.as_ref(),
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
#[allow(clippy::large_enum_variant, reason = "one for each trigger, and never moved on a hot path")]
pub enum SourceKind {
    Manual,
    Webhook(Webhook),
    Schedule(tripline_schedule::Spec),
    /// Also an app that is polled.
    Poll(Poll),
    /// An app that pushes its events.
    App(Interest),
    EventBridge(Interest),
    File {
        agent: String,
        /// It reads nothing but `vars`.
        folder: Template,
        /// For a file's name, with `*` and `?`.
        pattern: Option<String>,
        recursive: bool,
        settle: Duration,
    },
    Hotkey {
        agent: String,
        keys: KeyCombo,
    },
    /// Checkpoints only. Each run has an address for each choice.
    Link {
        choices: Vec<String>,
    },
}

impl SourceKind {
    /// The source's key in the file, and the value of `trigger.kind`.
    pub fn kind(&self) -> &'static str {
        match self {
            SourceKind::Manual => "manual",
            SourceKind::Webhook(_) => "webhook",
            SourceKind::Schedule(_) => "schedule",
            SourceKind::Poll(poll) if poll.source.interest.is_none() => "poll",
            SourceKind::Poll(_) | SourceKind::App(_) => "app",
            SourceKind::EventBridge(_) => "eventbridge",
            SourceKind::File { .. } => "file",
            SourceKind::Hotkey { .. } => "hotkey",
            SourceKind::Link { .. } => "link",
        }
    }

    /// The agent that listens for it.
    pub fn agent(&self) -> Option<&str> {
        match self {
            SourceKind::File { agent, .. } | SourceKind::Hotkey { agent, .. } => Some(agent),
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct BucketSettings {
    /// From 1 to 10,000.
    pub size: Option<u32>,
    pub wait: Duration,
    pub quiet: Option<Duration>,
    pub key: Option<Expr>,
}

#[derive(Debug, Clone, Default)]
pub struct Overlap {
    pub policy: Policy,
    pub key: Option<Expr>,
    /// From 1 to 1,000. `None` only when `rate` is written without `limit`.
    pub limit: Option<u32>,
    pub rate: Option<Rate>,
    pub max_wait: Option<Duration>,
    pub max_queued: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Policy {
    #[default]
    Queue,
    Skip,
    Latest,
    Cancel,
}

impl Policy {
    pub(crate) const WORDS: [(&str, Self); 4] = [
        ("queue", Self::Queue),
        ("skip", Self::Skip),
        ("latest", Self::Latest),
        ("cancel", Self::Cancel),
    ];

    /// As a file writes it.
    pub fn word(self) -> &'static str {
        Self::WORDS.iter().find(|(_, policy)| *policy == self).map_or("", |(word, _)| word)
    }
}

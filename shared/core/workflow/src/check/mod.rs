//! Checks a file and builds its [`Workflow`], collecting every problem on the way.
//!
//! Invariant: a reader that gives `None` for something written has reported why, so no workflow is built with a hole.

mod action;
mod agent;
mod app;
mod bus;
mod call;
mod connection;
mod expressions;
mod fields;
mod flow;
mod link;
mod poll;
mod references;
mod request;
mod script;
mod source;
mod step;
mod trigger;
mod unknown;
mod webhook;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};

pub(crate) use action::actions;
pub use call::CheckHook;
pub use expressions::all;
pub use fields::Field;
pub use references::Context;
use references::Standing;
pub use script::{ScriptCheck, ScriptMistake};
pub(crate) use source::SOURCES;
pub(crate) use step::MAX_AT_ONCE;
use trigger::Role;
pub(crate) use webhook::{ENCODINGS, HASHES, providers};

use crate::expr::Compiler;
use crate::problem::{Flaw, line_at, locate, quoted, suggestion};
use crate::yaml::{self, Node};
use crate::{
    Announce, Catalogue, Input, InputType, Invalid, KeyCombo, Link, MAX_FILE_BYTES, Step, StepKind,
    Workflow, each_step,
};

const MAX_LISTENERS: usize = 1_000;
/// Of problems, and of warnings.
const MAX_REPORTS: usize = 100;

impl Workflow {
    /// Reads and checks a workflow file, in YAML or JSON, that may use the connectors of `catalogue`.
    pub fn parse(source: &str, catalogue: &Catalogue) -> Result<Workflow, Invalid> {
        if source.len() > MAX_FILE_BYTES {
            let flaw = Flaw::new("the file is larger than the limit of 256 KB")
                .help("split it into several workflows");
            return Err(locate("", vec![flaw]));
        }
        let source = yaml::normalize(source);
        let mut checker = Checker { source: &source, catalogue, ..Checker::default() };
        let workflow = match yaml::read(&source, &mut checker.flaws) {
            Ok(root) => checker.workflow(&root),
            Err(flaw) => return Err(locate(&source, vec![flaw])),
        };
        checker.flaws.truncate(MAX_REPORTS);
        workflow.filter(|_| checker.flaws.is_empty()).ok_or_else(|| locate(&source, checker.flaws))
    }
}

/// Reads the parts of one file, and collects what is wrong with them.
#[derive(Default)]
pub struct Checker<'s> {
    source: &'s str,
    catalogue: &'s Catalogue,
    compiler: Compiler,
    flaws: Vec<Flaw>,
    warnings: IndexSet<String>,
    // Names are known before anything is checked, so that a broken definition does not also break its users.
    triggers: IndexSet<String>,
    /// With whether each has a `key`.
    checkpoints: IndexMap<String, bool>,
    /// Of the checkpoints whose source is `link`.
    link_choices: IndexMap<String, Vec<String>>,
    steps: IndexMap<String, Standing>,
    /// The steps that the one being checked has read so far.
    steps_read: IndexSet<String>,
    /// The same for links.
    links: BTreeSet<Link>,
    /// That step is one of `on_failure`.
    is_in_handler: bool,
    reads_any_var: bool,
    children: BTreeSet<String>,
    inputs: IndexMap<String, Input>,
    /// The inputs that are required and have no default.
    needed_inputs: Vec<String>,
    /// Whether the workflow names an agent for its runs.
    pub has_agent: bool,
    /// The trigger that has each agent's combination.
    hotkeys: HashMap<(String, KeyCombo), String>,
    vars: BTreeSet<String>,
    secrets: BTreeSet<String>,
    connections: BTreeMap<String, Vec<String>>,
    /// The paths that expressions have read since this was last taken.
    reads: BTreeSet<Vec<String>>,
    /// What the key of the workflow's `overlap` reads.
    overlap_reads: BTreeSet<Vec<String>>,
    /// And that of its `cancel_on`.
    cancel_reads: BTreeSet<Vec<String>>,
}

impl Checker<'_> {
    fn workflow(&mut self, root: &Node) -> Option<Workflow> {
        let fields =
            self.section(Field { name: "workflow", key: root, value: root }, "workflow")?;
        let name =
            self.required(&fields, "name", "name: orders").and_then(|field| self.name(field));
        let description = fields.read("description", |field| self.string(field));
        let announce = [("failed", Announce::Failed), ("all", Announce::All)];
        let announce = fields.read("announce", |field| self.choice(field, &announce));
        let agent = fields.read("agent", |field| self.name(field));
        self.has_agent = fields.get("agent").is_some();
        self.declare_inputs(fields.get("inputs"));

        let triggers = self.required(&fields, "triggers", "triggers: {by-hand: {manual: {}}}");
        let (triggers, checkpoints) =
            self.declare_listeners(triggers, fields.get("checkpoints"))?;
        let overlap = fields.read("overlap", |field| self.overlap(field, Context::trigger(true)));
        self.overlap_reads = std::mem::take(&mut self.reads);
        let cancel_on = fields.read("cancel_on", |field| self.cancel_on(field));
        self.cancel_reads = std::mem::take(&mut self.reads);
        let triggers = self.listeners(&triggers, Role::Trigger);
        let checkpoints = self.listeners(&checkpoints, Role::Checkpoint);

        self.reads.clear();
        let steps = self
            .required(&fields, "steps", "steps: [{name: note, log: hello}]")
            .and_then(|field| self.all_steps(field, fields.get("on_failure")));
        if let Some((steps, on_failure)) = &steps {
            self.review_waits([steps, on_failure], fields.get("cancel_on").zip(cancel_on.as_ref()));
            self.review_links([steps, on_failure]);
            let waits_for_itself = |step: &Step| matches!(&step.action, StepKind::Workflow(child) if child.is_awaited && Some(&child.workflow) == name.as_ref());
            if let Some(step) =
                each_step(steps).find(|it| overlap.is_some() && waits_for_itself(it))
            {
                self.warn(format!(
                    "the step `{}` waits for a run of its own workflow, which `overlap` may keep behind this one for good; give the two different keys",
                    step.name
                ));
            }
        }
        if triggers.is_empty() {
            self.warn("the workflow has no trigger, so nothing can start it".into());
        }
        let (steps, on_failure) = steps?;
        Some(Workflow {
            name: name?,
            description,
            triggers,
            checkpoints,
            inputs: std::mem::take(&mut self.inputs),
            overlap,
            agent,
            announce: announce.unwrap_or_default(),
            steps,
            on_failure,
            cancel_on,
            reads_any_var: self.reads_any_var,
            children: std::mem::take(&mut self.children),
            warnings: self.warnings.drain(..).collect(),
            vars: std::mem::take(&mut self.vars),
            secrets: std::mem::take(&mut self.secrets),
            connections: std::mem::take(&mut self.connections),
            step_reads: std::mem::take(&mut self.reads),
        })
    }

    fn declare_listeners<'n>(
        &mut self,
        triggers: Option<Field<'n>>,
        checkpoints: Option<Field<'n>>,
    ) -> Option<(Vec<Field<'n>>, Vec<Field<'n>>)> {
        let (triggers, checkpoints) = (self.entries(triggers), self.entries(checkpoints));
        if let Some(extra) = triggers.iter().chain(&checkpoints).nth(MAX_LISTENERS) {
            let flaw = Flaw::new(
                "the workflow has more than the limit of 1,000 triggers, counting checkpoints",
            );
            return self.report_key(*extra, flaw.help("split it into several workflows"));
        }
        self.triggers = triggers.iter().map(|field| field.name.into()).collect();
        for field in &checkpoints {
            self.checkpoints.insert(field.name.into(), field.value.get("key").is_some());
            self.declare_link(*field);
            if self.triggers.contains(field.name) {
                let message =
                    format!("{} names both a trigger and a checkpoint", quoted(field.name));
                let help = "rename one; the two share their addresses";
                self.report_key::<()>(*field, Flaw::new(message).help(help));
            }
        }
        Some((triggers, checkpoints))
    }

    fn declare_inputs(&mut self, field: Option<Field<'_>>) {
        for field in self.entries(field) {
            self.field_name(field);
            let input = self.input(field).unwrap_or_default();
            self.needed_inputs
                .extend((input.required && input.default.is_none()).then(|| field.name.into()));
            self.inputs.insert(field.name.into(), input);
        }
        self.compiler.inputs_are_declared = !self.inputs.is_empty();
    }

    fn input(&mut self, field: Field<'_>) -> Option<Input> {
        let fields = self.section(field, "input")?;
        let mut input = Input {
            kind: fields.read("type", |field| self.choice(field, &InputType::WORDS)),
            required: fields.read("required", |field| self.flag(field)).unwrap_or(false),
            default: None,
            description: fields.read("description", |field| self.string(field)),
        };
        if let Some(default) = fields.get("default").filter(|default| !default.value.is_null()) {
            let accepted = input.accept(field.name, &default.value.to_json());
            // A default of the wrong type still counts as written.
            input.default =
                Some(self.accept(default, accepted.map_err(Flaw::new)).unwrap_or_default());
        }
        Some(input)
    }

    /// Whether no more problems will be shown, so that costly checks can be left out.
    fn is_full(&self) -> bool {
        self.flaws.len() >= MAX_REPORTS
    }

    /// Reports a flaw whose offset counts from the start of the field's text.
    pub fn report<T>(&mut self, field: Field<'_>, mut flaw: Flaw) -> Option<T> {
        if !self.is_full() {
            flaw.offset = match field.value.text() {
                Some(text) => self.offset_in(field.value, text, flaw.offset),
                None if field.value.is_null() => field.key.span.start,
                None => field.value.span.start,
            };
            self.flaws.push(flaw);
        }
        None
    }

    pub fn report_key<T>(&mut self, field: Field<'_>, flaw: Flaw) -> Option<T> {
        if !self.is_full() {
            self.flaws.push(Flaw { offset: field.key.span.start, ..flaw });
        }
        None
    }

    pub fn accept<T>(&mut self, field: Field<'_>, result: Result<T, Flaw>) -> Option<T> {
        result.map_or_else(|flaw| self.report(field, flaw), Some)
    }

    /// Where the byte at `offset` of a scalar's `text` is in the file. Quotes, escapes and folding shift it, so
    /// it is found as the same occurrence of the same word.
    fn offset_in(&self, node: &Node, text: &str, offset: usize) -> usize {
        let written = self.source.get(node.span.clone()).unwrap_or_default();
        let (before, after) = text.split_at(text.floor_char_boundary(offset));
        let word = after
            .split(|c: char| c.is_whitespace() || "'\"\\".contains(c))
            .next()
            .unwrap_or_default();
        let found = match written.find(text) {
            Some(start) => Some(start + before.len()),
            None if word.is_empty() => None,
            None => written.match_indices(word).nth(before.matches(word).count()).map(|(at, _)| at),
        };
        node.span.start + found.unwrap_or(0)
    }

    /// The cure for an unknown name among the file's own, of which there may be thousands.
    fn cure<'a>(&self, word: &str, known: impl IntoIterator<Item = &'a String> + Clone) -> String {
        if self.is_full() {
            return String::new();
        }
        suggestion(word, known.into_iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_REPORTS {
            self.warnings.insert(warning);
        }
    }

    pub fn warn_at(&mut self, field: Field<'_>, warning: &str) {
        if self.warnings.len() < MAX_REPORTS {
            let line = line_at(self.source, field.key.span.start);
            self.warn(format!("line {line}: {warning}"));
        }
    }
}

//! What a seed picks before anything runs: the stack and its workflows.

mod capacity;
mod edition;
mod file;
mod receivers;

use std::time::Duration;

pub use capacity::Capacity;
pub use edition::{Edition, Id, Modified, Overlap, Source};
use fastrand::Rng;
pub use file::{EDITION_STEP, child_file, step_name};
use jiff::Timestamp;
pub use receivers::{BASE_URL, CONNECTION, HEALTHY_SERVICE, Limits, Receiver, Retry, SERVICE};

pub const TRIGGER: &str = "in";
pub const CHECKPOINT: &str = "go";
/// The workflow that [`Step::Child`] starts.
pub const CHILD: &str = "child";
pub const KEYS: [&str; 3] = ["a", "b", "c"];
/// The var that loops read.
pub const VAR: &str = "to";
pub const SECRET: &str = "TOKEN";
pub const MAX_PAYLOAD: usize = 48 * 1024;
pub const MAX_OUTPUT: usize = 1024 * 1024;
pub const LOOKBACK: Duration = secs(30);
/// Large values take long, so only one seed in this many has them.
const LARGE_EVERY: u64 = 25;
/// So do floods. Such a seed has a healthy workflow beside those that are flooded.
const CROWDED_EVERY: u64 = 25;

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

#[derive(Debug, Default)]
pub struct Scenario {
    pub start: Timestamp,
    /// When users and faults stop.
    pub calm_at: Timestamp,
    /// One process is the local host, and more are a deployed stack.
    pub processes: usize,
    pub capacity: Capacity,
    pub limits: Limits,
    /// Its operators hold and release.
    pub has_holds: bool,
    pub runs_per_month: Option<u64>,
    /// How many items a polled page holds.
    pub page_size: usize,
    pub large: Option<Large>,
    pub flows: Vec<Flow>,
}

/// What a seed takes close to its limit, or past it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Large {
    /// One delivery to a checkpoint holds over 1 MB.
    Delivery,
    /// A step's output is within a few bytes of 1 MB, on either side.
    Output,
    /// A run has nearly 200 steps, whose outputs and errors grow when they are escaped.
    Record,
    /// A loop's answers, which no step reads, add up to over 1 MB.
    Loop,
}

/// A workflow: what all of its versions share, and the editions that get published.
#[derive(Debug)]
pub struct Flow {
    pub name: String,
    /// Its events have fields for expressions to read, which a schedule's lack.
    pub has_fields: bool,
    /// All of a run's items agree on their key, so `overlap` and `wait` can read it.
    pub has_key: bool,
    pub items: bool,
    pub enrich: bool,
    /// Its senders set `Idempotency-Key`.
    pub sends_key: bool,
    /// Its polled items change after they appear.
    pub revises: bool,
    pub start: &'static str,
    pub on_resume: &'static str,
    pub uses_secret: bool,
    pub receiver: Receiver,
    pub retry: Retry,
    /// It begins with the steps of [`Large::Record`].
    pub is_padded: bool,
    pub steps: Vec<Step>,
    /// The action that holds those steps, if one does: `steps` or `parallel`.
    pub within: Option<&'static str>,
    /// Of a [`Step::Loop`].
    pub concurrency: usize,
    /// Its `on_failure` makes a call, which is named as if it were the next step.
    pub has_handler: bool,
    /// Its checkpoint is that of `cancel_on`, and no step waits there.
    pub is_cancellable: bool,
    pub editions: Vec<Edition>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Call {
        on_error: bool,
    },
    /// Over the numbers below this one.
    Loop(u64),
    LoopOverVar,
    /// Work that goes on elsewhere, and is looked at until it ends.
    Execution,
    /// Starts a run of [`CHILD`], and waits for it.
    Child,
    Sleep(u64),
    Wait {
        timeout: u64,
        on_timeout: &'static str,
    },
}

const HANDLER: Step = Step::Call { on_error: false };

impl Scenario {
    pub fn new(seed: u64, rng: &mut Rng) -> Self {
        let start = pick(rng, &["2027-01-12T09:00:00Z", "2027-01-31T23:58:00Z"]);
        let start = start.parse::<Timestamp>().unwrap() + Duration::from_millis(rng.u64(..60_000));
        // In turn and not by chance, so that any 200 seeds in a row have each kind.
        let kinds = [Large::Delivery, Large::Output, Large::Record, Large::Loop];
        let large = (seed % LARGE_EVERY == LARGE_EVERY - 1)
            .then(|| kinds[(seed / LARGE_EVERY) as usize % kinds.len()]);
        let is_crowded = seed % CROWDED_EVERY == CROWDED_EVERY / 2;
        let count = if large.is_some() { 1 } else { pick(rng, &[1, 1, 2]) };
        let mut flows: Vec<_> =
            (0..count).map(|n| Flow::new(format!("w{n}"), large, is_crowded, rng)).collect();
        flows.extend(is_crowded.then(|| Flow::healthy(rng)));
        let (processes, capacity) = match is_crowded {
            // In turn as well, and with little enough room for a small flood to fill it.
            true => (
                1 + 2 * (seed / CROWDED_EVERY % 2) as usize,
                Capacity { slots: Some(8), ..Capacity::default() },
            ),
            false => (pick(rng, &[1, 2, 3, 3]), Capacity::new(rng)),
        };
        let is_counted = !is_crowded && !flows.iter().any(Flow::starts_child);
        Self {
            start,
            calm_at: start + secs(if is_crowded { 60 } else { pick(rng, &[60, 180, 420]) }),
            processes,
            capacity,
            limits: Limits::new(rng),
            has_holds: rng.u8(..3) == 0,
            runs_per_month: (is_counted && rng.u8(..3) == 0).then(|| rng.u64(1..16)),
            page_size: pick(rng, &[2, 2, 5, 100]),
            large,
            flows,
        }
    }

    /// For a story that brings its own workflows. It is calm from the start.
    pub fn scripted(processes: usize, capacity: Capacity) -> Self {
        let start = "2027-01-08T18:00:00Z".parse().unwrap();
        Self { start, calm_at: start, processes, capacity, ..Self::default() }
    }

    pub fn is_scripted(&self) -> bool {
        self.flows.is_empty()
    }

    pub fn is_crowded(&self) -> bool {
        self.flows.iter().any(Flow::is_healthy)
    }

    pub fn flow(&self, name: &str) -> &Flow {
        self.flows.iter().find(|flow| flow.name == name).expect("a workflow of this scenario")
    }
}

impl Step {
    fn new(rng: &mut Rng) -> Self {
        match rng.u8(..10) {
            0 => Self::Loop(pick(rng, &[3, 3, 7])),
            1 => Self::LoopOverVar,
            2 => Self::Execution,
            3 => Self::Sleep(pick(rng, &[1, 15])),
            _ => Self::Call { on_error: rng.u8(..4) == 0 },
        }
    }
}

impl Flow {
    fn new(name: String, large: Option<Large>, is_flooded: bool, rng: &mut Rng) -> Self {
        let source = match rng.u8(..8) {
            _ if large.is_some() || is_flooded => Source::Webhook,
            0 => Source::schedule(rng),
            1 | 2 => Source::poll(rng),
            _ => Source::Webhook,
        };
        let has_fields = !matches!(source, Source::Schedule { .. });
        let has_key = has_fields && (large.is_some() || rng.u8(..5) > 0);
        let mut steps: Vec<_> = (0..rng.usize(1..4)).map(|_| Step::new(rng)).collect();
        match large {
            Some(Large::Delivery) => steps[0] = Step::Wait { timeout: 86_400, on_timeout: "fail" },
            Some(Large::Output) => steps[0] = Step::Call { on_error: false },
            Some(Large::Loop) => steps[0] = Step::Loop(12),
            _ if has_key && rng.u8(..3) == 0 => {
                let (timeout, on_timeout) =
                    (pick(rng, &[10, 40, 86_400]), pick(rng, &["fail", "continue"]));
                steps.insert(rng.usize(..=steps.len()), Step::Wait { timeout, on_timeout });
            }
            None if rng.u8(..6) == 0 => steps.insert(rng.usize(..=steps.len()), Step::Child),
            _ => {}
        }
        let waits = steps.iter().any(|step| matches!(step, Step::Wait { .. }));
        let is_cancellable = has_key && !waits && large.is_none() && rng.u8(..4) == 0;
        // Only an event at the checkpoint can end the longer one in time.
        steps.extend(is_cancellable.then(|| Step::Sleep(pick(rng, &[15, 86_400]))));
        let within = pick(rng, &[None, None, Some("steps"), Some("parallel"), Some("parallel")]);
        let mut flow = Self {
            within: within.filter(|_| large.is_none()),
            concurrency: pick(rng, &[1, 2, 5]),
            has_handler: large.is_none() && rng.u8(..3) == 0,
            is_cancellable,
            name,
            has_fields,
            has_key,
            items: has_fields && (large == Some(Large::Delivery) || rng.bool()),
            enrich: rng.u8(..5) == 0,
            sends_key: rng.bool(),
            revises: source.polls() && rng.u8(..3) > 0,
            start: pick(rng, &["now", "all"]),
            on_resume: pick(rng, &["skip", "catch_up"]),
            uses_secret: rng.u8(..4) == 0,
            receiver: pick(rng, &[Receiver::Origin, Receiver::Connection]),
            retry: Retry::new(rng),
            is_padded: large == Some(Large::Record),
            steps,
            editions: Vec::new(),
        };
        // Checks are most exact where nothing changes, so some workflows keep their settings.
        let most_changes = pick(rng, &[0, 1, 2, 4]);
        let first = Edition::new(&flow, source, rng);
        let [second, third] = [(); 2].map(|()| first.changed(&flow, most_changes, rng));
        flow.editions = vec![first, second, third];
        flow
    }

    /// It makes one call for each event, and no operator meddles with it.
    fn healthy(rng: &mut Rng) -> Self {
        let plain = Self::new("healthy".to_owned(), None, true, rng);
        let mut flow = Self {
            has_fields: false,
            has_key: false,
            items: false,
            enrich: false,
            sends_key: false,
            uses_secret: false,
            receiver: Receiver::Healthy,
            steps: vec![Step::Call { on_error: false }],
            is_cancellable: false,
            ..plain
        };
        let source = if rng.u8(..3) == 0 { Source::schedule(rng) } else { Source::Webhook };
        let overlap = (rng.u8(..3) == 0).then_some(Overlap::IN_ORDER);
        flow.editions = vec![Edition { bucket: None, overlap, ..Edition::new(&flow, source, rng) }];
        flow
    }

    pub fn is_healthy(&self) -> bool {
        self.receiver == Receiver::Healthy
    }

    /// Whether a hold of the workflow or connection of this name stops any of its steps.
    pub fn is_held_by(&self, name: &str) -> bool {
        let requests =
            |it: &Step| matches!(it, Step::Call { .. } | Step::Loop(_) | Step::LoopOverVar);
        let is_connected = self.receiver == Receiver::Connection && self.steps.iter().any(requests);
        name == self.name || (name == CONNECTION && is_connected)
    }

    /// In any edition.
    pub fn polls(&self) -> bool {
        self.editions.iter().any(|edition| edition.source.polls())
    }

    pub fn has_checkpoint(&self) -> bool {
        self.is_cancellable || self.steps.iter().any(|step| matches!(step, Step::Wait { .. }))
    }

    /// Whether one run may make several calls at once.
    pub fn has_branches(&self) -> bool {
        let loops = self.steps.iter().any(|step| matches!(step, Step::Loop(_)));
        self.within == Some("parallel") || (loops && self.concurrency > 1)
    }

    pub fn starts_child(&self) -> bool {
        self.steps.contains(&Step::Child)
    }

    pub fn handler(&self) -> Option<String> {
        self.has_handler.then(|| step_name(self.steps.len()))
    }

    pub fn reads_var(&self) -> bool {
        self.steps.contains(&Step::LoopOverVar)
    }

    pub fn step(&self, name: &str) -> Option<Step> {
        let mut steps = self.steps.iter().chain([&HANDLER]).enumerate();
        steps.find(|(position, _)| step_name(*position) == name).map(|(_, step)| *step)
    }
}

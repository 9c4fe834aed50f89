//! Which edition of a workflow was live when, and when its trigger listened.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::scenario::{Edition, Source, TRIGGER};

#[derive(Default)]
pub struct Listening {
    /// The workflow's id, which names its other records.
    pub id: String,
    /// Each edition that became live, and when.
    pub editions: Vec<(Timestamp, Edition)>,
    pub versions: u32,
    pub eras: Vec<Era>,
    /// It has no schedule that listens, and that has taken full effect.
    pub is_silenced: bool,
    live_file: String,
}

/// From one publish that changes the source, or what a poll knows its items by, until the next.
pub struct Era {
    pub edition: Edition,
    pub spans: Vec<Span>,
    /// When it was published, if it gave a poll another source.
    pub adopted_at: Option<Timestamp>,
}

/// From a publish or a resume, until a pause or the end of the era.
pub struct Span {
    /// By the clock of the process that was asked, as is `end_asked_at`.
    pub asked_at: Timestamp,
    pub committed_at: Timestamp,
    pub end: Option<Timestamp>,
    pub end_asked_at: Option<Timestamp>,
    /// The polls' complete checks that began in it.
    pub checks: Vec<PollCheck>,
    /// A check failed while it lasted, and none of its checks has completed since.
    pub is_failing: bool,
    /// When a check first failed while it lasted.
    pub failed_at: Option<Timestamp>,
    /// Tells which span a check belongs to.
    resumed_at: Value,
}

pub struct PollCheck {
    /// By the clock of its process.
    pub started_at: Timestamp,
    pub committed_at: Timestamp,
}

fn time(value: &Value) -> Timestamp {
    Timestamp::deserialize(value).expect("a time")
}

impl Era {
    pub fn checks(&self) -> impl Iterator<Item = &PollCheck> {
        self.spans.iter().flat_map(|span| &span.checks)
    }

    fn open_span(&mut self) -> Option<&mut Span> {
        self.spans.last_mut().filter(|span| span.end.is_none())
    }

    fn stop_listening(&mut self, at: Timestamp, asked_at: Timestamp) {
        if let Some(span) = self.open_span() {
            (span.end, span.end_asked_at) = (Some(at), Some(asked_at));
        }
    }
}

impl Listening {
    pub fn live(&self) -> &Edition {
        &self.editions.last().expect("a published workflow").1
    }

    /// The editions that were live at any moment from `from` to `to`.
    pub fn live_between(&self, from: Timestamp, to: Timestamp) -> impl Iterator<Item = &Edition> {
        let first = self.editions.iter().rposition(|(at, _)| *at < from).unwrap_or(0);
        self.editions[first..].iter().filter(move |(at, _)| *at <= to).map(|(_, edition)| edition)
    }

    pub(super) fn note_workflow(&mut self, at: Timestamp, workflow: &Value, edition: Edition) {
        let text = |value: &Value| value.as_str().expect("text").to_owned();
        let asked_at = time(&workflow["updated_at"]);
        self.id = text(&workflow["id"]);
        self.versions = u32::deserialize(&workflow["latest"]).expect("a version");
        if workflow["live"]["file"] != self.live_file {
            self.live_file = text(&workflow["live"]["file"]);
            self.editions.push((at, edition));
        }
        if self.eras.last().is_none_or(|era| !era.edition.listens_like(&edition)) {
            self.eras.iter_mut().for_each(|era| era.stop_listening(at, asked_at));
            let was_polled = |era: &Era| matches!(era.edition.source, Source::Poll { .. });
            let adopted_at = self.eras.last().is_some_and(was_polled).then_some(at.min(asked_at));
            self.eras.push(Era { edition, spans: Vec::new(), adopted_at });
        }
        let (era, listener) = (self.eras.last_mut().unwrap(), &workflow["listeners"][TRIGGER]);
        let listens = workflow["paused"] == false && listener["off"] != true;
        if !listens {
            era.stop_listening(at, asked_at);
        } else if era.open_span().is_none() {
            era.spans.push(Span {
                asked_at,
                committed_at: at,
                end: None,
                end_asked_at: None,
                checks: Vec::new(),
                is_failing: false,
                failed_at: None,
                resumed_at: listener["resumed_at"].clone(),
            });
        }
        let fires = listens && matches!(edition.source, Source::Schedule { .. });
        self.is_silenced = !fires && workflow["sync_timers_at"].is_null();
    }

    /// `state` is what a poll records when a check ends.
    pub(super) fn note_check(&mut self, at: Timestamp, state: &Value) {
        if state["failures"] != 0 {
            if let Some(span) = self.eras.last_mut().and_then(Era::open_span) {
                span.is_failing = true;
                span.failed_at.get_or_insert(at);
            }
            return;
        }
        let mut spans = self.eras.iter_mut().flat_map(|era| &mut era.spans);
        if let Some(span) = spans.rfind(|span| span.resumed_at == state["resumed_at"]) {
            span.is_failing = false;
            span.checks
                .push(PollCheck { started_at: time(&state["checked_at"]), committed_at: at });
        }
    }
}

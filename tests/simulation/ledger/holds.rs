//! When workflows and the connection were held: as their operators were told, and as is recorded.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use crate::scenario::Flow;

/// A request to hold or to release.
pub struct Request {
    pub name: String,
    pub is_hold: bool,
    pub asked_at: Timestamp,
    /// When it ended, well or not.
    pub ended_at: Option<Timestamp>,
    pub is_acknowledged: bool,
}

#[derive(Default)]
pub struct Holds {
    pub requests: Vec<Request>,
    /// By name: when it last stopped delaying runs, which during a hold is the end of time. A
    /// release at a rate goes on delaying them.
    delays_until: BTreeMap<String, Timestamp>,
    /// The names whose records say that they are held.
    pub held: Vec<String>,
}

impl Holds {
    /// Each time from the answer to a hold of this workflow's calls until a release may have ended it.
    pub fn certain<'h>(
        &'h self,
        flow: &'h Flow,
    ) -> impl Iterator<Item = (&'h str, std::ops::Range<Timestamp>)> {
        let holds = self.requests.iter().filter(|it| it.is_hold && it.is_acknowledged);
        holds.filter(|hold| flow.is_held_by(&hold.name)).filter_map(|hold| {
            let may_end_it = |it: &&Request| {
                !it.is_hold
                    && it.name == hold.name
                    && it.ended_at.is_none_or(|at| hold.asked_at <= at)
            };
            let released_at = self.requests.iter().filter(may_end_it).map(|it| it.asked_at).min();
            Some((hold.name.as_str(), hold.ended_at?..released_at.unwrap_or(Timestamp::MAX)))
        })
    }

    /// Whether a hold has delayed the workflow's runs at any time since `time`.
    pub fn has_delayed(&self, flow: &Flow, time: Timestamp) -> bool {
        self.delays_until.iter().any(|(name, until)| flow.is_held_by(name) && time <= *until)
    }

    pub(super) fn note_gate(&mut self, at: Timestamp, gate: &Value) {
        let (name, holds) = (gate["subject"]["name"].as_str().expect("a name"), &gate["holds"]);
        self.held.retain(|held| held != name);
        if !holds["since"].is_null() {
            self.delays_until.insert(name.to_owned(), Timestamp::MAX);
            self.held.extend(holds["pace"].is_null().then(|| name.to_owned()));
        } else if let Some(until) = self.delays_until.get_mut(name) {
            *until = at.min(*until);
        }
    }
}

//! Says which outcomes another workflow file would change.
//!
//! Real runs also met delays, retries and people, which no simulation has. So the events are played
//! twice, once with the verdicts that they really got, and where `remember`, `bucket` and `overlap`
//! are as they were, only what differs between the two plays is a change.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Map, Value};
use tripline_records::{Error, Result};
use tripline_rules::{Actor, Outcome, Version};
use tripline_workflow::{Trigger, Workflow};

use super::Insight;
use super::evidence::{Evidence, Vars};
use super::outcome::SimOutcome;
use super::predict::{Prediction, Trial};
use super::timeline::{ENDLESS, Playback, Scenario, duration_of, play};
use crate::wire::{
    EventFilter, Fingerprint, OutcomeChange, Recorded, Simulation, SimulationWindow, StageName,
    UnknownOutcome,
};
use crate::workflows::parse as parse_named;

const DEFAULT_EVENTS: usize = 1000;
const MAX_EVENTS: usize = 10_000;
const MAX_BYTES: usize = 16 * 1024 * 1024;
const READ_AT_ONCE: usize = 250;
/// One search reads a bounded number of entries, so a rare trigger's events may take many.
const MAX_SEARCHES: usize = 100;
const MAX_LISTED: usize = 1000;

struct Comparison<'a> {
    workflow: &'a Workflow,
    records: &'a [&'a Recorded],
    settings: BTreeMap<&'a str, (&'a Trigger, Fingerprint)>,
    /// The indexes of the events whose outcome cannot be predicted.
    unknown: BTreeSet<usize>,
    /// How many events could join no bucket or lock, because their records no longer have their
    /// keys.
    keyless: usize,
    report: Simulation,
}

/// The median of the recorded runs.
fn typical_duration(records: &[&Recorded]) -> Duration {
    let mut durations: Vec<_> = records.iter().filter_map(|it| duration_of(it)).collect();
    durations.sort_unstable();
    durations.get(durations.len() / 2).copied().unwrap_or_default()
}

/// Passes the events of `workflow` among `events` through it, and plays them up to `now`.
/// Whatever reads one of `vars` is evaluated again. It calls nothing and stores nothing.
pub fn simulate(
    workflow: &Workflow,
    vars: &Map<String, Value>,
    events: &[Recorded],
    now: Timestamp,
) -> Simulation {
    compare(workflow, &vars.clone().into(), vars, events, now)
}

/// `tried` are those of the vars that may differ from what the events met.
fn compare(
    workflow: &Workflow,
    vars: &Value,
    tried: &Map<String, Value>,
    events: &[Recorded],
    now: Timestamp,
) -> Simulation {
    let mut seen = BTreeSet::new();
    let is_live = |record: &&Recorded| record.trace.version != Some(Version::Draft);
    let mut records: Vec<_> = events.iter().filter(is_live).collect();
    records.retain(|record| record.workflow == workflow.name && seen.insert(record.id.as_str()));
    records.sort_by_key(|record| record.accepted_at());
    let settings = workflow.listeners().map(|(name, trigger)| {
        (name.as_str(), (trigger, Fingerprint::of(workflow, (name, trigger), tried)))
    });
    let report = Simulation {
        workflow: workflow.name.clone(),
        events: records.len(),
        from: records.first().map(|record| record.accepted_at()),
        to: records.last().map(|record| record.accepted_at()),
        ..Simulation::default()
    };
    let (records, settings) = (records.as_slice(), settings.collect());
    let mut comparison =
        Comparison { workflow, records, settings, unknown: BTreeSet::new(), keyless: 0, report };
    let (control, trial) = comparison.predict(Vars { values: vars, lacking: "the var is not set" });

    let (recorded, typical) = (SimOutcome::as_recorded(records), typical_duration(records));
    let scenario = Scenario { workflow, records, recorded: &recorded, typical, now };
    let (control, trial) = (play(&scenario, &control), play(&scenario, &trial));
    comparison.compare(&recorded, &control, &trial);
    comparison.note_assumptions(&trial, typical);
    comparison.report
}

impl Comparison<'_> {
    /// Two predictions for each event: from its recorded results, and from the file that is tried.
    fn predict(&mut self, vars: Vars) -> (Vec<Prediction>, Vec<Prediction>) {
        let (mut controls, mut trials) = (Vec::new(), Vec::new());
        for (n, record) in self.records.iter().enumerate() {
            let Some((trigger, settings)) = self.settings.get(record.trigger.as_str()) else {
                controls.push(Prediction::as_recorded(record));
                trials
                    .push(Prediction::ending(Outcome::NoListener, "The file has no such trigger."));
                continue;
            };
            let evidence = Evidence::new(self.workflow, trigger, record, vars);
            let trial = Trial { workflow: self.workflow, evidence, settings };
            self.keyless += usize::from(trial.has_lost_its_keys());
            controls.push(trial.control());
            trials.push(trial.predict().unwrap_or_else(|reason| {
                self.unknown.insert(n);
                if self.report.unknowns.len() < MAX_LISTED {
                    let (event, trigger) = (record.id.clone(), record.trigger.clone());
                    let source_id = record.source_id.clone();
                    self.report.unknowns.push(UnknownOutcome { event, trigger, source_id, reason });
                }
                // The event still competes with the others, as if its recorded results had not
                // changed.
                trial.control()
            }));
        }
        (controls, trials)
    }

    fn differs(&self, record: &Recorded, part: impl Fn(&Fingerprint) -> &String) -> bool {
        let tried = self.settings.get(record.trigger.as_str()).map(|(_, it)| part(it));
        tried.is_none() || tried != record.trace.settings.as_ref().map(&part)
    }

    fn compare(&mut self, recorded: &[SimOutcome], control: &Playback, trial: &Playback) {
        let has_new_flow = |record: &Recorded| self.differs(record, |settings| &settings.flow);
        let shares_a_lock = |record: &Recorded| {
            let own = self.settings.get(record.trigger.as_str()).map(|(it, _)| &it.overlap);
            self.workflow.overlap.is_some() && own.is_none_or(Option::is_none)
        };
        let is_shared_new = self.records.iter().any(|it| shares_a_lock(it) && has_new_flow(it));
        let is_new = |it: &&Recorded| has_new_flow(it) || is_shared_new && shares_a_lock(it);
        let is_new: Vec<_> = self.records.iter().map(is_new).collect();

        let report = &mut self.report;
        report.unknown = self.unknown.len();
        (report.runs.waited, report.runs.cancelled) = (trial.waited, trial.cancelled);
        for (n, (record, before)) in self.records.iter().zip(recorded).enumerate() {
            let stands = self.unknown.contains(&n)
                || !is_new[n] && trial.outcomes[n].is_like(&control.outcomes[n]);
            let after = if stands { before } else { &trial.outcomes[n] };
            *report.before.entry(before.outcome.to_owned()).or_default() += 1;
            *report.after.entry(after.outcome.to_owned()).or_default() += 1;
            report.runs.before += usize::from(before.makes_a_run(n));
            report.runs.after += usize::from(after.makes_a_run(n));
            if after.is_like(before) {
                continue;
            }
            report.changed += 1;
            if report.changes.len() < MAX_LISTED {
                report.changes.push(OutcomeChange {
                    event: record.id.clone(),
                    trigger: record.trigger.clone(),
                    source_id: record.source_id.clone(),
                    received_at: record.received_at,
                    version: record.trace.version,
                    before: before.shown(self.records),
                    after: after.shown(self.records),
                });
            }
        }
    }

    fn note_assumptions(&mut self, trial: &Playback, typical: Duration) {
        let any = |is_so: &dyn Fn(&Recorded) -> bool| self.records.iter().any(|it| is_so(it));
        let enriches = |record: &Recorded| {
            let tried = self.settings.get(record.trigger.as_str());
            tried.is_some_and(|(trigger, _)| !trigger.enrich.is_empty())
        };
        let versions: BTreeSet<_> =
            self.records.iter().filter_map(|it| Some(it.trace.version?.to_string())).collect();
        let has_changes = self.report.changed > 0;
        let (guessed, keyless) = (trial.guessed, self.keyless);
        let mut notes = Vec::new();
        let mut note = |text: &str| notes.push(text.to_owned());
        if versions.len() > 1 {
            note(
                "Several versions decided these events. Each is compared with what it really got.",
            );
        }
        if any(&enriches) {
            note(
                "`enrich` was not called: kept answers were used, and other calls are taken to \
                 succeed.",
            );
        }
        let has_new_id = |record: &Recorded| self.differs(record, |settings| &settings.id);
        if any(&|it| it.duplicates > 0) && (has_changes || any(&has_new_id)) {
            note("Duplicates are counted but not kept, so they were not simulated.");
        }
        if guessed > 0 {
            let lasting = match typical {
                ENDLESS => "to be still going, as most others are".to_owned(),
                _ => format!("to last {:.3} s, the median of the others", typical.as_secs_f64()),
            };
            note(&format!(
                "Runs that did not really run to their end ({guessed}) are taken {lasting}."
            ));
        }
        if keyless > 0 && has_changes {
            note(&format!(
                "Events whose record no longer has their key ({keyless}) took no place in a \
                 bucket or a queue."
            ));
        }
        if any(&|it| it.stopped_at() == Some(StageName::Run)) || self.workflow.agent.is_some() {
            note(
                "The monthly limit, agents and cancellations by hand were not simulated: what \
                 they held back is left as recorded.",
            );
        }
        self.report.notes = notes;
    }
}

impl Insight {
    /// Simulates `source` or, with none, the draft.
    pub async fn simulate(
        &self,
        actor: &Actor,
        name: &str,
        source: Option<&str>,
        window: &SimulationWindow,
    ) -> Result<Simulation> {
        let limit = window.limit.unwrap_or(DEFAULT_EVENTS);
        if !(1..=MAX_EVENTS).contains(&limit) {
            return Err(Error::invalid(format!("`limit` must be 1 to {MAX_EVENTS}, not {limit}")));
        }
        let record = self.records.existing_workflow(name).await?;
        let file = match source {
            Some(source) => parse_named(name, source, self.records.catalogue())?,
            None => self.records.file(&record.draft).await?,
        };
        self.access.check_use(actor, &file.workflow).await?;
        let SimulationWindow { trigger, since, until, .. } = window.clone();
        let workflow = Some(name.to_owned());
        let filter = EventFilter { workflow, trigger, since, until, ..EventFilter::default() };
        let (events, truncated) = self.newest_recorded(&filter, limit).await?;
        let vars = self.records.vars_of(&file).await?;
        let mut report = compare(&file.workflow, &vars, &Map::new(), &events, self.records.now());
        report.truncated = truncated;
        if truncated || since.is_some() || filter.trigger.is_some() {
            let note = "Other events may have shared ids, buckets or queues with these.";
            report.notes.push(note.to_owned());
        }
        Ok(report)
    }

    /// Oldest first, and whether there may be older ones.
    async fn newest_recorded(
        &self,
        filter: &EventFilter,
        limit: usize,
    ) -> Result<(Vec<Recorded>, bool)> {
        let (mut events, mut bytes, mut cursor) = (Vec::new(), 0, None::<String>);
        let (whole, mut truncated) = (self.history.event_search(filter).await?, true);
        'reading: for _ in 0..MAX_SEARCHES {
            let search = whole.clone().after(cursor.as_deref())?;
            let page = self.history.search(search, READ_AT_ONCE.min(limit - events.len())).await?;
            let runs = self.shared_runs(&page.items).await?;
            for keyed in &page.items {
                if bytes > MAX_BYTES {
                    break 'reading;
                }
                let record = self.recorded(keyed, &runs).await?;
                bytes += serde_json::to_vec(&record)?.len();
                events.push(record);
            }
            (truncated, cursor) = (page.next.is_some(), page.next);
            if !truncated || events.len() == limit {
                break;
            }
        }
        events.reverse();
        Ok((events, truncated))
    }
}

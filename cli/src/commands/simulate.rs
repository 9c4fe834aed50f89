//! The command that shows which outcomes a changed workflow file would change.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Map, Value};
use tripline_engine::wire::{Fate, OutcomeChange, Recorded, Simulation, SimulationWindow};
use tripline_workflow::{Workflow, suggestion};

use super::authoring::ValidFile;
use super::recorded;
use crate::client::Client;
use crate::output::{Format, count, one_line, plain, table, time};
use crate::values::{assignment, moment};

#[derive(Debug, clap::Args)]
pub struct Simulate {
    /// The workflow file to try
    file: PathBuf,
    /// Use this file from `tripline events export` (- for standard input), and no server
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    /// A value to try for a var, with --events
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment, requires = "events")]
    vars: Vec<(String, Value)>,
    /// Only this trigger's events
    #[arg(long, value_name = "NAME")]
    trigger: Option<String>,
    /// From this time: 2027-03-14T09:30:00Z, a local date and time, or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Timestamp>,
    /// The server's newest N events, up to 10,000 [default: 1000]
    #[arg(long, value_name = "N", conflicts_with = "events")]
    limit: Option<usize>,
}

impl Simulate {
    pub async fn execute(self, format: Format) -> Result<()> {
        let ValidFile { source, workflow, .. } = ValidFile::read(&self.file)?;
        let report = match &self.events {
            Some(events) => self.offline(&workflow, events)?,
            None => {
                let Self { trigger, since, until, limit, .. } = self;
                let client = Client::connect()?;
                let path = ["workflows", &workflow.name, "simulate"];
                let request = client.request(Method::POST, &path)?.body(source);
                client
                    .send(request.query(&SimulationWindow { trigger, since, until, limit }))
                    .await?
            }
        };
        format.show(&report, describe)
    }

    fn offline(&self, workflow: &Workflow, path: &Path) -> Result<Simulation> {
        let mut events: Vec<_> = recorded::read(path)?.into_iter().map(|line| line.event).collect();
        let name = &workflow.name;
        let others: Vec<_> = events.iter().filter(|event| event.workflow != *name).collect();
        let left_out = others.first().map(|first| {
            let (number, other) = (others.len(), one_line(&first.workflow));
            format!("Events of other workflows, such as `{other}`, were left out ({number}).")
        });
        if let Some(left_out) = left_out.as_ref().filter(|_| others.len() == events.len()) {
            bail!("none of the events came to `{name}`. {left_out}");
        }
        if let Some(trigger) = &self.trigger {
            let recorded = events.iter().map(|event| event.trigger.as_str());
            let known = workflow.listeners().map(|(name, _)| name.as_str()).chain(recorded);
            require_among(&known.collect(), trigger, &format!("`{name}` has no trigger"))?;
        }
        let read = workflow.vars.iter().map(String::as_str).collect();
        for (var, _) in &self.vars {
            require_among(&read, var, "the file reads no var")?;
        }
        events.retain(|event: &Recorded| {
            self.trigger.as_ref().is_none_or(|name| *name == event.trigger)
                && self.since.is_none_or(|since| since <= event.received_at)
                && self.until.is_none_or(|until| event.received_at <= until)
        });
        let vars = Map::from_iter(self.vars.clone());
        let mut report = tripline_engine::simulate(workflow, &vars, &events, Timestamp::now());
        report.notes.extend(left_out);
        Ok(report)
    }
}

fn require_among(known: &BTreeSet<&str>, name: &str, problem: &str) -> Result<()> {
    let cure = || suggestion(name, known.iter().copied());
    ensure!(known.contains(name), "{problem} `{}`; {}", one_line(name), cure());
    Ok(())
}

fn label(outcome: &Fate) -> String {
    match &outcome.bucket {
        Some(bucket) if bucket.dropped => format!("in a dropped bucket of {}", bucket.items),
        Some(bucket) => format!("in a bucket of {}", bucket.items),
        None => outcome.outcome.clone(),
    }
}

fn row(change: &OutcomeChange) -> [String; 6] {
    let OutcomeChange { event, trigger, source_id, before, after, .. } = change;
    let why = match &after.bucket {
        Some(bucket) if !bucket.dropped => format!("Its bucket begins with {}.", bucket.first),
        _ => after.reason.clone(),
    };
    [event.clone(), trigger.clone(), plain(source_id), label(before), label(after), why]
}

fn totals(report: &Simulation) -> String {
    let outcomes: BTreeSet<_> = report.before.keys().chain(report.after.keys()).collect();
    let of = |counts: &BTreeMap<String, usize>, it| plain(&counts.get(it).unwrap_or(&0));
    let rows =
        outcomes.into_iter().map(|it| [it.clone(), of(&report.before, it), of(&report.after, it)]);
    let runs = ["(runs)".to_owned(), plain(&report.runs.before), plain(&report.runs.after)];
    table(["OUTCOME", "WAS", "WOULD BE"], rows.chain([runs]))
}

fn describe(report: &Simulation) -> String {
    let Simulation { events, changed, unknown, runs, .. } = *report;
    if events == 0 {
        return format!("`{}` has no recorded events to simulate.", report.workflow);
    }
    let newest = if report.truncated { "the newest " } else { "" };
    let (events, from, to) = (count(events as u64, "event"), time(report.from), time(report.to));
    let verdict = match (changed, unknown) {
        (0, 0) => "No outcome would change.".to_owned(),
        (0, _) if unknown == report.events => {
            format!("It cannot be said what would change: {unknown} cannot be known.")
        }
        (0, _) => format!("{unknown} cannot be known, and may change. The others would not."),
        (_, 0) => format!("{} would change.", count(changed as u64, "outcome")),
        _ => format!(
            "{} would change, and {unknown} cannot be known.",
            count(changed as u64, "outcome")
        ),
    };
    let mut parts = vec![format!("Simulated {newest}{events}, from {from} to {to}. {verdict}")];
    if changed > 0 {
        let heads = ["EVENT", "TRIGGER", "SOURCE ID", "WAS", "WOULD BE", "WHY"];
        parts.extend([table(heads, report.changes.iter().map(row)), totals(report)]);
    }
    if unknown > 0 {
        let rows = report
            .unknowns
            .iter()
            .map(|it| [it.event.clone(), plain(&it.source_id), it.reason.clone()]);
        parts.push(table(["EVENT", "SOURCE ID", "WHY IT CANNOT BE KNOWN"], rows));
    }
    let (waited, cancelled) =
        (count(runs.waited as u64, "run"), count(runs.cancelled as u64, "run"));
    let is_cut = changed > report.changes.len() || unknown > report.unknowns.len();
    let notes = [
        is_cut.then(|| "Only the first 1,000 are listed.".to_owned()),
        (runs.waited > 0).then(|| format!("{waited} would wait in a queue.")),
        (runs.cancelled > 0).then(|| format!("{cancelled} would be cancelled by a newer one.")),
    ];
    let notes = notes.into_iter().flatten().chain(report.notes.iter().cloned());
    let notes: Vec<_> = notes.map(|note| format!("Note: {}", one_line(&note))).collect();
    parts.extend(Some(notes.join("\n")).filter(|notes| !notes.is_empty()));
    parts.join("\n\n")
}

//! The commands that list, show, cancel, retry and reorder runs.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::Serialize;
use tripline_engine::wire::{RetryOptions, RunView, Status};

use super::bulk::{Bulk, Scope, target};
use super::follow::{Row, follow};
use crate::client::Client;
use crate::output::{Format, fields, plain, table, time};
use crate::values::{Window, word};

/// The most event ids that a run's record shows.
const EVENTS_SHOWN: usize = 5;

#[derive(Debug, Serialize, clap::Args)]
struct Filter {
    #[command(flatten)]
    #[serde(flatten)]
    scope: Scope,
    /// Only those that are queued, running, waiting, succeeded, ended, failed, cancelled or dropped
    #[arg(long, value_parser = word::<Status>)]
    status: Option<Status>,
}

#[derive(Debug, clap::Args)]
pub struct List {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    window: Window,
    /// Go on printing them, oldest first, as they come and as they change
    #[arg(long, short, conflicts_with_all = ["cursor", "until"])]
    follow: bool,
}

impl List {
    pub async fn execute(self, format: Format) -> Result<()> {
        if self.follow {
            return follow::<RunView>("runs", &self.filter, self.window.recent(), format).await;
        }
        let page = Client::connect()?.list(&["runs"], &self.filter, self.window.recent()).await?;
        let heads = ["RUN", "WORKFLOW", "TRIGGER", "STATUS", "CREATED", "NOTE"];
        format.list(&page, "runs", heads, RunView::cells)
    }
}

impl Row for RunView {
    fn id(&self) -> &str {
        &self.id
    }

    fn at(&self) -> Timestamp {
        self.created_at
    }

    fn state(&self) -> &'static str {
        self.status.as_str()
    }

    fn cells(&self) -> [String; 6] {
        let error = self.error.as_ref().map(|error| &error.message);
        let note = plain(&self.waiting_for.as_ref().or(error));
        let (workflow, trigger) = (self.workflow.clone(), self.trigger.clone());
        [self.id.clone(), workflow, trigger, plain(&self.status), time(self.created_at), note]
    }
}

pub async fn show(id: &str, format: Format) -> Result<()> {
    let client = Client::connect()?;
    format.show(&complete(&client, client.get(&["runs", id]).await?).await?, describe)
}

/// Reads the values that were too large to come with the run.
pub async fn complete(client: &Client, mut run: RunView) -> Result<RunView> {
    for step in run.steps.iter_mut().filter(|step| !step.omitted.is_empty()) {
        step.output = client.omitted(&["runs", &run.id, "steps", &step.name, "output"]).await?;
        step.omitted.clear();
    }
    for field in std::mem::take(&mut run.omitted) {
        if field == "inputs" {
            run.inputs = client.omitted(&["runs", &run.id, "inputs"]).await?;
        } else if let Some(step) = &run.output_of {
            run.output = client.omitted(&["runs", &run.id, "steps", step, "output"]).await?;
        }
    }
    Ok(run)
}

pub fn describe(run: &RunView) -> String {
    let mut events = run.events.iter().take(EVENTS_SHOWN).cloned().collect::<Vec<_>>().join(", ");
    if run.event_count as usize > EVENTS_SHOWN {
        events += &format!(", … ({} in all)", run.event_count);
    }
    let error = run.error.as_ref().map(|it| format!("{}: {}", plain(&it.source), it.message));
    let record = fields(&[
        ("Run", run.id.clone()),
        ("Workflow", format!("{}, version {}", run.workflow, run.version)),
        ("Trigger", run.trigger.clone()),
        ("Started by", run.started_by.name.clone()),
        ("Status", plain(&run.status)),
        ("Waits for", plain(&run.waiting_for)),
        ("Created", time(run.created_at)),
        ("Started", time(run.started_at)),
        ("Finished", time(run.finished_at)),
        ("Next try", time(run.next_try_at)),
        ("Events", events),
        ("Inputs", plain(&Some(&run.inputs).filter(|inputs| !inputs.is_empty()))),
        ("Output", plain(&run.output)),
        ("Error", plain(&error)),
    ]);
    if run.steps.is_empty() {
        return record;
    }
    // Branches are recorded as they go, so each step is put back under what holds it.
    let position = |name: &str| run.steps.iter().position(|step| step.name == name);
    let mut rows = Vec::from_iter(run.steps.iter().map(|step| {
        let outer = |name: &&str| run.steps[position(name)?].within.as_deref();
        let outward = std::iter::successors(Some(step.name.as_str()), outer);
        let mut path = Vec::from_iter(outward.take(run.steps.len() + 1));
        path.reverse();
        let result = step.error.clone().filter(|_| step.output.is_null());
        let result = result.unwrap_or_else(|| plain(&step.output));
        let order = Vec::from_iter(path.iter().filter_map(|name| position(name)));
        (order, [path.join(" / "), plain(&step.status), plain(&step.attempts), result])
    }));
    rows.sort();
    let steps = table(["STEP", "STATUS", "ATTEMPTS", "RESULT"], rows.into_iter().map(|it| it.1));
    format!("{record}\n\n{steps}")
}

fn state(run: &RunView) -> String {
    format!("{} is {}.", run.id, run.status.as_str())
}

#[derive(Debug, Serialize, clap::Args)]
#[command(group = target(&["status"]))]
pub struct Selection {
    /// One run's id
    #[arg(value_name = "RUN", conflicts_with_all = ["Scope", "status", "Bulk"])]
    #[serde(skip)]
    id: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    filter: Filter,
    #[command(flatten)]
    #[serde(flatten)]
    bulk: Bulk,
}

pub async fn cancel(runs: Selection, format: Format) -> Result<()> {
    match &runs.id {
        Some(id) => format.show(&Client::connect()?.act(&["runs", id, "cancel"]).await?, state),
        None => runs.bulk.execute(("cancel", "cancelled"), "run", &runs, format).await,
    }
}

#[derive(Debug, Serialize, clap::Args)]
pub struct Retry {
    /// Go on with the live version instead of the one that the run began on
    #[arg(long)]
    live: bool,
    /// Go ahead although newer work has superseded it, or its `on_failure` steps have run
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    #[serde(flatten)]
    runs: Selection,
}

impl Retry {
    pub async fn execute(self, format: Format) -> Result<()> {
        let Some(id) = &self.runs.id else {
            return self.runs.bulk.execute(("retry", "retried"), "run", &self, format).await;
        };
        let options = RetryOptions { live: self.live, force: self.force };
        let retried = |run: &RunView| match run.next_try_at {
            Some(_) => format!("{} tries now, as far as holds and limits allow.", run.id),
            None => state(run),
        };
        format.show(&Client::connect()?.post(&["runs", id, "retry"], &options).await?, retried)
    }
}

#[derive(Debug, clap::Args)]
pub struct Queue {
    #[arg(required_unless_present_any = ["front", "remove"])]
    workflow: Option<String>,
    /// Move this run to the front of its queue
    #[arg(long, value_name = "RUN", conflicts_with_all = ["remove", "Window"])]
    front: Option<String>,
    /// Take this run out of its queue, which cancels it
    #[arg(long, value_name = "RUN", conflicts_with = "Window")]
    remove: Option<String>,
    #[command(flatten)]
    window: Window,
}

impl Queue {
    pub async fn execute(self, format: Format) -> Result<()> {
        let client = Client::connect()?;
        if let Some(id) = &self.front {
            self.check_queued(&client, id).await?;
            let run: RunView = client.act(&["runs", id, "prioritize"]).await?;
            return format.show(&run, |run| format!("{} is at the front of its queue.", run.id));
        }
        if let Some(id) = &self.remove {
            self.check_queued(&client, id).await?;
            return format.show(&client.act(&["runs", id, "cancel"]).await?, state);
        }
        let path = ["workflows", self.workflow.as_deref().unwrap_or_default(), "queue"];
        let page = client.list(&path, &(), self.window.recent()).await?;
        let heads = ["RUN", "TRIGGER", "CREATED", "WAITS FOR"];
        format.list(&page, "queued runs", heads, |run: &RunView| {
            [run.id.clone(), run.trigger.clone(), time(run.created_at), plain(&run.waiting_for)]
        })
    }

    /// Removing is cancelling, which would also stop a run that has since started.
    async fn check_queued(&self, client: &Client, id: &str) -> Result<()> {
        let run: RunView = client.get(&["runs", id]).await?;
        let is_own = self.workflow.as_ref().is_none_or(|name| *name == run.workflow);
        ensure!(is_own, "{id} is a run of another workflow, {}", run.workflow);
        ensure!(run.status == Status::Queued, "{id} is {}, not queued", run.status.as_str());
        Ok(())
    }
}

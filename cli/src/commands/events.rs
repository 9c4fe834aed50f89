//! The commands that list, show and replay events.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use tripline_engine::wire::{Decision, EventView, Outcome};

use super::bulk::{Bulk, Scope, target};
use super::follow::{Row, follow};
use super::recorded;
use crate::client::Client;
use crate::output::{Format, count, fields, one_line, plain, time};
use crate::values::{Window, word};

const OWN_FILTERS: [&str; 3] = ["outcome", "source_id", "q"];

#[derive(Debug, Serialize, clap::Args)]
struct Filter {
    #[command(flatten)]
    #[serde(flatten)]
    scope: Scope,
    /// Only those with this outcome, such as started, filtered or dead
    #[arg(long, value_parser = word::<Outcome>)]
    outcome: Option<Outcome>,
    /// Only those whose `id` gave this value
    #[arg(long, value_name = "ID")]
    source_id: Option<String>,
    /// Only those with this text in their payload
    #[arg(long = "search", short = 'q', alias = "q", value_name = "TEXT")]
    q: Option<String>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Print events as JSON Lines, oldest first, for `simulate --events` and `send`
    Export(Filter),
}

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct List {
    #[command(subcommand)]
    command: Option<Command>,
    /// Show this event, with its payload
    #[arg(value_name = "EVENT", conflicts_with_all = ["Scope", "Window"])]
    #[arg(conflicts_with_all = OWN_FILTERS)]
    id: Option<String>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    window: Window,
    /// Go on printing them, oldest first, as they come and as they change
    #[arg(long, short, conflicts_with_all = ["cursor", "until", "id"])]
    follow: bool,
}

impl List {
    pub async fn execute(self, format: Format) -> Result<()> {
        if let Some(Command::Export(filter)) = &self.command {
            return recorded::export(filter).await;
        }
        if self.follow {
            return follow::<EventView>("events", &self.filter, self.window.recent(), format).await;
        }
        let client = Client::connect()?;
        if let Some(id) = &self.id {
            let mut event: EventView = client.get(&["events", id]).await?;
            let fields = (&mut event.payload, &mut event.request);
            client.complete_event(id, &mut event.omitted, fields).await?;
            return format.show(&event, describe);
        }
        let page = client.list(&["events"], &self.filter, self.window.recent()).await?;
        let heads = ["EVENT", "TRIGGER", "RECEIVED", "SOURCE ID", "OUTCOME", "RUN OR REASON"];
        format.list(&page, "events", heads, EventView::cells)
    }
}

impl Row for EventView {
    fn id(&self) -> &str {
        &self.id
    }

    fn at(&self) -> Timestamp {
        self.received_at
    }

    fn state(&self) -> &'static str {
        self.outcome.as_str()
    }

    fn cells(&self) -> [String; 6] {
        [
            self.id.clone(),
            format!("{}/{}", self.workflow, self.trigger),
            time(self.received_at),
            plain(&self.source_id),
            plain(&self.outcome),
            self.run.clone().unwrap_or_else(|| self.reason.clone()),
        ]
    }
}

fn describe(event: &EventView) -> String {
    let record = fields(&[
        ("Event", event.id.clone()),
        ("Workflow", event.workflow.clone()),
        ("Trigger", event.trigger.clone()),
        ("Source id", plain(&event.source_id)),
        ("Received", time(event.received_at)),
        ("Size", count(event.size as u64, "byte")),
        ("Outcome", plain(&event.outcome)),
        ("Reason", event.reason.clone()),
        ("Run", plain(&event.run)),
        ("Duplicates", plain(&event.duplicates)),
    ]);
    format!("{record}\n\n{:#}", event.payload)
}

pub fn describe_decision(decision: &Decision) -> String {
    let mut text = decision.status.clone();
    text.extend(decision.run.as_ref().or(decision.events.first()).map(|id| format!(" {id}")));
    text.extend(decision.reason.as_ref().map(|reason| format!(": {}", one_line(reason))));
    text
}

#[derive(Debug, Serialize, clap::Args)]
#[command(group = target(&OWN_FILTERS))]
pub struct Replay {
    /// One event's id
    #[arg(value_name = "EVENT", conflicts_with_all = ["Scope", "Bulk"])]
    #[arg(conflicts_with_all = OWN_FILTERS)]
    #[serde(skip)]
    id: Option<String>,
    /// Go ahead although newer work has superseded it
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    #[serde(flatten)]
    filter: Filter,
    #[command(flatten)]
    #[serde(flatten)]
    bulk: Bulk,
}

impl Replay {
    pub async fn execute(self, format: Format) -> Result<()> {
        let Some(id) = &self.id else {
            return self.bulk.execute(("replay", "replayed"), "event", &self, format).await;
        };
        let options = json!({"force": self.force});
        let decision = Client::connect()?.post(&["events", id, "replay"], &options).await?;
        format.show(&decision, describe_decision)
    }
}

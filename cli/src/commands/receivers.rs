//! The commands that hold and release calls, and list the receivers that are in trouble.

use anyhow::Result;
use serde_json::Value;
use tripline_engine::wire::{ReceiverView, ReleaseOptions};

use crate::client::Client;
use crate::output::{Format, plain, time};
use crate::values::Window;

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub struct Held {
    workflow: Option<String>,
    /// A connection, in place of a workflow
    #[arg(long, value_name = "NAME")]
    connection: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct Release {
    #[command(flatten)]
    held: Held,
    /// The most calls to make until the waiting runs have gone, such as 20/1s
    #[arg(long)]
    rate: Option<String>,
}

impl Held {
    fn path<'a>(&'a self, action: &'a str) -> [&'a str; 3] {
        match &self.connection {
            Some(name) => ["connections", name, action],
            None => ["workflows", self.workflow.as_deref().unwrap_or_default(), action],
        }
    }

    pub async fn hold(self, format: Format) -> Result<()> {
        let path @ [_, name, _] = self.path("hold");
        let held: Value = Client::connect()?.act(&path).await?;
        format
            .show(&held, |_| format!("{name} is held: events are accepted, and their calls wait."))
    }
}

impl Release {
    pub async fn execute(self, format: Format) -> Result<()> {
        let path @ [_, name, _] = self.held.path("release");
        let options = ReleaseOptions { rate: self.rate };
        let released: Value = Client::connect()?.post(&path, &options).await?;
        format.show(&released, |_| format!("{name} is not held. Its runs go on, oldest first."))
    }
}

pub async fn list(window: Window, format: Format) -> Result<()> {
    let page = Client::connect()?.list(&["receivers"], &(), window.all()).await?;
    let heads = ["RECEIVER", "STATE", "WAITING", "SINCE", "NEXT TRY", "ERROR"];
    format.list(&page, "receivers in trouble", heads, |it: &ReceiverView| {
        let (state, waiting) = (plain(&it.state), it.waiting.to_string());
        [it.name.clone(), state, waiting, time(it.since), time(it.next_try_at), plain(&it.error)]
    })
}

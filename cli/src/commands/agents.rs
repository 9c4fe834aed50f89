//! `tripline agents`, which looks after a server's agents, and `tripline agent`, which is one.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;
use tripline::server::StopSignals;
use tripline_agent::{Allowed, Settings};
use tripline_engine::wire::{AgentGroups, AgentKey, AgentView, NewAgent};

use super::{ListOr, delete};
use crate::client::Client;
use crate::output::{Format, note, plain, time};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Add an agent, and print its key
    Add {
        name: String,
        /// A group that workflows can name in its place; may be repeated
        #[arg(long = "group", value_name = "GROUP", value_delimiter = ',')]
        groups: Vec<String>,
    },
    /// Replace an agent's key, and print the new one
    Key { name: String },
    /// Set an agent's groups; with none, it leaves them all
    Groups {
        name: String,
        #[arg(value_name = "GROUP", value_delimiter = ',')]
        groups: Vec<String>,
    },
    /// Remove an agent, which ends its key
    Remove { name: String },
}

impl ListOr<Command> {
    pub async fn execute(self, format: Format) -> Result<()> {
        let client = Client::connect()?;
        match self.change {
            None => {
                let page = client.list(&["agents"], &(), self.window.all()).await?;
                let heads = ["AGENT", "STATE", "GROUPS", "SYSTEM", "LAST SEEN", "RUN"];
                format.list(&page, "agents", heads, |it: &AgentView| {
                    let (state, groups) = (plain(&it.state), it.groups.join(", "));
                    let (system, run) = (plain(&it.system), plain(&it.run));
                    [it.name.clone(), state, groups, system, time(it.seen_at), run]
                })
            }
            Some(Command::Add { name, groups }) => {
                show_key(&client.post(&["agents"], &NewAgent { name, groups }).await?, format)
            }
            Some(Command::Key { name }) => {
                show_key(&client.act(&["agents", &name, "key"]).await?, format)
            }
            Some(Command::Groups { name, groups }) => {
                let agent = client.put(&["agents", &name], &AgentGroups { groups }).await?;
                format.show(&agent, |agent: &AgentView| match agent.groups.join(", ").as_str() {
                    "" => format!("The agent {name} is in no group."),
                    groups => format!("The agent {name} is in {groups}."),
                })
            }
            Some(Command::Remove { name }) => delete(&client, "agent", &name, format).await,
        }
    }
}

fn show_key(key: &AgentKey, format: Format) -> Result<()> {
    note(&format!(
        "The key of {} is shown only now. On its machine, set TRIPLINE_URL, set TRIPLINE_KEY to \
         this key, and run `tripline agent`.",
        key.name
    ));
    format.show(key, |key| key.key.clone())
}

#[derive(Debug, clap::Args)]
#[command(after_help = "TRIPLINE_URL names the server. TRIPLINE_KEY is the agent's own key, \
    from `tripline agents add`.")]
pub struct Agent {
    /// A folder that triggers may watch and steps may save into, with those within it; may be repeated
    #[arg(long = "folder", value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// A program that commands may run, named as they name it; may be repeated
    #[arg(long = "program", value_name = "PROG")]
    programs: Vec<PathBuf>,
    /// A variable that a step's `env` may set. Give it once for each
    #[arg(long = "env", value_name = "NAME")]
    variables: Vec<String>,
    /// The folder that holds its unsent events and the files that it has seen
    #[arg(long, value_name = "DIR", default_value = ".tripline-agent")]
    data: PathBuf,
}

impl Agent {
    /// Runs until Ctrl-C or SIGTERM.
    pub async fn execute(self) -> Result<()> {
        // Profiles and client.json hold people's keys, which an agent cannot use.
        let [url, key] =
            ["TRIPLINE_URL", "TRIPLINE_KEY"].map(|name| std::env::var(name).unwrap_or_default());
        ensure!(
            !url.trim().is_empty() && !key.trim().is_empty(),
            "set TRIPLINE_URL to the server's address, and TRIPLINE_KEY to the key that \
             `tripline agents add NAME` prints"
        );
        let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into());
        let logs = tracing_subscriber::fmt().with_target(false).with_writer(std::io::stderr);
        let logs = logs.with_ansi(std::io::stderr().is_terminal());
        logs.with_env_filter(filter.from_env_lossy()).try_init().map_err(|error| anyhow!(error))?;

        let mut settings = Settings::new(&url, &key, self.data);
        settings.folders = Allowed::Only(self.folders);
        settings.programs = Allowed::Only(self.programs);
        settings.variables = Allowed::Only(self.variables);
        let mut signals = StopSignals::listen()?;
        Ok(tripline_agent::run(settings, signals.next()).await?)
    }
}

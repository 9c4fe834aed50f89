//! The commands, and which function carries out each.

mod agents;
mod apps;
mod attempts;
mod authoring;
mod bulk;
mod connections;
mod doctor;
mod events;
mod explain;
mod follow;
mod hooks;
mod limits;
mod profile;
mod publish;
mod receivers;
mod recorded;
mod runs;
mod schedule;
mod settings;
mod simulate;
mod start;
mod team;
mod triggers;
mod workflows;

pub use authoring::ValidFile;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tripline::server;

use crate::client::Client;
use crate::connection::PROFILE;
use crate::output::Format;
use crate::values::Window;

/// Decides when a workflow starts, starts it exactly once, and can say why.
#[derive(Debug, Parser)]
#[command(name = "tripline", version, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    format: Format,
    /// Use this saved server and key
    #[arg(long, global = true, value_name = "NAME", display_order = 101)]
    profile: Option<String>,
}

const AFTER_HELP: &str = "Commands find their server in --profile, else in TRIPLINE_URL and \
    TRIPLINE_KEY, else in the\n.tripline/client.json that `tripline dev` writes.";

#[derive(Debug, Subcommand)]
enum Command {
    /// Write a working example of a workflow file, and a test for it
    Init {
        /// The file to write, or a folder to write hello.yaml in
        #[arg(default_value = ".")]
        path: PathBuf,
    },
    /// Check workflow files, with no server
    Check {
        /// Workflow files, or folders of them
        #[arg(value_name = "PATH", required = true)]
        paths: Vec<PathBuf>,
    },
    /// Run the cases of test files, with no server and no network
    Test {
        /// Test files, or folders of them
        #[arg(value_name = "PATH", required = true)]
        paths: Vec<PathBuf>,
    },
    /// Run tripline on this machine, and publish files whenever they change
    Dev(server::DevArgs),
    /// Run tripline as a server
    Serve(server::ServeArgs),
    /// Save a file as its workflow's draft
    Draft { file: PathBuf },
    /// Check workflow files and make them live
    Publish(publish::Publish),
    /// List workflows, or show one
    Workflows(workflows::List),
    /// List a workflow's versions, or print one's file
    Versions(workflows::Versions),
    /// Make an earlier version live again
    Rollback(publish::Rollback),
    /// Delete a workflow
    Delete { workflow: String },
    /// Turn off every listening trigger of a workflow
    Pause { workflow: String },
    /// Let a paused workflow listen again, from now
    Resume { workflow: String },
    /// Go on accepting a workflow's or a connection's work, and make no new call
    Hold(receivers::Held),
    /// Let held runs go on, oldest first
    Release(receivers::Release),
    /// List the receivers that are down or held, or that runs wait for
    Receivers(Window),
    /// Start a run by hand
    Run(start::Start),
    /// List runs, newest first
    Runs(runs::List),
    /// Show a run and its steps
    Show {
        run: String,
        /// Show its failed attempts instead, with their requests and answers
        #[arg(long)]
        attempts: bool,
    },
    /// Cancel a run, or all that fit the filters
    Cancel(runs::Selection),
    /// Retry a failed, cancelled or dropped run, or all that fit the filters. A waiting run tries now
    Retry(runs::Retry),
    /// List or change a workflow's queue of runs
    Queue(runs::Queue),
    /// List events, newest first, show one, or export them
    Events(events::List),
    /// Show an event's way through each stage of its trigger
    Explain { event: String },
    /// Say why the events with an id did or did not start a run
    Why(explain::Why),
    /// Show which recorded outcomes a changed workflow file would change
    Simulate(simulate::Simulate),
    /// Pass exported events through this server's triggers
    Send(recorded::Send),
    /// Queue an event that has no run again, or all that fit the filters
    Replay(events::Replay),
    /// List triggers and their state
    Triggers(triggers::List),
    /// Switch or check a trigger, replace its token, read its log or backfill it
    #[command(subcommand)]
    Trigger(triggers::Command),
    /// Set, list, test, authorise and delete connections
    #[command(subcommand)]
    Connection(connections::Command),
    /// List the apps that triggers can listen to, with no server
    Apps(apps::Apps),
    /// Move the apps' hooks after the public URL has changed
    #[command(subcommand)]
    Hooks(hooks::Command),
    /// List, add and remove agents
    Agents(ListOr<agents::Command>),
    /// Be an agent: watch this machine's folders and hotkeys, and run its tasks
    Agent(agents::Agent),
    /// Set, list and delete secrets
    #[command(subcommand)]
    Secret(settings::Secret),
    /// Set, list and delete vars
    #[command(subcommand)]
    Var(settings::Var),
    /// Show or set the plan's limits
    Plan {
        #[command(subcommand)]
        command: Option<settings::Plan>,
    },
    /// Show this month's runs
    Usage,
    /// Send real work through every part of the server, and report on each
    Doctor,
    /// List notifications, or set their webhook
    Notifications(ListOr<settings::Notifications>),
    /// List, add, change and remove members
    Members(ListOr<team::MemberChange>),
    /// List, make and revoke API keys
    Keys(ListOr<team::KeyChange>),
    /// List who did what, newest first
    Audit(team::Audit),
    /// Show whose key is in use, and its role
    Whoami,
    /// Save, list and delete servers and keys for --profile
    #[command(subcommand)]
    Profile(profile::Command),
    /// Work out a schedule's fire times, with no server
    #[command(subcommand)]
    Schedule(schedule::Command),
    /// Print the JSON Schema of the workflow file
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

// A command that lists things, unless it is given a subcommand that changes them.
#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
struct ListOr<C: Subcommand> {
    #[command(subcommand)]
    change: Option<C>,
    #[command(flatten)]
    window: Window,
}

/// Deletes one of the server's things. `what` is its kind, as in "secret".
async fn delete(client: &Client, what: &str, name: &str, format: Format) -> Result<()> {
    client.delete(&[&format!("{what}s"), name]).await?;
    format.deleted(what, name)
}

impl Cli {
    pub fn has_agent(&self) -> bool {
        matches!(self.command, Command::Agent(_) | Command::Dev(_))
    }

    #[tokio::main]
    pub async fn execute(self) -> Result<()> {
        let format = self.format;
        if let Some(name) = self.profile {
            PROFILE.get_or_init(|| name);
        }
        match self.command {
            Command::Init { path } => authoring::init(path),
            Command::Check { paths } => authoring::check(&paths, format),
            // A case has an executor of its own, in which tokio's locks would otherwise yield for ever.
            Command::Test { paths } => {
                tokio::task::unconstrained(async { crate::testing::test(&paths, format) }).await
            }
            Command::Dev(args) => server::dev(args).await,
            Command::Serve(args) => server::serve(args).await,
            Command::Draft { file } => publish::draft(&file, format).await,
            Command::Publish(command) => command.execute(format).await,
            Command::Workflows(command) => command.execute(format).await,
            Command::Versions(command) => command.execute(format).await,
            Command::Rollback(command) => command.execute(format).await,
            Command::Delete { workflow } => {
                delete(&Client::connect()?, "workflow", &workflow, format).await
            }
            Command::Pause { workflow } => workflows::switch(&workflow, "pause", format).await,
            Command::Resume { workflow } => workflows::switch(&workflow, "resume", format).await,
            Command::Hold(held) => held.hold(format).await,
            Command::Release(release) => release.execute(format).await,
            Command::Receivers(window) => receivers::list(window, format).await,
            Command::Run(command) => command.execute(format).await,
            Command::Runs(command) => command.execute(format).await,
            Command::Show { run, attempts: false } => runs::show(&run, format).await,
            Command::Show { run, attempts: true } => attempts::show(&run, format).await,
            Command::Cancel(runs) => runs::cancel(runs, format).await,
            Command::Retry(command) => command.execute(format).await,
            Command::Queue(command) => command.execute(format).await,
            Command::Events(command) => command.execute(format).await,
            Command::Explain { event } => explain::explain(&event, format).await,
            Command::Why(command) => command.execute(format).await,
            Command::Simulate(command) => command.execute(format).await,
            Command::Send(command) => command.execute(format).await,
            Command::Replay(command) => command.execute(format).await,
            Command::Triggers(command) => command.execute(format).await,
            Command::Trigger(command) => command.execute(format).await,
            Command::Connection(command) => command.execute(format).await,
            Command::Apps(command) => command.execute(format),
            Command::Hooks(command) => command.execute(format).await,
            Command::Agents(command) => command.execute(format).await,
            Command::Agent(command) => command.execute().await,
            Command::Secret(command) => command.execute(format).await,
            Command::Var(command) => command.execute(format).await,
            Command::Plan { command } => settings::plan(command, format).await,
            Command::Doctor => doctor::doctor(format).await,
            Command::Usage => settings::usage(format).await,
            Command::Notifications(command) => command.execute(format).await,
            Command::Members(command) => command.execute(format).await,
            Command::Keys(command) => command.execute(format).await,
            Command::Audit(command) => command.execute(format).await,
            Command::Whoami => team::whoami(format).await,
            Command::Profile(command) => command.execute(format),
            Command::Schedule(command) => command.execute(format),
            Command::Schema => authoring::schema(),
            Command::Completions { shell } => authoring::completions(shell),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::Cli;

    #[test]
    fn the_arguments_are_consistent() {
        Cli::command().debug_assert();
    }
}

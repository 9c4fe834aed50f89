//! The agent that is built into `dev`. It is named `local`, and allows every folder and program.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tripline_agent::{Allowed, Settings};
use tripline_engine::Error;
use tripline_engine::wire::{AgentState, NewAgent};

use super::console;
use crate::server::Server;

const NAME: &str = "local";

#[derive(Default)]
pub struct LocalAgent {
    /// Dropping it stops the agent.
    stop: Option<oneshot::Sender<()>>,
    task: JoinSet<()>,
}

/// Returns its key. Each start makes a new one, so that none is ever stored.
pub async fn enrol(server: &Server) -> Result<String, Error> {
    let roster = &server.engine.admin.roster;
    let keyed = match roster.replace_agent_key(NAME).await {
        Err(Error::NotFound(_)) => {
            roster.add(NewAgent { name: NAME.into(), groups: Vec::new() }).await
        }
        keyed => keyed,
    };
    Ok(keyed?.key)
}

impl LocalAgent {
    /// Returns once it can be given runs. The server goes on without it if it fails.
    pub async fn start(&mut self, server: &Server, key: &str) -> Result<(), Error> {
        let mut settings = Settings::new(server.url(), key, server.data.join("agent"));
        (settings.folders, settings.programs, settings.variables) =
            (Allowed::All, Allowed::All, Allowed::All);
        let (stop, stopped) = oneshot::channel();
        self.stop = Some(stop);
        self.task.spawn(async move {
            if let Err(error) = tripline_agent::run(settings, async { _ = stopped.await }).await {
                console::print_error(&format!(
                    "The agent `{NAME}` is off until a restart: {error}"
                ));
            }
        });
        while server.engine.admin.roster.get(NAME).await?.state == AgentState::Offline
            && self.task.try_join_next().is_none()
        {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        Ok(())
    }

    /// The server must still be there, to hear that the agent's task was stopped.
    pub async fn stop(mut self) {
        self.stop = None;
        self.task.join_next().await;
    }
}

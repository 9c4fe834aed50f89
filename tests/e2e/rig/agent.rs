//! The real agent, in this process. It allows one folder of its own, and `sh`, `cat` and `printf`.

use std::cell::RefCell;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tripline_agent::{Allowed, Error, Settings};

use super::{Rig, text};

struct Running {
    stop: oneshot::Sender<()>,
    end: JoinHandle<Result<(), Error>>,
    /// Its own, so that a kill ends every one of its tasks.
    runtime: Runtime,
}

pub struct Agent<'r> {
    rig: &'r Rig,
    pub name: String,
    pub settings: Settings,
    home: TempDir,
    running: RefCell<Option<Running>>,
}

impl Rig {
    /// Adds the agent `$W-{name}` to the groups, without starting it.
    pub async fn add_agent(&self, name: &str, groups: &[&str]) -> Agent<'_> {
        self.go_public().await;
        let name = self.expand(&format!("$W-{name}"));
        let groups: Vec<_> = groups.iter().map(|group| self.expand(group)).collect();
        let added = self.post("/agents", json!({"name": name, "groups": groups})).await.expect(201);
        let home = TempDir::new_in(std::env::temp_dir().canonicalize().unwrap()).unwrap();
        let (state, allowed) = (home.path().join("state"), home.path().join("allowed"));
        fs::create_dir(&allowed).unwrap();
        let mut settings = Settings::new(&self.public_url(), text(&added["key"]), state);
        settings.folders = Allowed::Only(vec![allowed]);
        settings.programs = Allowed::Only(["sh", "cat", "printf"].map(PathBuf::from).into());
        settings.variables = Allowed::Only(vec!["TOKEN".into()]);
        Agent { rig: self, name, settings, home, running: RefCell::new(None) }
    }

    /// The agent `$W-a`, connected.
    pub async fn agent(&self) -> Agent<'_> {
        let agent = self.add_agent("a", &[]).await;
        agent.start();
        agent.is("idle").await;
        agent
    }
}

impl Agent<'_> {
    pub fn start(&self) {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (settings, (stop, stopped)) = (self.settings.clone(), oneshot::channel());
        let end = runtime.spawn(async move {
            let mut stopped = std::pin::pin!(stopped);
            loop {
                match tripline_agent::run(settings.clone(), async { _ = (&mut stopped).await })
                    .await
                {
                    // Unlike a killed process, a killed runtime leaves threads that take a moment.
                    Err(Error::StateInUse(_)) => {
                        tokio::time::sleep(Duration::from_millis(20)).await
                    }
                    outcome => return outcome,
                }
            }
        });
        self.running.replace(Some(Running { stop, end, runtime }));
    }

    pub async fn stop(&self) {
        let Running { stop, end, runtime } = self.running.take().unwrap();
        drop(stop);
        let outcome = end.await;
        runtime.shutdown_background();
        outcome.unwrap().unwrap();
    }

    /// It has no chance to say anything.
    pub async fn kill(&self) {
        let Running { stop, runtime, .. } = self.running.take().unwrap();
        tokio::task::spawn_blocking(|| drop((runtime, stop))).await.unwrap();
    }

    /// Waits until it exits by itself, and gives its message.
    pub async fn sent_away(&self) -> String {
        let Running { stop: _stop, end, runtime } = self.running.take().unwrap();
        let outcome = tokio::time::timeout(super::waiting::PATIENCE, end).await;
        runtime.shutdown_background();
        outcome.expect("the agent went on").unwrap().unwrap_err().to_string()
    }

    pub async fn is(&self, state: &str) -> Value {
        self.rig.becomes(&format!("/agents/{}", self.name), json!({"state": state})).await
    }

    /// Puts its name for `$AGENT`, and its folder for `$DIR`.
    pub fn expand(&self, file: &str) -> String {
        let folder = self.home.path().join("allowed");
        file.replace("$AGENT", &self.name).replace("$DIR", folder.to_str().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join("allowed").join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// Waits until a file of its folder has exactly these lines.
    pub async fn has_lines(&self, name: &str, lines: &[&str]) {
        let read = || fs::read_to_string(self.path(name)).unwrap_or_default();
        let look = async || read().lines().collect();
        self.rig
            .until(&format!("{name} to be {lines:?}"), look, |seen| *seen == json!(lines))
            .await;
    }
}

impl Drop for Agent<'_> {
    fn drop(&mut self) {
        if let Some(running) = self.running.take() {
            running.runtime.shutdown_background();
        }
    }
}

//! A server, a scratch folder, and ways to run an agent on them.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::process::{Child, Command};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tripline_agent::{Allowed, Error, Settings};
use tripline_protocol::*;

use crate::server::{self, KEY, Shared};

const PATIENCE: Duration = Duration::from_secs(90);

pub struct Rig {
    pub world: Shared,
    pub settings: Settings,
    root: PathBuf,
    _scratch: tempfile::TempDir,
}

pub struct Agent {
    stop: oneshot::Sender<()>,
    running: JoinHandle<Result<(), Error>>,
    state: PathBuf,
}

impl Rig {
    pub async fn new() -> Self {
        let (world, scratch) = (Shared::default(), tempfile::tempdir().unwrap());
        let root = scratch.path().canonicalize().unwrap();
        let url = server::serve(world.clone()).await;
        let settings = allowing_all(&url, KEY, root.join("state"));
        Self { world, settings, root, _scratch: scratch }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub fn text(&self, path: &str) -> String {
        self.path(path).to_str().unwrap().to_owned()
    }

    pub fn write(&self, path: &str, contents: &str) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), contents).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    pub fn start(&self) -> Agent {
        let (stop, stopped) = oneshot::channel();
        let agent = tripline_agent::run(self.settings.clone(), async { _ = stopped.await });
        let agent =
            async { agent.await.inspect_err(|error| eprintln!("the agent ended: {error}")) };
        Agent { stop, running: tokio::spawn(agent), state: self.settings.state.clone() }
    }

    /// Runs the calling test again in a process of its own, where `become_agent` takes it over.
    pub fn start_process(&self) -> Child {
        self.start_process_with(&[])
    }

    pub fn start_process_with(&self, variables: &[(&str, &str)]) -> Child {
        Command::new(std::env::current_exe().unwrap())
            .envs(variables.iter().copied())
            .args(["--exact", std::thread::current().name().unwrap()])
            .env("TRIPLINE_URL", &self.settings.url)
            .env("TRIPLINE_KEY", KEY)
            .env("COPY_OF_KEY", format!("Bearer {KEY}"))
            .env("AGENT_UNDER_TEST", &self.settings.state)
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap()
    }

    /// Adds a trigger that has listened for a minute.
    pub fn watch(&self, trigger: &str, subject: Subject) {
        self.watch_since(trigger, subject, Timestamp::now() - Duration::from_secs(60));
    }

    pub fn watch_since(&self, trigger: &str, subject: Subject, since: Timestamp) {
        let (workflow, trigger) = ("w".into(), trigger.into());
        let watch = Watch { workflow, trigger, since, subject, earlier: Vec::new() };
        self.world.lock().watches.push(watch);
    }

    pub fn folder(&self, folder: &str, settle_ms: u64) -> Subject {
        Subject::File { folder: self.text(folder), pattern: None, recursive: false, settle_ms }
    }

    /// Orders a task. What comes before a `-` in its id is its idempotency key.
    pub fn order(&self, id: &str, work: &Work, timeout_ms: u64) {
        let input = serde_json::to_vec(work).unwrap();
        let task = Task {
            id: id.into(),
            run: "run_1".into(),
            idempotency_key: id.split('-').next().unwrap().into(),
            parts: input.len().div_ceil(PART_BYTES),
            timeout_ms,
        };
        self.world.lock().tasks.push_back((task, input));
    }

    pub async fn verdict(&self, id: &str) -> TaskVerdict {
        until("a verdict", || self.world.lock().verdicts.contains_key(id)).await;
        self.world.lock().verdicts.remove(id).unwrap()
    }

    /// Waits for `count` events, and gives one field of all that have come.
    pub async fn events(&self, count: usize, field: &str) -> Vec<String> {
        until("events", || self.world.lock().events.len() >= count).await;
        let events = &self.world.lock().events;
        events.iter().map(|one| one.event[field].as_str().unwrap().to_owned()).collect()
    }

    pub async fn problem(&self, trigger: &str, words: &str) {
        let matches = |one: &TriggerProblem| one.trigger == trigger && one.problem.contains(words);
        until(words, || self.world.lock().presence.problems.iter().any(matches)).await;
    }

    pub async fn no_problem(&self) {
        until("no problem", || self.world.lock().presence.problems.is_empty()).await;
    }

    /// Waits until the agent has had the present orders for a whole round.
    pub async fn settled(&self) {
        let syncs = self.world.lock().syncs;
        until("two syncs", || self.world.lock().syncs >= syncs + 2).await;
    }

    /// Waits until this many more calls have met the outage.
    pub async fn refusals(&self, count: usize) {
        let before = self.world.lock().refused_calls;
        until("refused calls", || self.world.lock().refused_calls >= before + count).await;
    }
}

impl Agent {
    pub async fn stop(self) {
        _ = self.stop.send(());
        self.running.await.unwrap().unwrap();
        // This process lives on, as a real agent's does not. So the lock can outlast the agent, in
        // a thread that waits for the disk or in a child that another test has just forked.
        let lock = std::fs::File::open(self.state.join("agent.lock")).unwrap();
        until("the state folder", || lock.try_lock().is_ok()).await;
        lock.unlock().unwrap();
    }

    pub async fn error(self) -> String {
        let ended = tokio::time::timeout(PATIENCE, self.running).await;
        ended.unwrap().unwrap().unwrap_err().to_string()
    }
}

/// In a process made by `start_process`, runs the agent until it is killed.
pub async fn become_agent() {
    let Some(state) = std::env::var_os("AGENT_UNDER_TEST") else { return };
    let [url, key] = ["TRIPLINE_URL", "TRIPLINE_KEY"].map(|name| std::env::var(name).unwrap());
    let settings = allowing_all(&url, &key, state.into());
    tripline_agent::run(settings, tokio::time::sleep(PATIENCE)).await.unwrap();
    std::process::exit(1);
}

fn allowing_all(url: &str, key: &str, state: PathBuf) -> Settings {
    Settings { folders: Allowed::All, programs: Allowed::All, ..Settings::new(url, key, state) }
}

pub async fn until(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting for: {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    sorted(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect())
}

pub fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort();
    names
}

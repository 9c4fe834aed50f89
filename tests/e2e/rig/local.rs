//! The local back end: a server in this process, which a case can stop, crash and start again.

use std::cell::{OnceCell, RefCell};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use tripline::server::{Extras, Options, Server};
use tripline_outbound::Guard;
use tripline_ports::Clock;

use super::clock::JumpingClock;
use super::relay::Relay;

pub struct Local {
    /// The server has a runtime of its own, so that a crash ends every one of its tasks.
    running: RefCell<Option<(Server, Runtime)>>,
    data: TempDir,
    clock: Arc<JumpingClock>,
    relay: OnceCell<Relay>,
}

impl Local {
    pub(super) fn new() -> Self {
        let (data, clock) = (TempDir::new().unwrap(), Arc::new(JumpingClock::new()));
        Self { running: RefCell::new(None), data, clock, relay: OnceCell::new() }
    }

    pub async fn start(&self) {
        self.start_with(Guard::development()).await;
    }

    pub async fn start_with(&self, guard: Guard) {
        self.start_behind(self.relay.get(), guard, Extras::default()).await;
    }

    pub async fn start_extended(&self, extras: Extras) {
        self.start_behind(self.relay.get(), Guard::development(), extras).await;
    }

    /// Starts under a new public URL, which it returns. The usual one leads nowhere meanwhile.
    pub async fn start_elsewhere(&self) -> String {
        let relay = Relay::start().await;
        self.start_behind(Some(&relay), Guard::development(), Extras::default()).await;
        relay.url
    }

    async fn start_behind(&self, relay: Option<&Relay>, guard: Guard, extras: Extras) {
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let (data, clock) = (self.data.path().to_owned(), self.clock.clone());
        let bind = (Ipv4Addr::LOCALHOST, 0).into();
        let public_url = relay.map(|relay| relay.url.clone());
        let starting = Server::start(Options { data, bind, public_url, guard, clock }, extras);
        let server = runtime.spawn(starting).await.unwrap().unwrap();
        relay.inspect(|relay| relay.lead_to(Some(server.url())));
        self.running.replace(Some((server, runtime)));
    }

    /// Begins again with no data, at the real time, and behind a [`Relay`].
    pub(super) async fn go_public(&self) {
        if self.relay.get().is_none() && self.relay.set(Relay::start().await).is_ok() {
            self.stop().await;
            std::fs::remove_dir_all(self.data.path()).unwrap();
            self.clock.set_to_real_time();
            self.start().await;
        }
    }

    pub fn relay(&self) -> &Relay {
        self.relay.get().expect("add an agent or connect an app first")
    }

    fn lead_relay_to(&self, server: Option<&str>) {
        self.relay.get().inspect(|relay| relay.lead_to(server));
    }

    pub async fn stop(&self) {
        self.lead_relay_to(None);
        let (server, runtime) = self.running.take().unwrap();
        runtime.spawn(server.stop()).await.unwrap();
        // Waited for, so that nothing still writes to the data folder.
        tokio::task::spawn_blocking(|| drop(runtime)).await.unwrap();
    }

    /// Abandons whatever the server is doing.
    pub async fn crash(&self) {
        self.lead_relay_to(None);
        let running = self.running.take();
        tokio::task::spawn_blocking(|| drop(running)).await.unwrap();
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// A long jump ends every lease, so make one only while no step is under way.
    pub fn jump(&self, by: Duration) {
        self.clock.jump(by);
    }

    #[track_caller]
    pub fn jump_to(&self, time: &str) {
        let ahead = time.parse::<Timestamp>().unwrap().duration_since(self.now());
        self.jump(ahead.try_into().expect("that time has passed"));
    }

    /// Every byte that the server has stored.
    pub fn stored_bytes(&self) -> Vec<u8> {
        let entries = std::fs::read_dir(self.data.path()).unwrap();
        let files = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
        let texts = self.unpacked_texts();
        files.flat_map(|path| std::fs::read(path).unwrap()).chain(texts).collect()
    }

    pub(super) fn database(&self) -> std::path::PathBuf {
        self.data.path().join("tripline.db")
    }

    pub(super) fn url(&self) -> String {
        self.running.borrow().as_ref().unwrap().0.url().to_owned()
    }

    pub(super) fn key(&self) -> String {
        self.running.borrow().as_ref().unwrap().0.key().to_owned()
    }
}

/// A crash closes the store a moment before the connections, so a call may yet be told that it failed.
#[track_caller]
pub fn assert_cut_short(answer: reqwest::Result<reqwest::Response>) {
    let status = answer.ok().map(|answer| answer.status());
    assert!(status.is_none_or(|status| status.is_server_error()), "it was answered {status:?}");
}

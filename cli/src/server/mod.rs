//! The whole product in one process: `tripline dev`, `tripline serve`, and [`Server`] beneath both.

mod background;
mod consume;
mod credentials;
mod dev;
mod host_check;
mod http;
mod open_files;
mod serve;
mod settings;
mod signals;
mod upkeep;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tripline_engine::{Engine, Ports, Settings};
use tripline_local::Local;
use tripline_outbound::Guard;
use tripline_ports::{Clock, Connectors, Lane, SystemEntropy};
use tripline_workflow::catalogue::{Catalogue, Description};

pub use dev::{DevArgs, dev};
pub use serve::{ServeArgs, serve};
pub use signals::StopSignals;

/// How long a stop waits for requests, and then for steps. Both fit Docker's ten seconds.
const GRACE: Duration = Duration::from_secs(4);

pub struct Options {
    /// The data folder. It is created if need be.
    pub data: PathBuf,
    /// Port 0 takes any free port.
    pub bind: SocketAddr,
    /// The base of hooks' addresses; by default the server's own.
    pub public_url: Option<String>,
    pub guard: Guard,
    pub clock: Arc<dyn Clock>,
}

/// What a command, or a program that embeds the server, adds to [`Options`].
#[derive(Default)]
pub struct Extras {
    /// Of connectors besides the built-in ones.
    pub descriptions: Vec<Arc<Description>>,
    pub connectors: Connectors,
    /// Refuses API calls that name another host than the public URL's or this machine.
    pub check_host: bool,
}

/// A running server. Dropping it without [`Server::stop`] abandons its work, as a crash would.
pub struct Server {
    url: String,
    key: String,
    data: PathBuf,
    engine: Arc<Engine>,
    local: Arc<Local>,
    http: TaskGroup,
    consumers: TaskGroup,
    background: Arc<background::Tasks>,
    upkeep: JoinSet<()>,
}

impl Server {
    /// Returns once the server takes requests and `client.json` is written.
    pub async fn start(options: Options, extras: Extras) -> anyhow::Result<Self> {
        let server = Self::launch(options, extras).await?;
        server.announce()?;
        Ok(server)
    }

    /// Where this machine reaches it, with no final slash.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The owner's key.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Lets requests and steps finish for a few seconds, then lets go of the data folder. What is
    /// unfinished goes on at the next start.
    pub async fn stop(mut self) {
        // Requests go first, because they may be waiting for a decision from the consumers.
        self.http.stop().await;
        self.engine.runtime.shutdown.begin();
        tokio::join!(self.consumers.stop(), self.background.stop(GRACE));
        upkeep::flush(&self.engine).await;
        self.upkeep.shutdown().await;
    }

    async fn launch(options: Options, extras: Extras) -> anyhow::Result<Self> {
        let Options { data, bind, public_url, guard, clock } = options;
        // The folder's lock comes first: until it is held, `client.json` may be a live server's.
        let local = Arc::new(Local::open(&data, clock.clone())?);
        credentials::remove_client_file(&data)?;
        let key = credentials::owner_key(&data)?;
        let sockets = open_files::claim();
        let guard = guard.with_sockets(sockets.outbound);
        let listener = http::listen(bind)
            .with_context(|| format!("could not listen on {bind} (--port chooses another port)"))?;
        let url = local_url(listener.local_addr()?);
        let public_url = public_url.as_deref().unwrap_or(&url).trim_end_matches('/').to_owned();

        let background = Arc::new(background::Tasks::new());
        let ports = Ports {
            store: local.clone(),
            queue: local.clone(),
            blobs: local.clone(),
            secrets: local.clone(),
            clock: clock.clone(),
            entropy: Arc::new(SystemEntropy),
            connectors: tripline_connectors::connectors(guard).and(extras.connectors),
            bus: None,
            background: Some(background.clone()),
        };
        let owner_key = Some(key.clone());
        let described = [tripline_connectors::descriptions(), extras.descriptions].concat();
        let catalogue = Arc::new(
            Catalogue::new(described)
                .map_err(anyhow::Error::msg)?
                .checking_scripts(tripline_connectors::check_script),
        );
        let settings =
            Settings { public_url: public_url.clone(), owner_key, sole_process: true, catalogue };
        let engine = Arc::new(Engine::new(ports, settings));

        let mut api = tripline_web::api(engine.clone()).merge(tripline_console::routes());
        if extras.check_host {
            api = host_check::protect(api, &public_url);
        }
        let (mut http, routes) =
            (TaskGroup::default(), tripline_web::hooks(engine.clone()).merge(api));
        let limits = http::Limits::new(sockets.inbound);
        http.tasks.spawn(http::serve(listener, routes, limits, http.stopping.subscribe()));
        let mut consumers = TaskGroup::default();
        for lane in Lane::ALL {
            let stopping = consumers.stopping.subscribe();
            consumers.tasks.spawn(consume::run(local.clone(), lane, engine.clone(), stopping));
        }
        let upkeep = upkeep::start(&engine, &local, &clock);
        Ok(Self { url, key, data, engine, local, http, consumers, background, upkeep })
    }

    fn announce(&self) -> anyhow::Result<()> {
        let text = serde_json::json!({"url": self.url, "key": self.key}).to_string();
        crate::files::write_private(&self.data, &credentials::client_file(&self.data), &text)
    }
}

impl Drop for Server {
    /// Tasks end one by one, and the last must not record as a failure that the first have gone.
    fn drop(&mut self) {
        self.local.close();
        self.background.abort();
    }
}

/// Tasks that share one signal to stop, and are aborted if they outlast [`GRACE`].
#[derive(Default)]
struct TaskGroup {
    stopping: watch::Sender<bool>,
    tasks: JoinSet<()>,
}

impl TaskGroup {
    async fn stop(&mut self) {
        self.stopping.send_replace(true);
        let finished = async { while self.tasks.join_next().await.is_some() {} };
        if tokio::time::timeout(GRACE, finished).await.is_err() {
            self.tasks.shutdown().await;
        }
    }
}

fn local_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        let is_v4 = address.is_ipv4();
        address.set_ip(if is_v4 { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    format!("http://{address}")
}

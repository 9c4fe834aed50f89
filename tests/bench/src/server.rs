//! A `tripline serve` process with a data folder of its own, and a client of its API.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::Setup;

const PATIENCE: Duration = Duration::from_secs(120);

pub struct Server {
    process: Option<Child>,
    binary: PathBuf,
    data: PathBuf,
    /// The data folder, unless that is to be kept.
    _scratch: TempDir,
    address: Address,
    client: reqwest::Client,
    confinement: Option<Confinement>,
}

/// Hard limits on the process, and a file for all that it prints.
pub struct Confinement {
    pub memory_bytes: u64,
    pub open_files: Option<u64>,
    pub log: File,
}

#[derive(Default, Deserialize)]
struct Address {
    url: String,
    key: String,
}

#[derive(Deserialize)]
pub struct Hook {
    pub url: String,
    pub token: String,
}

#[derive(Deserialize)]
struct Page<T> {
    items: Vec<T>,
    next: Option<String>,
}

impl Server {
    pub async fn new(setup: &Setup) -> Result<Self> {
        Self::in_folder(setup, &setup.cache, None).await
    }

    pub async fn in_folder(
        setup: &Setup,
        folder: &Path,
        confinement: Option<Confinement>,
    ) -> Result<Self> {
        Self::launch(setup, folder, None, confinement).await
    }

    /// With the data folder that is to be kept, if there is one.
    pub async fn keeping(setup: &Setup) -> Result<Self> {
        Self::launch(setup, &setup.cache, setup.data.clone(), None).await
    }

    async fn launch(
        setup: &Setup,
        folder: &Path,
        kept: Option<PathBuf>,
        confinement: Option<Confinement>,
    ) -> Result<Self> {
        let data = std::fs::create_dir_all(folder).and_then(|()| TempDir::new_in(folder));
        let scratch = data.with_context(|| format!("could not write in {}", folder.display()))?;
        let client = reqwest::Client::builder().no_proxy().timeout(PATIENCE).build()?;
        let (binary, address) = (setup.binary.clone(), Address::default());
        let data = kept.unwrap_or_else(|| scratch.path().to_owned());
        let mut server =
            Self { process: None, binary, data, _scratch: scratch, address, client, confinement };
        // One that a killed server left behind would pass for this one's.
        let _ = std::fs::remove_file(server.client_file());
        server.start().await?;
        Ok(server)
    }

    /// Starts the process, on the port that it had before, and waits until it is ready.
    pub async fn start(&mut self) -> Result<()> {
        let port = self.address.url.rsplit_once(':').map_or("0", |(_, port)| port);
        let mut command = Command::new(&self.binary);
        if let Some(Confinement { memory_bytes, open_files, log }) = &self.confinement {
            command = Command::new("prlimit");
            command.args(open_files.map(|files| format!("--nofile={files}")));
            command.arg(format!("--data={memory_bytes}")).arg(&self.binary);
            command.stdout(log.try_clone()?).stderr(log.try_clone()?);
        }
        let process = command
            .args(["serve", "--allow-address", "127.0.0.1", "--port", port, "--data"])
            .arg(&self.data)
            .env("RUST_LOG", "warn")
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("could not start {}", self.binary.display()))?;
        let client_file = self.client_file();
        let (process, started) = (self.process.insert(process), Instant::now());
        while started.elapsed() < PATIENCE {
            if let Ok(text) = std::fs::read(&client_file) {
                self.address = serde_json::from_slice(&text)?;
                return Ok(());
            }
            ensure!(process.try_wait()?.is_none(), "tripline exited as it started");
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        bail!("tripline did not become ready")
    }

    /// `kill -9`.
    pub async fn kill(&mut self) -> Result<()> {
        self.process.take().context("tripline is not running")?.kill().await?;
        Ok(std::fs::remove_file(self.client_file())?)
    }

    /// Stops it in good order, which leaves no log for the next start to read.
    pub async fn stop(&mut self) -> Result<()> {
        Command::new("sh").args(["-c", &format!("kill {}", self.pid()?)]).status().await?;
        let status = self.process.take().context("tripline is not running")?.wait().await?;
        ensure!(status.success(), "tripline stopped with {status}");
        Ok(std::fs::remove_file(self.client_file())?)
    }

    fn client_file(&self) -> PathBuf {
        self.data.join("client.json")
    }

    pub fn pid(&self) -> Result<u32> {
        self.process.as_ref().and_then(Child::id).context("tripline is not running")
    }

    pub fn url(&self) -> &str {
        &self.address.url
    }

    pub fn cpu_ms(&self) -> Result<f64> {
        cpu_ms(self.pid()?)
    }

    /// How much it has read so far, cached or not.
    pub fn read_kib(&self) -> Result<f64> {
        self.io_kib("rchar: ")
    }

    pub fn written_kib(&self) -> Result<f64> {
        self.io_kib("wchar: ")
    }

    fn io_kib(&self, counter: &str) -> Result<f64> {
        let text = std::fs::read_to_string(format!("/proc/{}/io", self.pid()?))?;
        let bytes = text.lines().find_map(|line| line.strip_prefix(counter));
        Ok(bytes.context("/proc has no count of bytes")?.parse::<f64>()? / 1024.0)
    }

    pub fn peak_mib(&self) -> Result<f64> {
        peak_mib(self.pid()?)
    }

    pub async fn publish(&self, file: &Value) -> Result<Value> {
        let name = file["name"].as_str().unwrap_or_default();
        self.post(&format!("/v1/workflows/{name}/publish"), file).await
    }

    /// Publishes a workflow whose webhook is named `in`.
    pub async fn publish_hook(&self, file: &Value) -> Result<Hook> {
        self.hook(file, "in").await
    }

    /// Publishes a workflow. A webhook whose token has been shown before gets a new one.
    pub async fn hook(&self, file: &Value, trigger: &str) -> Result<Hook> {
        let mut published = self.publish(file).await?;
        let workflow = file["name"].as_str().unwrap_or_default();
        let hook = &mut published["hooks"][trigger];
        if hook["token"].is_null() {
            let path = format!("/v1/workflows/{workflow}/triggers/{trigger}/token");
            hook["token"] = self.post(&path, &serde_json::json!({})).await?["token"].take();
        }
        Ok(Hook::deserialize(&*hook)?)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        answer(self.request(Method::GET, path)).await
    }

    pub async fn put(&self, path: &str, body: &Value) -> Result<Value> {
        answer(self.request(Method::PUT, path).json(body)).await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        answer(self.request(Method::POST, path).json(body)).await
    }

    pub async fn deliver(&self, hook: &Hook, event: &Value) -> Result<Value> {
        answer(self.client.post(&hook.url).bearer_auth(&hook.token).json(event)).await
    }

    /// Every item of a list.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let query = [("limit", Some("1000".to_owned())), ("cursor", cursor)];
            let page: Page<T> = answer(self.request(Method::GET, path).query(&query)).await?;
            items.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                return Ok(items);
            }
        }
    }

    /// The list once `is_complete` says so or, failing that, as it stands after two minutes.
    pub async fn list_when<T: DeserializeOwned>(
        &self,
        path: &str,
        is_complete: impl Fn(&[T]) -> bool,
    ) -> Result<Vec<T>> {
        let started = Instant::now();
        loop {
            let items = self.list(path).await?;
            if is_complete(&items) || started.elapsed() > PATIENCE {
                return Ok(items);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Runs the command line against it, and gives what that prints.
    pub async fn command(&self, words: &[&str]) -> Result<Vec<u8>> {
        let Address { url, key } = &self.address;
        let mut command = Command::new(&self.binary);
        command.args(words).envs([("TRIPLINE_URL", url), ("TRIPLINE_KEY", key)]).kill_on_drop(true);
        let Output { status, stdout, stderr } = command.output().await?;
        ensure!(status.success(), "{words:?} failed: {}", String::from_utf8_lossy(&stderr));
        Ok(stdout)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let Address { url, key } = &self.address;
        self.client.request(method, format!("{url}{path}")).bearer_auth(key)
    }
}

/// The processor time of a process's threads so far, in milliseconds.
pub fn cpu_ms(pid: u32) -> Result<f64> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task"));
    let mut total = 0.0;
    for thread in threads.context("measuring processor time needs Linux")? {
        let text = std::fs::read_to_string(thread?.path().join("schedstat"))?;
        total += text.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e6;
    }
    Ok(total)
}

/// The most memory that a process has had resident.
pub fn peak_mib(pid: u32) -> Result<f64> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib = text.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(kib.context("/proc has no peak of memory")?.trim().parse::<f64>()? / 1024.0)
}

async fn answer<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    let response = request.send().await?;
    let (path, status) = (response.url().path().to_owned(), response.status());
    ensure!(status.is_success(), "{path} answered {status}: {}", response.text().await?);
    Ok(response.json().await?)
}

//! What a case is given: a server, a workflow name of its own, and a receiver.

mod agent;
mod apps;
mod clock;
mod local;
mod polling;
mod receiver;
mod relay;
mod reply;
mod source;
mod stored;
mod waiting;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::RwLock;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tripline_tests::stack::{Stack, unique_name};

pub use self::agent::Agent;
pub use self::local::{Local, assert_cut_short};
pub use self::receiver::{Call, Receiver};
pub use self::reply::{Reply, Submit, assert_has, column, has, text, time};
pub use self::source::{Asked, Source, Trouble, in_pages, linked};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

/// Cases share one stack, so one that changes its settings waits for the others.
static STACK_IN_USE: RwLock<()> = RwLock::new(());

pub fn locally(case: impl AsyncFnOnce(&Rig)) {
    run(Backend::Local(Box::new(Local::new())), case, false);
}

pub fn on_the_stack(case: impl AsyncFnOnce(&Rig)) {
    let Some(stack) = stack() else { return };
    let _shared = STACK_IN_USE.read();
    run(Backend::Aws(stack), case, false);
}

pub fn alone_on_the_stack(case: impl AsyncFnOnce(&Rig)) {
    let Some(stack) = stack() else { return };
    let _alone = STACK_IN_USE.write();
    run(Backend::Aws(stack), case, true);
}

fn stack() -> Option<Stack> {
    let stack = Stack::from_env();
    if stack.is_none() {
        println!("skipped: TRIPLINE_TEST_STACK is not set; see `infra/local-stack --help`");
    }
    stack
}

fn run(backend: Backend, case: impl AsyncFnOnce(&Rig), restore_settings: bool) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let backend = Rc::new(backend);
    runtime.block_on(async {
        if let Backend::Local(local) = &*backend {
            local.start().await;
        }
        let rig = Rig::new(backend.clone()).await;
        let outcome = AssertUnwindSafe(case(&rig)).catch_unwind().await;
        match &*backend {
            Backend::Local(local) => local.crash().await,
            Backend::Aws(_) => rig.tidy_up(restore_settings).await,
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
    });
}

enum Backend {
    Local(Box<Local>),
    Aws(Stack),
}

/// In paths and files, `$W` is the workflow's name, `$NAME` a var's or secret's name that is as
/// unique, and `$RECEIVER` the receiver's address.
pub struct Rig {
    backend: Rc<Backend>,
    http: reqwest::Client,
    pub name: String,
    pub receiver: Receiver,
    tokens: RefCell<HashMap<String, String>>,
    has_timer: Cell<bool>,
}

impl Rig {
    async fn new(backend: Rc<Backend>) -> Self {
        let http = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false);
        let name = unique_name("e2e");
        Self {
            backend,
            http: http.timeout(MINUTE).build().unwrap(),
            receiver: Receiver::start(&name).await,
            name,
            tokens: RefCell::default(),
            has_timer: Cell::new(false),
        }
    }

    /// A second workflow on the same server.
    pub async fn sibling(&self) -> Self {
        Self::new(self.backend.clone()).await
    }

    /// Leaves nothing on the stack that would go on by itself or affect a later case.
    async fn tidy_up(&self, restore_settings: bool) {
        if self.has_timer.get() {
            self.delete("/workflows/$W").await;
        }
        if restore_settings {
            self.put("/plan", json!({})).await.ok();
            self.delete("/notifications/webhook").await.expect(204);
        }
    }

    pub fn local(&self) -> &Local {
        match &*self.backend {
            Backend::Local(local) => local,
            Backend::Aws(_) => panic!("list this case under `local`"),
        }
    }

    /// The stack is slow and runs in real time, so it gets smaller numbers.
    pub fn scaled<T>(&self, local: T, aws: T) -> T {
        if matches!(*self.backend, Backend::Local(_)) { local } else { aws }
    }

    pub fn url(&self) -> String {
        match &*self.backend {
            Backend::Local(local) => local.url(),
            Backend::Aws(stack) => stack.url.clone(),
        }
    }

    /// Agents and apps call the server themselves, and go by the real time. Locally the first call
    /// of this wipes the server.
    async fn go_public(&self) {
        if let Backend::Local(local) = &*self.backend {
            local.go_public().await;
        }
    }

    /// Where agents and apps reach the server.
    pub fn public_url(&self) -> String {
        match &*self.backend {
            Backend::Local(local) => local.relay().url.clone(),
            Backend::Aws(stack) => stack.url.clone(),
        }
    }

    fn key(&self) -> String {
        match &*self.backend {
            Backend::Local(local) => local.key(),
            Backend::Aws(stack) => stack.key.clone(),
        }
    }

    pub fn expand(&self, text: &str) -> String {
        text.replace("$W", &self.name)
            .replace("$NAME", &self.name.replace('-', "_"))
            .replace("$RECEIVER", self.receiver.url())
    }

    /// A request with no key or token, to a path from the server's root.
    pub fn bare(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, self.url() + &self.expand(path))
    }

    /// A request with the owner's key, to a path under `/v1`.
    pub fn api(&self, method: Method, path: &str) -> RequestBuilder {
        self.bare(method, &format!("/v1{path}")).bearer_auth(self.key())
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.api(Method::GET, path).submit().await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.api(Method::POST, path).json(&body).submit().await
    }

    /// A POST with no body.
    pub async fn act(&self, path: &str) -> Reply {
        self.api(Method::POST, path).submit().await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        self.api(Method::PUT, path).json(&body).submit().await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        self.api(Method::DELETE, path).submit().await
    }

    /// Sets the secret `$NAME`.
    pub async fn set_secret(&self, value: &str) {
        self.put("/secrets/$NAME", json!({"value": value})).await.ok();
    }

    /// The whole file for `body`, which has every key but `name`, at any indentation.
    pub fn file(&self, body: &str) -> String {
        let body = body.trim_start_matches('\n').trim_end();
        let indent = &body[..body.len() - body.trim_start().len()];
        let lines = body.lines().map(|line| line.strip_prefix(indent).unwrap_or(line));
        self.expand(&format!("name: $W\n{}\n", lines.collect::<Vec<_>>().join("\n")))
    }

    pub fn publishing(&self, body: &str) -> RequestBuilder {
        let has_timer = body.contains("schedule") || body.contains("poll");
        self.has_timer.set(self.has_timer.get() || has_timer);
        self.api(Method::POST, "/workflows/$W/publish").body(self.file(body))
    }

    /// Publishes, and keeps the tokens for [`Self::hook`].
    pub async fn publish(&self, body: &str) -> Value {
        let published = self.publishing(body).submit().await.ok();
        for (name, hook) in published["hooks"].as_object().unwrap() {
            if let Some(token) = hook["token"].as_str() {
                self.tokens.borrow_mut().insert(name.clone(), token.to_owned());
            }
        }
        published
    }

    pub async fn save_draft(&self, body: &str) -> Reply {
        self.api(Method::PUT, "/workflows/$W/draft").body(self.file(body)).submit().await
    }

    /// A POST to a trigger, with its token if it has one.
    pub fn hook(&self, trigger: &str) -> RequestBuilder {
        let request = self.bare(Method::POST, &format!("/hooks/$W/{trigger}"));
        match self.tokens.borrow().get(trigger) {
            Some(token) => request.header("X-Tripline-Token", token),
            None => request,
        }
    }

    /// Sends an event, and returns the answer.
    pub async fn send(&self, trigger: &str, event: Value) -> Value {
        self.hook(trigger).json(&event).submit().await.expect(202)
    }

    /// Sends an event, and returns its record once it is decided.
    pub async fn decide(&self, trigger: &str, event: Value) -> Value {
        self.record_of(&self.send(trigger, event).await).await
    }

    /// Sends an event, and returns the id of its run.
    pub async fn start(&self, trigger: &str, event: Value) -> String {
        text(&self.decide(trigger, event).await["run"]).to_owned()
    }

    /// Sends an event, and returns its run once that has the status.
    pub async fn run_to(&self, status: &str, trigger: &str, event: Value) -> Value {
        self.run_is(status, &self.start(trigger, event).await).await
    }

    /// Starts a run through the API, and returns its id.
    pub async fn start_by_hand(&self, request: Value) -> String {
        text(&self.post("/workflows/$W/runs", request).await.expect(202)["run"]).to_owned()
    }
}

//! GitHub's repository hooks and their deliveries. Unlike GitHub, it takes loopback URLs.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::GitHub;
use crate::delivery::{Delivery, sign};
use crate::oauth::{Provider, Refusal};
use crate::server::App;
use crate::wire::{Reply, Request};

const MAX_HOOKS_PER_EVENT: usize = 20;
const REDELIVERY_WINDOW: SignedDuration = SignedDuration::from_hours(3 * 24);

/// Every repository exists until a test hides it.
#[derive(Default)]
pub struct Repositories {
    last_id: u64,
    hooks: Vec<Value>,
    attempts: Vec<Attempt>,
    hidden: HashSet<String>,
    refusal: Option<String>,
    forbidden: Option<String>,
}

#[derive(Clone, Default)]
struct Attempt {
    id: u64,
    hook: u64,
    guid: String,
    event: String,
    body: String,
    at: Timestamp,
    /// Absent while it is under way. It is listed only with its result.
    status: Option<u16>,
    is_repeat: bool,
}

impl GitHub {
    /// Each is `{id, repository, active, events, config: {url, secret, content_type}}`.
    pub fn hooks(&self) -> Vec<Value> {
        self.app().hooks.clone()
    }

    /// Adds a hook as an admin would, and gives its id.
    pub fn add_hook(&self, repository: &str, event: &str, url: &str) -> u64 {
        let hook = json!({"events": [event], "config": {"url": url, "content_type": "json"}});
        self.app().add(repository, &hook)["id"].as_u64().unwrap()
    }

    pub fn edit_hooks(&self, edit: impl FnMut(&mut Value)) {
        self.app().hooks.iter_mut().for_each(edit);
    }

    pub fn delete_hooks(&self) {
        self.app().hooks.clear();
    }

    /// Makes a repository a 404, as when it is deleted or the token loses access.
    pub fn hide(&self, repository: &str) {
        self.app().hidden.insert(repository.into());
    }

    /// Has every call about hooks refused with this 403, as an organisation's SAML does.
    pub fn forbid(&self, message: Option<&str>) {
        self.app().forbidden = message.map(str::to_owned);
    }

    /// Makes the creation of hooks fail with a 422 that has this message, until `None` is given.
    pub fn refuse_hooks(&self, message: Option<&str>) {
        self.app().refusal = message.map(str::to_owned);
    }

    /// Delivers `body` to the repository's hooks for `event`. Gives each status, 0 for no answer.
    pub async fn send(&self, repository: &str, event: &str, body: &str) -> Vec<u16> {
        let now = self.now();
        let hooks = self.hooks().into_iter().filter(|hook| {
            hook["repository"] == repository && hook["active"] == true && sends(hook, event)
        });
        let deliveries = hooks.map(|hook| self.app().announce(&hook, event, body.into(), now));
        self.deliver(deliveries.collect()).await
    }
}

impl App for Repositories {
    const OAUTH: Provider = Provider {
        consent_path: "/login/oauth/authorize",
        token_path: "/login/oauth/access_token",
        scopes: &["admin:repo_hook"],
        offline: &[],
        has_pkce: true,
        takes_json: false,
        expires_in: Some(8 * 60 * 60),
        rotates: true,
        grant: |answer, request| {
            if request.header("accept") != Some("application/json") {
                *answer =
                    format!("access_token={}", answer["access_token"].as_str().unwrap()).into();
            }
        },
        refuse: |refusal| {
            Reply::ok(json!({"error": match refusal {
                Refusal::Client => "incorrect_client_credentials",
                Refusal::Code => "bad_verification_code",
                Refusal::RefreshToken => "bad_refresh_token",
            }}))
        },
    };

    fn signed_out(_request: &Request) -> Reply {
        error(401, "Bad credentials")
    }

    fn rate_limited(request: &Request, seconds: u64) -> Reply {
        error(403, "API rate limit exceeded for user ID 1.")
            .with("x-ratelimit-remaining", 0)
            .with("x-ratelimit-reset", request.now.as_second() + seconds as i64)
    }

    fn answer(&mut self, request: &Request) -> Reply {
        if request.header("user-agent").is_none() {
            return Reply::new(403, "Request forbidden by administrative rules.".into());
        }
        let reply = match &request.route()[..] {
            ["GET", "user"] => Some(Reply::ok(json!({"login": "octocat", "id": 1}))),
            [method, "repos", owner, name, "hooks", rest @ ..] => {
                self.answer_hooks(request, &format!("{owner}/{name}"), method, rest)
            }
            _ => None,
        };
        reply.unwrap_or_else(|| error(404, "Not Found")).with("x-ratelimit-remaining", 4999)
    }

    fn delivered(&mut self, id: u64, status: u16) {
        self.attempts.iter_mut().find(|attempt| attempt.id == id).unwrap().status = Some(status);
    }
}

impl Repositories {
    fn answer_hooks(
        &mut self,
        request: &Request,
        repository: &str,
        method: &str,
        rest: &[&str],
    ) -> Option<Reply> {
        if let Some(message) = &self.forbidden {
            return Some(error(403, message));
        }
        if self.hidden.contains(repository) {
            return None;
        }
        let here = self.hooks.iter().filter(|hook| hook["repository"] == repository);
        let (id, rest) = match (method, rest) {
            ("GET", []) => return Some(list_hooks(request, &here.map(shown).collect::<Vec<_>>())),
            ("POST", []) => return Some(self.create(request, repository)),
            (_, rest) => (rest.first()?.parse::<u64>().ok()?, &rest[1..]),
        };
        let is_it = |hook: &Value| hook["id"] == id && hook["repository"] == repository;
        let index = self.hooks.iter().position(is_it)?;
        let hook = &mut self.hooks[index];
        Some(match (method, rest) {
            ("GET", []) => Reply::ok(shown(hook)),
            ("PATCH", []) => {
                merge(hook, &request.json);
                Reply::ok(shown(hook))
            }
            ("PATCH", ["config"]) => {
                merge(&mut hook["config"], &request.json);
                Reply::ok(shown(hook)["config"].take())
            }
            ("DELETE", []) => {
                self.hooks.remove(index);
                Reply::new(204, Value::Null)
            }
            ("GET", ["deliveries"]) => self.list_attempts(request, id),
            ("POST", ["deliveries", attempt, "attempts"]) => {
                let hook = hook.clone();
                self.repeat(&hook, attempt.parse().ok()?, request.now)?
            }
            _ => return None,
        })
    }

    fn create(&mut self, request: &Request, repository: &str) -> Reply {
        let wanted = &request.json;
        let event = wanted["events"][0].as_str().unwrap_or("push");
        let rivals: Vec<_> = self
            .hooks
            .iter()
            .filter(|hook| hook["repository"] == repository && sends(hook, event))
            .collect();
        let refusal = if !wanted["config"]["url"].is_string() {
            Some("Config must contain URL for webhooks".into())
        } else if rivals.iter().any(|hook| hook["config"]["url"] == wanted["config"]["url"]) {
            Some("Hook already exists on this repository".into())
        } else if rivals.len() >= MAX_HOOKS_PER_EVENT {
            Some(format!("The \"{event}\" event cannot have more than {MAX_HOOKS_PER_EVENT} hooks"))
        } else if event.contains('.') {
            Some(format!("Invalid event: {event}"))
        } else {
            self.refusal.clone()
        };
        if let Some(message) = refusal {
            let errors = [json!({"resource": "Hook", "code": "custom", "message": message})];
            return Reply::new(422, json!({"message": "Validation Failed", "errors": errors}));
        }
        let hook = self.add(repository, wanted);
        let ping = json!({"zen": "Keep it simple.", "hook_id": hook["id"], "hook": shown(&hook)});
        let delivery = Some(self.announce(&hook, "ping", ping.to_string(), request.now));
        Reply { delivery, ..Reply::new(201, shown(&hook)) }
    }

    fn add(&mut self, repository: &str, wanted: &Value) -> Value {
        self.last_id += 1;
        let mut hook = json!({"id": self.last_id, "repository": repository, "active": true, "events": ["push"]});
        merge(&mut hook, wanted);
        self.hooks.push(hook.clone());
        hook
    }

    fn list_attempts(&self, request: &Request, hook: u64) -> Reply {
        let before = request.number("cursor").map_or(u64::MAX, |cursor| cursor as u64);
        let attempts = self.attempts.iter().rev().filter(|attempt| attempt.status.is_some());
        let rows = attempts.filter(|attempt| attempt.hook == hook && attempt.id < before);
        let rows: Vec<_> = rows.map(Attempt::row).collect();
        let size = request.number("per_page").unwrap_or(30).min(100);
        let (page, next) = request.page(&rows, 0, size);
        linked(
            request,
            page,
            next.map(|end| format!("per_page={size}&cursor={}", rows[end - 1]["id"])),
        )
    }

    fn repeat(&mut self, hook: &Value, id: u64, now: Timestamp) -> Option<Reply> {
        let earlier = self.attempts.iter().find(|attempt| attempt.id == id)?.clone();
        if now.duration_since(earlier.at) > REDELIVERY_WINDOW {
            return Some(error(422, "Validation Failed"));
        }
        let delivery =
            self.attempt(hook, Attempt { at: now, status: None, is_repeat: true, ..earlier });
        Some(Reply { delivery: Some(delivery), ..Reply::new(202, json!({})) })
    }

    fn announce(&mut self, hook: &Value, event: &str, body: String, at: Timestamp) -> Delivery {
        let guid = format!("00000000-0000-4000-8000-{:012}", self.last_id);
        self.attempt(hook, Attempt { guid, event: event.into(), body, at, ..Attempt::default() })
    }

    fn attempt(&mut self, hook: &Value, attempt: Attempt) -> Delivery {
        self.last_id += 1;
        let (id, config) = (self.last_id, &hook["config"]);
        assert_eq!(config["content_type"], "json", "the mock sends no forms");
        let mut headers = vec![
            ("x-github-event", attempt.event.clone()),
            ("x-github-delivery", attempt.guid.clone()),
            ("x-github-hook-id", hook["id"].to_string()),
        ];
        if let Some(secret) = config["secret"].as_str() {
            let signature = hex::encode(sign(secret, &attempt.body));
            headers.push(("x-hub-signature-256", format!("sha256={signature}")));
        }
        let body = attempt.body.clone();
        self.attempts.push(Attempt { id, hook: hook["id"].as_u64().unwrap(), ..attempt });
        Delivery { id, url: config["url"].as_str().unwrap().into(), headers, body }
    }
}

impl Attempt {
    fn row(&self) -> Value {
        json!({
            "id": self.id,
            "guid": self.guid,
            "delivered_at": format!("{:.0}", self.at),
            "redelivery": self.is_repeat,
            "status_code": self.status,
            "event": self.event,
        })
    }
}

fn list_hooks(request: &Request, hooks: &[Value]) -> Reply {
    let size = request.number("per_page").unwrap_or(30).min(100).min(request.page_limit);
    let number = request.number("page").unwrap_or(1);
    let (page, next) = request.page(hooks, (number - 1) * size, size);
    linked(request, page, next.map(|_| format!("per_page={size}&page={}", number + 1)))
}

fn linked(request: &Request, page: &[Value], next: Option<String>) -> Reply {
    let url = format!("{}{}", request.base, request.path);
    let first = format!(r#"<{url}?page=1>; rel="first""#);
    let next = next.map(|query| format!(r#", <{url}?{query}>; rel="next""#));
    Reply::ok(page.into()).with("link", first + &next.unwrap_or_default())
}

fn sends(hook: &Value, event: &str) -> bool {
    hook["events"].as_array().unwrap().iter().any(|each| each == event || each == "*")
}

fn merge(into: &mut Value, fields: &Value) {
    into.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap_or_default());
}

fn shown(hook: &Value) -> Value {
    let mut hook = hook.clone();
    hook.as_object_mut().unwrap().remove("repository");
    if let Some(secret) = hook["config"].get_mut("secret") {
        *secret = "********".into();
    }
    hook
}

fn error(status: u16, message: &str) -> Reply {
    Reply::new(status, json!({"message": message, "status": status.to_string()}))
}

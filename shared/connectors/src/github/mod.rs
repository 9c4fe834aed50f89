//! GitHub: one repository hook for each subscription.
//!
//! Invariant: a hook is ours only if it has the subscription's URL, and no other is touched.

mod matcher;
mod redeliver;

use std::time::Duration;

use async_trait::async_trait;
use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use tripline_ports::{
    Connection, Connectors, Failure, Health, MissedDeliveries, Subscribed, Subscription, permanent,
};

use crate::common::Network;
use crate::common::app::adapter::Adapter;
use crate::common::app::api::{Answer, Api, ApiFault, Body, Complaint, Dialect, Kind, found};
use crate::common::app::filter;
use crate::common::app::json::{joined, list, text};
use crate::common::app::service::{Service, Sites, base_url};
use crate::http::link;

describe!(select: Some(matcher::select));

pub(crate) fn connect(network: &Network) -> Connectors {
    Adapter::<GitHub>::connect(&network.client, |_, _| ())
}

const HEADERS: [(&str, &str); 2] =
    [("accept", "application/vnd.github+json"), ("x-github-api-version", "2022-11-28")];

/// What GitHub asks for when a rate limit names no time.
const DEFAULT_WAIT: Duration = Duration::from_secs(60);

pub(crate) struct GitHub;

#[async_trait]
impl Service for GitHub {
    const DESCRIPTION: &'static crate::Described = &DESCRIPTION;
    const DIALECT: &'static Dialect = &Dialect { headers: &HEADERS, complaint };
    const CREATES: bool = true;
    const CONSENT: &'static [(&'static str, &'static str)] = &[("scope", "admin:repo_hook")];

    fn sites(connection: &Connection) -> Result<Sites, String> {
        let api = base_url(connection).unwrap_or("https://api.github.com");
        // Enterprise Server has its API under a path, and the rest of GitHub on a host of its own.
        let web = match api.strip_suffix("/api/v3") {
            Some(server) => server.into(),
            None => api.replacen("https://api.", "https://", 1),
        };
        Ok(Sites {
            api: api.into(),
            consent: format!("{web}/login/oauth/authorize"),
            token: format!("{web}/login/oauth/access_token"),
        })
    }

    async fn identify(api: &Api, _connection: &Connection) -> Result<String, ApiFault> {
        let user = api.get(&["user"], &[]).await?;
        let login = user["login"].as_str().ok_or_else(|| api.unexpected("user"))?;
        Ok(format!("GitHub, as {login}"))
    }

    async fn subscribe(api: &Api, subscription: &Subscription) -> Result<Subscribed, ApiFault> {
        let hooks = Hooks::of(api, subscription)?;
        let wanted = json!({
            "active": true,
            "events": [event_name(subscription)],
            "config": config(subscription),
        });
        let left_behind = hooks.find().await.map_err(|fault| hooks.explain(fault))?;
        let (method, url) = match left_behind {
            Some(id) => (Method::PATCH, api.url(&hooks.path(&[&id.to_string()]), &[])),
            None => (Method::POST, api.url(&hooks.path(&[]), &[])),
        };
        let hook = api.send(method, url, Body::Json(&wanted)).await;
        let hook = hook.map_err(|fault| hooks.explain(fault))?.json;
        let id = hook["id"].as_u64().ok_or_else(|| api.unexpected("hook"))?;
        Ok(subscribed(id, hooks.read_until(id)))
    }

    async fn unsubscribe(api: &Api, subscription: &Subscription) -> Result<(), ApiFault> {
        // No hook can have been made for a filter that names no repository.
        let Ok(hooks) = Hooks::of(api, subscription) else { return Ok(()) };
        match found(hooks.fetch().await)?.flatten() {
            Some((id, hook)) if subscription.owns(text(&hook["config"]["url"])) => {
                api.delete(&hooks.path(&[&id.to_string()])).await
            }
            _ => Ok(()),
        }
    }

    async fn check(api: &Api, subscription: &Subscription) -> Result<Health, ApiFault> {
        let hooks = Hooks::of(api, subscription)?;
        let lapsed = |what| Health::Lapsed(format!("GitHub's hook on {} {what}", hooks.repository));
        let Some((id, hook)) = hooks.fetch().await.map_err(|fault| hooks.explain(fault))? else {
            return Ok(lapsed("was deleted"));
        };
        let url = hook["config"]["url"].as_str().ok_or_else(|| api.unexpected("hook"))?;
        if url != subscription.url {
            return Ok(Health::Elsewhere(url.into()));
        }
        if !hook["active"].as_bool().ok_or_else(|| api.unexpected("hook"))? {
            return Ok(lapsed("was switched off"));
        }
        let sends = |event: &Value| event == "*" || event == event_name(subscription);
        if !list(&hook["events"]).iter().any(sends) {
            return Ok(lapsed("no longer sends this event"));
        }
        let (done, read_until) =
            redeliver::failed(&hooks, &id.to_string(), hooks.read_until(id)).await?;
        let (subscribed, catch_up) = (subscribed(id, read_until), MissedDeliveries::default());
        Ok(Health::Working { subscribed, done, catch_up })
    }
}

/// The hooks of a subscription's repository.
struct Hooks<'a> {
    api: &'a Api,
    subscription: &'a Subscription,
    /// As `owner/name`.
    repository: String,
}

impl<'a> Hooks<'a> {
    fn of(api: &'a Api, subscription: &'a Subscription) -> Result<Self, Failure> {
        let given = filter::required(&subscription.filter, "repository")?;
        let is_name = |part: &str| {
            !matches!(part, "" | "." | "..")
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if !given.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name)) {
            return Err(permanent(format!("the repository {given:?} must be owner/name")));
        }
        Ok(Self { api, subscription, repository: given })
    }

    fn path<'p>(&'p self, rest: &[&'p str]) -> Vec<&'p str> {
        let (owner, name) = self.repository.split_once('/').unwrap_or_default();
        [&["repos", owner, name, "hooks"], rest].concat()
    }

    async fn id(&self) -> Result<Option<u64>, ApiFault> {
        match self.subscription.remote.as_ref().and_then(|remote| remote["hook"].as_u64()) {
            Some(id) => Ok(Some(id)),
            None => self.find().await,
        }
    }

    /// The hook, with its id. Absent only if GitHub shows that it is gone.
    async fn fetch(&self) -> Result<Option<(u64, Value)>, ApiFault> {
        let Some(id) = self.id().await? else { return Ok(None) };
        let hook = found(self.api.get(&self.path(&[&id.to_string()]), &[]).await)?;
        if hook.is_none() {
            // Lost access is a 404 too, and then the list is one as well.
            self.page(&[], FIRST_PAGE).await?;
        }
        Ok(hook.map(|hook| (id, hook)))
    }

    /// The time up to which this hook's failed deliveries have been asked for.
    fn read_until(&self, hook: u64) -> Option<Timestamp> {
        let remote = self.subscription.remote.as_ref().filter(|remote| remote["hook"] == hook)?;
        text(&remote["read_until"]).parse().ok()
    }

    async fn find(&self) -> Result<Option<u64>, ApiFault> {
        let mut query = Some(FIRST_PAGE.to_owned());
        while let Some(page) = query {
            let (hooks, next) = self.page(&[], &page).await?;
            let is_ours = |hook: &&Value| self.subscription.owns(text(&hook["config"]["url"]));
            if let Some(hook) = hooks.iter().find(is_ours) {
                return Ok(hook["id"].as_u64());
            }
            query = next;
        }
        Ok(None)
    }

    /// One page of a list, and the query of the next. Only the link's query is used, so the token
    /// stays with the connection's address.
    async fn page(
        &self,
        rest: &[&str],
        query: &str,
    ) -> Result<(Vec<Value>, Option<String>), ApiFault> {
        let mut url = self.api.url(&self.path(rest), &[]);
        url.set_query(Some(query));
        let answer = self.api.send(Method::GET, url, Body::None).await?;
        let next = answer.header("link").and_then(link::next);
        let next = next.and_then(|target| Some(target.split_once('?')?.1.to_owned()));
        let Value::Array(items) = answer.json else { return Err(self.api.unexpected("list")) };
        Ok((items, next))
    }

    /// GitHub's bare "Not Found" also stands for a lack of access.
    fn explain(&self, fault: ApiFault) -> ApiFault {
        let ApiFault::Refused { status: 404, message } = fault else { return fault };
        let cause = "does not exist, or the token may not manage its hooks";
        ApiFault::Refused {
            status: 404,
            message: format!("{message}; {} {cause}", self.repository),
        }
    }
}

const FIRST_PAGE: &str = "per_page=100";

fn event_name(subscription: &Subscription) -> &str {
    subscription.event.split('.').next().unwrap_or_default()
}

fn config(subscription: &Subscription) -> Value {
    let Subscription { url, secret, .. } = subscription;
    json!({"url": url, "secret": secret, "content_type": "json", "insecure_ssl": "0"})
}

fn subscribed(id: u64, read_until: Option<Timestamp>) -> Subscribed {
    Subscribed { remote: json!({"hook": id, "read_until": read_until}), ..Subscribed::default() }
}

fn complaint(answer: &Answer, now: Timestamp) -> Option<Complaint> {
    let mut kind = answer.kind()?;
    let said = &answer.json["message"];
    let is_spent = answer.number("x-ratelimit-remaining") == Some(0);
    let is_limit =
        is_spent || answer.header("retry-after").is_some() || text(said).contains("rate limit");
    if answer.status == 429 || (answer.status == 403 && is_limit) {
        let reset = answer.number("x-ratelimit-reset").filter(|_| is_spent);
        let wait = reset.map(|reset| reset.saturating_sub(now.as_second().unsigned_abs()).max(1));
        kind = Kind::Unavailable(Some(wait.map_or(DEFAULT_WAIT, Duration::from_secs)));
    }
    let details =
        list(&answer.json["errors"]).iter().map(|error| error.get("message").unwrap_or(error));
    Some(Complaint { message: joined([said].into_iter().chain(details)), kind })
}
